//! What the file tools share: resolving a path, opening a file, and refusing hidden files.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::{ToolError, text};
use posse_workspace::{FileId, Hidden, Locks, Sighting};

use crate::Buffers;
use crate::lookalike::{ascii_json_string, nearest_name, with_lookalikes};
use crate::seen_versions::SeenVersions;

const MAX_SMALL_BYTES: u64 = 32 << 10;

/// The state that the file tools of one runtime share: a lock for each file, the paths that no tool
/// may reach, and which version of each file each agent has read. Clones share the state.
#[derive(Clone, Debug)]
pub struct Files {
    hidden: Arc<Hidden>,
    locks: Arc<Locks>,
    seen_versions: Arc<SeenVersions>,
    buffers: Option<Arc<dyn Buffers>>,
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
            seen_versions: Arc::default(),
            buffers: None,
        }
    }

    /// Has the tools heed what the user has not saved in their editor.
    #[must_use]
    #[doc(hidden)]
    pub fn with_buffers(self, buffers: Option<Arc<dyn Buffers>>) -> Self {
        Self { buffers, ..self }
    }

    pub(crate) fn buffers(&self) -> Option<&dyn Buffers> {
        self.buffers.as_deref()
    }

    pub(crate) fn locks(&self) -> &Locks {
        &self.locks
    }

    pub(crate) fn seen_versions(&self) -> &SeenVersions {
        &self.seen_versions
    }

    pub(crate) fn hides(&self, path: &Path) -> bool {
        self.hidden.covers(path)
    }

    /// Opens `target` if it is an ordinary file. This blocks the thread.
    pub(crate) fn open(&self, target: &Target) -> Result<Found, ToolError> {
        // Look before opening. Opening a device can have side effects, and closing the journal's
        // file would drop the locks that this process holds on it.
        let seen = match fs::symlink_metadata(&target.path) {
            Ok(seen) => Some(seen),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(target.failed("open", error)),
        };
        self.check_allowed(target, seen.as_ref())?;
        let Some(seen) = seen else { return Ok(Found::Nothing) };
        if seen.is_dir() {
            return target.check_not_moved().map(|()| Found::Folder);
        }
        let file = posse_workspace::open(&target.path).map_err(|e| target.failed("open", e))?;
        let opened = file.metadata().map_err(|error| target.failed("open", error))?;
        if FileId::of(&opened) != FileId::of(&seen) {
            self.check_allowed(target, Some(&opened))?;
        }
        Ok(Found::File(file, opened))
    }

    /// Refuses a hidden path, a link, and anything else that is neither a file nor a folder.
    fn check_allowed(&self, target: &Target, found: Option<&Metadata>) -> Result<(), ToolError> {
        let is_hidden = match found {
            Some(found) => self.hidden.covers_found(&target.path, found, target.sighting),
            None => self.hides(&target.path),
        };
        if is_hidden {
            return Err(ToolError::new(format!(
                "{target} is private: no tool may read or change posse's keys and sessions, or a \
                 process's environment or memory. Go on without it."
            )));
        }
        match found {
            Some(found) if found.is_symlink() => Err(target.moved()),
            Some(found) if !found.is_file() && !found.is_dir() => Err(target.not_a_file(found)),
            _ => Ok(()),
        }
    }
}

/// The path that a call works on.
#[derive(Clone)]
pub(crate) struct Target {
    /// The path as the model gave it, which messages show.
    given: String,
    workspace: Arc<Path>,
    /// Where the given path led when the call was prepared.
    pub(crate) path: PathBuf,
    /// Whether the model gave a name that only looks like this one.
    pub(crate) is_lookalike: bool,
    /// Whether the path led to a file that [`is_small`] when the call was prepared.
    pub(crate) was_small: bool,
    /// What was at the path when the call was prepared.
    sighting: Option<Sighting>,
}

impl Target {
    fn new(given: String, workspace: Arc<Path>, path: PathBuf) -> Self {
        Self { given, workspace, path, is_lookalike: false, was_small: false, sighting: None }
    }

