//! The `edit` tool.

mod diff;
mod encoding;
mod nearest;
mod replace;

use std::fs::Metadata;
use std::io::Read;

use posse_core::{
    Action, CallContext, CancellationToken, Prepared, Tool, ToolError, ToolOutput, ToolSpec,
    async_trait, parse_arguments,
};
use posse_workspace::{Turn, WriteError};
use serde::Deserialize;
use serde_json::{Value, json};

use self::encoding::Text;
use self::replace::{Replacement, Unfit};
use crate::files::{Files, Found, Target, blocking, interrupted, shown};

/// The largest file, before or after an edit.
const MAX_FILE_BYTES: usize = 10 << 20;

const DESCRIPTION: &str = "Replace text in a file in the workspace. old_string must match exactly \
    one place, white space included: copy it without read's line numbers, and add nearby lines if \
    it is not unique. An empty old_string makes a new file, and its folders, holding new_string.";

/// The `edit` tool: replaces text in a file, or makes a file.
///
/// A call fails with [`ToolError::stale`] if the file is no longer what its diff was made from.
#[derive(Clone, Debug)]
pub struct Edit {
    files: Files,
}

impl Edit {
    /// A tool that edits files in the caller's workspace, in turn with all who share `files`.
    pub fn new(files: Files) -> Self {
        Self { files }
    }
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[async_trait]
impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "old_string": {"type": "string"},
                "new_string": {"type": "string"},
                "replace_all": {"type": "boolean", "description": "Replace every match"},
            },
            "required": ["path", "old_string", "new_string"],
        });
        ToolSpec::new("edit", DESCRIPTION, parameters)
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { path, old_string, new_string, replace_all } = parse_arguments(arguments)?;
        if path.ends_with('/') {
            return Err(ToolError::new("The path ends with `/`. Give the path of a file."));
        }
        let (files, workspace) = (self.files.clone(), context.workspace.clone());
        let (plan, action) = blocking(move || {
            let all = replace_all.unwrap_or(false);
            let replacement = Replacement { old: &old_string, new: &new_string, all };
            Plan::make(files, Target::resolve(workspace, path)?, &replacement)
        })
        .await?;
        let cancel = context.cancel.clone();
        Ok(Prepared::new(action, move |_| blocking(move || plan.carry_out(&cancel))))
    }
}

/// A change that has been worked out, and the content that it was worked out from.
struct Plan {
    files: Files,
    target: Target,
    /// `None` if there was no file.
    before: Option<Vec<u8>>,
    after: Vec<u8>,
    report: String,
}

impl Plan {
    fn make(
        files: Files,
        target: Target,
        replacement: &Replacement,
    ) -> Result<(Self, Action), ToolError> {
        let name = shown(target.in_workspace()?);
        let before = match Current::load(&files, &target)? {
            Some(current) => {
                posse_workspace::check_writable(&target.path, &current.metadata)
                    .map_err(|error| not_written(&target, error))?;
                Some(current.content)
            }
            None if replacement.old.is_empty() => None,
            None => return Err(target.missing()),
        };
        let old = Text::decode(before.as_deref().unwrap_or_default())
            .ok_or_else(|| target.failed("edit", "it starts as UTF-16 but is not valid UTF-16"))?;
        let unfit = |why: Unfit| ToolError::new(format!("{target} was not changed. {why}"));
        if before.is_some() && replacement.old == replacement.new {
            return Err(unfit(Unfit::Identical));
        }
        let new = replacement.apply(old.bytes()).map_err(unfit)?;
        let diff = diff::unified(&name, before.is_some().then_some(old.bytes()), &new.text);
        let report = match (&before, new.places) {
            (None, _) => format!("Created {target}."),
            (_, 1) => format!("Edited {target} at line {}.", new.line),
            (_, count) => format!("Edited {target} in {count} places, from line {}.", new.line),
        };
        let after = old.encode(new.text);
        if after.len() > MAX_FILE_BYTES {
            return Err(unfit(Unfit::TooLarge));
        }
        let action = Action::Edit { path: target.path.clone(), diff };
        Ok((Self { files, target, before, after, report }, action))
    }

    fn carry_out(self, cancel: &CancellationToken) -> Result<ToolOutput, ToolError> {
        let Self { files, target, before, after, report } = self;
        let _turn = files.locks().path(&target.path);
        target.check_unmoved()?;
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
        Ok(report.into())
    }
}

/// A file as it is now. While this lives, no edit reaches it through another hard link.
struct Current<'a> {
    content: Vec<u8>,
    metadata: Metadata,
    _turn: Option<Turn<'a>>,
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
        let too_large = || ToolError::new(format!("{target} was not changed. {}", Unfit::TooLarge));
        if metadata.len() > MAX_FILE_BYTES as u64 {
            return Err(too_large());
        }
        let turn = files.locks().hard_links(&metadata);
        let mut content = Vec::with_capacity(metadata.len() as usize);
        let mut bounded = file.take(MAX_FILE_BYTES as u64 + 1);
        if bounded.read_to_end(&mut content).map_err(|e| target.failed("read", e))? > MAX_FILE_BYTES
        {
            return Err(too_large());
        }
        Ok(Some(Self { content, metadata, _turn: turn }))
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
