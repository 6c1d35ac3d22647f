use posse::text;
use posse_config::{AgentFolders, AgentType, TOOL_NAMES};
use posse_core::Tools;
use serde_json::{Value, json};

use super::{CommandResult, home, workspace};
use crate::arguments::Agents;
use crate::output::{table, warn};

pub fn agents(arguments: &Agents) -> CommandResult {
    AgentFolders::check(&arguments.agents_dir)?;
    let workspace = workspace(&arguments.place)?;
    let found = AgentFolders::new(Some(&home()?), &workspace, &arguments.agents_dir).load();
    for (_, warning) in &found.skipped {
        warn(warning);
    }
    if arguments.json {
        return Ok(format!("{:#}", found.types.iter().map(entry).collect::<Value>()));
    }
    for agent_type in &found.types {
        for warning in warnings(agent_type) {
            warn(&format!("{}: {warning}", source(agent_type)));
        }
    }
    Ok(table(["TYPE", "MODEL", "TOOLS", "DESCRIPTION"], found.types.iter().map(row)))
}

pub(super) fn source(agent_type: &AgentType) -> String {
    agent_type.source.as_ref().map_or("built in".to_owned(), |path| path.display().to_string())
}

pub(super) fn warnings(agent_type: &AgentType) -> Vec<String> {
    let unusable = posse_gate::Policy::of(&agent_type.role).err();
    let unusable = unusable.map(|error| format!("it cannot be spawned: {error}"));
    agent_type.warnings.iter().cloned().chain(unusable).collect()
}

/// Returns the type's tools, or `None` if it inherits the tools of its parent.
fn tools(agent_type: &AgentType) -> Option<Vec<&str>> {
    let Tools::Only(names) = &agent_type.role.tools else { return None };
    let exists = |name: &&str| TOOL_NAMES.contains(name) || name.contains("__");
    let kept = names.iter().filter(|name| !agent_type.role.disallowed_tools.contains(name));
    Some(kept.map(String::as_str).filter(exists).collect())
}

fn entry(agent_type: &AgentType) -> Value {
    json!({
        "name": agent_type.name,
        "description": agent_type.description,
        "tools": tools(agent_type),
        "model": agent_type.model,
        "source": source(agent_type),
        "enabled": agent_type.enabled,
        "warnings": warnings(agent_type),
    })
}

fn row(agent_type: &AgentType) -> [String; 4] {
    let name = format!("{}{}", agent_type.name, if agent_type.enabled { "" } else { " (off)" });
    let tools = match (tools(agent_type), &agent_type.role.disallowed_tools[..]) {
        (Some(names), _) if names.is_empty() => "none".to_owned(),
        (Some(names), _) => names.join(","),
        (None, []) => "inherited".to_owned(),
        (None, but) => format!("inherited, but {}", but.join(",")),
    };
    let model = agent_type.model.as_deref().unwrap_or("inherited").to_owned();
    let title =
        agent_type.display_name.as_ref().map(|title| format!("{title}: ")).unwrap_or_default();
    [name, model, tools, text::one_line(&(title + &agent_type.description), 70)]
}
