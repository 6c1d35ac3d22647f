//! What a rewind of the conversation, and an undo of the files, do to the state.

use std::sync::Arc;

use posse_core::stored::{EarlierResult, Restore, Rewind};
use posse_core::{AgentId, AgentResult, InboxId, Notice};

use super::{Applied, State};

impl State {
    /// The undo or redo that has begun and not ended.
    #[doc(hidden)]
    pub fn restoring(&self) -> Option<Arc<Restore>> {
        self.restoring.clone()
    }

    /// The sub-agents and maps that were made after the entry `seq`.
    fn made_after(&self, seq: u64) -> Vec<AgentId> {
        self.listed().filter(|agent| agent.created > seq).map(|agent| agent.id).collect()
    }

    /// The sub-agents and maps that have a task which was queued after the entry `seq`.
    pub(crate) fn given_work_after(&self, seq: u64) -> Vec<AgentId> {
        let given = self.listed().filter(|agent| agent.tasks.iter().any(|task| task.id > seq));
        given.map(|agent| agent.id).collect()
    }

    /// The results of the tasks that older agents were given after the entry `seq`.
    fn results_of_follow_ups_after(&self, seq: u64) -> Vec<InboxId> {
        let follow_ups = self.listed().flat_map(|agent| &agent.follow_ups);
        follow_ups.filter(|(_, queued)| **queued > seq).map(|(ended, _)| InboxId(*ended)).collect()
    }

    pub(super) fn rewind(&mut self, seq: u64, rewind: &Rewind) -> Applied {
        if self.agent_mut(AgentId::MAIN)?.task().is_some() {
            return Err("rewinds a conversation during a task");
        }
        let mut results = Vec::new();
        for EarlierResult { agent, ended, outcome } in &rewind.results {
            let result = AgentResult::new(self.agent_mut(*agent)?.label(), outcome);
            results.push((InboxId(*ended), Notice::Result(Arc::new(result))));
        }
        let later = self.made_after(rewind.to);
        for &id in &later {
            self.agent_mut(id)?.parent = None;
        }
        for id in self.given_work_after(rewind.to) {
            for task in &mut self.agent_mut(id)?.tasks {
                task.is_forgotten |= task.id > rewind.to;
            }
        }
        let forgotten = self.results_of_follow_ups_after(rewind.to);
        // The conversation does not know these names any more, so it may choose them again.
        self.names.retain(|_, id| later.binary_search(id).is_err());

        let last_job = rewind.last_job;
        let main = self.agent_mut(AgentId::MAIN)?;
        main.open_reply = None;
        main.receipts.clear();
        main.open_children.retain(|id| later.binary_search(id).is_err());
        main.inbox.retain(|_, notice| match notice {
            Notice::Result(result) => later.binary_search(&result.agent.id).is_err(),
            Notice::Output(job, _) | Notice::JobEnded(job, _) => Some(job.id) <= last_job,
            _ => false,
        });
        main.inbox.extend(results);
        main.inbox.retain(|item, _| !forgotten.contains(item));
        if let Some(notice) = &rewind.notice {
            main.add_message(seq, notice.clone(), None);
        }
        Ok(())
    }

    pub(super) fn end_restore(&mut self, seq: u64, notice: Option<&Arc<str>>) -> Applied {
        self.restoring.take().ok_or("ends an undo that has not begun")?;
        if let Some(notice) = notice {
            self.agent_mut(AgentId::MAIN)?.add_message(seq, notice.clone(), None);
        }
        Ok(())
    }
}
