//! Tells the session's checkpoints when an agent may change the user's files.

use std::path::Path;
use std::sync::atomic::Ordering;

use posse_core::{Action, BuiltInTool, EventKind, Link};
use posse_gate::{kind_of, only_reads};
use posse_workspace::{Scope, Watch};

use crate::TurnLoop;

impl TurnLoop {
    /// From now on, what any agent changes belongs to this task of the main agent.
    pub(crate) fn begin_main_task(&self, task: u64) {
        self.has_had_main_task.store(true, Ordering::Relaxed);
        if let Some(checkpoints) = &self.parts.checkpoints {
            checkpoints.begin_task(task);
        }
    }

    /// Watches the files that an agent in `folder` may change, unless those are not the user's.
    pub(crate) async fn watch(
        &self,
        folder: &Path,
        scope: Scope,
        link: Option<&dyn Link>,
    ) -> Option<Watch> {
        // The agents of a host's own map have no task to undo, and `posse revert` serves them.
        let is_undoable = self.has_had_main_task.load(Ordering::Relaxed);
        if !is_undoable || folder != &*self.parts.workspace {
            return None;
        }
        let watch = self.parts.checkpoints.as_ref()?.watch(scope).await;
        if let Some(link) = link {
            for notice in watch.notices() {
                link.publish(EventKind::Warning { message: notice.clone() });
            }
        }
        Some(watch)
    }

    /// Tells what was found at the end of a task's last watch, as no later watch may come.
    pub(crate) fn warn_of_checkpoints(&self, link: &dyn Link) {
        for message in self.parts.checkpoints.iter().flat_map(|kept| kept.take_notices()) {
            link.publish(EventKind::Warning { message });
        }
    }
}

/// Runs `work`, and then ends `watch`.
pub(crate) async fn watched<T>(watch: Option<Watch>, work: impl Future<Output = T>) -> T {
    let done = work.await;
    if let Some(watch) = watch {
        // The box keeps this rare wait out of every call's future.
        Box::pin(watch.end()).await;
    }
    done
}

/// The files that a call of `tool` may change, or `None` if it changes none.
pub(crate) fn scope_of(tool: &str, action: &Action) -> Option<Scope> {
    match action {
        Action::Edit { path, .. } => Some(Scope::Paths(vec![path.clone()])),
        Action::Merge { paths, .. } => Some(Scope::Paths(paths.clone())),
        // Such a call only waits. Its agents and their checks are watched by themselves.
        _ if kind_of(tool) == BuiltInTool::Agents.name() => None,
        Action::Command { line, .. } if only_reads(line) => None,
        Action::Command { .. } | Action::Input { .. } | Action::Other { .. } => {
            Some(Scope::Anything)
        }
        _ => None,
    }
}
