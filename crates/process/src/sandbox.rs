//! One sandbox for each agent, which all of its commands share.
//!
//! ```text
//! host ── watchdog               outside the sandbox; it ends every process below it
//!         └─ keeper              in the namespaces; it is kept only to refresh overlays
//!            └─ keeper           confined by the rules on signals and sockets
//!               └─ keeper        also confined by the rules on files
//!                  ├─ watchdog ── a command
//!                  └─ watchdog ── another
//! ```
//!
//! The system lets two confined processes signal each other only if they descend from one process
//! that confined itself. A *keeper* is that process: it does nothing but fork when the host says
//! so. The rules on files name what exists when they are made, so they can go out of date. The host
//! then tells the middle keeper to fork a new last keeper.
//!
//! [`Sandboxes`] holds each agent's [`AgentSandbox`](agent::AgentSandbox), which sends [`Order`]s
//! to its [`Keeper`]s. The module `serve` is the code that a keeper runs, and `system` is how each
//! operating system confines it.

mod agent;
mod caches;
mod keeper;
mod orders;
mod overlays;
mod rules;
mod sandboxes;
mod scratch;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod serve;
#[cfg_attr(target_os = "linux", path = "sandbox/linux.rs")]
#[cfg_attr(target_os = "macos", path = "sandbox/macos.rs")]
mod system;
mod watchdogs;

pub(crate) use self::keeper::Keeper;
pub(crate) use self::orders::{Order, Reply};
pub(crate) use self::rules::Rules;
pub(crate) use self::sandboxes::Sandboxes;
pub(crate) use self::serve::serve_as_keeper;
pub(crate) use self::system::{check, confine_one};

/// Why the system would not confine a process.
type Failure = Box<dyn std::error::Error + Send + Sync>;
