//! The times that a schedule has dealt with lately, so that none fires again when the clock is set back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Time;

const MOST_STRETCHES: usize = 16;
/// After a longer step back, only this much of a stretch is waited out: the clock was more likely wrong before.
const LONGEST_WAIT: Duration = Duration::from_secs(25 * 60 * 60);

/// First and last times of stretches in which none was missed, the latest to grow last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fired(Vec<(Time, Time)>);

impl Fired {
    /// `previous` is the time just before `first`, unless some were missed between them.
    pub fn add(&mut self, previous: Option<Time>, first: Time, last: Time) {
        match self.0.last_mut() {
            Some((_, end)) if Some(*end) == previous => *end = last,
            _ => self.0.push((first, last)),
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_STRETCHES));
    }

    /// The end of the stretch that holds `time`.
    pub fn through(&self, time: Time) -> Option<Time> {
        self.0.iter().filter(|&&(first, last)| (first..=last).contains(&time)).map(|&(_, last)| last).max()
    }

    pub fn set_back(&mut self, now: Time) {
        for (first, last) in self.0.iter_mut().filter(|(_, last)| last.since(now) > LONGEST_WAIT) {
            *first = last.minus(LONGEST_WAIT).max(*first);
        }
    }
}
