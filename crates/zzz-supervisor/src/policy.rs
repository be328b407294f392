//! The words in which a tree is declared. They mean what they mean in OTP, and none of them mentions a medium.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Which children restart along with one that has to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// None of them.
    #[default]
    OneForOne,
    /// All of them.
    OneForAll,
    /// Those declared after it, which are taken to depend on it.
    RestForOne,
}

/// After which exits a child is restarted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Restart {
    /// After any.
    #[default]
    Permanent,
    /// After an abnormal one. One that has finished still starts again when its group restarts.
    Transient,
    /// After none. A group restart stops it, and does not bring it back.
    Temporary,
}

/// How a child is stopped. A worker's default is `Graceful` with five seconds, and a supervisor's is `Infinity`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Shutdown {
    /// Kill it without asking. For a supervisor, that is everything under it.
    Brutal,
    /// Ask it, and kill it if it is still there after this long.
    Graceful(Duration),
    /// Ask it, and wait for as long as it takes.
    Infinity,
}

/// Whether a supervisor ends when its [significant](crate::Child::significant) children have finished.
///
/// Only a child's own exit counts, and only one that needs no restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AutoShutdown {
    /// It never does, and may have no significant child.
    #[default]
    Never,
    /// When the first has.
    AnySignificant,
    /// When the last has.
    AllSignificant,
}

/// At most so many restarts in any period of this length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Intensity {
    /// With 0, the first restart is one too many.
    pub restarts: u32,
    /// Each restart is forgotten this long after it.
    pub period: Duration,
}

impl fmt::Display for Intensity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.restarts == 1 { "" } else { "s" };
        write!(f, "{} restart{plural} in {:?}", self.restarts, self.period)
    }
}

/// Pauses that grow with each failure in a row.
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::Backoff;
///
/// let backoff = Backoff::new(Duration::from_secs(1), 2.0, Duration::from_secs(5));
/// assert_eq!([0, 1, 2, 3].map(|earlier| backoff.delay(earlier).as_secs()), [1, 2, 4, 5]);
/// assert_eq!([0, 1, 2, 3].map(|earlier| backoff.first_at_once().delay(earlier).as_secs()), [0, 1, 2, 4]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    base: Duration,
    multiplier: f64,
    cap: Duration,
    pub(crate) reset_after: Duration,
    first_at_once: bool,
}

impl Backoff {
    /// The first pause is `base`, and each later one is `multiplier` times the last, up to `cap`.
    ///
    /// A tree is refused if `multiplier` is less than 1 or not finite, or if `cap` is less than `base`.
    pub const fn new(base: Duration, multiplier: f64, cap: Duration) -> Self {
        Self { base, multiplier, cap, reset_after: cap, first_at_once: false }
    }

    /// How long a child must stay ready for its earlier failures to be forgotten. By default it is the cap.
    #[must_use]
    pub const fn reset_after(self, healthy_run: Duration) -> Self {
        Self { reset_after: healthy_run, ..self }
    }

    /// Has no pause after the first failure, and starts from the base after the second.
    #[must_use]
    pub const fn first_at_once(self) -> Self {
        Self { first_at_once: true, ..self }
    }

    /// The pause after a failure that had `earlier` ones right before it.
    pub fn delay(&self, earlier: u32) -> Duration {
        match earlier.checked_sub(self.first_at_once.into()) {
            Some(steps) if !self.base.is_zero() => {
                let seconds = self.base.as_secs_f64() * self.multiplier.powf(steps.into());
                Duration::try_from_secs_f64(seconds).map_or(self.cap, |delay| delay.min(self.cap))
            }
            _ => Duration::ZERO,
        }
    }

    pub(crate) fn grows(&self) -> bool {
        self.multiplier.is_finite() && self.multiplier >= 1.0 && self.cap >= self.base
    }
}

const FIVE_SECONDS: Duration = Duration::from_secs(5);

/// How its supervisor treats one child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub restart: Restart,
    pub shutdown: Shutdown,
    pub significant: bool,
    pub start_timeout: Option<Duration>,
    pub keep_alive: Option<Duration>,
    pub held: bool,
    pub start_retries: Option<u32>,
}

impl Policy {
    pub const WORKER: Self = Self {
        restart: Restart::Permanent,
        shutdown: Shutdown::Graceful(FIVE_SECONDS),
        significant: false,
        start_timeout: Some(FIVE_SECONDS),
        keep_alive: None,
        held: false,
        start_retries: None,
    };

    /// Its children have time limits of their own.
    pub const SUPERVISOR: Self = Self { shutdown: Shutdown::Infinity, start_timeout: None, ..Self::WORKER };
}

/// How a supervisor treats its children as a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub strategy: Strategy,
    /// None is unlimited.
    pub intensity: Option<Intensity>,
    pub auto_shutdown: AutoShutdown,
    pub backoff: Option<Backoff>,
    pub cool_down: Option<Duration>,
    pub start_together: bool,
    pub dynamic: Option<Dynamic>,
}

impl Rules {
    pub const DEFAULT: Self = Self {
        strategy: Strategy::OneForOne,
        intensity: Some(Intensity { restarts: 1, period: FIVE_SECONDS }),
        auto_shutdown: AutoShutdown::Never,
        backoff: None,
        cool_down: None,
        start_together: false,
        dynamic: None,
    };
}

/// What a dynamic supervisor declares in place of children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dynamic {
    pub ceiling: usize,
    pub policy: std::sync::Arc<Policy>,
}
