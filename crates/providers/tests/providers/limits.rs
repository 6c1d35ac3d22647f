//! Rate limits, quotas and what a failed attempt may have cost.

use std::time::Duration;

use posse_core::ModelErrorKind::{
    Access, Attachment, Overflow, Quota, RateLimited, Reasoning, Rejected,
};
use posse_core::{Allowance, RateLimits};
use posse_testkit::{Dialect, MockServer, PROTOCOLS, Response};
use serde_json::{Value, json};

use crate::support::{Chat, DONE, delta, event, finish, last_body, outcome, outcome_with, serving};

const NOON: &str = "Sat, 31 Oct 2026 12:00:00 GMT";

fn refusal(status: u16, error: Value) -> Response {
    Response::status(status, json!({"error": error}).to_string())
}

fn saying(status: u16, message: &str) -> Response {
    refusal(status, json!({"message": message}))
}

#[tokio::test]
async fn each_providers_error_is_in_its_class_with_the_wait_that_it_states() {
    let regain = "You have reached your specified API usage limits. You will regain access on \
                  2026-11-03 at 00:00 UTC.";
    let gemini = |quota: &str| {
        let details = json!([{"violations": [{"quotaId": quota}]}, {"retryDelay": "34.5s"}]);
        let error = json!({"message": "You exceeded your current quota", "details": details});
        Response::status(429, format!("{:#}", json!([{"error": error}])))
    };
    let flagged = json!({"message": "Flagged", "metadata": {"flagged_input": "spend limit"}});
    let reserved = json!({"metadata": {"limit_source": "openrouter_in_flight_budget"}});
    for (response, kind, millis) in [
        (saying(400, regain).header("date", NOON), Quota, Some(60 * 3_600_000)),
        (saying(400, "You have reached your specified workspace API usage limits."), Quota, None),
        (saying(429, "No.").header("x-should-retry", false), Quota, None),
        (saying(429, "No.").header("x-should-retry", true), RateLimited, None),
        (saying(400, "Your credit balance is too low"), Quota, None),
        (saying(429, "Insufficient balance or no resource package"), Quota, None),
        (saying(403, "Key limit exceeded"), Quota, None),
        (refusal(402, reserved), RateLimited, None),
        (gemini("GenerateRequestsPerMinutePerProjectPerModel"), RateLimited, Some(34_500)),
        (gemini("GenerateRequestsPerDayPerProjectPerModel"), Quota, Some(34_500)),
        (saying(429, "Please try again in 1m2.5s. Need more?"), RateLimited, Some(62_500)),
        (saying(429, "Please try again in 5 minutes."), RateLimited, None),
        (refusal(403, flagged), Rejected, None),
        (refusal(400, json!({"code": "image_content_policy_violation"})), Rejected, None),
        (saying(403, "This key may not use the model"), Access, None),
        (saying(400, "prompt too long; exceeded max context length by 9 tokens"), Overflow, None),
        (saying(400, "the input length exceeds the context length"), Overflow, None),
        (
            refusal(400, json!({"code": "1261", "message": "Prompt exceeds max length"})),
            Overflow,
            None,
        ),
        (saying(400, "Your request exceeded model token limit: 262144"), Overflow, None),
        (
            saying(400, "The input (9 tokens) is longer than the model's context length"),
            Overflow,
            None,
        ),
        (saying(400, "Invalid `signature` in `thinking` block, after an image"), Reasoning, None),
        (saying(400, "The image has no PNG signature"), Attachment, None),
        (refusal(400, json!({"code": "invalid_encrypted_content"})), Reasoning, None),
    ] {
        let error = outcome(response).await.unwrap_err();
        let expected = (kind, millis.map(Duration::from_millis), true);
        assert_eq!((error.kind, error.retry_after, error.free), expected, "{error}");
    }
}

#[tokio::test]
async fn a_policy_error_in_a_stream_is_not_retried() {
    for code in ["bio_policy", "cyber_policy", "invalid_prompt", "content_filter"] {
        let failed = json!({"type": "response.failed", "response": {"error": {"code": code}}});
        let bare = json!({"error": {"code": code}});
        for (api, last) in [("openai-responses", failed), ("openai-completions", bare)] {
            let error = outcome_with(json!({"api": api}), Response::raw(event(last))).await;
            assert_eq!(error.unwrap_err().kind, Rejected, "{api} {code}");
        }
    }
}

