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
        let is_denied = |path: PathBuf| {
            let call =
                Call { tool: "read", action: &Action::Read { path }, workspace: &self.workspace };
            matches!(self.gate.judge_by_deny_rules(&call), Verdict::Deny(_))
        };
        let mut allowed = Vec::new();
        for Instructions { path, text, target } in files {
            if target.is_some_and(is_denied) {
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
