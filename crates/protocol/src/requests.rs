//! All that a client can ask of a session.

use std::sync::Arc;

use posse_core::changes::RestoreReport;
use posse_core::stored::{Direction, OnCollision, QuestionId, RecordedAnswer};
use posse_core::{
    AgentId, Check, JobId, JobInfo, Limits, MapItem, MapSpec, Message, Outcome, SpawnRequest,
    Thinking, ToolError, ToolOutput, ToolSpec,
};
use posse_gate::Mode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::commands::{CommandList, Expansion, Reader};
use crate::going_back::{ChangedFiles, EarlierPrompt, Extent, Rewinding, Rewound};
use crate::inspection::{Context, ListedRule, ServerInfo};
use crate::messages::{Attachment, ClientMessage};
use crate::panels::{ExtensionInfo, View};
use crate::updates::{ItemCosts, Snapshot};
use crate::workflows::{WorkflowRerun, WorkflowStart};

/// Makes three things of each line: a variant of `Request`, one of `Response`, and the method of
/// `Client` that sends the one and waits for the other. One that is marked `[skip]` is only for the
/// process that runs the session, and cannot cross a socket.
macro_rules! requests {
    ($(
        $(#[$doc:meta])*
        $variant:ident $([$only_local:ident])?: fn $method:ident($($field:ident: $kind:ty),*) -> $answer:ty;
    )*) => {
        /// What a client asks. The methods of [`Client`](crate::Client) send these.
        #[expect(missing_docs, reason = "each variant's doc names its fields")]
        #[derive(Serialize, Deserialize)]
        pub enum Request {
            $($(#[$doc])* $(#[serde($only_local)])? $variant { $($field: $kind),* },)*
        }

        /// The answer to the [`Request`] of the same name.
        #[expect(missing_docs, reason = "the requests have the docs")]
        #[derive(Serialize, Deserialize)]
        pub enum Response {
            $($(#[serde($only_local)])? $variant($answer),)*
        }

        impl crate::Client {
            $(
                $(#[$doc])*
                pub async fn $method(&self, $($field: $kind),*) -> Result<$answer, crate::Error> {
                    match self.send(Request::$variant { $($field),* }).await? {
                        Response::$variant(answer) => Ok(answer),
                        _ => Err(crate::Error::Failed("the session answered another request".into())),
                    }
                }
            )*
        }
    };
}

requests! {
    /// Sends the user's message to the main agent, and waits for the end of the task that reads it.
    Tell: fn tell(message: ClientMessage) -> Arc<Outcome>;
    /// Reads a file for a message, under the rules of `read`. It gives `None` if there is no such file.
    Attach: fn attach(path: String) -> Option<Attachment>;
    /// Lists the commands that stand for a prompt.
    Commands: fn commands() -> CommandList;
    /// Makes the prompt for one of them, and runs its shell snippets. It gives `None` if `line` names none.
    Expand: fn expand(line: String, reader: Reader) -> Option<Expansion>;
    /// Ends a suspension, and waits for the main agent's task.
    GoOn: fn go_on() -> Arc<Outcome>;
    /// Steers an agent, or gives a finished one a new task.
    Steer: fn steer(agent: AgentId, text: String) -> ();
    /// Has the main agent compact its conversation.
    Compact: fn compact() -> ();
    /// Waits until the task of an agent or a map has ended.
    Wait: fn wait(agent: AgentId) -> Arc<Outcome>;
    /// Answers a question. The first answer counts, and a later one fails.
    Answer: fn answer(question: QuestionId, answer: RecordedAnswer) -> ();

    /// Starts a map whose agents are as `each` asks, and gives the map's id.
    StartMap [skip]: fn start_map(map: Box<MapSpec>, each: Box<SpawnRequest>) -> AgentId;
    /// Has a map go on. With `retries`, the items that failed get new agents too.
    ResumeMap [skip]: fn resume_map(map: AgentId, retries: bool) -> ();
    /// Has the next resume of a map do one item again, with `advice` for its new agent.
    RetryItem [skip]: fn retry_item(map: AgentId, index: u32, advice: Option<String>) -> ();
    /// Has this run begin no more than `count` items from here on.
    LimitItems [skip]: fn limit_items(count: u32) -> ();
    /// Gives a map that does not run other checks. One that is `None` stays as it was.
    ChangeChecks [skip]: fn change_checks(map: AgentId, check: Option<Check>, final_check: Option<Check>) -> ();
    /// Starts a workflow, and gives its id.
    StartWorkflow [skip]: fn start_workflow(start: Box<WorkflowStart>) -> AgentId;
    /// Runs a workflow's script again, with the results that the workflow has.
    RerunWorkflow [skip]: fn rerun_workflow(workflow: AgentId, rerun: Box<WorkflowRerun>) -> ();

    /// Stops an agent, and returns once it has ended.
    Stop: fn stop(agent: AgentId) -> ();
    /// Stops a monitor or a schedule.
    StopJob: fn stop_job(job: JobId) -> ();
    /// Stops every agent and monitor.
    StopAll: fn stop_all(cause: String) -> ();
    /// Stops every agent and job, and all that their commands left running.
    StopEverything: fn stop_everything(cause: String) -> ();
    /// Ends the run for every client, and returns once no process of it is left.
    ShutDown [skip]: fn shut_down() -> ();

    /// Gives the session as it is now.
    Snapshot: fn snapshot() -> Box<Snapshot>;
    /// Reads an agent's last messages from the journal: at most `limit`, and only those after the
    /// entry `after`.
    Transcript: fn transcript(agent: AgentId, after: u64, limit: usize) -> Excerpt;
    /// Reads the main agent's last messages as of the entry `until`: at most `limit`.
    History: fn history(until: u64, limit: usize) -> Vec<Message>;
    /// Reads at most `limit` items of a map, from `offset` on.
    Items: fn items(map: AgentId, offset: usize, limit: usize) -> Vec<MapItem>;
    /// Lists all items of a map, with only their statuses and agents.
    ItemStatuses: fn item_statuses(map: AgentId) -> Vec<MapItem>;
    /// Gives what the items of each map have used.
    ItemCosts: fn item_costs() -> Vec<ItemCosts>;
    /// Reads what an agent has changed so far, as unified diffs.
    Diff: fn diff(agent: AgentId) -> String;
    /// Says whether no work starts until the session is told to go on.
    IsSuspended: fn is_suspended() -> bool;
    /// Lists the jobs that run.
    Jobs: fn jobs() -> Vec<JobInfo>;
    /// Lists the agent types that can be used.
    AgentTypes: fn agent_types() -> Vec<AgentTypeInfo>;

    /// Gives what tasks have changed in the user's files.
    Changes: fn changes(extent: Extent) -> ChangedFiles;
    /// Undoes the last task's changes, or redoes those that were undone last.
    Restore: fn restore(direction: Direction, on_collision: OnCollision) -> RestoreReport;
    /// Lists the prompts that the session can go back to, oldest first.
    EarlierPrompts: fn earlier_prompts() -> Vec<EarlierPrompt>;
    /// Lists the files that would collide with a rewind of the files to `task`.
    Collisions: fn collisions(task: u64) -> Vec<String>;
    /// Goes back to the moment before the prompt of `task`.
    Rewind: fn rewind(task: u64, what: Rewinding, on_collision: OnCollision) -> Rewound;
    /// Stores a copy of the session, and gives its id.
    Fork: fn fork() -> String;

    /// Measures the main agent's next request.
    Context: fn context() -> Context;
    /// Lists the rules of the gate.
    Rules: fn rules() -> Vec<ListedRule>;
    /// Removes an allow rule.
    RemoveRule: fn remove_rule(text: String) -> ();
    /// Starts the MCP servers if they are not running yet, and lists them.
    Servers: fn servers() -> Vec<ServerInfo>;
    /// Gives how hard models think, unless that is left to their providers.
    Thinking: fn thinking() -> Option<Thinking>;
    /// Changes how hard models think.
    SetThinking: fn set_thinking(level: Thinking) -> ();
    /// Changes the model, and gives the id that `name` stands for.
    SetModel: fn set_model(name: String) -> String;
    /// Changes the mode. If commands will ask although it is `auto`, this gives the cause.
    SetMode: fn set_mode(mode: Mode) -> Option<String>;
    /// Changes the limits for this run.
    SetLimits: fn set_limits(limits: Limits) -> ();
    /// Changes the limits, and saves them in the workspace.
    SaveLimits: fn save_limits(limits: Limits) -> ();

    /// Runs a command that the user has typed, and gives its output.
    RunCommand: fn run_command(line: String) -> String;
    /// Lists the main agent's tools.
    Tools [skip]: fn tools() -> Vec<ToolSpec>;
    /// Calls one of those tools, which only a deny rule can refuse.
    CallTool [skip]: fn call_tool(name: String, arguments: Value) -> Result<ToolOutput, ToolError>;

    /// Starts the extensions if they are not running yet, and lists them.
    Extensions: fn extensions() -> Vec<ExtensionInfo>;
    /// Draws the footer of the extension `key`.
    Footer: fn footer(key: String, width: usize) -> View;
    /// Draws its overlay in `size` columns and rows, after a key that was `pressed`.
    Overlay: fn overlay(key: String, size: (usize, usize), pressed: Option<String>) -> View;
    /// Waits until what it shows may have changed.
    ExtensionChanged: fn extension_changed(key: String) -> ();
}

/// A part of an agent's conversation.
#[derive(Serialize, Deserialize)]
pub struct Excerpt {
    /// The messages, oldest first.
    pub messages: Vec<Message>,
    /// Giving this as `after` gets what follows these messages.
    pub last_seq: u64,
}

/// An agent type.
#[derive(Serialize, Deserialize)]
pub struct AgentTypeInfo {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
}
