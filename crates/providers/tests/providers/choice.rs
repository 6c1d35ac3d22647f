//! Which model a name means. Nothing here makes a request.

use posse_providers::{Catalog, CatalogError, ModelsFile};
use serde_json::{Value, json};

use crate::support::{assert_says, catalog, layered};

fn listing(ids: &[&str]) -> Value {
    let models: Vec<_> = ids.iter().map(|id| json!({"id": id})).collect();
    json!({"baseUrl": "http://lab.invalid/v1", "models": models})
}

fn chosen(catalog: &Catalog, named: Option<&str>) -> Result<String, CatalogError> {
    catalog.choose(named).map(|model| model.info().id.clone())
}

fn found(catalog: &Catalog, query: &str) -> String {
    chosen(catalog, Some(query)).unwrap()
}

fn refusal(catalog: &Catalog, query: &str) -> String {
    chosen(catalog, Some(query)).unwrap_err().to_string()
}

#[test]
fn a_name_comes_first_then_the_only_model_then_the_first_preset_with_a_key() {
    let keys = [("XAI_API_KEY", "k"), ("DEEPSEEK_API_KEY", "k"), ("OPENAI_API_KEY", " ")];
    let one = catalog(json!({"lab": listing(&["a"])}), &keys);
    assert_eq!(found(&one, "grok-4.3"), "xai/grok-4.3");
    assert_eq!(chosen(&one, None).unwrap(), "lab/a");
    assert_eq!(found(&one, " "), "lab/a");
    let two = catalog(json!({"lab": listing(&["a", "b"])}), &keys);
    assert_eq!(chosen(&two, None).unwrap(), "deepseek/deepseek-v4-pro");
}

#[test]
fn each_preset_needs_only_its_key() {
    for (variable, provider) in [
        ("ANTHROPIC_API_KEY", "anthropic"),
        ("OPENAI_API_KEY", "openai"),
        ("OPENROUTER_API_KEY", "openrouter"),
        ("GEMINI_API_KEY", "google"),
        ("GOOGLE_API_KEY", "google"),
        ("DEEPSEEK_API_KEY", "deepseek"),
        ("GROQ_API_KEY", "groq"),
        ("MISTRAL_API_KEY", "mistral"),
        ("XAI_API_KEY", "xai"),
        ("ZAI_API_KEY", "zai"),
        ("MOONSHOT_API_KEY", "moonshotai"),
        ("TOGETHER_API_KEY", "together"),
        ("FIREWORKS_API_KEY", "fireworks"),
        ("CEREBRAS_API_KEY", "cerebras"),
    ] {
        let model = catalog(json!({}), &[(variable, "k")]).choose(None).unwrap();
        assert_eq!(model.info().provider(), provider);
        assert!(model.info().key_variables.contains(&variable.to_owned()));
        let saved = layered(&[], &[(provider, "k")], &[]).choose(None).unwrap();
        assert_eq!(saved.info().id, model.info().id);
    }
}

#[test]
fn with_nothing_to_choose_the_error_says_what_to_do() {
    let none = chosen(&catalog(json!({}), &[]), None).unwrap_err().to_string();
    assert_says(&none, "ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY");
    assert_says(&none, "posse login");
    assert_says(&none, "-m ollama/NAME");
    let several = chosen(&catalog(json!({"lab": listing(&["a", "b"])}), &[]), None);
    assert_says(&several.unwrap_err().to_string(), "lab/a, lab/b");
}

#[test]
fn an_unlisted_model_works_by_its_full_id_at_an_unknown_cost() {
    let catalog = catalog(json!({}), &[("OPENROUTER_API_KEY", "k")]);
    for id in ["ollama/qwen3:8b", "llamacpp/x", "lmstudio/a/B", "openrouter/new/model"] {
        let model = catalog.find(id, None).unwrap();
        assert_eq!((model.info().id.as_str(), model.info().price), (id, None));
    }
    assert_eq!(found(&catalog, "Ollama/Qwen"), "ollama/Qwen");
}

#[test]
fn a_tighter_match_wins() {
    let mut lab = listing(&["coder", "coder-9", "fast-writer-2"]);
    let models = lab["models"].as_array_mut().unwrap();
    models.push(json!({"id": "m99", "name": "Big Writer Coder"}));
    let catalog = catalog(json!({"lab": lab}), &[]);
    for (query, id) in [
        ("lab/coder", "coder"),
        ("LAB/Coder-9", "coder-9"),
        ("CODER", "coder"),
        ("cod", "coder-9"),
        ("writer", "fast-writer-2"),
        ("big wri", "m99"),
        ("writer fast", "fast-writer-2"),
    ] {
        assert_eq!(found(&catalog, query), format!("lab/{id}"), "{query}");
    }
}

