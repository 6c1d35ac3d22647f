//! Each preset against a server that refuses what the real one refuses.

use posse_core::{ModelErrorKind, StopReason, Thinking};
use posse_testkit::{Dialect, MockServer, Response};
use serde_json::{Value, json};

use crate::support::{Chat, assert_says, catalog, last_body, serving};

const PRESETS: [(&str, Dialect); 15] = [
    ("openai/gpt-5.2 over chat", Dialect::OpenAi),
    ("openrouter/anthropic/claude-sonnet-5.5", Dialect::OpenRouter),
    ("google/gemini-3.8-flash", Dialect::Gemini),
    ("deepseek/deepseek-v4-pro", Dialect::DeepSeek),
    ("groq/openai/gpt-oss-120b", Dialect::Groq),
    ("mistral/mistral-medium-latest", Dialect::Mistral),
    ("xai/grok-4.7", Dialect::Xai),
    ("zai/glm-5.4", Dialect::Zai),
    ("moonshotai/kimi-k3.1-pro", Dialect::Moonshot),
    ("together/zai-org/GLM-5.3", Dialect::Together),
    ("fireworks/accounts/fireworks/models/glm-5p3", Dialect::Generic),
    ("cerebras/gpt-oss-120b", Dialect::Cerebras),
    ("ollama/qwen3", Dialect::Ollama),
    ("llamacpp/local", Dialect::Generic),
    ("lmstudio/local", Dialect::Generic),
];
const THOUGHT: &str = "First a, then b.";

/// Thinks and makes two calls in each reply. One has an id that is too long for some servers.
fn server(dialect: Dialect) -> MockServer {
    let builder = MockServer::builder().dialect(dialect).document("/api/ps", json!({"models": []}));
    builder.start(move |seen| {
        let length = if dialect == Dialect::OpenAi { 30 } else { 50 };
        Response::text("Reading both.")
            .reasoning(THOUGHT)
            .and_call("read", json!({"path": "a"}))
            .call_id(format!("{:0length$}", seen.turn()))
            .and_call("read", json!({"path": "é"}))
    })
}

#[tokio::test]
async fn each_preset_holds_a_conversation_with_calls_and_a_steer() {
    for (model, dialect) in PRESETS {
        let server = server(dialect);
        let mut chat = Chat::preset(&server, model);
        chat.max_output = Some(500);
        for turn in 0..3 {
            if turn == 2 {
                chat.say("Change of plan.");
            }
            let reply = chat.turn().await.unwrap();
            let arguments: Vec<_> = reply.calls.iter().map(|c| c.arguments.to_value()).collect();
            assert_eq!(arguments, [json!({"path": "a"}), json!({"path": "é"})], "{model}");
            assert_eq!((reply.text.as_str(), reply.usage.tokens()), ("Reading both.", 15));
        }
        let last = server.requests().pop().unwrap();
        assert_eq!((last.last(), last.max_output), ("Change of plan.", Some(500)), "{model}");
        assert_eq!((server.refusals(), chat.warnings()), (vec![], vec![]), "{model}");
    }
}

#[tokio::test]
async fn the_strict_servers_refuse_a_client_that_ignores_their_dialect() {
    for (dialect, words) in [
        (Dialect::OpenAi, "`max_tokens` is not supported"),
        (Dialect::Mistral, "`stream_options` is not supported"),
        (Dialect::Gemini, "thought_signature"),
        (Dialect::DeepSeek, "reasoning_content must be passed back"),
    ] {
        let (first, second) = (server(Dialect::Generic), server(dialect));
        let mut earlier = Chat::preset(&first, "llamacpp/local");
        earlier.turn().await.unwrap();
        let mut chat = Chat::with(&second, json!({})).after(earlier);
        chat.max_output = Some(500);
        let error = chat.turn().await.unwrap_err();
        let is_signature = dialect == Dialect::Gemini;
        let kind = if is_signature { ModelErrorKind::Reasoning } else { ModelErrorKind::Rejected };
        assert_eq!(error.kind, kind);
        assert_says(&error.message, words);
    }
}

