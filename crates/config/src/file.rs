//! Finds files, and reads them as text. Nothing else in this crate decodes a file.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// The search is limited, because a link may lead to a huge tree.
const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 8;

/// The start of a file, decoded.
pub(crate) struct Text {
    pub content: String,
    /// Whether the file is longer than what was read.
    pub is_truncated: bool,
    /// Whether some bytes were not valid text. They appear as U+FFFD in `content`.
    pub has_invalid_utf8: bool,
}

/// What is at `path`, or at the end of its links. `None` means that nothing is at `path`.
pub(crate) fn inspect(path: &Path) -> io::Result<Option<Metadata>> {
    // Most files that posse looks for are missing, and this order finds that out in one call.
    let found = match fs::symlink_metadata(path) {
        Err(error) if is_missing(&error) => return Ok(None),
        found => found?,
    };
    if !found.is_symlink() {
        return Ok(Some(found));
    }
    match fs::metadata(path) {
        // The link's target may have held deny rules, so a broken link is an error and not a
        // missing file.
        Err(error) if is_missing(&error) => Err(io::Error::other("it is a link to nothing")),
        target => target.map(Some),
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Reads about `max_bytes` at most. `None` means that nothing is at `path`.
pub(crate) fn read(path: &Path, max_bytes: usize) -> io::Result<Option<Text>> {
    let Some(metadata) = inspect(path)? else { return Ok(None) };
    // Opening a pipe would wait for a writer.
    if !metadata.is_file() {
        let kind = if metadata.is_dir() { "a folder" } else { "a pipe, a socket or a device" };
        return Err(io::Error::other(format!("it is {kind}, not a file")));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    let (content, _, has_invalid_utf8) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Some(Text {
        content: content.replace("\r\n", "\n"),
        is_truncated: bytes.len() > max_bytes,
        has_invalid_utf8,
    }))
}

/// Whether `path` names the script of an extension or a workflow.
pub(crate) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "js")
}

pub(crate) fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// The `wanted` files under `folder`, sorted by name. A path that cannot be inspected is included
/// with the reason.
pub(crate) fn find(
    folder: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> Vec<(PathBuf, Result<Metadata, String>)> {
    if !folder.exists() {
        return Vec::new();
    }
    let walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut entries = walk.into_iter().filter_entry(|entry| {
        let name = entry.file_name().as_encoded_bytes();
        entry.depth() == 0 || !(name.starts_with(b".") || name == b"node_modules")
    });
    let mut found = Vec::new();
    for entry in entries.by_ref().take(MAX_ENTRIES) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || !wanted(entry.path()) => {}
            Ok(entry) => {
                let metadata = entry.metadata().map_err(|error| error.to_string());
                found.push((entry.into_path(), metadata));
            }
            Err(error) => {
                if let Some((path, cause)) = error.path().zip(error.io_error())
                    && (wanted(path) || path.is_dir())
                {
                    found.push((path.to_owned(), Err(cause.to_string())));
                }
            }
        }
    }
    if entries.next().is_some() {
        found.push((folder.join("…"), Err(format!("it comes after {MAX_ENTRIES} entries"))));
    }
    found
}
