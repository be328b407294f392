//! `zzz daemon`.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::json;
use zzz_api::brief::between;
use zzz_api::request::Stop;
use zzz_core::name::Tag;
use zzz_core::units::About;
use zzz_daemon::{Daemon, Up};
use zzz_process::{Process, notify};
use zzz_store::home::{ConfigFile, Home};

use super::{exit_code, install};
use crate::caller;
use crate::connect::{client_of, daemon_arguments, home};
use crate::systemd::Manager;
use crate::terminal::{Out, remark};

const MAX_LOG_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start it if it is not running, and return once it answers
    #[command(after_help = "Example:\n  zzz daemon start")]
    Start,

    /// Stop it. Running jobs and services go on, and the next daemon adopts them
    #[command(after_help = "Example:\n  zzz daemon stop --all")]
    Stop {
        /// Stop the running jobs too, which are then interrupted, and the services; most commands start those again
        #[arg(long)]
        all: bool,
    },

    /// Stop it and start this build in its place, with the settings read anew
    #[command(after_help = "Example:\n  zzz daemon restart")]
    Restart,

    /// Say whether it is running, and exit 0 if so; starts nothing
    #[command(after_help = "Example:\n  zzz daemon status --json")]
    Status {
        /// Print {"running", "pid", …}
        #[arg(long)]
        json: bool,
    },

    /// Have systemd start it at boot; without systemd, say what to do
    #[command(after_help = "Example:\n  zzz daemon install")]
    Install(install::Args),

    /// Be the daemon, in the foreground
    #[command(after_help = "Example:\n  zzz daemon run")]
    Run {
        /// If another is running, stop that one first; its work goes on
        #[arg(long, conflicts_with_all = ["detached", "up"])]
        take_over: bool,

        /// How a package's unit says whose it is, as `zzz daemon install` would have noted.
        #[arg(long, hide = true, requires = "take_over", conflicts_with_all = ["detached", "up"])]
        unit: Option<Manager>,

        /// How a client starts one: in the background, for this home.
        #[arg(long, hide = true)]
        detached: Option<PathBuf>,

        #[arg(long, hide = true, requires = "detached", conflicts_with_all = ["take_over", "unit", "up"])]
        config: Option<PathBuf>,

        /// How `zzz up` starts one: for this session, with a leash on its stdin.
        #[arg(long, hide = true, conflicts_with = "detached")]
        up: Option<Tag>,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Start => drop(client_of(&home()?).daemon()?),
            Self::Stop { all } => ask_to_stop(&home()?, Stop { all })?,
            Self::Restart => {
                // Settings that the new daemon would refuse must not cost the old one.
                caller::settings().context("the daemon was left as it is")?;
                let home = home()?;
                stop(&home)?;
                client_of(&home).daemon()?;
            }
            Self::Status { json } => return status(json),
            Self::Run { up: Some(session), .. } => {
                let leash = io::stdin().as_fd().try_clone_to_owned()?.into();
                serve(Home::locate()?, ConfigFile::locate(), Manner::Under(Up { session, leash }))?;
            }
            Self::Install(args) => args.run(&Home::locate()?)?,
            Self::Run { detached: None, take_over, unit, .. } => {
                let home = home()?;
                if let Some(manager) = unit {
                    manager.note_in(&home)?;
                }
                if take_over && !home.is_held_by_up() {
                    caller::settings()?;
                    stop(&home)?;
                }
                serve(home, ConfigFile::locate(), Manner::InForeground)?;
            }
            Self::Run { detached: Some(root), config, .. } => {
                zzz_process::sys::detach()?;
                let named = config.map(|path| ConfigFile { path, is_required: true });
                serve(Home::at(&root)?, named.or_else(ConfigFile::locate), Manner::Detached)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Only the daemon: its work goes on.
pub fn stop(home: &Home) -> Result<()> {
    ask_to_stop(home, Stop { all: false })
}

/// Returns once it is gone.
fn ask_to_stop(home: &Home, how: Stop) -> Result<()> {
    let client = client_of(home);
    // Only a daemon can stop the jobs that an earlier one left running.
    if how.all && std::fs::read_dir(home.keepers()).is_ok_and(|mut sockets| sockets.next().is_some()) {
        client.daemon()?;
    }
    let process = client.daemon_pid()?.and_then(|pid| Process::of(pid).ok());
    let process = client.stop(how)?.and(process);
    while process.is_some_and(Process::is_alive) {
        sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn status(json: bool) -> Result<ExitCode> {
    let home = home()?;
    let daemon = client_of(&home).running_daemon()?;
    let mut out = Out::new();
    match &daemon {
        Some(daemon) if json => {
            let mut status = json!(daemon);
            status["running"] = true.into();
            out.json(&status)?;
        }
        None if json => out.json(&json!({ "running": false, "pid": null }))?,
        Some(daemon) => {
            let (pid, age) = (daemon.pid, About(between(daemon.started, Timestamp::now())));
            out.line(format_args!(
                "running for {age} as process {pid}, version {}, in {}",
                daemon.version, daemon.home
            ))?;
            daemon.trouble.iter().try_for_each(|trouble| out.line(format_args!("no job can start: {trouble}")))?;
        }
        None => out.line(format_args!("not running in {}", home.root().display()))?,
    }
    out.flush()?;
    Ok(exit_code(daemon.is_some()))
}

enum Manner {
    InForeground,
    Detached,
    Under(Up),
}

fn serve(home: Home, config: Option<ConfigFile>, manner: Manner) -> Result<()> {
    let (is_detached, is_under_up) = (matches!(manner, Manner::Detached), matches!(manner, Manner::Under(_)));
    let is_free = is_under_up || !home.is_held_by_up();
    let daemon = match is_free.then(|| Daemon::open(home.clone(), config.as_ref())).transpose()?.flatten() {
        Some(daemon) => daemon,
        None if is_detached => return Ok(()),
        None => bail!("a daemon is running in {} already; `zzz daemon stop` stops it", home.root().display()),
    };
    let up = if let Manner::Under(up) = manner { Some(up) } else { None };
    daemon.run(daemon_arguments(&home, config.as_ref()), up, || {
        if is_detached {
            return leave_stderr(&home);
        } else if !is_under_up {
            remark(format_args!("the daemon is listening on {}", home.socket().display()));
            if let Some(address) = std::env::var_os(notify::VARIABLE) {
                let _ = notify::send(&address, "READY=1\n");
            }
        }
        Ok(())
    })
}

/// The starter takes the end of the pipe as the sign that the daemon is ready.
fn leave_stderr(home: &Home) -> io::Result<()> {
    let log = File::options().append(true).create(true).open(home.daemon_log());
    let log = log.or_else(|_| File::options().write(true).open("/dev/null"))?;
    if log.metadata()?.len() > MAX_LOG_BYTES {
        log.set_len(0)?;
    }
    Ok(rustix::stdio::dup2_stderr(log)?)
}
