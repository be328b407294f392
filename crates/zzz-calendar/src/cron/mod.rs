//! Cron expressions, with the meaning that Debian's cron gives them.

mod field;
mod words;

use std::fmt;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use field::Field;
pub use field::Unit;

const MACROS: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];
/// The rarest day is February 29 on one given weekday, which can be 40 years off.
const YEARS_SEARCHED: i16 = 41;
const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cron {
    second: Field,
    minute: Field,
    hour: Field,
    day: Field,
    month: Field,
    weekday: Field,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// The field that it is in, or the first that is missing. None for a macro, or for too many.
    pub unit: Option<Unit>,
    pub cause: String,
    /// Debian's cron would take it, and do something else than it says.
    pub is_misread: bool,
}

impl Mistake {
    /// What Debian's `crontab` calls the part that is bad.
    pub fn part(&self) -> &'static str {
        self.unit.map_or("time specifier", Unit::name)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", if self.is_misread { "misleading" } else { "bad" }, self.part(), self.cause)
    }
}

impl Cron {
    /// A macro other than `@reboot`, five fields, or six that start with the second.
    pub fn parse(fields: &[&str]) -> Result<Self, Mistake> {
        let mistake = |unit, cause: &str| Mistake { unit, cause: cause.into(), is_misread: false };
        let (second, rest) = match fields {
            [name, rest @ ..] if name.starts_with('@') => {
                let found = MACROS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name) && rest.is_empty());
                let known = "the macros are @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @reboot";
                return Self::parse(&found.ok_or_else(|| mistake(None, known))?.1.split(' ').collect::<Vec<_>>());
            }
            _ if fields.len() > 6 => return Err(mistake(None, "there are five fields, or six with the second first")),
            [second, rest @ ..] if fields.len() == 6 && !fields.iter().any(|it| it.ends_with(',')) => (*second, rest),
            _ => ("0", fields),
        };
        let mut texts = std::iter::once(second).chain(rest.iter().copied());
        let mut field = |unit| match texts.next() {
            Some(text) => Field::parse(text, unit),
            None => Err(mistake(Some(unit), "it is missing; the fields are minute, hour, day, month and weekday")),
        };
        Ok(Self {
            second: field(Unit::Second)?,
            minute: field(Unit::Minute)?,
            hour: field(Unit::Hour)?,
            day: field(Unit::Day)?,
            month: field(Unit::Month)?,
            weekday: field(Unit::Weekday)?,
        })
    }

    /// `after` is a whole second.
    pub(crate) fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self.minute.is_starred || self.hour.is_starred {
            true => self.next_in_real_time(after, zone),
            false => self.next_fixed(after, zone),
        }
    }

    /// Whenever a clock on the wall shows such a time: twice in a fold, and not in a gap.
    fn next_in_real_time(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut from = after.checked_add(SECOND).ok()?;
        loop {
            let offset = zone.to_offset(from);
            let found = offset.to_timestamp(self.first_from(offset.to_datetime(from))?).ok()?;
            match zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if change <= found => from = change,
                _ => return Some(found),
            }
        }
    }

    /// Each such time once: in a fold's first pass, or as a gap ends.
    fn next_fixed(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut shown = zone.to_datetime(after);
        loop {
            shown = self.first_from(shown.checked_add(SECOND).ok()?)?;
            let ambiguous = zone.to_ambiguous_timestamp(shown);
            let found = match (ambiguous.offset(), ambiguous.earlier().ok()?) {
                (AmbiguousOffset::Gap { .. }, before) => zone.following(before).next()?.timestamp(),
                (_, found) => found,
            };
            if found > after {
                return Some(found);
            }
        }
    }

    fn first_from(&self, from: DateTime) -> Option<DateTime> {
        let (mut date, mut time) = (from.date(), from.time());
        while date.year() - from.year() <= YEARS_SEARCHED {
            if !self.month.has(date.month()) {
                date = date.last_of_month();
            } else if self.is_on(date)
                && let Some(time) = self.time_from(time)
            {
                return Some(date.to_datetime(time));
            }
            (date, time) = (date.tomorrow().ok()?, Time::midnight());
        }
        None
    }

    fn needs_both_days(&self) -> bool {
        self.day.is_starred || self.weekday.is_starred
    }

    fn is_on(&self, date: Date) -> bool {
        let (by_day, by_weekday) = (self.day.has(date.day()), self.weekday.has(date.weekday().to_sunday_zero_offset()));
        if self.needs_both_days() { by_day && by_weekday } else { by_day || by_weekday }
    }

    fn time_from(&self, from: Time) -> Option<Time> {
        self.hour.values_from(from.hour()).find_map(|hour| {
            let from = if hour == from.hour() { from } else { Time::midnight() };
            self.minute.values_from(from.minute()).find_map(|minute| {
                let second = self.second.values_from(if minute == from.minute() { from.second() } else { 0 }).next()?;
                Time::new(hour, minute, second, 0).ok()
            })
        })
    }
}
