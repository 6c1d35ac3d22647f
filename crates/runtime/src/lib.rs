//! A coding agent built around delegation, as a library.
//!
//! [`Posse::builder`] sets up a session. The handle that it builds works from any thread and any
//! tokio runtime, while the agents run on a thread of their own.
//!
//! ```
#![doc = include_str!("../examples/fan_out.rs")]
//! ```
//!
//! Its features are on by default: `sqlite` keeps the journal in the user's session store, `window`
//! offers terminal and browser tabs, `mcp` the tools of the user's MCP servers, `extensions` runs
//! their extensions, and `workflows` the scripts of workflows.

mod agent_factory;
mod ask_tool;
mod assembly;
mod builder;
mod environment;
mod error;
#[cfg_attr(not(feature = "extensions"), path = "without/extensions.rs")]
mod extensions;
mod handle;
mod instructions;
mod listing;
#[cfg_attr(not(feature = "mcp"), path = "without/mcp.rs")]
mod mcp;
mod models;
mod options;
mod past;
mod questions;
mod roster;
mod sandbox;
mod server;
mod session;
mod shell_hooks;
#[cfg_attr(not(feature = "sqlite"), path = "without/store.rs")]
mod store;
mod toolset;
#[doc(hidden)]
pub mod undo;
mod user_files;
mod warnings;
#[cfg_attr(not(feature = "window"), path = "without/window.rs")]
mod window;
mod workers;
#[cfg_attr(not(feature = "workflows"), path = "without/workflows.rs")]
mod workflows;

pub use builder::Builder;
pub use error::Error;
pub use handle::Posse;
#[doc(hidden)]
pub use models::user_catalog;
#[doc(hidden)]
pub use posse_core::text;
pub use posse_core::{
    Action, AgentId, AgentInfo, AgentLabel, Answer, Approver, Arguments, Budget, CallContext,
    CallStatus, CancellationToken, Check, Clock, Command, Contribution, ControlError, Entry, Event,
    EventKind, Exit, Hitch, Hooks, Image, Isolation, ItemStatus, JobEnd, JobEnding, JobId, JobInfo,
    JobKind, JobLabel, Journal, JournalError, Limits, MapItem, MapProgress, MapSpec, Memo,
    MemoryJournal, Message, Model, ModelError, ModelErrorKind, ModelInfo, ModelSwitch, Monitor,
    NoticeKind, Outcome, Overlap, Pending, Permit, Place, Placement, Prepared, Price, Process,
    ProcessError, ProcessEvent, Processes, Progress, ProviderWait, Question, Reply, Report,
    Request, Retry, Sandbox, Schedule, Sent, SpawnRequest, Status, StopReason, SystemClock,
    Thinking, Tool, ToolCall, ToolError, ToolOutput, ToolResult, ToolSpec, Usage, When,
    WorkspaceError, Workspaces, async_trait, parse_arguments, tags,
};
pub use posse_gate::Mode;
pub use posse_process::serve_if_watchdog;
pub use posse_registry::{State, Subscription};
#[doc(hidden)]
pub use posse_tools::recorded_sandbox_note;
#[doc(hidden)]
pub use shell_hooks::reply::recorded_hook_block;
pub use toolset::Toolset;
#[doc(hidden)]
pub use workers::FleetRequest;
