//! How one request waits in its queue, and what follows each of its attempts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use posse_core::{
    EventKind, Model, ModelError, ModelErrorKind, ModelSwitch, ProviderWait, RateLimits, Retry,
};
use posse_scheduler::{Outage, Ticket};
use tokio::time::timeout_at;

use super::Traffic;
use super::endpoint::Diagnosis;
use super::router::{Admission, GiveUp, QueueKind, QueueUpdate, RouteDecision, WaitNotice};

/// The longest pause that a request takes by itself after a lone refusal. The pacer holds the whole
/// queue for the rest of a longer wait.
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(1);
/// Rate limits are counted by the minute, so a refused request is retried for at least this long,
/// however short the configured wait is.
const LIMIT_PERIOD: Duration = Duration::from_secs(60);

type Publish<'a> = &'a (dyn Fn(EventKind) + Sync);

/// Which requests a failure is known to affect.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FailureScope {
    /// This request keeps failing in the same way while the model serves others.
    ThisRequest,
    /// Other requests may fail too.
    Unknown,
}

/// A request, from its first attempt to its last.
pub(crate) struct PacedRequest<'a> {
    traffic: &'a Traffic,
    publish: Publish<'a>,
    /// The model that the request wants, and then the fallbacks.
    models: Vec<Arc<dyn Model>>,
    queue: usize,
    id: u64,
    priority: Priority,
    created_at: Duration,
    /// The failures that no outage or rate limit explains.
    own_failures: u32,
    refusals: u32,
    /// The message of the first failure, and how many attempts the model had been sent by then.
    first_failure: Option<(String, u64)>,
    switches: Vec<ModelSwitch>,
}

/// Permission to send one attempt. Dropping it counts as neither a success nor a failure of the
/// model.
pub(crate) struct SendPermit<'a> {
    traffic: &'a Traffic,
    pub model: Arc<dyn Model>,
    queue: usize,
    route_index: usize,
    ticket: Ticket,
    /// The model's count of failures when the permit was given.
    failure_count: u64,
    has_begun: AtomicBool,
    /// Whether the router has yet to be told that the attempt has ended.
    is_open: bool,
}

/// What follows a failed attempt.
pub(crate) enum RetryDecision {
    /// The provider only asks for a slower pace. The request pauses this long, and queues again.
    SlowDown(Duration),
    /// The request pauses for `pause` and queues again. Its whole wait will be about `expected`.
    Retry { pause: Duration, expected: Duration },
    /// The model or its provider keeps failing, so the request is not tried again.
    GiveUp(GiveUp),
    /// The fault lies with the request.
    Fail,
}

/// While this guard lives, an urgent request is waiting, and the first in the queue must let it go
/// first.
struct UrgentGuard<'a> {
    traffic: &'a Traffic,
    queue: usize,
}

impl Drop for UrgentGuard<'_> {
    fn drop(&mut self) {
        self.traffic.change(|router, _| router.queue(self.queue).urgent -= 1);
    }
}

/// Decides a request's position in its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Normal,
    /// The request goes before all normal ones.
    Urgent,
}

impl<'a> PacedRequest<'a> {
    /// Registers a request to `model`, which may go to a fallback while `model` is down.
    pub fn new(
        traffic: &'a Traffic,
        model: Arc<dyn Model>,
        priority: Priority,
        publish: Publish<'a>,
    ) -> Self {
        let others = traffic.fallbacks.iter().filter(|other| other.info().id != model.info().id);
        let models: Vec<_> = [&model].into_iter().chain(others).cloned().collect();
        Self::register(traffic, models, priority, QueueKind::Turns, publish)
    }

    /// Registers an aside. Asides have their own queue with no fallbacks, because nobody would
    /// announce their waits or record their switches.
    pub fn aside(traffic: &'a Traffic, model: Arc<dyn Model>, publish: Publish<'a>) -> Self {
        Self::register(traffic, vec![model], Priority::Normal, QueueKind::Asides, publish)
    }

    fn register(
        traffic: &'a Traffic,
        models: Vec<Arc<dyn Model>>,
        priority: Priority,
        kind: QueueKind,
        publish: Publish<'a>,
    ) -> Self {
        let created_at = traffic.now();
        let (queue, id) = traffic.router.lock().register(created_at, &models, kind);
        Self {
            traffic,
            publish,
            models,
            queue,
            id,
            priority,
            created_at,
            own_failures: 0,
            refusals: 0,
            first_failure: None,
            switches: Vec::new(),
        }
    }

