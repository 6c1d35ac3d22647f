//! `anthropic-messages`.

mod options;
pub(crate) mod stream;
mod transcript;

use posse_core::{Model, ModelError, ModelInfo, Progress, Reply, Request, async_trait};
use reqwest::Url;

use self::stream::ReplyDecoder;
use self::transcript::Transcript;
use crate::endpoint::{BETA_HEADER, Post};
use crate::inline_reasoning::WithoutReasoning;
use crate::remote::{Exchange, Remote};
use crate::wire;

/// The protocol demands a limit, so a model whose own is unknown gets this one.
const DEFAULT_LIMIT: u64 = 16_384;
/// The beta without which `thinking.block_binding` is refused.
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

pub(crate) struct MessagesModel {
    remote: Remote,
    url: Url,
}

impl MessagesModel {
    pub fn new(remote: Remote) -> Self {
        Self { url: remote.endpoint.url("/v1/messages"), remote }
    }
}

#[async_trait]
impl Model for MessagesModel {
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
        let (lasting, notice) = wire::split_notice(messages, request.last_is_temporary);
        transcript.extend(remote, lasting);
        let weight = remote.weight(transcript.size() + notice.map_or(0, str::len), messages);
        let ceiling = remote.info.max_output.unwrap_or(DEFAULT_LIMIT);
        let wanted = max_output.map_or(ceiling, |wanted| wanted.min(ceiling));
        let limit = remote.output_limit(Some(wanted), weight).unwrap_or(wanted);
        let level = remote.level(thinking, progress);
        let mut options = options::options(&remote.entry, level, limit, transcript.may_think());
        if transcript.has_thinking {
            options::drop_stale_thinking(&mut options, &remote.entry);
        }
        let options = wire::cap_output(options, max_output);
        let mut post = Post {
            url: &self.url,
            body: transcript.body(notice, &options),
            headers: Vec::new(),
            output_limit: wire::output_limit(&options),
        };
        if options.get("thinking").is_some_and(|thinking| thinking["block_binding"].is_object()) {
            post.headers.push((BETA_HEADER, BINDING_BETA));
        }

        let progress = &WithoutReasoning::new(progress);
        let exchange = Exchange { post, cache_key: &transcript.cache_key, tools, weight };
        remote.exchange(exchange, ReplyDecoder::new(progress), progress).await
    }
}
