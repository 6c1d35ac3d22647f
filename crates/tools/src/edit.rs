//! The `edit` tool.

pub(crate) mod diff;
mod encoding;
mod nearest;
mod replace;

use posse_core::{
    CallContext, Prepared, Tool, ToolError, ToolSpec, async_trait, parameters_of,
    parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::encoding::Text;
pub(crate) use self::replace::EditError;
use self::replace::Replacement;
use crate::change::{self, Change, MAX_FILE_BYTES};
use crate::files::{Files, Target, shown};
use crate::write;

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
    /// A tool that edits files in the caller's workspace. Tools that share `files` change a file
    /// one at a time.
    pub fn new(files: Files) -> Self {
        Self { files }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    old_string: String,
    new_string: String,
    #[schemars(description = "Replace every match")]
    replace_all: Option<bool>,
    #[serde(default)]
    #[schemars(description = "With an empty old_string: replace the whole file")]
    overwrite: bool,
}

#[async_trait]
impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("edit", DESCRIPTION, parameters_of::<Arguments>())
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { path, old_string, new_string, replace_all, overwrite } =
            parse_declared_arguments(arguments)?;
        if overwrite && !old_string.is_empty() {
            return Err(ToolError::new(
                "Not run: `overwrite` replaces the whole file, so old_string must be empty. To \
                 replace only old_string, leave `overwrite` out.",
            ));
        }
        if overwrite {
            return write::prepare(&self.files, path, new_string, context).await;
        }
        change::prepare(&self.files, path, context, move |target, current| {
            let all = replace_all.unwrap_or(false);
            let replacement = Replacement { old: &old_string, new: &new_string, all };
            compute_change(target, current.map(|(content, _)| content), &replacement)
        })
        .await
    }
}

fn compute_change(
    target: &Target,
    before: Option<&[u8]>,
    replacement: &Replacement,
) -> Result<Change, ToolError> {
    if before.is_none() && !replacement.old.is_empty() {
        return Err(target.missing());
    }
    let old = Text::decode(before.unwrap_or_default())
        .ok_or_else(|| target.failed("edit", "it starts as UTF-16 but is not valid UTF-16"))?;
    let not_changed = |why: EditError| ToolError::new(format!("{target} was not changed. {why}"));
    if before.is_some() && replacement.old == replacement.new {
        return Err(not_changed(EditError::Identical));
    }
    let new = replacement.apply(old.bytes()).map_err(not_changed)?;
    // Text that old_string matched is UTF-8 already, whatever stray bytes the file has elsewhere.
    let adds_unicode = !replacement.new.is_ascii() && replacement.old.is_ascii();
    if adds_unicode && str::from_utf8(&new.text).is_err() {
        return Err(not_changed(EditError::OtherEncoding));
    }
    let diff =
        diff::unified(&shown(target.relative_path()?), before.and(Some(old.bytes())), &new.text);
    let report = match (before, new.places) {
        (None, _) => format!("Created {target}."),
        (_, 1) => format!("Edited {target} at line {}.", new.line),
        (_, count) => format!("Edited {target} in {count} places, from line {}.", new.line),
    };
    Ok(Change { after: old.encode(new.text), diff, report })
}
