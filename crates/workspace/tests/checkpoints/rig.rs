//! A workspace, and posse's home beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use posse_core::stored::FileChange;
use posse_core::{AgentId, Permit, Process, ProcessError, Processes, WorkspaceError, async_trait};
use posse_process::{LocalProcesses, Options};
use posse_workspace::{CheckpointOptions, Checkpoints, Scope};
use tempfile::TempDir;

pub struct Rig {
    _scratch: Option<TempDir>,
    pub root: PathBuf,
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub processes: Arc<Counted>,
}

impl Rig {
    /// A workspace in which `setup` has run.
    pub fn new(setup: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let rig = Self::at(&scratch.path().canonicalize().unwrap());
        fs::create_dir(&rig.workspace).unwrap();
        rig.sh(setup);
        Self { _scratch: Some(scratch), ..rig }
    }

    pub fn at(root: &Path) -> Self {
        let inner = LocalProcesses::new(Options { shell: None, watchdog: None }).unwrap();
        Self {
            _scratch: None,
            root: root.to_owned(),
            workspace: root.join("project"),
            home: root.join("home"),
            processes: Arc::new(Counted { inner, started: AtomicUsize::new(0) }),
        }
    }

    pub fn open(&self, session: &str) -> Arc<Checkpoints> {
        let options = CheckpointOptions {
            folder: self.home.join("checkpoints"),
            workspace: self.workspace.as_path().into(),
            session: session.to_owned(),
            home: Some(self.home.clone()),
            secrets: vec![self.workspace.join("keys.json")],
        };
        Checkpoints::new(options, self.processes.clone())
    }

    /// The checkpoints of a session that has begun task 1.
    pub fn begin(&self) -> Arc<Checkpoints> {
        let checkpoints = self.open("one");
        checkpoints.begin_task(1);
        checkpoints
    }

    /// Runs `line` as the user, and returns its output.
    pub fn sh(&self, line: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(&self.workspace).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.root);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@b");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs `line` as an agent, and returns the notices.
    pub async fn command(&self, checkpoints: &Arc<Checkpoints>, line: &str) -> Vec<String> {
        let watch = checkpoints.watch(Scope::Anything).await;
        let notices = watch.notices().to_vec();
        self.sh(line);
        watch.end().await;
        notices
    }

    /// Writes one file as an agent.
    pub async fn edit(&self, checkpoints: &Arc<Checkpoints>, path: &str, text: &str) {
        let watch = checkpoints.watch(self.scope(path)).await;
        self.write(path, text);
        watch.end().await;
    }

    pub fn scope(&self, path: &str) -> Scope {
        Scope::Paths(vec![self.workspace.join(path)])
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap_or_else(|_| "missing".to_owned())
    }

    /// The name, mode and content of everything in the workspace.
    pub fn listing(&self) -> Vec<String> {
        let describe = |entry: walkdir::DirEntry| {
            let path = entry.path();
            let content = match fs::read_link(path) {
                Ok(target) => format!("{target:?}"),
                Err(_) => fs::read(path).unwrap_or_default().escape_ascii().to_string(),
            };
            format!("{path:?} {:?} {content}", entry.metadata().unwrap().permissions())
        };
        let entries = walkdir::WalkDir::new(&self.workspace).sort_by_file_name();
        entries.into_iter().map(|entry| describe(entry.unwrap())).collect()
    }
}

pub fn paths(files: &[FileChange]) -> Vec<&str> {
    files.iter().map(|file| &*file.path).collect()
}

pub async fn tasks(checkpoints: &Checkpoints) -> Vec<(u64, bool)> {
    checkpoints.tasks().await.unwrap().iter().map(|task| (task.task, task.is_undone)).collect()
}

pub fn conflicts<T: std::fmt::Debug>(result: Result<T, WorkspaceError>) -> Vec<String> {
    match result {
        Err(WorkspaceError::Conflict(files)) => files,
        other => panic!("expected a conflict, and got {other:?}"),
    }
}

pub async fn wait_until(mut is_true: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_true().await {
        assert!(Instant::now() < deadline, "the condition never came true");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Lets the files grow old enough that their times are trusted.
pub async fn let_files_age() {
    tokio::time::sleep(Duration::from_millis(60)).await;
}

/// Real processes that count how many were started.
pub struct Counted {
    inner: LocalProcesses,
    pub started: AtomicUsize,
}

#[async_trait]
impl Processes for Counted {
    fn shell(&self) -> &str {
        self.inner.shell()
    }

    fn hide_variable(&self, name: &str) {
        self.inner.hide_variable(name);
    }

    async fn start(
        &self,
        command: posse_core::Command,
        permit: &Permit,
    ) -> Result<Box<dyn Process>, ProcessError> {
        self.started.fetch_add(1, SeqCst);
        self.inner.start(command, permit).await
    }

    async fn end_all_of(&self, owner: AgentId) {
        self.inner.end_all_of(owner).await;
    }

    async fn shut_down(&self) {
        self.inner.shut_down().await;
    }
}
