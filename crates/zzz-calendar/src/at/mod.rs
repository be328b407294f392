//! One moment, as `at` is told it: `teatime tomorrow`, `now + 3 days`, `10am Jul 31`.
//!
//! Beyond at's grammar, the parts may come in any order, and there are ISO dates, seconds and plain durations.

mod parse;

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};

use crate::parse_duration;

const MAX_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Instant(Timestamp),
    After(Duration),
    Calendar(Parts),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Parts {
    /// From midnight, up to a whole day.
    time: Option<SignedDuration>,
    is_utc: bool,
    day: Option<Day>,
    months: i64,
    days: i64,
    /// Real time, whatever the clocks do meanwhile.
    seconds: i64,
    /// Otherwise it counts from the start of this minute, as at does.
    is_to_the_second: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Day {
    Today,
    Tomorrow,
    Next(Weekday),
    Yearly { month: i8, day: i8 },
    On(Date),
}

/// Why a spec names no time that a job could wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Past(Timestamp),
    OutOfRange,
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a time is at most {MAX_BYTES} bytes long"));
        }
        let (text, lower) = (text.trim(), text.trim().to_ascii_lowercase());
        let length = lower.strip_prefix("in ").or(lower.strip_prefix('+')).unwrap_or(&lower);
        let instant = text.replace(" +", "+").replace(" -", "-").parse().ok();
        match (instant, parse_duration(length)) {
            (Some(instant), _) => Ok(Self(Kind::Instant(instant))),
            (_, Ok(duration)) if length.ends_with(char::is_alphabetic) => Ok(Self(Kind::After(duration))),
            _ => parse::parts(&lower)
                .map(Kind::Calendar)
                .map(Self)
                .map_err(|why| format!("{text:?} is not a time: {why}")),
        }
    }
}

impl From<Timestamp> for Spec {
    fn from(instant: Timestamp) -> Self {
        Self(Kind::Instant(instant))
    }
}

impl Spec {
    /// If it was given with its date and its offset, and so depends on nothing.
    pub fn instant(&self) -> Option<Timestamp> {
        if let Kind::Instant(instant) = self.0 { Some(instant) } else { None }
    }

    /// Only an [`instant`](Self::instant) may be in the past. Any other such time is most likely a slip.
    pub fn resolve(&self, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, Miss> {
        let parts = match &self.0 {
            Kind::Instant(instant) => return Ok(*instant),
            Kind::After(duration) => return now.checked_add(*duration).map_err(|_| Miss::OutOfRange),
            Kind::Calendar(parts) => parts,
        };
        let shown = zone.to_datetime(now).time();
        let this_minute = now - SignedDuration::new(shown.second().into(), shown.subsec_nanosecond());
        let base = if parts.is_to_the_second { now } else { this_minute };
        let on = |days_later| parts.resolve(base, zone, days_later).ok_or(Miss::OutOfRange);
        // A time of day alone means its next coming. In UTC, the date may be a day behind ours, or ahead.
        let (earliest, latest) = match parts {
            Parts { day: Some(_), .. } | Parts { time: None, .. } => (0, 0),
            Parts { is_utc: true, months: 0, days: 0, seconds: 0, .. } => (-1, 2),
            Parts { is_utc, .. } => (0, 1 + i64::from(*is_utc)),
        };
        let coming = (earliest..latest).find(|&days| on(days).is_ok_and(|time| time > now));
        match on(coming.unwrap_or(latest))? {
            time if time < this_minute => Err(Miss::Past(time)),
            time => Ok(time),
        }
    }
}

impl Parts {
    fn resolve(&self, base: Timestamp, zone: &TimeZone, days_later: i64) -> Option<Timestamp> {
        let shown = zone.to_datetime(base);
        let date = self.day.unwrap_or(Day::Today).date(shown.date())?;
        // As in at, a day that the later month lacks runs over into the next.
        let month = date.first_of_month().checked_add(Span::new().try_months(self.months).ok()?).ok()?;
        let date =
            month.checked_add(Span::new().try_days(i64::from(date.day()) - 1 + self.days + days_later).ok()?).ok()?;
        let start = match self.time {
            None if date == shown.date() => base,
            None => zone.to_timestamp(date.to_datetime(shown.time())).ok()?,
            Some(time) => {
                let zone = if self.is_utc { &TimeZone::UTC } else { zone };
                zone.to_timestamp(date.to_datetime(Time::midnight()).checked_add(time).ok()?).ok()?
            }
        };
        start.checked_add(SignedDuration::from_secs(self.seconds)).ok()
    }
}

impl Day {
    fn date(self, today: Date) -> Option<Date> {
        match self {
            Self::Today => Some(today),
            Self::Tomorrow => today.tomorrow().ok(),
            Self::Next(weekday) => today.nth_weekday(1, weekday).ok(),
            Self::On(date) => Some(date),
            Self::Yearly { month, day } => {
                (0..=8).filter_map(|years| Date::new(today.year() + years, month, day).ok()).find(|&date| date >= today)
            }
        }
    }
}

/// `[[CC]YY]MMDDhhmm[.ss]`, as `at -t` and `touch -t` take it. It may be in the past, but not in a gap.
pub fn stamp(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let (digits, second) = text.split_once('.').unwrap_or((text, "00"));
    if second.len() != 2 || !digits.bytes().chain(second.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (year, rest) = digits.split_at(digits.len().checked_sub(8)?);
    let year = if year.is_empty() { zone.to_datetime(now).year() } else { parse::year(year)? };
    let pair = |at: usize| rest[at..at + 2].parse().ok();
    let shown = DateTime::new(year, pair(0)?, pair(2)?, pair(4)?, pair(6)?, second.parse().ok()?, 0).ok()?;
    zone.to_timestamp(shown).ok().filter(|&time| zone.to_datetime(time) == shown)
}
