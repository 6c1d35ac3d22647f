//! Turns an agent's description into its model, prompt, tools and policy.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use posse_agent::{Kit, Kits, Toolbox, prompts};
use posse_core::{AgentId, AgentSpec, Role, Thinking, Tools};
use posse_gate::{Gate, Policy};

use crate::Toolset;
use crate::models::Models;

/// What only agent types and pi's toolset have.
const EXTRA: [&str; 4] = ["write", "grep", "find", "ls"];
const DELEGATING: [&str; 4] = ["agents", "subagent", "get_subagent_result", "steer_subagent"];

pub(crate) struct Outfitter {
    pub models: Arc<Models>,
    pub thinking: Option<Thinking>,
    pub workspace: Arc<Path>,
    pub gate: Arc<Gate>,
    /// Every tool that any agent may get.
    pub tools: Toolbox,
    pub toolset: Toolset,
    /// The names of the host's tools, which are in every toolset.
    pub added: Vec<String>,
    pub context: String,
    pub main_role: Arc<Role>,
    /// Agents mostly come in batches of one type, which can share all of this.
    pub last: Mutex<Option<(Arc<Role>, Kit)>>,
}

impl Kits for Outfitter {
    fn kit(&self, agent: AgentId, spec: &AgentSpec) -> Result<Kit, String> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let kit = match &*last {
            _ if agent == AgentId::MAIN => self.main_kit()?,
            Some((role, kit)) if *role == spec.role => kit.clone(),
            _ => last.insert((spec.role.clone(), self.sub_agent_kit(&spec.role)?)).1.clone(),
        };
        let model =
            spec.model.as_deref().map_or(Ok(kit.model.clone()), |id| self.models.find(id))?;
        Ok(Kit { model, thinking: spec.thinking.or(self.thinking), ..kit })
    }
}

impl Outfitter {
    fn main_kit(&self) -> Result<Kit, String> {
        let system = prompts::main(&self.context, &self.main_role);
        self.assemble(&self.main_role, system, |name| self.main_has(name))
    }

    fn sub_agent_kit(&self, role: &Role) -> Result<Kit, String> {
        let parents = prompts::main(&self.context, &self.main_role);
        let system = prompts::sub_agent(&parents, &self.context, role);
        // Delegating is no way round what restricts the main agent.
        let mut bound = role.clone();
        bound.read_only |= self.main_role.read_only;
        let parents = self.main_role.permissions.iter().cloned();
        bound.permissions.splice(..0, parents.filter(|_| !matches!(role.tools, Tools::Only(_))));
        self.assemble(&bound, system, |name| {
            !DELEGATING.contains(&name) && offers(role, name, self.main_has(name))
        })
    }

    fn main_has(&self, name: &str) -> bool {
        let is_usual = self.toolset == Toolset::Pi || !EXTRA.contains(&name);
        offers(&self.main_role, name, is_usual || self.added.iter().any(|added| added == name))
    }

    fn assemble(
        &self,
        role: &Role,
        system: String,
        has: impl Fn(&str) -> bool,
    ) -> Result<Kit, String> {
        let policy = Policy::of(role).map_err(|error| error.to_string())?;
        let tools = self.tools.filter(|name| {
            let kind = kind_of(name);
            has(name) && !self.gate.denies_wholly(name, kind) && !policy.denies_wholly(name, kind)
        });
        Ok(Kit {
            model: self.models.main.clone(),
            thinking: None,
            system: system.into(),
            tools: Arc::new(tools),
            policy: Arc::new(policy),
            workspace: self.workspace.clone(),
        })
    }
}

fn offers(role: &Role, name: &str, parent_has: bool) -> bool {
    // `agents` stands for pi's three too.
    let is_it = |listed: &String| {
        listed.eq_ignore_ascii_case(name) || (listed == "agents" && DELEGATING.contains(&name))
    };
    let offered = match &role.tools {
        Tools::Only(names) => names.iter().any(is_it),
        Tools::Extended => parent_has || EXTRA.contains(&name),
        _ => parent_has,
    };
    offered && !role.disallowed_tools.iter().any(is_it)
}

/// The rules that bind every call of a built-in tool, beside its own.
fn kind_of(tool: &str) -> &str {
    match tool {
        "write" => "edit",
        "grep" | "find" | "ls" => "read",
        _ => tool,
    }
}
