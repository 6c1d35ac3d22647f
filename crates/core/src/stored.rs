//! Internal to posse: the types that only the journal's format decides.
//!
//! The first release made [`Record`](crate::Record) both the API and the stored format. What is
//! stored beyond that is declared here, so that neither a change to the API nor one to the events
//! can alter what is on disk. A change to this module needs a new format version in the store.

mod workflow;

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

pub use self::workflow::{RecordedCall, Script, WorkflowChange};
use crate::{AgentId, Hitch, JobId, Outcome, Status, Usage};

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
    /// The agent wants to carry out a plan.
    Plan {
        /// The plan, as Markdown.
        text: String,
        /// Whether an approval also chooses the next mode, as it does in the mode `plan`.
        offers_modes: bool,
    },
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
    /// Whether [`RecordedAnswer::AllowAllEdits`] is among the answers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_all_edits: bool,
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
    /// The call may run, and so may every edit in the workspace for the rest of the session.
    AllowAllEdits,
    /// The plan is to be carried out, and the mode stays as it is.
    Approve,
    /// The plan is to be carried out in the mode `default`.
    ApproveIntoDefault,
    /// The plan is to be carried out in the mode `auto`.
    ApproveIntoAuto,
    /// The call may not run, or the plan is not approved, for this reason, which may be empty.
    Refuse(String),
    /// The answer to each choice, which is empty if the user skipped it.
    Chosen(Vec<String>),
}

impl RecordedQuestion {
    /// Whether `answer` is of the kind that this question takes.
    pub fn accepts(&self, answer: &RecordedAnswer) -> bool {
        use RecordedAnswer::*;
        match (self, answer) {
            (Self::Choices(choices), Chosen(all)) => choices.len() == all.len(),
            (Self::Approval(approval), AllowAllEdits) => approval.offers_all_edits,
            (Self::Plan { offers_modes, .. }, ApproveIntoDefault | ApproveIntoAuto) => {
                *offers_modes
            }
            (Self::Plan { offers_modes, .. }, Approve) => !offers_modes,
            (Self::Approval(_), AllowOnce | AllowForSession | AllowForProject | Refuse(_))
            | (Self::Plan { .. }, Refuse(_)) => true,
            _ => false,
        }
    }

    /// About how much memory its text takes.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Approval(Approval {
                detail: Detail::Text(text) | Detail::Diff(text), ..
            })
            | Self::Plan { text, .. } => text.len(),
            Self::Approval(approval) => approval.summary.len(),
            Self::Choices(choices) => choices.iter().map(|choice| choice.text.len()).sum(),
        }
    }
}

/// A fact that is kept for whoever reviews the session. No agent is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// A call has edited a file.
    Edited {
        /// The call's id.
        call: String,
        /// The change as the gate was shown it.
        diff: String,
    },
    /// This is all that an isolated agent has changed in its worktree.
    Worked {
        /// The changes.
        patch: Arc<Patch>,
        /// Whether the agent went on from its last such patch, which had not been merged.
        replaces_last: bool,
    },
    /// A call has merged all that this other agent has changed so far.
    Merged(AgentId),
    /// The user has taken the agent's merged changes back out of the workspace.
    Reverted,
    /// The agent waits for its provider.
    Waiting,
    /// That wait is over.
    Waited {
        /// How long it took.
        duration_ms: u64,
    },
    /// A check has begun.
    Checking,
    /// A check has ended.
    Checked(Arc<CheckRun>),
    /// The agent's commands run on the worker of this name from here on.
    Placed(Arc<str>),
    /// These are the counts of the map that the session is for, which a list of sessions shows.
    Counted {
        /// How many items have passed.
        passed: u32,
        /// How many have failed.
        failed: u32,
        /// How many the map has.
        total: u32,
    },
}

/// An undo or a redo of what some of the main agent's tasks did to the user's files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    /// Whether the changes are taken out or put back.
    pub direction: Direction,
    /// The tasks, each named by the `seq` at which it was queued.
    pub tasks: Vec<u64>,
    /// Whether the main agent is to be told. It need not be if it forgets all that changed the files.
    pub tells_agent: bool,
    /// What happens if later edits collide with it.
    pub on_collision: OnCollision,
}

/// What a [`Restore`] does if some files cannot take its changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnCollision {
    /// No file changes.
    Refuse,
    /// Those files stay as they are, and the others change.
    Keep,
}

/// Which way a [`Restore`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The changes are taken out of the files.
    Undo,
    /// Changes that were undone are put back.
    Redo,
}

/// A return of the main agent's conversation to the moment before one of the user's prompts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    /// The `seq` of the step that brought the prompt. That step and all later ones are left out.
    pub to: u64,
    /// The last job that was made before that step. The agent hears no more of later ones.
    pub last_job: Option<JobId>,
    /// The results of earlier agents that those steps had delivered. They join the inbox again.
    pub results: Vec<EarlierResult>,
    /// What the agent must know of its files, though the steps that told of it are left out.
    pub notice: Option<Arc<str>>,
}

/// The result of one task of a sub-agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierResult {
    /// The sub-agent.
    pub agent: AgentId,
    /// The `seq` at which the task ended.
    pub ended: u64,
    /// How it ended.
    #[serde(serialize_with = "outcome")]
    pub outcome: Arc<Outcome>,
}

/// Changes to files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    /// Each file that it changes.
    pub files: Vec<FileChange>,
    /// The unified diff, or its start.
    pub text: String,
    /// Whether `text` has all of the changes exactly. It has none to a binary file, for example.
    pub is_whole: bool,
    /// Where git has the changes, for as long as it keeps commits that no ref leads to.
    pub commits: Option<Commits>,
}

/// The changes between two commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commits {
    /// The commit without the changes.
    pub base: String,
    /// The commit with them.
    pub tip: String,
}

/// How much of one file has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// The file's path.
    pub path: String,
    /// The lines that were added, or `None` for a binary file.
    pub added: Option<u64>,
    /// The lines that were removed, or `None` for a binary file.
    pub removed: Option<u64>,
}

/// One run of a check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckRun {
    /// The command line.
    pub command: String,
    /// How it failed, such as `exited with 1`, or `None` if it passed.
    pub failure: Option<String>,
    /// The end of its output.
    pub output: String,
    /// How long it took.
    pub duration_ms: u64,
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
