//! The demo's folder, which holds a small repository, a home for posse and the report.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use posse::{AgentId, Command, Permit, ProcessEvent, Processes};

use crate::setup::{Failure, with_processes};

pub const ITEMS: [&str; 4] = ["backup.sh", "build.sh", "deploy.sh", "setup.sh"];

const FILES: [(&str, &str); 8] = [
    // The first two items tick neighbouring lines, which git cannot merge.
    ("TODO.md", "- [ ] backup.sh\n- [ ] build.sh\n- [ ] deploy.sh\n- [ ] setup.sh\n"),
    ("backup.sh", ". ./lib.sh\nsay 'Copying files'\nsay 'Copied'\n"),
    ("build.sh", ". ./lib.sh\nsay 'Compiling'\nsay 'Linking'\nsay 'Built'\n"),
    // This item cannot pass, because the file that it loads calls `say` too.
    ("deploy.sh", ". ./lib.sh\nsay 'Deploying'\n. ./upload.sh\n"),
    ("upload.sh", "say 'Uploading'\n"),
    // The second call is easy to overlook.
    ("setup.sh", ". ./lib.sh\nsay 'Setting up'\ntest -f config || say 'Using defaults'\n"),
    ("lib.sh", "say() { echo \"deprecated: $1\"; }\nlog() { echo \"[$0] $1\"; }\n"),
    (
        "check.sh",
        "output=$(sh \"$1\") || exit\n\
         case $output in *deprecated*) echo 'still calls say'; exit 1;; esac\n",
    ),
];

/// None of the user's settings for git may matter. A variable such as `GIT_DIR` would even make
/// this commit to another repository.
const FIRST_COMMIT: &str = "set -e
    unset $(git rev-parse --local-env-vars)
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    git init --quiet --template= --initial-branch=main
    git config core.autocrlf false
    git config core.attributesFile /dev/null
    git config core.excludesFile /dev/null
    git add .
    export GIT_AUTHOR_NAME=posse GIT_AUTHOR_EMAIL=posse@localhost
    export GIT_COMMITTER_NAME=posse GIT_COMMITTER_EMAIL=posse@localhost
    git commit --quiet --message 'Add the scripts'";

/// The folder stays after the demo, so that the user can open the report.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn create() -> Result<Self, Failure> {
        with_processes(async |processes| {
            posse_workspace::check_git(&*processes).await?;
            let scratch = Self::with_files().map_err(|error| {
                format!("cannot write the demo in {}: {error}", std::env::temp_dir().display())
            })?;
            scratch.commit(&*processes).await?;
            Ok(scratch)
        })?
    }

    pub fn project(&self) -> PathBuf {
        self.0.join("project")
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.html")
    }

    fn with_files() -> io::Result<Self> {
        let scratch = Self(new_folder()?);
        fs::create_dir(scratch.project())?;
        for (name, content) in FILES {
            fs::write(scratch.project().join(name), content)?;
        }
        Ok(scratch)
    }

    async fn commit(&self, processes: &dyn Processes) -> Result<(), Failure> {
        let command = Command::new(AgentId::SESSION, FIRST_COMMIT, self.project());
        let mut process = processes.start(command, &Permit::unchecked()).await?;
        let mut errors = Vec::new();
        loop {
            match process.next().await {
                ProcessEvent::Stderr(bytes) => errors.extend(bytes),
                ProcessEvent::Exited(exit) if exit.code == Some(0) => return Ok(()),
                ProcessEvent::Exited(_) => break,
                _ => {}
            }
        }
        let errors = String::from_utf8_lossy(&errors);
        Err(format!("git could not make the demo's repository: {}", errors.trim()).into())
    }
}

/// A folder that exists already is never used, because it may belong to somebody else.
fn new_folder() -> io::Result<PathBuf> {
    let parent = std::path::absolute(std::env::temp_dir())?;
    let mut number = 1;
    loop {
        let folder = parent.join(format!("posse-demo-{number}"));
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| folder),
        }
    }
}
