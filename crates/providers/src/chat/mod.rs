//! `openai-completions`: Chat Completions and its many dialects.

mod calls;
mod native;
mod ollama;
mod options;
pub(crate) mod stream;
mod transcript;

use posse_core::{Message, Model, ModelError, ModelInfo, Progress, Reply, Request, async_trait};
use reqwest::Url;

use self::ollama::ContextCheck;
use self::stream::ReplyDecoder;
use self::transcript::Transcript;
use crate::endpoint::Post;
use crate::inline_reasoning::WithoutReasoning;
use crate::remote::{Exchange, Remote};
use crate::wire;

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
        let transcript = memo.get_or_insert_with(|| {
            Transcript::new(remote, system, &remote.offered(tools, progress))
        });
        let (lasting, mut notice) = wire::split_notice(messages, request.last_is_temporary);
        // Another protocol's model may have paused its reply, which this one cannot go on with.
        if let Some(Message::Assistant(_)) = messages.last() {
            notice = Some("Go on.");
        }
        transcript.extend(remote, lasting);
        let weight = remote.weight(transcript.size() + notice.map_or(0, str::len), messages);
        let limit = remote.output_limit(max_output, weight);
        let level = remote.level(thinking, progress);
        let options = options::options(&remote.entry, level, limit, &transcript.cache_key);
        let options = wire::cap_output(options, max_output);
        let post = Post {
            url: &self.url,
            body: transcript.body(remote, notice, &options),
            headers: Vec::new(),
            output_limit: wire::output_limit(&options),
        };

        let progress = &WithoutReasoning::new(progress);
        let decoder = ReplyDecoder::new(&remote.entry.compat, progress);
        let exchange = Exchange { post, cache_key: &transcript.cache_key, tools, weight };
        let reply = remote.exchange(exchange, decoder, progress).await?;
        self.context_check.run(remote, progress).await;
        Ok(reply)
    }
}
