use std::fs;

use posse_core::ModelErrorKind;
use posse_testkit::{MockServer, Response};
use serde_json::json;

use crate::support::{Chat, assert_says, catalog, event, layered, provider, serving};

const KEY: &str = MockServer::KEY;

#[tokio::test]
async fn a_key_is_a_variable_a_command_or_itself() {
    let server = serving(Response::text("Hi."));
    for (form, variables) in [
        ("LAB_KEY", &["LAB_KEY"][..]),
        ("$LAB_KEY", &["LAB_KEY"]),
        ("${LAB_KEY}", &["LAB_KEY"]),
        (&format!("!echo {KEY}"), &[]),
        (KEY, &[]),
        (&format!(" {KEY}\n"), &[]),
    ] {
        let file = json!({"mock": provider(&server, json!({"apiKey": form}))});
        let model = catalog(file, &[("LAB_KEY", &format!("{KEY}\r\n"))]).choose(None).unwrap();
        assert_eq!(model.info().key_variables, variables);
        assert_eq!(Chat::new(model).turn().await.unwrap().text, "Hi.", "{form}");
    }
}

#[tokio::test]
async fn a_saved_key_serves_where_the_variable_is_unset() {
    let server = serving(Response::text("Hi."));
    let file = [json!({"xai": {"baseUrl": server.base_url()}})];
    for (saved, variable) in [(KEY, ""), ("stale", KEY)] {
        let catalog = layered(&file, &[("xai", saved)], &[("XAI_API_KEY", variable)]);
        assert_eq!(Chat::new(catalog.choose(None).unwrap()).turn().await.unwrap().text, "Hi.");
    }
}

#[tokio::test]
async fn a_provider_with_no_key_is_sent_none() {
    let server = MockServer::builder().without_key().start(|_| Response::text("Hi."));
    let file = json!({"mock": provider(&server, json!({}))});
    let model = catalog(file, &[("OPENAI_API_KEY", KEY)]).choose(None).unwrap();
    Chat::new(model).turn().await.unwrap();
    assert_eq!(server.requests()[0].headers.get("authorization"), None);
}

#[tokio::test]
async fn headers_take_the_same_forms() {
    let server = serving(Response::text("Hi."));
    let headers = json!({"Authorization": "Bearer ${T}", "X-A": "!echo a", "X-B": "b"});
    let models = json!([{"id": "coder", "headers": {"x-b": "own"}}]);
    let changes = json!({"apiKey": "replaced", "headers": headers, "models": models});
    let catalog = catalog(json!({"mock": provider(&server, changes)}), &[("T", KEY)]);
    Chat::new(catalog.choose(None).unwrap()).turn().await.unwrap();
    let sent = &server.requests()[0].headers;
    assert_eq!([&sent["x-a"], &sent["x-b"]], ["a", "own"]);
}

#[tokio::test]
async fn a_command_runs_when_first_needed_and_again_only_after_a_refusal() {
    let folder = tempfile::tempdir().unwrap();
    let (key, runs) = (folder.path().join("key"), folder.path().join("runs"));
    let server = serving(Response::call("read", json!({})).call_id("a"));
    let command = format!("!printf x >> '{}'; cat '{}'", runs.display(), key.display());
    let catalog = catalog(json!({"mock": provider(&server, json!({"apiKey": command}))}), &[]);
    let chat = |name| Chat::new(catalog.find(name, None).unwrap());
    let mut first = chat("mock/coder");
    assert!(!runs.exists());

    fs::write(&key, "expired").unwrap();
    assert_eq!(first.turn().await.unwrap_err().kind, ModelErrorKind::Access);
    fs::write(&key, KEY).unwrap();
    let (mut second, mut third) = (chat("mock/coder"), chat("mock/other"));
    tokio::try_join!(first.turn(), second.turn(), third.turn()).unwrap();
    assert_eq!(fs::read_to_string(runs).unwrap(), "xx");
}

#[tokio::test]
async fn a_key_that_cannot_be_had_stops_the_request() {
    let server = serving(Response::text("Hi."));
    let unset = catalog(json!({"mock": provider(&server, json!({"apiKey": "LAB_KEY"}))}), &[]);
    assert_says(&unset.choose(None).err().unwrap().to_string(), "needs the variable LAB_KEY");
    for (form, words) in [
        ("!echo locked >&2; exit 1 # sk-inside", "failed (exit status: 1) locked"),
        ("!true sk-inside", "printed nothing"),
        ("sk-inside\nmore", "holds a control character"),
    ] {
        let error = Chat::with(&server, json!({"apiKey": form})).turn().await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Access);
        assert_says(&error.message, words);
        assert!(!error.message.contains("sk-inside"), "{error}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_refused_key_is_named_by_its_source_and_never_shown() {
    let server = serving(Response::text("Hi."));
    for (form, source) in [
        (json!("LAB_KEY"), "LAB_KEY"),
        (json!("sk-wrong-123"), "`apiKey` in models.json"),
        (json!("!echo sk-wrong-123"), "`apiKey` in models.json"),
        (json!(null), "the key in auth.json"),
    ] {
        let file = [json!({"mock": provider(&server, json!({"apiKey": form}))})];
        let catalog = layered(&file, &[("mock", "sk-wrong-123")], &[("LAB_KEY", "sk-wrong-123")]);
        let error = Chat::new(catalog.choose(None).unwrap()).turn().await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Access);
        assert_eq!(
            error.message,
            format!(
                "mock/coder answered 401: Incorrect API key provided: [hidden]. Check {source}"
            )
        );
    }
}

#[tokio::test]
async fn no_kind_of_failure_repeats_a_secret() {
    let echo = format!("{KEY} header-secret query-secret");
    for response in [
        Response::status(500, echo.clone()),
        Response::status(400, json!({"detail": [{"input": echo}]}).to_string()),
        Response::status(302, "").header("location", format!("/{echo}")),
        Response::raw(echo.clone()),
        Response::raw(event(json!({"error": {"message": echo}}))),
        Response::raw(event(json!({"choices": echo}))),
    ] {
        let server = serving(response);
        let changes = json!({
            "baseUrl": server.base_url() + "?key=query-secret",
            "headers": {"x-token": "Token header-secret"},
        });
        let error = Chat::with(&server, changes).turn().await.unwrap_err();
        assert_says(&error.message, "[hidden] [hidden] [hidden]");
        assert!(!error.message.contains("secret") && !error.message.contains(KEY), "{error}");
    }
}