#[tokio::test]
async fn reasoning_goes_back_in_the_form_that_its_author_wants() {
    let signature = "bW9jay1zaWduYXR1cmU=";
    let detail =
        json!({"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": signature});
    for (model, dialect) in PRESETS {
        let (place, expected) = match dialect {
            Dialect::OpenRouter => ("/reasoning_details", json!([detail])),
            Dialect::Gemini => {
                ("/tool_calls/0/extra_content/google/thought_signature", json!(signature))
            }
            Dialect::Mistral => ("/content/0/thinking/0/text", json!(THOUGHT)),
            Dialect::Ollama | Dialect::Together | Dialect::Cerebras => {
                ("/reasoning", json!(THOUGHT))
            }
            Dialect::OpenAi | Dialect::Groq => ("/reasoning", Value::Null),
            _ => ("/reasoning_content", json!(THOUGHT)),
        };
        let server = server(dialect);
        let mut chat = Chat::preset(&server, model);
        chat.turn().await.unwrap();
        chat.turn().await.unwrap();
        let sent = last_body(&server)["messages"][2].pointer(place).cloned();
        assert_eq!(sent.unwrap_or_default(), expected, "{model}");
    }
}

#[tokio::test]
async fn any_preset_takes_over_from_any_other_without_its_reasoning() {
    for (author, dialect) in PRESETS {
        let first = server(dialect);
        let mut earlier = Chat::preset(&first, author);
        earlier.turn().await.unwrap();
        for (heir, dialect) in PRESETS.into_iter().filter(|(heir, _)| *heir != author) {
            let second = server(dialect);
            let mut chat = Chat::preset(&second, heir);
            chat.messages.clone_from(&earlier.messages);
            chat.turn().await.unwrap_or_else(|error| panic!("after {author}: {error}"));
            let sent = last_body(&second).to_string();
            assert!(!sent.contains(THOUGHT) && !sent.contains("bW9jay"), "{author}, {heir}");
        }
    }
}

#[tokio::test]
async fn thinking_is_asked_for_in_each_models_terms() {
    use Thinking::{High, Medium, Minimal, Off, Xhigh};
    let effort = |word: &str| json!({"reasoning_effort": word});
    let deep = |word: &str| json!({"thinking": {"type": "enabled"}, "reasoning_effort": word});
    let routed = |word: &str| json!({"reasoning": {"effort": word}});
    for (model, level, expected) in [
        ("openai/gpt-5-mini over chat", None, json!({})),
        ("openai/gpt-5-mini over chat", Some(Off), effort("minimal")),
        ("openai/gpt-5-mini over chat", Some(Xhigh), effort("high")),
        ("openai/gpt-6-sol over chat", Some(Off), effort("none")),
        ("google/gemini-3.8-flash", Some(Minimal), effort("low")),
        ("mistral/mistral-small-latest", Some(Medium), effort("high")),
        ("deepseek/deepseek-flash", Some(Off), json!({"thinking": {"type": "disabled"}})),
        ("deepseek/deepseek-flash", Some(Xhigh), deep("max")),
        ("openrouter/anthropic/claude-haiku-5.5", Some(Off), routed("none")),
        ("openrouter/anthropic/claude-opus-5.5", Some(Off), routed("low")),
        ("zai/glm-5.4", Some(Xhigh), deep("max")),
        ("zai/unlisted", Some(High), json!({})),
        ("moonshotai/kimi-k3.1-pro", Some(Medium), effort("high")),
        ("together/zai-org/GLM-5.3", Some(Off), json!({"reasoning": {"enabled": false}})),
        ("cerebras/qwen-3.8-27b", Some(Off), effort("none")),
        ("llamacpp/local", Some(High), json!({})),
    ] {
        let provider = model.split('/').next().unwrap();
        let server = server(PRESETS.iter().find(|(id, _)| id.starts_with(provider)).unwrap().1);
        let mut chat = Chat::preset(&server, model);
        chat.thinking = level;
        chat.turn().await.unwrap();
        let mut sent = last_body(&server);
        let fields = sent.as_object_mut().unwrap();
        fields.retain(|name, _| name.contains("reasoning") || name.contains("thinking"));
        assert_eq!(sent, expected, "{model} at {level:?}");
    }
}

