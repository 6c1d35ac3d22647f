//! The registry's entry point: chooses how each kind of agent is run, and sets up its task.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use posse_core::{
    AgentId, AgentKind, AgentSpec, Assignment, CancellationToken, Ending, Hitch, Link, Place,
    Processes, Runner, Status,
};
use posse_workspace::QueuedItem;

use crate::task::Task;
use crate::{TaskView, Toolbox, TurnLoop, turn};

#[async_trait]
impl Runner for TurnLoop {
    async fn run(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        if assignment.kind() == AgentKind::Main {
            self.begin_main_task(assignment.task);
        }
        // The rarer kinds of work are boxed, so that they do not enlarge every agent's future.
        let ending = match assignment.kind() {
            AgentKind::Main | AgentKind::SubAgent => {
                self.run_agent(assignment, link.clone(), cancel).await
            }
            AgentKind::Item { .. } => self.run_item(assignment, link.clone(), cancel).await,
            AgentKind::Map => {
                let checking = Box::pin(self.run_final_check(&assignment, &*link));
                cancel.run_until_cancelled(checking).await.unwrap_or_else(turn::stopped)
            }
            AgentKind::Workflow => match &self.parts.scripts {
                Some(scripts) => scripts.run(assignment, link.clone(), cancel).await,
                None => Ending::failed(Status::Error, "this host runs no workflows"),
            },
        };
        self.warn_of_checkpoints(&*link);
        ending
    }

    async fn release(&self, agent: AgentId) {
        self.parts.processes.end_all_of(agent).await;
    }

    async fn end_map(&self, map: AgentId, spec: &AgentSpec, is_complete: bool) {
        self.head_starts.forget(map);
        if let Some((worktrees, name)) = self.parts.worktrees.as_ref().zip(spec.queue_name(map))
            && let Err(error) = worktrees.end_queue(&name, is_complete).await
        {
            tracing::warn!(%error, "a map's merge queue could not be removed");
        }
    }

    async fn shut_down(&self) {
        self.parts.kits.shut_down().await;
        if let Some(checkpoints) = &self.parts.checkpoints {
            checkpoints.settle().await;
        }
        if let Some(worktrees) = &self.parts.worktrees {
            worktrees.shut_down().await;
        }
        self.parts.processes.shut_down().await;
    }
}

impl TurnLoop {
    /// Runs the agent of one item of a map, and then removes its processes and temporary folder.
    async fn run_item(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        if let Err(ending) = self.require_workspace() {
            return ending;
        }
        let agent = assignment.agent;
        let spec = assignment.spec.clone();
        let ending = match &spec.item {
            Some(item) if spec.worktree.is_some() && self.has_queue(item) => {
                let ended = Box::pin(self.work_in_queue(item, assignment, link, cancel)).await;
                ended.unwrap_or_else(|early_ending| early_ending)
            }
            _ => self.run_agent(assignment, link, cancel).await,
        };
        // Thousands of items must not leave a process or a folder each.
        self.release(agent).await;
        self.processes().remove_temporary_folder(agent).await;
        ending
    }

    /// Runs an agent that has no merge queue, in a worktree of its own or in the workspace.
    async fn run_agent(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        match assignment.spec.worktree_name(assignment.agent) {
            Some(name) => Box::pin(self.work_isolated(name, assignment, link, cancel)).await,
            None => self.work(assignment, None, None, link, cancel).await,
        }
    }

    /// Builds the agent's kit, loads its task from the journal, and runs the turn loop.
    pub(crate) async fn work(
        &self,
        assignment: Assignment,
        worktree: Option<&Place>,
        queued: Option<&mut QueuedItem>,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        if cancel.run_until_cancelled(self.parts.kits.get_ready(&link)).await.is_none() {
            return turn::stopped();
        }
        let kit = match self.parts.kits.kit(assignment.agent, &assignment.spec, worktree) {
            Ok(kit) => kit,
            Err(cause) => return Ending::failed(Status::Error, cause),
        };
        for variable in &kit.model.info().key_variables {
            self.parts.processes.hide_variable(variable);
        }
        if !kit.hooks.is_empty() {
            let view =
                TaskView { kit: kit.clone(), link: link.clone(), messages: Mutex::default() };
            self.task_views().insert(assignment.agent, Arc::new(view));
        }
        let _release = ReleaseGuard {
            shared: self,
            agent: assignment.agent,
            kind: assignment.kind(),
            tools: kit.tools.clone(),
        };
        let agent = assignment.agent;
        let mut entered = None;
        if let Some(place) = worktree {
            let name = assignment.spec.worktree_name(agent).unwrap_or_default();
            match cancel
                .run_until_cancelled(self.enter(agent, name, place, Some(link.clone())))
                .await
            {
                Some(Ok(guard)) => entered = Some(guard),
                Some(Err(error)) => return Ending::hitched(Hitch::Machine, error),
                None => return turn::stopped(),
            }
        }
        let ending = match Task::load(self, assignment, kit, worktree, queued, link, cancel).await {
            Ok((ref mut task, last_reply)) => task.run(last_reply).await,
            Err(ending) => ending,
        };
        // What such a process has changed must come home before the slot is given up.
        if let Some(fleet) = self.parts.processes.fleet().filter(|_| entered.is_some()) {
            fleet.end_all_of(agent).await;
        }
        ending
    }
}

/// Makes hooks and tools release their state for a task, however the task ends.
struct ReleaseGuard<'a> {
    shared: &'a TurnLoop,
    agent: AgentId,
    kind: AgentKind,
    tools: Arc<Toolbox>,
}

impl Drop for ReleaseGuard<'_> {
    fn drop(&mut self) {
        let view = self.shared.task_views().remove(&self.agent);
        if let Some(view) = &view {
            for hooks in view.kit.hooks.iter() {
                hooks.release(self.agent);
            }
        }
        if !self.kind.keeps_processes() {
            self.tools.release(self.agent);
        }
    }
}
