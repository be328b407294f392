//! The robustifier's verdict on an attempt that has ended: success, another try, or the end of the road.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::attempt::{Exit, Halt, Outcome};
use crate::definition::Limit;
use crate::monitor::Gauge;
use crate::words::spelt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub ok_exit: Vec<u8>,
    pub retry: Option<Limit<u32>>,
    pub backoff: Option<Backoff>,
    /// Empty means any failure.
    pub retry_on: Vec<Failure>,
    pub give_up_after: Option<Duration>,
    pub on_interrupt: Option<OnInterrupt>,
    /// An attempt that has written a checkpoint spends no retry.
    pub retry_progress: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    pub base: Duration,
    pub multiplier: f64,
    pub cap: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { base: Duration::from_secs(1), multiplier: 2.0, cap: Duration::from_secs(300) }
    }
}

impl Backoff {
    fn delay(self, earlier_delays: u32) -> Duration {
        let growth = self.multiplier.powi(earlier_delays.try_into().unwrap_or(i32::MAX)).min(f64::MAX);
        Duration::try_from_secs_f64(self.base.as_secs_f64() * growth).map_or(self.cap, |delay| delay.min(self.cap))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Code(u8),
    Timeout,
    Signal,
    /// On memory or the CPU.
    Limit,
}

impl FromStr for Failure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = |_| format!("{text:?} is not an exit code, timeout, signal or limit");
        match text.to_ascii_lowercase().as_str() {
            "timeout" => Ok(Self::Timeout),
            "signal" => Ok(Self::Signal),
            "limit" => Ok(Self::Limit),
            code => code.parse().map(Self::Code).map_err(unknown),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => code.fmt(f),
            Self::Timeout => f.write_str("timeout"),
            Self::Signal => f.write_str("signal"),
            Self::Limit => f.write_str("limit"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInterrupt {
    Stop,
    Rerun,
}

spelt!(OnInterrupt { Stop => "stop", Rerun => "rerun" });

/// Why there is no further attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GiveUp {
    NoRetries,
    RetriesSpent,
    NotRetryable,
    OutOfTime,
    ToldToStop,
}

spelt!(GiveUp {
    NoRetries => "it has no retries",
    RetriesSpent => "its retries are spent",
    NotRetryable => "retry-on does not list that",
    OutOfTime => "the next try would come later than give-up-after allows",
    ToldToStop => "on-interrupt says to stop",
});

/// What a job has used up since it was added, or last retried by hand.
#[derive(Clone, Copy, Debug)]
pub struct Spent {
    pub retries: u32,
    pub time: Duration,
    /// How many attempts in a row were interrupted just before this one.
    pub interruptions: u32,
    /// It has checkpoints or steps to go on from, and this attempt has added to its checkpoints.
    pub can_resume: bool,
    pub has_progressed: bool,
    /// It is a group, and the step that was interrupted has `:on-interrupt stop`.
    pub bars_rerun: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Succeed,
    Again { after: Duration, spends_retry: bool },
    GiveUp(GiveUp),
}

impl Policy {
    /// A deadline with no count means: keep trying until then.
    pub fn retries(&self) -> Limit<u32> {
        self.retry.unwrap_or(if self.give_up_after.is_some() { Limit::Infinity } else { Limit::Of(0) })
    }

    pub fn accepts(&self, outcome: &Outcome) -> bool {
        matches!(outcome, Outcome::Exited(Exit::Code(code)) if *code == 0 || self.ok_exit.contains(code))
    }

    pub fn judge(&self, outcome: &Outcome, spent: Spent) -> Verdict {
        let failure = match *outcome {
            _ if self.accepts(outcome) => return Verdict::Succeed,
            Outcome::Exited(Exit::Code(code)) | Outcome::NotRun { code, .. } => Failure::Code(code),
            Outcome::Exited(Exit::Signal(_)) => Failure::Signal,
            Outcome::Halted(Halt::Breach(ref breach), _)
                if matches!(breach.check.gauge, Gauge::Memory | Gauge::CpuTime | Gauge::CpuShare) =>
            {
                Failure::Limit
            }
            Outcome::TimedOut(..) | Outcome::Halted(..) => Failure::Timeout,
            Outcome::Stopped(_) | Outcome::Interrupted(_) => return self.judge_interruption(spent),
        };
        let backoff = self.backoff.unwrap_or_default();
        let verdict =
            match self.retry_progress == Some(true) && spent.has_progressed && !self.too_late(backoff.base, spent) {
                true => Verdict::Again { after: backoff.base, spends_retry: false },
                false => self.retry_after(backoff.delay(spent.retries), spent),
            };
        match verdict {
            Verdict::Again { .. } if !self.retry_on.is_empty() && !self.retry_on.contains(&failure) => {
                Verdict::GiveUp(GiveUp::NotRetryable)
            }
            verdict => verdict,
        }
    }

    fn judge_interruption(&self, spent: Spent) -> Verdict {
        // It is rarely the job's fault, so go on at once; but a job that kills its keeper must not spin.
        let backoff = self.backoff.unwrap_or_default();
        let after = spent.interruptions.checked_sub(1).map_or(Duration::ZERO, |earlier| backoff.delay(earlier));
        let of_step = spent.bars_rerun.then_some(OnInterrupt::Stop);
        match of_step.or(self.on_interrupt).or(spent.can_resume.then_some(OnInterrupt::Rerun)) {
            Some(OnInterrupt::Stop) => Verdict::GiveUp(GiveUp::ToldToStop),
            Some(OnInterrupt::Rerun) if self.too_late(after, spent) => Verdict::GiveUp(GiveUp::OutOfTime),
            Some(OnInterrupt::Rerun) => Verdict::Again { after, spends_retry: false },
            None => self.retry_after(after, spent),
        }
    }

    fn retry_after(&self, after: Duration, spent: Spent) -> Verdict {
        match self.retries() {
            Limit::Of(0) => Verdict::GiveUp(GiveUp::NoRetries),
            Limit::Of(retries) if spent.retries >= retries => Verdict::GiveUp(GiveUp::RetriesSpent),
            _ if self.too_late(after, spent) => Verdict::GiveUp(GiveUp::OutOfTime),
            _ => Verdict::Again { after, spends_retry: true },
        }
    }

    fn too_late(&self, delay: Duration, spent: Spent) -> bool {
        self.give_up_after.is_some_and(|limit| spent.time + delay > limit)
    }
}
