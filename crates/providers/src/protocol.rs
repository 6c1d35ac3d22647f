//! What a wire protocol supplies, and the one [`Model`] that all protocols share.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use posse_core::{
    Message, Model, ModelError, ModelInfo, Progress, Reply, Request, ToolSpec, async_trait,
};
use reqwest::Url;
use serde_json::{Map, Value};

use crate::body::Payload;
use crate::decoder::Decoder;
use crate::endpoint::{AuthScheme, HttpRequest};
use crate::file::Provider;
use crate::inline_reasoning::WithoutReasoning;
use crate::remote::{Exchange, Remote};
use crate::thinking::Level;
use crate::{tools, wire};

/// The fields of a request that may change from one turn to the next, such as the output limit.
pub(crate) type Options = Map<String, Value>;

/// A wire protocol: how requests are written and how replies are read.
///
/// The items with a default are for needs that only some protocols have.
pub(crate) trait Protocol: Send + Sync + 'static {
    /// The path that requests go to, below the provider's base URL.
    const PATH: &str;

    /// A user message to add when the conversation ends with a reply of the model.
    const CONTINUE_PROMPT: Option<&str> = None;

    /// Writes the conversation in this protocol's format.
    type Transcript: Transcript;

    /// Makes the state that the protocol keeps for one model.
    fn new(remote: &Remote) -> Self;

    /// The options of one attempt. `transcript` already holds the attempt's messages.
    fn options(attempt: &Attempt<'_>, transcript: &Self::Transcript) -> Options;

    /// Makes the decoder that reads the reply to `attempt` and reports to `progress`.
    fn decoder<'a>(attempt: &Attempt<'a>, progress: &'a dyn Progress) -> impl Decoder;

    /// Which headers carry the key.
    fn auth_scheme(_provider: &Provider) -> AuthScheme {
        AuthScheme::Bearer
    }

    /// The extra headers that a request with these options needs.
    fn headers(_options: &Options) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    /// Whether the server refused the request only because of its [`OptionalFields`].
    fn refuses_optional_fields(_error: &ModelError) -> bool {
        false
    }

    /// Runs after each successful reply, before the reply is returned.
    fn after_reply(
        &self,
        _remote: &Remote,
        _progress: &dyn Progress,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// One conversation, serialised as a request body.
///
/// The transcript is kept in the conversation's [`Memo`](posse_core::Memo) between requests, so
/// that each message is serialised only once.
pub(crate) trait Transcript: Clone + Send + Sync + 'static {
    /// Starts a body with the system prompt and the tools.
    fn new(remote: &Remote, system: &str, tools: &[ToolSpec]) -> Self;

    /// The key that helps the provider to find this conversation in its cache.
    fn cache_key(&self) -> &str;

    /// How many bytes have been written.
    fn size(&self) -> usize;

    /// Writes the messages that are new since the last call. `messages` is the whole conversation.
    fn extend(&mut self, remote: &Remote, messages: &[Message]);

    /// The whole request, with `temporary_text` as its last user message and `options` as its last
    /// fields. Neither is kept for the next request.
    fn body(&mut self, remote: &Remote, temporary_text: Option<&str>, options: &Options)
    -> Payload;
}

/// Whether a request has the fields that are useful but that a server may refuse.
///
/// They are sent until the server refuses them once. The refused request is then repeated without
/// them, and later requests omit them too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OptionalFields {
    Sent,
    Omitted,
}

/// What a protocol needs to know about one try at a request.
pub(crate) struct Attempt<'a> {
    pub remote: &'a Remote,
    /// The thinking level to ask for, if any.
    pub level: Option<Level<'a>>,
    /// The caller's limit on the reply, in tokens.
    pub max_output: Option<u64>,
    /// The request's [`Remote::effective_size`].
    pub effective_size: usize,
    pub optional_fields: OptionalFields,
}

impl Attempt<'_> {
    /// The limit on the reply, or `None` if neither the caller nor the model has one.
    pub fn output_limit(&self) -> Option<u64> {
        self.remote.output_limit(self.max_output, self.effective_size)
    }
}

/// A model that is reached through the protocol `P`.
pub(crate) struct ProtocolModel<P: Protocol> {
    protocol: P,
    remote: Remote,
    url: Url,
    optional_fields_were_refused: AtomicBool,
    /// The agents of a map all begin alike, so their start is written only once.
    last_start: Mutex<Option<Start<P::Transcript>>>,
}

/// A transcript with no message yet, and what it was made from.
struct Start<T> {
    system: String,
    tools: Vec<ToolSpec>,
    transcript: T,
}

impl<P: Protocol> ProtocolModel<P> {
    pub fn new(remote: Remote) -> Self {
        Self {
            protocol: P::new(&remote),
            url: remote.endpoint.url(P::PATH),
            remote,
            optional_fields_were_refused: AtomicBool::new(false),
            last_start: Mutex::default(),
        }
    }

    fn start(&self, system: &str, tools: &[ToolSpec], progress: &dyn Progress) -> P::Transcript {
        if let Some(start) = &*self.last_start.lock()
            && start.system == system
            && tools::are_same(&start.tools, tools)
        {
            return start.transcript.clone();
        }
        let accepted = self.remote.accepted_tools(tools, progress);
        let transcript = P::Transcript::new(&self.remote, system, &accepted);
        let start = Start { system: system.to_owned(), tools: tools.to_owned(), transcript };
        self.last_start.lock().insert(start).transcript.clone()
    }

    /// Writes the request, sends it once and reads the reply.
    async fn attempt(
        &self,
        request: &mut Request<'_>,
        optional_fields: OptionalFields,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        let remote = &self.remote;
        let Request { system, tools, messages, thinking, max_output, .. } = *request;

        let transcript = request.memo.get_or_insert_with(|| self.start(system, tools, progress));
        let (lasting, mut temporary_text) =
            wire::split_temporary(messages, request.last_is_temporary);
        if let Some(Message::Assistant(_)) = messages.last() {
            temporary_text = P::CONTINUE_PROMPT;
        }
        transcript.extend(remote, lasting);

        let effective_size =
            remote.effective_size(transcript.size() + temporary_text.map_or(0, str::len), messages);
        let level = remote.level(thinking, progress);
        let attempt = Attempt { remote, level, max_output, effective_size, optional_fields };
        let options = wire::cap_output(P::options(&attempt, transcript), max_output);
        let http_request = HttpRequest {
            url: &self.url,
            body: transcript.body(remote, temporary_text, &options),
            headers: P::headers(&options),
            output_limit: wire::output_limit(&options),
        };

        let progress = &WithoutReasoning::new(progress);
        let exchange =
            Exchange { http_request, cache_key: transcript.cache_key(), tools, effective_size };
        let reply = remote.exchange(exchange, P::decoder(&attempt, progress), progress).await?;
        self.protocol.after_reply(remote, progress).await;
        Ok(reply)
    }
}

#[async_trait]
impl<P: Protocol> Model for ProtocolModel<P> {
    fn info(&self) -> &ModelInfo {
        &self.remote.info
    }

    async fn respond(
        &self,
        mut request: Request<'_>,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        if !self.optional_fields_were_refused.load(Ordering::Relaxed) {
            match self.attempt(&mut request, OptionalFields::Sent, progress).await {
                Err(error) if P::refuses_optional_fields(&error) => {
                    self.optional_fields_were_refused.store(true, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        self.attempt(&mut request, OptionalFields::Omitted, progress).await
    }
}
