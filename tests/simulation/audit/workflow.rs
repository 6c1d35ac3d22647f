//! The audit's model of one workflow: which call each agent has, and what the script must see.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use posse::{AgentId, Hitch, Outcome, Status};
use posse_core::stored::{RecordedCall, Script, WorkflowChange};

use crate::provider::LONG_OUTAGE_WORDS;

/// An error is the fault that was found, and a value is a hard case that was reached.
pub type Finding = Result<Option<&'static str>, &'static str>;

#[derive(Default)]
pub struct Workflow {
    script: Option<Arc<Script>>,
    /// The entry at which the script was last begun.
    begun: u64,
    calls: Vec<Call>,
    queue: VecDeque<usize>,
    cut_off: Vec<usize>,
    running: BTreeMap<AgentId, usize>,
    /// An edit or a retry has come, and the replay after it has not ended.
    may_drop: bool,
    /// After an edit or a retry, an old result can reach the script later than a new one.
    was_ever_changed: bool,
    /// What the script returned, if nothing has changed since.
    returned: Option<String>,
}

struct Call {
    recorded: RecordedCall,
    /// The entry that gave the call its result, and the answer unless the agent failed.
    result: Option<(u64, Option<String>)>,
    is_dropped: bool,
}

fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(fault) }
}

impl Workflow {
    pub fn change(&mut self, seq: u64, change: &WorkflowChange) -> Finding {
        match change {
            WorkflowChange::Begun(script) => {
                self.begun = seq;
                let is_edited = self.script.replace(script.clone()).is_some_and(|s| s != *script);
                if is_edited {
                    self.note_change();
                }
                Ok((is_edited && !self.running.is_empty()).then_some("an edit after a crash"))
            }
            WorkflowChange::Described(_) => Ok(None),
            WorkflowChange::Called(calls) => self.add(calls),
            WorkflowChange::Dropped(indexes) => {
                require(std::mem::take(&mut self.may_drop), "an unedited script drops a call")?;
                for &index in indexes {
                    self.calls[index as usize].is_dropped = true;
                }
                self.queue.retain(|&index| !self.calls[index].is_dropped);
                self.cut_off.retain(|&index| !self.calls[index].is_dropped);
                Ok(Some("a dropped call"))
            }
            WorkflowChange::Recalled(indexes) => {
                for index in indexes.iter().rev().map(|&index| index as usize) {
                    self.calls[index].is_dropped = false;
                    if self.calls[index].result.is_none() {
                        self.queue.push_front(index);
                    }
                }
                Ok(Some("a dropped call that is made again"))
            }
        }
    }

    fn note_change(&mut self) {
        self.may_drop = true;
        self.was_ever_changed = true;
        self.returned = None;
    }

    fn add(&mut self, calls: &[RecordedCall]) -> Finding {
        let first = self.calls.len();
        for recorded in calls {
            let is_new = self.calls.iter().all(|call| call.recorded.key != recorded.key);
            self.calls.push(Call { recorded: recorded.clone(), result: None, is_dropped: false });
            require(is_new, "a call is recorded twice")?;
        }
        (first..self.calls.len()).rev().for_each(|index| self.queue.push_front(index));
        calls.iter().try_for_each(|call| self.check_quote(&call.label))?;
        Ok(calls.iter().find_map(|call| call.continues).map(|_| "a call that resumes an agent"))
    }

