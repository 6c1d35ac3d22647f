//! What the file tools share: finding a file, and refusing those that they may not have.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::{ToolError, text};
use posse_workspace::{FileId, Hidden, Locks};

use crate::lookalike::{nearest_name, respelled, spelled_out};
use crate::readings::Readings;

/// The state that the file tools of one runtime share: whose turn it is at each file, and what
/// none of them may reach. Clones share it.
#[derive(Clone, Debug)]
pub struct Files {
    hidden: Arc<Hidden>,
    locks: Arc<Locks>,
    readings: Arc<Readings>,
}

/// What is at a path.
pub(crate) enum Found {
    Nothing,
    Folder,
    File(File, Metadata),
}

impl Files {
    /// `hidden` names the files and folders that no tool may read or edit, through any link. They
    /// need not exist yet. The environment and memory of processes, in `/proc`, are hidden too.
    pub fn new(hidden: Vec<PathBuf>) -> Self {
        Self {
            hidden: Arc::new(Hidden::new(hidden)),
            locks: Arc::default(),
            readings: Arc::default(),
        }
    }

    pub(crate) fn locks(&self) -> &Locks {
        &self.locks
    }

    pub(crate) fn readings(&self) -> &Readings {
        &self.readings
    }

    pub(crate) fn hides(&self, path: &Path) -> bool {
        self.hidden.covers(path, None)
    }

    /// Opens `target` if it is an ordinary file. Blocks.
    pub(crate) fn open(&self, target: &Target) -> Result<Found, ToolError> {
        // Look before opening. Opening a device can set it off, and closing the journal's file
        // would drop the locks that this process holds on it.
        let seen = match fs::symlink_metadata(&target.path) {
            Ok(seen) => Some(seen),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(target.failed("open", error)),
        };
        self.admit(target, seen.as_ref())?;
        let Some(seen) = seen else { return Ok(Found::Nothing) };
        if seen.is_dir() {
            return target.check_unmoved().map(|()| Found::Folder);
        }
        let file = posse_workspace::open(&target.path).map_err(|e| target.failed("open", e))?;
        let opened = file.metadata().map_err(|error| target.failed("open", error))?;
        if FileId::of(&opened) != FileId::of(&seen) {
            self.admit(target, Some(&opened))?;
        }
        Ok(Found::File(file, opened))
    }

    fn admit(&self, target: &Target, found: Option<&Metadata>) -> Result<(), ToolError> {
        if self.hidden.covers(&target.path, found) {
            return Err(ToolError::new(format!(
                "{target} is private: no tool may read or change posse's keys and sessions, or a \
                 process's environment or memory. Go on without it."
            )));
        }
        match found {
            Some(found) if found.is_symlink() => Err(target.moved()),
            Some(found) if !found.is_file() && !found.is_dir() => Err(target.special(found)),
            _ => Ok(()),
        }
    }
}

/// A path as the model gave it, which messages show, and where it led when the call was prepared.
#[derive(Clone)]
pub(crate) struct Target {
    given: String,
    workspace: Arc<Path>,
    pub(crate) path: PathBuf,
    /// Whether the model gave a name that only looks like this one.
    pub(crate) is_lookalike: bool,
}

impl Target {
    /// A name that is missing stands for the only one that looks the same, if there is one.
    pub(crate) fn resolve(workspace: Arc<Path>, given: String) -> Result<Self, ToolError> {
        let target = Self::resolve_as_written(workspace, given)?;
        let Some(path) = respelled(&target.path) else { return Ok(target) };
        let Self { given, workspace, .. } = target.reaching(path);
        Ok(Self { is_lookalike: true, ..Self::resolve_as_written(workspace, given)? })
    }

    fn resolve_as_written(workspace: Arc<Path>, given: String) -> Result<Self, ToolError> {
        match posse_workspace::resolve(&workspace, given.as_ref()) {
            Ok(path) => Ok(Self { given, workspace, path, is_lookalike: false }),
            Err(error) => Err(ToolError::new(format!(
                "Cannot use the path {:?}: {error}. Correct it and call again.",
                text::head(&given, 200)
            ))),
        }
    }

    /// A file that a walk of this folder came to, named from the workspace if it lies there.
    pub(crate) fn reaching(&self, path: PathBuf) -> Self {
        let given = path.strip_prefix(&self.workspace).unwrap_or(&path).to_string_lossy().into();
        Self { given, workspace: self.workspace.clone(), path, is_lookalike: false }
    }

    /// The path from the workspace, or an error if it lies outside.
    pub(crate) fn in_workspace(&self) -> Result<&Path, ToolError> {
        self.path.strip_prefix(&self.workspace).map_err(|_| {
            ToolError::new(format!(
                "{} is outside the workspace. Only files under {} can be changed.",
                shown(&self.path),
                shown(&self.workspace)
            ))
        })
    }

    /// Fails if a link was changed, so that the path no longer leads to what the gate judged.
    pub(crate) fn check_unmoved(&self) -> Result<(), ToolError> {
        match posse_workspace::resolve(&self.workspace, self.given.as_ref()) {
            Ok(path) if path == self.path => Ok(()),
            _ => Err(self.moved()),
        }
    }

    fn moved(&self) -> ToolError {
        ToolError::stale(format!("{self} now leads somewhere else. Nothing was done: call again."))
    }

    /// The error for a step that the system refused.
    pub(crate) fn failed(&self, verb: &str, cause: impl Display) -> ToolError {
        self.check_unmoved().err().unwrap_or_else(|| {
            ToolError::new(format!("Cannot {verb} {self}: {cause}. Fix that, or tell the user."))
        })
    }

    fn special(&self, found: &Metadata) -> ToolError {
        let kind = match found.file_type() {
            kind if kind.is_fifo() => "a pipe",
            kind if kind.is_socket() => "a socket",
            _ => "a device",
        };
        ToolError::new(format!("{self} is {kind}, not a file. If you need it, use a command."))
    }

    /// The error for a path with nothing at it, which says where to look instead. Blocks.
    pub(crate) fn missing(&self) -> ToolError {
        // A link such as /dev/stdin can lead to something that has no path.
        if let Ok(found) = self.workspace.join(&self.given).metadata()
            && !found.is_file()
            && !found.is_dir()
        {
            return self.special(&found);
        }
        let folder = self.path.ancestors().find(|path| path.is_dir()).unwrap_or(&self.path);
        let wanted = self.path.strip_prefix(folder).ok().and_then(|rest| rest.iter().next());
        let wanted = wanted.and_then(|name| name.to_str());
        let advice = match wanted.and_then(|wanted| Some((wanted, nearest_name(folder, wanted)?))) {
            Some((wanted, name)) if wanted.is_ascii() && name.is_ascii() => {
                format!("Did you mean {}?", shown(folder.join(name)))
            }
            Some((wanted, name)) => format!(
                "Did you mean {}? In JSON its name is {}, and you wrote {}.",
                shown(folder.join(&name)),
                spelled_out(&name),
                spelled_out(wanted)
            ),
            None => format!("Read {} to see what is there.", shown(folder)),
        };
        ToolError::new(format!("{self} does not exist. {advice}"))
    }
}

impl Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&shown(&self.given))
    }
}

/// A path on one line, whatever its name holds.
pub(crate) fn shown(path: impl AsRef<Path>) -> String {
    text::printable(&path.as_ref().to_string_lossy()).replace('\n', "␊")
}

/// Does `work` away from the thread that all agents share.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work).await.map_err(ToolError::new)?
}

/// The error for a call whose agent was stopped.
pub(crate) fn interrupted() -> ToolError {
    ToolError::new("Interrupted. Nothing was changed.")
}
