//! The limits that a running attempt is held to, and the words for one that it has passed. Its keeper does the judging.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Definition;
use crate::units::{About, Exactly, Size};
use crate::words::spelt;

pub const DEFAULT_PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// With the unit of its limit and its readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gauge {
    /// Microseconds.
    KeepAlive,
    /// Microseconds.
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

impl Gauge {
    /// The option that sets its limit.
    pub fn option(self) -> &'static str {
        match self {
            Self::KeepAlive => "keep-alive",
            Self::Silence => "max-silence",
            Self::Health => "health",
            Self::Memory => "max-memory",
            Self::CpuTime | Self::CpuShare => "max-cpu",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Note,
    Renice,
    Pause,
    #[default]
    Stop,
}

spelt!(Action { Note => "note", Renice => "renice", Pause => "pause", Stop => "stop" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub gauge: Gauge,
    pub limit: u64,
    pub action: Action,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checks {
    pub keep_alive: Option<Check>,
    pub silence: Option<Check>,
    pub memory: Option<Check>,
    pub cpu: Option<Check>,
    pub health: Option<Box<Health>>,
}

impl Checks {
    pub fn all(&self) -> impl Iterator<Item = Check> + use<> {
        let health =
            self.health.as_ref().map(|it| Check { gauge: Gauge::Health, limit: it.misses.into(), action: it.action });
        [self.keep_alive, self.silence, self.memory, self.cpu, health].into_iter().flatten()
    }

    /// A group has no process to measure, so each of its commands is held to its limits.
    pub fn under(self, group: &Self) -> Self {
        Self {
            silence: self.silence.or(group.silence),
            memory: self.memory.or(group.memory),
            cpu: self.cpu.or(group.cpu),
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    pub probe: Probe,
    pub interval: Duration,
    pub misses: u32,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// With its timeout.
    Port(u16, Option<Duration>),
    Job(Box<Definition>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    pub check: Check,
    pub reading: u64,
    /// How a probe failed.
    pub detail: Option<String>,
}

impl Breach {
    /// As in "memory reached 212 MiB, over its limit of 60 MiB".
    pub(crate) fn finding(&self) -> String {
        let (limit, reading, time) = (self.check.limit, self.reading, Duration::from_micros);
        let why = self.detail.as_deref().unwrap_or_default();
        match self.check.gauge {
            Gauge::KeepAlive => format!("no keep-alive for {}", Exactly(time(limit))),
            Gauge::Silence => format!("no output for {}", Exactly(time(limit))),
            Gauge::Health if reading == 1 => format!("unhealthy ({why})"),
            Gauge::Health => format!("unhealthy ({why}, {reading} times in a row)"),
            Gauge::Memory => format!("memory reached {}, over its limit of {}", Size(reading), Size(limit)),
            Gauge::CpuTime => {
                format!("CPU time reached {}, over its limit of {}", About(time(reading)), Exactly(time(limit)))
            }
            Gauge::CpuShare => format!("CPU use reached {reading}%, over its limit of {limit}%"),
        }
    }
}

/// What was done, and then the finding.
impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let done = match self.check.action {
            Action::Note => "noted",
            Action::Renice => "reniced",
            Action::Pause => "paused",
            Action::Stop => "stopped",
        };
        write!(f, "{done}: {}", self.finding())
    }
}

/// Of a whole process tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_micros: u64,
    pub peak_memory: u64,
}

impl Usage {
    /// Of two pieces of work, whose peaks need not have come together.
    pub fn and(self, other: Self) -> Self {
        Self { cpu_micros: self.cpu_micros + other.cpu_micros, peak_memory: self.peak_memory.max(other.peak_memory) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IoClass {
    Idle,
    BestEffort,
    Realtime,
}

spelt!(IoClass { Idle => "idle", BestEffort => "best-effort", Realtime => "realtime" });
