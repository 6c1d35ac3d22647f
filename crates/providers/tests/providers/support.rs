use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use posse_core::{
    CallStatus, Memo, Message, Model, ModelError, Progress, RateLimits, Reply, Request, Thinking,
    ToolResult, ToolSpec,
};
use posse_providers::Catalog;
use posse_testkit::{MockServer, Response};
use serde_json::{Value, json};

/// A catalog of one file for each of `providers`, which sees no variables but `env`.
pub fn layered(providers: &[Value], saved: &[(&str, &str)], env: &[(&str, &str)]) -> Catalog {
    let file = |providers| serde_json::from_value(json!({"providers": providers})).unwrap();
    let owned = |pairs: &[(&str, &str)]| -> BTreeMap<String, String> {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    };
    let env = owned(env);
    Catalog::new(providers.iter().map(file).collect(), owned(saved), move |n| env.get(n).cloned())
}

pub fn catalog(providers: Value, env: &[(&str, &str)]) -> Catalog {
    layered(&[providers], &[], env)
}

/// A provider's entry for `server`, with the fields of `changes` in place of the usual ones.
pub fn provider(server: &MockServer, changes: Value) -> Value {
    let mut provider = server.models_json()["providers"]["mock"].take();
    provider.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    provider
}

#[derive(Default)]
pub struct Heard {
    pub pieces: Mutex<Vec<String>>,
    pub reasoning: Mutex<Vec<String>>,
    pub warnings: Mutex<Vec<String>>,
    pub signs_of_life: Mutex<usize>,
    pub limits: Mutex<Vec<RateLimits>>,
}

impl Progress for Heard {
    fn text(&self, piece: &str) {
        self.pieces.lock().unwrap().push(piece.to_owned());
    }

    fn reasoning(&self, piece: &str) {
        self.reasoning.lock().unwrap().push(piece.to_owned());
    }

    fn alive(&self) {
        *self.signs_of_life.lock().unwrap() += 1;
    }

    fn warn(&self, message: &str) {
        self.warnings.lock().unwrap().push(message.to_owned());
    }

    fn rate_limits(&self, limits: RateLimits) {
        self.limits.lock().unwrap().push(limits);
    }
}

/// A conversation with one model, which starts with the user's `Go.`.
pub struct Chat {
    pub model: Arc<dyn Model>,
    memo: Memo,
    pub messages: Vec<Message>,
    pub thinking: Option<Thinking>,
    pub max_output: Option<u64>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// What every call returns.
    pub result: String,
    /// A last message for each request, which is not added to the conversation.
    pub notice: Option<&'static str>,
    pub heard: Arc<Heard>,
}

impl Chat {
    pub fn new(model: Arc<dyn Model>) -> Self {
        let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
        Self {
            model,
            memo: Memo::default(),
            messages: vec![Message::User("Go.".into())],
            thinking: None,
            max_output: None,
            system: "Be brief.".to_owned(),
            tools: vec![ToolSpec::new("read", "Reads a file.", schema)],
            result: "ok".to_owned(),
            notice: None,
            heard: Arc::default(),
        }
    }

    /// With `mock/coder`, whose provider has `changes`.
    pub fn with(server: &MockServer, changes: Value) -> Self {
        Self::new(catalog(json!({"mock": provider(server, changes)}), &[]).choose(None).unwrap())
    }

    /// With a preset's model, whose address is changed to that of `server`.
    pub fn preset(server: &MockServer, model: &str) -> Self {
        let (preset, _) = model.split_once('/').unwrap();
        let mut moved = json!({"baseUrl": server.base_url(), "apiKey": MockServer::KEY});
        // Users do point `openai` at servers that have only Chat Completions.
        let model = model
            .strip_suffix(" over chat")
            .inspect(|_| moved["api"] = json!("openai-completions"))
            .unwrap_or(model);
        Self::new(catalog(json!({preset: moved}), &[]).find(model, None).unwrap())
    }

    /// Goes on from the messages of `earlier`.
    pub fn after(self, earlier: Self) -> Self {
        Self { messages: earlier.messages, ..self }
    }

    pub fn say(&mut self, text: &str) {
        self.messages.push(Message::User(text.into()));
    }

    /// Gets a reply, and adds it to the conversation with a result for each call.
    pub async fn turn(&mut self) -> Result<Reply, ModelError> {
        let mut messages = self.messages.clone();
        messages.extend(self.notice.map(|notice| Message::User(notice.into())));
        let mut request = Request::new(&self.system, &self.tools, &messages, &mut self.memo);
        request.last_is_temporary = self.notice.is_some();
        (request.thinking, request.max_output) = (self.thinking, self.max_output);
        let reply = self.model.respond(request, &*self.heard).await?;

        // A resumed session has its replies from the journal.
        let kept = serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap();
        self.messages.push(Message::Assistant(Arc::new(kept)));
        let results =
            reply.calls.iter().map(|call| ToolResult::new(call, CallStatus::Ok, &self.result));
        self.messages.extend(results.map(|result| Message::Tool(Arc::new(result))));
        Ok(reply)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.heard.warnings.lock().unwrap().clone()
    }
}

pub fn serving(response: Response) -> MockServer {
    MockServer::start(move |_| response.clone())
}

/// What comes of one request that gets `response`.
pub async fn outcome(response: Response) -> Result<Reply, ModelError> {
    outcome_with(json!({}), response).await
}

/// The same, from a provider that has `changes`.
pub async fn outcome_with(changes: Value, response: Response) -> Result<Reply, ModelError> {
    let server = serving(response);
    let outcome = Chat::with(&server, changes).turn().await;
    assert_eq!((server.requests().len(), server.refusals()), (1, vec![]), "one attempt a call");
    outcome
}

pub fn last_body(server: &MockServer) -> Value {
    server.requests().pop().unwrap().body
}

pub fn event(chunk: Value) -> String {
    format!("data: {chunk}\n\n")
}

pub fn delta(delta: Value) -> String {
    event(json!({"choices": [{"index": 0, "delta": delta}]}))
}

pub fn finish(reason: &str) -> String {
    event(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
}

pub const DONE: &str = "data: [DONE]\n\n";

#[track_caller]
pub fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "`{words}` is not in: {message}");
}
