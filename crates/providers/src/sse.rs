//! Parses server-sent events, however their bytes are split into chunks.

use std::ops::ControlFlow;

use crate::failure::Failure;

pub(crate) const MAX_EVENT: usize = 16 << 20;
const MAX_STRAY: usize = 64 << 10;

/// Whether to read on after an event.
pub(crate) type Flow = Result<ControlFlow<()>, Failure>;

/// Passes the data of each event to a callback. Event names are dropped, because every protocol
/// repeats them in the data.
#[derive(Default)]
pub(crate) struct EventParser {
    /// The start of a line whose end is still to come.
    line: Vec<u8>,
    /// The data of the event that is being read.
    data: Vec<u8>,
    /// Whether the last byte was a carriage return, which a line feed may follow.
    after_return: bool,
    has_new_comment: bool,
    /// The lines that belong to no event, such as a web page or a bare error.
    pub stray: Vec<u8>,
}

impl EventParser {
    /// Reads the next chunk, and calls `each` for every event that the chunk completes.
    pub fn feed(&mut self, mut bytes: &[u8], each: &mut impl FnMut(&[u8]) -> Flow) -> Flow {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let ends_crlf = self.after_return && bytes[0] == b'\n';
            self.after_return = bytes[end] == b'\r';
            if !ends_crlf && self.end_line(&bytes[..end], each)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            bytes = &bytes[end + 1..];
        }
        self.after_return &= bytes.is_empty();
        self.check_room(bytes)?;
        self.line.extend_from_slice(bytes);
        Ok(ControlFlow::Continue(()))
    }

    /// Passes on a last event that lacks its blank line.
    pub fn finish(&mut self, each: &mut impl FnMut(&[u8]) -> Flow) -> Flow {
        self.feed(b"\r\r", each)
    }

    /// Whether a comment has come since the last call. Servers send comments as keep-alives.
    pub fn take_comment(&mut self) -> bool {
        std::mem::take(&mut self.has_new_comment)
    }

    /// Whether an event has begun and not ended.
    pub fn is_mid_event(&self) -> bool {
        !self.data.is_empty() || self.line.starts_with(b"data:")
    }

    fn check_room(&self, more: &[u8]) -> Result<(), Failure> {
        let size = self.data.len() + self.line.len() + more.len();
        if size > MAX_EVENT { Err(Failure::TooLarge("an event of over 16 MiB")) } else { Ok(()) }
    }

    fn end_line(&mut self, rest: &[u8], each: &mut impl FnMut(&[u8]) -> Flow) -> Flow {
        self.check_room(rest)?;
        let line = if self.line.is_empty() {
            rest
        } else {
            self.line.extend_from_slice(rest);
            &self.line
        };
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);

        let mut flow = ControlFlow::Continue(());
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if line.is_empty() {
            let data = self.data.trim_ascii();
            if !data.is_empty() {
                flow = each(data)?;
            }
            self.data.clear();
        } else if line.starts_with(b":") {
            self.has_new_comment = true;
        } else if !["event:", "id:", "retry:"].iter().any(|f| line.starts_with(f.as_bytes())) {
            let room = MAX_STRAY - self.stray.len();
            self.stray.extend(line.iter().chain(b"\n").take(room));
        }
        self.line.clear();
        Ok(flow)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_survive_any_line_ending_and_split(ending in "\n|\r|\r\n", size in 1..40_usize) {
            let stream = "\u{feff}data: é\n\n: ping\n\nevent: e\nid: 1\ndata:a\ndata:b\n\n\n\
                          data:\n\n<p>\ndata: last";
            let mut found = Vec::new();
            let mut each = |data: &[u8]| {
                found.push(String::from_utf8(data.to_vec()).unwrap());
                Ok(ControlFlow::Continue(()))
            };
            let mut events = EventParser::default();
            for piece in stream.replace('\n', &ending).as_bytes().chunks(size) {
                prop_assert!(events.feed(piece, &mut each).is_ok());
            }
            prop_assert!(events.finish(&mut each).is_ok());
            prop_assert_eq!(found, ["é", "a\nb", "last"]);
            prop_assert_eq!(events.stray, b"<p>\n");
        }
    }
}
