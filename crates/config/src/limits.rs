use std::path::Path;

use posse_core::Limits;
use serde::Deserialize;

use crate::{ConfigError, Home, read_json, set_keys};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overrides {
    max_concurrent: Option<u32>,
    max_open: Option<u32>,
    default_max_turns: Option<u32>,
    grace_turns: Option<u32>,
}

/// Reads `subagents.json` in pi's folder, and over it, key by key, the one in the project's `.pi`.
pub fn load_limits(
    home: &Home,
    workspace: &Path,
    warnings: &mut Vec<String>,
) -> Result<Limits, ConfigError> {
    let mut limits = Limits::default();
    let project = workspace.join(".pi");
    for folder in home.pi_dir().into_iter().chain([project.as_path()]) {
        let path = folder.join("subagents.json");
        let Some(file) = read_json::<Overrides>(&path, warnings)? else { continue };
        limits.max_concurrent = file.max_concurrent.unwrap_or(limits.max_concurrent);
        limits.max_open = file.max_open.unwrap_or(limits.max_open);
        limits.default_max_turns = file.default_max_turns.unwrap_or(limits.default_max_turns);
        limits.grace_turns = file.grace_turns.unwrap_or(limits.grace_turns);
        limits.check().map_err(|cause| ConfigError::Value { path, cause })?;
    }
    Ok(limits)
}

/// Saves in the project's file those of `limits` that differ from `before`.
pub fn save_limits(workspace: &Path, before: Limits, limits: Limits) -> Result<(), ConfigError> {
    let (before, limits) = (serde_json::json!(before), serde_json::json!(limits));
    let changed =
        limits.as_object().into_iter().flatten().filter(|(key, value)| before[key] != **value);
    set_keys(
        &workspace.join(".pi/subagents.json"),
        changed.map(|(key, value)| (&**key, Some(value.clone()))),
    )
}
