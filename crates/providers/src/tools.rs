//! Chooses the tools that a model's provider will take.

use posse_core::{ToolSpec, text};
use serde_json::Value;

use crate::file::ModelEntry;
use crate::open_objects;
use crate::schema::{self, Rules};

/// The names of MCP tools start with this. When there are too many tools, MCP tools are dropped
/// first, because an agent needs the built-in ones.
const MCP_PREFIX: &str = "mcp__";
const MAX_PARAMETER_NAME: usize = 64;

/// The tools to send, and a sentence on each reason why others are left out.
pub(crate) struct Offer {
    pub tools: Vec<ToolSpec>,
    pub omissions: Vec<String>,
}

pub(crate) fn offer(tools: &[ToolSpec], entry: &ModelEntry) -> Offer {
    let mut offer = Offer { tools: Vec::new(), omissions: Vec::new() };
    for tool in tools {
        match adapted(tool, entry) {
            Ok(tool) => offer.tools.push(tool),
            Err(reason) => {
                offer.omissions.push(format!("is not offered the tool `{}`: {reason}", tool.name));
            }
        }
    }
    let most = entry.compat.max_tools.filter(|_| entry.speaks_chat()).unwrap_or(usize::MAX);
    if offer.tools.len() > most {
        offer.tools.sort_by_key(|tool| tool.name.starts_with(MCP_PREFIX));
        let names: Vec<_> = offer.tools.drain(most..).map(|tool| tool.name).collect();
        offer.omissions.push(format!(
            "takes at most {most} tools, so it is not offered {}. Turn off an MCP server to make \
             room",
            text::one_line(&names.join(", "), 200)
        ));
    }
    offer
}

/// Whether two lists of tools would be written alike.
pub(crate) fn are_same(first: &[ToolSpec], second: &[ToolSpec]) -> bool {
    let is_same = |(first, second): (&ToolSpec, &ToolSpec)| {
        first.name == second.name
            && first.description == second.description
            && is_same_in_order(&first.parameters, &second.parameters)
    };
    first.len() == second.len() && first.iter().zip(second).all(is_same)
}

/// `==` would hash each key, as it ignores their order.
fn is_same_in_order(first: &Value, second: &Value) -> bool {
    let (Value::Object(first), Value::Object(second)) = (first, second) else {
        return first == second;
    };
    first.keys().eq(second.keys())
        && first.values().zip(second.values()).all(|(one, other)| is_same_in_order(one, other))
}

/// `tool` with a schema that the model's provider takes, or why there is no such schema.
fn adapted(tool: &ToolSpec, entry: &ModelEntry) -> Result<ToolSpec, String> {
    let rules = if entry.is_gemini() { Rules::Gemini } else { Rules::Common };
    let mut schema = schema::adapted(&tool.parameters, rules)
        .ok_or("its schema does not describe an object. Correct the schema")?;
    if rules == Rules::Gemini {
        open_objects::declare_as_strings(&mut schema);
    }
    let mut names = schema["properties"].as_object().into_iter().flat_map(|map| map.keys());
    if entry.is_claude()
        && let Some(name) = names.find(|name| !suits_claude(name))
    {
        let name = text::one_line(name, 100);
        return Err(format!("Claude refuses the parameter name `{name}`. Rename the parameter"));
    }
    Ok(ToolSpec::new(&tool.name, &tool.description, schema))
}

fn suits_claude(parameter: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    (1..=MAX_PARAMETER_NAME).contains(&parameter.len()) && parameter.bytes().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_difference_makes_other_tools() {
        let schema = json!({"properties": {"a": {"enum": [1]}, "b": {}}});
        let tool = ToolSpec::new("t", "d", schema.clone());
        let with = |properties| ToolSpec::new("t", "d", json!({"properties": properties}));
        let tools = [tool.clone()];
        assert!(are_same(&tools, &[with(json!({"a": {"enum": [1]}, "b": {}}))]));
        assert!(!are_same(&tools, &[tool.clone(), tool]));
        for other in [
            ToolSpec::new("u", "d", schema.clone()),
            ToolSpec::new("t", "e", schema),
            with(json!({"a": {"enum": [2]}, "b": {}})),
            with(json!({"a": {"enum": [1]}})),
            with(json!({"b": {}, "a": {"enum": [1]}})),
        ] {
            assert!(!are_same(&tools, &[other]));
        }
    }
}
