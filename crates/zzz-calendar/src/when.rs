//! When a schedule fires. The preview and the daemon both go through [`Timetable::next`].

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cron::Cron;
use crate::{Exactly, parse_duration};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum When {
    Cron(Cron),
    /// Whole seconds of real time.
    Interval(Duration),
    Boot,
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fields: Vec<_> = text.split_whitespace().collect();
        match (&fields[..], parse_duration(text)) {
            ([only], _) if only.eq_ignore_ascii_case("@reboot") => Ok(Self::Boot),
            (_, Ok(interval)) if interval.is_zero() || interval.subsec_nanos() > 0 => {
                Err("an interval is a whole number of seconds, and at least one".into())
            }
            (_, Ok(interval)) => Ok(Self::Interval(interval)),
            ([first, ..], _) if first.starts_with('@') || fields.len() > 2 || text.contains('*') => {
                Cron::parse(&fields).map(Self::Cron).map_err(|mistake| mistake.to_string())
            }
            _ => {
                Err(format!(r#"{text:?} is not a cron expression or an interval, such as "30 2 * * *", @daily or 90m"#))
            }
        }
    }
}

/// What it means, in words.
impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(cron) => cron.fmt(f),
            Self::Interval(interval) => write!(f, "every {}", Exactly(*interval)),
            Self::Boot => f.write_str("once in each boot"),
        }
    }
}

impl When {
    /// Whether it names only days that no calendar has, as February 30.
    pub fn is_never(&self) -> bool {
        matches!(self, Self::Cron(cron) if cron.next(Timestamp::UNIX_EPOCH, &TimeZone::UTC).is_none())
    }
}

/// The times of one schedule. All are whole seconds.
#[derive(Clone, Copy, Debug)]
pub struct Timetable<'a> {
    pub when: &'a When,
    pub zone: &'a TimeZone,
    /// What an interval is counted from, in both directions.
    pub origin: Timestamp,
}

impl Timetable<'_> {
    /// The first time strictly after `after`.
    pub fn next(self, after: Timestamp) -> Option<Timestamp> {
        match self.when {
            When::Cron(cron) => cron.next(second(whole_seconds(after))?, self.zone),
            When::Interval(interval) => {
                let (interval, after) = (interval.as_secs() as i64, whole_seconds(after));
                second(after + interval - (after - whole_seconds(self.origin)).rem_euclid(interval))
            }
            When::Boot => None,
        }
    }

    pub fn after(self, after: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next(after), move |&time| self.next(time))
    }

    /// The last time that is later than `after` and no later than `until`. It bisects, so years cost what hours do.
    pub fn last(self, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let within = |after| self.next(after).filter(|&time| time <= until);
        let (mut found, mut none_after) = (within(after)?, whole_seconds(until));
        while within(found).is_some() {
            let middle = found.as_second().midpoint(none_after).min(none_after - 1);
            match within(second(middle)?) {
                Some(later) => found = later,
                None => none_after = middle,
            }
        }
        Some(found)
    }
}

/// Rounded down, also before 1970.
fn whole_seconds(time: Timestamp) -> i64 {
    time.as_microsecond().div_euclid(1_000_000)
}

fn second(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}
