//! `zzz daemon`.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::json;
use zzz_api::request::Stop;
use zzz_core::units::About;
use zzz_daemon::Daemon;
use zzz_process::Process;
use zzz_store::home::{ConfigFile, Home};

use super::exit_code;
use crate::connect::{client_of, daemon_arguments};
use crate::terminal::{Out, between, remark};

const MAX_LOG_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start it if it is not running, and return once it answers
    #[command(after_help = "Example:\n  zzz daemon start")]
    Start,

    /// Stop it. Running jobs go on, and the next daemon adopts them
    #[command(after_help = "Example:\n  zzz daemon stop --all")]
    Stop {
        /// Stop the running jobs too; each is then interrupted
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

    /// Be the daemon, in the foreground
    #[command(after_help = "Example:\n  zzz daemon run")]
    Run {
        /// How a client starts one: in the background, for this home.
        #[arg(long, hide = true)]
        detached: Option<PathBuf>,

        #[arg(long, hide = true, requires = "detached")]
        config: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Start => drop(client_of(&Home::locate()?).daemon()?),
            Self::Stop { all } => stop(&Home::locate()?, all)?,
            Self::Restart => {
                // Settings that the new daemon would refuse must not cost the old one.
                zzz_daemon::read_config(ConfigFile::locate().as_ref()).context("the daemon was left as it is")?;
                let home = Home::locate()?;
                stop(&home, false)?;
                client_of(&home).daemon()?;
            }
            Self::Status { json } => return status(json),
            Self::Run { detached: None, .. } => serve(Home::locate()?, ConfigFile::locate(), false)?,
            Self::Run { detached: Some(root), config } => {
                zzz_process::sys::detach()?;
                let named = config.map(|path| ConfigFile { path, is_required: true });
                serve(Home::at(&root)?, named.or_else(ConfigFile::locate), true)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Returns once it is gone.
pub fn stop(home: &Home, all: bool) -> Result<()> {
    let client = client_of(home);
    // Only a daemon can stop the jobs that an earlier one left running.
    if all && std::fs::read_dir(home.keepers()).is_ok_and(|mut sockets| sockets.next().is_some()) {
        client.daemon()?;
    }
    let Some(daemon) = client.running_daemon()? else { return Ok(()) };
    let process = Process::of(daemon.pid as i32).ok();
    client.stop(Stop { all })?;
    while process.is_some_and(Process::is_alive) {
        sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn status(json: bool) -> Result<ExitCode> {
    let home = Home::locate()?;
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

fn serve(home: Home, config: Option<ConfigFile>, is_detached: bool) -> Result<()> {
    let daemon = match Daemon::open(home.clone(), config.as_ref())? {
        Some(daemon) => daemon,
        None if is_detached => return Ok(()),
        None => bail!("a daemon is running in {} already; `zzz daemon stop` stops it", home.root().display()),
    };
    daemon.run(daemon_arguments(&home, config.as_ref()), || {
        if is_detached {
            return leave_stderr(&home);
        }
        remark(format_args!("the daemon is listening on {}", home.socket().display()));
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
