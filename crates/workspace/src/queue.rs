//! A map's merge queue. Start with the documentation of [`MergeQueue`].
//!
//! - `item` gives an item its worktree, and takes the worktree back.
//! - `landing` merges one item's work and adds it to the line.
//! - `line` reads the line from git, and caches it.
//! - `held` changes and delivers the commits that wait for a final check.
//! - `turns` orders the items that change the same file.
//! - `pool` holds the worktrees that the items reuse.

mod held;
mod item;
mod landing;
pub(crate) mod line;
mod pool;
mod turns;

use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::Place;
use posse_core::text::one_line;
use tokio::sync::OnceCell;

pub use self::held::{HeldLine, Overlaps};
pub use self::item::{ItemAttempt, ItemReport, QueuedItem};
pub use self::landing::{Landing, ReadyToLand};
pub use self::line::ItemKey;
use self::line::{Line, SnapshotSchedule};
pub(crate) use self::pool::Pool;
use crate::git::{Author, Git, RefUpdate};
use crate::project::{MergeLock, Project};
use crate::work::Work;
use crate::worktree::Worktree;
use crate::{Result, failed};

/// The most bytes of ignored files that one queue saves from its items' worktrees. Without a limit,
/// a map's use of the disk would grow with the number of its items.
const MAX_KEPT_BYTES: u64 = 256 << 20;

/// Where the work of the items that passed goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The work is written into the user's files, as uncommitted changes.
    Workspace,
    /// The work is committed to the branch of this name.
    Branch(String),
    /// The work stays on the line. Each item also gets a branch, which can be merged later.
    OwnBranches,
}

/// Describes a [`MergeQueue`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueOptions {
    /// The `NAME` in the queue's refs, `refs/posse/NAME/*`. It is different for each map.
    pub name: String,
    /// Where the work goes.
    pub destination: Destination,
    /// Whether the map has a final check, so that work is held until that check has passed.
    pub holds: bool,
    /// The commit that a new line starts from. With `None`, the line starts from the destination as
    /// it is when the line is first read.
    pub start: Option<String>,
    /// How many items the map has.
    pub item_count: usize,
}

/// Merges the work of one map's items, one item after another.
///
/// # The line
///
/// The *line* is a chain of git commits. An item has *landed* when the line has a commit with the
/// item's work. The last line of that commit's message is `Posse-Item: NAME/KEY`, so git alone
/// tells which items have landed, even after posse was killed. Between the items' commits, the line
/// may have other commits, such as snapshots of the user's uncommitted changes.
///
/// What a landing changes depends on the [`QueueOptions`]:
///
/// | Options | A landing | The line ends at |
/// |---|---|---|
/// | [`Destination::Workspace`] | Writes the user's files | `refs/posse/NAME/tip` |
/// | [`Destination::Branch`] | Advances the branch | The branch |
/// | [`Destination::OwnBranches`] | Gives the item a branch | `refs/posse/NAME/tip` |
/// | With `holds` | Moves only the queue's refs | `refs/posse/NAME/tip` |
///
/// # One item
///
/// The queue runs no agent and no check. Its caller does that between these steps:
///
/// 1. [`open_item`](Self::open_item) gives the item a worktree that starts at the end of the line.
///    Many items work and run their checks at once, each in its own worktree.
/// 2. [`QueuedItem::plan_landing`] merges the item's work with the end of the line, which may have
///    moved. The [`Landing`] that it returns says whether the item is ready, must run its check
///    again, or has a conflict for its agent to resolve.
/// 3. [`QueuedItem::land`] adds the commit to the line.
/// 4. [`QueuedItem::put_away`] returns the worktree to the pool. Work that has not landed is saved
///    on the agent's branch.
///
/// An item's check runs again only if someone else has changed a file that the item changed too. So
/// two items that change different files can each pass, and still break the project together. Only
/// a final check finds that.
///
/// # A final check
///
/// With [`QueueOptions::holds`], the commits after `refs/posse/NAME/base` are *held*: they have
/// landed, but have not reached the destination. The caller gets them from
/// [`held_line`](Self::held_line), checks them, takes out those that break the check, and calls
/// [`HeldLine::save`] and then [`HeldLine::deliver`].
///
/// # Two kinds of lock
///
/// - The *merge lock* makes a landing correct. All posse processes in one checkout share it. An
///   item holds it from the planning of a merge until the merge has landed, but never during a
///   check.
/// - A *landing turn* makes landings fair. Items that change the same file land in the order in
///   which they first tried to. An item keeps its turn while it is checked again or resolves a
///   conflict, and items that change other files do not wait for it.
pub struct MergeQueue {
    project: Arc<Project>,
    pool: Arc<Pool>,
    pub(crate) options: QueueOptions,
    /// A cache of what git says about the line. It is `None` until the first read, and from the
    /// start of a change to the line's refs until the result of that change is known.
    line: Mutex<Option<Line>>,
    /// Whose name goes on the line's commits. It is chosen at the first commit.
    author: OnceCell<Author>,
    snapshot_schedule: Mutex<SnapshotSchedule>,
    /// How many more bytes of its items' ignored files may be kept.
    kept_bytes_left: Mutex<u64>,
}

/// A worktree in which to run a final check. It holds one commit, and belongs to no agent.
pub struct CheckWorktree {
    pool: Arc<Pool>,
    worktree: Worktree,
    /// Where commands run.
    pub place: Place,
}

