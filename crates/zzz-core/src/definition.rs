//! What a job is asked to do. An option that was not given stays `None`, so that it prints as it was written.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_calendar::at::{Miss, Spec};

use crate::attachment::Attachment;
use crate::bytes::Bytes;
use crate::id::JobId;
use crate::monitor::{Checks, IoClass};
use crate::name::{Name, Tag};
use crate::policy::Policy;
use crate::queue::Queue;
use crate::resource::Demand;
use crate::routine::{Kind, Routine};
use crate::signal::Signal;
use crate::time::Time;
use crate::words::{counted, joined, spelt};

pub const DEFAULT_GRACE: Duration = Duration::from_secs(5);
const DEFAULT_LIMIT: u32 = 16;
pub const DEFAULT_MAX_OUTPUT: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub command: Command,
    /// In place of a command.
    pub steps: Option<Steps>,
    /// The arguments that stand for attachments, each with its place.
    pub file_arguments: Vec<(usize, Attachment)>,
    pub attached: Vec<Attachment>,

    pub name: Option<Name>,
    pub queue: Option<Name>,
    pub priority: Option<i32>,
    pub labels: Vec<Tag>,
    pub at: Option<At>,
    pub after: Vec<Dependency>,
    pub after_any_end: Option<bool>,
    pub key: Option<Tag>,
    pub merge: Option<Tag>,
    /// Its `:needs`.
    pub demands: Vec<Demand>,
    /// Tags, or the name, of the node that runs it.
    pub requires: Vec<Tag>,

    /// Absolute, as are the env files.
    pub cwd: Option<Bytes>,
    /// Nobody named it: it is where the job was written, and means nothing on another machine. This is not printed.
    pub is_cwd_implied: bool,
    /// With no value, a variable is unset.
    pub env: Vec<(Bytes, Option<Bytes>)>,
    pub env_files: Vec<Bytes>,
    pub stdin: Option<Bytes>,
    /// A name or a number, and perhaps a colon and a group.
    pub user: Option<Tag>,
    pub umask: Option<u32>,
    pub nice: Option<i32>,
    pub io_class: Option<IoClass>,
    pub max_output: Option<u64>,

    pub timeout: Option<Duration>,
    pub checks: Checks,
    pub stop_signal: Option<Signal>,
    pub stop_first: Option<StopFirst>,
    pub grace: Option<Limit<Duration>>,
    pub leftovers: Option<Leftovers>,

    pub policy: Policy,
    /// Places in the table of `handlers`.
    pub on_failure: Option<usize>,
    pub on_success: Option<usize>,
    /// All that a whole job leads to, which may lead to each other. Its steps and handlers have none of their own.
    pub handlers: Arc<[Definition]>,
    pub rollback: Option<Arc<Definition>>,
    pub rollback_on: Option<RollbackOn>,

    /// Who is sent its output.
    pub mail_to: Option<String>,
    pub mail_from: Option<String>,
    pub mail_when: Option<MailWhen>,
}

impl Definition {
    pub fn place_of(&self, handler: Handler) -> Option<usize> {
        match handler {
            Handler::OnFailure => self.on_failure,
            Handler::OnSuccess => self.on_success,
        }
    }

    /// As a whole job.
    pub fn handler(&self, handler: Handler) -> Option<Self> {
        Some(Self { handlers: Arc::clone(&self.handlers), ..self.handlers.get(self.place_of(handler)?)?.clone() })
    }

    /// Unless it names another.
    pub(crate) fn imply_cwd(&mut self, folder: &Path) {
        if self.cwd.is_none() {
            (self.cwd, self.is_cwd_implied) = (Some(folder.to_path_buf().into()), true);
        }
    }

