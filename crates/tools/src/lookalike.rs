//! File names that look the same and differ in their characters.
//!
//! macOS saves `é` as two characters, and puts a narrow space in a screenshot's name. A model sees
//! neither, so it cannot write the name any other way than it did.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// How many of a folder's entries are searched for a name like a missing one.
const MAX_CANDIDATES: usize = 2000;

/// `path`, with each missing name replaced by the only one in its folder that looks the same. `None`
/// if that changes nothing.
pub(crate) fn with_lookalikes(path: &Path) -> Option<PathBuf> {
    let mut corrected = PathBuf::new();
    for name in path {
        let is_missing = corrected.join(name).symlink_metadata().is_err();
        if is_missing && let Some(lookalike) = only_lookalike(&corrected, name) {
            corrected.push(lookalike);
        } else {
            corrected.push(name);
        }
    }
    (corrected != path).then_some(corrected)
}

/// The name in `folder` that is most like the missing one that was `wanted`.
pub(crate) fn nearest_name(folder: &Path, wanted: &str) -> Option<String> {
    let names = names_in(folder);
    let wanted_look = appearance(wanted).to_lowercase();
    if let Some(name) = names.iter().find(|name| appearance(name).to_lowercase() == wanted_look) {
        return Some(name.clone());
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    similar::get_close_matches(wanted, &names, 1, 0.7).first().map(|name| (*name).to_owned())
}

/// `name` as a JSON string in ASCII, which shows every difference and which a model can send back.
pub(crate) fn ascii_json_string(name: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    format!("\"{}\"", name.encode_utf16().map(unit).collect::<String>())
}

fn only_lookalike(folder: &Path, name: &OsStr) -> Option<String> {
    let wanted = appearance(name.to_str()?);
    let mut alike = names_in(folder).into_iter().filter(|other| appearance(other) == wanted);
    let first = alike.next()?;
    if alike.next().is_some() { None } else { Some(first) }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_CANDIDATES);
    entries.flat_map(|entry| entry.file_name().into_string()).collect()
}

/// Normalises `name`, so that names are equal if they differ only in how accents, spaces, quotes
/// and hyphens are encoded.
fn appearance(name: &str) -> String {
    let plain = |character| match character {
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => None,
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' => Some(' '),
        '‘' | '’' => Some('\''),
        '\u{2010}' | '\u{2011}' => Some('-'),
        other => Some(other),
    };
    name.nfc().filter_map(plain).collect()
}
