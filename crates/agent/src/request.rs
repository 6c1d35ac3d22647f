//! Gets one reply from the model. Retries are here, so that each attempt reserves its own budget.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use posse_core::{Ending, EventKind, ModelError, ModelErrorKind, Reply, Request, Status};
use tokio::time::{Instant, sleep, sleep_until};

use crate::streaming;
use crate::turn::Task;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A provider that asks for more than this is down for now, and waiting would look like a hang.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Backoff {
    jitter: Mutex<fastrand::Rng>,
    /// When each provider that answered 429 may be asked again.
    paused_until: Mutex<HashMap<String, Instant>>,
}

impl Backoff {
    pub fn new(seed: u64) -> Self {
        Self { jitter: Mutex::new(fastrand::Rng::with_seed(seed)), paused_until: Mutex::default() }
    }

    fn wait_after(&self, attempt: u32) -> Duration {
        let wait = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(LONGEST_WAIT);
        wait.mul_f64(1.0 + self.jitter.lock().unwrap_or_else(PoisonError::into_inner).f64() / 4.0)
    }

    fn pause(&self, provider: &str, until: Instant) {
        let mut pauses = self.paused_until.lock().unwrap_or_else(PoisonError::into_inner);
        let pause = pauses.entry(provider.to_owned()).or_insert(until);
        *pause = until.max(*pause);
    }

    fn paused_until(&self, provider: &str) -> Option<Instant> {
        let pauses = self.paused_until.lock().unwrap_or_else(PoisonError::into_inner);
        pauses.get(provider).copied().filter(|until| *until > Instant::now())
    }
}

impl Task<'_> {
    pub(crate) async fn request(&mut self) -> Result<Reply, Ending> {
        let (model, backoff) = (self.kit.model.clone(), &self.shared.backoff);
        let mut attempt = 0;
        loop {
            attempt += 1;
            self.link.reserve(self.conversation.take_unrecorded()).await?;
            while let Some(until) = backoff.paused_until(model.info().provider()) {
                sleep_until(until).await;
            }
            let (kit, conversation) = (&self.kit, &mut self.conversation);
            let tools = kit.tools.specs();
            let mut request =
                Request::new(&kit.system, tools, &conversation.messages, &mut conversation.memo);
            request.thinking = kit.thinking;
            let stall = self.shared.parts.retry.stall;
            match streaming::attempt(&*model, request, &*self.link, stall).await {
                Ok(mut reply) => {
                    reply.model.clone_from(&model.info().id);
                    return Ok(reply);
                }
                Err(error)
                    if error.kind == ModelErrorKind::Attachment && self.conversation.strip() =>
                {
                    let error = format!("{error}. Going on without earlier images and reasoning");
                    self.link.publish(EventKind::Retrying { attempt, wait_ms: 0, error });
                }
                Err(error) => sleep(self.plan_retry(attempt, error)?).await,
            }
        }
    }

    fn plan_retry(&self, attempt: u32, error: ModelError) -> Result<Duration, Ending> {
        let give_up = |cause: String| Err(Ending::failed(Status::Error, cause));
        if !matches!(error.kind, ModelErrorKind::Transient | ModelErrorKind::RateLimited) {
            return give_up(error.message);
        }
        let backoff = &self.shared.backoff;
        let wait = error.retry_after.unwrap_or_else(|| backoff.wait_after(attempt));
        if wait > LONGEST_ASKED_WAIT {
            return give_up(format!("{error} (it asks for a pause of {} s)", wait.as_secs()));
        }
        if error.kind == ModelErrorKind::RateLimited {
            backoff.pause(self.kit.model.info().provider(), Instant::now() + wait);
        }
        if attempt >= self.shared.parts.retry.attempts {
            return give_up(format!("{error} (gave up after attempt {attempt})"));
        }
        let wait_ms = wait.as_millis() as u64;
        self.link.publish(EventKind::Retrying { attempt, wait_ms, error: error.message });
        Ok(wait)
    }
}
