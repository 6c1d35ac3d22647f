//! The many ways in which servers write a reply.

use posse_core::{Arguments, Message, Progress, Request, StopReason, ToolCall};
use posse_testkit::{Latch, Response};
use serde_json::{Value, json};

use crate::support::{Chat, DONE, assert_says, catalog, delta, event, finish, outcome, serving};

/// A delta of a call. A negative index and empty texts are left out.
fn fragment(index: i64, id: &str, name: &str, arguments: &str) -> String {
    let mut call = json!({"index": index, "id": id, "function": {}});
    call.as_object_mut().unwrap().retain(|_, value| *value != -1 && *value != "");
    for (field, text) in [("name", name), ("arguments", arguments)] {
        if !text.is_empty() {
            call["function"][field] = json!(text);
        }
    }
    delta(json!({"tool_calls": [call]}))
}

async fn calls(fragments: &[(i64, &str, &str, &str)], reason: &str) -> Vec<ToolCall> {
    let events = fragments.iter().map(|&(index, id, name, text)| fragment(index, id, name, text));
    let stream = events.collect::<String>() + &finish(reason) + DONE;
    outcome(Response::raw(stream)).await.unwrap().calls
}

#[tokio::test]
async fn a_reply_may_have_16384_calls_and_no_more() {
    let reply = |count| {
        let events = (0..count).map(|index| fragment(index, "", "agents", "{}"));
        Response::raw(events.collect::<String>() + &finish("tool_calls") + DONE)
    };
    assert_eq!(outcome(reply(16_384)).await.unwrap().calls.len(), 16_384);
    assert_says(&outcome(reply(16_385)).await.unwrap_err().message, "16,384 calls");
}

#[tokio::test]
async fn calls_are_told_apart_however_their_deltas_are_labelled() {
    let (start, one, two) = (r#"{"n":"#, r#"{"n":1}"#, r#"{"n":2}"#);
    let name = "read";
    for (ids, fragments) in [
        // Interleaved.
        (
            ["a", "b"],
            vec![
                (0, "a", name, start),
                (1, "b", name, start),
                (0, "", "", "1}"),
                (1, "", "", "2}"),
            ],
        ),
        // No index.
        (["a", "b"], vec![(-1, "a", name, start), (-1, "", "", "1}"), (-1, "b", name, two)]),
        // Always index 0.
        (["a", "b"], vec![(0, "a", name, one), (0, "b", name, start), (0, "", "", "2}")]),
        // The id and the name in every delta.
        (
            ["a", "b"],
            vec![
                (0, "a", name, start),
                (0, "a", name, "1}"),
                (1, "b", name, two),
                (1, "b", name, ""),
            ],
        ),
        // One id for both.
        (["a", "a"], vec![(0, "a", name, one), (1, "a", name, two)]),
        // No id.
        (["", ""], vec![(1, "", name, one), (2, "", name, two)]),
        // Neither.
        (["", ""], vec![(-1, "", name, one), (-1, "", name, ""), (-1, "", "", two)]),
    ] {
        let expected = [ToolCall::new(ids[0], name, one), ToolCall::new(ids[1], name, two)];
        for reason in ["tool_calls", "stop"] {
            assert_eq!(calls(&fragments, reason).await, expected, "{fragments:?}");
        }
    }
}

#[tokio::test]
async fn empty_or_absent_arguments_are_an_empty_object() {
    for (arguments, expected) in [
        (json!(""), json!({})),
        (json!(" "), json!({})),
        (Value::Null, json!({})),
        (json!({"n": 1}), json!({"n": 1})),
    ] {
        let call = json!({"id": "a", "function": {"name": "read", "arguments": arguments}});
        let stream = delta(json!({"tool_calls": [call]})) + &finish("tool_calls");
        let calls = outcome(Response::raw(stream)).await.unwrap().calls;
        assert_eq!(calls, [ToolCall::new("a", "read", &expected.to_string())]);
    }
    let absent = calls(&[(0, "a", "read", "")], "tool_calls").await;
    assert_eq!(absent, [ToolCall::new("a", "read", "{}")]);
}

#[tokio::test]
async fn arguments_that_were_cut_off_are_not_repaired() {
    for (text, reason) in [(r#"{"n": 1"#, "length"), (r#"{"n": 1"#, "stop"), ("", "length")] {
        let calls = calls(&[(0, "a", "read", "{}"), (1, "b", "read", text)], reason).await;
        assert!(matches!(calls[0].arguments, Arguments::Parsed(_)));
        assert!(matches!(calls[1].arguments, Arguments::Malformed(_)), "{text} {reason}");
    }
}

#[tokio::test]
async fn noise_and_splits_inside_characters_change_nothing() {
    let stream = [
        ": OPENROUTER PROCESSING\n\n",
        &event(json!({"choices": [], "prompt_filter_results": [], "usage": null, "error": null})),
        &delta(json!({"role": "assistant", "content": "", "tool_calls": null})),
        &delta(json!({"content": "añ🦀\n"})),
        ": keep-alive\n",
        r#"data:{"choices":[{"delta":{"content":"\ud83e\udd80"},"finish_reason":"stop"}]}"#,
    ];
    let bytes = stream.concat().replace('\n', "\r\n").into_bytes();
    let reply = outcome(Response::raw_pieces(bytes.chunks(1))).await.unwrap();
    assert_eq!(reply.text, "añ🦀\n🦀");
}

#[tokio::test]
async fn text_is_handed_on_before_the_reply_ends_and_reasoning_is_not() {
    struct Opener(Latch);
    impl Progress for Opener {
        fn text(&self, _: &str) {
            self.0.open();
        }
        fn alive(&self) {}
        fn warn(&self, _: &str) {}
    }
    let latch = Latch::new();
    let response = Response::text("One two.").reasoning("a b c d e f");
    let server = serving(response.last_chunk_held_until(&latch));
    let file = server.models_json()["providers"].take();
    let model = catalog(file, &[]).choose(None).unwrap();
    let (messages, mut memo) = ([Message::User("Go.".into())], Default::default());
    let request = Request::new("", &[], &messages, &mut memo);
    assert_eq!(model.respond(request, &Opener(latch)).await.unwrap().text, "One two.");

    let mut chat = Chat::new(model);
    chat.turn().await.unwrap();
    assert_eq!(*chat.heard.pieces.lock().unwrap(), ["One ", "two."]);
    assert!(*chat.heard.signs_of_life.lock().unwrap() >= 6);
}

#[tokio::test]
async fn a_finished_reply_stands_whatever_becomes_of_the_connection() {
    let whole = delta(json!({"content": "Hi."})) + &finish("stop");
    for response in [Response::raw(whole.clone()).cut(), Response::raw(whole + DONE).silent()] {
        assert_eq!(outcome(response).await.unwrap().text, "Hi.");
    }
}

#[tokio::test]
async fn the_reason_for_stopping_is_kept() {
    for (stream, stop) in [
        (finish("length"), StopReason::Length),
        (finish("content_filter"), StopReason::Refusal),
        (delta(json!({"refusal": "No."})) + &finish("stop"), StopReason::Refusal),
        (finish("eos"), StopReason::Finished),
        (finish("length") + &finish("stop"), StopReason::Length),
    ] {
        assert_eq!(outcome(Response::raw(stream)).await.unwrap().stop, stop);
    }
}

#[tokio::test]
async fn reasoning_details_are_merged_by_index() {
    let detail = |detail: Value| delta(json!({"reasoning_details": [detail]}));
    let stream = [
        detail(json!({"type": "reasoning.text", "index": 0, "text": "a", "signature": null})),
        detail(json!({"type": "reasoning.text", "index": 1, "text": "x"})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"})),
        detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "d"})),
        finish("stop"),
    ];
    assert_eq!(
        outcome(Response::raw(stream.concat())).await.unwrap().native.unwrap(),
        json!({"reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"},
            {"type": "reasoning.text", "index": 1, "text": "x"},
            {"type": "reasoning.encrypted", "index": 0, "data": "d"},
        ]})
    );
}

