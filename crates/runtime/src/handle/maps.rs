//! One task over many items.

use posse_core::{
    AgentInfo, Described, Event, EventKind, MapItem, MapSpec, Permit, Roster, SpawnRequest,
};

use crate::{Error, Mode, Posse};

impl Posse {
    /// Starts a map, whose agents are as `each` asks; its task is not read. The map is waited for
    /// and stopped as one agent is. Its check and its merges are the host's own, and ask nobody.
    pub async fn map(&self, mut map: MapSpec, each: SpawnRequest) -> Result<AgentInfo, Error> {
        map.validate()?;
        let roster = self.session.roster.clone();
        let Described { mut spec, notes, .. } =
            self.on_runtime(async move { roster.describe(None, &each).await }).await??;
        // An item that starts from what is merged by then meets fewer conflicts.
        spec.worktree
            .iter_mut()
            .filter(|_| map.merges)
            .for_each(|worktree| worktree.snapshot = None);
        if spec.worktree.is_some() {
            map.make_relative(self.workspace());
        }
        let is_confined =
            matches!(self.mode(), Mode::Auto | Mode::Plan) && self.sandbox_obstacle().is_none();
        map.check.iter_mut().for_each(|check| check.is_confined |= is_confined);
        let started = self.registry.control().map(spec, map, Permit::grant()).await?;
        for message in notes {
            self.registry.publish(Event::new(started.id, EventKind::Warning { message }));
        }
        Ok(started)
    }

    /// Has a map go on after a resume, an outage, a stop or a spent budget. With `retry_failed`, the
    /// items that failed get new agents too.
    pub async fn resume_map(
        &self,
        map: impl ToString,
        retry_failed: bool,
    ) -> Result<AgentInfo, Error> {
        Ok(self.registry.resume_map(&map.to_string(), retry_failed).await?)
    }

    /// At most `limit` items of a map, from `offset` on.
    pub async fn items(
        &self,
        map: impl ToString,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<MapItem>, Error> {
        Ok(self.registry.control().items(&map.to_string(), offset, limit).await?)
    }
}
