//! Internal to posse: the types that only the journal's format decides.
//!
//! The first release made [`Record`](crate::Record) both the API and the stored format. What is
//! stored beyond that is declared here, so that neither a change to the API nor one to the events
//! can alter what is on disk. A change to this file needs a new format version in the store.

use serde::{Deserialize, Serialize, Serializer};

use crate::{Hitch, Outcome, Status, Usage};

/// Names a question for a whole session. It is the `seq` of the entry that asked it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuestionId(pub u64);

/// What an agent asks the user. All of its text may come from a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordedQuestion {
    /// The gate needs the user's approval for a call.
    Approval(Approval),
    /// The `ask` tool has these choices for the user to make, in order.
    Choices(Vec<Choice>),
}

/// A call that needs approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// One line that says who would do what, such as `[scout] Run this command`.
    pub summary: String,
    /// What the user must see to judge the call.
    pub detail: Detail,
    /// Rules that would allow calls like this one.
    pub proposed_rules: Vec<String>,
}

/// The body of an [`Approval`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// The summary says it all.
    Nothing,
    /// A command, or other plain text.
    Text(String),
    /// A unified diff.
    Diff(String),
}

/// One question of the `ask` tool. The user can always type an answer of their own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The question.
    pub text: String,
    /// The answers that the agent offers.
    pub options: Vec<String>,
    /// Whether several options can be chosen.
    pub is_multiple: bool,
}

impl Choice {
    /// Stands for the answer to a choice that the user has skipped.
    pub const UNANSWERED: &str = "[Left unanswered.]";
}

/// The user's answer to a [`RecordedQuestion`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordedAnswer {
    /// The call may run.
    AllowOnce,
    /// The call may run, and the proposed rules hold for the rest of the session.
    AllowForSession,
    /// The call may run, and the proposed rules are saved for the project.
    AllowForProject,
    /// The call may not run, for this reason, which may be empty.
    Refuse(String),
    /// The answer to each choice, which is empty if the user skipped it.
    Chosen(Vec<String>),
}

impl RecordedQuestion {
    /// Whether `answer` is of the kind that this question takes.
    pub fn accepts(&self, answer: &RecordedAnswer) -> bool {
        match (self, answer) {
            (Self::Choices(choices), RecordedAnswer::Chosen(all)) => choices.len() == all.len(),
            (Self::Choices(_), _) | (Self::Approval(_), RecordedAnswer::Chosen(_)) => false,
            (Self::Approval(_), _) => true,
        }
    }

    /// About how much memory its text takes.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Approval(Approval {
                detail: Detail::Text(text) | Detail::Diff(text), ..
            }) => text.len(),
            Self::Approval(approval) => approval.summary.len(),
            Self::Choices(choices) => choices.iter().map(|choice| choice.text.len()).sum(),
        }
    }
}

#[derive(Serialize)]
struct StoredUsage {
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<f64>,
    /// A zero is left out, so that an entry of an earlier format is written back just as it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    unconfirmed_usd: Option<f64>,
}

impl From<Usage> for StoredUsage {
    fn from(usage: Usage) -> Self {
        let Usage { input_tokens, cached_tokens, output_tokens, cost_usd, unconfirmed_usd } = usage;
        let unconfirmed_usd = (unconfirmed_usd != 0.0).then_some(unconfirmed_usd);
        Self { input_tokens, cached_tokens, output_tokens, cost_usd, unconfirmed_usd }
    }
}

#[derive(Serialize)]
struct StoredOutcome<'a> {
    status: Status,
    result: &'a str,
    error: Option<&'a str>,
    turns: u32,
    tool_uses: u32,
    duration_ms: u64,
    usage: StoredUsage,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hitch: Option<Hitch>,
}

pub(crate) fn usage<S: Serializer>(usage: &Usage, serializer: S) -> Result<S::Ok, S::Error> {
    StoredUsage::from(*usage).serialize(serializer)
}

pub(crate) fn outcome<S: Serializer>(outcome: &Outcome, serializer: S) -> Result<S::Ok, S::Error> {
    let Outcome { status, result, error, turns, tool_uses, duration_ms, usage, changes, hitch } =
        outcome;
    let stored = StoredOutcome {
        status: *status,
        result,
        error: error.as_deref(),
        turns: *turns,
        tool_uses: *tool_uses,
        duration_ms: *duration_ms,
        usage: (*usage).into(),
        changes: changes.as_deref(),
        hitch: *hitch,
    };
    stored.serialize(serializer)
}
