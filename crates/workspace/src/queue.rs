//! A map's merge queue: one line of commits, with one for each item that passed.
//!
//! git is the record of what has landed. The line ends at `refs/posse/NAME/tip`, or at the user's
//! branch, and the last line of each commit names its item. Under a final check, the commits after
//! `refs/posse/NAME/base` are held: they have not reached their [`Destination`] yet.

mod held;
mod item;
mod landing;
mod line;
mod pool;
mod turns;

use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::Place;
use posse_core::text::one_line;
use tokio::sync::OnceCell;

pub use self::held::{HeldLine, Overlaps};
pub use self::item::{ItemNames, ItemReport, QueuedItem};
pub use self::landing::{Landing, ReadyToLand};
use self::line::{LastLook, Line};
pub(crate) use self::pool::Pool;
use crate::git::{Author, Git, RefUpdate};
use crate::project::{MergeLock, Project};
use crate::work::Work;
use crate::worktree::Worktree;
use crate::{Result, failed};

/// Without this limit, the disk that a map needs would follow the number of its items.
const MAX_KEPT_BYTES: u64 = 256 << 20;

/// Where the work of the items that passed goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// Into the user's files, as uncommitted changes.
    Workspace,
    /// Onto the branch of this name.
    Branch(String),
    /// Nowhere yet. Each item also gets a branch, which can be merged later.
    OwnBranches,
}

/// Describes a [`MergeQueue`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueOptions {
    /// Sets its refs apart from those of other maps.
    pub name: String,
    /// Where the work goes.
    pub destination: Destination,
    /// Whether the work waits for a final check before it goes there.
    pub holds: bool,
    /// The commit that the line starts from. With none, it is the destination as it is then.
    pub start: Option<String>,
    /// How many items the map has.
    pub item_count: usize,
}

/// Lands the work of one map's items, one after another.
pub struct MergeQueue {
    project: Arc<Project>,
    pool: Arc<Pool>,
    pub(crate) options: QueueOptions,
    /// It is `None` until it is read from git, and while its refs are being changed.
    line: Mutex<Option<Line>>,
    author: OnceCell<Author>,
    last_look: Mutex<LastLook>,
    /// How many more bytes of its items' ignored files may be kept.
    room_to_keep: Mutex<u64>,
}

/// A worktree that holds a commit and no agent's work, in which to run a final check.
pub struct CheckWorktree {
    pool: Arc<Pool>,
    worktree: Worktree,
    /// Where commands run.
    pub place: Place,
}

impl CheckWorktree {
    /// Gives the worktree back. The processes in it must have ended.
    pub async fn finish(mut self) {
        // A worktree that cannot be captured is not used again.
        let _ = self.worktree.capture().await;
        self.pool.give_back(self.worktree).await;
    }
}

impl MergeQueue {
    pub(crate) fn new(pool: Arc<Pool>, options: QueueOptions) -> Self {
        let project = pool.project.clone();
        let last_look = Mutex::new(LastLook::new(project.users_index_stamp()));
        Self {
            project,
            pool,
            options,
            line: Mutex::default(),
            author: OnceCell::new(),
            last_look,
            room_to_keep: Mutex::new(MAX_KEPT_BYTES),
        }
    }

    pub(crate) async fn delete(project: &Arc<Project>, name: &str) -> Result<()> {
        let _lock = project.lock().await?;
        let refs = project.git().refs(&[&format!("refs/posse/{name}")]).await?;
        let deletions: Vec<_> =
            refs.into_iter().map(|found| RefUpdate::delete(found.name)).collect();
        project.git().update_refs(&deletions).await
    }

    /// The destination as it is now, as a commit.
    ///
    /// # Errors
    ///
    /// It fails if the destination is a branch that cannot be made, or that is checked out.
    pub async fn destination_now(&self) -> Result<String> {
        if let Destination::Branch(name) = &self.options.destination {
            self.check_branch(name).await?;
        }
        self.destination_on(None, &self.project.lock().await?).await
    }

