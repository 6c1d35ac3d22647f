//! What becomes of a finished draft: a prompt, a command, or the user's own shell command.

use posse_core::Status;
use posse_protocol::{Error, Telling};

use super::App;
use crate::ui::UiMessage;
use crate::{attachments, blocks, prompts};

const PROMPT_LINES: usize = 12;

/// How a prompt reaches a main agent that already has a task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    /// The agent reads the prompt in its next turn.
    Steer,
    /// The prompt becomes the agent's next task.
    Queue,
}

impl App {
    pub(super) fn submit(&mut self, delivery: Delivery) {
        let draft = self.editor.draft();
        self.save_draft();
        let text = self.editor.take();
        let first = draft.split_whitespace().next().unwrap_or_default();
        // A path also begins with `/`, but is not a command.
        let is_command = draft.starts_with('/') && !first[1..].contains(['/', '.']);
        match text.trim_end() {
            "" => {}
            line if is_command => self.run_typed_command(line),
            line if draft.starts_with('!') => self.run_user_command(line[1..].trim().to_owned()),
            _ => self.send(text, delivery),
        }
    }

    pub(super) fn run_typed_command(&mut self, line: &str) {
        match prompts::of_command(line) {
            // Such a prompt is a task of its own, and must not steer another.
            Some(prompt) if self.board.main().is_some() => self.send(prompt, Delivery::Queue),
            Some(prompt) => self.send(prompt, Delivery::Steer),
            None => {
                self.feed.print(blocks::prompt(line, PROMPT_LINES));
                self.command(line.to_owned());
            }
        }
    }

    pub(super) fn command(&mut self, line: String) {
        self.tasks.spawn(self.command_context.clone().run(line));
    }

    fn run_user_command(&mut self, line: String) {
        self.end_user_command();
        self.feed.print(blocks::prompt(&format!("!{line}"), PROMPT_LINES));
        let Some(session) = &self.command_context.session else {
            return self.command("/login".into());
        };
        let client = session.client.clone();
        let ui = self.command_context.ui.clone();
        self.user_command = Some(self.tasks.spawn(async move {
            let output =
                client.run_command(line.clone()).await.unwrap_or_else(|error| error.to_string());
            ui.send(UiMessage::UserCommandEnded { line, output });
        }));
    }

    pub(super) fn send_held_prompt(&mut self) {
        if let Some(prompt) = self.held_prompt.take() {
            self.send(prompt, Delivery::Steer);
        }
    }

    pub(super) fn send(&mut self, mut text: String, delivery: Delivery) {
        if self.command_context.session.is_none() {
            self.feed.print(blocks::note("Your prompt is kept until there is a model."));
            self.held_prompt = Some(match self.held_prompt.take() {
                Some(held) => format!("{held}\n\n{text}"),
                None => text,
            });
            return self.command("/login".into());
        }
        let is_queued = delivery == Delivery::Queue;
        let shown = prompts::as_typed(&text).to_owned();
        self.feed.print_cut(PROMPT_LINES, move |most| blocks::prompt(&shown, most));
        if self.board.main().is_some() {
            self.feed.print(blocks::note(if is_queued {
                "Queued."
            } else {
                "It reads this in its next turn."
            }));
        }
        // What a command has printed must not choose files to attach.
        let mentioned = attachments::mentions_in(&text);
        text += &std::mem::take(&mut self.user_command_output);
        let ui = self.command_context.ui.clone();
        self.call(|client| async move {
            let mut message = Telling { is_queued, ..Telling::new(text.clone()) };
            attachments::attach(&client, &ui, mentioned, &mut message).await;
            let ended = client.tell(message).await;
            match &ended {
                Ok(outcome)
                    if is_queued && outcome.status == Status::Stopped && outcome.turns == 0 =>
                {
                    ui.send(UiMessage::Unsent(text))
                }
                Err(Error::Blocked(alert)) => {
                    ui.error(alert);
                    ui.send(UiMessage::Unsent(text));
                }
                _ => return ended.map(drop),
            }
            Ok(())
        });
    }
}
