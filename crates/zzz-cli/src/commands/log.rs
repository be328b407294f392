//! `zzz log`. The output is read from the job's or the service's directory, so following it does not depend on the daemon.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::json;
use zzz_api::Client;
use zzz_api::reply::Job;
use zzz_api::request::{List, Trace, Wait};
use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::{Selection, Target};
use zzz_core::state::State;
use zzz_core::units::Size;
use zzz_process::output::{Origin, Piece, Reader, Stream};
use zzz_store::home::Home;

use crate::select::{Select, each_page, is_single, required, take_services};
use crate::terminal::{Out, local, remark};
use crate::weave::{LINE_PATIENCE, Weave};
use crate::{Usage, connect};

/// A log is looked at again after this long: soon while it grows, and less often while it does not.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A job that starts within this time is not said to be waiting.
const NOTICEABLE_MS: u64 = 200;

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

    /// Only this attempt, counting from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,

    /// Print {"job", "attempt", "stream", "time", "text"} for each stretch of output, and "service" in place of "job"
    #[arg(long, conflicts_with = "timestamps")]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut select, home) = (required(self.select.clone())?, connect::home()?);
        let client = connect::client_of(&home);
        let services = services(&client, &home, &mut select)?;
        let is_single = is_single(&select);
        let stream =
            [(self.stdout, Stream::Stdout), (self.stderr, Stream::Stderr)].into_iter().find(|&(asked, _)| asked);
        let form = match (self.json, self.timestamps) {
            (true, _) => Form::Json,
            (_, true) => Form::Timestamped,
            _ => Form::Plain,
        };
        let mut printer = Printer {
            form,
            stream: stream.map(|(_, stream)| stream),
            attempt: self.attempt,
            ..Printer::passing_through()
        };
        match (&services[..], select.is_empty()) {
            ([], false) => {}
            (_, true) => return self.print_services(&home, &services, &mut printer).map(|()| ExitCode::SUCCESS),
            (_, false) => return Err(Usage("give jobs or services, and not both".into()).into()),
        }
        each_page(&client, select, false, |jobs| {
            for job in jobs {
                if let Some(attempt) =
                    self.attempt.filter(|&attempt| is_single && !self.follow && attempt > job.attempts)
                {
                    bail!("job {} has had no attempt {attempt}; it has had {}", job.id, job.attempts);
                } else if !is_single && !self.json {
                    printer.interject(&format!("==> job {} <==", job.id))?;
                } else if job.attempts == 0 && !self.follow {
                    remark(format_args!("job {} has not started; `zzz why {0}` says why", job.id));
                }
                match self.follow && !job.state.has_ended() {
                    true => drop(follow_from(self.reader(job.dir.as_path())?, &home, job.id, &mut printer)?),
                    false => drop(printer.catch_up(&("job", json!(job.id)), &mut self.reader(job.dir.as_path())?)?),
                }
            }
            Ok(())
        })?;
        Ok(ExitCode::SUCCESS)
    }

    fn reader(&self, folder: &Path) -> io::Result<Reader> {
        self.tail.map_or_else(|| Ok(Reader::new(folder)), |lines| Reader::at_last(lines, folder))
    }

    fn print_services(&self, home: &Home, names: &[Name], printer: &mut Printer) -> Result<()> {
        let readers = names.iter().map(|name| Ok((name, self.reader(&home.service(name))?)));
        let (mut logs, mut weave) = (readers.collect::<io::Result<Vec<_>>>()?, Weave::default());
        if logs.len() > 1 && !self.json && self.attempt.is_none() {
            weave.width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
            logs.drain(..).for_each(|(name, reader)| weave.add(name.clone(), reader));
        }
        let mut pause = SHORTEST_PAUSE;
        loop {
            let lines = weave.read(Vec::new(), if self.follow { LINE_PATIENCE } else { Duration::ZERO });
            let mut grew = !lines.is_empty();
            for line in lines.iter().filter(|line| printer.stream.is_none_or(|stream| stream == line.stream)) {
                printer.out.bytes(&[weave.label(line).as_bytes(), &line.text, b"\n"].concat())?;
            }
            for (name, reader) in &mut logs {
                grew |= printer.catch_up(&("service", json!(name)), reader)?;
            }
            printer.out.flush()?;
            if weave.is_behind() {
                continue;
            } else if !self.follow {
                return Ok(());
            }
            pause = if grew { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            std::thread::sleep(pause);
            weave.has_grown(None);
        }
    }
}

/// Takes the services out of the selection. The log of one that is no longer declared can be read while it lasts.
fn services(client: &Client, home: &Home, select: &mut Selection) -> Result<Vec<Name>> {
    let declared = take_services(client, select)?;
    if let ([Target::Name(name)], []) = (&select.jobs[..], &declared[..])
        && home.service_folders().any(|folder| folder == *name)
        && client.list(&List { select: select.clone(), ..List::default() }).is_err()
    {
        let name = name.clone();
        *select = Selection::default();
        return Ok(vec![name]);
    }
    Ok(declared.into_iter().filter(|service| service.dir.is_some()).map(|service| service.name).collect())
}

