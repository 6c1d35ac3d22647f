//! Reads a reply from its bytes alone, so that a fuzzer needs no server.

use posse_core::{Progress, Reply, ToolSpec};
use serde_json::Value;

use crate::decoder::{Decoder, usable_reply};
use crate::endpoint::event_text;
use crate::file::Compat;
use crate::sse::EventParser;
use crate::{chat, messages, responses};

/// What each protocol makes of a stream that comes in these `chunks`: Chat Completions, Messages
/// and Responses. `None` is a failed attempt.
pub fn read_recorded(chunks: &[&[u8]], progress: &dyn Progress) -> [Option<Reply>; 3] {
    let compat = Compat::default();
    [
        feed(chat::stream::ReplyDecoder::new(&compat, progress), chunks),
        feed(messages::stream::ReplyDecoder::new(progress), chunks),
        feed(responses::stream::ReplyDecoder::new(None, progress), chunks),
    ]
}

fn feed(mut decoder: impl Decoder, chunks: &[&[u8]]) -> Option<Reply> {
    let mut events = EventParser::default();
    for chunk in chunks {
        if events.feed(chunk, &mut |data| decoder.event(event_text(data)?)).ok()?.is_break() {
            break;
        }
    }
    if !decoder.is_finished() {
        return None;
    }
    // A call in the text is looked for only where there is a tool to call.
    let tools = [ToolSpec::new("read", "", Value::Null)];
    usable_reply(decoder, &tools).ok()
}
