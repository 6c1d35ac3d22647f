//! Where other agents keep their files.

use std::path::{Path, PathBuf};

use super::destination::Destination;
use super::findings::Findings;
use super::{claude, codex, pi};
use crate::{ConfigError, Home, project_folders};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    ClaudeSettings,
    /// `~/.claude.json`, which holds servers among much else.
    ClaudeState,
    CodexConfig,
    CodexHooks,
    CodexRules,
    PiServers,
    PiExtensions,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Agent {
    Claude,
    Codex,
    Pi,
}

/// One file of another agent's.
pub(super) struct Source {
    pub path: PathBuf,
    pub format: Format,
    /// Where the file's entries go, unless an entry is private.
    pub destination: Destination,
}

impl Source {
    pub fn agent(&self) -> Agent {
        match self.format {
            Format::ClaudeSettings | Format::ClaudeState => Agent::Claude,
            Format::CodexConfig | Format::CodexHooks | Format::CodexRules => Agent::Codex,
            Format::PiServers | Format::PiExtensions => Agent::Pi,
        }
    }

    /// Whether the file lies in the project, and so may have come with a clone.
    pub fn is_in_project(&self) -> bool {
        self.destination != Destination::User
    }

    pub fn read(&self, home: &Home, workspace: &Path) -> Result<Findings, ConfigError> {
        let mut findings = Findings::new(self.destination.clone());
        match self.format {
            Format::ClaudeSettings => claude::read_settings(self, home, &mut findings)?,
            Format::ClaudeState => claude::read_state(&self.path, workspace, &mut findings)?,
            Format::CodexConfig => codex::read_config(&self.path, &mut findings)?,
            Format::CodexHooks => codex::read_hooks(&self.path, &mut findings)?,
            Format::CodexRules => codex::read_rules(&self.path, &mut findings)?,
            Format::PiServers => pi::read_servers(&self.path, &mut findings)?,
            Format::PiExtensions => pi::list_extensions(&self.path, &mut findings),
        }
        Ok(findings)
    }
}

/// The files that exist: the user's, and then those from the git root down to `workspace`.
pub(super) fn find(home: &Home, workspace: &Path) -> Vec<Source> {
    let dirs = &home.other_agents;
    let mut files = files_in(dirs.claude_dir.as_deref(), dirs.codex_dir.as_deref(), home.pi_dir());
    let state = dirs.claude_state_file.clone().filter(|path| exists(path));
    files.extend(state.map(|path| (path, Format::ClaudeState)));
    let mut sources: Vec<_> = files
        .into_iter()
        .map(|(path, format)| Source { path, format, destination: Destination::User })
        .collect();
    let users_files: Vec<_> =
        sources.iter().map(|source| (resolved(&source.path), source.format)).collect();

    for folder in project_folders(workspace) {
        let [claude, codex, pi] = [".claude", ".codex", ".pi"].map(|name| folder.join(name));
        let local = claude.join("settings.local.json");
        let mut files = files_in(Some(&claude), Some(&codex), Some(&pi));
        if exists(&local) {
            files.push((local.clone(), Format::ClaudeSettings));
        }
        for (path, format) in files {
            // In the user's own folder, a project's files are the user's.
            let real = resolved(&path);
            if users_files.contains(&(real.clone(), format)) {
                continue;
            }
            // What a link brings from outside the project must not be committed with it.
            let destination = if path == local || !real.starts_with(folder) {
                Destination::Personal(folder.to_owned())
            } else {
                Destination::Project(folder.to_owned())
            };
            sources.push(Source { path, format, destination });
        }
    }
    sources
}

/// The files that the agents' folders can hold both for a user and for a project.
fn files_in(
    claude: Option<&Path>,
    codex: Option<&Path>,
    pi: Option<&Path>,
) -> Vec<(PathBuf, Format)> {
    let mut files = Vec::new();
    if let Some(claude) = claude {
        files.push((claude.join("settings.json"), Format::ClaudeSettings));
    }
    if let Some(codex) = codex {
        files.push((codex.join("config.toml"), Format::CodexConfig));
        files.push((codex.join("hooks.json"), Format::CodexHooks));
        let rules = entries_of(&codex.join("rules")).into_iter();
        let rules = rules.filter(|path| path.extension().is_some_and(|ending| ending == "rules"));
        files.extend(rules.map(|path| (path, Format::CodexRules)));
    }
    if let Some(pi) = pi {
        files.push((pi.join("mcp.json"), Format::PiServers));
        files.push((pi.join("extensions"), Format::PiExtensions));
    }
    files.retain(|(path, _)| exists(path));
    files
}

/// What `folder` holds, sorted by name.
pub(super) fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A link to nothing counts, so that it gets a message.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The path as a message shows it, with `~` for the user's folder.
pub(super) fn short_name(home: &Home, path: &Path) -> String {
    match home.user_dir().and_then(|user_dir| path.strip_prefix(user_dir).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}
