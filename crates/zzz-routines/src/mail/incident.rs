//! Which failures are told of: the first, a few at growing intervals, and then the recovery. A pure fold.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::attempt::between;

/// Before each reminder, in hours. The last holds from then on.
const GAPS: [u64; 4] = [1, 4, 16, 24];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    pub since: Timestamp,
    pub failures: u64,
    /// Who has been told, and so hears of the recovery.
    pub to: Vec<String>,
    told: Timestamp,
    reminders: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Telling {
    First,
    Reminder,
    Nothing,
}

impl Incident {
    pub fn after_failure(open: Option<Self>, to: Vec<String>, now: Timestamp) -> (Self, Telling) {
        let Some(open) = open else {
            return (Self { since: now, failures: 1, to, told: now, reminders: 0 }, Telling::First);
        };
        let open = Self { failures: open.failures + 1, ..open };
        // A daily job must not slip a day for starting a second sooner, nor a clock that is set back bring silence.
        match between(open.told, now) >= open.gap().mul_f32(0.98) || now < open.told {
            true => (Self { told: now, reminders: open.reminders + 1, ..open }, Telling::Reminder),
            false => (open, Telling::Nothing),
        }
    }

    /// From the last mail until the next.
    pub fn gap(&self) -> Duration {
        Duration::from_hours(GAPS[self.reminders.min(GAPS.len() - 1)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_each_minute_for_three_days_is_six_mails() {
        let (mut open, mut told) = (None, Vec::new());
        for minute in 0..3 * 24 * 60 {
            let (incident, telling) =
                Incident::after_failure(open, Vec::new(), Timestamp::from_second(minute * 60).unwrap());
            told.extend((telling != Telling::Nothing).then_some(((minute + 30) / 60, telling)));
            open = Some(incident);
        }
        assert_eq!(told[0], (0, Telling::First));
        assert_eq!(told[1..], [1, 5, 21, 44, 68].map(|hour| (hour, Telling::Reminder)));
    }
}
