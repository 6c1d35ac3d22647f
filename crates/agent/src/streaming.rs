//! Watches one attempt at a request: hands its text and reasoning to hosts in batches, and
//! notices a stall.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{EventKind, ModelError, ModelErrorKind, Progress, RateLimits, Reply, Request};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use crate::head_start::HeadStartGuard;
use crate::traffic::SendPermit;

/// Text is published about 30 times a second. That looks smooth on a screen, and costs far less
/// than an event for each piece.
const BATCH_INTERVAL: Duration = Duration::from_millis(33);

/// Everything that is notified while an attempt streams.
pub(crate) struct Listeners<'a> {
    pub publish: &'a (dyn Fn(EventKind) + Sync),
    pub permit: &'a SendPermit<'a>,
    pub head_start: &'a HeadStartGuard,
}

/// Receives the model's progress reports during one attempt.
struct Watcher<'a> {
    listeners: Listeners<'a>,
    state: Mutex<StreamState>,
    has_new_text: Notify,
}

struct StreamState {
    /// The next batch. Neighbouring pieces of one kind are joined, and the order is kept.
    unpublished: Vec<EventKind>,
    last_sign_of_life: Instant,
    has_begun: bool,
}

#[derive(Clone, Copy)]
enum PieceKind {
    Text,
    Reasoning,
}

/// Sends `request` once. The attempt fails if the model sends nothing for the duration `stall`.
pub(crate) async fn attempt(
    request: Request<'_>,
    listeners: Listeners<'_>,
    stall: Duration,
) -> Result<Reply, ModelError> {
    let model = &listeners.permit.model;
    let state = StreamState {
        unpublished: Vec::new(),
        last_sign_of_life: Instant::now(),
        has_begun: false,
    };
    let watcher = Watcher { listeners, state: Mutex::new(state), has_new_text: Notify::new() };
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
    fn state(&self) -> MutexGuard<'_, StreamState> {
        self.state.lock()
    }

    fn publish(&self) {
        let batch = std::mem::take(&mut self.state().unpublished);
        for event in batch {
            (self.listeners.publish)(event);
        }
    }

    fn add(&self, kind: PieceKind, piece: &str) {
        self.alive();
        if piece.is_empty() {
            return;
        }
        let batch = &mut self.state().unpublished;
        if batch.is_empty() {
            self.has_new_text.notify_one();
        }
        match (kind, batch.last_mut()) {
            (PieceKind::Text, Some(EventKind::Text { text }))
            | (PieceKind::Reasoning, Some(EventKind::Reasoning { text })) => text.push_str(piece),
            (PieceKind::Text, _) => batch.push(EventKind::Text { text: piece.to_owned() }),
            (PieceKind::Reasoning, _) => {
                batch.push(EventKind::Reasoning { text: piece.to_owned() })
            }
        }
    }

    async fn publish_batches(&self) {
        loop {
            self.has_new_text.notified().await;
            sleep(BATCH_INTERVAL).await;
            self.publish();
        }
    }

    async fn stalled(&self, stall: Duration) {
        loop {
            let deadline = self.state().last_sign_of_life + stall;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

impl Progress for Watcher<'_> {
    fn text(&self, piece: &str) {
        self.add(PieceKind::Text, piece);
    }

    fn reasoning(&self, piece: &str) {
        self.add(PieceKind::Reasoning, piece);
    }

    fn alive(&self) {
        let mut state = self.state();
        state.last_sign_of_life = Instant::now();
        if !state.has_begun {
            state.has_begun = true;
            self.listeners.permit.accepted();
            self.listeners.head_start.release();
        }
    }

    fn rate_limits(&self, limits: RateLimits) {
        self.listeners.permit.reported(limits);
    }

    fn warn(&self, message: &str) {
        (self.listeners.publish)(EventKind::Warning { message: message.to_owned() });
    }
}

/// Buffers streamed text for hooks, so that the stream never waits for a hook.
#[derive(Default)]
pub(crate) struct Chunks {
    buffer: Mutex<ChunkBuffer>,
    changed: Notify,
}

#[derive(Default)]
struct ChunkBuffer {
    unread: String,
    /// Whether the stream has ended.
    is_closed: bool,
}

impl Chunks {
    pub fn add(&self, text: &str) {
        self.buffer.lock().unread.push_str(text);
        self.changed.notify_one();
    }

    pub fn close(&self) {
        self.buffer.lock().is_closed = true;
        self.changed.notify_one();
    }

    /// Waits for text, and returns all that is unread. Returns `None` at the end of the stream.
    pub async fn next(&self) -> Option<String> {
        loop {
            {
                let mut buffer = self.buffer.lock();
                if !buffer.unread.is_empty() {
                    return Some(std::mem::take(&mut buffer.unread));
                }
                if buffer.is_closed {
                    return None;
                }
            }
            self.changed.notified().await;
        }
    }
}
