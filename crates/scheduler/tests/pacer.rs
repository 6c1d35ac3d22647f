//! The pacer against each kind of limit, on a clock of the test's own.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use posse_core::{Allowance, RateLimits};
use posse_scheduler::{Pacer, Ticket};

const LATENCY: f64 = 0.04;
const MEAN_TOKENS: f64 = 2000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    AtOnce,
    /// The allowance refills evenly.
    Bucket,
    /// The allowance comes back whole at the start of each period.
    FixedWindow,
    /// What a request took comes back one period after it.
    SlidingWindow,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    kind: Kind,
    /// The limit in requests of the mean size: at once, or in a period.
    limit: f64,
    period: f64,
    counts_tokens: bool,
    says_when: bool,
    has_headers: bool,
    /// The limit is multiplied by this after a third of the run.
    change: f64,
    reply_seconds: f64,
    agents: usize,
}

struct Provider {
    case: Case,
    limit: f64,
    open: usize,
    bucket: (f64, f64),
    taken: VecDeque<(f64, f64)>,
}

impl Provider {
    /// What is left, when a request of this `cost` fits, and when all is left again.
    fn state(&mut self, now: f64, cost: f64) -> (f64, f64, f64) {
        let (limit, period) = (self.limit, self.case.period);
        let start = match self.case.kind {
            Kind::AtOnce => return (limit - self.open as f64, 1.0, 0.0),
            Kind::Bucket => {
                let rate = limit / period;
                let left = (self.bucket.1 + (now - self.bucket.0) * rate).min(limit);
                self.bucket = (now, left);
                return (left, (cost - left) / rate, (limit - left) / rate);
            }
            Kind::FixedWindow => (now / period).floor() * period,
            Kind::SlidingWindow => now - period,
        };
        self.taken.retain(|(at, _)| *at >= start);
        let left = limit - self.taken.iter().map(|(_, cost)| cost).sum::<f64>();
        let back = |taken: Option<&(f64, f64)>| match self.case.kind {
            Kind::FixedWindow => start + period - now,
            _ => taken.map_or(0.0, |(at, _)| at + period - now),
        };
        (left, back(self.taken.front()), back(self.taken.back()))
    }

    /// The wait that it asks for if it refuses, and its headers.
    fn ask(&mut self, now: f64, tokens: u64) -> (Result<(), Duration>, RateLimits) {
        let cost = if self.case.counts_tokens { tokens as f64 / MEAN_TOKENS } else { 1.0 };
        let (left, wait, _) = self.state(now, cost);
        let verdict = if left < cost { Err(Duration::from_secs_f64(wait.ceil())) } else { Ok(()) };
        if verdict.is_ok() {
            self.open += 1;
            self.bucket.1 -= cost;
            self.taken.push_back((now, cost));
        }
        let (left, _, reset) = self.state(now, cost);
        let unit = if self.case.counts_tokens { MEAN_TOKENS } else { 1.0 };
        let allowance = Some(Allowance {
            limit: (self.limit * unit) as u64,
            remaining: (left * unit) as u64,
            reset: Some(Duration::from_secs_f64(reset.max(0.0))),
        });
        let limits = match self.case.counts_tokens {
            true => RateLimits { requests: None, tokens: allowance },
            false => RateLimits { requests: allowance, tokens: None },
        };
        (verdict, limits)
    }
}

enum Happening {
    Arrives(Ticket, u64),
    Answered(Ticket, Result<(), Duration>, RateLimits),
    Ends(Ticket),
    EndArrives(Ticket),
}

