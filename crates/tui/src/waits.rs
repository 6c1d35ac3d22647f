//! The providers that a session waits for, in words.

use std::collections::BTreeMap;

use posse_core::{EventKind, ProviderWait, text};

use crate::cells::clock_time;

/// Tracks the models that the session waits for, and until when.
#[derive(Default)]
pub struct Waits(BTreeMap<String, ProviderWait>);

impl Waits {
    /// Updates the waits for `event`, and returns whether they changed.
    pub fn follow(&mut self, event: &EventKind) -> bool {
        match event {
            EventKind::ProviderWaiting(wait) => {
                self.0.insert(wait.model.clone(), wait.clone());
                true
            }
            EventKind::ProviderServing { model } => self.0.remove(model).is_some(),
            EventKind::Suspended { .. } => !std::mem::take(&mut self.0).is_empty(),
            _ => false,
        }
    }

    /// The wait that ends first.
    pub(crate) fn first(&self) -> Option<&ProviderWait> {
        self.0.values().min_by_key(|wait| wait.until_ms)
    }

    /// Describes the wait that ends first, in a few words.
    pub fn brief(&self) -> Option<String> {
        self.first().map(until)
    }

    /// Describes `wait`, with the time at which posse gives up.
    pub fn describe(wait: &ProviderWait) -> String {
        let deadline =
            wait.deadline_ms.map(|at| format!(", and giving up at {}", clock_time(at, "%H:%M")));
        until(wait) + &deadline.unwrap_or_default()
    }
}

fn until(wait: &ProviderWait) -> String {
    let model = text::one_line(&wait.model, 80);
    format!("waiting for {model} until {}", clock_time(wait.until_ms, "%H:%M:%S"))
}
