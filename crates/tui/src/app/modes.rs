//! Changes the mode with Shift-Tab.
//!
//! Only one request is under way at a time, so that the last press decides.

use posse_protocol::{Error, Mode};

use super::App;
use crate::ui::UiMessage;

impl App {
    /// No press leads to `bypass`, which the user must ask for by name.
    pub(super) fn next_mode(&mut self) {
        let Some(session) = &self.command_context.session else { return };
        let next = match self.wanted_mode.unwrap_or(session.setup.mode) {
            Mode::Default => Mode::Auto,
            Mode::Auto => Mode::Plan,
            _ => Mode::Default,
        };
        if self.wanted_mode.replace(next).is_none() {
            self.request_mode(next);
        }
    }

    fn request_mode(&mut self, mode: Mode) {
        let ui = self.command_context.ui.clone();
        self.call(|client| async move {
            ui.send(UiMessage::ModeSet(mode, client.set_mode(mode).await));
            Ok(())
        });
    }

    pub(super) fn mode_was_set(&mut self, mode: Mode, answer: Result<Option<String>, Error>) {
        let Some(wanted) = self.wanted_mode else { return };
        let ui = &self.command_context.ui;
        match answer {
            Ok(_) if wanted != mode => return self.request_mode(wanted),
            Ok(obstacle) => {
                // Over a socket, the update that tells of the change can come after the answer.
                if let Some(session) = &mut self.command_context.session {
                    session.setup.mode = mode;
                }
                if let Some(cause) = obstacle
                    && !std::mem::replace(&mut self.has_warned_of_sandbox, true)
                {
                    ui.note(format!(
                        "In auto, commands still ask, as there is no sandbox: {cause}."
                    ));
                }
            }
            Err(error) => ui.error(error),
        }
        self.wanted_mode = None;
    }
}
