//! `at`, `atq`, `atrm` and `batch`. Their jobs are ordinary ones, with the letter of their queue in their name.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use zzz_api::reply::Job;
use zzz_api::request::{List, QueueChange, Submission, Verb, Way};
use zzz_api::{Client, Error, FaultKind, JobSpec};
use zzz_calendar::at::{Miss, Spec, stamp};
use zzz_core::id::JobId;
use zzz_core::language::{MAX_ARGUMENT_BYTES, MAX_JOB_BYTES};
use zzz_core::load::Load;
use zzz_core::name::Name;
use zzz_core::queue::Queue;
use zzz_core::selection::Selection;
use zzz_core::state::State;
use zzz_process::account::Account;

use super::{at_script, cause, fail, say};
use crate::caller::{self, current_directory, read_input};
use crate::commands::exit_code;
use crate::connect;
use crate::select::each_page;
use crate::terminal::{Out, local};

const TIME_FORMAT: &str = "%a %b %e %T %Y";
const NAME_PREFIX: &str = "at.";
const BATCH_QUEUE: &str = "batch";
/// As Debian's atd has it.
const BATCH_LOAD: Load = Load(150);
/// These belong to a terminal or a shell that will be gone.
const NOT_KEPT: [&str; 9] =
    ["TERM=", "DISPLAY=", "_=", "SHELLOPTS=", "BASH_VERSINFO=", "EUID=", "GROUPS=", "PPID=", "UID="];

/// Run the shell commands on stdin at a later time
#[derive(Default, clap::Parser)]
#[command(after_help = "Example:\n  echo ./remind | zzz at teatime tomorrow")]
#[command(name = "zzz", version, allow_negative_numbers = true, group = clap::ArgGroup::new("action").args(["list", "remove", "cat", "batch"]))]
pub struct At {
    /// A time such as: noon tomorrow, now + 3 days, 10am Jul 31; or with -l, -r and -c, jobs
    #[arg(value_name = "TIME")]
    words: Vec<String>,

    /// The time as [[CC]YY]MMDDhhmm[.ss]
    #[arg(short, value_name = "TIME", conflicts_with = "words")]
    time: Option<String>,

    /// Read the commands from this file
    #[arg(short)]
    file: Option<PathBuf>,

    /// A later letter is nicer; b and the capitals wait for a low load too
    #[arg(short, value_parser = letter)]
    queue: Option<char>,

    /// Send mail even if there is no output
    #[arg(short = 'm', overrides_with = "never_mails")]
    always_mails: bool,

    /// Send no mail
    #[arg(short = 'M')]
    never_mails: bool,

    /// Send the mail to this user
    #[arg(short)]
    user: Option<String>,

    /// Show the time before reading the commands
    #[arg(short)]
    verbose: bool,

    /// As atq
    #[arg(short)]
    list: bool,

    /// With -l: a strftime format for the times
    #[arg(short = 'o')]
    format: Option<String>,

    /// As atrm
    #[arg(short, short_alias = 'd', requires = "words", conflicts_with_all = ["time", "batch"])]
    remove: bool,

    /// Print the jobs as shell scripts, with their environments
    #[arg(short, requires = "words", conflicts_with_all = ["time", "batch"])]
    cat: bool,

    /// As batch
    #[arg(short, conflicts_with_all = ["words", "time", "queue"])]
    batch: bool,
}

/// List the jobs that wait for a time
#[derive(clap::Parser)]
#[command(name = "zzz", version, after_help = "Example:\n  zzz atq")]
pub struct Atq {
    /// Only these
    jobs: Vec<String>,

    /// Only this queue
    #[arg(short, value_parser = |text: &str| if text == "=" { Ok('=') } else { letter(text) })]
    queue: Option<char>,

    /// A strftime format for the times
    #[arg(short = 'o')]
    format: Option<String>,
}

/// Remove jobs that wait for a time
#[derive(clap::Parser)]
#[command(name = "zzz", version, after_help = "Example:\n  zzz atrm 42")]
pub struct Atrm {
    #[arg(required = true)]
    jobs: Vec<String>,
}

