//! The monitor, as a pure fold: a check is a gauge, a limit and a reaction, and a reading past the limit is a breach.
//!
//! It takes no reading and carries out no reaction. Its time is running time, which stands still while the attempt is
//! frozen. Each check is breached at most once in an attempt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// With the unit of its limit and its readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gauge {
    /// Microseconds since the last one.
    KeepAlive,
    /// Microseconds since the last output.
    Silence,
    /// Probes missed in a row.
    Health,
    /// Bytes.
    Memory,
    /// Microseconds.
    CpuTime,
    /// Percent of one core.
    CpuShare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reaction {
    Note,
    Renice,
    Pause,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub gauge: Gauge,
    pub limit: u64,
    pub reaction: Reaction,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    pub check: Check,
    pub reading: u64,
    /// What the figure does not say, such as how a probe failed.
    pub detail: Option<String>,
}

impl Breach {
    /// For a fault that needs no check to be fatal.
    pub(crate) fn unwell(why: &str) -> Self {
        let check = Check { gauge: Gauge::Health, limit: 1, reaction: Reaction::Stop };
        Self { check, reading: 1, detail: Some(why.into()) }
    }
}

/// What a program shows of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sign {
    /// Neither keep-alives nor output are asked of it before this.
    Ready,
    Alive,
    /// It promises a keep-alive this often from now on; with zero, no more.
    AliveEvery(Duration),
    /// It asks for at least this long until its next keep-alive.
    Extend(Duration),
    Output,
}

pub(crate) struct Monitor {
    /// Those that are yet to be breached.
    checks: Vec<Check>,
    /// None until it is ready.
    marks: Option<Marks>,
}

/// What the gauges of time count from.
#[derive(Clone, Copy)]
struct Marks {
    alive: Duration,
    output: Duration,
}

impl Monitor {
    pub fn new(checks: Vec<Check>) -> Self {
        Self { checks, marks: None }
    }

    pub fn limit(&self, gauge: Gauge) -> Option<u64> {
        self.checks.iter().find(|check| check.gauge == gauge).map(|check| check.limit)
    }

    pub fn judge(&mut self, gauge: Gauge, reading: u64) -> Option<Breach> {
        let is_past = |limit| match gauge {
            Gauge::KeepAlive | Gauge::Silence | Gauge::Health => reading >= limit,
            Gauge::Memory | Gauge::CpuTime | Gauge::CpuShare => reading > limit,
        };
        let check = self.checks.extract_if(.., |check| check.gauge == gauge && is_past(check.limit)).next()?;
        Some(Breach { check, reading, detail: None })
    }

    pub fn hear(&mut self, sign: Sign, now: Duration) {
        if let Sign::AliveEvery(interval) = sign {
            let old = self.checks.extract_if(.., |check| check.gauge == Gauge::KeepAlive).next();
            let reaction = old.map_or(Reaction::Stop, |old| old.reaction);
            let check = Check { gauge: Gauge::KeepAlive, limit: micros(interval), reaction };
            self.checks.extend((check.limit > 0).then_some(check));
        }
        let interval = Duration::from_micros(self.limit(Gauge::KeepAlive).unwrap_or(0));
        match (sign, &mut self.marks) {
            (Sign::Ready, marks) => *marks = Some(Marks { alive: now, output: now }),
            (Sign::Alive | Sign::AliveEvery(_), Some(marks)) => marks.alive = now,
            (Sign::Extend(more), Some(marks)) => marks.alive = marks.alive.max((now + more).saturating_sub(interval)),
            (Sign::Output, Some(marks)) => marks.output = now,
            (_, None) => {}
        }
    }

    /// When the next [`tick`](Self::tick) matters.
    pub fn deadline(&self) -> Option<Duration> {
        self.since().filter_map(|(gauge, mark)| Some(mark + Duration::from_micros(self.limit(gauge)?))).min()
    }

    /// Reads the gauges of time. Call it until it finds nothing.
    pub fn tick(&mut self, now: Duration) -> Option<Breach> {
        self.since().find_map(|(gauge, mark)| self.judge(gauge, micros(now.saturating_sub(mark))))
    }

    fn since(&self) -> impl Iterator<Item = (Gauge, Duration)> + use<> {
        self.marks.into_iter().flat_map(|marks| [(Gauge::KeepAlive, marks.alive), (Gauge::Silence, marks.output)])
    }
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn monitor(gauge: Gauge, limit: u64) -> Monitor {
        Monitor::new(vec![Check { gauge, limit, reaction: Reaction::Note }])
    }

    /// The second in which it is breached, given the signs and their seconds.
    fn breached_at(gauge: Gauge, signs: &[(u32, Sign)]) -> Option<u32> {
        let mut monitor = monitor(gauge, micros(SECOND * 3));
        (0..100).find(|&second| {
            signs.iter().filter(|(at, _)| *at == second).for_each(|&(_, sign)| monitor.hear(sign, SECOND * second));
            let is_due = monitor.deadline().is_some_and(|deadline| deadline <= SECOND * second);
            assert_eq!(monitor.tick(SECOND * second).is_some(), is_due);
            is_due
        })
    }

    #[test]
    fn each_gauge_of_time_counts_from_its_own_sign_once_it_is_ready() {
        let signs = [(1, Sign::Alive), (10, Sign::Ready), (11, Sign::Output), (12, Sign::Alive)];
        assert_eq!(breached_at(Gauge::KeepAlive, &signs[..1]), None);
        assert_eq!([Gauge::KeepAlive, Gauge::Silence].map(|gauge| breached_at(gauge, &signs)), [Some(15), Some(14)]);
    }

    #[test]
    fn a_program_can_move_its_own_keep_alive() {
        let with = |sign| breached_at(Gauge::KeepAlive, &[(0, Sign::Ready), (2, sign)]);
        assert_eq!([with(Sign::AliveEvery(SECOND * 9)), with(Sign::AliveEvery(Duration::ZERO))], [Some(11), None]);
        assert_eq!([with(Sign::Extend(SECOND * 20)), with(Sign::Extend(Duration::ZERO))], [Some(22), Some(3)]);
    }

    #[test]
    fn a_check_is_breached_once_and_only_by_its_own_gauge() {
        let mut monitor = monitor(Gauge::Memory, 100);
        let readings = [(Gauge::CpuTime, 500), (Gauge::Memory, 100), (Gauge::Memory, 101), (Gauge::Memory, 500)];
        let breaches = readings.map(|(gauge, reading)| monitor.judge(gauge, reading).map(|breach| breach.reading));
        assert_eq!(breaches, [None, None, Some(101), None]);
    }
}
