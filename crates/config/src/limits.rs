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

/// Reads `subagents.json` in pi's folder, and then in each of the project's `.pi` folders from the
/// git root down. A later file overrides an earlier one, key by key.
///
/// # Errors
///
/// Fails as [`read_json`] does, or with [`ConfigError::Value`] if a limit is out of range.
pub fn load_limits(
    home: &Home,
    workspace: &Path,
    warnings: &mut Vec<String>,
) -> Result<Limits, ConfigError> {
    let mut limits = Limits::default();
    let own = home.pi_dir().map(|folder| folder.join("subagents.json"));
    for path in own.into_iter().chain(project_files(workspace)) {
        let Some(file) = read_json::<Overrides>(&path, warnings)? else { continue };
        limits.max_concurrent = file.max_concurrent.unwrap_or(limits.max_concurrent);
        limits.max_open = file.max_open.unwrap_or(limits.max_open);
        limits.default_max_turns = file.default_max_turns.unwrap_or(limits.default_max_turns);
        limits.grace_turns = file.grace_turns.unwrap_or(limits.grace_turns);
        limits.check().map_err(|cause| ConfigError::Value { path, cause })?;
    }
    Ok(limits)
}

/// Saves the `limits` that differ from `before`. They go into the project's innermost
/// `subagents.json`, or into a new one at the project's root.
pub fn save_limits(workspace: &Path, before: Limits, limits: Limits) -> Result<(), ConfigError> {
    let files = project_files(workspace);
    let (before, limits) = (serde_json::json!(before), serde_json::json!(limits));
    let changed =
        limits.as_object().into_iter().flatten().filter(|(key, value)| before[key] != **value);
    set_keys(
        files.iter().rfind(|path| path.exists()).unwrap_or(&files[0]),
        changed.map(|(key, value)| (&**key, Some(value.clone()))),
    )
}

fn project_files(workspace: &Path) -> Vec<std::path::PathBuf> {
    crate::project_folders(workspace).map(|folder| folder.join(".pi/subagents.json")).collect()
}
