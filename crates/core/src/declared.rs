//! The parameters of a built-in tool. One struct declares them: [`parameters_of`] gives its schema
//! for the model, and [`parse_declared_arguments`] reads a call into it.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;

use crate::{ToolError, parse_arguments, text};

/// Each row has names that various agents' tools use for one thing, in lower case and without `_`.
const SYNONYMS: [&str; 14] = [
    "workdir cwd dir directory folder workingdir workingdirectory path",
    "path filepath file filename targetfile dir directory folder",
    "command cmd script",
    "oldstring oldtext oldstr old search",
    "newstring newtext newstr new content contents",
    "content contents text filetext",
    "timeout timeoutms timeoutseconds",
    "offset startline line start",
    "limit maxresults headlimit",
    "pattern query regex match",
    "glob include",
    "task prompt message",
    "background runinbackground",
    "multiple multiselect",
];

/// The JSON Schema of the struct `T`, in the plain form that every provider accepts.
///
/// The schema is sent with every request, so it holds only what a model needs: no references,
/// titles, formats, defaults or null types. The properties are in the order of the fields.
///
/// Describe a parameter with `#[schemars(description = "...")]`. Write notes for programmers as `//`
/// comments: a doc comment on a field, on its type or on a variant would be sent to the model.
/// Only the doc comment of `T` itself is left out.
#[doc(hidden)]
pub fn parameters_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = T::json_schema(&mut settings.into_generator()).to_value();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("description");
    }
    simplify(&mut schema);
    schema
}

/// Removes what a model does not need from `schema` and from the schemas inside it.
fn simplify(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "title" | "format" | "default" => false,
        // Every unsigned integer gets this bound.
        "minimum" => *value != 0,
        "additionalProperties" => *value != true,
        _ => true,
    });
    // An `Option` allows null. It is enough that the parameter is not in `required`.
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if types.len() == 1 {
            keywords["type"] = types.remove(0);
        }
    }
    if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(items) = keywords.get_mut("items") {
        simplify(items);
    }
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        for property in properties.values_mut() {
            simplify(property);
        }
    }
}

/// Reads a call's arguments into the struct `T`.
///
/// # Errors
///
/// Fails as [`parse_arguments`] does, and also for a parameter that `T` lacks. To ignore such a
/// parameter would run another call than the model meant: without its `cwd`, a command runs in the
/// wrong folder.
pub fn parse_declared_arguments<T: DeserializeOwned>(arguments: Value) -> Result<T, ToolError> {
    let declared = field_names::<T>();
    let mut given = arguments.as_object().into_iter().flat_map(|fields| fields.keys());
    let Some(unknown) = given.find(|name| !declared.contains(&name.as_str())) else {
        return parse_arguments(arguments);
    };
    let meant = meant_by(unknown, declared).map(|name| format!(" Did you mean `{name}`?"));
    Err(ToolError::new(format!(
        "Not run: this tool has no parameter `{}`.{} Its parameters are {}.",
        text::one_line(unknown, 80),
        meant.unwrap_or_default(),
        declared.join(", ")
    )))
}

/// The declared parameter that the model probably meant by the name `unknown`.
fn meant_by(unknown: &str, declared: &[&'static str]) -> Option<&'static str> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let unknown = plain(unknown);
    let is_in = |row: &str, name: &str| row.split(' ').any(|synonym| synonym == name);
    declared.iter().copied().find(|name| {
        let name = plain(name);
        name == unknown || SYNONYMS.iter().any(|row| is_in(row, &name) && is_in(row, &unknown))
    })
}

/// The names of the fields of `T`. A derived `Deserialize` passes them to its deserializer, so
/// [`FieldNames`] acts as a deserializer to receive them.
fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names = &[][..];
    let _always_an_error = T::deserialize(FieldNames(&mut names));
    names
}

struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the names of the fields are read"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    #[test]
    fn a_schema_holds_only_what_a_model_needs() {
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only its schema is used")]
        enum Side {
            Left,
            Right,
        }

        /// This comment is not for the model.
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only its schema is used")]
        struct Arguments {
            // A parameter may have the name of a keyword that is removed.
            title: String,
            #[schemars(description = "From 1")]
            lines: Option<Vec<usize>>,
            side: Option<Side>,
            #[schemars(default)]
            format: Map<String, Value>,
        }

        let properties = json!({
            "title": {"type": "string"},
            "lines": {"type": "array", "items": {"type": "integer"}, "description": "From 1"},
            "side": {"type": "string", "enum": ["Left", "Right"]},
            "format": {"type": "object"},
        });
        assert_eq!(
            parameters_of::<Arguments>(),
            json!({"type": "object", "properties": properties, "required": ["title"]})
        );
    }
}
