//! Gathers the tools, the prompt and the bounds that agents are equipped from.

use std::sync::Arc;

use posse_agent::{Toolbox, prompts};
use posse_config::Skill;
use posse_core::{AgentSpec, Place, Processes, Tool};
use posse_tools::{Bash, Edit, Find, Grep, Ls, Read, Write, pi_agents};
use posse_workspace::{GitWorktrees, WorktreeProcesses, git_folders};

use crate::agent_factory::AgentFactory;
use crate::extensions::Extensions;
use crate::listing::listing;
use crate::roster::TypeRoster;
use crate::sandbox::SandboxPlan;
use crate::session::{self};
use crate::{Builder, Toolset, mcp, rules, window};

use super::inputs::Inputs;
use posse_gate::Gate;
use std::time::SystemTime;

const MAX_SKILLS_BYTES: usize = 8000;

/// The parts that both the agent factory and the rest of the session hold.
pub(super) struct Shared {
    pub gate: Arc<Gate>,
    pub processes: Arc<WorktreeProcesses>,
    pub worktrees: Option<Arc<GitWorktrees>>,
    pub roster: Arc<TypeRoster>,
    pub traffic: Arc<posse_agent::Traffic>,
}

/// Takes the host's tools and hooks out of `builder`, and the extensions out of `inputs`.
pub(super) fn build(
    builder: &mut Builder,
    inputs: &mut Inputs,
    Shared { gate, processes, roster, traffic, .. }: &Shared,
    main: &AgentSpec,
    now: SystemTime,
    warnings: &mut Vec<String>,
) -> AgentFactory {
    let Inputs { workspace, files, .. } = inputs;
    let (settings, toolset) = (&files.settings, builder.toolset.unwrap_or_default());
    let mut own_tools = std::mem::take(&mut builder.tools);
    // pi has no tool that asks.
    own_tools.retain(|tool| toolset != Toolset::Pi || !tool.asks_the_user());
    let added: Vec<_> = own_tools.iter().map(|tool| tool.spec().name).collect();
    let keys = files.extensions.iter().map(|file| file.key.clone());
    rules::warn_of_idle_rules(
        gate,
        &added.iter().cloned().chain(keys).collect::<Vec<_>>(),
        warnings,
    );

    let mut place = Place::new(&**workspace);
    place.also_writable = git_folders(workspace);
    let instructions = files.instructions.iter().map(|file| (&*file.path, &*file.text));
    let environment = &builder.environment;
    AgentFactory {
        extensions: Arc::new(Extensions::new(std::mem::take(&mut files.extensions), warnings)),
        hooks: std::mem::take(&mut builder.hooks),
        main_type: main.agent_type.clone(),
        main_role: main.role.clone(),
        window: window::open(
            settings,
            environment,
            processes.clone(),
            roster.models.clone(),
            traffic.clone(),
            warnings,
        ),
        servers: mcp::servers(settings, environment, processes.clone(), workspace.clone()),
        models: roster.models.clone(),
        thinking: main.thinking.or(settings.thinking),
        place,
        sandbox: SandboxPlan::new(
            processes.clone(),
            inputs.any_home.clone(),
            &settings.sandbox,
            workspace,
        ),
        gate: gate.clone(),
        tools: Toolbox::new(
            built_in_tools(toolset, processes.clone(), roster).into_iter().chain(own_tools),
        ),
        added,
        toolset,
        stated_mode: gate.mode(),
        context: prompts::context(
            workspace,
            &session::date(now),
            gate.mode(),
            instructions,
            &skill_lines(&files.skills),
        ),
        schedules: (!builder.single_task).then(|| roster.clone()),
        last: Default::default(),
    }
}

fn built_in_tools(
    toolset: Toolset,
    processes: Arc<dyn Processes>,
    roster: &Arc<TypeRoster>,
) -> Vec<Arc<dyn Tool>> {
    let files = roster.files.clone();
    let mut tools: Vec<Arc<dyn Tool>> = vec![
        Arc::new(Read::new(files.clone())),
        Arc::new(Edit::new(files.clone())),
        Arc::new(Bash::new(processes)),
        Arc::new(Write::new(files.clone())),
        Arc::new(Grep::new(files.clone())),
        Arc::new(Find::new(files.clone())),
        Arc::new(Ls::new(files)),
    ];
    match toolset {
        Toolset::Posse => tools.push(Arc::new(roster.agents_tool())),
        Toolset::Pi => tools.extend(pi_agents(roster.clone())),
    }
    tools
}

fn skill_lines(skills: &[Skill]) -> String {
    let entries = skills
        .iter()
        .map(|skill| (format!("{} ({})", skill.name, skill.path.display()), &*skill.description));
    listing(&entries.collect::<Vec<_>>(), MAX_SKILLS_BYTES)
}
