//! `zzz doctor`. It starts no daemon and changes nothing, unless it is asked to salvage.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use console::Style;
use rustix::process::{Pid, getpriority_process};
use serde::Serialize;
use zzz_api::reply::Daemon;
use zzz_core::config::SharedLedger;
use zzz_core::id::Ids;
use zzz_core::words::{counted, joined};
use zzz_routines::mail::Route;
use zzz_store::home::{ConfigFile, Home};
use zzz_store::ledger::Error;
use zzz_store::sqlite::{self, Salvaged};
use zzz_store::store::{self, Census};

use super::exit_code;
use crate::caller;
use crate::connect::{client_of, home};
use crate::systemd::{self, Manager, Unit};
use crate::terminal::Out;

/// A nursery starts a daemon out of turn, when one of its jobs asks.
const SEIZURES: u32 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// If the ledger is damaged, set it aside in damaged/ and go on with what still reads
    #[arg(long)]
    salvage: bool,

    /// Print {"check", "status", "message"} for each finding
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: &'static str, status: Status, message: impl Display) {
        self.0.push(Finding { check, status, message: format!("{message:#}") });
    }

    fn ok(&mut self, check: &'static str, message: impl Display) {
        self.add(check, Status::Ok, message);
    }

    fn warn(&mut self, check: &'static str, message: impl Display) {
        self.add(check, Status::Warning, message);
    }

    fn error(&mut self, check: &'static str, message: impl Display) {
        self.add(check, Status::Error, message);
    }

    fn judge(&mut self, check: &'static str, result: Result<impl Display, impl Display>) {
        match result {
            Ok(message) => self.ok(check, message),
            Err(error) => self.error(check, error),
        }
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut findings = Findings::default();
        let config = ConfigFile::locate();
        let found =
            config.as_ref().filter(|config| config.path.exists()).map(|config| config.path.display().to_string());
        findings.judge(
            "settings",
            zzz_daemon::read_config(config.as_ref()).map(|_| found.unwrap_or("the defaults".into())),
        );
        match home().and_then(|home| home.check().map(|exists| (home, exists))) {
            Err(error) => findings.error("home", error),
            Ok((home, false)) => {
                findings.ok("home", format!("{} is not in use yet", home.root().display()));
            }
            Ok((home, true)) => examine(&home, self.salvage, &mut findings),
        }

        let mut out = Out::new();
        for finding in &findings.0 {
            let (word, style) = match finding.status {
                Status::Ok => ("ok", Style::new().green()),
                Status::Warning => ("warning", Style::new().yellow()),
                Status::Error => ("error", Style::new().red()),
            };
            match self.json {
                true => out.json(finding)?,
                false => {
                    out.line(format_args!("{:7}  {:8}  {}", style.apply_to(word), finding.check, finding.message))?;
                }
            }
        }
        out.flush()?;
        Ok(exit_code(findings.0.iter().all(|finding| finding.status != Status::Error)))
    }
}

fn examine(home: &Home, may_salvage: bool, findings: &mut Findings) {
    findings.ok("home", home.root().display());
    findings.judge("disk", home.has_room(0).map(|()| "there is room for more jobs"));

    let shared = caller::settings().unwrap_or_default().ledger;
    let mut census = store::verify(home, shared.as_ref());
    match &census {
        Err(Error::Damaged(damage)) if may_salvage => {
            findings.warn("salvage", format_args!("the ledger was damaged: {damage}"));
            salvage(home, shared.as_ref(), findings).unwrap_or_else(|error| findings.error("salvage", error));
            census = store::verify(home, shared.as_ref());
            let _ = client_of(home).daemon();
        }
        Ok(_) if may_salvage => findings.ok("salvage", "there is nothing to salvage"),
        _ => {}
    }
    findings.judge(
        "ledger",
        census.as_ref().map(|Census { jobs, .. }| format!("{}, and every checksum holds", counted(*jobs, "job"))),
    );

    let (census, daemon) = (census.unwrap_or_default(), client_of(home).running_daemon());
    if !census.with_damaged_files.is_empty() {
        let jobs = census.with_damaged_files.iter().copied().collect::<Ids>().to_string();
        let message = format!(
            "a stored file of job {jobs:.500} is damaged or gone; attaching the same content again restores it"
        );
        findings.error("files", message);
    }
    let is_timed = census.schedules + census.timed > 0;
    if is_timed && !home.is_held_by_up() {
        examine_boot(home, daemon.as_ref().ok().and_then(|daemon| Some(daemon.as_ref()?.pid)), findings);
    }
    if shared.is_some() && matches!(daemon, Ok(Some(_))) {
        examine_nodes(home, findings);
    }
    examine_mail(home, &census, matches!(daemon, Ok(Some(_))), findings);
    examine_daemon(daemon, is_timed, findings);
    examine_leftovers(home, findings);
}

