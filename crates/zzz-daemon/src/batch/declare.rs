//! Applying declarations: all the queues, services, schedules and hooks of some files, or none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::tz::TimeZone;
use zzz_api::FaultKind;
use zzz_calendar::When;
use zzz_core::declaration::Source;
use zzz_core::definition::Definition;
use zzz_core::hook::{self, Hook};
use zzz_core::name::Name;
use zzz_core::queue::Queue;
use zzz_core::schedule::{CatchUp, Event, Facts, MAX_SCHEDULES, Progress, Record};
use zzz_core::trace::Note;
use zzz_service::{Difference, File, Kind, Verb};
use zzz_store::ledger::{self, Receipt};

use super::{Batch, hooks, queues};
use crate::application::{Application, Folder, Wanted};
use crate::error::Result;
use crate::view;

/// A schedule as it is stored, and as it is to be.
type Step = (Option<Record>, Option<Wanted>);

impl Batch<'_> {
    pub(super) fn declare(&mut self, mut application: Application) -> Result<Receipt> {
        let (stored, is_shared) = (self.ledger.schedules()?, self.here().is_shared());
        if is_shared {
            application.share();
        }
        self.empty_the_vanished(&mut application, &stored)?;
        let Application { files, folders, queues, schedules, hooks, objects, text, is_dry_run, is_from_up } =
            application;
        let lasting: Vec<_> = files.iter().filter(|_| is_shared).map(|file| file.source.lasting()).collect();
        let sources: BTreeSet<_> = files.iter().map(|file| &file.source).chain(&lasting).collect();
        let refuse = |why| FaultKind::Refused.with(format_args!("nothing was changed: {why}"));

        let of_queues = self.plan_queues(&queues, |source| sources.contains(source))?.map_err(refuse)?;
        if let Some(why) = objection_of_queues(&self.ledger.queues()?, &of_queues, &schedules, &hooks) {
            return Err(refuse(why).into());
        }
        let of_schedules = plan_schedules(stored, schedules, &sources, &folders).map_err(refuse)?;
        let of_services = self.draft().services.differences(&files).map_err(refuse)?;
        let hooks = hooks.into_iter().map(|(record, _)| record).collect();
        let of_hooks = self.plan_hooks(hooks, |source| sources.contains(source))?.map_err(refuse)?;
        let differences = of_queues.iter().filter_map(|step| step.difference()).chain(of_services);
        let differences = differences.chain(of_schedules.iter().filter_map(difference));
        let differences = differences.chain(of_hooks.iter().filter_map(hooks::difference)).collect();
        if !is_dry_run {
            objects.iter().try_for_each(|object| self.ledger.keep(object).map(drop))?;
            for source in sources.iter().filter(|source| source.session.is_none()) {
                self.ledger.set_text(&source.name, text.as_ref())?;
            }
            self.change_queues(of_queues)?;
            of_hooks.iter().try_for_each(|step| self.change_hook(step))?;
            of_schedules.into_iter().try_for_each(|step| self.change_schedule(step))?;
            self.apply_services(&files);
            if is_from_up {
                self.greet_boot()?;
            }
        }
        Ok(Receipt { differences, ..Receipt::default() })
    }

    /// Adds an empty file for each that has declared something, and is gone from its folder.
    fn empty_the_vanished(&self, application: &mut Application, schedules: &[Record]) -> ledger::Result<()> {
        let (queues, hooks) = (self.ledger.queues()?, self.ledger.hooks()?);
        let owned = self.services.units().map(|unit| &unit.record.source).chain(hooks.iter().map(|hook| &hook.source));
        let others = queues.iter().map(|queue| &queue.source).chain(schedules.iter().map(|record| &record.source));
        let mut known: BTreeSet<_> = owned.chain(others.flatten()).collect();
        application.files.iter().for_each(|file| _ = known.remove(&file.source));
        for source in
            known.into_iter().filter(|source| application.folders.iter().any(|folder| folder.has_lost(source)))
        {
            application.files.push(File { source: source.clone(), plans: Vec::new(), surroundings: None });
        }
        Ok(())
    }

    fn change_schedule(&mut self, step: Step) -> ledger::Result<()> {
        if let Some(Difference { action, name, .. }) = difference(&step) {
            let event = if action == Verb::Remove { "is no longer declared" } else { "has been declared" };
            let decision = Note::new(action.word(), format!("{action} it"));
            self.trace_schedule(&name, Note::new("schedule", event), vec![decision])?;
        }
        let (mut stored, wanted) = step;
        // A time that has just come belongs to the declaration that it came under.
        if let Some(due) = stored.take_if(|record| record.wake().is_some_and(|wake| wake <= self.now.wall)) {
            stored = self.tell_schedule(due.clone(), Event::Tick).and_then(|_| self.ledger.schedule(&due.name))?;
        }
        let Some(Wanted { source, schedule, declaration, surroundings }) = wanted else {
            return self.ledger.set_schedule(stored.as_ref(), None);
        };
        let is_from_up = source.as_ref().is_some_and(|source| source.is_from_up);
        let is_of_session = source.as_ref().is_some_and(|source| source.session.is_some());
        let (progress, event) = match stored.as_ref().filter(|record| !record.is_dormant || is_of_session) {
            Some(record) => {
                let old = self.ledger.declaration(record)?;
                // A dormant one has given up its surroundings, and is taken to have had the same.
                let old_zone =
                    self.own_zone(&old, if record.is_dormant { surroundings } else { record.surroundings })?;
                let is_moved =
                    matches!(schedule.when, When::Cron(_)) && old_zone != self.own_zone(&schedule, surroundings)?;
                let has_new_times = old.when != schedule.when || is_moved;
                (
                    record.progress.clone(),
                    Event::Changed { has_new_times, is_newly_watched: old.expect_success.is_none() },
                )
            }
            None => {
                let (boot, zone, now) = (self.almanac.boot_for(is_from_up), &TimeZone::UTC, self.now.wall);
                let facts = Facts { schedule: &schedule, zone, now, boot, live: &[], are_over: true, may_fire: true };
                let spares_this_boot = schedule.catch_up == CatchUp::None && !is_from_up;
                (Progress::new(&facts, seed(&schedule.name), spares_this_boot), Event::Tick)
            }
        };
        let name = schedule.name.clone();
        let record =
            Record { name, source, declaration, surroundings, machine_zone: None, is_dormant: false, progress };
        self.step_schedule(stored.as_ref(), record, &schedule, event).map(drop)
    }

    /// Puts the schedules of any run of `zzz up` but this one to sleep.
    pub(super) fn end_sessions(&mut self, except: Option<&str>) -> ledger::Result<()> {
        let is_over = |record: &Record| record.source.as_ref().is_some_and(|source| source.is_of_session_but(except));
        for record in self.ledger.schedules()?.into_iter().filter(|record| is_over(record) && !record.is_dormant) {
            self.ledger.set_schedule(
                Some(&record),
                Some(&Record { is_dormant: true, surroundings: None, ..record.clone() }),
            )?;
            let decision = Note::new("remove", "stop firing it");
            self.trace_schedule(&record.name, Note::new("undeclared", "its run of zzz up is over"), vec![decision])?;
        }
        Ok(())
    }
}

