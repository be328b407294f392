//! Two clocks: the wall clock says when something happened, the steady one how long to wait.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

macro_rules! microsecond_clock {
    ($(#[$doc:meta] $name:ident),*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl $name {
            pub fn plus(self, duration: Duration) -> Self {
                Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(i64::MAX)))
            }

            /// Zero if `earlier` is in fact later.
            pub fn since(self, earlier: Self) -> Duration {
                Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
            }
        }
    )*};
}

microsecond_clock! {
    /// Microseconds since 1970 on the wall clock, which can be set.
    Time,
    /// Microseconds on a home's own clock, which nobody can set and which carries on across reboots.
    Steady
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::from_microsecond(time.0).unwrap_or(Self::MAX)
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self(time.as_microsecond())
    }
}

impl Time {
    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(Self(0).plus(duration).0))
    }

    pub fn whole_second(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1_000_000))
    }

    /// For people.
    pub fn shown(self, zone: &TimeZone) -> String {
        Timestamp::from(self).to_zoned_datetime(zone.clone()).strftime("%F %T %Z").to_string()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Now {
    pub wall: Time,
    pub steady: Steady,
}

impl Now {
    /// What the wall clock will read at `due`, if nobody sets it.
    pub fn wall_at(self, due: Steady) -> Time {
        self.wall.plus(due.since(self.steady))
    }
}
