//! The reasoning of a Chat Completions reply, which servers want back in their own fields.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a reply keeps in `Reply::native`. Each part goes back under the name that it came with.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Native {
    /// DeepSeek and llama.cpp send reasoning under this name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning_content: String,
    /// vLLM, Ollama and Groq send reasoning under this name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// Mistral sends reasoning as a part of the content.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thinking: String,
    /// The whole text as the model wrote it, if there was reasoning in it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text_with_reasoning: String,
    /// OpenRouter sends reasoning as a list of details.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasoning_details: Vec<Map<String, Value>>,
    /// Gemini's signatures, by the position of their call: ids may be replaced later.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_content: Vec<Option<Value>>,
}

impl Native {
    /// Adds a fragment to the reasoning detail of the same index and type.
    pub fn merge_detail(&mut self, fragment: Map<String, Value>) {
        let same = |detail: &&mut Map<String, Value>| {
            ["index", "type"].iter().all(|field| detail.get(*field) == fragment.get(*field))
        };
        // Encrypted data comes whole, so a second piece of it is a second detail.
        let found = self.reasoning_details.iter_mut().rfind(same);
        let Some(detail) = found.filter(|_| fragment.get("data").is_none_or(Value::is_null)) else {
            self.reasoning_details.push(fragment);
            return;
        };
        for (field, value) in fragment {
            match (detail.get_mut(&field), value) {
                (Some(Value::String(text)), Value::String(more))
                    if field == "text" || field == "summary" || more.is_empty() =>
                {
                    text.push_str(&more);
                }
                (Some(_), Value::Null) => {}
                (_, value) => {
                    detail.insert(field, value);
                }
            }
        }
    }

    /// The reasoning, under whichever name it came.
    pub fn readable(&self) -> String {
        let named = [&self.reasoning_content, &self.reasoning, &self.thinking];
        let details = self.reasoning_details.iter();
        match named.into_iter().find(|text| !text.is_empty()) {
            Some(text) => text.clone(),
            None => details.filter_map(|detail| detail.get("text")?.as_str()).collect(),
        }
    }

    /// The value to store in `Reply::native`, or `None` if there is nothing to keep.
    pub fn into_value(mut self) -> Option<Value> {
        // Where one text comes under two names, the richer or older name is the one that is read.
        if !self.reasoning_details.is_empty() || !self.reasoning_content.is_empty() {
            self.reasoning.clear();
        }
        if self.extra_content.iter().all(Option::is_none) {
            self.extra_content.clear();
        }
        if self == Self::default() { None } else { serde_json::to_value(self).ok() }
    }
}
