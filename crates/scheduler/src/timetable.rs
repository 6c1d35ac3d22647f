//! Works out when a schedule is due, from a duration or a cron line.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use posse_core::{When, text};

const WEEK_MS: u64 = 7 * 24 * 3600 * 1000;
const MAX_TEXT_BYTES: usize = 400;
const DURATION_EXAMPLE: &str = "Write it as `45m`, `2h`, `1h30m` or `90 minutes`, up to 7 days";
const CRON_EXAMPLE: &str = "The five fields are minute, hour, day of month, month and day of week: \
                            `30 9 * * 1-5` is 09:30 on weekdays";

/// The times of one schedule. All are in milliseconds since 1970.
///
/// ```
/// use posse_core::When;
/// use posse_scheduler::Timetable;
///
/// let hourly = Timetable::new(&When::Every("0 * * * *".into()), Some("UTC0"), 0)?;
/// assert_eq!(hourly.show(hourly.first()), "Thu 1970-01-01 01:00:00 UTC");
/// # Ok::<(), posse_scheduler::BadTime>(())
/// ```
#[derive(Clone, Debug)]
pub struct Timetable {
    zone: TimeZone,
    first: u64,
    /// The cron line of a recurring schedule, and the time at which the schedule expires.
    recurring: Option<(Cron, u64)>,
}

/// Why a schedule's time cannot be used. The message includes an example that works.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{written}` {problem}. {example}")]
pub struct BadTime {
    written: String,
    problem: String,
    example: &'static str,
}

impl BadTime {
    fn new(written: &str, problem: impl ToString, example: &'static str) -> Self {
        let problem = text::one_line(&problem.to_string(), 200).trim_end_matches('.').to_owned();
        Self { written: text::one_line(written, 60), problem, example }
    }
}

impl Timetable {
    /// The times of a schedule that was made at `made_ms`. `zone` is as in
    /// [`Clock::time_zone`](posse_core::Clock::time_zone).
    ///
    /// # Errors
    ///
    /// [`BadTime`] if the zone, the duration or the cron line is invalid, if the date never comes,
    /// or if a duration or a recurring schedule's first time is more than 7 days away.
    pub fn new(when: &When, zone: Option<&str>, made_ms: u64) -> Result<Self, BadTime> {
        let zone = zone.map_or_else(|| Ok(TimeZone::system()), time_zone)?;
        let line = match when {
            When::In(text) => {
                return Ok(Self { zone, first: made_ms + duration_ms(text)?, recurring: None });
            }
            When::Next(line) | When::Every(line) => line,
            _ => return Err(BadTime::new(&when.to_string(), "is not known", DURATION_EXAMPLE)),
        };
        let cron = cron(line)?;
        let first = occurrence_after(&cron, &zone, made_ms)
            .ok_or_else(|| BadTime::new(line, "names a date that never comes", CRON_EXAMPLE))?;
        let recurring = matches!(when, When::Every(_)).then_some((cron, made_ms + WEEK_MS));
        let table = Self { zone, first, recurring };
        if table.expiry().is_some_and(|expiry| first > expiry) {
            let problem = format!(
                "first comes on {}, and a recurring schedule lasts only 7 days",
                table.show(first)
            );
            return Err(BadTime::new(line, problem, "Make it fire once, or sooner: `0 9 * * *`"));
        }
        Ok(table)
    }

    /// When the schedule is first due.
    pub fn first(&self) -> u64 {
        self.first
    }

    /// When a recurring schedule ends.
    pub fn expiry(&self) -> Option<u64> {
        self.recurring.as_ref().map(|(_, expiry)| *expiry)
    }

    /// The time `next`, which must be one of the schedule's times, and all later times.
    pub fn times_from(&self, next: u64) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(next), |&time| {
            let (cron, expiry) = self.recurring.as_ref()?;
            occurrence_after(cron, &self.zone, time).filter(|later| later <= expiry)
        })
    }

    /// How many of the times from `next` on have come by `now_ms`, and the first time that has not.
    pub fn due(&self, next: u64, now_ms: u64) -> (u64, Option<u64>) {
        let mut count = 0;
        for time in self.times_from(next) {
            if time > now_ms {
                return (count, Some(time));
            }
            count += 1;
        }
        (count, None)
    }

    /// A moment as the local clock shows it.
    pub fn show(&self, time_ms: u64) -> String {
        let shown = |time: ZonedDateTime| time.strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string();
        local(&self.zone, time_ms).map(shown).unwrap_or_default()
    }
}

fn time_zone(name: &str) -> Result<TimeZone, BadTime> {
    let unknown = |_| BadTime::new(name, "is no time zone", "One is `Europe/Oslo`");
    TimeZone::get(name).or_else(|_| TimeZone::posix(name)).map_err(unknown)
}

fn duration_ms(text: &str) -> Result<u64, BadTime> {
    let refuse = |problem: &str| Err(BadTime::new(text, problem, DURATION_EXAMPLE));
    if text.len() > MAX_TEXT_BYTES {
        return refuse("is too long for a duration");
    }
    if text.trim().parse::<f64>().is_ok() {
        return refuse("has no unit");
    }
    // To humantime, `M` is months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration > Duration::from_millis(WEEK_MS) => refuse("is more than 7 days"),
        Ok(duration) if duration.as_millis() == 0 => refuse("is no time at all"),
        Ok(duration) => Ok(duration.as_millis() as u64),
        Err(error) => refuse(&format!("is not a duration: {error}")),
    }
}

fn cron(line: &str) -> Result<Cron, BadTime> {
    let refuse = |problem: String| BadTime::new(line, problem, CRON_EXAMPLE);
    if line.len() > MAX_TEXT_BYTES {
        return Err(refuse("is too long for a cron line".into()));
    }
    let fields = line.split_whitespace().count();
    if fields != 5 && !line.trim().starts_with('@') {
        return Err(refuse(format!("must have 5 fields, not {fields}")));
    }
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        // Otherwise `30 1,13 * * *` fires twice when the clocks go back.
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(line).map_err(|error| refuse(format!("is not a cron line: {error}")))
}

fn occurrence_after(cron: &Cron, zone: &TimeZone, time_ms: u64) -> Option<u64> {
    let found = cron.find_next_occurrence(&local(zone, time_ms / 1000 * 1000)?, false).ok()?;
    u64::try_from(found.timestamp().as_millisecond()).ok().filter(|&found| found > time_ms)
}

fn local(zone: &TimeZone, time_ms: u64) -> Option<ZonedDateTime> {
    Some(
        Timestamp::from_millisecond(time_ms.try_into().ok()?).ok()?.to_zoned_datetime(zone.clone()),
    )
}
