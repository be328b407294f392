//! Nodes that start no processes. Each makes the transaction that a daemon's writer does: it ends the attempts that it
//! began in its last, and fills its slots again, with the trace, the summaries and the word to the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use jiff::civil::Date;
use zzz_core::attempt::{Exit, Outcome, Report};
use zzz_core::definition::Definition;
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Epoch, Event};
use zzz_core::node::NodeId;
use zzz_core::queue::Queue;
use zzz_core::state::State;
use zzz_core::summary::{Key, Summary};
use zzz_core::time::Now;
use zzz_core::trace::{Entry, Note};
use zzz_store::ledger::{Activity, Ledger, Transaction, Version};
use zzz_store::postgres::{Address, Postgres};

use crate::report::seconds;

pub struct Simulation(Vec<Node>);

struct Node {
    id: NodeId,
    slots: u64,
    ledger: Postgres,
    _listener: Box<dyn Ledger>,
    running: Vec<JobId>,
}

impl Simulation {
    pub fn new(url: &str, nodes: usize, slots: u64) -> Result<Self> {
        let address = Address::new(url, |_| None)?;
        let node = |number| {
            let ledger = Postgres::open(&address, std::time::Duration::from_secs(15))?;
            let mut listener = ledger.reader()?;
            listener.listen(Arc::new(|_| {}))?;
            let mut node = Node { id: NodeId(number), slots, ledger, _listener: listener, running: Vec::new() };
            // So that its statements are prepared.
            node.round().and_then(|_| node.round()).map(|_| node)
        };
        (1..=nodes as i64).map(node).collect::<Result<_>>().map(Self)
    }

    /// Jobs a second, with every node at work until at least so many have ended.
    pub fn rate(&mut self, jobs: u64) -> Result<f64> {
        let ended = AtomicU64::new(0);
        let work = |node: &mut Node| -> Result<()> {
            while ended.load(Ordering::Relaxed) < jobs {
                ended.fetch_add(node.round()?, Ordering::Relaxed);
            }
            Ok(())
        };
        let took = seconds(|| {
            std::thread::scope(|scope| {
                let threads: Vec<_> = self.0.iter_mut().map(|node| scope.spawn(|| work(node))).collect();
                threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
            })
        })?;
        Ok(ended.into_inner() as f64 / took)
    }
}

impl Node {
    /// Says how many jobs have ended.
    fn round(&mut self) -> Result<u64> {
        let (mut ledger, ended) = (self.ledger.write()?, std::mem::take(&mut self.running));
        ledger.read_ahead(&ended)?;
        for &id in &ended {
            let job = ledger.listed_job(id)?;
            let report = Report::of(Now::default().wall, Outcome::Exited(Exit::Code(0)));
            let event = Event::AttemptEnded(job.life.generation, report);
            let job = step(&mut *ledger, job, self.id, &event)?;
            let mut summary = Summary::default();
            summary.note_end(State::Succeeded);
            Key::all_of(&job, Date::ZERO).try_for_each(|key| ledger.summarise(key, &summary))?;
            ensure!(job.life.stage().state() == State::Succeeded && ledger.dependants(id)?.is_empty());
        }
        // What every batch asks, whether or not there is anything of the kind.
        ledger.node(self.id)?;
        (0..2).try_for_each(|_| ledger.next_part().map(drop))?;
        (0..3).try_for_each(|_| ledger.next_schedule().map(drop))?;
        ledger.count_parts(self.id, Activity::WithProcesses)?;
        ledger.active_parts(self.id, Activity::Ready, 1)?;
        for job in ledger.claim(&Queue::default_name(), self.id, self.slots, &mut |_, _| Ok(true))? {
            self.running.push(step(&mut *ledger, job, self.id, &Event::Claimed(Epoch::default()))?.id);
        }
        ensure!(self.running.len() as u64 == self.slots, "the jobs have run out");
        ledger.announce(&format!("{:?}", self.running))?;
        ledger.commit()?;
        Ok(ended.len() as u64)
    }
}

fn step(ledger: &mut dyn Transaction, mut job: Job, node: NodeId, event: &Event) -> Result<Job> {
    let (was, now) = (Version::of(&job), Now::default());
    job.seat.node = node;
    let decisions = job.life.step(&Definition::default(), event, now).into_iter().map(Note::from).collect();
    ledger.record(&Entry { jobs: Some(job.id.into()), ..Entry::new(now.wall, event.into(), decisions) })?;
    ledger.update(&job, was)?;
    Ok(job)
}
