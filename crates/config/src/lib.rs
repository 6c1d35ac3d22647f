//! Internal to posse: settings, agent types, skills and project instructions.
//!
//! Almost everything starts from a [`Home`], which says where the user's files are.
//!
//! - [`Settings`] are the user's `settings.json`. A [`Project`] holds a project's own settings,
//!   [`McpServer`]s and extensions, and applies them only if the user trusts them.
//! - [`AgentFolders`] finds agent files and loads them as [`AgentTypes`], one [`AgentType`] each.
//! - [`InstructionFiles`], [`load_skills`] and [`load_limits`] read `AGENTS.md`, skills and
//!   `subagents.json`.
//! - [`commands`] finds the user's own slash commands, and fills them in. [`workflows`] finds their
//!   saved workflows.
//! - [`ModelFiles`] holds the files and keys that the catalog of models is made from.
//! - [`ExtensionFolder`] lists and installs extensions.
//! - [`read_json`] and [`set_keys`] read and change a JSON file. Most other functions use them, and
//!   fail with the same [`ConfigError`]s.
//!
//! Everything here reads small files with blocking calls. A problem that is not an error is added
//! to the caller's `warnings`.

mod agent_types;
pub mod commands;
mod error;
mod extensions;
mod file;
mod frontmatter;
mod home;
pub mod hooks;
pub mod import;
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
mod workflows;

use std::path::{Path, PathBuf};

pub use agent_types::{AgentFolders, AgentType, AgentTypes, TOOL_NAMES};
pub use error::ConfigError;
pub use extensions::{ExtensionFile, ExtensionFolder, read_source};
pub use home::Home;
pub use instructions::{InstructionFiles, Instructions};
pub use json::read_json;
pub use limits::{load_limits, save_limits};
pub use mcp::McpServer;
pub use models::{MAX_KEY_BYTES, ModelFiles, check_key, save_key};
pub use project::Project;
pub use project_rules::{add_project_rules, load_project_rules, remove_project_rule};
pub use save::{change_json, set_keys, write_json};
pub use settings::{Permissions, RetrySettings, SandboxSettings, Settings, WorktreeSettings};
pub use skills::{Skill, load_skills};
pub use workflows::workflows;

/// Each folder from the git root down to `workspace`. Outside a repository, only `workspace`.
fn project_folders(workspace: &Path) -> impl Iterator<Item = &Path> {
    let to_root = workspace.ancestors().position(|folder| folder.join(".git").exists());
    workspace.ancestors().take(to_root.unwrap_or(0) + 1).collect::<Vec<_>>().into_iter().rev()
}

/// The folders of skills and commands: the user's, and then the project's. A later one wins.
fn agent_folders(home: &Home, workspace: &Path) -> Vec<PathBuf> {
    let mut folders = users_agent_folders(home);
    for project in project_folders(workspace) {
        for folder in [".claude", ".pi", ".agents", ".posse"].map(|name| project.join(name)) {
            // The workspace may be the user's own folder.
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }
    folders
}

fn users_agent_folders(home: &Home) -> Vec<PathBuf> {
    let shared = home.user_dir().map(|user| user.join(".agents"));
    let others = [home.other_agents.claude_dir.clone(), home.pi_dir().map(Path::to_owned), shared];
    others.into_iter().flatten().chain([home.dir().to_owned()]).collect()
}

/// Whether `folder`, which is one of the [`agent_folders`], is laid out as pi lays it out.
fn is_pis(folder: &Path, home: &Home) -> bool {
    Some(folder) == home.pi_dir() || folder.file_name().is_some_and(|name| name == ".pi")
}

/// The SHA-256 of `text`, in hexadecimal.
fn sha256(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
