//! Assembles tool calls from their streamed fragments, which each server labels in its own way.

use posse_core::{StopReason, ToolCall};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::wire::truncated_call;

/// One delta of a call. A text that the server left out is empty.
pub(super) struct Fragment<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    pub extra_content: Option<Value>,
}

/// A call whose fragments are still arriving.
#[derive(Default)]
struct PartialCall {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
    /// The name was repeated after the arguments were complete, so more arguments start a new call.
    named_again: bool,
}

/// The calls of one reply.
#[derive(Default)]
pub(super) struct Calls(Vec<PartialCall>);

impl Calls {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds `fragment` to the call that it continues, or starts a new call with it.
    pub fn add(&mut self, fragment: Fragment<'_>) {
        let Fragment { index, id, name, arguments, .. } = fragment;
        if [id, name, arguments] == [""; 3] && fragment.extra_content.is_none() {
            return;
        }
        let continued = |partial: &PartialCall| {
            let same_index = index.is_none() || partial.index.is_none() || partial.index == index;
            same_index && (id.is_empty() || partial.id.is_empty() || partial.id == id)
        };
        let mut position = self.0.iter().rposition(continued).unwrap_or(self.0.len());
        let mut name = name.to_owned();
        if let Some(partial) = self.0.get_mut(position)
            && partial.is_followed_by(&fragment)
        {
            if name.is_empty() {
                name.clone_from(&partial.name);
            }
            position = self.0.len();
        }
        if position == self.0.len() {
            self.0.push(PartialCall { index, ..PartialCall::default() });
        }

        let partial = &mut self.0[position];
        if partial.id.is_empty() {
            partial.id.push_str(id);
        }
        if partial.name.is_empty() {
            partial.name = name;
        }
        partial.arguments.push_str(arguments);
        if fragment.extra_content.is_some() {
            partial.extra_content = fragment.extra_content;
        }
    }

    /// The calls, and the `extra_content` of each.
    pub fn finish(self, stop: StopReason) -> (Vec<ToolCall>, Vec<Option<Value>>) {
        let count = self.0.len();
        let finish = |(position, partial): (usize, PartialCall)| {
            let is_last = stop == StopReason::Length && position + 1 == count;
            let call = match partial.arguments.trim() {
                "" if is_last => truncated_call(partial.id, partial.name),
                arguments => ToolCall::new(partial.id, partial.name, arguments),
            };
            (call, partial.extra_content)
        };
        self.0.into_iter().enumerate().map(finish).unzip()
    }
}

impl PartialCall {
    /// Whether `fragment` starts another call, though neither its index nor its id says so.
    fn is_followed_by(&mut self, fragment: &Fragment<'_>) -> bool {
        if !fragment.name.is_empty() && !self.name.is_empty() {
            if fragment.name != self.name {
                return true;
            }
            // Some servers repeat the id and the name in every fragment of one call.
            let same_id = !fragment.id.is_empty() && fragment.id == self.id;
            if !same_id && self.has_complete_arguments() {
                self.named_again = true;
            }
        }
        self.named_again && !fragment.arguments.trim().is_empty()
    }

    fn has_complete_arguments(&self) -> bool {
        let text = self.arguments.trim_end();
        text.ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
    }
}
