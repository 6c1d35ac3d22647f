//! posse's built-in tools. Each is a [`posse_core::Tool`].
//!
//! - [`Read`], [`Edit`], [`Write`], [`Grep`], [`Find`] and [`Ls`] are the file tools. Those of one
//!   runtime are made from clones of one [`Files`], which holds their locks and the hidden paths.
//! - [`Bash`] runs commands through a [`posse_core::Processes`].
//! - [`Agents`] delegates to sub-agents, and [`pi_agents`] offers some of its operations under
//!   pi's names. [`Jobs`] starts monitors and schedules. These tools work only inside a runtime,
//!   which gives each call a [`posse_core::Control`].
//!
//! A call has two steps. `prepare` checks the arguments and says what the call would do, without
//! changing anything. `run` does it, and needs a permit.
//!
//! ```
//! use posse_core::{AgentId, CallContext, Permit, Tool};
//! use posse_tools::{Files, Read};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let context = CallContext::new(AgentId::MAIN, std::env::current_dir()?);
//! let read = Read::new(Files::new(Vec::new()));
//! let call = read.prepare(serde_json::json!({"path": "Cargo.toml"}), &context).await?;
//! // Here a host would judge `call.action()`.
//! assert!(call.run(Permit::grant()).await?.text.contains("[package]"));
//! # Ok(())
//! # }
//! ```

mod agents;
mod arguments;
mod bash;
mod buffers;
mod change;
mod edit;
mod files;
mod jobs;
mod lookalike;
mod read;
mod search;
mod seen_versions;
mod write;

pub use agents::{Agents, pi_agents};
pub use bash::Bash;
#[doc(hidden)]
pub use bash::recorded_sandbox_note;
#[doc(hidden)]
pub use buffers::Buffers;
pub use edit::Edit;
pub use files::Files;
pub use jobs::Jobs;
pub use read::Read;
#[doc(hidden)]
pub use read::picture::fit_image;
pub use search::{Find, Grep, Ls};
pub use write::Write;
