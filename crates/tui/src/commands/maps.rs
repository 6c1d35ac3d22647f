//! Opening a map to its items.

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
        let mut items = self.client()?.item_statuses(map).await?;
        let waiting = items.extract_if(.., |item| item.id.is_none()).count();
        if items.is_empty() {
            return Err("no item of this map has begun".into());
        }
        items.sort_by_key(rank);
        let name = |item: &MapItem| text::one_line(&item.item, MAX_ITEM_CHARS);
        let options = items.iter().map(|item| format!("{:12} {}", item.status, name(item)));
        let title = match waiting {
            0 => "Open an item".to_owned(),
            waiting => format!("Open an item ({waiting} more have not begun)"),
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

/// Failures come first, and then what is at work.
fn rank(item: &MapItem) -> u8 {
    match item.status {
        ItemStatus::Agent(Status::Running) => 1,
        status if status.passed() => 2,
        status if status.is_open() => 3,
        _ => 0,
    }
}
