//! `zzz daemon install`: having the daemon started at boot.

use std::fs;

use anyhow::{Context, Result, bail};
use zzz_core::definition::Command;
use zzz_process::account::Account;
use zzz_store::durable;
use zzz_store::home::Home;

use crate::systemd::{self, Manager, Unit};
use crate::terminal::{Out, remark, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Print the unit, and change nothing
    #[arg(long)]
    print: bool,

    /// Take the unit away again; the daemon and its work go on
    #[arg(long, conflicts_with = "print")]
    remove: bool,

    /// A unit of the user's own systemd [default, unless for root]
    #[arg(long, conflicts_with = "system")]
    user: bool,

    /// A unit of the system's
    #[arg(long)]
    system: bool,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<()> {
        let is_root = rustix::process::geteuid().is_root();
        let unit = Unit::of(home, if self.system || is_root && !self.user { Manager::System } else { Manager::User });
        if self.print {
            let mut out = Out::new();
            Ok(out.bytes(unit.text(home)?.as_bytes()).and_then(|()| out.flush())?)
        } else if self.remove {
            remove(&Unit::installed(home).unwrap_or(unit), home)
        } else if !systemd::is_running() {
            advise(home)
        } else if unit.manager == Manager::System && !is_root {
            let path = unit.path();
            bail!(
                "only root can install a system unit; have root put what --print gives in {}, and enable it",
                path.display()
            )
        } else {
            install(&unit, home)
        }
    }
}

fn install(unit: &Unit, home: &Home) -> Result<()> {
    home.prepare()?;
    let (path, text) = (unit.path(), unit.text(home)?);
    let folder = path.with_file_name("");
    let written = fs::create_dir_all(&folder)
        .and_then(|()| fs::write(&path, text))
        .and_then(|()| fs::File::open(&path)?.sync_all());
    written.and_then(|()| durable::sync_folder(&folder)).with_context(|| format!("cannot write {}", path.display()))?;
    let started = ["daemon-reload", "enable", "restart"].into_iter().try_for_each(|verb| unit.ask(verb));
    started.with_context(|| format!("{} is written, but not in use", path.display()))?;
    unit.manager.note_in(home)?;
    remark(format_args!("installed {}; systemd runs the daemon now", path.display()));

    let user = Account::own().name();
    if unit.manager == Manager::User && !systemd::is_lingering() {
        match systemd::run("loginctl", &["--no-ask-password", "enable-linger", &user]) {
            Ok(()) => {
                remark(format_args!("turned on lingering for {user}, so that it runs from boot and through a logout"));
            }
            Err(error) => warn(format_args!(
                "it runs only while you are logged in, until `sudo loginctl enable-linger {user}`: {error:#}"
            )),
        }
    }
    Ok(())
}

fn remove(unit: &Unit, home: &Home) -> Result<()> {
    let path = unit.path();
    if !path.exists() {
        bail!("there is no {}", path.display());
    }
    unit.ask("disable")?;
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    let _ = fs::remove_file(home.unit_note());
    unit.ask("daemon-reload")?;
    remark(format_args!("removed {}; nothing starts the daemon after the next reboot", path.display()));
    Ok(())
}

fn advise(home: &Home) -> Result<()> {
    let setting = [b"ZZZ_HOME=", home.root().as_os_str().as_encoded_bytes()].concat();
    let zzz = Command::Run(vec!["env".into(), setting[..].into(), std::env::current_exe()?.into(), "daemon".into()]);
    let mut out = Out::new();
    out.line(format_args!(
        "Have one of these run as {} at boot.\n\n\
         From /etc/rc.local, an OpenRC or SysV script, or an @reboot line of the system's own cron:\n  {zzz} start\n\n\
         From the run script of runit or s6:\n  exec {zzz} run --take-over\n\n\
         In a container, make `zzz up FILE` the entry point.",
        Account::own().name()
    ))?;
    out.flush()?;
    bail!("systemd is not running here, so nothing was installed")
}
