//! The blocking client: one connection for one request, and no runtime.
//!
//! If the daemon dies before it answers, the client has another started and asks again. Each change carries a
//! token, so asking again never does it twice.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zzz_core::bytes::Bytes;
use zzz_core::handover::Waybill;
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_service::{Hand, Verdict};

use crate::handover::{Hold, Identity, Land, Settle, Standing};
use crate::reply::{
    self, Applied, Changed, Daemon, Glance, Hook, JobSource, Overview, Page, Queue, Reworked, Schedule, Service,
    TraceEntry, Waited,
};
use crate::request::{
    Activity, Apply, Crontab, Drain, Edit, FromDirectory, Letter, List, MailQuery, NewSchedule, QueueChange, RetryWith,
    ScheduleNames, ScheduleQuery, ScheduleVerb, ServiceNames, ServiceQuery, ServiceSignal, Split, Stats, Stop,
    Submission, Trace, Verb, Wait,
};
use crate::{Fault, FaultKind, Route, TOKEN_HEADER};

/// How long daemons may keep failing to answer before a request is given up.
const PERSISTENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("{0}")]
    CannotStart(String),
    #[error("cannot reach the daemon at {socket}: {cause}")]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error("the daemon at {socket} keeps going away ({cause}), perhaps after doing as asked; see `zzz doctor`")]
    Unanswered { socket: PathBuf, cause: io::Error },
    #[error("the daemon's answer does not read ({0}); if zzz was upgraded, run `zzz daemon restart`")]
    Garbled(String),
}

/// How a client gets a daemon when there is none.
pub trait Starter: Send + Sync {
    /// Returns when it is worth connecting again.
    fn start(&self) -> Result<(), String>;

    /// A wait has found that the daemon was stopped on purpose, and will wait for someone else to start one.
    fn on_stopped(&self);
}

pub struct Client {
    socket: PathBuf,
    starter: Box<dyn Starter>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Read,
    Change,
    /// A wait does not undo a `zzz daemon stop`.
    Wait,
}

impl Client {
    pub fn new(socket: PathBuf, starter: impl Starter + 'static) -> Self {
        Self { socket, starter: Box::new(starter) }
    }