/// Why a schedule or a hook could not work with the `known` queues, once they have been through these `steps`.
fn objection_of_queues(
    known: &[Queue],
    steps: &[queues::Step],
    schedules: &[Wanted],
    hooks: &[(hook::Record, Hook)],
) -> Option<String> {
    let of_schedules =
        schedules.iter().map(|it| (it.source.as_ref(), &it.schedule.name, it.schedule.jobs(), Queue::timed_name()));
    let of_hooks =
        hooks.iter().map(|(it, hook)| (Some(&it.source), &it.name, hook.job.with_handlers(), Queue::system_name()));
    let jobs = of_schedules.chain(of_hooks).flat_map(|(source, owner, jobs, usual)| {
        let jobs = jobs.into_iter().filter(|job| job.queue.is_some() || !job.demands.is_empty());
        jobs.map(move |job| (source, owner, job, job.queue.clone().unwrap_or_else(|| usual.clone())))
    });
    // A slip in a filter would leave the true queue unguarded.
    let plain = Definition::default();
    let filters = hooks
        .iter()
        .flat_map(|(it, hook)| hook.queues.iter().map(|name| (Some(&it.source), &it.name, &plain, name.clone())));
    jobs.chain(filters).find_map(|(source, owner, job, name)| {
        let stored = known.iter().find(|queue| queue.name == name);
        let why = match steps.iter().find_map(|step| step.leaves(&name)).unwrap_or(stored.map(|it| &it.settings)) {
            Some(settings) => {
                let shares = stored.map(|queue| queue.shares.clone()).unwrap_or_default();
                let queue = Queue { settings: settings.clone(), shares, ..Queue::new(name, 0) };
                format!("its job {}", queue.misfit(&job.demands)?)
            }
            None => view::no_such_queue(&name, known).to_string(),
        };
        let file = source.map(|source| format!("{}: ", source.name)).unwrap_or_default();
        Some(format!("{file}{owner}: {why}"))
    })
}

