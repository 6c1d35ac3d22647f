//! A request body that grows with its conversation, so that each message is written once.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use serde::Serialize;
use serde_json::{Map, Value};

/// The body of a conversation's last request. The messages are near its end, so the next request
/// only cuts off the options and appends. The buffer is lent to the HTTP client, and is copied
/// only if the client still has it by then.
#[derive(Clone)]
pub(crate) struct Body {
    /// The tools and the system prompt, which the clones of a body share.
    start: Bytes,
    /// All that follows the start. It is never empty, as [`append`] looks at its last byte.
    buffer: Bytes,
    /// The offset in the buffer at which the last message ends.
    end: usize,
}

impl Body {
    /// Starts a body with `fields`, followed by an open list whose name is `messages`.
    pub fn new(fields: &impl Serialize, messages: &str) -> Self {
        let mut out = Vec::new();
        write(&mut out, fields);
        // Remove the closing brace, so that more fields can follow.
        out.pop();
        out.extend_from_slice(format!(r#","{messages}":["#).as_bytes());
        Self::starting_with(out)
    }

    /// Adds a message that every clone of this body has too.
    pub fn with_shared_message(mut self, message: &impl Serialize) -> Self {
        let mut out = self.start.to_vec();
        out.extend(self.take());
        append(&mut out, message);
        Self::starting_with(out)
    }

    fn starting_with(mut start: Vec<u8>) -> Self {
        let last_byte = start.split_off(start.len() - 1);
        Self { start: start.into(), end: last_byte.len(), buffer: last_byte.into() }
    }

    pub fn size(&self) -> usize {
        self.start.len() + self.end
    }

    /// The buffer up to the end of the last message, to be given back through [`Body::keep`].
    pub fn take(&mut self) -> Vec<u8> {
        let mut out = Vec::from(std::mem::take(&mut self.buffer));
        out.truncate(self.end);
        out
    }

    /// Stores the bytes from [`Body::take`], with the messages that the caller has appended.
    pub fn keep(&mut self, out: Vec<u8>) {
        self.end = out.len();
        self.buffer = out.into();
    }

    /// The whole request. `closing` ends the messages, and `options` are its last fields. Neither
    /// is kept for the next request.
    pub fn finish(&mut self, closing: &[u8], options: &Map<String, Value>) -> Payload {
        let mut out = self.take();
        out.extend_from_slice(closing);
        for (name, value) in options {
            out.push(b',');
            write(&mut out, name);
            out.push(b':');
            write(&mut out, value);
        }
        out.push(b'}');
        // A list doubles as it grows, and hundreds of agents each keep one.
        if out.capacity() > out.len() + out.len() / 4 {
            out.shrink_to(out.len() + out.len() / 8);
        }
        self.buffer = out.into();
        Payload([self.start.clone(), self.buffer.clone()])
    }
}

/// A finished body, in the pieces that are still to be sent. Its length is known, because some
/// servers refuse a chunked request.
pub(crate) struct Payload([Bytes; 2]);

impl http_body::Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = self.0.iter_mut().find(|piece| !piece.is_empty());
        Poll::Ready(next.map(|piece| Ok(Frame::data(std::mem::take(piece)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.iter().all(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}

/// Adds `item` to the list that is open at the end of `out`.
pub(crate) fn append(out: &mut Vec<u8>, item: &impl Serialize) {
    if out.last() != Some(&b'[') {
        out.push(b',');
    }
    write(out, item);
}

fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("all keys are strings, and memory takes any write");
}
