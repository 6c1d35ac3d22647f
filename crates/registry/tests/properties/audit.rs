//! Checks a journal with a model of its own, which shares no code with the registry.

use std::collections::BTreeMap;

use posse_core::{AgentId, Entry, InboxId, Lane, Record};

/// Panics unless the caps and the order held and each task ended once. Gives the endings.
pub fn endings(entries: &[Entry]) -> Vec<InboxId> {
    let mut tasks = BTreeMap::<AgentId, Vec<Lane>>::new();
    let (mut waiting, mut running) = (Vec::new(), Vec::new());
    let (mut width, mut endings) = (0, Vec::new());
    for &Entry { seq, agent, ref record, .. } in entries {
        let own = tasks.entry(agent).or_default();
        match record {
            Record::LimitsSet(limits) => width = limits.max_concurrent as usize,
            _ if agent == AgentId::MAIN => {}
            Record::Queued { lane, .. } => {
                own.push(*lane);
                if own.len() == 1 {
                    waiting.push((agent, *lane));
                }
                assert!(waiting.len() + running.len() <= 9, "{seq} passes maxOpen");
            }
            Record::Started if !running.contains(&(agent, own[0])) => {
                let first = waiting.iter().position(|(_, lane)| *lane == own[0]).unwrap();
                assert_eq!(waiting.remove(first).0, agent, "{seq} jumps the queue");
                running.push((agent, own[0]));
                let in_lane = running.iter().filter(|(_, lane)| *lane == own[0]).count();
                assert!(in_lane <= width, "{seq} passes maxConcurrent");
            }
            Record::Ended(_) => {
                assert!(!own.is_empty(), "{seq} ends a task twice");
                own.remove(0);
                running.retain(|(id, _)| *id != agent);
                waiting.retain(|(id, _)| *id != agent);
                waiting.extend(own.first().map(|lane| (agent, *lane)));
                endings.push(InboxId(seq));
            }
            _ => {}
        }
    }
    assert!(tasks.values().all(Vec::is_empty), "a task never ended: {tasks:?}");
    endings
}
