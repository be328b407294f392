//! The systemd unit that starts a home's daemon: its text, its place, and asking systemd about it.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use zzz_core::bytes::Bytes;
use zzz_core::object::Object;
use zzz_process::account::Account;
use zzz_store::durable;
use zzz_store::home::Home;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manager {
    User,
    System,
}

zzz_core::spelt!(Manager { User => "user", System => "system" });

impl Manager {
    /// From then on, a command that finds no daemon has this manager start one.
    pub fn note_in(self, home: &Home) -> Result<()> {
        if Unit::installed(home).is_none_or(|unit| unit.manager != self) {
            home.prepare()?;
            durable::replace(&home.unit_note(), format!("{self}\n").as_bytes(), &home.scratch())?;
        }
        Ok(())
    }
}

pub struct Unit {
    pub manager: Manager,
    pub name: String,
}

/// The test that sd_booted(3) describes.
pub fn is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// Whether this user's manager is started at boot, and outlives a logout.
pub fn is_lingering() -> bool {
    Path::new("/var/lib/systemd/linger").join(Account::own().name()).exists()
}

impl Unit {
    /// Any home but the usual one has a unit of its own.
    pub fn of(home: &Home, manager: Manager) -> Self {
        let is_usual = home.root() == Account::own().home().join(".local/state/zzz");
        let is_only = is_usual && (manager == Manager::User || rustix::process::geteuid().is_root());
        let mark = Object::new(home.root().as_os_str().as_encoded_bytes().into()).hash();
        Self {
            manager,
            name: if is_only { "zzz.service".into() } else { format!("zzz-{:.8}.service", mark.to_string()) },
        }
    }

    /// The one that has been noted in the home.
    pub fn installed(home: &Home) -> Option<Self> {
        Some(Self::of(home, fs::read_to_string(home.unit_note()).ok()?.trim().parse().ok()?))
    }

    pub fn path(&self) -> PathBuf {
        let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = match self.manager {
            Manager::System => "/etc/systemd/system".into(),
            Manager::User => {
                config.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".config")).join("systemd/user")
            }
        };
        folder.join(&self.name)
    }

    pub fn text(&self, home: &Home) -> Result<String> {
        let program = quoted("", env::current_exe()?.as_os_str());
        let mut settings = format!("Environment={}\n", quoted("ZZZ_HOME=", home.root().as_os_str()));
        for name in ["ZZZ_CONFIG", "XDG_CONFIG_HOME"] {
            if let Some(path) = env::var_os(name).filter(|path| !path.is_empty()) {
                writeln!(
                    settings,
                    "Environment={}",
                    quoted(&format!("{name}="), std::path::absolute(path)?.as_os_str())
                )?;
            }
        }
        let (order, target) = match self.manager {
            Manager::System => {
                let after = "After=network.target nss-user-lookup.target remote-fs.target time-sync.target";
                // Under a bare mount point, the daemon would make a fresh home.
                (format!("{after}\nRequiresMountsFor={}\n", quoted("", home.root().as_os_str())), "multi-user")
            }
            Manager::User => (String::new(), "default"),
        };
        // systemd expands variables in arguments, though not in a program's path.
        let as_argument = program.replace('$', "$$");
        let is_going_down = format!("[ \"$$(systemctl --{} is-system-running)\" = stopping ]", self.manager);
        if self.manager == Manager::System && !rustix::process::geteuid().is_root() {
            writeln!(settings, "User={}", Account::own().name())?;
        }
        Ok(format!(
            "[Unit]\nDescription=zzz: jobs, schedules and services\n{order}\n\
             [Service]\nType=notify\nExecStart={program} daemon run --take-over\n{settings}Restart=on-failure\n\
             # When all goes down, the work is stopped in its order and with its graces.\n\
             ExecStop=/bin/sh -c '! {is_going_down} || exec \"$$0\" daemon stop --all' {as_argument}\n\
             # Jobs and services outlive the daemon, and one that runs out of memory takes no other with it.\n\
             KillMode=process\nOOMPolicy=continue\nTasksMax=infinity\n\n\
             [Install]\nWantedBy={target}.target\n"
        ))
    }

    pub fn ask(&self, verb: &str) -> Result<()> {
        let unit = (verb != "daemon-reload").then_some(self.name.as_str());
        let arguments = [&format!("--{}", self.manager), "--no-ask-password", verb];
        run("systemctl", &arguments.into_iter().chain(unit).collect::<Vec<_>>())
    }
}

pub fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let output = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        bail!("`{program} {}` failed: {}", arguments.join(" "), Bytes::from(output.stderr.trim_ascii()));
    }
    Ok(())
}

/// As systemd.syntax(7) has it, with no specifier expanded.
fn quoted(prefix: &str, text: &OsStr) -> String {
    let one = |&byte: &u8| match byte {
        b'%' => "%%".into(),
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\x{byte:02x}"),
        _ => char::from(byte).to_string(),
    };
    format!("\"{prefix}{}\"", text.as_encoded_bytes().iter().map(one).collect::<String>())
}
