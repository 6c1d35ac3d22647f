//! The one place where a file becomes text.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// The start of a file, decoded.
pub(crate) struct Text {
    pub content: String,
    /// The file goes on beyond what was read.
    pub cut: bool,
    /// Some bytes were not text, and stand as U+FFFD in `content`.
    pub damaged: bool,
}

/// Reads about `max_bytes` at most. `None` means that nothing is at `path`.
pub(crate) fn read(path: &Path, max_bytes: usize) -> io::Result<Option<Text>> {
    let metadata = match fs::metadata(path) {
        Ok(metadata) => metadata,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            // The file that was meant may hold deny rules, so this must not pass for "no file".
            if path.is_symlink() {
                return Err(io::Error::other("it is a link to nothing"));
            }
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    // Opening a pipe would wait for a writer.
    if !metadata.is_file() {
        let kind = if metadata.is_dir() { "a folder" } else { "a pipe, a socket or a device" };
        return Err(io::Error::other(format!("it is {kind}, not a file")));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    let (content, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Some(Text { content: content.replace("\r\n", "\n"), cut: bytes.len() > max_bytes, damaged }))
}
