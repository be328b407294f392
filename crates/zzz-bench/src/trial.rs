//! One row of a table at one size: its shell scripts, in fresh homes, under caps on memory and time.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::peers::{Bench, Zzz, command, output, total};
use crate::table::{self, Row};

/// For each process. The daemons inherit these from the script that starts them.
const CAPS: [&str; 2] = ["--data=4294967296", "--cpu=120"];
const MOST_SECONDS: &str = "180";
/// What `timeout` exits with.
const TIMED_OUT: i32 = 124;
const SHOWN_CHARS: usize = 400;

#[derive(Clone, Copy)]
pub struct Cost {
    /// Of a script's processes, the daemons, their keepers, and the jobs that have ended.
    pub cpu_seconds: f64,
    /// The peak of the largest of a script's processes and the daemons.
    pub megabytes: f64,
}

pub struct Outcome {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
    pub cost: Cost,
}

impl Outcome {
    pub fn last_words(&self) -> String {
        let words = if self.stderr.is_empty() { &self.stdout } else { &self.stderr };
        let lines = words.lines().rev().take(8).map(|line| format!("{line:.SHOWN_CHARS$}"));
        lines.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("\n")
    }
}

pub struct Trial<'a> {
    bench: &'a Bench,
    size: u64,
    here: Zzz,
    /// What jobs are sent to.
    there: Zzz,
    daemons: Vec<PathBuf>,
}

impl<'a> Trial<'a> {
    /// Runs the row's `make`, which is not measured.
    pub fn prepare(bench: &'a Bench, row: &Row, size: u64) -> Result<Self> {
        let mut trial = Self { bench, size, here: bench.home("")?, there: bench.home("")?, daemons: Vec::new() };
        let made = trial.run(&format!("begin\n{}\nsettle", row.get("make").unwrap_or_default()))?;
        ensure!(made.is_success, "cannot make the input: {}", made.last_words());
        trial.daemons = vec![trial.here.daemon()?, trial.there.daemon()?];
        Ok(trial)
    }

    pub fn run(&self, script: &str) -> Result<Outcome> {
        let path = |name| self.here.folder.path().join(name);
        let mut shell = command("/usr/bin/prlimit", &CAPS);
        shell.args(["/usr/bin/timeout", "-k", "5", MOST_SECONDS, "/usr/bin/time", "-qf", "%U %S %M", "-o", ".cost"]);
        shell.args(["/bin/bash", "-ec", &format!(". \"$TABLES/prelude.sh\"\n{script}")]).current_dir(&self.here.folder);
        shell.env("N", self.size.to_string()).env("PROGRAM", &self.bench.zzz).env("TABLES", table::FOLDER);
        shell.env("HERE", self.here.folder.path()).env("THERE", self.there.folder.path());
        shell.stdout(File::create(path(".stdout"))?).stderr(File::create(path(".stderr"))?);

        // This forgets the peak so far.
        self.daemons.iter().try_for_each(|daemon| fs::write(daemon.join("clear_refs"), "5"))?;
        let before = self.daemons_cost()?;
        let status = shell.status().context("cannot run prlimit")?;
        ensure!(status.code().is_some_and(|code| code != TIMED_OUT), "it takes over {MOST_SECONDS} seconds");
        let after = self.daemons_cost().context("a daemon has died")?;

        let text = |name| fs::read(path(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let figures = text(".cost")?.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [user, system, kibibytes] = figures[..] else { anyhow::bail!("time has given no figures") };
        let cpu_seconds = user + system + (after.cpu_seconds - before.cpu_seconds).max(0.0);
        let cost = Cost { cpu_seconds, megabytes: after.megabytes.max(kibibytes * 1.024e-3) };
        Ok(Outcome { is_success: status.success(), stdout: text(".stdout")?, stderr: text(".stderr")?, cost })
    }

    fn daemons_cost(&self) -> Result<Cost> {
        let mut cost = Cost { cpu_seconds: 0.0, megabytes: 0.0 };
        for (zzz, daemon) in [&self.here, &self.there].into_iter().zip(&self.daemons) {
            // Unlike `schedstat`, this counts the threads and the children that have ended.
            for stat in zzz.processes()?.iter().flat_map(|process| fs::read_to_string(process.join("stat"))) {
                for ticks in stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4) {
                    cost.cpu_seconds += ticks.parse::<f64>()? / rustix::param::clock_ticks_per_second() as f64;
                }
            }
            let peak = total([daemon.join("status")], &["VmHWM"])?;
            ensure!(peak > 0.0, "it is a zombie");
            cost.megabytes = cost.megabytes.max(peak * 1.024e-3);
        }
        Ok(cost)
    }

    /// How many jobs, queues, services, schedules and hooks the two homes have.
    pub fn contents(&self) -> Result<[u64; 5]> {
        let mut contents = [0; 5];
        for zzz in [&self.here, &self.there] {
            let list = |noun: &[&str]| output(zzz.command(noun).arg("--json"));
            for queue in list(&["queue", "ls"])?.lines() {
                let queue: Value = serde_json::from_str(queue)?;
                let counts = queue["counts"].as_object().context("a queue has no counts")?;
                contents[0] += counts.values().filter_map(Value::as_u64).sum::<u64>();
                contents[1] += 1;
            }
            for (count, noun) in contents[2..].iter_mut().zip([&["tree"][..], &["schedule", "ls"], &["hooks"]]) {
                *count += list(noun)?.lines().count() as u64;
            }
        }
        Ok(contents)
    }
}
