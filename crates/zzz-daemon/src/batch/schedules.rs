//! Firing schedules: running their fold, and storing what it decides together with the jobs that come of it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::tz::TimeZone;
use zzz_api::FaultKind;
use zzz_api::request::ScheduleVerb;
use zzz_core::definition::Definition;
use zzz_core::hook::Via;
use zzz_core::id::{Ids, JobId};
use zzz_core::life;
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::schedule::{Decision, Ending, Event, Facts, MAX_OVERLAP, Origin, Overlap, Record, Role, Schedule};
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_core::trace::{Entry, Note};
use zzz_core::words::counted;
use zzz_store::ledger::{self, Receipt};

use super::{Batch, CHUNK, Follower};
use crate::error::Result;
use crate::{almanac, view};

/// Between the clocks of two nodes. Up to this, the one that is behind does not take its own to have been set back.
const SKEW: Duration = Duration::from_secs(10);

impl Batch<'_> {
    /// Once in each batch, after its requests. It goes through a chunk of the schedules that are due.
    pub fn settle_schedules(&mut self) -> ledger::Result<()> {
        self.hear_endings()?;
        let mut fired = 0;
        while self.may_fire
            && fired < CHUNK
            && let Some(record) = self.due_schedule()?
        {
            self.tell_schedule(record, Event::Tick)?;
            self.hear_endings()?;
            fired += 1;
        }
        if self.may_fire && self.almanac.is_review_due {
            self.review()?;
            self.hear_endings()?;
        }
        Ok(())
    }

    pub fn next_firing(&self) -> ledger::Result<Option<Time>> {
        Ok(self.ledger.next_schedule()?.and_then(|record| record.wake()))
    }

    fn due_schedule(&self) -> ledger::Result<Option<Record>> {
        Ok(self.ledger.next_schedule()?.filter(|record| record.wake() <= Some(self.now.wall)))
    }

    /// After a new daemon's start, a step back of the clock, or a change of the machine's zone.
    fn review(&mut self) -> ledger::Result<()> {
        for record in self.ledger.schedules()?.into_iter().filter(|record| !record.is_dormant) {
            let is_moved = !self.here().is_shared()
                && record.machine_zone.as_ref().is_some_and(|was| *was != almanac::zone_name(&self.machine_zone()));
            if is_moved || record.progress.is_unsettled(self.now.wall, self.almanac.boot_of(&record)) {
                self.tell_schedule(record, Event::Tick)?;
            }
        }
        self.effects.has_reviewed = true;
        if self.almanac.session.is_some() { self.put_off_boot() } else { self.greet_boot() }
    }

    pub fn hear_endings(&mut self) -> ledger::Result<()> {
        while let Some((Origin { schedule, role, .. }, stage, ending)) = self.endings.pop_front() {
            self.trim_runs(&schedule, role, stage)?;
            if let Some(record) = self.ledger.schedule(&schedule)?.filter(|it| role == Role::Run && !it.is_dormant) {
                self.tell_schedule(record, Event::Ended(ending))?;
            }
        }
        Ok(())
    }

    /// A tenth at a time.
    fn trim_runs(&mut self, schedule: &Name, role: Role, stage: Stage) -> ledger::Result<()> {
        let kept = self.almanac.runs_kept;
        if self.ledger.older_runs(schedule, role, stage, kept + kept / 10, 1)?.is_empty() {
            return Ok(());
        }
        let excess = self.ledger.older_runs(schedule, role, stage, kept, CHUNK)?;
        excess.iter().try_for_each(|&id| self.forget(&self.ledger.listed_job(id)?))?;
        let decision = Note::new("remove", format!("remove its oldest {}", counted(excess.len() as u64, "job")));
        match role {
            Role::Hook => {
                let event = Note::new("retention", format!("the history of hook {schedule} is past its limit"));
                self.trace(None, event, vec![decision])
            }
            _ => self.trace_schedule(schedule, Note::new("retention", "its history is past its limit"), vec![decision]),
        }
    }

    pub(super) fn ask_schedules(&mut self, verb: ScheduleVerb, names: &[Name]) -> Result<Receipt> {
        let mut records = Vec::new();
        for name in names.iter().collect::<BTreeSet<_>>() {
            let record = view::schedules::find(&*self.ledger, name)?;
            let live = self.ledger.live_runs(name, Role::Run)?;
            let refusal = match (verb, &record.source, live.last()) {
                (ScheduleVerb::Remove, Some(source), _) => {
                    format!("is declared in {}; take it out there, or `zzz schedule pause {name}`", source.name)
                }
                (ScheduleVerb::Run, _, Some(job)) if self.ledger.declaration(&record)?.overlap != Overlap::Allow => {
                    format!("does not allow overlap, and its job {job} has not ended; wait for that, or cancel it")
                }
                (ScheduleVerb::Run, ..) if live.len() >= MAX_OVERLAP => {
                    format!("is at the limit of {MAX_OVERLAP} runs that overlap; wait for one, or cancel it")
                }
                (ScheduleVerb::Run, ..) if let Err(full) = self.check_room(0) => return Err(full),
                _ => {
                    records.push(record);
                    continue;
                }
            };
            return Err(FaultKind::Refused.with(format_args!("the schedule {name} {refusal}")).into());
        }
        let mut receipt = Receipt::default();
        for record in records {
            let started = match verb {
                ScheduleVerb::Run => self.tell_schedule(record, Event::Run)?,
                ScheduleVerb::Pause => self.tell_schedule(record, Event::Pause).map(|_| Ids::default())?,
                ScheduleVerb::Resume => self.tell_schedule(record, Event::Resume).map(|_| Ids::default())?,
                ScheduleVerb::Remove => {
                    self.ledger.set_schedule(Some(&record), None)?;
                    let decision = Note::new("remove", "remove it");
                    self.trace_schedule(&record.name, Note::new("remove", "asked to remove"), vec![decision])?;
                    Ids::default()
                }
            };
            if let Some(id) = started.iter().next_back() {
                receipt.jobs.push(id);
            }
        }
        Ok(receipt)
    }

    pub(super) fn tell_schedule(&mut self, record: Record, event: Event) -> ledger::Result<Ids> {
        let schedule = self.ledger.declaration(&record)?;
        self.step_schedule(Some(&record), record.clone(), &schedule, event)
    }

    /// One step of one schedule, of which `stored` is in the ledger. Gives the runs that it has added.
    pub(super) fn step_schedule(
        &mut self,
        stored: Option<&Record>,
        mut record: Record,
        schedule: &Schedule,
        event: Event,
    ) -> ledger::Result<Ids> {
        let own_zone = self.own_zone(schedule, record.surroundings)?;
        let zone = own_zone
            .clone()
            .or_else(|| almanac::kept_zone(&record, self.here()))
            .unwrap_or_else(|| self.machine_zone());
        record.machine_zone = own_zone.is_none().then(|| almanac::zone_name(&zone));
        let (is_spread, boot) = (self.is_spread(schedule), self.almanac.boot_of(&record).to_owned());
        let live = if is_spread { Vec::new() } else { self.ledger.live_runs(&record.name, Role::Run)? };
        let skew = if self.here().is_shared() { SKEW } else { Duration::ZERO };
        let are_over = live.iter().all(|id| self.almanac.over.contains(id));
        let facts = Facts {
            schedule,
            zone: &zone,
            now: record.progress.no_earlier(self.now.wall, skew),
            boot: &boot,
            live: &live,
            are_over,
            may_fire: self.may_fire,
        };

        let decisions = record.progress.step(&facts, event);
        self.ledger.set_schedule(stored, Some(&record))?;
        if !decisions.is_empty() {
            self.trace_schedule(
                &record.name,
                event.note(&decisions),
                decisions.iter().map(|it| it.note(&facts)).collect(),
            )?;
        }
        let mut started = Ids::default();
        for decision in decisions {
            match (decision, &schedule.on_overdue) {
                (Decision::Start(time), _) if is_spread => {
                    self.add_everywhere(&record, schedule, time)?.iter().for_each(|id| started.push(id));
                }
                (Decision::Start(time), _) => started.push(self.add_for(&record, schedule.run(), time, Role::Run)?),
                (Decision::Alert, Some(handler)) => {
                    let mut job =
                        handler.clone().following(&schedule.job).about(&|| format!("schedule {}", record.name));
                    job.env.push(("ZZZ_REASON".into(), Some(facts.overdue().as_str().into())));
                    self.add_for(&record, job, self.now.wall.whole_second(), Role::Follower)?;
                }
                (Decision::Cancel(job), _) => self.report(job, &life::Event::Cancel)?,
                _ => {}
            }
        }
        Ok(started)
    }

    pub(super) fn add_for(
        &mut self,
        record: &Record,
        definition: Definition,
        time: Time,
        role: Role,
    ) -> ledger::Result<JobId> {
        let origin = Some(Origin { schedule: record.name.clone(), time, role });
        let (kind, via) = if role == Role::Run { ("a run", Via::Schedule) } else { ("on-overdue", Via::Handler) };
        let follower = Follower { origin, ..Follower::of_declaration(definition, record.surroundings, via) };
        self.add_follower(follower, &format!("{kind} of schedule {}", record.name))
    }

    pub(super) fn own_zone(
        &mut self,
        schedule: &Schedule,
        surroundings: Option<Hash>,
    ) -> ledger::Result<Option<TimeZone>> {
        let inheritance = surroundings.map(|hash| self.objects.inheritance(&*self.ledger, hash)).transpose()?;
        Ok(almanac::own_zone(schedule, inheritance.as_deref()))
    }

    /// Read once in a batch.
    pub(super) fn machine_zone(&mut self) -> TimeZone {
        let zone = self.machine_zone.get_or_insert_with(almanac::machine_zone).clone();
        let name = almanac::zone_name(&zone);
        self.almanac.is_review_due |= self.almanac.zone_name.replace(name.clone()).is_some_and(|was| was != name);
        zone
    }

    pub(super) fn trace_schedule(&mut self, name: &Name, event: Note, decisions: Vec<Note>) -> ledger::Result<()> {
        self.record(&Entry { schedule: Some(name.clone()), ..Entry::new(self.now.wall, event, decisions) })
    }
}

/// A job of a schedule that has ended in this batch.
pub type ScheduledEnding = (Origin, Stage, Ending);
