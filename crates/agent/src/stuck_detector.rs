//! Detects an agent that is stuck: it has used up its turns, repeats its calls, or keeps writing
//! malformed calls.

use posse_core::{Assignment, Ending, Message, Reply, Status};

use crate::notices::Notices;
use crate::prompts;
use crate::reply_calls::malformed_call_message;

const REPEATS_BEFORE_WARNING: u32 = 5;
const MAX_REPEATS: u32 = 20;
const MAX_GARBLED: u32 = 3;

/// Counts the consecutive turns that made no progress.
#[derive(Default)]
pub(crate) struct StuckDetector {
    /// The turns that made the same calls and got the same results.
    pub repeats: u32,
    /// The turns in which every call was cut off or unreadable.
    malformed: u32,
    /// The replies that had neither text nor a call.
    pub empty_replies: u32,
}

impl StuckDetector {
    /// Counts a turn whose `reply` had calls. `messages` must end with the results of those calls.
    pub fn note_calls(&mut self, reply: &Reply, messages: &[Message]) {
        let all_malformed =
            reply.calls.iter().all(|call| malformed_call_message(reply, call).is_some());
        self.malformed = if all_malformed { self.malformed + 1 } else { 0 };
        self.repeats = if last_turn_repeats(messages) { self.repeats + 1 } else { 1 };
        self.empty_replies = 0;
    }

    /// Counts a turn whose reply had no calls.
    pub fn note_answer(&mut self) {
        self.repeats = 0;
        self.malformed = 0;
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
        if self.malformed >= MAX_GARBLED {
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
    let mut earlier = messages
        .iter()
        .rev()
        .filter(|message| !matches!(message, Message::User(_) | Message::Images(_)));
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
