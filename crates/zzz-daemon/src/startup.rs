//! Bringing the daemon up, wiring its parts together, and taking it down.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::UnixListener;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{broadcast, watch};
use zzz_api::reply;
use zzz_api::request::Stop;
use zzz_core::config::Config;
use zzz_core::life::{Epoch, Phase};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_core::words::counted;
use zzz_process::{Keepers, sys};
use zzz_store::home::{self, ConfigFile, Home, Lock};
use zzz_store::ledger::{Ledger, Order};
use zzz_store::sqlite::Sqlite;
use zzz_supervisor::mailbox;

use crate::attempts::{Attempts, Handle, Live, Message};
use crate::caretaker::{Caretaker, Chore};
use crate::clock::{Clock, wall};
use crate::incoming::Incoming;
use crate::objects::Objects;
use crate::reader::Reader;
use crate::retention::Sweeper;
use crate::routes::{OwnerOnly, Services, router};
use crate::writer::{self, Condition, Gate, Request, Writer};

/// Descriptors that are not for keepers: the ledger, and above all clients.
const OTHER_FILES: u64 = 128;
/// How long a daemon that is on its way out or in may hold the lock without answering.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// How long clients get to take their last answers.
const FAREWELL: Duration = Duration::from_secs(1);

pub fn read_config(file: Option<&ConfigFile>) -> Result<Config> {
    let Some(ConfigFile { path, is_required }) = file else { return Ok(Config::default()) };
    let mut source = Vec::new();
    match File::open(path).and_then(|file| file.take(zzz_sexp::MAX_BYTES as u64 + 1).read_to_end(&mut source)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !is_required => return Ok(Config::default()),
        read => read.with_context(|| format!("cannot read the settings in {}", path.display()))?,
    };
    Config::parse(&source).map_err(|problems| anyhow!(problems.located(&path.display().to_string(), &source)))
}

/// A daemon that has the home to itself, and a ledger that has passed its checks.
pub struct Daemon {
    home: Home,
    config: Config,
    ledger: Sqlite,
    lock: Lock,
}

impl Daemon {
    /// None if another daemon is answering. Call it while the process has one thread.
    pub fn open(home: Home, config_file: Option<&ConfigFile>) -> Result<Option<Self>> {
        sys::reset_signals();
        sys::keep_heap_small();
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
        let config = read_config(config_file)?;
        home.prepare()?;
        let began = Instant::now();
        let lock = loop {
            match home.try_lock()? {
                Some(lock) => break lock,
                None if UnixStream::connect(home.socket()).is_ok() => return Ok(None),
                None if began.elapsed() < LOCK_PATIENCE => thread::sleep(Duration::from_millis(5)),
                None => bail!("another process holds the lock on {}, and does not answer", home.root().display()),
            }
        };
        let _ = home::empty(&home.scratch());
        let ledger = Sqlite::open(&home, &lock).with_context(|| home.root().display().to_string())?;
        Ok(Some(Self { home, config, ledger, lock }))
    }

    /// Serves until it is told to stop. `revive` are the arguments that make this program start a daemon, and
    /// `on_ready` is called once clients can connect.
    pub fn run(self, revive: Vec<OsString>, on_ready: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let runtime = runtime()?;
        let result = runtime.block_on(self.serve(revive, on_ready));
        // Whatever is still under way is the next daemon's to finish.
        std::mem::forget(runtime);
        result
    }

