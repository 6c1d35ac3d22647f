//! `openai-responses`: OpenAI's Responses API, with nothing stored on the server.

pub(crate) mod stream;
mod transcript;

use posse_core::{ModelError, ModelErrorKind, Progress, Thinking};
use serde_json::json;

use self::stream::ReplyDecoder;
use self::transcript::ResponsesTranscript;
use crate::decoder::Decoder;
use crate::protocol::{Attempt, OptionalFields, Options, Protocol};
use crate::remote::Remote;

pub(crate) struct Responses;

impl Protocol for Responses {
    const PATH: &str = "/responses";

    type Transcript = ResponsesTranscript;

    fn new(_: &Remote) -> Self {
        Self
    }

    fn options(attempt: &Attempt<'_>, _: &ResponsesTranscript) -> Options {
        let entry = &attempt.remote.entry;
        let level = attempt.level;
        let mut fields = Options::new();
        if let Some(limit) = attempt.output_limit() {
            fields.insert("max_output_tokens".into(), json!(limit));
        }
        if let Some(effort) = level.and_then(|level| level.effort) {
            fields.insert("reasoning".into(), json!({"effort": effort}));
        }
        let thinks = entry.reasoning == Some(true)
            && level.is_none_or(|level| level.thinking != Thinking::Off);
        // Without a summary of the reasoning, the stream is silent while the model thinks.
        if thinks && attempt.optional_fields == OptionalFields::Sent {
            fields.entry("reasoning").or_insert_with(|| json!({}))["summary"] = json!("auto");
        }
        // A model that does not reason refuses `include`.
        if entry.reasoning == Some(true) {
            fields.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
        fields.extend(entry.sampling(level));
        fields
    }

    fn decoder<'a>(attempt: &Attempt<'a>, progress: &'a dyn Progress) -> impl Decoder {
        ReplyDecoder::new(attempt.output_limit(), progress)
    }

    /// OpenAI gives summaries of reasoning only to organizations that it has verified.
    fn refuses_optional_fields(error: &ModelError) -> bool {
        let signs = ["reasoning summar", "reasoning.summary"];
        let is_refusal = error.free && error.kind == ModelErrorKind::Rejected;
        is_refusal && signs.iter().any(|sign| error.message.contains(sign))
    }
}
