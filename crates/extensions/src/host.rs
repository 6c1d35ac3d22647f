//! What an extension asks of its session.

use posse_core::{CallContext, Event, Pending};
use serde::Deserialize;
use serde_json::Value;

/// The session that extensions run in.
pub trait Host: Send + Sync {
    /// Tells hosts, and listening extensions, of `event`.
    fn publish(&self, event: Event);

    /// From now on, hands each of the session's events to [`Extension::hear`](crate::Extension::hear).
    fn listen(&self);

    /// Carries out `operation`, whose caps and permissions have been checked.
    ///
    /// # Errors
    ///
    /// The promise in JavaScript is rejected with the error's text.
    fn operate(&self, origin: Origin, operation: Operation) -> Pending<Result<Value, String>>;
}

/// The extension that asks for an operation, and the agent that it acts for.
pub struct Origin {
    /// The extension's key.
    pub extension: String,
    /// The context of the agent whose hook or tool call is running, if there is one.
    pub context: Option<CallContext>,
}

/// The part of `ctx.runtime` that needs the session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "`posse.d.ts` describes each")]
pub enum Operation {
    CallTool {
        name: String,
        arguments: Value,
    },
    Messages {
        limit: Option<usize>,
    },
    Complete {
        prompt: String,
        system: Option<String>,
        model: Option<String>,
    },
    Spawn {
        task: String,
        name: Option<String>,
        r#type: Option<String>,
        model: Option<String>,
        max_turns: Option<u32>,
        isolation: Option<posse_core::Isolation>,
        schema: Option<Value>,
    },
    Steer {
        agent: String,
        message: String,
    },
    Stop {
        agent: String,
    },
    Get {
        agent: String,
    },
    List {},
    Wait {
        agent: String,
    },
    WaitAll {},
    Jobs {},
    StopJob {
        job: String,
    },
    /// A message to the main agent. With `steers`, the message joins a task that is under way.
    Say {
        text: String,
        silent: bool,
        steers: bool,
    },
    EmergencyStop {},
}
