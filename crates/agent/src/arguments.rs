//! Normalises a call's arguments. Some models fill in every optional field, and some put quotes
//! around numbers.

use std::cell::LazyCell;

use posse_core::Tool;
use serde_json::{Map, Value};

/// Returns the `arguments` in the form that `tool` expects. `schema` describes its parameters.
pub(crate) fn tidy(arguments: &Map<String, Value>, schema: &Value, tool: &dyn Tool) -> Value {
    tidy_for(
        arguments,
        schema,
        if tool.takes_blanks() { Blanks::AsSchemaSays } else { Blanks::Absent },
    )
}

/// What becomes of an optional parameter that is null or blank.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Blanks {
    Absent,
    AsSchemaSays,
}

fn tidy_for(arguments: &Map<String, Value>, schema: &Value, blanks: Blanks) -> Value {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    // The schema is compiled lazily. Most calls do not need it, and compiling costs more than many
    // calls do.
    let validator = LazyCell::new(|| jsonschema::validator_for(schema).ok());
    let faults = |call: &Value| validator.as_ref().map(|schema| schema.iter_errors(call).count());
    let mut tidied = Value::Object(arguments.clone());
    for (name, value) in arguments {
        let property = &schema["properties"][name];
        let decoded = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        // OpenAPI allows null with the keyword `nullable`, which JSON Schema ignores.
        let is_allowed_null = value.is_null() && property["nullable"] == true;
        let (other_reading, is_certain) = match property["type"].as_str() {
            _ if is_blank(value) && required.iter().any(|field| field == name) => continue,
            _ if is_blank(value) && blanks == Blanks::Absent => (None, true),
            _ if is_allowed_null => continue,
            _ if is_blank(value) => (None, false),
            _ if decoded.is_none() => continue,
            Some("string") => continue,
            Some("integer" | "number" | "boolean" | "array" | "object") => (decoded, true),
            _ => (decoded, false),
        };
        let changed = with(tidied.clone(), name, other_reading);
        if is_certain || faults(&changed) < faults(&tidied) {
            tidied = changed;
        }
    }
    tidied
}

/// A line break alone does not count as blank, as it can be input for a program.
fn is_blank(value: &Value) -> bool {
    let is_blank_text =
        |text: &str| text.trim().is_empty() && !matches!(text, "\n" | "\r" | "\r\n");
    value.is_null() || value.as_str().is_some_and(is_blank_text)
}

/// Sets the parameter `name` of `call` to `value`, or removes the parameter if `value` is `None`.
fn with(mut call: Value, name: &str, value: Option<Value>) -> Value {
    if let Some(fields) = call.as_object_mut() {
        match value {
            Some(value) => fields.insert(name.to_owned(), value),
            None => fields.shift_remove(name),
        };
    }
    call
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn blanks_are_absent_unless_required_and_quoted_numbers_are_numbers() {
        let schema = json!({
            "properties": {"n": {"type": "integer"}, "s": {"type": "string"}},
            "required": ["text"],
        });
        let arguments = json!({"text": "", "a": null, "b": " ", "n": "7", "s": "7"});
        assert_eq!(
            tidy_for(arguments.as_object().unwrap(), &schema, Blanks::Absent),
            json!({"text": "", "n": 7, "s": "7"})
        );
    }

    #[test]
    fn the_schema_of_somebody_elses_tool_decides() {
        let optional_number = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
        for (property, given, meant) in [
            (json!({"type": "string"}), json!(""), Some(json!(""))),
            (json!({"type": "string"}), json!(" "), Some(json!(" "))),
            (json!({"type": "string"}), json!(null), None),
            (json!({"type": "string", "nullable": true}), json!(null), Some(json!(null))),
            (json!({"type": "string", "minLength": 1}), json!(""), None),
            (json!({"enum": ["open", "closed"]}), json!(""), None),
            (json!({"type": "integer"}), json!(""), None),
            (json!({"type": ["string", "null"]}), json!(null), Some(json!(null))),
            (json!({"type": ["string", "integer"]}), json!("7"), Some(json!("7"))),
            (optional_number.clone(), json!(null), Some(json!(null))),
            (optional_number, json!("7"), Some(json!(7))),
            (json!({"$ref": "#/$defs/point"}), json!("{\"x\": 1}"), Some(json!({"x": 1}))),
            (json!({}), json!("7"), Some(json!("7"))),
        ] {
            let schema =
                json!({"properties": {"p": property}, "$defs": {"point": {"type": "object"}}});
            let arguments = Map::from_iter([("p".to_owned(), given.clone())]);
            let tidied = tidy_for(&arguments, &schema, Blanks::AsSchemaSays);
            assert_eq!(tidied.get("p"), meant.as_ref(), "{given} for {property}");
        }
    }
}
