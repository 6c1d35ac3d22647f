//! Commands and their watchdogs. Internal to posse: its API may change in any release.
//!
//! # The types
//!
//! [`LocalProcesses`] is the entry point. It implements [`posse_core::Processes`], which is how all
//! of posse starts commands. [`Peer`] builds on that trait, for a long-running program that
//! exchanges messages, such as an MCP server or a browser.
//!
//! # The processes
//!
//! - The *host* is the program that uses this crate.
//! - A *supervisor* starts one command at a time, and relays its output to the host over a socket.
//!   It ends everything that the command started when the host says so, or when the socket closes.
//!   Idle supervisors are reused.
//! - A *watchdog* is a supervisor in a process of its own, so it can still end its command after a
//!   `kill -9` of the host. It is the host's own executable, started again: see
//!   [`serve_if_watchdog`]. A host that names no watchdog gets supervisors on threads.
//! - A *keeper* is a confined process that forks the watchdogs of one agent's sandbox. The module
//!   `sandbox` describes that.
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

mod active;
mod channel;
mod connection;
mod descriptor;
mod environment;
mod family;
mod heap;
mod local;
mod open_files;
mod peer;
mod pool;
mod proxy;
mod running;
mod sandbox;
mod shell;
mod supervisor;
mod watchdog;
mod wire;

pub use heap::use_one_heap;
pub use local::{LocalProcesses, Options};
pub use open_files::raise_open_file_limit;
pub use peer::{LastWords, Peer, TooLong, parse_message};
pub use proxy::{FROM_OUTSIDE_HEADER, read_recorded_destination};
pub use watchdog::{
    make_undumpable, own_executable, serve_if_watchdog, take_inherited_descriptors,
};