/// What it takes for the `replaced` sources to have just the `wanted` schedules, or why they cannot.
fn plan_schedules(
    stored: Vec<Record>,
    wanted: Vec<Wanted>,
    replaced: &BTreeSet<&Source>,
    folders: &[Folder],
) -> Result<Vec<Step>, String> {
    let is_new_up = replaced.iter().any(|source| source.is_from_up);
    let is_replaced = |record: &Record| record.source.as_ref().is_some_and(|source| replaced.contains(source));
    let mut left: BTreeMap<_, _> = stored.into_iter().map(|record| (record.name.clone(), record)).collect();
    let (mut steps, mut owners) = (Vec::new(), HashMap::new());
    for wanted in wanted {
        let (name, was) = (&wanted.schedule.name, left.remove(&wanted.schedule.name));
        let other = was.as_ref().filter(|was| !was.is_dormant && !is_replaced(was) && was.source != wanted.source);
        match owners.insert(name.clone(), wanted.source.clone()).or(other.map(|other| other.source.clone())) {
            Some(Some(owner)) => return Err(owner.objection(name)),
            Some(None) => {
                return Err(format!("`zzz every` has made a schedule named {name}; `zzz schedule rm` removes it"));
            }
            None => {}
        }
        let is_as_wanted = |was: &Record| {
            (was.declaration, was.surroundings, &was.source, was.is_dormant)
                == (wanted.declaration, wanted.surroundings, &wanted.source, false)
        };
        if !was.as_ref().is_some_and(is_as_wanted) {
            steps.push((was, Some(wanted)));
        }
    }
    let is_spared = |record: &Record| record.source.iter().any(|source| folders.iter().any(|it| it.spares(source)));
    let is_unwanted =
        |record: &Record| if record.is_dormant { is_new_up && !is_spared(record) } else { is_replaced(record) };
    let (removed, kept): (Vec<_>, Vec<_>) = left.into_values().partition(is_unwanted);
    if owners.len() + kept.len() > MAX_SCHEDULES {
        return Err(format!("that would be over the limit of {MAX_SCHEDULES} schedules in one home"));
    }
    Ok(removed.into_iter().map(|record| (Some(record), None)).chain(steps).collect())
}

fn difference((stored, wanted): &Step) -> Option<Difference> {
    let (action, name) = match (stored.as_ref().filter(|record| !record.is_dormant), wanted) {
        (None, Some(wanted)) => (Verb::Add, &wanted.schedule.name),
        (Some(record), Some(_)) => (Verb::Change, &record.name),
        (Some(record), None) => (Verb::Remove, &record.name),
        (None, None) => return None,
    };
    Some(Difference { action, kind: Kind::Schedule, name: name.clone() })
}

/// The same each time that it is declared here, and another on each machine of a fleet.
fn seed(name: &Name) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&[rustix::system::uname().nodename().to_bytes(), b"\0", name.as_bytes()].concat())
}
