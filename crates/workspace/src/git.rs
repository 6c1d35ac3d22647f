//! Runs git, through `Processes` so that none outlives posse.

use std::path::Path;
use std::sync::Arc;

use posse_core::text::{one_line, shell_word};
use posse_core::{AgentId, Command, Permit, ProcessEvent, Processes, WorkspaceError};

pub(crate) type Done<T> = Result<T, WorkspaceError>;

/// No hook runs, nothing depends on who the user is, and a name is never a pattern by accident.
const GIT: &str = "GIT_AUTHOR_NAME=posse GIT_AUTHOR_EMAIL=posse@localhost GIT_COMMITTER_NAME=posse \
    GIT_COMMITTER_EMAIL=posse@localhost LC_ALL=C exec git -c core.hooksPath=/dev/null \
    -c core.fsmonitor=false -c core.splitIndex=false -c core.quotePath=false \
    -c submodule.recurse=false -c core.sparseCheckout=false -c core.ignoreStat=false";
const MAX_CAUSE: usize = 1500;
pub(crate) const SUBMODULE_MODE: &str = "160000";

pub(crate) struct Ran {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Ran {
    /// Its output, or if it failed, the end of what it said.
    pub fn checked(self, what: &str) -> Done<Vec<u8>> {
        if self.code == Some(0) {
            return Ok(self.stdout);
        }
        let said = [self.stdout, self.stderr].concat();
        let said = String::from_utf8_lossy(&said[said.len().saturating_sub(MAX_CAUSE)..]);
        Err(WorkspaceError::Failed(format!("{what} failed: {}", one_line(&said, MAX_CAUSE))))
    }
}

pub(crate) async fn run(processes: &dyn Processes, line: String, folder: &Path) -> Done<Ran> {
    let command = Command::new(AgentId::SESSION, line, folder);
    let started = processes.start(command, &Permit::grant()).await;
    let mut process = started.map_err(|error| WorkspaceError::Failed(error.to_string()))?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    loop {
        match process.next().await {
            ProcessEvent::Stdout(bytes) => stdout.extend(bytes),
            ProcessEvent::Stderr(bytes) => stderr.extend(bytes),
            ProcessEvent::Exited(exit) => return Ok(Ran { code: exit.code, stdout, stderr }),
            _ => {}
        }
    }
}

/// git on one tree of files. Its own folder is always named, and is never an agent's: an agent
/// could point that at a config of its own making.
#[derive(Clone, Copy)]
pub(crate) struct Git<'a> {
    pub processes: &'a Arc<dyn Processes>,
    pub git_dir: &'a Path,
    pub files: &'a Path,
    /// posse's own, for whatever reads or writes an index.
    pub index: Option<&'a Path>,
}

impl Git<'_> {
    pub async fn run(self, arguments: &[&str]) -> Done<Ran> {
        let word = |path: &Path| shell_word(&path.to_string_lossy());
        let index = self.index.map(|index| format!("GIT_INDEX_FILE={}", word(index)));
        let arguments: Vec<_> = arguments.iter().map(|text| shell_word(text)).collect();
        let line = format!(
            "unset GIT_INDEX_FILE; {} {GIT} --git-dir={} --work-tree={} {}",
            index.unwrap_or_default(),
            word(self.git_dir),
            word(self.files),
            arguments.join(" ")
        );
        run(&**self.processes, line, self.files).await
    }

    pub async fn bytes(self, arguments: &[&str]) -> Done<Vec<u8>> {
        self.run(arguments).await?.checked(&format!("git {}", arguments[0]))
    }

    pub async fn text(self, arguments: &[&str]) -> Done<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments).await?).trim_end().to_owned())
    }

    /// The names that a command with `-z` lists.
    pub async fn names(self, arguments: &[&str]) -> Done<Vec<Vec<u8>>> {
        let listed = self.bytes(arguments).await?;
        Ok(listed.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(Vec::from).collect())
    }

    /// The files that differ between two trees.
    pub async fn differing(self, from: &str, to: &str) -> Done<Vec<Vec<u8>>> {
        self.names(&["diff-tree", "-r", "-z", "--name-only", from, to]).await
    }

    /// The id of `name`, if there is such a thing.
    pub async fn find(self, name: &str) -> Done<Option<String>> {
        let ran = self.run(&["rev-parse", "-q", "--verify", name]).await?;
        if ran.code == Some(1) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&ran.checked("git rev-parse")?).trim_end().to_owned()))
    }

    /// The files as a tree, but for those that are ignored or `excluded`; and the repositories among
    /// them, which stay as the index has them. To look into one, git would obey that one's config.
    pub async fn write_tree(self, excluded: Option<String>) -> Done<(String, Vec<String>)> {
        let (mut nested, mut unwatched) = (Vec::new(), Vec::new());
        for entry in self
            .names(&["ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard"])
            .await?
        {
            let entry = String::from_utf8_lossy(&entry);
            match (entry.strip_prefix("? "), entry.split_once('\t')) {
                (Some(untracked), _) => {
                    nested.extend(untracked.strip_suffix('/').map(String::from))
                }
                (_, Some((about, name))) if about[2..].starts_with(SUBMODULE_MODE) => {
                    nested.push(name.to_owned())
                }
                (_, Some((about, name)))
                    if about.starts_with(['h', 's', 'S']) && self.files.join(name).exists() =>
                {
                    unwatched.push(name.to_owned())
                }
                _ => {}
            }
        }
        // The user may have told git to overlook a file's changes, and a merge must not.
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            for names in unwatched.chunks(1000) {
                let names = names.iter().map(String::as_str);
                self.bytes(
                    &["update-index", flag, "--"].into_iter().chain(names).collect::<Vec<_>>(),
                )
                .await?;
            }
        }
        let excluded: Vec<_> = nested
            .iter()
            .chain(&excluded)
            .map(|name| format!(":(exclude,literal){name}"))
            .collect();
        let add =
            ["add", "--all", "--", "."].into_iter().chain(excluded.iter().map(String::as_str));
        self.bytes(&add.collect::<Vec<_>>()).await?;
        Ok((self.text(&["write-tree"]).await?, nested))
    }

    pub async fn commit(self, tree: &str, parents: &[&str], message: &str) -> Done<String> {
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.text(&arguments).await
    }
}
