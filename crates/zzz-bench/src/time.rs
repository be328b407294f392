//! Firing, with 10,000 schedules declared. Each run writes the time that it is for to a pipe.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rustix::fs::{CWD, FileType, Mode};

use crate::peers::{Bench, Zzz};
use crate::queue::{megabytes, wake_ups};
use crate::report::Report;
use crate::report::Target::{self, AtMost};

const SCHEDULES: usize = 10_000;
const SAMPLES: usize = 500;

pub fn firing(bench: &Bench, report: &mut Report) -> Result<()> {
    // Each once an hour, so two or three are due together in every second.
    let spread = lateness(&declare(bench, |number| format!("{} {} * * * *", number % 60, number / 60 % 60))?, SAMPLES)?;
    report.amount("Lateness of a run, median, ms", spread[SAMPLES / 2], Target::None);
    report.amount("Lateness of a run, 99th percentile, ms", spread[SAMPLES * 99 / 100], AtMost(20.0));

    let soon = Timestamp::now() + Duration::from_secs(5);
    let together = lateness(&declare(bench, |_| soon.strftime("%S %M %H * * *").to_string())?, SCHEDULES)?;
    report.amount("Lateness of the last, when all are due at once, ms", together[SCHEDULES - 1], Target::None);

    let idle = declare(bench, |_| "90d".into())?;
    report.amount("Wake-ups in 15 seconds with none due", wake_ups(&idle)?, AtMost(0.0));
    report.amount("Memory (PSS) with none due, MB", megabytes(&idle)?, Target::None);
    Ok(())
}

fn declare(bench: &Bench, when: impl Fn(usize) -> String) -> Result<Zzz> {
    let zzz = bench.zzz()?;
    let path = |name| zzz.folder.path().join(name);
    rustix::fs::mknodat(CWD, path("runs"), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
    let every = |number| {
        format!("(every \"s{number}\" \"{}\" (sh \"echo $ZZZ_SCHEDULED_AT >runs\") :tz \"UTC\")\n", when(number))
    };
    fs::write(path("all.sexp"), (0..SCHEDULES).map(every).collect::<String>())?;
    zzz.run(&["apply", &path("all.sexp").to_string_lossy()]).map(|()| zzz)
}

/// In milliseconds, ascending. Runs that fell due while the file was being applied do not count.
fn lateness(zzz: &Zzz, count: usize) -> Result<Vec<f64>> {
    let (began, pipe) =
        (Timestamp::now(), File::options().read(true).write(true).open(zzz.folder.path().join("runs"))?);
    let (mut late, mut lines) = (Vec::new(), BufReader::new(pipe).lines());
    while late.len() < count
        && let Some(line) = lines.next()
    {
        let (now, due) = (Timestamp::now(), line?.parse::<Timestamp>()?);
        late.extend((due > began).then(|| now.duration_since(due).as_millis_f64()));
    }
    late.sort_by(f64::total_cmp);
    Ok(late)
}
