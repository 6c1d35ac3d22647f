//! What fills an agent's context window.

use std::collections::BTreeMap;

use posse_core::{Message, Step};

use crate::conversation::Conversation;
use crate::{Kit, size};

/// The size of an agent's next request.
pub struct ContextUse {
    /// The likely number of input tokens.
    pub tokens: u64,
    /// The parts of the request and their shares of those tokens, the largest first.
    pub parts: Vec<(String, u64)>,
}

impl ContextUse {
    /// Measures the request that an agent with `kit` would make after `history`.
    pub fn of(kit: &Kit, history: &[Step]) -> Self {
        let preamble = size::of_preamble(&kit.system, &kit.tools);
        let mut conversation = Conversation::default();
        conversation.resume(history, &kit.model.info().id, preamble);

        let system = kit.system.len() as u64;
        let mut sizes = BTreeMap::from([
            ("System prompt and instructions".to_owned(), system),
            ("Descriptions of tools".to_owned(), preamble - system),
        ]);
        for message in &conversation.messages {
            let part = match message {
                Message::Assistant(_) => "Replies and calls".to_owned(),
                Message::Tool(result) => format!("Results of {}", result.name),
                _ => "Prompts, attachments and agents' results".to_owned(),
            };
            *sizes.entry(part).or_default() += size::of_message(message);
        }
        // A provider counts only the whole, so each part gets its share by size.
        let tokens = conversation.token_counter.estimate();
        let whole: u64 = sizes.values().sum();
        let share =
            |(part, size): (String, u64)| (part, tokens.saturating_mul(size) / whole.max(1));
        let mut parts: Vec<_> = sizes.into_iter().map(share).collect();
        parts.sort_by_key(|(_, tokens)| std::cmp::Reverse(*tokens));
        Self { tokens, parts }
    }
}
