//! The files of a project that could run something or loosen the gate, and the user's trust in them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::extensions::is_script;
use crate::file::Text;
use crate::json::{parse_json, read_whole};
use crate::mcp::McpFile;
use crate::{ConfigError, Home, Settings, read_json, set_keys};

const SETTINGS: &str = ".posse/settings.json";
const MCP_FILE: &str = ".mcp.json";
const EXTENSIONS: &str = ".posse/extensions";
const MAX_EXTENSIONS: usize = 32;

/// Those files, read once, so that what is shown, what is trusted and what is used are the same.
pub struct Project {
    folder: PathBuf,
    files: BTreeMap<PathBuf, Text>,
    settings: Settings,
    trust_file: PathBuf,
}

impl Project {
    /// The files of each folder from the git root down to `workspace`, of which later ones win.
    pub fn load(
        home: &Home,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let (folder, trust_file) = (workspace.to_owned(), home.dir().join("trust.json"));
        let mut project =
            Self { folder, files: BTreeMap::new(), settings: Settings::default(), trust_file };
        let own = home.dir().canonicalize().ok();
        for folder in crate::project_folders(workspace) {
            // It holds no rule, and may have been written for another program.
            if let Err(error) = project.add_servers(home, folder, warnings) {
                warnings.push(format!("{error}. The file is ignored"));
            }
            if own.is_some() && folder.join(".posse").canonicalize().ok() == own {
                continue;
            }
            let path = folder.join(SETTINGS);
            if let Some(text) = read_unless_secret(home, &path)? {
                project.settings.overlay(parse_json(&path, &text, warnings)?.unwrap_or_default());
                project.add(folder, path, text);
            }
            let entries = folder.join(EXTENSIONS).read_dir().into_iter().flatten().flatten();
            for (count, path) in
                entries.map(|entry| entry.path()).filter(|path| is_script(path)).enumerate()
            {
                if count == MAX_EXTENSIONS {
                    let cause =
                        io::Error::other(format!("it has over {MAX_EXTENSIONS} extensions"));
                    return Err(ConfigError::Unreadable { path: folder.join(EXTENSIONS), cause });
                }
                if let Some(text) = read_unless_secret(home, &path)? {
                    project.add(folder, path, text);
                }
            }
        }
        Ok(project)
    }

    fn add_servers(
        &mut self,
        home: &Home,
        folder: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<(), ConfigError> {
        let path = folder.join(MCP_FILE);
        if let Some(text) = read_unless_secret(home, &path)? {
            let file: Option<McpFile> = parse_json(&path, &text, warnings)?;
            self.settings.mcp_servers.extend(file.unwrap_or_default().servers);
            self.add(folder, path, text);
        }
        Ok(())
    }

    fn add(&mut self, folder: &Path, path: PathBuf, text: Text) {
        folder.clone_into(&mut self.folder);
        self.files.insert(path, text);
    }

    /// The innermost folder that has any.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Each file's path and text.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files.iter().map(|(path, text)| (&**path, &*text.content))
    }

    /// Whether anything in them waits for trust. Deny rules never do.
    pub fn needs_trust(&self) -> Result<bool, ConfigError> {
        let mut harmless = Settings::default();
        harmless.permissions.deny.clone_from(&self.settings.permissions.deny);
        if self.settings == harmless && !self.files.keys().any(|path| is_script(path)) {
            return Ok(false);
        }
        let saved = read_json::<BTreeMap<String, String>>(&self.trust_file, &mut Vec::new())?;
        Ok(saved.unwrap_or_default().get(&*self.folder.to_string_lossy()) != Some(&self.hash()))
    }

    /// Trusts them as they are, or takes that back.
    pub fn set_trusted(&self, is_trusted: bool) -> Result<(), ConfigError> {
        set_keys(
            &self.trust_file,
            [(&*self.folder.to_string_lossy(), is_trusted.then(|| self.hash().into()))],
        )
    }

    /// Adds to `settings` what applies: all if it `is_trusted`, and else the deny rules.
    pub fn apply_to(&self, settings: &mut Settings, is_trusted: bool) {
        if is_trusted {
            settings.overlay(self.settings.clone());
        } else {
            settings.permissions.deny.extend_from_slice(&self.settings.permissions.deny);
        }
    }

    fn hash(&self) -> String {
        let files: Vec<_> =
            self.files().map(|(path, text)| (path.to_string_lossy(), text)).collect();
        crate::sha256(&serde_json::json!(files).to_string())
    }
}

fn read_unless_secret(home: &Home, path: &Path) -> Result<Option<Text>, ConfigError> {
    if home.is_secret(path) {
        let cause = io::Error::other("it is a link to a private file");
        return Err(ConfigError::Unreadable { path: path.to_owned(), cause });
    }
    read_whole(path)
}
