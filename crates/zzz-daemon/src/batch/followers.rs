//! The jobs that the daemon adds by itself: handlers, mail, and the runs of schedules and hooks.

use std::collections::BTreeSet;

use zzz_core::definition::{Definition, Handler, MailWhen};
use zzz_core::hook::{Arrival, Moment, Via};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Decision, End, Life, Wait};
use zzz_core::name::Name;
use zzz_core::node::Seat;
use zzz_core::object::Hash;
use zzz_core::queue::Queue;
use zzz_core::routine::{MailMe, Routine};
use zzz_core::schedule::{Origin, Role};
use zzz_core::state::State;
use zzz_core::trace::{Entry, Note};
use zzz_store::ledger;

use super::Batch;
use crate::admission::Caller;
use crate::{login, mail};

pub struct Follower {
    pub definition: Definition,
    /// None is a clean login.
    pub surroundings: Option<Hash>,
    pub cause: Option<(JobId, State)>,
    pub origin: Option<Origin>,
    /// The service whose failure it tells of.
    pub service: Option<Name>,
    pub arrival: Arrival,
}

impl Follower {
    /// For a job that follows from a declaration, and from no other job.
    pub fn of_declaration(definition: Definition, surroundings: Option<Hash>, via: Via) -> Self {
        let arrival = Arrival { via, uid: Caller::daemon().uid, ..Arrival::default() };
        Self { definition, surroundings, cause: None, origin: None, service: None, arrival }
    }

    fn of_job(cause: &Job, definition: Definition, via: Via) -> Self {
        Self {
            definition,
            surroundings: Some(cause.surroundings),
            cause: Some((cause.id, cause.life.stage().state())),
            origin: cause.schedule().cloned().map(|origin| Origin { role: Role::Follower, ..origin }),
            service: None,
            arrival: Arrival { via, ..cause.arrival.clone() },
        }
    }
}

impl Batch<'_> {
    /// In the commit that ends its cause, which is what makes it run once.
    pub(super) fn add_handler(
        &mut self,
        cause: &Job,
        definition: &Definition,
        handler: Handler,
        step: Option<(&str, End)>,
    ) -> ledger::Result<()> {
        let Some(job) = definition.handler(handler) else { return Ok(()) };
        let job = job.following(definition).about(&|| cause.subject(definition));
        let (mut follower, mut about) = (Follower::of_job(cause, job, Via::Handler), cause.id.to_string());
        if let Some((path, end)) = step {
            (follower.cause, about) = (Some((cause.id, end.stage().state())), format!("{about}/{path}"));
        }
        self.add_follower(follower, &format!("{handler} of job {about}")).map(drop)
    }

    /// After a success, if a `mail-me` has told of an earlier failure. `shared` is as below.
    pub(super) fn add_recovery(&mut self, job: &Job, shared: &Definition) -> ledger::Result<()> {
        let own = shared.handlers.iter().flat_map(Definition::tree).filter_map(|handler| match handler.routine() {
            Some(Routine::MailMe(MailMe { about, .. })) => Some(about.clone()),
            _ => None,
        });
        let is_run = job.schedule().is_some_and(|origin| origin.role == Role::Run);
        let subjects = own.chain(is_run.then_some(None)).map(|about| about.unwrap_or_else(|| job.subject(shared)));
        // Its own notice of success tells of the recovery too.
        let is_told =
            shared.on_success.is_some_and(|place| shared.handlers[place].tree().iter().any(|it| it.is_mail_me()));
        for about in subjects.collect::<BTreeSet<_>>() {
            if !is_told && self.home.incident(&about).exists() {
                let notice = Routine::MailMe(MailMe { about: Some(about), recovered: true, to: Vec::new() }).into_job();
                let follower = Follower::of_job(job, notice.following(shared), Via::Mail);
                self.add_follower(follower, &format!("to mail the recovery of job {}", job.id))?;
            }
        }
        Ok(())
    }

    /// `shared` is what the job's `definition` names.
    pub(super) fn add_mail(&mut self, job: &Job, shared: &Definition) -> ledger::Result<()> {
        let Some(to) = &shared.mail_to else { return Ok(()) };
        let when = shared.mail_when.unwrap_or(MailWhen::Output);
        let is_wanted = match when {
            MailWhen::Output => self.has_output(job.id)?,
            MailWhen::Always => true,
            MailWhen::Failure => job.life.stage().is_dead_end(),
        };
        if is_wanted {
            let mailer = mail::job_for(job, &job.whole(shared), to, when != MailWhen::Output, self.almanac);
            let follower = Follower { surroundings: None, ..Follower::of_job(job, mailer, Via::Mail) };
            self.add_follower(follower, &format!("to mail the output of job {}", job.id))?;
        }
        Ok(())
    }

    /// If its queue has been removed, it goes to the one for its kind.
    pub(super) fn add_follower(&mut self, follower: Follower, purpose: &str) -> ledger::Result<JobId> {
        let Follower { mut definition, surroundings, cause, origin, service, mut arrival } = follower;
        let surroundings = surroundings.map_or_else(|| self.ledger.keep(login::object()), Ok)?;
        arrival.hooks.extend(self.lineage.iter().cloned());
        let queues = self.ledger.queues()?;
        let named = definition.queue.filter(|name| queues.iter().any(|queue| queue.name == *name));
        let is_run = origin.as_ref().is_some_and(|origin| origin.role == Role::Run);
        definition.queue = Some(named.unwrap_or_else(if is_run { Queue::timed_name } else { Queue::system_name }));
        let id = self.ledger.allot(1)?.first;
        // Nobody is there to be refused, so it waits for its hooks on the record.
        let is_unvetted = !matches!(arrival.via, Via::Mail | Via::Hook)
            && self.vetting(arrival.clone(), None)?.covers(&definition, None);
        let wait = if is_unvetted { Wait::Hooks } else { Wait::Slot };
        let (job, shared) = Job::new(id, definition, surroundings, self.now.wall, Life::new(wait));
        let job = Job { cause, origin, arrival, seat: Seat { node: self.here().node, since: 0 }, ..job };
        self.ledger.keep(&shared)?;
        self.ledger.insert(&job)?;
        let event = Note::new("added", format!("added to queue {}, {purpose}", job.place.queue));
        self.record(&Entry { service, ..self.entry_for(&job, event, vec![Decision::Wait(wait).into()]) })?;
        if is_unvetted { Ok(id) } else { self.notice(Moment::Added, &job).map(|()| id) }
    }
}
