//! Internal to posse: settings, agent types, skills and project instructions.
//!
//! Everything here reads small files with blocking calls. What deserves a remark but no error is
//! added to the caller's `warnings`.

mod agent_types;
mod error;
mod extensions;
mod file;
mod frontmatter;
mod home;
mod instructions;
mod json;
mod limits;
mod mcp;
mod models;
mod project;
mod project_rules;
mod save;
mod settings;
mod skills;

use std::path::Path;

pub use agent_types::{AgentFolders, AgentType, AgentTypes, TOOL_NAMES};
pub use error::ConfigError;
pub use extensions::{ExtensionFile, ExtensionFolder, read_source};
pub use home::Home;
pub use instructions::{Instructions, load_instructions};
pub use json::read_json;
pub use limits::{load_limits, save_limits};
pub use mcp::McpServer;
pub use models::{MAX_KEY_BYTES, ModelFiles, check_key, save_key};
pub use project::Project;
pub use project_rules::{add_project_rules, load_project_rules};
pub use save::{change_json, set_keys, write_json};
pub use settings::{Permissions, RetrySettings, SandboxSettings, Settings, WorktreeSettings};
pub use skills::{Skill, load_skills};

/// Each folder from the git root down to `workspace`; outside a repository, only that.
fn project_folders(workspace: &Path) -> impl Iterator<Item = &Path> {
    let to_root = workspace.ancestors().position(|folder| folder.join(".git").exists());
    workspace.ancestors().take(to_root.unwrap_or(0) + 1).collect::<Vec<_>>().into_iter().rev()
}

/// The SHA-256 of `text`, in hexadecimal.
fn sha256(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
