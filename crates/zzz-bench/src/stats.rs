//! Whether statistics take longer for more jobs.

use std::fs;

use anyhow::{Result, ensure};

use crate::peers::{Bench, Zzz, output, run};
use crate::report::Target::AtMost;
use crate::report::{Report, medians, seconds};

/// To run a million would take a quarter of an hour, so the rest are cancelled.
const RUN: usize = 1000;
const MILLION: usize = 1_000_000;

fn with_ended(bench: &Bench, jobs: usize) -> Result<Zzz> {
    let zzz = bench.zzz()?;
    let add = |count: usize, name: &str| {
        let list = zzz.folder.path().join("lines");
        fs::write(&list, "true\n".repeat(count))?;
        zzz.run(&["add", "--name", name, "--lines", &list.to_string_lossy()])
    };
    for group in 0..10 {
        add(RUN / 10, &format!("group-{group}"))?;
    }
    zzz.run(&["wait"]).and_then(|()| zzz.run(&["pause", "--queue", "default"]))?;
    for group in (0..10).filter(|_| jobs > RUN) {
        add((jobs - RUN) / 10, &format!("group-{group}"))?;
        zzz.run(&["cancel", "--state", "waiting"])?;
    }
    let counted: serde_json::Value = serde_json::from_str(&output(&mut zzz.command(&["stats", "--json"]))?)?;
    ensure!(counted["jobs"] == jobs, "not every job is counted");
    // Retention is still at work on the larger.
    while zzz.count("cancelled")? > 100_000 {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    Ok(zzz)
}

pub fn summaries(bench: &Bench, report: &mut Report) -> Result<()> {
    let (few, many) = (with_ended(bench, RUN)?, with_ended(bench, MILLION)?);
    for by in ["queue", "name"] {
        let millis = |zzz: &Zzz| Ok(1000.0 * seconds(|| run(&mut zzz.command(&["stats", "--by", by])))?);
        let [ours, beside] = medians(201, [&mut || millis(&many), &mut || millis(&few)])?;
        report.ratio(
            &format!("`zzz stats --by {by}` over 1,000,000"),
            " ms",
            ours,
            ("over 1,000", beside),
            AtMost(1.2),
        );
    }
    Ok(())
}
