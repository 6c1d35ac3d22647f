//! Reading a reply from its bytes alone, which lets a fuzzer do without a server.

use posse_core::{Progress, Reply};

use crate::endpoint::{Decoder, as_text};
use crate::file::Compat;
use crate::sse::Events;
use crate::{chat, messages, responses};

/// What each protocol makes of a stream that comes in these `chunks`: Chat Completions, Messages
/// and Responses. `None` is a failed attempt.
pub fn read_recorded(chunks: &[&[u8]], progress: &dyn Progress) -> [Option<Reply>; 3] {
    let compat = Compat::default();
    [
        feed(chat::stream::ReplyDecoder::new(&compat, progress), chunks)
            .map(|read| read.into_reply()),
        feed(messages::stream::ReplyDecoder::new(progress), chunks).map(|read| read.into_reply()),
        feed(responses::stream::ReplyDecoder::new(None, progress), chunks)
            .map(|read| read.into_reply()),
    ]
}

fn feed<D: Decoder>(mut decoder: D, chunks: &[&[u8]]) -> Option<D> {
    let mut events = Events::default();
    for chunk in chunks {
        if events.feed(chunk, &mut |data| decoder.event(as_text(data)?)).ok()?.is_break() {
            break;
        }
    }
    decoder.is_finished().then_some(decoder)
}
