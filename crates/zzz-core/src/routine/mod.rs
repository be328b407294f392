//! Routines: jobs that zzz itself knows how to do, each with the retries that suit it.
//!
//! This says only what each is asked. `zzz-routines` does the work, in an ordinary process.

mod kinds;
mod values;

use std::time::Duration;

use zzz_sexp::Sexp;

pub use kinds::{Backup, Http, MailMe, MirrorSite, SendMail};
pub use values::{Addresses, Header, Host, Link, Location, Remote, Sender, Size};

use crate::bytes::Bytes;
use crate::definition::{Command, Definition, Limit};
use crate::language::options::Shape;
use crate::language::{JobReader, Problem};
use crate::monitor::{Action, Check, Gauge};
use crate::policy::{Backoff, Failure, OnInterrupt, Policy};
use crate::words::spelt;

/// Has its form, for its process.
pub const VARIABLE: &str = "ZZZ_ROUTINE";
/// How a routine ends that has failed: for now, or for good. They are sendmail's.
pub const TEMPORARY_FAILURE: u8 = 75;
pub const PERMANENT_FAILURE: u8 = 69;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routine {
    SendMail(SendMail),
    MailMe(MailMe),
    Backup(Backup),
    MirrorSite(MirrorSite),
    Http(Http),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    SendMail,
    MailMe,
    Backup,
    MirrorSite,
    Http,
}

spelt!(Kind {
    SendMail => "send-mail",
    MailMe => "mail-me",
    Backup => "backup",
    MirrorSite => "mirror-site",
    Http => "http",
});

/// One of a routine's own options. Its form, its flags, its JSON and its help all follow these.
pub struct Setting {
    pub name: &'static str,
    pub placeholder: &'static str,
    pub help: &'static str,
    pub shape: Shape,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It must be given, as in `(to "x")`.
    Part,
    /// The same, and on the command line it has no flag.
    Operand,
    Option,
}

pub(crate) trait Fields {
    fn read(&mut self, name: &str, values: &[&Sexp], reader: &JobReader<'_>) -> Result<(), Problem>;
    /// In the order of its settings.
    fn values(&self) -> Vec<Vec<Sexp>>;
}

impl Kind {
    pub fn settings(self) -> &'static [Setting] {
        match self {
            Self::SendMail => SendMail::SETTINGS,
            Self::MailMe => MailMe::SETTINGS,
            Self::Backup => Backup::SETTINGS,
            Self::MirrorSite => MirrorSite::SETTINGS,
            Self::Http => Http::SETTINGS,
        }
    }

    pub fn is_mail(self) -> bool {
        matches!(self, Self::SendMail | Self::MailMe)
    }

    /// The retries that suit it.
    pub fn policy(self) -> Policy {
        let seconds = Duration::from_secs;
        let backoff = |base, multiplier, cap| Backoff { base: seconds(base), multiplier, cap: seconds(cap) };
        let (retry, backoff) = match self {
            // Postfix's pauses. A mail gives up by itself, so that it can say so to its sender.
            Self::SendMail | Self::MailMe => (Limit::Infinity, backoff(300, 2.0, 4000)),
            Self::Backup => (Limit::Of(5), backoff(2, 4.0, 1800)),
            Self::MirrorSite => (Limit::Of(5), backoff(1, 2.0, 60)),
            Self::Http => (Limit::Of(8), backoff(1, 2.0, 300)),
        };
        Policy {
            retry: Some(retry),
            backoff: Some(backoff),
            retry_on: vec![Failure::Code(TEMPORARY_FAILURE), Failure::Timeout, Failure::Signal],
            on_interrupt: Some(OnInterrupt::Rerun),
            // A request has nothing to be half way through.
            retry_progress: (self != Self::Http).then_some(true),
            ..Policy::default()
        }
    }

    /// Of a job that is shown with these arguments.
    pub fn of_argv(argv: &[Bytes]) -> Option<Self> {
        str::from_utf8(argv.get(1).filter(|_| *argv[0] == *b"zzz")?).ok()?.parse().ok()
    }

