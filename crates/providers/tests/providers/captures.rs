//! Replies of a real llama.cpp server.

use std::fs;
use std::path::PathBuf;

use posse_core::{ModelError, ModelErrorKind, Reply, StopReason, ToolCall, Usage};
use posse_testkit::Response;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{assert_says, outcome, outcome_with};

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/captures")
}

/// Serves the capture `name`, with a chunk ending at each of `cuts`.
async fn replay(name: &str, cuts: &[Index]) -> Result<Reply, ModelError> {
    let read = |ending| fs::read(folder().join(format!("{name}.{ending}")));
    let head = String::from_utf8(read("headers").unwrap()).unwrap();
    let field = |start| head.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    let response = match field("HTTP ").parse().unwrap() {
        200 => {
            let body = read("sse").unwrap();
            let mut ends: Vec<_> = cuts.iter().map(|cut| cut.index(body.len())).collect();
            ends.extend([0, body.len()]);
            ends.sort_unstable();
            Response::raw_pieces(ends.windows(2).map(|pair| &body[pair[0]..pair[1]]))
        }
        status => Response::status(status, read("response.json").unwrap()),
    };
    let api = match name.split('/').next() {
        Some("chat") => "openai-completions",
        Some("messages") => "anthropic-messages",
        _ => "openai-responses",
    };
    // Responses shows a cut only by reaching the limit. The mock takes none below 16.
    let request: Value = serde_json::from_slice(&read("request.json").unwrap()).unwrap_or_default();
    let limit = request["max_output_tokens"].as_u64().filter(|limit| *limit >= 16);
    let changes = json!({"api": api, "models": [{"id": "coder", "maxTokens": limit}]});
    outcome_with(changes, response.header("content-type", field("Content-Type: "))).await
}

