//! The types of the requests that show and undo a session's changes.

use posse_core::changes::RestoreReport;
use posse_core::stored::Patch;
use serde::{Deserialize, Serialize};

/// Whose changes are wanted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    /// Those of the last task that changed files.
    Task,
    /// Those of all tasks.
    Session,
}

/// What tasks have changed in the user's files.
#[derive(Serialize, Deserialize)]
pub struct ChangedFiles {
    /// The changes that are not undone.
    pub patch: Patch,
    /// The first words of the prompt, for [`Extent::Task`].
    pub prompt: Option<String>,
}

/// A prompt that the session can go back to.
#[derive(Serialize, Deserialize)]
pub struct EarlierPrompt {
    /// Names the task that it began.
    pub task: u64,
    /// The prompt, without its attachments.
    pub text: String,
    /// Whether the files have changes of this task or of a later one.
    pub has_changes_since: bool,
}

/// What goes back in a rewind.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Rewinding {
    /// The conversation and the files go back.
    Both,
    /// The files stay as they are.
    Conversation,
    /// The conversation goes on, and the agent is told.
    Files,
}

/// What a rewind has done.
#[derive(Serialize, Deserialize)]
pub struct Rewound {
    /// How many agents it has stopped.
    pub stopped_agents: usize,
    /// What it has done to the files, or why they stayed although the conversation went back.
    pub files: Result<RestoreReport, String>,
}
