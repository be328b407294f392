//! What the writer knows of its machine, for the sake of timed work: its zone, its boot, its settings.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use zzz_core::id::JobId;
use zzz_core::name::Tag;
use zzz_core::schedule::{Record, Schedule};
use zzz_core::surroundings::Inheritance;
use zzz_core::time::{Now, Time};
use zzz_store::home::ConfigFile;

use crate::cluster::Here;

/// A smaller step back of the clock moves no due time enough to matter.
const STEP_MICROS: i64 = 500_000;

pub struct Almanac {
    pub here: Here,
    pub boot: String,
    /// The run of `zzz up` that this daemon belongs to.
    pub session: Option<Tag>,
    pub config_file: Option<ConfigFile>,
    /// This program.
    pub program: PathBuf,
    pub runs_kept: u64,
    /// Jobs whose attempts ended while there was no writer, until that is recorded.
    pub over: BTreeSet<JobId>,
    /// Every schedule is to be looked at, until that has been committed.
    pub is_review_due: bool,
    /// As they last were: the machine's zone, and how far the wall clock is ahead of the steady one.
    pub zone_name: Option<String>,
    pub lead: i64,
    /// The day that was last asked about, with its first moment and the next day's.
    pub day: Option<(Range<Time>, Date)>,
}

impl Almanac {
    pub fn watch_clock(&mut self, now: Now) {
        let lead = now.wall.0 - now.steady.0;
        self.is_review_due |= lead < std::mem::replace(&mut self.lead, lead).saturating_sub(STEP_MICROS);
    }

    /// In the machine's zone.
    pub fn day_of(&mut self, time: Time) -> Date {
        if let Some((_, day)) = self.day.as_ref().filter(|(span, _)| span.contains(&time)) {
            return *day;
        }
        let moment = Timestamp::from(time).to_zoned_datetime(machine_zone());
        let start = |day: Date| Some(Time::from(day.to_zoned_datetime(machine_zone()).ok()?.timestamp()));
        let span = start(moment.date()).zip(moment.date().tomorrow().ok().and_then(start));
        self.day = span.map(|(start, end)| (start..end, moment.date()));
        moment.date()
    }

    /// For the schedules in its files, each run of `zzz up` is a boot.
    pub fn boot_of(&self, record: &Record) -> &str {
        self.boot_for(record.source.as_ref().is_some_and(|source| source.is_from_up))
    }

    pub fn boot_for(&self, is_from_up: bool) -> &str {
        // A cluster as a whole never boots. Each node sees to its own.
        if self.here.is_shared() {
            "cluster"
        } else {
            self.session.as_deref().filter(|_| is_from_up).unwrap_or(&self.boot)
        }
    }
}

/// In a cluster, a schedule keeps the zone of the node that has declared it, whichever node sees to it.
pub fn kept_zone(record: &Record, here: &Here) -> Option<TimeZone> {
    zzz_calendar::zone(record.machine_zone.as_deref().filter(|_| here.is_shared())?).ok()
}

/// Whatever `TZ` the daemon itself was started with.
pub fn machine_zone() -> TimeZone {
    TimeZone::try_system_with_tz_env(None).unwrap_or(TimeZone::UTC)
}

pub fn zone_name(zone: &TimeZone) -> String {
    zone.iana_name().unwrap_or_default().into()
}

/// The zone that a captured `TZ` names.
pub fn captured_zone(inheritance: &Inheritance) -> Option<TimeZone> {
    let named = inheritance.variables().find_map(|variable| variable.strip_prefix(b"TZ="))?;
    TimeZone::try_system_with_tz_env(Some(named)).ok()
}

/// None if it goes by the machine's.
pub fn own_zone(schedule: &Schedule, inheritance: Option<&Inheritance>) -> Option<TimeZone> {
    schedule.zone.clone().or_else(|| captured_zone(inheritance?))
}
