//! What counts as an answer, in all three protocols.

use posse_core::{ModelError, ModelErrorKind, Reply, StopReason};
use posse_testkit::{MockServer, PROTOCOLS, Response};
use serde_json::{Value, json};

use crate::support::{
    Chat, DONE, assert_says, delta, event, finish, last_body, outcome, outcome_with, serving,
};

const QWEN_CALL: &str =
    "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>";

fn chat(server: &MockServer, api: &str) -> Chat {
    Chat::with(server, json!({"api": api, "models": [{"id": "coder", "reasoning": true}]}))
}

/// A reply whose text streams `size` characters at a time.
fn in_pieces(api: &str, text: &str, size: usize) -> Response {
    let characters: Vec<char> = text.chars().collect();
    let piece = |piece: &[char]| match (api, String::from_iter(piece)) {
        ("openai-completions", text) => delta(json!({"content": text})),
        ("anthropic-messages", text) => {
            event(json!({"type": "content_block_delta", "index": 0, "delta": {"text": text}}))
        }
        (_, text) => event(json!({"type": "response.output_text.delta", "delta": text})),
    };
    let end = match api {
        "openai-completions" => finish("stop"),
        "anthropic-messages" => {
            event(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}))
        }
        _ => event(json!({"type": "response.completed", "response": {}})),
    };
    Response::raw(characters.chunks(size).map(piece).collect::<String>() + &end)
}

#[track_caller]
fn assert_unusable(outcome: Result<Reply, ModelError>, words: &str) -> ModelError {
    let error = outcome.unwrap_err();
    assert_eq!(
        (error.kind, error.free, error.before_output),
        (ModelErrorKind::Unusable, false, false)
    );
    assert_says(&error.message, words);
    error
}

#[tokio::test]
async fn an_unknown_reason_for_stopping_is_no_answer_and_its_usage_is_kept() {
    for api in PROTOCOLS {
        for reason in ["function_call_filter: MALFORMED_FUNCTION_CALL", "schema_enforcement_failed"]
        {
            let response = Response::text("").finish_with(reason).usage(700, 30);
            let error = assert_unusable(outcome_with(json!({"api": api}), response).await, reason);
            assert_eq!(error.usage.unwrap().tokens(), 730, "{api}");
        }
    }
    let routed =
        json!({"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"});
    let stream = event(json!({"choices": [routed]})) + DONE;
    let error = assert_unusable(outcome(Response::raw(stream)).await, "MALFORMED_FUNCTION_CALL");
    assert_eq!(error.usage, None);
}

#[tokio::test]
async fn a_call_that_groq_cannot_parse_is_unusable_whatever_the_model_wrote() {
    let report = json!({"error": {
        "message": "Failed to call a function", "type": "invalid_request_error",
        "code": "tool_use_failed", "failed_generation": "the image is over the spend limit",
    }});
    for response in [Response::status(400, report.to_string()), Response::raw(event(report))] {
        assert_unusable(outcome(response).await, "Failed to call a function");
    }
}

#[tokio::test]
async fn a_call_written_as_text_is_no_answer_however_it_is_split() {
    let hermes = r#"<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>"#;
    for text in [
        QWEN_CALL.to_owned(),
        format!("Let me look.\n\n{QWEN_CALL}\n"),
        format!("Let me look. {hermes}"),
        format!("{hermes}\nI have read it."),
        format!("```\nls\n```\n{hermes}"),
        format!("<think>First a.</think>{hermes}"),
        format!("<think>First a.\n{QWEN_CALL}\n</think>"),
        "Now:\n<function=no_such_tool>{}</function>\n</tool_call>".to_owned(),
        r#"[TOOL_CALLS]read{"path": "a"}"#.to_owned(),
        "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"read\">".to_owned(),
        r#"{"name": "read", "parameters": {"path": "a"}}"#.to_owned(),
    ] {
        for api in PROTOCOLS {
            for size in [1, 7, 1000] {
                let outcome = outcome_with(json!({"api": api}), in_pieces(api, &text, size)).await;
                assert!(outcome.is_err(), "{api}: {text}");
                assert_unusable(outcome, "wrote a tool call as text");
            }
        }
    }
}

#[tokio::test]
async fn a_call_in_the_reasoning_spoils_only_a_reply_that_has_nothing_else() {
    let thought = format!("I need the file.\n{QWEN_CALL}");
    for api in PROTOCOLS {
        let turn = async |response: Response| {
            chat(&serving(response.reasoning(&thought)), api).turn().await
        };
        let error = assert_unusable(turn(Response::text("")).await, "as text");
        assert_eq!(error.usage.unwrap().tokens(), 15);
        assert_eq!(turn(Response::text("It is empty.")).await.unwrap().text, "It is empty.");
        assert_eq!(turn(Response::call("read", json!({}))).await.unwrap().calls.len(), 1);
    }
}

