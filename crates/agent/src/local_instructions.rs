//! Gives an agent the instructions of a folder when it first touches a file there.
//!
//! They join that call's result, because a change to the system prompt would invalidate the
//! provider's cache.

use std::path::{Path, PathBuf};

use posse_core::{Action, EventKind, Message, ToolResult, tags};

use crate::task::Task;

const END_OF_NOTICE: &str = "</posse_notice>";

/// Finds the instructions that hold for only some of a project's files.
pub trait LocalInstructions: Send + Sync {
    /// The files that hold for `path`, which is relative to the workspace.
    fn files_for(&self, path: &Path) -> Vec<PathBuf>;

    /// The text of one of those files, and then the texts of its imports.
    fn read(&self, file: &Path, warnings: &mut Vec<String>) -> Vec<(PathBuf, String)>;
}

impl Task<'_> {
    /// The files of instructions for what `action` touches.
    pub(crate) fn instruction_files_for(&self, action: &Action) -> Vec<PathBuf> {
        let (Action::Read { path } | Action::Edit { path, .. }) = action else { return Vec::new() };
        let inside = path.strip_prefix(&self.kit.workspace).ok();
        match self.shared.parts.local_instructions.as_ref().zip(inside) {
            Some((instructions, inside)) => instructions.files_for(inside),
            None => Vec::new(),
        }
    }

    /// Adds those of `files` to `result` that the conversation does not have. So an agent gets a
    /// file again only after a compaction or a rewind has taken it away.
    pub(crate) fn add_instructions(&self, files: &[PathBuf], result: &mut ToolResult) {
        let Some(instructions) = &self.shared.parts.local_instructions else { return };
        for file in files {
            let shown = file.strip_prefix(&self.shared.parts.workspace).unwrap_or(file);
            let heading =
                format!("These project instructions hold here, from {}:", shown.display());
            let start = tags::notice(&heading).replace(END_OF_NOTICE, "");
            let has_it = |message: &Message| match message {
                Message::Tool(earlier) => earlier.output.contains(&start),
                _ => false,
            };
            if self.conversation.messages.iter().any(has_it) {
                continue;
            }
            let mut warnings = Vec::new();
            let mut notice = heading;
            for (path, text) in instructions.read(file, &mut warnings) {
                if path != *file {
                    notice += &format!("\n\nFrom {}:", path.display());
                }
                notice += &format!("\n{}", text.trim());
            }
            for message in warnings {
                self.link.publish(EventKind::Warning { message });
            }
            result.output += &format!("\n\n{}", tags::notice(&notice));
        }
    }
}
