//! Choosing which of a sandbox's pools of watchdogs gets a command.
//!
//! Each pool has one keeper, with the rules on files as they were when that keeper was forked.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, LazyLock, Weak};

use regex::bytes::Regex;

use super::{Keeper, Rules, system};
use crate::connection::Source;
use crate::pool::Pool;

/// Matches a command that looks into other processes, for example to find the one that has a port.
static INSPECTS_PROCESSES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(lsof|fuser|ss|netstat)\b|/proc/").expect("the pattern is valid")
});

#[derive(Default)]
pub(super) struct Watchdogs {
    /// The pool with the newest rules, and the state of the files when those rules were made.
    current: Option<(Arc<Pool>, system::Fingerprint)>,
    /// Every pool, oldest first. Each command holds its pool until all that it started is gone.
    all: Vec<Weak<Pool>>,
}

impl Watchdogs {
    /// Returns the pool for the command `line`. If a new pool is needed, its keeper is forked from
    /// `keeper` and confined by `rules`.
    pub async fn pool_for(
        &mut self,
        line: &[u8],
        terminal: Option<&OwnedFd>,
        keeper: &Keeper,
        rules: &Rules,
    ) -> io::Result<Arc<Pool>> {
        if terminal.is_some() {
            // The rules must name the terminal, or `/dev/stdout` could not be opened.
            return self.add(keeper, rules, terminal).await;
        }
        // Landlock lets a process look into another only if both have the very same rules.
        if let Some(busy) = self.newest_busy_pool()
            && INSPECTS_PROCESSES.is_match(line)
        {
            return Ok(busy);
        }
        let fingerprint = system::fingerprint(rules);
        if let Some((pool, old)) = &self.current
            && *old == fingerprint
        {
            return Ok(pool.clone());
        }
        let pool = self.add(keeper, rules, None).await?;
        self.current = Some((pool.clone(), fingerprint));
        Ok(pool)
    }

    fn newest_busy_pool(&self) -> Option<Arc<Pool>> {
        let current = self.current.as_ref().map(|(pool, _)| Arc::as_ptr(pool));
        // Each command holds one reference to its pool, and `self.current` holds one more.
        let has_commands =
            |pool: &&Weak<Pool>| pool.strong_count() > usize::from(current == Some(pool.as_ptr()));
        self.all.iter().rfind(has_commands)?.upgrade()
    }

    async fn add(
        &mut self,
        keeper: &Keeper,
        rules: &Rules,
        terminal: Option<&OwnedFd>,
    ) -> io::Result<Arc<Pool>> {
        let keeper = keeper.fork_restricted(rules.clone(), terminal.map(AsFd::as_fd)).await?;
        let pool = Pool::new(Source::Sandbox(keeper));
        self.all.retain(|pool| pool.strong_count() > 0);
        self.all.push(Arc::downgrade(&pool));
        Ok(pool)
    }
}
