//! `openai-responses`, with nothing stored on the server.

pub(crate) mod stream;
mod transcript;

use std::sync::atomic::{AtomicBool, Ordering};

use posse_core::{
    Model, ModelError, ModelErrorKind, ModelInfo, Progress, Reply, Request, Thinking, async_trait,
};
use reqwest::Url;
use serde_json::{Map, Value, json};

use self::stream::ReplyDecoder;
use self::transcript::Transcript;
use crate::endpoint::Post;
use crate::inline_reasoning::WithoutReasoning;
use crate::remote::{Exchange, Remote};
use crate::thinking::Level;
use crate::wire;

pub(crate) struct ResponsesModel {
    remote: Remote,
    url: Url,
    /// OpenAI gives summaries of reasoning only to organizations that it has verified.
    summary_was_refused: AtomicBool,
}

/// Whether a request asks for a summary of the reasoning, without which long thinking is silent.
#[derive(Clone, Copy, PartialEq)]
enum Summary {
    Asked,
    NotAsked,
}

impl ResponsesModel {
    pub fn new(remote: Remote) -> Self {
        let url = remote.endpoint.url("/responses");
        Self { remote, url, summary_was_refused: AtomicBool::new(false) }
    }

    /// The fields of a request that may change from one turn to the next.
    fn options(
        &self,
        level: Option<Level<'_>>,
        limit: Option<u64>,
        summary: Summary,
    ) -> Map<String, Value> {
        let entry = &self.remote.entry;
        let mut fields = Map::new();
        if let Some(limit) = limit {
            fields.insert("max_output_tokens".into(), json!(limit));
        }
        if let Some(effort) = level.and_then(|level| level.effort) {
            fields.insert("reasoning".into(), json!({"effort": effort}));
        }
        let thinks = entry.reasoning == Some(true)
            && level.is_none_or(|level| level.thinking != Thinking::Off);
        if thinks && summary == Summary::Asked {
            fields.entry("reasoning").or_insert_with(|| json!({}))["summary"] = json!("auto");
        }
        // A model that does not reason refuses this.
        if entry.reasoning == Some(true) {
            fields.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
        fields.extend(entry.sampling(level));
        fields
    }

    async fn attempt(
        &self,
        request: &mut Request<'_>,
        summary: Summary,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        let remote = &self.remote;
        let Request { system, tools, messages, thinking, max_output, .. } = *request;
        let transcript = request.memo.get_or_insert_with(|| {
            Transcript::new(remote, system, &remote.offered(tools, progress))
        });
        let (lasting, notice) = wire::split_notice(messages, request.last_is_temporary);
        transcript.extend(remote, lasting);
        let weight = remote.weight(transcript.size() + notice.map_or(0, str::len), messages);
        let limit = remote.output_limit(max_output, weight);
        let options = self.options(remote.level(thinking, progress), limit, summary);
        let options = wire::cap_output(options, max_output);
        let post = Post {
            url: &self.url,
            body: transcript.body(notice, &options),
            headers: Vec::new(),
            output_limit: wire::output_limit(&options),
        };

        let progress = &WithoutReasoning::new(progress);
        let exchange = Exchange { post, cache_key: &transcript.cache_key, tools, weight };
        remote.exchange(exchange, ReplyDecoder::new(limit, progress), progress).await
    }
}

fn refuses_summary(error: &ModelError) -> bool {
    let signs = ["reasoning summar", "reasoning.summary"];
    let is_refusal = error.free && error.kind == ModelErrorKind::Rejected;
    is_refusal && signs.iter().any(|sign| error.message.contains(sign))
}

#[async_trait]
impl Model for ResponsesModel {
    fn info(&self) -> &ModelInfo {
        &self.remote.info
    }

    async fn respond(
        &self,
        mut request: Request<'_>,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        if !self.summary_was_refused.load(Ordering::Relaxed) {
            match self.attempt(&mut request, Summary::Asked, progress).await {
                Err(error) if refuses_summary(&error) => {
                    self.summary_was_refused.store(true, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        self.attempt(&mut request, Summary::NotAsked, progress).await
    }
}
