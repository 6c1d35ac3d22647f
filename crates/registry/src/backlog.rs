//! The updates that one client has yet to take, in bounded memory.
//!
//! Once the backlog is full, updates that the journal can tell again are replaced by a [`Gap`] that
//! names their entries. The others are kept for as long as [`room_for`] allows.

use std::collections::{HashSet, VecDeque};
use std::ops::RangeInclusive;

use posse_core::{AgentId, Event, EventKind};

use crate::announce::Update;

/// How many bytes of updates may wait before the client has to read the journal.
const FULL_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Backlog {
    /// Each item is paired with its estimated size.
    items: VecDeque<(Item, usize)>,
    bytes: usize,
    /// These agents have lost streamed text or reasoning. They lose the rest of that reply too, so
    /// that what a client has of a reply is always its start.
    lost_text: HashSet<AgentId>,
}

pub(crate) enum Item {
    Update(Update),
    Gap(Gap),
}

/// Stands for updates that the backlog had no room for.
#[derive(Default)]
pub(crate) struct Gap {
    /// The `seq` of the entries to tell again.
    pub entries: Option<RangeInclusive<u64>>,
    /// How many events that are in no entry were dropped.
    pub missed: u64,
}

impl Backlog {
    /// Adds the updates that tell of the entry `seq`.
    pub fn push_recorded(&mut self, seq: u64, updates: Vec<Update>) {
        let has_room = self.bytes < FULL_BYTES;
        for update in updates {
            self.note_end_of_reply(&update);
            if has_room {
                self.push(update);
            }
        }
        if !has_room {
            let gap = self.last_gap();
            let first = gap.entries.as_ref().map_or(seq, |entries| *entries.start());
            gap.entries = Some(first..=seq);
        }
    }

    /// Adds an event that is in no entry.
    pub fn push_unrecorded(&mut self, event: Event) {
        let has_room = self.bytes < room_for(&event);
        if matches!(event.kind, EventKind::Text { .. } | EventKind::Reasoning { .. }) {
            if !has_room {
                self.lost_text.insert(event.agent);
            }
            if self.lost_text.contains(&event.agent) {
                return;
            }
        }
        let is_for_screens = event.kind.is_for_screens();
        let update = Update::Event(event);
        self.note_end_of_reply(&update);
        if has_room {
            self.push(update);
        } else if !is_for_screens {
            self.last_gap().missed += 1;
        }
    }

    pub fn pop(&mut self) -> Option<Item> {
        let (item, bytes) = self.items.pop_front()?;
        self.bytes -= bytes;
        Some(item)
    }

    fn push(&mut self, update: Update) {
        let text_bytes = match &update {
            Update::Event(event) => event.kind.text_bytes(),
            Update::Asked(open) => open.question.text_bytes(),
            Update::QuestionClosed(_) | Update::Setup(_) => 0,
        };
        let bytes = size_of::<Item>() + text_bytes;
        self.bytes += bytes;
        self.items.push_back((Item::Update(update), bytes));
    }

    /// A gap's size is not counted, as there is at most one after each update.
    fn last_gap(&mut self) -> &mut Gap {
        if !matches!(self.items.back(), Some((Item::Gap(_), _))) {
            self.items.push_back((Item::Gap(Gap::default()), 0));
        }
        match self.items.back_mut() {
            Some((Item::Gap(gap), _)) => gap,
            _ => unreachable!("a gap was just added"),
        }
    }

    fn note_end_of_reply(&mut self, update: &Update) {
        use EventKind::{Completed, Failed, Retrying, TaskEnded, TurnCompleted};
        if !self.lost_text.is_empty()
            && let Update::Event(Event { kind, agent, .. }) = update
            && let TurnCompleted { .. }
            | Retrying { .. }
            | Completed { .. }
            | Failed { .. }
            | TaskEnded(_) = kind
        {
            self.lost_text.remove(agent);
        }
    }
}

/// The size of the backlog up to which an event that is in no entry is kept. The kinds that come in
/// floods stop first, and so leave room for warnings.
fn room_for(event: &Event) -> usize {
    match event.kind {
        EventKind::Text { .. } | EventKind::Reasoning { .. } => FULL_BYTES,
        EventKind::TaskStarted { .. } if event.agent != AgentId::MAIN => FULL_BYTES,
        _ => 2 * FULL_BYTES,
    }
}

#[cfg(test)]
mod tests {
    use posse_core::Usage;

    use super::*;

    fn of_main(kind: EventKind) -> Event {
        Event::new(AgentId::MAIN, kind)
    }

    fn reply(bytes: usize) -> Vec<Update> {
        let (text, model, usage) = ("x".repeat(bytes), String::new(), Usage::default());
        vec![Update::Event(of_main(EventKind::TurnCompleted { text, model, usage }))]
    }

    fn text(text: &str) -> Event {
        of_main(EventKind::Text { text: text.into() })
    }

    fn drain(backlog: &mut Backlog) -> Vec<String> {
        let describe = |item| match item {
            Item::Gap(Gap { entries, missed }) => format!("gap {entries:?} {missed}"),
            Item::Update(Update::Event(Event { kind: EventKind::Text { text }, .. })) => text,
            Item::Update(Update::Event(event)) => serde_json::json!(event)["type"].to_string(),
            Item::Update(other) => format!("{other:?}"),
        };
        std::iter::from_fn(|| backlog.pop()).map(describe).collect()
    }

    #[test]
    fn a_full_backlog_names_entries_and_keeps_warnings_in_their_place() {
        let mut backlog = Backlog::default();
        backlog.push_recorded(1, reply(FULL_BYTES));
        (2..=9000).for_each(|seq| backlog.push_recorded(seq, reply(1000)));
        backlog.push_unrecorded(of_main(EventKind::Warning { message: "x".repeat(FULL_BYTES) }));
        backlog.push_recorded(9001, reply(1));
        backlog.push_unrecorded(of_main(EventKind::Warning { message: "no room".into() }));
        backlog.push_recorded(9005, reply(1));
        assert_eq!(
            drain(&mut backlog),
            [
                "\"turn:completed\"",
                "gap Some(2..=9000) 0",
                "\"warning\"",
                "gap Some(9001..=9005) 1"
            ]
        );
    }

    #[test]
    fn reasoning_is_dropped_as_early_as_text_and_has_no_holes() {
        let reasoning = || of_main(EventKind::Reasoning { text: "Hm.".into() });
        let mut backlog = Backlog::default();
        backlog.push_unrecorded(text(&"x".repeat(FULL_BYTES)));
        backlog.push_unrecorded(reasoning());
        assert_eq!(drain(&mut backlog).len(), 1);
        backlog.push_unrecorded(reasoning());
        backlog.push_recorded(1, reply(1));
        backlog.push_unrecorded(reasoning());
        assert_eq!(drain(&mut backlog), ["\"turn:completed\"", "\"turn:reasoning\""]);
    }

    #[test]
    fn streamed_text_has_no_holes() {
        let mut backlog = Backlog::default();
        backlog.push_unrecorded(text(&"x".repeat(FULL_BYTES)));
        backlog.push_unrecorded(text("no room"));
        assert_eq!(drain(&mut backlog).len(), 1);
        backlog.push_unrecorded(text("after the hole"));
        backlog.push_recorded(1, reply(1));
        backlog.push_unrecorded(text("the next reply"));
        assert_eq!(drain(&mut backlog), ["\"turn:completed\"", "the next reply"]);
    }
}
