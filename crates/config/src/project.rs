//! The files of a project that could run something or loosen the gate, and the user's trust in
//! them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::file::{Text, is_script};
use crate::json::{parse_json, read_whole};
use crate::mcp::McpFile;
use crate::{AgentFolders, ConfigError, Home, Settings, read_json, set_keys};

const SETTINGS: &str = ".posse/settings.json";
const MCP_FILE: &str = ".mcp.json";
const EXTENSIONS: &str = ".posse/extensions";
const MAX_EXTENSIONS: usize = 32;

/// A project's settings, MCP servers and extensions, and the hooks of its agent files.
///
/// The files are read once, so that what is shown, what is trusted and what is used are the same.
pub struct Project {
    folder: PathBuf,
    files: BTreeMap<PathBuf, Text>,
    settings: Settings,
    trust_file: PathBuf,
}

impl Project {
    /// Reads the files of each folder from the git root down to `workspace`. Later files win.
    ///
    /// # Errors
    ///
    /// Fails if a settings file or an extension cannot be read, or is a link to a private file, or
    /// if a folder has over 32 extensions. A broken `.mcp.json` is only a warning.
    pub fn load(
        home: &Home,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut project = Self {
            folder: workspace.to_owned(),
            files: BTreeMap::new(),
            settings: Settings::default(),
            trust_file: home.dir().join("trust.json"),
        };
        let home_dir = home.dir().canonicalize().ok();
        let agent_folders = AgentFolders::new(Some(home), workspace, &[]);
        for folder in crate::project_folders(workspace) {
            project.add_agent_hooks(&agent_folders, folder);
            // `.mcp.json` holds no rule and may have been written for another program, so a broken
            // one is not an error.
            if let Err(error) = project.add_servers(home, folder, warnings) {
                warnings.push(format!("{error}. The file is ignored"));
            }
            // posse's own home is not a project's folder.
            if home_dir.is_some() && folder.join(".posse").canonicalize().ok() == home_dir {
                continue;
            }
            let path = folder.join(SETTINGS);
            if let Some(text) = read_unless_secret(home, &path)? {
                let mut settings: Settings =
                    parse_json(&path, &text, warnings)?.unwrap_or_default();
                settings.hooks.report(&path, warnings);
                settings.hooks.set_project(folder);
                project.settings.overlay(settings);
                project.add(folder, path, text);
            }
            for (count, path) in scripts_in(&folder.join(EXTENSIONS)).enumerate() {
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

    /// Only an agent file's hooks are shown and trusted, so that its prompt can change freely.
    fn add_agent_hooks(&mut self, agent_folders: &AgentFolders, folder: &Path) {
        for (path, hooks) in agent_folders.hooks_of_project(folder) {
            let lines = hooks.hooks.iter().map(|hook| format!("{hook}\n"));
            let text =
                Text { content: lines.collect(), is_truncated: false, has_invalid_utf8: false };
            self.add(folder, format!("{} (its hooks)", path.display()).into(), text);
            self.settings.trusted_agent_hooks.insert(path, hooks);
        }
    }

    fn add(&mut self, folder: &Path, path: PathBuf, text: Text) {
        folder.clone_into(&mut self.folder);
        self.files.insert(path, text);
    }

    /// The innermost folder that has any of the files, or else the workspace.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Each file's path and text.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files.iter().map(|(path, text)| (&**path, &*text.content))
    }

    /// Whether the files have anything that the user has not yet trusted. Deny rules need no trust.
    ///
    /// # Errors
    ///
    /// Fails if `trust.json` cannot be read.
    pub fn needs_trust(&self) -> Result<bool, ConfigError> {
        let mut harmless = Settings::default();
        harmless.permissions.deny.clone_from(&self.settings.permissions.deny);
        if self.settings == harmless && !self.files.keys().any(|path| is_script(path)) {
            return Ok(false);
        }
        let saved = read_json::<BTreeMap<String, String>>(&self.trust_file, &mut Vec::new())?;
        Ok(saved.unwrap_or_default().get(&*self.folder.to_string_lossy()) != Some(&self.hash()))
    }

    /// Records that the user trusts the files as they are now, or removes that record.
    pub fn set_trusted(&self, is_trusted: bool) -> Result<(), ConfigError> {
        set_keys(
            &self.trust_file,
            [(&*self.folder.to_string_lossy(), is_trusted.then(|| self.hash().into()))],
        )
    }

    /// Adds the project's settings to `settings`. If the project is not trusted, only its deny
    /// rules are added.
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

/// The scripts in `folder`. A folder that cannot be listed has none.
fn scripts_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().inspect_err(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            tracing::warn!(%error, folder = %folder.display(), "extensions could not be listed");
        }
    });
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| is_script(path))
}

fn read_unless_secret(home: &Home, path: &Path) -> Result<Option<Text>, ConfigError> {
    if home.is_secret(path) {
        let cause = io::Error::other("it is a link to a private file");
        return Err(ConfigError::Unreadable { path: path.to_owned(), cause });
    }
    read_whole(path)
}
