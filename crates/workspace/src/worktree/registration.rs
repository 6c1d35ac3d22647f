//! A worktree's own folder in `.git`, as the agent's git needs it.
//!
//! posse writes that folder itself, as `gitrepository-layout` describes it. `git worktree add`
//! fails while another worktree is half made, and cannot repair what an agent has done to one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::Worktree;
use crate::Result;
use crate::folders::{self, copy_index, entries, name_of};
use crate::git::Git;

/// The entries of the worktree's git folder that are never removed. git in other processes reads
/// the first three at any moment, and `worktree.setup` may have filled `modules`.
const NEVER_REMOVED: [&str; 4] = ["commondir", "gitdir", "HEAD", "modules"];
/// What the file `HEAD` holds in a repository that uses the reftable format.
const REFTABLE_HEAD: &str = "ref: refs/heads/.invalid";

impl Worktree {
    /// Resets the agent's git folder: a detached `HEAD` at the claim's head, an index of that
    /// commit, and no unfinished merge or other trace of earlier work.
    pub(super) async fn register(&self) -> Result<()> {
        let git_dir = &self.paths.git_dir;
        let head = &self.claim.head;
        fs::create_dir_all(git_dir)?;
        for entry in entries(git_dir) {
            if !NEVER_REMOVED.contains(&&*name_of(&entry)) {
                folders::remove(&entry)?;
            }
        }
        let uses_reftable = self.project.repository.common_dir.join("reftable").is_dir();
        let head_line = if uses_reftable { REFTABLE_HEAD } else { head };
        self.write_line(&git_dir.join("HEAD"), head_line.as_bytes())?;
        self.write_line(&git_dir.join("commondir"), b"../..")?;
        let link = self.paths.folder.join(".git");
        self.write_line(&link, &[b"gitdir: ", git_dir.as_os_str().as_bytes()].concat())?;
        self.write_line(&git_dir.join("gitdir"), link.as_os_str().as_bytes())?;
        // Some filters, such as git-crypt, look for their state only in a worktree's own folder.
        for folder in self.project.filter_folders() {
            symlink(&folder, git_dir.join(name_of(&folder)))?;
        }
        if uses_reftable {
            fs::create_dir(git_dir.join("reftable"))?;
            let git = Git { git_dir, files: &self.paths.folder, ..self.project.git() };
            git.bytes(&["update-ref", "--no-deref", "HEAD", head]).await?;
        }

        let agents_index = git_dir.join("index");
        copy_index(&self.paths.index(), &agents_index)?;
        if self.indexed.as_ref() != Some(head) {
            self.git(&agents_index).bytes(&["read-tree", "--reset", head]).await?;
        }
        Ok(())
    }

    /// The commit that the agent has checked out, or `None` if its `HEAD` names no commit.
    pub(super) async fn agents_head(&self) -> Option<String> {
        if has_line(&self.paths.git_dir.join("HEAD"), self.claim.head.as_bytes()) {
            return Some(self.claim.head.clone());
        }
        let name = format!("worktrees/{}/HEAD^{{commit}}", name_of(&self.paths.git_dir));
        match self.project.git().rev_parse(&name).await {
            Ok(head) => head,
            Err(error) => {
                tracing::debug!(%error, "an agent's HEAD could not be read");
                None
            }
        }
    }

    /// Makes `file` hold `line`. The agent may have put anything there, so no link is followed.
    fn write_line(&self, file: &Path, line: &[u8]) -> io::Result<()> {
        if has_line(file, line) {
            return Ok(());
        }
        if folders::is_folder(file) {
            folders::remove(file)?;
        }
        let draft = file.with_extension("posse-draft");
        folders::remove(&draft)?;
        File::create_new(&draft)?.write_all(&[line, b"\n"].concat())?;
        fs::rename(draft, file)
    }
}

fn has_line(file: &Path, line: &[u8]) -> bool {
    let has_length = |found: fs::Metadata| found.is_file() && found.len() == line.len() as u64 + 1;
    file.symlink_metadata().is_ok_and(has_length)
        && fs::read(file).is_ok_and(|content| content.starts_with(line))
}
