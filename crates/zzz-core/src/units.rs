//! Durations and sizes, as people write and read them.

use std::fmt;
use std::time::Duration;

pub use zzz_calendar::{Exactly, MAX_DURATION, parse_duration};

const DAY: u64 = 24 * 60 * 60;

/// A duration to the precision that a person wants: `12ms`, `2.5s`, `20s`, `3m20s`, `2d4h`.
pub struct About(pub Duration);

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis() as u64;
        let step = match self.0.as_secs() {
            0 => return write!(f, "{millis}ms"),
            1..10 => return write!(f, "{}s", (millis as f64 / 100.0).round() / 10.0),
            10..3600 => 1000,
            3600..DAY => 60_000,
            _ => 3_600_000,
        };
        Exactly(Duration::from_millis(millis.saturating_add(step / 2) / step * step)).fmt(f)
    }
}

/// Reads `512M` or `2GiB`, which count in 1024s, `2GB`, which counts in 1000s, or a bare number of bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_alphabetic()).unwrap_or(lower.len()));
    let scale = match unit.split_at_checked(1) {
        _ if matches!(unit, "" | "b") => Some(1.0),
        None => None,
        Some((prefix, suffix)) => "kmgt".find(prefix).and_then(|power| match suffix {
            "" | "i" | "ib" => Some(1024_f64.powi(power as i32 + 1)),
            "b" => Some(1000_f64.powi(power as i32 + 1)),
            _ => None,
        }),
    };
    let bytes = number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    let plausible = |bytes: &f64| (0.0..=2_f64.powi(50)).contains(bytes);
    let bytes = bytes.filter(plausible).ok_or_else(|| format!("{text:?} is not a size, such as 512M or 2GiB"))?;
    Ok(bytes as u64)
}

/// A number of bytes, for people: `36.2 MiB`.
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let scaled = self.0 as f64 / 1024_f64.powi(power as i32);
        write!(f, "{} {}", (scaled * 10.0).round() / 10.0, ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
    }
}

/// A number of bytes that reads back as itself: `60M`.
pub struct ExactSize(pub u64);

impl fmt::Display for ExactSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).trailing_zeros() / 10).min(4);
        write!(f, "{}{}", self.0 >> (power * 10), ["", "K", "M", "G", "T"][power as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        let cases = [("500ms", 500), ("90", 90_000), ("0.3", 300), ("1H30M", 5_400_000), ("2 Days", 172_800_000)];
        for (text, millis) in cases {
            let duration = Duration::from_millis(millis);
            assert_eq!(parse_duration(text), Ok(duration));
            assert_eq!(parse_duration(&Exactly(duration).to_string()), Ok(duration));
        }
        for text in ["", "-1", "1 month", "5s ago", "nan", "inf", "1e30", "soon", "1,000"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_round_for_people() {
        let shown = [12, 2449, 19_600, 200_400, 187_000_000].map(|ms| About(Duration::from_millis(ms)).to_string());
        assert_eq!(shown, ["12ms", "2.4s", "20s", "3m20s", "2d4h"]);
    }

    #[test]
    fn sizes_read_as_people_write_them() {
        for (text, bytes) in [("100", 100), ("512M", 512 << 20), ("2 GiB", 2 << 30), ("1.5k", 1536), ("2MB", 2_000_000)]
        {
            assert_eq!(parse_size(text), Ok(bytes));
            assert_eq!(parse_size(&ExactSize(bytes).to_string()), Ok(bytes));
        }
        for text in ["", "M", "-1", "1 elephant", "5é", "9999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
