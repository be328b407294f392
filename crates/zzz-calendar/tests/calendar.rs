//! What the recordings do not cover: zzz's own forms, the words, and a second-by-second model.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use zzz_calendar::at::Spec;
use zzz_calendar::{Timetable, When, zone};

#[test]
fn seconds_and_intervals() {
    let cases = [
        ("*/20 * * * * *", "00:00:20 00:00:40 00:01:00"),
        ("30 0 12 * * *", "12:00:30 12:00:30 12:00:30"),
        ("90m", "01:30:00 03:00:00 04:30:00"),
        ("1 Hour 30 Minutes", "01:30:00 03:00:00 04:30:00"),
        ("45", "00:00:45 00:01:30 00:02:15"),
        ("\t0  9 * * *\r\n", "09:00:00 09:00:00 09:00:00"),
        ("@reboot", ""),
    ];
    for (text, expected) in cases {
        let (when, origin): (When, _) = (text.parse().unwrap(), "2025-01-15T00:00:00.7Z".parse().unwrap());
        let zone = zone("UTC").unwrap();
        let times = Timetable { when: &when, zone: &zone, origin }.after(origin).take(3);
        assert_eq!(times.map(|time| time.strftime("%T").to_string()).collect::<Vec<_>>().join(" "), expected, "{text}");
    }
}

