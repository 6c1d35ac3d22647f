//! A coding agent built around delegation, as a library.
//!
//! [`Posse::builder`] sets up a session. The handle that it builds works from any thread and any
//! tokio runtime, while the agents run on a thread of their own.
//!
//! ```
#![doc = include_str!("../examples/fan_out.rs")]
//! ```
//!
//! The feature `sqlite`, which is on by default, keeps the journal in the user's session store.

mod assembly;
mod builder;
mod environment;
mod error;
mod handle;
mod listing;
mod models;
mod outfitter;
mod past;
mod roster;
mod rules;
mod sandbox;
mod session;
#[cfg_attr(not(feature = "sqlite"), path = "no_store.rs")]
mod store;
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
