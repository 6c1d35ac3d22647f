//! Downloads the list of models from models.dev, and keeps the models that the presets can use.

use std::time::Duration;

use reqwest::Url;
use serde_json::{Map, Value, json};

use crate::ModelsFile;
use crate::environment::Environment;
use crate::presets::{AZURE, KEY_VARIABLES};

/// Where the list is published.
pub const MODELS_DEV: &str = "https://models.dev/api.json";

const MAX_SIZE: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Downloads the list at `url`. Returns the list in the format of `models.json`, and the number of
/// models in it. The result names no address and no key, so it cannot redirect a request.
///
/// # Errors
///
/// Returns the reason if the download fails, or if the list is too large, is not valid, or has no
/// model of a preset.
pub async fn refresh(
    url: &str,
    env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
) -> Result<(Value, usize), String> {
    let list = download(url, &Environment::new(env)).await?;
    let mut providers = Map::new();
    let mut count = 0;
    for (name, _) in KEY_VARIABLES {
        let listed = list[listed_name(name)]["models"].as_object().into_iter().flatten();
        // Azure also lists other makers' models, which do not speak the preset's protocol.
        let spoken = listed.filter(|(id, _)| *name != AZURE || id.starts_with("gpt-"));
        let models: Vec<_> = spoken.filter_map(|(id, model)| entry(id, model)).collect();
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

/// The name that models.dev uses for a preset.
fn listed_name(preset: &str) -> &str {
    match preset {
        "together" => "togetherai",
        "fireworks" => "fireworks-ai",
        same => same,
    }
}

async fn download(url: &str, environment: &Environment) -> Result<Value, String> {
    let url = Url::parse(url).map_err(|error| error.to_string())?;
    let cause = |error: reqwest::Error| {
        let first: &dyn std::error::Error = &error;
        std::iter::successors(Some(first), |&e| e.source()).last().unwrap_or(first).to_string()
    };
    let request = environment.client(&url).await?.get(url).timeout(TIME_LIMIT);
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

/// Converts one listed model to a `models.json` entry. `None` if an agent cannot use the model.
fn entry(id: &str, model: &Value) -> Option<Value> {
    if model["tool_call"] != true || model["status"] == "deprecated" || id.trim().is_empty() {
        return None;
    }
    let limit = |name: &str| model["limit"][name].as_u64().filter(|tokens| *tokens > 0);
    let inputs = model["modalities"]["input"].as_array().into_iter().flatten();
    // Some models take less input than their context holds, and compaction must come before that.
    let context = [limit("context"), limit("input")].into_iter().flatten().min();
    let mut entry = json!({
        "id": id,
        "name": model["name"].as_str(),
        "contextWindow": context,
        "maxTokens": limit("output"),
        "reasoning": model["reasoning"].as_bool(),
        "input": inputs.filter(|kind| *kind == "text" || *kind == "image").collect::<Vec<_>>(),
        "cost": prices(&model["cost"]),
    });
    if let tiers @ [_, ..] = tiers(&model["cost"]).as_slice() {
        entry["cost"]["tiers"] = json!(tiers);
    }
    if let Some(options) = model["reasoning_options"].as_array() {
        add_thinking(&mut entry, options);
    }
    Some(entry)
}

fn tiers(cost: &Value) -> Vec<Value> {
    let tier = |rates: &Value, above: u64| {
        let mut tier = prices(rates);
        tier["inputTokensAbove"] = json!(above);
        tier
    };
    let listed = cost["tiers"].as_array().into_iter().flatten();
    let by_context =
        listed.filter(|rates| rates["tier"].get("type").is_none_or(|kind| kind == "context"));
    let mut tiers: Vec<_> =
        by_context.filter_map(|rates| Some(tier(rates, rates["tier"]["size"].as_u64()?))).collect();
    // The older field `context_over_200k` repeats a tier, with a threshold that may be wrong.
    if tiers.is_empty()
        && let Some(rates) = cost.get("context_over_200k")
    {
        tiers.push(tier(rates, 200_000));
    }
    tiers
}

/// Says how the model's thinking is controlled: by an effort, a budget, a toggle, or not at all.
fn add_thinking(entry: &mut Value, options: &[Value]) {
    let option = |kind: &str| options.iter().find(|option| option["type"] == kind);
    let has_toggle = option("toggle").is_some();
    let has_budget = option("budget_tokens").is_some();
    let efforts = option("effort").and_then(|effort| effort["values"].as_array());
    if efforts.is_none() && has_budget {
        entry["compat"] = json!({"forceAdaptiveThinking": false});
        return;
    }
    if efforts.is_none() && has_toggle {
        entry["compat"] = json!({"supportsReasoningEffort": false});
        return;
    }
    let word = |effort: &str| efforts?.iter().find(|listed| *listed == effort);
    let mut levels = json!({"xhigh": word("xhigh").or(word("max"))});
    for level in ["minimal", "low", "medium", "high"] {
        levels[level] = json!(word(level));
    }
    // Where thinking is turned off by other means than an effort, `off` needs no word.
    if word("none").is_some() || (!has_toggle && !has_budget) {
        levels["off"] = json!(word("none"));
    }
    entry["thinkingLevelMap"] = levels;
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
