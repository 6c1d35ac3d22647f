//! Gives a call that is repeated after a crash its first reply, and no second effect.

use std::collections::BTreeSet;

use posse_core::{AgentId, Receipt, Record, Sent};

use super::Machine;
use crate::command::Operation;

/// An agent, and the place of a call in its last reply.
pub(super) type CallKey = Option<(AgentId, usize)>;

impl Machine {
    /// The receipt is written together with the effect.
    pub(super) fn record_receipt(&mut self, key: CallKey, receipt: impl FnOnce() -> Receipt) {
        if let Some((caller, position)) = key {
            self.record(caller, Record::Served { position, receipt: receipt() });
        }
    }

    /// Answers `operation` from its receipt, or gives it back if it is no repeat.
    pub(super) fn unless_repeated(
        &mut self,
        key: CallKey,
        operation: Operation,
    ) -> Option<Operation> {
        let served = key.and_then(|(id, position)| self.state.agent(id).receipts.get(&position));
        let Some(receipt) = served.cloned() else { return Some(operation) };
        let info = |id| self.state.info(id);
        match (operation, receipt) {
            (
                Operation::Spawn { respond, .. }
                | Operation::Map(.., respond)
                | Operation::Workflow(_, respond)
                | Operation::RerunWorkflow(.., respond),
                Receipt::Queued(id),
            ) => self.respond(respond, Ok(info(id))),
            (Operation::Send { respond, .. }, Receipt::Queued(id)) => {
                self.respond(respond, Ok(Sent::NewTask(info(id))));
            }
            (Operation::Send { respond, .. }, Receipt::Steered(id)) => {
                self.respond(respond, Ok(Sent::Steered(info(id))));
            }
            (Operation::Close(_, respond), Receipt::Closed(id)) => {
                let waited =
                    self.collect_results(key.map(|(caller, _)| caller), &BTreeSet::from([id]));
                self.respond(respond, Ok(waited));
            }
            (Operation::CheckJob(_, respond), Receipt::JobStarted(_)) => {
                self.respond(respond, Ok(()))
            }
            (Operation::StartJob(.., respond), Receipt::JobStarted(job)) => {
                self.respond(respond, Ok(*job))
            }
            (Operation::StopJob(_, respond), Receipt::JobStopped(job)) => {
                self.respond(respond, Ok(job))
            }
            (operation, _) => return Some(operation),
        }
        None
    }
}
