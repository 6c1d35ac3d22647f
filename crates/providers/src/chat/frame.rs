//! Reading an event that differs from the last one only in its text.
//!
//! Most servers repeat the same JSON around each word of a reply. Comparing those bytes is several
//! times as fast as parsing them again.

use std::borrow::Cow;

use crate::wire::BorrowedText;

/// What stands before and after the quoted text, in an event that has nothing but text.
#[derive(Default)]
pub(super) struct Frame {
    before: String,
    after: String,
}

impl Frame {
    /// Takes the frame of `event`. The parser must have borrowed `text` from that event.
    pub fn learn(&mut self, event: &str, text: &str) {
        let start = text.as_ptr().addr() - event.as_ptr().addr();
        event[..start - 1].clone_into(&mut self.before);
        event[start + text.len() + 1..].clone_into(&mut self.after);
    }

    /// The text of `event`, if that is this frame around one JSON string.
    pub fn text_of<'a>(&self, event: &'a str) -> Option<Cow<'a, str>> {
        if self.before.is_empty() {
            return None;
        }
        let quoted = event.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        serde_json::from_str::<BorrowedText<'_>>(quoted).ok().map(|text| text.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_string_fits_into_a_frame() {
        let mut frame = Frame::default();
        assert_eq!(frame.text_of(r#""bare""#), None);
        let event = r#"{"content":"first","end":null}"#;
        frame.learn(event, &event[12..17]);
        for (event, text) in [
            (r#"{"content":"a\n\"é","end":null}"#, Some("a\n\"é")),
            (r#"{"content":"","end":null}"#, Some("")),
            (r#"{"content":"a","refusal":"b","end":null}"#, None),
            (r#"{"content":null,"end":null}"#, None),
            (r#"{"content":"a\","end":null}"#, None),
            (r#"{"content":"a","end":"stop"}"#, None),
        ] {
            assert_eq!(frame.text_of(event).as_deref(), text, "{event}");
        }
    }
}