    /// As a job does that has been handed over, and names no directory.
    pub fn may_run_in_a_home(&self) -> Result<(), &'static str> {
        match self.with_handlers().iter().any(|it| it.user.is_some()) {
            true => Err("a job with a `:user` cannot run inside the recipient's home, so it needs a `:cwd` or --cwd"),
            false => Ok(()),
        }
    }

    /// Without what ties it to the place where it was written.
    pub fn unmoored(self) -> Self {
        Self { cwd: self.cwd.filter(|_| !self.is_cwd_implied), is_cwd_implied: false, ..self }
    }

    /// Where it goes when it is added.
    pub fn queue_name(&self) -> Name {
        self.queue.clone().unwrap_or_else(|| match self.routine().map(Routine::kind) {
            Some(Kind::SendMail | Kind::MailMe | Kind::Http) => Queue::system_name(),
            _ if self.at.is_some() => Queue::timed_name(),
            _ => Queue::default_name(),
        })
    }

    pub fn children(&self) -> &[Self] {
        self.steps.as_ref().map_or(&[], |steps| &steps.children)
    }

    /// This definition, its steps and its rollbacks, and theirs.
    pub fn tree(&self) -> Vec<&Self> {
        std::iter::once(self)
            .chain(self.children().iter().chain(self.rollback.as_deref()).flat_map(Self::tree))
            .collect()
    }

    /// Its tree, and that of each handler that it leads to, once.
    pub fn with_handlers(&self) -> Vec<&Self> {
        let (mut all, mut seen, mut next) = (self.tree(), vec![false; self.handlers.len()], 0);
        while let Some(job) = all.get(next) {
            for place in job.on_failure.into_iter().chain(job.on_success) {
                if seen.get_mut(place).is_some_and(|seen| !std::mem::replace(seen, true)) {
                    all.extend(self.handlers[place].tree());
                }
            }
            next += 1;
        }
        all
    }

    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.file_arguments.iter().map(|(_, file)| file).chain(&self.attached)
    }

    /// An argument that stood for one of the files that these replace now stands for its namesake.
    pub fn attach(&mut self, files: Vec<Attachment>) {
        for (_, argument) in self.file_arguments.iter_mut().filter(|(_, file)| self.attached.contains(file)) {
            argument.content = files.iter().find(|file| file.name == argument.name).unwrap_or(argument).content;
        }
        self.attached = files;
    }

    /// Empty for a group.
    pub fn argv(&self) -> Vec<Bytes> {
        if self.steps.is_some() { Vec::new() } else { self.command.argv() }
    }

    /// Whether it would do the same thing, however that is watched, retried or undone.
    pub(crate) fn does_the_same_as(&self, other: &Self) -> bool {
        let (Self { command, file_arguments, attached, cwd, env, env_files, stdin, user, .. }, o) = (self, other);
        (command, file_arguments, attached, stdin) == (&o.command, &o.file_arguments, &o.attached, &o.stdin)
            && (cwd, env, env_files, user) == (&o.cwd, &o.env, &o.env_files, &o.user)
    }

    /// For people: its command, or how many steps it has.
    pub fn summary(&self) -> String {
        match &self.steps {
            Some(steps) => format!("{} of {}", steps.order, counted(steps.children.len() as u64, "step")),
            None => self.command.to_string(),
        }
    }

    /// What a step takes from its group, and a rollback from its step.
    pub fn within(self, outer: &Self) -> Self {
        let inherits_files = self.env_files.is_empty() && self.user_under(outer) == outer.user;
        let env: std::collections::BTreeMap<_, _> = outer.env.iter().chain(&self.env).cloned().collect();
        Self {
            env: env.into_iter().collect(),
            env_files: if inherits_files { outer.env_files.clone() } else { self.env_files.clone() },
            umask: self.umask.or(outer.umask),
            nice: self.nice.or(outer.nice),
            io_class: self.io_class.or(outer.io_class),
            stop_signal: self.stop_signal.or(outer.stop_signal),
            grace: self.grace.or(outer.grace),
            ..self.following(outer)
        }
    }

    /// A handler runs where its cause did, and with no more rights, unless it says otherwise.
    pub fn following(self, cause: &Self) -> Self {
        let user = self.user_under(cause);
        // A job may have failed because its directory is gone.
        let cwd = if self.is_mail_me() { Some("/".into()) } else { cause.cwd.clone() };
        let is_cwd_implied = if self.cwd.is_some() { self.is_cwd_implied } else { cause.is_cwd_implied };
        Self { cwd: self.cwd.or(cwd), is_cwd_implied, user, ..self }
    }

    fn user_under(&self, outer: &Self) -> Option<Tag> {
        self.user.clone().or_else(|| outer.user.clone().filter(|_| !self.is_mail_me()))
    }

    /// A probe has the variables of what it probes too, under its own; but no file that another user than its own could write.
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

    /// Whether the jobs in its `:after` need only have ended.
    pub fn takes_any_end(&self) -> bool {
        self.after_any_end == Some(true)
    }

    pub fn dependency_ids(&self) -> impl Iterator<Item = JobId> {
        self.after.iter().filter_map(|dependency| match dependency {
            Dependency::Job(id) => Some(*id),
            Dependency::Named(_) => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    pub order: Order,
    pub children: Arc<[Definition]>,
    pub limit: Option<u32>,
    pub keeps_going: bool,
}

impl Steps {
    /// How many run at once.
    pub fn width(&self) -> usize {
        if self.order == Order::Seq { 1 } else { self.limit.unwrap_or(DEFAULT_LIMIT) as usize }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Seq,
    Par,
}

spelt!(Order { Seq => "seq", Par => "par" });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollbackOn {
    Failure,
    Manual,
}

spelt!(RollbackOn { Failure => "failure", Manual => "manual" });

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// A program and its arguments; never empty.
    Run(Vec<Bytes>),
    Sh(Bytes),
    /// It is stored only as a part of its definition.
    #[serde(skip)]
    Routine(Box<Routine>),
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
            Self::Routine(routine) => routine.argv(),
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
            Self::Run(_) | Self::Routine(_) => f.write_str(&joined(self.argv().iter().map(quoted), " ")),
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
