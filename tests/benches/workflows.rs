//! What a script costs beside a map, and what its resume costs: `cargo bench --bench workflows`.
//!
//! A number after `--` is the count of items, in place of 10,000.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "workloads/meter.rs"]
mod meter;
#[path = "../e2e/rig.rs"]
mod rig;

use std::sync::atomic::{AtomicUsize, Ordering};

use posse_testkit::{MockServer, Response};

use meter::Cost;
use rig::{POSSE, Rig};

const RUNS: usize = 3;
const MOST_TIMES_A_MAP: f64 = 1.5;
const MOST_MIB: f64 = 150.0;
/// How much more a call may cost in the largest resume than in the smallest.
const MOST_GROWTH: f64 = 1.5;
const SCRIPT: &str = "export const meta = { name: 'stages', description: 'Find, then verify' };
const verdicts = await pipeline(
  Array.from({ length: args }, (_, index) => index),
  (item) => agent(`Look at ${item}`),
  (found, item) => agent(`Verify ${item}: ${found}`),
);
return verdicts.filter(Boolean).length;";

static REQUESTS: AtomicUsize = AtomicUsize::new(0);

fn main() {
    meter::serve_if_asked();
    let items = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(10_000);
    println!("| | CPU, ms | Wall, ms | Peak MiB |\n|---|---|---|---|");

    // They take turns, so that a busy moment weighs on both alike.
    let (maps, pipelines): (Vec<_>, Vec<_>) =
        (0..RUNS).map(|_| (run_map(2 * items), run_pipeline(&new_rig(), items))).unzip();
    let map = report(&format!("A map of {} items", 2 * items), &maps);
    let pipeline = report(&format!("A pipeline of two stages over {items} items"), &pipelines);

    let resume_ms_by_item = [items / 10, items / 2, items].map(|size| {
        let rig = new_rig();
        run_pipeline(&rig, size);
        let resumes = [(); RUNS].map(|()| measure(&rig, "run --resume last", [], 0));
        report(&format!("The resume of a finished one of {size} items"), &resumes).cpu_ms
            / size as f64
    });

    let cpu = pipeline.cpu_ms / map.cpu_ms;
    let wall = pipeline.wall_ms / map.wall_ms;
    println!("\nThe pipeline takes {cpu:.2} times the map's CPU, and {wall:.2} times its time.");
    assert!(cpu.max(wall) <= MOST_TIMES_A_MAP, "the pipeline is too slow");
    assert!(pipeline.peak_mib < MOST_MIB, "the pipeline takes too much memory");
    assert!(resume_ms_by_item[2] <= MOST_GROWTH * resume_ms_by_item[0], "a resume is not linear");
}

/// A new home, whose model answers each agent at once with 220 bytes.
fn new_rig() -> Rig {
    Rig::with(MockServer::builder().forgetful().start(|_| {
        REQUESTS.fetch_add(1, Ordering::Relaxed);
        Response::text("A finding. ".repeat(20))
    }))
}

fn run_map(items: usize) -> Cost {
    let task = std::iter::once("Look at {item}".to_owned());
    measure(&new_rig(), "map", task.chain((0..items).map(|item| item.to_string())), items)
}

fn run_pipeline(rig: &Rig, items: usize) -> Cost {
    rig.write("stages.js", SCRIPT);
    measure(rig, "run stages.js --args", [items.to_string()], 2 * items)
}

/// Runs posse with `words` and then `more`, and checks that it makes so many `requests`.
fn measure(
    rig: &Rig,
    words: &str,
    more: impl IntoIterator<Item = String>,
    requests: usize,
) -> Cost {
    let mut line = vec![POSSE.to_owned()];
    line.extend(words.split(' ').map(String::from).chain(more));
    line.extend(["-y", "-j16"].map(String::from));
    let cost = meter::run(rig, &line, &[]);
    assert_eq!(REQUESTS.swap(0, Ordering::Relaxed), requests);
    cost
}

/// Prints the medians of `runs` as a row, and returns them.
fn report(name: &str, runs: &[Cost]) -> Cost {
    let cpu_ms = meter::median(runs.iter().map(|run| run.cpu_ms));
    let wall_ms = meter::median(runs.iter().map(|run| run.wall_ms));
    let peak_mib = meter::median(runs.iter().map(|run| run.peak_mib));
    println!("| {name} | {cpu_ms:.0} | {wall_ms:.0} | {peak_mib:.1} |");
    Cost { cpu_ms, wall_ms, peak_mib }
}