#[tokio::test]
async fn groq_is_told_an_output_limit_that_fits_a_minutes_tokens() {
    let builder = MockServer::builder().dialect(Dialect::Groq).largest_request(8000);
    let server = builder.start(|_| Response::text("Hi."));
    let mut chat = Chat::preset(&server, "groq/openai/gpt-oss-120b");
    let error = chat.turn().await.unwrap_err();
    assert_eq!((error.kind, error.free), (RateLimited, true));
    assert!((7800..8000).contains(&error.accepted_output.unwrap()), "{error:?}");
    chat.max_output = error.accepted_output;
    assert_eq!(chat.turn().await.unwrap().text, "Hi.");

    chat.say(&"a".repeat(40_000));
    let error = chat.turn().await.unwrap_err();
    assert_eq!(
        (error.kind, error.accepted_output),
        (Overflow, None),
        "the input alone is too much"
    );
}

#[tokio::test]
async fn openrouter_is_told_the_output_limit_that_the_credit_covers() {
    for (affordable, accepted) in [(9590, Some(9590)), (0, None)] {
        let builder = MockServer::builder().dialect(Dialect::OpenRouter);
        let server = builder.affordable_output(affordable).start(|_| Response::text("Hi."));
        let mut chat = Chat::preset(&server, "openrouter/anthropic/claude-sonnet-5.6");
        let error = chat.turn().await.unwrap_err();
        assert_eq!((error.kind, error.accepted_output, error.retry_after), (Quota, accepted, None));
        chat.max_output = accepted;
        assert_eq!(chat.turn().await.is_ok(), accepted.is_some());
    }
}

#[tokio::test]
async fn what_openrouter_charged_is_the_cost() {
    let own_key = json!({"prompt_tokens": 1, "cost": 0.25, "is_byok": true,
        "cost_details": {"upstream_inference_cost": 4.0}});
    let own_key = Response::raw(finish("stop") + &event(json!({"usage": own_key})) + DONE);
    for (model, response, dollars) in [
        ("openrouter/anthropic/claude-sonnet-5.6", Response::text("Hi.").cost(0.5), Some(0.5)),
        ("openrouter/not/listed", Response::text("Hi.").cost(0.5), Some(0.5)),
        ("openrouter/not/listed", Response::text("Hi.").cost(-1.0), None),
        ("openrouter/not/listed", own_key, Some(4.25)),
        ("llamacpp/in-unknown-units", Response::text("Hi.").cost(0.5), None),
    ] {
        let builder = MockServer::builder().dialect(Dialect::OpenRouter);
        let server = builder.start(move |_| response.clone());
        let reply = Chat::preset(&server, model).turn().await.unwrap();
        assert_eq!(reply.usage.cost_usd, dollars, "{model}");
    }
}

