//! When schedules are due.

use posse_core::When;
use posse_scheduler::Timetable;

/// As a rule, so that the test needs no zone database.
const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";

fn table(when: When, made: &str) -> Result<Timetable, String> {
    let made = made.parse::<jiff::Timestamp>().expect("a time").as_millisecond() as u64;
    Timetable::new(&when, Some(NEW_YORK), made).map_err(|error| error.to_string())
}

/// The first times of `line`, as `03-08 03:00 EDT`.
fn times(line: &str, made: &str, count: usize) -> Vec<String> {
    let table = table(When::Every(line.into()), made).expect("a cron line");
    let short = |time| table.show(time)[9..].replace(":00 E", " E");
    table.times_from(table.first()).take(count).map(short).collect()
}

#[test]
fn a_time_that_the_clocks_skip_fires_just_after_the_gap() {
    let found = times("30 2 * * *", "2026-03-07T12:00:00.5-05", 2);
    assert_eq!(found, ["03-08 03:00 EDT", "03-09 02:30 EDT"]);
}

#[test]
fn a_time_that_the_clocks_repeat_fires_once() {
    let eve = "2026-10-31T23:00-04";
    assert_eq!(times("30 1 * * *", eve, 2), ["11-01 01:30 EDT", "11-02 01:30 EST"]);
    assert_eq!(times("30 1,13 * * *", eve, 2), ["11-01 01:30 EDT", "11-01 13:30 EST"]);
}

#[test]
fn an_interval_goes_on_through_both_hours() {
    let quarters =
        |zone| ["00", "15", "30", "45"].map(|minute| format!("11-01 01:{minute} {zone}"));
    let found = times("*/15 * * * *", "2026-11-01T00:50-04", 8);
    assert_eq!(found, [quarters("EDT"), quarters("EST")].concat());
}

#[test]
fn either_kind_of_day_is_enough_and_a_week_is_the_end() {
    let found = times("0 9 3 * fri", "2026-06-01T00:00-04", 9);
    assert_eq!(found, ["06-03 09:00 EDT", "06-05 09:00 EDT"]);
}

#[test]
fn times_that_have_passed_are_counted() {
    let table = table(When::Every("* * * * *".into()), "2026-06-01T00:00Z").unwrap();
    let first = table.first();
    assert_eq!(table.due(first, first - 1), (0, Some(first)));
    assert_eq!(table.due(first, first + 120_000), (3, Some(first + 180_000)));
    assert_eq!(table.due(first, u64::MAX), (7 * 24 * 60, None));
}

#[test]
fn durations_are_read_as_people_write_them() {
    for (text, minutes) in [
        ("45m", 45),
        ("45M", 45),
        ("2H", 120),
        ("1h30m", 90),
        (" 90 minutes", 90),
        ("1.5h", 90),
        ("7 days", 10_080),
    ] {
        let table = table(When::In(text.into()), "1970-01-01T00:00Z").unwrap();
        assert_eq!(
            table.times_from(table.first()).collect::<Vec<_>>(),
            [minutes * 60_000],
            "{text}"
        );
    }
}

#[test]
fn a_bad_time_is_refused_with_its_cause_and_an_example() {
    let (duration, line) = ("`45m`", "`30 9 * * 1-5`");
    for (when, cause, example) in [
        (When::In("45".into()), "has no unit", duration),
        (When::In("0".into()), "has no unit", duration),
        (When::In("0s".into()), "no time at all", duration),
        (When::In("8d".into()), "more than 7 days", duration),
        (When::In("500000000000y".into()), "more than 7 days", duration),
        (When::In("soon".into()), "not a duration", duration),
        (When::In("1s".repeat(999)), "too long", duration),
        (When::Next("0 * * * * *".into()), "5 fields, not 6", line),
        (When::Next("61 * * * *".into()), "not a cron line", line),
        (When::Next("*/0 * * * *".into()), "not a cron line", line),
        (When::Next("@reboot".into()), "not a cron line", line),
        (When::Next("0 0 30 2 *".into()), "never comes", line),
        (When::Every("0 0 1 1 *".into()), "lasts only 7 days", "`0 9 * * *`"),
    ] {
        let error = table(when, "2026-06-01T00:00Z").unwrap_err();
        assert!(error.contains(cause) && error.contains(example), "{error}");
    }
}
