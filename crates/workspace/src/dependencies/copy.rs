//! Copying files into a worktree so that nothing in them leads back to the checkout.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use posse_core::{CancellationToken, Relocation};
use walkdir::WalkDir;

use super::{node, python};
use crate::folders::{exists, is_folder};

/// A larger file is no script and no setting, and is not searched for the checkout's path.
const MAX_REWRITTEN_BYTES: u64 = 1 << 20;

pub(crate) struct Copier {
    /// The top of the checkout.
    pub top: PathBuf,
    pub relocation: Relocation,
    pub cancel: CancellationToken,
}

impl Copier {
    /// Copies the file or folder `source` to `target`. Files that exist there already are kept.
    pub fn copy(&self, source: &Path, target: &Path, is_dependency: bool) -> io::Result<()> {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        // Some people keep their dependencies elsewhere, and link to them.
        let source = if is_dependency { source.canonicalize() } else { Ok(source.to_owned()) };
        let Ok(source) = source else { return Ok(()) };
        let mut walk = WalkDir::new(&source).follow_root_links(false).into_iter();
        while let Some(entry) = walk.next() {
            if self.cancel.is_cancelled() {
                return Err(ErrorKind::Interrupted.into());
            }
            // What has vanished, or what the user cannot read, is of no use to a command either.
            let Ok(entry) = entry else { continue };
            let inner = entry.path().strip_prefix(&source).unwrap_or(Path::new(""));
            let to: PathBuf = target.join(inner).components().collect();
            let copied = if entry.file_type().is_dir() {
                if entry.file_name() == ".git" || (exists(&to) && !is_folder(&to)) {
                    walk.skip_current_dir();
                    continue;
                }
                fs::create_dir(&to)
            } else if exists(&to) || entry.file_name() == ".git" {
                continue;
            } else if entry.path_is_symlink() {
                self.link_target(entry.path(), &source).and_then(|target| symlink(target, &to))
            } else if entry.file_type().is_file() {
                self.copy_file(entry.path(), &to, is_dependency)
            } else {
                continue;
            };
            let harmless =
                [ErrorKind::AlreadyExists, ErrorKind::NotFound, ErrorKind::PermissionDenied];
            if let Err(error) = copied
                && !harmless.contains(&error.kind())
            {
                let cause = format!("{} could not be copied: {error}", entry.path().display());
                return Err(io::Error::new(error.kind(), cause));
            }
        }
        Ok(())
    }

    /// Where the copy of `link`, which is in the folder `source`, must lead.
    fn link_target(&self, link: &Path, source: &Path) -> io::Result<PathBuf> {
        let written = fs::read_link(link)?;
        let absolute = without_dots(&link.parent().unwrap_or(link).join(&written));
        let stays_inside = |folder: &Path| link.starts_with(folder) && absolute.starts_with(folder);
        if written.is_relative() && (stays_inside(source) || stays_inside(&self.top)) {
            return Ok(written);
        }
        // `npm link` leads out of the checkout, and from there back into it.
        let resolved = link.canonicalize().ok().filter(|path| path.starts_with(&self.top));
        Ok(self.relocation.path(&resolved.unwrap_or(absolute)))
    }

    fn copy_file(&self, from: &Path, to: &Path, is_dependency: bool) -> io::Result<()> {
        let original = from.metadata()?;
        let may_name_checkout =
            !is_dependency || python::may_name_checkout(from) || node::may_name_checkout(from);
        if may_name_checkout && let Some(rewritten) = self.rewritten(from, &original)? {
            fs::write(to, rewritten)?;
            return fs::set_permissions(to, original.permissions());
        }
        fs::copy(from, to)?;
        // Python and make know from this time whether what was built from the file is up to date.
        File::open(to)?.set_modified(original.modified()?)
    }

    /// The content of `file` for the worktree, if it is text that names the checkout.
    fn rewritten(&self, file: &Path, original: &Metadata) -> io::Result<Option<Vec<u8>>> {
        if original.len() > MAX_REWRITTEN_BYTES {
            return Ok(None);
        }
        Ok(relocated_content(&self.relocation, &fs::read(file)?))
    }
}

/// A file's `content` for a worktree. Returns `None` if it is no text, or names nothing that moves.
pub fn relocated_content(relocation: &Relocation, content: &[u8]) -> Option<Vec<u8>> {
    if content.contains(&0) {
        return None;
    }
    let relocated = relocation.bytes(content);
    (relocated != content).then(|| python::with_usable_header(content, relocated))
}

/// Resolves each `..` in `path` by its text alone, without looking at the disk.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                plain.pop();
            }
            other => plain.push(other),
        }
    }
    plain
}
