//! A writer's first work: finding what the last one left running, and adopting it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use zzz_core::flow::Number;
use zzz_core::id::{IdRange, JobId};
use zzz_core::name::Name;
use zzz_core::trace::Note;
use zzz_core::words::counted;
use zzz_process::record::{ending, unfinished, was_lost};
use zzz_service::{Run, Services, Unit};
use zzz_store::ledger;
use zzz_store::running::{self, Command};
use zzz_supervisor::Ready;

use super::{Request, Writer};
use crate::attempts::{self, Subject};
use crate::caretaker::Chore;
use crate::keeper_words::{keeper_intent, service_intent};

/// For the adopted keepers to say how things stand.
const KEEPER_PATIENCE: Duration = Duration::from_secs(2);

impl Writer {
    /// The writer before this one, in this daemon or the last, may have committed anything and acted on none of it.
    pub(super) async fn take_over(&mut self, ready: Ready) -> ledger::Result<()> {
        // Those attempts are about to be adopted, and will report again.
        let mut requests: Vec<_> = self.inbox.drain().filter(|it| !it.is_report()).collect();
        // A ring may have been lost with the last writer.
        (self.has_rung, self.almanac.is_review_due) = (true, true);
        let mut adoptions = self.adoptions(true)?;
        let jobs = counted(adoptions.len() as u64, "running job");
        let of_services = self.resume_services()?;
        let services = Some(of_services.len() as u64)
            .filter(|&count| count > 0)
            .map(|count| format!(" and {}", counted(count, "service")));
        adoptions.extend(of_services.into_iter().chain(self.eviction()));
        let event = match std::mem::take(&mut self.is_first_run) {
            true => Note::new("daemon-started", format!("the daemon started as process {}", std::process::id())),
            false => Note::new("writer-restarted", "the daemon's writer started again"),
        };
        let adopt = Note::new("adopt", format!("take over {jobs}{}", services.unwrap_or_default()));
        requests.push(Request::Trace { about: None, event, decisions: vec![adopt] });
        let mut over: HashSet<_> = adoptions.iter().filter_map(ended_meanwhile).collect();
        // First, so that nothing is steered before it has been adopted.
        for adoption in adoptions {
            let _ = self.attempts.send(adoption).await;
        }
        if self.ledger.read()?.next_part()?.is_some() {
            requests.extend(self.holds().await);
        }
        self.sweeper.start_over();
        self.objects.start_over();
        let _ = self.commits.send(Arc::new([IdRange::ALL].into_iter().collect()));
        let _ = self.caretaker.try_send(Chore::Purge(None));
        self.handle(requests).await;
        let deadline = tokio::time::Instant::now() + KEEPER_PATIENCE;
        while !over.is_empty()
            && let Ok(Some(first)) = tokio::time::timeout_at(deadline, self.inbox.receive()).await
        {
            let requests: Vec<_> = std::iter::once(first).chain(self.inbox.drain()).collect();
            for request in &requests {
                if let &Request::Report { job, part, .. } = request {
                    over.remove(&(job, part));
                }
            }
            self.handle(requests).await;
        }
        // Only now, so that no client is told of a job or a service as the last daemon left it.
        ready.notify();
        Ok(())
    }

    /// A node that has been removed has lost its services from the ledger, but not their processes.
    fn eviction(&self) -> Option<attempts::Message> {
        let services = self.services.borrow();
        let known: HashSet<_> = services.units().flat_map(|unit| unit.record.lives.keys()).collect();
        let forgotten = self.almanac.here.is_shared().then(|| self.home.service_folders())?;
        let folders = forgotten.filter(|name| !known.contains(name)).map(|name| self.home.service(&name));
        Some(attempts::Message::Evict(folders.collect()))
    }

    /// These must be known before any group is found to be past its timeout.
    async fn holds(&mut self) -> Vec<Request> {
        let live = self.attempts.call(attempts::Message::CatchUp, Duration::MAX).await.unwrap_or_default();
        let (deadline, mut holds) = (tokio::time::Instant::now() + KEEPER_PATIENCE, Vec::new());
        for (subject, handle) in live {
            let Subject::Job(job, 1..) = subject else { continue };
            let _ = tokio::time::timeout_at(deadline, handle.clone().known()).await;
            holds.extend(handle.status().and_then(|status| status.held_for()).map(|ago| Request::Held(job, ago)));
        }
        holds
    }

    /// Brings the attempts into line with what others have committed, or this writer without knowing it.
    pub(super) async fn catch_up(&mut self) -> ledger::Result<()> {
        if !self.peers.is_roused && !self.peers.is_in_doubt {
            return Ok(());
        }
        let mut adoptions = self.adoptions(false)?;
        if self.peers.is_in_doubt {
            adoptions.extend(self.resume_services()?);
        }
        self.objects.underway.clear();
        for adoption in adoptions {
            let _ = self.attempts.send(adoption).await;
        }
        Ok(())
    }

    /// `are_unheard` if no attempt is being followed yet.
    fn adoptions(&mut self, are_unheard: bool) -> ledger::Result<Vec<attempts::Message>> {
        let (commands, mut adoptions) = (running::commands(&*self.ledger.read()?, self.almanac.here.node)?, Vec::new());
        for Command { job, number, folder, start, intent, whole, has_origin } in commands {
            let (generation, same_epoch) = (start.generation, start.epoch == *self.clock.epoch());
            let (subject, intent) = (Subject::Job(job, number), keeper_intent(intent, &whole));
            let folder = self.home.job(job).iter().chain(&folder).collect::<PathBuf>();
            if are_unheard && has_origin && number == 0 && unfinished(&folder) != Some(generation.0) {
                self.almanac.over.insert(job);
            }
            adoptions.push(attempts::Message::Adopt { subject, folder, generation, intent, same_epoch });
        }
        adoptions.retain(|_| !self.peers.must_disown);
        Ok(adoptions)
    }

    /// Reads them back from the ledger, and gives the runs to adopt.
    fn resume_services(&mut self) -> ledger::Result<Vec<attempts::Message>> {
        let (ledger, epoch) = (self.ledger.read()?, self.clock.epoch());
        let units = ledger
            .units(self.almanac.here.node)?
            .into_iter()
            .map(|record| ledger.unit(record))
            .collect::<ledger::Result<Vec<_>>>()?;
        let is_lost = |Unit { record, .. }: &&Unit| {
            let was_lost =
                |(name, run): (_, &Run)| was_lost(&self.home.service(name), run.generation.0, run.epoch == *epoch);
            record.is_from_before(epoch) || record.runs().next().is_some() && record.runs().all(was_lost)
        };
        self.lost = Some(units.iter().filter(is_lost).map(|unit| unit.record.name.clone()).collect());
        let adopt = |(name, run): (&Name, &Run)| attempts::Message::Adopt {
            subject: Subject::Service(name.clone()),
            folder: self.home.service(name),
            generation: run.generation,
            intent: service_intent(run.intent),
            same_epoch: run.epoch == *epoch,
        };
        let adoptions = units.iter().flat_map(|unit| unit.record.runs()).map(adopt).collect();
        self.services.send_modify(|services| *services = Arc::new(Services::new(units, services.halting())));
        Ok(adoptions)
    }
}

/// The job and the part, if their ending is on record already.
fn ended_meanwhile(adoption: &attempts::Message) -> Option<(JobId, Number)> {
    let attempts::Message::Adopt { subject: Subject::Job(job, part), folder, generation, .. } = adoption else {
        return None;
    };
    ending(folder, generation.0).map(|_| (*job, *part))
}
