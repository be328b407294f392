//! Durations, as people write them.

use std::fmt;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

const DAY: u64 = 24 * 60 * 60;
pub const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * DAY);
const UNITS: [(u64, &str); 5] = [(DAY * 1000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];

/// Reads `500ms`, `1h30m`, `2 days`, or a bare number of seconds, to the millisecond.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let lower = text.trim().to_ascii_lowercase();
    let duration = match lower.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => lower.parse::<Span>().ok().and_then(|span| {
            span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().and_then(|signed| signed.try_into().ok())
        }),
    };
    match duration {
        Some(duration) if duration > MAX_DURATION => Err(format!("{text:?} is over the limit of 100 years")),
        Some(duration) => Ok(Duration::from_millis((duration.as_secs_f64() * 1000.0).round() as u64)),
        None => Err(format!("{text:?} is not a duration, such as 500ms, 90s, 1h30m or \"2 days\"")),
    }
}

/// A duration in full, as [`parse_duration`] reads it back: `1h30m`.
pub struct Exactly(pub Duration);

impl fmt::Display for Exactly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_millis() as u64;
        if left == 0 {
            return f.write_str("0s");
        }
        for (unit, suffix) in UNITS {
            if left >= unit {
                write!(f, "{}{suffix}", left / unit)?;
                left %= unit;
            }
        }
        Ok(())
    }
}
