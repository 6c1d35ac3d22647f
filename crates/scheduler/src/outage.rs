//! A model's failures since it last served: when it is tried again, and when patience ends.

use std::time::Duration;

use posse_core::{ModelError, ModelErrorKind, Retry};

use crate::Ticket;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// The time between probes that cost money, or that only someone's action can make succeed.
const RARE_PROBES: Duration = Duration::from_secs(300);
/// So many failures in a row are no accident.
const FAILURES_IN_A_ROW: u32 = 3;
/// A server error that asks for such a wait is no accident either.
const TELLING_WAIT: Duration = Duration::from_secs(5);
/// Rate limits are counted by the minute. What refuses for longer is a quota.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(65);
/// A probe that has lasted this long, and well past the last failure, is taken to be served.
const LEAST_PROBE_TIME: Duration = Duration::from_secs(2);

/// The wait after so many failed `attempts`, if the provider names none.
pub fn backoff(attempts: u32) -> Duration {
    doubling(attempts).min(LONGEST_BACKOFF)
}

fn doubling(attempts: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)))
}

/// When a provider last served the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// So its address may be wrong.
    Never,
    /// Before a resume, since when its address may have changed.
    Earlier,
    /// In this run.
    Recent,
}

/// Why a model is waited for no longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surrender {
    /// Waiting would not help.
    Lasting,
    /// It has failed so many attempts.
    Attempts(u32),
    /// It asks for this wait, which is too long.
    AsksTooMuch(Duration),
    /// It has been waited for in vain.
    Waited,
}

/// The failures of one model since it last served.
#[derive(Debug)]
pub struct Outage {
    error: ModelError,
    since: Duration,
    failed_at: Duration,
    failures: u32,
    /// Requests that were under way together and failed are one round.
    rounds: u32,
    /// Those of the rounds in which a reply broke off.
    cut_rounds: u32,
    sent_before_round: u64,
    /// How many requests had been sent when the model was found to be down, if it was.
    sent_before_down: Option<u64>,
    probe_at: Duration,
    probe: Option<Ticket>,
    probe_time: Duration,
}

impl Outage {
    /// One that begins with `error`, which must then be given to [`Outage::failed`].
    pub fn new(now: Duration, error: ModelError) -> Self {
        Self {
            error,
            since: now,
            failed_at: now,
            failures: 0,
            rounds: 0,
            cut_rounds: 0,
            sent_before_round: 0,
            sent_before_down: None,
            probe_at: now,
            probe: None,
            probe_time: LEAST_PROBE_TIME,
        }
    }

    /// Whether `error` says that a quota is spent for longer than a rate limit would be.
    pub fn is_quota(error: &ModelError) -> bool {
        let is_long = error.retry_after.is_some_and(|wait| wait > LONGEST_RATE_LIMIT);
        error.kind == ModelErrorKind::Quota
            || (error.kind == ModelErrorKind::RateLimited && is_long)
    }

    /// Whether `error` ended a reply that had begun. Each repeat of that costs money.
    pub fn is_cut_reply(error: &ModelError) -> bool {
        !error.free && !error.before_output
    }

    /// The request of `ticket` failed, when so many had been `sent`.
    pub fn failed(
        &mut self,
        now: Duration,
        ticket: Ticket,
        sent: u64,
        error: &ModelError,
        retry: &Retry,
    ) {
        let is_refusal = error.kind == ModelErrorKind::RateLimited;
        self.failures += u32::from(!is_refusal);
        let is_down = is_lasting(error)
            || Self::is_quota(error)
            || self.failures >= FAILURES_IN_A_ROW.min(retry.attempts)
            || (is_refusal && now > self.since + LONGEST_RATE_LIMIT)
            || (!is_refusal && error.retry_after >= Some(TELLING_WAIT));
        if is_down {
            self.sent_before_down.get_or_insert(sent);
        }
        if ticket.number() > self.sent_before_round {
            self.rounds += 1;
            self.cut_rounds += u32::from(Self::is_cut_reply(error));
            self.sent_before_round = sent;
        } else if !is_lasting(error) && error.retry_after <= self.error.retry_after {
            return;
        }
        self.error = error.clone();
        self.failed_at = now;
        self.probe = None;
        self.probe_time = LEAST_PROBE_TIME.max(now.saturating_sub(ticket.sent_at) * 2);
        self.probe_at = self.next_probe(now, retry);
    }

