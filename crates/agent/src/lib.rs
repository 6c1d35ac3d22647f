//! Internal to posse: the turn loop, the dispatcher and the prompts.
//!
//! This crate names no provider, store or screen. It reaches them through core's traits.
//!
//! # Main types
//!
//! - [`TurnLoop`] runs all the agents of a session. The registry calls it as a
//!   [`Runner`](posse_core::Runner). It is built from [`Parts`], the services that agents share.
//! - [`Kits`] builds a [`Kit`] for each task: the agent's model, system prompt, rules, hooks and
//!   [`Toolbox`]. The text of the system prompt comes from [`prompts`].
//! - [`Dispatcher`] takes each tool call through the hooks and the gate, and runs it. The call's
//!   [`Authority`] decides which rules apply.
//! - [`Traffic`] paces and retries all requests to models, and switches to fallbacks.
//!   [`ask_aside`] uses it for a single question outside any conversation.
//! - [`Schema`] checks an answer that must be JSON, and [`TaskView`] shows a running task to
//!   extensions.
//!
//! # Where to start reading
//!
//! 1. `runner.rs` gets an assignment from the registry, and `task.rs` rebuilds the task's state
//!    from the journal.
//! 2. `turn.rs` has the loop.
//! 3. A turn gets its reply through `compaction.rs` (make it fit), `request.rs` (retry) and
//!    `attempt.rs` (send once).
//! 4. The reply's tool calls go through `reply_calls.rs` to the dispatcher. A reply with no calls
//!    goes to `answer.rs`, which decides whether the task ends.

mod answer;
mod approval;
mod arguments;
mod aside;
mod attempt;
mod charge;
mod check;
mod compaction;
mod context_use;
mod conversation;
mod delivery;
mod dispatcher;
mod final_check;
mod head_start;
mod hooks;
mod isolation;
mod kit;
mod local_instructions;
mod notes;
mod notices;
mod output_limit;
mod placement;
pub mod prompts;
mod queued_item;
mod reply_calls;
mod request;
mod review;
mod runner;
mod schema;
mod size;
mod streaming;
mod stuck_detector;
mod task;
mod task_view;
mod toolbox;
mod traffic;
mod turn;
mod turn_loop;
mod watching;

pub use aside::ask_aside;
pub use context_use::ContextUse;
pub use dispatcher::{Authority, Dispatcher};
pub use kit::{Kit, Kits};
pub use local_instructions::LocalInstructions;
pub use schema::Schema;
pub use task_view::TaskView;
pub use toolbox::Toolbox;
pub use traffic::{Traffic, TrafficOptions};
pub use turn_loop::{Parts, TurnLoop};
