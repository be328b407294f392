//! The measures of the queue.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::json;

use crate::load::{BEANSTALK, HTTP, drive};
use crate::peers::{Bench, Zzz, command, environment, run, total};
use crate::report::Target::{self, AtLeast, AtMost};
use crate::report::{Report, medians, seconds};

const MILLION: usize = 1_000_000;

fn text(path: &Path) -> Result<&str> {
    path.to_str().context("the directory's name is not UTF-8")
}

fn millis(command: &mut Command) -> Result<f64> {
    Ok(1000.0 * seconds(|| run(command))?)
}

pub fn drain(bench: &Bench, report: &mut Report) -> Result<()> {
    const JOBS: usize = 2000;
    /// task-spooler blocks at about a thousand.
    const SPOOLED: usize = 900;
    let folder = bench.folder()?;
    let (numbers, jobs) = (folder.path().join("numbers"), folder.path().join("jobs.sexp"));
    fs::write(&numbers, (0..JOBS).map(|number| format!("{number}\n")).collect::<String>())?;
    fs::write(&jobs, (0..JOBS).map(|number| format!("(run \"/bin/true\" {number})\n")).collect::<String>())?;
    // Deleting thousands of files slows the making of the next ones, so nothing goes until the end.
    let (mut homes, mut spoolers) = (Vec::new(), Vec::new());
    let mut with_zzz = || {
        let zzz = bench.zzz()?;
        zzz.run(&["queue", "default", "--slots", "2"])?;
        let took = seconds(|| zzz.run(&["submit", text(&jobs)?]).and_then(|()| zzz.run(&["wait"])))?;
        ensure!(zzz.count("succeeded")? == JOBS as u64, "not every job succeeded");
        zzz.run(&["daemon", "stop"])?;
        homes.push(zzz);
        Ok(JOBS as f64 / took)
    };
    let mut with_xargs = || {
        Ok(JOBS as f64
            / seconds(|| run(&mut command("/usr/bin/xargs", &["-P2", "-n1", "-a", text(&numbers)?, "/bin/true"])))?)
    };
    let mut with_spooler = || {
        let spooler = bench.spooler("2")?;
        let add = |number: usize| run(&mut spooler.command(&["/bin/true", &number.to_string()]));
        let took = seconds(|| (0..SPOOLED).try_for_each(add).and_then(|()| run(&mut spooler.command(&["-w"]))))?;
        spoolers.push(spooler);
        Ok(SPOOLED as f64 / took)
    };
    let [zzz, xargs, spooler] = medians(9, [&mut with_zzz, &mut with_xargs, &mut with_spooler])?;
    report.ratio("Trivial jobs a second, 2 slots", "", zzz, ("xargs", xargs), AtLeast(0.6));
    report.ratio("(the same for task-spooler)", "", spooler, ("xargs", xargs), Target::None);
    Ok(())
}

/// Each command differs, as real ones do, so that each stores a new definition.
fn timed_add(zzz: &Zzz) -> impl FnMut() -> Result<f64> {
    let mut numbers = 0..;
    move || millis(&mut zzz.command(&["add", "--", "/bin/true", &numbers.next().unwrap_or(0_u32).to_string()]))
}

pub fn add(bench: &Bench, report: &mut Report) -> Result<()> {
    let (zzz, spooler) = (bench.busy_zzz()?, bench.spooler("1")?);
    run(&mut spooler.command(&["sleep", "3600"]))?;
    let times = medians(301, [&mut timed_add(&zzz), &mut || millis(&mut spooler.command(&["/bin/true", "1"]))]);
    run(&mut spooler.command(&["-k", "0"]))?;
    let [ours, theirs] = times?;
    report.ratio("Time of `zzz add`", " ms", ours, ("tsp", theirs), AtMost(2.0));
    Ok(())
}

pub fn add_to_start(bench: &Bench, report: &mut Report) -> Result<()> {
    let (zzz, spooler) = (bench.zzz()?, bench.spooler("1")?);
    let fifo = zzz.folder.path().join("started");
    mkfifoat(CWD, &fifo, Mode::RWXU)?;
    // Opening a FIFO returns when the job opens its other end.
    let measure = |mut add: Command, mut wait: Command| {
        let mut client = None;
        let took = seconds(|| {
            client = Some(add.args(["/bin/cp", "/dev/null"]).arg(&fifo).spawn()?);
            Ok(File::open(&fifo).map(drop)?)
        })?;
        client.map(|mut client| client.wait()).transpose()?;
        run(&mut wait).map(|()| 1000.0 * took)
    };
    let mut with_zzz = || measure(zzz.command(&["add", "--"]), zzz.command(&["wait"]));
    let [ours, theirs] =
        medians(201, [&mut with_zzz, &mut || measure(spooler.command(&[]), spooler.command(&["-w"]))])?;
    report.ratio("From add to start, idle", " ms", ours, ("tsp", theirs), AtMost(2.0));
    Ok(())
}