    pub(crate) fn blank(self) -> Routine {
        match self {
            Self::SendMail => Routine::SendMail(SendMail::default()),
            Self::MailMe => Routine::MailMe(MailMe::default()),
            Self::Backup => Routine::Backup(Backup::default()),
            Self::MirrorSite => Routine::MirrorSite(MirrorSite::default()),
            Self::Http => Routine::Http(Http::default()),
        }
    }
}

impl Routine {
    fn fields(&self) -> (Kind, &dyn Fields) {
        match self {
            Self::SendMail(it) => (Kind::SendMail, it),
            Self::MailMe(it) => (Kind::MailMe, it),
            Self::Backup(it) => (Kind::Backup, it),
            Self::MirrorSite(it) => (Kind::MirrorSite, it),
            Self::Http(it) => (Kind::Http, it),
        }
    }

    pub(crate) fn fields_mut(&mut self) -> &mut dyn Fields {
        match self {
            Self::SendMail(it) => it,
            Self::MailMe(it) => it,
            Self::Backup(it) => it,
            Self::MirrorSite(it) => it,
            Self::Http(it) => it,
        }
    }

    pub fn kind(&self) -> Kind {
        self.fields().0
    }

    fn given(&self) -> impl Iterator<Item = (&'static Setting, Vec<Sexp>)> {
        let (kind, fields) = self.fields();
        kind.settings().iter().zip(fields.values()).filter(|(_, values)| !values.is_empty())
    }

    /// Its form, with none of a job's options.
    pub fn items(&self) -> Vec<Sexp> {
        let spelt = |(setting, mut values): (&Setting, Vec<Sexp>)| match setting.role {
            Role::Part | Role::Operand => vec![Sexp::list([Sexp::word(setting.name)].into_iter().chain(values))],
            Role::Option => {
                let value = if values.len() == 1 { values.remove(0) } else { Sexp::list(values) };
                vec![Sexp::word(format_args!(":{}", setting.name)), value]
            }
        };
        [Sexp::word(self.kind())].into_iter().chain(self.given().flat_map(spelt)).collect()
    }

    /// The command that asks for the same. Headers are left out, since they may be secrets.
    pub fn argv(&self) -> Vec<Bytes> {
        let mut argv = vec!["zzz".into(), self.kind().word().into()];
        for (setting, values) in self.given().filter(|(setting, _)| setting.name != "header") {
            for value in values {
                argv.extend((setting.role != Role::Operand).then(|| format!("--{}", setting.name).as_str().into()));
                argv.extend(crate::language::form::string(&value).ok().map(Bytes::from));
            }
        }
        argv
    }

    /// The job that does it, with its defaults.
    pub fn into_job(mut self) -> Definition {
        let keep_alive = Duration::from_secs(match self.kind() {
            Kind::SendMail | Kind::MailMe => 1800,
            Kind::Backup => 6 * 3600,
            Kind::MirrorSite | Kind::Http => 600,
        });
        let policy = self.kind().policy();
        let stdin = match &mut self {
            Self::SendMail(SendMail { body, .. }) | Self::Http(Http { body, .. }) => body.take(),
            _ => None,
        };
        let mut job = Definition { command: Command::Routine(self.into()), stdin, policy, ..Definition::default() };
        job.checks.keep_alive =
            Some(Check { gauge: Gauge::KeepAlive, limit: keep_alive.as_micros() as u64, action: Action::Stop });
        job
    }
}

impl Definition {
    pub fn routine(&self) -> Option<&Routine> {
        if let Command::Routine(routine) = &self.command { Some(routine) } else { None }
    }

    pub fn is_mail_me(&self) -> bool {
        matches!(self.routine(), Some(Routine::MailMe(_)))
    }

    /// What the failures are counted under that a `mail-me` in it tells of, unless that says so itself.
    pub fn about(mut self, subject: &dyn Fn() -> String) -> Self {
        if let Command::Routine(routine) = &mut self.command
            && let Routine::MailMe(MailMe { about: about @ None, .. }) = &mut **routine
        {
            *about = Some(subject());
        }
        if let Some(steps) = &mut self.steps {
            steps.children = steps.children.iter().map(|step| step.clone().about(subject)).collect();
        }
        self
    }
}
