//! Where an isolated agent's commands run: in its worktree here, or in a copy of that on a worker.

use std::sync::Arc;

use posse_core::stored::Note;
use posse_core::{AgentId, Link, Place, WorkspaceError};
use posse_workspace::{Entrant, PlaceGuard};

use crate::TurnLoop;

impl TurnLoop {
    /// Has the commands of `agent` work on the files of `place`, until the guard is dropped. With
    /// workers, this waits for a free one, and notes its name through `link`.
    pub(crate) async fn enter(
        &self,
        agent: AgentId,
        name: String,
        place: &Place,
        link: Option<Arc<dyn Link>>,
    ) -> Result<PlaceGuard<'_>, WorkspaceError> {
        let guard = self.parts.processes.enter(agent, place);
        if let Some((fleet, worktrees)) =
            self.parts.processes.fleet().zip(self.parts.worktrees.as_ref())
        {
            let on_placed = Box::new(move |worker: &str| {
                if let Some(link) = &link {
                    link.note(Note::Placed(worker.into()));
                }
            });
            let entering = async {
                let replica = worktrees.replica(place).await?;
                fleet.enter(agent, Entrant { replica, name, on_placed }).await
            };
            Box::pin(entering).await?;
        }
        Ok(guard)
    }
}
