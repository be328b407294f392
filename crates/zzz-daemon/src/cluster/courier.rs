//! The courier: it carries [papers](zzz_store::papers) between this home and a shared ledger.
//!
//! Files are read and written on threads that may block. The ledger is reached as by any route, through the reader and
//! the writer, so that what many jobs send shares a commit.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{OwnedMutexGuard, Semaphore};
use zzz_api::{Fault, FaultKind};
use zzz_core::attachment::Content;
use zzz_core::id::JobId;
use zzz_core::node::{NodeId, Seat};
use zzz_store::durable;
use zzz_store::home::Home;
use zzz_store::ledger::{self, Snapshot};
use zzz_store::papers::{self, Edit, Owner, Papers, Shelf, Sums};
use zzz_supervisor::Address;

use crate::batch::{Change, Delivery};
use crate::error::{Error, Result};
use crate::reader::Reader;
use crate::writer::{RETRY, Request};

/// In a job's directory: the [seat](Seat::since) that its papers were last brought here for.
const SEAT: &str = "seat";
const MOST_TRIPS: usize = 32;

#[derive(Clone)]
pub struct Courier(Arc<Office>);

struct Office {
    home: Home,
    node: NodeId,
    reader: Reader,
    writer: Address<Request>,
    runtime: Handle,
    sums: Sums,
    trips: Semaphore,
    /// One trip at a time for each job.
    turns: Mutex<HashMap<JobId, Weak<tokio::sync::Mutex<()>>>>,
}

/// For a thread that may block.
pub struct Trip {
    office: Arc<Office>,
    /// That the job must still have, for the ledger to take its papers. None while it has yet to be added.
    seat: Option<Seat>,
}

impl Courier {
    pub fn new(home: Home, node: NodeId, reader: Reader, writer: Address<Request>) -> Self {
        let (runtime, trips, (sums, turns)) = (Handle::current(), Semaphore::new(MOST_TRIPS), Default::default());
        Self(Arc::new(Office { home, node, reader, writer, runtime, sums, trips, turns }))
    }

    pub fn trip(&self) -> Trip {
        Trip { office: Arc::clone(&self.0), seat: None }
    }

    /// Readies the directory of a job that is to run here, once for each seat.
    pub async fn bring(&self, job: JobId, seat: Seat) -> ledger::Result<()> {
        if self.trip().seat_of(job) == seat {
            return Ok(());
        }
        self.go(job, move |trip, Office { home, sums, .. }| {
            if trip.seat_of(job) != seat {
                fs::create_dir_all(home.job(job))?;
                if papers::fetch(trip, home, job, sums)? {
                    papers::sync(&home.job(job))?;
                }
                durable::replace(&home.job(job).join(SEAT), format!("{}\n", seat.since).as_bytes(), &home.scratch())?;
            }
            Ok(())
        })
        .await
    }

