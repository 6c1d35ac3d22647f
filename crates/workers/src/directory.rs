//! The names of queues and workers, and who is on a queue.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use posse_core::text::one_line;

use crate::identity::parse_identity;
use crate::messages::Request;
use crate::{Activity, Error, Message, Status, Temporal, VERSION};

const MAX_QUEUE_BYTES: usize = 200;
/// Temporal lists a worker for minutes after it has gone, so each one is asked, for this long.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(2);
const ASKED_AT_ONCE: usize = 64;

/// A worker that has been on a queue lately.
pub struct Listed {
    /// The name that it was started with.
    pub name: String,
    /// The version of its posse.
    pub version: String,
    /// How it stands. A worker of another version cannot be asked.
    pub status: Option<Status>,
}

pub(crate) fn check_queue(queue: &str) -> Result<(), Error> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !queue.is_empty() && queue.len() <= MAX_QUEUE_BYTES && queue.chars().all(is_plain) {
        return Ok(());
    }
    Err(Error(format!(
        "`{}` cannot be a queue's name. Use letters, digits, `-`, `_` and `.`",
        one_line(queue, 80)
    )))
}

/// Workers of several versions can share a queue during an upgrade, as each takes only its own claims.
pub(crate) fn claims_queue(queue: &str) -> String {
    format!("{queue}/{VERSION}")
}

async fn status_of(temporal: &Temporal, identity: &str) -> Option<Status> {
    let activity = Activity {
        id: &crate::random_name(),
        queue: identity,
        kind: "status",
        input: &Message::of(&Request::Status, Vec::new()).ok()?,
        redelivery: STATUS_TIMEOUT,
        deadline: STATUS_TIMEOUT,
    };
    let (status, _) = temporal.request(activity).await.ok()??.into_reply().ok()?;
    Some(status)
}

/// Gives the workers as they answer, and leaves out those of this version that do not.
async fn workers(
    temporal: &Temporal,
    queue: &str,
) -> Result<impl stream::Stream<Item = Listed>, Error> {
    check_queue(queue)?;
    let ask = move |identity: String| async move {
        let (version, name) = parse_identity(&identity)?;
        let status =
            if version == VERSION { Some(status_of(temporal, &identity).await?) } else { None };
        Some(Listed { name, version, status })
    };
    let identities = stream::iter(temporal.pollers(queue).await?);
    Ok(identities.map(ask).buffer_unordered(ASKED_AT_ONCE).filter_map(std::future::ready))
}

/// Lists the workers on `queue`, by name.
///
/// # Errors
///
/// Fails if the name is not valid, or if the server refuses the request.
pub async fn list(temporal: &Temporal, queue: &str) -> Result<Vec<Listed>, Error> {
    let mut all: Vec<_> = workers(temporal, queue).await?.collect().await;
    all.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(all)
}

/// Fails unless a worker on `queue` could take work from this session.
pub(crate) async fn require_worker(temporal: &Temporal, queue: &str) -> Result<(), Error> {
    if find_worker(temporal, queue).await.is_ok() {
        return Ok(());
    }
    // A worker may be starting at this moment, or coming back after a restart of the server.
    tokio::time::sleep(SECOND_LOOK_AFTER).await;
    find_worker(temporal, queue).await
}

async fn find_worker(temporal: &Temporal, queue: &str) -> Result<(), Error> {
    let mut all = std::pin::pin!(workers(temporal, queue).await?);
    let mut other_version = None;
    while let Some(worker) = all.next().await {
        match worker.status {
            Some(status) if !status.is_draining => return Ok(()),
            Some(_) => {}
            None => other_version = Some(worker),
        }
    }
    Err(Error(match other_version {
        Some(Listed { name, version, .. }) => format!(
            "the queue {queue} has no worker of posse {VERSION}: {name} runs {version}. Run the same version on both sides"
        ),
        None => format!(
            "the queue {queue} has no worker. Start one with `posse worker --queue {queue}`"
        ),
    }))
}
