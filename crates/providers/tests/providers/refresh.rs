//! Extending the catalog from a list in models.dev's format.

use std::collections::BTreeMap;

use posse_providers::{Catalog, refresh};
use posse_testkit::{MockServer, Response};
use serde_json::{Value, json};

use crate::support::assert_says;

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
    assert_eq!(catalog.choose(None).unwrap().info().id, "anthropic/claude-sonnet-5-5");
}

#[tokio::test]
async fn anything_else_is_refused_with_its_cause() {
    assert_says(&fetched(json!([1]), "/api.json").await.unwrap_err(), "lists no model");
    assert_says(&fetched(json!({}), "/gone").await.unwrap_err(), "404");
}
