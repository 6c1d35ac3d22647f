//! Refusing the parameters that a built-in tool does not have.
//!
//! Dropping one would run another call than the model meant: without its `cwd`, a command runs in
//! the wrong folder.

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

/// As [`parse_arguments`], but a parameter that the struct `T` lacks is an error.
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

fn meant_by(unknown: &str, declared: &[&'static str]) -> Option<&'static str> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let unknown = plain(unknown);
    let is_in = |row: &str, name: &str| row.split(' ').any(|synonym| synonym == name);
    declared.iter().copied().find(|name| {
        let name = plain(name);
        name == unknown || SYNONYMS.iter().any(|row| is_in(row, &name) && is_in(row, &unknown))
    })
}

/// A derived `Deserialize` tells the deserializer its fields, so this poses as one.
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