fn examine_daemon(daemon: Result<Option<Daemon>, zzz_api::Error>, is_timed: bool, findings: &mut Findings) {
    match daemon {
        Err(error) => findings.error("daemon", error),
        Ok(None) if is_timed => {
            findings.warn("daemon", "not running, so nothing timed is run; `zzz daemon start` starts it");
        }
        Ok(None) => findings.ok("daemon", "not running; it starts when it is next needed"),
        Ok(Some(daemon)) => match daemon.trouble {
            Some(trouble) => findings.error("daemon", format_args!("no job can start: {trouble}")),
            None if daemon.version != env!("CARGO_PKG_VERSION") => {
                let message =
                    format!("it is version {}; `zzz daemon restart` puts this one in its place", daemon.version);
                findings.warn("daemon", message);
            }
            None if let Ok(nice @ 1..) = getpriority_process(Pid::from_raw(daemon.pid as i32)) => {
                let message =
                    format!("it was started at nice {nice}, and so is every job; `zzz daemon restart` mends that");
                findings.warn("daemon", message);
            }
            None => findings.ok("daemon", format_args!("running as process {}", daemon.pid)),
        },
    }
}

fn examine_leftovers(home: &Home, findings: &mut Findings) {
    for (check, folder, what) in
        [("incoming", home.rejected(), "refused job files"), ("damaged", home.damaged(), "old ledgers")]
    {
        if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
            findings.warn(check, format_args!("{} holds {what}; delete them once you have looked", folder.display()));
        }
    }
}

fn examine_nodes(home: &Home, findings: &mut Findings) {
    let Ok(nodes) = client_of(home).nodes() else { return };
    let down = nodes.iter().filter(|node| node.is_lost());
    match joined(down.map(|node| &node.name), ", ") {
        down if down.is_empty() => findings.ok("nodes", counted(nodes.len() as u64, "node")),
        down => findings.warn("nodes", format_args!("down: {down:.500}; `zzz node rm` forgets one")),
    }
}

fn examine_mail(home: &Home, census: &Census, has_daemon: bool, findings: &mut Findings) {
    // Settings that do not read have been reported, and say nothing of the relay.
    let Ok(settings) = caller::settings().map(|config| config.mail) else { return };
    let unsent = has_daemon.then(|| client_of(home).all_mail().ok()).flatten().unwrap_or_default();
    let stuck: Vec<_> = unsent.iter().filter(|entry| entry.due.is_some() || entry.state.has_ended()).collect();
    let (message, schedules) = (|count| counted(count, "mail"), counted(census.mailing, "schedule"));
    let warning = match (Route::lack(&settings), stuck.last()) {
        (Some(lack), _) if census.unsent_mail > 0 => {
            format!("{} in `mailq` cannot go, since {lack}", message(census.unsent_mail))
        }
        (Some(lack), _) if census.mailing > 0 => format!("the mail of {schedules} will only wait, since {lack}"),
        (_, Some(last)) => format!("{} in `mailq`; job {} is {}", message(stuck.len() as u64), last.id, last.why),
        _ if census.unsent_mail > 0 && !has_daemon => format!("{} in `mailq`", message(census.unsent_mail)),
        _ => String::new(),
    };
    match (&settings.relay, warning.is_empty()) {
        (_, false) => findings.warn("mail", warning),
        (Some(relay), _) => {
            findings.ok("mail", format_args!("it goes to {}:{}, and none is held up", relay.host, relay.port));
        }
        (None, _) => {}
    }
    if let Err(error) = zzz_routines::mail::check_aliases(&settings) {
        findings.error("mail", format_args!("{error:#}"));
    }
    let mode = settings.password_file.as_ref().map(|file| (file.display(), fs::metadata(file).map(|it| it.mode())));
    match mode {
        Some((file, Err(error))) => findings.error("mail", format_args!("cannot read {file}: {error}")),
        Some((file, Ok(mode))) if mode & 0o004 != 0 => {
            findings.warn("mail", format_args!("anyone can read {file}"));
        }
        _ => {}
    }
}

