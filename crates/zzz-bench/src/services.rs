//! Supervising a hundred services, beside runit, s6 and supervisord. All four run the same script, which writes its
//! process id to a pipe and then sleeps.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::peers::{Bench, command, total};
use crate::report::Target::{self, AtMost};
use crate::report::{Report, median, seconds};

const SERVICES: usize = 100;
const ROUNDS: usize = 5;
/// Each of the peers holds back the restart of a service that has run for less than a second.
const SETTLING: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Zzz,
    Runit,
    S6,
    Supervisord,
}

const KINDS: [(Kind, &str); 4] =
    [(Kind::Zzz, "zzz"), (Kind::Runit, "runit"), (Kind::S6, "s6"), (Kind::Supervisord, "supervisord")];

/// One round of one supervisor.
struct Figures {
    start: f64,
    megabytes: f64,
    replacement: f64,
}

pub fn supervise(bench: &Bench, report: &mut Report) -> Result<()> {
    let mut rounds = KINDS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((kind, name), rounds) in KINDS.into_iter().zip(&mut rounds) {
            rounds.push(measure(bench, kind).with_context(|| format!("under {name}"))?);
        }
    }
    let mut rows = |measure, unit, figure: fn(&Figures) -> f64, (best, most)| {
        let [ours, theirs @ ..] = rounds.each_ref().map(|rounds| median(rounds.iter().map(figure).collect()));
        for (&(kind, name), theirs) in KINDS[1..].iter().zip(theirs) {
            report.ratio(measure, unit, ours, (name, theirs), if kind == best { AtMost(most) } else { Target::None });
        }
    };
    rows("Memory (PSS) to supervise 100", " MB", |figures| figures.megabytes, (Kind::Runit, 1.8));
    rows("Kill to replacement running", " ms", |figures| figures.replacement * 1e3, (Kind::Runit, 1.5));
    rows("Start 100", " ms", |figures| figures.start * 1e3, (Kind::S6, 1.0));
    Ok(())
}

fn measure(bench: &Bench, kind: Kind) -> Result<Figures> {
    let mut stage = Stage::set(bench)?;
    let mut launch = stage.launcher(bench, kind)?;
    let mut pids = Vec::new();
    let start = seconds(|| {
        stage.supervisor = Some(launch.spawn()?);
        (0..SERVICES).try_for_each(|_| stage.next_start().map(|pid| pids.push(pid)))
    })?;
    sleep(SETTLING);
    let own = stage.processes().into_iter().filter(|pid| !pids.contains(pid));
    let rollups: Vec<_> = own.map(|pid| PathBuf::from(format!("/proc/{pid}/smaps_rollup"))).collect();
    let megabytes = total(&rollups, &["Pss"])? * 1024.0 / 1e6;

    // The other two take a second each time.
    let kills = if matches!(kind, Kind::Zzz | Kind::Runit) { 31 } else { 3 };
    let mut replace = |pid| {
        sleep(Duration::from_millis(20));
        seconds(|| kill_process(pid, Signal::KILL).map_err(Into::into).and_then(|()| stage.next_start().map(drop)))
    };
    let replacement = median(pids[..kills].iter().map(|&pid| replace(pid)).collect::<Result<_>>()?);
    Ok(Figures { start, megabytes, replacement })
}

/// The services' folders, and the supervisor that runs them, all of whose processes end with it.
struct Stage {
    folder: TempDir,
    starts: Lines<BufReader<File>>,
    supervisor: Option<Child>,
}

impl Stage {
    fn set(bench: &Bench) -> Result<Self> {
        let folder = bench.folder()?;
        let pipe = folder.path().join("starts");
        rustix::fs::mknodat(CWD, &pipe, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        let starts = BufReader::new(File::options().read(true).write(true).open(&pipe)?).lines();
        let stage = Self { folder, starts, supervisor: None };
        for script in stage.scripts() {
            fs::create_dir_all(script.with_file_name(""))?;
            fs::write(&script, format!("#!/bin/sh\necho $$ > '{}'\nexec sleep 3600\n", pipe.display()))?;
            fs::set_permissions(script, fs::Permissions::from_mode(0o755))?;
        }
        Ok(stage)
    }

    fn scripts(&self) -> Vec<PathBuf> {
        (0..SERVICES).map(|number| self.folder.path().join(format!("services/s{number}/run"))).collect()
    }

    fn launcher(&self, bench: &Bench, kind: Kind) -> Result<Command> {
        let each = |line: fn(usize, &PathBuf) -> String| {
            self.scripts().iter().enumerate().map(|(n, it)| line(n, it)).collect::<String>()
        };
        let path = |name| self.folder.path().join(name);
        let mut launcher = match kind {
            Kind::Runit => command("/usr/bin/runsvdir", &["services"]),
            Kind::S6 => command("/usr/bin/s6-svscan", &["services"]),
            Kind::Zzz => {
                fs::write(
                    path("all.sexp"),
                    each(|number, script| format!("(service \"s{number}\" (run {script:?}))\n")),
                )?;
                let mut up = command(&bench.zzz, &["up", "all.sexp"]);
                up.env("ZZZ_HOME", path("home")).env("XDG_CONFIG_HOME", self.folder.path());
                up
            }
            Kind::Supervisord => {
                let programs = each(|number, script| format!("[program:s{number}]\ncommand={}\n", script.display()));
                fs::write(path("all.conf"), format!("[supervisord]\nnodaemon=true\nchildlogdir=%(here)s\n{programs}"))?;
                command("/usr/bin/supervisord", &["-c", "all.conf"])
            }
        };
        launcher.current_dir(self.folder.path()).stderr(Stdio::null());
        Ok(launcher)
    }

    fn next_start(&mut self) -> Result<Pid> {
        Pid::from_raw(self.starts.next().context("the pipe has closed")??.parse()?).context("not a process id")
    }

    /// The supervisor and all its descendants, parents first.
    fn processes(&self) -> Vec<Pid> {
        let mut found: Vec<_> = self.supervisor.iter().map(Pid::from_child).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
            let children: String =
                threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
            found.extend(children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
            next += 1;
        }
        found
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // Stopped first, so that none replaces another.
        for signal in [Signal::STOP, Signal::KILL] {
            self.processes().into_iter().for_each(|pid| _ = kill_process(pid, signal));
        }
        let _ = self.supervisor.as_mut().map(Child::wait);
        sleep(Duration::from_millis(200));
    }
}
