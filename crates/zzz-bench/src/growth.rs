//! Each command at its usual size and at ten times that. `tables/growth.txt` has the rows.

use anyhow::{Result, ensure};

use crate::peers::Bench;
use crate::report::Report;
use crate::report::Target::AtMost;
use crate::table::{self, Row};
use crate::trial::{Cost, Trial};

/// Ten, with room for a logarithm and for noise. Quadratic work gives a hundred.
const MOST_GROWTH: f64 = 15.0;
/// CPU time is counted in ticks of 10 ms, so less than a few of them is no base for a ratio.
const LEAST_SECONDS: f64 = 0.05;

pub fn tenfold(bench: &Bench, report: &mut Report) -> Result<()> {
    for row in table::read("growth.txt", &["usual", "make", "try"])?.iter().filter(|row| row.is_wanted()) {
        let (title, size) = (row.title(), row.number("usual")?);
        match cost(bench, row, size).and_then(|usual| Ok((usual, cost(bench, row, 10 * size)?))) {
            Ok((usual, large)) => {
                let mut compare = |what, unit, large, usual| {
                    let measure = format!("{title}, {}; {what}", 10 * size);
                    report.ratio(&measure, unit, large, ("a tenth", usual), AtMost(MOST_GROWTH));
                };
                compare("CPU", " s", large.cpu_seconds, usual.cpu_seconds.max(LEAST_SECONDS));
                compare("memory", " MB", large.megabytes, usual.megabytes);
            }
            Err(error) => {
                eprintln!("{title}: {error:#}");
                report.verdict(&title, Default::default(), false);
            }
        }
    }
    Ok(())
}

fn cost(bench: &Bench, row: &Row, size: u64) -> Result<Cost> {
    let outcome = Trial::prepare(bench, row, size)?.run(row.text("try")?)?;
    ensure!(outcome.is_success, "it fails at {size}: {}", outcome.last_words());
    Ok(outcome.cost)
}
