//! One sandbox for each agent, which all of its commands share.
//!
//! ```text
//! host ── watchdog               outside: it ends all below it, whatever becomes of them
//!         └─ keeper              in the namespaces; it is kept only to refresh overlays
//!            └─ keeper           bound by the rules on signals and sockets
//!               └─ keeper        also bound by the rules on files
//!                  ├─ watchdog ── a command
//!                  └─ watchdog ── another
//! ```
//!
//! The system lets two confined processes signal each other only if they descend from one that
//! confined itself. A *keeper* is that process: it does nothing but fork when the host says so.
//! The rules on files name what exists when they are made, so they can go out of date. The host then
//! has the middle keeper fork a new last one.
//!
//! [`Sandboxes`] holds each agent's [`AgentSandbox`](agent::AgentSandbox), which speaks to its
//! [`Keeper`]s. `serve` is a keeper's side of that, and `system` binds it.

mod agent;
mod caches;
mod keeper;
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

pub(crate) use self::keeper::{Keeper, Order, Reply};
pub(crate) use self::rules::Rules;
pub(crate) use self::sandboxes::Sandboxes;
pub(crate) use self::serve::keep;
pub(crate) use self::system::{check, confine_one};

/// Why the system would not confine a process.
type Failure = Box<dyn std::error::Error + Send + Sync>;
