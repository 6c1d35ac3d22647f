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
    pub(crate) fn made_after(&self, seq: u64) -> Vec<AgentId> {
        self.listed().filter(|agent| agent.created > seq).map(|agent| agent.id).collect()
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