impl CheckWorktree {
    /// Returns the worktree to the pool. The processes in the worktree must have ended.
    pub async fn finish(mut self) {
        // The pool does not reuse a worktree whose files are unknown after a failed capture.
        if let Err(error) = self.worktree.capture().await {
            tracing::debug!(%error, "the worktree of a final check could not be captured");
        }
        self.pool.give_back(self.worktree).await;
    }
}

impl MergeQueue {
    pub(crate) fn new(pool: Arc<Pool>, options: QueueOptions) -> Self {
        let project = pool.project.clone();
        let snapshot_schedule = Mutex::new(SnapshotSchedule::new(project.users_index_stamp()));
        Self {
            project,
            pool,
            options,
            line: Mutex::default(),
            author: OnceCell::new(),
            snapshot_schedule,
            kept_bytes_left: Mutex::new(MAX_KEPT_BYTES),
        }
    }

    /// Deletes the refs of the queue `name`.
    pub(crate) async fn delete(project: &Arc<Project>, name: &str) -> Result<()> {
        let _lock = project.lock().await?;
        let refs = project.git().refs(&[&format!("refs/posse/{name}")]).await?;
        let deletions: Vec<_> =
            refs.into_iter().map(|found| RefUpdate::delete(found.name)).collect();
        project.git().update_refs(&deletions).await
    }

    /// Returns a commit that has the destination's files as they are now.
    ///
    /// # Errors
    ///
    /// Fails if the destination is a branch that cannot be made, or that is checked out.
    pub async fn destination_now(&self) -> Result<String> {
        if let Destination::Branch(name) = &self.options.destination {
            self.check_branch(name).await?;
        }
        let lock = self.project.lock().await?;
        self.destination_commit(None, &lock).await
    }

    /// Whether the user's files have changes that their `HEAD` lacks.
    pub async fn has_uncommitted_changes(&self) -> Result<bool> {
        let snapshot = self.project.snapshot(&self.project.lock().await?).await?;
        Ok(snapshot != self.project.head().await?)
    }

    /// Returns a worktree that holds `commit`.
    ///
    /// # Errors
    ///
    /// Fails if the worktree cannot be made, which includes a failure of `worktree.setup`.
    pub async fn worktree_for_check(&self, commit: &str) -> Result<CheckWorktree> {
        let mut worktree = self.pool.take(None, &Work::starting_at(commit)).await?;
        Ok(CheckWorktree { pool: self.pool.clone(), place: worktree.place()?, worktree })
    }

    /// Describes a problem that would keep every item from landing, such as a full disk or a
    /// destination branch that is checked out. Returns `None` if there is no such problem.
    pub async fn fault(&self) -> Option<String> {
        if let Some(fault) = self.project.machine_fault() {
            return Some(fault);
        }
        self.branch_tip().await.err().map(|error| error.to_string())
    }

    /// Returns a commit that has the destination's files as they are now.
    ///
    /// `parent` is the commit of the line to continue from, if the line has one. Without it, the
    /// result is based on the user's `HEAD`. A destination branch that exists is used as it is.
    async fn destination_commit(&self, parent: Option<&str>, lock: &MergeLock) -> Result<String> {
        let project = &self.project;
        match (&self.options.destination, parent) {
            (Destination::Branch(_), _) => match (self.branch_tip().await?, parent) {
                (Some(tip), _) => Ok(tip),
                (None, Some(parent)) => Ok(parent.to_owned()),
                (None, None) => project.head().await,
            },
            // Work on the items' own branches does not follow the user's later changes.
            (Destination::OwnBranches, Some(parent)) => Ok(parent.to_owned()),
            (Destination::Workspace, Some(parent)) => {
                project.snapshot_on(parent, &Default::default(), lock).await
            }
            (Destination::Workspace | Destination::OwnBranches, None) => {
                project.snapshot(lock).await
            }
        }
    }

    /// The full ref name of the destination, if the destination is a branch.
    fn branch(&self) -> Option<String> {
        match &self.options.destination {
            Destination::Branch(name) => Some(format!("refs/heads/{name}")),
            _ => None,
        }
    }

    /// Returns the commit of the destination branch, or `None` if the destination is no branch or
    /// the branch does not exist yet. Fails if the branch is checked out in any worktree.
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

    /// Fails unless the queue can commit to a branch called `name`.
    async fn check_branch(&self, name: &str) -> Result<()> {
        let git = self.project.git();
        let refusal = format!("`{}` cannot be a branch's name", one_line(name, 200));
        let checked = git.text(&["check-ref-format", "--branch", name]).await;
        if checked.ok().as_deref() != Some(name) {
            return Err(failed(refusal));
        }
        if self.branch_tip().await?.is_none() {
            // A valid name can still clash with another ref, so git tries it in a transaction that
            // is then aborted.
            let trial = format!("start\ncreate refs/heads/{name} HEAD\nprepare\nabort\n");
            let tried = git.run_with_input(&["update-ref", "--stdin"], trial.as_bytes()).await;
            tried.map_err(|error| failed(format!("{refusal} here: {error}")))?;
        }
        Ok(())
    }

    /// Returns the [`Git`] that makes the line's commits. Commits for a branch carry the user's
    /// name, if git knows it. All others carry posse's.
    async fn committer(&self) -> Git<'_> {
        let as_user = Git { author: Author::User, ..self.project.git() };
        let choose = async || {
            let is_known = async |role| as_user.bytes(&["var", role]).await.is_ok();
            let commits_as_user = self.branch().is_some()
                && is_known("GIT_AUTHOR_IDENT").await
                && is_known("GIT_COMMITTER_IDENT").await;
            if commits_as_user { Author::User } else { Author::Posse }
        };
        Git { author: *self.author.get_or_init(choose).await, ..as_user }
    }
}
