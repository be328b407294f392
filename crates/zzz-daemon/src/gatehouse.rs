//! The gatehouse: it takes [admissions](crate::admission) to the writer, and runs the `adding` hooks that they meet.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use zzz_api::FaultKind;
use zzz_core::attempt::{Exit, Interruption, Outcome};
use zzz_core::bytes::Bytes;
use zzz_core::hook::{Arrival, Hook, MAX_HOOKS, Moment, Via};
use zzz_core::id::JobId;
use zzz_core::life::Event;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_core::words::joined;
use zzz_process::trap;
use zzz_store::durable;
use zzz_store::home::Home;
use zzz_store::ledger::{Order, Receipt, Snapshot};
use zzz_supervisor::Address;

use crate::admission::{Admission, Caller, Candidate, Clearance, DeclaredHook, Petition, Proposal, declarations};
use crate::amendment::{amend, objects};
use crate::attaching::Pins;
use crate::attempts::Message;
use crate::batch::Change;
use crate::clock::Clock;
use crate::cluster::Here;
use crate::errand::{Answer, Errand};
use crate::error::{Error, Result, stopping};
use crate::keeper_words::report;
use crate::reader::Reader;
use crate::view::Viewer;
use crate::writer::{self, RETRY, Request};

/// Runs of hooks at once. The daemon's own jobs get half, so that they leave room for clients.
pub const MOST_ERRANDS: usize = 256;
/// A selection can gain jobs while its hooks run, and those must be seen too.
const MOST_ROUNDS: usize = 8;
const MAX_REASON_BYTES: usize = 1000;

#[derive(Clone)]
pub struct Gatehouse {
    pub home: Home,
    pub here: Here,
    pub clock: Clock,
    pub writer: Address<Request>,
    pub attempts: Address<Message>,
    pub reader: Reader,
    pub errands: Arc<Semaphore>,
    /// Rung after a commit that leaves jobs waiting for their hooks.
    pub bell: Arc<Notify>,
}

struct Case {
    of: Candidate,
    is_amended: bool,
    /// A bit for each hook.
    seen_by: u128,
}

const _: () = assert!(MAX_HOOKS <= u128::BITS as usize);

enum Denial {
    /// Completes "hook …".
    ByHook(String),
    Other(Error),
}

impl<E: Into<Error>> From<E> for Denial {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl Gatehouse {
    pub async fn admit(&self, admission: Admission, token: Option<String>, pins: Option<Pins>) -> Result<Receipt> {
        let (via, uid) = (admission.via, admission.caller.uid);
        let why = match self.try_to_admit(admission, token, pins).await {
            Ok(receipt) => return Ok(receipt),
            Err(Denial::Other(error)) => return Err(error),
            Err(Denial::ByHook(why)) => why,
        };
        let undone = if matches!(via, Via::Edit | Via::Merge | Via::Split) { "changed" } else { "added" };
        let event = Note::new("refused", format!("by {via}, for uid {uid}: hook {}", on_one_line(&why)));
        let decisions = vec![Note::new("refuse", format!("nothing is {undone}"))];
        let _ = self.writer.send(Request::Trace { about: None, event, decisions }).await;
        writer::flush(&self.writer).await;
        Err(FaultKind::Refused.with(format_args!("nothing was {undone}: hook {why}")).into())
    }

