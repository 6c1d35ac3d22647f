//! What the user is told about checkpoints.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use posse_core::text::one_line;

/// One notice names at most this many paths.
const MAX_NAMED: usize = 5;
const MAX_CHARS: usize = 500;

/// Collects notices until they are taken, and lets each through only once.
#[derive(Default)]
pub(super) struct Notices(Mutex<Collected>);

#[derive(Default)]
struct Collected {
    waiting: Vec<String>,
    seen: HashSet<String>,
    /// The paths that the next notice names, each with its reason.
    left_out: Vec<String>,
    seen_paths: HashSet<PathBuf>,
}

impl Notices {
    pub fn add(&self, notice: String) {
        let mut collected = self.0.lock();
        if collected.seen.insert(notice.clone()) {
            collected.waiting.push(notice);
        }
    }

    pub fn add_failure(&self, error: &dyn Display) {
        tracing::warn!(%error, "a checkpoint failed");
        let cause = one_line(&error.to_string(), MAX_CHARS);
        self.add(format!("A checkpoint failed, so undo may miss some changes: {cause}"));
    }

    /// Notes that undo does not cover `path`, which starts at the workspace.
    pub fn add_left_out(&self, path: &Path, reason: &str) {
        let mut collected = self.0.lock();
        if collected.seen_paths.insert(path.to_owned()) {
            let name = one_line(&path.to_string_lossy(), MAX_CHARS);
            collected.left_out.push(format!("{name} ({reason})"));
        }
    }

    pub fn take(&self) -> Vec<String> {
        let mut collected = self.0.lock();
        let mut notices = std::mem::take(&mut collected.waiting);
        let mut left_out = std::mem::take(&mut collected.left_out);
        if left_out.len() > MAX_NAMED {
            let rest = left_out.split_off(MAX_NAMED);
            left_out.push(format!("and {} more", rest.len()));
        }
        if !left_out.is_empty() {
            notices.push(format!("Undo does not cover {}.", left_out.join(", ")));
        }
        notices
    }
}