fn replies() -> Vec<(&'static str, Reply)> {
    let reply = |text, calls: &[(&str, &str)], stop, [input, cached, output]: [u64; 3]| {
        let mut reply = Reply::text(text);
        reply.calls = calls.iter().map(|&(id, text)| ToolCall::new(id, "read", text)).collect();
        reply.stop = stop;
        reply.usage = Usage::new(input, output);
        reply.usage.cached_tokens = cached;
        reply.model = "mock/coder".into();
        reply
    };
    let (finished, length) = (StopReason::Finished, StopReason::Length);
    let hello = "Hello, I'm here to help with coding tasks. What can I assist you with today?";
    let one = [("NlRqOFh9ZIEwUPNK7tbWDQi5mRYeCrC9", r#"{"path": "notes.txt"}"#)];
    let two = [
        ("KXDlP6vniPQX81bMz89dZSG5HqGZuVwP", r#"{"path": "notes.txt"}"#),
        ("fRv7DwkKy4RlrLZHxTXg6uEdnmV1oXQ2", r#"{"path": "todo.md"}"#),
    ];
    let cut = [("JlDHcIy3vCFO2V8MiYQA6Ign7nQTJK5D", r#"{"path": "notes.txt"#)];
    let mut reasoned = reply("5", &[], finished, [103, 14, 15]);
    reasoned.native = Some(json!({"reasoning_content": "I add 2 and 3.\n"}));
    let keeping = |mut reply: Reply, part: Value| {
        reply.native = Some(json!({"parts": [part]}));
        reply
    };
    let thought = json!({"type": "thinking", "thinking": "I add 2 and 3.\n", "signature": ""});
    let item = json!({"id": "rs_eKy1lrtoocgmND48vOLERxeAXP4jBSnu", "summary": [], "type": "reasoning",
        "content": [{"text": "I add 2 and 3.\n", "type": "reasoning_text"}], "encrypted_content": ""});
    let message = |length: usize, id: &str| json!({"text": [length, {"id": id}]});
    vec![
        ("chat/text", reply(hello, &[], finished, [23, 8, 20])),
        ("chat/text_truncated", reply("Once upon a time", &[], length, [25, 14, 4])),
        ("chat/reasoning", reasoned),
        ("chat/tool_call", reply("", &one, finished, [285, 9, 31])),
        ("chat/parallel_tool_calls", reply("", &two, finished, [396, 137, 63])),
        ("chat/tool_call_truncated", reply("", &cut, length, [285, 197, 22])),
        ("messages/text", reply(hello, &[], finished, [23, 22, 20])),
        ("messages/text_truncated", reply("Once upon a time", &[], length, [25, 14, 4])),
        (
            "messages/reasoning",
            keeping(reply("", &[], finished, [101, 44, 14]), json!({"reasoning": thought})),
        ),
        (
            "responses/text",
            keeping(
                reply("Hello!", &[], finished, [35, 14, 3]),
                message(6, "msg_0iyybwncNNyvmhfdRn0TrwTchP5Sj4En"),
            ),
        ),
        (
            "responses/text_truncated",
            keeping(
                reply("Once upon a time", &[], finished, [37, 14, 4]),
                message(16, "msg_0GRDDQNElMEVcsLqunizco1iWlChQ7xy"),
            ),
        ),
        (
            "responses/reasoning",
            keeping(reply("", &[], finished, [140, 14, 14]), json!({"reasoning": item})),
        ),
        (
            "messages/tool_call",
            reply(
                "",
                &[("5OxnsPpfVdduacr30EfZtFE9rHS16JvR", r#"{"path": "notes.txt"}"#)],
                finished,
                [281, 197, 31],
            ),
        ),
        (
            "messages/parallel_tool_calls",
            reply(
                "",
                &[
                    ("L9Kyg0uK4sNYAImo3fwhlDNvoU67hdT3", r#"{"path": "notes.txt"}"#),
                    ("2mYKDHg4mDl0WJO9Ae5mcZlFHRxOXW8l", r#"{"path": "todo.md"}"#),
                ],
                finished,
                [392, 250, 63],
            ),
        ),
        (
            "messages/tool_call_truncated",
            reply(
                "",
                &[("fZwhdgiMJpvi6QpSei5P0Xh7Ck1K3sPZ", r#"{"path": "notes.txt"#)],
                length,
                [281, 197, 22],
            ),
        ),
        (
            "responses/tool_call",
            reply(
                "",
                &[("fc_U8ijOwxZiviXF4QCe38zBExZIjeB0RSo", r#"{"path": "notes.txt"}"#)],
                finished,
                [320, 133, 31],
            ),
        ),
        (
            "responses/parallel_tool_calls",
            reply(
                "",
                &[
                    ("fc_3NkeKEC1gaz7osylhSa7wplx3wQOor7C", r#"{"path": "notes.txt"}"#),
                    ("fc_rAJCelc4ovcTX2faaoLNDKUqmBKuuCsR", r#"{"path": "todo.md"}"#),
                ],
                finished,
                [431, 148, 63],
            ),
        ),
        (
            "responses/tool_call_truncated",
            reply(
                "",
                &[("fc_f4qfUiCQQ7UdD16hZEAkmS4Xw3US2Kfc", r#"{"path": "notes.txt"#)],
                length,
                [320, 319, 22],
            ),
        ),
    ]
}

const FAILURES: [(&str, ModelErrorKind, &str); 9] = [
    ("messages/bad_request", ModelErrorKind::Transient, "500: 'messages' is required"),
    ("messages/context_overflow", ModelErrorKind::Overflow, "exceeds the available context size"),
    ("messages/malformed_json", ModelErrorKind::Transient, "500: [json.exception.parse_error.101]"),
    ("responses/bad_request", ModelErrorKind::Rejected, "400: 'input' is required"),
    ("responses/context_overflow", ModelErrorKind::Overflow, "exceeds the available context size"),
    (
        "responses/malformed_json",
        ModelErrorKind::Transient,
        "500: [json.exception.parse_error.101]",
    ),
    ("chat/bad_request", ModelErrorKind::Rejected, "400: 'messages' is required"),
    ("chat/context_overflow", ModelErrorKind::Overflow, "400: request (5021 tokens) exceeds"),
    ("chat/malformed_json", ModelErrorKind::Transient, "500: [json.exception.parse_error.101]"),
];

#[tokio::test]
async fn every_capture_is_read() {
    for (name, expected) in replies() {
        assert_eq!(replay(name, &[]).await, Ok(expected), "{name}");
    }
    for (name, kind, words) in FAILURES {
        let error = replay(name, &[]).await.unwrap_err();
        assert_eq!(error.kind, kind, "{name}");
        assert_says(&error.message, words);
    }
    let entries =
        ["chat", "messages", "responses"].map(|name| fs::read_dir(folder().join(name)).unwrap());
    let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let captures = paths.filter(|path| path.extension().unwrap() == "headers").count();
    assert_eq!(captures, replies().len() + FAILURES.len());
}

#[tokio::test]
async fn a_capture_that_ends_before_its_finish_reason_has_failed() {
    let body = fs::read_to_string(folder().join("chat/tool_call.sse")).unwrap();
    let finish = body.find(r#""finish_reason":"tool_calls""#).unwrap();
    for end in (0..finish).step_by(37).chain([finish + 40]) {
        let error = outcome(Response::raw(&body[..end])).await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Transient, "after {end} bytes: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_capture_reads_the_same_however_it_is_split(
        cuts in prop::collection::vec(any::<Index>(), 1..400),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for (name, expected) in replies() {
            prop_assert_eq!(runtime.block_on(replay(name, &cuts)), Ok(expected), "{}", name);
        }
    }
}
