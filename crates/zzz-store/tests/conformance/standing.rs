//! What has been declared: units, schedules, and the jobs that come of those.

use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::language::{Wanted, read};
use zzz_core::life::Event;
use zzz_core::queue::Queue;
use zzz_core::schedule::{Facts, Origin, Progress, Record, Role};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_store::ledger::{History, Order, Result};

use super::{Fixture, HERE, add_all, commit, declare, name, numbers, source, tell};

pub fn units_are_kept_with_their_objects(fixture: &impl Fixture) -> Result<()> {
    let source = source();
    let [(old_object, old), (new_object, new)] =
        [r#"(service a (run "old"))"#, r#"(service a (run "new"))"#].map(declare);
    commit(&mut *fixture.open(), |ledger| {
        ledger.keep(&old_object).and_then(|_| ledger.set_unit(HERE, None, Some(&old)))
    })?;
    commit(&mut *fixture.open(), |ledger| {
        ledger.keep(&new_object)?;
        ledger.set_queue_source(&Queue::default_name(), Some(source.clone()))?;
        ledger.set_unit(HERE, Some(&old), Some(&new))
    })?;
    commit(&mut *fixture.open(), |ledger| {
        let unit = ledger.unit(ledger.units(HERE)?.remove(0))?;
        assert_eq!((unit.plan.hash, unit.record.runs().count()), (new_object.hash(), 1));
        assert!(ledger.object(old_object.hash()).is_err() && ledger.queues()?[0].source.as_ref() == Some(&source));
        ledger.set_unit(HERE, Some(&new), None)
    })?;
    commit(&mut *fixture.open(), |ledger| {
        Ok(ledger.units(HERE)?.is_empty() && ledger.object(new_object.hash()).is_err())
    })
    .map(|gone| assert!(gone))
}

pub fn schedules_wake_in_order_and_keep_their_objects(fixture: &impl Fixture) -> Result<()> {
    let source = br#"(every "a" "2h" (run "x")) (every "b" "1h" (run "x")) (every "c" "@reboot" (run "x"))"#;
    let (mut ledger, mut records) = (fixture.open(), Vec::new());
    commit(&mut *ledger, |ledger| {
        for declared in read(source, "/".as_ref(), Wanted::Declarations).expect("it reads").declarations {
            let (schedule, zone) = (declared.schedule().expect("it is one"), &jiff::tz::TimeZone::UTC);
            let facts = Facts { schedule, zone, now: Time(0), boot: "", live: &[], are_over: false, may_fire: true };
            let (mut progress, declaration) =
                (Progress::new(&facts, 0, true), ledger.keep(&declared.to_object("/".as_ref()))?);
            progress.step(&facts, zzz_core::schedule::Event::Tick);
            let name = schedule.name.clone();
            records.push(Record {
                name,
                source: None,
                declaration,
                surroundings: None,
                machine_zone: None,
                is_dormant: false,
                progress,
            });
            ledger.set_schedule(None, records.last())?;
        }
        ledger.set_text(&"tab".into(), Some(&"text".into()))
    })?;
    drop(ledger);
    let mut ledger = fixture.open();
    let view = ledger.read()?;
    assert_eq!((view.schedules()?, view.next_schedule()?), (records.clone(), Some(records[1].clone())));
    assert_eq!(
        (view.declaration(&records[0])?.expression, view.text(&"tab".into())?),
        ("2h".into(), Some("text".into()))
    );
    drop(view);

    commit(&mut *ledger, |ledger| {
        ledger.set_schedule(Some(&records[1]), Some(&Record { is_dormant: true, ..records[1].clone() }))?;
        assert_eq!(ledger.next_schedule()?.as_ref(), Some(&records[0]));
        ledger.set_schedule(Some(&records[0]), None).and_then(|()| ledger.set_text(&"tab".into(), None))
    })?;
    let view = ledger.read()?;
    assert_eq!((view.next_schedule()?, view.schedule(&name("a"))?, view.text(&"tab".into())?), (None, None, None));
    assert!(view.object(records[0].declaration).is_err() && view.object(records[1].declaration).is_ok());
    Ok(())
}

pub fn the_jobs_of_schedules_have_a_history_of_their_own(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &["", r#":label "l""#, "", "", "", ":after 2"])?;
    let mut ledger = ledger.write()?;
    for (id, role) in [(2, Role::Run), (3, Role::Run), (4, Role::Run), (5, Role::Follower)] {
        let origin = Some(Origin { schedule: name("s"), time: Time(0), role });
        ledger.replace(&ledger.listed_job(JobId(id))?, &Job { origin, ..ledger.listed_job(JobId(id))? })?;
    }
    ledger.set_needs(JobId(6), &[JobId(2)])?;
    [1, 2, 3, 5].into_iter().try_for_each(|id| tell(&mut *ledger, JobId(id), Event::Cancel, 9))?;
    let ended = |history| {
        ledger.ended(history, Order::OldestFirst, None, 9).map(|all| numbers(all.into_iter().map(|(_, id)| id)))
    };
    assert_eq!((ended(History::Added)?, ended(History::Scheduled)?), (vec![1], vec![2, 3, 5]));
    assert_eq!((ledger.scheduled_history()?, ledger.live_runs(&name("s"), Role::Run)?), (3, vec![JobId(4)]));
    assert_eq!(ledger.older_runs(&name("s"), Role::Run, Stage::Cancelled, 1, 9)?, [JobId(2)]);
    assert_eq!((ledger.lost_need(JobId(6))?, ledger.first_unended_need(JobId(6))?), (Some(JobId(2)), None));
    for (label, expected) in [(None, "2-4"), ("l".parse().ok(), "2")] {
        let filter = Filter { schedule: Some(name("s")), label, ..Filter::at(&Stage::ALL) };
        assert_eq!(ledger.find(&filter, Order::OldestFirst, 9)?.to_string(), expected);
        assert_eq!(
            ledger.count(&filter)?[&name("default")].of(&[Stage::Cancelled]),
            if expected == "2" { 1 } else { 2 }
        );
    }
    tell(&mut *ledger, JobId(2), Event::Retry { needs: None }, 9)?;
    ledger.remove(&ledger.listed_job(JobId(3))?)?;
    assert_eq!((ledger.scheduled_history()?, numbers(ledger.live_runs(&name("s"), Role::Run)?)), (1, vec![2, 4]));
    Ok(())
}
