//! Changing a file, for `edit` and `write`. A change is computed when the call is prepared, and
//! written later only if the file is still the same.

use std::fs::Metadata;
use std::io::Read;

use posse_core::{
    Action, AgentId, CallContext, CancellationToken, Prepared, ToolError, ToolOutput,
};
use posse_workspace::{Turn, WriteError};

use crate::files::{Files, Found, Target, blocking, interrupted};

/// The largest file, before or after a change.
pub(crate) const MAX_FILE_BYTES: usize = 10 << 20;

/// A file's new content, the diff for the gate, and the report for the model.
pub(crate) struct Change {
    pub after: Vec<u8>,
    pub diff: String,
    pub report: String,
}

/// Plans a change to the file at `path`. `compute_change` is given the file's content and metadata,
/// or `None` if there is no file.
pub(crate) async fn prepare(
    files: &Files,
    path: String,
    context: &CallContext,
    compute_change: impl FnOnce(&Target, Option<(&[u8], &Metadata)>) -> Result<Change, ToolError>
    + Send
    + 'static,
) -> Result<Prepared, ToolError> {
    if path.ends_with('/') {
        return Err(ToolError::new("The path ends with `/`. Give the path of a file."));
    }
    // This comes first, as the model may have written its edit for the unsaved text.
    if files.buffers().is_some()
        && let Ok(target) = Target::resolve(context.workspace.clone(), path.clone())
    {
        require_saved(files, &target).await?;
    }
    let files = files.clone();
    let workspace = context.workspace.clone();
    let agent = context.agent;
    let (plan, action) = blocking(move || {
        let target = Target::resolve(workspace, path)?;
        target.relative_path()?;
        let current = Current::load(&files, &target)?.map(|now| (now.content, now.metadata));
        if let Some((_, metadata)) = &current {
            posse_workspace::check_writable(&target.path, metadata)
                .map_err(|error| not_written(&target, error))?;
        }
        let seen = current.as_ref().map(|(content, metadata)| (&content[..], metadata));
        let Change { after, diff, report } = compute_change(&target, seen)?;
        if after.len() > MAX_FILE_BYTES {
            return Err(too_large(&target));
        }
        let action = Action::Edit { path: target.path.clone(), diff };
        let before = current.map(|(content, _)| content);
        Ok((Plan { files, agent, target, before, after, report }, action))
    })
    .await?;
    let cancel = context.cancel.clone();
    Ok(Prepared::new(action, move |_| async move {
        // The user may have typed while they were asked.
        require_saved(&plan.files, &plan.target).await?;
        blocking(move || plan.apply(&cancel)).await
    }))
}

/// The user's next save would undo a change, or the change would undo their typing.
async fn require_saved(files: &Files, target: &Target) -> Result<(), ToolError> {
    match files.unsaved(target).await {
        Some(_) => Err(ToolError::new(format!(
            "{target} has unsaved changes in the user's editor, so it was not changed. Ask the user to save it."
        ))),
        None => Ok(()),
    }
}

/// A computed change, and the content that it was computed from.
struct Plan {
    files: Files,
    agent: AgentId,
    target: Target,
    /// The old content, or `None` if there was no file.
    before: Option<Vec<u8>>,
    after: Vec<u8>,
    report: String,
}

impl Plan {
    fn apply(self, cancel: &CancellationToken) -> Result<ToolOutput, ToolError> {
        let Self { files, agent, target, before, after, report } = self;
        let _lock = files.locks().path(&target.path);
        target.check_not_moved()?;
        let current = Current::load(&files, &target)?;
        if current.as_ref().map(|current| &current.content) != before.as_ref() {
            return Err(changed(&target));
        }
        if cancel.is_cancelled() {
            return Err(interrupted());
        }
        let written = match &current {
            Some(current) => posse_workspace::replace(&target.path, &current.metadata, &after),
            None => posse_workspace::create(&target.path, &after),
        };
        written.map_err(|error| not_written(&target, error))?;
        // An agent that knew the old version also knows the new one, since it made the change.
        let was_outdated = current.is_some_and(|old| {
            files.seen_versions().is_outdated(agent, &target.path, &old.metadata)
        });
        if !was_outdated && let Ok(metadata) = target.path.metadata() {
            files.seen_versions().record(agent, &target.path, &metadata);
        }
        Ok(report.into())
    }
}

/// A file as it is now. While this lives, no edit reaches it through another hard link.
struct Current<'a> {
    content: Vec<u8>,
    metadata: Metadata,
    _lock: Option<Turn<'a>>,
}

impl<'a> Current<'a> {
    fn load(files: &'a Files, target: &Target) -> Result<Option<Self>, ToolError> {
        let (file, metadata) = match files.open(target)? {
            Found::File(file, metadata) => (file, metadata),
            Found::Nothing => return Ok(None),
            Found::Folder => {
                return Err(ToolError::new(format!("{target} is a folder. Name a file in it.")));
            }
        };
        if metadata.len() > MAX_FILE_BYTES as u64 {
            return Err(too_large(target));
        }
        let lock = files.locks().hard_links(&metadata);
        let mut content = Vec::with_capacity(metadata.len() as usize);
        let mut bounded = file.take(MAX_FILE_BYTES as u64 + 1);
        bounded.read_to_end(&mut content).map_err(|error| target.failed("read", error))?;
        if content.len() > MAX_FILE_BYTES {
            return Err(too_large(target));
        }
        Ok(Some(Self { content, metadata, _lock: lock }))
    }
}

fn changed(target: &Target) -> ToolError {
    ToolError::stale(format!(
        "{target} changed while this edit waited, so the edit was not made. Read it and try again."
    ))
}

fn not_written(target: &Target, error: WriteError) -> ToolError {
    match error {
        WriteError::Replaced => changed(target),
        WriteError::ReadOnly => ToolError::new(format!(
            "{target} was not changed: {error}. Ask the user before making it writable."
        )),
        WriteError::Folder(_) | WriteError::Io(_) => target.failed("write", error),
    }
}

fn too_large(target: &Target) -> ToolError {
    ToolError::new(format!("{target} was not changed. {}", crate::edit::EditError::TooLarge))
}
