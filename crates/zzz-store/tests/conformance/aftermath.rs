//! What follows from jobs: notices to hooks, merges, summaries, and the waybills of hand-overs.

use jiff::civil::{Date, date};
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{Arrival, Moment, Notice, Record};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::merging::Member;
use zzz_core::object::{Hash, Object};
use zzz_core::summary::{Dimension, Key, MAX_VALUES_IN_DAY, Summary};
use zzz_store::ledger::{Result, Snapshot};

use super::{Fixture, add_all, commit, name, source};

pub fn hooks_are_kept_with_their_notices(fixture: &impl Fixture) -> Result<()> {
    let (mut ledger, declaration) = (fixture.open(), Object::new(b"/\0(hook h (run \"x\") :on added)".to_vec()));

    let record =
        |hook| Record { name: name(hook), source: source(), declaration: declaration.hash(), surroundings: None };
    let notice = |job: &str, later: usize| Notice {
        moment: Moment::Added,
        arrival: Arrival::default(),
        job: job.into(),
        later: vec!["x".into(); later].into(),
    };
    commit(&mut *ledger, |ledger| {
        ledger.keep(&declaration)?;
        ["b", "a"].into_iter().try_for_each(|hook| ledger.set_hook(None, Some(&record(hook))))?;
        let notices = [("a", notice("first", 2)), ("b", notice("other", 0)), ("a", notice("second", 0))];
        notices.iter().try_for_each(|(hook, notice)| ledger.add_notice(&name(hook), notice))
    })?;
    let (a, mut ledger) = (name("a"), ledger.write()?);
    assert_eq!((ledger.hooks()?, ledger.backlog(&a)?), (vec![record("a"), record("b")], 4));
    assert_eq!(ledger.hook(&record("a"))?.on, [Moment::Added]);
    for (expected, left) in [(notice("first", 2), Some(notice("rest", 1))), (notice("rest", 1), None)] {
        let (number, found) = ledger.next_notice(&a)?.expect("there is a notice");
        assert_eq!(found, expected);
        ledger.spend_notice(&a, number, left.as_ref())?;
    }
    ledger.set_hook(Some(&record("a")), Some(&record("a")))?;
    assert_eq!(ledger.next_notice(&a)?.map(|(_, found)| found), Some(notice("second", 0)));
    ledger.set_hook(Some(&record("a")), None)?;
    assert_eq!((ledger.next_notice(&a)?, ledger.backlog(&name("b"))?), (None, 1));
    Ok(())
}

pub fn heirs_lead_on_and_members_go_with_their_job(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &[""; 5])?;
    let (mut ledger, likeness, members) =
        (ledger.write()?, Hash([1; 32]), [2, 1].map(|id| Member { id: JobId(id), bytes: 7 }));
    for (id, heirs) in [(1, &[3][..]), (2, &[3]), (3, &[4, 9])] {
        let heirs = heirs.iter().map(|&id| JobId(id)).collect();
        ledger.replace(&ledger.listed_job(JobId(id))?, &Job { heirs, ..ledger.listed_job(JobId(id))? })?;
    }
    let bearers = ledger.bearers([1, 2, 5].map(JobId).into())?.into_iter().map(|(id, it)| (id.0, it.is_some()));
    assert_eq!(bearers.collect::<Vec<_>>(), [(4, true), (5, true), (9, false)]);
    ledger.set_needs(JobId(5), &[JobId(4), JobId(2)])?;
    assert_eq!(ledger.needs(JobId(5))?, [JobId(2), JobId(4)]);
    ledger.set_members(JobId(3), &members)?;
    [2, 3].into_iter().try_for_each(|id| ledger.set_gatherer(likeness, JobId(id)))?;
    assert_eq!((ledger.members(JobId(3))?, ledger.gatherer(likeness)?), (members.into(), Some(JobId(3))));
    ledger.remove(&ledger.listed_job(JobId(3))?)?;
    assert_eq!((ledger.members(JobId(3))?, ledger.gatherer(likeness)?), (Vec::new(), None));
    Ok(())
}

pub fn summaries_add_up_within_their_limits(fixture: &impl Fixture) -> Result<()> {
    let (mut ledger, one) = (fixture.open(), Summary { failed: 1, ..Summary::default() });
    let key = |day, value: &str| Key {
        dimension: Dimension::Label,
        day: date(2030, 1, day),
        queue: name("q"),
        value: value.parse().ok(),
    };
    // In all, and of those without a value.
    let sums = |ledger: &dyn Snapshot, since| {
        let mut sums = (0, 0);
        let mut add =
            |key: &Key, it: &Summary| sums = (sums.0 + it.failed, sums.1 + it.failed * u64::from(key.value.is_none()));
        ledger.summaries(Dimension::Label, since, &mut add).map(|()| sums)
    };
    for round in 1..=2 {
        commit(&mut *ledger, |ledger| {
            ledger.summarise(Key { dimension: Dimension::Queue, ..key(1, "") }, &one)?;
            ledger.summarise(key(1, "a"), &one)?;
            (0..MAX_VALUES_IN_DAY + 5).try_for_each(|number| ledger.summarise(key(2, &format!("v{number}")), &one))?;
            assert_eq!(sums(ledger, Date::MIN)?.0, round * (MAX_VALUES_IN_DAY + 6));
            Ok(())
        })?;
    }
    let second_day = (2 * (MAX_VALUES_IN_DAY + 5), 10);
    assert_eq!(sums(&*ledger.read()?, date(2030, 1, 2))?, second_day);
    commit(&mut *ledger, |ledger| ledger.trim_summaries(date(2030, 1, 2)))?;
    assert_eq!(sums(&*ledger.read()?, Date::MIN)?, second_day);
    Ok(())
}

pub fn a_waybill_is_settled_once_and_for_good(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    let (identity, landed) = (ledger.read()?.identity()?, Settlement::Landed(JobId(7)));
    commit(&mut *ledger, |ledger| ledger.settle(Waybill(1), landed))?;
    commit(&mut *ledger, |ledger| {
        [1, u128::MAX].into_iter().try_for_each(|it| ledger.settle(Waybill(it), Settlement::Void))
    })?;
    drop(ledger);
    let mut ledger = fixture.open();
    let ledger = ledger.read()?;
    let found = [1, 2, u128::MAX].map(|waybill| ledger.settlement(Waybill(waybill)));
    assert_eq!((found, ledger.identity()?), ([Ok(Some(landed)), Ok(None), Ok(Some(Settlement::Void))], identity));
    Ok(())
}
