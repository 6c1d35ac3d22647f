//! Notes for whoever reviews the session: long waits, and the patches of isolated agents.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use posse_core::stored::{Note, Patch};
use posse_core::{Link, WorkspaceError};
use tokio::time::{Instant, timeout};

/// A shorter wait would not show on a timeline, and is not worth two entries.
const LEAST_NOTED_WAIT: Duration = Duration::from_millis(250);

/// Waits for the provider, and notes that if it takes long.
pub(crate) async fn noting_wait<T>(link: &dyn Link, wait: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let mut wait = pin!(wait);
    if let Ok(done) = timeout(LEAST_NOTED_WAIT, &mut wait).await {
        return done;
    }
    link.note(Note::Waiting);
    let done = wait.await;
    link.note(Note::Waited { duration_ms: began.elapsed().as_millis() as u64 });
    done
}

/// Notes all that an isolated agent has changed. If git cannot say, the agent's work is no worse for
/// it, and a review shows its edits alone.
pub(crate) fn note_work(
    link: &dyn Link,
    patch: Result<Patch, WorkspaceError>,
    replaces_last: bool,
) {
    match patch {
        Ok(patch) => link.note(Note::Worked { patch: Arc::new(patch), replaces_last }),
        Err(error) => tracing::warn!(%error, "an agent's patch could not be made"),
    }
}
