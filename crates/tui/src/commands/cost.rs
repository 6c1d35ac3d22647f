//! `/cost`: tokens and dollars by agent, and by item under each map.

use posse_core::{Usage, text};
use posse_protocol::ItemCosts;

use super::{CommandContext, CommandResult, table};
use crate::cells;

const MAX_ITEM_CHARS: usize = 32;

impl CommandContext {
    pub(super) async fn cost(&self) -> CommandResult {
        let snapshot = self.client()?.snapshot().await?;
        let item_costs = self.client()?.item_costs().await?;
        let mut usages = vec![("main".to_owned(), snapshot.main_usage)];
        for agent in snapshot.agents {
            match item_costs.iter().find(|costs| costs.map == agent.id) {
                Some(costs) => {
                    let noun = if agent.phases.is_some() { "other agent" } else { "other item" };
                    usages.extend(map_and_items(agent.name, costs, noun));
                }
                None => usages.push((agent.name, agent.usage)),
            }
        }
        usages.push(("in all".to_owned(), snapshot.usage));
        self.ui.print(table(usages.into_iter().map(row)));
        Ok(())
    }
}

fn map_and_items(name: String, costs: &ItemCosts, noun_of_others: &str) -> Vec<(String, Usage)> {
    let mut usages = Vec::new();
    for (item, usage) in &costs.costliest {
        usages.push((format!("  {}", end_of(item)), *usage));
    }
    if costs.others > 0 {
        let others = text::counted(costs.others, noun_of_others);
        usages.push((format!("  {others}"), costs.usage_of_others));
    }
    // The map's own figures lack the items that are still at work.
    let mut total = Usage::default();
    for (_, usage) in &usages {
        total += *usage;
    }
    usages.insert(0, (name, total));
    usages
}

/// Most items are paths, which differ at their ends.
fn end_of(item: &str) -> String {
    match item.chars().count().saturating_sub(MAX_ITEM_CHARS) {
        0 => item.to_owned(),
        extra => std::iter::once('…').chain(item.chars().skip(extra + 1)).collect(),
    }
}

fn row((name, used): (String, Usage)) -> [String; 5] {
    let tokens =
        [(used.input_tokens, "in"), (used.cached_tokens, "cached"), (used.output_tokens, "out")];
    let [input, cached, output] =
        tokens.map(|(count, word)| format!("{} {word}", cells::count(count)));
    [name, input, cached, output, cells::cost_apart(used)]
}
