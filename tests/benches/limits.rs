//! A map against each kind of limit that a provider can have: `cargo bench --bench limits`.
//!
//! A word after `--` picks cases by name. It fails if a case misses a goal.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "../e2e/rig.rs"]
mod rig;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use posse_testkit::{Response, Seen};

use rig::Rig;

const ITEMS: usize = 1000;
const LEAST_USED: f64 = 0.85;
const MOST_REFUSED: f64 = 0.15;
/// Each limit comes to this many requests a second, of the mean size and length.
const RATE: f64 = 16.0;
const MEAN_REPLY_SECONDS: f64 = 1.0;
/// A provider's minute, shortened so that a run spans a dozen.
const PERIOD: f64 = 5.0;
const MEAN_TOKENS: f64 = 3000.0;
/// The cases mostly wait, so several run side by side.
const AT_ONCE: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    AtOnce,
    RequestBucket,
    RequestWindow,
    SlidingRequests,
    TokenBucket,
    SlidingTokens,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hint {
    None,
    RetryAfter,
    Headers,
}

struct Provider {
    limit: Limit,
    hint: Hint,
    random: fastrand::Rng,
    start: Option<Instant>,
    /// What each request takes of the limit, and until when.
    taken: Vec<(f64, f64)>,
    /// When a bucket is full again.
    full_at: f64,
    served: f64,
    refused: usize,
}

impl Provider {
    fn counts_tokens(&self) -> bool {
        matches!(self.limit, Limit::TokenBucket | Limit::SlidingTokens)
    }

    fn size(&self) -> f64 {
        RATE * if self.limit == Limit::AtOnce { MEAN_REPLY_SECONDS } else { PERIOD }
    }

    fn is_bucket(&self) -> bool {
        matches!(self.limit, Limit::RequestBucket | Limit::TokenBucket)
    }

    /// What is left of the limit, and how long it takes until all of it is.
    fn left(&mut self, now: f64) -> (f64, f64) {
        self.taken.retain(|(_, until)| *until > now);
        if self.is_bucket() {
            let reset = (self.full_at - now).max(0.0);
            return (self.size() - reset * RATE, reset);
        }
        let taken: f64 = self.taken.iter().map(|(cost, _)| cost).sum();
        (self.size() - taken, self.taken.last().map_or(0.0, |(_, until)| until - now))
    }

    fn respond(&mut self, seen: &Seen) -> Response {
        let now = self.start.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
        let tokens = 2000 + seen.task().len() as u64 / 3;
        let cost = if self.counts_tokens() { tokens as f64 / MEAN_TOKENS } else { 1.0 };
        let response =
            if self.left(now).0 < cost { self.refuse(now) } else { self.serve(now, cost) };
        if self.hint != Hint::Headers {
            return response;
        }
        let (name, unit) =
            if self.counts_tokens() { ("tokens", MEAN_TOKENS) } else { ("requests", 1.0) };
        let (left, reset) = self.left(now);
        response
            .header(&format!("x-ratelimit-limit-{name}"), (self.size() * unit) as u64)
            .header(&format!("x-ratelimit-remaining-{name}"), (left * unit) as u64)
            .header(&format!("x-ratelimit-reset-{name}"), format!("{}ms", (reset * 1000.0) as u64))
    }

    fn refuse(&mut self, now: f64) -> Response {
        self.refused += 1;
        let refusal = Response::status(429, r#"{"error": {"message": "Rate limit reached"}}"#);
        let ends = self.taken.iter().map(|(_, until)| until - now);
        let wait = if self.is_bucket() { 1.0 } else { ends.fold(PERIOD, f64::min).ceil() };
        if self.hint == Hint::None { refusal } else { refusal.header("retry-after", wait) }
    }

    fn serve(&mut self, now: f64, cost: f64) -> Response {
        let length = MEAN_REPLY_SECONDS * (0.5 + self.random.f64());
        let until = match self.limit {
            Limit::AtOnce => now + length,
            Limit::RequestWindow => ((now / PERIOD).floor() + 1.0) * PERIOD,
            _ => now + PERIOD,
        };
        self.taken.push((cost, until));
        self.full_at = self.full_at.max(now) + cost / RATE;
        self.served += if self.limit == Limit::AtOnce { length / MEAN_REPLY_SECONDS } else { cost };
        // The headers come at once. Two pieces follow: the role, and the reply's one word.
        Response::text("done").slow(Duration::from_secs_f64(length / 2.0))
    }

    /// All that it could have served since the first request.
    fn capacity(&self) -> f64 {
        let first_fill = if self.is_bucket() { self.size() } else { 0.0 };
        RATE * self.start.unwrap().elapsed().as_secs_f64() + first_fill
    }
}

/// Prints the case's figures, and gives whether they meet the goals.
fn measure(limit: Limit, hint: Hint, width: &str) -> bool {
    let provider = Arc::new(Mutex::new(Provider {
        limit,
        hint,
        random: fastrand::Rng::with_seed(1),
        start: None,
        taken: Vec::new(),
        full_at: 0.0,
        served: 0.0,
        refused: 0,
    }));
    let scripted = provider.clone();
    let rig = Rig::new(move |seen| scripted.lock().unwrap().respond(seen));
    // Requests have from 2,000 to 4,000 tokens.
    let mut random = fastrand::Rng::with_seed(2);
    let items: String =
        (0..ITEMS).map(|item| format!("{item}{}\n", "x".repeat(random.usize(..6000)))).collect();
    let ran = rig.pipe(items.as_bytes(), &["map", "-j", width, "{item}"]);
    let passed = ran.stdout.lines().filter(|line| line.starts_with("completed\t")).count();
    let provider = provider.lock().unwrap();
    let used = provider.served / provider.capacity();
    let refused = provider.refused as f64 / (provider.refused + passed) as f64;
    let is_met = passed == ITEMS && used >= LEAST_USED && refused <= MOST_REFUSED;
    println!(
        "{:<36} {passed:>4} passed, {:>3.0}% of capacity, {:>4.1}% refused{}",
        name(limit, hint, width),
        used * 100.0,
        refused * 100.0,
        if is_met { "" } else { "  MISSED" }
    );
    is_met
}

fn name(limit: Limit, hint: Hint, width: &str) -> String {
    format!("{limit:?} {hint:?} -j {width}")
}

fn main() -> ExitCode {
    use Limit::*;
    let word = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut cases = Vec::new();
    for limit in [AtOnce, RequestBucket, RequestWindow, SlidingRequests, TokenBucket, SlidingTokens]
    {
        for hint in [Hint::None, Hint::RetryAfter, Hint::Headers] {
            // No provider states a limit on requests at once in its headers.
            if (limit, hint) != (AtOnce, Hint::Headers) {
                cases.extend(["64", "256"].map(|width| (limit, hint, width)));
            }
        }
    }
    cases.retain(|&(limit, hint, width)| name(limit, hint, width).contains(&word));
    let mut is_met = true;
    for batch in cases.chunks(AT_ONCE) {
        std::thread::scope(|scope| {
            let spawn = |&(limit, hint, width)| scope.spawn(move || measure(limit, hint, width));
            for run in Vec::from_iter(batch.iter().map(spawn)) {
                is_met &= run.join().unwrap();
            }
        });
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
