//! The `write` tool.

use posse_core::{
    CallContext, Prepared, Tool, ToolError, ToolSpec, async_trait, parameters_of,
    parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::change::{self, Change};
use crate::edit::{EditError, Text, diff};
use crate::files::{Files, Target, shown};
use crate::lookalike::ascii_json_string;

const DESCRIPTION: &str = "Make a file in the workspace, with its folders, or replace all of one. \
    To change a part, use edit.";
const BOM: char = '\u{feff}';

/// The `write` tool: gives a file its whole content.
#[derive(Clone, Debug)]
pub struct Write {
    files: Files,
}

impl Write {
    /// A tool that writes files in the caller's workspace. Tools that share `files` change a file
    /// one at a time.
    pub fn new(files: Files) -> Self {
        Self { files }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    content: String,
}

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("write", DESCRIPTION, parameters_of::<Arguments>())
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { path, content } = parse_declared_arguments(arguments)?;
        prepare(&self.files, path, content, context).await
    }
}

/// Plans to give a file this `content`, unless it has changed since the caller read it.
pub(crate) async fn prepare(
    files: &Files,
    path: String,
    content: String,
    context: &CallContext,
) -> Result<Prepared, ToolError> {
    let shared = files.clone();
    let agent = context.agent;
    change::prepare(files, path, context, move |target, current| {
        let is_unseen = current.is_some() && !shared.seen_versions().has_read(agent, &target.path);
        if target.is_lookalike && is_unseen {
            return Err(ToolError::new(format!(
                "Nothing was written: a file exists whose name looks the same, {}. To replace it, \
                 read it first.",
                ascii_json_string(&target.to_string())
            )));
        }
        if current
            .is_some_and(|(_, now)| shared.seen_versions().is_outdated(agent, &target.path, now))
        {
            return Err(ToolError::new(format!(
                "{target} has changed since you read it, so it was not replaced. Read it again."
            )));
        }
        compute_change(target, current.map(|(content, _)| content), content)
    })
    .await
}

/// The change that gives a file this `content`. The file keeps its encoding, its BOM and its line
/// ends, because a model sees none of them.
fn compute_change(
    target: &Target,
    before: Option<&[u8]>,
    mut content: String,
) -> Result<Change, ToolError> {
    let old = before.and_then(Text::decode);
    let old_bytes = old.as_ref().map(Text::bytes).or(before);
    if !content.is_ascii() && old_bytes.is_some_and(|old| str::from_utf8(old).is_err()) {
        return Err(ToolError::new(format!(
            "{target} was not changed. {}",
            EditError::OtherEncoding
        )));
    }
    let old_text = String::from_utf8_lossy(old_bytes.unwrap_or_default());
    let lines = old_text.matches('\n').count();
    if lines > 0 && old_text.matches("\r\n").count() == lines && !content.contains('\r') {
        content = content.replace('\n', "\r\n");
    }
    if old_text.starts_with(BOM) && !content.starts_with(BOM) {
        content.insert(0, BOM);
    }
    let diff = diff::unified(&shown(target.relative_path()?), old_bytes, content.as_bytes());
    let report = format!("{} {target}.", if before.is_some() { "Replaced" } else { "Created" });
    let after = match &old {
        Some(old) => old.encode(content.into_bytes()),
        None => content.into_bytes(),
    };
    Ok(Change { after, diff, report })
}
