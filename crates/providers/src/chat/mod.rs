//! `openai-completions`: Chat Completions and its many dialects.

mod calls;
mod native;
mod ollama;
mod options;
pub(crate) mod stream;
mod transcript;

use posse_core::{Model, ModelError, ModelInfo, Progress, Reply, Request, async_trait};
use reqwest::Url;

use self::ollama::ContextCheck;
use self::stream::ReplyDecoder;
use self::transcript::Transcript;
use crate::remote::Remote;
use crate::wire::cap_output;

pub(crate) struct ChatModel {
    remote: Remote,
    url: Url,
    context_check: ContextCheck,
}

impl ChatModel {
    pub fn new(remote: Remote) -> Self {
        let url = remote.endpoint.url("/chat/completions");
        Self { context_check: ContextCheck::new(&remote), remote, url }
    }
}

#[async_trait]
impl Model for ChatModel {
    fn info(&self) -> &ModelInfo {
        &self.remote.info
    }

    async fn respond(
        &self,
        request: Request<'_>,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        let remote = &self.remote;
        let Request { system, tools, messages, thinking, max_output, memo, .. } = request;
        let transcript = memo.get_or_insert_with(|| Transcript::new(remote, system, tools));
        transcript.extend(remote, messages);
        let size = remote.weight(transcript.size(), messages);
        let limit = remote.output_limit(max_output, size);
        let options = options::options(&remote.entry, remote.level(thinking, progress), limit);
        let body = transcript.body(&cap_output(options, max_output));

        let mut decoder = ReplyDecoder::new(&remote.entry.compat, progress);
        remote.endpoint.stream(&self.url, body, &mut decoder).await?;
        self.context_check.run(remote, progress).await;

        let usage = remote.usage(decoder.tokens, (size, decoder.written), progress);
        let mut reply = decoder.into_reply();
        (reply.usage, reply.usage_is_estimate) = usage;
        reply.model.clone_from(&remote.info.id);
        Ok(reply)
    }
}
