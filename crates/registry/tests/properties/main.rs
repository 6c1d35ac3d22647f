//! Random orders given to the real actors, on a paused clock.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

mod audit;
mod workers;

use std::sync::Arc;

use posse_core::{Limits, MemoryJournal, Status};
use posse_registry::{Registry, State};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use workers::{Order, Work, Workers};

fn work() -> impl Strategy<Value = Work> {
    let kind = prop::sample::select(&["answer", "answer", "fail", "panic", "ignore-stop"][..]);
    (kind, 0..40_u64).prop_map(|(kind, millis)| Work { kind, millis })
}

fn order() -> impl Strategy<Value = Order> {
    let agent = 1..12_u32;
    prop_oneof![
        6 => (work(), any::<bool>()).prop_map(|(work, background)| Order::Spawn(work, background)),
        2 => (agent.clone(), work()).prop_map(|(agent, work)| Order::Send(agent, work)),
        2 => agent.clone().prop_map(Order::Close),
        1 => agent.prop_map(Order::Result),
        1 => (any::<bool>(), 0..30_u64).prop_map(|(all, millis)| Order::Wait(all, millis)),
        1 => Just(Order::AbandonWait),
        2 => (0..30_u64).prop_map(Order::Sleep),
    ]
}

fn limits(width: u32) -> Limits {
    let mut limits = Limits::default();
    (limits.max_concurrent, limits.max_open) = (width, 9);
    limits
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn the_promises_hold_under_panics_and_stops(
        orders in prop::collection::vec(order(), 1..40),
        widths in prop::collection::vec(1..5_u32, 1..4),
    ) {
        let (workers, journal) = (Arc::new(Workers::new(orders)), MemoryJournal::default());
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let builder = Registry::builder(workers.clone())
            .journal(Arc::new(journal.clone()))
            .limits(limits(widths[0]));
        let (outcome, live) = builder.run_on(runtime.unwrap(), async |registry| {
            let prompt = registry.prompt("go".into());
            for &width in &widths[1..] {
                tokio::time::sleep(std::time::Duration::from_millis(15)).await;
                registry.set_limits(limits(width), false).await.unwrap();
            }
            let outcome = tokio::time::timeout(std::time::Duration::from_secs(3600), prompt).await;
            prop_assert_eq!(workers.at_work(), 0);
            Ok((outcome.expect("a lease leaked").unwrap(), registry.snapshot().await.unwrap()))
        }).unwrap()?;

        prop_assert_eq!(outcome.status, Status::Completed);
        prop_assert!(workers.most_at_work() <= 2 * widths.iter().max().unwrap());
        let entries = journal.entries();
        prop_assert_eq!(State::replay(&entries).unwrap(), live);
        prop_assert_eq!(audit::endings(&entries), workers.results_heard());
    }
}
