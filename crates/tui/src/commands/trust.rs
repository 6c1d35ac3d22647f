//! The question on a project's own files.

use posse_config::Project;

use super::CommandContext;
use crate::blocks::{self, WHOLE};
use crate::cells::{BOLD, WARN, span};
use crate::dialog::Dialog;

impl CommandContext {
    /// Asks whether to trust the project's files, if they need that.
    pub async fn ask_for_trust(&self) {
        // If a file is broken, opening the session reports the error.
        let Ok(project) = Project::load(&self.home, &self.workspace, &mut Vec::new()) else {
            return;
        };
        let refusal = match project.needs_trust() {
            Ok(true) => "Not now: only its deny rules apply",
            Ok(false) if project.agent_hooks_need_trust() => {
                "Not now: its agents' new hooks stay off"
            }
            _ => return,
        };
        let shown = |(path, text): (&std::path::Path, &str)| {
            blocks::boxed(
                WARN,
                vec![span(path.display().to_string(), BOLD)],
                blocks::lines(text, WHOLE),
            )
        };
        let options = [refusal, "Yes, until they change"];
        let dialog = Dialog {
            details: project.files().flat_map(shown).collect(),
            is_unprompted: true,
            ..Dialog::new("These files can run commands as you. Trust them?", options)
        };
        if self.ui.ask(dialog).await.is_some_and(|choice| choice.options == [1])
            && let Err(error) = project.set_trusted(true)
        {
            self.ui.error(error);
        }
    }
}
