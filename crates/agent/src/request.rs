//! Gets one reply from the model. Retries are here, so that each attempt reserves its own budget.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use posse_core::{
    Claim, Ending, EventKind, Grant, Memo, Message, ModelError, ModelErrorKind, ModelInfo, Reply,
    Request, Status, Step, Thinking, Usage, tags,
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::streaming::Chunks;
use crate::turn::Task;
use crate::{prompts, size, streaming};

pub(crate) const FIRST_WAIT: Duration = Duration::from_millis(500);
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A provider that asks for more than this is down for now, and waiting would look like a hang.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(15 * 60);

/// The output limit under a budget, for a model that states none. Every known server takes it.
const USUAL_OUTPUT: u64 = 8192;

/// What a request is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Turn,
    /// A summary of this one message, in at most so many tokens.
    Summary(&'a Message, u64),
}

pub(crate) enum NoReply {
    /// The request does not fit the model's context.
    Overflow(String),
    Ended(Ending),
}

impl<T: Into<Ending>> From<T> for NoReply {
    fn from(ending: T) -> Self {
        Self::Ended(ending.into())
    }
}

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
        wait.mul_f64(1.0 + self.jitter.lock().f64() / 4.0)
    }

    fn pause(&self, provider: &str, until: Instant) {
        let mut pauses = self.paused_until.lock();
        let pause = pauses.entry(provider.to_owned()).or_insert(until);
        *pause = until.max(*pause);
    }

    fn paused_until(&self, provider: &str) -> Option<Instant> {
        let pauses = self.paused_until.lock();
        pauses.get(provider).copied().filter(|until| *until > Instant::now())
    }
}

/// Under a budget, what a reply leaves unknown is charged at the most that it can be. `None` is all
/// that was reserved.
pub(crate) fn charge_for(reply: &Reply, grant: Grant, info: &ModelInfo) -> Option<Usage> {
    let mut usage = reply.usage;
    let Usage { input_tokens, output_tokens, .. } = usage;
    let has_output = !reply.text.is_empty() || !reply.calls.is_empty();
    if grant.reserved.is_some() {
        if reply.usage_is_estimate || input_tokens == 0 || (output_tokens == 0 && has_output) {
            return None;
        }
        let dearest = Claim::new(input_tokens, output_tokens, info.dearest_price(input_tokens));
        usage.cost_usd = usage.cost_usd.or(dearest.usage().cost_usd);
    }
    Some(usage)
}