    pub async fn bring_files(&self, job: JobId, files: Vec<Content>) -> ledger::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // One that the ledger lacks too is reported when it is to be put in place.
        self.go(job, move |trip, office| {
            files.iter().try_for_each(|&it| office.home.fetch_attachment(trip, it).map(drop))
        })
        .await
    }

    /// Has the directory of a job that has run elsewhere show how that stands.
    pub async fn show(&self, id: JobId) -> ledger::Result<()> {
        self.go(id, move |trip, Office { home, sums, .. }| match trip.ask(move |ledger| ledger.job(id))? {
            Some(job) if job.life.was_ever_claimed && (job.seat != trip.seat_of(id) || !home.job(id).exists()) => {
                papers::fetch(trip, home, id, sums).map(drop)
            }
            _ => Ok(()),
        })
        .await
    }

    /// Returns once the papers under these prefixes are in the ledger. False if the job is no longer this node's.
    pub async fn send(&self, job: JobId, prefixes: Vec<String>) -> bool {
        let (prefixes, mut has_complained) = (Arc::new(prefixes), false);
        loop {
            let prefixes = Arc::clone(&prefixes);
            let sent = self.go(job, move |trip, Office { home, sums, .. }| {
                trip.seat = Some(trip.seat_of(job));
                papers::send(trip, job, &home.job(job), &prefixes.iter().map(String::as_str).collect::<Vec<_>>(), sums)
            });
            match sent.await {
                Ok(()) => return true,
                Err(ledger::Error::Conflict(_)) => return false,
                // The writer has said what is wrong with the ledger, once for all jobs.
                Err(_) if self.0.reader.ask(|_| Ok(())).await.is_err() => {}
                Err(error) if !std::mem::replace(&mut has_complained, true) => {
                    crate::complain(format_args!("the files of job {job} have to wait: {error}"));
                }
                Err(_) => {}
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// For a directory that has been put in place for a job that is about to be added, or taken away again.
    pub async fn send_ahead(&self, job: JobId) -> ledger::Result<()> {
        let send =
            move |trip: &mut Trip, office: &Office| papers::send(trip, job, &office.home.job(job), &[""], &office.sums);
        // If it has been added already, this request has been made before.
        self.go(job, send)
            .await
            .or_else(|error| if error == ledger::Error::Conflict(job) { Ok(()) } else { Err(error) })
    }

    /// It keeps the job's turn until it is done, even if nobody waits for it any more.
    async fn go(
        &self,
        job: JobId,
        work: impl FnOnce(&mut Trip, &Office) -> ledger::Result<()> + Send + 'static,
    ) -> ledger::Result<()> {
        let (turn, _room, mut trip) = (self.turn(job).lock_owned().await, self.0.trips.acquire().await, self.trip());
        let done = tokio::task::spawn_blocking(move || {
            let (office, _turn) = (Arc::clone(&trip.office), turn);
            work(&mut trip, &office)
        });
        done.await.unwrap_or_else(|error| Err(ledger::Error::Unavailable(error.to_string())))
    }

    /// Keeps trips away while a job's files are compressed or wiped. One that saw them half-way could take both forms
    /// of a log for surplus, or bring back what the new slate then vouches for.
    pub fn hold_off(&self, job: JobId) -> OwnedMutexGuard<()> {
        self.turn(job).blocking_lock_owned()
    }

    fn turn(&self, job: JobId) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.0.turns.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&job).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(job, Arc::downgrade(&turn));
        turn
    }
}

impl Trip {
    fn seat_of(&self, job: JobId) -> Seat {
        let since = fs::read_to_string(self.office.home.job(job).join(SEAT)).ok().and_then(|it| it.trim().parse().ok());
        Seat { node: self.office.node, since: since.unwrap_or(0) }
    }

    fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Snapshot) -> ledger::Result<T> + Send + 'static,
    ) -> ledger::Result<T> {
        self.wait_for(self.office.reader.ask(|ledger| Ok(read(ledger)?)))
    }

    fn wait_for<T>(&self, answer: impl Future<Output = Result<T>>) -> ledger::Result<T> {
        self.office.runtime.block_on(answer).map_err(|error| match error {
            Error::Ledger(error) => error,
            other => ledger::Error::Unavailable(Fault::from(other).message),
        })
    }
}

impl Shelf for Trip {
    fn list(&mut self, owner: Owner, prefix: &str) -> ledger::Result<Papers> {
        let prefix = prefix.to_owned();
        self.ask(move |ledger| ledger.papers(owner, &prefix))
    }

    fn get(&mut self, owner: Owner, path: &str, numbers: Range<u64>) -> ledger::Result<Vec<Vec<u8>>> {
        let path = path.to_owned();
        self.ask(move |ledger| ledger.blocks(owner, &path, numbers))
    }

    fn edit(&mut self, owner: Owner, edits: Vec<Edit>) -> ledger::Result<()> {
        let change = Change::Deliver(Delivery { owner, seat: self.seat, edits });
        let request = |reply| Request::own(change, reply);
        self.wait_for(async {
            match (self.office.writer.call(request, Duration::MAX).await?, owner) {
                (Err(Error::Refused(fault)), Owner::Job(job)) if fault.kind == FaultKind::Refused => {
                    Err(ledger::Error::Conflict(job).into())
                }
                (answer, _) => answer.map(drop),
            }
        })
    }
}
