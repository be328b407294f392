//! What it costs to hold running jobs to their limits.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::peers::{Bench, Zzz};
use crate::report::Report;
use crate::report::Target::AtMost;

const JOBS: usize = 100;
/// For the pauses between samples to have grown to their longest.
const SETTLING: Duration = Duration::from_secs(10);
const WINDOW: Duration = Duration::from_secs(30);

pub fn monitoring(bench: &Bench, report: &mut Report) -> Result<()> {
    for (kind, script) in [("sleep", "exec sleep 600"), ("fork each second", "while sleep 1; do :; done")] {
        let zzz = bench.zzz()?;
        let file = zzz.folder.path().join("jobs.sexp");
        let job = format!("(sh {script:?} :max-memory 1G :max-cpu 1h :keep-alive 1h :max-silence 1h)\n");
        fs::write(&file, job.repeat(JOBS))?;
        zzz.run(&["queue", "default", "--slots", &JOBS.to_string()])?;
        zzz.run(&["submit", &file.to_string_lossy()])?;
        sleep(SETTLING);
        let before = cpu_seconds(&zzz)?;
        sleep(WINDOW);
        let percent = (cpu_seconds(&zzz)? - before) / WINDOW.as_secs_f64() * 100.0;
        anyhow::ensure!(zzz.count("running")? == JOBS as u64, "not all the jobs are running");
        report.amount(&format!("Monitoring {JOBS} jobs that {kind}, % of a core"), percent, AtMost(1.0));
    }
    Ok(())
}

/// Of zzz's own threads, as the scheduler counts it.
fn cpu_seconds(zzz: &Zzz) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for process in zzz.processes()? {
        for thread in fs::read_dir(process.join("task"))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += figures.split(' ').next().context("an empty schedstat")?.parse::<f64>()?;
        }
    }
    Ok(nanoseconds / 1e9)
}
