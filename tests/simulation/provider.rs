//! A provider's limit, its long outage and its bill.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use posse::{ModelInfo, Price};
use posse_testkit::Response;

pub const LONG_OUTAGE: Duration = Duration::from_secs(6 * 3600);
/// What it answers during that.
pub const LONG_OUTAGE_WORDS: &str = "a long outage";

#[derive(Clone, Copy)]
enum Limit {
    None,
    AtOnce(usize),
    AMinute(usize),
}

pub struct Provider {
    pub info: ModelInfo,
    limit: Limit,
    says_when: bool,
    /// How many requests it serves before its long outage, if it has one.
    serves_before_outage: Option<u32>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// When each request that counts against the limit stops counting.
    counted_until: Vec<Duration>,
    served: u32,
    down_until: Duration,
    billed_tokens: u64,
    billed_dollars: f64,
    has_limited: bool,
}

impl Provider {
    pub fn new(id: &str, price: Price, random: &mut fastrand::Rng, is_short: bool) -> Self {
        let mut info = ModelInfo::new(id);
        info.context_window = [2000, 128_000, 128_000][random.usize(..3)];
        // The larger is more than an agent's share of a small budget.
        info.max_output = Some([900, 900, 6000][random.usize(..3)]);
        info.price = Some(price);
        info.has_prompt_cache = random.bool();
        let limit = match random.u32(..6) {
            0 => Limit::AtOnce(random.usize(1..4)),
            1 => Limit::AMinute(random.usize(4..10)),
            _ => Limit::None,
        };
        let has_outage = !is_short && random.u32(..100) < 8;
        let serves_before_outage = has_outage.then(|| random.u32(1..10));
        Self {
            info,
            limit,
            says_when: random.bool(),
            serves_before_outage,
            books: Mutex::default(),
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its answer if it is down, or if a request that lasts for `length` is one too many.
    pub fn refusal(&self, now: Duration, length: Duration) -> Option<Response> {
        let mut books = self.books();
        if Some(books.served) == self.serves_before_outage && books.down_until.is_zero() {
            books.down_until = now + LONG_OUTAGE;
        }
        let refuse = |status, words, until: Duration| match self.says_when {
            true => Response::status(429, words).header("retry-after", (until - now).as_secs() + 1),
            false => Response::status(status, words),
        };
        if now < books.down_until {
            return Some(refuse(503, LONG_OUTAGE_WORDS, books.down_until));
        }
        books.counted_until.retain(|until| *until > now);
        let (most, counts_for) = match self.limit {
            Limit::None => (usize::MAX, Duration::ZERO),
            Limit::AtOnce(most) => (most, length),
            Limit::AMinute(most) => (most, Duration::from_secs(60)),
        };
        if books.counted_until.len() >= most {
            books.has_limited = true;
            return Some(refuse(429, "over the limit", *books.counted_until.iter().min()?));
        }
        books.counted_until.push(now + counts_for);
        books.served += 1;
        None
    }

    pub fn is_reliable(&self) -> bool {
        matches!(self.limit, Limit::None) && self.serves_before_outage.is_none()
    }

    pub fn down_until(&self) -> Duration {
        self.books().down_until
    }

    pub fn has_limited(&self) -> bool {
        self.books().has_limited
    }

    pub fn bill(&self, input: u64, output: u64) {
        let (price, mut books) = (self.info.price.unwrap(), self.books());
        books.billed_tokens += input + output;
        books.billed_dollars += (input as f64 * price.input + output as f64 * price.output) / 1e6;
    }

    pub fn billed(&self) -> (u64, f64) {
        let books = self.books();
        (books.billed_tokens, books.billed_dollars)
    }
}
