//! What lets a session go on without its terminal, and be reached from another.

mod address;
mod attendant;
mod greeting;
mod listener;
mod process;
mod run_log;

pub use self::address::Address;
pub use self::attendant::{Attendant, Idling, notify_of_end};
pub use self::greeting::{Purpose, connect, greet};
pub use self::listener::Listener;
pub use self::process::Detachable;
pub use self::run_log::{Logged, RunLog};
