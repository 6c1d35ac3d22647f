use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{AgentId, CancellationToken, Sandbox};

/// What a prepared call is about to do. The gate judges this, never the raw arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Looks at a file or a folder.
    Read {
        /// An absolute path, with links resolved.
        path: PathBuf,
    },
    /// Changes or makes a file.
    Edit {
        /// An absolute path, with links resolved.
        path: PathBuf,
        /// The change as a unified diff.
        diff: String,
    },
    /// Changes several files at once. It is judged as an edit of each.
    Merge {
        /// The absolute paths of the files.
        paths: Vec<PathBuf>,
        /// The changes as a unified diff.
        diff: String,
    },
    /// Runs a shell command.
    Command {
        /// The whole command line.
        line: String,
        /// The folder in which the command runs.
        workdir: PathBuf,
        /// Whether the call asks to run outside any sandbox.
        escalate: bool,
    },
    /// Types into a program that runs on a terminal.
    Input {
        /// The command line that started the program.
        program: String,
        /// What is typed.
        text: String,
        /// The names of the keys that are pressed after the text.
        keys: Vec<String>,
        /// The bounds that the program runs in.
        sandbox: Option<Sandbox>,
    },
    /// Downloads a web page, and changes nothing on this machine.
    #[doc(hidden)]
    Fetch {
        /// The whole address.
        url: String,
        /// The only host that is contacted, as the address writes it.
        host: String,
        /// The port, also where the address leaves it out.
        port: u16,
    },
    /// Changes nothing outside the runtime, so it never asks.
    Internal,
    /// Does anything else, and asks unless a rule or the mode allows it.
    Other {
        /// One line that tells the user what would happen.
        summary: String,
    },
}

/// Proof that the gate let a call through. A tool runs, and a command starts, only with one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Permit {
    sandbox: Option<Arc<Sandbox>>,
}

impl Permit {
    /// Grants a permit. In a runtime only the gate does; a test of one tool may too.
    pub fn grant() -> Self {
        Self { sandbox: None }
    }

    /// The permit for what no model has chosen: posse's own commands, such as git and the browser,
    /// and what the host or the user does directly. This is the only way past the gate.
    #[doc(hidden)]
    pub fn unchecked() -> Self {
        Self { sandbox: None }
    }

    /// The same permit again, for a call that does its approved work in several parts.
    #[doc(hidden)]
    pub fn for_one_part(&self) -> Self {
        Self { sandbox: self.sandbox.clone() }
    }

    /// Grants a permit that holds only inside `sandbox`.
    pub fn within(sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox: Some(sandbox) }
    }

    /// The sandbox for any command that is started with this permit.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_deref()
    }
}

/// Answers the gate's questions, usually by asking the user. Questions come one at a time, unless
/// the host has asked for them all at once. A question is withdrawn by dropping its future.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Decides on one call.
    async fn ask(&self, question: Question) -> Answer;

    /// Asks, and withdraws the question once other means have `settled` it. Gives `None` if that
    /// came before the answer.
    #[doc(hidden)]
    async fn ask_until(&self, question: Question, settled: &CancellationToken) -> Option<Answer> {
        tokio::select! {
            biased;
            () = settled.cancelled() => None,
            answer = self.ask(question) => Some(answer),
        }
    }
}

/// A call that needs approval. All of its text may come from a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// The agent that calls.
    pub agent: AgentId,
    /// That agent's name.
    pub agent_name: String,
    /// The tool's name.
    pub tool: String,
    /// What the call would do.
    pub action: Action,
    /// Rules that would allow calls like this one; empty if no rule can.
    pub proposed_rules: Vec<String>,
    /// Whether [`Answer::YesForAllEdits`] would allow calls like this one.
    #[doc(hidden)]
    pub offers_all_edits: bool,
}

impl Question {
    /// A question that proposes no rule.
    pub fn new(agent: AgentId, agent_name: &str, tool: &str, action: Action) -> Self {
        let agent_name = agent_name.to_owned();
        let tool = tool.to_owned();
        Self {
            agent,
            agent_name,
            tool,
            action,
            proposed_rules: Vec::new(),
            offers_all_edits: false,
        }
    }
}

/// The answer to a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Allows this call.
    Yes,
    /// Allows this call, and the proposed rules for the rest of the session.
    YesForSession,
    /// Allows this call, and every edit in the workspace for the rest of the session.
    #[doc(hidden)]
    YesForAllEdits,
    /// Refuses this call, with a reason that the model gets.
    No(String),
}
