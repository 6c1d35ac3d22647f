//! Reading a queue's line of commits from git, and keeping it in memory.

use std::collections::HashMap;

use posse_core::stored::Patch;

use super::{ItemAttempt, MergeQueue};
use crate::Result;
use crate::folders;
use crate::git::RefUpdate;
use crate::project::{IndexStamp, MergeLock};
use crate::work::Work;
use crate::work_refs::posse_ref;

/// How many extra commits are searched for the items' commits. The line also has snapshots of the
/// user's changes, and a branch may have the commits of other maps.
const OTHER_COMMITS: usize = 2000;
/// A git index of this size lists about 500 files. A snapshot looks at every file, so the line
/// waits one item between snapshots for each such part of the user's index.
const INDEX_BYTES_PER_ITEM: u64 = 40 << 10;
const MAX_ITEMS_BETWEEN_SNAPSHOTS: u64 = 8;

/// The state of a queue's line. See [`MergeQueue`].
pub(super) struct Line {
    /// The last commit that has reached the destination. It matters only if the queue holds work.
    pub base: String,
    /// The end of the line. It may be ahead of the line's ref, by snapshots of the user's changes
    /// that no item has landed on yet.
    pub tip: String,
    /// The commit of each item that has landed.
    pub landed: HashMap<ItemKey, String>,
}

/// Tells the commits on a line apart. An item that has passed can be done again, and then lands again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ItemKey {
    /// The item's index in its map.
    pub index: u32,
    /// How often the item has passed before.
    pub round: u32,
}

impl std::fmt::Display for ItemKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.round {
            0 => write!(f, "{}", self.index),
            round => write!(f, "{}.{round}", self.index),
        }
    }
}

impl ItemKey {
    fn parse(text: &str) -> Option<Self> {
        let (index, round) = text.split_once('.').unwrap_or((text, "0"));
        Some(Self { index: index.parse().ok()?, round: round.parse().ok()? })
    }
}

/// Decides when the line takes a new snapshot of the user's files.
pub(super) struct SnapshotSchedule {
    /// The version of the user's index at the last snapshot. It changes when the user runs git.
    users_index: IndexStamp,
    /// How many items have started since the last snapshot.
    items_since: u64,
}

impl SnapshotSchedule {
    pub fn new(users_index: IndexStamp) -> Self {
        Self { users_index, items_since: 0 }
    }

    /// Counts one more item, and returns whether a snapshot must be taken before that item starts.
    fn is_due(&mut self, users_index: IndexStamp) -> bool {
        let items_between =
            (users_index.bytes / INDEX_BYTES_PER_ITEM).clamp(1, MAX_ITEMS_BETWEEN_SNAPSHOTS);
        let is_due = self.users_index != users_index || self.items_since >= items_between;
        if is_due {
            *self = Self::new(users_index);
        }
        self.items_since += 1;
        is_due
    }
}

/// One item's commit.
#[derive(Clone)]
pub struct ItemCommit {
    /// The item that the commit's trailer names.
    pub key: ItemKey,
    /// The commit's id.
    pub id: String,
    /// The id of its parent.
    pub parent: String,
    /// Its message, with the trailer.
    pub message: String,
}

/// Finds the items' commits in the output of `git rev-list --format=%H %P%n%B%x00`.
pub fn parse_item_commits(listed: &str, start_of_trailer: &str) -> Vec<ItemCommit> {
    let parse = |entry: &str| {
        let (ids, message) = entry.trim().split_once('\n')?;
        let (id, parent) = ids.split_once(' ')?;
        // Only the last line counts. An agent wrote the lines before it, and could imitate a
        // trailer there.
        let key = ItemKey::parse(message.lines().next_back()?.strip_prefix(start_of_trailer)?)?;
        Some(ItemCommit { key, id: id.into(), parent: parent.into(), message: message.into() })
    };
    listed.split('\0').filter_map(parse).collect()
}

impl MergeQueue {
    /// The last line of the commit message of the item `key`.
    pub(super) fn trailer(&self, key: impl std::fmt::Display) -> String {
        format!("Posse-Item: {}/{key}", self.options.name)
    }

    /// Returns the commit message of the item `key`, without its trailer. Returns `None` if
    /// the item has not landed.
    pub async fn landed_message(&self, key: ItemKey) -> Result<Option<String>> {
        let Some(commit) = self.read_line(|line| line.landed.get(&key).cloned()).await? else {
            return Ok(None);
        };
        let Some(found) = self.item_commits(&["-1", &commit]).await?.pop() else { return Ok(None) };
        let message = found.message.replace(&self.trailer(key), "");
        Ok(Some(message.trim_end().to_owned()))
    }

