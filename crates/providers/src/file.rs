//! `models.json`. Nearly every field is optional, so that one file can be laid over another.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;

use serde::de::Error as _;
use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::overlay::overlay;
use crate::pricing::Cost;
use crate::thinking::{Level, LevelMap};

/// The contents of a `models.json`, in pi's format.
#[derive(Clone, Default, Deserialize)]
#[serde(default, expecting = "an object with `providers`")]
pub struct ModelsFile {
    pub(crate) providers: BTreeMap<String, Provider>,
    #[serde(rename = "$schema")]
    _schema: Unused,
}

/// Shows only the providers' names, because the file may hold keys.
impl fmt::Debug for ModelsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelsFile").field("providers", &self.providers.keys()).finish()
    }
}

/// One provider's settings. They are the defaults of each of its models.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a provider's settings")]
pub(crate) struct Provider {
    pub base_url: Option<String>,
    pub api: Option<String>,
    pub api_key: Option<String>,
    /// Sends the key as a bearer token too, where the protocol has another header for it.
    pub auth_header: Option<bool>,
    pub headers: BTreeMap<String, String>,
    #[serde(deserialize_with = "known_switches")]
    pub compat: Compat,
    #[serde(deserialize_with = "with_ids")]
    pub models: Vec<ModelEntry>,
    model_overrides: BTreeMap<String, ModelEntry>,
    // pi reads these two fields. posse ignores them, and must not warn that they are unknown.
    #[serde(rename = "name")]
    _name: Unused,
    #[serde(rename = "oauth")]
    _oauth: Unused,
}

/// One model's settings.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object with the model's `id`")]
pub(crate) struct ModelEntry {
    pub id: String,
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub api: Option<String>,
    pub context_window: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU64>,
    pub reasoning: Option<bool>,
    pub thinking_level_map: LevelMap,
    pub input: Option<Vec<String>>,
    pub cost: Cost,
    pub headers: BTreeMap<String, String>,
    pub sampling_params: Map<String, Value>,
    pub sampling_params_by_thinking_level: BTreeMap<String, Map<String, Value>>,
    #[serde(deserialize_with = "known_switches")]
    pub compat: Compat,
    #[serde(rename = "inputLimits")]
    _input_limits: Unused,
    #[serde(rename = "promptCache")]
    _prompt_cache: Unused,
}

/// The wire protocols, each under the name that `api` has in `models.json`.
///
/// A new variant needs an arm in `Catalog::model`. Add its name to the message of
/// `CatalogError::UnsupportedApi` too.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(crate) enum Api {
    #[serde(rename = "openai-completions")]
    ChatCompletions,
    #[serde(rename = "anthropic-messages")]
    Messages,
    #[serde(rename = "openai-responses")]
    Responses,
}

/// A value that is read and then dropped. If it were skipped, it would be reported as an unknown
/// key.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Value")]
struct Unused;

impl From<Value> for Unused {
    fn from(_: Value) -> Self {
        Self
    }
}

/// The ways in which a server departs from its protocol.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Compat {
    pub max_tokens_field: Option<String>,
    pub thinking_format: Option<String>,
    pub open_router_routing: Option<Value>,
    pub supports_usage_in_streaming: Option<bool>,
    pub supports_finish_reason: Option<bool>,
    pub supports_reasoning_effort: Option<bool>,
    pub supports_reasoning_replay: Option<bool>,
    pub requires_reasoning_content_on_assistant_messages: Option<bool>,
    pub requires_thought_signature: Option<bool>,
    pub requires_assistant_after_tool_result: Option<bool>,
    pub requires_tool_result_name: Option<bool>,
    pub requires_mistral_tool_ids: Option<bool>,
    pub force_adaptive_thinking: Option<bool>,
    pub supports_thinking_binding: Option<bool>,
    pub cache_control_format: Option<String>,
    pub cache_key_header: Option<String>,
    pub cache_key_field: Option<String>,
    pub max_tools: Option<usize>,
    pub zai_tool_stream: Option<bool>,
}

/// pi has dozens of switches for features of its own. Reading the object whole keeps them from
/// being reported as unknown keys.
fn known_switches<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Compat, D::Error> {
    serde_json::from_value(Value::Object(Map::deserialize(deserializer)?)).map_err(D::Error::custom)
}

fn with_ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ModelEntry>, D::Error> {
    let models = Vec::<ModelEntry>::deserialize(deserializer)?;
    match models.iter().position(|model| model.id.trim().is_empty()) {
        Some(position) => Err(D::Error::custom(format!("model {} has no `id`", position + 1))),
        None => Ok(models),
    }
}

impl Provider {
    pub fn overlay(&mut self, upper: Self) {
        overlay!(self, upper: base_url, api, api_key, auth_header);
        overlay_headers(&mut self.headers, upper.headers);
        self.compat.overlay(upper.compat);
        let overrides = upper.model_overrides.into_iter();
        for model in overrides.map(|(id, model)| ModelEntry { id, ..model }).chain(upper.models) {
            match self.models.iter_mut().find(|known| known.id == model.id) {
                Some(known) => known.overlay(model),
                None => self.models.push(model),
            }
        }
    }

