//! The actor that supervises posse's agents and jobs.
//!
//! The registry admits them under the caps, routes messages and results through the agents' inboxes,
//! and is the journal's only writer. It decides, records, and only then acts. It knows nothing of
//! models or tools: a [`Runner`](posse_core::Runner) does each agent's work.
//!
//! A *host* is the program that embeds the registry. A *task* is one prompt, worked to its end, and an
//! *attempt* is one call of the runner for it. A running sub-agent holds a *slot*, and waits for one in
//! a *lane*. A *run* is one process's time with a session. Journal entries are numbered by `seq`.
//!
//! A [`RegistryBuilder`] starts the actors and gives a [`Registry`], which is the host's handle.
//! Every operation goes the same way:
//!
//! 1. The handle, or a running agent's `link.rs`, sends a command (`command.rs`) to the actor.
//! 2. `machine.rs` decides. It applies new entries to the [`State`], and lists the effects.
//! 3. `actor.rs` writes those entries to the journal, and then carries out the effects: it launches
//!    agents (`agent_actor.rs`), responds to callers and tells each [`Subscription`].
//!
//! posse's own clients, such as the terminal, are told through `backlog.rs` and `follower.rs`, which
//! lose nothing that the journal has.
//!
//! ```
//! use std::sync::Arc;
//! use posse_core::{AgentSpec, Assignment, CancellationToken, Ending, Lane, Link, Runner, Wait};
//! use posse_registry::Registry;
//!
//! struct Greeter;
//!
//! #[posse_core::async_trait]
//! impl Runner for Greeter {
//!     async fn run(&self, job: Assignment, _: Arc<dyn Link>, _: CancellationToken) -> Ending {
//!         Ending::completed(format!("hello from {}", job.spec.name))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let registry = Registry::builder(Arc::new(Greeter)).start()?;
//! let agents = registry.control();
//! agents.spawn(AgentSpec::new("scout"), "Say hello.".into(), Lane::Background).await?;
//! agents.wait(Wait::for_agent("scout")).await?;
//! let outcome = agents.result("scout").await?.outcome.ok_or("it has not ended")?;
//! assert_eq!(outcome.result, "hello from scout");
//! # Ok(())
//! # }
//! ```

mod actor;
mod agent_actor;
mod announce;
mod backlog;
mod builder;
mod clients;
mod command;
mod control;
mod events;
mod follower;
mod going_back;
mod handle;
mod link;
mod machine;
mod mailbox;
mod pacing;
mod rewound;
mod state;

#[doc(hidden)]
pub use announce::Update;
pub use builder::RegistryBuilder;
#[doc(hidden)]
pub use clients::Excerpt;
#[doc(hidden)]
pub use command::UserMessage;
pub use events::Subscription;
#[doc(hidden)]
pub use follower::Follower;
#[doc(hidden)]
pub use going_back::PastPrompt;
pub use handle::Registry;
#[doc(hidden)]
pub use state::{ChangeSources, OpenQuestion, TaskOverview};
pub use state::{Inconsistent, State};
