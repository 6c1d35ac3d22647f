//! The commits that a session sends to a worker before any work.

use super::replica::{MAX_PACK_BYTES, require_ids};
use crate::{Replica, Result, failed};

/// Objects that take more than this on disk are not packed to see whether they fit, as that takes
/// minutes and gigabytes of memory.
const MAX_STORED_BYTES: usize = 4 * MAX_PACK_BYTES;

impl Replica {
    /// Like [`Replica::pack_objects`], for what may be the project's whole history.
    ///
    /// # Errors
    ///
    /// Fails if the history is too large to send, or if git fails.
    pub async fn pack_history(&self, wanted: Vec<String>, known: &[String]) -> Result<Vec<u8>> {
        require_ids(known)?;
        let lacking = known.iter().map(|id| format!("^{id}"));
        let input: String = wanted.iter().cloned().chain(lacking).map(|id| id + "\n").collect();
        let measuring = ["rev-list", "--objects", "--disk-usage", "--stdin"];
        let git = self.worktree.project.git();
        let output = git.run_with_input(&measuring, input.as_bytes()).await?;
        let bytes: usize = String::from_utf8_lossy(&output).trim().parse().map_err(failed)?;
        if bytes > MAX_STORED_BYTES {
            return Err(failed(format!(
                "the commits to send take {} MiB, which is over {} MiB",
                bytes >> 20,
                MAX_PACK_BYTES >> 20
            )));
        }
        self.pack_objects(wanted, known).await
    }
}
