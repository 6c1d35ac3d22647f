//! The instructions of the user and the project, as far as the deny rules let them be read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_agent::LocalInstructions;
use posse_config::{InstructionFiles, Instructions};
use posse_core::Action;
use posse_gate::{Call, Gate, Verdict};

pub(crate) struct GuardedInstructions {
    pub files: InstructionFiles,
    pub gate: Arc<Gate>,
    pub workspace: Arc<Path>,
}

impl GuardedInstructions {
    /// The files for the system prompt.
    pub fn general(&self, warnings: &mut Vec<String>) -> Vec<(PathBuf, String)> {
        self.without_denied(self.files.general.clone(), warnings)
    }

    /// A line such as "never read @.env" must not have that file sent.
    fn without_denied(
        &self,
        files: Vec<Instructions>,
        warnings: &mut Vec<String>,
    ) -> Vec<(PathBuf, String)> {
        let mut allowed = Vec::new();
        for Instructions { path, text, is_import } in files {
            let action = &Action::Read { path: path.clone() };
            let call = Call { tool: "read", action, workspace: &self.workspace };
            if is_import && matches!(self.gate.judge_by_deny_rules(&call), Verdict::Deny(_)) {
                warnings.push(format!("{} is not imported: a deny rule covers it", path.display()));
            } else {
                allowed.push((path, text));
            }
        }
        allowed
    }
}

impl LocalInstructions for GuardedInstructions {
    fn files_for(&self, path: &Path) -> Vec<PathBuf> {
        self.files.files_for(path)
    }

    fn read(&self, file: &Path, warnings: &mut Vec<String>) -> Vec<(PathBuf, String)> {
        let files = self.files.read(file, warnings);
        self.without_denied(files, warnings)
    }
}
