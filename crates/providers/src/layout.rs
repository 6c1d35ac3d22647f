//! The order of a reply's reasoning, text and calls.
//!
//! The Messages and Responses protocols want a reply back in the order in which it came, so they
//! keep that order in `Reply::native`. The text and the calls are in the reply itself.

use posse_core::{Reply, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::remote::Remote;

/// Fields that came with a text or a call, and go back with it.
pub(crate) type Labels = Map<String, Value>;

/// The parts of a reply in their order, as stored in `Reply::native`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Reasoning(Value),
    /// The next part of the reply's text, with its length in bytes.
    Text(usize, Labels),
    /// The reply's next call.
    Call(Labels),
}

/// A part of a reply, ready to be sent back.
pub(crate) enum Piece<'a> {
    Reasoning(Value),
    Text(&'a str, Labels),
    Call(&'a ToolCall, Labels),
}

impl Layout {
    /// The value to store in `Reply::native`. `None` if the layout adds nothing to the reply.
    pub fn into_value(self) -> Option<Value> {
        let is_plain = |part: &Part| match part {
            Part::Reasoning(_) => false,
            Part::Text(_, labels) | Part::Call(labels) => labels.is_empty(),
        };
        if self.parts.iter().all(is_plain) { None } else { serde_json::to_value(self).ok() }
    }

    /// Fills the parts with the text and the calls of `reply`. `None` if they do not fit the
    /// layout.
    fn fill(self, reply: &Reply) -> Option<Vec<Piece<'_>>> {
        let mut text = reply.text.as_str();
        let mut calls = reply.calls.iter();
        let mut pieces = Vec::new();
        for part in self.parts {
            pieces.push(match part {
                Part::Reasoning(block) => Piece::Reasoning(block),
                Part::Call(labels) => Piece::Call(calls.next()?, labels),
                Part::Text(length, labels) => {
                    let (piece, rest) = text.split_at_checked(length)?;
                    text = rest;
                    Piece::Text(piece, labels)
                }
            });
        }
        (text.is_empty() && calls.next().is_none()).then_some(pieces)
    }
}

/// The pieces of `reply` to send back. Blank text, and reasoning at the very end, are left out
/// because servers refuse them.
pub(crate) fn pieces<'a>(reply: &'a Reply, remote: &Remote) -> Vec<Piece<'a>> {
    let kept = remote.native_to_replay::<Layout>(reply);
    let mut pieces = kept.and_then(|layout| layout.fill(reply)).unwrap_or_else(|| {
        let calls = reply.calls.iter().map(|call| Piece::Call(call, Labels::new()));
        std::iter::once(Piece::Text(&reply.text, Labels::new())).chain(calls).collect()
    });
    pieces.retain(|piece| !matches!(piece, Piece::Text(text, _) if text.trim().is_empty()));
    while let Some(Piece::Reasoning(_)) = pieces.last() {
        pieces.pop();
    }
    pieces
}

/// Replaces the text of `reply` with `answer`. All of `answer` goes where the first text was.
pub(crate) fn replace_text(reply: &mut Reply, answer: String) {
    if let Some(mut layout) = reply.native.take().and_then(|kept| Layout::deserialize(kept).ok()) {
        let mut unplaced = answer.len();
        for part in &mut layout.parts {
            if let Part::Text(length, _) = part {
                *length = std::mem::take(&mut unplaced);
            }
        }
        reply.native = layout.into_value();
    }
    reply.text = answer;
}
