//! The first session's offer to import the settings of other agents.

use posse_config::import;

use super::CommandContext;
use crate::blocks::{self, WHOLE};
use crate::dialog::Dialog;

impl CommandContext {
    pub async fn offer_import(&self) {
        let Some(plan) = import::first_offer(&self.home, &self.workspace) else { return };
        let options = ["No: `posse import` can do it later", "Yes: they can run commands as me"];
        let dialog = Dialog {
            details: blocks::lines(&plan.to_string(), WHOLE),
            is_unprompted: true,
            ..Dialog::new("Import these settings of your other agents?", options)
        };
        let outcome = if self.ui.ask(dialog).await.is_some_and(|choice| choice.options == [1]) {
            plan.apply().map(|message| self.ui.note(message))
        } else {
            import::remember_offer(&self.home)
        };
        if let Err(error) = outcome {
            self.ui.error(error);
        }
    }
}
