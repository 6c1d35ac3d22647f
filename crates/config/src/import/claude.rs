//! Reads Claude Code's settings, and the servers in `~/.claude.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::claude_rules::{Anchors, add_rule};
use super::destination::Destination;
use super::findings::{Decision, Findings, NOT_IMPORTED, Object};
use super::sources::Source;
use crate::settings::or_default;
use crate::{ConfigError, Home, json, project_folders, read_json};

/// Older versions kept every prompt and pasted image in `~/.claude.json`.
const MAX_STATE_MIB: usize = 512;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SettingsFile {
    #[serde(deserialize_with = "or_default")]
    permissions: Permissions,
    #[serde(deserialize_with = "or_default")]
    hooks: Object,
    #[serde(deserialize_with = "or_default")]
    disable_all_hooks: bool,
    #[serde(flatten)]
    others: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    #[serde(deserialize_with = "or_default")]
    allow: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    ask: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    deny: Vec<String>,
    #[serde(flatten)]
    others: Object,
}

pub(super) fn read_settings(
    source: &Source,
    home: &Home,
    findings: &mut Findings,
) -> Result<(), ConfigError> {
    let file: SettingsFile = read_json(&source.path, &mut Vec::new())?.unwrap_or_default();
    let settings_dir = source.path.parent().filter(|_| !source.is_in_project());
    let anchors = Anchors { user_dir: home.user_dir(), settings_dir };
    let Permissions { allow, ask, deny, others } = file.permissions;
    for (decision, rules) in
        [(Decision::Deny, deny), (Decision::Ask, ask), (Decision::Allow, allow)]
    {
        for rule in rules {
            add_rule(decision, rule.trim(), &anchors, findings);
        }
    }
    findings.add_hooks(file.hooks, file.disable_all_hooks);
    for key in others.keys() {
        findings.ignore(format!("permissions.{key}"), NOT_IMPORTED);
    }
    for key in file.others.keys().filter(|key| *key != "$schema") {
        let is_misplaced = key == "mcpServers";
        findings.ignore(
            key,
            if is_misplaced { "Claude Code reads no servers here" } else { NOT_IMPORTED },
        );
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    #[serde(deserialize_with = "or_default")]
    mcp_servers: Object,
    #[serde(deserialize_with = "or_default")]
    projects: BTreeMap<PathBuf, ProjectState>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProjectState {
    #[serde(deserialize_with = "or_default")]
    mcp_servers: Object,
    #[serde(deserialize_with = "or_default")]
    disabled_mcp_servers: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    allowed_tools: Vec<Value>,
}

pub(super) fn read_state(
    path: &Path,
    workspace: &Path,
    findings: &mut Findings,
) -> Result<(), ConfigError> {
    let Some(text) = json::read_up_to(path, MAX_STATE_MIB)? else { return Ok(()) };
    // The strict parser skips the rest of a large file without keeping it.
    let mut state: State = match serde_json::from_str(&text.content) {
        Ok(state) => state,
        Err(_) => json::parse_json(path, &text, &mut Vec::new())?.unwrap_or_default(),
    };
    for (name, config) in &state.mcp_servers {
        findings.add_server(name, config.as_object().cloned().unwrap_or_default());
    }
    for folder in project_folders(workspace) {
        let Some(mut project) = state.projects.remove(folder) else { continue };
        findings.destination = Destination::Personal(folder.to_owned());
        for name in project.disabled_mcp_servers {
            if let Some(Value::Object(config)) = project.mcp_servers.get_mut(&name) {
                config.insert("disabled".to_owned(), true.into());
            } else if state.mcp_servers.contains_key(&name) {
                project.mcp_servers.insert(name, json!({"disabled": true}));
            }
        }
        for (name, config) in project.mcp_servers {
            findings.add_server(&name, config.as_object().cloned().unwrap_or_default());
        }
        if !project.allowed_tools.is_empty() {
            findings.ignore("allowedTools", "rules are read from the settings files only");
        }
    }
    for (folder, project) in state.projects {
        if !project.mcp_servers.is_empty() {
            let what = format!("the servers of {}", folder.display());
            findings.ignore(what, "they are another project's; run `posse import` there");
        }
    }
    Ok(())
}
