//! A writer's first work: finding what the last one left running, and adopting it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use zzz_core::flow::{Number, Plan};
use zzz_core::id::{IdRange, JobId};
use zzz_core::life::Phase;
use zzz_core::name::Name;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_core::words::counted;
use zzz_process::record::{ending, unfinished, was_lost};
use zzz_service::{Run, Services, Unit};
use zzz_store::ledger::{self, Activity, Order};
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
        let mut adoptions = self.adoptions()?;
        let jobs = counted(adoptions.len() as u64, "running job");
        let of_services = self.resume_services()?;
        let services = Some(of_services.len() as u64)
            .filter(|&count| count > 0)
            .map(|count| format!(" and {}", counted(count, "service")));
        adoptions.extend(of_services);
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

    fn adoptions(&mut self) -> ledger::Result<Vec<attempts::Message>> {
        let ledger = self.ledger.read()?;
        let mut adoptions = Vec::new();
        // A ring may have been lost with the last writer.
        (self.has_rung, self.almanac.is_review_due) = (true, true);
        let mut steps: HashMap<_, Vec<_>> = HashMap::new();
        for (job, number) in ledger.active_parts(Activity::WithProcesses, u64::MAX)? {
            steps.entry(job).or_default().push(number);
        }
        for job in ledger.find(&Filter::at(&Stage::WITH_PROCESSES), Order::OldestFirst, u64::MAX)?.iter() {
            let job = ledger.listed_job(job)?;
            let (folder, mut lives) = (self.home.job(job.id), Vec::new());
            let mut steps = steps.remove(&job.id).unwrap_or_default().into_iter().peekable();
            if steps.peek().is_some() {
                let plan = Plan::new(&ledger.definition(job.definition)?);
                for number in steps {
                    lives.extend(
                        ledger.part(job.id, number)?.map(|it| (number, folder.join(plan.folder(number)), it.life)),
                    );
                }
            } else if ledger.part(job.id, 0)?.is_none() {
                if let (Some(_), Phase::Running { start, .. }) = (&job.origin, &job.life.phase)
                    && unfinished(&folder) != Some(start.generation.0)
                {
                    self.almanac.over.insert(job.id);
                }
                lives.push((0, folder, job.life.clone()));
            }
            for (number, folder, life) in lives {
                let Phase::Running { start, intent } = life.phase else { continue };
                let (generation, same_epoch) = (start.generation, start.epoch == *self.clock.epoch());
                let (subject, intent) = (Subject::Job(job.id, number), keeper_intent(intent, &job.life));
                adoptions.push(attempts::Message::Adopt { subject, folder, generation, intent, same_epoch });
            }
        }
        Ok(adoptions)
    }

    /// Reads them back from the ledger, and gives the runs to adopt.
    fn resume_services(&mut self) -> ledger::Result<Vec<attempts::Message>> {
        let (ledger, epoch) = (self.ledger.read()?, self.clock.epoch());
        let units =
            ledger.units()?.into_iter().map(|record| ledger.unit(record)).collect::<ledger::Result<Vec<_>>>()?;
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
