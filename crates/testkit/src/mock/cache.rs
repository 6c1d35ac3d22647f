//! A prompt cache that bills as Anthropic's does. Its entries never expire.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde_json::Value;

use super::prefix::prefixes;

/// A shorter prefix is not cached.
const LEAST_TOKENS: u64 = 1024;
/// How many blocks a mark looks at for an entry, its own included.
const LOOK_BACK: usize = 20;

/// How the input tokens of one request were billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheUse {
    /// The tokens that were read from the cache.
    pub read: u64,
    /// The tokens that were written to the cache.
    pub written: u64,
    /// The tokens after the last mark that counts.
    pub fresh: u64,
}

#[derive(Default)]
pub(super) struct PromptCache {
    entries: Mutex<HashSet<u64>>,
    uses: Mutex<Vec<CacheUse>>,
}

impl PromptCache {
    /// Bills a request. Its entries go to [`PromptCache::store`] once its response has begun.
    pub fn bill(&self, body: &Value) -> (CacheUse, Vec<u64>) {
        let prefixes = prefixes(body);
        let stored = self.entries.lock();
        let mut read = 0;
        let mut cached = 0;
        let mut entries = Vec::new();
        for (position, prefix) in prefixes.iter().enumerate() {
            if prefix.block.get("cache_control").is_none() || prefix.tokens < LEAST_TOKENS {
                continue;
            }
            let mut in_reach = prefixes[..=position].iter().rev().take(LOOK_BACK);
            if let Some(hit) = in_reach.find(|earlier| stored.contains(&earlier.hash)) {
                read = hit.tokens.max(read);
            }
            cached = prefix.tokens;
            entries.push(prefix.hash);
        }
        let all = prefixes.last().map_or(0, |whole| whole.tokens);
        let billed = CacheUse { read, written: cached - read, fresh: all - cached };
        self.uses.lock().push(billed);
        (billed, entries)
    }

    pub fn store(&self, entries: Vec<u64>) {
        self.entries.lock().extend(entries);
    }

    pub fn uses(&self) -> Vec<CacheUse> {
        self.uses.lock().clone()
    }
}
