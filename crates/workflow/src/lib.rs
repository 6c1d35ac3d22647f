//! Internal to posse: the scripts of workflows.
//!
//! A script is a pure function of the results that it is handed, in their order. So it is never
//! saved half way. A resume runs it again from its start, and the registry hands back what the
//! journal has.
//!
//! - A [`Library`] finds scripts, and [`inspect`] reads a script's [`Meta`] without running it.
//! - [`ScriptRunner`] is what the registry runs for a workflow. It passes the script's calls to the
//!   registry, and their results to the script.
//! - `calls.rs` checks each call, gives it its key and describes its agent.
//! - `engine.rs` is the thread that a script runs on, `realm.rs` its QuickJS runtime, and
//!   `prelude.js` its globals.

mod calls;
mod engine;
mod library;
mod meta;
mod options;
mod realm;
mod runner;
mod source;

pub use library::{Library, Listed};
pub use meta::{Meta, inspect};
pub use options::read_recorded_options;
pub use runner::{ScriptRunner, Waiting};
pub use source::{ScriptError, Source};

/// Tells a model how to write a script.
pub const GUIDE: &str = include_str!("guide.md");
/// The TypeScript declarations of a script's globals.
pub const TYPES: &str = include_str!("../../../workflows/posse.d.ts");
