//! `openai-responses`, with nothing stored on the server.

pub(crate) mod stream;
mod transcript;

use posse_core::{Model, ModelError, ModelInfo, Progress, Reply, Request, async_trait};
use reqwest::Url;
use serde_json::{Map, Value, json};

use self::stream::ReplyDecoder;
use self::transcript::Transcript;
use crate::remote::Remote;
use crate::thinking::Level;
use crate::wire::cap_output;

pub(crate) struct ResponsesModel {
    remote: Remote,
    url: Url,
}

impl ResponsesModel {
    pub fn new(remote: Remote) -> Self {
        Self { url: remote.endpoint.url("/responses"), remote }
    }

    /// The fields of a request that may change from one turn to the next.
    fn options(&self, level: Option<Level<'_>>, limit: Option<u64>) -> Map<String, Value> {
        let entry = &self.remote.entry;
        let mut fields = Map::new();
        if let Some(limit) = limit {
            fields.insert("max_output_tokens".into(), json!(limit));
        }
        if let Some(effort) = level.and_then(|level| level.effort) {
            fields.insert("reasoning".into(), json!({"effort": effort}));
        }
        // A model that does not reason refuses this.
        if entry.reasoning == Some(true) {
            fields.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
        fields.extend(entry.sampling(level));
        fields
    }
}

#[async_trait]
impl Model for ResponsesModel {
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
        let transcript =
            memo.get_or_insert_with(|| Transcript::new(remote, system, tools, messages));
        transcript.extend(remote, messages);
        let size = remote.weight(transcript.size(), messages);
        let limit = remote.output_limit(max_output, size);
        let options = self.options(remote.level(thinking, progress), limit);
        let body = transcript.body(&cap_output(options, max_output));

        let mut decoder = ReplyDecoder::new(limit, progress);
        remote.endpoint.stream(&self.url, body, &mut decoder).await?;

        let usage = remote.usage(decoder.tokens, (size, decoder.written), progress);
        let mut reply = decoder.into_reply();
        (reply.usage, reply.usage_is_estimate) = usage;
        reply.model.clone_from(&remote.info.id);
        Ok(reply)
    }
}