/// Whether timed work goes on after a reboot, and after a logout.
fn examine_boot(home: &Home, daemon: Option<u32>, findings: &mut Findings) {
    let units = Manager::ALL.iter().map(|&manager| Unit::of(home, manager));
    match units.filter(|_| systemd::is_running()).find(|unit| unit.ask("is-enabled").is_ok()) {
        Some(Unit { manager: Manager::User, .. }) if !systemd::is_lingering() => {
            findings.warn("boot", "logging out ends the daemon and its jobs; `loginctl enable-linger` mends that");
        }
        Some(unit) => {
            findings.ok("boot", format_args!("systemd starts the daemon, as the {} unit {}", unit.manager, unit.name));
        }
        None => {
            let message = "there is timed work, and zzz knows of nothing that starts the daemon after a reboot; see `zzz daemon install`";
            findings.warn("boot", message);
        }
    }
    let groups = daemon.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()).unwrap_or_default();
    if groups.contains("/user.slice/") && groups.lines().any(|group| group.ends_with(".scope")) {
        let message = "the daemon belongs to a login session or a terminal, and may be ended with that; `zzz daemon install` takes it out";
        findings.warn("logout", message);
    }
}

fn salvage(home: &Home, shared: Option<&SharedLedger>, findings: &mut Findings) -> Result<()> {
    home.prepare()?;
    // Or a client, of which a busy machine always has one, would start the next daemon at once.
    let _turn = home.turn_to_start()?;
    let seize = |_| super::daemon::stop(home).and_then(|()| Ok(home.try_lock()?)).transpose();
    let lock = (0..SEIZURES).find_map(seize).context("another process holds the home's lock; try again")??;
    match shared {
        None => report_salvage(&sqlite::salvage(home, &lock, zzz_daemon::wall(), zzz_daemon::last_start)?, findings),
        Some(shared) => {
            let aside = store::start_afresh(home, &lock, shared, zzz_daemon::wall())?;
            let message =
                format!("this node goes on with the ledger as it is; its job directories are in {}", aside.display());
            findings.warn("salvage", message);
        }
    }
    Ok(())
}

fn report_salvage(salvaged: &Salvaged, findings: &mut Findings) {
    let (mut kept, aside) = (counted(salvaged.kept, "job"), salvaged.set_aside.display());
    for (count, kind) in [(salvaged.schedules, "schedule"), (salvaged.hooks, "hook")].into_iter().filter(|it| it.0 > 0)
    {
        kept += &format!(" and {}", counted(count, kind));
    }
    findings.ok("salvage", format_args!("kept {kept}; the damaged files are in {aside}"));
    let mut warn = |ids: &Ids, what: &str| {
        if !ids.is_empty() {
            findings.warn("salvage", format_args!("{what}: {:.500}", ids.to_string()));
        }
    };
    warn(&salvaged.missing, "lost, or removed earlier (any directory of theirs is still in jobs/)");
    warn(&salvaged.without_environment, "lost their environment, and are paused if they were waiting");
    if !salvaged.missing_services.is_empty() {
        let names = joined(&salvaged.missing_services, ", ");
        let message = format!(
            "services lost, or removed earlier (one that still runs is replaced when it is applied again): {names:.500}"
        );
        findings.warn("salvage", message);
    }
    if salvaged.was_behind {
        findings.warn("salvage", "the latest changes, such as a cancel, may be lost; look at `zzz ls`");
    }
}
