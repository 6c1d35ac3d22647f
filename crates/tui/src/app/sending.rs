//! What becomes of a finished draft: a prompt, a command, or the user's own shell command.

use posse_core::{CancellationToken, Status};
use posse_protocol::{Client, ClientMessage, Error, Expansion, Reader, mentions_in};

use super::App;
use crate::blocks;
use crate::commands::{is_terminal_command, prompt_commands};
use crate::ui::{Ui, UiMessage};

const PROMPT_LINES: usize = 12;

/// How a prompt reaches a main agent that already has a task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    /// The agent reads the prompt in its next turn.
    Steer,
    /// The prompt becomes the agent's next task.
    Queue,
}

/// A prompt as the user has written it.
struct Prompt {
    text: String,
    /// The paths of the files to attach.
    mentions: Vec<String>,
    /// The paths that only a long paste names. The user has not seen them, so none is attached.
    hidden_mentions: Vec<String>,
    /// Whether it is a typing mistake if the text names no command.
    must_be_command: bool,
}

impl Prompt {
    fn new(text: String) -> Self {
        Self { text, mentions: Vec::new(), hidden_mentions: Vec::new(), must_be_command: false }
    }

    /// Fills in the command that the text may name, and adds `output` and the mentioned files.
    async fn into_message(
        self,
        client: &Client,
        ui: &Ui,
        output: &str,
    ) -> Result<ClientMessage, Error> {
        let Self { mut text, mut mentions, hidden_mentions, must_be_command } = self;
        if text.starts_with('/') {
            match client.expand(text.clone(), Reader::MainAgent).await? {
                Some(expansion) => Expansion { text, mentions } = expansion,
                None if must_be_command => {
                    let name = text.split_whitespace().next().unwrap_or_default();
                    return Err(Error::Failed(format!(
                        "there is no command {name}; /help lists them"
                    )));
                }
                None => {}
            }
        }
        mentions.retain(|path| !hidden_mentions.contains(path));
        let mut message = ClientMessage::new(text + output);
        for outcome in client.attach_mentioned(&mentions, &mut message).await {
            match outcome {
                Ok(name) => ui.note(format!("Attached {name}.")),
                Err(error) => ui.print(blocks::warning(&error.to_string())),
            }
        }
        Ok(message)
    }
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
            line if is_command => self.run_typed_command(line, &draft),
            line if draft.starts_with('!') => self.run_user_command(line[1..].trim().to_owned()),
            // A long paste is hidden in the draft, and must not choose files to attach.
            _ => self.send(Prompt { mentions: mentions_in(&draft), ..Prompt::new(text) }, delivery),
        }
    }

    /// `draft` is `line` as the user saw it, with a mark for each long paste.
    pub(super) fn run_typed_command(&mut self, line: &str, draft: &str) {
        if is_terminal_command(line) {
            self.feed.print(blocks::prompt(line, PROMPT_LINES));
            return self.command(line.to_owned());
        }
        // Such a prompt is a task of its own, and must not steer another.
        let delivery = if self.board.main().is_some() { Delivery::Queue } else { Delivery::Steer };
        let seen = mentions_in(draft);
        let mut hidden_mentions = mentions_in(line);
        hidden_mentions.retain(|path| !seen.contains(path));
        let prompt =
            Prompt { hidden_mentions, must_be_command: true, ..Prompt::new(line.to_owned()) };
        self.send(prompt, delivery);
    }

    /// Has the suggestions learn of the commands that the user's files have now.
    pub(super) fn refresh_commands(&mut self) {
        let ui = self.command_context.ui.clone();
        self.call(|client| async move {
            ui.send(UiMessage::PromptCommands(prompt_commands(client.commands().await?.commands)));
            Ok(())
        });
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
        if let Some(text) = self.held_prompt.take() {
            self.send(
                Prompt { mentions: mentions_in(&text), ..Prompt::new(text) },
                Delivery::Steer,
            );
        }
    }

    fn send(&mut self, prompt: Prompt, delivery: Delivery) {
        if self.command_context.session.is_none() {
            self.feed.print(blocks::note("Your prompt is kept until there is a model."));
            self.held_prompt = Some(match self.held_prompt.take() {
                Some(held) => format!("{held}\n\n{}", prompt.text),
                None => prompt.text,
            });
            return self.command("/login".into());
        }
        let is_queued = delivery == Delivery::Queue;
        let shown = prompt.text.clone();
        self.feed.print_cut(PROMPT_LINES, move |most| blocks::prompt(&shown, most));
        if self.board.main().is_some() {
            self.feed.print(blocks::note(if is_queued {
                "Queued."
            } else {
                "It reads this in its next turn."
            }));
        }
        let output = std::mem::take(&mut self.user_command_output);
        let ui = self.command_context.ui.clone();
        let expansion = CancellationToken::new();
        if prompt.text.starts_with('/') {
            self.expansion = Some(expansion.clone());
        }
        self.call(|client| async move {
            let text = prompt.text.clone() + &output;
            let made =
                expansion.run_until_cancelled(prompt.into_message(&client, &ui, &output)).await;
            expansion.cancel();
            let message = made.unwrap_or_else(|| Err(Error::Failed("nothing was sent".to_owned())));
            let message = message.inspect_err(|_| ui.send(UiMessage::UnsentOutput(output)))?;
            let ended = client.tell(ClientMessage { is_queued, ..message }).await;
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
