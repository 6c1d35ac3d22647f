//! Running git. Every command goes through `Processes`, so that none outlives posse.

mod diff;
mod merge;
pub(crate) mod quoting;
pub(crate) mod recorded;
mod refs;
mod scan;

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use posse_core::text::{one_line, shell_word};
use posse_core::{AgentId, Command, Permit, ProcessEvent, Processes};

pub(crate) use self::diff::{Blob, Change, Diff};
pub(crate) use self::merge::{Conflict, Merged, conflict_notice};
pub(crate) use self::refs::RefUpdate;
pub(crate) use self::scan::Scan;
use crate::{Result, failed};

/// git exports these variables to its hooks. If a hook has started posse, they would point posse's
/// commands at the wrong repository or index.
pub(crate) const FORGET_REPOSITORY: &str =
    "unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_PREFIX";
/// These variables would change what a pathspec means.
const FORGET_PATTERNS: &str = "unset GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS \
    GIT_ICASE_PATHSPECS GIT_LITERAL_PATHSPECS";
const POSSE_IDENTITY: &str = "GIT_AUTHOR_NAME=posse GIT_AUTHOR_EMAIL=posse@localhost \
    GIT_COMMITTER_NAME=posse GIT_COMMITTER_EMAIL=posse@localhost";
/// With these settings no hook runs, git overlooks no change, and no preference of the user's makes
/// a command fail.
const SETTINGS: &str = "-c core.hooksPath=/dev/null -c core.fsmonitor=false \
    -c core.splitIndex=false -c core.quotePath=false -c submodule.recurse=false \
    -c core.sparseCheckout=false -c core.ignoreStat=false -c core.checkStat=default \
    -c core.trustctime=true -c core.safecrlf=false -c core.packedRefsTimeout=10000 \
    -c merge.conflictStyle=merge -c i18n.commitEncoding=UTF-8 -c i18n.logOutputEncoding=UTF-8 \
    -c user.useConfigOnly=true";
const MAX_CAUSE: usize = 1500;

/// How a command ended, and all that it printed.
pub(crate) struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    /// Returns the standard output. If the command failed, the error names `what` failed and has
    /// the end of what the command printed.
    pub fn checked(self, what: &str) -> Result<Vec<u8>> {
        if self.code == Some(0) {
            return Ok(self.stdout);
        }
        let is_explained = !self.stderr.is_empty() && what.starts_with("git");
        let said = if is_explained { self.stderr } else { [self.stdout, self.stderr].concat() };
        let said = posse_core::TerminalText::of(&said);
        let said = String::from_utf8_lossy(&said[said.len().saturating_sub(MAX_CAUSE)..]);
        Err(failed(format!("{what} failed: {}", one_line(&said, MAX_CAUSE))))
    }
}

/// Runs a command of posse's own, outside any sandbox.
pub(crate) async fn run(processes: &dyn Processes, line: String, folder: &Path) -> Result<Output> {
    collect_output(processes, Command::new(AgentId::SESSION, line, folder), &Permit::unchecked())
        .await
}

pub(crate) async fn collect_output(
    processes: &dyn Processes,
    command: Command,
    permit: &Permit,
) -> Result<Output> {
    let mut process = processes.start(command, permit).await.map_err(failed)?;
    let mut output = Output { code: None, stdout: Vec::new(), stderr: Vec::new() };
    loop {
        match process.next().await {
            ProcessEvent::Stdout(bytes) => output.stdout.extend(bytes),
            ProcessEvent::Stderr(bytes) => output.stderr.extend(bytes),
            ProcessEvent::Exited(exit) => return Ok(Output { code: exit.code, ..output }),
            _ => {}
        }
    }
}

/// Whose name goes on a commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    Posse,
    User,
}

/// Runs git commands on one tree of files. `git_dir` is always passed to git, and is never an
/// agent's git folder: an agent could point that folder at a config which it wrote itself.
#[derive(Clone, Copy)]
pub(crate) struct Git<'a> {
    pub processes: &'a dyn Processes,
    /// A folder for the files that commands take as their input.
    pub scratch: &'a Path,
    pub git_dir: &'a Path,
    /// The top of the working tree.
    pub files: &'a Path,
    /// An index of posse's own. With `None`, git uses the user's index, and a command may only read
    /// it.
    pub index: Option<&'a Path>,
    pub author: Author,
}

impl Git<'_> {
    /// Runs git. An exit code other than 0 is not an error here.
    pub async fn run(self, arguments: &[&str]) -> Result<Output> {
        self.run_in_shell(&words(arguments)).await
    }

    /// Runs git with `rest`, which is shell text, after the options that every command has.
    pub async fn run_in_shell(self, rest: &str) -> Result<Output> {
        let index = self.index.map(|index| format!("GIT_INDEX_FILE={}", path_word(index)));
        let identity = if self.author == Author::Posse { POSSE_IDENTITY } else { "" };
        let line = format!(
            "{FORGET_REPOSITORY}; {FORGET_PATTERNS}; export {} {identity} LC_ALL=C; \
             exec git {SETTINGS} --git-dir={} --work-tree={} {rest}",
            index.unwrap_or_default(),
            path_word(self.git_dir),
            path_word(self.files),
        );
        let mut command = Command::new(AgentId::SESSION, line, self.files);
        command.is_portable = true;
        collect_output(self.processes, command, &Permit::unchecked()).await
    }

    /// Runs git, and returns its output. Fails unless git exits with 0.
    pub async fn bytes(self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.run(arguments).await?.checked(&format!("git {}", arguments[0]))
    }

    /// Like [`Git::bytes`], but returns text without the whitespace at its end.
    pub async fn text(self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments).await?).trim_end().to_owned())
    }

    /// Like [`Git::bytes`], for a command that reads `input`.
    pub async fn run_with_input(self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut file = tempfile::NamedTempFile::new_in(self.scratch)?;
        file.write_all(input)?;
        let rest = format!("{} <{}", words(arguments), path_word(file.path()));
        self.run_in_shell(&rest).await?.checked(&format!("git {}", arguments[0]))
    }

    /// Makes a commit and returns its id. No ref moves.
    pub async fn commit(self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.text(&arguments).await
    }

    /// Writes a blob to the file `to`, as git would check it out at `path`.
    pub async fn write_blob(self, blob: &Blob, path: &Path, to: &Path) -> Result<()> {
        let how = if blob.is_link() {
            "blob".to_owned()
        } else {
            format!("--filters --path={}", path_word(path))
        };
        let rest = format!("cat-file {how} {} >{}", blob.id, path_word(to));
        let what = format!("git's checkout of {}", path.display());
        self.run_in_shell(&rest).await?.checked(&what).map(drop)
    }
}

fn words(arguments: &[&str]) -> String {
    arguments.iter().map(|text| shell_word(text)).collect::<Vec<_>>().join(" ")
}

/// Quotes `path` for the shell.
pub(crate) fn path_word(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

/// The fields of the output of a command with `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(crate) fn path_of(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// `paths` as the input of a command with `-z`.
pub(crate) fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend(path.as_ref().as_os_str().as_bytes());
        list.push(0);
    }
    list
}

/// Names the tree of `commit`, in git's revision syntax.
pub(crate) fn tree_of(commit: &str) -> String {
    format!("{commit}^{{tree}}")
}
