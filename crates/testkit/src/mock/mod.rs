mod account;
mod cache;
mod chat;
mod checks;
mod http;
mod messages;
mod prefix;
mod responses;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use self::account::Account;
pub use self::cache::CacheUse;
use self::cache::PromptCache;
use self::http::{Connection, HttpRequest, Pieces};
use crate::log::Log;
use crate::{Latch, Response, Script, Seen};

/// The protocols that the server speaks, as `api` in `models.json` names them.
pub const PROTOCOLS: [&str; 3] = ["openai-completions", "anthropic-messages", "openai-responses"];

/// The signature that the mock puts on its reasoning.
const SIGNATURE: &str = "bW9jay1zaWduYXR1cmU=";

/// Whose rules the mock applies to Chat Completions beyond the shared ones, and how it streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// llama.cpp and the like. Reasoning is `reasoning_content`.
    #[default]
    Generic,
    /// Refuses `max_tokens`, replayed reasoning and call ids over 40 characters.
    OpenAi,
    /// Streams `reasoning_details` in fragments, and wants them back whole. Refuses an empty
    /// result, and for Claude a call id that Anthropic would refuse.
    OpenRouter,
    /// Wants a thought signature on the first call of each reply since the last user message.
    /// Refuses an empty result, and a schema of an object with no properties.
    Gemini,
    /// Wants `reasoning_content` on each reply with calls, unless thinking is disabled.
    DeepSeek,
    /// Streams `reasoning`, and refuses `reasoning_content` and over 128 tools.
    Groq,
    /// Wants call ids of nine letters or digits. Refuses `stream_options`, and a user message
    /// right after a result.
    Mistral,
    /// Reasoning is `reasoning`, and every call has the index 0.
    Ollama,
    /// Refuses over 200 tools.
    Xai,
    /// Wants `reasoning_content` that is not empty on each reply with calls.
    Moonshot,
    /// Takes `thinking` and `tool_stream`.
    Zai,
    /// Reasoning is `reasoning`, in a reply and as the switch in a request.
    Together,
    /// Streams `reasoning`, and refuses `reasoning_content`.
    Cerebras,
}

/// A strict model server on a free port of 127.0.0.1. It runs on a thread of its own, so sync and
/// async tests alike can use it, and it ends when dropped.
pub struct MockServer {
    address: SocketAddr,
    state: Arc<State>,
    stop: Latch,
    thread: Option<JoinHandle<()>>,
}

/// Sets up a [`MockServer`].
#[must_use]
pub struct MockBuilder {
    dialect: Dialect,
    key: Option<String>,
    documents: BTreeMap<String, Value>,
    keeps_requests: bool,
    account: Account,
    cache: Option<PromptCache>,
}

type Read = fn(&Value, Dialect) -> checks::Checked<Seen>;
type Stream = fn(&Response, &Seen, Dialect) -> Pieces;

/// What is to be sent for one request.
struct Answer {
    response: Response,
    /// `None` if the response is raw bytes.
    pieces: Option<Pieces>,
    /// What the prompt cache gains once the response has begun.
    cache_entries: Vec<u64>,
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Self { response, pieces: None, cache_entries: Vec::new() }
    }
}

struct State {
    setup: MockBuilder,
    script: Script,
    log: Log,
    connections: AtomicUsize,
}

impl MockBuilder {
    /// Applies one provider's rules.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// Requires another key than [`MockServer::KEY`].
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Requires no key, like a local server.
    pub fn without_key(self) -> Self {
        Self { key: None, ..self }
    }

    /// Keeps no request, for a run that makes very many.
    pub fn forgetful(self) -> Self {
        Self { keeps_requests: false, ..self }
    }

    /// Keeps a prompt cache for Messages, and reports a request's real input in place of the
    /// script's count. See [`MockServer::cache_uses`].
    ///
    /// A prefix is cached up to each mark if it has 1,024 tokens, at four bytes a token. Others can
    /// read it only once the response that writes it has begun, which [`Response::after`] delays.
    pub fn prompt_cache(self) -> Self {
        Self { cache: Some(PromptCache::default()), ..self }
    }

    /// Answers 413, as Groq does, if a request's input and output limit together exceed `tokens`.
    pub fn largest_request(mut self, tokens: u64) -> Self {
        self.account.largest_request = Some(tokens);
        self
    }

    /// Answers 402, as OpenRouter does, if a request's output limit exceeds `tokens`.
    pub fn affordable_output(mut self, tokens: u64) -> Self {
        self.account.affordable_output = Some(tokens);
        self
    }

    /// Refuses to summarise reasoning, as OpenAI does for an organization that it has not verified.
    pub fn unverified(mut self) -> Self {
        self.account.is_unverified = true;
        self
    }

    /// Answers `GET path` with `document`.
    pub fn document(mut self, path: &str, document: Value) -> Self {
        self.documents.insert(path.to_owned(), document);
        self
    }

    /// Starts the server. All requests share a thread, so `script` must not block.
    pub fn start(self, script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> MockServer {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a port is free");
        listener.set_nonblocking(true).expect("a new socket can be set up");
        let address = listener.local_addr().expect("a bound socket has an address");
        let state = Arc::new(State {
            setup: self,
            script: Box::new(script),
            log: Log::default(),
            connections: AtomicUsize::new(0),
        });
        let stop = Latch::new();
        let shared = state.clone();
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime can be made").block_on(async {
                let listener = TcpListener::from_std(listener).expect("the socket is non-blocking");
                tokio::spawn(shared.accept(listener));
                stopped.opened().await;
            });
        });
        MockServer { address, state, stop, thread: Some(thread) }
    }
}

