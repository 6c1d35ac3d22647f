use posse_core::Thinking;
use serde_json::{Map, Value, json};

use crate::file::ModelEntry;
use crate::matching;
use crate::thinking::Level;

const LEAST_BUDGET: u64 = 1024;
/// The first version of Claude that takes an effort in place of a budget.
const FIRST_ADAPTIVE: [u64; 2] = [4, 6];

/// The fields of a request that may change from one turn to the next.
pub(super) fn options(
    entry: &ModelEntry,
    level: Option<Level<'_>>,
    limit: u64,
    may_take_budget: bool,
) -> Map<String, Value> {
    let mut fields = Map::from_iter([("max_tokens".to_owned(), json!(limit))]);
    match level {
        None => {}
        Some(Level { thinking: Thinking::Off, .. }) => {
            fields.insert("thinking".into(), json!({"type": "disabled"}));
        }
        Some(Level { effort, .. }) if is_adaptive(entry) => {
            fields.insert("thinking".into(), json!({"type": "adaptive"}));
            fields.insert("output_config".into(), json!({"effort": effort}));
        }
        Some(Level { thinking, .. }) => {
            // The budget is a part of the limit, and the answer needs room too.
            let budget = budget(thinking).min(limit.saturating_sub(LEAST_BUDGET));
            if may_take_budget && budget >= LEAST_BUDGET {
                let thinking = json!({"type": "enabled", "budget_tokens": budget});
                fields.insert("thinking".into(), thinking);
            }
        }
    }
    fields.extend(entry.sampling(level));
    fields
}

fn is_adaptive(entry: &ModelEntry) -> bool {
    entry.compat.force_adaptive_thinking.unwrap_or_else(|| {
        entry.id.contains("claude") && matching::age(&entry.id).0[..] >= FIRST_ADAPTIVE[..]
    })
}

fn budget(thinking: Thinking) -> u64 {
    match thinking {
        Thinking::Minimal => LEAST_BUDGET,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        _ => 32_768,
    }
}
