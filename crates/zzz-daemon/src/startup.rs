//! Bringing the daemon up, and wiring its parts together.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime;
use tokio::sync::{Semaphore, broadcast, watch};
use zzz_api::reply;
use zzz_core::config::Config;
use zzz_core::flow::Plan;
use zzz_core::life::Epoch;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_process::{record, sys};
use zzz_service::{Halt, Services};
use zzz_store::home::{ConfigFile, Home, Lock};
use zzz_store::ledger::{Activity, Ledger, Order};
use zzz_store::store;
use zzz_supervisor::mailbox;

use crate::alarm::{Alarm, Deadlines};
use crate::almanac::Almanac;
use crate::attaching::Vault;
use crate::attempts::{Attempts, Live};
use crate::caretaker::{Caretaker, condemn_old_logs};
use crate::clock::{Clock, wall};
use crate::cluster::{Courier, Here, Leaseholder, join};
use crate::compression::Compression;
use crate::gatehouse::{Gatehouse, MOST_ERRANDS};
use crate::incoming::Incoming;
use crate::letters::{self, Counter};
use crate::litter::Litter;
use crate::objects::Objects;
use crate::reader::Reader;
use crate::retention::Sweeper;
use crate::routes::{Context, Server};
use crate::shutdown::{Controls, Up};
use crate::site::Site;
use crate::tree::{self, Parts};
use crate::writer::{Condition, Gate, Peers, Writer};

/// Descriptors that are not for keepers: the ledger, and above all clients.
const OTHER_FILES: u64 = 128;
/// How long a daemon that is on its way out or in may hold the lock without answering.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub fn read_config(file: Option<&ConfigFile>) -> Result<Config> {
    let Some(ConfigFile { path, is_required }) = file else { return Ok(Config::default()) };
    let mut source = Vec::new();
    match File::open(path).and_then(|file| file.take(zzz_sexp::MAX_BYTES as u64 + 1).read_to_end(&mut source)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !is_required => return Ok(Config::default()),
        read => read.with_context(|| format!("cannot read the settings in {}", path.display()))?,
    };
    Config::parse(&source).map_err(|problems| anyhow!(problems.located(&path.display().to_string(), &source)))
}

/// Whether a home has applied declarations or running jobs that no `zzz up` has left there, and that none should take down.
pub fn has_work_of_its_own(home: &Home, lock: &Lock) -> bool {
    let look = || -> Result<bool> {
        let shared = home.is_node().then(|| read_config(ConfigFile::locate().as_ref())).transpose()?;
        let mut ledger = store::open(home, lock, shared.and_then(|config| config.ledger).as_ref())?;
        let ledger = ledger.read()?;
        let node = home.node()?;
        let units = ledger.units(node)?;
        let jobs = ledger.find(&Filter::at(&Stage::WITH_PROCESSES), Order::OldestFirst, u64::MAX)?;
        let mut has_applied = units.iter().any(|unit| unit.source.session.is_none() && !unit.is_leaving);
        // A node's schedules and hooks are the cluster's, and its jobs are its lease's.
        if home.is_node() {
            return Ok(has_applied);
        }
        for source in ledger.schedules()?.into_iter().filter_map(|it| it.source).filter(|it| it.session.is_none()) {
            has_applied = has_applied || ledger.text(&source.name)?.is_none();
        }
        has_applied = has_applied || ledger.hooks()?.iter().any(|hook| hook.source.session.is_none());
        let mut is_running = jobs.iter().any(|id| record::unfinished(&home.job(id)).is_some());
        for (id, number) in ledger.active_parts(node, Activity::WithProcesses, u64::MAX)? {
            let folder =
                || ledger.definition(ledger.listed_job(id)?.definition).map(|job| Plan::new(&job).folder(number));
            is_running = is_running || record::unfinished(&home.job(id).join(folder()?)).is_some();
        }
        Ok(has_applied || units.is_empty() && is_running)
    };
    // A daemon will say what is wrong with a ledger that does not read.
    (home.has_ledger() || home.is_node()) && look().unwrap_or(false)
}