    /// Describes what the item `key` has landed, which is nothing if it has no commit.
    pub async fn landed_patch(&self, key: ItemKey) -> Result<Patch> {
        match self.read_line(|line| line.landed.get(&key).cloned()).await? {
            Some(commit) => {
                self.project.patch_of(&Work::between(&format!("{commit}^"), &commit)).await
            }
            None => Ok(Patch::default()),
        }
    }

    /// Returns the commit that a new item starts from, which is the end of the line. If items land
    /// in the user's files, the line first gets a snapshot of those files whenever the
    /// [`SnapshotSchedule`] or the `attempt` says so.
    pub(super) async fn start_for_item(&self, attempt: &ItemAttempt) -> Result<String> {
        let users_index = self.project.users_index_stamp();
        let is_due = || attempt.needs_snapshot || self.snapshot_schedule.lock().is_due(users_index);
        if !self.lands_in_users_files() || !is_due() {
            return self.read_line(|line| line.tip.clone()).await;
        }
        let lock = self.project.lock().await?;
        let tip = self.read_line_locked(&lock, |line| line.tip.clone()).await?;
        let tip = self.destination_commit(Some(&tip), &lock).await?;
        if let Some(line) = &mut *self.line.lock() {
            line.tip.clone_from(&tip);
        }
        Ok(tip)
    }

    /// Calls `read` with the line. If the line is not cached, this waits for the merge lock, and so
    /// for any change that is under way, and then loads the line from git.
    pub(super) async fn read_line<T>(&self, read: impl Fn(&Line) -> T) -> Result<T> {
        if let Some(line) = &*self.line.lock() {
            return Ok(read(line));
        }
        let lock = self.project.lock().await?;
        self.read_line_locked(&lock, read).await
    }

    /// Like [`MergeQueue::read_line`], for a caller that holds the merge lock.
    pub(super) async fn read_line_locked<T>(
        &self,
        lock: &MergeLock,
        read: impl Fn(&Line) -> T,
    ) -> Result<T> {
        if let Some(line) = &*self.line.lock() {
            return Ok(read(line));
        }
        let line = self.load_line(lock).await?;
        Ok(read(self.line.lock().insert(line)))
    }

    async fn load_line(&self, lock: &MergeLock) -> Result<Line> {
        let git = self.project.git();
        let base_ref = posse_ref(&self.options.name, "base");
        let tip_ref = posse_ref(&self.options.name, "tip");
        for name in [&base_ref, &tip_ref] {
            // A kill may have left git's lock file. Removing it is safe, because only posse changes
            // these refs.
            folders::remove(&self.project.repository.common_dir.join(format!("{name}.lock")))?;
        }
        let (base, tip) = match (git.rev_parse(&base_ref).await?, git.rev_parse(&tip_ref).await?) {
            // The commits between the two refs are held.
            (Some(base), Some(tip)) if base != tip => (base, tip),
            // Nothing is held, so the line goes on from the destination as it is now.
            (_, tip) => {
                let start = match (&tip, &self.options.start) {
                    (None, Some(start)) => start.clone(),
                    _ => self.destination_commit(tip.as_deref(), lock).await?,
                };
                (start.clone(), start)
            }
        };
        let max_count = format!("--max-count={}", 2 * self.options.item_count + OTHER_COMMITS);
        let commits = self.item_commits(&[&max_count, &tip]).await?;
        let landed = commits.into_iter().map(|commit| (commit.key, commit.id)).collect();
        Ok(Line { base, tip, landed })
    }

    /// Lists this queue's item commits, oldest first. `range` holds arguments for `git rev-list`.
    pub(super) async fn item_commits(&self, range: &[&str]) -> Result<Vec<ItemCommit>> {
        let list = [
            "rev-list",
            "--first-parent",
            "--reverse",
            "--no-commit-header",
            "--format=%H %P%n%B%x00",
        ];
        let listed = self.project.git().text(&[&list, range, &["--"]].concat()).await?;
        Ok(parse_item_commits(&listed, &self.trailer("")))
    }

    /// Returns the ref updates that mark the commits after `base`, up to `tip`, as held.
    pub(super) fn updates_to_hold(&self, base: &str, tip: &str) -> Vec<RefUpdate> {
        let name = &self.options.name;
        vec![
            RefUpdate::set(posse_ref(name, "base"), base),
            RefUpdate::set(posse_ref(name, "tip"), tip),
        ]
    }
}
