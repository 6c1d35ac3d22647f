//! A coding agent built around delegation, as a library.
//!
//! [`Posse::builder`] sets up a session. The handle that it builds works from any thread and any
//! tokio runtime, while the agents run on a thread of their own.
//!
//! ```no_run
//! use posse::{Posse, SpawnRequest};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), posse::Error> {
//! let posse = Posse::builder().model_named("ollama/qwen3").build()?;
//! posse.spawn(SpawnRequest::new("readme", "Sum up README.md in one line.")).await?;
//! println!("{}", posse.wait("readme").await?.result);
//! # Ok(())
//! # }
//! ```

mod assembly;
mod builder;
mod environment;
mod error;
mod handle;
mod listing;
mod models;
mod outfitter;
mod roster;
mod session;
mod toolset;
mod user_files;

pub use builder::Builder;
pub use error::Error;
pub use handle::Posse;
pub use posse_core::*;
pub use posse_gate::Mode;
pub use posse_process::serve_if_watchdog;
pub use posse_registry::{State, Subscription};
pub use toolset::Toolset;
