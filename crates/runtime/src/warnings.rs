//! Warnings that cannot wait until the step that causes them is over.

use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) type Listener = Box<dyn Fn(&str) + Send>;

/// Delivers warnings at once. They go to the builder's listener while the session is built, and
/// become events after that.
#[derive(Clone)]
pub(crate) struct LiveWarnings(Arc<Mutex<Option<Listener>>>);

impl LiveWarnings {
    pub fn new(listener: Option<Listener>) -> Self {
        Self(Arc::new(Mutex::new(listener)))
    }

    pub fn tell(&self, warning: &str) {
        if let Some(listener) = &*self.0.lock() {
            listener(warning);
        }
    }

    pub fn redirect(&self, listener: Listener) {
        *self.0.lock() = Some(listener);
    }
}
