//! Estimates the size of a request without a tokenizer.

use std::io;

use posse_core::{Arguments, Message, ToolSpec, Usage};

use crate::Toolbox;

/// Code and JSON have about this many bytes in a token. Prose has more.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;
/// An allowance for the syntax that a protocol puts around one message, call or tool.
const WRAPPING: u64 = 24;
/// An allowance for the text that a provider adds to a request, such as its instructions on tools,
/// and for a notice that posse adds late.
pub(crate) const OVERHEAD: u64 = 1000;
/// No provider that scales images is known to charge more for one of 2,000 pixels a side.
const IMAGE_TOKENS: u64 = 6000;

/// A bound on the tokens of `message`: one a byte, and an allowance for each image.
pub(crate) fn of_message(message: &Message) -> u64 {
    WRAPPING
        + match message {
            Message::User(text) => text.len() as u64,
            Message::Images(images) => IMAGE_TOKENS * images.len() as u64,
            Message::Tool(result) => {
                (result.output.len() + result.call_id.len()) as u64
                    + IMAGE_TOKENS * result.images.len() as u64
            }
            Message::Assistant(reply) => {
                let calls = reply.calls.iter().map(|call| {
                    let arguments = match &call.arguments {
                        Arguments::Parsed(fields) => {
                            of_json(|counter| serde_json::to_writer(counter, fields))
                        }
                        Arguments::Malformed(_) => 0,
                    };
                    WRAPPING + (call.id.len() + call.name.len()) as u64 + arguments
                });
                // Reasoning may be sent back as a short handle, and be billed as what it stands for.
                let reasoning = reply.native.as_ref().map_or(0, |native| {
                    of_json(|counter| serde_json::to_writer(counter, native))
                        .max(reply.usage.output_tokens)
                });
                reply.text.len() as u64 + calls.sum::<u64>() + reasoning
            }
            _ => 0,
        }
}

pub(crate) fn of_messages(messages: &[Message]) -> u64 {
    messages.iter().map(of_message).sum()
}

/// A bound on the tokens of the preamble, which is the system prompt and the tools' descriptions.
pub(crate) fn of_preamble(system: &str, tools: &Toolbox) -> u64 {
    system.len() as u64 + tools.size()
}

pub(crate) fn of_tool(tool: &ToolSpec) -> u64 {
    let parameters = of_json(|counter| serde_json::to_writer(counter, &tool.parameters));
    WRAPPING + (tool.name.len() + tool.description.len()) as u64 + parameters
}

fn of_json(write: impl FnOnce(&mut Counter) -> serde_json::Result<()>) -> u64 {
    let mut counter = Counter(0);
    let _ = write(&mut counter);
    counter.0
}

struct Counter(u64);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Tracks the input tokens of a conversation's next request. It starts from the provider's last
/// report, and adds the size of what came later.
#[derive(Default)]
pub(crate) struct TokenCounter {
    /// The input tokens of the last request for which the provider reported them.
    reported: u64,
    /// Whether that request read from the provider's cache.
    uses_cache: bool,
    /// A bound on the tokens that were added after that report.
    unreported: u64,
    /// A bound on the tokens that the report probably includes, but may not.
    uncertain: u64,
}

impl TokenCounter {
    pub fn add(&mut self, size: u64) {
        self.unreported += size;
    }

    pub fn add_uncertain(&mut self, size: u64) {
        self.uncertain += size;
    }

    pub fn report(&mut self, usage: &Usage) {
        if usage.input_tokens > 0 {
            let uses_cache = usage.cached_tokens > 0;
            *self = Self { reported: usage.input_tokens, uses_cache, ..Self::default() };
        }
    }

    /// The part of the estimate that will probably be read from the cache.
    pub fn cached(&self) -> u64 {
        if self.uses_cache { self.reported } else { 0 }
    }

    /// The most input tokens that the next request can be billed for.
    pub fn bound(&self) -> u64 {
        self.reported.saturating_add(self.unreported + self.uncertain + OVERHEAD)
    }

    /// The likely number of input tokens in the next request.
    pub fn estimate(&self) -> u64 {
        self.reported.saturating_add(self.unreported / BYTES_PER_TOKEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_counts_as_uncached_once_the_cache_is_read() {
        let (mut token_counter, mut usage) = (TokenCounter::default(), Usage::new(60_000, 10));
        for (cached_tokens, uncached) in [(0, 60_500), (40_000, 500)] {
            usage.cached_tokens = cached_tokens;
            token_counter.report(&usage);
            token_counter.add(500 * BYTES_PER_TOKEN);
            assert_eq!(token_counter.estimate() - token_counter.cached(), uncached);
        }
    }
}
