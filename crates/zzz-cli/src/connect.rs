//! Reaching the daemon, and starting it if there is none.

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use zzz_api::{Client, Starter};
use zzz_process::nursery::{Revival, ask_to_revive};
use zzz_store::home::{self, ConfigFile, Home};

use crate::systemd::Unit;
use crate::terminal::remark;

pub fn client() -> Result<Client> {
    Ok(client_of(&home()?))
}

/// The usual one, unless a `zzz up` that could not use that is running in a spare.
pub fn home() -> Result<Home, home::Error> {
    let usual = Home::locate();
    if usual.as_ref().is_ok_and(Home::is_lived_in) {
        return usual;
    }
    let is_in_use = |spare: &Home| !spare.root().is_symlink() && spare.check().is_ok() && spare.is_held_by_up();
    Home::spares(usual.as_ref().ok()).into_iter().find(is_in_use).map_or(usual, Ok)
}

pub fn client_of(home: &Home) -> Client {
    Client::new(home.socket(), Launcher { home: home.clone(), program: std::env::current_exe().unwrap_or_default() })
}

/// What makes this program a daemon for `home` in the background, whatever its directory is by then.
pub fn daemon_arguments(home: &Home, config: Option<&ConfigFile>) -> Vec<OsString> {
    let mut arguments = ["daemon", "run", "--detached"].map(OsString::from).to_vec();
    arguments.push(home.root().into());
    if let Some(ConfigFile { path, is_required: true }) = config {
        arguments.extend(["--config".into(), path.into()]);
    }
    arguments
}

struct Launcher {
    home: Home,
    /// Asked for early, because an upgrade during a long wait leaves the running program with no path.
    program: PathBuf,
}

impl Starter for Launcher {
    fn start(&self) -> Result<(), String> {
        self.launch().map_err(|error| format!("{error:#}"))
    }

    fn on_stopped(&self) {
        remark("the daemon has been stopped; waiting for `zzz daemon start`");
    }
}

impl Launcher {
    fn launch(&self) -> Result<()> {
        let Self { home, program } = self;
        let answers = || UnixStream::connect(home.socket()).is_ok();
        home.prepare()?;
        // Clients that race take turns, and all but the first find the work done.
        let turn = home.turn_to_start()?;
        // Started by systemd, it is in no login session, and is started again if it fails.
        let by_systemd =
            || !home.is_held_by_up() && Unit::installed(home).is_some_and(|unit| unit.ask("restart").is_ok());
        if answers() || by_systemd() && answers() {
            return Ok(());
        }
        if home.is_held_by_up() || ask_to_revive(&home.keepers()) != Revival::NotKept {
            drop(turn);
            (0..100).take_while(|_| !answers()).for_each(|_| sleep(Duration::from_millis(10)));
            return Ok(());
        }
        // The daemon keeps its stderr, this pipe, until it answers; so the end of the pipe says that it is ready.
        let mut daemon = Command::new(program);
        daemon.args(daemon_arguments(home, ConfigFile::locate().as_ref())).stdin(Stdio::null()).stdout(Stdio::null());
        let complaint = daemon.stderr(Stdio::piped()).output().context("cannot start the daemon")?.stderr;
        match String::from_utf8_lossy(&complaint).trim() {
            complaint if complaint.is_empty() || answers() => Ok(()),
            complaint => bail!("the daemon cannot start: {}", complaint.trim_start_matches("zzz: ")),
        }
    }
}
