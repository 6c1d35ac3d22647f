use posse::text;
use posse_config::{AgentFolders, AgentType, TOOL_NAMES};
use posse_core::Tools;
use serde_json::{Value, json};

use super::{Done, home, workspace};
use crate::arguments::Agents;
use crate::output::{table, warn};

pub fn agents(arguments: &Agents) -> Done {
    AgentFolders::check(&arguments.agents_dir)?;
    let workspace = workspace(&arguments.place)?;
    let found = AgentFolders::new(Some(&home()?), &workspace, &arguments.agents_dir).load();
    found.skipped.iter().for_each(|(_, warning)| warn(warning));
    if arguments.json {
        return Ok(format!("{:#}", found.types.iter().map(entry).collect::<Value>()));
    }
    for kind in &found.types {
        warnings(kind).iter().for_each(|warning| warn(&format!("{}: {warning}", source(kind))));
    }
    Ok(table(["TYPE", "MODEL", "TOOLS", "DESCRIPTION"], found.types.iter().map(row)))
}

pub(super) fn source(kind: &AgentType) -> String {
    kind.source.as_ref().map_or("built in".to_owned(), |path| path.display().to_string())
}

pub(super) fn warnings(kind: &AgentType) -> Vec<String> {
    let unusable = posse_gate::Policy::of(&kind.role).err();
    let unusable = unusable.map(|error| format!("it cannot be spawned: {error}"));
    kind.warnings.iter().cloned().chain(unusable).collect()
}

/// `None` stands for the parent's.
fn tools(kind: &AgentType) -> Option<Vec<&str>> {
    let Tools::Only(names) = &kind.role.tools else { return None };
    let exists = |name: &&str| TOOL_NAMES.contains(name) || name.contains("__");
    let kept = names.iter().filter(|name| !kind.role.disallowed_tools.contains(name));
    Some(kept.map(String::as_str).filter(exists).collect())
}

fn entry(kind: &AgentType) -> Value {
    json!({
        "name": kind.name,
        "description": kind.description,
        "tools": tools(kind),
        "model": kind.model,
        "source": source(kind),
        "enabled": kind.enabled,
        "warnings": warnings(kind),
    })
}

fn row(kind: &AgentType) -> [String; 4] {
    let name = format!("{}{}", kind.name, if kind.enabled { "" } else { " (off)" });
    let tools = match (tools(kind), &kind.role.disallowed_tools[..]) {
        (Some(names), _) if names.is_empty() => "none".to_owned(),
        (Some(names), _) => names.join(","),
        (None, []) => "inherited".to_owned(),
        (None, but) => format!("inherited, but {}", but.join(",")),
    };
    let model = kind.model.as_deref().unwrap_or("inherited").to_owned();
    let title = kind.display_name.as_ref().map(|title| format!("{title}: ")).unwrap_or_default();
    [name, model, tools, text::one_line(&(title + &kind.description), 70)]
}
