//! `anthropic-messages`: Anthropic's Messages API.

mod options;
pub(crate) mod stream;
mod transcript;

use posse_core::{ModelError, Progress};

use self::stream::ReplyDecoder;
use self::transcript::MessagesTranscript;
use crate::decoder::Decoder;
use crate::endpoint::{AuthScheme, BETA_HEADER};
use crate::file::Provider;
use crate::protocol::{Attempt, OptionalFields, Options, Protocol};
use crate::remote::Remote;

/// The protocol requires an output limit. A model whose own limit is unknown gets this one.
const DEFAULT_LIMIT: u64 = 16_384;
/// The beta without which `thinking.block_binding` is refused.
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

pub(crate) struct Messages;

impl Protocol for Messages {
    const PATH: &str = "/v1/messages";

    type Transcript = MessagesTranscript;

    fn new(_: &Remote) -> Self {
        Self
    }

    fn auth_scheme(provider: &Provider) -> AuthScheme {
        if provider.auth_header == Some(true) { AuthScheme::Both } else { AuthScheme::Anthropic }
    }

    fn options(attempt: &Attempt<'_>, transcript: &MessagesTranscript) -> Options {
        let remote = attempt.remote;
        let ceiling = remote.info.max_output.unwrap_or(DEFAULT_LIMIT);
        let wanted = attempt.max_output.map_or(ceiling, |wanted| wanted.min(ceiling));
        let limit = remote.output_limit(Some(wanted), attempt.effective_size).unwrap_or(wanted);
        let mut options =
            options::options(&remote.entry, attempt.level, limit, transcript.thinking_budget());
        if attempt.optional_fields == OptionalFields::Sent {
            options::ask_for_summary(&mut options, &remote.entry);
        }
        if transcript.has_thinking {
            options::drop_stale_thinking(&mut options, &remote.entry);
        }
        options
    }

    fn headers(options: &Options) -> Vec<(&'static str, &'static str)> {
        let mut headers = Vec::new();
        if options.get("thinking").is_some_and(|thinking| thinking["block_binding"].is_object()) {
            headers.push((BETA_HEADER, BINDING_BETA));
        }
        headers
    }

    /// A gateway may know neither `thinking.display` nor adaptive thinking.
    fn refuses_optional_fields(error: &ModelError) -> bool {
        error.free && ["display", "adaptive"].iter().any(|sign| error.message.contains(sign))
    }

    fn decoder<'a>(_: &Attempt<'a>, progress: &'a dyn Progress) -> impl Decoder {
        ReplyDecoder::new(progress)
    }
}
