//! Reasoning, as it is handed on while it streams.

use posse_testkit::{MockServer, PROTOCOLS, Response};
use serde_json::{Value, json};

use crate::support::{Chat, DONE, delta, event, finish, serving};

/// The pieces of reasoning, and the whole text, that are heard of `response`.
async fn heard(api: &str, response: Response) -> (Vec<String>, String) {
    let server = serving(response);
    let mut chat =
        Chat::with(&server, json!({"api": api, "models": [{"id": "m", "reasoning": true}]}));
    chat.turn().await.unwrap();
    let reasoning = chat.heard.reasoning.lock().unwrap().clone();
    (reasoning, chat.heard.pieces.lock().unwrap().concat())
}

#[tokio::test]
async fn every_protocol_hands_on_reasoning_in_pieces_and_apart_from_the_text() {
    for api in PROTOCOLS {
        let (reasoning, text) = heard(api, Response::text("Yes.").reasoning("Let me see.")).await;
        assert_eq!(reasoning, ["Let ", "me ", "see."], "{api}");
        assert_eq!(text, "Yes.", "{api}");
    }
}

#[tokio::test]
async fn reasoning_under_any_name_is_heard_once() {
    let details = json!([{"type": "reasoning.text", "text": "Hm."}]);
    for fields in [
        json!({"reasoning": "Hm."}),
        json!({"reasoning": "Hm.", "reasoning_content": "Hm."}),
        json!({"reasoning": "Hm.", "reasoning_details": details}),
        json!({"reasoning_details": details}),
        json!({"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm."}]}),
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}),
    ] {
        let stream = delta(fields.clone()) + &delta(json!({"content": "Yes."})) + &finish("stop");
        let (reasoning, _) = heard("openai-completions", Response::raw(stream + DONE)).await;
        assert_eq!(reasoning, ["Hm."], "{fields}");
    }
}

#[tokio::test]
async fn inline_reasoning_is_heard_before_its_closing_tag_and_without_the_tags() {
    let pieces = ["<thi", "nk>Is a <", " b? É</", "th", "ink>\nYes."];
    let stream = pieces.map(|piece| delta(json!({"content": piece}))).concat() + &finish("stop");
    let (reasoning, text) = heard("openai-completions", Response::raw(stream + DONE)).await;
    assert_eq!(reasoning, ["Is a ", "< b? É"]);
    assert_eq!(text, "Yes.");
}

#[tokio::test]
async fn the_parts_of_a_summary_are_paragraphs() {
    let part = |text: &str| {
        event(json!({"type": "response.reasoning_summary_part.added"}))
            + &event(json!({"type": "response.reasoning_summary_text.delta", "delta": text}))
    };
    let stream = part("One.") + &part("Two.") + &event(json!({"type": "response.completed"}));
    let (reasoning, _) = heard("openai-responses", Response::raw(stream)).await;
    assert_eq!(reasoning.concat(), "One.\n\nTwo.");
}

#[tokio::test]
async fn a_gateway_that_refuses_to_summarise_claudes_thinking_is_asked_once() {
    let server = MockServer::start(|seen| match seen.body["thinking"]["display"] {
        Value::Null => Response::text("ok"),
        _ => {
            let message = "thinking.display: Extra inputs are not permitted";
            Response::status(400, json!({"error": {"message": message}}).to_string())
        }
    });
    let mut chat = Chat::preset(&server, "anthropic/claude-sonnet-5-5");
    for _ in 0..2 {
        assert_eq!(chat.turn().await.unwrap().text, "ok");
        chat.say("Again.");
    }
    assert_eq!(server.requests().len(), 3);
}
