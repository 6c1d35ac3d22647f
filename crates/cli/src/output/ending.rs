//! The ways in which a run ends, and the status and exit code of each.

use std::sync::Arc;

use posse::{Outcome, Status};
use posse_protocol::Occasion;
use serde::{Deserialize, Serialize};

use crate::signals::Signal;

/// How a run ended.
#[derive(Clone, Serialize, Deserialize)]
pub enum End {
    /// The task ended, with or without an answer.
    Task(Arc<Outcome>),
    /// The provider or the journal failed, and the task is left for a resume.
    Broken(String),
    /// A signal came before the task ended.
    Signalled(Signal),
    /// The run could not start, for this reason.
    NotReady(String),
}

impl End {
    pub fn of(outcome: Result<Arc<Outcome>, posse_protocol::Error>) -> Self {
        outcome.map_or_else(|error| Self::Broken(error.to_string()), Self::Task)
    }

    pub fn signal(&self) -> Option<Signal> {
        if let Self::Signalled(signal) = self { Some(*signal) } else { None }
    }

    /// Why the user of a detached run is called at this end, if they are.
    pub fn occasion(&self) -> Option<Occasion> {
        match self {
            Self::Task(_) => Some(Occasion::Ended),
            Self::Broken(_) => Some(Occasion::Suspended),
            Self::Signalled(_) | Self::NotReady(_) => None,
        }
    }

    /// Whether the task is left unfinished, so that a resume goes on with it.
    pub(super) fn keeps_task(&self) -> bool {
        matches!(self, Self::Broken(_) | Self::Signalled(Signal::Terminate))
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self, Self::Task(outcome) if outcome.status == Status::Error)
    }

    pub(super) fn is_at_limit(&self) -> bool {
        matches!(self, Self::Task(outcome) if outcome.status == Status::Aborted)
    }
}

/// What users and scripts are told of an [`End`].
pub(super) struct RunResult<'a> {
    pub status: &'static str,
    pub code: u8,
    pub answer: Option<&'a str>,
    pub error: Option<&'a str>,
}

impl<'a> RunResult<'a> {
    pub fn of(end: &'a End) -> Self {
        let failure = |status, code, error| Self { status, code, answer: None, error };
        match end {
            End::Task(task) if task.status.answered() => {
                Self { status: "done", code: 0, answer: Some(&task.result), error: None }
            }
            End::Task(task) if task.status == Status::Aborted => {
                failure("limit", 3, task.error.as_deref())
            }
            End::Task(task) => failure("failed", 1, task.error.as_deref()),
            End::Broken(cause) => failure("failed", 1, Some(cause)),
            End::NotReady(cause) => failure("failed", 2, Some(cause)),
            End::Signalled(signal) => {
                failure("interrupted", signal.exit_code(), Some("a signal interrupted the run"))
            }
        }
    }
}
