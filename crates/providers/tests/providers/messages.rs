//! Anthropic's protocol.

use posse_core::{ModelErrorKind, StopReason, Thinking};
use posse_testkit::{MockServer, Response};
use serde_json::{Value, json};

use crate::support::{Chat, event, last_body, outcome_with, serving};

const API: &str = "anthropic-messages";

fn stream(events: &[Value]) -> Response {
    Response::raw(events.iter().cloned().map(event).collect::<String>())
}

fn ending(reason: &str, usage: Value) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
}

#[tokio::test]
async fn the_base_url_may_end_in_v1_and_a_gateway_gets_a_bearer_token() {
    let server = serving(Response::text("ok"));
    let root = server.base_url().replace("/v1", "");
    for ending in ["", "/", "/v1", "/v1/", "/v1/messages"] {
        let changes = json!({"api": API, "baseUrl": format!("{root}{ending}")});
        Chat::with(&server, changes).turn().await.unwrap();
    }
    Chat::with(&server, json!({"api": API, "authHeader": true})).turn().await.unwrap();
    let bearers: Vec<_> =
        server.requests().iter().map(|seen| seen.headers.contains_key("authorization")).collect();
    assert_eq!(bearers, [false, false, false, false, false, true]);
}

#[tokio::test]
async fn the_prompt_the_last_request_and_this_one_each_end_in_a_cache_mark() {
    let server = MockServer::start(|seen| match seen.turn() {
        3 if seen.last() == "ok" => Response::status(500, "down"),
        _ => (0..12).fold(Response::text(""), |reply, _| reply.and_call("read", json!({}))),
    });
    let mut chat = Chat::preset(&server, "anthropic/claude-sonnet-5-5");
    for _ in 0..5 {
        let _ = chat.turn().await;
    }
    let marked = |body: &Value| -> Vec<usize> {
        let messages = body["messages"].as_array().unwrap().iter().enumerate();
        let has_mark = |message: &Value| {
            message["content"].as_array().unwrap().last().unwrap().get("cache_control").is_some()
        };
        assert!(body["system"][0]["cache_control"].is_object());
        messages.filter(|(_, message)| has_mark(message)).map(|(position, _)| position).collect()
    };
    let marks: Vec<_> = server.requests().iter().map(|seen| marked(&seen.body)).collect();
    assert_eq!(marks, [vec![0], vec![0, 2], vec![2, 4], vec![4, 6], vec![4, 6]]);
}

#[tokio::test]
async fn input_includes_both_cache_counts_and_later_counts_are_totals() {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 100, "output_tokens": 1});
    let server = serving(stream(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 4}}),
        ending("pause_turn", json!({"input_tokens": null, "output_tokens": 7})),
    ]));
    let reply = Chat::preset(&server, "anthropic/claude-haiku-4-5").turn().await.unwrap();
    let usage = reply.usage;
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (1110, 1000, 7));
    assert_eq!(usage.cost_usd, Some((10.0 + 100.0 + 125.0 + 35.0) / 1e6));
    assert_eq!(reply.stop, StopReason::Paused);
}

#[tokio::test]
async fn blocks_go_back_whole_and_in_their_order() {
    let blocks = json!([
        {"type": "thinking", "thinking": "", "signature": "bW9jay1zaWduYXR1cmU=0"},
        {"type": "text", "text": "é"},
        {"type": "tool_use", "id": "t1", "name": "read", "input": {"path": "a"}},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "b"},
    ]);
    let starts = blocks.as_array().unwrap().iter().enumerate().map(|(index, block)| {
        json!({"type": "content_block_start", "index": index, "content_block": block})
    });
    let server =
        serving(stream(&starts.chain([ending("tool_use", json!({}))]).collect::<Vec<_>>()));
    let mut chat = Chat::with(&server, json!({"api": API}));
    assert_eq!(chat.turn().await.unwrap().text, "éb");
    chat.turn().await.unwrap();
    assert_eq!(last_body(&server)["messages"][1]["content"], blocks);
}

#[tokio::test]
async fn thinking_is_an_effort_or_a_budget_as_the_model_takes_it() {
    use Thinking::{High, Minimal, Off, Xhigh};
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let effort = |word: &str| json!([adaptive, {"effort": word}]);
    let budget = |tokens: u64| json!([{"type": "enabled", "budget_tokens": tokens}, null]);
    let server = serving(Response::text("ok"));
    for (model, level, limit, expected) in [
        ("sonnet-5-5", None, None, json!([adaptive, null])),
        ("haiku-4-5", None, None, json!([null, null])),
        ("sonnet-5-5", Some(Off), None, effort("low")),
        ("opus-5-5", Some(Xhigh), None, effort("xhigh")),
        ("haiku-5-5", Some(Off), None, json!([{"type": "disabled"}, null])),
        ("haiku-4-5", Some(Minimal), None, budget(1024)),
        ("haiku-4-5", Some(High), None, budget(16_384)),
        ("haiku-4-5", Some(High), Some(4000), budget(2976)),
        ("haiku-4-5", Some(High), Some(1500), json!([null, null])),
    ] {
        let mut chat = Chat::preset(&server, &format!("anthropic/claude-{model}"));
        (chat.thinking, chat.max_output) = (level, limit);
        chat.turn().await.unwrap();
        let body = last_body(&server);
        assert_eq!(json!([body["thinking"], body["output_config"]]), expected, "{model} {level:?}");
    }
}

#[tokio::test]
async fn a_model_that_thinks_unasked_is_asked_for_a_summary() {
    let summarized = json!({"type": "adaptive", "display": "summarized"});
    let server = serving(Response::text("ok"));
    for (id, expected) in [
        ("claude-opus-5", &summarized),
        ("claude-sonnet-5", &summarized),
        ("claude-opus-4-8", &Value::Null),
    ] {
        let provider = json!({"api": API, "models": [{"id": id, "reasoning": true}]});
        Chat::with(&server, provider).turn().await.unwrap();
        assert_eq!(&last_body(&server)["thinking"], expected, "{id}");
    }
}

#[tokio::test]
async fn a_budget_waits_for_the_end_of_calls_that_began_without_thinking() {
    let server = MockServer::start(|seen| match seen.turn() {
        0 => Response::call("read", json!({})),
        _ => Response::text("ok"),
    });
    let mut chat = Chat::preset(&server, "anthropic/claude-haiku-4-5");
    chat.turn().await.unwrap();
    chat.thinking = Some(Thinking::Low);
    chat.turn().await.unwrap();
    assert_eq!(last_body(&server)["thinking"], Value::Null);
    chat.say("More.");
    chat.turn().await.unwrap();
    assert_eq!(last_body(&server)["thinking"]["budget_tokens"], 2048);
}

#[tokio::test]
async fn a_paused_reply_is_sent_back_to_go_on() {
    let server = serving(Response::text("So far ").finish(StopReason::Paused));
    let mut chat = Chat::with(&server, json!({"api": API}));
    chat.turn().await.unwrap();
    chat.turn().await.unwrap();
    assert_eq!(server.requests()[1].last(), "So far");
}

#[tokio::test]
async fn an_error_in_the_stream_has_its_kind() {
    for (kind, expected) in [
        ("overloaded_error", ModelErrorKind::Transient),
        ("rate_limit_error", ModelErrorKind::RateLimited),
        ("invalid_request_error", ModelErrorKind::Rejected),
    ] {
        let error = json!({"type": "error", "error": {"type": kind, "message": "no"}});
        let failed = outcome_with(json!({"api": API}), stream(&[error])).await.unwrap_err();
        assert_eq!(failed.kind, expected, "{kind}");
    }
}
