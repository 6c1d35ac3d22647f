//! Small parts that every protocol has.

use std::borrow::Cow;

use posse_core::{Arguments, Image, Message, ToolCall, ToolResult};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::failure::Failure;
use crate::remote::Remote;

/// OpenAI's limit on a tool's name, which is the lowest.
const MAX_NAME: usize = 64;
/// Far beyond any model's output limit: they only end a stream that would never end.
const MAX_REPLY: usize = 64 << 20;
const MAX_PARTS: usize = 16_384;
const LIMIT_FIELDS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"];

/// serde does not borrow a `Cow` that is directly inside an `Option`.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub(crate) fn or_empty<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

pub(crate) fn check_size(written: usize, parts: usize) -> Result<(), Failure> {
    if written > MAX_REPLY || parts > MAX_PARTS {
        return Err(Failure::TooLarge("a reply of over 64 MiB or 16,384 calls"));
    }
    Ok(())
}

/// A model may call a tool by a name that its own server refuses to be sent back.
pub(crate) fn valid_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "unnamed".into(),
        _ if is_plain(name) => name.into(),
        _ => name.chars().take(MAX_NAME).map(|c| if is_allowed(c) { c } else { '_' }).collect(),
    }
}

pub(crate) fn is_plain(name: &str) -> bool {
    name.len() <= MAX_NAME && name.chars().all(is_allowed)
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Gives stand-ins for the call ids that a server would refuse, such as another provider's.
#[derive(Default)]
pub(crate) struct CallIds {
    calls: usize,
    renamed: Vec<(String, String)>,
}

impl CallIds {
    /// The id to send for a call whose own is `accepted`, or not.
    pub fn of_call(&mut self, id: &str, accepted: bool) -> String {
        self.calls += 1;
        if accepted {
            return id.to_owned();
        }
        let stand_in = format!("p{:08}", self.calls);
        self.renamed.push((id.to_owned(), stand_in.clone()));
        stand_in
    }

    /// For a server that takes the ids that are also valid names.
    pub fn of_plain_call(&mut self, id: &str) -> String {
        self.of_call(id, is_plain(id))
    }

    pub fn of_result(&mut self, id: &str) -> String {
        match self.renamed.iter().position(|(own, _)| own == id) {
            Some(position) => self.renamed.remove(position).1,
            None => id.to_owned(),
        }
    }
}

/// A call that the output limit cut off before its arguments, whose absence then is no `{}`.
pub(crate) fn cut_off(id: String, name: String) -> ToolCall {
    let mut call = ToolCall::new(id, name, "");
    call.arguments = Arguments::Malformed("the reply ended before them".to_owned());
    call
}

/// The images of `result` that the model can be shown.
pub(crate) fn images<'a>(result: &'a ToolResult, remote: &Remote) -> &'a [Image] {
    if remote.info.takes_images { &result.images } else { &[] }
}

pub(crate) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Holds the user's own output limit, from `samplingParams`, to what the request may spend.
pub(crate) fn cap_output(mut fields: Map<String, Value>, cap: Option<u64>) -> Map<String, Value> {
    let Some(cap) = cap else { return fields };
    for name in LIMIT_FIELDS {
        if let Some(limit) = fields.get_mut(name) {
            *limit = limit.as_u64().map_or(cap, |limit| limit.min(cap)).into();
        }
    }
    fields
}

/// The output limit that `fields` name.
pub(crate) fn output_limit(fields: &Map<String, Value>) -> Option<u64> {
    LIMIT_FIELDS.iter().find_map(|name| fields.get(*name)?.as_u64())
}

/// Servers refuse a text that is blank.
pub(crate) fn never_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

/// The messages that later requests will hold too, and the text of a last one that they will not.
pub(crate) fn split_notice(
    messages: &[Message],
    last_is_temporary: bool,
) -> (&[Message], Option<&str>) {
    match messages {
        [Message::User(_), .., Message::User(notice)] if last_is_temporary => {
            (&messages[..messages.len() - 1], Some(notice))
        }
        _ => (messages, None),
    }
}