impl MockServer {
    /// The key that the server requires unless told otherwise.
    pub const KEY: &str = "sk-mock-0123456789abcdef";

    /// Starts a server of the generic dialect that requires [`MockServer::KEY`].
    pub fn start(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self::builder().start(script)
    }

    /// Sets up any other server.
    pub fn builder() -> MockBuilder {
        let key = Some(Self::KEY.to_owned());
        MockBuilder {
            dialect: Dialect::default(),
            key,
            documents: BTreeMap::new(),
            keeps_requests: true,
            account: Account::default(),
            cache: None,
        }
    }

    /// The `baseUrl` for `models.json`. It ends in `/v1`.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// A `models.json` whose only model, `mock/coder`, is on this server.
    pub fn models_json(&self) -> Value {
        json!({"providers": {"mock": {
            "baseUrl": self.base_url(),
            "api": "openai-completions",
            "apiKey": self.state.setup.key,
            "models": [{"id": "coder"}],
        }}})
    }

    /// The requests that reached the script, oldest first.
    pub fn requests(&self) -> Vec<Seen> {
        self.state.log.requests()
    }

    /// Why the other requests were refused. A panic in the script is listed too.
    pub fn refusals(&self) -> Vec<String> {
        self.state.log.refusals()
    }

    /// How the [prompt cache](MockBuilder::prompt_cache) billed each reply, oldest request first.
    pub fn cache_uses(&self) -> Vec<CacheUse> {
        self.state.setup.cache.as_ref().map(PromptCache::uses).unwrap_or_default()
    }

    /// How many connections clients have opened.
    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    /// Blocks the thread until the requests so far satisfy `ready`, and panics after a minute.
    #[track_caller]
    pub fn wait_for(&self, ready: impl Fn(&[Seen]) -> bool) {
        self.state.log.block_until(ready);
    }

    /// Like [`MockServer::wait_for`], for a test whose client runs on the same thread.
    pub async fn until(&self, ready: impl Fn(&[Seen]) -> bool) {
        self.state.log.until(ready).await;
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.stop.open();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl State {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            self.connections.fetch_add(1, Ordering::SeqCst);
            tokio::spawn(self.clone().serve(stream));
        }
    }

    /// Ends with an error when the client goes away, which is the client's right.
    async fn serve(self: Arc<Self>, stream: TcpStream) -> std::io::Result<()> {
        let mut connection = Connection::new(stream)?;
        loop {
            let request = connection.read().await?;
            let answer = self.answer(request).unwrap_or_else(|(status, reason)| {
                self.log.refuse(&reason);
                let error = json!({"error": {"message": reason, "type": "invalid_request_error"}});
                Response::status(status, error.to_string()).into()
            });
            answer.response.before_start().await;
            if let Some(cache) = &self.setup.cache {
                cache.store(answer.cache_entries);
            }
            connection.send(answer.response, answer.pieces).await?;
        }
    }

    fn answer(&self, request: HttpRequest) -> Result<Answer, (u16, String)> {
        let MockBuilder { dialect, key, documents, keeps_requests, account, cache } = &self.setup;
        let path = request.path.split('?').next().unwrap_or_default();
        if let ("GET", Some(document)) = (request.method.as_str(), documents.get(path)) {
            return Ok(Response::status(200, document.to_string()).into());
        }
        let header = |name: &str| request.headers.get(name).map(String::as_str);
        let bearer = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let (offered, read, stream): (_, Read, Stream) = match (request.method.as_str(), path) {
            ("POST", "/v1/chat/completions") => (bearer, chat::read, chat::stream),
            ("POST", "/v1/responses" | "/openai/v1/responses") => {
                (bearer, responses::read, responses::stream)
            }
            ("POST", "/v1/messages") if header("anthropic-version").is_none() => {
                return Err((400, "the header anthropic-version is required".to_owned()));
            }
            ("POST", "/v1/messages") => (header("x-api-key"), messages::read, messages::stream),
            (method, path) => return Err((404, format!("there is no {method} {path}"))),
        };
        if key.is_some() && offered != key.as_deref() {
            // Real servers repeat the key too, so a client must not show their words unchecked.
            return Err((
                401,
                format!("Incorrect API key provided: {}", offered.unwrap_or("none")),
            ));
        }
        if request.headers.get("content-type").is_none_or(|kind| kind != "application/json") {
            return Err((415, "the content type must be application/json".to_owned()));
        }
        let body = serde_json::from_slice(&request.body)
            .map_err(|error| (400, format!("the body is not JSON: {error}")))?;
        let seen = read(&body, *dialect).map_err(|reason| (400, reason))?;
        let seen = Seen { body, size: request.body.len(), headers: request.headers, ..seen };
        messages::check_betas(&seen).map_err(|reason| (400, reason))?;
        if let Some(refusal) = account.refusal(&seen) {
            self.log.refuse(&format!("the account does not allow it: {}", refusal.status));
            return Ok(refusal.into());
        }

        let mut response = catch_unwind(AssertUnwindSafe(|| (self.script)(&seen)))
            .map_err(|_| (400, format!("the script panicked on: {}", seen.last())))?;
        let mut cache_entries = Vec::new();
        if let Some(cache) = cache.as_ref().filter(|_| path == "/v1/messages")
            && response.raw.is_none()
        {
            let (billed, entries) = cache.bill(&seen.body);
            response.cache_use = Some(billed);
            cache_entries = entries;
        }
        let pieces = response.raw.is_none().then(|| stream(&response, &seen, *dialect));
        if *keeps_requests {
            self.log.accept(seen);
        }
        Ok(Answer { response, pieces, cache_entries })
    }
}
