//! The tool that stands in for many tools. Its description lists them, and a call loads some.

use std::cmp::Reverse;

use posse_core::{Action, CallContext, Prepared, Tool, ToolError, ToolSpec, async_trait, text};
use serde_json::{Value, json};

use crate::names;
use crate::offer::quote_instructions;

pub(crate) const NAME: &str = "mcp__find_tools";
const PURPOSE: &str = "Loads MCP tools, so that you see their parameters and can call them. Give \
    `names`, or a `query` to search all names and descriptions. Load all that you need in one \
    call. A tool's name is the prefix and one of the entries after it.";
const MAX_INDEX_BYTES: usize = 4500;
const SUMMARY_CHARS: usize = 70;
const MAX_LOADED_BY_NAME: usize = 20;
const MAX_LOADED_BY_QUERY: usize = 5;
const MAX_OTHER_MATCHES: usize = 25;

/// One server's part of the tools.
pub(crate) struct Group {
    pub server: String,
    pub instructions: String,
    pub tools: Vec<ToolSpec>,
}

pub(crate) struct Finder {
    groups: Vec<Group>,
    /// How many bytes of a server's instructions the system prompt has.
    instructions_shown: usize,
}

impl Finder {
    pub fn new(groups: Vec<Group>, instructions_shown: usize) -> Self {
        Self { groups, instructions_shown }
    }

    fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.groups.iter().flat_map(|group| &group.tools)
    }

    /// Lists the tools with summaries if those fit, or else as many names as fit.
    fn index(&self) -> String {
        let with_summaries = |group: &Group| {
            let prefix = names::prefix(&group.server);
            let lines = group.tools.iter().map(|tool| summary(tool).replacen(&prefix, "", 1));
            format!("\n{prefix}{}", lines.collect::<String>())
        };
        let detailed: String = self.groups.iter().map(with_summaries).collect();
        if detailed.len() <= MAX_INDEX_BYTES {
            return detailed;
        }
        // Small servers come first, so that the large ones get the space that they leave.
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups.sort_by_key(|group| group.tools.len());
        let mut index = String::new();
        for (done, group) in groups.iter().enumerate() {
            let share = MAX_INDEX_BYTES.saturating_sub(index.len()) / (groups.len() - done);
            index += &names_of(group, share);
        }
        index
    }

    /// The tools that have words of `query`, best first. A rare word counts for more than a common
    /// one, and a word in the name for more than one in the description.
    fn search(&self, query: &str) -> Vec<&ToolSpec> {
        let texts: Vec<_> = self
            .tools()
            .map(|tool| (tool.name.to_lowercase(), tool.description.to_lowercase()))
            .collect();
        let mut scored: Vec<_> = self.tools().map(|tool| (0, tool)).collect();
        let query = query.to_lowercase();
        for word in query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let hits = texts.iter().map(|(name, description)| {
                3 * usize::from(name.contains(word)) + usize::from(description.contains(word))
            });
            let rarity = texts.len() / hits.clone().filter(|&hit| hit > 0).count().max(1);
            for ((score, _), hit) in scored.iter_mut().zip(hits) {
                *score += hit * rarity;
            }
        }
        scored.retain(|(score, _)| *score > 0);
        scored.sort_by_key(|(score, tool)| (Reverse(*score), tool.name.len()));
        scored.into_iter().map(|(_, tool)| tool).collect()
    }

    fn load(&self, names: &[&str], query: &str) -> Result<String, ToolError> {
        // A model may leave out the prefix, as the index does.
        let has_name = |tool: &ToolSpec, name: &str| {
            tool.name == name || tool.name.ends_with(&format!("__{name}"))
        };
        let is_named = |tool: &&ToolSpec| names.iter().any(|name| has_name(tool, name));
        let unknown: String = names
            .iter()
            .filter(|name| !self.tools().any(|tool| has_name(tool, name)))
            .take(MAX_LOADED_BY_NAME)
            .map(|name| format!("\nNo tool is named {}.", text::one_line(name, SUMMARY_CHARS)))
            .collect();
        let mut loaded: Vec<_> = self.tools().filter(is_named).collect();
        let mut others = loaded.split_off(loaded.len().min(MAX_LOADED_BY_NAME));
        // A name that is not quite right still has good words to search for.
        let query = if loaded.is_empty() { &format!("{query} {}", names.join(" ")) } else { query };
        let mut found = self.search(query);
        found.retain(|tool| !is_named(tool));
        others.extend(found.split_off(found.len().min(MAX_LOADED_BY_QUERY)));
        loaded.extend(found);
        if loaded.is_empty() {
            return Err(ToolError::new(format!(
                "No tool matches. Give `names`, or another `query`.{unknown}"
            )));
        }

        let names: Vec<_> = loaded.iter().map(|tool| &*tool.name).collect();
        let mut result = format!("Loaded: {}{unknown}", names.join(" "));
        if !others.is_empty() {
            result += &format!("\n{} more match, and are not loaded. The best:", others.len());
            result.extend(others.into_iter().take(MAX_OTHER_MATCHES).map(summary));
        }
        for group in &self.groups {
            let is_used = group.tools.iter().any(|tool| names.contains(&&*tool.name));
            if is_used && group.instructions.len() > self.instructions_shown {
                result += &quote_instructions(group, group.instructions.len());
            }
        }
        Ok(result)
    }
}

fn summary(tool: &ToolSpec) -> String {
    format!("\n- {}: {}", tool.name, text::one_line(&tool.description, SUMMARY_CHARS))
}

/// A line with as many of the group's names as fit into about `max_bytes`.
fn names_of(group: &Group, max_bytes: usize) -> String {
    let prefix = names::prefix(&group.server);
    let mut line = format!("\n{prefix}:");
    for (shown, tool) in group.tools.iter().enumerate() {
        let name = tool.name.strip_prefix(&prefix).unwrap_or(&tool.name);
        if line.len() + name.len() > max_bytes {
            return format!("{line} (and {} more: use `query`)", group.tools.len() - shown);
        }
        line += &format!(" {name}");
    }
    line
}

#[async_trait]
impl Tool for Finder {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "names": {"type": "array", "items": {"type": "string"}},
            "query": {"type": "string", "description": "A few keywords"},
        });
        let description = format!("{PURPOSE}{}", self.index());
        ToolSpec::new(NAME, description, json!({"type": "object", "properties": properties}))
    }

    fn is_repeatable(&self, _: &serde_json::Map<String, Value>) -> bool {
        true
    }

    async fn prepare(&self, arguments: Value, _: &CallContext) -> Result<Prepared, ToolError> {
        let given = match &arguments["names"] {
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            other => Vec::from_iter(other.as_str()),
        };
        // Some models write the list as one string, with or without the brackets and quotes of JSON.
        let names: Vec<_> = given
            .into_iter()
            .flat_map(|list: &str| list.split(|c: char| c.is_whitespace() || ",[]\"".contains(c)))
            .filter(|name| !name.is_empty())
            .collect();
        let result = self.load(&names, arguments["query"].as_str().unwrap_or_default())?;
        Ok(Prepared::new(Action::Internal, |_| async move { Ok(result.into()) }))
    }
}
