//! Putting calls together from their fragments, which servers label in every possible way.

use posse_core::{StopReason, ToolCall};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::wire::cut_off;

/// One delta of a call. A text that the server left out is empty.
pub(super) struct Fragment<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    pub extra_content: Option<Value>,
}

#[derive(Default)]
struct Draft {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
    /// Its name came again after its arguments were whole, so further ones start another call.
    named_again: bool,
}

#[derive(Default)]
pub(super) struct Calls(Vec<Draft>);

impl Calls {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, fragment: Fragment<'_>) {
        let Fragment { index, id, name, arguments, .. } = fragment;
        if [id, name, arguments] == [""; 3] && fragment.extra_content.is_none() {
            return;
        }
        let continued = |draft: &Draft| {
            let same_index = index.is_none() || draft.index.is_none() || draft.index == index;
            same_index && (id.is_empty() || draft.id.is_empty() || draft.id == id)
        };
        let mut position = self.0.iter().rposition(continued).unwrap_or(self.0.len());
        let mut name = name.to_owned();
        if let Some(draft) = self.0.get_mut(position)
            && draft.is_followed_by(&fragment)
        {
            if name.is_empty() {
                name.clone_from(&draft.name);
            }
            position = self.0.len();
        }
        if position == self.0.len() {
            self.0.push(Draft { index, ..Draft::default() });
        }

        let draft = &mut self.0[position];
        if draft.id.is_empty() {
            draft.id.push_str(id);
        }
        if draft.name.is_empty() {
            draft.name = name;
        }
        draft.arguments.push_str(arguments);
        draft.extra_content = fragment.extra_content.or(draft.extra_content.take());
    }

    /// The calls, and the `extra_content` of each.
    pub fn finish(self, stop: StopReason) -> (Vec<ToolCall>, Vec<Option<Value>>) {
        let count = self.0.len();
        let finish = |(position, draft): (usize, Draft)| {
            let is_last = stop == StopReason::Length && position + 1 == count;
            let call = match draft.arguments.trim() {
                "" if is_last => cut_off(draft.id, draft.name),
                arguments => ToolCall::new(draft.id, draft.name, arguments),
            };
            (call, draft.extra_content)
        };
        self.0.into_iter().enumerate().map(finish).unzip()
    }
}

impl Draft {
    /// Whether `fragment` starts another call, though neither its index nor its id says so.
    fn is_followed_by(&mut self, fragment: &Fragment<'_>) -> bool {
        if !fragment.name.is_empty() && !self.name.is_empty() {
            if fragment.name != self.name {
                return true;
            }
            // Some servers repeat the id and the name in every fragment of one call.
            let same_id = !fragment.id.is_empty() && fragment.id == self.id;
            self.named_again |= !same_id && self.is_whole();
        }
        self.named_again && !fragment.arguments.trim().is_empty()
    }

    fn is_whole(&self) -> bool {
        let text = self.arguments.trim_end();
        text.ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
    }
}