    /// Resolves the path that a model has `given`. If a name in it does not exist, and exactly one
    /// name in that folder looks the same, that name is used.
    pub(crate) fn resolve(workspace: Arc<Path>, given: String) -> Result<Self, ToolError> {
        let target = Self::resolve_as_written(workspace, given)?;
        if let Ok(found) = target.path.symlink_metadata() {
            let sighting = Some(Sighting::of(&found));
            return Ok(Self { was_small: is_small(&found), sighting, ..target });
        }
        let Some(path) = with_lookalikes(&target.path) else { return Ok(target) };
        let Self { given, workspace, .. } = target.descendant(path);
        Ok(Self { is_lookalike: true, ..Self::resolve_as_written(workspace, given)? })
    }

    fn resolve_as_written(workspace: Arc<Path>, given: String) -> Result<Self, ToolError> {
        match posse_workspace::resolve(&workspace, given.as_ref()) {
            Ok(path) => Ok(Self::new(given, workspace, path)),
            Err(error) => Err(ToolError::new(format!(
                "Cannot use the path {:?}: {error}. Correct it and call again.",
                text::head(&given, 200)
            ))),
        }
    }

    /// The target for a `path` that was found by walking this folder. Messages show it relative to
    /// the workspace, if it is inside.
    pub(crate) fn descendant(&self, path: PathBuf) -> Self {
        let given = path.strip_prefix(&self.workspace).unwrap_or(&path).to_string_lossy().into();
        Self::new(given, self.workspace.clone(), path)
    }

    /// The path relative to the workspace, or an error if it is outside.
    pub(crate) fn relative_path(&self) -> Result<&Path, ToolError> {
        self.path.strip_prefix(&self.workspace).map_err(|_| {
            ToolError::new(format!(
                "{} is outside the workspace. Only files under {} can be changed.",
                shown(&self.path),
                shown(&self.workspace)
            ))
        })
    }

    /// Fails if a link was changed, so that the path no longer leads to what the gate judged.
    pub(crate) fn check_not_moved(&self) -> Result<(), ToolError> {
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
        self.check_not_moved().err().unwrap_or_else(|| {
            ToolError::new(format!("Cannot {verb} {self}: {cause}. Fix that, or tell the user."))
        })
    }

    fn not_a_file(&self, found: &Metadata) -> ToolError {
        let kind = match found.file_type() {
            kind if kind.is_fifo() => "a pipe",
            kind if kind.is_socket() => "a socket",
            _ => "a device",
        };
        ToolError::new(format!("{self} is {kind}, not a file. If you need it, use a command."))
    }

    /// The error for a path that does not exist, which says where to look instead. This blocks the
    /// thread.
    pub(crate) fn missing(&self) -> ToolError {
        // A link such as /dev/stdin can lead to something that has no path.
        if let Ok(found) = self.workspace.join(&self.given).metadata()
            && !found.is_file()
            && !found.is_dir()
        {
            return self.not_a_file(&found);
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
                ascii_json_string(&name),
                ascii_json_string(wanted)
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

/// Whether `found` is a file that can be read with no wait, and with no lock. A file in /proc or /sys
/// takes no room on a disk, and may block.
pub(crate) fn is_small(found: &Metadata) -> bool {
    found.is_file() && found.nlink() == 1 && found.len() <= MAX_SMALL_BYTES && found.blocks() > 0
}

/// A path as printable text on one line, whatever characters it contains.
pub(crate) fn shown(path: impl AsRef<Path>) -> String {
    text::printable(&path.as_ref().to_string_lossy()).replace('\n', "␊")
}

/// Runs `work` on another thread, so that it does not block the thread that all agents share.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work).await.map_err(ToolError::new)?
}

/// The error for a call whose agent was stopped.
pub(crate) fn interrupted() -> ToolError {
    ToolError::new("Interrupted. Nothing was changed.")
}