#[tokio::test]
async fn a_failure_is_before_output_only_if_the_model_had_begun_nothing() {
    let overloaded = event(json!({"error": {"message": "Overloaded", "code": 503}}));
    for api in PROTOCOLS {
        for (response, is_early) in [
            (Response::raw(overloaded.clone()).keep_alives(2), true),
            (Response::raw(""), true),
            (Response::raw("").cut(), true),
            (Response::text("").cut(), true),
            (Response::status(503, ""), true),
            (Response::text("Half").cut(), false),
            (Response::text("").reasoning("Hm.").cut(), false),
            (Response::raw_call("read", "").cut(), false),
            (Response::raw("data: {\"a whole reply in one ev"), false),
            (Response::raw(r#"{"choices": [{"message": {"content": "Not streamed"}}]}"#), false),
        ] {
            let error = outcome_with(json!({"api": api}), response.clone()).await.unwrap_err();
            assert_eq!(error.before_output, is_early, "{api}: {response:?}");
        }
    }
    let late = Response::raw(delta(json!({"content": "Half"})) + &overloaded);
    assert!(!outcome(late).await.unwrap_err().before_output);
}

#[tokio::test]
async fn a_connection_that_closes_before_any_byte_has_cost_its_input_at_most() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let mut chat = Chat::with(&serving(Response::text("")), json!({"baseUrl": address}));
    let hang_up = async { listener.accept().await.unwrap().0.readable().await.unwrap() };
    let error = tokio::join!(chat.turn(), hang_up).0.unwrap_err();
    assert_eq!((error.before_output, error.free), (true, false), "{error}");
}

#[tokio::test]
async fn rate_limit_headers_are_passed_on_whether_the_request_is_served_or_refused() {
    let left = |limit, remaining, millis: Option<u64>| {
        Some(Allowance { limit, remaining, reset: millis.map(Duration::from_millis) })
    };
    for (pattern, rows, requests, tokens) in [
        (
            "x-ratelimit-PART-UNIT",
            &[("requests", ["60", "59", "20ms"]), ("tokens", ["8000", "10", "2m59.5s"])][..],
            left(60, 59, Some(20)),
            left(8000, 10, Some(179_500)),
        ),
        (
            "x-ratelimit-PART-UNIT",
            &[
                ("requests-day", ["900", "800", "33011.5"]),
                ("requests-minute", ["30", "29", "soon"]),
                ("tokens-minute", ["6000", "5000", "11.5"]),
            ],
            left(30, 29, None),
            left(6000, 5000, Some(11_500)),
        ),
        (
            "anthropic-ratelimit-UNIT-PART",
            &[
                ("requests", ["50", "0", "2026-10-31T12:00:02Z"]),
                ("tokens", ["9", "9", "2026-10-31T12:00:09Z"]),
                ("input-tokens", ["2000", "1000", "2026-10-31T11:59:59Z"]),
            ],
            left(50, 0, Some(2000)),
            left(2000, 1000, Some(0)),
        ),
        ("x-ratelimit-PART-UNIT", &[("tokens", ["-1", "-1", "0"])], None, None),
    ] {
        for mut response in [Response::text("Hi."), Response::status(429, "")] {
            for (unit, values) in rows {
                for (part, value) in ["limit", "remaining", "reset"].iter().zip(values) {
                    response = response
                        .header(&pattern.replace("PART", part).replace("UNIT", unit), value);
                }
            }
            let server = serving(response.header("date", NOON));
            let mut chat = Chat::with(&server, json!({}));
            let _ = chat.turn().await;
            let expected = requests.map(|_| RateLimits { requests, tokens });
            assert_eq!(*chat.heard.limits.lock().unwrap(), Vec::from_iter(expected), "{rows:?}");
        }
    }
}

#[tokio::test]
async fn limits_and_keep_alive_comments_are_heard_before_the_reply_begins() {
    for api in PROTOCOLS {
        let waiting = Response::raw("").keep_alives(1).silent();
        let server = serving(
            waiting
                .header("x-ratelimit-limit-requests", 9)
                .header("x-ratelimit-remaining-requests", 8),
        );
        let mut chat = Chat::with(&server, json!({"api": api}));
        let heard = chat.heard.clone();
        let alive = async {
            while *heard.signs_of_life.lock().unwrap() == 0 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            ended = chat.turn() => panic!("{ended:?}"),
            heard = tokio::time::timeout(Duration::from_secs(60), alive) => heard.unwrap(),
        }
        assert_eq!(heard.limits.lock().unwrap().len(), 1, "{api}");
    }
}

#[tokio::test]
async fn long_thinking_over_responses_is_not_silent() {
    let server = serving(Response::text("Hi.").reasoning("Hm. ".repeat(50)));
    let mut chat = Chat::preset(&server, "openai/gpt-6.2-sol");
    chat.turn().await.unwrap();
    assert!(*chat.heard.signs_of_life.lock().unwrap() >= 50);
    assert_eq!(chat.heard.pieces.lock().unwrap().concat(), "Hi.");
}

#[tokio::test]
async fn an_account_that_may_not_have_summaries_is_asked_for_one_only_once() {
    let server = MockServer::builder().unverified().start(|_| Response::text("Hi."));
    let mut chat = Chat::preset(&server, "openai/gpt-6.2-sol");
    chat.turn().await.unwrap();
    chat.say("Again.");
    chat.turn().await.unwrap();
    assert_eq!((server.refusals().len(), server.requests().len()), (1, 2));
    assert_eq!(last_body(&server)["reasoning"], Value::Null);
}
