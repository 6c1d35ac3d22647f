use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use crate::ConfigError;

/// Where the user's own files are: posse's home, and pi's folder. Neither has to exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    dir: PathBuf,
    pi_dir: Option<PathBuf>,
    user_dir: Option<PathBuf>,
    pub(crate) other_agents: OtherAgents,
}

/// Where Claude Code and Codex keep the user's files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct OtherAgents {
    pub claude_dir: Option<PathBuf>,
    pub claude_state_file: Option<PathBuf>,
    pub codex_dir: Option<PathBuf>,
}

impl Home {
    /// Finds both folders from the variables that `env` gives. A blank variable counts as unset.
    ///
    /// # Errors
    ///
    /// [`ConfigError::NoHome`] if posse's home would be under `~` and `HOME` is unset.
    pub fn locate(env: impl Fn(&str) -> Option<OsString>) -> Result<Self, ConfigError> {
        let variable = |name| {
            env(name).filter(|value| !value.to_string_lossy().trim().is_empty()).map(PathBuf::from)
        };
        let user = variable("HOME");
        let folder = |name, default: &str| {
            let given = variable(name).unwrap_or_else(|| default.into());
            // No shell expands the `~` of a value from a service or container file.
            let expanded = match given.strip_prefix("~") {
                Ok(rest) => user.as_ref()?.join(rest),
                Err(_) => given,
            };
            Some(path::absolute(&expanded).unwrap_or(expanded))
        };
        Ok(Self {
            dir: folder("POSSE_HOME", "~/.posse").ok_or(ConfigError::NoHome)?,
            pi_dir: folder("PI_CODING_AGENT_DIR", "~/.pi/agent"),
            user_dir: user.clone(),
            other_agents: OtherAgents {
                claude_dir: folder("CLAUDE_CONFIG_DIR", "~/.claude"),
                claude_state_file: folder("CLAUDE_CONFIG_DIR", "~")
                    .map(|dir| dir.join(".claude.json")),
                codex_dir: folder("CODEX_HOME", "~/.codex"),
            },
        })
    }

    /// Uses the given folders, and reads no variable.
    pub fn at(posse_dir: impl Into<PathBuf>, pi_dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: posse_dir.into(),
            pi_dir: Some(pi_dir.into()),
            user_dir: None,
            other_agents: OtherAgents::default(),
        }
    }

    /// posse's home.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// pi's folder. There is none when the environment has only `POSSE_HOME`.
    pub fn pi_dir(&self) -> Option<&Path> {
        self.pi_dir.as_deref()
    }

    /// The user's own folder, `~`.
    pub fn user_dir(&self) -> Option<&Path> {
        self.user_dir.as_deref()
    }

    /// The models that `posse models refresh` fetched.
    pub fn catalog_file(&self) -> PathBuf {
        self.dir.join("catalog.json")
    }

    /// The user's settings.
    pub fn settings_file(&self) -> PathBuf {
        self.dir.join("settings.json")
    }

    /// The files that describe providers and models: pi's, then posse's own.
    pub fn models_files(&self) -> Vec<PathBuf> {
        self.pi_dir.iter().chain([&self.dir]).map(|dir| dir.join("models.json")).collect()
    }

    /// The saved keys.
    pub fn auth_file(&self) -> PathBuf {
        self.dir.join("auth.json")
    }

    /// The folder of the logins to MCP servers.
    pub fn mcp_logins_dir(&self) -> PathBuf {
        self.dir.join("mcp-logins")
    }

    /// The folder of the session store.
    pub fn sessions_dir(&self) -> PathBuf {
        self.dir.join("sessions")
    }

    /// The folder of the files that extensions have saved with a session.
    pub fn artifacts_dir(&self, session: &str) -> PathBuf {
        self.sessions_dir().join("artifacts").join(session)
    }

    /// The prompts that the user has typed in `workspace`. The file lies with the sessions, so it
    /// is one of the [secrets](Self::secrets).
    pub fn history_file(&self, workspace: &Path) -> PathBuf {
        // This is FNV-1a. The standard library's hash may change from one release to the next.
        let bytes = workspace.as_os_str().as_encoded_bytes();
        let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        });
        self.sessions_dir().join("history").join(format!("{hash:016x}.jsonl"))
    }

    /// The files and folders that hold keys or conversations, pi's included.
    pub fn secrets(&self) -> Vec<PathBuf> {
        let mut secrets = self.models_files();
        secrets.extend([self.auth_file(), self.mcp_logins_dir(), self.sessions_dir()]);
        secrets.extend(self.pi_dir.iter().map(|dir| dir.join("auth.json")));
        secrets
    }

    /// Whether `path` leads to keys or conversations. A cloned repository can hold a link to any
    /// file, and the text of a project's files is sent to a provider.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        let Ok(target) = path.canonicalize() else { return false };
        let mut secrets = self.secrets().into_iter().filter_map(|path| path.canonicalize().ok());
        // `/proc/self/environ` holds the keys that came as variables.
        target.starts_with("/proc") || secrets.any(|secret| target.starts_with(secret))
    }
}
