//! Reads JSON as people write it, with errors that say where the problem is.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use posse_core::text::one_line;
use serde::de::DeserializeOwned;

use crate::{ConfigError, file};

pub(crate) const MAX_MIB: usize = 4;
const MAX_KEY_CHARS: usize = 200;
const MAX_WARNINGS: usize = 20;

/// Reads the JSON file at `path`, which may have comments and trailing commas.
///
/// A file that is missing, or holds no value, gives `None`. Each key that `T` does not know adds a
/// warning.
///
/// # Errors
///
/// - [`ConfigError::Unreadable`] if the file cannot be read, is a broken link or is over 4 MiB.
/// - [`ConfigError::Syntax`] if the text is not JSON, or repeats a key.
/// - [`ConfigError::Value`] if a value does not fit `T`.
///
/// An error quotes no value from the file, unless a message of `T`'s own does.
pub fn read_json<T: DeserializeOwned>(
    path: &Path,
    warnings: &mut Vec<String>,
) -> Result<Option<T>, ConfigError> {
    let Some(text) = read_whole(path)? else { return Ok(None) };
    parse_json(path, &text, warnings)
}

pub(crate) fn read_whole(path: &Path) -> Result<Option<file::Text>, ConfigError> {
    read_up_to(path, MAX_MIB)
}

/// Reads a whole file, and fails if it is larger than `max_mib`.
pub(crate) fn read_up_to(path: &Path, max_mib: usize) -> Result<Option<file::Text>, ConfigError> {
    let unreadable = |cause| ConfigError::Unreadable { path: path.to_owned(), cause };
    let too_large = || unreadable(io::Error::other(format!("it is larger than {max_mib} MiB")));
    let Some(found) = file::inspect(path).map_err(unreadable)? else { return Ok(None) };
    // Reading up to a high limit only to refuse the file could use up the memory.
    if found.len() > (max_mib as u64) << 20 {
        return Err(too_large());
    }
    match file::read(path, max_mib << 20).map_err(unreadable)? {
        Some(text) if text.is_truncated => Err(too_large()),
        text => Ok(text),
    }
}

pub(crate) fn parse_json<T: DeserializeOwned>(
    path: &Path,
    text: &file::Text,
    warnings: &mut Vec<String>,
) -> Result<Option<T>, ConfigError> {
    let value = parse(text).map_err(|SyntaxError { offset, cause }| {
        syntax_error(path, &text.content, offset, cause)
    })?;
    value.map(|value| convert(value.into(), path, warnings)).transpose()
}

/// The error for a fault at the byte `offset` of `text`.
pub(crate) fn syntax_error(path: &Path, text: &str, offset: usize, cause: String) -> ConfigError {
    let before = posse_core::text::head(text, offset);
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    ConfigError::Syntax { path: path.to_owned(), line, column, cause }
}

struct SyntaxError {
    offset: usize,
    cause: String,
}

fn parse(text: &file::Text) -> Result<Option<Value<'_>>, SyntaxError> {
    // Extended escapes would silently turn `"C:\dir"` into `C:dir`.
    let options = ParseOptions {
        allow_extended_string_escapes: false,
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    };
    let parsed =
        jsonc_parser::parse_to_ast(&text.content, &CollectOptions::default(), &options).map_err(
            |error| SyntaxError { offset: error.range().start, cause: error.kind().to_string() },
        )?;
    if let Some(value) = &parsed.value {
        check(value, text.has_invalid_utf8)?;
    }
    Ok(parsed.value)
}

/// Refuses what would be silently misread: a repeated key, or a string that was not UTF-8. The
/// recursion is safe because the parser has limited the nesting.
fn check(value: &Value, has_invalid_utf8: bool) -> Result<(), SyntaxError> {
    match value {
        Value::Object(object) => {
            let mut seen = HashSet::new();
            for property in &object.properties {
                let key = property.name.as_str();
                if !seen.insert(key) {
                    let key = one_line(key, MAX_KEY_CHARS);
                    let cause = format!("`{key}` appears a second time. Merge the two");
                    return Err(SyntaxError { offset: property.start(), cause });
                }
                check(&property.value, has_invalid_utf8)?;
            }
            Ok(())
        }
        Value::Array(array) => {
            array.elements.iter().try_for_each(|item| check(item, has_invalid_utf8))
        }
        Value::StringLit(string) if has_invalid_utf8 && string.value.contains('\u{fffd}') => {
            let cause = "this text is not UTF-8. Save the file as UTF-8".to_owned();
            Err(SyntaxError { offset: string.start(), cause })
        }
        _ => Ok(()),
    }
}

pub(crate) fn convert<T: DeserializeOwned>(
    value: serde_json::Value,
    path: &Path,
    warnings: &mut Vec<String>,
) -> Result<T, ConfigError> {
    let file = path.display();
    let mut unknown = 0;
    let mut warn = |key: serde_ignored::Path| {
        unknown += 1;
        if unknown <= MAX_WARNINGS {
            let key = one_line(&key_path(&key), MAX_KEY_CHARS);
            warnings.push(format!("{file}: unknown key `{key}` is ignored"));
        }
    };
    let result =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut warn));
    if unknown > MAX_WARNINGS {
        warnings.push(format!("{file}: {} more unknown keys are ignored", unknown - MAX_WARNINGS));
    }
    result.map_err(|error| {
        let place = match error.path().iter().next() {
            Some(_) => one_line(&error.path().to_string(), MAX_KEY_CHARS),
            None => "the top level".to_owned(),
        };
        let cause = one_line(&without_value(&error.inner().to_string()), 400);
        ConfigError::Value { path: path.to_owned(), cause: format!("{place}: {cause}") }
    })
}

/// A key's path as errors write it, `a.b[0].c`.
fn key_path(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
    match path {
        Root => String::new(),
        Seq { parent, index } => format!("{}[{index}]", key_path(parent)),
        Map { parent, key } => match key_path(parent) {
            parent if parent.is_empty() => key.clone(),
            parent => format!("{parent}.{key}"),
        },
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => key_path(parent),
    }
}

/// Rewrites serde's message without the value that does not fit, because that value may be an API
/// key in the wrong place.
fn without_value(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.to_owned();
    };
    let expected = match expected {
        "a sequence" => "a list",
        "a boolean" => "true or false",
        "f32" | "f64" => "a number",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number",
        _ if expected == "a map" || expected.starts_with("struct ") => "an object",
        _ => expected,
    };
    let kind = found.strip_prefix("invalid type: ").and_then(|rest| rest.split(' ').next());
    let found = match kind {
        Some("string") => "a string",
        Some("integer") => "a number",
        Some("floating") => "a number with a decimal point",
        Some("boolean") => "true or false",
        Some("sequence") => "a list",
        Some("map") => "an object",
        Some("null") => "null",
        _ if found.starts_with("invalid value: integer") => "one that is negative or too large",
        _ if found.starts_with("invalid ") || found.starts_with("unknown variant") => {
            "something else"
        }
        _ => return message.to_owned(),
    };
    format!("expected {expected}, but found {found}")
}
