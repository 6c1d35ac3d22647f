//! Cache marks and routing keys, and thinking that is bound to the start of its request.

use posse_core::{ModelErrorKind, Thinking};
use posse_testkit::{CacheUse, Dialect, Latch, MockServer, PROTOCOLS, Response, Seen};
use serde_json::{Value, json};

use crate::support::{Chat, catalog, last_body, serving};

fn calling(dialect: Dialect) -> MockServer {
    MockServer::builder().dialect(dialect).start(|_| Response::call("read", json!({})))
}

/// The text or the type of each block of the messages that has a mark.
fn marked(body: &Value) -> Vec<String> {
    let messages = body["messages"].as_array().unwrap().iter();
    let blocks = messages.filter_map(|message| message["content"].as_array()).flatten();
    let label = |block: &Value| {
        block["text"].as_str().or(block["content"][0]["text"].as_str()).unwrap().to_owned()
    };
    blocks.filter(|block| block.get("cache_control").is_some()).map(label).collect()
}

#[tokio::test]
async fn every_anthropic_model_on_openrouter_has_marks_and_no_other_does() {
    for (id, expected) in [
        ("anthropic/claude-sonnet-5.6", &["Be brief.", "1", "2"][..]),
        ("anthropic/claude-not-listed", &["Be brief.", "1", "2"]),
        ("~anthropic/claude-opus-latest", &["Be brief.", "1", "2"]),
        ("openai/gpt-6-sol", &[]),
    ] {
        let server = calling(Dialect::OpenRouter);
        let mut chat = Chat::preset(&server, &format!("openrouter/{id}"));
        for turn in 1..=3 {
            chat.result = turn.to_string();
            chat.turn().await.unwrap();
        }
        assert_eq!(marked(&last_body(&server)), expected, "{id}");
        assert!(chat.model.info().has_prompt_cache);
    }
}

#[tokio::test]
async fn the_mark_goes_before_a_notice_that_will_not_be_sent_again() {
    for (model, dialect, expected) in [
        ("anthropic/claude-sonnet-5-6", Dialect::Generic, &["Go.", "ok"][..]),
        (
            "openrouter/anthropic/claude-sonnet-5.6",
            Dialect::OpenRouter,
            &["Be brief.", "Go.", "ok"],
        ),
    ] {
        let server = calling(dialect);
        let mut first = Chat::preset(&server, model);
        first.turn().await.unwrap();
        let mut with_new_memo = Chat::preset(&server, model);
        with_new_memo.messages.clone_from(&first.messages);
        for mut chat in [first, with_new_memo] {
            chat.notice = Some("Wrap up.");
            chat.turn().await.unwrap();
            assert_eq!(server.requests().pop().unwrap().last(), "Wrap up.");
            assert_eq!(marked(&last_body(&server)), expected, "{model}");
        }
    }
}

#[tokio::test]
async fn a_notice_leaves_no_trace_in_the_next_request() {
    for api in PROTOCOLS {
        for response in [Response::call("read", json!({})), Response::text("Done.")] {
            let server = serving(response);
            let mut chat = Chat::with(&server, json!({"api": api}));
            chat.notice = Some("Wrap up.");
            chat.turn().await.unwrap();
            chat.turn().await.unwrap();
            let text = server.requests().pop().unwrap().text();
            assert!(
                text.ends_with("Wrap up.") && text.matches("Wrap up.").count() == 1,
                "{api}: {text}"
            );
        }
    }
}

#[tokio::test]
async fn requests_with_the_same_tools_and_system_prompt_have_one_routing_key() {
    for (model, dialect, place) in [
        ("xai/grok-4.7", Dialect::Xai, "x-grok-conv-id"),
        ("openrouter/any/model", Dialect::OpenRouter, "x-session-id"),
        ("mistral/mistral-medium-latest", Dialect::Mistral, "prompt_cache_key"),
        ("fireworks/any", Dialect::Generic, "x-session-affinity"),
        ("openai/gpt-6.2-sol", Dialect::OpenAi, "prompt_cache_key"),
    ] {
        let server = calling(dialect);
        let mut chats = [(); 4].map(|()| Chat::preset(&server, model));
        chats[1].messages = vec![posse_core::Message::User("Another item.".into())];
        chats[2].system += " And kind.";
        chats[3].tools[0].description += " Slowly.";
        for chat in &mut chats {
            chat.turn().await.unwrap();
        }
        let key = |seen: &Seen| {
            let header = seen.headers.get(place).map(String::as_str);
            header.or(seen.body[place].as_str()).unwrap().to_owned()
        };
        let keys: Vec<_> = server.requests().iter().map(key).collect();
        assert!(
            keys[0] == keys[1] && keys[0] != keys[2] && keys[0] != keys[3],
            "{model}: {keys:?}"
        );
    }
}

