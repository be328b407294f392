//! A keeper looks after one attempt at a time, daemon or no daemon.
//!
//! It is a child subreaper, so no descendant can leave its tree, and it leads the session that the tree runs in. It
//! knows nothing of retries or of what comes next. It has one thread, and waits in one `poll`.

mod attempt;
mod copy;
mod door;
mod link;
mod meter;
mod probe;
mod sharing;
mod spawn;
mod vigil;

use std::ffi::{CStr, OsStr};
use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::Mode;

use crate::identity::Process;
use crate::notify;
use crate::output::Writer;
use crate::protocol::{Ending, FromKeeper, Order, Outcome, Oversight, Program, ToKeeper};
use crate::record::{Claim, Fact, Record};
use crate::sys::Signals;
use crate::trap;
use attempt::Files;
use link::Link;

pub const NAME: &CStr = c"zzz-keeper";
/// How long an ending may go unconfirmed before the keeper makes it durable itself.
const PATIENCE: Duration = Duration::from_secs(1);

struct Keeper {
    link: Link,
    signals: Signals,
    claim: Claim,
    notifications: notify::Listener,
}

/// Takes orders until the daemon that asked for this keeper has no more.
pub fn serve(listener: UnixListener, socket: String, world: String, signals: Signals) -> io::Result<()> {
    let claim = Claim { attempt: 0, keeper: take_office()?, world, socket };
    let link = Link::accept(listener, claim.keeper)?;
    let mut keeper = Keeper { link, signals, claim, notifications: notify::Listener::new()? };
    let mut next = None;
    while let Some(order) = next.map_or_else(|| keeper.next_order(), |order| Ok(Some(order)))? {
        next = keeper.keep(*order)?;
    }
    Ok(())
}

/// Runs one program for the process medium. It writes no file, and stops the tree if it loses the connection.
pub fn serve_tied(owner: UnixStream, signals: Signals) -> io::Result<()> {
    let mut link = Link::tied(owner, take_office()?)?;
    while link.is_connected() {
        if let Some(ToKeeper::Tied(order)) = link.next_message() {
            let (program, rules) = *order;
            let program = Program { umask: rustix::process::umask(Mode::empty()).as_raw_mode(), ..program };
            let ending = attempt::run(&mut link, &signals, program, rules, Oversight::default(), None)?;
            // It then stays until the owner hangs up, so that no write of the owner's fails before it has read this.
            link.announce(FromKeeper::Ended(ending));
        } else {
            link.wait([], None)?;
        }
    }
    Ok(())
}

fn take_office() -> io::Result<Process> {
    rustix::thread::set_name(NAME)?;
    let pid = rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(pid))?;
    Process::of(pid.as_raw_pid())
}

impl Keeper {
    fn next_order(&mut self) -> io::Result<Option<Box<Order>>> {
        loop {
            match self.link.next_message() {
                Some(ToKeeper::Order(order)) => return Ok(Some(order)),
                Some(_) => {}
                None if !self.link.is_connected() => return Ok(None),
                None => {
                    let [signalled] = self.link.wait([Some(self.signals.as_fd())], None)?;
                    if signalled && self.signals.take(libc::SIGTERM) {
                        return Ok(None);
                    }
                }
            }
        }
    }

    /// Gives the next order, if that is what released it from this one.
    fn keep(&mut self, order: Order) -> io::Result<Option<Box<Order>>> {
        self.link.forget_news();
        trap::reach("before-claim");
        let mut record = match self.claim(&order) {
            Ok(record) => record,
            Err(error) => {
                self.link.announce(FromKeeper::Ended(cannot_write(&order, &error)));
                return Ok(None);
            }
        };
        let writer = if order.oversight.service.is_some() { Writer::rolling } else { Writer::new };
        let mut log = writer(&order.folder, order.attempt, order.max_output);
        let (depth, is_shared) = (order.depth, order.sharing.is_some());
        let described = order.description.iter().try_for_each(|(name, text)| fs::write(order.folder.join(name), text));
        let ending = match described.and_then(|()| sharing::prepare(&order)) {
            Err(error) => cannot_write(&order, &error),
            // A later daemon may have seen the job through and purged its record while this keeper was held up.
            Ok(()) if self.link.has_lost_daemon() => Outcome::Void("the daemon went away first".into()).into(),
            Ok(()) => {
                drop(order.description);
                let files = Files { record: &mut record, log: &mut log, notifications: &mut self.notifications };
                attempt::run(&mut self.link, &self.signals, order.program, order.rules, order.oversight, Some(files))?
            }
        };
        trap::reach("before-end-record");
        if is_shared {
            let _ = sharing::publish(&order.folder, &log);
        }
        self.hand_over(ending, &mut record, &log, depth)
    }

    fn claim(&self, order: &Order) -> io::Result<Record> {
        let mut record = Record::create(&order.folder, order.generation)?;
        match record.claim(Claim { attempt: order.attempt, ..self.claim.clone() })? {
            true => Ok(record),
            false => Err(io::Error::other("its run record already tells of this start, or a later one")),
        }
    }

    /// Returns once the ending is safe: committed by a daemon, or synced here.
    fn hand_over(
        &mut self,
        mut ending: Ending,
        record: &mut Record,
        log: &Writer,
        depth: Option<usize>,
    ) -> io::Result<Option<Box<Order>>> {
        // The log first, so that an ending is never found without it.
        if depth.is_some() && log.sync().is_err() {
            // Any of it may be gone, and a second sync would not tell.
            ending.output_lost = log.given();
        }
        let could_be_read = record.is_linked();
        let mut recorded = record.append(Fact::Ended(ending.clone())).is_ok();
        let _ = depth.map(|depth| record.sync(depth));
        self.link.announce(FromKeeper::Ended(ending.clone()));
        let mut sync_at = Some(Instant::now() + PATIENCE);
        loop {
            while let Some(message) = self.link.next_message() {
                match message {
                    ToKeeper::Order(next) => return Ok(Some(next)),
                    ToKeeper::Release => return Ok(None),
                    ToKeeper::Want(_) | ToKeeper::Tied(_) | ToKeeper::Stored(_) => {}
                }
            }
            let alone = !self.link.is_connected();
            if sync_at.is_some_and(|at| at <= Instant::now() || alone && recorded) {
                // A later daemon may have read the ending and purged the job, whose folder must not come back.
                let is_purged = could_be_read && record.is_homeless();
                recorded = recorded && (is_purged || record.restore().is_ok_and(|was_lost| !was_lost))
                    || record.append(Fact::Ended(ending.clone())).is_ok();
                // Nothing is to be done about a failed sync; the next daemon still reads what is in memory.
                let _ = log.sync();
                let _ = record.sync(depth.unwrap_or(0));
                sync_at = (!recorded).then(|| Instant::now() + PATIENCE);
            }
            // On a full disk this keeper's memory is the only record, so it stays.
            if alone && recorded {
                return Ok(None);
            }
            self.link.wait([], sync_at.map(|at| at.saturating_duration_since(Instant::now())))?;
        }
    }
}

/// A fault of this one folder fails the attempt. Any other would hold back every job, and is none of this one's.
fn cannot_write(order: &Order, error: &io::Error) -> Ending {
    use io::ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, PermissionDenied};
    let reason = format!("cannot write in {}: {error}", order.folder.display());
    match error.kind() {
        AlreadyExists | IsADirectory | NotADirectory | PermissionDenied if order.folder.exists() => {
            Outcome::NotRun { code: spawn::CANNOT_RUN, reason }.into()
        }
        _ => Outcome::Void(reason).into(),
    }
}

/// An order has its paths as bytes.
fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