    pub fn submit(&self, submission: &Submission) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/jobs", Some(submission))
    }

    pub fn post(&self, letter: &Letter) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/mail", Some(letter))
    }

    pub fn submit_directory(&self, request: &FromDirectory) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/jobs/from-directory", Some(request))
    }

    pub fn retry_with(&self, request: &RetryWith) -> Result<Reworked, Error> {
        self.ask(Manner::Change, "POST", "/v1/jobs/retry-with", Some(request))
    }

    pub fn act(&self, verb: Verb, selection: &Selection) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", verb.path(), Some(selection))
    }

    pub fn edit(&self, edit: &Edit) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/jobs/edit", Some(edit))
    }

    /// The id is that of the job which they have become.
    pub fn merge(&self, selection: &Selection) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/jobs/merge", Some(selection))
    }

    /// Likewise.
    pub fn split(&self, split: &Split) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/jobs/split", Some(split))
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        self.get(Manner::Read, "/v1/handovers")
    }

    pub fn hold(&self, hold: &Hold) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/handovers/hold", Some(hold))
    }

    pub fn settle(&self, settle: &Settle) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", "/v1/handovers/settle", Some(settle))
    }

    pub fn land(&self, land: &Land) -> Result<Standing, Error> {
        self.ask(Manner::Change, "POST", "/v1/handovers/land", Some(land))
    }

    pub fn standing(&self, waybill: Waybill) -> Result<Standing, Error> {
        self.get(Manner::Read, &format!("/v1/handovers/{waybill}"))
    }

    /// Unless it has landed.
    pub fn void(&self, waybill: Waybill) -> Result<Standing, Error> {
        self.ask(Manner::Change, "POST", &format!("/v1/handovers/{waybill}/void"), None::<&()>)
    }

    pub fn job(&self, id: JobId) -> Result<reply::Job, Error> {
        self.get(Manner::Read, &format!("/v1/jobs/{id}"))
    }

    pub fn script_steps(&self, id: JobId) -> Result<reply::ScriptSteps, Error> {
        self.get(Manner::Read, &format!("/v1/jobs/{id}/script-steps"))
    }

    /// `path` is that of a job's log, or a service's.
    pub fn log(&self, path: &str, query: &crate::request::LogQuery) -> Result<reply::Log, Error> {
        self.get(Manner::Read, &with_query(path, query)?)
    }

    pub fn overview(&self) -> Result<Overview, Error> {
        self.get(Manner::Read, "/v1/jobs")
    }

    pub fn list(&self, list: &List) -> Result<Page, Error> {
        self.ask(Manner::Read, "POST", "/v1/jobs/list", Some(list))
    }

    /// Starts no daemon.
    pub fn list_if_running(&self, list: &List) -> Result<Option<Page>, Error> {
        self.ask_if_running(&request("POST", "/v1/jobs/list", None, Some(list))?)
    }

    pub fn wait(&self, wait: &Wait) -> Result<Waited, Error> {
        self.ask(Manner::Wait, "POST", "/v1/jobs/wait", Some(wait))
    }

    pub fn queues(&self) -> Result<Vec<Queue>, Error> {
        self.get(Manner::Read, "/v1/queues")
    }

    pub fn queue(&self, name: &Name) -> Result<Queue, Error> {
        self.get(Manner::Read, &Route::GetQueue.path_to(name))
    }

    pub fn set_queue(&self, name: &Name, change: QueueChange) -> Result<Queue, Error> {
        self.ask(Manner::Change, "PUT", &Route::SetQueue.path_to(name), Some(&change))
    }

    pub fn remove_queue(&self, name: &Name) -> Result<(), Error> {
        self.ask(Manner::Change, "DELETE", &Route::RemoveQueue.path_to(name), None::<&()>)
    }

    pub fn nodes(&self) -> Result<Vec<reply::Node>, Error> {
        self.get(Manner::Read, "/v1/nodes")
    }

    pub fn drain(&self, node: &Name, how: Drain) -> Result<reply::Node, Error> {
        self.ask(Manner::Change, "POST", &Route::DrainNode.path_to(node), Some(&how))
    }

    pub fn remove_node(&self, node: &Name) -> Result<(), Error> {
        self.ask(Manner::Change, "DELETE", &Route::RemoveNode.path_to(node), None::<&()>)
    }

    pub fn trace(&self, query: Trace) -> Result<Vec<TraceEntry>, Error> {
        self.get(if query.wait { Manner::Wait } else { Manner::Read }, &with_query("/v1/trace", &query)?)
    }

    pub fn stats(&self, query: &Stats) -> Result<Vec<reply::Stats>, Error> {
        self.get(Manner::Read, &with_query("/v1/stats", query)?)
    }

    pub fn activity(&self, query: &Activity) -> Result<Vec<reply::Period>, Error> {
        self.get(Manner::Read, &with_query("/v1/activity", query)?)
    }

    pub fn latest(&self) -> Result<Vec<reply::Latest>, Error> {
        self.get(Manner::Read, "/v1/latest")
    }

    pub fn mail(&self, query: MailQuery) -> Result<reply::MailPage, Error> {
        self.get(Manner::Read, &with_query("/v1/mail", &query)?)
    }

    pub fn all_mail(&self) -> Result<Vec<reply::Mail>, Error> {
        let (mut all, mut after) = (Vec::new(), Some(JobId::default()));
        while after.is_some() {
            let page = self.mail(MailQuery { after, limit: None })?;
            all.extend(page.mail);
            after = page.next;
        }
        Ok(all)
    }

    pub fn glance(&self) -> Result<Glance, Error> {
        self.get(Manner::Read, "/v1/glance")
    }

    pub fn apply(&self, apply: &Apply) -> Result<Applied, Error> {
        self.ask(Manner::Change, "POST", "/v1/declarations", Some(apply))
    }

    pub fn services(&self, query: &ServiceQuery) -> Result<Vec<Service>, Error> {
        self.ask(if query.wait { Manner::Wait } else { Manner::Read }, "POST", "/v1/services/list", Some(query))
    }

    /// Starts no daemon.
    pub fn services_if_running(&self, query: &ServiceQuery) -> Result<Option<Vec<Service>>, Error> {
        self.ask_if_running(&request("POST", "/v1/services/list", None, Some(query))?)
    }

    pub fn ask_services(&self, hand: Hand, names: Vec<String>) -> Result<Vec<Service>, Error> {
        self.ask(Manner::Change, "POST", &format!("/v1/services/{hand}"), Some(&ServiceNames { names }))
    }

    pub fn signal_services(&self, signal: &ServiceSignal) -> Result<Vec<Name>, Error> {
        self.ask(Manner::Change, "POST", "/v1/services/signal", Some(signal))
    }

    pub fn renice_services(&self, priority: &crate::request::ServicePriority) -> Result<Vec<Name>, Error> {
        self.ask(Manner::Change, "POST", "/v1/services/renice", Some(priority))
    }

    pub fn job_source(&self, id: JobId) -> Result<JobSource, Error> {
        self.get(Manner::Read, &format!("/v1/jobs/{id}/source"))
    }

    /// With no names, all.
    pub fn schedules(&self, names: Vec<Name>) -> Result<Vec<Schedule>, Error> {
        self.find_schedules(&ScheduleQuery { names, ..ScheduleQuery::default() })
    }

    pub fn find_schedules(&self, query: &ScheduleQuery) -> Result<Vec<Schedule>, Error> {
        self.ask(Manner::Read, "POST", "/v1/schedules/list", Some(query))
    }

    pub fn add_schedule(&self, schedule: &NewSchedule) -> Result<Applied, Error> {
        self.ask(Manner::Change, "POST", "/v1/schedules", Some(schedule))
    }

    /// The ids are those of the jobs that it has added.
    pub fn ask_schedules(&self, verb: ScheduleVerb, names: Vec<Name>) -> Result<Changed, Error> {
        self.ask(Manner::Change, "POST", &format!("/v1/schedules/{verb}"), Some(&ScheduleNames { names }))
    }

    pub fn hooks(&self) -> Result<Vec<Hook>, Error> {
        self.get(Manner::Read, "/v1/hooks")
    }

    pub fn crontab(&self, user: &str) -> Result<Option<Bytes>, Error> {
        self.get(Manner::Read, &Route::GetCrontab.path_to(user))
    }

    pub fn set_crontab(&self, user: &str, crontab: Option<&Crontab>) -> Result<Applied, Error> {
        self.ask(
            Manner::Change,
            if crontab.is_some() { "PUT" } else { "DELETE" },
            &Route::SetCrontab.path_to(user),
            crontab,
        )
    }

    /// Waits for the end of something that `zzz up` cannot go on without.
    pub fn verdict(&self) -> Result<Verdict, Error> {
        self.get(Manner::Wait, "/v1/services/verdict")
    }

    /// Starts one if there is none.
    pub fn daemon(&self) -> Result<Daemon, Error> {
        self.get(Manner::Read, "/v1/daemon")
    }

    /// Starts nothing.
    pub fn running_daemon(&self) -> Result<Option<Daemon>, Error> {
        self.ask_if_running(&request("GET", "/v1/daemon", None, None::<&()>)?)
    }

    /// Asks the daemon to stop, and says which one that was, if any.
    pub fn stop(&self, stop: Stop) -> Result<Option<Daemon>, Error> {
        self.ask_if_running(&request("POST", "/v1/daemon/stop", None, Some(&stop))?)
    }

    fn get<R: DeserializeOwned>(&self, manner: Manner, path: &str) -> Result<R, Error> {
        self.ask(manner, "GET", path, None::<&()>)
    }

    fn ask_if_running<R: DeserializeOwned>(&self, request: &[u8]) -> Result<Option<R>, Error> {
        self.connect()?.and_then(|stream| exchange(stream, request).ok()).map(|reply| reply.decode()).transpose()
    }

    fn ask<R: DeserializeOwned>(
        &self,
        manner: Manner,
        method: &str,
        path: &str,
        body: Option<&impl Serialize>,
    ) -> Result<R, Error> {
        let request = request(method, path, (manner == Manner::Change).then(token), body)?;
        let mut was_stopped = false;
        let mut time_lost = Duration::ZERO;
        loop {
            let round = Instant::now();
            let stream = match self.connect()? {
                None if was_stopped => {
                    sleep(PAUSE * 10);
                    continue;
                }
                None => self.starter.start().map_err(Error::CannotStart).and_then(|()| self.connect())?,
                stream => stream,
            };
            let stream = stream.ok_or_else(|| io::ErrorKind::ConnectionRefused.into());
            let cause = match stream.and_then(|stream| exchange(stream, &request)).map(|reply| reply.decode()) {
                Ok(Err(Error::Fault(fault))) if fault.kind == FaultKind::Stopping => {
                    if manner == Manner::Wait && !std::mem::replace(&mut was_stopped, true) {
                        self.starter.on_stopped();
                    }
                    sleep(PAUSE);
                    continue;
                }
                Ok(Err(Error::Fault(fault))) if fault.kind == FaultKind::Unanswered => io::Error::other(fault),
                Ok(answer) => return answer,
                Err(cause) => cause,
            };
            sleep(PAUSE);
            // A daemon that held a wait for a while was working, however it ended.
            if manner == Manner::Wait && round.elapsed() > Duration::from_secs(2) {
                (time_lost, was_stopped) = (Duration::ZERO, false);
                continue;
            }
            time_lost += round.elapsed().min(PERSISTENCE / 5);
            if time_lost > PERSISTENCE {
                return Err(Error::Unanswered { socket: self.socket.clone(), cause });
            }
        }
    }

    /// As this pid namespace has it, unlike [`Daemon::pid`]. None if there is no daemon, or it cannot be seen from here.
    pub fn daemon_pid(&self) -> Result<Option<i32>, Error> {
        Ok(self.connect()?.and_then(|stream| peer(&stream).ok()).map(|peer| peer.pid()).filter(|&pid| pid > 0))
    }

    /// None if no daemon listens.
    pub fn connect(&self) -> Result<Option<UnixStream>, Error> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
        let unreachable = |cause| Error::Unreachable { socket: self.socket.clone(), cause };
        let stream = match UnixStream::connect(&self.socket) {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => return Ok(None),
            stream => stream.map_err(unreachable)?,
        };
        // Requests carry the environment, which is not for a stranger who has put a socket here.
        let (theirs, ours) = (peer(&stream).map_err(unreachable)?.uid(), rustix::process::geteuid().as_raw());
        match theirs == ours || ours == 0 || theirs == 0 {
            true => Ok(Some(stream)),
            false => Err(unreachable(io::Error::other("it belongs to another user; set ZZZ_HOME to your own"))),
        }
    }
}