    /// Whether the user's files have changes that their `HEAD` lacks.
    pub async fn has_uncommitted_changes(&self) -> Result<bool> {
        let snapshot = self.project.snapshot(&self.project.lock().await?).await?;
        Ok(snapshot != self.project.head().await?)
    }

    /// Gives a worktree that holds `commit`.
    pub async fn worktree_for_check(&self, commit: &str) -> Result<CheckWorktree> {
        let mut worktree = self.pool.take(None, &Work::starting_at(commit)).await?;
        Ok(CheckWorktree { pool: self.pool.clone(), place: worktree.place()?, worktree })
    }

    /// Says what is wrong, if something is that would keep any item from landing.
    pub async fn fault(&self) -> Option<String> {
        match self.project.machine_fault() {
            None => self.branch_tip().await.err().map(|error| error.to_string()),
            fault => fault,
        }
    }

    /// The destination as a commit. The user's files get `parent` as theirs, or else their `HEAD`.
    async fn destination_on(&self, parent: Option<&str>, lock: &MergeLock) -> Result<String> {
        let project = &self.project;
        match (&self.options.destination, parent) {
            (Destination::Branch(_), _) => match (self.branch_tip().await?, parent) {
                (Some(tip), _) => Ok(tip),
                (None, Some(parent)) => Ok(parent.to_owned()),
                (None, None) => project.head().await,
            },
            (Destination::OwnBranches, Some(parent)) => Ok(parent.to_owned()),
            (_, Some(parent)) => project.snapshot_on(parent, &Default::default(), lock).await,
            (_, None) => project.snapshot(lock).await,
        }
    }

    /// The full name of the branch that is the destination, if one is.
    fn branch(&self) -> Option<String> {
        match &self.options.destination {
            Destination::Branch(name) => Some(format!("refs/heads/{name}")),
            _ => None,
        }
    }

    async fn branch_tip(&self) -> Result<Option<String>> {
        let Some(branch) = self.branch() else { return Ok(None) };
        let found = self.project.git().refs(&[&branch]).await?;
        let Some(found) = found.into_iter().find(|found| found.name == branch) else {
            return Ok(None);
        };
        if !found.checked_out_in.is_empty() {
            return Err(failed(format!(
                "the branch {} is checked out in {}, whose files would not follow it; switch to \
                 another branch there",
                branch.trim_start_matches("refs/heads/"),
                found.checked_out_in
            )));
        }
        Ok(Some(found.id))
    }

    async fn check_branch(&self, name: &str) -> Result<()> {
        let git = self.project.git();
        let refusal = format!("`{}` cannot be a branch's name", one_line(name, 200));
        let checked = git.text(&["check-ref-format", "--branch", name]).await;
        if checked.ok().as_deref() != Some(name) {
            return Err(failed(refusal));
        }
        if self.branch_tip().await?.is_none() {
            let trial = format!("start\ncreate refs/heads/{name} HEAD\nprepare\nabort\n");
            let tried = git.feed(&["update-ref", "--stdin"], trial.as_bytes()).await;
            tried.map_err(|error| failed(format!("{refusal} here: {error}")))?;
        }
        Ok(())
    }

    /// git for the line's commits. Those for a branch are the user's own, if git knows who that is.
    async fn committer(&self) -> Git<'_> {
        let as_user = Git { author: Author::User, ..self.project.git() };
        let choose = async || {
            let is_known = async |role| as_user.bytes(&["var", role]).await.is_ok();
            let is_users = self.branch().is_some()
                && is_known("GIT_AUTHOR_IDENT").await
                && is_known("GIT_COMMITTER_IDENT").await;
            if is_users { Author::User } else { Author::Posse }
        };
        Git { author: *self.author.get_or_init(choose).await, ..as_user }
    }
}
