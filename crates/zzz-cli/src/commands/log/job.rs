//! The output of a job or of one of its steps: one command's log, or those of all the commands in a group.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use zzz_api::Client;
use zzz_api::reply::{Job, Step};
use zzz_api::request::{List, Trace, Wait};
use zzz_core::flow::layout;
use zzz_core::id::JobId;
use zzz_core::state::State;
use zzz_process::output::Reader;
use zzz_store::home::Home;

use super::bar::Bar;
use super::printer::Printer;
use super::{SHORTEST_PAUSE, next_pause, reader};
use crate::connect;
use crate::terminal::remark;

/// A job that starts within this time is not said to be waiting.
const NOTICEABLE_MS: u64 = 200;
const FETCH_INTERVAL: Duration = Duration::from_millis(500);

pub struct Logs {
    id: JobId,
    folder: PathBuf,
    /// Of the step that is asked for; empty for the whole job.
    path: String,
    is_group: bool,
    tail: Option<u64>,
    readers: HashMap<String, Reader>,
    /// How many each command had had at the first look.
    attempts: Option<HashMap<String, u32>>,
    /// Those that may have more, in the order in which they started, and whether each is still running.
    open: Vec<(String, bool)>,
}

enum News {
    Look(Box<Job>),
    Step { path: String, is_running: bool },
    Held(String),
    Over(Result<Box<Job>>),
}

/// In a cluster, the job's directory may be a copy, which the daemon brings up to date when it is asked for the steps.
struct Fetcher {
    client: Client,
    id: JobId,
    last: Instant,
}

impl Fetcher {
    fn fetch_if_due(&mut self) {
        if self.last.elapsed() >= FETCH_INTERVAL {
            self.fetch();
        }
    }

    /// What fails now is fetched the next time.
    fn fetch(&mut self) {
        let _ = self.client.list_if_running(&List { steps: true, ..List::of_job(self.id) });
        self.last = Instant::now();
    }
}

impl Logs {
    pub fn new(home: &Home, id: JobId, path: &str, tail: Option<u64>) -> Self {
        let (readers, open) = (HashMap::new(), vec![(path.into(), true)]);
        Self { id, folder: home.job(id), path: path.into(), is_group: false, tail, readers, attempts: None, open }
    }

    /// Says whether any log had grown. `job` has its steps.
    pub fn print(&mut self, job: &Job, printer: &mut Printer) -> io::Result<bool> {
        self.is_group = find(job, &self.path).map_or(job.group, |step| step.group).is_some();
        let attempts = job.steps.iter().map(|step| (step.path.clone(), step.attempts));
        self.attempts.get_or_insert_with(|| attempts.chain([(String::new(), job.attempts)]).collect());
        let mut commands: Vec<_> = job.steps.iter().filter(|step| step.has_log()).collect();
        commands.sort_by_key(|step| step.started);
        if self.is_group {
            let inside = commands.into_iter().filter(|step| self.holds(&step.path));
            self.open = inside.map(|step| (step.path.clone(), step.state.is_some_and(|it| !it.has_ended()))).collect();
        }
        self.catch_up(printer)
    }

