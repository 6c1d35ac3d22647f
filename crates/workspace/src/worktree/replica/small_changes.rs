//! Exchanging a few small files as they are, with no git objects.
//!
//! This needs both sides to have had the same files at their last exchange. Whatever is not a plain
//! change of a plain file is left to git.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};

use super::Replica;
use super::listing::{Entry, Listing, MAX_SMALL_BYTES, read_small};
use super::new_files::is_surely_added;
use crate::dependencies::is_generated_by_tools;
use crate::folders::{self, blocking, is_folder, is_reached_directly, remove_empty_parents};
use crate::git::Scan;
use crate::open::PinnedPath;
use crate::stamp::FileTime;
use crate::{Result, failed};

const MAX_SMALL_FILES: usize = 100;
/// A change to one of these can change what git makes of other files.
const RULE_FILES: [&str; 3] = [".gitignore", ".gitattributes", ".gitmodules"];

/// One file of a small change. The contents of all its files travel one after another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    path: String,
    /// A file that is gone has none.
    length: Option<usize>,
    is_executable: bool,
}

/// Whether `path` stays among a checkout's files on every file system. Some take other spellings for
/// `.git`, so a name with any unusual character is left to git's own checks.
fn is_ordinary(path: &str) -> bool {
    let is_ordinary_char = |char: char| char.is_alphanumeric() || "._- +@$,=()[]".contains(char);
    path.split('/').all(|name| {
        let stem = name.trim_end_matches(['.', ' ']);
        !stem.is_empty() && !stem.eq_ignore_ascii_case(".git") && name.chars().all(is_ordinary_char)
    })
}

impl Replica {
    /// Forgets the listing, and gives one that [`Replica::adopt_listing`] can confirm.
    pub(super) async fn list_anew(&mut self) -> Option<Listing> {
        self.listing = None;
        if !self.can_be_listed {
            return None;
        }
        if let Some(listing) = self.unsent_listing.take() {
            return Some(listing);
        }
        let top = self.top().canonicalize().ok()?;
        blocking(move || Listing::of(&top, &Listing::default())).await.ok()
    }

    /// Keeps `listing`, if it agrees with the `scan` that came after it and gave `tree`.
    pub(super) async fn adopt_listing(&mut self, mut listing: Listing, scan: &Scan, tree: &str) {
        // A filter may encrypt a file, which must then not travel as it is.
        if self.unfiltered_tree.as_deref() != Some(tree) {
            self.can_be_listed &= self.filtered_file().await.is_none();
            self.unfiltered_tree = Some(tree.to_owned());
        }
        self.can_be_listed &= listing.learn_from(scan);
        if self.can_be_listed && scan.added.iter().all(|path| listing.files.contains_key(path)) {
            self.listing = Some(listing);
        }
    }

    /// The files that have changed since the last exchange, and their contents. If this is `None`, the
    /// change must travel as git objects, from [`Replica::state`].
    pub async fn small_change(&mut self) -> Option<(Vec<ChangedFile>, Vec<u8>)> {
        let earlier = self.listing.take()?;
        if self.worktree.agents_head().await? != self.worktree.claim.head {
            return None;
        }
        let top = self.top().canonicalize().ok()?;
        let is_on_worker = self.is_on_worker();
        let excludes = self.worktree.project.repository.common_dir.join("info/exclude");
        let finding = move || {
            let mut listing = Listing::of(&top, &earlier)?;
            let Some(mut found) = find_change(&top, &earlier, &listing) else {
                return Ok((listing, None));
            };
            listing.remove_bytecode(&top)?;
            // The session's git has more rules than those, such as the user's global ones.
            if is_on_worker {
                let mut added = found.added.iter().map(Path::new);
                found.needs_git =
                    !added.all(|path| is_surely_added(&top, &earlier, &excludes, path));
            }
            Ok((listing, Some(found)))
        };
        let (listing, found) = blocking(finding).await.ok()?;
        if let Some(found) = found
            && self.are_new_files_shared(&found).await
        {
            self.unindexed.extend(found.files.iter().map(|file| PathBuf::from(&file.path)));
            self.listing = Some(listing);
            return Some((found.files, found.contents));
        }
        // If it is not conclusive, a later walk may be, and the next change could then be small.
        if listing.is_conclusive() {
            self.unsent_listing = Some(listing);
        }
        None
    }

    /// Whether git would keep each new file of `found` as it is.
    async fn are_new_files_shared(&self, found: &FoundChange) -> bool {
        if found.added.iter().any(|path| self.worktree.leaves_out(Path::new(path))) {
            return false;
        }
        if !found.needs_git {
            return true;
        }
        let added: Vec<_> = found.added.iter().map(String::as_str).collect();
        let index = self.worktree.paths.index();
        self.worktree.git(&index).would_add_unfiltered(&added).await.unwrap_or(false)
    }

