//! Gathers from a journal what its state does not keep: times, checks, changes and conversations.

use std::sync::Arc;

use posse_core::changes::Changes;
use posse_core::stored::{CheckRun, Note, Patch};
use posse_core::{Entry, Outcome, Record, Step, tags};
use posse_registry::{Inconsistent, State};

use crate::timeline::Timeline;
use crate::transcript::{Line, cut_middle, lines_of};

/// A page has no more than this of one message.
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 10;

/// Whether a review has the agents' conversations, which are most of a journal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transcripts {
    /// It has them.
    Kept,
    /// It has none.
    LeftOut,
}

/// What one agent has done.
#[derive(Default)]
pub(crate) struct Trace {
    pub timeline: Timeline,
    pub checks: Vec<Arc<CheckRun>>,
    /// The worker of each of its placements, oldest first.
    pub workers: Vec<Arc<str>>,
    pub changes: Changes,
    /// Each of the agent's edits, with the `seq` of its note.
    pub edits: Vec<(u64, Arc<Patch>)>,
    /// The same for each of its patches that its parent has merged.
    pub merged: Vec<(u64, Arc<Patch>)>,
    /// The `seq` at which its work last went into its merge queue.
    pub landed_at: Option<u64>,
    pub outcome: Option<Arc<Outcome>>,
    pub transcript: Vec<Line>,
}

impl Trace {
    fn note_merge(&mut self, seq: u64) {
        for patch in self.changes.current() {
            if !self.merged.iter().any(|(_, merged)| Arc::ptr_eq(merged, patch)) {
                self.merged.push((seq, patch.clone()));
            }
        }
    }

    /// The patches that its parent has merged, and the user has not reverted.
    pub fn still_merged(&self) -> impl Iterator<Item = &(u64, Arc<Patch>)> {
        let current = self.changes.current();
        self.merged.iter().filter(|(_, merged)| current.iter().any(|one| Arc::ptr_eq(one, merged)))
    }
}

/// What all agents had spent at one moment of working time.
#[derive(Clone, Copy)]
pub(crate) struct Spending {
    pub time_ms: u64,
    pub usd: Option<f64>,
    pub tokens: u64,
}

/// Takes a session's entries, oldest first. [`Review::new`](crate::Review::new) finishes it.
pub struct Reader {
    pub(crate) transcripts: Transcripts,
    pub(crate) state: State,
    pub(crate) damage: Option<Inconsistent>,
    /// An agent's index is its number.
    pub(crate) traces: Vec<Trace>,
    pub(crate) spending: Vec<Spending>,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) has_cut_message: bool,
    /// The time in which posse ran and had work. A resume on the next day leaves no gap in it.
    pub(crate) working_ms: u64,
    /// When the last entry was written, on the wall clock.
    pub(crate) last_entry_ms: u64,
}

impl Reader {
    /// A reader that has had no entry.
    pub fn new(transcripts: Transcripts) -> Self {
        Self {
            transcripts,
            state: State::default(),
            damage: None,
            traces: Vec::new(),
            spending: Vec::new(),
            task: None,
            has_cut_message: false,
            working_ms: 0,
            last_entry_ms: 0,
        }
    }

    /// Takes in the next entry. After one that does not fit, all others are ignored.
    pub fn read(&mut self, entry: &Entry) {
        if self.damage.is_some() {
            return;
        }
        let may_begin_run = matches!(entry.record, Record::Opened(_) | Record::Redefined(_));
        let is_outside_run = matches!(entry.record, Record::Noted(Note::Reverted));
        if !may_begin_run && !is_outside_run {
            self.pass_time_until(entry.at_ms);
        }
        self.last_entry_ms = self.last_entry_ms.max(entry.at_ms);
        let spent_before = self.state.usage();
        if let Err(damage) = self.state.apply(entry) {
            self.damage = Some(damage);
            return;
        }
        let spent = self.state.usage();
        if spent != spent_before {
            let time_ms = self.working_ms;
            self.spending.push(Spending { time_ms, usd: spent.cost_usd, tokens: spent.tokens() });
        }
        self.add_to_trace(entry);
    }

    pub(crate) fn pass_time_until(&mut self, wall_ms: u64) {
        if self.state.unfinished().next().is_some() {
            self.working_ms += wall_ms.saturating_sub(self.last_entry_ms);
        }
    }

    fn add_to_trace(&mut self, entry: &Entry) {
        let number = entry.agent.number() as usize;
        if self.traces.len() <= number {
            self.traces.resize_with(number + 1, Trace::default);
        }
        if let Record::Noted(Note::Merged(agent)) = &entry.record
            && let Some(trace) = self.traces.get_mut(agent.number() as usize)
        {
            trace.note_merge(entry.seq);
        }
        let trace = &mut self.traces[number];
        trace.timeline.follow(&entry.record, self.working_ms);
        match &entry.record {
            Record::Queued { task: Some(task), .. } if self.task.is_none() => {
                self.task = Some(tags::without_attachments(task).into());
            }
            Record::Mapped(map) if self.task.is_none() => {
                self.task = Some(map.task.as_str().into())
            }
            Record::Noted(Note::Checked(run)) => trace.checks.push(run.clone()),
            Record::Noted(Note::Placed(worker)) => trace.workers.push(worker.clone()),
            Record::Noted(note) => {
                trace.changes.add(note);
                if let Note::Edited { .. } = note {
                    let patch = trace.changes.current().last();
                    trace.edits.extend(patch.map(|patch| (entry.seq, patch.clone())));
                }
            }
            Record::Stepped(Step::Landing { .. }) => trace.landed_at = Some(entry.seq),
            Record::Ended(outcome) => trace.outcome = Some(outcome.clone()),
            _ => {}
        }
        if self.transcripts == Transcripts::Kept {
            for mut line in lines_of(&entry.record) {
                self.has_cut_message |= cut_middle(&mut line.text, MAX_MESSAGE_BYTES);
                trace.transcript.push(line);
            }
        }
    }
}
