//! Gathers the tools, the prompt and the bounds that agents are equipped from.

use std::sync::Arc;
use std::time::SystemTime;

use posse_agent::{Toolbox, prompts};
use posse_config::Skill;
use posse_core::{BuiltInTool, Place, Tool};
use posse_gate::Gate;
use posse_tools::{Bash, Edit, Find, Grep, Ls, Read, Write, pi_agents};
use posse_workspace::git_folders;

use super::inputs::Inputs;
use super::precedence::RunSettings;
use super::services::Services;
use crate::agent_factory::AgentFactory;
use crate::ask_tool::AskTool;
use crate::extensions::Extensions;
use crate::listing::listing;
use crate::options::HostParts;
use crate::sandbox::SandboxPlan;
use crate::toolset::Toolset;
use crate::{mcp, session, window};

const MAX_SKILLS_BYTES: usize = 8000;

/// Takes the extensions out of `inputs`. The factory has no `schedules` yet.
pub(super) fn build(
    parts: HostParts,
    run_settings: &RunSettings,
    inputs: &mut Inputs,
    services: &Services,
    now: SystemTime,
    warnings: &mut Vec<String>,
) -> AgentFactory {
    let Services { gate, processes, roster, traffic, .. } = services;
    let Inputs { workspace, environment, files, any_home, .. } = inputs;
    let settings = &files.settings;
    let toolset = run_settings.toolset;

    let mut own_tools = parts.tools;
    // pi has no tool that asks.
    own_tools.retain(|tool| toolset != Toolset::Pi || !tool.asks_the_user());
    let host_tool_names: Vec<_> = own_tools.iter().map(|tool| tool.spec().name).collect();
    let extension_keys = files.extensions.iter().map(|file| &file.key);
    warn_of_unknown_tools(gate, host_tool_names.iter().chain(extension_keys), warnings);
    let built_in = BuiltInTool::ALL.iter().filter_map(|&tool| make(tool, toolset, services));
    let built_in = built_in.map(|tool| match processes.fleet() {
        Some(fleet) => fleet.clone().adapt(tool),
        None => tool,
    });

    let mut place = Place::new(&**workspace);
    place.also_writable = git_folders(workspace);
    let instructions = services.instructions.as_ref().map(|all| all.general(warnings));
    let instructions = instructions.iter().flatten().map(|(path, text)| (&**path, &**text));
    AgentFactory {
        extensions: Arc::new(Extensions::new(std::mem::take(&mut files.extensions), warnings)),
        hooks: parts.hooks,
        main_type: run_settings.main.agent_type.clone(),
        main_role: run_settings.main.role.clone(),
        window: window::open(
            settings,
            environment,
            processes.clone(),
            roster.models.clone(),
            traffic.clone(),
            warnings,
        ),
        servers: mcp::servers(
            settings,
            environment,
            processes.clone(),
            workspace.clone(),
            any_home.clone(),
        ),
        models: roster.models.clone(),
        thinking: run_settings.thinking,
        chosen_thinking: Default::default(),
        place,
        sandbox: SandboxPlan::new(
            processes.clone(),
            any_home.clone(),
            &settings.sandbox,
            workspace,
        ),
        gate: gate.clone(),
        tools: Toolbox::new(built_in.chain(own_tools)),
        host_tool_names,
        toolset,
        stated_mode: gate.mode(),
        context: prompts::context(
            workspace,
            &session::date(now),
            gate.mode(),
            instructions,
            &skill_lines(&files.skills, warnings),
        ),
        has_workers: processes.fleet().is_some(),
        schedules: None,
        last_kit: Default::default(),
    }
}

/// Gives `None` for a tool that no agent of this session gets, or that is made for each agent.
fn make(tool: BuiltInTool, toolset: Toolset, services: &Services) -> Option<Arc<dyn Tool>> {
    let Services { processes, roster, questions, .. } = services;
    let files = roster.files.clone();
    Some(match tool {
        BuiltInTool::Read => Arc::new(Read::new(files)),
        BuiltInTool::Edit => Arc::new(Edit::new(files)),
        BuiltInTool::Bash => Arc::new(Bash::new(processes.clone())),
        BuiltInTool::Write => Arc::new(Write::new(files)),
        BuiltInTool::Grep => Arc::new(Grep::new(files)),
        BuiltInTool::Find => Arc::new(Find::new(files)),
        BuiltInTool::Ls => Arc::new(Ls::new(files)),
        BuiltInTool::Agents | BuiltInTool::Ask if toolset == Toolset::Pi => return None,
        BuiltInTool::Agents => Arc::new(roster.agents_tool()),
        BuiltInTool::Ask => Arc::new(AskTool(questions.clone()?)),
        BuiltInTool::Subagent | BuiltInTool::GetSubagentResult | BuiltInTool::SteerSubagent => {
            if toolset != Toolset::Pi {
                return None;
            }
            pi_agents(roster.clone()).into_iter().find(|one| one.spec().name == tool.name())?
        }
        // What these can do depends on the agent, so `AgentFactory` makes them.
        BuiltInTool::Jobs | BuiltInTool::Window => return None,
    })
}

/// Warns of deny rules that name no known tool. A misspelt deny rule would look like a guard, but
/// refuse nothing.
fn warn_of_unknown_tools<'a>(
    gate: &Gate,
    host_tool_names: impl Iterator<Item = &'a String>,
    warnings: &mut Vec<String>,
) {
    let names: Vec<_> =
        host_tool_names.map(String::as_str).chain(BuiltInTool::NAMES.iter().copied()).collect();
    for rule in gate.deny_rules().iter() {
        // The tools of MCP servers and extensions are not known yet.
        let is_remote = rule.tool().contains("__") || rule.tool() == "mcp";
        if !is_remote && !names.iter().any(|name| name.eq_ignore_ascii_case(rule.tool())) {
            warnings.push(format!(
                "the deny rule `{rule}` has no effect, as there is no such tool. Commands are `bash`, \
                 changes to files `edit`, and reading `read`"
            ));
        }
    }
}

fn skill_lines(skills: &[Skill], warnings: &mut Vec<String>) -> String {
    let entries = skills
        .iter()
        .map(|skill| (format!("{} ({})", skill.name, skill.path.display()), &*skill.description));
    let listing = listing(&entries.collect::<Vec<_>>(), MAX_SKILLS_BYTES);
    if !listing.has_descriptions {
        warnings.push(format!(
            "the {} skills do not fit into {} KB, so the model sees {} names and no description. \
             Give those that it does not need `disable-model-invocation: true`",
            skills.len(),
            MAX_SKILLS_BYTES / 1000,
            skills.len() - listing.left_out
        ));
    }
    listing.text
}