    async fn serve(self, revive: Vec<OsString>, on_ready: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let Self { home, config, mut ledger, lock } = self;
        // Its threads may write until the process ends, so the lock lasts that long too.
        std::mem::forget(lock);
        let program = std::env::current_exe()?;
        let keepers = Keepers::new(&home.keepers(), [program.clone().into()].into_iter().chain(revive).collect())?;
        let (clock, is_new_epoch) = resume_clock(&mut ledger, &home)?;
        let adoptions = adoptions(&mut ledger, clock.epoch())?;

        let (writer, writer_inbox) = mailbox(1024);
        let (attempts, attempts_inbox) = mailbox(1024);
        let (caretaker, caretaker_inbox) = mailbox(16);
        let (stop, mut stop_inbox) = mailbox(1);
        let (condition, condition_seen) = watch::channel(Condition { busy: true, ..Condition::default() });
        let (commits, _) = broadcast::channel(256);
        let (alarm, alarm_seen) = watch::channel(None);
        let (reader, read) = Reader::new(ledger.reader()?);
        let caretaking = Caretaker { ledger: ledger.reader()?, home: home.clone(), writer: writer.clone() };
        let incoming =
            Incoming { home: home.clone(), writer: writer.clone(), runtime: tokio::runtime::Handle::current() };
        let writing = Writer {
            ledger: Box::new(ledger),
            home: home.clone(),
            clock: clock.clone(),
            sweeper: Sweeper::new(config.retention),
            objects: Objects::default(),
            most_running: raise_file_limit(),
            attempts: attempts.clone(),
            caretaker: caretaker.clone(),
            condition: condition.clone(),
            commits: commits.clone(),
            alarm,
            gate: Gate::Open,
        };

        let _ = fs::remove_file(home.socket());
        let listener = UnixListener::bind(home.socket())
            .with_context(|| format!("cannot listen on {}", home.socket().display()))?;
        let file_events = Incoming::watch(&home);
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

        let decisions =
            vec![Note::new("adopt", format!("take over {}", counted(adoptions.len() as u64, "running job")))];
        let event = Note::new("daemon-started", format!("the daemon started as process {}", std::process::id()));
        let _ = writer.try_send(Request::Trace { event, decisions });
        let _ = caretaker.try_send(Chore::Purge(None));
        if is_new_epoch {
            let _ = caretaker.try_send(Chore::Mend);
        }
        let (live, live_seen) = watch::channel(Live::new());
        let attending = Attempts { keepers, home: home.clone(), program, writer: writer.clone(), live };
        let (home_watch, watching_home) = mailbox::<()>(1);
        let (writers_runtime, alarm) = (runtime()?, writer::alarm(alarm_seen, clock.clone(), writer.clone()));
        spawn("writer", move || {
            writers_runtime.spawn(attending.run(attempts_inbox));
            writers_runtime.spawn(alarm);
            writers_runtime.block_on(writing.run(adoptions, writer_inbox));
        })?;
        spawn("reader", read)?;
        spawn("caretaker", move || caretaking.run(caretaker_inbox))?;
        spawn("incoming", move || {
            incoming.run(file_events);
            drop(watching_home);
        })?;

        let identity = reply::Daemon {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            home: home.root().to_path_buf().into(),
            started: wall().into(),
            trouble: None,
        };
        let services = Services {
            home: home.clone(),
            clock,
            identity,
            writer: writer.clone(),
            reader: reader.clone(),
            attempts: attempts.clone(),
            live: live_seen.clone(),
            caretaker: caretaker.clone(),
            condition: condition_seen.clone(),
            commits,
            stop,
        };
        let mut condition_seen = condition_seen;
        let stopping = async move { _ = condition_seen.wait_for(|condition| condition.stopping).await };
        let server = axum::serve(OwnerOnly(listener), router(services)).with_graceful_shutdown(stopping);
        let server = tokio::spawn(server.into_future());
        std::env::set_current_dir("/")?;
        on_ready()?;

        let how = tokio::select! {
            how = stop_inbox.receive() => how.unwrap_or_default(),
            _ = terminate.recv() => Stop::default(),
            _ = interrupt.recv() => Stop::default(),
            () = home_watch.gone() => bail!("its ledger, lock or socket has been taken away"),
            () = writer.gone() => bail!("its writer has failed"),
            () = reader.gone() => bail!("its reader has failed"),
            () = attempts.gone() => bail!("it has lost track of an attempt"),
            () = caretaker.gone() => bail!("its caretaker has failed"),
        };
        if how.all {
            let _ = writer.call(Request::Drain, Duration::MAX).await;
            attempts.call(Message::CatchUp, Duration::MAX).await?;
            let ends: Vec<_> = live_seen.borrow().values().cloned().map(Handle::shut_down).collect();
            // A job may have an endless grace, so being asked again means that the wait is over.
            tokio::select! {
                () = async { for end in ends { end.await } } => {}
                _ = stop_inbox.receive() => {}
                _ = terminate.recv() => {}
            }
        }
        let _ = writer.try_send(Request::Trace {
            event: Note::new("daemon-stopped", "the daemon was stopped"),
            decisions: Vec::new(),
        });
        condition.send_modify(|condition| condition.stopping = true);
        let _ = tokio::time::timeout(FAREWELL, server).await;
        let _ = writer.call(Request::Close, Duration::MAX).await;
        Ok(())
    }
}

fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_millis(100)).build()
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

/// Says too whether the machine or the disk has been down since the last daemon.
fn resume_clock(ledger: &mut dyn Ledger, home: &Home) -> Result<(Clock, bool)> {
    let last = ledger.read()?.clock()?;
    let clock = Clock::resume(Epoch(zzz_process::epoch(home.root())?), last.as_ref());
    let is_new = last.is_none_or(|last| last.epoch != *clock.epoch());
    if is_new {
        let mut transaction = ledger.write()?;
        transaction.set_clock(clock.reading(clock.now()))?;
        // On a full disk the daemon must still come up. The next retry that it schedules stores a reading too.
        let _ = transaction.commit();
    }
    Ok((clock, is_new))
}

fn adoptions(ledger: &mut dyn Ledger, epoch: &Epoch) -> Result<Vec<Message>> {
    let ledger = ledger.read()?;
    let mut adoptions = Vec::new();
    for job in ledger.find(&Filter::at(&Stage::WITH_PROCESSES), Order::OldestFirst, u64::MAX)?.iter() {
        if let Phase::Running { start, intent } = ledger.listed_job(job)?.life.phase {
            adoptions.push(Message::Adopt {
                job,
                generation: start.generation,
                intent,
                same_epoch: start.epoch == *epoch,
            });
        }
    }
    Ok(adoptions)
}

/// Says how many jobs that allows to run at once: each takes one descriptor here, and one in the nursery.
fn raise_file_limit() -> u64 {
    let hard = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    files - OTHER_FILES.min(files / 2)
}
