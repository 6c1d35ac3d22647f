//! Lists and installs extensions, and records for which personas each is enabled.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::file::is_script;
use crate::json::read_whole;
use crate::{ConfigError, Home, Project, read_json, save, set_keys, sha256};

/// One extension's entry in `extensions.json`.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The hash of an installed extension's source. A project's extension has none, because the
    /// trust in the project covers its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
    personas: Vec<String>,
}

/// An extension that is installed, or that belongs to a project.
pub struct ExtensionFile {
    /// The file's name, without `.js`.
    pub key: String,
    /// The file's path.
    pub path: PathBuf,
    /// The file's text, or why the file is refused.
    pub source: Result<String, String>,
    /// The personas for which the extension is enabled. `*` means all.
    pub personas: Vec<String>,
    /// Where the extension's variables and memories are kept.
    pub data_file: PathBuf,
}

/// The extensions in a home.
pub struct ExtensionFolder<'a>(pub &'a Home);

impl ExtensionFolder<'_> {
    fn records_file(&self) -> PathBuf {
        self.0.dir().join("extensions.json")
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.0.dir().join("extensions").join(name)
    }

    fn records(&self) -> Result<BTreeMap<String, Record>, ConfigError> {
        Ok(read_json(&self.records_file(), &mut Vec::new())?.unwrap_or_default())
    }

    /// Reads an installed extension, and refuses it if it has changed since it was added.
    fn read_installed(path: &Path, recorded_hash: &str) -> Result<String, String> {
        let source = read_source(path).map_err(|error| error.to_string())?;
        if sha256(&source) != recorded_hash {
            return Err(format!(
                "{}: it has changed since it was added. If you changed it, add it again",
                path.display()
            ));
        }
        Ok(source)
    }

    /// The installed extensions and those of the `trusted` project, sorted by key.
    ///
    /// # Errors
    ///
    /// Fails only if `extensions.json` cannot be read. An extension that cannot be used is still
    /// listed, with the reason in [`ExtensionFile::source`].
    pub fn list(&self, trusted: Option<&Project>) -> Result<Vec<ExtensionFile>, ConfigError> {
        let records = self.records()?;
        let mut all = Vec::new();
        for (key, Record { sha256: recorded_hash, personas }) in &records {
            let Some(recorded_hash) = recorded_hash else { continue };
            let path = self.path_of(&format!("{key}.js"));
            let source = Self::read_installed(&path, recorded_hash);
            let data_file = self.path_of(&format!("data/{key}.json"));
            all.push(ExtensionFile {
                key: key.clone(),
                path,
                source,
                personas: personas.clone(),
                data_file,
            });
        }
        for (path, source) in
            trusted.into_iter().flat_map(Project::files).filter(|(path, _)| is_script(path))
        {
            let key = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let source = match all.iter().find(|other| other.key.eq_ignore_ascii_case(&key)) {
                Some(other) => {
                    Err(format!("{}: {} has the same key", path.display(), other.path.display()))
                }
                None => Ok(source.to_owned()),
            };
            let personas = records
                .get(&key)
                .map_or_else(|| vec!["main".to_owned()], |record| record.personas.clone());
            // The name has a hash of the path, so that a project cannot read what an extension with
            // the same key stored elsewhere.
            let data_file = self
                .path_of(&format!("data/{key}.{}.json", &sha256(&path.to_string_lossy())[..16]));
            all.push(ExtensionFile { key, path: path.to_owned(), source, personas, data_file });
        }
        all.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(all)
    }

    /// Installs `source`, and returns the personas for which it is enabled. A new extension is
    /// enabled for `main`, and one that is installed already keeps its personas.
    pub fn add(&self, key: &str, source: &str) -> Result<Vec<String>, ConfigError> {
        let known = self.records()?.remove(key).filter(|record| record.sha256.is_some());
        let personas = known.map_or_else(|| vec!["main".to_owned()], |record| record.personas);
        save::write_text(&self.path_of(&format!("{key}.js")), source)?;
        let record = Record { sha256: Some(sha256(source)), personas };
        set_keys(&self.records_file(), [(key, Some(json!(record)))])?;
        Ok(record.personas)
    }

    /// Uninstalls an extension, and keeps its data. Returns whether it was installed.
    pub fn remove(&self, key: &str) -> Result<bool, ConfigError> {
        if self.records()?.get(key).is_none_or(|record| record.sha256.is_none()) {
            return Ok(false);
        }
        set_keys(&self.records_file(), [(key, None)])?;
        let path = self.path_of(&format!("{key}.js"));
        match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(ConfigError::Unwritable { path, cause })
            }
            _ => Ok(true),
        }
    }

    /// Enables an extension for these `personas`, and for no others.
    pub fn enable(&self, key: &str, personas: Vec<String>) -> Result<(), ConfigError> {
        let record = Record { personas, ..self.records()?.remove(key).unwrap_or_default() };
        set_keys(&self.records_file(), [(key, Some(json!(record)))])
    }
}

/// Reads the text of an extension's file.
///
/// # Errors
///
/// [`ConfigError::Unreadable`] if the file is missing, cannot be read, is over 4 MiB or is not
/// UTF-8.
pub fn read_source(path: &Path) -> Result<String, ConfigError> {
    let unreadable = |cause: &str| ConfigError::Unreadable {
        path: path.to_owned(),
        cause: io::Error::other(cause),
    };
    match read_whole(path)? {
        Some(text) if text.has_invalid_utf8 => Err(unreadable("it is not UTF-8")),
        Some(text) => Ok(text.content),
        None => Err(unreadable("there is no such file")),
    }
}
