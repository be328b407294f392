//! The `incoming/` folder: a job file that is renamed into it is submitted, once.
//!
//! A file is first moved to `taken/` under a token, which goes into the commit. After a crash it is submitted again
//! under the same token, and the ledger knows whether that is the second time.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::runtime::Handle;
use zzz_api::request::Submission;
use zzz_api::{Fault, FaultKind};
use zzz_core::bytes::Bytes;
use zzz_core::hook::Via;
use zzz_core::trace::Note;
use zzz_process::trap;
use zzz_store::durable;
use zzz_store::home::Home;
use zzz_supervisor::{Address, Ready};

use crate::admission::{Admission, Caller, Proposal};
use crate::attaching::Vault;
use crate::gatehouse::Gatehouse;
use crate::submission;
use crate::writer::{RETRY, Request};

/// Leaves room in a file name for the token, or for `.error`.
const MAX_NAME: usize = 200;
/// Without one of these, or its ledger, the daemon could be neither found nor trusted.
const VITAL: [&str; 2] = ["lock", "socket"];

const ARRIVALS: WatchFlags = WatchFlags::MOVED_TO.union(WatchFlags::CLOSE_WRITE);

#[derive(Clone)]
pub struct Incoming {
    pub home: Home,
    pub vault: Vault,
    pub writer: Address<Request>,
    pub gatehouse: Gatehouse,
    pub runtime: Handle,
}

impl Incoming {
    fn watch(home: &Home) -> io::Result<OwnedFd> {
        let events = inotify::init(CreateFlags::CLOEXEC)?;
        inotify::add_watch(&events, home.incoming(), ARRIVALS)?;
        inotify::add_watch(
            &events,
            home.root(),
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF,
        )?;
        Ok(events)
    }

    /// Returns when the home has been taken away.
    pub fn run(self, ready: Ready) {
        // Before the daemon answers anyone, so that nothing that happens afterwards is missed.
        let events = Self::watch(&self.home);
        ready.notify();
        names(&self.home.taken()).iter().for_each(|name| self.submit(name));
        self.take_all();
        let Err(error) = events.and_then(|events| self.follow(events)) else { return };
        crate::complain(format_args!("cannot watch incoming/ ({error}), so looking into it every second"));
        while self.has_home() {
            sleep(RETRY);
            self.take_all();
        }
    }

    fn has_home(&self) -> bool {
        (self.home.has_ledger() || self.home.is_node()) && VITAL.iter().all(|name| self.home.root().join(name).exists())
    }

    fn follow(&self, watches: OwnedFd) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&watches, &mut buffer);
        while self.has_home() {
            let event = events.next()?;
            match event.file_name() {
                _ if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => self.take_all(),
                // Someone has put a new folder in the place of the one that was watched.
                Some(name) if name == c"incoming" && event.events().contains(ReadFlags::ISDIR) => {
                    let _ = inotify::add_watch(&watches, self.home.incoming(), ARRIVALS);
                    self.take_all();
                }
                Some(name) if event.events().intersects(ReadFlags::MOVED_TO | ReadFlags::CLOSE_WRITE) => {
                    self.take(OsStr::from_bytes(name.to_bytes()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take_all(&self) {
        names(&self.home.incoming()).iter().for_each(|name| self.take(name));
    }

    fn take(&self, name: &OsStr) {
        // The names under which editors and careful writers keep a file until it is whole.
        let bytes = name.as_bytes();
        if bytes.starts_with(b".") || bytes.ends_with(b"~") || bytes.ends_with(b".tmp") {
            return;
        }
        let from = self.home.incoming().join(name);
        while from.symlink_metadata().is_ok() {
            let mut taken = OsString::from(durable::unique_name().unwrap_or_default() + "-");
            taken.push(OsStr::from_bytes(&bytes[..bytes.len().min(MAX_NAME)]));
            let to = self.home.taken().join(&taken);
            match durable::rename(&from, &to).map_err(|error| error.kind()) {
                Err(io::ErrorKind::CrossesDevices) => {
                    return crate::complain(format_args!(
                        "cannot take {name:?}: incoming/ is not on the home's own mount"
                    ));
                }
                moved if moved.is_ok() || to.symlink_metadata().is_ok() => return self.submit(&taken),
                _ => sleep(RETRY),
            }
        }
    }

    fn submit(&self, taken: &OsStr) {
        let path = self.home.taken().join(taken);
        let mut parts = taken.as_bytes().splitn(2, |&byte| byte == b'-');
        let (Some(token), Some(name)) = (parts.next(), parts.next()) else { return };
        let token = format!("incoming-{}", Bytes::from(token));
        loop {
            let settled = match self.commit(&path, &Bytes::from(name).to_string(), &token) {
                Ok(()) => {
                    trap::reach("incoming-committed");
                    fs::remove_file(&path).is_ok()
                }
                Err(fault) if fault.kind.blames_request() => self.reject(&path, name.into(), &fault).is_ok(),
                Err(_) => false,
            };
            if settled || path.symlink_metadata().is_err() {
                return;
            }
            sleep(RETRY);
        }
    }

    fn commit(&self, path: &Path, name: &str, token: &str) -> Result<(), Fault> {
        let (source, uid) = read(path).map_err(|error| {
            let kind = if zzz_process::sys::is_shortage(&error) { FaultKind::Unavailable } else { FaultKind::Invalid };
            kind.with(format_args!("{name}: {error}"))
        })?;
        let (size, mut pins) = (source.len(), self.vault.pins());
        let addition = submission::check(
            Submission { source: Some(Bytes(source)), ..Submission::default() },
            name,
            size,
            &mut pins,
        )?;
        if addition.jobs.is_empty() {
            return Err(FaultKind::Invalid.with(format_args!("{name}: there is no job in it")));
        }
        let admission =
            Admission { of: Proposal::Add(addition), via: Via::Incoming, caller: Caller { uid, pid: None } };
        self.runtime.block_on(self.gatehouse.admit(admission, Some(token.into()), Some(pins)))?;
        Ok(())
    }

    fn reject(&self, path: &Path, name: Bytes, fault: &Fault) -> io::Result<()> {
        let place = |suffix: String| self.home.rejected().join(Bytes([&name, suffix.as_bytes()].concat()).as_path());
        let suffixes = std::iter::once(String::new()).chain((2_u64..).map(|number| format!(".{number}")));
        let suffix =
            suffixes.into_iter().find(|suffix| place(suffix.clone()).symlink_metadata().is_err()).unwrap_or_default();
        durable::replace(&place(format!("{suffix}.error")), format!("{fault}\n").as_bytes(), &self.home.scratch())?;
        durable::rename(path, &place(suffix.clone()))?;
        let first_problem = fault.message.lines().next().unwrap_or_default();
        let event = Note::new("incoming", format!("{name} was refused: {first_problem}"));
        let decisions = vec![Note::new("reject", format!("move it to rejected/{name}{suffix}"))];
        let _ = self.writer.blocking_send(Request::Trace { about: None, event, decisions });
        Ok(())
    }
}

fn names(folder: &Path) -> Vec<OsString> {
    let mut names: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    names.sort_unstable();
    names
}

/// With its owner.
fn read(path: &Path) -> io::Result<(Vec<u8>, u32)> {
    let file = path.symlink_metadata()?;
    if !file.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut source = Vec::new();
    File::open(path)?.take(zzz_sexp::MAX_BYTES as u64 + 1).read_to_end(&mut source)?;
    Ok((source, file.uid()))
}
