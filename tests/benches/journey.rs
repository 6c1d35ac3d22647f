//! The whole journey at full size: `cargo bench --bench journey -- FOLDER`.
//!
//! `FOLDER` is the absolute path of a Python project with over 1,000 modules, and is only copied.
//! It fails if posse breaks a promise on the way. It needs Linux, with the sandbox.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rigs are shared with the end-to-end tests")]

#[path = "../e2e/journey/provider.rs"]
mod provider;
#[path = "../e2e/pty.rs"]
mod pty;
#[path = "../e2e/rig.rs"]
mod rig;
#[path = "../e2e/journey/steps.rs"]
mod steps;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use steps::{Journey, Size};

const SIZE: Size = Size { items: 1000, width: 16, outage: Duration::from_secs(180) };

/// The CPU seconds of all descendants that have ended and were waited for.
fn cpu_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1000.0
}

fn main() -> ExitCode {
    let Some(source) = std::env::args().skip(1).find(|word| Path::new(word).is_absolute()) else {
        eprintln!("Name a Python project: cargo bench --bench journey -- /path/to/project");
        return ExitCode::FAILURE;
    };
    // A detached session then becomes a child of this process, so its CPU time is counted.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).unwrap();
    let mut journey = Journey::prepare(Path::new(&source), SIZE);
    let files = journey.rig.sh("git ls-files").lines().count();
    println!("{} items in a repository of {files} files, {} at once", SIZE.items, SIZE.width);

    let cpu_before = cpu_of_children();
    let began = Instant::now();
    journey.run(|step| println!("{:>5.0} s  {step}", began.elapsed().as_secs_f64()));
    let wall = began.elapsed().as_secs_f64();
    while nix::sys::wait::wait().is_ok() {}
    let cpu = cpu_of_children() - cpu_before;

    println!("Wall time: {wall:.0} s, with an outage of {} s", SIZE.outage.as_secs());
    println!("CPU time: {cpu:.0} s, with git, the agents' commands and the checks");
    ExitCode::SUCCESS
}
