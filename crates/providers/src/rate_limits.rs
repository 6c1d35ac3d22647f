//! Reads rate limits, and the time to wait before a retry, from the headers of a response.

use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use posse_core::{Allowance, Clock, RateLimits, SystemClock};
use reqwest::header::HeaderMap;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// Cerebras ends a header's name with the period that it counts. OpenAI and Groq do not.
const PERIODS: [&str; 4] = ["", "-minute", "-hour", "-day"];

/// The limits that `headers` report, or `None` if they report none.
pub(crate) fn read(headers: &HeaderMap) -> Option<RateLimits> {
    if !headers.keys().any(|name| name.as_str().contains("-ratelimit-")) {
        return None;
    }
    let anthropic =
        |unit: &str| allowance(headers, |part| format!("anthropic-ratelimit-{unit}-{part}"));
    let tightest = |unit: &str| {
        let of_period =
            |period| allowance(headers, |part| format!("x-ratelimit-{part}-{unit}{period}"));
        PERIODS.into_iter().filter_map(of_period).min_by_key(|found| found.remaining)
    };
    let limits = RateLimits {
        requests: anthropic("requests").or_else(|| tightest("requests")),
        tokens: anthropic("input-tokens")
            .or_else(|| anthropic("tokens"))
            .or_else(|| tightest("tokens")),
    };
    (limits != RateLimits::default()).then_some(limits)
}

/// Reads one limit. `name` makes a header's name from `limit`, `remaining` or `reset`.
fn allowance(headers: &HeaderMap, name: impl Fn(&str) -> String) -> Option<Allowance> {
    let count = |part| header(headers, &name(part))?.parse::<u64>().ok();
    let limit = count("limit").filter(|limit| *limit > 0)?;
    let remaining = count("remaining")?.min(limit);
    let reset = header(headers, &name("reset"))
        .and_then(|text| duration(text).or_else(|| until(text, server_time(headers))));
    Some(Allowance { limit, remaining, reset: reset.map(|reset| reset.min(LONGEST_WAIT)) })
}

/// How long the server asks the client to wait.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_millis = || seconds(header(headers, "retry-after-ms")?, 1e-3);
    let in_seconds = || seconds(header(headers, "retry-after")?, 1.0);
    let until_date = || {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(server_time(headers)).unwrap_or_default())
    };
    in_millis().or_else(in_seconds).or_else(until_date)
}

/// The time on the server's clock, to which the server's dates refer. If the server does not send
/// it, this is the local time.
pub(crate) fn server_time(headers: &HeaderMap) -> SystemTime {
    let date = header(headers, "date").and_then(|date| httpdate::parse_http_date(date).ok());
    date.unwrap_or_else(|| SystemClock.now())
}

/// Reads a number of seconds, or a form such as `20ms` or `2m59.5s`.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    let with_units = || Duration::try_from(text.parse::<SignedDuration>().ok()?).ok();
    seconds(text, 1.0).or_else(with_units).map(|wait| wait.min(LONGEST_WAIT))
}

/// The time from `now` to an RFC 3339 `timestamp`, which is zero if that has passed.
pub(crate) fn until(timestamp: &str, now: SystemTime) -> Option<Duration> {
    let millis = u64::try_from(timestamp.parse::<Timestamp>().ok()?.as_millisecond()).ok()?;
    let then = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))?;
    Some(then.duration_since(now).unwrap_or_default())
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    let seconds = number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * unit;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
