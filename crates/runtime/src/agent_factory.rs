//! Turns an agent's description into its model, prompt, tools and policy.

use std::sync::Arc;

use parking_lot::Mutex;
use posse_agent::{Kit, Kits, Toolbox, prompts};
use posse_core::{
    AgentId, AgentKind, AgentSpec, BuiltInTool, EventKind, Hooks, Link, Permission, Place, Role,
    Stance, Thinking, Tools, async_trait, text,
};
use posse_gate::{Gate, Mode, Policy, kind_of};
use posse_tools::Jobs;

use crate::Toolset;
use crate::extensions::{self, Extensions};
use crate::mcp::Servers;
use crate::models::Models;
use crate::roster::TypeRoster;
use crate::sandbox::SandboxPlan;
use crate::window::Window;

const JOBS: &str = BuiltInTool::Jobs.name();
const WINDOW: &str = BuiltInTool::Window.name();
const AGENTS: &str = BuiltInTool::Agents.name();

/// Whether the main agent gets the tool `name` with `toolset`, unless its type says otherwise.
fn is_in_toolset(name: &str, toolset: Toolset) -> bool {
    use BuiltInTool::*;
    match BuiltInTool::named(name) {
        None | Some(Read | Edit | Bash | Agents | Ask) => true,
        Some(Subagent | GetSubagentResult | SteerSubagent) => true,
        Some(Write | Grep | Find | Ls) => toolset == Toolset::Pi,
        Some(Jobs | Window) => toolset == Toolset::Posse,
    }
}

/// Whether the tool `name` is one that posse's own toolset leaves out, to keep requests short.
pub(crate) fn is_extra(name: &str) -> bool {
    !is_in_toolset(name, Toolset::Posse)
}

pub(crate) struct AgentFactory {
    pub models: Arc<Models>,
    pub thinking: Option<Thinking>,
    /// The level that the user has chosen during this run. It replaces `thinking`, and the main
    /// agent's own level.
    pub chosen_thinking: Mutex<Option<Thinking>>,
    /// The place in which all agents work, except isolated ones.
    pub place: Place,
    pub sandbox: SandboxPlan,
    pub gate: Arc<Gate>,
    /// Every tool that any agent may get.
    pub tools: Toolbox,
    pub window: Arc<Window>,
    pub servers: Servers,
    pub extensions: Arc<Extensions>,
    /// The host's own hooks.
    pub hooks: Vec<Arc<dyn Hooks>>,
    pub main_type: String,
    pub toolset: Toolset,
    /// The names of the host's tools, which are in every toolset.
    pub host_tool_names: Vec<String>,
    /// The part of the system prompt that all agents share.
    pub context: String,
    /// The mode that `context` names: the one in which the session was opened.
    pub stated_mode: Mode,
    pub main_role: Arc<Role>,
    /// Whether the commands of isolated agents run on other machines.
    pub has_workers: bool,
    /// Describes the agents of schedules. It is `None` if the session does not stay open for them.
    pub schedules: Option<Arc<TypeRoster>>,
    /// Agents mostly come in batches of one type, which can share one kit.
    pub last_kit: Mutex<Option<(Arc<Role>, Kit)>>,
}

#[async_trait]
impl Kits for AgentFactory {
    async fn get_ready(&self, link: &Arc<dyn Link>) {
        self.extensions.start().await;
        let link = link.clone();
        self.servers.start(move |message| link.publish(EventKind::Warning { message })).await;
    }

    async fn shut_down(&self) {
        self.extensions.shut_down().await;
        self.servers.shut_down().await;
    }

    fn edition(&self) -> u64 {
        self.servers.edition()
    }

