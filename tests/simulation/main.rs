//! The real actors and turn loop, on a paused clock, under faults that one seed picks.
//!
//! `POSSE_SEEDS=100000` runs that many seeds, and `POSSE_SEED=17` runs one and prints its journal.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

mod audit;
mod host;
mod journal;
mod model;
mod run;
mod world;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("the variable must be a number"))
}

#[test]
fn every_seed_keeps_the_promises() {
    let seeds = variable("POSSE_SEED")
        .map_or(0..variable("POSSE_SEEDS").unwrap_or(1000), |one| one..one + 1);
    let (next, seen) = (AtomicU64::new(seeds.start), Mutex::new(BTreeSet::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < seeds.end)
        {
            let Ok(ran) = std::panic::catch_unwind(|| run::run(seed)) else {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("seed {seed} failed. POSSE_SEED={seed} runs it alone");
            };
            seen.lock().unwrap().extend(ran.seen);
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    // A simulation that never reaches the hard cases would pass too.
    if seeds.end - seeds.start >= 1000 {
        let seen = seen.into_inner().unwrap();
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
