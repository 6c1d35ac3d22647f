//! Helping a provider to find the start of a request in its cache.

use std::hash::{DefaultHasher, Hash, Hasher};

use posse_core::{Message, ToolSpec};

const MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;

/// A key that sends requests with the same tools and system prompt to the same machine.
pub(crate) fn routing_key(system: &str, tools: &[ToolSpec]) -> String {
    let mut hasher = DefaultHasher::new();
    system.hash(&mut hasher);
    for tool in tools {
        (&tool.name, &tool.description, &tool.parameters).hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

/// The two cache marks that move through a body: where the last request ended, and where this one
/// does. A mark looks back only 20 blocks, so the newer alone would miss after ten calls.
#[derive(Default)]
pub(crate) struct Marks {
    /// Offsets in the body without its marks, each just inside the end of a block.
    places: Vec<usize>,
}

impl Marks {
    /// Takes the marks out of `body`, so that more can be written to it.
    pub fn remove_from(&self, body: &mut Vec<u8>) {
        for &at in &self.places {
            body.drain(at..at + MARK.len());
        }
    }

    /// Makes `place` the newer mark, if there is such a place.
    pub fn advance(&mut self, place: Option<usize>) {
        if place.is_some() && place != self.places.last().copied() {
            self.places.drain(..self.places.len().saturating_sub(1));
            self.places.extend(place);
        }
    }

    pub fn insert_into(&self, body: &mut Vec<u8>) {
        for &at in self.places.iter().rev() {
            body.splice(at..at, MARK.iter().copied());
        }
    }
}

/// The position of the last reply, before which the last request ended.
pub(crate) fn last_reply(messages: &[Message]) -> Option<usize> {
    messages.iter().rposition(|message| matches!(message, Message::Assistant(_)))
}
