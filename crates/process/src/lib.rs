//! Commands and their watchdogs. Internal to posse: its API may change in any release.
//!
//! Every command is started by a *supervisor*, which relays its output over a socket and ends
//! whatever it started when told to, or when the socket closes. A supervisor is best run as a
//! *watchdog*, a process of its own, because that outlives a `kill -9` of the host. A host that
//! names no watchdog gets the same loop on a thread.
//!
//! ```no_run
//! use posse_process::{LocalProcesses, Options};
//!
//! posse_process::serve_if_watchdog();
//! let watchdog = posse_process::own_executable();
//! let processes = LocalProcesses::new(Options { shell: None, watchdog })?;
//! # Ok::<(), posse_core::ProcessError>(())
//! ```

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("posse runs commands on Linux and macOS; on Windows, use WSL");

mod connection;
mod environment;
mod family;
mod local;
mod peer;
mod pool;
mod running;
#[cfg_attr(target_os = "linux", path = "sandbox/linux.rs")]
#[cfg_attr(target_os = "macos", path = "sandbox/macos.rs")]
mod sandbox;
mod shell;
mod supervisor;
mod watchdog;
mod wire;

pub use local::{LocalProcesses, Options};
pub use peer::{LastWords, Peer, TooLong, parse_message};
pub use watchdog::{make_undumpable, own_executable, serve_if_watchdog};
