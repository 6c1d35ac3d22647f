use std::sync::{Arc, Once};

use posse_core::{Message, ModelInfo, Progress, Reply, Thinking, Usage};
use serde_json::Value;

use crate::endpoint::{Credentials, Endpoint};
use crate::file::ModelEntry;
use crate::host::Host;
use crate::pricing::Tokens;
use crate::thinking::{self, Level};
use crate::{CatalogError, presets, wire};

/// The bytes of text that weigh about as much as one image.
const IMAGE_WEIGHT: usize = 8000;

/// A model on a server: all that does not depend on the protocol.
pub(crate) struct Remote {
    pub info: ModelInfo,
    pub entry: ModelEntry,
    pub endpoint: Endpoint,
    thinking_warning: Once,
    usage_warning: Once,
}

impl Remote {
    pub fn new(
        provider: &str,
        entry: ModelEntry,
        credentials: Credentials,
        host: Arc<Host>,
    ) -> Result<Self, CatalogError> {
        let mut info = ModelInfo::new(format!("{provider}/{}", entry.id));
        let endpoint =
            Endpoint::new(&info.id, entry.base_url.as_deref(), credentials, &entry.headers, host)?;
        info.context_window = entry.context_window.map_or(info.context_window, u64::from);
        info.max_output = entry.max_tokens.map(u64::from);
        info.price = entry.cost.price();
        info.tiers = entry.cost.tiers();
        info.takes_images = entry.takes_images();
        let usual = presets::key_variables(provider).iter().map(|name| (*name).to_owned());
        info.key_variables =
            endpoint.variables().map(|(name, _)| name.clone()).chain(usual).collect();
        info.key_variables.sort();
        info.key_variables.dedup();
        Ok(Self {
            info,
            entry,
            endpoint,
            thinking_warning: Once::new(),
            usage_warning: Once::new(),
        })
    }

    /// The level to ask for, if any.
    pub fn level(&self, wanted: Option<Thinking>, progress: &dyn Progress) -> Option<Level<'_>> {
        let wanted = wanted?;
        let advice = match self.entry.reasoning {
            Some(true) => return thinking::clamp(wanted, &self.entry.thinking_level_map),
            _ if wanted == Thinking::Off => return None,
            Some(false) => "",
            None => "; if the model can think, set `reasoning` for it in models.json",
        };
        self.thinking_warning.call_once(|| {
            progress.warn(&format!("thinking `{wanted}` is ignored for {}{advice}", self.info.id));
        });
        None
    }

    /// What `reply` kept for its author, if that is this model.
    pub fn replayed<'a>(&self, reply: &'a Reply) -> Option<&'a Value> {
        let wanted = self.entry.compat.supports_reasoning_replay != Some(false);
        reply.native.as_ref().filter(|_| wanted && reply.model == self.info.id)
    }

    /// The size of a body as a guide to its tokens, of which an image has far fewer than its bytes.
    pub fn weight(&self, size: usize, messages: &[Message]) -> usize {
        let images = messages.iter().flat_map(|message| match message {
            Message::Tool(result) => wire::images(result, self),
            _ => &[],
        });
        images.fold(size, |size, image| size.saturating_sub(image.base64.len()) + IMAGE_WEIGHT)
    }

    /// The limit on the reply to a request of `size` bytes. It leaves room for the input, as
    /// servers refuse a limit that would take the two past the context.
    pub fn output_limit(&self, wanted: Option<u64>, size: usize) -> Option<u64> {
        let context = self.info.context_window;
        let room = context.saturating_sub(size as u64 / 3).max(context / 16);
        Some(wanted.into_iter().chain(self.info.max_output).min()?.min(room).max(1))
    }

    /// Prices the server's counts. Without any, the bytes that were sent and written stand in for
    /// them, and the flag is set.
    pub fn usage(
        &self,
        counted: Option<Tokens>,
        (sent, written): (usize, usize),
        progress: &dyn Progress,
    ) -> (Usage, bool) {
        let is_estimate = counted.is_none();
        let usage = self.entry.cost.usage(counted.unwrap_or_else(|| {
            let warning =
                format!("{} reported no token counts, so they are estimates", self.info.id);
            self.usage_warning.call_once(|| progress.warn(&warning));
            let tokens = |bytes: usize| bytes.div_ceil(4) as u64;
            Tokens { input: tokens(sent), output: tokens(written), ..Tokens::default() }
        }));
        (usage, is_estimate)
    }
}
