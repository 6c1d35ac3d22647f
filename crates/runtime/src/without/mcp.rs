//! Stands in for the MCP servers where the feature `mcp` is off.

use std::path::Path;
use std::sync::Arc;

use posse_config::Settings;
use posse_core::{Processes, Tool};

use crate::environment::Environment;

pub(crate) struct Servers;

impl Servers {
    pub async fn start(&self, _warn: impl Fn(String)) {}

    pub fn edition(&self) -> u64 {
        0
    }

    pub fn listings(&self) -> Vec<(String, Result<Vec<String>, String>)> {
        Vec::new()
    }

    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }
}

pub(crate) fn servers(
    _: &Settings,
    _: &Environment,
    _: Arc<dyn Processes>,
    _: Arc<Path>,
) -> Servers {
    Servers
}