/// Not by rustix, which cannot hold the process id 0 that a peer outside this container has.
pub(crate) fn peer(stream: &UnixStream) -> io::Result<UnixCredentials> {
    Ok(getsockopt(stream, sockopt::PeerCredentials)?)
}

fn with_query(path: &str, query: &impl Serialize) -> Result<String, Error> {
    Ok(format!("{path}?{}", serde_urlencoded::to_string(query).map_err(|error| Error::Garbled(error.to_string()))?))
}

/// Time first, so that the ledger's index of tokens only ever grows at its end.
pub(crate) fn token() -> String {
    let mut random = [0; 8];
    let _ = rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty());
    format!(
        "{:016x}{:016x}",
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(),
        u64::from_ne_bytes(random)
    )
}

fn request(method: &str, path: &str, token: Option<String>, body: Option<&impl Serialize>) -> Result<Vec<u8>, Error> {
    let body = body.map_or(Ok(Vec::new()), serde_json::to_vec).map_err(|error| Error::Garbled(error.to_string()))?;
    let token = token.map(|token| format!("{TOKEN_HEADER}: {token}\r\n")).unwrap_or_default();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nhost: zzz\r\n{token}content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    Ok([head.into_bytes(), body].concat())
}

struct Reply {
    status: u16,
    body: Vec<u8>,
}

impl Reply {
    fn decode<R: DeserializeOwned>(&self) -> Result<R, Error> {
        let garbled = |error: serde_json::Error| Error::Garbled(format!("status {}: {error}", self.status));
        match self.status {
            200..300 => serde_json::from_slice(&self.body).map_err(garbled),
            _ => Err(serde_json::from_slice::<Fault>(&self.body).map_err(garbled)?.into()),
        }
    }
}

fn exchange(mut stream: UnixStream, request: &[u8]) -> io::Result<Reply> {
    // The daemon may refuse a request before it has read it all, and its answer says more than the broken pipe.
    let _ = stream.write_all(request);
    let mut received = Vec::new();
    let mut chunk = [0; 4096];
    loop {
        let length = stream.read(&mut chunk)?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        received.extend_from_slice(&chunk[..length]);
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&received).map_err(io::Error::other)? else { continue };
        let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok()).unwrap_or(0);
        let (status, mut body) = (head.code.unwrap_or_default(), received[start..].to_vec());
        let arrived = body.len().min(length);
        body.resize(length, 0);
        stream.read_exact(&mut body[arrived..])?;
        return Ok(Reply { status, body });
    }
}
