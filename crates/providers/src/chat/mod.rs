//! `openai-completions`: Chat Completions and its many dialects.

mod calls;
mod frame;
mod native;
mod ollama;
mod options;
pub(crate) mod stream;
mod transcript;

use posse_core::Progress;

use self::ollama::ContextCheck;
use self::stream::ReplyDecoder;
use self::transcript::ChatTranscript;
use crate::decoder::Decoder;
use crate::protocol::{Attempt, Options, Protocol, Transcript};
use crate::remote::Remote;

pub(crate) struct ChatCompletions {
    context_check: ContextCheck,
}

impl Protocol for ChatCompletions {
    const PATH: &str = "/chat/completions";
    // Another protocol's model may have paused its reply, and this protocol cannot resume one.
    const CONTINUE_PROMPT: Option<&str> = Some("Go on.");

    type Transcript = ChatTranscript;

    fn new(remote: &Remote) -> Self {
        Self { context_check: ContextCheck::new(remote) }
    }

    fn options(attempt: &Attempt<'_>, transcript: &ChatTranscript) -> Options {
        let entry = &attempt.remote.entry;
        options::options(entry, attempt.level, attempt.output_limit(), transcript.cache_key())
    }

    fn decoder<'a>(attempt: &Attempt<'a>, progress: &'a dyn Progress) -> impl Decoder {
        ReplyDecoder::new(&attempt.remote.entry.compat, progress)
    }

    async fn after_reply(&self, remote: &Remote, progress: &dyn Progress) {
        self.context_check.run(remote, progress).await;
    }
}