#[tokio::test]
async fn an_answer_that_quotes_a_call_or_a_tag_stands_whole() {
    for text in [
        format!("Qwen writes:\n```xml\n{QWEN_CALL}\n```"),
        format!("Qwen writes:\n{QWEN_CALL}\nThe server parses that."),
        "The parser will read `<tool_call>{\"name\": \"read\"}</tool_call>`".to_owned(),
        "For example:\n\n    <tool_call>{\"name\": \"read\"}</tool_call>".to_owned(),
        "<tool_call> is the tag, and it ends at </tool_call>".to_owned(),
        r#"{"name": "Ada", "arguments": {"for": 1}}"#.to_owned(),
        "It strips <think>this</think> from replies.".to_owned(),
        "```\n<think>a</think>\n</think>\n```\n".to_owned(),
        "The tag is:\n<think>\nand no more.".to_owned(),
        " \n<thi".to_owned(),
    ] {
        for api in PROTOCOLS {
            let server = serving(in_pieces(api, &text, 1));
            let mut chat = chat(&server, api);
            assert_eq!(chat.turn().await.unwrap().text, text, "{api}");
            assert_eq!(chat.heard.pieces.lock().unwrap().concat(), text, "{api}");
        }
    }
}

#[tokio::test]
async fn inline_reasoning_is_neither_streamed_nor_a_part_of_the_answer() {
    for (text, answer) in [
        ("<think>Is a < b?\n```</think>\n\nYes é.", "Yes é."),
        ("\n<think></think><thought>Hm.</thought> Yes.", "Yes."),
        ("One.\n<think>Is there more?</think>\nTwo.", "One.\nTwo."),
    ] {
        for api in PROTOCOLS {
            for size in [1, 2, 5, 1000] {
                let server = serving(in_pieces(api, text, size));
                let mut chat = chat(&server, api);
                assert_eq!(chat.turn().await.unwrap().text, answer, "{api}");
                assert_eq!(chat.heard.pieces.lock().unwrap().concat(), answer, "{api}");
            }
        }
    }
}

#[tokio::test]
async fn reasoning_that_lacks_one_of_its_tags_is_still_no_answer() {
    let opened_by_the_template = Response::text("Is it so?\n</think>\n\nYes.");
    assert_eq!(outcome(opened_by_the_template).await.unwrap().text, "Yes.");
    let unclosed = Response::text("<think>Is it so?");
    assert_unusable(outcome(unclosed.clone()).await, "reasoning and no answer");
    let cut = outcome(unclosed.finish(StopReason::Length)).await.unwrap();
    assert_eq!((cut.text.as_str(), cut.stop), ("", StopReason::Length));
}

#[tokio::test]
async fn taking_out_inline_reasoning_loses_nothing_that_its_author_wants_back() {
    let response = Response::text("<think>Hm.</think>Reading.").reasoning("First a.");
    for (api, kept) in PROTOCOLS.into_iter().zip(["<think>Hm.</think>", "First a.", "rs_0"]) {
        let server = serving(response.clone().and_call("read", json!({})));
        let mut first = chat(&server, api);
        first.turn().await.unwrap();
        first.turn().await.unwrap();
        assert_says(&last_body(&server).to_string(), kept);
        let other = json!({"api": api, "models": [{"id": "other"}]});
        Chat::with(&server, other).after(first).turn().await.unwrap();
        assert!(!last_body(&server).to_string().contains("Hm."), "{api}");
    }
}

#[tokio::test]
async fn the_reason_for_a_refusal_is_kept_apart_from_the_text() {
    for api in PROTOCOLS {
        let response = Response::text("Well.").refusing("I cannot help with that.");
        let reply = outcome_with(json!({"api": api}), response).await.unwrap();
        assert_eq!((reply.stop, reply.text.as_str()), (StopReason::Refusal, "Well."), "{api}");
        assert_eq!(reply.refusal.as_deref(), Some("I cannot help with that."), "{api}");
    }
    let details = json!({"type": "refusal", "category": "cyber", "explanation": Value::Null});
    let last = json!({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}});
    let reply =
        outcome_with(json!({"api": "anthropic-messages"}), Response::raw(event(last))).await;
    assert_eq!(reply.unwrap().refusal.as_deref(), Some("cyber"));
}
