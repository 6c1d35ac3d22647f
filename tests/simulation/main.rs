//! The real actors and turn loop, on a paused clock, under faults that one seed picks.
//!
//! `POSSE_SEEDS=100000` runs that many seeds, and `POSSE_SEED=17` runs one and prints its journal.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

mod audit;
mod host;
mod journal;
mod model;
mod provider;
mod run;
mod script;
mod world;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

type Seen = BTreeSet<&'static str>;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("the variable must be a number"))
}

/// Runs `work` on every core for the seeds that are asked for, and gives the cases that it saw.
fn each_seed(count: u64, work: fn(u64) -> Seen) -> Seen {
    let seeds = variable("POSSE_SEED").map_or(0..count, |one| one..one + 1);
    let (next, seen) = (AtomicU64::new(seeds.start), Mutex::new(Seen::new()));
    let worker = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in taken.take_while(|seed| *seed < seeds.end) {
            let Ok(cases) = std::panic::catch_unwind(|| work(seed)) else {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("seed {seed} failed. POSSE_SEED={seed} runs it alone");
            };
            seen.lock().unwrap().extend(cases);
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(worker))));
    seen.into_inner().unwrap()
}

#[test]
fn short_runs_survive_a_crash_before_and_after_every_commit() {
    each_seed(variable("POSSE_SEEDS").unwrap_or(1000) / 200, |seed| {
        for commit in 0.. {
            for is_stored in [false, true] {
                let crash = journal::Crash { commit, is_stored };
                println!("seed {seed}: {crash:?}");
                let seen = run::run_short(seed, crash).seen;
                if !seen.contains("a crash") {
                    assert!(commit > 5, "the run did nothing");
                    return seen;
                }
            }
        }
        unreachable!("a run has a last commit")
    });
}

#[test]
fn every_seed_keeps_the_promises() {
    let count = variable("POSSE_SEEDS").unwrap_or(1000);
    let seen = each_seed(count, |seed| run::run(seed).seen);
    // A simulation that never reaches the hard cases would pass too.
    if count >= 1000 && variable("POSSE_SEED").is_none() {
        let unseen: Vec<_> =
            audit::HARD_CASES.iter().filter(|case| !seen.contains(*case)).collect();
        assert!(unseen.is_empty(), "no seed reached {unseen:?}");
    }
}

#[test]
fn the_same_seed_gives_the_same_journal() {
    let journals = || (0..30).map(|seed| run::run(seed).entries).collect::<Vec<_>>();
    let first = journals();
    assert!(first == journals() && first[0] != first[1]);
}
