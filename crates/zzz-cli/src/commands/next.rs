//! `zzz next`. It needs no daemon and no home.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;
use zzz_api::brief::between;
use zzz_calendar::{Timetable, When};
use zzz_core::definition::At;
use zzz_core::units::About;

use crate::Usage;
use crate::machine::{never_fires, unknown_zone};
use crate::terminal::{self, Out, warn};

#[derive(clap::Args)]
pub struct Args {
    /// A cron expression, a macro such as @daily, or an interval such as 90m
    #[arg(required_unless_present = "at", allow_hyphen_values = true)]
    when: Option<String>,

    /// One time, as `zzz add --at` and `at` take it
    #[arg(long, value_name = "TIME", conflicts_with_all = ["when", "count"], allow_hyphen_values = true)]
    at: Option<String>,

    /// The time zone [default: $TZ, or the machine's]
    #[arg(long, value_name = "ZONE", value_parser = zzz_calendar::zone)]
    tz: Option<TimeZone>,

    /// Count from this time, such as 2030-07-31T14:30:00Z, and not from now
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// How many times
    #[arg(long, short = 'n', default_value = "5", value_name = "N")]
    count: usize,

    /// Print {"time"} for each
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let zone = self.tz.clone().unwrap_or_else(TimeZone::system);
        if self.tz.is_none()
            && let Some(why) = unknown_zone()
        {
            warn(why);
        }
        let from = match &self.from {
            None => zzz_daemon::wall().into(),
            Some(text) => {
                text.parse().or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?)).map_err(|_: jiff::Error| {
                    Usage(format!("--from takes a time such as 2030-07-31T14:30:00Z, and not {text:?}"))
                })?
            }
        };
        let mut out = Out::new();
        if let Some(text) = &self.at {
            let time = text.parse::<At>().and_then(|at| at.resolve(from.into(), &zone)).map_err(anyhow::Error::msg)?;
            self.print(&mut out, time, from, &zone)?;
        } else if let Some(text) = &self.when {
            let when: When = text.parse().map_err(anyhow::Error::msg)?;
            if terminal::is_stdout() && !self.json {
                out.line(style(format_args!("{when}{}", in_zone(&when, zone.iana_name()))).bold())?;
            }
            if let Some(why) = never_fires(text) {
                warn(why);
            } else if when == When::Boot {
                warn("@reboot has no times to show");
            }
            let mut times = Timetable { when: &when, zone: &zone, origin: from }.after(from).take(self.count);
            times.try_for_each(|time| self.print(&mut out, time, from, &zone))?;
        }
        out.finish()
    }

    fn print(&self, out: &mut Out, time: Timestamp, from: Timestamp, zone: &TimeZone) -> std::io::Result<()> {
        let zoned = time.to_zoned_datetime(zone.clone());
        let (text, gloss) = (
            zoned.strftime("%FT%T%:z").to_string(),
            format!("{}, in {}", zoned.strftime("%a"), About(between(from, time))),
        );
        match terminal::width() {
            _ if self.json => out.json(&json!({ "time": text })),
            Some(_) if time > from => out.line(format_args!("{text}  {}", style(gloss).dim())),
            _ => out.line(text),
        }
    }
}

/// To follow an expression's meaning.
pub fn in_zone(when: &When, zone: Option<&str>) -> String {
    zone.filter(|_| matches!(when, When::Cron(_))).map(|zone| format!(" ({zone})")).unwrap_or_default()
}