    fn next_probe(&self, now: Duration, retry: &Retry) -> Duration {
        let guess = match Self::is_cut_reply(&self.error) {
            true => doubling(self.cut_rounds).min(RARE_PROBES),
            false => backoff(self.rounds),
        };
        let deadline = self.since.saturating_add(retry.wait);
        match self.error.retry_after {
            _ if is_lasting(&self.error) => now + RARE_PROBES,
            Some(asked) if self.rounds < retry.attempts => now.saturating_add(asked),
            // Short waits that it keeps asking for would else add up to thousands of requests.
            Some(asked) => now.saturating_add(asked.max(guess)),
            None if now < deadline => deadline.min(now + guess),
            None => now + guess,
        }
    }

    /// The failure that decides what happens next.
    pub fn error(&self) -> &ModelError {
        &self.error
    }

    /// Whether only a probe may be sent.
    pub fn is_down(&self) -> bool {
        self.sent_before_down.is_some()
    }

    /// When the next probe is due, unless one is under way.
    pub fn probe_at(&self) -> Option<Duration> {
        self.probe.is_none().then_some(self.probe_at)
    }

    /// When the probe that is under way has lasted so long that other requests may follow it.
    pub fn lifts_at(&self) -> Option<Duration> {
        self.probe.map(|probe| probe.sent_at + self.probe_time)
    }

    /// A request is sent. It is the probe, unless another is.
    pub fn send(&mut self, ticket: Ticket) {
        self.probe.get_or_insert(ticket);
    }

    /// A request has ended, in any way.
    pub fn ended(&mut self, ticket: Ticket) {
        self.probe.take_if(|probe| probe.number() == ticket.number());
    }

    /// Whether the success of this request ends the outage. One that began before it proves nothing.
    pub fn is_ended_by(&self, ticket: Ticket) -> bool {
        self.sent_before_down.is_none_or(|sent| ticket.number() > sent)
    }

    /// When patience ends, if the model has earned any. Requests have been `wanted_since` then.
    pub fn deadline(
        &self,
        wanted_since: Duration,
        service: Service,
        retry: &Retry,
    ) -> Option<Duration> {
        let has_earned = match service {
            _ if Self::is_cut_reply(&self.error) => false,
            Service::Never => false,
            Service::Earlier => self.error.kind != ModelErrorKind::Unreachable,
            Service::Recent => true,
        };
        let start = self.since.max(wanted_since);
        (has_earned && !retry.wait.is_zero()).then(|| start.saturating_add(retry.wait))
    }

    /// Why the model is waited for no longer, if it is not. `deadline` is [`Outage::deadline`].
    pub fn surrender(
        &self,
        now: Duration,
        deadline: Option<Duration>,
        retry: &Retry,
    ) -> Option<Surrender> {
        if is_lasting(&self.error) {
            return Some(Surrender::Lasting);
        }
        let attempts = match deadline {
            _ if retry.attempts_bind() => retry.attempts,
            Some(_) => u32::MAX,
            None if self.error.kind == ModelErrorKind::Unreachable => FAILURES_IN_A_ROW,
            None => retry.attempts,
        };
        // The refusals that were waited out before it do not count against a reply that broke off.
        let counts_cuts = Self::is_cut_reply(&self.error) && !retry.attempts_bind();
        let rounds = if counts_cuts { self.cut_rounds } else { self.rounds };
        if rounds >= attempts {
            return Some(Surrender::Attempts(rounds));
        }
        let Some(deadline) = deadline else {
            let longest = if retry.wait.is_zero() { Retry::default().wait } else { retry.wait };
            return self
                .error
                .retry_after
                .filter(|asked| *asked > longest)
                .map(Surrender::AsksTooMuch);
        };
        let has_last_chance = self.failed_at < deadline && self.probe_at <= now;
        (now >= deadline && !has_last_chance).then_some(Surrender::Waited)
    }
}

/// Whether `error` will stay until someone acts, such as by paying.
fn is_lasting(error: &ModelError) -> bool {
    match error.kind {
        ModelErrorKind::Quota => error.retry_after.is_none(),
        kind => matches!(kind, ModelErrorKind::Access | ModelErrorKind::Rejected),
    }
}
