//! Stands in for the window where the feature `window` is off.

use std::sync::Arc;

use posse_config::Settings;
use posse_core::{Processes, Tool};

use crate::environment::Environment;
use crate::models::Models;

pub(crate) struct Window;

impl Window {
    pub fn tool(&self, _has_terminals: bool) -> Option<Arc<dyn Tool>> {
        None
    }
}

pub(crate) fn open(
    _: &Settings,
    _: &Environment,
    _: Arc<dyn Processes>,
    _: Arc<Models>,
    _: Arc<posse_agent::Traffic>,
    _: &mut [String],
) -> Arc<Window> {
    Arc::new(Window)
}
