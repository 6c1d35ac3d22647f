//! When each agent waited, worked and was checked, in working time.

use posse_core::Record;
use posse_core::stored::Note;
use serde::{Serialize, Serializer};

/// The page knows these by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Queued = 0,
    Working = 1,
    /// This and `Checking` lie within a span of `Working`.
    WaitingForProvider = 2,
    Checking = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub phase: Phase,
    pub start_ms: u64,
    pub end_ms: u64,
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.phase as u8, self.start_ms, self.end_ms).serialize(serializer)
    }
}

/// One agent's spans.
#[derive(Default)]
pub(crate) struct Timeline {
    pub spans: Vec<Span>,
    /// The phase of its task, and when that began.
    task: Option<(Phase, u64)>,
    /// The wait or the check that is under way, and when that began.
    activity: Option<(Phase, u64)>,
}

impl Timeline {
    pub fn follow(&mut self, record: &Record, now_ms: u64) {
        match record {
            Record::Queued { .. }
            | Record::CompactionQueued
            | Record::JobSpawned(_)
            | Record::ItemSentBack(_)
                if self.task.is_none() =>
            {
                self.task = Some((Phase::Queued, now_ms));
            }
            Record::Started | Record::Mapped(_) | Record::MapResumed { .. } => {
                self.close(now_ms);
                self.task = Some((Phase::Working, now_ms));
            }
            Record::Ended(_) => self.close(now_ms),
            Record::Noted(Note::Waiting) => {
                self.activity = Some((Phase::WaitingForProvider, now_ms))
            }
            Record::Noted(Note::Checking) => self.activity = Some((Phase::Checking, now_ms)),
            Record::Noted(Note::Waited { duration_ms }) => {
                self.end_activity(Phase::WaitingForProvider, *duration_ms, now_ms);
            }
            Record::Noted(Note::Checked(run)) => {
                self.end_activity(Phase::Checking, run.duration_ms, now_ms);
            }
            _ => {}
        }
    }

    /// Ends the spans that are open.
    pub fn close(&mut self, now_ms: u64) {
        for (phase, start_ms) in [self.task.take(), self.activity.take()].into_iter().flatten() {
            if phase != Phase::Queued || start_ms < now_ms {
                self.spans.push(Span { phase, start_ms, end_ms: now_ms });
            }
        }
    }

    fn end_activity(&mut self, phase: Phase, duration_ms: u64, now_ms: u64) {
        self.activity = None;
        self.spans.push(Span {
            phase,
            start_ms: now_ms.saturating_sub(duration_ms),
            end_ms: now_ms,
        });
    }
}
