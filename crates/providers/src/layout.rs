//! Messages and Responses want a reply back as it came: reasoning, text and calls in their order.
//! That order is what they keep in `Reply::native`. The text and the calls are in the reply itself.

use posse_core::{Reply, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::remote::Remote;

/// Fields that came with a text or a call, and go back with it.
pub(crate) type Labels = Map<String, Value>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Reasoning(Value),
    /// The next so many bytes of the reply's text.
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
    /// `None` if the reply says as much by itself.
    pub fn into_value(self) -> Option<Value> {
        let is_plain = |part: &Part| match part {
            Part::Reasoning(_) => false,
            Part::Text(_, labels) | Part::Call(labels) => labels.is_empty(),
        };
        if self.parts.iter().all(is_plain) { None } else { serde_json::to_value(self).ok() }
    }

    /// `None` if the layout is not that of `reply`.
    fn fill(self, reply: &Reply) -> Option<Vec<Piece<'_>>> {
        let (mut text, mut calls) = (reply.text.as_str(), reply.calls.iter());
        let fill = |part| match part {
            Part::Reasoning(block) => Some(Piece::Reasoning(block)),
            Part::Call(labels) => Some(Piece::Call(calls.next()?, labels)),
            Part::Text(length, labels) => {
                let piece;
                (piece, text) = text.split_at_checked(length)?;
                Some(Piece::Text(piece, labels))
            }
        };
        let pieces = self.parts.into_iter().map(fill).collect::<Option<_>>()?;
        (text.is_empty() && calls.next().is_none()).then_some(pieces)
    }
}

/// What to send back of `reply`. Servers refuse blank text, and reasoning that leads to nothing.
pub(crate) fn pieces<'a>(reply: &'a Reply, remote: &Remote) -> Vec<Piece<'a>> {
    let kept = remote.replayed(reply).and_then(|native| Layout::deserialize(native).ok());
    let mut pieces = kept.and_then(|layout| layout.fill(reply)).unwrap_or_else(|| {
        let calls = reply.calls.iter().map(|call| Piece::Call(call, Labels::new()));
        std::iter::once(Piece::Text(&reply.text, Labels::new())).chain(calls).collect()
    });
    pieces.retain(|piece| !matches!(piece, Piece::Text(text, _) if text.trim().is_empty()));
    while pieces.pop_if(|last| matches!(last, Piece::Reasoning(_))).is_some() {}
    pieces
}

/// Gives `reply` the text `answer`, all of it in the place of its first text.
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
