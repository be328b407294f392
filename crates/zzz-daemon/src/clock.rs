//! The home's steady clock: the machine's monotonic one, carried across reboots by the wall clock.
//!
//! The nodes of a cluster all keep theirs at one distance from the database's clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use rustix::time::{ClockId, clock_gettime};
use zzz_core::life::Epoch;
use zzz_core::time::{Now, Steady, Time};
use zzz_store::ledger::ClockReading;

#[derive(Clone, Debug)]
pub struct Clock {
    epoch: Epoch,
    /// From the monotonic clock to the steady one.
    offset: Arc<AtomicI64>,
    /// From the database's clock to the steady one, if the ledger is shared.
    lead: Option<i64>,
}

fn micros(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

pub fn wall() -> Time {
    Time(zzz_process::wall_micros())
}

impl Clock {
    pub fn resume(epoch: Epoch, last: Option<&ClockReading>) -> Self {
        let offset = offset(&epoch, last, micros(ClockId::Monotonic), wall());
        Self { epoch, offset: Arc::new(offset.into()), lead: None }
    }

    /// It must [follow](Self::follow) the database once before it is read.
    pub fn shared(epoch: Epoch, last: Option<&ClockReading>) -> Self {
        let lead = last.map_or(0, |last| last.now.steady.0 - last.now.wall.0);
        Self { epoch, offset: Arc::new(i64::MIN.into()), lead: Some(lead) }
    }

    /// It never goes back. `database` has been read already, so this is never ahead of that.
    pub fn follow(&self, database: Time) {
        self.offset.fetch_max(database.0 + self.lead.unwrap_or(0) - micros(ClockId::Monotonic), Ordering::Relaxed);
    }

    pub fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    pub fn now(&self) -> Now {
        Now { wall: wall(), steady: Steady(micros(ClockId::Monotonic) + self.offset.load(Ordering::Relaxed)) }
    }

    pub fn reading(&self, now: Now) -> ClockReading {
        let wall = self.lead.map_or(now.wall, |lead| Time(now.steady.0 - lead));
        let uptime = now.steady.0 - self.offset.load(Ordering::Relaxed);
        ClockReading { epoch: self.epoch.clone(), uptime, now: Now { wall, ..now } }
    }
}

fn offset(epoch: &Epoch, last: Option<&ClockReading>, uptime: i64, wall: Time) -> i64 {
    match last {
        Some(last) if last.epoch == *epoch => last.now.steady.0 - last.uptime,
        Some(last) => last.now.steady.plus(wall.since(last.now.wall)).0 - uptime,
        None => -uptime,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steady_clock_ignores_steps_and_never_goes_back() {
        let (same, next) = (Epoch("same".into()), Epoch("next".into()));
        let last = ClockReading { epoch: same.clone(), uptime: 50, now: Now { wall: Time(9000), steady: Steady(700) } };
        let steady = |epoch, uptime, wall| uptime + offset(epoch, Some(&last), uptime, Time(wall));

        assert_eq!(steady(&same, 60, 1), 710);
        assert_eq!(steady(&same, 60, 99_000), 710);
        assert_eq!(steady(&next, 5, 9100), 800);
        assert_eq!(steady(&next, 5, 1), 700);
    }
}
