//! Internal to posse: the interactive session.
//!
//! Finished output goes into the terminal's own scrollback, and only a live area at the bottom is
//! redrawn. The terminal is a client of the session protocol, and knows no more of a session than
//! its [`Launcher`] gives it. `app.rs` has the loop; `board.rs` and `feed.rs` turn events into the live
//! rows and the scrollback.

mod app;
mod blocks;
mod board;
mod cells;
mod clipboard;
mod code;
mod commands;
mod completion;
mod dialog;
mod editor;
mod feed;
mod history;
mod item_rows;
mod items;
mod keys;
mod launch;
mod markdown;
mod mentions;
mod panels;
mod phases;
mod questions;
mod reasoning;
mod rows;
mod screen;
mod stream;
mod terminal;
mod ui;
mod viewer;
mod waits;

pub use app::{Closed, Start, run};
pub use blocks::call_summary;
pub use commands::LoadCatalog;
pub use item_rows::ItemRows;
pub use items::ItemAgents;
pub use keys::read_recorded_keys;
pub use launch::{First, Launcher, Launching, Opening};
pub use mentions::shell_words;
pub use phases::describe_phases;
pub use rows::AgentRows;
pub use waits::Waits;
