//! How busy the machine may be for a queue, and the pure fold that makes the queue give way when it is busier.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Steady;
use crate::units::Size;
use crate::words::spelt;

/// A reading must fall to this percentage of its bound before the queue goes on, so that it does not flap.
const CALM_PERCENT: u64 = 80;
/// So many looks pass between the last freeze and the first thaw.
const RESTING_LOOKS: u32 = 6;

/// A load average or a percentage of pressure, in hundredths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Load(pub u32);

impl TryFrom<f64> for Load {
    type Error = String;

    fn try_from(load: f64) -> Result<Self, String> {
        match (0.0..=1e6).contains(&load) {
            true => Ok(Self((load * 100.0).round() as u32)),
            false => Err("expected a number from 0 to 1000000, such as 1.5".into()),
        }
    }
}

impl From<Load> for f64 {
    fn from(load: Load) -> Self {
        Self::from(load.0) / 100.0
    }
}

impl FromStr for Load {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().unwrap_or(f64::NAN).try_into()
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from(*self).fmt(f)
    }
}

/// The share of the time in which some process waits for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pressure {
    pub cpu: Option<Load>,
    pub memory: Option<Load>,
    pub io: Option<Load>,
}

/// `40` is for all three, and `memory=10,io=30` for those two.
impl FromStr for Pressure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("{text:?} is not a percentage such as 40, or several such as cpu=60,memory=10,io=30");
        let mut pressure = Self::default();
        for piece in text.split(',') {
            let (kind, percent) = piece.split_once('=').unwrap_or(("", piece));
            let percent = percent.trim().trim_end_matches('%').parse().ok().filter(|&it| it <= Load(10_000));
            let most = Some(percent.ok_or_else(wrong)?);
            match kind.trim().to_ascii_lowercase().as_str() {
                "" => pressure = Self { cpu: most, memory: most, io: most },
                "cpu" => pressure.cpu = most,
                "memory" => pressure.memory = most,
                "io" => pressure.io = most,
                _ => return Err(wrong()),
            }
        }
        Ok(pressure)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WhenBusy {
    /// Start nothing.
    #[default]
    Hold,
    /// Also freeze what runs.
    Pause,
}

spelt!(WhenBusy { Hold => "hold", Pause => "pause" });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Bounds {
    pub max_load: Option<Load>,
    pub max_pressure: Pressure,
    pub min_free_memory: Option<u64>,
    pub when_busy: WhenBusy,
}

impl Bounds {
    /// Zero is how a bound is taken off.
    pub fn without_zeros(mut self) -> Self {
        let Pressure { cpu, memory, io } = &mut self.max_pressure;
        [&mut self.max_load, cpu, memory, io].into_iter().for_each(|most| _ = most.take_if(|most| most.0 == 0));
        Self { min_free_memory: self.min_free_memory.filter(|&least| least > 0), ..self }
    }

    pub fn all(self) -> impl Iterator<Item = (Measure, u64)> {
        let Pressure { cpu, memory, io } = self.max_pressure;
        let mosts = [
            (Measure::Load, self.max_load),
            (Measure::CpuPressure, cpu),
            (Measure::MemoryPressure, memory),
            (Measure::IoPressure, io),
        ];
        let mosts = mosts.into_iter().filter_map(|(measure, most)| Some((measure, most?.0.into())));
        mosts.chain(self.min_free_memory.map(|least| (Measure::FreeMemory, least)))
    }
}

/// As in "the load average is 4 or more".
impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.all().map(|(measure, bound)| match measure {
            Measure::FreeMemory => format!("{measure} is under {}", measure.show(bound)),
            _ => format!("{measure} is {} or more", measure.show(bound)),
        });
        f.write_str(&crate::words::joined(each, ", or "))
    }
}

/// Free memory is in bytes, and the others are in hundredths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Load,
    CpuPressure,
    MemoryPressure,
    IoPressure,
    FreeMemory,
}

spelt!(Measure {
    Load => "the load average",
    CpuPressure => "CPU pressure",
    MemoryPressure => "memory pressure",
    IoPressure => "I/O pressure",
    FreeMemory => "free memory",
});

impl Measure {
    fn show(self, number: u64) -> String {
        match self {
            Self::FreeMemory => Size(number).to_string(),
            Self::Load => Load(number as u32).to_string(),
            _ => format!("{}%", Load(number as u32)),
        }
    }
}

/// A reading that is past its bound, or has not come back far enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strain {
    measure: Measure,
    bound: u64,
    reading: u64,
}

impl Strain {
    fn is_past(self, mark: u64) -> bool {
        if self.measure == Measure::FreeMemory { self.reading < mark } else { self.reading >= mark }
    }