/// The share of the capacity that is used, and of the requests that are refused.
fn run(case: Case, seed: u64) -> (f64, f64) {
    let per_second = |limit: f64| match case.kind {
        Kind::AtOnce => limit / (case.reply_seconds + 1.5 * LATENCY),
        _ => limit / case.period,
    };
    let length = (1500.0 / per_second(case.limit) / case.period).ceil().max(9.0) * case.period;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut provider =
        Provider { case, limit: case.limit, open: 0, bucket: (0.0, case.limit), taken: [].into() };
    let (mut pacer, mut agenda) = (Pacer::default(), BTreeMap::new());
    let (mut now, mut idle, mut tokens) = (Duration::ZERO, case.agents, 2000);
    let (mut sent, mut served, mut refused) = (0, 0, 0);
    while now.as_secs_f64() < length {
        if now.as_secs_f64() > length / 3.0 {
            provider.limit = case.limit * case.change;
        }
        let after = |seconds: f64| now + Duration::from_secs_f64(seconds);
        let ready_at = (idle > 0).then(|| pacer.ready_at(now, tokens)).flatten();
        if ready_at.is_some_and(|at| at <= now) {
            (idle, sent) = (idle - 1, sent + 1);
            let arrival = after(LATENCY / 2.0 * (0.5 + random.f64()));
            agenda.insert((arrival, sent), Happening::Arrives(pacer.send(now, tokens), tokens));
            tokens = random.u64(1000..=3000);
            continue;
        }
        let next = agenda.first_key_value().map(|((at, _), _)| *at);
        if let Some(at) = ready_at.filter(|at| next.is_none_or(|next| *at < next)) {
            now = at;
            continue;
        }
        let ((at, number), happening) = agenda.pop_first().expect("the pacer waits for nothing");
        now = at;
        let after = |seconds: f64| (at + Duration::from_secs_f64(seconds), number);
        match happening {
            Happening::Arrives(ticket, tokens) => {
                let (verdict, limits) = provider.ask(now.as_secs_f64(), tokens);
                agenda.insert(after(LATENCY / 2.0), Happening::Answered(ticket, verdict, limits));
            }
            Happening::Answered(ticket, verdict, limits) => {
                if case.has_headers {
                    pacer.reported(ticket, limits);
                }
                match verdict {
                    Ok(()) => {
                        served += 1;
                        let end = after(case.reply_seconds * (0.5 + random.f64()));
                        agenda.insert(end, Happening::Ends(ticket));
                    }
                    Err(wait) => {
                        (idle, refused) = (idle + 1, refused + 1);
                        pacer.refused(now, ticket, case.says_when.then_some(wait));
                    }
                }
            }
            Happening::Ends(ticket) => {
                provider.open -= 1;
                agenda.insert(after(LATENCY / 2.0), Happening::EndArrives(ticket));
            }
            Happening::EndArrives(ticket) => {
                idle += 1;
                pacer.accepted(ticket);
                pacer.ended();
            }
        }
    }
    let mean_limit = case.limit * (1.0 + 2.0 * case.change) / 3.0;
    let first_fill = if case.kind == Kind::Bucket { case.limit } else { 0.0 };
    let capacity = per_second(mean_limit) * length + first_fill;
    (f64::from(served) / capacity, f64::from(refused) / f64::from(sent))
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let plain = Case {
        kind: Kind::AtOnce,
        limit: 0.0,
        period: 1.0,
        counts_tokens: false,
        says_when: false,
        has_headers: false,
        change: 1.0,
        reply_seconds: 1.0,
        agents: 64,
    };
    for (limit, reply_seconds) in [(1.0, 5.0), (4.0, 1.0), (16.0, 1.0), (16.0, 12.0), (20.0, 0.3)] {
        cases.push(Case { limit, reply_seconds, ..plain });
    }
    for kind in [Kind::Bucket, Kind::FixedWindow, Kind::SlidingWindow] {
        let sizes = [
            (600.0, 60.0, 1.0),
            (50.0, 60.0, 8.0),
            (100.0, 5.0, 0.5),
            (15.0, 1.0, 1.0),
            (20.0, 1.0, 0.05),
        ];
        for (limit, period, reply_seconds) in sizes {
            cases.push(Case { kind, limit, period, reply_seconds, ..plain });
        }
    }
    cases.push(Case { kind: Kind::Bucket, limit: 4.0, period: 4.0, reply_seconds: 5.0, ..plain });
    let mut vary = |change: &dyn Fn(Case) -> Option<Case>| {
        cases.extend(cases.clone().into_iter().filter_map(change));
    };
    vary(&|case| (case.kind != Kind::AtOnce).then_some(Case { counts_tokens: true, ..case }));
    vary(&|case| (case.kind != Kind::AtOnce).then_some(Case { has_headers: true, ..case }));
    vary(&|case| Some(Case { says_when: true, ..case }));
    vary(&|case| Some(Case { agents: 256, ..case }));
    cases
}

fn assert_kept_to(cases: impl Iterator<Item = Case>, least_used: f64, most_refused: f64) {
    let mut misses = Vec::new();
    for (seed, case) in cases.enumerate() {
        let (used, refused) = run(case, seed as u64);
        if used < least_used || refused > most_refused {
            misses.push(format!("{used:.2} used, {refused:.2} refused: {case:?}"));
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn each_kind_of_limit_is_found() {
    assert_kept_to(cases().into_iter(), 0.85, 0.15);
}

/// A pace that stayed as it was would use 43%.
#[test]
fn a_limit_that_triples_is_followed() {
    assert_kept_to(cases().into_iter().map(|case| Case { change: 3.0, ..case }), 0.75, 0.15);
}

/// A pace that stayed as it was would have a third refused.
#[test]
fn a_limit_that_halves_is_followed() {
    let larger = cases().into_iter().filter(|case| case.limit > 4.0);
    assert_kept_to(larger.map(|case| Case { change: 0.5, ..case }), 0.75, 0.2);
}
