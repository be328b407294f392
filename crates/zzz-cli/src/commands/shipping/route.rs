//! The way to another home: ssh, or any command that leads to `zzz receive`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use xxhash_rust::xxh3::xxh3_64;
use zzz_core::handover::Route;
use zzz_core::surroundings::Surroundings;
use zzz_core::words::joined;
use zzz_ship::link::{Cut, Link};

use crate::{Usage, caller};

/// Tells a recipient that descends from the sender which of its variables are only the sender's, by their hashes.
const INHERITED: &str = "ZZZ_INHERITED";
/// A job could do little without these, and they are no secret.
const BASICS: [&str; 7] = ["PATH=", "HOME=", "USER=", "LOGNAME=", "SHELL=", "LANG=", "TZ="];
const PIPE_BYTES: usize = 1 << 20;
const USUAL_SSH: &str = "ssh -o ServerAliveInterval=15";

#[derive(clap::Args)]
pub struct Flags {
    /// A host, as ssh takes it: NAME, USER@NAME or ssh://USER@NAME:PORT
    #[arg(long, value_name = "HOST", conflicts_with = "via")]
    to: Option<OsString>,

    /// A shell command whose stdin and stdout lead to `zzz receive`
    #[arg(long, value_name = "COMMAND")]
    via: Option<OsString>,

    /// The command that reaches the host [default: ssh]
    #[arg(long, value_name = "COMMAND", conflicts_with = "via")]
    ssh: Option<String>,

    /// What the host's shell is to run as zzz, such as 'ZZZ_HOME=/srv/zzz /opt/bin/zzz' [default: zzz]
    #[arg(long, value_name = "COMMAND", conflicts_with = "via")]
    zzz_path: Option<String>,
}

/// The process at this end of a link.
pub struct Carrier(Child);

impl Flags {
    pub fn route(&self) -> Option<Route> {
        self.to
            .clone()
            .map(|host| Route::Ssh(host.into()))
            .or(self.via.clone().map(|command| Route::Via(command.into())))
    }

    pub fn connect(&self, route: &Route) -> Result<(Carrier, Link)> {
        let words: Vec<OsString> = match route {
            Route::Via(command) => vec!["/bin/sh".into(), "-c".into(), command.as_path().into()],
            Route::Ssh(host) if host.starts_with(b"-") => {
                bail!(Usage("a host does not start with a dash".into()));
            }
            Route::Ssh(host) => {
                let ssh = shlex::split(self.ssh.as_deref().unwrap_or(USUAL_SSH)).filter(|words| !words.is_empty());
                let ssh = ssh.ok_or_else(|| Usage("--ssh is empty, or a quote in it is not closed".into()))?;
                let receive = format!("{} receive", self.zzz_path.as_deref().unwrap_or("zzz"));
                ssh.into_iter().map(OsString::from).chain([host.as_path().into(), receive.into()]).collect()
            }
        };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(INHERITED, joined(caller::surroundings().env.iter().map(|it| mark(it)), " "));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot run {}", words[0].display()))?;
        let (input, output) = child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?;
        // So that the two ends work at the same time. It does without.
        let _ = rustix::pipe::fcntl_setpipe_size(&output, PIPE_BYTES);
        Ok((Carrier(child), Link::new(input, output)?))
    }
}

impl Carrier {
    /// Once the link has been dropped. If that was cut, this says how its process ended.
    pub fn finish<T>(mut self, result: Result<T>) -> Result<T> {
        let code = self.0.wait()?.code();
        result.map_err(|error| match code {
            Some(127) if error.is::<Cut>() => {
                anyhow!("a program was not found; with --to, --zzz-path says where zzz is there")
            }
            Some(code @ 1..) if error.is::<Cut>() => anyhow!("{error}, and its command exited with status {code}"),
            _ => error,
        })
    }
}

fn mark(variable: &[u8]) -> String {
    format!("{:08x}", xxh3_64(variable) as u32)
}

/// This process's, without what belongs to the link or has only come down it.
pub fn own_surroundings() -> Surroundings {
    let (mut own, inherited) = (caller::surroundings(), env::var_os(INHERITED).unwrap_or_default());
    let inherited: Vec<_> = OsStr::to_str(&inherited).unwrap_or_default().split(' ').collect();
    own.env.retain(|variable| {
        let is_one_of = |names: &[&str]| names.iter().any(|name| variable.starts_with(name.as_bytes()));
        is_one_of(&BASICS) || !is_one_of(&["SSH_", INHERITED]) && !inherited.contains(&mark(variable).as_str())
    });
    own
}
