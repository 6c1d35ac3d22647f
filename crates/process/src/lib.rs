//! Commands and their watchdogs. Internal to posse: its API may change in any release.
//!
//! Every command is started by a *supervisor*, which relays its output over a socket and ends
//! whatever it started when told to, or when the socket closes. A supervisor is best run as a
//! *watchdog*, a process of its own, because that outlives a `kill -9` of the host. A host that
//! names no watchdog gets the same loop on a thread. The watchdogs of sandboxed commands run in
//! their agent's sandbox, which the module `sandbox` describes.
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

mod channel;
mod connection;
mod descriptor;
mod environment;
mod family;
mod local;
mod open_files;
mod peer;
mod pool;
mod proxy;
mod running;
mod sandbox;
mod seats;
mod shell;
mod supervisor;
mod watchdog;
mod wire;

pub use local::{LocalProcesses, Options};
pub use open_files::raise_open_file_limit;
pub use peer::{LastWords, Peer, TooLong, parse_message};
pub use proxy::FROM_OUTSIDE_HEADER;
pub use watchdog::{make_undumpable, own_executable, serve_if_watchdog};
