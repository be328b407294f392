//! What a job is asked to do. An option that was not given stays `None`, so that it prints as it was written.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use zzz_calendar::at::{Miss, Spec};

use crate::bytes::Bytes;
use crate::id::JobId;
use crate::name::{Name, Tag};
use crate::policy::Policy;
use crate::signal::Signal;
use crate::time::Time;
use crate::words::{joined, spelt};

pub const DEFAULT_GRACE: Duration = Duration::from_secs(5);
pub const DEFAULT_MAX_OUTPUT: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub command: Command,

    pub name: Option<Name>,
    pub queue: Option<Name>,
    pub priority: Option<i32>,
    pub labels: Vec<Tag>,
    pub at: Option<At>,
    pub after: Vec<Dependency>,
    pub key: Option<Tag>,

    /// Absolute, as are the env files.
    pub cwd: Option<Bytes>,
    /// With no value, a variable is unset.
    pub env: Vec<(Bytes, Option<Bytes>)>,
    pub env_files: Vec<Bytes>,
    pub stdin: Option<Bytes>,
    /// A name or a number, and perhaps a colon and a group.
    pub user: Option<Tag>,
    pub umask: Option<u32>,
    pub nice: Option<i32>,
    pub max_output: Option<u64>,

    pub timeout: Option<Duration>,
    pub keep_alive: Option<Duration>,
    pub stop_signal: Option<Signal>,
    pub stop_first: Option<StopFirst>,
    pub grace: Option<Limit<Duration>>,
    pub leftovers: Option<Leftovers>,

    pub policy: Policy,
    /// Places in the table of `handlers`.
    pub on_failure: Option<usize>,
    pub on_success: Option<usize>,
    /// All that a whole job leads to, which may lead to each other. They have no tables of their own.
    pub handlers: Arc<[Definition]>,

    /// Who is sent its output.
    pub mail_to: Option<String>,
    pub mail_from: Option<String>,
    pub mail_when: Option<MailWhen>,
}

impl Definition {
    /// As a whole job.
    pub fn handler(&self, handler: Handler) -> Option<Self> {
        let place = match handler {
            Handler::OnFailure => self.on_failure,
            Handler::OnSuccess => self.on_success,
        };
        Some(Self { handlers: Arc::clone(&self.handlers), ..self.handlers.get(place?)?.clone() })
    }

    /// This definition, and each handler that it leads to, once.
    pub fn with_handlers(&self) -> Vec<&Self> {
        let (mut all, mut seen, mut next) = (vec![self], vec![false; self.handlers.len()], 0);
        while let Some(places) = all.get(next).map(|job| job.on_failure.into_iter().chain(job.on_success)) {
            let unseen = places.filter(|&place| seen.get_mut(place).is_some_and(|seen| !std::mem::replace(seen, true)));
            all.extend(unseen.map(|place| &self.handlers[place]));
            next += 1;
        }
        all
    }

    /// A handler runs where its cause did, and with no more rights, unless it says otherwise.
    pub fn following(self, cause: &Self) -> Self {
        Self { cwd: self.cwd.or_else(|| cause.cwd.clone()), user: self.user.or_else(|| cause.user.clone()), ..self }
    }

    /// A probe has its service's variables too, under its own; but no file that another user than its own could write.
    pub fn beside(self, service: &Self) -> Self {
        let (env, env_files) =
            ([&service.env[..], &self.env].concat(), [&service.env_files[..], &self.env_files].concat());
        let is_other_user = self.user.is_some() && self.user != service.user;
        Self {
            env,
            env_files: if is_other_user { self.env_files.clone() } else { env_files },
            ..self.following(service)
        }
    }

    pub fn variable(&self, name: &str) -> Option<&Bytes> {
        self.env.iter().rfind(|(known, _)| **known == *name.as_bytes())?.1.as_ref()
    }

    /// For a job that has been added, whose time has been worked out.
    pub fn not_before(&self) -> Option<Time> {
        self.at.as_ref()?.spec.instant().map(Time::from)
    }

    pub fn dependency_ids(&self) -> impl Iterator<Item = JobId> {
        self.after.iter().filter_map(|dependency| match dependency {
            Dependency::Job(id) => Some(*id),
            Dependency::Named(_) => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// A program and its arguments; never empty.
    Run(Vec<Bytes>),
    Sh(Bytes),
}

/// The command that does nothing.
impl Default for Command {
    fn default() -> Self {
        Self::Sh(Bytes::default())
    }
}

impl Command {
    pub fn argv(&self) -> Vec<Bytes> {
        match self {
            Self::Run(argv) => argv.clone(),
            Self::Sh(script) => vec!["/bin/sh".into(), "-c".into(), script.clone()],
        }
    }
}

/// For people: one line, much as it would be typed into a shell.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |word: &Bytes| {
            let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./:=@%+,".contains(byte);
            match word.to_string() {
                shown if !word.is_empty() && word.iter().all(plain) => shown,
                shown => format!("'{}'", shown.replace('\'', r"'\''")),
            }
        };
        match self {
            Self::Run(argv) => f.write_str(&joined(argv.iter().map(quoted), " ")),
            Self::Sh(script) => script.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dependency {
    Job(JobId),
    /// Every job of this name in the same file. It becomes ids when the file is submitted.
    Named(Name),
}

/// A time as it was written. It becomes an instant when its job is added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct At {
    pub text: String,
    spec: Spec,
}

impl FromStr for At {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { text: text.into(), spec: text.parse()? })
    }
}

impl From<Timestamp> for At {
    fn from(instant: Timestamp) -> Self {
        Self { text: instant.to_string(), spec: instant.into() }
    }
}

impl At {
    pub fn resolve(&self, now: Time, zone: &TimeZone) -> Result<Timestamp, String> {
        self.spec.resolve(now.into(), zone).map_err(|miss| match miss {
            Miss::Past(time) => format!("{:?} is {}, which has passed", self.text, Time::from(time).shown(zone)),
            Miss::OutOfRange => format!("{:?} is beyond the year 9999", self.text),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MailWhen {
    /// If there is any.
    Output,
    Always,
    Failure,
}

spelt!(MailWhen { Output => "output", Always => "always", Failure => "failure" });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit<T> {
    Of(T),
    Infinity,
}

impl<T> Limit<T> {
    pub fn finite(self) -> Option<T> {
        match self {
            Self::Of(limit) => Some(limit),
            Self::Infinity => None,
        }
    }
}

/// What becomes of the main process's descendants when it exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    Stop,
    Wait,
}

spelt!(Leftovers { Stop => "stop", Wait => "wait" });

/// Which processes are asked to stop. With `Main`, the others are asked once that has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopFirst {
    All,
    Main,
}

spelt!(StopFirst { All => "all", Main => "main" });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    OnFailure,
    OnSuccess,
}

spelt!(Handler { OnFailure => "on-failure", OnSuccess => "on-success" });
