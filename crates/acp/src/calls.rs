//! How an editor is shown a tool call: its kind, its file, its result and its diff.

use std::path::{Path, PathBuf};

use posse_core::{BuiltInTool, text};
use serde_json::Value;

use crate::acp;
use crate::view::View;

/// An editor shows only the start of a long result.
const MAX_SHOWN_BYTES: usize = 16 << 10;

fn kind_of(tool: &str, arguments: &Value) -> acp::ToolKind {
    use BuiltInTool::*;
    match BuiltInTool::named(tool) {
        Some(Read) => acp::ToolKind::Read,
        Some(Edit | Write) => acp::ToolKind::Edit,
        Some(Grep | Find | Ls) => acp::ToolKind::Search,
        Some(Bash | Jobs) => acp::ToolKind::Execute,
        Some(Window) if arguments["url"].is_string() => acp::ToolKind::Fetch,
        Some(Agents | Subagent | GetSubagentResult | SteerSubagent) => acp::ToolKind::Think,
        Some(Window | Ask) | None => acp::ToolKind::Other,
    }
}

/// A call that has begun.
pub(crate) fn begun(view: &View, id: String, tool: &str, arguments: &Value) -> acp::ToolCall {
    let kind = kind_of(tool, arguments);
    let is_on_file =
        matches!(kind, acp::ToolKind::Read | acp::ToolKind::Edit | acp::ToolKind::Search);
    let location = arguments["path"].as_str().filter(|_| is_on_file).map(|path| {
        let line = arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        acp::ToolCallLocation::new(view.folder.join(path)).line(line)
    });
    acp::ToolCall::new(id, view.server.host.describe_call(tool, arguments))
        .name(tool.to_owned())
        .kind(kind)
        .status(acp::ToolCallStatus::InProgress)
        .locations(location.into_iter().collect())
        .raw_input(arguments.clone())
}

/// The fields that turn an earlier card into `call`.
pub(crate) fn fields_of(call: acp::ToolCall) -> acp::ToolCallUpdateFields {
    acp::ToolCallUpdateFields::new()
        .title(call.title)
        .name(call.name)
        .kind(call.kind)
        .status(call.status)
        .locations(call.locations)
        .raw_input(call.raw_input)
}

pub(crate) fn status(has_failed: bool) -> acp::ToolCallStatus {
    if has_failed { acp::ToolCallStatus::Failed } else { acp::ToolCallStatus::Completed }
}

pub(crate) fn change(id: String, fields: acp::ToolCallUpdateFields) -> acp::SessionUpdate {
    acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields))
}

/// A result, which is cut if it is long.
pub(crate) fn verbatim(output: &str) -> acp::ToolCallContent {
    in_code_block(&text::cut_result(output, MAX_SHOWN_BYTES))
}

/// Editors draw content as Markdown, so text from tools and files goes into a block of code.
pub(crate) fn in_code_block(whole: &str) -> acp::ToolCallContent {
    let shown = text::printable(whole);
    let longest_run = shown.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_run + 1));
    format!("{fence}\n{}\n{fence}", shown.trim_end()).into()
}

/// One part of a unified diff.
#[derive(Debug)]
pub struct Hunk {
    /// The file that it changes.
    pub path: PathBuf,
    /// The number of its first line in the new file.
    pub line: u32,
    /// Its lines before the change. This is `None` in a new file.
    pub old: Option<String>,
    /// Its lines after the change.
    pub new: String,
}

/// The changes of a unified `diff` of files in `folder`, and where they are.
pub(crate) fn diffs(
    folder: &Path,
    diff: &str,
) -> (Vec<acp::ToolCallContent>, Vec<acp::ToolCallLocation>) {
    let hunks = hunks_of(folder, diff);
    if hunks.is_empty() {
        return (vec![in_code_block(diff)], Vec::new());
    }
    let shown = hunks.into_iter().map(|Hunk { path, line, old, new }| {
        let location = acp::ToolCallLocation::new(path.clone()).line(line);
        (acp::ToolCallContent::Diff(acp::Diff::new(path, new).old_text(old)), location)
    });
    shown.unzip()
}

/// Splits a unified `diff` of files in `folder`. If git has put a name in quotes, there are no
/// hunks, and the editor gets the diff as plain text.
pub fn hunks_of(folder: &Path, diff: &str) -> Vec<Hunk> {
    // git adds a tab to a name with a space.
    let path_of = |name: &str| folder.join(name.strip_suffix('\t').unwrap_or(name));
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut path = PathBuf::new();
    let mut is_new_file = false;
    // A hunk's header counts its lines, which tells them from the next file's header.
    let mut lines_left = 0_u32;
    for line in diff.lines() {
        if let Some(hunk) = hunks.last_mut().filter(|_| lines_left > 0) {
            let (mark, content) = line.split_at_checked(1).unwrap_or((" ", ""));
            let old = hunk.old.as_mut().filter(|_| matches!(mark, "-" | " "));
            let new = Some(&mut hunk.new).filter(|_| matches!(mark, "+" | " "));
            for side in old.into_iter().chain(new) {
                *side += content;
                side.push('\n');
                lines_left = lines_left.saturating_sub(1);
            }
        } else if line.starts_with("--- \"") || line.starts_with("+++ \"") {
            return Vec::new();
        } else if let Some(name) = line.strip_prefix("--- ") {
            is_new_file = name == "/dev/null";
            path = path_of(name.strip_prefix("a/").unwrap_or(name));
        } else if let Some(name) = line.strip_prefix("+++ b/") {
            path = path_of(name);
        } else if let Some((old, new)) = ranges_of(line) {
            lines_left = old.1.saturating_add(new.1);
            let old = (!is_new_file).then(String::new);
            hunks.push(Hunk { path: path.clone(), line: new.0, old, new: String::new() });
        }
    }
    hunks
}

/// The first line and the length of each side, from a header such as `@@ -7,7 +7,8 @@`.
fn ranges_of(header: &str) -> Option<((u32, u32), (u32, u32))> {
    let (old, rest) = header.strip_prefix("@@ -")?.split_once(" +")?;
    let range = |text: &str| {
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    };
    Some((range(old)?, range(rest.split_once(" @@")?.0)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_stay_in_their_hunk() {
        let diff = "--- a/q.sql\n+++ b/q.sql\n@@ -4,2 +5,2 @@\n--- a comment\n+++ b/more\n same\n\
            diff --git a/new b/new\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+é\n\\ No newline\n";
        let hunks = hunks_of("/w".as_ref(), diff);
        let seen: Vec<_> = hunks
            .iter()
            .map(|hunk| (hunk.path.to_str().unwrap(), hunk.line, hunk.old.as_deref(), &*hunk.new))
            .collect();
        assert_eq!(
            seen,
            [
                ("/w/q.sql", 5, Some("-- a comment\nsame\n"), "++ b/more\nsame\n"),
                ("/w/new", 1, None, "é\n")
            ]
        );
    }

    #[test]
    fn output_cannot_leave_its_block_of_code() {
        assert_eq!(verbatim("a\n````\n# b\n"), "`````\na\n````\n# b\n`````".into());
    }
}
