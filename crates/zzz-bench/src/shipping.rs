//! Sending an attachment, beside rsync through the same kind of pipe.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::peers::{Bench, Zzz, command, output, run, total};
use crate::report::{Report, Target, median, seconds};

const BYTES: u64 = 100_000_000;
const LARGE_BYTES: u64 = 2 << 30;
const EDITS: u64 = 9;
/// It stands in for ssh, and drops the host.
const RSH: &str = "sh -c 'shift; exec \"$@\"' rsh";

struct Pair {
    here: Zzz,
    there: Zzz,
    zzz: PathBuf,
    folder: tempfile::TempDir,
}

impl Pair {
    fn with_file(bench: &Bench, bytes: u64) -> Result<Self> {
        let pair = Self { here: bench.zzz()?, there: bench.zzz()?, zzz: bench.zzz.clone(), folder: bench.folder()? };
        [&pair.here, &pair.there].into_iter().try_for_each(|zzz| zzz.run(&["pause", "--queue", "default"]))?;
        pair.shell(&format!("head -c {bytes} /dev/urandom >data")).map(|()| pair)
    }

    fn shell(&self, script: &str) -> Result<()> {
        run(command("/bin/sh", &["-ec", script]).current_dir(&self.folder))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Gives the bytes that have crossed the link both ways, and the seconds that it took.
    fn send(&self) -> Result<(f64, f64)> {
        let id = output(self.here.command(&["add", "--attach", "data", "--", "true"]).current_dir(&self.folder))?;
        let home = self.there.socket().with_file_name("");
        let via = format!("ZZZ_HOME={} /usr/bin/time -f %M -o receiver {} receive", home.display(), self.zzz.display());
        let send = self.here.command(&["send", id.trim_end(), "--json", "--via", &via]);
        let mut timed = command("/usr/bin/time", &["-f", "%M", "-o", "sender"]);
        timed
            .arg(send.get_program())
            .args(send.get_args())
            .envs(send.get_envs().filter_map(|(name, it)| Some((name, it?))));
        let mut said = String::new();
        self.shell("sync")?;
        let time = seconds(|| output(timed.current_dir(&self.folder)).map(|it| said = it))?;
        let said: serde_json::Value = serde_json::from_str(&said)?;
        let bytes = ["bytes_sent", "bytes_received"].map(|field| said[field].as_f64());
        Ok((bytes.into_iter().sum::<Option<f64>>().context("it has not said what it sent")?, time))
    }

    fn rsync(&self) -> Result<(f64, f64)> {
        let mut rsync =
            command("/usr/bin/rsync", &["-I", "--fsync", "--stats", "--no-h", "-e", RSH, "data", "host:copy"]);
        self.shell("sync")?;
        let time = seconds(|| Ok(fs::write(self.path("stats"), output(rsync.current_dir(&self.folder))?)?))?;
        Ok((total([self.path("stats")], &["Total bytes sent", "Total bytes received"])?, time))
    }
}

pub fn shipping(bench: &Bench, report: &mut Report) -> Result<()> {
    let pair = Pair::with_file(bench, BYTES)?;
    pair.send().and_then(|_| pair.rsync())?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for edit in 1..=EDITS {
        // It shifts all that follows it.
        let at = BYTES / (EDITS + 1) * edit;
        pair.shell(&format!("{{ head -c {at} data; echo a new line; tail -c +{} data; }} >new; mv new data", at + 1))?;
        ours.push(pair.send()?);
        theirs.push(pair.rsync()?);
    }
    let share = |all: &[(f64, f64)]| all.iter().map(|(bytes, _)| bytes * 100.0 / BYTES as f64).collect::<Vec<_>>();
    let time = |all: &[(f64, f64)]| median(all.iter().map(|(_, time)| time * 1e3).collect());
    let (worst, usual) = (share(&ours).into_iter().fold(0.0, f64::max), median(share(&ours)));
    report.amount("Sent again after an edit to 100 MB, at worst (%)", worst, Target::AtMost(1.0));
    report.ratio("The same, in the median", "%", usual, ("rsync", median(share(&theirs))), Target::None);
    report.ratio("The time that this takes", " ms", time(&ours), ("rsync", time(&theirs)), Target::None);
    drop(pair);

    let pair = Pair::with_file(bench, LARGE_BYTES)?;
    let ((bytes, time), (_, by_rsync)) = (pair.send()?, pair.rsync()?);
    ensure!(bytes > LARGE_BYTES as f64, "it has not all been sent");
    report.ratio("Moving a 2 GiB attachment", " s", time, ("rsync", by_rsync), Target::None);
    let peak = |file: &Path| Ok::<_, anyhow::Error>(fs::read_to_string(file)?.trim().parse::<f64>()? * 1.024e-3);
    report.amount("Peak memory of `zzz send` (MB)", peak(&pair.path("sender"))?, Target::AtMost(100.0));
    report.amount("The same, of `zzz receive` (MB)", peak(&pair.path("receiver"))?, Target::AtMost(100.0));
    let others = pair.here.processes()?.into_iter().chain(pair.there.processes()?);
    let most = others.flat_map(|process| total([process.join("status")], &["VmHWM"])).fold(0.0, f64::max);
    report.amount("The same, of either daemon (MB)", most * 1.024e-3, Target::AtMost(100.0));
    Ok(())
}
