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

/// The two cache marks that move through a body. One is where the last request ended, and the other
/// is where this request ends.
///
/// The provider looks back only 20 blocks from a mark, so the newer mark alone would miss the cache
/// after ten calls.
#[derive(Clone, Default)]
pub(crate) struct CacheMarks {
    /// Offsets in the body without its marks, each just inside the end of a block.
    places: Vec<usize>,
}

impl CacheMarks {
    /// Takes the marks out of `body`, so that more can be written to it.
    pub fn remove_from(&self, body: &mut Vec<u8>) {
        for &at in &self.places {
            body.drain(at..at + MARK.len());
        }
    }

    /// Makes `place` the newer mark, and keeps the previous mark as the older one.
    pub fn advance(&mut self, place: Option<usize>) {
        let Some(place) = place else { return };
        if self.places.last() != Some(&place) {
            self.places.drain(..self.places.len().saturating_sub(1));
            self.places.push(place);
        }
    }

    pub fn insert_into(&self, body: &mut Vec<u8>) {
        for &at in self.places.iter().rev() {
            body.splice(at..at, MARK.iter().copied());
        }
    }
}

/// The position of the last reply. The previous request ended just before that reply.
pub(crate) fn last_reply(messages: &[Message]) -> Option<usize> {
    messages.iter().rposition(|message| matches!(message, Message::Assistant(_)))
}
