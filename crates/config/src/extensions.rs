//! Which extensions there are, and for whom each is enabled.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::json::read_whole;
use crate::{ConfigError, Home, Project, read_json, save, set_keys, sha256};

/// What `extensions.json` says of one key.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// A project's extension has none, as trust covers its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
    personas: Vec<String>,
}

/// An extension that is installed, or is a project's.
pub struct ExtensionFile {
    /// Its name, without `.js`.
    pub key: String,
    /// Where it is.
    pub path: PathBuf,
    /// Its text, or why that is refused.
    pub source: Result<String, String>,
    /// Those that have it enabled. `*` is all.
    pub personas: Vec<String>,
    /// Where its variables and memories are kept.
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

    /// The installed ones and then those of a `trusted` project, sorted by key.
    pub fn list(&self, trusted: Option<&Project>) -> Result<Vec<ExtensionFile>, ConfigError> {
        let (records, mut all) = (self.records()?, Vec::new());
        for (key, Record { sha256: recorded, personas }) in
            records.iter().filter(|(_, record)| record.sha256.is_some())
        {
            let path = self.path_of(&format!("{key}.js"));
            let source = read_source(&path).map_err(|error| error.to_string()).and_then(|source| {
                match Some(sha256(&source)) == *recorded {
                    true => Ok(source),
                    false => Err(format!(
                        "{}: it has changed since it was added. If you changed it, add it again",
                        path.display()
                    )),
                }
            });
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
            // No project can read what an extension of the same key stored elsewhere.
            let data_file = self
                .path_of(&format!("data/{key}.{}.json", &sha256(&path.to_string_lossy())[..16]));
            all.push(ExtensionFile { key, path: path.to_owned(), source, personas, data_file });
        }
        all.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(all)
    }

    /// Installs `source`. A new extension is enabled for `main`, and a known one stays as it was.
    pub fn add(&self, key: &str, source: &str) -> Result<Vec<String>, ConfigError> {
        let known = self.records()?.remove(key).filter(|record| record.sha256.is_some());
        let personas = known.map_or_else(|| vec!["main".to_owned()], |record| record.personas);
        save::write_text(&self.path_of(&format!("{key}.js")), source)?;
        let record = Record { sha256: Some(sha256(source)), personas };
        set_keys(&self.records_file(), [(key, Some(json!(record)))]).map(|()| record.personas)
    }

    /// Uninstalls one, and keeps its data. Says whether there was one.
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

    /// Enables one for these `personas`, and for no other.
    pub fn enable(&self, key: &str, personas: Vec<String>) -> Result<(), ConfigError> {
        let record = Record { personas, ..self.records()?.remove(key).unwrap_or_default() };
        set_keys(&self.records_file(), [(key, Some(json!(record)))])
    }
}

pub(crate) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "js")
}

/// The text of an extension's file.
pub fn read_source(path: &Path) -> Result<String, ConfigError> {
    let unreadable = |cause: &str| ConfigError::Unreadable {
        path: path.to_owned(),
        cause: io::Error::other(cause),
    };
    match read_whole(path)? {
        Some(text) if text.damaged => Err(unreadable("it is not UTF-8")),
        Some(text) => Ok(text.content),
        None => Err(unreadable("there is no such file")),
    }
}
