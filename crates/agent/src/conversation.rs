//! An agent's messages, and the steps that the journal does not have yet.

use std::collections::HashSet;
use std::sync::Arc;

use posse_core::{CallStatus, InboxId, Memo, Message, Reply, Step, ToolResult};

use crate::size::{self, TokenCounter};

pub(crate) const INTERRUPTED: &str =
    "The call was interrupted, and its effect is unknown. Check before you repeat it.";

const IMAGE_DROPPED: &str = "[The image was dropped: the provider refused a request.]";
const KEPT_SCREENSHOTS: usize = 3;

fn has_screenshot(result: &ToolResult) -> bool {
    result.images.iter().any(|image| image.is_screenshot)
}

/// The messages that the model sees. A change is made as a [`Step`], which is applied at once and
/// kept until the task commits it to the journal.
#[derive(Default)]
pub(crate) struct Conversation {
    pub messages: Vec<Message>,
    /// The model's cache of the messages that it has already encoded.
    pub memo: Memo,
    pub token_counter: TokenCounter,
    /// The size of the system prompt and the tools.
    preamble: u64,
    unrecorded: Vec<Step>,
    call_ids: HashSet<String>,
    /// Whether the agent had recorded a step of its own before this attempt.
    has_history: bool,
}

/// How far the calls of a reply have come.
#[derive(Default)]
pub(crate) struct LastReply {
    pub reply: Arc<Reply>,
    /// How many of the calls may have taken effect.
    pub begun: usize,
    /// How many of the calls have a result.
    pub returned: usize,
}

impl LastReply {
    /// A reply none of whose calls has begun.
    pub fn new(reply: Arc<Reply>) -> Self {
        Self { reply, begun: 0, returned: 0 }
    }
}

impl Conversation {
    /// Builds the first messages of an agent that inherits its parent's steps.
    pub fn fork(parents: &[Step]) -> Self {
        let mut conversation = Self::default();
        let open = conversation.replay(parents);
        for call in &open.reply.calls[open.returned..] {
            let result = ToolResult::new(call, CallStatus::Ok, "[The result goes to your parent.]");
            conversation.messages.push(Message::Tool(Arc::new(result)));
        }
        // Reasoning is valid only with the prompt and the tools that it was made with.
        conversation.drop_reasoning();
        conversation
    }

    /// Adds the steps of an agent that has ended, whose work this agent goes on with.
    pub fn continue_from(&mut self, steps: &[Step]) {
        let open = self.replay(steps);
        for call in &open.reply.calls[open.returned..] {
            let result = ToolResult::new(call, CallStatus::Failed, INTERRUPTED);
            self.messages.push(Message::Tool(Arc::new(result)));
        }
        // The system prompt names the folder, which is another one for an isolated agent.
        self.drop_reasoning();
    }

    /// Whether the last message is a reply to this agent, and not to one that it follows.
    pub fn ends_with_own_reply(&self) -> bool {
        self.has_history && matches!(self.messages.last(), Some(Message::Assistant(_)))
    }

    fn replay(&mut self, steps: &[Step]) -> LastReply {
        let mut last = LastReply::default();
        for step in steps {
            self.apply(step);
            match step {
                Step::Replied(reply) => {
                    self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
                    last = LastReply::new(reply.clone());
                }
                Step::Calling { position } => last.begun = last.begun.max(position + 1),
                Step::Returned { .. } => last.returned += 1,
                _ => {}
            }
        }
        last
    }

    /// Replays `history`, to continue with `model` and a preamble of `preamble` bytes.
    pub fn resume(&mut self, history: &[Step], model: &str, preamble: u64) -> LastReply {
        self.preamble = preamble;
        self.has_history = !history.is_empty();
        self.recount_tokens();
        let last = self.replay(history);
        if last.reply.model != model {
            self.recount_tokens();
        } else {
            // The preamble may have changed since the provider last reported the input tokens.
            self.token_counter.add_uncertain(preamble);
        }
        last
    }

    /// Notes that the system prompt or the tools have changed, and now take `preamble` bytes.
    pub fn change_preamble(&mut self, preamble: u64) {
        self.preamble = preamble;
        self.memo = Memo::default();
        self.token_counter.add_uncertain(preamble);
    }

    /// Notes that another model takes over. Each model encodes and counts in its own way.
    pub fn change_model(&mut self) {
        self.memo = Memo::default();
        self.recount_tokens();
    }

    /// Gives a result to each call that an earlier task left open.
    pub fn close_calls(&mut self, last: &LastReply) {
        for (position, call) in last.reply.calls.iter().enumerate().skip(last.returned) {
            let output = if position < last.begun {
                INTERRUPTED
            } else {
                self.begin_call(position);
                "The call was interrupted before it ran."
            };
            self.add_result(ToolResult::new(call, CallStatus::Failed, output), Vec::new());
        }
    }

    fn recount_tokens(&mut self) {
        self.token_counter = TokenCounter::default();
        self.token_counter.add(self.preamble + size::of_messages(&self.messages));
    }

