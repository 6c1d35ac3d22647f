//! A map's final check, which runs as an attempt of the map itself once no item is at work.

use std::collections::BTreeSet;

use posse_core::{AgentId, Check, ControlError, Ending, Record, SendBack};

use super::Machine;

#[derive(Default)]
pub(super) struct FinalChecks {
    /// The maps whose final check is under way.
    pub running: BTreeSet<AgentId>,
    /// The maps that begin no more items as the budget is spent. A final check costs no money, so
    /// what they have finished is still checked and merged.
    pub winding_down: BTreeSet<AgentId>,
}

impl Machine {
    pub(super) fn change_checks(
        &mut self,
        map: &str,
        check: Option<Check>,
        final_check: Option<Check>,
    ) -> Result<(), ControlError> {
        let id = self.find_map(None, map)?;
        if self.suspension.cause.is_none() && self.state.agent(id).task().is_some() {
            let cause = "a map's checks cannot be changed while it runs";
            return Err(ControlError::Invalid(cause.to_owned()));
        }
        self.record(id, Record::ChecksChanged { check, final_check });
        Ok(())
    }

    /// Whether the map `id`, none of whose items is at work, cannot end without a final check.
    pub(super) fn needs_final_check(&self, id: AgentId) -> bool {
        let may_go_on = !self.is_stopping(id) || self.final_checks.winding_down.contains(&id);
        may_go_on && !self.state.maps[&id].held.is_empty()
    }

    pub(super) fn begin_final_check(&mut self, id: AgentId) {
        if self.suspension.cause.is_none() {
            self.final_checks.running.insert(id);
            self.launch(id);
        }
    }

    pub(super) fn final_check_ended(&mut self, id: AgentId, ending: Ending) {
        if !ending.status.answered() {
            if self.needs_final_check(id) {
                self.suspend(id, ending.error.unwrap_or_default());
            }
            return;
        }
        if ending.sent_back.is_empty() {
            self.record(id, Record::ItemsReleased);
            return;
        }
        if self.needs_final_check(id) {
            for SendBack { agent, failure } in ending.sent_back {
                self.record(agent, Record::ItemSentBack(failure));
            }
        }
        self.publish_progress(id);
    }
}
