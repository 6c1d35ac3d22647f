//! Fetching models.dev's list, and keeping of it what the presets can use.

use std::time::Duration;

use reqwest::Url;
use serde_json::{Map, Value, json};

use crate::ModelsFile;
use crate::host::Host;
use crate::presets::KEYED;

/// Where the list is published.
pub const MODELS_DEV: &str = "https://models.dev/api.json";

const MAX_SIZE: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Downloads the list at `url`, and gives it in the format of `models.json` with its number of
/// models. It names no address and no key, so it cannot send a request elsewhere.
pub async fn refresh(
    url: &str,
    env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
) -> Result<(Value, usize), String> {
    let list = download(url, &Host::new(env)).await?;
    let mut providers = Map::new();
    let mut count = 0;
    for (name, _) in KEYED {
        let listed = list[name]["models"].as_object().into_iter().flatten();
        let models: Vec<_> = listed.filter_map(|(id, model)| entry(id, model)).collect();
        count += models.len();
        providers.insert((*name).to_owned(), json!({"models": models}));
    }
    if count == 0 {
        return Err("it lists no model of a preset".to_owned());
    }
    let file = json!({"providers": providers});
    serde_json::from_value::<ModelsFile>(file.clone()).map_err(|error| error.to_string())?;
    Ok((file, count))
}

async fn download(url: &str, host: &Host) -> Result<Value, String> {
    let url = Url::parse(url).map_err(|error| error.to_string())?;
    let cause = |error: reqwest::Error| {
        let first: &dyn std::error::Error = &error;
        std::iter::successors(Some(first), |&e| e.source()).last().unwrap_or(first).to_string()
    };
    let request = host.client(&url).await?.get(url).timeout(TIME_LIMIT);
    let mut response = request.send().await.map_err(cause)?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_SIZE {
            return Err("it is larger than 64 MiB".to_owned());
        }
    }
    serde_json::from_slice(&body).map_err(|error| format!("it is not JSON: {error}"))
}

/// `None` for a model that is of no use to an agent.
fn entry(id: &str, model: &Value) -> Option<Value> {
    if model["tool_call"] != true || model["status"] == "deprecated" || id.trim().is_empty() {
        return None;
    }
    let limit = |name: &str| model["limit"][name].as_u64().filter(|tokens| *tokens > 0);
    let inputs = model["modalities"]["input"].as_array().into_iter().flatten();
    let mut cost = prices(&model["cost"]);
    if let Some(long) = model["cost"].get("context_over_200k") {
        let mut tier = prices(long);
        tier["inputTokensAbove"] = json!(200_000);
        cost["tiers"] = json!([tier]);
    }
    Some(json!({
        "id": id,
        "name": model["name"].as_str(),
        "contextWindow": limit("context"),
        "maxTokens": limit("output"),
        "reasoning": model["reasoning"].as_bool(),
        "input": inputs.filter(|kind| *kind == "text" || *kind == "image").collect::<Vec<_>>(),
        "cost": cost,
    }))
}

fn prices(cost: &Value) -> Value {
    let rate = |name: &str| cost[name].as_f64().filter(|dollars| *dollars >= 0.0);
    json!({
        "input": rate("input"),
        "output": rate("output"),
        "cacheRead": rate("cache_read"),
        "cacheWrite": rate("cache_write"),
    })
}