    /// Sees to the jobs that the daemon has added by itself, which wait in the ledger for their hooks.
    pub async fn run(self) {
        let (mut tasks, mut underway) = (JoinSet::new(), HashSet::new());
        loop {
            trap::reach("before-vetting");
            let here = self.here.clone();
            for id in self.reader.ask(move |ledger| unvetted(ledger, &here)).await.unwrap_or_default() {
                if underway.len() < MOST_ERRANDS / 2 && underway.insert(id) {
                    tasks.spawn(self.clone().release(id));
                }
            }
            tokio::select! {
                () = self.bell.notified() => {}
                Some(done) = tasks.join_next() => {
                    underway.remove(&done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
                }
            }
        }
    }

    async fn release(self, job: JobId) -> JobId {
        let admission = Admission { of: Proposal::Release(job), via: Via::default(), caller: Caller::daemon() };
        let is_settled = match self.try_to_admit(admission, None, None).await {
            Ok(_) => true,
            Err(Denial::Other(_)) => false,
            Err(Denial::ByHook(why)) => {
                let request = |reply| Request::of_job(job, Event::Refused(on_one_line(&why)), reply);
                matches!(self.writer.call(request, Duration::MAX).await, Ok(Ok(_)))
            }
        };
        if !is_settled {
            tokio::time::sleep(RETRY).await;
        }
        job
    }

    async fn try_to_admit(&self, of: Admission, token: Option<String>, pins: Option<Pins>) -> Result<Receipt, Denial> {
        let (admission, pins, mut clearance) = (Arc::new(of), pins.map(Arc::new), None::<Arc<Clearance>>);
        for _ in 0..MOST_ROUNDS {
            let change = Change::Admit(admission.clone(), clearance.clone());
            let token = token.clone();
            let pins = pins.clone();
            match self.writer.call(|reply| Request::Change { change, token, pins, reply }, Duration::MAX).await? {
                Err(Error::Unvetted(petition)) => {
                    // Boxed, so that a request which meets no hook does not carry all this about.
                    Box::pin(self.hear(*petition, Arc::make_mut(clearance.get_or_insert_default()))).await?;
                }
                answer => return Ok(answer?),
            }
        }
        Err(FaultKind::Refused.with("nothing was changed: the jobs keep changing while their hooks run").into())
    }

    async fn hear(&self, petition: Petition, clearance: &mut Clearance) -> Result<(), Denial> {
        let Petition { hooks, arrival, candidates } = petition;
        if clearance.by != declarations(&hooks) {
            *clearance = Clearance { by: declarations(&hooks), ..Clearance::default() };
        }
        let mut cases: Vec<_> = candidates.into_iter().map(|of| Case { of, is_amended: false, seen_by: 0 }).collect();
        // An amendment may bring a job under a hook that has had its turn.
        let is_due = |case: &Case, turn: usize| case.seen_by & 1 << turn == 0 && case.of.is_for(&hooks[turn].hook);
        while let Some(turn) = (0..hooks.len()).find(|&turn| cases.iter().any(|case| is_due(case, turn))) {
            let mut due: Vec<_> = cases.iter_mut().filter(|case| is_due(case, turn)).collect();
            due.iter_mut().for_each(|case| case.seen_by |= 1 << turn);
            for batch in due.chunks_mut(hooks[turn].hook.batch as usize) {
                self.ask(&hooks[turn], &arrival, batch).await?;
            }
        }
        for Case { of: Candidate { ticket, definition, .. }, is_amended, .. } in cases {
            clearance.passed.insert(ticket.which, (ticket.version, is_amended.then(|| definition.into())));
        }
        Ok(())
    }

    /// One run of one hook.
    async fn ask(&self, of: &DeclaredHook, arrival: &Arrival, cases: &mut [&mut Case]) -> Result<(), Denial> {
        let (hook, viewer) = (&of.hook, Viewer::of_records(self.home.clone(), self.here.clone(), self.clock.now()));
        let shown: Vec<Value> = cases.iter().map(|case| viewer.candidate(&case.of, arrival)).collect();
        let stdin = Bytes(shown.iter().flat_map(|job| format!("{job}\n").into_bytes()).collect());
        let errand = Box::new(Errand {
            folder: self.home.scratch().join(durable::unique_name().map_err(|it| FaultKind::Unavailable.with(it))?),
            definition: hook.run(Moment::Adding, arrival, stdin),
            inheritance: Arc::clone(&of.inheritance),
            lineage: arrival.through(&hook.name),
        });
        let _turn = self.errands.acquire().await;
        let stdout = accepted(hook, self.attempts.call(|reply| Message::Errand(errand, reply), Duration::MAX).await?)?;

        let garbled =
            |why: String| Denial::ByHook(format!("{} printed an amendment that does not hold: {why:.500}", hook.name));
        for ((case, shown), printed) in
            cases.iter_mut().zip(&shown).zip(objects(&stdout, shown.len()).map_err(garbled)?)
        {
            if let Some(amended) = amend(&case.of.definition, shown, printed).map_err(garbled)? {
                (case.of.definition, case.is_amended) = (amended, true);
            }
        }
        Ok(())
    }
}

fn on_one_line(text: &str) -> String {
    joined(text.lines().map(str::trim), " | ")
}

/// Each is left to the node that has added it, while that is up, so that a hook does not see it on every node.
fn unvetted(ledger: &dyn Snapshot, here: &Here) -> Result<Vec<JobId>> {
    let ids: Vec<_> =
        ledger.find(&Filter::at(&[Stage::Unvetted]), Order::OldestFirst, MOST_ERRANDS as u64)?.iter().collect();
    let nodes = if ids.is_empty() { Vec::new() } else { ledger.nodes()? };
    let is_anothers =
        |adder| adder != here.node && nodes.iter().any(|(node, lease)| node.id == adder && lease.is_live());
    Ok(ledger.jobs(&ids)?.into_iter().filter(|job| !is_anothers(job.seat.node)).map(|job| job.id).collect())
}

/// Gives the hook's stdout, unless it has refused or failed.
fn accepted(hook: &Hook, Answer { ending, stdout, stderr, is_whole }: Answer) -> Result<Vec<u8>, Denial> {
    let name = &hook.name;
    let report =
        report(ending).map_err(|why| FaultKind::Unavailable.with(format_args!("cannot run hook {name}: {why}")))?;
    let said = if stderr.trim_ascii().is_empty() { &stdout } else { &stderr }.trim_ascii();
    let lines = said[said.len().saturating_sub(MAX_REASON_BYTES)..].split(|&byte| byte == b'\n');
    let said = joined(lines.map(|line| Bytes::from(line.trim_ascii_end())), "\n");
    Err(Denial::ByHook(match &report.outcome {
        Outcome::Interrupted(Interruption::Shutdown) => return Err(stopping().into()),
        outcome if hook.job.policy.accepts(outcome) && is_whole => return Ok(stdout),
        outcome if hook.job.policy.accepts(outcome) => format!("{name} printed more than could be kept"),
        Outcome::Exited(Exit::Code(_)) if !said.is_empty() => format!("{name} refused: {said}"),
        // Its keeper has written the same on its stderr.
        Outcome::NotRun { .. } => format!("{name} {report}"),
        _ if said.is_empty() => format!("{name} {report}"),
        _ => format!("{name} {report}: {said}"),
    }))
}
