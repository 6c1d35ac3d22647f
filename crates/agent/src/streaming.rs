//! Watches one attempt at a request: hands its text to hosts in batches, and notices a stall.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{EventKind, ModelError, ModelErrorKind, Progress, RateLimits, Reply, Request};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use crate::head_start::Lead;
use crate::traffic::Pass;

/// About 30 batches a second: as smooth as a screen shows, and far cheaper than one a piece.
const BATCH: Duration = Duration::from_millis(33);

/// Who hears of an attempt while it lasts.
pub(crate) struct Listeners<'a> {
    pub tell: &'a (dyn Fn(EventKind) + Sync),
    pub pass: &'a Pass<'a>,
    pub lead: &'a Lead,
}

struct Watcher<'a> {
    listeners: Listeners<'a>,
    seen: Mutex<Seen>,
    text_waits: Notify,
}

struct Seen {
    unpublished: String,
    last_sign_of_life: Instant,
    has_begun: bool,
}

pub(crate) async fn attempt(
    request: Request<'_>,
    listeners: Listeners<'_>,
    stall: Duration,
) -> Result<Reply, ModelError> {
    let model = &listeners.pass.model;
    let seen =
        Seen { unpublished: String::new(), last_sign_of_life: Instant::now(), has_begun: false };
    let watcher = Watcher { listeners, seen: Mutex::new(seen), text_waits: Notify::new() };
    tokio::select! {
        biased;
        reply = model.respond(request, &watcher) => reply.inspect(|_| watcher.publish()),
        () = watcher.publish_batches() => unreachable!("it loops for ever"),
        () = watcher.stalled(stall) => {
            let (model, seconds) = (&model.info().id, stall.as_secs_f64());
            let message = format!("{model} stalled: it sent nothing for {seconds} s");
            Err(ModelError::new(ModelErrorKind::Transient, message))
        }
    }
}

impl Watcher<'_> {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }

    fn publish(&self) {
        let text = std::mem::take(&mut self.seen().unpublished);
        if !text.is_empty() {
            (self.listeners.tell)(EventKind::Text { text });
        }
    }

    async fn publish_batches(&self) {
        loop {
            self.text_waits.notified().await;
            sleep(BATCH).await;
            self.publish();
        }
    }

    async fn stalled(&self, stall: Duration) {
        loop {
            let deadline = self.seen().last_sign_of_life + stall;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

impl Progress for Watcher<'_> {
    fn text(&self, piece: &str) {
        self.alive();
        let mut seen = self.seen();
        if seen.unpublished.is_empty() {
            self.text_waits.notify_one();
        }
        seen.unpublished.push_str(piece);
    }

    fn alive(&self) {
        let mut seen = self.seen();
        seen.last_sign_of_life = Instant::now();
        if !std::mem::replace(&mut seen.has_begun, true) {
            self.listeners.pass.accepted();
            self.listeners.lead.release();
        }
    }

    fn rate_limits(&self, limits: RateLimits) {
        self.listeners.pass.reported(limits);
    }

    fn warn(&self, message: &str) {
        (self.listeners.tell)(EventKind::Warning { message: message.to_owned() });
    }
}

/// Text on its way to hooks, which the stream never waits for.
#[derive(Default)]
pub(crate) struct Chunks {
    /// With whether no more will come.
    unheard: Mutex<(String, bool)>,
    changed: Notify,
}

impl Chunks {
    fn change<T>(&self, change: impl FnOnce(&mut (String, bool)) -> T) -> T {
        change(&mut self.unheard.lock())
    }

    pub fn add(&self, text: &str) {
        self.change(|(unheard, _)| unheard.push_str(text));
        self.changed.notify_one();
    }

    pub fn close(&self) {
        self.change(|(_, is_closed)| *is_closed = true);
        self.changed.notify_one();
    }

    pub async fn next(&self) -> Option<String> {
        loop {
            match self.change(|(unheard, is_closed)| (std::mem::take(unheard), *is_closed)) {
                (chunk, _) if !chunk.is_empty() => return Some(chunk),
                (_, true) => return None,
                _ => self.changed.notified().await,
            }
        }
    }
}
