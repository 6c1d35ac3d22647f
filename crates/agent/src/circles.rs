//! Notices an agent that makes the same calls and gets the same results, turn after turn.

use posse_core::Message;

pub(crate) const WARN_AT: u32 = 5;
pub(crate) const ABORT_AT: u32 = 20;

/// Whether the last two turns of `messages` made the same calls and got the same results.
pub(crate) fn last_turn_repeats(messages: &[Message]) -> bool {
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