#[tokio::test]
async fn the_users_own_routing_key_is_kept() {
    let server = calling(Dialect::Generic);
    let changes = json!({"compat": {"cacheKeyHeader": "x-key"}, "headers": {"X-Key": "mine"}});
    Chat::with(&server, changes).turn().await.unwrap();
    assert_eq!(server.requests()[0].headers["x-key"], "mine");
}

#[test]
fn a_model_is_known_to_have_a_cache_by_its_protocol_its_key_or_its_prices() {
    let keys = ["ANTHROPIC", "DEEPSEEK", "XAI", "CEREBRAS"].map(|name| format!("{name}_API_KEY"));
    let catalog = catalog(json!({}), &keys.each_ref().map(|name| (name.as_str(), "k")));
    for (model, expected) in [
        ("anthropic/unlisted", true),
        ("xai/unlisted", true),
        ("deepseek/deepseek-flash", true),
        ("cerebras/gpt-oss-120b", false),
        ("ollama/qwen3", false),
    ] {
        assert_eq!(catalog.find(model, None).unwrap().info().has_prompt_cache, expected, "{model}");
    }
}

#[tokio::test]
async fn a_shared_prefix_is_read_only_once_the_response_that_writes_it_has_begun() {
    let begin = Latch::new();
    let held = begin.clone();
    let builder = MockServer::builder().prompt_cache();
    let server = builder.start(move |_| Response::call("read", json!({})).held_until(&held));
    let item = |task: &str, system_bytes: usize| {
        let mut chat = Chat::preset(&server, "anthropic/claude-sonnet-5-6");
        chat.system = "a".repeat(system_bytes);
        chat.messages = vec![posse_core::Message::User(task.into())];
        chat
    };
    let mut chats = [item("1", 10_000), item("2", 10_000), item("3", 10_000), item("4", 3000)];
    let [first, second, later, short] = &mut chats;
    let release = async {
        server.until(|requests| requests.len() == 2).await;
        begin.open();
    };
    let (one, two, ()) = tokio::join!(first.turn(), second.turn(), release);
    let cold = [one.unwrap().usage, two.unwrap().usage];
    let warm = later.turn().await.unwrap().usage;
    later.turn().await.unwrap();
    short.turn().await.unwrap();

    assert_eq!(cold.map(|usage| usage.cached_tokens), [0, 0]);
    assert!(warm.cached_tokens > 2500 && warm.cost_usd.unwrap() < cold[0].cost_usd.unwrap() / 10.0);
    let uses = server.cache_uses();
    assert_eq!(uses[0], CacheUse { read: 0, written: cold[0].input_tokens, fresh: 0 });
    assert_eq!(uses[3].read, warm.input_tokens, "a turn reads all of the one before");
    assert_eq!((uses[4].read, uses[4].written), (0, 0), "under 1,024 tokens");
}

/// Thinks and calls, and then goes on under another system prompt.
async fn after_a_change(
    server: &MockServer,
    changes: Value,
    level: Option<Thinking>,
) -> Result<(), ModelErrorKind> {
    let mut before = Chat::with(server, changes.clone());
    before.thinking = level;
    before.turn().await.unwrap();
    before.turn().await.unwrap();
    let mut after = Chat::with(server, changes).after(before);
    after.thinking = level;
    after.system += " It is a new day.";
    after.turn().await.map(drop).map_err(|error| error.kind)
}

#[tokio::test]
async fn claudes_thinking_survives_a_change_to_the_start_of_the_request() {
    let server = serving(Response::call("read", json!({})).reasoning("First a."));
    let provider = |id: &str, compat: Value| {
        json!({"api": "anthropic-messages", "headers": {"anthropic-beta": "mine"}, "compat": compat,
               "models": [{"id": id, "reasoning": true}]})
    };
    for level in [None, Some(Thinking::High)] {
        assert_eq!(
            after_a_change(&server, provider("claude-opus-5-6", json!({})), level).await,
            Ok(())
        );
        let betas = &server.requests().pop().unwrap().headers["anthropic-beta"];
        assert_eq!(betas, "mine,thinking-binding-controls-2026-08-01");

        let older = provider("claude-sonnet-4-6", json!({}));
        assert_eq!(after_a_change(&server, older, level).await, Ok(()));
        let unasked = provider("claude-opus-5-6", json!({"supportsThinkingBinding": false}));
        assert_eq!(after_a_change(&server, unasked, level).await, Err(ModelErrorKind::Reasoning));
    }
}
