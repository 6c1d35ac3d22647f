//! The question on a project's own files.

use posse_config::Project;

use super::CommandContext;
use crate::blocks::{self, WHOLE};
use crate::cells::{BOLD, WARN, span};
use crate::dialog::Dialog;
use crate::ui::UiMessage;

impl CommandContext {
    /// Asks whether to trust the project's files. Then it begins a new session, or the one that
    /// `resume` names.
    pub async fn ask_for_trust(self, project: Project, first: crate::First) {
        let shown = |(path, text): (&std::path::Path, &str)| {
            blocks::boxed(
                WARN,
                vec![span(path.display().to_string(), BOLD)],
                blocks::lines(text, WHOLE),
            )
        };
        let options = ["Not now: only its deny rules apply", "Yes, until they change"];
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
        self.ui.send(UiMessage::Begin(first));
    }
}
