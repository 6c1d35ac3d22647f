//! Internal to posse: the interactive session.
//!
//! Finished output goes into the terminal's own scrollback, and only a live area at the bottom is
//! redrawn. Agents are reached through the public handle alone.

mod app;
mod blocks;
mod board;
mod cells;
mod code;
mod commands;
mod completion;
mod dialog;
mod editor;
mod feed;
mod items;
mod keys;
mod markdown;
mod panels;
mod questions;
mod rows;
mod screen;
mod stream;
mod terminal;
mod ui;
mod viewer;
mod waits;

pub use app::{Closed, Start, run};
pub use blocks::call_summary;
pub use items::ItemAgents;
pub use rows::AgentRows;
pub use waits::Waits;
