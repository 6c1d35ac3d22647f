//! Gemini refuses a parameter that is an object with no listed properties. Such a parameter is
//! offered to it as a string of JSON, which is parsed again before any tool sees it.

use posse_core::{Arguments, ToolCall, ToolSpec, text};
use serde_json::{Value, json};

use crate::schema::{self, Rules};

const EXPLANATION: &str = "Give a JSON object, written as a string.";

/// Declares each open object below `schema` as a string.
pub(crate) fn declare_as_strings(schema: &mut Value) {
    let declare = |inner: &mut Value| {
        if !is_open_object(inner) {
            return declare_as_strings(inner);
        }
        let description = match inner["description"].as_str() {
            Some(own) => format!("{own}\n{EXPLANATION}"),
            None => EXPLANATION.to_owned(),
        };
        *inner = json!({"type": "string", "description": description});
    };
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut() {
            declare(property);
        }
    }
    if let Some(items) = schema.get_mut("items") {
        declare(items);
    }
}

/// Parses the strings that stand for objects in `call`. `tools` have their original schemas.
pub(crate) fn parse_strings(call: &mut ToolCall, tools: &[ToolSpec]) {
    let tool = tools.iter().find(|tool| tool.name == call.name);
    // The strings were declared in the adapted schema, where a tuple, for one, has other `items`.
    let schema = tool.and_then(|tool| schema::adapted(&tool.parameters, Rules::Gemini));
    if let (Some(schema), Arguments::Parsed(arguments)) = (schema, &mut call.arguments) {
        for (name, value) in arguments {
            parse(value, &schema["properties"][name]);
        }
    }
}

fn parse(value: &mut Value, schema: &Value) {
    match value {
        Value::String(json) if is_open_object(schema) => {
            // Anything else stays a string, so that the tool can tell the model what is wrong.
            if !text::has_too_many_values(json.as_bytes())
                && let Ok(object) = serde_json::from_str(json)
            {
                *value = Value::Object(object);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                parse(field, &schema["properties"][name]);
            }
        }
        Value::Array(items) => {
            for item in items {
                parse(item, &schema["items"]);
            }
        }
        _ => {}
    }
}

/// `schema` must have been adapted, which removes an empty list of properties.
fn is_open_object(schema: &Value) -> bool {
    schema["type"] == "object" && schema.get("properties").is_none()
}
