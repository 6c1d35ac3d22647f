//! The files of a project that could run something or loosen the gate, and the user's trust in
//! them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::file::{Text, is_script};
use crate::hooks::HookSet;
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
    agent_hooks: Vec<AgentHooks>,
    trust_file: PathBuf,
}

/// The hooks of one agent file.
///
/// They have their own entry in `trust.json`. Release 0.1.0 did not read them, and a trust that it
/// stored must go on covering the other files.
struct AgentHooks {
    file: PathBuf,
    hooks: HookSet,
    /// The name under which the hooks are shown and trusted.
    name: String,
    /// The hooks without the rest of the file, so that its prompt can change freely.
    text: String,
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
            agent_hooks: Vec::new(),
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

    fn add_agent_hooks(&mut self, agent_folders: &AgentFolders, folder: &Path) {
        for (file, hooks) in agent_folders.hooks_of_project(folder) {
            let name = format!("{} (its hooks)", file.display());
            let text = hooks.hooks.iter().map(|hook| format!("{hook}\n")).collect();
            self.agent_hooks.push(AgentHooks { file, hooks, name, text });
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

    /// Each file's path and text, and then the hooks of each agent file.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        let hooks = self.agent_hooks.iter().map(|one| (Path::new(&one.name), &*one.text));
        self.files.iter().map(|(path, text)| (&**path, &*text.content)).chain(hooks)
    }

    /// Whether the files have anything that the user has not yet trusted. Deny rules need no trust,
    /// and the hooks of agent files are [trusted apart](Self::agent_hooks_need_trust).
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
        Ok(self.saved_hashes()?.get(&*self.folder.to_string_lossy()) != Some(&self.hash()))
    }

    /// Whether an agent file has hooks that the user has not yet trusted.
    pub fn agent_hooks_need_trust(&self) -> bool {
        self.trusted_agent_hooks().len() < self.agent_hooks.len()
    }

    /// Records that the user trusts the files as they are now, or removes that record.
    pub fn set_trusted(&self, is_trusted: bool) -> Result<(), ConfigError> {
        let folder = self.folder.to_string_lossy();
        let hooks = self.agent_hooks.iter().map(|one| (&*one.name, crate::sha256(&one.text)));
        let hashes = hooks.chain([(&*folder, self.hash())]);
        set_keys(&self.trust_file, hashes.map(|(key, hash)| (key, is_trusted.then(|| hash.into()))))
    }

    /// Records the trust of a user who has not been shown the hooks of agent files.
    pub(crate) fn trust_without_agent_hooks(&self) -> Result<(), ConfigError> {
        set_keys(&self.trust_file, [(&*self.folder.to_string_lossy(), Some(self.hash().into()))])
    }

    fn saved_hashes(&self) -> Result<BTreeMap<String, String>, ConfigError> {
        Ok(read_json(&self.trust_file, &mut Vec::new())?.unwrap_or_default())
    }

    fn trusted_agent_hooks(&self) -> Vec<(PathBuf, HookSet)> {
        if self.agent_hooks.is_empty() {
            return Vec::new();
        }
        // A broken record trusts nothing, and `posse trust` then names the error.
        let saved = self.saved_hashes().unwrap_or_default();
        (self.agent_hooks.iter())
            .filter(|one| saved.get(&one.name) == Some(&crate::sha256(&one.text)))
            .map(|one| (one.file.clone(), one.hooks.clone()))
            .collect()
    }

    /// Adds the project's settings to `settings`. If the project is not trusted, only its deny
    /// rules are added.
    pub fn apply_to(&self, settings: &mut Settings, is_trusted: bool) {
        if is_trusted {
            settings.overlay(self.settings.clone());
            settings.trusted_agent_hooks.extend(self.trusted_agent_hooks());
        } else {
            settings.permissions.deny.extend_from_slice(&self.settings.permissions.deny);
        }
    }

    fn hash(&self) -> String {
        let files: Vec<_> =
            self.files.iter().map(|(path, text)| (path.to_string_lossy(), &text.content)).collect();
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