    /// Puts `summary` in the place of all but the last `kept` messages.
    pub fn compact(&mut self, summary: String, kept: usize) {
        let recent = size::of_messages(&self.messages[self.messages.len() - kept..]);
        let tokens_after = (self.preamble + summary.len() as u64 + recent) / size::BYTES_PER_TOKEN;
        let tokens_before = self.token_counter.estimate();
        self.push(Step::Compacted { summary: summary.into(), kept, tokens_before, tokens_after });
    }

    /// Adds a message with the user's role. `consumed` names the inbox items that it contains.
    pub fn add_user_message(&mut self, text: impl Into<Arc<str>>, consumed: Vec<InboxId>) {
        self.push(Step::Heard { text: text.into(), consumed });
    }

    /// Adds a reply, and replaces each call id that is missing or repeated. Providers send such
    /// ids, but refuse a history that has them.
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

    pub fn add_result(&mut self, result: ToolResult, consumed: Vec<InboxId>) {
        self.push(Step::Returned { result: Arc::new(result), consumed });
    }

    /// Drops all images and reasoning, and says whether there were any.
    pub fn strip(&mut self) -> bool {
        let has_any = self.messages.iter().any(|message| match message {
            Message::Assistant(reply) => reply.native.is_some(),
            Message::Tool(result) => !result.images.is_empty(),
            Message::Images(_) => true,
            _ => false,
        });
        if has_any {
            self.push(Step::Stripped);
        }
        has_any
    }

    /// Drops all reasoning, and says whether there was any.
    pub fn strip_reasoning(&mut self) -> bool {
        let has_reasoning = |message: &Message| matches!(message, Message::Assistant(reply) if reply.native.is_some());
        let has_any = self.messages.iter().any(has_reasoning);
        if has_any {
            self.push(Step::ReasoningDropped);
        }
        has_any
    }

    /// Applies `step` to the messages, and keeps it for the next commit.
    pub fn push(&mut self, step: Step) {
        self.apply(&step);
        self.unrecorded.push(step);
    }

    fn apply(&mut self, step: &Step) {
        match step {
            Step::Replied(reply) => self.token_counter.report(&reply.usage),
            Step::Stripped => {
                self.drop_reasoning();
                self.drop_images();
                self.memo = Memo::default();
            }
            Step::ReasoningDropped => {
                self.drop_reasoning();
                self.memo = Memo::default();
            }
            Step::Compacted { summary, kept, .. } => {
                let older = self.messages.len().saturating_sub(*kept);
                self.messages.splice(..older, [Message::User(summary.clone())]);
                // Reasoning is valid only with all the messages that came before it.
                self.drop_reasoning();
                self.memo = Memo::default();
                self.recount_tokens();
            }
            _ => {}
        }
        if let Some(message) = step.message() {
            self.token_counter.add(size::of_message(&message));
            self.messages.push(message);
        }
        if matches!(step, Step::Returned { result, .. } if has_screenshot(result)) {
            self.drop_old_screenshot();
        }
    }

    fn drop_old_screenshot(&mut self) {
        let mut with_one = self.messages.iter_mut().rev().filter_map(|message| match message {
            Message::Tool(result) if has_screenshot(result) => Some(result),
            _ => None,
        });
        if let Some(result) = with_one.nth(KEPT_SCREENSHOTS).map(Arc::make_mut) {
            result.images.clear();
            result.output.push_str("\n[The screenshot was dropped for newer ones.]");
            self.drop_reasoning();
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

    /// The number of messages stays the same, because a compaction's step counts them.
    fn drop_images(&mut self) {
        for message in &mut self.messages {
            match message {
                Message::Tool(result) if !result.images.is_empty() => {
                    let result = Arc::make_mut(result);
                    result.images.clear();
                    result.output.push('\n');
                    result.output.push_str(IMAGE_DROPPED);
                }
                Message::Images(_) => *message = Message::User(IMAGE_DROPPED.into()),
                _ => {}
            }
        }
    }

    pub fn take_unrecorded(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.unrecorded)
    }

    /// The inbox items that are already in the conversation. The inbox keeps them until the next
    /// commit.
    pub fn consumed_unrecorded(&self) -> HashSet<InboxId> {
        self.unrecorded.iter().flat_map(Step::consumed).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use posse_core::{Image, ToolCall};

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
    fn a_users_pictures_count_and_are_stripped_also_in_a_replay() {
        let mut first = Conversation::default();
        first.add_user_message("Look.", Vec::new());
        let without = first.token_counter.bound();
        first.push(Step::Shown([Image::new("image/png", "AAAA")].into()));
        assert!(first.token_counter.bound() > without + 1000);
        assert!(first.strip());
        assert!(!first.strip());

        let mut resumed = Conversation::default();
        resumed.resume(&first.take_unrecorded(), "", 0);
        let expected = ["Look.", IMAGE_DROPPED].map(|text| Message::User(text.into()));
        assert_eq!(resumed.messages, expected);
    }

    #[test]
    fn every_call_left_open_gets_one_honest_result() {
        let mut first = Conversation::default();
        let calls = first.add_reply(reply(&["done", "begun", "waiting"]));
        first.begin_call(0);
        first.add_result(ToolResult::new(&calls.calls[0], CallStatus::Ok, "fine"), Vec::new());
        first.begin_call(1);

        let mut resumed = Conversation::default();
        let last = resumed.resume(&first.take_unrecorded(), "", 0);
        resumed.close_calls(&last);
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