    /// Waits until an attempt of about so many input `tokens` may be sent.
    pub async fn admit(&mut self, tokens: u64) -> Result<SendPermit<'a>, GiveUp> {
        let traffic = self.traffic;
        // One of these guards is held until the request leaves the queue.
        let _urgent_guard;
        let _front_guard;
        if self.priority == Priority::Urgent {
            traffic.router.lock().queue(self.queue).urgent += 1;
            _urgent_guard = UrgentGuard { traffic, queue: self.queue };
        } else {
            let front_lock = traffic.router.lock().queue(self.queue).front_lock.clone();
            _front_guard = front_lock.lock_owned().await;
        }
        loop {
            let changed = pin!(traffic.changed.notified());
            let wake = match self.ask(tokens) {
                RouteDecision::Go(admission) => return Ok(self.make_permit(admission)),
                RouteDecision::GiveUp(give_up) => {
                    traffic.changed.notify_waiters();
                    return Err(give_up);
                }
                RouteDecision::Wait(wake, wait_notice) => {
                    if let Some(wait_notice) = wait_notice {
                        self.announce(wait_notice);
                    }
                    wake.and_then(|wake| traffic.start().checked_add(wake))
                }
            };
            match wake {
                Some(wake) => {
                    // Either a change or the timeout is a reason to ask again.
                    let _ = timeout_at(wake, changed).await;
                }
                None => changed.await,
            }
        }
    }

    fn ask(&self, tokens: u64) -> RouteDecision {
        let mut router = self.traffic.router.lock();
        if let Some(give_up) = router.given_up(self.queue, self.id) {
            return RouteDecision::GiveUp(give_up);
        }
        if self.priority == Priority::Normal && router.queue(self.queue).urgent > 0 {
            return RouteDecision::Wait(None, None);
        }
        router.decide(self.traffic.now(), self.queue, self.id, tokens)
    }

    fn make_permit(
        &mut self,
        Admission { route_index, ticket, failure_count, update }: Admission,
    ) -> SendPermit<'a> {
        self.report_update(update);
        SendPermit {
            traffic: self.traffic,
            model: self.models[route_index].clone(),
            queue: self.queue,
            route_index,
            ticket,
            failure_count,
            has_begun: false.into(),
            is_open: true,
        }
    }

    fn announce(&self, WaitNotice { model, cause, until, deadline }: WaitNotice) {
        let now = self.traffic.now();
        let now_ms = self.traffic.clock.now_ms();
        let from_now =
            |at: Duration| u64::try_from(at.saturating_sub(now).as_millis()).unwrap_or(u64::MAX);
        let mut wait = ProviderWait::default();
        wait.model = model;
        wait.error = cause;
        wait.wait_ms = from_now(until);
        wait.until_ms = now_ms.saturating_add(wait.wait_ms);
        wait.deadline_ms = deadline.map(|deadline| now_ms.saturating_add(from_now(deadline)));
        (self.publish)(EventKind::ProviderWaiting(wait));
    }

    fn report_update(&mut self, QueueUpdate { switch, serving }: QueueUpdate) {
        if let Some(switch) = switch {
            self.switches.push(switch);
        }
        if let Some(model) = serving {
            (self.publish)(EventKind::ProviderServing { model });
        }
    }

    /// The changes of model that this request was the first to meet.
    pub fn take_switches(&mut self) -> Vec<ModelSwitch> {
        std::mem::take(&mut self.switches)
    }

    pub fn succeeded(&mut self, mut permit: SendPermit<'_>) {
        permit.is_open = false;
        let update = self
            .traffic
            .change(|router, _| router.succeeded(self.queue, permit.route_index, permit.ticket));
        self.report_update(update);
    }

    /// Records a failed attempt, and decides what the request does next.
    pub fn failed(&mut self, mut permit: SendPermit<'_>, error: &ModelError) -> RetryDecision {
        let traffic = self.traffic;
        let retry = &traffic.retry;
        let queue = self.queue;
        let route_index = permit.route_index;
        // A provider that sent nothing may still bill, but it is as likely to be down.
        let mut error = error.clone();
        error.before_output |= !*permit.has_begun.get_mut();
        let error = &error;
        let mut router = traffic.router.lock();
        let given_up = router.given_up(queue, self.id);
        let has_served = router.endpoint(queue, route_index).last_served > 0;
        drop(router);
        let is_bad_fallback = match error.kind {
            ModelErrorKind::Transient
            | ModelErrorKind::Unreachable
            | ModelErrorKind::RateLimited
            | ModelErrorKind::Quota => false,
            // A misconfigured fallback must not end the wait for the model before it.
            ModelErrorKind::Access if route_index > 0 => true,
            ModelErrorKind::Rejected if route_index > 0 && !has_served => true,
            ModelErrorKind::Access => {
                let cause = error.message.clone();
                return RetryDecision::GiveUp(GiveUp {
                    cause,
                    affects_all_requests: true,
                    has_waited: false,
                });
            }
            _ => return RetryDecision::Fail,
        };
        if let Some(give_up) = given_up {
            return RetryDecision::GiveUp(give_up);
        }
        permit.is_open = false;
        let (was_down, diagnosis, affects_all_requests, scope) = traffic.change(|router, now| {
            let endpoint = router.endpoint(queue, route_index);
            let was_down = endpoint.is_down();
            let diagnosis = endpoint.failed(now, self.id, permit.ticket, error, retry);
            let (first_message, sent_then) = self
                .first_failure
                .get_or_insert_with(|| (error.message.clone(), endpoint.pacer.sent()));
            let fails_alone =
                *first_message == error.message && endpoint.has_served_others_since(*sent_then);
            let scope = if fails_alone { FailureScope::ThisRequest } else { FailureScope::Unknown };
            (was_down, diagnosis, endpoint.fails_all(), scope)
        });
        if is_bad_fallback && !was_down {
            (self.publish)(EventKind::Warning {
                message: format!("a fallback does not work: {error}"),
            });
        }
        if let Some(give_up) = traffic.change(|router, now| router.give_up_on(now, queue, self.id))
        {
            return RetryDecision::GiveUp(give_up);
        }
        let next = self.plan(diagnosis, error, scope);
        next.unwrap_or_else(|attempts| {
            let cause = format!("{error} (gave up after attempt {attempts})");
            RetryDecision::GiveUp(GiveUp { cause, affects_all_requests, has_waited: false })
        })
    }

    /// Chooses the pause before the next attempt. If the request has had enough attempts, the error
    /// holds their number.
    fn plan(
        &mut self,
        diagnosis: Diagnosis,
        error: &ModelError,
        scope: FailureScope,
    ) -> Result<RetryDecision, u32> {
        let traffic = self.traffic;
        let retry = &traffic.retry;
        let pause_after = |attempts| error.retry_after.unwrap_or_else(|| traffic.backoff(attempts));
        match diagnosis {
            Diagnosis::BackPressure => {
                self.refusals += 1;
                // A request that is too large for a limit is refused however slow the pace is.
                let is_hopeless = self.refusals >= retry.attempts.max(Retry::default().attempts)
                    && traffic.now() > self.created_at.saturating_add(retry.wait.max(LIMIT_PERIOD));
                if is_hopeless {
                    Err(self.refusals)
                } else {
                    Ok(RetryDecision::SlowDown(pause_after(self.refusals)))
                }
            }
            Diagnosis::Refusal => {
                let expected = pause_after(1);
                Ok(RetryDecision::Retry { pause: expected.min(LONGEST_OWN_WAIT), expected })
            }
            Diagnosis::TransientFailure => {
                self.count_own_failure()?;
                let pause = pause_after(self.own_failures);
                Ok(RetryDecision::Retry { pause, expected: pause })
            }
            Diagnosis::Down(_) if self.models.len() > 1 => {
                Ok(RetryDecision::Retry { pause: Duration::ZERO, expected: Duration::ZERO })
            }
            Diagnosis::Down(expected) => {
                if scope == FailureScope::ThisRequest
                    || Outage::is_cut_reply(error)
                    || retry.attempts_bind()
                {
                    self.count_own_failure()?;
                }
                Ok(RetryDecision::Retry { pause: Duration::ZERO, expected })
            }
        }
    }

    fn count_own_failure(&mut self) -> Result<(), u32> {
        self.own_failures += 1;
        if self.own_failures < self.traffic.retry.attempts {
            Ok(())
        } else {
            Err(self.own_failures)
        }
    }
}

impl Drop for PacedRequest<'_> {
    fn drop(&mut self) {
        self.traffic.router.lock().queue(self.queue).request_count -= 1;
    }
}

impl SendPermit<'_> {
    /// Tells the pacer that the reply has begun.
    pub fn accepted(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
        self.traffic.change(|router, _| {
            router.endpoint(self.queue, self.route_index).pacer.accepted(self.ticket)
        });
    }

    pub fn reported(&self, limits: RateLimits) {
        self.traffic.change(|router, _| {
            router.endpoint(self.queue, self.route_index).pacer.reported(self.ticket, limits);
        });
    }

    /// Whether the model has refused or failed a request since this permit was given.
    pub fn is_stale(&self) -> bool {
        self.traffic.router.lock().endpoint(self.queue, self.route_index).failure_count
            > self.failure_count
    }
}

impl Drop for SendPermit<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.traffic.change(|router, _| {
                router.endpoint(self.queue, self.route_index).ended(self.ticket)
            });
        }
    }
}
