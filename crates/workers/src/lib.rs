//! Internal to posse: the commands of isolated agents on other machines, through Temporal.
//!
//! Every message is a standalone activity, and there is no workflow. [`Temporal`] is all that knows
//! of that, and `messages.rs` has what the two sides say.
//!
//! A [`Worker`] polls three task queues:
//!
//! | Queue | For |
//! |---|---|
//! | `QUEUE` | Nothing. Its pollers are the [`list`] of workers. |
//! | `QUEUE/VERSION` | Claims. A worker polls it only while it has a free slot, so Temporal shares the work out. |
//! | One of its own, which is new at each start | The calls of its leases, and their renewals |
//!
//! [`Workers`] is the session's side. It gives each isolated agent a *lease* on one slot, and renews
//! all its leases on a worker together. A worker ends a lease that is not renewed, and a session
//! gives up a worker that answers no renewal. Neither counts the time in which Temporal is down.
//!
//! Temporal delivers an activity again if it hears of no result. A worker knows each activity by its
//! id, and no other process polls its queue, so a call still runs at most once.

mod directory;
mod identity;
mod messages;
mod session;
mod temporal;
mod worker;

use std::hash::{BuildHasher, RandomState};

pub use directory::{Listed, list};
pub use messages::Status;
pub use session::{SessionOptions, Workers};
pub use temporal::{Activity, Message, Temporal};
pub use worker::{Worker, WorkerOptions};

/// A session and a worker must be of the same version.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Why workers cannot be used. The message says what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// A name that no other process will choose too.
fn random_name() -> String {
    // Machines that start at one moment from one image must still differ, so the system picks the seed.
    format!("{:016x}", RandomState::new().hash_one(()))
}
