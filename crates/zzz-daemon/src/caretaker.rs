//! The caretaker: slow work on the directories of jobs and services, on a thread where it holds nothing else up.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use zzz_core::id::{Ids, JobId};
use zzz_core::node::NodeId;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_process::record::unfinished;
use zzz_process::trap;
use zzz_store::home::Home;
use zzz_store::ledger::{History, Ledger, Order, Snapshot};
use zzz_store::{delete, durable};
use zzz_supervisor::{Address, Mailbox, Reply};

use crate::attaching::Vault;
use crate::batch::CHUNK;
use crate::cluster::Courier;
use crate::compression::Compression;
use crate::litter::Litter;
use crate::underway::Underway;
use crate::writer::Request;

/// Longer than Linux leaves written data unsynced.
const UNSYNCED_FOR: Duration = Duration::from_secs(120);

pub enum Chore {
    /// Delete the directories of removed jobs. Answered once they are out of `jobs/`.
    Purge(Option<Reply<()>>),
    /// Furnish these jobs' directories again from the ledger.
    Rewrite(Ids, Reply<()>),
    /// The logs of the jobs that ended up to then. It is done a little at a time, between the other chores.
    Compress(Time),
}

pub struct Caretaker {
    pub inbox: Mailbox<Chore>,
    pub ledger: Box<dyn Ledger>,
    pub home: Home,
    pub vault: Vault,
    pub courier: Option<Courier>,
    pub litter: Litter,
    pub writer: Address<Request>,
    /// A power cut may have torn the main files of the latest jobs.
    pub must_mend: bool,
    pub compression: Compression,
}

impl Caretaker {
    pub fn run(&mut self) {
        // Whatever fails here is still to do at the next purge or start.
        let complain = |error| crate::complain(format_args!("cannot tidy the job directories: {error}"));
        self.vault.loosen_all();
        self.perform(Chore::Purge(None)).unwrap_or_else(complain);
        if self.must_mend {
            self.mend().unwrap_or_else(complain);
            self.must_mend = false;
        }
        while let Some(chore) = self.inbox.blocking_receive() {
            self.perform(chore).unwrap_or_else(complain);
            while self.compression.until.is_some() {
                self.compress_some().unwrap_or_else(complain);
                for chore in self.inbox.drain().collect::<Vec<_>>() {
                    self.perform(chore).unwrap_or_else(complain);
                }
            }
        }
    }

    fn compress_some(&mut self) -> anyhow::Result<()> {
        let ledger = self.ledger.read().inspect_err(|_| self.compression.until = None)?;
        let jobs = self.compression.next(&*ledger)?;
        drop(ledger);
        self.compression.compress(&self.home, self.courier.as_ref(), &jobs);
        Ok(())
    }

    fn perform(&mut self, chore: Chore) -> anyhow::Result<()> {
        match chore {
            Chore::Purge(reply) => {
                let ids = self.ledger.read()?.purges(u64::MAX)?;
                // One that will not move stays on the list, and holds up no other.
                let complain =
                    |id, error| crate::complain(format_args!("cannot remove the directory of job {id}: {error}"));
                let ids: Ids = ids
                    .iter()
                    .filter(|&id| self.home.condemn(id).map_err(|error| complain(id, error)).is_ok())
                    .collect();
                if !ids.is_empty() {
                    trap::reach("mid-purge");
                    let _ = self.writer.blocking_send(Request::Purged(ids));
                }
                self.litter.condemn(&self.home, &self.vault, &mut *self.ledger)?;
                if let Some(reply) = reply {
                    reply.send(());
                }
                self.vault.collect(&mut *self.ledger)?;
                Ok(delete::empty(&self.home.purge())?)
            }
            Chore::Compress(until) => {
                self.compression.until = Some(until);
                Ok(())
            }
            Chore::Rewrite(ids, reply) => {
                self.rewrite(ids.iter()).map(|()| reply.send(()))?;
                Ok(delete::empty(&self.home.purge())?)
            }
        }
    }

    fn mend(&mut self) -> anyhow::Result<()> {
        let ids = recently_started(&*self.ledger.read()?)?;
        self.rewrite(ids.into_iter())
    }

    fn rewrite(&mut self, ids: impl Iterator<Item = JobId>) -> anyhow::Result<()> {
        let mut result = Ok(());
        for id in ids.filter(|&id| self.home.job(id).exists()) {
            let _turn = self.courier.as_ref().map(|courier| courier.hold_off(id));
            let ledger = self.ledger.read()?;
            if let Some(job) = ledger.job(id)? {
                let (shared, inheritance) = (ledger.definition(job.definition)?, ledger.inheritance(job.surroundings)?);
                let underway = Underway::new(&*ledger, &job, &shared, inheritance.into())?;
                drop(ledger);
                result = underway.furnish(&self.home).and(result);
            }
        }
        Ok(result?)
    }
}

/// Those of services that have not been declared for `kept_for`. Call it before anything can start in one.
pub fn condemn_old_logs(home: &Home, ledger: &mut dyn Ledger, node: NodeId, kept_for: Duration) -> anyhow::Result<()> {
    let folders: Vec<_> = home.service_folders().collect();
    let units = if folders.is_empty() { Vec::new() } else { ledger.read()?.units(node)? };
    let known: HashSet<_> = units.iter().flat_map(|unit| unit.lives.keys()).collect();
    for folder in folders.iter().filter(|name| !known.contains(name)).map(|name| home.service(name)) {
        let touched = fs::read_dir(&folder)?.flatten().filter_map(|file| file.metadata().ok()?.modified().ok()).max();
        if touched.and_then(|at| at.elapsed().ok()).is_some_and(|age| age > kept_for) && unfinished(&folder).is_none() {
            fs::rename(folder, home.purge().join(durable::unique_name()?))?;
        }
    }
    Ok(())
}

/// Those that run or wait to run again, and those that ended shortly before the last that did.
fn recently_started(ledger: &dyn Snapshot) -> anyhow::Result<Vec<JobId>> {
    let active = Filter::at(&[Stage::Running, Stage::Frozen, Stage::Yielded, Stage::Delayed]);
    let mut ids: Vec<_> = ledger.find(&active, Order::OldestFirst, u64::MAX)?.iter().collect();
    for history in [History::Added, History::Scheduled] {
        let (mut newest, mut from, mut found) = (None, None, CHUNK as usize);
        while found == CHUNK as usize {
            let page = ledger.ended(history, Order::NewestFirst, from, CHUNK)?;
            found = page.iter().take_while(|&&(at, _)| newest.get_or_insert(at).since(at) < UNSYNCED_FOR).count();
            ids.extend(page[..found].iter().map(|&(_, id)| id));
            from = page.last().copied();
        }
    }
    Ok(ids)
}