    /// Writes what the peer's [`Replica::small_change`] gave. Doing so twice changes nothing more.
    ///
    /// # Errors
    ///
    /// Fails with no file changed if a path is in `.git` or outside the workspace.
    pub async fn take_small_change(
        &mut self,
        files: Vec<ChangedFile>,
        contents: Vec<u8>,
    ) -> Result<()> {
        let mut lengths = files.iter().filter_map(|file| file.length);
        if lengths.try_fold(0, usize::checked_add) != Some(contents.len()) {
            return Err(failed("its files are not whole"));
        }
        for ChangedFile { path, .. } in &files {
            if !is_ordinary(path) {
                return Err(failed(format!("the path {path:?} is not valid")));
            }
            if !self.is_on_worker() {
                self.require_in_workspace(Path::new(path))?;
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        self.unindexed.extend(files.iter().map(|file| PathBuf::from(&file.path)));
        let top = self.top().canonicalize()?;
        let listing = self.listing.take();
        self.unsent_listing = None;
        // The caller may stop waiting, and the next agent must not find a write still under way.
        write_change(&top, &files, &contents)?;
        self.listing = listing.and_then(|listing| with_change(listing, &top, &files));
        Ok(())
    }
}

#[derive(Default)]
struct FoundChange {
    files: Vec<ChangedFile>,
    contents: Vec<u8>,
    /// The new ones among the files, which git may yet turn out to ignore.
    added: Vec<String>,
    /// Whether git must be asked about those.
    needs_git: bool,
}

/// Returns `None` if the change from `earlier` to `listing` is not small.
fn find_change(top: &Path, earlier: &Listing, listing: &Listing) -> Option<FoundChange> {
    let paths = earlier.differences(listing).filter(|paths| paths.len() <= MAX_SMALL_FILES)?;
    let mut found = FoundChange::default();
    for path in paths {
        let name = path.to_str().filter(|name| is_ordinary(name))?;
        if RULE_FILES.iter().any(|rules| path.ends_with(rules)) {
            return None;
        }
        let mut file = ChangedFile { path: name.to_owned(), length: None, is_executable: false };
        if let Some(entry) = listing.files.get(&path) {
            if !entry.is_small_file() {
                return None;
            }
            let content = read_small(&top.join(&path)).ok()?;
            file.length = Some(content.len());
            file.is_executable = entry.is_executable();
            // Where `core.fileMode` is off, git learns of a new mode only from a tree.
            if file.is_executable != earlier.files.get(&path).is_some_and(Entry::is_executable) {
                return None;
            }
            found.contents.extend(content);
        }
        if found.contents.len() as u64 > MAX_SMALL_BYTES {
            return None;
        }
        if !earlier.files.contains_key(&path) {
            found.added.push(file.path.clone());
            found.needs_git = true;
        }
        found.files.push(file);
    }
    Some(found)
}

fn write_change(top: &Path, files: &[ChangedFile], mut contents: &[u8]) -> io::Result<()> {
    // Removals go first, as a new folder may need the place of an old file.
    for file in files.iter().filter(|file| file.length.is_none()) {
        let whole = top.join(&file.path);
        if is_reached_directly(top, Path::new(&file.path))
            && whole.symlink_metadata().is_ok_and(|found| !found.is_dir())
        {
            std::fs::remove_file(&whole)?;
            remove_empty_parents(&whole, top);
        }
    }
    for file in files {
        let Some(length) = file.length else { continue };
        let (content, rest) = contents.split_at(length);
        contents = rest;
        create_in_place(top, file)?.write_all(content)?;
    }
    Ok(())
}

/// Like git, this replaces whatever is in the way, and writes through no link.
fn create_in_place(top: &Path, file: &ChangedFile) -> io::Result<File> {
    let whole = top.join(&file.path);
    let mut reached = top.to_owned();
    for name in file.path.split('/') {
        reached.push(name);
        if reached == whole || !is_folder(&reached) {
            folders::remove(&reached)?;
        }
    }
    let pinned = PinnedPath::make(&whole)?;
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mode = Mode::from_bits_truncate(if file.is_executable { 0o777 } else { 0o666 });
    Ok(openat(&pinned.folder, pinned.name, flags, mode)?.into())
}

/// Notes in `listing` that `files` have been written. It gives `None` if a walk would not find one.
fn with_change(mut listing: Listing, top: &Path, files: &[ChangedFile]) -> Option<Listing> {
    let now = FileTime::now();
    for file in files {
        let path = PathBuf::from(&file.path);
        if file.length.is_none() {
            listing.files.remove(&path);
            continue;
        }
        let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        if folders.any(|folder| is_generated_by_tools(top, folder)) {
            return None;
        }
        let entry = Entry::of(&top.join(&path), now, None).ok()?;
        listing.files.insert(path, entry);
    }
    Some(listing)
}
