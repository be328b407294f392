//! The daemon's side: hiring keepers, following them, and finding out what became of an attempt after any crash.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{UnixDatagram, UnixStream};
use tokio::sync::watch;

use crate::identity::{self, Process};
use crate::protocol::{Ending, FromKeeper, Interruption, Order, Outcome, Status, ToKeeper, VERSION, frame, unframe};
use crate::record::{self, Claim, Record, Standing};
use crate::watch::Intent;
use crate::{nursery, tree};

/// Idle keepers beyond one for each busy one.
const SPARE: usize = 2;
const NEXT_ORDER: Duration = Duration::from_millis(2);
/// The pause before looking again, while the disk or the keeper cannot say how an attempt stands.
const RETRY: Duration = Duration::from_millis(200);

/// How an attempt is steered and seen while it runs.
pub struct Reins {
    pub intent: watch::Receiver<Intent>,
    pub status: watch::Sender<Option<Status>>,
}

/// An ending that its keeper still guards. Commit it, and then [release](Keepers::release) it.
pub struct Finished {
    pub ending: Ending,
    keeper: Option<Link>,
    /// A keeper that an earlier daemon hired may be of an earlier build.
    reusable: bool,
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Self {
        Self { ending: outcome.into(), keeper: None, reusable: false }
    }
}

pub struct Keepers {
    /// Where their sockets are.
    folder: PathBuf,
    handle: File,
    revive: Vec<OsString>,
    nursery: tokio::sync::Mutex<Option<Nursery>>,
    pool: Mutex<Pool>,
    /// The keepers of earlier daemons, by the folder that each works in.
    inherited: HashMap<PathBuf, Process>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Link>,
    /// Idle too, but not yet told that their last ending is committed.
    unreleased: Vec<Link>,
    busy: usize,
}

impl Pool {
    fn take(&mut self) -> Option<Link> {
        self.unreleased.pop().or_else(|| self.idle.pop())
    }
}

