//! A Messages request as the run of blocks that Anthropic caches, and binds thinking to.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// One block, and all of the request up to its end.
pub(super) struct Prefix<'a> {
    pub block: &'a Value,
    pub hash: u64,
    /// The mock counts four bytes of JSON as a token.
    pub tokens: u64,
}

/// The prefixes of a request, shortest first: its tools, then its system prompt, then its messages.
pub(super) fn prefixes(body: &Value) -> Vec<Prefix<'_>> {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let said = items(&body["messages"]).flat_map(|message| items(&message["content"]));
    let mut hasher = DefaultHasher::new();
    body["model"].hash(&mut hasher);
    let mut tokens = 0;
    let mut prefixes = Vec::new();
    for block in items(&body["tools"]).chain(items(&body["system"])).chain(said) {
        let mut unmarked = block.clone();
        if let Some(fields) = unmarked.as_object_mut() {
            fields.shift_remove("cache_control");
        }
        let json = unmarked.to_string();
        json.hash(&mut hasher);
        tokens += json.len().div_ceil(4) as u64;
        prefixes.push(Prefix { block, hash: hasher.finish(), tokens });
    }
    prefixes
}
