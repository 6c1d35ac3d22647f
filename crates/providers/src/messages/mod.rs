//! `anthropic-messages`.

mod options;
pub(crate) mod stream;
mod transcript;

use posse_core::{Model, ModelError, ModelInfo, Progress, Reply, Request, async_trait};
use reqwest::Url;

use self::stream::ReplyDecoder;
use self::transcript::Transcript;
use crate::remote::Remote;
use crate::wire::cap_output;

/// The protocol demands a limit, so a model whose own is unknown gets this one.
const DEFAULT_LIMIT: u64 = 16_384;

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
        let transcript = memo.get_or_insert_with(|| Transcript::new(remote, system, tools));
        transcript.extend(remote, messages);
        let size = remote.weight(transcript.size(), messages);
        let ceiling = remote.info.max_output.unwrap_or(DEFAULT_LIMIT);
        let wanted = max_output.map_or(ceiling, |wanted| wanted.min(ceiling));
        let limit = remote.output_limit(Some(wanted), size).unwrap_or(wanted);
        let level = remote.level(thinking, progress);
        let options = options::options(&remote.entry, level, limit, transcript.may_think());
        let body = transcript.body(&cap_output(options, max_output));

        let mut decoder = ReplyDecoder::new(progress);
        remote.endpoint.stream(&self.url, body, &mut decoder).await?;

        let usage = remote.usage(decoder.tokens(), (size, decoder.written), progress);
        let mut reply = decoder.into_reply();
        (reply.usage, reply.usage_is_estimate) = usage;
        reply.model.clone_from(&remote.info.id);
        Ok(reply)
    }
}