#[tokio::test]
async fn a_level_that_the_model_cannot_take_is_reported_once() {
    let server = server(Dialect::Generic);
    let mut chat = Chat::with(&server, json!({}));
    chat.thinking = Some(Thinking::High);
    chat.turn().await.unwrap();
    chat.turn().await.unwrap();
    assert_eq!(chat.warnings().len(), 1);
    assert_says(&chat.warnings()[0], "thinking `high` is ignored for mock/coder");
}

#[tokio::test]
async fn a_small_ollama_context_is_reported_once() {
    for (actual, configured, warning) in [
        (Some(4096), None, Some("a context of 4096 tokens, not 128000")),
        (Some(4096), Some(32_000), Some("a context of 4096 tokens, not 32000")),
        (None, None, Some("a context that may be 4096 tokens")),
        (Some(32_000), Some(32_000), None),
        (Some(262_144), None, None),
    ] {
        let running = json!({"models": [
            {"name": "other:latest", "context_length": 1},
            {"name": "qwen3:latest", "context_length": actual},
        ]});
        let builder = MockServer::builder().dialect(Dialect::Ollama).without_key();
        let server = builder.document("/api/ps", running).start(|_| Response::text("Hi."));
        let models = json!([{"id": "qwen3", "contextWindow": configured}]);
        let file = json!({"ollama": {"baseUrl": server.base_url(), "models": models}});
        let mut chat = Chat::new(catalog(file, &[]).choose(None).unwrap());
        chat.turn().await.unwrap();
        chat.say("Again.");
        chat.turn().await.unwrap();
        assert_eq!(chat.warnings().len(), usize::from(warning.is_some()), "{actual:?}");
        if let Some(words) = warning {
            assert_says(&chat.warnings()[0], words);
        }
    }
}

#[tokio::test]
async fn calls_go_on_after_a_fallback_to_any_protocol_and_after_the_return() {
    let others = [
        ("anthropic/claude-sonnet-5-6", Dialect::Generic),
        ("anthropic/claude-haiku-4-5", Dialect::Generic),
        ("openai/gpt-6.2-sol", Dialect::OpenAi),
    ];
    let all: Vec<_> = PRESETS.into_iter().chain(others).collect();
    let start = |&(model, dialect): &(&str, Dialect)| {
        let builder = MockServer::builder().dialect(dialect);
        // Kimi's form of id is one that Anthropic and Mistral refuse.
        let prefix = if model.starts_with("moonshotai") { "functions.read:" } else { "call_" };
        builder.start(move |seen| {
            let response = Response::call("read", json!({})).reasoning(THOUGHT);
            response.call_id(format!("{prefix}{}", seen.turn())).and_call("read", json!({}))
        })
    };
    let servers: Vec<_> = all.iter().map(start).collect();
    let chats: Vec<_> =
        all.iter().zip(&servers).map(|((model, _), server)| Chat::preset(server, model)).collect();
    for first in &chats {
        for second in &chats {
            let mut earlier = Chat::new(first.model.clone());
            for next in [first, second, first] {
                let mut chat = Chat::new(next.model.clone()).after(earlier);
                chat.thinking = Some(Thinking::High);
                let pair = [&first.model.info().id, &second.model.info().id];
                chat.turn().await.unwrap_or_else(|error| panic!("{pair:?}: {error}"));
                earlier = chat;
            }
        }
    }
}

#[tokio::test]
async fn a_reply_that_another_protocol_paused_is_followed_by_a_request_to_go_on() {
    let server = serving(Response::text("So far").finish(StopReason::Paused));
    let mut paused = Chat::preset(&server, "anthropic/claude-sonnet-5-6");
    paused.turn().await.unwrap();
    Chat::with(&server, json!({})).after(paused).turn().await.unwrap();
    assert_eq!(server.requests()[1].text(), "Go.\nSo far\nGo on.");
}
