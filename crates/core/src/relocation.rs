//! Rewrites paths in the user's checkout as paths in a worktree.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The folders of which a worktree has its own copy, each with the path of that copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relocation {
    /// The longest original comes first, so that a rule for an inner folder wins.
    moves: Vec<(PathBuf, PathBuf)>,
}

impl Relocation {
    /// Points `original`, and all that is in it, at `copy`.
    pub fn add(&mut self, original: &Path, copy: &Path) {
        let length = original.as_os_str().len();
        let position = self.moves.partition_point(|(other, _)| other.as_os_str().len() > length);
        self.moves.insert(position, (original.to_owned(), copy.to_owned()));
    }

    /// Leaves `path` as it is, although a folder around it is relocated.
    pub fn keep(&mut self, path: &Path) {
        self.add(path, path);
    }

    /// Where `path` is for the worktree.
    pub fn path(&self, path: &Path) -> PathBuf {
        for (original, copy) in &self.moves {
            if let Ok(inner) = path.strip_prefix(original) {
                return copy.join(inner).components().collect();
            }
        }
        path.to_owned()
    }

    /// `text` with every path in it relocated.
    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// Like [`Relocation::text`], but for text in any encoding that extends ASCII.
    pub fn bytes(&self, text: &[u8]) -> Vec<u8> {
        let mut relocated = Vec::with_capacity(text.len());
        let mut rest = text;
        while let Some((&byte, after)) = rest.split_first() {
            let begins_path = byte == b'/' && may_precede_path(&relocated);
            if begins_path && let Some((original, copy)) = self.move_at_start_of(rest) {
                relocated.extend(copy);
                rest = &rest[original.len()..];
            } else {
                relocated.push(byte);
                rest = after;
            }
        }
        relocated
    }

    fn move_at_start_of(&self, text: &[u8]) -> Option<(&[u8], &[u8])> {
        self.moves.iter().find_map(|(original, copy)| {
            let original = original.as_os_str().as_bytes();
            let after = text.strip_prefix(original)?;
            let is_whole_name = !after.first().copied().is_some_and(is_part_of_name);
            is_whole_name.then_some((original, copy.as_os_str().as_bytes()))
        })
    }
}

/// Whether a slash after `before` begins an absolute path. It also does in `-I/project/include`.
fn may_precede_path(before: &[u8]) -> bool {
    match before {
        [b'-', _] | [.., b' ' | b'"' | b'\'' | b'=', b'-', _] => true,
        [.., b'}' | b')' | b'~'] => false,
        [.., last] => !is_part_of_name(*last),
        [] => true,
    }
}

fn is_part_of_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_relocated() {
        let mut relocation = Relocation::default();
        relocation.add("/app".as_ref(), "/copy/app".as_ref());
        relocation.keep("/app/.git".as_ref());
        for (text, expected) in [
            ("/app", "/copy/app"),
            ("/app/bin:/usr/bin:/app", "/copy/app/bin:/usr/bin:/copy/app"),
            ("file:///app/src", "file:///copy/app/src"),
            ("cc -I/app/include", "cc -I/copy/app/include"),
            ("/app/.gitignore /app/.git/x", "/copy/app/.gitignore /app/.git/x"),
        ] {
            assert_eq!(relocation.text(text), expected);
        }
        let others = "/apple /app-2 /srv/app ./app ${HOME}/app ~/app";
        assert_eq!(relocation.text(others), others);
    }
}
