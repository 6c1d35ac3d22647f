//! Tracks a model's failures since its last success. Decides when the model is tried again, and
//! when to stop waiting for it.
//!
//! While a model is down, one request is sent to test it before others may follow. That request is
//! the *probe*.

use std::time::Duration;

use posse_core::{ModelError, ModelErrorKind, Retry};

use crate::Ticket;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// The time between probes that cost money, or that only someone's action can make succeed.
const RARE_PROBES: Duration = Duration::from_secs(300);
/// After this many failures in a row, the model counts as down.
const FAILURES_IN_A_ROW: u32 = 3;
/// A server error that asks for a wait this long also means that the model is down.
const OUTAGE_WAIT: Duration = Duration::from_secs(5);
/// Rate limits are counted by the minute, so a refusal that lasts longer than this is a quota.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(65);
/// A probe counts as served once it has lasted this long, and twice as long as the last failure.
const LEAST_PROBE_TIME: Duration = Duration::from_secs(2);

/// The wait after this many failed `attempts`, if the provider does not ask for a wait.
pub fn backoff(attempts: u32) -> Duration {
    exponential_delay(attempts).min(LONGEST_BACKOFF)
}

fn exponential_delay(attempts: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)))
}

/// How recently a provider has served the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// The provider has never served the session, so its address may be wrong.
    Never,
    /// The provider served the session before a resume. Its address may have changed since.
    Earlier,
    /// The provider has served the session in this run.
    Recent,
}

/// The reason to give up waiting for a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surrender {
    /// The error lasts until someone acts, so waiting would not help.
    Lasting,
    /// This many attempts have failed.
    Attempts(u32),
    /// The provider asks for this wait, which is too long.
    AsksTooMuch(Duration),
    /// The model did not come back within the time allowed for waiting.
    Waited,
}

/// The failures of one model since it last served.
#[derive(Debug)]
pub struct Outage {
    error: ModelError,
    /// When the first failure happened.
    since: Duration,
    failed_at: Duration,
    /// How many requests have failed, not counting rate limits.
    failures: u32,
    /// How many rounds have failed. Requests that were under way together are one round.
    rounds: u32,
    /// In how many of the rounds a reply broke off.
    cut_rounds: u32,
    /// How many requests had been sent when the last round failed.
    sent_before_round: u64,
    /// How many requests had been sent when the model was found to be down, if it was.
    sent_before_down: Option<u64>,
    probe_at: Duration,
    /// The probe that is under way, if one is.
    probe: Option<Ticket>,
    /// How long a probe must last to count as served.
    probe_time: Duration,
}

impl Outage {
    /// Starts an outage with `error`, which the caller must then also pass to [`Outage::failed`].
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

    /// Records that the request of `ticket` failed. `sent` is how many requests have been sent.
    pub fn failed(
        &mut self,
        now: Duration,
        ticket: Ticket,
        sent: u64,
        error: &ModelError,
        retry: &Retry,
    ) {
        let is_refusal = error.kind == ModelErrorKind::RateLimited;
        if !is_refusal {
            self.failures += 1;
        }
        let is_down = is_lasting(error)
            || Self::is_quota(error)
            || self.failures >= FAILURES_IN_A_ROW.min(retry.attempts)
            || (is_refusal && now > self.since + LONGEST_RATE_LIMIT)
            || (!is_refusal && error.retry_after >= Some(OUTAGE_WAIT));
        if is_down {
            self.sent_before_down.get_or_insert(sent);
        }
        if ticket.number() > self.sent_before_round {
            self.rounds += 1;
            if Self::is_cut_reply(error) {
                self.cut_rounds += 1;
            }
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
        let guess = if Self::is_cut_reply(&self.error) {
            exponential_delay(self.cut_rounds).min(RARE_PROBES)
        } else {
            backoff(self.rounds)
        };
        let deadline = self.since.saturating_add(retry.wait);
        match self.error.retry_after {
            _ if is_lasting(&self.error) => now + RARE_PROBES,
            Some(asked) if self.rounds < retry.attempts => now.saturating_add(asked),
            // If the provider keeps asking for short waits, they would add up to thousands of
            // requests, so the backoff applies too.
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

    /// Records that a request is sent. It becomes the probe, unless a probe is under way.
    pub fn send(&mut self, ticket: Ticket) {
        self.probe.get_or_insert(ticket);
    }

    /// Records that a request has ended, in any way.
    pub fn ended(&mut self, ticket: Ticket) {
        self.probe.take_if(|probe| probe.number() == ticket.number());
    }

    /// Whether the success of this request ends the outage. A request that was sent before the
    /// model went down proves nothing.
    pub fn is_ended_by(&self, ticket: Ticket) -> bool {
        self.sent_before_down.is_none_or(|sent| ticket.number() > sent)
    }

    /// When to stop waiting for the model. `None` if it is not waited for: waiting is turned off,
    /// its replies break off, or `service` gives no reason to expect it back.
    ///
    /// `wanted_since` is the time since which requests have been waiting.
    pub fn deadline(
        &self,
        wanted_since: Duration,
        service: Service,
        retry: &Retry,
    ) -> Option<Duration> {
        let is_worth_waiting = match service {
            _ if Self::is_cut_reply(&self.error) => false,
            Service::Never => false,
            Service::Earlier => self.error.kind != ModelErrorKind::Unreachable,
            Service::Recent => true,
        };
        let start = self.since.max(wanted_since);
        (is_worth_waiting && !retry.wait.is_zero()).then(|| start.saturating_add(retry.wait))
    }

    /// The reason to give up now, or `None` to keep trying. `deadline` is [`Outage::deadline`].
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
        // When replies break off, the refusals that were waited out earlier do not count as
        // attempts.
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
