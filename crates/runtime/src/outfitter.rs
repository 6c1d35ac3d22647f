//! Turns a spawn into an agent's description, and a description into its model, prompt and tools.

use std::path::Path;
use std::sync::Arc;

use posse_agent::{Kit, Kits, Toolbox};
use posse_core::{
    AgentId, AgentSpec, ControlError, Model, Roster, SpawnRequest, Thinking, async_trait,
};
use posse_providers::Catalog;

/// Knows the session's models. It holds no tool, because the tools that delegate hold it.
pub(crate) struct Outfitter {
    pub catalog: Catalog,
    pub model: Arc<dyn Model>,
    pub thinking: Option<Thinking>,
    pub workspace: Arc<Path>,
}

impl Outfitter {
    fn find_model(&self, query: &str) -> Result<Arc<dyn Model>, String> {
        // A host's own model is in no catalog.
        if query == self.model.info().id {
            return Ok(self.model.clone());
        }
        let found = self.catalog.find(query, Some(self.model.info().provider()));
        found.map_err(|error| error.to_string())
    }
}

#[async_trait]
impl Roster for Outfitter {
    async fn describe(
        &self,
        _parent: Option<AgentId>,
        request: &SpawnRequest,
    ) -> Result<AgentSpec, ControlError> {
        let mut spec = AgentSpec::new(&request.name);
        if let Some(query) = &request.model {
            let model = self.find_model(query).map_err(ControlError::Invalid)?;
            spec.model = Some(model.info().id.clone());
        }
        spec.thinking = request.thinking;
        spec.max_turns = request.max_turns;
        Ok(spec)
    }
}

/// A prompt and the tools that go with it.
pub(crate) struct Role {
    pub system: Arc<str>,
    pub tools: Arc<Toolbox>,
}

pub(crate) struct Roles {
    pub outfitter: Arc<Outfitter>,
    pub main: Role,
    pub sub_agent: Role,
}

impl Kits for Roles {
    fn kit(&self, agent: AgentId, spec: &AgentSpec) -> Result<Kit, String> {
        let outfitter = &self.outfitter;
        let role = if agent == AgentId::MAIN { &self.main } else { &self.sub_agent };
        Ok(Kit {
            model: outfitter
                .find_model(spec.model.as_ref().unwrap_or(&outfitter.model.info().id))?,
            thinking: spec.thinking.or(outfitter.thinking),
            system: role.system.clone(),
            tools: role.tools.clone(),
            workspace: outfitter.workspace.clone(),
        })
    }
}
