//! What an extension can reach of the task whose hook it is in.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{AgentId, Control, Link, Message};

use crate::{Kit, TurnLoop};

/// A task that has hooks, as it was when it last called one.
pub struct TaskView {
    /// What its agent works with.
    pub kit: Kit,
    pub(crate) link: Arc<dyn Link>,
    pub(crate) messages: Mutex<Vec<Message>>,
}

impl TaskView {
    /// The operations on its agent's children and jobs.
    pub fn control(&self) -> Arc<dyn Control> {
        self.link.control()
    }

    /// Its way back to the registry.
    pub fn link(&self) -> &dyn Link {
        &*self.link
    }

    /// Its conversation, with what the journal does not have yet.
    pub fn messages(&self) -> MutexGuard<'_, Vec<Message>> {
        self.messages.lock()
    }
}

impl TurnLoop {
    /// The view of the task of `agent`, if that is at work.
    pub fn task_view(&self, agent: AgentId) -> Option<Arc<TaskView>> {
        self.task_views().get(&agent).cloned()
    }
}
