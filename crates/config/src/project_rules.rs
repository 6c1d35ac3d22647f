//! Allow rules that the user gave for one project. They are kept in the home, where the project
//! cannot change them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{ConfigError, Home, read_json, set_keys};

fn file(home: &Home) -> PathBuf {
    home.dir().join("allowed.json")
}

/// The rules for `workspace`.
pub fn load_project_rules(home: &Home, workspace: &Path) -> Result<Vec<String>, ConfigError> {
    let all = read_json::<BTreeMap<String, Vec<String>>>(&file(home), &mut Vec::new())?;
    Ok(all.and_then(|mut all| all.remove(&*workspace.to_string_lossy())).unwrap_or_default())
}

/// Adds `rules` to the rules for `workspace`.
pub fn add_project_rules(
    home: &Home,
    workspace: &Path,
    rules: &[String],
) -> Result<(), ConfigError> {
    let mut all = load_project_rules(home, workspace)?;
    all.retain(|known| !rules.contains(known));
    all.extend_from_slice(rules);
    set_keys(&file(home), [(&*workspace.to_string_lossy(), Some(all.into()))])
}

/// Removes `rule` from the rules for `workspace`.
pub fn remove_project_rule(home: &Home, workspace: &Path, rule: &str) -> Result<(), ConfigError> {
    let mut all = load_project_rules(home, workspace)?;
    all.retain(|known| known != rule);
    let kept = (!all.is_empty()).then(|| all.into());
    set_keys(&file(home), [(&*workspace.to_string_lossy(), kept)])
}
