//! Extending the catalog from a list in models.dev's format.

use std::collections::BTreeMap;

use posse_core::Thinking;
use posse_providers::{Catalog, refresh};
use posse_testkit::{MockServer, Response};
use serde_json::{Value, json};

use crate::support::{Chat, assert_says, last_body, serving};

async fn fetched(list: Value, path: &str) -> Result<(Value, usize), String> {
    let server = MockServer::builder().document("/v1/api.json", list).start(|_| Response::text(""));
    refresh(&format!("{}{path}", server.base_url()), |_| None).await
}

#[tokio::test]
async fn new_models_are_added_and_known_ones_get_only_new_prices() {
    let model = |input: f64| {
        json!({"tool_call": true, "reasoning": true, "limit": {"context": 5000, "output": 0},
            "modalities": {"input": ["text", "image", "pdf"]}, "cost": {"input": input, "output": 9}})
    };
    let list = json!({"anthropic": {"api": "https://elsewhere.invalid", "models": {
        "claude-haiku-9": model(0.01), "claude-haiku-4-5": model(7.0), "embedder": {"tool_call": false},
    }}, "other": {"models": {"m": model(1.0)}}});
    let (file, count) = fetched(list, "/api.json").await.unwrap();
    assert_eq!(count, 2);
    assert!(!file.to_string().contains("elsewhere"));

    let keys = BTreeMap::from([("anthropic".to_owned(), "k".to_owned())]);
    let catalog = Catalog::extended(serde_json::from_value(file).unwrap(), vec![], keys, |_| None);
    let facts = |query| {
        let info = catalog.find(query, None).unwrap().info().clone();
        (info.id, info.context_window, info.price.unwrap().input, info.takes_images)
    };
    assert_eq!(facts("haiku"), ("anthropic/claude-haiku-9".into(), 5000, 0.01, true));
    assert_eq!(facts("haiku-4"), ("anthropic/claude-haiku-4-5".into(), 200_000, 7.0, true));
    assert_eq!(catalog.choose(None).unwrap().info().id, "anthropic/claude-sonnet-5-6");
}

#[tokio::test]
async fn anything_else_is_refused_with_its_cause() {
    assert_says(&fetched(json!([1]), "/api.json").await.unwrap_err(), "lists no model");
    assert_says(&fetched(json!({}), "/gone").await.unwrap_err(), "404");
}

/// A catalog that has been refreshed from `list`, and has `preset` at `server`.
async fn refreshed(list: Value, preset: &str, server: &MockServer) -> Catalog {
    let (file, _) = fetched(list, "/api.json").await.unwrap();
    let moved = json!({preset: {"baseUrl": server.base_url(), "apiKey": MockServer::KEY}});
    let files = vec![serde_json::from_value(json!({"providers": moved})).unwrap()];
    Catalog::extended(serde_json::from_value(file).unwrap(), files, BTreeMap::new(), |_| None)
}

#[tokio::test]
async fn the_input_limit_and_the_tiers_are_used() {
    let long = json!({"input": 4, "output": 15, "tier": {"type": "context", "size": 272_000}});
    let model = json!({"tool_call": true, "limit": {"context": 1_050_000, "input": 922_000},
        "cost": {"input": 2, "output": 10, "tiers": [long], "context_over_200k": long}});
    let list = json!({"togetherai": {"models": {"new": model}}});
    let catalog = refreshed(list, "together", &serving(Response::text(""))).await;
    let info = catalog.find("together/new", None).unwrap().info().clone();
    assert_eq!(info.context_window, 922_000);
    assert_eq!(
        [272_000, 272_001].map(|input| info.dearest_price(input).unwrap().input),
        [2.0, 4.0]
    );
}

#[tokio::test]
async fn a_new_model_is_asked_only_for_the_efforts_that_it_lists() {
    let efforts = |values: &[&str]| json!([{"type": "effort", "values": values}]);
    let server = serving(Response::text("Hi."));
    for (options, expected) in [
        (efforts(&["low", "high", "max"]), "low low low high high max"),
        (efforts(&["none", "minimal", "medium"]), "none minimal medium medium medium medium"),
        (
            json!([{"type": "toggle"}, {"type": "effort", "values": ["high"]}]),
            "- high high high high high",
        ),
        (json!([{"type": "toggle"}]), "- - - - - -"),
        (json!([]), "- - - - - -"),
        (Value::Null, "- low low medium high high"),
    ] {
        let model = json!({"tool_call": true, "reasoning": true, "reasoning_options": options});
        let catalog = refreshed(json!({"xai": {"models": {"new": model}}}), "xai", &server).await;
        let mut sent = Vec::new();
        for &level in Thinking::ALL {
            let mut chat = Chat::new(catalog.find("xai/new", None).unwrap());
            chat.thinking = Some(level);
            chat.turn().await.unwrap();
            sent.push(last_body(&server)["reasoning_effort"].as_str().unwrap_or("-").to_owned());
        }
        assert_eq!(sent.join(" "), expected, "{options}");
    }
}

#[tokio::test]
async fn a_free_model_is_used_only_by_name() {
    let free = json!({"tool_call": true, "cost": {"input": 0, "output": 0}});
    let models = json!({"anthropic/claude-haiku-9:free": free, "stealth/alpha": free});
    let list = json!({"openrouter": {"models": models}});
    let catalog = refreshed(list, "openrouter", &serving(Response::text(""))).await;
    let paid = "openrouter/anthropic/claude-haiku-5.5";
    assert_eq!(catalog.cheapest("openrouter").unwrap().info().id, paid);
    assert_eq!(catalog.find_at("openrouter", "haiku").unwrap().info().id, paid);
    assert_eq!(catalog.find("haiku", None).unwrap().info().id, paid);
    assert_says(&catalog.find("haiku free", None).unwrap().info().id, "haiku-9:free");
}