    fn kit(
        &self,
        agent: AgentId,
        spec: &AgentSpec,
        worktree: Option<&Place>,
    ) -> Result<Kit, String> {
        if AgentKind::at_creation(agent, spec) == AgentKind::Main {
            let kit = self.with_model(self.main_kit()?, spec)?;
            return Ok(Kit { thinking: self.chosen_thinking.lock().or(kit.thinking), ..kit });
        }
        let kit = match worktree {
            Some(place) => self.isolated_kit(&spec.role, place)?,
            None => self.workspace_kit(&spec.role)?,
        };
        self.with_model(self.with_hooks(kit, &spec.role, &[&spec.agent_type]), spec)
    }
}

impl AgentFactory {
    fn workspace_kit(&self, role: &Arc<Role>) -> Result<Kit, String> {
        let mut last = self.last_kit.lock();
        if let Some((last_role, kit)) = &*last
            && last_role == role
            && kit.edition == self.edition()
        {
            return Ok(kit.clone());
        }
        let kit = self.sub_agent_kit(role, &self.place)?;
        *last = Some((role.clone(), kit.clone()));
        Ok(kit)
    }

    fn isolated_kit(&self, role: &Role, worktree: &Place) -> Result<Kit, String> {
        // `git stash` is denied, because all worktrees share one stash with the user.
        let no_stash = Permission::new("bash", Some("git stash *".into()), Stance::Deny);
        let mut role = role.clone();
        role.bounds.push(vec![no_stash]);
        let kit = self.sub_agent_kit(&role, worktree)?;
        Ok(Kit { system: prompts::isolated(&kit.system, &self.place.folder).into(), ..kit })
    }

    fn with_model(&self, kit: Kit, spec: &AgentSpec) -> Result<Kit, String> {
        let model =
            spec.model.as_deref().map_or(Ok(self.models.main()), |id| self.models.find(id))?;
        Ok(Kit { model, thinking: spec.thinking.or(self.default_thinking()), ..kit })
    }

    pub fn default_thinking(&self) -> Option<Thinking> {
        self.chosen_thinking.lock().or(self.thinking)
    }

    /// Why commands cannot be confined to the workspace, if they cannot.
    pub fn sandbox_obstacle(&self) -> Option<String> {
        self.sandbox.around(&self.place).workspace.err()
    }

    /// The host's hooks, and then every extension.
    pub fn all_hooks(&self) -> impl Iterator<Item = Arc<dyn Hooks>> {
        self.hooks.iter().cloned().chain(extensions::hooks(&self.extensions))
    }

    /// Returns the names by which hooks can select the main agent: `main`, and its type if it has
    /// one.
    pub fn main_personas(&self) -> Vec<&str> {
        ["main", &self.main_type]
            .into_iter()
            .filter(|name| *name != AgentSpec::DEFAULT_TYPE)
            .collect()
    }

    fn with_hooks(&self, mut kit: Kit, role: &Role, personas: &[&str]) -> Kit {
        let applies = |hooks: &dyn Hooks| personas.iter().any(|persona| hooks.applies_to(persona));
        kit.hooks = self.all_hooks().filter(|hooks| applies(&**hooks)).collect();
        for tool in extensions::tools(&self.extensions, applies) {
            let name = &tool.spec().name;
            let is_disallowed =
                role.disallowed_tools.iter().any(|listed| text::names_tool(listed, name));
            if !is_disallowed
                && !self.gate.denies_wholly(name, name)
                && !kit.policy.denies_wholly(name, name)
            {
                Arc::make_mut(&mut kit.tools).add(tool);
            }
        }
        kit
    }

    pub fn main_kit(&self) -> Result<Kit, String> {
        let system = prompts::main(&self.context, &self.main_role);
        let kit =
            self.assemble(&self.main_role, &self.place, system, self.schedules.clone(), |name| {
                self.main_has(name)
            })?;
        Ok(self.with_hooks(kit, &self.main_role, &self.main_personas()))
    }

    /// The kit for calls that the host makes itself. It has `tools`, and no hooks or policy.
    pub fn host_kit(&self, tools: Toolbox) -> Kit {
        Kit {
            edition: self.edition(),
            hooks: Arc::default(),
            model: self.models.main(),
            thinking: None,
            system: Arc::default(),
            stated_mode: self.stated_mode,
            tools: Arc::new(tools),
            policy: Arc::default(),
            workspace: self.place.folder.as_path().into(),
        }
    }

