use std::time::{Duration, UNIX_EPOCH};

use posse_core::ModelErrorKind::{
    Access, Overflow, Quota, RateLimited, Rejected, Transient, Unreachable,
};
use posse_core::{Clock, ModelError, SystemClock};
use posse_testkit::Response;
use serde_json::{Value, json};

use crate::support::{Chat, DONE, assert_says, delta, event, finish, outcome, serving};

async fn failure(response: Response) -> ModelError {
    outcome(response).await.unwrap_err()
}

fn saying(message: &str) -> Value {
    json!({"error": {"message": message}})
}

#[tokio::test]
async fn the_status_decides_what_is_retried() {
    for (statuses, kind) in [
        (&[408, 409, 500, 502, 503, 504, 529][..], Transient),
        (&[429], RateLimited),
        (&[401, 403], Access),
        (&[402], Quota),
        (&[413], Overflow),
        (&[400, 404, 422], Rejected),
    ] {
        for &status in statuses {
            let error = failure(Response::status(status, saying("No.").to_string())).await;
            assert_eq!(error.kind, kind, "{status}");
            assert_says(&error.message, &format!("mock/coder answered {status}: No. "));
        }
    }
}

#[tokio::test]
async fn overflow_is_known_in_every_shape_but_a_429_is_a_rate_limit() {
    for body in [
        saying("prompt is too long: 213462 tokens > 200000 maximum"),
        json!({"error": {"message": "Too long", "code": "context_length_exceeded"}}),
        saying("Your input exceeds the context window of this model"),
        json!({"object": "error", "message": "This model's Maximum Context Length is 8192"}),
        json!([saying("The input token count (1196265) exceeds the maximum")]),
        saying("Please reduce the length of the messages"),
        json!({"error": {"type": "exceed_context_size_error"}}),
        json!({"error": "This model's maximum prompt length is 131072"}),
    ] {
        for (status, kind) in [(400, Overflow), (500, Overflow), (429, RateLimited)] {
            let error = failure(Response::status(status, body.to_string())).await;
            assert_eq!(error.kind, kind, "{status} {body}");
        }
    }
}

#[tokio::test]
async fn a_spent_quota_or_a_bad_key_is_never_retried_whatever_the_status() {
    for (status, body, kind, advice) in [
        (429, json!({"error": {"message": "Over", "code": "insufficient_quota"}}), Quota, "credit"),
        (
            400,
            json!([saying("API key not valid. Please pass a valid API key.")]),
            Access,
            "`apiKey`",
        ),
        (400, json!({"error": "Incorrect API key provided: xa***"}), Access, "`apiKey`"),
        (500, saying("upstream: Incorrect API key provided"), Access, "`apiKey`"),
    ] {
        let error = failure(Response::status(status, body.to_string())).await;
        assert_eq!(error.kind, kind, "{body}");
        assert_says(&error.message, advice);
    }
}

#[tokio::test]
async fn each_form_of_retry_after_is_read() {
    let date = |seconds| httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds));
    let (earlier, later) = (date(1000), date(1030));
    for (headers, millis) in [
        (&[("retry-after", "7")][..], Some(7000)),
        (&[("retry-after", "1.5")], Some(1500)),
        (&[("retry-after-ms", "250"), ("retry-after", "7")], Some(250)),
        (&[("retry-after-ms", "soon"), ("retry-after", "7")], Some(7000)),
        (&[("retry-after", later.as_str()), ("date", earlier.as_str())], Some(30_000)),
        (&[("retry-after", earlier.as_str())], Some(0)),
        (&[("retry-after", "1e99")], Some(86_400_000)),
        (&[("retry-after", "-1")], None),
        (&[("retry-after", "NaN")], None),
        (&[], None),
    ] {
        for status in [429, 503] {
            let bare = Response::status(status, "");
            let response = headers.iter().fold(bare, |r, (name, value)| r.header(name, value));
            let wait = failure(response).await.retry_after;
            assert_eq!(wait, millis.map(Duration::from_millis), "{headers:?}");
        }
    }
    let in_an_hour = httpdate::fmt_http_date(SystemClock.now() + Duration::from_secs(3600));
    let error = failure(Response::status(429, "").header("retry-after", in_an_hour)).await;
    assert!((3000..=3600).contains(&error.retry_after.unwrap().as_secs()));
}

