//! Writes config files atomically, and so that only the user can read them.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::json::MAX_MIB;
use crate::{ConfigError, file, read_json};

/// Sets keys of the object in the file at `path`, and removes the keys whose value is `None`.
/// Everything else in the file stays, including comments.
///
/// # Errors
///
/// Fails as [`read_json`] does, or with [`ConfigError::Unwritable`]. The file is then unchanged.
pub fn set_keys<'a>(
    path: &Path,
    changes: impl IntoIterator<Item = (&'a str, Option<Value>)>,
) -> Result<(), ConfigError> {
    edit_object(path, |object| {
        for (key, value) in changes {
            match (object.get(key), value) {
                (Some(known), Some(value)) => known.set_value(to_cst(value)),
                (Some(known), None) => known.remove(),
                (None, Some(value)) => {
                    object.append(key, to_cst(value));
                }
                (None, None) => {}
            }
        }
    })
}

/// Merges each of the objects in `additions` into the file's. A list gains the elements that it
/// lacks. All that the file holds stays, including comments.
pub(crate) fn add_to_json(path: &Path, additions: Vec<Value>) -> Result<(), ConfigError> {
    edit_object(path, |object| additions.iter().for_each(|addition| merge(object, addition)))
}

fn merge(object: &CstObject, addition: &Value) {
    for (key, value) in addition.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => merge(&object.object_value_or_set(key), value),
            Value::Array(elements) => {
                let list = object.array_value_or_set(key);
                let known: Vec<_> =
                    list.elements().iter().filter_map(|node| node.to_serde_value()).collect();
                for element in elements.iter().filter(|element| !known.contains(element)) {
                    list.ensure_multiline();
                    list.append(to_cst(element.clone()));
                }
            }
            _ if object.get(key).is_some() => {}
            _ => {
                object.append(key, to_cst(value.clone()));
            }
        }
    }
}

fn edit_object(path: &Path, edit: impl FnOnce(&CstObject)) -> Result<(), ConfigError> {
    let unwritable = |cause| ConfigError::Unwritable { path: path.to_owned(), cause };
    let _lock = lock_folder_of(path).map_err(unwritable)?;
    read_json::<Map<String, Value>>(path, &mut Vec::new())?;
    let text = file::read(path, u32::MAX as usize).map_err(unwritable)?.map(|text| text.content);
    let root = CstRootNode::parse(&text.unwrap_or_default(), &Default::default())
        .map_err(|error| unwritable(io::Error::other(error)))?;
    edit(&root.object_value_or_set());
    let text = format!("{}\n", root.to_string().trim_end());
    // posse could not read the file again.
    if text.len() > MAX_MIB << 20 {
        return Err(unwritable(io::Error::other(format!("it would be larger than {MAX_MIB} MiB"))));
    }
    replace(path, &text).map_err(unwritable)
}

/// Replaces the contents of the file at `path` with `value`.
pub fn write_json(path: &Path, value: &Value) -> Result<(), ConfigError> {
    write_text(path, &format!("{value}\n"))
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<(), ConfigError> {
    lock_folder_of(path)
        .and_then(|_lock| replace(path, text))
        .map_err(|cause| ConfigError::Unwritable { path: path.to_owned(), cause })
}

/// Reads the value in the file at `path`, calls `change` on it, and saves it. A lock keeps other
/// processes from changing the file meanwhile.
///
/// # Errors
///
/// Fails as [`read_json`] does, or with [`ConfigError::Unwritable`] if `change` fails, if the file
/// would grow past `max_bytes` or if it cannot be written. The file is then unchanged.
pub fn change_json<T: Default + Serialize + DeserializeOwned, R>(
    path: &Path,
    max_bytes: usize,
    change: impl FnOnce(&mut T) -> Result<R, String>,
) -> Result<R, ConfigError> {
    let unwritable = |cause| ConfigError::Unwritable { path: path.to_owned(), cause };
    let _lock = lock_folder_of(path).map_err(unwritable)?;
    let mut value = read_json(path, &mut Vec::new())?.unwrap_or_default();
    let outcome = change(&mut value).map_err(|cause| unwritable(io::Error::other(cause)))?;
    let text = serde_json::to_string(&value).map_err(|error| unwritable(error.into()))?;
    if text.len() > max_bytes {
        return Err(unwritable(io::Error::other(format!(
            "it would be larger than {} KiB",
            max_bytes >> 10
        ))));
    }
    replace(path, &text).map_err(unwritable)?;
    Ok(outcome)
}

fn to_cst(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_cst).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, to_cst(value))).collect(),
        ),
    }
}

/// Locks the file's folder until the result is dropped. Without the lock, one of two writers would
/// lose its change.
fn lock_folder_of(path: &Path) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    // The link's target is replaced, so that a link into the user's dotfiles stays a link.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(target).map(drop).map_err(|error| error.error)
}
