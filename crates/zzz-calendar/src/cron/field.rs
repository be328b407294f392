//! One field of a cron expression. What Debian's cron would silently drop, or take as never, is refused here.

use std::ops::RangeInclusive;

use super::Mistake;
use crate::{MONTHS, WEEKDAYS, named};

/// Longer than `wednesday-saturday/2`.
const MAX_ITEM_CHARS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

impl Unit {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Second => "second",
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day-of-month",
            Self::Month => "month",
            Self::Weekday => "day-of-week",
        }
    }

    /// As it may be written: Sunday is both 0 and 7.
    pub(super) fn range(self) -> RangeInclusive<i8> {
        match self {
            Self::Second | Self::Minute => 0..=59,
            Self::Hour => 0..=23,
            Self::Day => 1..=31,
            Self::Month => 1..=12,
            Self::Weekday => 0..=7,
        }
    }

    fn value(self, text: &str) -> Result<i8, String> {
        let (by_name, example) = match self {
            Self::Month => (named(text, &MONTHS).map(|index| index + 1), ", or a name such as jan"),
            Self::Weekday => (named(text, &WEEKDAYS), ", or a name such as mon"),
            _ => (None, ""),
        };
        let value = by_name.map(usize::from).or_else(|| number(text)).and_then(|value| value.try_into().ok());
        let (low, high) = self.range().into_inner();
        value
            .filter(|value| self.range().contains(value))
            .ok_or_else(|| format!("{text:?} is not a number from {low} to {high}{example}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Field {
    bits: u64,
    /// It begins with `*`. That alone decides how days combine, and what daylight saving does.
    pub is_starred: bool,
}

impl Field {
    pub fn parse(text: &str, unit: Unit) -> Result<Self, Mistake> {
        let mut bits = 0_u64;
        for item in text.split(',') {
            for value in item_values(item, unit)? {
                bits |= 1 << if unit == Unit::Weekday { value % 7 } else { value };
            }
        }
        Ok(Self { bits, is_starred: text.starts_with('*') })
    }

    pub fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    pub fn values_from(self, low: i8) -> impl Iterator<Item = i8> {
        (low..(u64::BITS - self.bits.leading_zeros()) as i8).filter(move |&value| self.has(value))
    }
}

fn item_values(item: &str, unit: Unit) -> Result<impl Iterator<Item = i8>, Mistake> {
    let mistake = |cause, is_misread| Mistake { unit: Some(unit), cause, is_misread };
    let (first, last, step) = bounds(item, unit).map_err(|cause| {
        // Cron stops reading at a mark that it does not expect.
        let mut marks =
            item.char_indices().take(MAX_ITEM_CHARS).filter(|(_, c)| !c.is_ascii_alphanumeric() && *c != '*');
        let taken = marks.find(|&(at, mark)| {
            bounds(&item[..at], unit).is_ok() && (!"-/".contains(mark) || item[..at].contains([mark, '/']))
        });
        match taken {
            _ if item.contains('~') => {
                let cause = "~ is cronie's random choice; write one value, and spread it with RANDOM_DELAY or :jitter";
                mistake(cause.into(), taken.is_some())
            }
            Some((at, _)) => mistake(format!("cron takes {item} for {}, and drops the rest", &item[..at]), true),
            None => mistake(cause, false),
        }
    })?;
    if first > last {
        let (low, high) = unit.range().into_inner();
        let wrapped = if last == 0 && unit == Unit::Weekday { String::new() } else { format!(",{low}-{last}") };
        return Err(mistake(
            format!("{item} runs backwards, and cron never matches it; write {first}-{high}{wrapped}"),
            true,
        ));
    }
    Ok((first..=last).step_by(step))
}

/// With its step.
fn bounds(item: &str, unit: Unit) -> Result<(i8, i8, usize), String> {
    let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
    let (low, high) = unit.range().into_inner();
    let (first, last) = match (range.split_once('-'), step) {
        _ if item.is_empty() => return Err("there is a comma too many, or a space after one".into()),
        _ if range == "*" => (low, high),
        (Some((first, last)), _) => (unit.value(first)?, unit.value(last)?),
        (None, None) => (unit.value(range)?, unit.value(range)?),
        (None, Some(step)) => {
            return Err(format!("a step needs a range before it, as in {}-{high}/{step}", unit.value(range)?));
        }
    };
    let step = step.map_or(Ok(1), |text| {
        number(text).filter(|&step| step > 0).ok_or_else(|| format!("the step {text:?} is not a number above 0"))
    })?;
    Ok((first, last, step))
}

fn number(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
