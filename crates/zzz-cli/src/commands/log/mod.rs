//! `zzz log`. The output is read from the job's or the service's directory, so following it does not depend on the daemon.

mod bar;
mod job;
mod printer;
mod trail;

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;
use zzz_api::Client;
use zzz_api::reply::Job;
use zzz_api::request::List;
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::{Selection, Target};
use zzz_core::state::State;
use zzz_process::output::{Reader, Stream};
use zzz_store::home::Home;

use crate::select::{Select, each_match, is_single, required, take_services};
use crate::terminal::remark;
use crate::weave::{LINE_PATIENCE, Weave};
use crate::{Usage, connect};
use job::Logs;
use printer::{Attempt, Form, Printer};
use trail::Trail;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Go on printing: until the job has ended, or through a service's restarts
    #[arg(long, short)]
    follow: bool,

    /// Start this many lines from the end
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<u64>,

    /// Put the time before each line
    #[arg(long, short)]
    timestamps: bool,

    /// Only what it wrote to stdout
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,

    /// Only what it wrote to stderr
    #[arg(long)]
    stderr: bool,

    /// Only this attempt, counting from 1, or the last
    #[arg(long, value_name = "N|last")]
    attempt: Option<Attempt>,

    /// Print {"job", "attempt", "stream", "time", "text"} for each stretch of output, with any "step"; or "service" in place of "job"
    #[arg(long, conflicts_with = "timestamps")]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut select, home) = (required(self.select.clone())?, connect::home()?);
        let client = connect::client_of(&home);
        let services = services(&client, &home, &mut select)?;
        let is_single = is_single(&select);
        let mut printer = self.printer();
        match (&services[..], select.is_empty()) {
            ([], false) => {}
            (_, true) => return self.print_services(&home, &services, &mut printer).map(|()| ExitCode::SUCCESS),
            (_, false) => bail!(Usage("give jobs or services, and not both".into())),
        }
        let path = take_step(&client, &mut select)?;
        let mut trail = Trail::new(&client);
        let mut print = |job: Job, is_alone: bool| {
            self.introduce(&job, &path, is_single && is_alone, &mut printer)?;
            let mut logs = Logs::new(&home, job.id, &path, self.tail);
            logs.print(&job, &mut printer)?;
            if self.follow && !job.state.has_ended() { logs.follow(&home, &mut printer) } else { Ok(job) }
        };
        each_match(&client, List { select, steps: true, ..List::default() }, |jobs| {
            jobs.into_iter().try_for_each(|job| trail.walk(job, &mut print))
        })?;
        Ok(ExitCode::SUCCESS)
    }

    fn printer(&self) -> Printer {
        let form = match (self.json, self.timestamps) {
            (true, _) => Form::Json,
            (_, true) => Form::Timestamped,
            _ => Form::Plain,
        };
        let stream = self.stdout.then_some(Stream::Stdout).or(self.stderr.then_some(Stream::Stderr));
        Printer::new(form, stream, self.attempt)
    }

    /// Before the output of a job or its step: a heading if it is one of several, or else why there will be none.
    fn introduce(&self, job: &Job, path: &str, is_single: bool, printer: &mut Printer) -> Result<()> {
        let (what, attempts, is_group) = match job::find(job, path) {
            Some(step) => (format!("step {}/{path}", job.id), step.attempts, step.group.is_some()),
            None if path.is_empty() => (format!("job {}", job.id), job.attempts, job.group.is_some()),
            None => bail!("job {} has no step {path}; `zzz show {0}` lists those that it has", job.id),
        };
        if let Some(Attempt::Number(attempt)) = self.attempt
            && is_single
            && !is_group
            && !self.follow
            && attempt > attempts
        {
            bail!("{what} has had no attempt {attempt}; it has had {attempts}");
        } else if !is_single && printer.has_headings() {
            printer.interject(&format!("==> {what} <=="))?;
        } else if attempts == 0 && is_single && !self.follow {
            remark(format_args!("{what} has not started; `zzz why {}` says why", job.id));
        }
        Ok(())
    }

    fn print_services(&self, home: &Home, services: &[(Name, u32)], printer: &mut Printer) -> Result<()> {
        let readers =
            services.iter().map(|(name, starts)| Ok((name, *starts, reader(self.tail, &home.service(name))?)));
        let (mut logs, mut weave) = (readers.collect::<io::Result<Vec<_>>>()?, Weave::default());
        if logs.len() > 1 && !self.json && self.attempt.is_none() {
            weave.width = services.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
            logs.drain(..).for_each(|(name, _, reader)| weave.add(name.clone(), reader));
        }
        let mut pause = SHORTEST_PAUSE;
        loop {
            let lines = weave.read(Vec::new(), if self.follow { LINE_PATIENCE } else { Duration::ZERO });
            let mut grew = !lines.is_empty();
            for line in lines.iter().filter(|line| printer.stream.is_none_or(|stream| stream == line.stream)) {
                printer.out.bytes(&[weave.label(line).as_bytes(), &line.text, b"\n"].concat())?;
            }
            for (name, starts, reader) in &mut logs {
                printer.last_attempt = *starts;
                grew |= printer.catch_up(&json!({ "service": name }), None, reader)?;
            }
            printer.out.flush()?;
            if weave.is_behind() {
                continue;
            } else if !self.follow {
                return Ok(());
            }
            pause = next_pause(pause, grew);
            std::thread::sleep(pause);
            weave.has_grown(None);
        }
    }
}