impl Keepers {
    /// The program must call [`nursery::run_if_asked`]. `revive` is the command that starts it anew.
    pub fn new(folder: &Path, revive: Vec<OsString>) -> io::Result<Self> {
        let handle = File::open(folder)?;
        let (nursery, pool, inherited) = (None.into(), Mutex::default(), HashMap::new());
        let mut keepers = Self { folder: folder.into(), handle, revive, nursery, pool, inherited };
        let mut is_any_alive = false;
        for socket in fs::read_dir(folder)? {
            let address = keepers.address(&socket?.file_name());
            let probe = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::NONBLOCK, None)?;
            let refused = Err(rustix::io::Errno::CONNREFUSED);
            if rustix::net::connect(probe, &rustix::net::SocketAddrUnix::new(&address)?) == refused {
                let _ = fs::remove_file(address);
            } else {
                is_any_alive = true;
            }
        }
        if is_any_alive {
            keepers.inherited = at_work(&folder.canonicalize()?);
        }
        Ok(keepers)
    }

    /// Runs the order, and returns when all its processes are gone.
    pub async fn start(&self, order: Order, reins: &mut Reins) -> Finished {
        let (folder, generation) = (order.folder.clone(), order.generation);
        let idle = std::iter::from_fn(|| self.pool().take()).find(Link::is_quiet);
        let mut keeper = match idle {
            Some(keeper) => keeper,
            None => match self.hire().await {
                Ok(keeper) => keeper,
                Err(error) => return Outcome::Void(format!("cannot start a keeper: {error}")).into(),
            },
        };
        self.pool().busy += 1;
        let ending = async {
            keeper.send(ToKeeper::Order(Box::new(order))).await?;
            keeper.follow(Some(Intent::Run), reins).await
        };
        let ending = ending.await;
        self.pool().busy -= 1;
        match ending {
            Ok(ending) => Finished { ending, keeper: Some(keeper), reusable: true },
            Err(_) => {
                drop(keeper);
                self.adopt(&folder, generation, true, reins).await
            }
        }
    }

    /// Takes over a start that was committed earlier. `same_epoch` says that no write can have been lost since.
    pub async fn adopt(&self, folder: &Path, generation: u64, same_epoch: bool, reins: &mut Reins) -> Finished {
        loop {
            match self.try_to_adopt(folder, generation, same_epoch, reins).await {
                Ok(Some(finished)) => return finished,
                Ok(None) => {}
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    /// The crash table. None means that something has changed, so look again.
    async fn try_to_adopt(
        &self,
        folder: &Path,
        generation: u64,
        same_epoch: bool,
        reins: &mut Reins,
    ) -> io::Result<Option<Finished>> {
        let interrupted = |cause| Outcome::Interrupted(if same_epoch { cause } else { Interruption::Restart }).into();
        let standing = match record::standing(folder, generation)? {
            // Its record has been deleted or spoilt. It writes that again when a daemon knocks, as this one has.
            Standing::Unclaimed | Standing::Unreadable if self.is_kept(folder) => {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            Standing::Unclaimed if same_epoch && reins.status.borrow().is_none() => {
                Record::create(folder, generation)?.void()?
            }
            standing => standing,
        };
        Ok(Some(match standing {
            Standing::Ended(ending) => Finished { ending, keeper: None, reusable: false },
            Standing::Void if same_epoch => Outcome::Void("its daemon or keeper went away first".into()).into(),
            Standing::Unreadable | Standing::Unclaimed | Standing::Void => interrupted(Interruption::RecordDamaged),
            Standing::Claimed(claim) => match Link::connect(&self.address(claim.socket.as_ref())).await {
                Ok(mut keeper) => match keeper.follow(None, reins).await {
                    Ok(ending) => Finished { ending, keeper: Some(keeper), reusable: false },
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => return Err(error),
                    Err(_) => return Ok(None),
                },
                Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => {
                    // It may have recorded an ending and left since the record was read.
                    if matches!(record::standing(folder, generation)?, Standing::Ended(_)) {
                        return Ok(None);
                    }
                    self.bury(claim).await?;
                    interrupted(Interruption::KeeperKilled)
                }
                Err(error) => return Err(error),
            },
        }))
    }

    fn is_kept(&self, folder: &Path) -> bool {
        // As the kernel names it, though the folder itself may be gone.
        let real =
            folder.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(folder.strip_prefix(part).ok()?)));
        real.and_then(|real| self.inherited.get(&real)).is_some_and(|keeper| keeper.is_alive())
    }

    /// Ends what a keeper left behind, in case its nursery was killed too.
    async fn bury(&self, claim: Claim) -> io::Result<()> {
        if claim.world == identity::world()? {
            tokio::task::spawn_blocking(move || tree::end_session(claim.keeper)).await?;
        }
        let _ = fs::remove_file(self.address(claim.socket.as_ref()));
        Ok(())
    }

    /// Tells the keeper that the ending is committed.
    pub async fn release(&self, finished: Finished) {
        let Some(keeper) = finished.keeper else { return };
        if !finished.reusable {
            return keeper.release();
        }
        // Its next order says as much, and on a busy queue that is about to come; this saves waking it twice.
        self.pool().unreleased.push(keeper);
        tokio::time::sleep(NEXT_ORDER).await;
        let mut pool = self.pool();
        let Pool { idle, unreleased, busy } = &mut *pool;
        idle.extend(unreleased.drain(..).inspect(Link::release));
        idle.truncate(*busy + SPARE);
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Through the open folder, because a socket's path holds only 107 bytes.
    fn address(&self, name: &OsStr) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.handle.as_raw_fd())).join(name)
    }

    /// Makes the keeper's socket and connects to it first, so that there is no moment at which it cannot be reached.
    async fn hire(&self) -> io::Result<Link> {
        let mut slot = self.nursery.lock().await;
        slot.take_if(|nursery| !matches!(nursery.process.try_wait(), Ok(None)));
        let nursery = match &*slot {
            Some(nursery) => nursery,
            None => slot.insert(Nursery::spawn(&self.folder, &self.revive)?),
        };
        let mut random = [0; 8];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
        let name = format!("{:016x}", u64::from_ne_bytes(random));
        let address = self.address(name.as_ref());
        let listener = UnixListener::bind(&address)?;
        let hired = async {
            let keeper = Link::connect(&address).await?;
            nursery.ask(&name, &listener).await.map(|()| keeper)
        };
        hired.await.inspect_err(|_| _ = fs::remove_file(&address))
    }
}