#[tokio::test]
async fn an_error_inside_a_200_is_classed_like_any_other() {
    let coded = |code: Value| json!({"error": {"message": "Oh no", "code": code}});
    for (report, kind) in [
        (event(saying("Oh no")), Transient),
        (event(json!({"error": "Oh no"})), Transient),
        (event(coded(json!(429))), RateLimited),
        (event(coded(json!("rate_limit_exceeded"))), RateLimited),
        (event(coded(json!("insufficient_quota"))), Quota),
        (event(coded(json!("context_length_exceeded"))), Overflow),
        (event(json!({"choices": [coded(json!(502))]})), Transient),
        (event(json!({"object": "error", "message": "Oh no", "code": 400})) + DONE, Rejected),
        (format!("event: error\n{}", event(json!({"message": "Oh no"}))), Transient),
        (format!("error: {}\n\n{DONE}", json!({"message": "Oh no", "code": 400})), Rejected),
        (coded(json!(401)).to_string(), Access),
    ] {
        for start in [String::new(), delta(json!({"content": "Half"}))] {
            let error = failure(Response::raw(start + &report)).await;
            assert_eq!(error.kind, kind, "{report}");
            assert_says(&error.message, "failed mid-reply: Oh no. ");
        }
    }
}

#[tokio::test]
async fn a_stream_with_no_finish_marker_has_failed() {
    let half = delta(json!({"content": "Half"}));
    for (response, words) in [
        (Response::text("Half a reply").cut(), "lost its connection"),
        (Response::call("read", json!({})).cut(), "lost its connection"),
        (Response::raw(""), "before the reply was whole"),
        (Response::raw(half.clone()), "before the reply was whole"),
        (Response::raw(half.clone() + DONE), "`compat.supportsFinishReason`"),
        (Response::raw(half.clone() + &finish("error") + DONE), "finish reason was `error`"),
        (Response::raw(half + "data: {oops\n\n" + &finish("stop")), "unreadable event"),
    ] {
        let error = failure(response).await;
        assert_eq!(error.kind, Transient, "{error}");
        assert_says(&error.message, words);
    }
}

#[tokio::test]
async fn a_server_that_never_gives_a_finish_reason_can_be_declared() {
    let compat = json!({"compat": {"supportsFinishReason": false}});
    let text = delta(json!({"content": "Hi."}));
    let whole = serving(Response::raw(text.clone() + DONE));
    assert_eq!(Chat::with(&whole, compat.clone()).turn().await.unwrap().text, "Hi.");
    let cut = serving(Response::raw(text));
    assert_eq!(Chat::with(&cut, compat).turn().await.unwrap_err().kind, Transient);
}

#[tokio::test]
async fn an_event_over_16_mib_is_refused_before_it_ends() {
    let line = format!("data: {}", "a".repeat(1 << 20));
    for piece in [line.clone(), line + "\n"] {
        let error = failure(Response::raw_pieces(vec![piece; 17]).silent()).await;
        assert_eq!(error.kind, Rejected);
        assert_says(&error.message, "an event of over 16 MiB");
    }
    let text = "a".repeat((16 << 20) - 200);
    assert_eq!(outcome(Response::text(&text)).await.unwrap().text.len(), text.len());
}

#[tokio::test]
async fn a_web_page_is_shown_briefly_and_harmlessly() {
    let page = format!("<html>\n\x1b[2J{}", "Sign in. ".repeat(20_000));
    for (status, kind) in [(200, Rejected), (502, Transient)] {
        let error = failure(Response::status(status, page.clone())).await;
        assert_eq!(error.kind, kind);
        assert_says(&error.message, "<html> ␛[2JSign in.");
        assert!(error.message.len() < 1000);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let other = serving(Response::text("Hi."));
    let target = format!("{}/chat/completions", other.base_url());
    let error = failure(Response::status(307, "").header("location", &target)).await;
    assert_eq!((error.kind, other.connections()), (Rejected, 0));
    assert_says(&error.message, &target);
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named() {
    // A socket that is bound but not listening keeps the port ours, and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("http://{}", socket.local_addr().unwrap());
    let mut chat = Chat::with(&serving(Response::text("")), json!({"baseUrl": address}));
    let error = chat.turn().await.unwrap_err();
    assert_eq!((error.kind, error.free), (Unreachable, true));
    assert_says(&error.message, &format!("cannot be reached at {address}"));
    assert_says(&error.message, "Check that the server is running");
}
