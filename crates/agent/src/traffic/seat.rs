//! One request's way through the line, and what follows each of its attempts.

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
use super::endpoint::Finding;
use super::switchboard::{Admission, GiveUp, Hold, News, Verdict};

/// After a lone refusal the pacer holds the whole line, and so sees to the rest of a longer wait.
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(1);
/// Rate limits are counted by the minute, so a request gets that long to fit, whatever the wait.
const LIMIT_PERIOD: Duration = Duration::from_secs(60);

type Tell<'a> = &'a (dyn Fn(EventKind) + Sync);

/// A request, from its first attempt to its last.
pub(crate) struct Seat<'a> {
    traffic: &'a Traffic,
    tell: Tell<'a>,
    /// The model that it wants, and then the fallbacks.
    models: Vec<Arc<dyn Model>>,
    line: usize,
    number: u64,
    is_urgent: bool,
    taken_at: Duration,
    /// The failures that no outage or rate limit explains.
    own_failures: u32,
    refusals: u32,
    /// Its first failure, and how many requests the model had been sent by then.
    first_failure: Option<(String, u64)>,
    switches: Vec<ModelSwitch>,
}

/// Leave for one attempt. Dropping it says nothing of the model.
pub(crate) struct Pass<'a> {
    traffic: &'a Traffic,
    pub model: Arc<dyn Model>,
    line: usize,
    place: usize,
    ticket: Ticket,
    setbacks: u64,
    has_begun: AtomicBool,
    is_open: bool,
}

/// What follows a failed attempt.
pub(crate) enum Next {
    /// The provider only asks for a slower pace. The request waits so long, and joins the line.
    Yield(Duration),
    /// The request waits for `pause` and joins the line, where it is `expected` to wait until then.
    Retry {
        pause: Duration,
        expected: Duration,
    },
    GiveUp(GiveUp),
    /// The fault lies with the request.
    Fail,
}

/// Keeps the first in line waiting for as long as it lives.
struct Precedence<'a>(&'a Traffic, usize);

impl Drop for Precedence<'_> {
    fn drop(&mut self) {
        self.0.change(|board, _| board.line(self.1).urgent -= 1);
    }
}

impl<'a> Seat<'a> {
    /// A seat for a request to `model`. An urgent one goes before all that are not.
    pub fn new(
        traffic: &'a Traffic,
        model: Arc<dyn Model>,
        is_urgent: bool,
        tell: Tell<'a>,
    ) -> Self {
        let others = traffic.fallbacks.iter().filter(|other| other.info().id != model.info().id);
        let models: Vec<_> = [&model].into_iter().chain(others).cloned().collect();
        Self::among(traffic, models, is_urgent, false, tell)
    }

    /// A seat for a request that is no turn. It has a line of its own with no fallbacks, since
    /// nobody would hear of its waits or record its switches.
    pub fn aside(traffic: &'a Traffic, model: Arc<dyn Model>, tell: Tell<'a>) -> Self {
        Self::among(traffic, vec![model], false, true, tell)
    }

    fn among(
        traffic: &'a Traffic,
        models: Vec<Arc<dyn Model>>,
        is_urgent: bool,
        is_aside: bool,
        tell: Tell<'a>,
    ) -> Self {
        let taken_at = traffic.now();
        let (line, number) = traffic.switchboard.lock().take_seat(taken_at, &models, is_aside);
        Self {
            traffic,
            tell,
            models,
            line,
            number,
            is_urgent,
            taken_at,
            own_failures: 0,
            refusals: 0,
            first_failure: None,
            switches: Vec::new(),
        }
    }

