//! Stands in for the scripts of workflows where the feature `workflows` is off.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_core::workflow::{NewWorkflow, ScriptSource, Workflows};
use posse_core::{Runner, async_trait};
use posse_gate::Gate;
use posse_protocol::CommandList;

use crate::roster::TypeRoster;

pub(crate) enum Scripts {}

impl Scripts {
    pub fn new(
        _: Option<Home>,
        _: Arc<Path>,
        _: Arc<Gate>,
        _: String,
        _: bool,
    ) -> Option<Arc<Self>> {
        None
    }

    pub fn runner(&self, _: Arc<TypeRoster>) -> Arc<dyn Runner> {
        match *self {}
    }

    pub fn has(&self, _: &str) -> bool {
        match *self {}
    }

    pub fn add_commands(&self, _: &mut CommandList) {
        match *self {}
    }
}

#[async_trait]
impl Workflows for Scripts {
    async fn guide(&self) -> String {
        match *self {}
    }

    async fn prepare(&self, _: ScriptSource, _: Option<String>) -> Result<NewWorkflow, String> {
        match *self {}
    }
}
