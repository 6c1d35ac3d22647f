//! What is sent, and over how many connections.

use posse_core::{Arguments, Message};
use posse_testkit::{MockServer, Response};
use serde_json::json;

use crate::support::{Chat, catalog, last_body, provider, serving};

#[tokio::test]
async fn a_request_holds_the_conversation_and_no_more() {
    let server = MockServer::start(|_| Response::call("read", json!({"path": "a\"\n"})));
    let mut chat = Chat::with(&server, json!({}));
    chat.turn().await.unwrap();
    chat.turn().await.unwrap();
    let function = json!({"name": "read", "arguments": r#"{"path":"a\"\n"}"#});
    assert_eq!(
        last_body(&server),
        json!({
            "model": "coder", "stream": true, "stream_options": {"include_usage": true},
            "tools": [{"type": "function", "function": {
                "name": "read", "description": "Reads a file.",
                "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
            }}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Go."},
                {"role": "assistant", "content": null,
                 "tool_calls": [{"id": "call_0_0", "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": "call_0_0", "content": "ok"},
            ],
        })
    );
}

#[tokio::test]
async fn a_message_is_encoded_once() {
    let server = MockServer::start(|_| Response::call("read", json!({})));
    let mut chat = Chat::with(&server, json!({}));
    chat.turn().await.unwrap();
    // Callers only append, so a change to the past shows whether it is read again.
    chat.messages[0] = Message::User("Changed.".into());
    chat.turn().await.unwrap();
    assert_eq!(server.requests()[1].task(), "Go.");
}

#[tokio::test]
async fn a_repeat_after_a_failure_sends_the_same_request() {
    let server = serving(Response::text("Half a reply").cut());
    let mut chat = Chat::with(&server, json!({}));
    chat.turn().await.unwrap_err();
    chat.turn().await.unwrap_err();
    assert_eq!(server.requests()[0], server.requests()[1]);
}

#[tokio::test]
async fn all_models_of_a_catalog_share_a_connection_that_is_made_when_needed() {
    let server = serving(Response::text("Hi."));
    let catalog = catalog(json!({"mock": provider(&server, json!({}))}), &[]);
    let chats = ["mock/a", "mock/b"].map(|name| Chat::new(catalog.find(name, None).unwrap()));
    assert_eq!(server.connections(), 0);
    for mut chat in chats {
        for _ in 0..5 {
            chat.turn().await.unwrap();
            chat.say("Again.");
        }
    }
    assert_eq!((server.requests().len(), server.connections()), (10, 1));
}

#[tokio::test]
async fn what_a_server_would_refuse_is_not_replayed() {
    let server = MockServer::start(|seen| match seen.last() {
        "Go." => Response::raw_call("read", r#"{"path": "half"#).and_raw_call("my tool!", "[1]"),
        _ => Response::text(" \n"),
    });
    let mut chat = Chat::with(&server, json!({}));
    let calls = chat.turn().await.unwrap().calls;
    assert!(calls.iter().all(|call| matches!(call.arguments, Arguments::Malformed(_))));
    chat.turn().await.unwrap();
    chat.say("Anything?");
    chat.turn().await.unwrap();
    let last = server.requests().pop().unwrap();
    assert_eq!(last.turn(), 1, "the empty reply is left out");
    let sent = &last.body["messages"][2]["tool_calls"];
    assert_eq!(sent[0]["function"], json!({"name": "read", "arguments": "{}"}));
    assert_eq!(sent[1]["function"], json!({"name": "my_tool_", "arguments": "{}"}));
}

#[tokio::test]
async fn the_output_limit_is_the_lowest_that_applies() {
    let server = serving(Response::text("Hi."));
    let limit = async |max_tokens: Option<u64>, wanted, text: &str| {
        let model = json!({"id": "coder", "contextWindow": 16_000, "maxTokens": max_tokens});
        let mut chat = Chat::with(&server, json!({"models": [model]}));
        chat.max_output = wanted;
        chat.say(text);
        chat.turn().await.unwrap();
        server.requests().pop().unwrap().max_output
    };
    assert_eq!(limit(None, None, "a").await, None);
    assert_eq!(limit(Some(8000), Some(9000), "a").await, Some(8000));
    assert_eq!(limit(Some(8000), Some(50), "a").await, Some(50));
    let crowded = limit(Some(8000), None, &"a".repeat(36_000)).await.unwrap();
    assert!((3500..4000).contains(&crowded), "{crowded}");
}

#[tokio::test]
async fn sampling_parameters_are_added_but_cannot_replace_the_conversation() {
    let server = serving(Response::text("Hi."));
    let model = json!({"id": "coder", "samplingParams": {"temperature": 0.5, "messages": []}});
    Chat::with(&server, json!({"models": [model]})).turn().await.unwrap();
    assert_eq!(last_body(&server)["temperature"], 0.5);
    assert_eq!(server.requests()[0].task(), "Go.");
}

#[tokio::test]
async fn sampling_parameters_cannot_raise_the_limit_of_a_request() {
    for (api, field) in [
        ("openai-completions", "max_completion_tokens"),
        ("anthropic-messages", "max_tokens"),
        ("openai-responses", "max_output_tokens"),
    ] {
        let server = serving(Response::text("Hi."));
        let model = json!({"id": "coder", "samplingParams": {field: 9000}});
        let mut chat = Chat::with(&server, json!({"api": api, "models": [model]}));
        for (limit, sent) in [(None, 9000), (Some(300), 300)] {
            chat.max_output = limit;
            chat.turn().await.unwrap();
            chat.say("More.");
            assert_eq!(last_body(&server)[field], sent, "{api}");
        }
    }
}

#[tokio::test]
async fn a_base_url_may_end_in_a_slash_or_the_whole_path() {
    let server = serving(Response::text("Hi."));
    for ending in ["/", "/chat/completions", "?api-version=1"] {
        let mut chat = Chat::with(&server, json!({"baseUrl": server.base_url() + ending}));
        assert_eq!(chat.turn().await.unwrap().text, "Hi.");
    }
}

#[tokio::test]
async fn a_local_server_is_reached_without_the_proxy() {
    let (server, proxy) = (serving(Response::text("Hi.")), serving(Response::text("Proxy.")));
    let file = json!({"mock": provider(&server, json!({}))});
    let model = catalog(file, &[("HTTP_PROXY", &proxy.base_url())]).choose(None).unwrap();
    assert_eq!(Chat::new(model).turn().await.unwrap().text, "Hi.");
    assert_eq!(proxy.connections(), 0);
}
