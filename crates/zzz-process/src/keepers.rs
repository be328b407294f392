//! The daemon's side: hiring keepers, following them, and finding out what became of an attempt after any crash.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use tokio::sync::watch;

use crate::hiring::{Employer, Link, Nursery, Reins};
use crate::identity::{self, Process, Stat};
use crate::protocol::{Ending, Interruption, Order, Outcome, ToKeeper};
use crate::record::{self, Claim, Record, Standing};
use crate::watch::Intent;
use crate::{sys, tree};

/// Idle keepers beyond one for each busy one. A few schedules that are due together then wait for no fork.
const SPARE: usize = 4;
const NEXT_ORDER: Duration = Duration::from_millis(2);
/// The pause before looking again, while the disk or the keeper cannot say how an attempt stands.
const RETRY: Duration = Duration::from_millis(200);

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
    /// The folder of their sockets.
    handle: File,
    nursery: Nursery,
    pool: Mutex<Pool>,
    /// One hire at a time, since it holds a second descriptor until the nursery has that.
    hiring: tokio::sync::Mutex<()>,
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
    /// `revive` is the command that starts this program anew.
    pub fn new(folder: &Path, revive: Vec<OsString>) -> io::Result<Self> {
        let handle = File::open(folder)?;
        let nursery = Nursery::new(Employer::Daemon { folder: folder.into(), revive });
        let mut keepers =
            Self { handle, nursery, pool: Mutex::default(), hiring: ().into(), inherited: HashMap::new() };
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
            keepers.inherited =
                at_work(&folder.canonicalize()?).ok_or_else(|| io::Error::other("cannot read /proc"))?;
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

    /// Readies a folder that sees starts without end for its next.
    pub async fn vacate(&self, folder: &Path) {
        self.evict(folder).await;
        record::clear(folder);
    }

    /// Stops whatever still runs there. Only a ledger that has lost its memory leaves anything.
    pub async fn evict(&self, folder: &Path) {
        // A record that was copied from elsewhere names a keeper that is at other work. A dead one may have left a tree.
        let may_be_here = |(_, keeper): &(u64, Process)| !keeper.is_alive() || self.is_kept(folder);
        if let Some((generation, _)) = record::without_ending(folder).filter(may_be_here) {
            let mut reins = Reins::new(watch::channel(Intent::Stop).1, watch::Sender::new(None));
            self.release(self.adopt(folder, generation, true, &mut reins).await).await;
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
        if crate::trap::number("no-keepers").is_some() {
            return Err(io::Error::other("a test allows no keepers"));
        }
        let _turn = self.hiring.lock().await;
        let name = sys::random_name()?;
        let address = self.address(name.as_ref());
        let listener = UnixListener::bind(&address)?;
        let hired = async {
            let keeper = Link::connect(&address).await?;
            self.nursery.ask(&name, listener.as_fd()).await.map(|()| keeper)
        };
        hired.await.inspect_err(|_| _ = fs::remove_file(&address))
    }
}

/// The keepers whose sockets are in `sockets` and that have a record open, by that record's folder.
fn at_work(sockets: &Path) -> Option<HashMap<PathBuf, Process>> {
    let keeper = |stat: Stat| Some((workplace(stat.process.pid, sockets)?, stat.process));
    Some(tree::census()?.into_iter().filter_map(keeper).collect())
}

/// The folder of the attempt that this process is a part of, going by its ancestors. Both paths are canonical.
pub fn attempt_around(pid: i32, sockets: &Path) -> Option<PathBuf> {
    Stat::lineage(pid).find_map(|stat| workplace(stat.parent, sockets))
}

/// None unless it is a keeper at work, with its socket in `sockets`.
fn workplace(pid: i32, sockets: &Path) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok().filter(|cwd| cwd == sockets)?;
    let mut open =
        fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
    open.find_map(|file| record::folder_of(&file).map(PathBuf::from))
}