    fn sub_agent_kit(&self, role: &Role, place: &Place) -> Result<Kit, String> {
        let parents = prompts::main(&self.context, &self.main_role);
        let system = prompts::sub_agent(&parents, &self.context, role);
        // A sub-agent inherits the main agent's restrictions, so delegating cannot get round them.
        let mut bound = role.clone();
        bound.read_only |= self.main_role.read_only;
        bound.bounds.extend(self.main_role.bounds.iter().cloned());
        bound.bounds.push(self.main_role.permissions.clone());
        bound.bounds.retain(|entries| !entries.is_empty());
        if !matches!(role.tools, Tools::Only(_)) {
            bound.permissions.splice(..0, self.main_role.permissions.iter().cloned());
        }
        self.assemble(&bound, place, system, None, |name| {
            kind_of(name) != AGENTS
                && !self.tools.asks_the_user(name)
                && offers(role, name, self.main_has(name))
        })
    }

    fn main_has(&self, name: &str) -> bool {
        let is_usual = is_in_toolset(name, self.toolset);
        offers(
            &self.main_role,
            name,
            is_usual || self.host_tool_names.iter().any(|host_tool| host_tool == name),
        )
    }

    fn assemble(
        &self,
        role: &Role,
        place: &Place,
        system: String,
        schedules: Option<Arc<TypeRoster>>,
        has: impl Fn(&str) -> bool,
    ) -> Result<Kit, String> {
        let mut policy = Policy::of(role).map_err(|error| error.to_string())?;
        policy.sandboxes = self.sandbox.around(place);
        let is_denied = |name: &str| {
            let kind = kind_of(name);
            self.gate.denies_wholly(name, kind) || policy.denies_wholly(name, kind)
        };
        let gets = |name: &str| has(name) && !is_denied(name);
        let edition = self.edition();
        let mut tools = self.tools.filter(gets);
        // An agent that has no `bash` must not get a shell through a monitor or a terminal.
        let has_shell = gets("bash");
        let gets_built_in =
            |name| gets(name) && !self.host_tool_names.iter().any(|host_tool| host_tool == name);
        if gets_built_in(JOBS) && (has_shell || schedules.is_some()) {
            let mut jobs = Jobs::default();
            if has_shell {
                jobs = jobs.with_monitors();
            }
            if let Some(roster) = schedules {
                jobs = jobs.with_schedules(roster);
            }
            tools.add(Arc::new(jobs));
        }
        // A terminal would run here, where a worktree has no dependencies.
        let is_on_worker = self.has_workers && place.folder != self.place.folder;
        if gets_built_in(WINDOW)
            && let Some(window) = self.window.tool(has_shell && !is_on_worker)
        {
            tools.add(window);
        }
        let offer = self.servers.offer(gets, is_denied);
        for tool in offer.tools {
            tools.add(tool);
        }
        if let Some(finder) = offer.finder {
            tools.defer(finder, offer.deferred);
        }
        Ok(Kit {
            edition,
            hooks: Arc::default(),
            model: self.models.main(),
            thinking: None,
            system: (system + &offer.instructions).into(),
            stated_mode: self.stated_mode,
            tools: Arc::new(tools),
            policy: Arc::new(policy),
            workspace: place.folder.as_path().into(),
        })
    }
}

fn offers(role: &Role, name: &str, parent_has: bool) -> bool {
    // `agents` also stands for the three tools with which pi delegates.
    let names_this_tool = |listed: &String| {
        text::names_tool(listed, name) || (listed == AGENTS && kind_of(name) == AGENTS)
    };
    let offered = match &role.tools {
        Tools::Only(names) => names.iter().any(names_this_tool),
        Tools::Extended => parent_has || is_extra(name),
        _ => parent_has,
    };
    offered && !role.disallowed_tools.iter().any(names_this_tool)
}
