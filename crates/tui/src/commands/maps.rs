//! Opening a map to its items, or a workflow to its agents.

use posse_core::{AgentId, ItemStatus, MapItem, Status, text};

use super::{CommandContext, CommandResult};
use crate::ui::UiMessage;
use crate::viewer::Subject;

const MAX_ITEM_CHARS: usize = 200;

impl CommandContext {
    /// Lists the items of `map`, and shows the one that the user picks.
    pub async fn open_map(self, map: AgentId) {
        if let Err(error) = self.pick_item(map).await {
            self.ui.error(error);
        }
    }

    pub(super) async fn pick_item(&self, map: AgentId) -> CommandResult {
        let agents = self.client()?.snapshot().await?.agents;
        let is_workflow = agents.iter().any(|agent| agent.id == map && agent.phases.is_some());
        let (part, whole) = if is_workflow { ("agent", "workflow") } else { ("item", "map") };
        let mut items = self.client()?.item_statuses(map).await?;
        let waiting =
            items.extract_if(.., |item| item.id.is_none()).filter(|item| !item.dropped).count();
        if items.is_empty() {
            return Err(format!("no {part} of this {whole} has begun").into());
        }
        items.sort_by_key(rank);
        let options = items.iter().map(describe);
        let title = match waiting {
            0 => format!("Open an {part}"),
            waiting => format!("Open an {part} ({waiting} more have not begun)"),
        };
        let chosen = self.ui.choose(&title, options.collect()).await.map(|at| &items[at]);
        if let Some(item @ MapItem { id: Some(agent), .. }) = chosen {
            self.ui.send(UiMessage::View(Subject {
                agent: *agent,
                name: name(item),
                map: Some(map),
            }));
        }
        Ok(())
    }
}

fn name(item: &MapItem) -> String {
    text::one_line(&item.item, MAX_ITEM_CHARS)
}

fn describe(item: &MapItem) -> String {
    let status = if item.dropped { "dropped".to_owned() } else { item.status.to_string() };
    let phase = item.phase.as_ref().map(|title| format!("{title}: ")).unwrap_or_default();
    let reused = if item.reused { " (reused)" } else { "" };
    format!("{status:12} {phase}{}{reused}", name(item))
}

/// Failures come first, and then what is at work.
fn rank(item: &MapItem) -> u8 {
    match item.status {
        _ if item.dropped => 4,
        ItemStatus::Agent(Status::Running) => 1,
        status if status.passed() => 2,
        status if status.is_open() => 3,
        _ => 0,
    }
}
