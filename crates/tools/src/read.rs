//! The `read` tool.

mod folder;
mod lines;
mod page;
pub(crate) mod picture;

use std::io::{BufReader, Read as _};

use posse_core::{
    Action, CallContext, Overlap, Prepared, Tool, ToolError, ToolOutput, ToolSpec, async_trait,
    parameters_of, parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::page::Page;
use crate::files::{Files, Found, Target, blocking, is_small};

const UNSAVED: &str =
    "[This is the text in the user's editor. It is not saved, so commands see another.]";
const DESCRIPTION: &str = "Read a text file or an image, or list a folder. Each line comes after its \
    number and a tab, which are not part of the file. Gives at most 2000 lines or 20 KB, then the offset \
    to go on from. Read several files in one reply when you can.";

/// The `read` tool: a page of a text file's lines, or of a folder's entries.
#[derive(Clone, Debug)]
pub struct Read {
    files: Files,
}

impl Read {
    /// A tool that reads any path but those that `files` hides.
    pub fn new(files: Files) -> Self {
        Self { files }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(description = "Absolute, or relative to the workspace")]
    path: String,
    #[schemars(description = "First line, from 1")]
    offset: Option<usize>,
    #[schemars(description = "Number of lines")]
    limit: Option<usize>,
    #[schemars(description = "For the rest of a cut line")]
    column: Option<usize>,
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("read", DESCRIPTION, parameters_of::<Arguments>())
    }

    fn overlap(&self, _: &Map<String, Value>) -> Overlap {
        Overlap::Reads
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { path, offset, limit, column } = parse_declared_arguments(arguments)?;
        // This blocks briefly, but looking up a few names costs far less than a switch of threads.
        let target = Target::resolve(context.workspace.clone(), path)?;
        let action = Action::Read { path: target.path.clone() };
        let files = self.files.clone();
        let context = context.clone();
        Ok(Prepared::new(action, move |_| async move {
            let page = Page::new(offset, limit);
            let Some(text) = files.unsaved(&target).await else {
                if let Some(text) = read_small_text(&files, &target, &page, column, &context) {
                    return text;
                }
                return blocking(move || read(&files, &target, page, column, &context)).await;
            };
            let lines = lines::read(&target, text.as_bytes(), page, column, &context.cancel)?;
            Ok(format!("{}\n{UNSAVED}", lines.trim_end()).into())
        }))
    }
}

/// Reads a small text file on the caller's thread, which costs less than a switch of threads. Anything
/// that may take long, or wait for a lock, gives `None`.
fn read_small_text(
    files: &Files,
    target: &Target,
    page: &Page,
    column: Option<usize>,
    context: &CallContext,
) -> Option<Result<ToolOutput, ToolError>> {
    if !target.was_small {
        return None;
    }
    let Ok(Found::File(mut file, metadata)) = files.open(target) else { return None };
    if !is_small(&metadata) {
        return None;
    }
    // The spare byte shows whether the file has grown meanwhile.
    let mut bytes = vec![0; metadata.len() as usize + 1];
    let length = file.read(&mut bytes).ok()?;
    let bytes = &bytes[..length];
    if length as u64 != metadata.len() || picture::format_of(bytes).is_some() {
        return None;
    }
    files.seen_versions().record(context.agent, &target.path, &metadata);
    Some(lines::read(target, bytes, page.clone(), column, &context.cancel).map(Into::into))
}

fn read(
    files: &Files,
    target: &Target,
    page: Page,
    column: Option<usize>,
    context: &CallContext,
) -> Result<ToolOutput, ToolError> {
    let (file, metadata) = match files.open(target)? {
        Found::Nothing => return Err(target.missing()),
        Found::Folder => return Ok(folder::list(target, page, &context.cancel)?.into()),
        Found::File(file, metadata) => (file, metadata),
    };
    // A file with hard links is edited in place, so a reader has to take its lock too.
    let _lock = files.locks().hard_links(&metadata);
    files.seen_versions().record(context.agent, &target.path, &metadata);
    match picture::format(&file) {
        Some(format) if context.takes_images => picture::read(target, file, format),
        Some(_) => Err(ToolError::new(format!(
            "{target} is an image, a binary file that your model cannot be shown. Go on without it."
        ))),
        None => {
            let file = BufReader::with_capacity(32 << 10, file);
            Ok(lines::read(target, file, page, column, &context.cancel)?.into())
        }
    }
}