impl Task<'_> {
    pub(crate) async fn request(&mut self, purpose: Purpose<'_>) -> Result<Reply, NoReply> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let grant = self.reserve(purpose).await?;
            let error = match self.attempt(purpose, grant).await {
                Ok(reply) => return Ok(self.settle(reply, grant)),
                Err(error) => error,
            };
            // Others may be waiting for what was set aside.
            if let Some(reserved) = grant.reserved {
                self.conversation.push(Step::Spent(if error.free {
                    Usage::default()
                } else {
                    reserved
                }));
                self.link.commit(self.conversation.take_unrecorded()).await?;
            }
            match error.kind {
                ModelErrorKind::Overflow => return Err(NoReply::Overflow(error.message)),
                ModelErrorKind::Attachment if self.conversation.strip() => {
                    let error = format!("{error}. Going on without earlier images and reasoning");
                    self.link.publish(EventKind::Retrying { attempt, wait_ms: 0, error });
                }
                _ => sleep(self.plan_retry(attempt, error)?).await,
            }
        }
    }

    async fn reserve(&mut self, purpose: Purpose<'_>) -> Result<Grant, Ending> {
        let info = self.kit.model.info();
        let (input, output) = match purpose {
            Purpose::Turn => (
                self.conversation.gauge.bound()
                    + self.last_words.as_ref().map_or(0, size::of_message),
                info.max_output.unwrap_or(USUAL_OUTPUT),
            ),
            Purpose::Summary(message, limit) => (
                prompts::SUMMARISER.len() as u64 + size::of_message(message) + size::OVERHEAD,
                limit,
            ),
        };
        let claim = Claim::new(input, output, info.dearest_price(input));
        let grant = self.link.reserve(self.conversation.take_unrecorded(), claim).await?;
        while let Some(until) = self.shared.backoff.paused_until(info.provider()) {
            sleep_until(until).await;
        }
        self.was_squeezed =
            grant.reserved.is_some_and(|reserved| reserved.output_tokens < claim.output_tokens);
        // An item that gave up would count as done. One that is cut short is left for a resume.
        let may_wrap_up = matches!(purpose, Purpose::Turn) && self.assignment.spec.item.is_none();
        if grant.is_near_end && may_wrap_up && !self.was_told_of_budget {
            self.was_told_of_budget = true;
            self.conversation.hear(tags::notice(prompts::BUDGET_ENDS), Vec::new());
            self.link.commit(self.conversation.take_unrecorded()).await?;
        }
        Ok(grant)
    }

    async fn attempt(&mut self, purpose: Purpose<'_>, grant: Grant) -> Result<Reply, ModelError> {
        let (kit, conversation, mut no_memo) = (&self.kit, &mut self.conversation, Memo::default());
        let (mut request, lengthened);
        match purpose {
            Purpose::Turn => {
                let (messages, memo) = match &self.last_words {
                    Some(last) => {
                        lengthened =
                            [&conversation.messages[..], std::slice::from_ref(last)].concat();
                        (&lengthened, &mut no_memo)
                    }
                    None => (&conversation.messages, &mut conversation.memo),
                };
                request = Request::new(&self.system, kit.tools.specs(), messages, memo);
                request.thinking = kit.thinking;
            }
            Purpose::Summary(message, limit) => {
                request = Request::new(
                    prompts::SUMMARISER,
                    &[],
                    std::slice::from_ref(message),
                    &mut no_memo,
                );
                request.thinking = kit.thinking.min(Some(Thinking::Low));
                request.max_output = Some(limit);
            }
        }
        request.max_output =
            grant.reserved.map(|reserved| reserved.output_tokens).or(request.max_output);
        let (link, shows_text) = (&self.link, matches!(purpose, Purpose::Turn));
        let (context, chunks) = (&self.context, Chunks::default());
        let tell = |event| {
            match &event {
                EventKind::Text { .. } if !shows_text => return,
                EventKind::Text { text } if !kit.hooks.is_empty() => chunks.add(text),
                _ => {}
            }
            link.publish(event);
        };
        let attempt =
            streaming::attempt(&*kit.model, request, &tell, self.shared.parts.retry.stall);
        if kit.hooks.is_empty() {
            return attempt.await;
        }
        let streamed = attempt.inspect(|_| chunks.close());
        let heard = async {
            while let Some(chunk) = chunks.next().await {
                for hooks in kit.hooks.iter() {
                    hooks.after_chunk(context, &chunk).await;
                }
            }
        };
        tokio::join!(streamed, heard).0
    }

    fn settle(&mut self, mut reply: Reply, grant: Grant) -> Reply {
        let info = self.kit.model.info();
        reply.model.clone_from(&info.id);
        reply.usage = charge_for(&reply, grant, info).unwrap_or_else(|| {
            self.conversation.push(Step::Spent(grant.reserved.unwrap_or_default()));
            Usage::default()
        });
        reply
    }

    fn plan_retry(&self, attempt: u32, error: ModelError) -> Result<Duration, Ending> {
        let give_up = |cause: String| Err(Ending::outage(cause));
        match error.kind {
            ModelErrorKind::Transient | ModelErrorKind::RateLimited => {}
            ModelErrorKind::Access => return give_up(error.message),
            _ => return Err(Ending::failed(Status::Error, error.message)),
        }
        let backoff = &self.shared.backoff;
        let wait = error.retry_after.unwrap_or_else(|| backoff.wait_after(attempt));
        if wait > LONGEST_ASKED_WAIT {
            return give_up(format!(
                "{error} (it asks for a pause of {} s, and posse waits 900 at most)",
                wait.as_secs()
            ));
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
