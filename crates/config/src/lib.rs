//! Internal to posse: settings and project instructions.
//!
//! Everything here reads small files with blocking calls. What deserves a remark but no error is
//! added to the caller's `warnings`.

mod error;
mod file;
mod home;
mod instructions;
mod json;
mod limits;
mod settings;

pub use error::ConfigError;
pub use home::Home;
pub use instructions::{Instructions, load_instructions};
pub use json::read_json;
pub use limits::load_limits;
pub use settings::{Permissions, Settings};