/// Takes the services out of the selection, each with its count of starts.
/// The log of one that is no longer declared can be read while it lasts.
fn services(client: &Client, home: &Home, select: &mut Selection) -> Result<Vec<(Name, u32)>> {
    let declared = take_services(client, select)?;
    if let ([Target::Name(name)], []) = (&select.jobs[..], &declared[..])
        && home.service_folders().any(|folder| folder == *name)
        && client.list(&List::of(select.clone())).is_err()
    {
        let name = name.clone();
        *select = Selection::default();
        return Ok(vec![(name, 0)]);
    }
    Ok(declared.into_iter().filter(|service| service.dir.is_some()).map(|it| (it.name, it.starts)).collect())
}

/// Prints the job's output as it comes, and gives the job as it ended. If it is merged or split, that is the first of
/// its heirs not to succeed, or else the last.
pub fn follow(home: &Home, id: JobId) -> Result<Job> {
    let mut printer = Printer::new(Form::PassedThrough, None, None);
    let mut follow = |id| Logs::new(home, id, "", None).follow(home, &mut printer);
    let (job, client, mut verdict) = (follow(id)?, connect::client_of(home), None::<Job>);
    if job.heirs.is_empty() {
        return Ok(job);
    }
    let mut trail = Trail::new(&client);
    trail.walk(Job { attempts: 0, ..job }, &mut |heir, _| {
        let heir = follow(heir.id)?;
        if heir.heirs.is_empty() && verdict.as_ref().is_none_or(|it| it.state == State::Succeeded) {
            verdict = Some(heir.clone());
        }
        Ok(heir)
    })?;
    verdict.filter(|_| !trail.has_gap).context("some of its work is no longer on record")
}

/// A log is looked at again soon while it grows, and less often while it does not.
fn next_pause(last: Duration, grew: bool) -> Duration {
    if grew { SHORTEST_PAUSE } else { (last * 2).min(LONGEST_PAUSE) }
}

fn reader(tail: Option<u64>, folder: &Path) -> io::Result<Reader> {
    tail.map_or_else(|| Ok(Reader::new(folder)), |lines| Reader::at_last(lines, folder))
}

/// Takes the path out of a selection such as `42/build`. A job whose own name is all of that comes first.
fn take_step(client: &Client, select: &mut Selection) -> Result<String> {
    let [Target::Name(name)] = &select.jobs[..] else { return Ok(String::new()) };
    match name.clone().split_once('/') {
        Some((job, path)) if client.list(&List::of(select.clone())).is_err() => {
            select.jobs = vec![job.parse().map_err(Usage)?];
            Ok(path.trim_end_matches('/').into())
        }
        _ => Ok(String::new()),
    }
}
