//! Rewrites a tool's JSON Schema into a form that providers take. They refuse a whole request for
//! one bad schema, and the schemas of MCP servers use every draft and are often malformed.
//!
//! The result may allow more than the original. The tool still checks its own arguments.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const SCHEMAS_BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SCHEMA_LISTS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const SINGLE_SCHEMAS: [&str; 3] = ["items", "additionalProperties", "not"];

/// Whose rules a schema has to meet.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rules {
    Common,
    /// Gemini also wants a type for the items of an array, and no empty `properties`.
    Gemini,
}

/// Adapts a schema. `None` if `original` does not describe an object, because the arguments of a
/// call are always an object.
pub(crate) fn adapted(original: &Value, rules: Rules) -> Option<Value> {
    let mut root = original.as_object()?.clone();
    if root.contains_key("type") && !has_type(&root, "object") {
        return None;
    }
    root.insert("type".into(), json!("object"));
    root.entry("properties").or_insert_with(|| json!({}));
    root.shift_remove("enum");
    root.shift_remove("not");
    let mut root = Value::Object(root);
    adapt(&mut root, original, rules);
    Some(root)
}

fn adapt(node: &mut Value, root: &Value, rules: Rules) {
    let schema = match node {
        Value::Object(schema) => schema,
        Value::Bool(_) => return,
        _ => {
            *node = json!({});
            return;
        }
    };
    remove_malformed_keywords(schema, root);
    convert_exclusive_bounds(schema);
    give_arrays_one_item_schema(schema);
    define_required_properties(schema);
    if rules == Rules::Gemini {
        adapt_to_gemini(schema);
    }
    for (keyword, value) in schema {
        match value {
            Value::Object(named) if SCHEMAS_BY_NAME.contains(&keyword.as_str()) => {
                for inner in named.values_mut() {
                    adapt(inner, root, rules);
                }
            }
            Value::Array(list) if SCHEMA_LISTS.contains(&keyword.as_str()) => {
                for inner in list {
                    adapt(inner, root, rules);
                }
            }
            inner if SINGLE_SCHEMAS.contains(&keyword.as_str()) => adapt(inner, root, rules),
            _ => {}
        }
    }
}

fn remove_malformed_keywords(schema: &mut Object, root: &Value) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "type" => one_or_many(value).iter().all(|kind| TYPES.iter().any(|known| kind == known)),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        "description" => value.is_string(),
        "$ref" => value.as_str().is_some_and(|target| resolves(target, root)),
        keyword if SCHEMAS_BY_NAME.contains(&keyword) => value.is_object(),
        keyword if SCHEMA_LISTS.contains(&keyword) => value.get(0).is_some(),
        _ => true,
    });
}

fn resolves(reference: &str, root: &Value) -> bool {
    reference.strip_prefix('#').is_some_and(|pointer| root.pointer(pointer).is_some())
}

/// In Draft 4, `exclusiveMinimum` and `exclusiveMaximum` are flags on `minimum` and `maximum`. In
/// later drafts they are the bounds themselves.
fn convert_exclusive_bounds(schema: &mut Object) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")]
    {
        let Some(is_exclusive) = schema.get(exclusive).and_then(Value::as_bool) else { continue };
        schema.shift_remove(exclusive);
        if is_exclusive && let Some(bound) = schema.shift_remove(inclusive) {
            schema.insert(exclusive.into(), bound);
        }
    }
}

/// No way of writing a tuple is accepted everywhere, so a tuple becomes an array whose items may be
/// any of the tuple's members.
fn give_arrays_one_item_schema(schema: &mut Object) {
    let (tuple, rest) = match schema.get("items") {
        Some(Value::Array(_)) => ("items", "additionalItems"),
        _ => ("prefixItems", "items"),
    };
    if let Some(Value::Array(members)) = schema.shift_remove(tuple) {
        let rest = schema.shift_remove(rest).filter(Value::is_object);
        let mut forms = Vec::new();
        for form in members.into_iter().chain(rest) {
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
        let items = match forms.len() {
            0 => json!({}),
            1 => forms.remove(0),
            _ => json!({"anyOf": forms}),
        };
        schema.insert("items".into(), items);
    }
    if has_type(schema, "array") && !schema.get("items").is_some_and(Value::is_object) {
        schema.insert("items".into(), json!({}));
    }
}

fn define_required_properties(schema: &mut Object) {
    let required = schema.get("required").cloned().unwrap_or_default();
    for name in one_or_many(&required).iter().filter_map(Value::as_str) {
        let properties = schema.entry("properties").or_insert_with(|| json!({}));
        if properties.get(name).is_none() {
            properties[name] = json!({});
        }
    }
}

fn adapt_to_gemini(schema: &mut Object) {
    let is_empty = |value: &Value| value.as_object().is_some_and(Map::is_empty);
    if schema.get("properties").is_some_and(is_empty) {
        schema.shift_remove("properties");
        schema.shift_remove("required");
    }
    if schema.contains_key("properties") {
        schema.entry("type").or_insert_with(|| json!("object"));
    }
    if let Some(items) = schema.get_mut("items").filter(|items| is_empty(items)) {
        *items = json!({"type": "string"});
    }
}

fn has_type(schema: &Object, kind: &str) -> bool {
    schema.get("type").is_some_and(|types| one_or_many(types).iter().any(|found| found == kind))
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
