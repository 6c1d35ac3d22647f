//! The parts of a task that an extension can reach from inside a hook.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{Control, Link, Message};

use crate::Kit;

/// A snapshot of a task that has hooks, taken when the task last called a hook.
pub struct TaskView {
    /// The agent's model, prompt, tools and rules.
    pub kit: Kit,
    pub(crate) link: Arc<dyn Link>,
    pub(crate) messages: Mutex<Vec<Message>>,
}

impl TaskView {
    /// The operations on the agent's children and jobs.
    pub fn control(&self) -> Arc<dyn Control> {
        self.link.control()
    }

    /// The agent's connection to the registry.
    pub fn link(&self) -> &dyn Link {
        &*self.link
    }

    /// The conversation, including the messages that the journal does not have yet.
    pub fn messages(&self) -> MutexGuard<'_, Vec<Message>> {
        self.messages.lock()
    }
}
