//! Measures one run of a program, with all that it starts.
//!
//! A child's peak memory starts at its parent's, so a small copy of this program is the parent.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::rig::{Rig, finish};

const FLAG: &str = "--meter";

pub struct Cost {
    pub cpu_ms: f64,
    pub wall_ms: f64,
    /// That of the largest process.
    pub peak_mib: f64,
}

pub fn run(rig: &Rig, line: &[String], variables: &[(&str, PathBuf)]) -> Cost {
    let mut meter = rig.program(std::env::current_exe().unwrap().to_str().unwrap());
    let began = Instant::now();
    let ran = finish(meter.arg(FLAG).args(line).envs(variables.iter().cloned()).spawn().unwrap());
    let (cpu, peak) = ran.ends(0, &[]).stdout.trim().split_once(' ').unwrap();
    Cost {
        cpu_ms: cpu.parse::<f64>().unwrap() / 1000.0,
        wall_ms: began.elapsed().as_secs_f64() * 1000.0,
        peak_mib: peak.parse::<f64>().unwrap() / 1024.0,
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn serve_if_asked() {
    let mut words = std::env::args().skip(1);
    if words.next().as_deref() == Some(FLAG) {
        let status = Command::new(words.next().unwrap()).args(words).stdout(Stdio::null()).status();
        let used = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        println!(
            "{} {}",
            (used.user_time() + used.system_time()).num_microseconds(),
            used.max_rss()
        );
        std::process::exit(status.unwrap().code().unwrap_or(1));
    }
}
