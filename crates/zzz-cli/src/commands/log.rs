//! `zzz log`. The output is read from the job's directory, so following it does not depend on the daemon.

use std::io::{self, Write};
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
use zzz_core::selection::Selection;
use zzz_core::state::State;
use zzz_core::units::Size;
use zzz_process::output::{Origin, Piece, Reader, Stream};
use zzz_store::home::Home;

use crate::connect;
use crate::select::{Select, each_page, is_single, required};
use crate::terminal::{Out, local, remark};

/// A log is looked at again after this long: soon while it grows, and less often while it does not.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A job that starts within this time is not said to be waiting.
const NOTICEABLE_MS: u64 = 200;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Go on printing until the job has ended
    #[arg(long, short)]
    follow: bool,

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

    /// Print {"job", "attempt", "stream", "time", "text"} for each stretch of output
    #[arg(long, conflicts_with = "timestamps")]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (select, home) = (required(self.select)?, Home::locate()?);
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
        each_page(&connect::client_of(&home), select, false, |jobs| {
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
                    true => drop(follow(&home, job.id, &mut printer)?),
                    false => drop(printer.catch_up(job.id, &mut Reader::new(job.dir.as_path()))?),
                }
            }
            Ok(())
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints the job's output as it comes, and gives the job as it ended.
pub fn follow(home: &Home, id: JobId, printer: &mut Printer) -> Result<Job> {
    let (ended, end) = mpsc::channel();
    let client = connect::client_of(home);
    std::thread::Builder::new().spawn(move || _ = ended.send(until_ended(&client, id)))?;
    let mut log = Reader::new(&home.job(id));
    let mut pause = SHORTEST_PAUSE;
    loop {
        let news = end.recv_timeout(pause);
        let grew = printer.catch_up(id, &mut log)?;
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
    fn catch_up(&mut self, job: JobId, log: &mut Reader) -> io::Result<bool> {
        let grew = log.read(&mut |piece| match piece {
            Piece::Cut(bytes) if self.form == Form::Json => self.out.json(&json!({ "job": job, "cut": bytes })),
            Piece::Cut(bytes) => self.interject(&format!("[zzz: {} of output was cut here]", Size(bytes))),
            Piece::Output(origin, _) if !self.wants(origin) => Ok(()),
            Piece::Output(origin, bytes) => self.output(job, origin, bytes),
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

    fn output(&mut self, job: JobId, origin: Origin, bytes: &[u8]) -> io::Result<()> {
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
                    &json!({ "job": job, "attempt": origin.attempt, "stream": stream, "time": time, "text": text }),
                )?;
            }
        }
        self.is_mid_line = !bytes.ends_with(b"\n");
        Ok(())
    }
}