#[test]
fn a_mistake_is_named_with_what_to_write() {
    let cases = [
        ("5/10 * * * *", "bad minute: a step needs a range before it, as in 5-59/10"),
        ("0 22-2 * * *", "misleading hour: 22-2 runs backwards, and cron never matches it; write 22-23,0-2"),
        ("0 0 * * sat-sun", "write 6-7"),
        ("0 0 * * 1#2", "misleading day-of-week: cron takes 1#2 for 1, and drops the rest"),
        ("0 9 * * 1, 3", "bad day-of-week: there is a comma too many"),
        ("* * * *", "bad day-of-week: it is missing"),
        ("0 0 0 1 1 * 2030", "six with the second first"),
        ("@every 5m", "the macros are"),
        ("500ms", "whole number of seconds"),
        ("0", "at least one"),
        ("monthly", "not a cron expression or an interval"),
        ("", "not a cron expression or an interval"),
    ];
    for (text, expected) in cases {
        let error = text.parse::<When>().unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn an_expression_is_put_into_words() {
    let cases = [
        ("30 2 * * *", "at 02:30, every day"),
        ("* * * * *", "every minute"),
        ("* * * * * *", "every second"),
        ("*/5 9-17 * * mon-fri", "every 5 minutes of hours 9 to 17, on Monday to Friday"),
        ("@hourly", "at minute 0 of every hour"),
        ("9,39 */2 * * *", "at minutes 9 and 39 of every 2nd hour"),
        ("*/25 * * * *", "at minutes 0, 25 and 50 of every hour"),
        ("15 0,30 8,20 * * 6,0", "at 08:00:15, 08:30:15, 20:00:15 and 20:30:15, on Saturday and Sunday"),
        ("0 0 1,15 * 1", "at 00:00, on days 1 and 15 of the month, and also on every Monday"),
        ("0 0 */10 1-3 5", "at 00:00, on days 1, 11, 21 and 31 of the month, but only on Friday, in January to March"),
        ("0 0 1-31 * 1", "at 00:00, every day"),
        ("90m", "every 1h30m"),
    ];
    for (text, expected) in cases {
        assert_eq!(text.parse::<When>().unwrap().to_string(), expected);
    }
}

#[test]
fn times_beyond_the_recordings() {
    let cases = [
        ("24:00", "2025-01-16T00:00:00"),
        ("14h30", "2025-01-15T14:30:00"),
        ("1h30m", "2025-01-15T12:00:20"),
        ("now + 1h30m", "2025-01-15T12:00:00"),
        ("now + 30 seconds", "2025-01-15T10:30:50"),
        ("in 1 month", "2025-02-15T10:30:00"),
        ("Tomorrow at 9:15 PM", "2025-01-16T21:15:00"),
        ("31 July 2026, 10am", "2026-07-31T10:00:00"),
        ("Jul 31 0930", "2025-07-31T09:30:00"),
        ("2025/07/31 noon", "2025-07-31T12:00:00"),
        ("2030-07-31 14:30 +02:00", "2030-07-31T12:30:00"),
        ("noon Feb 29", "2028-02-29T12:00:00"),
        ("2020-01-01T00:00:00+01:00", "2019-12-31T23:00:00"),
    ];
    let resolve = |text: &str| {
        text.parse::<Spec>().ok()?.resolve("2025-01-15T10:30:20Z".parse().unwrap(), &zone("utc").unwrap()).ok()
    };
    for (text, expected) in cases {
        assert_eq!(resolve(text).map(|time| time.strftime("%FT%T").to_string()).as_deref(), Some(expected), "{text}");
    }
    let in_tokyo = "18:00 utc"
        .parse::<Spec>()
        .unwrap()
        .resolve("2030-06-01T16:00Z".parse().unwrap(), &zone("Asia/Tokyo").unwrap());
    assert_eq!(in_tokyo, Ok("2030-06-01T18:00Z".parse().unwrap()));
    for text in ["", "24:01", "13pm", "noon 9am", "today tomorrow", "now + 4000000000 years", "9am utc+2", "9 é"] {
        assert_eq!(resolve(text), None, "{text}");
    }
}

fn field(low: u32, high: u32) -> impl Strategy<Value = (String, Vec<u32>)> {
    (0..3, low..=high, low..=high, 1..8_usize).prop_map(move |(shape, a, b, step)| match shape {
        0 => (format!("*/{step}"), (low..=high).step_by(step).collect()),
        1 => (format!("{a},{b}"), vec![a, b]),
        _ => (format!("{}-{}/{step}", a.min(b), a.max(b)), (a.min(b)..=a.max(b)).step_by(step).collect()),
    })
}

const ZONES: [&str; 7] = [
    "America/New_York",
    "Europe/Dublin",
    "Australia/Lord_Howe",
    "America/Santiago",
    "Africa/Cairo",
    "Antarctica/Troll",
    "Pacific/Apia",
];

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    /// The model walks the minutes around a change of offset, as cron's own loop does.
    #[test]
    fn it_agrees_with_a_clock_that_is_watched(
        (minute, minutes) in field(0, 59), (hour, hours) in field(0, 23), name in prop::sample::select(&ZONES[..]), change in 0..20_usize,
    ) {
        let (zone, when) = (zone(name).unwrap(), format!("{minute} {hour} * * *").parse::<When>().unwrap());
        let change = zone.following("2010-01-01T00:00Z".parse().unwrap()).nth(change).unwrap().timestamp();
        let (start, one_minute) = (change - SignedDuration::from_hours(30), SignedDuration::from_mins(1));
        let matches = |shown: jiff::civil::DateTime| minutes.contains(&(shown.minute() as u32)) && hours.contains(&(shown.hour() as u32));
        let (mut expected, mut reached, mut now) = (Vec::new(), zone.to_datetime(start), start);
        for _ in 0..60 * 60 {
            now += one_minute;
            let mut is_newly_passed = false;
            while reached < zone.to_datetime(now) {
                reached += one_minute;
                is_newly_passed |= matches(reached);
            }
            let is_wildcard = minute.starts_with('*') || hour.starts_with('*');
            expected.extend(Some(now).filter(|_| if is_wildcard { matches(zone.to_datetime(now)) } else { is_newly_passed }));
        }
        let timetable = Timetable { when: &when, zone: &zone, origin: start };
        prop_assert_eq!(&timetable.after(start).take_while(|&time| time <= now).collect::<Vec<_>>(), &expected);
        for until in [change, change + SignedDuration::from_mins(45), now] {
            prop_assert_eq!(timetable.last(start, until), expected.iter().copied().rfind(|&time| time <= until));
            prop_assert_eq!(timetable.next(until).filter(|&time| time <= now), expected.iter().copied().find(|&time| time > until));
        }
    }

    #[test]
    fn no_text_makes_it_panic(text in "([0-9]{1,9}|[-+*/,:.@' ]|now|next|jul|mon|pm|h|years|é){0,12}", now in -1e11..2.5e11_f64) {
        let (now, zone) = (Timestamp::from_second(now as i64).unwrap(), zone("Europe/Berlin").unwrap());
        let _ = text.parse::<Spec>().map(|spec| spec.resolve(now, &zone));
        let _ = zzz_calendar::at::stamp(&text, now, &zone);
        let _ = text.parse::<When>().map(|when| (when.to_string(), Timetable { when: &when, zone: &zone, origin: now }.next(now)));
    }
}
