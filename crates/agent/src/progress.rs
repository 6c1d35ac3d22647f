//! Noticing an agent that gets nowhere: it has used up its turns, or repeats or garbles its calls.

use posse_core::{Assignment, Ending, Message, Reply, Status};

use crate::notices::Notices;
use crate::prompts;
use crate::reply_calls::garbled;

const REPEATS_BEFORE_WARNING: u32 = 5;
const MAX_REPEATS: u32 = 20;
const MAX_GARBLED: u32 = 3;

/// Each figure counts turns in a row.
#[derive(Default)]
pub(crate) struct Progress {
    /// The turns made the same calls and got the same results.
    pub repeats: u32,
    /// All calls of the turns were cut off or unreadable.
    garbled: u32,
    /// The replies had neither text nor a call.
    pub empty_replies: u32,
}

impl Progress {
    /// Counts a turn whose `reply` had calls. Their results end `messages`.
    pub fn note_calls(&mut self, reply: &Reply, messages: &[Message]) {
        let all_garbled = reply.calls.iter().all(|call| garbled(reply, call).is_some());
        self.garbled = if all_garbled { self.garbled + 1 } else { 0 };
        self.repeats = if last_turn_repeats(messages) { self.repeats + 1 } else { 1 };
        self.empty_replies = 0;
    }

    /// Counts a turn whose reply had no calls.
    pub fn note_answer(&mut self) {
        self.repeats = 0;
        self.garbled = 0;
    }

    /// Ends a task that is past a limit, and warns one that is near it.
    pub fn check(&self, assignment: &Assignment, notices: &mut Notices) -> Result<(), Ending> {
        let Assignment { turns, max_turns, grace_turns, .. } = *assignment;
        if max_turns > 0 && turns >= max_turns.saturating_add(grace_turns) {
            let cause = format!("it used its {max_turns} turns and {grace_turns} more to wrap up");
            return Err(Ending::failed(Status::Aborted, cause));
        }
        if self.repeats >= MAX_REPEATS {
            let cause = format!(
                "it was going in circles: the same calls with the same results, {} times",
                self.repeats
            );
            return Err(Ending::failed(Status::Aborted, cause));
        }
        if self.garbled >= MAX_GARBLED {
            let cause = format!(
                "the model's tool calls were cut off or not valid JSON {MAX_GARBLED} times in a \
                 row; raise its maxTokens, or use another model"
            );
            return Err(Ending::failed(Status::Error, cause));
        }
        if max_turns > 0 && turns == max_turns {
            notices.add(prompts::wrap_up(grace_turns));
        }
        if self.repeats == REPEATS_BEFORE_WARNING {
            notices.add(prompts::CIRCLES);
        }
        Ok(())
    }
}

/// Whether the last two turns of `messages` made the same calls and got the same results.
fn last_turn_repeats(messages: &[Message]) -> bool {
    let mut earlier = messages.iter().rev().filter(|message| !matches!(message, Message::User(_)));
    let is_result = |message: &&Message| matches!(message, Message::Tool(_));
    let turn_length = earlier.clone().take_while(is_result).count() + 1;
    let last: Vec<_> = earlier.by_ref().take(turn_length).collect();
    last.into_iter().all(|message| earlier.next().is_some_and(|before| alike(message, before)))
}

fn alike(one: &Message, other: &Message) -> bool {
    match (one, other) {
        (Message::Tool(one), Message::Tool(other)) => one.output == other.output,
        (Message::Assistant(one), Message::Assistant(other)) => {
            let calls = one.calls.iter().map(|call| (&call.name, &call.arguments));
            calls.eq(other.calls.iter().map(|call| (&call.name, &call.arguments)))
        }
        _ => false,
    }
}
