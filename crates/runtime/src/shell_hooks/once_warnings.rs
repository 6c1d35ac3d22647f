use std::collections::HashSet;

use parking_lot::Mutex;

use crate::warnings::LiveWarnings;

/// The memory is emptied at this size, because a script may fail with new words each time.
const MAX_REMEMBERED: usize = 1000;

/// Gives each warning once. Otherwise one fault would be reported for every call of every agent.
pub(crate) struct OnceWarnings {
    live: LiveWarnings,
    told: Mutex<HashSet<String>>,
}

impl OnceWarnings {
    pub fn new(live: LiveWarnings) -> Self {
        Self { live, told: Mutex::default() }
    }

    pub fn tell(&self, warning: String) {
        let mut told = self.told.lock();
        if told.len() == MAX_REMEMBERED {
            told.clear();
        }
        if told.insert(warning.clone()) {
            self.live.tell(&warning);
        }
    }

    /// Gives a warning even if it has been given before.
    pub fn tell_again(&self, warning: &str) {
        self.live.tell(warning);
    }
}
