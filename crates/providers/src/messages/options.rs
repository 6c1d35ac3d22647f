//! The options of a Messages request: the output limit and thinking.

use posse_core::Thinking;
use serde_json::{Map, Value, json};

use crate::file::ModelEntry;
use crate::matching;
use crate::thinking::Level;

const LEAST_BUDGET: u64 = 1024;
/// The first version of Claude that takes an effort in place of a budget.
const FIRST_ADAPTIVE: &[u64] = &[4, 6];
/// The first version that sends its thinking empty, unless it is asked for a summary.
const FIRST_SILENT: &[u64] = &[4, 7];
/// The first version that thinks unless it is told not to. `[5, 0]` would sort after a plain 5.
const FIRST_THINKING_UNASKED: &[u64] = &[5];
/// The first version whose thinking is bound to all that came before it in the request.
const FIRST_BOUND: &[u64] = &[5, 1];

/// Whether the conversation allows a thinking budget in the next request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ThinkingBudget {
    Allowed,
    Forbidden,
}

/// The fields of a request that may change from one turn to the next.
pub(super) fn options(
    entry: &ModelEntry,
    level: Option<Level<'_>>,
    limit: u64,
    thinking_budget: ThinkingBudget,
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
            let budget = thinking.tokens().min(limit.saturating_sub(LEAST_BUDGET));
            if thinking_budget == ThinkingBudget::Allowed && budget >= LEAST_BUDGET {
                let thinking = json!({"type": "enabled", "budget_tokens": budget});
                fields.insert("thinking".into(), thinking);
            }
        }
    }
    fields.extend(entry.sampling(level));
    fields
}

/// Asks for a summary of the thinking, if the model thinks and would otherwise show none of it.
pub(super) fn ask_for_summary(fields: &mut Map<String, Value>, entry: &ModelEntry) {
    if !is_claude_from(FIRST_SILENT, entry) || !is_adaptive(entry) {
        return;
    }
    // These models take an absent `thinking` as adaptive, so naming it changes nothing else.
    if is_claude_from(FIRST_THINKING_UNASKED, entry) {
        fields.entry("thinking").or_insert_with(|| json!({"type": "adaptive"}));
    }
    if let Some(thinking) = fields.get_mut("thinking")
        && thinking["type"] == "adaptive"
        && thinking.get("display").is_none()
    {
        thinking["display"] = json!("summarized");
    }
}

/// Asks the server to drop earlier thinking whose system prompt, tools or messages have since
/// changed. It would otherwise refuse the request.
pub(super) fn drop_stale_thinking(fields: &mut Map<String, Value>, entry: &ModelEntry) {
    let is_bound = entry.compat.supports_thinking_binding;
    if !is_bound.unwrap_or_else(|| is_claude_from(FIRST_BOUND, entry)) {
        return;
    }
    // The setting is a part of `thinking`, which these models take as adaptive where it is absent.
    let thinking = fields.entry("thinking").or_insert_with(|| json!({"type": "adaptive"}));
    let is_on = thinking["type"] == "adaptive" || thinking["type"] == "enabled";
    if is_on && thinking.get("block_binding").is_none() {
        thinking["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
    }
}

fn is_adaptive(entry: &ModelEntry) -> bool {
    entry.compat.force_adaptive_thinking.unwrap_or_else(|| is_claude_from(FIRST_ADAPTIVE, entry))
}

fn is_claude_from(version: &[u64], entry: &ModelEntry) -> bool {
    entry.is_claude() && matching::version_and_date(&entry.id).0[..] >= *version
}