fn letter(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(char::is_ascii_alphabetic).ok_or("a queue is one letter")
}

/// Run the shell commands on stdin once the load average is low
#[derive(clap::Parser)]
#[command(name = "zzz", version, after_help = "Example:\n  echo make | zzz batch")]
pub struct Batch {
    #[arg(hide = true, allow_hyphen_values = true)]
    refused: Vec<OsString>,
}

impl Batch {
    pub fn run(self) -> Result<ExitCode> {
        if self.refused.is_empty() {
            return At { words: vec!["now".into()], queue: Some('b'), ..At::default() }.run();
        }
        let mut out = Out::new();
        Ok(out.line("batch accepts no parameters").and_then(|()| out.flush()).map(|()| ExitCode::FAILURE)?)
    }
}

impl At {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self { list: true, words, queue, format, .. } => Atq { jobs: words, queue, format }.run(),
            Self { remove: true, words, .. } => Atrm { jobs: words }.run(),
            Self { cat: true, words, .. } => {
                each_named(&words, |client, job| at_script::print(&client.job_source(job.id)?))
            }
            Self { batch: true, .. } => Self { words: vec!["now".into()], queue: Some('b'), ..self }.add(),
            _ => self.add(),
        }
    }

    fn due(&self) -> Result<Timestamp> {
        let (now, zone) = (zzz_daemon::wall().into(), TimeZone::system());
        if let Some(text) = &self.time {
            return stamp(text, now, &zone).map_or_else(|| fail(format_args!("invalid date format: {text}")), Ok);
        }
        match self.words.join(" ").parse::<Spec>().map(|spec| spec.resolve(now, &zone)) {
            Ok(Ok(time)) => Ok(time),
            Ok(Err(Miss::Past(_))) => bail!("refusing to create job destined in the past"),
            Err(why) if !self.words.is_empty() => fail(format_args!("syntax error. {why}\nGarbled time")),
            Ok(Err(Miss::OutOfRange)) | Err(_) => fail("Garbled time"),
        }
    }

    fn add(self) -> Result<ExitCode> {
        let (due, letter) = (self.due()?, self.queue.unwrap_or('a'));
        if self.verbose {
            say(format_args!("{}\n", local(due, TIME_FORMAT)));
        }
        if !self.batch {
            say("warning: commands will be executed using /bin/sh");
        }
        if self.file.is_none() && io::stdin().is_terminal() {
            say(format_args!("at {}; type the commands, and then Ctrl-D", local(due, TIME_FORMAT)));
        }
        let file = self.file.unwrap_or("-".into());
        let script = read_input(&file, MAX_JOB_BYTES)
            .or_else(|error| fail(format_args!("Cannot open input file {}: {}", file.display(), cause(&error))))?;

        let (client, mut job) = (connect::client()?, JobSpec::default());
        // As an argument it shows in `zzz ls`. What cannot be one is fed to the shell, as atd does with all.
        if script.len() <= MAX_ARGUMENT_BYTES && !script.contains(&0) && !matches!(script.first(), Some(b'-' | b'+')) {
            job.set("sh", script);
        } else {
            job.set("argv", ["/bin/sh"]);
            job.set("stdin", script);
        }
        job.set("name", format!("{NAME_PREFIX}{letter}"));
        job.set("at", due);
        job.set("leftovers", "wait");
        let nice = ((letter.to_ascii_lowercase() as u8 - b'a') * 2).min(19);
        job.set("nice", (nice > 0).then_some(nice));
        job.set("queue", (letter == 'b' || letter.is_ascii_uppercase()).then(|| batch_queue(&client)).transpose()?);
        job.set("mail-to", (!self.never_mails).then(|| self.user.unwrap_or_else(|| Account::own().name())));
        job.set("mail-when", self.always_mails.then_some("always"));

        let mut surroundings = caller::surroundings();
        surroundings.env.retain(|variable| !NOT_KEPT.iter().any(|name| variable.starts_with(name.as_bytes())));
        let (directory, surroundings) = (Some(current_directory()?.into()), Some(surroundings));
        let submission =
            Submission { jobs: vec![job], directory, surroundings, via: Way::Add, ..Submission::default() };
        for id in client.submit(&submission)?.ids {
            say(format_args!("job {id} at {}", local(due, TIME_FORMAT)));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// It is made when it is first needed, and is then the user's to change.
fn batch_queue(client: &Client) -> Result<Name> {
    let name = BATCH_QUEUE.parse().map_err(anyhow::Error::msg)?;
    match client.queue(&name) {
        Err(Error::Fault(fault)) if fault.kind == FaultKind::NotFound => client
            .set_queue(&name, QueueChange { slots: Some(1), max_load: Some(BATCH_LOAD), ..QueueChange::default() }),
        found => found,
    }?;
    Ok(name)
}

/// With the time that each is for. Those of `zzz add --at` are among them.
fn pending(client: &Client) -> Result<Vec<(Job, Timestamp)>> {
    let mut found = Vec::new();
    for queue in client.queues()?.into_iter().filter(|it| it.name == Queue::timed_name() || &*it.name == BATCH_QUEUE) {
        let states = vec![State::Waiting, State::Running, State::Paused];
        each_page(client, List::of(Selection { queue: Some(queue.name), states, ..Selection::default() }), |jobs| {
            found.extend(
                jobs.into_iter()
                    .filter_map(|job| job.options.get("at")?.as_str()?.parse().ok().map(|time| (job, time))),
            );
            Ok(())
        })?;
    }
    found.sort_by_key(|(job, _)| job.id);
    Ok(found)
}

fn ids(words: &[String]) -> Result<Vec<JobId>> {
    words
        .iter()
        .map(|word| word.parse().map(JobId).or_else(|_| fail(format_args!("at: unknown jobid: {word}"))))
        .collect()
}

/// Goes on past one that is not there, and then fails.
fn each_named(words: &[String], act: impl Fn(&Client, &Job) -> Result<()>) -> Result<ExitCode> {
    let (ids, client, mut has_all) = (ids(words)?, connect::client()?, true);
    let pending = pending(&client)?;
    for id in ids {
        match pending.binary_search_by_key(&id, |(job, _)| job.id) {
            Ok(place) => act(&client, &pending[place].0)?,
            Err(_) => {
                say(format_args!("Cannot find jobid {id}"));
                has_all = false;
            }
        }
    }
    Ok(exit_code(has_all))
}

impl Atq {
    pub fn run(self) -> Result<ExitCode> {
        let (ids, user, mut out) = (ids(&self.jobs)?, Account::own().name(), Out::new());
        for (job, time) in
            pending(&connect::client()?)?.iter().filter(|(job, _)| ids.is_empty() || ids.contains(&job.id))
        {
            let named = job.name.as_deref().and_then(|name| letter(name.strip_prefix(NAME_PREFIX)?).ok());
            let queue = if job.waiting_for.is_none() { '=' } else { named.unwrap_or('a') };
            if self.queue.is_none_or(|wanted| wanted == queue) {
                let time = jiff::fmt::strtime::format(
                    self.format.as_deref().unwrap_or(TIME_FORMAT),
                    &time.to_zoned_datetime(TimeZone::system()),
                )?;
                out.line(format_args!("{}\t{time} {queue} {user}", job.id))?;
            }
        }
        out.finish()
    }
}

impl Atrm {
    /// As under atd, a job that has begun runs on.
    pub fn run(self) -> Result<ExitCode> {
        each_named(&self.jobs, |client, job| {
            let states = vec![if job.state == State::Paused { State::Paused } else { State::Waiting }];
            let selection = Selection { states, ..Selection::of(&[job.id].into_iter().collect()) };
            if job.waiting_for.is_none() || client.act(Verb::Remove, &selection)?.ids.is_empty() {
                say(format_args!("Warning: job {} is running; `zzz cancel {0}` stops it", job.id));
            }
            Ok(())
        })
    }
}
