//! Writing config files: whole or not at all, and for the user's eyes only.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{ConfigError, file, read_json};

/// Sets keys of the object in the file at `path`, and removes those whose value is `None`. All
/// else in it stays, comments too. A file that cannot be read is left alone.
pub fn set_keys<'a>(
    path: &Path,
    changes: impl IntoIterator<Item = (&'a str, Option<Value>)>,
) -> Result<(), ConfigError> {
    let unwritable = |cause| ConfigError::Unwritable { path: path.to_owned(), cause };
    let _turn = lock_folder_of(path).map_err(unwritable)?;
    read_json::<Map<String, Value>>(path, &mut Vec::new())?;
    let text = file::read(path, u32::MAX as usize).map_err(unwritable)?.map(|text| text.content);
    let root = CstRootNode::parse(&text.unwrap_or_default(), &Default::default())
        .map_err(|error| unwritable(io::Error::other(error)))?;
    let object = root.object_value_or_set();
    for (key, value) in changes {
        match (object.get(key), value) {
            (Some(known), Some(value)) => known.set_value(input(value)),
            (Some(known), None) => known.remove(),
            (None, Some(value)) => drop(object.append(key, input(value))),
            (None, None) => {}
        }
    }
    replace(path, &format!("{}\n", root.to_string().trim_end())).map_err(unwritable)
}

/// Makes `value` the whole of the file at `path`.
pub fn write_json(path: &Path, value: &Value) -> Result<(), ConfigError> {
    write_text(path, &format!("{value}\n"))
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<(), ConfigError> {
    lock_folder_of(path)
        .and_then(|_turn| replace(path, text))
        .map_err(|cause| ConfigError::Unwritable { path: path.to_owned(), cause })
}

/// Has `change` change the value in the file at `path`, which no other process does meanwhile. If
/// that fails, or the file would grow past `max_bytes`, it stays as it was.
pub fn change_json<T: Default + Serialize + DeserializeOwned, R>(
    path: &Path,
    max_bytes: usize,
    change: impl FnOnce(&mut T) -> Result<R, String>,
) -> Result<R, ConfigError> {
    let unwritable = |cause| ConfigError::Unwritable { path: path.to_owned(), cause };
    let _turn = lock_folder_of(path).map_err(unwritable)?;
    let mut value = read_json(path, &mut Vec::new())?.unwrap_or_default();
    let outcome = change(&mut value).map_err(|cause| unwritable(io::Error::other(cause)))?;
    let text = serde_json::to_string(&value).map_err(|error| unwritable(error.into()))?;
    if text.len() > max_bytes {
        return Err(unwritable(io::Error::other(format!(
            "it would be larger than {} KiB",
            max_bytes >> 10
        ))));
    }
    replace(path, &text).map(|()| outcome).map_err(unwritable)
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, input(value))).collect(),
        ),
    }
}

/// Two writers at once would lose one's change.
fn lock_folder_of(path: &Path) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    // A link into someone's dotfiles stays a link.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(target).map(drop).map_err(|error| error.error)
}
