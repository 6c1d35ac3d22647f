//! Reads files of instructions with their imports, each once and within one limit.

use std::path::{Path, PathBuf};

use posse_core::text::head;

use super::Instructions;
use super::imports::{Trust, imports_in};
use crate::{Home, file};

const MAX_KIB: usize = 64;
/// A line end takes four bytes in a UTF-16 file and one after decoding. A BOM adds a few more.
const MAX_FILE_BYTES: usize = (MAX_KIB << 10) * 4 + 4;
const MAX_DEPTH: usize = 5;

/// Whose file it is. That decides what it may import.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    User,
    Project,
}

pub(super) struct Reader<'a> {
    pub home: &'a Home,
    pub warnings: &'a mut Vec<String>,
    pub found: Vec<Instructions>,
    pub outside_imports: Vec<PathBuf>,
    /// What the user can do to allow a file outside the project.
    pub how_to_trust: &'static str,
    trust: &'a Trust,
    /// The files that have been tried, with their links resolved.
    seen: Vec<PathBuf>,
    room: usize,
}

impl<'a> Reader<'a> {
    pub fn new(home: &'a Home, trust: &'a Trust, warnings: &'a mut Vec<String>) -> Self {
        Self {
            home,
            warnings,
            found: Vec::new(),
            outside_imports: Vec::new(),
            how_to_trust: "run `posse trust` or give --trust",
            trust,
            seen: Vec::new(),
            room: MAX_KIB << 10,
        }
    }

    /// Leaves out the files that the agent has already.
    pub fn skip(&mut self, known: &[Instructions]) {
        self.seen.extend(known.iter().filter_map(|file| file.path.canonicalize().ok()));
    }

    pub fn add(&mut self, path: &Path, owner: Owner) {
        self.add_at_depth(path, owner, 0);
    }

    fn add_at_depth(&mut self, path: &Path, owner: Owner, depth: usize) {
        let Some(text) = self.read(path) else { return };
        let target = path.canonicalize().ok().filter(|_| depth > 0 || path.is_symlink());
        self.found.push(Instructions { path: path.to_owned(), text: text.clone(), target });
        for written in imports_in(&text) {
            match self.resolve(written, path, owner) {
                Ok(Some(_)) if depth == MAX_DEPTH => {
                    let cause = format!("imports may be {MAX_DEPTH} deep");
                    self.warn(path, &format!("does not import {written}: {cause}"));
                }
                Ok(Some(target)) => self.add_at_depth(&target, owner, depth + 1),
                Ok(None) => {}
                Err(cause) => self.warn(path, &format!("does not import {written}: {cause}")),
            }
        }
    }

    /// Returns `None` for a word such as `@types/node`, which is no import, and for a file that
    /// has been tried.
    fn resolve(
        &mut self,
        written: &str,
        from: &Path,
        owner: Owner,
    ) -> Result<Option<PathBuf>, String> {
        let path = match written.strip_prefix("~/").zip(self.home.user_dir()) {
            Some((rest, user)) => user.join(rest),
            None => from.with_file_name("").join(written),
        };
        let target = match path.canonicalize() {
            Ok(target) if !target.is_dir() && !self.seen.contains(&target) => target,
            // A project may name a file that only some of its people have.
            Err(_) if written.ends_with(".md") && !written.starts_with('~') => {
                return Err("there is no such file".to_owned());
            }
            _ => return Ok(None),
        };
        self.check_trust(&target, owner)?;
        Ok(Some(target))
    }

    /// Whether `path` may be read, wherever its links lead. If not, this warns.
    pub fn admits(&mut self, path: &Path, owner: Owner) -> bool {
        let Ok(target) = path.canonicalize() else { return true };
        let checked = self.check_trust(&target, owner);
        checked
            .inspect_err(|cause| self.warn(path, &format!("is a link, and is skipped: {cause}")))
            .is_ok()
    }

    fn check_trust(&mut self, target: &Path, owner: Owner) -> Result<(), String> {
        if owner == Owner::User
            || self.seen.iter().any(|seen| seen == target)
            || !self.trust.is_outside(target)
        {
            return Ok(());
        }
        self.outside_imports.push(target.to_owned());
        if self.trust.covers(target) {
            return Ok(());
        }
        self.seen.push(target.to_owned());
        Err(format!("that is outside the project. To allow it, {}", self.how_to_trust))
    }

    /// The file's text as far as it fits, or `None` if there is nothing to add.
    fn read(&mut self, path: &Path) -> Option<String> {
        if let Ok(target) = path.canonicalize() {
            if self.seen.contains(&target) {
                return None;
            }
            if self.home.is_secret(&target) {
                self.warn(path, "is skipped: it is a link to keys or sessions");
                return None;
            }
            self.seen.push(target);
        }
        let read = file::read(path, MAX_FILE_BYTES);
        let file =
            read.inspect_err(|error| self.warn(path, &format!("is skipped: {error}"))).ok()??;
        if file.content.contains('\0') {
            self.warn(path, "is skipped: it is not text");
            return None;
        }
        // People keep copies of one file for several agents.
        if file.content.trim().is_empty() || self.found.iter().any(|one| one.text == file.content) {
            return None;
        }
        let text = head(&file.content, self.room);
        self.room -= text.len();
        if text.len() < file.content.len() {
            let fate = if text.is_empty() { "skipped" } else { "cut short" };
            let limit = format!("instructions may take {MAX_KIB} KiB in all");
            self.warn(path, &format!("is {fate}: {limit}. Shorten them"));
            self.room = 0;
        }
        if file.has_invalid_utf8 && text.contains('\u{fffd}') {
            self.warn(path, "is not UTF-8, so some of its characters are lost. Save it as UTF-8");
        }
        (!text.is_empty()).then(|| text.to_owned())
    }

    fn warn(&mut self, path: &Path, what: &str) {
        self.warnings.push(format!("{} {what}", path.display()));
    }
}

/// The text of a file, which is empty if it cannot be read.
pub(super) fn text_of(path: &Path) -> String {
    file::read(path, MAX_FILE_BYTES).ok().flatten().map(|file| file.content).unwrap_or_default()
}