pub fn durable_adds(bench: &Bench, report: &mut Report) -> Result<()> {
    const JOBS: usize = 30_000;
    let env: Vec<_> = environment().map(|(name, value)| format!("{name}={value}")).collect();
    let with_environment = format!(r#","surroundings":{}"#, json!({ "env": env }));
    for (measure, rest) in
        [("Durable adds a second, 32 connections", ""), ("The same, each with a 3 KB environment", &with_environment)]
    {
        let job = |number: usize| format!(r#"{{"jobs":[{{"argv":["/bin/true","{number}"]}}],"directory":"/"{rest}}}"#);
        let mut with_zzz = || {
            let zzz = bench.busy_zzz()?;
            let took = seconds(|| drive(&zzz.socket(), &HTTP, JOBS, job))?;
            ensure!(zzz.count("waiting")? == JOBS as u64, "not every job was added");
            Ok(JOBS as f64 / took)
        };
        let mut with_beanstalkd = || {
            let server = bench.beanstalkd()?;
            Ok(JOBS as f64 / seconds(|| drive(&server.socket, &BEANSTALK, JOBS, job))?)
        };
        let [ours, theirs] = medians(3, [&mut with_zzz, &mut with_beanstalkd])?;
        report.ratio(measure, "", ours, ("beanstalkd -f0", theirs), AtLeast(3.0));
    }
    Ok(())
}

pub fn megabytes(zzz: &Zzz) -> Result<f64> {
    Ok(total(zzz.processes()?.iter().map(|process| process.join("smaps_rollup")), &["Pss"])? * 1024.0 / 1e6)
}

pub fn idle(bench: &Bench, report: &mut Report) -> Result<()> {
    let zzz = bench.zzz()?;
    (0..10).try_for_each(|_| zzz.run(&["run", "--", "/bin/echo"]))?;
    report.amount("Wake-ups in 15 idle seconds", wake_ups(&zzz)?, AtMost(0.0));
    report.amount("Memory (PSS) when idle, MB", megabytes(&zzz)?, AtMost(10.0));
    Ok(())
}

/// Of all its threads, in 15 seconds.
pub fn wake_ups(zzz: &Zzz) -> Result<f64> {
    let threads = zzz
        .processes()?
        .into_iter()
        .map(|process| fs::read_dir(process.join("task")))
        .collect::<Result<Vec<_>, _>>()?;
    let statuses: Vec<_> = threads.into_iter().flatten().flatten().map(|thread| thread.path().join("status")).collect();
    let switches = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
    sleep(Duration::from_secs(1));
    let before = total(&statuses, &switches)?;
    sleep(Duration::from_secs(15));
    Ok(total(&statuses, &switches)? - before)
}

/// The least that a queue on SQLite can do: one row and one index entry for each job, in one durable commit.
fn bare_inserts(folder: &Path, lines: &str) -> Result<()> {
    let mut database = rusqlite::Connection::open(folder.join("bare.db"))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE jobs (id INTEGER PRIMARY KEY, state INTEGER, command TEXT); CREATE INDEX ready ON jobs (state)",
    )?;
    let transaction = database.transaction()?;
    let mut insert = transaction.prepare("INSERT INTO jobs VALUES (NULL, 0, ?)")?;
    lines.lines().try_for_each(|line| insert.execute([line]).map(drop))?;
    drop(insert);
    Ok(transaction.commit()?)
}

pub fn million(bench: &Bench, report: &mut Report) -> Result<()> {
    let folder = bench.folder()?;
    let list = folder.path().join("lines");
    let lines: String = (0..MILLION).map(|number| format!("./simulate --seed {number}\n")).collect();
    fs::write(&list, &lines)?;
    let mut full = None;
    let mut with_zzz = || {
        let zzz = full.insert(bench.busy_zzz()?);
        let took = seconds(|| zzz.run(&["add", "--lines", text(&list)?]))?;
        // This waits for the writer, so that its tidying does not fall into the peer's time.
        zzz.run(&["queue", "default", "--slots", "1"])?;
        ensure!(zzz.count("waiting")? == MILLION as u64, "not every job was added");
        Ok(MILLION as f64 / took)
    };
    let mut with_sqlite =
        || bench.folder().and_then(|folder| Ok(MILLION as f64 / seconds(|| bare_inserts(folder.path(), &lines))?));
    let [ours, theirs] = medians(3, [&mut with_zzz, &mut with_sqlite])?;
    report.ratio("`add --lines`, jobs a second", "", ours, ("bare SQLite", theirs), AtLeast(0.2));
    let full = full.context("no round ran")?;
    report.amount("Memory (PSS) with 1,000,000 waiting, MB", megabytes(&full)?, AtMost(30.0));

    let empty = bench.busy_zzz()?;
    let ls = |zzz: &Zzz| millis(&mut zzz.command(&["ls"]));
    let start = |zzz: &Zzz| zzz.run(&["daemon", "stop"]).and_then(|()| millis(&mut zzz.command(&["daemon", "start"])));
    let [listed, listed_empty] = medians(201, [&mut || ls(&full), &mut || ls(&empty)])?;
    let [started, started_empty] = medians(21, [&mut || start(&full), &mut || start(&empty)])?;
    let [added, added_empty] = medians(301, [&mut timed_add(&full), &mut timed_add(&empty)])?;
    report.ratio("`zzz add` behind 1,000,000", " ms", added, ("empty", added_empty), AtMost(1.2));
    report.ratio("`zzz ls` with 1,000,000", " ms", listed, ("empty", listed_empty), AtMost(2.0));
    report.ratio("Daemon start with 1,000,000", " ms", started, ("empty", started_empty), AtMost(2.0));
    Ok(())
}
