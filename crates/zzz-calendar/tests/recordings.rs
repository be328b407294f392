//! The calendar, held to what Debian's cron and at were recorded doing. `data/README.md` has the method.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use jiff::Timestamp;
use serde_json::Value;
use zzz_calendar::at::{self, Spec};
use zzz_calendar::cron::Cron;
use zzz_calendar::{Timetable, When, zone};

fn records(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn text<'a>(record: &'a Value, field: &str) -> &'a str {
    record[field].as_str().unwrap()
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn cron_fires_when_debians_did() {
    let mut count = 0;
    for record in records(include_str!("data/cron-times.jsonl")) {
        let (when, after): (When, _) = (text(&record, "expr").parse().unwrap(), time(&record["after"]));
        let timetable = Timetable { when: &when, zone: &zone(text(&record, "tz")).unwrap(), origin: after };
        let expected: Vec<_> = record["next"].as_array().unwrap().iter().map(time).collect();
        assert_eq!(timetable.after(after).take(5).collect::<Vec<_>>(), expected, "{record}");
        assert_eq!(when.is_never(), expected.is_empty(), "{record}");
        count += 1;
    }
    assert_eq!(count, 280);
}

#[test]
fn what_debians_cron_refuses_or_misreads_is_refused() {
    let mut taken = Vec::new();
    for record in records(include_str!("data/cron-syntax.jsonl")) {
        let line: Vec<_> = text(&record, "line").split_whitespace().collect();
        match Cron::parse(&line[..line.len().min(if line[0].starts_with('@') { 1 } else { 5 })]) {
            Ok(_) => taken.push(text(&record, "expr").to_owned()),
            Err(mistake) if record["trap"] == true => assert!(mistake.is_misread, "{record}"),
            // Debian takes the stars for one field, and goes on to blame the next.
            Err(_) if record["expr"] == "*****" => {}
            Err(mistake) => {
                assert!(
                    text(&record, "stderr").contains(&format!(": bad {}\n", mistake.part())) && !mistake.is_misread,
                    "{record}"
                );
            }
        }
    }
    // Debian takes the last too, with the 0 as the start of its command.
    assert_eq!(taken, ["0 0 * * Sunday", "0 0 1 january *", "@DAILY", "@Hourly", "@daily 0"]);
}

/// What zzz makes of the times that at refuses or misreads. Every other such time is refused.
const BETTER: [(&str, &str); 23] = [
    ("now + 2 days - 1 hour", "2025-01-17T09:30Z"),
    ("+ 5 minutes", "2025-01-15T10:35:20Z"),
    ("now + 5 mins", "2025-01-15T10:35Z"),
    ("now + 2h", "2025-01-15T12:30Z"),
    ("tomorrow 9am", "2025-01-16T09:00Z"),
    ("friday 5pm", "2025-01-17T17:00Z"),
    ("now next day", "2025-01-16T10:30Z"),
    ("Jul 31 10am", "2025-07-31T10:00Z"),
    ("2025-07-31 14:30", "2025-07-31T14:30Z"),
    ("2025-07-31T14:30", "2025-07-31T14:30Z"),
    ("noon Jul 31 UTC", "2025-07-31T12:00Z"),
    ("noon GMT", "2025-01-15T12:00Z"),
    ("now UTC", "2025-01-15T10:30Z"),
    ("2:30 tomorrow", "2025-03-09T03:30-04:00"),
    ("now + 24 hours", "2025-10-26T11:00+01:00"),
    ("now + 24 hours", "2025-11-02T11:00-05:00"),
    ("2:15 tomorrow", "2025-10-05T02:45+11:00"),
    ("now + 1 day", "2025-10-05T12:00+11:00"),
    ("0:30 tomorrow", "2024-09-08T01:30-03:00"),
    ("now + 1 hour", "2025-03-30T03:30+02:00"),
    ("now + 45 minutes", "2025-03-30T03:15+02:00"),
    ("in 5 minutes", "2025-01-15T10:35:20Z"),
    ("14:30:15", "2025-01-15T14:30:15Z"),
];

#[test]
fn at_times_are_those_of_debians_at() {
    let mut better = Vec::new();
    for record in records(include_str!("data/at-times.jsonl")) {
        let (spec, now, zone) = (text(&record, "spec"), time(&record["now"]), zone(text(&record, "tz")).unwrap());
        let found = match spec.strip_prefix("-t ") {
            Some(stamp) => at::stamp(stamp, now, &zone),
            None => spec.parse::<Spec>().ok().and_then(|spec| spec.resolve(now, &zone).ok()),
        };
        match record["refused"] == true || record["trap"] == true {
            true => better.extend(found.map(|found| (spec.to_owned(), found))),
            false => assert_eq!(found, Some(time(&record["expect"])), "{record}"),
        }
    }
    assert_eq!(better, BETTER.map(|(spec, time)| (spec.to_owned(), time.parse().unwrap())));
}
