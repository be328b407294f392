//! Anacrontabs: a period, a delay, a name and a command on each line.
//!
//! Anacron has no time of day of its own. Its jobs run their delay after it has been started, and here that is taken to
//! be at the start of `START_HOURS_RANGE`, or else at 07:30 as on Debian.

use super::table::{Dialect, Entry, Table, take_word};
use crate::translation::Translation;
use crate::{Host, Input};

const USUAL_START_MINUTES: u32 = 7 * 60 + 30;
const MINUTES_IN_DAY: u32 = 24 * 60;

pub fn anacrontab(input: &Input<'_>, host: &dyn Host) -> Translation {
    let mut table = Table::new(input, host, Dialect::Anacron);
    let mut lines = table.lines();
    while let Some((place, first)) = lines.next().filter(|_| !table.is_full()) {
        let mut line = first.to_vec();
        while line.pop_if(|last| *last == b'\\').is_some() {
            line.extend(lines.next().map_or(&[][..], |(_, more)| more));
        }
        if table.takes(&place, &line) {
            if line.trim_ascii_start().starts_with(b"START_HOURS_RANGE") {
                let warning =
                    "jobs are due at the start of these hours, but one that was missed is caught up at any hour";
                table.translation.warn(&place, warning);
            }
            continue;
        }
        let number = |name| str::from_utf8(table.variable(name)?).ok()?.split('-').next()?.trim().parse::<u8>().ok();
        let start = number("START_HOURS_RANGE").map_or(USUAL_START_MINUTES, |hour| u32::from(hour) * 60);
        match entry(&line, start) {
            Ok(entry) => table.add(place, entry, []),
            Err(why) => table.translation.error(&place, why),
        }
    }
    table.translation
}

fn entry(mut line: &[u8], start: u32) -> Result<Entry, String> {
    let [period, delay, name] = [(); 3].map(|()| take_word(&mut line));
    if line.trim_ascii().is_empty() {
        return Err("expected a period, a delay, a name and a command, as in: 7 10 weekly ./report".into());
    }
    let delay = delay.parse::<u16>().map_err(|_| format!("the delay {delay:?} is not a number of minutes"))?;
    let minutes = (start + u32::from(delay)) % MINUTES_IN_DAY;
    let on = |days| format!("{} {} {days}", minutes % 60, minutes / 60);
    let when = match (period.to_ascii_lowercase().as_str(), period.parse::<u16>()) {
        ("@daily", _) | (_, Ok(1)) => on("* * *"),
        ("@weekly", _) | (_, Ok(7)) => on("* * sun"),
        ("@monthly", _) => on("1 * *"),
        ("@yearly" | "@annually", _) => on("1 1 *"),
        (_, Ok(days @ 1..)) => format!("{days}d"),
        _ => {
            return Err(format!("the period {period:?} is not a number of days, @daily, @weekly, @monthly or @yearly"));
        }
    };
    Ok(Entry { name: Some(name), when, user: None, command: line.trim_ascii().into(), stdin: None, is_quiet: false })
}