    /// Prints the output as it comes, and gives the job as it is once the step or the job has ended.
    pub fn follow(mut self, home: &Home, printer: &mut Printer) -> Result<Job> {
        let ((tell, news), client, id, path) = (mpsc::channel(), connect::client_of(home), self.id, self.path.clone());
        std::thread::Builder::new().spawn(move || {
            let end = until_ended(&client, id, &path, &|news| _ = tell.send(news));
            let _ = tell.send(News::Over(end.map(Box::new)));
        })?;
        printer.bar = Bar::on_terminal(connect::client_of(home), id);
        let (mut pause, mut fetcher) = (SHORTEST_PAUSE, None::<Fetcher>);
        loop {
            fetcher.iter_mut().for_each(Fetcher::fetch_if_due);
            let grew = match news.recv_timeout(pause) {
                Err(RecvTimeoutError::Timeout) => self.catch_up(printer)?,
                Err(error) => return Err(error.into()),
                Ok(News::Look(job)) => {
                    fetcher = job.node.as_ref().map(|_| Fetcher {
                        client: connect::client_of(home),
                        id,
                        last: Instant::now(),
                    });
                    self.print(&job, printer)?
                }
                Ok(News::Step { path, is_running }) => {
                    fetcher.iter_mut().filter(|_| !is_running).for_each(Fetcher::fetch);
                    if self.holds(&path) {
                        match self.open.iter_mut().find(|(open, _)| *open == path) {
                            Some((_, was_running)) => *was_running = is_running,
                            None => self.open.push((path, is_running)),
                        }
                    }
                    is_running || self.catch_up(printer)?
                }
                Ok(News::Held(why)) => {
                    printer.bar.iter_mut().for_each(Bar::clear);
                    self.catch_up(printer).inspect(|_| remark(format_args!("job {id}: {why}")))?
                }
                Ok(News::Over(end)) => {
                    printer.bar = None;
                    return match end {
                        Ok(job) => Ok(self.print(&job, printer).map(|_| *job)?),
                        Err(error) => self.catch_up(printer).map_err(Into::into).and(Err(error)),
                    };
                }
            };
            printer.show_progress();
            pause = next_pause(pause, grew);
        }
    }

    fn holds(&self, path: &str) -> bool {
        self.is_group && (self.path.is_empty() || path.strip_prefix(&self.path).is_some_and(|it| it.starts_with('/')))
    }

    fn catch_up(&mut self, printer: &mut Printer) -> io::Result<bool> {
        let mut grew = false;
        for (path, _) in &self.open {
            let log = match self.readers.entry(path.clone()) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(place) => place.insert(reader(self.tail, &self.folder.join(layout::folder_of(path)))?),
            };
            let whose =
                if path.is_empty() { json!({ "job": self.id }) } else { json!({ "job": self.id, "step": path }) };
            let heading = self.is_group.then(|| format!("{}/{path}", self.id));
            printer.last_attempt = self.attempts.as_ref().and_then(|all| all.get(path)).copied().unwrap_or(0);
            grew |= printer.catch_up(&whose, heading.as_deref(), log)?;
        }
        self.open.retain(|&(_, is_running)| is_running);
        Ok(grew)
    }
}

pub fn find<'a>(job: &'a Job, path: &str) -> Option<&'a Step> {
    job.steps.iter().find(|step| step.path == path)
}

/// Meanwhile, says why whenever the job is held up.
fn until_ended(client: &Client, id: JobId, path: &str, tell: &dyn Fn(News)) -> Result<Job> {
    let look = List { explain: true, steps: true, ..List::of_job(id) };
    let mut last_told = None;
    loop {
        client.wait(&Wait { select: look.select.clone(), resume: None, timeout_ms: Some(NOTICEABLE_MS) })?;
        // The place in the trace comes first, so that no change falls between the look and the wait.
        let mut after = client.end_of_trace()?;
        let job = client.list(&look)?.jobs.pop().context("the job has been removed")?;
        let situation = Some((job.state, job.waiting_for, job.attempts));
        if job.state.has_ended() || find(&job, path).and_then(|step| step.state).is_some_and(State::has_ended) {
            return Ok(job);
        } else if std::mem::replace(&mut last_told, situation) != situation && job.state != State::Running {
            tell(News::Held(job.why.clone().unwrap_or_default()));
        }
        tell(News::Look(Box::new(job)));
        'steps: loop {
            for entry in client.trace(Trace { after: Some(after), job: Some(id), wait: true, ..Trace::default() })? {
                let has_ended = entry.decisions.iter().any(|it| it.decision.parse().is_ok_and(State::has_ended));
                match entry.step {
                    Some(step) if step != path || !has_ended => tell(News::Step { path: step, is_running: !has_ended }),
                    _ => break 'steps,
                }
                after = entry.number;
            }
        }
    }
}
