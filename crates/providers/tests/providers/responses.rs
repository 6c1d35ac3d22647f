//! OpenAI's Responses.

use posse_core::{Arguments, ModelErrorKind, StopReason, Thinking};
use posse_testkit::Response;
use serde_json::{Value, json};

use crate::support::{Chat, event, last_body, outcome_with, serving};

fn api() -> Value {
    json!({"api": "openai-responses"})
}

fn reasoned() -> Response {
    Response::text("Reading.").reasoning("First a.").and_call("read", json!({}))
}

fn labels(body: &Value) -> Vec<Value> {
    let items = body["input"].as_array().unwrap()[1..].iter();
    items.map(|item| json!([item["type"], item["id"], item["phase"]])).collect()
}

#[tokio::test]
async fn reasoning_ids_and_the_phase_go_back_under_one_cache_key() {
    let server = serving(reasoned());
    let mut chat = Chat::preset(&server, "openai/gpt-6-sol");
    chat.thinking = Some(Thinking::Xhigh);
    chat.turn().await.unwrap();
    chat.turn().await.unwrap();
    let (first, body) = (server.requests().remove(0), last_body(&server));
    assert_eq!(
        labels(&body),
        [
            json!(["reasoning", "rs_0", null]),
            json!(["message", "msg_0+rs_0", "commentary"]),
            json!(["function_call", "fc_0_0+rs_0", null]),
            json!(["function_call_output", null, null]),
        ]
    );
    assert_eq!(first.thinking, Some(Thinking::Xhigh));
    assert_eq!(first.body["prompt_cache_key"].as_str().unwrap(), body["prompt_cache_key"]);
}

#[tokio::test]
async fn reasoning_that_cannot_be_sent_back_takes_the_ids_with_it() {
    let server = serving(reasoned());
    let mut chat = Chat::preset(&server, "openai/not-in-the-catalog");
    chat.turn().await.unwrap();
    chat.turn().await.unwrap();
    assert_eq!(
        labels(&last_body(&server))[..2],
        [json!(["message", null, "commentary"]), json!(["function_call", null, null])]
    );
}

#[tokio::test]
async fn a_call_that_never_ends_is_not_run() {
    let item = json!({"type": "function_call", "call_id": "c", "name": "read", "arguments": ""});
    let stream = event(json!({"type": "response.output_item.added", "item": item}))
        + &event(json!({"type": "response.incomplete", "response": {}}));
    let reply = outcome_with(api(), Response::raw(stream)).await.unwrap();
    assert_eq!(reply.stop, StopReason::Length);
    assert!(matches!(reply.calls[0].arguments, Arguments::Malformed(_)));
}

#[tokio::test]
async fn an_error_in_the_stream_has_its_kind() {
    let failed =
        |code: &str| json!({"type": "response.failed", "response": {"error": {"code": code}}});
    for (last, expected) in [
        (failed("server_error"), ModelErrorKind::Transient),
        (failed("rate_limit_exceeded"), ModelErrorKind::RateLimited),
        (failed("context_length_exceeded"), ModelErrorKind::Overflow),
        (json!({"type": "error", "code": "insufficient_quota"}), ModelErrorKind::Quota),
        (json!({"type": "response.failed"}), ModelErrorKind::Transient),
    ] {
        let error = outcome_with(api(), Response::raw(event(last.clone()))).await.unwrap_err();
        assert_eq!(error.kind, expected, "{last}");
    }
}
