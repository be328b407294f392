//! Whether memory, descriptors and disk stay flat while a million jobs run.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::peers::{Bench, Zzz, output};
use crate::queue::megabytes;
use crate::report::Report;
use crate::report::Target::{self, AtMost};

const MILLION: u64 = 1_000_000;
/// Another number of jobs. Retention is scaled with it.
const SCALE: &str = "ZZZ_SOAK_JOBS";
const SAMPLES: u64 = 10;
const WAVES_IN_SAMPLE: u64 = 10;
/// Jobs of each kind come round once in so many.
const MIX: u64 = 100;
const MEASURES: [&str; 4] = ["PSS in MB", "descriptors", "MB on disk", "files"];
const MOST_GROWTH: f64 = 1.1;
const MOST_SETTLING: Duration = Duration::from_secs(300);

/// Each differs, so that each stores a definition which retention must remove.
fn line(number: u64) -> String {
    match number % MIX {
        0 => format!("echo {number} fails >&2; exit 1\n"),
        1..=4 => format!("echo {number}; [ $ZZZ_ATTEMPT = 2 ]\n"),
        5..=24 => format!("echo {number}\n"),
        _ => format!(": {number}\n"),
    }
}

pub fn flatness(bench: &Bench, report: &mut Report) -> Result<()> {
    let jobs = std::env::var(SCALE).map_or(Ok(MILLION), |jobs| jobs.parse()).context(SCALE)?;
    let (kept, wave) = (jobs / SAMPLES, jobs / SAMPLES / WAVES_IN_SAMPLE);
    ensure!(wave > 0 && jobs.is_multiple_of(SAMPLES * WAVES_IN_SAMPLE), "{SCALE} must be a multiple of 100");
    // A copy shares its pages with no other zzz on the machine, whose comings and goings would move the PSS.
    let folder = bench.folder()?;
    let copy = Bench { zzz: folder.path().join("zzz"), directory: bench.directory.clone() };
    fs::copy(&bench.zzz, &copy.zzz)?;
    let scaled = format!("(retention :jobs {kept} :trace {kept})");
    let zzz = copy.zzz_with(if jobs == MILLION { "" } else { &scaled })?;
    zzz.run(&["queue", "default", "--slots", "4"])?;
    let (daemon, list, began) = (zzz.daemon()?, zzz.folder.path().join("lines"), Instant::now());

    let mut samples = Vec::new();
    for number in 1..=SAMPLES * WAVES_IN_SAMPLE {
        let (done, label) = (number * wave, format!("wave-{number}"));
        fs::write(&list, (done - wave..done).map(line).collect::<String>())?;
        zzz.run(&["add", "--retry", "1", "--backoff", "10ms", "--label", &label, "--lines", &list.to_string_lossy()])?;
        zzz.run(&["wait"])?;
        if number.is_multiple_of(WAVES_IN_SAMPLE) {
            let behind = fs::read_dir(zzz.folder.path().join("home/purge"))?.count();
            let sample = settle(&zzz, kept).and_then(|()| sample(&zzz))?;
            let figures: Vec<_> = sample.iter().zip(MEASURES).map(|(it, name)| format!("{name} {it:.1}")).collect();
            report.remark(&format!("After {done} jobs"), &format!("{}; {behind} were in purge/", figures.join(", ")));
            samples.push(sample);
        }
    }
    let counted: serde_json::Value = serde_json::from_str(&output(&mut zzz.command(&["stats", "--json"]))?)?;
    ensure!(counted["jobs"] == jobs && counted["failed"] == jobs.div_ceil(MIX), "the jobs have ended as {counted}");
    ensure!(zzz.daemon()? == daemon, "the daemon has been replaced");

    report.amount("Jobs a second", jobs as f64 / began.elapsed().as_secs_f64(), Target::None);
    // Retention has only just begun at the first sample.
    for (index, name) in MEASURES.into_iter().enumerate() {
        let most = samples[2..].iter().map(|sample| sample[index]).fold(0.0, f64::max);
        let base = (&*format!("after {}", 2 * kept), samples[1][index]);
        report.ratio(&format!("The most {name} up to {jobs} jobs"), "", most, base, AtMost(MOST_GROWTH));
    }
    Ok(())
}

/// Waits until retention has caught up, and what it has removed is gone from the disk.
fn settle(zzz: &Zzz, kept: u64) -> Result<()> {
    let (purge, began) = (zzz.folder.path().join("home/purge"), Instant::now());
    let is_purging = || fs::read_dir(&purge).is_ok_and(|mut entries| entries.next().is_some());
    let mut calm_looks = 0;
    // Directories reach `purge/` only after the commit, so one look is not enough.
    while calm_looks < 5 {
        ensure!(began.elapsed() < MOST_SETTLING, "retention does not catch up");
        sleep(Duration::from_millis(200));
        let is_behind = zzz.count("succeeded")? + zzz.count("failed")? > kept || is_purging();
        calm_looks = if is_behind { 0 } else { calm_looks + 1 };
    }
    Ok(())
}

fn sample(zzz: &Zzz) -> Result<[f64; 4]> {
    let mut descriptors = 0;
    for process in zzz.processes()? {
        descriptors += fs::read_dir(process.join("fd"))?.count();
    }
    let (bytes, files) = usage(&zzz.folder.path().join("home"))?;
    Ok([megabytes(zzz)?, descriptors as f64, bytes as f64 / 1e6, files as f64])
}

/// The bytes on disk and the number of files, where a folder counts as one. What goes meanwhile is left out.
fn usage(folder: &Path) -> Result<(u64, u64)> {
    let (mut bytes, mut files, mut folders) = (0, 0, vec![fs::read_dir(folder)?]);
    while let Some(entries) = folders.last_mut() {
        let Some(Ok(entry)) = entries.next() else {
            folders.pop();
            continue;
        };
        let Ok(metadata) = entry.metadata() else { continue };
        (bytes, files) = (bytes + 512 * metadata.blocks(), files + 1);
        folders.extend(metadata.is_dir().then(|| fs::read_dir(entry.path()).ok()).flatten());
    }
    Ok((bytes, files))
}
