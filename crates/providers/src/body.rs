//! A request body that grows with its conversation, so that each message is written once.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

/// The body of a conversation's last request. The messages are near its end, so the next request
/// only cuts off the options and appends. The buffer is lent to the HTTP client, and is copied
/// only if the client still has it by then.
#[derive(Clone)]
pub(crate) struct Body {
    buffer: Bytes,
    /// The offset at which the last message ends.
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
        Self { end: out.len(), buffer: out.into() }
    }

    pub fn size(&self) -> usize {
        self.end
    }

    /// The bytes up to the end of the last message, to be given back through [`Body::keep`].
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
    pub fn finish(&mut self, closing: &[u8], options: &Map<String, Value>) -> Bytes {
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
        self.buffer.clone()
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
