//! A workflow's life. Its script runs as an attempt of the workflow itself.
//!
//! Each attempt runs the script from its start, and first *replays*: it is handed the results that
//! the journal has, in their recorded order. None of the workflow's agents runs meanwhile, because
//! only at the end of the replay is it known which of the unfinished calls the script still makes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use posse_core::stored::{Script, WorkflowChange};
use posse_core::workflow::{NewWorkflow, Rerun, ScriptCalls};
use posse_core::{
    AgentId, AgentInfo, AgentSpec, ControlError, Ending, EventKind, Halt, Record, Status,
};

use super::Machine;
use super::operations::Caller;
use crate::command::{Effect, EndedCall, Respond};

/// A new description is compared with this many of the latest, before it is recorded.
const DESCRIPTIONS_COMPARED: usize = 32;

#[derive(Default)]
pub(super) struct Scripts {
    running: BTreeMap<AgentId, RunningScript>,
    /// How each script ended whose workflow still waits for agents at work.
    ended: BTreeMap<AgentId, Ending>,
}

struct RunningScript {
    /// The calls that the script has made, for as long as it replays.
    replayed: Option<BTreeSet<u32>>,
    /// The results that the script has not had, by the `seq` of their endings.
    results: BTreeMap<u64, EndedCall>,
    waiting: Option<Respond<EndedCall, Halt>>,
}

impl Scripts {
    pub fn is_running(&self, workflow: AgentId) -> bool {
        self.running.contains_key(&workflow)
    }

    /// Whether the script runs and has ended its replay, so that its calls may get agents.
    pub fn is_live(&self, workflow: AgentId) -> bool {
        self.running.get(&workflow).is_some_and(|script| script.replayed.is_none())
    }
}

impl Machine {
    pub(super) fn start_workflow(
        &mut self,
        parent: Caller,
        NewWorkflow { spec, map, script }: NewWorkflow,
    ) -> Result<AgentInfo, ControlError> {
        let id = self.create_map(parent, spec, map)?;
        self.record(id, Record::Workflow(WorkflowChange::Begun(Arc::new(script))));
        Ok(self.state.info(id))
    }

    pub(super) fn rerun_workflow(
        &mut self,
        caller: Caller,
        name: &str,
        rerun: Rerun,
    ) -> Result<AgentInfo, ControlError> {
        let id = self.find(caller, name)?;
        let invalid = |cause: &str| Err(ControlError::Invalid(format!("{id} {cause}")));
        let Some(workflow) = self.state.workflow(id) else { return invalid("is no workflow") };
        if self.scripts.is_running(id) || self.scripts.ended.contains_key(&id) {
            return invalid("is still at work; wait for its result, or stop it first");
        }
        let mut script = rerun.script.unwrap_or_else(|| Script::clone(&workflow.script));
        script.args = rerun.args.or(script.args).or_else(|| workflow.script.args.clone());
        self.check_not_stopping(caller)?;
        if self.state.agent(id).task().is_none() {
            self.check_room_for_map()?;
        }
        self.record(id, Record::MapResumed { retries: rerun.retries });
        self.record(id, Record::Workflow(WorkflowChange::Begun(Arc::new(script))));
        if caller.is_none() {
            self.end_suspension();
        }
        Ok(self.state.info(id))
    }

    /// Records the calls that the script of `id` has made, and has it wait for its next result.
    pub(super) fn take_calls(
        &mut self,
        id: AgentId,
        calls: ScriptCalls,
        respond: Respond<EndedCall, Halt>,
    ) {
        let Some(script) = self.scripts.running.get_mut(&id) else { return };
        script.waiting = Some(respond);
        let map = &self.state.maps[&id];
        let first_new = map.spec.items.len() as u32;
        if let Some(replayed) = &mut script.replayed {
            replayed.extend(&calls.repeated);
            replayed.extend(first_new..first_new + calls.new.len() as u32);
        }
        let dropped: Vec<_> =
            calls.repeated.iter().copied().filter(|&index| map.is_dropped(index)).collect();
        if !dropped.is_empty() {
            self.record(id, Record::Workflow(WorkflowChange::Recalled(dropped)));
        }
        for index in calls.repeated {
            self.offer_result(id, index);
        }
        let mut new = Vec::new();
        for (mut call, spec) in calls.new {
            call.description = self.describe_once(id, spec);
            new.push(call);
        }
        if !new.is_empty() {
            self.record(id, Record::Workflow(WorkflowChange::Called(new)));
        }
    }

    /// Returns the position of `spec` among the workflow's descriptions, and records it if it is new.
    fn describe_once(&mut self, id: AgentId, spec: Arc<AgentSpec>) -> u32 {
        let all = self.state.workflow(id).map_or(&[][..], |workflow| &workflow.descriptions);
        let mut latest = all.iter().enumerate().rev().take(DESCRIPTIONS_COMPARED);
        if let Some((position, _)) = latest.find(|(_, other)| **other == spec) {
            return position as u32;
        }
        let position = all.len() as u32;
        self.record(id, Record::Workflow(WorkflowChange::Described(spec)));
        position
    }