    /// Adds the models of `fresh` that are new. For a model that is already known, only the prices
    /// are updated.
    pub fn extend(&mut self, fresh: Self) {
        for model in fresh.models {
            match self.models.iter_mut().find(|known| known.id == model.id) {
                Some(known) => known.cost.overlay(model.cost),
                None => self.models.push(model),
            }
        }
    }

    /// All settings of the model `id`. The model's own settings override the provider's.
    pub fn entry(&self, id: &str) -> ModelEntry {
        let mut entry = ModelEntry {
            id: id.to_owned(),
            base_url: self.base_url.clone(),
            api: self.api.clone(),
            headers: self.headers.clone(),
            compat: self.compat.clone(),
            ..ModelEntry::default()
        };
        if let Some(listed) = self.models.iter().find(|model| model.id == id) {
            entry.overlay(listed.clone());
        }
        entry
    }
}

impl ModelEntry {
    pub fn takes_images(&self) -> bool {
        self.input.iter().flatten().any(|kind| kind == "image")
    }

    /// The model's protocol, or `None` if posse does not speak it. pi's files may name others.
    pub fn known_api(&self) -> Option<Api> {
        let Some(name) = &self.api else { return Some(Api::ChatCompletions) };
        Api::deserialize(StrDeserializer::<value::Error>::new(name)).ok()
    }

    pub fn speaks_chat(&self) -> bool {
        self.known_api() == Some(Api::ChatCompletions)
    }

    pub fn is_claude(&self) -> bool {
        self.id.contains("claude")
    }

    pub fn is_gemini(&self) -> bool {
        self.id.contains("gemini") || self.compat.requires_thought_signature == Some(true)
    }

    /// Whether a request over Chat Completions needs marks to be cached.
    pub fn needs_cache_marks(&self) -> bool {
        match self.compat.cache_control_format.as_deref() {
            Some(format) => format == "anthropic",
            // OpenRouter's aliases for the newest model of a family start with a tilde.
            None => {
                self.compat.is_open_router()
                    && self.id.trim_start_matches('~').starts_with("anthropic/")
            }
        }
    }

    /// Whether requests ask for caching, or the prices show that the provider caches by itself.
    pub fn has_prompt_cache(&self) -> bool {
        let has_key =
            self.compat.cache_key_header.is_some() || self.compat.cache_key_field.is_some();
        let reads_cost_less = self.cost.price().is_some_and(|price| price.cache_read < price.input);
        !self.speaks_chat() || self.needs_cache_marks() || has_key || reads_cost_less
    }

    /// The user's own fields for a request at `level`. They cannot replace the conversation, or ask
    /// for more replies.
    pub fn sampling(&self, level: Option<Level<'_>>) -> impl Iterator<Item = (String, Value)> {
        let ours = ["model", "messages", "input", "system", "instructions", "tools", "stream", "n"];
        let by_level = &self.sampling_params_by_thinking_level;
        let of_level = level.and_then(|level| by_level.get(level.thinking.as_str()));
        let fields = self.sampling_params.iter().chain(of_level.into_iter().flatten());
        fields
            .filter(move |(name, _)| !ours.contains(&name.as_str()))
            .map(|(name, value)| (name.clone(), value.clone()))
    }

    fn overlay(&mut self, upper: Self) {
        overlay!(self, upper: name, base_url, api, context_window, max_tokens, reasoning, input);
        overlay_headers(&mut self.headers, upper.headers);
        self.thinking_level_map.extend(upper.thinking_level_map);
        self.sampling_params.extend(upper.sampling_params);
        self.sampling_params_by_thinking_level.extend(upper.sampling_params_by_thinking_level);
        self.cost.overlay(upper.cost);
        self.compat.overlay(upper.compat);
    }
}

impl Compat {
    pub fn is_open_router(&self) -> bool {
        self.thinking_format.as_deref() == Some("openrouter")
    }

    pub fn overlay(&mut self, upper: Self) {
        overlay!(self, upper:
            max_tokens_field, thinking_format, open_router_routing, supports_usage_in_streaming,
            supports_finish_reason, supports_reasoning_effort, supports_reasoning_replay,
            requires_reasoning_content_on_assistant_messages, requires_thought_signature,
            requires_assistant_after_tool_result, requires_tool_result_name,
            requires_mistral_tool_ids, force_adaptive_thinking, supports_thinking_binding,
            cache_control_format, cache_key_header, cache_key_field, max_tools, zai_tool_stream
        );
    }
}

fn overlay_headers(lower: &mut BTreeMap<String, String>, upper: BTreeMap<String, String>) {
    lower.extend(upper.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)));
}
