//! What the rest of a map is likely to cost and take, from the items that are done.

use posse::{MapItem, text};
use serde::Serialize;

/// Student's t for a 90% range, for 1 to 9 degrees of freedom. More have about the last one's.
const T_VALUES: [f64; 10] = [6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89, 1.86, 1.83, 1.75];
/// The first items are no random sample, so a range's ends are at least this factor from its middle.
const LEAST_RATIO: f64 = 1.25;
/// Two very different items would otherwise give a range too wide to say anything.
const GREATEST_RATIO: f64 = 10.0;

/// What each finished item has used.
#[derive(Default)]
pub struct Samples {
    usd: Vec<f64>,
    tokens: Vec<f64>,
    duration_ms: Vec<f64>,
}

#[derive(Serialize)]
pub struct Estimate {
    /// How many items the estimate rests on.
    done: usize,
    left: u32,
    /// How many items run at once.
    width: u32,
    /// This is `None` if a price is unknown.
    cost_usd: Option<Range>,
    tokens: Range,
    duration_ms: Range,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
struct Range {
    low: f64,
    likely: f64,
    high: f64,
}

impl Samples {
    pub fn add(&mut self, item: &MapItem) {
        if !item.status.is_open() {
            self.usd.extend(item.usage.cost_usd);
            self.tokens.push(item.usage.tokens() as f64);
            self.duration_ms.push(item.duration_ms as f64);
        }
    }

    /// There is no estimate if no item is done or none is `left`.
    pub fn estimate(&self, left: u32, width: u32) -> Option<Estimate> {
        let done = self.tokens.len();
        if done == 0 || left == 0 {
            return None;
        }
        let at_once = f64::from(width.clamp(1, left));
        Some(Estimate {
            done,
            left,
            width,
            cost_usd: (self.usd.len() == done).then(|| Range::of_sum(&self.usd, left)),
            tokens: Range::of_sum(&self.tokens, left).map(f64::round),
            duration_ms: Range::of_sum(&self.duration_ms, left).map(|ms| (ms / at_once).round()),
        })
    }
}

impl Range {
    /// The sum of `count` more values like `samples`. Both their own spread and the doubt about their
    /// mean widen the range.
    fn of_sum(samples: &[f64], count: u32) -> Self {
        let known = samples.len() as f64;
        let count = f64::from(count);
        let mean = samples.iter().sum::<f64>() / known;
        let likely = mean * count;
        if samples.len() == 1 {
            return Self { low: likely / 3.0, likely, high: likely * 3.0 };
        }
        let variance =
            samples.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (known - 1.0);
        let t_value = T_VALUES[(samples.len() - 2).min(T_VALUES.len() - 1)];
        let margin = t_value * (variance * (count * count / known + count)).sqrt();
        // A few items cost many times what most do, so the range is even only on a logarithmic scale.
        let ratio = if likely > 0.0 { (margin / likely).exp() } else { 1.0 };
        let ratio = ratio.clamp(LEAST_RATIO, GREATEST_RATIO);
        Self { low: likely / ratio, likely, high: likely * ratio }
    }

    fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { low: change(self.low), likely: change(self.likely), high: change(self.high) }
    }

    fn describe(self, show: impl Fn(f64) -> String) -> String {
        format!("{} ({} to {})", show(self.likely), show(self.low), show(self.high))
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let dollars =
            |usd: f64| if usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") };
        let cost = match self.cost_usd {
            Some(usd) => format!("cost {}", usd.describe(dollars)),
            None => format!("use {} tokens", self.tokens.describe(|tokens| tokens.to_string())),
        };
        write!(
            f,
            "Going by {}, the other {} will likely {cost} and take {}, with {} at once.",
            text::counted(self.done, "item"),
            self.left,
            self.duration_ms.describe(|ms| text::duration(ms as u64)),
            self.width
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_holds_the_true_sum_about_nine_times_in_ten() {
        let mut random = fastrand::Rng::with_seed(1);
        // A few items cost several times what most do.
        let mut cost = || (3.0 * random.f64()).exp();
        let mut held = 0;
        for _ in 0..1000 {
            let samples: Vec<_> = (0..5).map(|_| cost()).collect();
            let range = Range::of_sum(&samples, 200);
            let sum: f64 = (0..200).map(|_| cost()).sum();
            held += u32::from(range.low <= sum && sum <= range.high);
        }
        assert!((800..=950).contains(&held), "{held}");
    }

    #[test]
    fn items_that_all_cost_the_same_still_give_a_range() {
        assert_eq!(Range::of_sum(&[2.0; 3], 10), Range { low: 16.0, likely: 20.0, high: 25.0 });
    }
}
