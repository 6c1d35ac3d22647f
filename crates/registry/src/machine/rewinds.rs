//! Going back: a rewind of the conversation, and the start of an undo or a redo of the files.

use std::sync::Arc;

use posse_core::stored::{Restore, Rewind};
use posse_core::{AgentId, ControlError, JobEnd, JobEnding, Record, Status};

use super::Machine;

impl Machine {
    /// All of this is one write, so a kill leaves either nothing or all that a resume needs.
    pub(super) fn go_back(
        &mut self,
        rewind: Option<Rewind>,
        restore: Option<Restore>,
    ) -> Result<Vec<AgentId>, ControlError> {
        let is_busy = match rewind {
            Some(_) => self.state.agent(AgentId::MAIN).task().is_some(),
            None => self.state.unfinished().next().is_some(),
        };
        if is_busy {
            let cause = "an agent is still at work; wait for it, or stop it first";
            return Err(ControlError::Invalid(cause.to_owned()));
        }
        let stopped = rewind.map(|rewind| self.rewind(rewind)).unwrap_or_default();
        if let Some(restore) = restore {
            self.record(AgentId::MAIN, Record::Restoring(Arc::new(restore)));
        }
        Ok(stopped)
    }

    fn rewind(&mut self, rewind: Rewind) -> Vec<AgentId> {
        // The jobs end first, so that the rewind takes the news of their end out of the inbox.
        let own_jobs = self.state.jobs.values().filter(|job| job.owner == AgentId::MAIN);
        let mut later_jobs: Vec<_> = own_jobs.map(|job| job.label.id).collect();
        later_jobs.retain(|&job| Some(job) > rewind.last_job);
        for job in later_jobs {
            self.end_job_quietly(job, JobEnding::new(JobEnd::Stopped));
        }
        let later_agents = self.state.given_work_after(rewind.to);
        self.record(AgentId::MAIN, Record::Rewound(Arc::new(rewind)));
        for &id in &later_agents {
            self.stop(id, Status::Stopped, "the user went back to an earlier prompt");
        }
        later_agents
    }
}