#[test]
fn of_equal_matches_the_parents_provider_wins_then_the_newest() {
    let both = catalog(json!({"a": listing(&["coder-1"]), "b": listing(&["coder-2"])}), &[]);
    assert_eq!(both.find("coder", Some("a")).unwrap().info().id, "a/coder-1");
    assert_eq!(both.find("coder", Some("c")).unwrap().info().id, "b/coder-2");
    for (query, older, newer) in [
        ("haiku", "claude-3-5-haiku-20241022", "claude-haiku-4-5"),
        ("sonnet", "claude-sonnet-4-20250514", "claude-sonnet-4-5"),
        ("gpt", "gpt-4o-2024-11-20", "gpt-4o-2025-01-05"),
        ("gpt", "gpt-4-0613", "gpt-4.1"),
        ("gpt", "gpt-oss-120b", "gpt-6-sol"),
        ("qwen", "qwen3:8b", "qwen3.5:4b"),
        ("m", "m-1.9", "m-1.10"),
    ] {
        for order in [[older, newer], [newer, older]] {
            let catalog = catalog(json!({"lab": listing(&order)}), &[]);
            assert_eq!(found(&catalog, query), format!("lab/{newer}"));
        }
    }
}

#[test]
fn only_models_that_can_be_used_now_match() {
    let keyed = catalog(json!({}), &[("OPENROUTER_API_KEY", "k"), ("GROQ_API_KEY", "k")]);
    assert_eq!(found(&keyed, "haiku"), "openrouter/anthropic/claude-haiku-5.5");
    assert_eq!(found(&keyed, "sonnet"), "openrouter/anthropic/claude-sonnet-5.6");
    assert_eq!(found(&keyed, "gpt"), "groq/openai/gpt-oss-120b");
    assert_eq!(found(&keyed, "openai/gpt-oss-20b"), "groq/openai/gpt-oss-20b");
    for named in ["xai/grok-4.3", "grok-4.3"] {
        assert_says(&refusal(&keyed, named), "needs the variable XAI_API_KEY");
    }
}

#[test]
fn no_match_lists_the_nearest_names() {
    let catalog = catalog(json!({"lab": listing(&["writer", "coder"])}), &[]);
    assert_eq!(
        refusal(&catalog, "codr"),
        "no model matches `codr`. The nearest are lab/coder, lab/writer"
    );
    assert_says(&refusal(&catalog, "nowhere/\x1b[2J"), "`nowhere/␛[2J`");
}

#[test]
fn another_protocol_is_refused_by_name() {
    for api in ["bedrock-converse-stream", "google-generative-ai"] {
        let mut lab = listing(&["coder", "other"]);
        lab["models"][1]["api"] = json!(api);
        let catalog = catalog(json!({"lab": lab}), &[]);
        for name in ["lab/other", "other"] {
            assert_says(&refusal(&catalog, name), &format!("lab/other uses the api `{api}`"));
        }
    }
}

#[test]
fn an_upper_file_changes_only_what_it_names() {
    let lower = json!({"lab": {"baseUrl": "http://lab.invalid/v1", "models": [
        {"id": "a", "contextWindow": 8000, "maxTokens": 100, "cost": {"input": 1, "output": 2}},
        {"id": "b"},
    ]}});
    let upper = json!({"lab": {"models": [{"id": "a", "maxTokens": 200, "cost": {"output": 5}}]}});
    let catalog = layered(&[lower, upper], &[], &[]);
    let model = catalog.choose(None).unwrap();
    let (info, price) = (model.info(), model.info().price.unwrap());
    assert_eq!((info.context_window, info.max_output), (8000, Some(200)));
    assert_eq!((price.input, price.output), (1.0, 5.0));
    assert_eq!(found(&catalog, "b"), "lab/b");
}

#[test]
fn a_file_in_pis_format_has_no_unknown_keys() {
    let file = json!({"providers": {"lab": {
        "name": "Lab", "baseUrl": "http://lab.invalid/v1", "api": "openai-completions",
        "apiKey": "sk-secret", "authHeader": true, "headers": {"X-Team": "a"},
        "compat": {"supportsDeveloperRole": false, "supportsStore": false},
        "modelOverrides": {"other": {"contextWindow": 9}},
        "models": [{
            "id": "coder", "name": "Lab Coder", "contextWindow": 128000, "maxTokens": 16384,
            "reasoning": true, "input": ["text", "image"], "thinkingLevelMap": {"off": null},
            "cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75},
            "contxtWindow": 1,
        }],
    }}});
    let mut unknown = Vec::new();
    let file: ModelsFile =
        serde_ignored::deserialize(file, |key| unknown.push(key.to_string())).unwrap();
    assert_eq!(unknown, ["providers.lab.models.0.contxtWindow"]);
    assert!(!format!("{file:?}").contains("sk-secret"));
}

#[test]
fn a_bad_entry_says_what_is_wrong() {
    for (model, words) in [
        (json!({"name": "A"}), "model 1 has no `id`"),
        (json!("a"), "an object with the model's `id`"),
        (json!({"id": "a", "contextWindow": 0}), "nonzero"),
        (json!({"id": "a", "cost": {"input": -1}}), "cannot be negative"),
    ] {
        let file = json!({"providers": {"lab": {"models": [model]}}});
        assert_says(&serde_json::from_value::<ModelsFile>(file).unwrap_err().to_string(), words);
    }
    for (lab, words) in [
        (json!({}), "has no `baseUrl`"),
        (json!({"baseUrl": "lab.invalid:8000/v1"}), "starts with http://"),
        (json!({"baseUrl": "http://lab.invalid", "headers": {"a b": "c"}}), "name in `headers`"),
    ] {
        assert_says(&refusal(&catalog(json!({"lab": lab}), &[]), "lab/a"), words);
    }
}
