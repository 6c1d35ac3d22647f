//! An agent's messages, and the steps of them that are still to be recorded.

use std::collections::HashSet;
use std::sync::Arc;

use posse_core::{CallStatus, ItemId, Memo, Message, Reply, Step, ToolResult};

#[derive(Default)]
pub(crate) struct Conversation {
    pub messages: Vec<Message>,
    pub memo: Memo,
    unrecorded: Vec<Step>,
    call_ids: HashSet<String>,
}

impl Conversation {
    /// Goes on from `history`. A call that an earlier attempt left open is closed, never run again.
    pub fn resume(history: &[Step]) -> Self {
        let mut conversation = Self::default();
        let (mut calls, mut begun, mut returned) = (&[][..], 0, 0);
        for step in history {
            conversation.messages.extend(step.message());
            match step {
                Step::Replied(reply) => {
                    conversation.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
                    (calls, begun, returned) = (&reply.calls, 0, 0);
                }
                Step::Calling { position } => begun = position + 1,
                Step::Returned { .. } => returned += 1,
                _ => {}
            }
        }
        for (position, call) in calls.iter().enumerate().skip(returned) {
            let output = if position < begun {
                "The call was interrupted, and its effect is unknown. Check before you repeat it."
            } else {
                conversation.begin_call(position);
                "The call was interrupted before it ran."
            };
            conversation.add_result(ToolResult::new(call, CallStatus::Failed, output), Vec::new());
        }
        conversation
    }

    pub fn hear(&mut self, text: String, consumed: Vec<ItemId>) {
        self.push(Step::Heard { text: text.into(), consumed });
    }

    /// Providers leave out ids and repeat them, yet refuse a history that does either.
    pub fn add_reply(&mut self, mut reply: Reply) -> Arc<Reply> {
        for call in &mut reply.calls {
            let mut number = self.call_ids.len();
            while call.id.is_empty() || !self.call_ids.insert(call.id.clone()) {
                number += 1;
                call.id = format!("call_{number}");
            }
        }
        let reply = Arc::new(reply);
        self.push(Step::Replied(reply.clone()));
        reply
    }

    pub fn begin_call(&mut self, position: usize) {
        self.push(Step::Calling { position });
    }

    pub fn add_result(&mut self, result: ToolResult, consumed: Vec<ItemId>) {
        self.push(Step::Returned { result: Arc::new(result), consumed });
    }

    fn push(&mut self, step: Step) {
        self.messages.extend(step.message());
        self.unrecorded.push(step);
    }

    pub fn take_unrecorded(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.unrecorded)
    }

    /// The items that are in the conversation although the inbox still has them.
    pub fn consumed_unrecorded(&self) -> HashSet<ItemId> {
        self.unrecorded.iter().flat_map(Step::consumed).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use posse_core::ToolCall;

    use super::*;

    fn reply(ids: &[&str]) -> Reply {
        let mut reply = Reply::default();
        reply.calls = ids.iter().map(|id| ToolCall::new(*id, "bash", "{}")).collect();
        reply
    }

    #[test]
    fn missing_and_repeated_ids_are_replaced() {
        let mut conversation = Conversation::default();
        conversation.add_reply(reply(&["call_2"]));
        let second = conversation.add_reply(reply(&["call_2", "", "x", "x"]));
        let ids: Vec<_> = second.calls.iter().map(|call| call.id.as_str()).collect();
        assert_eq!(ids, ["call_3", "call_4", "x", "call_5"]);
    }

    #[test]
    fn every_call_left_open_gets_one_honest_result() {
        let mut first = Conversation::default();
        let calls = first.add_reply(reply(&["done", "begun", "waiting"]));
        first.begin_call(0);
        first.add_result(ToolResult::new(&calls.calls[0], CallStatus::Ok, "fine"), Vec::new());
        first.begin_call(1);

        let resumed = Conversation::resume(&first.take_unrecorded());
        let results = resumed.messages.iter().filter_map(|message| match message {
            Message::Tool(result) => Some((&*result.call_id, result.output.contains("unknown"))),
            _ => None,
        });
        assert_eq!(
            results.collect::<Vec<_>>(),
            [("done", false), ("begun", true), ("waiting", false)]
        );
    }
}