/// The keepers whose sockets are in `sockets` and that have a record open, by that record's folder.
fn at_work(sockets: &Path) -> HashMap<PathBuf, Process> {
    let link = |pid, name: &str| PathBuf::from(format!("/proc/{pid}/{name}"));
    let ours =
        tree::census().filter(|stat| fs::read_link(link(stat.process.pid, "cwd")).is_ok_and(|cwd| cwd == sockets));
    let with_folder = |keeper: Process| {
        let mut open =
            fs::read_dir(link(keeper.pid, "fd")).ok()?.flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
        Some((open.find_map(|file| record::folder_of(&file).map(PathBuf::from))?, keeper))
    };
    ours.filter_map(|stat| with_folder(stat.process)).collect()
}

struct Nursery {
    process: Child,
    requests: UnixDatagram,
}

impl Nursery {
    fn spawn(folder: &Path, revive: &[OsString]) -> io::Result<Self> {
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        // This very build, even if its file has been replaced.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(OsStr::from_bytes(nursery::NAME.to_bytes())).current_dir(folder);
        command
            .envs((0..).map(nursery::revive_variable).zip(revive))
            .env_remove(nursery::revive_variable(revive.len()));
        // It outlives the daemon, so it must not hold a terminal or a pipe that the daemon was given.
        let process = command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        Ok(Self { process, requests: UnixDatagram::from_std(ours.into())? })
    }

    async fn ask(&self, name: &str, listener: &UnixListener) -> io::Result<()> {
        let send = || {
            let fds = [listener.as_fd()];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&fds));
            rustix::net::sendmsg(&self.requests, &[IoSlice::new(name.as_bytes())], &mut control, SendFlags::NOSIGNAL)?;
            Ok(())
        };
        self.requests.async_io(Interest::WRITABLE, send).await
    }
}

/// A connection to one keeper.
struct Link {
    stream: UnixStream,
    received: Vec<u8>,
}

impl Link {
    async fn connect(address: &Path) -> io::Result<Self> {
        Ok(Self { stream: UnixStream::connect(address).await?, received: Vec::new() })
    }

    /// An idle keeper says nothing unless it has died.
    fn is_quiet(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// If this is lost, the keeper only syncs its record for nothing.
    fn release(&self) {
        let _ = frame(&ToKeeper::Release).map(|frame| rustix::net::send(&self.stream, &frame, SendFlags::NOSIGNAL));
    }

    async fn send(&mut self, message: ToKeeper) -> io::Result<()> {
        let frame = frame(&message)?;
        drop(message);
        self.stream.write_all(&frame).await
    }

    /// Passes intents down and statuses up until the attempt ends. `told` is what the keeper is known to intend.
    async fn follow(&mut self, mut told: Option<Intent>, reins: &mut Reins) -> io::Result<Ending> {
        loop {
            while let Some(message) = unframe(&mut self.received)? {
                match message {
                    FromKeeper::Hello { version: ..=VERSION } => {}
                    // After a downgrade: leave it be, and read its record once it has gone.
                    FromKeeper::Hello { .. } => return Err(io::ErrorKind::InvalidData.into()),
                    FromKeeper::Running(status) => _ = reins.status.send_replace(Some(status)),
                    FromKeeper::Ended(ending) => return Ok(ending),
                }
            }
            let intent = *reins.intent.borrow_and_update();
            if told.replace(intent) != Some(intent) {
                self.send(ToKeeper::Want(intent)).await?;
            }
            self.received.reserve(256);
            tokio::select! {
                read = self.stream.read_buf(&mut self.received) => if read? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                },
                Ok(()) = reins.intent.changed() => {}
            }
        }
    }
}
