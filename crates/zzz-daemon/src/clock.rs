//! The home's steady clock: the machine's monotonic one, carried across reboots by the wall clock.

use rustix::time::{ClockId, clock_gettime};
use zzz_core::life::Epoch;
use zzz_core::time::{Now, Steady, Time};
use zzz_store::ledger::ClockReading;

#[derive(Clone, Debug)]
pub struct Clock {
    epoch: Epoch,
    /// From the monotonic clock to the steady one.
    offset: i64,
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
        Self { epoch, offset }
    }

    pub fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    pub fn now(&self) -> Now {
        Now { wall: wall(), steady: Steady(micros(ClockId::Monotonic) + self.offset) }
    }

    pub fn reading(&self, now: Now) -> ClockReading {
        ClockReading { epoch: self.epoch.clone(), uptime: now.steady.0 - self.offset, now }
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
