//! Finding a folder's repository without running git, whose config could run any program.

use std::fs;
use std::path::{Path, PathBuf};

/// The folders of a git repository. All paths are absolute, with links resolved.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    /// The top of the checkout.
    pub top: PathBuf,
    /// Holds this checkout's index and `HEAD`.
    pub git_dir: PathBuf,
    /// Holds the objects, refs, hooks and config. It is `git_dir`, unless this is a worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// Returns the repository that `folder` is in, if any.
    pub fn around(folder: &Path) -> Option<Self> {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
        let follow = |file: PathBuf, prefix: &str| {
            if !file.is_file() {
                return None;
            }
            let target = fs::read_to_string(&file).ok()?;
            file.parent()?.join(target.strip_prefix(prefix)?.trim_end()).canonicalize().ok()
        };
        let git_dir =
            follow(top.join(".git"), "gitdir: ").or(top.join(".git").canonicalize().ok())?;
        let common_dir = follow(git_dir.join("commondir"), "").unwrap_or(git_dir.clone());
        // Sandboxes may write to these folders, so a `.git` file must not be able to name just any
        // folder.
        let is_real = git_dir.join("HEAD").is_file() && common_dir.join("objects").is_dir();
        is_real.then(|| Self { top: top.to_owned(), git_dir, common_dir })
    }

    /// A text that changes when `HEAD` moves to another branch or commit. In a repository that keeps
    /// its refs in a reftable, it never changes.
    pub fn head(&self) -> Option<String> {
        let read = |file: PathBuf| std::io::read_to_string(crate::open(&file).ok()?).ok();
        let head = read(self.git_dir.join("HEAD"))?;
        let Some(branch) = head.trim_end().strip_prefix("ref: ") else { return Some(head) };
        let packed = || {
            let refs = read(self.common_dir.join("packed-refs"))?;
            let id = refs.lines().find_map(|line| line.strip_suffix(branch)?.strip_suffix(' '));
            id.map(str::to_owned)
        };
        let loose = read(self.common_dir.join(branch));
        Some(format!("{branch} {}", loose.or_else(packed).unwrap_or_default().trim_end()))
    }

    /// The folders outside a worktree that git writes to, for the worktree whose own git folder is
    /// `git_dir`.
    pub fn shared_with(&self, git_dir: PathBuf) -> Vec<PathBuf> {
        let shared =
            ["objects", "refs", "reftable", "logs", "lfs"].map(|name| self.common_dir.join(name));
        shared.into_iter().chain([git_dir]).collect()
    }
}

/// The folders that git must be able to write to, for a commit in `workspace`.
pub fn git_folders(workspace: &Path) -> Vec<PathBuf> {
    match Repository::around(workspace) {
        Some(main) if main.git_dir == main.common_dir => vec![main.git_dir],
        Some(linked) => linked.shared_with(linked.git_dir.clone()),
        None => Vec::new(),
    }
}
