//! The settings files that an import writes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::sources::resolved;
use crate::project_rules::personal_settings_file;
use crate::{Home, Settings, json, read_json};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Destination {
    /// The user's settings.
    User,
    /// The settings in this project folder, which get committed and need trust.
    Project(PathBuf),
    /// The user's own settings for this project folder, which lie in the home.
    Personal(PathBuf),
}

impl Destination {
    pub fn path(&self, home: &Home) -> PathBuf {
        match self {
            Self::User => home.settings_file(),
            Self::Project(folder) => folder.join(".posse/settings.json"),
            Self::Personal(folder) => personal_settings_file(home, folder),
        }
    }

    /// The place with the same scope for what must not be committed.
    pub fn private(&self) -> Self {
        match self {
            Self::Project(folder) => Self::Personal(folder.clone()),
            other => other.clone(),
        }
    }

    /// What the file holds now, or why nothing can be added to it.
    pub fn read(&self, home: &Home) -> Result<Value, String> {
        let path = self.path(home);
        if let Self::Project(folder) = self {
            // A clone could point this at the user's settings, where its rules need no trust.
            let own_folder = folder.join(".posse");
            if path.is_symlink() || own_folder.is_symlink() || own_folder == resolved(home.dir()) {
                return Err(format!("{} is a link, or not this project's own", path.display()));
            }
        }
        let content = read_json(&path, &mut Vec::new()).map_err(|error| error.to_string())?;
        let Some(content) = content else { return Ok(Value::Null) };
        check_settings(&content, &path).map(|()| content)
    }
}

/// Fails if posse would not load `content` from a settings file, which the message calls `name`.
pub(super) fn check_settings(content: &Value, name: &Path) -> Result<(), String> {
    let settings = json::convert::<Settings>(content.clone(), name, &mut Vec::new());
    settings.map(drop).map_err(|error| error.to_string())
}
