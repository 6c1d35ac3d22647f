//! Stands in for the MCP servers where the feature `mcp` is off.

use std::path::Path;
use std::sync::Arc;

use posse_config::{Home, Settings};
use posse_core::{Processes, Tool};

use crate::environment::Environment;

pub(crate) struct Servers;

#[derive(Default)]
pub(crate) struct Offer {
    pub tools: Vec<Arc<dyn Tool>>,
    pub deferred: Vec<Arc<dyn Tool>>,
    pub finder: Option<Arc<dyn Tool>>,
    pub instructions: String,
}

pub(crate) struct PromptInfo {
    pub name: String,
    pub description: String,
    pub argument_hint: String,
}

impl Servers {
    pub async fn start(&self, _warn: impl Fn(String)) {}

    pub async fn shut_down(&self) {}

    pub fn edition(&self) -> u64 {
        0
    }

    pub fn listings(&self) -> Vec<(String, Result<Vec<String>, String>)> {
        Vec::new()
    }

    pub fn offer(&self, _gets: impl Fn(&str) -> bool, _is_denied: impl Fn(&str) -> bool) -> Offer {
        Offer::default()
    }

    pub fn prompts(&self) -> Vec<PromptInfo> {
        Vec::new()
    }

    pub async fn prompt(&self, name: &str, _arguments: &str) -> Result<String, String> {
        Err(format!("no MCP server has the prompt `{name}`"))
    }
}

pub(crate) fn servers(
    _: &Settings,
    _: &Environment,
    _: Arc<dyn Processes>,
    _: Arc<Path>,
    _: Option<Home>,
) -> Servers {
    Servers
}
