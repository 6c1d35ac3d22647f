//! One task over many items.

use posse_core::{
    AgentId, AgentInfo, AgentSpec, Check, ControlError, Described, Event, EventKind, MapItem,
    MapSpec, Permit, Roster, SpawnRequest,
};

use crate::{Error, Mode, Posse};

impl Posse {
    /// Starts a map, whose agents are as `each` asks; its task is not read. The map is waited for
    /// and stopped as one agent is. Its checks and its merges are the host's own, and ask nobody.
    ///
    /// # Errors
    ///
    /// It fails if the map is not valid, or if its branch cannot be used. A final check is run once
    /// before any change, and this fails if that run does.
    pub async fn map(&self, mut map: MapSpec, each: SpawnRequest) -> Result<AgentInfo, Error> {
        map.validate()?;
        let roster = self.session.roster.clone();
        let Described { mut spec, mut notes, .. } =
            self.on_runtime(async move { roster.describe(None, &each).await }).await??;
        if let Some(worktree) = &mut spec.worktree {
            map.make_relative(self.workspace());
            // An item that starts from what is merged by then meets fewer conflicts.
            if map.merges {
                worktree.snapshot = None;
            }
        }
        map.check = map.check.map(|check| self.confined(check));
        map.final_check = map.final_check.map(|check| self.confined(check));
        notes.extend(self.examine(spec.clone(), map.clone()).await?);
        let started = self.registry.control().map(spec, map, Permit::unchecked()).await?;
        for message in notes {
            self.registry.publish(Event::new(started.id, EventKind::Warning { message }));
        }
        Ok(started)
    }

    /// Gives a map other checks, before [`Posse::resume_map`]. One that is `None` stays as it was.
    /// Items that have passed are not checked again.
    ///
    /// # Errors
    ///
    /// It fails if the map is running, or if a new final check fails before any change.
    pub async fn change_checks(
        &self,
        map: AgentId,
        check: Option<Check>,
        final_check: Option<Check>,
    ) -> Result<(), Error> {
        let check = check.map(|check| self.confined(check));
        let final_check = final_check.map(|check| self.confined(check));
        if final_check.is_some()
            && let Some((described, spec)) = self.state().await?.map(map)
        {
            let mut changed = described.clone();
            changed.final_check.clone_from(&final_check);
            self.examine(spec.clone(), changed).await?;
        }
        Ok(self.registry.change_checks(&map.to_string(), check, final_check).await?)
    }

    /// A check that begins in a sandbox stays in one, also in a later run.
    fn confined(&self, mut check: Check) -> Check {
        check.is_confined |=
            matches!(self.mode(), Mode::Auto | Mode::Plan) && self.sandbox_obstacle().is_none();
        check
    }

    /// Tries the map's branch and its final check, if it has either, and may give a warning.
    pub(super) async fn examine(
        &self,
        spec: AgentSpec,
        map: MapSpec,
    ) -> Result<Option<String>, ControlError> {
        if map.branch.is_none() && map.final_check.is_none() {
            return Ok(None);
        }
        let invalid = |cause: &str| Err(ControlError::Invalid(cause.to_owned()));
        if !map.merges {
            return invalid("a branch and a final check need a map that `merges`");
        }
        if map.final_check.as_ref().is_some_and(Check::names_item) {
            return invalid("the final check is for all items together, so it can have no {item}");
        }
        let runner = self.session.runner.clone();
        let examined =
            self.on_runtime(async move { runner.examine_map(&spec, &map).await }).await?;
        examined.map_err(|error| ControlError::Invalid(error.to_string()))
    }

    /// Continues a map after a resume, an outage, a stop or a spent budget. With `retry_failed`,
    /// the items that failed get new agents too.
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