/// Prints the job's output as it comes, and gives the job as it ended.
pub fn follow(home: &Home, id: JobId, printer: &mut Printer) -> Result<Job> {
    follow_from(Reader::new(&home.job(id)), home, id, printer)
}

fn follow_from(mut log: Reader, home: &Home, id: JobId, printer: &mut Printer) -> Result<Job> {
    let (ended, end) = mpsc::channel();
    let client = connect::client_of(home);
    std::thread::Builder::new().spawn(move || _ = ended.send(until_ended(&client, id)))?;
    let mut pause = SHORTEST_PAUSE;
    loop {
        let news = end.recv_timeout(pause);
        let grew = printer.catch_up(&("job", json!(id)), &mut log)?;
        pause = if grew { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
        if !matches!(news, Err(RecvTimeoutError::Timeout)) {
            return news?;
        }
    }
}

/// Meanwhile, says why whenever the job is held up.
fn until_ended(client: &Client, id: JobId) -> Result<Job> {
    let select = Selection::of(&[id].into_iter().collect());
    let mut last_told = None;
    loop {
        client.wait(&Wait { select: select.clone(), resume: None, timeout_ms: Some(NOTICEABLE_MS) })?;
        // The place in the trace comes first, so that no change falls between the look and the wait.
        let after = client.trace(Trace { limit: Some(1), ..Trace::default() })?.pop().map_or(0, |entry| entry.number);
        let mut page = client.list(&List { select: select.clone(), explain: true, ..List::default() })?;
        let job = page.jobs.pop().context("the job has been removed")?;
        let situation = Some((job.state, job.waiting_for, job.attempts));
        if job.state.has_ended() {
            return Ok(job);
        } else if std::mem::replace(&mut last_told, situation) != situation && job.state != State::Running {
            remark(format_args!("job {id}: {}", job.why.unwrap_or_default()));
        }
        client.trace(Trace { after: Some(after), job: Some(id), limit: Some(1), wait: true })?;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Each stream to its own.
    PassedThrough,
    Plain,
    Timestamped,
    Json,
}

/// A field of JSON that says whose output it is.
type Whose = (&'static str, serde_json::Value);

pub struct Printer {
    out: Out,
    form: Form,
    stream: Option<Stream>,
    attempt: Option<u32>,
    is_mid_line: bool,
}

impl Printer {
    pub fn passing_through() -> Self {
        Self { out: Out::new(), form: Form::PassedThrough, stream: None, attempt: None, is_mid_line: false }
    }

    /// Says whether the log had grown.
    fn catch_up(&mut self, whose: &Whose, log: &mut Reader) -> io::Result<bool> {
        let grew = log.read(&mut |piece| match piece {
            Piece::Cut(bytes) if self.form == Form::Json => self.out.json(&json!({ whose.0: whose.1, "cut": bytes })),
            Piece::Cut(bytes) => self.interject(&format!("[zzz: {} of output was cut here]", Size(bytes))),
            Piece::Output(origin, _) if !self.wants(origin) => Ok(()),
            Piece::Output(origin, bytes) => self.output(whose, origin, bytes),
        })?;
        self.out.flush().map(|()| grew)
    }

    fn wants(&self, origin: Origin) -> bool {
        self.stream.is_none_or(|stream| stream == origin.stream)
            && self.attempt.is_none_or(|attempt| attempt == origin.attempt)
    }

    /// A line of zzz's own.
    fn interject(&mut self, text: &str) -> io::Result<()> {
        let lead = if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        self.out.line(format_args!("{lead}{text}"))
    }

    fn output(&mut self, whose: &Whose, origin: Origin, bytes: &[u8]) -> io::Result<()> {
        let time = Timestamp::from(zzz_core::time::Time(origin.at));
        match (self.form, origin.stream) {
            (Form::PassedThrough, Stream::Stderr) => {
                return self.out.flush().and_then(|()| io::stderr().write_all(bytes));
            }
            (Form::PassedThrough | Form::Plain, _) => self.out.bytes(bytes)?,
            (Form::Timestamped, _) => {
                let stamp = local(time, "%FT%T%.3f%:z ");
                for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                    if !std::mem::take(&mut self.is_mid_line) {
                        self.out.bytes(stamp.as_bytes())?;
                    }
                    self.out.bytes(line)?;
                }
            }
            (Form::Json, stream) => {
                let (stream, text) = (if stream == Stream::Stdout { "stdout" } else { "stderr" }, Bytes::from(bytes));
                self.out.json(
                    &json!({ whose.0: whose.1, "attempt": origin.attempt, "stream": stream, "time": time, "text": text }),
                )?;
            }
        }
        self.is_mid_line = !bytes.ends_with(b"\n");
        Ok(())
    }
}
