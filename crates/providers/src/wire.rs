//! Small helpers that all protocols use.

use std::borrow::Cow;

use posse_core::{Arguments, Image, Message, ModelInfo, ToolCall, text};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::failure::Failure;

/// OpenAI's limit on a tool's name, which is the lowest.
const MAX_NAME: usize = 64;
/// This limit and the next are far beyond any model's output. They only stop a stream that would
/// never end.
const MAX_REPLY: usize = 64 << 20;
const MAX_PARTS: usize = 16_384;
/// The names that servers use for the output limit.
const LIMIT_FIELDS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"];

/// A string that borrows from its event. The wrapper is needed because serde does not borrow a
/// `Cow` that is directly inside an `Option`.
#[derive(Deserialize)]
pub(crate) struct BorrowedText<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub(crate) fn or_empty<'a>(text: &'a Option<BorrowedText<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

pub(crate) fn check_size(output_bytes: usize, parts: usize) -> Result<(), Failure> {
    if output_bytes > MAX_REPLY || parts > MAX_PARTS {
        return Err(Failure::TooLarge("a reply of over 64 MiB or 16,384 calls"));
    }
    Ok(())
}

/// Makes a tool's name valid. A model may call a tool by a name that its own server refuses in a
/// later request.
pub(crate) fn valid_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "unnamed".into(),
        _ if is_plain(name) => name.into(),
        _ => name.chars().take(MAX_NAME).map(|c| if is_allowed(c) { c } else { '_' }).collect(),
    }
}

/// Whether `name` is short enough, and has only characters that every server accepts.
pub(crate) fn is_plain(name: &str) -> bool {
    name.len() <= MAX_NAME && name.chars().all(is_allowed)
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Whether a call's id is sent as it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallId {
    Keep,
    Replace,
}

/// Replaces the call ids that a server would refuse, such as the ids of another provider.
#[derive(Clone, Default)]
pub(crate) struct CallIds {
    calls: usize,
    /// The original and the replacement id of each call whose result is still to be written.
    renamed: Vec<(String, String)>,
}

impl CallIds {
    /// The id to send for a call.
    pub fn of_call(&mut self, id: &str, choice: CallId) -> String {
        self.calls += 1;
        if choice == CallId::Keep {
            return id.to_owned();
        }
        let stand_in = format!("p{:08}", self.calls);
        self.renamed.push((id.to_owned(), stand_in.clone()));
        stand_in
    }

    /// Like [`CallIds::of_call`], for a server that accepts every id that [`is_plain`].
    pub fn of_plain_call(&mut self, id: &str) -> String {
        self.of_call(id, if is_plain(id) { CallId::Keep } else { CallId::Replace })
    }

    /// The id to send for a result, which is the id that was sent for its call.
    pub fn of_result(&mut self, id: &str) -> String {
        match self.renamed.iter().position(|(own, _)| own == id) {
            Some(position) => self.renamed.remove(position).1,
            None => id.to_owned(),
        }
    }
}

/// A call that the output limit cut off before its arguments. The arguments are marked as
/// malformed, so that they are not taken for `{}`.
pub(crate) fn truncated_call(id: String, name: String) -> ToolCall {
    let mut call = ToolCall::new(id, name, "");
    call.arguments = Arguments::Malformed("the reply ended before them".to_owned());
    call
}

/// The arguments of `call` as JSON text. Malformed ones are an empty object.
pub(crate) fn arguments_text(call: &ToolCall) -> String {
    match &call.arguments {
        Arguments::Parsed(fields) => serde_json::to_string(fields).expect("all keys are strings"),
        Arguments::Malformed(_) => "{}".to_owned(),
    }
}

pub(crate) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Lowers any output limit in `fields` to `cap`, so that a limit from the user's `samplingParams`
/// cannot exceed what the request may spend.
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

/// Replaces a blank text with a placeholder, because servers refuse blank text.
pub(crate) fn never_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

/// What the user says in one message.
pub(crate) struct UserContent<'a> {
    pub text: Cow<'a, str>,
    /// The pictures that follow the text.
    pub images: &'a [Image],
}

/// The content to write for the message at `position`, if that is the user's. The messages before
/// `written` went out with an earlier request.
///
/// A text is joined with the pictures that follow it, so those give `None` at their own position.
/// They stand alone only if their text was written without them.
pub(crate) fn user_content<'a>(
    messages: &'a [Message],
    written: usize,
    position: usize,
    model: &ModelInfo,
) -> Option<UserContent<'a>> {
    let follows_text = matches!(messages[written..position].last(), Some(Message::User(_)));
    let (text, images): (&str, &[Image]) = match &messages[position..] {
        [Message::User(text), Message::Images(images), ..] => (text, images),
        [Message::User(text), ..] => (text, &[]),
        [Message::Images(images), ..] if !follows_text => ("Attached:", images),
        _ => return None,
    };
    if model.takes_images || images.is_empty() {
        return Some(UserContent { text: text.into(), images });
    }
    let attached = text::counted(images.len(), "image");
    let text = format!("{text}\n[The user attached {attached}, which your model cannot be shown.]");
    Some(UserContent { text: text.into(), images: &[] })
}

/// Splits off the text of a temporary last message, which later requests will not contain.
pub(crate) fn split_temporary(
    messages: &[Message],
    last_is_temporary: bool,
) -> (&[Message], Option<&str>) {
    match messages {
        [Message::User(_), .., Message::User(temporary_text)] if last_is_temporary => {
            (&messages[..messages.len() - 1], Some(temporary_text))
        }
        _ => (messages, None),
    }
}
