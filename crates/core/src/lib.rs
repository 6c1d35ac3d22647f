//! The types and traits that posse's parts share. Nothing here does I/O.
//!
//! # Main types
//!
//! An agent is described by an [`AgentSpec`] and named by an [`AgentId`]. Each of its tasks ends
//! with an [`Outcome`]. A [`MapSpec`] runs one task over many items, and a [`JobSpec`] describes a
//! monitor or a schedule.
//!
//! A conversation is a list of [`Message`]s. A [`Model`] answers a [`Request`] with a [`Reply`],
//! which may hold [`ToolCall`]s. A [`Tool`] turns a call into a [`Prepared`] call. The gate judges
//! that call's [`Action`], and the call runs only with a [`Permit`].
//!
//! Each change to a session is a [`Record`], which is stored in the [`Journal`] as an [`Entry`]. A
//! change to a conversation is a [`Step`] inside such a record. Hosts follow a session through
//! [`Event`]s.
//!
//! # Traits
//!
//! A host can replace [`Model`], [`Tool`], [`Journal`], [`Clock`], [`Approver`], [`Hooks`],
//! [`Workspaces`] and [`Processes`].
//!
//! Three more traits join the crates without a cycle. The registry starts a task through
//! [`Runner`], the task reports back through [`Link`], and tools and hosts operate on agents and
//! jobs through [`Control`].
//!
//! # Example
//!
//! ```
//! use posse_core::{AgentId, Event, EventKind};
//!
//! let event = Event::new(AgentId::new(1), EventKind::Text { text: "Hello".into() });
//! assert_eq!(serde_json::to_string(&event)?, r#"{"type":"turn:text","text":"Hello","agent":"a1"}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod agent;
mod allowed_host;
mod approval;
mod batch;
mod budget;
mod built_in;
#[doc(hidden)]
pub mod changes;
mod clock;
mod control;
mod declared;
mod event;
mod failure;
mod hooks;
mod ids;
mod inbox;
mod job;
mod journal;
mod kind;
mod limits;
mod map;
mod merge_queue;
mod message;
mod model;
mod process;
mod relocation;
mod role;
mod runner;
#[doc(hidden)]
pub mod stored;
pub mod tags;
mod terminal_text;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod time_limit;
mod tool;
mod usage;
#[doc(hidden)]
pub mod workflow;
mod workspace;

pub use agent::{AgentInfo, AgentSpec, Lane, Outcome, Status};
#[doc(hidden)]
pub use allowed_host::{AllowedHost, is_loopback};
pub use approval::{Action, Answer, Approver, Permit, Question};
pub use async_trait::async_trait;
pub use batch::Batch;
pub use budget::{Budget, Claim, Grant, Reservation};
#[doc(hidden)]
pub use built_in::BuiltInTool;
pub use clock::{Clock, SystemClock};
pub use control::{
    Control, ControlError, Described, Report, Roster, Sent, SpawnRequest, Wait, Waited,
};
#[doc(hidden)]
pub use declared::{parameters_of, parse_declared_arguments};
pub use event::{AgentLabel, Event, EventKind, ModelSwitch, NoticeKind, ProviderWait};
pub use failure::{ModelError, ModelErrorKind};
pub use hooks::{Contribution, Hooks, Placement};
#[doc(hidden)]
pub use hooks::{Ruling, RulingKind};
pub use ids::{AgentId, InboxId, JobId};
pub use inbox::{AgentResult, InboxItem, Notice};
pub use job::{JobEnd, JobEnding, JobInfo, JobKind, JobLabel, JobSpec, Monitor, Schedule, When};
pub use journal::{Entry, Journal, JournalError, MemoryJournal, Receipt, Record};
#[doc(hidden)]
pub use kind::AgentKind;
pub use limits::Limits;
pub use map::{Check, Hitch, ItemOf, ItemStatus, MapItem, MapProgress, MapSpec};
#[doc(hidden)]
pub use merge_queue::{FinalCheckTask, HeldItem, QueueTerms, SendBack, Setback};
pub use message::{Arguments, CallStatus, Image, Message, Reply, StopReason, ToolCall, ToolResult};
#[doc(hidden)]
pub use model::{Allowance, RateLimits};
pub use model::{Memo, Model, ModelInfo, Progress, Request, Retry, Thinking};
#[doc(hidden)]
pub use process::Site;
pub use process::{Command, Exit, Process, ProcessError, ProcessEvent, Processes, Sandbox};
#[doc(hidden)]
pub use relocation::Relocation;
pub use role::{Isolation, Permission, Role, Stance, Tools};
pub use runner::{Assignment, Ending, Halt, Link, Runner, Step};
#[doc(hidden)]
pub use terminal_text::TerminalText;
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    CallContext, Overlap, Prepared, Tool, ToolError, ToolOutput, ToolSpec, parse_arguments,
};
pub use usage::{Price, Usage};
#[doc(hidden)]
pub use workspace::Separation;
pub use workspace::{Place, WorkspaceError, Workspaces, Worktree};

/// The future result of an operation that was already submitted when the method returned.
/// Operations therefore take effect in the order of the calls, in whatever order their results are
/// awaited.
pub type Pending<T> = std::pin::Pin<Box<dyn Future<Output = T> + Send>>;

/// Marks the traits that no host implements.
#[doc(hidden)]
pub trait Sealed {}
