//! Jobs made of jobs, from `zzz submit` until `zzz wait` returns.

use std::fs;

use anyhow::Result;

use crate::peers::{Bench, command, run};
use crate::report::Target::AtMost;
use crate::report::{Report, medians, seconds};

const PROGRAM: &str = "/bin/true";
const IN_A_ROW: usize = 200;
/// Two measures of the same thing differ by about this much.
const NOISE: f64 = 1.1;

pub fn steps(bench: &Bench, report: &mut Report) -> Result<()> {
    let script = format!("{PROGRAM}\n").repeat(IN_A_ROW);
    let mut shell = || seconds(|| run(&mut command("/bin/sh", &["-c", &script])));
    let [ours, theirs] = medians(15, [&mut || group(bench, "seq", IN_A_ROW), &mut shell])?;
    report.ratio("A seq of 200 steps", " ms", ours * 1e3, ("sh", theirs * 1e3), AtMost(4.0));

    let each = |count| group(bench, "par", count).map(|time| time * 1e6 / count as f64);
    let [wide, narrow] = medians(5, [&mut || each(10_000), &mut || each(1000)])?;
    report.ratio("Each step of a par of 10,000", " µs", wide, ("of 1,000", narrow), AtMost(NOISE));
    Ok(())
}

fn group(bench: &Bench, order: &str, count: usize) -> Result<f64> {
    let zzz = bench.zzz()?;
    let file = zzz.folder.path().join("job.sexp");
    fs::write(&file, format!("({order} {})", format!("(run {PROGRAM:?})\n").repeat(count)))?;
    seconds(|| zzz.run(&["submit", &file.to_string_lossy()]).and_then(|()| zzz.run(&["wait", "1"])))
}
