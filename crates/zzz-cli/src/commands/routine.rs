//! `zzz send-mail`, `backup`, `mirror-site` and `http`, which add a job; and `zzz routine`, which is that job's process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, FromArgMatches, value_parser};
use rustix::fs::FileType;
use serde_json::{Map, json};
use zzz_api::request::Way;
use zzz_core::bytes::Bytes;
use zzz_core::language;
use zzz_core::language::options::Shape;
use zzz_core::routine::{Kind, Role, Setting, VARIABLE};
use zzz_core::state::State;
use zzz_routines::mail::Office;

use super::log::follow;
use super::{exit_code, run};
use crate::changes::print_ids;
use crate::job_flags::JobFlags;
use crate::terminal::{remark, warn};
use crate::{Usage, caller, connect, hints, new_job};

// `KIND` is a place in `Kind::ALL`.
#[derive(clap::Args)]
#[command(mut_args = with_own_default)]
pub struct Args<const KIND: usize> {
    #[command(flatten)]
    own: Own<KIND>,

    /// Print the job's id, and do not wait for it
    #[arg(long, short)]
    detach: bool,

    /// With --detach, print {"id": N}
    #[arg(long, requires = "detach")]
    json: bool,

    #[command(flatten)]
    flags: JobFlags,
}

pub type SendMail = Args<{ Kind::SendMail as usize }>;
pub type MailMe = Args<{ Kind::MailMe as usize }>;
pub type Backup = Args<{ Kind::Backup as usize }>;
pub type MirrorSite = Args<{ Kind::MirrorSite as usize }>;
pub type Http = Args<{ Kind::Http as usize }>;

fn with_own_default(flag: Arg) -> Arg {
    let is_set =
        ["retry", "backoff", "retry-on", "on-interrupt", "queue"].contains(&flag.get_long().unwrap_or_default());
    let help = flag.get_help().filter(|_| is_set).map(ToString::to_string);
    match help.as_ref().and_then(|help| help.split(" [default").next()) {
        Some(help) => flag.help(format!("{help} [default: the routine's own]")),
        None => flag,
    }
}

/// A flag for each of its settings.
struct Own<const KIND: usize>(Map<String, serde_json::Value>);

impl<const KIND: usize> clap::Args for Own<KIND> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Kind::ALL[KIND].settings().iter().map(|setting: &Setting| {
            let flag = Arg::new(setting.name).help(setting.help).required(setting.role != Role::Option);
            let flag = if setting.role == Role::Operand {
                flag
            } else {
                flag.long(setting.name).allow_hyphen_values(setting.shape != Shape::Flag)
            };
            let flag = flag.value_parser(value_parser!(OsString));
            match setting.shape {
                Shape::Flag => flag.action(ArgAction::Set).num_args(0).default_missing_value(""),
                Shape::Texts => flag.action(ArgAction::Append).value_name(setting.placeholder),
                _ => flag.value_name(setting.placeholder),
            }
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<const KIND: usize> FromArgMatches for Own<KIND> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let field = |setting: &Setting| {
            let values: Vec<_> = matches.get_many::<OsString>(setting.name)?.cloned().map(Bytes::from).collect();
            Some((setting.name.into(), if setting.shape == Shape::Flag { json!(true) } else { json!(values) }))
        };
        Ok(Self(Kind::ALL[KIND].settings().iter().filter_map(field).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|own| *self = own)
    }
}

impl<const KIND: usize> Args<KIND> {
    pub fn run(self) -> Result<ExitCode> {
        let (kind, mut spec) = (Kind::ALL[KIND], self.flags.into_spec()?);
        spec.set(kind.word(), self.own.0);
        // Its caller may hold the only slot of the usual queue.
        if std::env::var_os("ZZZ_JOB").is_some() && !spec.0.contains_key("queue") {
            spec.set("queue", "system");
        }
        let (submission, definition) = new_job::submission_of(spec)?;
        let is_waiting = hints::lack_of_mail([&definition]).inspect(|hint| remark(hint)).is_some() && kind.is_mail();
        let is_piped =
            rustix::fs::fstat(std::io::stdin()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo);
        if kind == Kind::SendMail && is_piped && definition.stdin.is_none() && definition.attached.is_empty() {
            warn("its body is empty; to send what is piped in, give `--stdin -`");
        }
        let home = connect::home()?;
        let ids = new_job::submit(&connect::client_of(&home), submission, Way::Add)?;
        if self.detach || is_waiting {
            return print_ids(&ids, self.json).map(|()| exit_code(self.detach));
        }
        run::detach_on_interrupt(&ids)?;
        let job = follow(&home, *ids.first().context("the daemon added no job")?)?;
        match job.history.last().filter(|_| job.state == State::Failed).and_then(|last| last.exit_code) {
            // Its log has said why.
            Some(_) => remark(format_args!("job {0} has failed; `zzz retry {0}` runs it again", job.id)),
            None if job.state != State::Succeeded => run::explain(&job),
            None => {}
        }
        Ok(exit_code(job.state == State::Succeeded))
    }
}

#[derive(clap::Args)]
pub struct Process {
    /// So that `ps` shows it.
    kind: Kind,
    attached: Vec<PathBuf>,
}

impl Process {
    pub fn run(self) -> Result<ExitCode> {
        let form = std::env::var(VARIABLE).unwrap_or_default();
        let jobs = language::parse(form.as_bytes(), Path::new("/")).map_err(|problems| Usage(problems.to_string()))?;
        let routine = jobs.first().and_then(|job| job.routine()).filter(|routine| routine.kind() == self.kind);
        let routine = routine.ok_or_else(|| Usage("only the daemon runs this".into()))?;
        Ok(zzz_routines::run(routine, &self.attached, office))
    }
}

/// The settings are read at each attempt, so a mail that waits needs no restart to get the new ones.
pub fn office() -> Result<Office> {
    let (settings, home) = (caller::settings()?.mail, connect::home()?);
    Ok(Office { settings, client: connect::client_of(&home), home })
}

pub fn watch_relay() -> ExitCode {
    zzz_routines::conclude(office().and_then(|office| office.watch_relay()))
}