/// A daemon that has the home to itself, and a ledger that has passed its checks.
pub struct Daemon {
    home: Home,
    config: Config,
    config_file: Option<ConfigFile>,
    ledger: Box<dyn Ledger>,
    here: Here,
    epoch: Epoch,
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
        let _ = zzz_store::delete::empty(&home.scratch());
        let ledger = store::open(&home, &lock, config.ledger.as_ref());
        let mut ledger = ledger.with_context(|| home.root().display().to_string())?;
        let epoch = zzz_process::epoch(home.root())?;
        let (here, epoch) = match &config.ledger {
            // Another home may have had this node's name, even on this very mount.
            Some(shared) => {
                join(&mut *ledger, &home, shared).map(|(here, token)| (here, format!("{epoch}/{token:x}")))?
            }
            None => (Here { node: home.node()?, member: None }, epoch),
        };
        Ok(Some(Self { home, config, config_file: config_file.cloned(), ledger, here, epoch: Epoch(epoch), lock }))
    }

    /// Serves until it is told to stop. `revive` are the arguments that make this program start a daemon, and
    /// `on_ready` is called once clients can connect.
    pub fn run(self, revive: Vec<OsString>, up: Option<Up>, on_ready: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let runtime = tree::runtime()?;
        let result = runtime.block_on(async {
            let (parts, controls) = self.wire(revive, up)?;
            let (tree, steps) = parts.start()?;
            let trouble = tree::follow(steps, controls.writer.clone());
            tokio::select! {
                biased;
                trouble = trouble => Err(trouble),
                served = controls.serve(&tree, on_ready) => served,
            }
        });
        // Whatever is still under way is the next daemon's to finish.
        std::mem::forget(runtime);
        result
    }

    fn wire(self, revive: Vec<OsString>, up: Option<Up>) -> Result<(Parts, Controls)> {
        let Self { home, config, config_file, mut ledger, here, epoch, lock } = self;
        // Its threads may write until the process ends, so the lock lasts that long too.
        std::mem::forget(lock);
        let (clock, is_new_epoch) = resume_clock(&mut *ledger, &here, epoch)?;
        // `zzz up` is following every log already.
        if up.is_none() {
            let _ = condemn_old_logs(&home, &mut *ledger, here.node, config.retention.age);
        }
        let _ = fs::remove_file(home.socket());
        let listener = UnixListener::bind(home.socket())
            .with_context(|| format!("cannot listen on {}", home.socket().display()))?;

        let (writer, writer_inbox) = mailbox(1024);
        let (attempts, attempts_inbox) = mailbox(1024);
        let (caretaker, caretaker_inbox) = mailbox(16);
        let (stop, stop_requests) = mailbox(1);
        let (reader, answerer) = Reader::new(ledger.reader()?);
        let lease = here.member.clone().map(|member| {
            let (node, clock, file, writer) = (here.node, clock.clone(), home.lease(), writer.clone());
            let mut lease = Leaseholder { ledger: ledger.reader()?, node, member, clock, file, writer };
            lease.renew().map(|_| lease)
        });
        let courier = here.is_shared().then(|| Courier::new(home.clone(), here.node, reader.clone(), writer.clone()));
        let (vault, litter) = (Vault::new(home.clone(), caretaker.clone(), courier.clone()), Litter::default());
        let condition = watch::Sender::new(Condition { busy: true, ..Condition::default() });
        let (commits, alarm) = (broadcast::Sender::new(256), watch::Sender::new(Deadlines::default()));
        let live = watch::Sender::new(Live::new());
        let halt = up.as_ref().filter(|up| up.is_over()).map(|_| Halt::BootNothing);
        let services = watch::Sender::new(Arc::new(Services::new([], halt)));
        let (session, leash) = up.map(|up| (up.session, up.leash)).unzip();
        let controls = Controls {
            writer: writer.clone(),
            condition: condition.clone(),
            services: services.subscribe(),
            live: live.subscribe(),
            stop_requests,
            leash,
            here: here.clone(),
        };

        let gatehouse = Gatehouse {
            home: home.clone(),
            here: here.clone(),
            clock: clock.clone(),
            writer: writer.clone(),
            attempts: attempts.clone(),
            reader: reader.clone(),
            errands: Arc::new(Semaphore::new(MOST_ERRANDS)),
            bell: Arc::default(),
        };
        let counter = Counter { gatehouse: gatehouse.clone(), vault: vault.clone(), max_size: config.mail.max_size };
        let context = Context {
            counter: counter.clone(),
            gatehouse: gatehouse.clone(),
            home: home.clone(),
            clock: clock.clone(),
            identity: identity(&home),
            here: here.clone(),
            courier: courier.clone(),
            litter: litter.clone(),
            writer: writer.clone(),
            reader,
            attempts: attempts.clone(),
            live: live.subscribe(),
            services: services.subscribe(),
            session: session.clone(),
            caretaker: caretaker.clone(),
            vault: vault.clone(),
            condition: condition.subscribe(),
            commits: commits.clone(),
            stop,
        };
        let program = std::env::current_exe()?;
        // A home that has been copied from a cluster may have the jobs of nodes that it will never hear from.
        let must_disown = here.member.as_ref().is_some_and(|member| member.is_newcomer);
        let peers = Peers { must_call_roll: !here.is_shared(), must_disown, ..Peers::default() };
        let almanac = Almanac {
            boot: zzz_process::boot()?,
            session,
            config_file: config_file.clone(),
            program: program.clone(),
            runs_kept: if here.is_client() { u32::MAX.into() } else { config.retention.runs },
            here,
            over: Default::default(),
            is_review_due: true,
            zone_name: None,
            lead: i64::MIN,
            day: None,
        };
        let parts = Parts {
            lease: lease.transpose()?,
            http: Server::new(listener, context)?,
            letters: config.mail.local_users.as_deref().map(letters::listen).transpose()?.map(|it| (counter, it)),
            incoming: Incoming {
                home: home.clone(),
                vault: vault.clone(),
                writer: writer.clone(),
                gatehouse: gatehouse.clone(),
                runtime: runtime::Handle::current(),
            },
            caretaker: Caretaker {
                inbox: caretaker_inbox,
                ledger: ledger.reader()?,
                home: home.clone(),
                writer: writer.clone(),
                vault: vault.clone(),
                courier: courier.clone(),
                litter: litter.clone(),
                must_mend: is_new_epoch,
                compression: Compression::resume(&home),
            },
            reader: answerer,
            alarm: Alarm { deadlines: alarm.subscribe(), clock: clock.clone(), writer: writer.clone() },
            attempts: Attempts {
                inbox: attempts_inbox,
                site: Site { home: home.clone(), program, config_file },
                revive,
                writer: writer.clone(),
                live,
                courier,
            },
            writer: Writer {
                inbox: writer_inbox,
                ledger,
                litter,
                peers,
                home,
                clock,
                sweeper: Sweeper::new(config.retention),
                objects: Objects::default(),
                most_running: raise_file_limit(),
                attempts,
                caretaker,
                bell: Arc::clone(&gatehouse.bell),
                vault,
                condition,
                commits,
                alarm,
                gate: Gate::Open,
                governors: Default::default(),
                is_first_run: true,
                has_grown: false,
                services,
                almanac,
                has_rung: false,
                lost: None,
            },
            gatehouse,
        };
        Ok((parts, controls))
    }
}

fn identity(home: &Home) -> reply::Daemon {
    reply::Daemon {
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").into(),
        home: home.root().to_path_buf().into(),
        started: wall().into(),
        trouble: None,
    }
}

/// Says too whether the machine or the disk has been down since the last daemon.
fn resume_clock(ledger: &mut dyn Ledger, here: &Here, epoch: Epoch) -> Result<(Clock, bool)> {
    let last = ledger.read()?.clock()?;
    if here.is_shared() {
        // The last reading may be any node's.
        return Ok((Clock::shared(epoch, last.as_ref()), true));
    }
    let clock = Clock::resume(epoch, last.as_ref());
    let is_new = last.is_none_or(|last| last.epoch != *clock.epoch());
    if is_new {
        let mut transaction = ledger.write()?;
        transaction.set_clock(clock.reading(clock.now()))?;
        // On a full disk the daemon must still come up. The next retry that it schedules stores a reading too.
        let _ = transaction.commit();
    }
    Ok((clock, is_new))
}

/// Says how many jobs that allows to run at once: each takes one descriptor here, and one in the nursery.
fn raise_file_limit() -> u64 {
    let hard = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    files - OTHER_FILES.min(files / 2)
}