#[tokio::test]
async fn a_running_count_is_the_bill_only_if_the_stream_is_whole() {
    let count =
        event(json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}));
    for (end, is_estimate) in [(DONE, false), ("", true)] {
        let reply = outcome(Response::raw(count.clone() + &finish("stop") + end)).await.unwrap();
        assert_eq!(reply.usage_is_estimate, is_estimate);
    }
}

#[tokio::test]
async fn usage_is_read_from_the_last_chunk_and_priced() {
    let tier = json!({"inputTokensAbove": 1000, "input": 6, "output": 30});
    let cost = json!({"input": 3, "output": 15, "cacheRead": 1, "cacheWrite": 4, "tiers": [tier]});
    let cache = json!({"cached_tokens": 600, "cache_write_tokens": 100});
    for (more, tokens, microdollars) in [
        (json!({}), (1000, 0, 10), 3150.0),
        (json!({"prompt_tokens_details": cache}), (1000, 600, 10), 2050.0),
        (json!({"prompt_cache_hit_tokens": 600}), (1000, 600, 10), 1950.0),
        (json!({"total_tokens": 1100}), (1000, 0, 100), 4500.0),
        (json!({"prompt_tokens": 2000}), (2000, 0, 10), 12_300.0),
    ] {
        let mut counts = json!({"prompt_tokens": 1000, "completion_tokens": 10});
        counts.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let last = event(json!({"choices": [], "usage": counts}));
        let server = serving(Response::raw(finish("stop") + &last + DONE));
        let mut chat = Chat::with(&server, json!({"models": [{"id": "coder", "cost": cost}]}));
        let usage = chat.turn().await.unwrap().usage;
        assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), tokens);
        assert_eq!(chat.model.info().dearest_price(1001).unwrap().output, 30.0);
        assert_eq!(usage.cost_usd, Some(microdollars / 1e6));
    }
}

#[tokio::test]
async fn usage_that_never_comes_is_estimated_with_one_warning() {
    let server = serving(Response::text("a".repeat(400)).without_usage());
    let mut chat = Chat::with(&server, json!({}));
    chat.turn().await.unwrap();
    chat.say(&"b".repeat(4000));
    let usage = chat.turn().await.unwrap().usage;
    assert_eq!((usage.input_tokens / 1000, usage.output_tokens), (1, 100));
    assert_eq!(chat.warnings().len(), 1);
    assert_says(&chat.warnings()[0], "estimates");
}
