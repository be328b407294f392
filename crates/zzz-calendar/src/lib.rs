//! When: cron expressions, intervals, and the times that `at` takes.
//!
//! This crate is internal to zzz. It reads no clock, and nothing but [`zone`] touches a file.

pub mod at;
pub mod cron;
mod duration;
mod when;

use jiff::tz::{TimeZone, TimeZoneDatabase};

pub use duration::{Exactly, MAX_DURATION, parse_duration};
pub use when::{Timetable, When};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Its rules are the machine's, which get updates, or else those in zzz, since a container may have none. Only a name
/// that zzz has rules for is taken, so one that has been stored is found again on any machine.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    let bundled = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
    let known = bundled.map(|bundled| TimeZone::get(name).unwrap_or(bundled));
    known.ok_or_else(|| format!("{name:?} is not a time zone, such as Europe/Berlin or UTC"))
}

/// Which of `names` this is, in full or by its first three letters.
fn named(word: &str, names: &[&str]) -> Option<u8> {
    let is_it = |name: &&str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
    names.iter().position(is_it).map(|index| index as u8)
}
