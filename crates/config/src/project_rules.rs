//! The allow rules and settings that the user gave for one project. They are kept in the home,
//! where the project cannot change them and they do not get committed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{ConfigError, Home, Settings, project_folders, read_json, set_keys, sha256};

fn file(home: &Home) -> PathBuf {
    home.dir().join("allowed.json")
}

/// The file of the user's own settings for the project in `folder`.
pub(crate) fn personal_settings_file(home: &Home, folder: &Path) -> PathBuf {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = posse_core::text::head(&name, 64);
    let hash = sha256(&folder.to_string_lossy());
    home.dir().join("projects").join(format!("{name}-{}.json", &hash[..16]))
}

impl Settings {
    /// Lays over these the user's own settings for each folder from the git root down to
    /// `workspace`.
    ///
    /// # Errors
    ///
    /// Fails as [`read_json`] does.
    pub fn add_personal(
        &mut self,
        home: &Home,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<(), ConfigError> {
        for folder in project_folders(workspace) {
            let file = personal_settings_file(home, folder);
            let mut personal: Self = read_json(&file, warnings)?.unwrap_or_default();
            personal.hooks.report(&file, warnings);
            personal.hooks.set_project(folder);
            self.overlay(personal);
        }
        Ok(())
    }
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
