//! Turns a tool's input schema into one that every provider takes.

use serde_json::{Map, Value, json};

/// The keywords that build a schema from other schemas.
const COMBINERS: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];
/// How many parts of one schema are read. References can form a cycle.
const MAX_PARTS: usize = 256;

/// Makes `schema` a plain object schema, by merging the properties of its parts. Providers refuse
/// the whole request if one tool has another kind of schema.
pub fn plain_schema(mut schema: Map<String, Value>) -> Value {
    let root = Value::Object(schema.clone());
    let Parameters { properties, required } = Reader { root: &root, parts_read: 0 }.read(&root);
    schema.retain(|key, _| key != "$schema" && !COMBINERS.contains(&key.as_str()));
    schema.insert("type".to_owned(), "object".into());
    schema.insert("properties".to_owned(), properties.into());
    if !required.is_empty() {
        schema.insert("required".to_owned(), required.into());
    }
    schema.into()
}

#[derive(Default)]
struct Parameters {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl Parameters {
    /// Adds a part that always applies. Its keywords add to those of a known property.
    fn add_part(&mut self, part: Self) {
        for (name, property) in part.properties {
            match (self.properties.entry(name).or_insert(Value::Null), property) {
                (Value::Object(known), Value::Object(more)) => known.extend(more),
                (Value::Object(_), _) => {}
                (known, property) => *known = property,
            }
        }
        for name in part.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }

    /// Adds one of several alternatives. It may not apply, so it requires nothing.
    fn add_alternative(&mut self, alternative: Self) {
        for (name, property) in alternative.properties {
            let known = self.properties.entry(name).or_insert_with(|| property.clone());
            if *known != property {
                *known = json!({"anyOf": [known.take(), property]});
            }
        }
    }
}

struct Reader<'a> {
    root: &'a Value,
    parts_read: usize,
}

impl Reader<'_> {
    fn read(&mut self, schema: &Value) -> Parameters {
        self.parts_read += 1;
        if self.parts_read > MAX_PARTS {
            return Parameters::default();
        }
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let mut parameters = Parameters {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list("required").cloned().collect(),
        };
        let root = self.root;
        let target = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
        for part in target.into_iter().chain(list("allOf")) {
            parameters.add_part(self.read(part));
        }
        for alternative in list("anyOf").chain(list("oneOf")) {
            parameters.add_alternative(self.read(alternative));
        }
        parameters
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(schema: Value) -> Value {
        plain_schema(schema.as_object().unwrap().clone())
    }

    #[test]
    fn the_parameters_of_alternative_forms_are_kept() {
        let forms = json!({"oneOf": [{"properties": {"kind": {"const": 1}, "a": {}}}, {"properties": {"kind": {"const": 2}}}]});
        let kept = json!({"kind": {"anyOf": [{"const": 1}, {"const": 2}]}, "a": {}});
        assert_eq!(plain(forms), json!({"type": "object", "properties": kept}));
    }

    #[test]
    fn all_parts_add_their_parameters_also_through_a_cycle_of_references() {
        let base = json!({"properties": {"id": {"type": "string"}}, "required": ["id"], "$ref": "#/$defs/base"});
        let more = json!({"properties": {"id": {"minLength": 1}, "n": {}}, "required": ["n"]});
        let merged = plain(
            json!({"allOf": [{"allOf": [more]}, {"$ref": "#/$defs/base"}], "$defs": {"base": base}}),
        );
        assert_eq!(
            merged["properties"],
            json!({"id": {"type": "string", "minLength": 1}, "n": {}})
        );
        assert_eq!(merged["required"], json!(["n", "id"]));
    }
}
