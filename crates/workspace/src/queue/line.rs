//! Reading a queue's line of commits from git, and keeping it in memory.

use std::collections::HashMap;

use super::MergeQueue;
use crate::Result;
use crate::folders;
use crate::git::RefUpdate;
use crate::project::{IndexStamp, MergeLock};
use crate::work::own_ref;

/// Room for the commits between the items': the user's changes, and other maps on one branch.
const OTHER_COMMITS: usize = 2000;
/// An index of this size has about 500 files. So many are read again for every item.
const INDEX_BYTES_AN_ITEM: u64 = 40 << 10;
const MAX_ITEMS_BETWEEN_LOOKS: u64 = 8;

pub(super) struct Line {
    /// The last commit that has reached the destination. It matters only if the queue holds work.
    pub base: String,
    pub tip: String,
    /// The commit of each item that has landed, by its index.
    pub landed: HashMap<u32, String>,
}

/// When the line last took in the user's changes.
pub(super) struct LastLook {
    users_index: IndexStamp,
    items_since: u64,
}

impl LastLook {
    pub fn new(users_index: IndexStamp) -> Self {
        Self { users_index, items_since: 0 }
    }

    /// Counts one more item, and says whether the line must take in the user's changes for it.
    fn is_due(&mut self, users_index: IndexStamp) -> bool {
        let items_between =
            (users_index.bytes / INDEX_BYTES_AN_ITEM).clamp(1, MAX_ITEMS_BETWEEN_LOOKS);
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
pub(super) struct ItemCommit {
    pub index: u32,
    pub id: String,
    pub parent: String,
    pub message: String,
}

impl MergeQueue {
    /// The line that marks the commit of the item at `index`.
    pub(super) fn trailer(&self, index: impl std::fmt::Display) -> String {
        format!("Posse-Item: {}/{index}", self.options.name)
    }

    /// The message of the commit with which the item at `index` has landed, if it has.
    pub async fn landed(&self, index: u32) -> Result<Option<String>> {
        let Some(commit) = self.look(|line| line.landed.get(&index).cloned()).await? else {
            return Ok(None);
        };
        let found = self.item_commits(&["-1", &commit]).await?.pop();
        Ok(found.map(|it| it.message.replace(&self.trailer(index), "").trim_end().to_owned()))
    }

    /// The commit that a new item starts from. Now and then the line takes in what the user has
    /// changed: when they have used git, and else after a number of items that keeps the cost low.
    pub(super) async fn start_for_item(&self) -> Result<String> {
        let users_index = self.project.users_index_stamp();
        if !self.writes_files_at_once() || !self.last_look.lock().is_due(users_index) {
            return self.look(|line| line.tip.clone()).await;
        }
        let lock = self.project.lock().await?;
        let tip = self.look_while_locked(&lock, |line| line.tip.clone()).await?;
        let tip = self.destination_on(Some(&tip), &lock).await?;
        if let Some(line) = &mut *self.line.lock() {
            line.tip.clone_from(&tip);
        }
        Ok(tip)
    }

    /// Looks at the line. While it is being changed, this waits.
    pub(super) async fn look<T>(&self, read: impl Fn(&Line) -> T) -> Result<T> {
        if let Some(line) = &*self.line.lock() {
            return Ok(read(line));
        }
        self.look_while_locked(&self.project.lock().await?, read).await
    }

    pub(super) async fn look_while_locked<T>(
        &self,
        lock: &MergeLock,
        read: impl Fn(&Line) -> T,
    ) -> Result<T> {
        if let Some(line) = &*self.line.lock() {
            return Ok(read(line));
        }
        let line = self.load(lock).await?;
        Ok(read(self.line.lock().insert(line)))
    }

    async fn load(&self, lock: &MergeLock) -> Result<Line> {
        let (git, name) = (self.project.git(), &self.options.name);
        let [base, tip] = ["base", "tip"].map(|kind| own_ref(name, kind));
        for own in [&base, &tip] {
            // A kill may have left git's lock, and nobody else changes these.
            folders::remove(&self.project.repository.common_dir.join(format!("{own}.lock")))?;
        }
        let (base, tip) = match (git.find(&base).await?, git.find(&tip).await?) {
            (Some(base), Some(tip)) if base != tip => (base, tip),
            // Nothing is held, so the line goes on from what the user has made of it since.
            (_, tip) => {
                let start = match (&tip, &self.options.start) {
                    (None, Some(start)) => start.clone(),
                    _ => self.destination_on(tip.as_deref(), lock).await?,
                };
                (start.clone(), start)
            }
        };
        let most = format!("--max-count={}", 2 * self.options.item_count + OTHER_COMMITS);
        let commits = self.item_commits(&[&most, &tip]).await?;
        Ok(Line { base, tip, landed: commits.into_iter().map(|it| (it.index, it.id)).collect() })
    }

    /// The items' commits among those that `range` names for `git rev-list`, oldest first.
    pub(super) async fn item_commits(&self, range: &[&str]) -> Result<Vec<ItemCommit>> {
        let list = [
            "rev-list",
            "--first-parent",
            "--reverse",
            "--no-commit-header",
            "--format=%H %P%n%B%x00",
        ];
        let listed = self.project.git().text(&[&list, range, &["--"]].concat()).await?;
        let start_of_trailer = self.trailer("");
        let parse = |entry: &str| {
            let (ids, message) = entry.trim().split_once('\n')?;
            let (id, parent) = ids.split_once(' ')?;
            // An agent wrote the lines before the last, and could imitate it.
            let index =
                message.lines().next_back()?.strip_prefix(&start_of_trailer)?.parse().ok()?;
            Some(ItemCommit {
                index,
                id: id.into(),
                parent: parent.into(),
                message: message.into(),
            })
        };
        Ok(listed.split('\0').filter_map(parse).collect())
    }

    /// The updates that make the queue's own refs hold the commits from `base` to `tip`.
    pub(super) fn to_hold(&self, base: &str, tip: &str) -> Vec<RefUpdate> {
        let name = &self.options.name;
        vec![RefUpdate::set(own_ref(name, "base"), base), RefUpdate::set(own_ref(name, "tip"), tip)]
    }
}
