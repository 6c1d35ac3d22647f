//! `/diff`, `/undo`, `/redo`, `/rewind` and `/fork`.

use posse_core::changes::{describe, listed};
use posse_core::stored::{Direction, OnCollision};
use posse_core::{AgentId, Message, text};
use posse_protocol::{ChangedFiles, EarlierPrompt, Extent, Rewinding, Rewound};

use super::{CommandContext, CommandResult};
use crate::blocks;
use crate::launch::Opening;
use crate::ui::UiMessage;

const PROMPT_CHARS: usize = 70;

impl CommandContext {
    pub(super) async fn diff(&self, argument: &str) -> CommandResult {
        let (extent, whose) = match argument {
            "" | "task" => (Extent::Task, "The last task that changed files"),
            "session" | "all" => (Extent::Session, "This session"),
            _ => return Err("use /diff for the last task, or /diff session for all".into()),
        };
        let ChangedFiles { patch, prompt } = self.client()?.changes(extent).await?;
        if patch.files.is_empty() {
            self.ui.note("Your files have no changes from this session.");
            return Ok(());
        }
        self.ui.print(blocks::patch(&patch.text));
        let cut = if patch.is_whole { "" } else { " Not all of it can be shown." };
        let task = prompt.map(|words| format!(" It was \"{words}\".")).unwrap_or_default();
        self.ui.note(format!("{whose}: {}.{task}{cut}", describe(&patch.files)));
        Ok(())
    }

    pub(super) async fn restore(&self, direction: Direction, argument: &str) -> CommandResult {
        let on_collision = match argument {
            "" => OnCollision::Refuse,
            "keep" => OnCollision::Keep,
            _ => return Err("only `keep` can follow, to leave the files that collide".into()),
        };
        self.ui.note(self.client()?.restore(direction, on_collision).await?.tell(direction));
        if direction == Direction::Undo {
            self.ui.note("/redo brings the changes back.");
        }
        Ok(())
    }

    pub(super) async fn rewind(&self) -> CommandResult {
        let client = self.client()?;
        let Some(prompt) = self.pick_prompt().await? else { return Ok(()) };
        let Some(what) = self.pick_what_goes_back(&prompt).await else { return Ok(()) };
        let Some(on_collision) = self.pick_on_collision(&prompt, what).await? else {
            self.ui.note("Nothing was changed.");
            return Ok(());
        };
        let Rewound { stopped_agents, files } =
            client.rewind(prompt.task, what, on_collision).await?;
        if what != Rewinding::Files {
            let before = text::one_line(&prompt.text, PROMPT_CHARS);
            self.ui.print(blocks::gap(blocks::warning(&format!("Went back to before: {before}"))));
            // The last answer shows where the conversation stands.
            let mut latest = client.transcript(AgentId::MAIN, 0, 1).await?;
            latest.messages.retain(|message| matches!(message, Message::Assistant(_)));
            self.ui.send(UiMessage::Replay(latest.messages));
            self.ui.send(UiMessage::Unsent(prompt.text));
        }
        if stopped_agents > 0 {
            self.ui.note(format!("Stopped {}.", text::counted(stopped_agents, "later agent")));
        }
        let report = files?;
        if !report.files.is_empty() || !report.left.is_empty() {
            self.ui.note(report.tell(Direction::Undo));
            self.ui.note("/redo brings the changes back, one task at a time.");
        }
        Ok(())
    }

    async fn pick_prompt(&self) -> Result<Option<EarlierPrompt>, super::CommandError> {
        let mut prompts = self.client()?.earlier_prompts().await?;
        if prompts.is_empty() {
            return Err("there is no earlier prompt".into());
        }
        prompts.reverse();
        for prompt in &mut prompts {
            prompt.text = posse_config::commands::as_typed(&prompt.text).to_owned();
        }
        let options = prompts.iter().map(|prompt| text::one_line(&prompt.text, PROMPT_CHARS));
        let chosen = self.ui.choose("Go back to before", options.collect()).await;
        Ok(chosen.map(|at| prompts.swap_remove(at)))
    }

    async fn pick_what_goes_back(&self, prompt: &EarlierPrompt) -> Option<Rewinding> {
        if !prompt.has_changes_since {
            return Some(Rewinding::Conversation);
        }
        let choices = [
            (Rewinding::Both, "The conversation and the files"),
            (Rewinding::Conversation, "Only the conversation"),
            (Rewinding::Files, "Only the files"),
        ];
        let options = choices.iter().map(|(_, label)| label.to_string()).collect();
        self.ui.choose("What goes back?", options).await.map(|at| choices[at].0)
    }

    /// Asks only if files collide. Returns `None` if the user gives the rewind up.
    async fn pick_on_collision(
        &self,
        prompt: &EarlierPrompt,
        what: Rewinding,
    ) -> Result<Option<OnCollision>, super::CommandError> {
        if what == Rewinding::Conversation {
            return Ok(Some(OnCollision::Refuse));
        }
        let files = self.client()?.collisions(prompt.task).await?;
        if files.is_empty() {
            return Ok(Some(OnCollision::Refuse));
        }
        self.ui.note(format!("Later edits collide with it in {}.", listed(&files)));
        let options = ["Change nothing", "Leave those files as they are, and take back the rest"];
        let chosen = self.ui.choose("Go back anyway?", options.map(String::from).into()).await;
        Ok((chosen == Some(1)).then_some(OnCollision::Keep))
    }

    pub(super) async fn fork(&self) -> CommandResult {
        let session = self.session()?;
        if session.is_attached {
            let id = session.client.fork().await?;
            self.ui.note(format!("To go on in the copy: posse resume {id}"));
        } else if self.may_leave("Leave this session").await {
            let id = session.client.fork().await?;
            let original = &session.info.id;
            self.ui.note(format!("This goes on in a copy. The original: /resume {original}"));
            let setup = session.client.snapshot().await?.setup;
            self.ui.send(UiMessage::Open(Opening::Fork { id, setup }));
        }
        Ok(())
    }
}
