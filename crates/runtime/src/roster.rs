//! Turns a spawn into an agent's description. The call's parameters override those of its type.

use std::sync::Arc;

use posse_agent::Schema;
use posse_config::{AgentFolders, AgentType, AgentTypes};
use posse_core::{
    AgentId, AgentKind, AgentSpec, ControlError, Described, Isolation, Lane, Roster, SpawnRequest,
    Workspaces, Worktree, async_trait, text,
};
use posse_gate::Policy;
use posse_tools::{Agents, Files};
use serde_json::Value;

use crate::listing::listing;
use crate::models::Models;
use crate::shell_hooks::{OnceWarnings, TypeHooks};
use crate::workflows::Scripts;

const MAX_TYPES_BYTES: usize = 4000;

/// Knows the types and the models. It holds no tool, because the tools that delegate hold it.
pub(crate) struct TypeRoster {
    pub models: Arc<Models>,
    pub folders: Arc<AgentFolders>,
    pub workspaces: Arc<dyn Workspaces>,
    /// Sets this run's worktrees apart from those of other sessions. See [`Worktree::key`].
    pub key: String,
    pub files: Files,
    pub scripts: Option<Arc<Scripts>>,
    pub type_hooks: TypeHooks,
    /// Tells the user what is ignored in a type's file, when the type is first used.
    pub warnings: OnceWarnings,
}

#[async_trait]
impl Roster for TypeRoster {
    async fn describe(
        &self,
        _: Option<AgentId>,
        request: &SpawnRequest,
    ) -> Result<Described, ControlError> {
        let folders = self.folders.clone();
        let types = match folders.load_if_no_folders() {
            Some(types) => types,
            None => tokio::task::spawn_blocking(move || folders.load())
                .await
                .or(Err(ControlError::Closed))?,
        };
        let mut described = self.describe_with(&types, request).map_err(ControlError::Invalid)?;
        if let Some(worktree) = &mut described.spec.worktree {
            let snapshot = self.workspaces.snapshot().await;
            worktree.snapshot = Some(snapshot.map_err(|error| {
                ControlError::Invalid(format!("no worktree can be made: {error}"))
            })?);
        }
        Ok(described)
    }

    fn types(&self) -> String {
        let types = self.folders.load();
        let enabled = types.types.iter().filter(|agent_type| agent_type.enabled);
        listing(
            &enabled
                .map(|agent_type| (agent_type.name.clone(), &*agent_type.description))
                .collect::<Vec<_>>(),
            MAX_TYPES_BYTES,
        )
        .text
    }
}

impl TypeRoster {
    pub fn agents_tool(self: &Arc<Self>) -> Agents {
        let tool = Agents::new(self.clone())
            .with_workspaces(self.workspaces.clone())
            .with_files(self.files.clone());
        match &self.scripts {
            Some(scripts) => tool.with_workflows(scripts.clone()),
            None => tool,
        }
    }

    fn describe_with(
        &self,
        types: &AgentTypes,
        request: &SpawnRequest,
    ) -> Result<Described, String> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        let mut notes = Vec::new();
        let name = given(&request.agent_type).unwrap_or_else(|| AgentSpec::DEFAULT_TYPE.to_owned());
        let agent_type = match types.find(&name)? {
            Some(agent_type) => agent_type,
            None => {
                let name = text::one_line(&name, 80);
                let usual = AgentSpec::DEFAULT_TYPE;
                notes.push(format!("There is no type `{name}`, so it runs as {usual}."));
                types.find(usual)?.ok_or("there is no default type")?
            }
        };
        let broken =
            types.skipped.iter().filter(|(name, _)| name.eq_ignore_ascii_case(&agent_type.name));
        for (_, warning) in broken {
            notes.push(format!("Another file of its name does not count: {warning}."));
        }
        for warning in self.type_hooks.warnings_for(agent_type, AgentKind::SubAgent) {
            self.warnings.tell(warning);
        }
        let mut spec = spec_of(&request.name, agent_type, request.schema.as_ref())?;
        if request.isolation.or(agent_type.isolation) == Some(Isolation::Worktree) {
            let mut worktree = Worktree::default();
            worktree.key.clone_from(&self.key);
            spec.worktree = Some(worktree.into());
        }
        let model = match given(&request.model) {
            Some(query) => Some(self.models.find(&query)?),
            None => self.models.of_type(agent_type, &mut notes),
        };
        spec.model = model.map(|model| model.info().id.clone());
        spec.thinking = request.thinking.or(agent_type.thinking);
        spec.max_turns = match (request.max_turns, agent_type.max_turns) {
            (Some(asked @ 1..), Some(most @ 1..)) => Some(asked.min(most)),
            (_, most @ Some(1..)) => most,
            (asked, unlimited) => asked.or(unlimited),
        };
        spec.inherit_context =
            request.inherit_context.or(agent_type.inherit_context).unwrap_or(false);

        let mut described = Described::new(spec);
        let lane = |background| if background { Lane::Background } else { Lane::Foreground };
        described.lane = request.background.or(agent_type.background).map(lane);
        described.notes = notes;
        Ok(described)
    }
}

/// Describes an agent of `agent_type`, on the session's model.
///
/// # Errors
///
/// Fails if the type's policy or the `schema` cannot be used.
pub(crate) fn spec_of(
    name: &str,
    agent_type: &AgentType,
    schema: Option<&Value>,
) -> Result<AgentSpec, String> {
    Policy::of(&agent_type.role)
        .map_err(|error| format!("in the type `{}`, {error}", agent_type.name))?;
    let schema = schema.filter(|schema| schema.as_object().is_none_or(|keys| !keys.is_empty()));
    if let Some(schema) = schema {
        Schema::new(schema)?;
    }
    let mut spec = AgentSpec::new(name);
    spec.agent_type.clone_from(&agent_type.name);
    spec.role = agent_type.role.clone();
    spec.schema = schema.cloned().map(Arc::new);
    spec.thinking = agent_type.thinking;
    spec.max_turns = agent_type.max_turns;
    Ok(spec)
}
