//! `/copy`: the last answer or plan goes to the clipboard.

use posse_core::{AgentId, Message};

use super::{CommandContext, CommandResult};
use crate::ui::UiMessage;
use crate::{clipboard, questions};

/// The answer is looked for among this many of the latest messages.
const MESSAGES_SEARCHED: usize = 200;

impl CommandContext {
    pub(super) async fn copy(&self) -> CommandResult {
        let latest = self.client()?.transcript(AgentId::MAIN, 0, MESSAGES_SEARCHED).await?;
        let answer = latest.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => {
                let plan = reply.calls.iter().rev().find_map(questions::plan_in);
                Some(plan.unwrap_or(&reply.text).trim()).filter(|text| !text.is_empty())
            }
            _ => None,
        });
        let answer = answer.ok_or("there is no answer to copy yet")?;
        self.ui.send(UiMessage::CopyInTerminal(answer.to_owned()));
        self.ui.note(if clipboard::write_text(answer).await {
            "Copied the last answer."
        } else {
            "Asked the terminal to copy the last answer. If it did not, allow OSC 52 in its settings."
        });
        Ok(())
    }
}
