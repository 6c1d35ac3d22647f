use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Action, AgentId, CancellationToken, Control, Image, InboxItem, Pending, Permit};

/// Something that a model can call.
///
/// A call has two halves. [`Tool::prepare`] works out what would happen and changes nothing. The
/// gate judges that, the journal records it, and only then does the [`Prepared`] call run.
#[async_trait]
pub trait Tool: Send + Sync {
    /// What the model is told about the tool.
    fn spec(&self) -> ToolSpec;

    /// How a call with these `arguments` may overlap with its neighbours in one reply.
    fn overlap(&self, _arguments: &Map<String, Value>) -> Overlap {
        Overlap::Never
    }

    /// Whether a call that a crash interrupted is run again. That is safe if the call only reads,
    /// or if its one effect goes through [`CallContext::control`], which applies the effect only
    /// once.
    fn is_repeatable(&self, arguments: &Map<String, Value>) -> bool {
        self.overlap(arguments) == Overlap::Reads
    }

    /// Whether the tool's calls wait for the user. Only the main agent gets such a tool, and no
    /// budget counts the time.
    fn asks_the_user(&self) -> bool {
        false
    }

    /// Whether the tool gets the null and blank arguments that its schema allows. A third party's
    /// tool may need them, for example to clear a field.
    #[doc(hidden)]
    fn takes_blanks(&self) -> bool {
        false
    }

    /// The result of a call that had begun before a crash, if the call ran elsewhere and finished.
    /// This must not run the call again.
    #[doc(hidden)]
    async fn collect(&self, _context: &CallContext) -> Option<Result<ToolOutput, ToolError>> {
        None
    }

    /// Releases the state that the tool keeps for `agent`. This is called when a sub-agent's task
    /// is over, and for the main agent when everything is stopped.
    fn release(&self, _agent: AgentId) {}

    /// Checks `arguments` and plans the call. Optional parameters that the model left null or
    /// blank have been removed.
    ///
    /// # Errors
    ///
    /// The error's message goes to the model as the call's result. The task goes on.
    async fn prepare(&self, arguments: Value, context: &CallContext)
    -> Result<Prepared, ToolError>;
}

/// What a model is told about a tool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that calls and rules use.
    pub name: String,
    /// When and how to use the tool.
    pub description: String,
    /// A JSON Schema for the tool's arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// Which neighbouring calls of one reply may be under way together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// The call runs alone. It starts after the call before it has ended, and ends before the next
    /// starts.
    Never,
    /// The call may overlap with other calls that only read.
    Reads,
    /// The call may overlap with other calls to the runtime that wait for nobody. They start in
    /// order.
    Runtime,
    /// The call may overlap with other calls that start agents. They start in order, and wait
    /// together.
    Spawns,
    /// The call runs alone, as with `Never`. It waits for others' work, so repeating a long wait
    /// does not count as being stuck.
    Waits,
}

/// Who calls a tool, and where.
#[derive(Clone)]
#[non_exhaustive]
pub struct CallContext {
    /// The calling agent.
    pub agent: AgentId,
    /// `main`, or for a sub-agent the name of its type.
    pub persona: Arc<str>,
    /// The agent's workspace, as an absolute path with links resolved.
    pub workspace: Arc<Path>,
    /// Whether the agent's model can be shown images.
    pub takes_images: bool,
    /// Fires when the agent is stopped. A call that has not returned three seconds later is dropped.
    pub cancel: CancellationToken,
    /// The operations on the agents that the caller started. It is `None` outside a runtime.
    pub control: Option<Arc<dyn Control>>,
    /// Whether the rules let the tool of this name read this resolved path. The gate judges only
    /// the path that a call names, so a tool that walks a folder asks this about the rest.
    pub may_read: Arc<MayRead>,
    /// The keys of the extensions inside whose calls this call is made, outermost first.
    #[doc(hidden)]
    pub within: Vec<String>,
    /// Which of a model's calls this is: the `seq` of its task, its turn and its position in the reply.
    #[doc(hidden)]
    pub place: Option<(u64, u32, usize)>,
}

type MayRead = dyn Fn(&str, &Path) -> bool + Send + Sync;

impl CallContext {
    /// A context outside any runtime.
    pub fn new(agent: AgentId, workspace: impl Into<Arc<Path>>) -> Self {
        Self {
            agent,
            persona: "main".into(),
            workspace: workspace.into(),
            takes_images: false,
            cancel: CancellationToken::new(),
            control: None,
            may_read: Arc::new(|_, _| true),
            within: Vec::new(),
            place: None,
        }
    }
}

type Outcome = Result<ToolOutput, ToolError>;

/// A call that is planned but has had no effect.
pub struct Prepared {
    action: Action,
    run: Box<dyn FnOnce(Permit) -> Pending<Outcome> + Send + Sync>,
}

impl Prepared {
    /// A call that does `action` by calling `run`.
    pub fn new<F>(action: Action, run: impl FnOnce(Permit) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        Self { action, run: Box::new(|permit| Box::pin(run(permit))) }
    }

    /// What the call would do.
    pub fn action(&self) -> &Action {
        &self.action
    }

    /// Starts the call.
    pub fn run(self, permit: Permit) -> Pending<Outcome> {
        (self.run)(permit)
    }
}

/// What a call that worked gives the model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text.
    pub text: String,
    /// Pictures that follow the text.
    pub images: Vec<Image>,
    /// Items that [`Control`] handed out of the caller's inbox. They are put before the text, and
    /// consumed by the write that records this result.
    pub delivers: Vec<InboxItem>,
    /// The agents whose work the call has merged, in that order. This is not public API.
    #[doc(hidden)]
    pub merged: Vec<AgentId>,
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Why a call failed and what the model can do about it. This error never ends the task.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    message: String,
    stale: bool,
}

impl ToolError {
    /// A failure with this message for the model.
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), stale: false }
    }

    /// The call did nothing, because what it was planned from has changed since. The dispatcher
    /// prepares, judges and runs it again, and gives the model `message` if that keeps happening.
    pub fn stale(message: impl ToString) -> Self {
        Self { message: message.to_string(), stale: true }
    }

    /// Whether this was made by [`ToolError::stale`].
    pub fn is_stale(&self) -> bool {
        self.stale
    }
}

/// Deserialises a call's arguments into `T`.
///
/// # Errors
///
/// Returns a message for the model that names the parameter that does not fit.
pub fn parse_arguments<T: DeserializeOwned>(arguments: Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        ToolError::new(format!("Invalid arguments: {error}. Correct them and call again."))
    })
}