    /// Keeps the result of the call `index` for the script of `id`, if the call has one.
    pub(super) fn offer_result(&mut self, id: AgentId, index: u32) {
        let Some(script) = self.scripts.running.get_mut(&id) else { return };
        let Some(workflow) = self.state.workflow(id) else { return };
        let agent = self.state.maps[&id].item(index as usize).and_then(|item| item.id);
        if let Some((tokens, agent)) = workflow.calls[index as usize].ended.zip(agent) {
            script.results.insert(tokens.seq, EndedCall { index, agent, tokens });
        }
    }

    /// Passes on the result of the agent `id`, if that works for a script which is past its replay
    /// or has made its call.
    pub(super) fn offer_result_of(&mut self, id: AgentId) {
        let Some(item) = self.state.agent(id).spec.item.as_deref() else { return };
        let (workflow, index) = (item.map, item.index);
        let Some(script) = self.scripts.running.get(&workflow) else { return };
        if script.replayed.as_ref().is_none_or(|made| made.contains(&index)) {
            self.offer_result(workflow, index);
        }
    }

    /// Whether the parked agent `id` must stay parked until its script has replayed.
    pub(super) fn waits_for_replay(&self, id: AgentId) -> bool {
        let Some(map) = self.state.kind(id).map() else { return false };
        let is_ending = self.scripts.ended.contains_key(&map) || self.is_stopping(map);
        self.state.workflow(map).is_some() && !self.scripts.is_live(map) && !is_ending
    }

    /// Does what is due for the workflow `id`, which has a task.
    pub(super) fn advance_workflow(&mut self, id: AgentId) {
        if self.scripts.is_running(id) {
            return self.serve_script(id);
        }
        if self.scripts.ended.contains_key(&id) || self.is_stopping(id) {
            if self.state.maps[&id].running.is_empty() {
                self.end_workflow(id);
            }
        } else if self.suspension.cause.is_none() {
            let replayed = Some(BTreeSet::new());
            let script = RunningScript { replayed, results: BTreeMap::new(), waiting: None };
            self.scripts.running.insert(id, script);
            self.launch(id);
        }
    }

    fn serve_script(&mut self, id: AgentId) {
        let Some(script) = self.scripts.running.get_mut(&id) else { return };
        let Some(respond) = script.waiting.take() else { return };
        if let Some((_, ended)) = script.results.pop_first() {
            return self.respond(respond, Ok(ended));
        }
        script.waiting = Some(respond);
        if let Some(made) = script.replayed.take() {
            self.end_replay(id, &made);
        }
        let map = &self.state.maps[&id];
        if !map.running.is_empty() || self.may_begin_item(id) {
            return;
        }
        // The script waits for a result that will not come in this run.
        if self.is_stopping(id) {
            self.batch.effects.push(Effect::Cancel(id));
        } else if let Some(cause) = map.cause_of_cut_off() {
            self.suspend(id, cause);
        }
    }

    /// Drops the calls that the script has not `made` again, and lets the others go on.
    fn end_replay(&mut self, id: AgentId, made: &BTreeSet<u32>) {
        let unwanted = self.state.calls_not_among(id, made);
        if !unwanted.is_empty() {
            self.record(id, Record::Workflow(WorkflowChange::Dropped(unwanted)));
        }
        for agent in self.state.maps[&id].running.clone() {
            let item = self.state.agent(agent).spec.item.as_ref();
            if !item.is_some_and(|item| made.contains(&item.index)) {
                self.stop(agent, Status::Stopped, "the script no longer makes its call");
            } else if self.suspension.cause.is_none() && self.suspension.parked.remove(&agent) {
                self.relaunch(agent);
            }
        }
        self.publish_progress(id);
    }

    /// The agents that are at work may finish, as a resume can use their results.
    pub(super) fn script_ended(&mut self, id: AgentId, ending: Ending) {
        let Some(script) = self.scripts.running.remove(&id) else { return };
        match script.replayed {
            Some(made) if ending.status.answered() => self.end_replay(id, &made),
            // Nothing would ever launch the agents that wait for the end of the replay.
            Some(_) => {
                let cause = "the script has failed";
                self.record(
                    id,
                    Record::Stopping {
                        status: ending.status,
                        cause: ending.error.clone().unwrap_or_default(),
                    },
                );
                self.stop_work_of_map(id, Status::Stopped, cause);
            }
            None => {}
        }
        self.scripts.ended.insert(id, ending);
    }

    fn end_workflow(&mut self, id: AgentId) {
        let stopping = self.state.agent(id).task().and_then(|task| task.stopping.clone());
        let own = self.scripts.ended.remove(&id).filter(|own| own.status != Status::Stopped);
        let mut ending =
            own.or(stopping).unwrap_or_else(|| Ending::failed(Status::Stopped, "it was stopped"));
        // The result alone could hide that most of its agents have failed.
        ending.changes = Some(self.state.maps[&id].summary());
        self.final_checks.winding_down.remove(&id);
        self.publish(id, EventKind::MapProgress(self.state.maps[&id].progress));
        self.tidy_up_after(id);
        self.end_task(id, ending);
    }
}
