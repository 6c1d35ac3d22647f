//! An agent's messages, and the steps of them that are still to be recorded.

use std::collections::HashSet;
use std::sync::Arc;

use posse_core::{CallStatus, ItemId, Memo, Message, Reply, Step, ToolCall, ToolResult};

#[derive(Default)]
pub(crate) struct Conversation {
    pub messages: Vec<Message>,
    pub memo: Memo,
    unrecorded: Vec<Step>,
    call_ids: HashSet<String>,
}

/// How far the calls of a reply have come.
#[derive(Default)]
struct LastReply<'a> {
    calls: &'a [ToolCall],
    begun: usize,
    returned: usize,
}

impl Conversation {
    /// The start of an agent that inherits these steps of its parent's.
    pub fn fork(parents: &[Step]) -> Self {
        let mut conversation = Self::default();
        let open = conversation.replay(parents);
        for call in &open.calls[open.returned..] {
            let result = ToolResult::new(call, CallStatus::Ok, "[The result goes to your parent.]");
            conversation.messages.push(Message::Tool(Arc::new(result)));
        }
        // Reasoning is bound to the prompt and the tools that it was made under.
        conversation.drop_reasoning();
        conversation
    }

    fn replay<'a>(&mut self, steps: &'a [Step]) -> LastReply<'a> {
        let mut last = LastReply::default();
        for step in steps {
            self.apply(step);
            match step {
                Step::Replied(reply) => {
                    self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
                    last = LastReply { calls: &reply.calls, ..LastReply::default() };
                }
                Step::Calling { position } => last.begun = position + 1,
                Step::Returned { .. } => last.returned += 1,
                _ => {}
            }
        }
        last
    }

    /// Goes on from `history`. A call that an earlier attempt left open is closed, never run again.
    pub fn resume(self, history: &[Step]) -> Self {
        let mut conversation = self;
        let LastReply { calls, begun, returned } = conversation.replay(history);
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

    /// Drops all images and reasoning, and says whether there were any.
    pub fn strip(&mut self) -> bool {
        let has_any = self.messages.iter().any(|message| match message {
            Message::Assistant(reply) => reply.native.is_some(),
            Message::Tool(result) => !result.images.is_empty(),
            _ => false,
        });
        if has_any {
            self.push(Step::Stripped);
        }
        has_any
    }

    fn push(&mut self, step: Step) {
        self.apply(&step);
        self.unrecorded.push(step);
    }

    fn apply(&mut self, step: &Step) {
        self.messages.extend(step.message());
        if matches!(step, Step::Stripped) {
            self.drop_reasoning();
            self.drop_images();
            self.memo = Memo::default();
        }
    }

    fn drop_reasoning(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant(reply) = message
                && reply.native.is_some()
            {
                Arc::make_mut(reply).native = None;
            }
        }
    }

    fn drop_images(&mut self) {
        for message in &mut self.messages {
            if let Message::Tool(result) = message
                && !result.images.is_empty()
            {
                let result = Arc::make_mut(result);
                result.images.clear();
                result
                    .output
                    .push_str("\n[The image was dropped: the provider refused a request.]");
            }
        }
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

        let resumed = Conversation::default().resume(&first.take_unrecorded());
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