    /// Waits until an attempt of about so many input `tokens` may be sent.
    pub async fn admit(&mut self, tokens: u64) -> Result<Pass<'a>, GiveUp> {
        let traffic = self.traffic;
        let (_precedence, _first_place);
        if self.is_urgent {
            traffic.switchboard.lock().line(self.line).urgent += 1;
            _precedence = Precedence(traffic, self.line);
        } else {
            let turnstile = traffic.switchboard.lock().line(self.line).turnstile.clone();
            _first_place = turnstile.lock_owned().await;
        }
        loop {
            let changed = pin!(traffic.changed.notified());
            let wake = match self.ask(tokens) {
                Verdict::Go(admission) => return Ok(self.pass(admission)),
                Verdict::GiveUp(give_up) => {
                    traffic.changed.notify_waiters();
                    return Err(give_up);
                }
                Verdict::Wait(wake, hold) => {
                    hold.into_iter().for_each(|hold| self.announce(hold));
                    wake.and_then(|wake| traffic.start().checked_add(wake))
                }
            };
            match wake {
                Some(wake) => _ = timeout_at(wake, changed).await,
                None => changed.await,
            }
        }
    }

    fn ask(&self, tokens: u64) -> Verdict {
        let mut board = self.traffic.switchboard.lock();
        if let Some(give_up) = board.given_up(self.line, self.number) {
            return Verdict::GiveUp(give_up);
        }
        if !self.is_urgent && board.line(self.line).urgent > 0 {
            return Verdict::Wait(None, None);
        }
        board.decide(self.traffic.now(), self.line, self.number, tokens)
    }

    fn pass(&mut self, Admission { place, ticket, setbacks, news }: Admission) -> Pass<'a> {
        self.pass_on(news);
        let (traffic, model) = (self.traffic, self.models[place].clone());
        Pass {
            traffic,
            model,
            line: self.line,
            place,
            ticket,
            setbacks,
            has_begun: false.into(),
            is_open: true,
        }
    }

    fn announce(&self, Hold { model, cause, until, deadline }: Hold) {
        let (now, now_ms) = (self.traffic.now(), self.traffic.clock.now_ms());
        let from_now =
            |at: Duration| u64::try_from(at.saturating_sub(now).as_millis()).unwrap_or(u64::MAX);
        let mut wait = ProviderWait::default();
        (wait.model, wait.error) = (model, cause);
        wait.wait_ms = from_now(until);
        wait.until_ms = now_ms.saturating_add(wait.wait_ms);
        wait.deadline_ms = deadline.map(|deadline| now_ms.saturating_add(from_now(deadline)));
        (self.tell)(EventKind::ProviderWaiting(wait));
    }

    fn pass_on(&mut self, News { switch, serving }: News) {
        self.switches.extend(switch);
        if let Some(model) = serving {
            (self.tell)(EventKind::ProviderServing { model });
        }
    }

    /// The changes of model that this request was the first to meet.
    pub fn take_switches(&mut self) -> Vec<ModelSwitch> {
        std::mem::take(&mut self.switches)
    }

    pub fn succeeded(&mut self, mut pass: Pass<'_>) {
        pass.is_open = false;
        let news =
            self.traffic.change(|board, _| board.succeeded(self.line, pass.place, pass.ticket));
        self.pass_on(news);
    }

    pub fn failed(&mut self, mut pass: Pass<'_>, error: &ModelError) -> Next {
        let traffic = self.traffic;
        let (retry, line, place) = (&traffic.retry, self.line, pass.place);
        // A silent provider may be billing, yet it is as likely to be down.
        let mut error = error.clone();
        error.before_output |= !*pass.has_begun.get_mut();
        let error = &error;
        let mut board = traffic.switchboard.lock();
        let given_up = board.given_up(line, self.number);
        let has_served = board.endpoint(line, place).last_served > 0;
        drop(board);
        let is_bad_fallback = match error.kind {
            ModelErrorKind::Transient
            | ModelErrorKind::Unreachable
            | ModelErrorKind::RateLimited
            | ModelErrorKind::Quota => false,
            // A fallback that was set up wrongly must not cost the wait for the model before it.
            ModelErrorKind::Access if place > 0 => true,
            ModelErrorKind::Rejected if place > 0 && !has_served => true,
            ModelErrorKind::Access => {
                let cause = error.message.clone();
                return Next::GiveUp(GiveUp { cause, is_general: true, has_waited: false });
            }
            _ => return Next::Fail,
        };
        if let Some(give_up) = given_up {
            return Next::GiveUp(give_up);
        }
        pass.is_open = false;
        let (was_down, finding, is_general, is_odd) = traffic.change(|board, now| {
            let endpoint = board.endpoint(line, place);
            let was_down = endpoint.is_down();
            let finding = endpoint.failed(now, self.number, pass.ticket, error, retry);
            let (first_message, sent_then) = self
                .first_failure
                .get_or_insert_with(|| (error.message.clone(), endpoint.pacer.sent()));
            let is_odd =
                *first_message == error.message && endpoint.has_served_others_since(*sent_then);
            (was_down, finding, endpoint.fails_all(), is_odd)
        });
        if is_bad_fallback && !was_down {
            (self.tell)(EventKind::Warning {
                message: format!("a fallback does not work: {error}"),
            });
        }
        if let Some(give_up) = traffic.change(|board, now| board.give_up_on(now, line, self.number))
        {
            return Next::GiveUp(give_up);
        }
        let next = self.plan(finding, error, is_odd);
        next.unwrap_or_else(|attempts| {
            let cause = format!("{error} (gave up after attempt {attempts})");
            Next::GiveUp(GiveUp { cause, is_general, has_waited: false })
        })
    }

    /// `Err` is the number of attempts, if this request has had enough. It `is_odd` if it keeps
    /// failing in one way while others are served.
    fn plan(&mut self, finding: Finding, error: &ModelError, is_odd: bool) -> Result<Next, u32> {
        let (traffic, retry) = (self.traffic, &self.traffic.retry);
        let pause_after = |attempts| error.retry_after.unwrap_or_else(|| traffic.backoff(attempts));
        match finding {
            Finding::BackPressure => {
                self.refusals += 1;
                // A request that is too large for a limit is refused however slow the pace is.
                let is_hopeless = self.refusals >= retry.attempts.max(Retry::default().attempts)
                    && traffic.now() > self.taken_at.saturating_add(retry.wait.max(LIMIT_PERIOD));
                if is_hopeless {
                    Err(self.refusals)
                } else {
                    Ok(Next::Yield(pause_after(self.refusals)))
                }
            }
            Finding::Refusal => {
                let expected = pause_after(1);
                Ok(Next::Retry { pause: expected.min(LONGEST_OWN_WAIT), expected })
            }
            Finding::Hiccup => {
                self.count_own_failure()?;
                let pause = pause_after(self.own_failures);
                Ok(Next::Retry { pause, expected: pause })
            }
            Finding::Down(_) if self.models.len() > 1 => {
                Ok(Next::Retry { pause: Duration::ZERO, expected: Duration::ZERO })
            }
            Finding::Down(expected) => {
                if is_odd || Outage::is_cut_reply(error) || retry.attempts_bind() {
                    self.count_own_failure()?;
                }
                Ok(Next::Retry { pause: Duration::ZERO, expected })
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

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.traffic.switchboard.lock().line(self.line).seats -= 1;
    }
}

impl Pass<'_> {
    /// The reply has begun.
    pub fn accepted(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
        self.traffic
            .change(|board, _| board.endpoint(self.line, self.place).pacer.accepted(self.ticket));
    }

    pub fn reported(&self, limits: RateLimits) {
        self.traffic.change(|board, _| {
            board.endpoint(self.line, self.place).pacer.reported(self.ticket, limits);
        });
    }

    /// Whether the model has refused or failed a request since this was given.
    pub fn is_stale(&self) -> bool {
        self.traffic.switchboard.lock().endpoint(self.line, self.place).setbacks > self.setbacks
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.traffic
                .change(|board, _| board.endpoint(self.line, self.place).ended(self.ticket));
        }
    }
}