    /// A prompt of the second stage quotes the value that the script got in the first.
    fn check_quote(&self, prompt: &str) -> Result<(), &'static str> {
        let quote = prompt.split_once(": ").and_then(|(_, quote)| quote.split_once(" gave "));
        let Some((label, value)) = quote else { return Ok(()) };
        let call = self.calls.iter().find(|call| *call.recorded.label == *label);
        let result = call.and_then(|call| call.result.as_ref());
        let (_, answer) = result.ok_or("a script has a value for a call with no result")?;
        require(answer.as_deref().unwrap_or("null") == value, "a script has a wrong value")
    }

    pub fn resume(&mut self, retries: bool) -> Finding {
        let mut again = std::mem::take(&mut self.cut_off);
        let mut case = again.first().map(|_| "a call that an outage cut off");
        if retries {
            for index in 0..self.calls.len() {
                let call = &mut self.calls[index];
                if !call.is_dropped && call.result.take_if(|result| result.1.is_none()).is_some() {
                    again.push(index);
                    self.note_change();
                    case = Some("a retried call");
                }
            }
            again.sort_unstable();
        }
        self.queue.extend(again);
        Ok(case)
    }

    pub fn begin_agent(&mut self, id: AgentId) -> Finding {
        self.may_drop = false;
        let index = self.queue.pop_front().ok_or("an agent begins, but no call waits for one")?;
        let is_free = self.running.values().all(|&other| other != index);
        self.running.insert(id, index);
        require(is_free, "a call has two agents at once")?;
        Ok(None)
    }

    /// Checks the first thing that the agent `id` reads.
    pub fn hear_task(&self, id: AgentId, text: &str) -> Finding {
        let call = self.running.get(&id).map(|&index| &self.calls[index]);
        let is_due = |call: &Call| call.result.is_none() && text.starts_with(&*call.recorded.task);
        require(call.is_some_and(is_due), "an agent has a call that is finished, or is not due")?;
        Ok(None)
    }

    pub fn end_agent(
        &mut self,
        id: AgentId,
        seq: u64,
        outcome: &Outcome,
        is_workflow_stopping: bool,
    ) -> Finding {
        let Some(index) = self.running.remove(&id) else { return Ok(None) };
        let error = outcome.error.as_deref().unwrap_or_default();
        let is_for_budget = error.contains("budget");
        if self.calls[index].is_dropped {
            return Ok(Some("the agent of a dropped call"));
        }
        if is_workflow_stopping && matches!(outcome.status, Status::Stopped | Status::Aborted) {
            self.queue.push_front(index);
            return Ok(is_for_budget.then_some("a call that a budget cut off"));
        }
        if outcome.hitch == Some(Hitch::Outage) {
            self.cut_off.push(index);
            return Ok(None);
        }
        let answer = outcome.status.answered().then(|| outcome.result.clone());
        self.calls[index].result = Some((seq, answer));
        require(!is_for_budget, "a script gets null for a spent budget")?;
        require(!error.contains(LONG_OUTAGE_WORDS), "a script gets null for an outage")?;
        Ok(None)
    }

    pub fn end(&mut self, outcome: &Outcome) -> Finding {
        let first_line = outcome.changes.as_deref().and_then(|summary| summary.lines().next());
        require(first_line == Some(&self.counts()), "a workflow miscounts")?;
        require(outcome.status != Status::Error, "a script fails")?;
        if !outcome.status.answered() {
            return Ok(Some("a stopped workflow"));
        }
        let mut calls: Vec<_> = self.calls.iter().filter(|call| !call.is_dropped).collect();
        calls.sort_by_key(|call| &call.result);
        let pair = |call: &&Call| Some((call.recorded.label.to_string(), call.result.clone()?.1));
        let expected: Option<Vec<_>> = calls.iter().map(pair).collect();
        let mut expected = expected.ok_or("a workflow ends before its calls")?;
        let mut returned: Vec<(String, Option<String>)> =
            serde_json::from_str(&outcome.result).or(Err("a workflow's result is no list"))?;
        if self.was_ever_changed {
            expected.sort();
            returned.sort();
        }
        require(returned == expected, "a script has other results than the journal")?;
        let Some(earlier) = self.returned.replace(outcome.result.clone()) else {
            return Ok(Some("a workflow that ends well"));
        };
        require(earlier == outcome.result, "the same script gives another result")?;
        Ok(Some("a finished workflow that is run again"))
    }

    fn counts(&self) -> String {
        let calls = || self.calls.iter().filter(|call| !call.is_dropped);
        let results = || calls().filter_map(|call| call.result.as_ref());
        let total = calls().count();
        let passed = results().filter(|(_, answer)| answer.is_some()).count();
        let failed = results().count() - passed + self.cut_off.len();
        let agents = if total == 1 { "agent" } else { "agents" };
        let mut counts = format!("Of {total} {agents}, {passed} passed and {failed} failed");
        if let left @ 1.. = total - passed - failed {
            counts += &format!(", {left} not done");
        }
        if let reused @ 1.. = results().filter(|(seq, _)| *seq < self.begun).count() {
            counts += &format!("; {reused} reused from an earlier run");
        }
        counts + "."
    }
}
