//! What a cron expression means, in words.

use std::fmt;

use super::{Cron, Field, Unit};
use crate::{MONTHS, WEEKDAYS};

/// Up to this many times in a day are spelt out.
const MOST_TIMES: usize = 6;

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (times, is_of_day) = self.times();
        let days = match (self.days(), is_of_day) {
            (Some(days), _) => format!(", {days}"),
            (None, true) => ", every day".into(),
            (None, false) => String::new(),
        };
        let months =
            some_of(self.month, Unit::Month).map(|months| listed(&months, |it| MONTHS[it as usize - 1].into()));
        write!(f, "{times}{days}{}", months.map(|months| format!(", in {months}")).unwrap_or_default())
    }
}

impl Cron {
    /// Says too whether they are times of day.
    fn times(&self) -> (String, bool) {
        let [seconds, minutes, hours] = [self.second, self.minute, self.hour].map(values);
        if seconds.len() == 1 && minutes.len() * hours.len() <= MOST_TIMES {
            let second = if seconds == [0] { String::new() } else { format!(":{:02}", seconds[0]) };
            let time = |hour: i8| minutes.iter().map(move |minute| format!("{hour:02}:{minute:02}"));
            let times = hours.iter().flat_map(|&hour| time(hour)).map(|time| time + &second);
            return (format!("at {}", with_and(times.collect())), true);
        }
        let mut words = String::new();
        let mut is_pace_given = false;
        let has_seconds = seconds != [0];
        let dials = [(seconds, "second", 60), (minutes, "minute", 60), (hours, "hour", 24)];
        for (values, noun, count) in dials.into_iter().skip(usize::from(!has_seconds)) {
            let lead = |first, later| if words.is_empty() { first } else { later };
            words += &match step(&values, count) {
                Some(1) if is_pace_given => String::new(),
                Some(1) => format!("{}every {noun}", lead("", " of ")),
                Some(step) if words.is_empty() => format!("every {step} {noun}s"),
                Some(step) => format!(" of every {} {noun}", ordinal(step)),
                None => format!("{}{}", lead("at ", " of "), counted(noun, &values)),
            };
            is_pace_given = step(&values, count).is_some();
        }
        (words, false)
    }

    /// None for all.
    fn days(&self) -> Option<String> {
        let days = some_of(self.day, Unit::Day).map(|days| format!("on {} of the month", counted("day", &days)));
        let weekdays = some_of(self.weekday, Unit::Weekday).map(|mut weekdays| {
            weekdays.iter_mut().filter(|day| **day == 0).for_each(|sunday| *sunday = 7);
            weekdays.sort_unstable();
            listed(&weekdays, |day| WEEKDAYS[day as usize % 7].into())
        });
        match (days, weekdays, self.needs_both_days()) {
            (Some(days), Some(weekdays), true) => Some(format!("{days}, but only on {weekdays}")),
            (Some(days), Some(weekdays), false) => Some(format!("{days}, and also on every {weekdays}")),
            (days, weekdays, true) => days.or(weekdays.map(|weekdays| format!("on {weekdays}"))),
            (.., false) => None,
        }
    }
}

fn values(field: Field) -> Vec<i8> {
    field.values_from(0).collect()
}

/// None if it has them all.
fn some_of(field: Field, unit: Unit) -> Option<Vec<i8>> {
    Some(values(field)).filter(|values| values.len() < if unit == Unit::Weekday { 7 } else { unit.range().len() })
}

/// If they start at 0 and go evenly round a dial of `count`.
fn step(values: &[i8], count: usize) -> Option<usize> {
    let step = count / values.len();
    let is_even = step * values.len() == count && values.iter().map(|&it| it as usize).eq((0..count).step_by(step));
    (values.len() > 1 && is_even).then_some(step)
}

fn ordinal(number: usize) -> String {
    match number {
        2 => "2nd".into(),
        3 => "3rd".into(),
        _ => format!("{number}th"),
    }
}

fn counted(noun: &str, values: &[i8]) -> String {
    format!("{noun}{} {}", if values.len() == 1 { "" } else { "s" }, listed(values, |value| value.to_string()))
}

fn listed(values: &[i8], name: impl Fn(i8) -> String) -> String {
    let items = values.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match *run {
        [first, _, .., last] => vec![format!("{} to {}", name(first), name(last))],
        _ => run.iter().copied().map(&name).collect(),
    });
    with_and(items.collect())
}

fn with_and(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}