    fn calm_mark(self) -> u64 {
        match self.measure {
            Measure::FreeMemory => self.bound.saturating_mul(100) / CALM_PERCENT,
            _ => (self.bound * CALM_PERCENT).div_ceil(100),
        }
    }
}

/// Completes "until …".
impl fmt::Display for Strain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measure, side) = (self.measure, if self.measure == Measure::FreeMemory { "above" } else { "below" });
        write!(f, "{measure} is {side} {}; it is {}", measure.show(self.calm_mark()), measure.show(self.reading))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// The least important of its running jobs.
    Freeze(Strain),
    /// The most important of those that it has frozen.
    Thaw,
    ThawAll,
}

/// How a queue stands at a look.
pub struct Look {
    pub now: Steady,
    /// It moves one job in this time, so that each move shows in the readings before the next.
    pub interval: Duration,
    pub running: u64,
    pub yielded: u64,
}

/// One queue's.
#[derive(Default)]
pub struct Governor {
    /// While there is one, the queue starts nothing.
    pub strain: Option<Strain>,
    next_move: Steady,
    next_thaw: Steady,
}

impl Governor {
    pub fn step(&mut self, bounds: Bounds, read: impl Fn(Measure) -> u64, look: &Look) -> Option<Move> {
        let &Look { now, interval, running, yielded } = look;
        let readings: Vec<_> =
            bounds.all().map(|(measure, bound)| Strain { measure, bound, reading: read(measure) }).collect();
        let over = readings.iter().copied().find(|it| it.is_past(it.bound));
        let was_strained = self.strain.is_some();
        self.strain = over.or(readings.iter().copied().find(|it| was_strained && it.is_past(it.calm_mark())));
        if bounds.when_busy == WhenBusy::Hold || readings.is_empty() {
            return (yielded > 0).then_some(Move::ThawAll);
        }
        // A frozen job gives no memory back, so one is left running, that it may end.
        let floor = u64::from(self.strain.is_some_and(|it| it.measure == Measure::FreeMemory));
        let decision = match over {
            _ if now < self.next_move => return None,
            Some(strain) if running > floor => Move::Freeze(strain),
            _ if yielded > 0 && now >= self.next_thaw && (self.strain.is_none() || running < floor) => Move::Thaw,
            _ => return None,
        };
        self.next_move = now.plus(interval);
        if decision != Move::Thaw {
            self.next_thaw = now.plus(interval * RESTING_LOOKS);
        }
        Some(decision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of three jobs run after each look, with a `*` while new starts are held.
    fn running(bounds: Bounds, readings: &[u64]) -> String {
        let (mut governor, mut running, interval) = (Governor::default(), 3, Duration::from_secs(5));
        let each = (0..).zip(readings).map(|(turn, &reading)| {
            // A busy daemon looks more often, which must not hurry the moves.
            for now in [Steady(0).plus(interval * turn); 2] {
                match governor.step(bounds, |_| reading, &Look { now, interval, running, yielded: 3 - running }) {
                    Some(Move::Freeze(_)) => running -= 1,
                    Some(Move::Thaw) => running += 1,
                    Some(Move::ThawAll) => running = 3,
                    None => {}
                }
            }
            format!("{running}{}", if governor.strain.is_some() { "*" } else { "" })
        });
        each.collect::<Vec<_>>().join(" ")
    }

    const BY_LOAD: Bounds = Bounds {
        max_load: Some(Load(100)),
        max_pressure: Pressure { cpu: None, memory: None, io: None },
        min_free_memory: None,
        when_busy: WhenBusy::Pause,
    };

    #[test]
    fn a_load_that_hovers_at_the_bound_does_not_make_it_flap() {
        let hold = Bounds { when_busy: WhenBusy::Hold, ..BY_LOAD };
        assert_eq!(running(hold, &[99, 100, 99, 101, 80, 79, 99]), "3 3* 3* 3* 3* 3 3");
    }

    #[test]
    fn jobs_are_frozen_one_at_a_time_and_thawed_so_after_a_rest() {
        assert_eq!(running(BY_LOAD, &[200, 150, 90, 50, 50, 50, 50, 50, 50, 50]), "2* 1* 1* 1 1 1 1 2 3 3");
        assert_eq!(running(BY_LOAD, &[200; 4]), "2* 1* 0* 0*");
    }

    #[test]
    fn want_of_memory_leaves_one_job_running() {
        let bounds = Bounds { max_load: None, min_free_memory: Some(100), ..BY_LOAD };
        assert_eq!(running(bounds, &[100, 99, 9, 9, 124, 125]), "3 2* 1* 1* 1* 1");
    }
}
