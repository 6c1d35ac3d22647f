//! The parts of a model that do not depend on its protocol.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{
    Image, Message, ModelError, ModelInfo, Progress, Reply, Thinking, ToolResult, ToolSpec,
};
use serde::de::DeserializeOwned;

use crate::decoder::{self, Decoder};
use crate::endpoint::{Credentials, Endpoint, HttpRequest};
use crate::environment::Environment;
use crate::file::ModelEntry;
use crate::inline_reasoning::WithoutReasoning;
use crate::pricing::Tokens;
use crate::thinking::{self, Level};
use crate::{CatalogError, open_objects, presets, tools};

/// An image costs about as many tokens as this many bytes of text.
const IMAGE_EFFECTIVE_SIZE: usize = 8000;

/// A model on a server: its settings, its endpoint, and the logic that all protocols share.
pub(crate) struct Remote {
    pub info: ModelInfo,
    pub entry: ModelEntry,
    pub endpoint: Endpoint,
    /// The warnings that have been given, so that many agents do not repeat them.
    warnings: Mutex<HashSet<String>>,
}

/// A request, and what is needed to judge its reply.
pub(crate) struct Exchange<'a> {
    pub http_request: HttpRequest<'a>,
    pub cache_key: &'a str,
    pub tools: &'a [ToolSpec],
    /// The request's [`Remote::effective_size`].
    pub effective_size: usize,
}

impl Remote {
    pub fn new(
        provider: &str,
        entry: ModelEntry,
        credentials: Credentials,
        environment: Arc<Environment>,
    ) -> Result<Self, CatalogError> {
        let mut info = ModelInfo::new(format!("{provider}/{}", entry.id));
        let endpoint = Endpoint::new(
            &info.id,
            entry.base_url.as_deref(),
            credentials,
            &entry.headers,
            environment,
        )?;
        info.context_window = entry.context_window.map_or(info.context_window, u64::from);
        info.max_output = entry.max_tokens.map(u64::from);
        info.price = entry.cost.price();
        info.tiers = entry.cost.tiers();
        info.takes_images = entry.takes_images();
        info.has_prompt_cache = entry.has_prompt_cache();
        let usual = presets::key_variables(provider).iter().map(|name| (*name).to_owned());
        info.key_variables =
            endpoint.variables().map(|(name, _)| name.clone()).chain(usual).collect();
        info.key_variables.sort();
        info.key_variables.dedup();
        Ok(Self { info, entry, endpoint, warnings: Mutex::default() })
    }

    /// The tools that the provider accepts, with their schemas adapted. Warns about the others.
    pub fn accepted_tools(&self, tools: &[ToolSpec], progress: &dyn Progress) -> Vec<ToolSpec> {
        let offer = tools::offer(tools, &self.entry);
        for omission in offer.omissions {
            self.warn_once(format!("{} {omission}", self.info.id), progress);
        }
        offer.tools
    }

    /// The thinking level to ask for, if any. Warns if the model cannot think.
    pub fn level(&self, wanted: Option<Thinking>, progress: &dyn Progress) -> Option<Level<'_>> {
        let wanted = wanted?;
        let advice = match self.entry.reasoning {
            Some(true) => return thinking::clamp(wanted, &self.entry.thinking_level_map),
            _ if wanted == Thinking::Off => return None,
            Some(false) => "",
            None => "; if the model can think, set `reasoning` for it in models.json",
        };
        let warning = format!("thinking `{wanted}` is ignored for {}{advice}", self.info.id);
        self.warn_once(warning, progress);
        None
    }

    /// The protocol's own data in `Reply::native`, if this model wrote `reply` and takes such data
    /// back.
    pub fn native_to_replay<T: DeserializeOwned>(&self, reply: &Reply) -> Option<T> {
        let takes_replay = self.entry.compat.supports_reasoning_replay != Some(false);
        if !takes_replay || reply.model != self.info.id {
            return None;
        }
        let native = T::deserialize(reply.native.as_ref()?).ok();
        if native.is_none() {
            tracing::debug!(
                model = self.info.id,
                "stored reasoning is unreadable, so it is not sent"
            );
        }
        native
    }

    /// The images of `result` that the model can be shown.
    pub fn images<'a>(&self, result: &'a ToolResult) -> &'a [Image] {
        if self.info.takes_images { &result.images } else { &[] }
    }

    /// The size of a body in bytes, for estimating its tokens. Each image counts as a fixed size,
    /// because an image has far fewer tokens than its bytes suggest.
    pub fn effective_size(&self, size: usize, messages: &[Message]) -> usize {
        let images = messages.iter().flat_map(|message| match message {
            Message::Tool(result) => self.images(result),
            Message::Images(images) if self.info.takes_images => images,
            _ => &[],
        });
        images.fold(size, |size, image| {
            size.saturating_sub(image.base64.len()) + IMAGE_EFFECTIVE_SIZE
        })
    }

    /// The limit on the reply to a request of `size` bytes. It leaves room for the input, as
    /// servers refuse a limit that would take the two past the context.
    pub fn output_limit(&self, wanted: Option<u64>, size: usize) -> Option<u64> {
        let context = self.info.context_window;
        let room = context.saturating_sub(size as u64 / 3).max(context / 16);
        let limit = [wanted, self.info.max_output].into_iter().flatten().min()?;
        Some(limit.min(room).max(1))
    }

    /// Sends the request once, and returns the checked reply with its usage. `decoder` must report
    /// to `progress`.
    pub async fn exchange(
        &self,
        exchange: Exchange<'_>,
        mut decoder: impl Decoder,
        progress: &WithoutReasoning<'_>,
    ) -> Result<Reply, ModelError> {
        let mut http_request = exchange.http_request;
        if let Some(name) = &self.entry.compat.cache_key_header {
            http_request.headers.push((name, exchange.cache_key));
        }
        let streamed = self.endpoint.stream(http_request, &mut decoder, progress).await;
        let reported = decoder.tokens().map(|tokens| self.entry.cost.usage(tokens));
        let with_usage = |mut error: ModelError| {
            error.usage = reported.map(Box::new);
            error
        };
        streamed.map_err(with_usage)?;
        progress.finish();

        let output_bytes = decoder.output_bytes();
        let mut reply = decoder::usable_reply(decoder, exchange.tools)
            .map_err(|unusable| with_usage(unusable.explain(&self.info.id)))?;
        if self.entry.is_gemini() {
            for call in &mut reply.calls {
                open_objects::parse_strings(call, exchange.tools);
            }
        }
        reply.model.clone_from(&self.info.id);
        reply.usage_is_estimate = reported.is_none();
        reply.usage = reported.unwrap_or_else(|| {
            let warning =
                format!("{} reported no token counts, so they are estimates", self.info.id);
            self.warn_once(warning, progress);
            let tokens = |bytes: usize| bytes.div_ceil(4) as u64;
            let input = tokens(exchange.effective_size);
            let output = tokens(output_bytes);
            self.entry.cost.usage(Tokens { input, output, ..Tokens::default() })
        });
        Ok(reply)
    }

    fn warn_once(&self, warning: String, progress: &dyn Progress) {
        let is_new = self.warnings.lock().insert(warning.clone());
        if is_new {
            progress.warn(&warning);
        }
    }
}
