//! What a commit promises, and what goes in one beside the jobs: the trace, receipts, and the list to purge.

use zzz_core::id::{Ids, JobId};
use zzz_core::life::{Epoch, Event};
use zzz_core::queue::{Queue, Settings};
use zzz_core::state::Stage;
use zzz_core::time::{Now, Time};
use zzz_core::trace::{Entry, Note};
use zzz_store::ledger::{About, ClockReading, Error, Order, Receipt, Result, Snapshot, Version};

use super::{Fixture, add, add_all, commit, everything, name, numbers, tell};

pub fn a_commit_lasts_and_a_rollback_leaves_nothing(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    assert_eq!(ledger.read()?.queues()?, Queue::built_in());
    let reading = ClockReading { epoch: Epoch("e".into()), uptime: 1, now: Now::default() };
    let added = commit(&mut *ledger, |ledger| {
        ledger.set_clock(reading.clone())?;
        add(ledger, r#":name "n" :key "k" :label "l""#).and_then(|id| ledger.listed_job(id))
    })?;
    let mut abandoned = ledger.write()?;
    add(&mut *abandoned, r#":key "other""#)?;
    abandoned.set_queue(&name("extra"), Settings::with_slots(1))?;
    assert_eq!((everything(&*abandoned)?, abandoned.queues()?.len()), (vec![1, 2], 4));
    drop(abandoned);
    drop(ledger);

    let mut ledger = fixture.open();
    let ledger = ledger.read()?;
    assert_eq!((everything(&*ledger)?, ledger.queues()?.len(), ledger.clock()?), (vec![1], 3, Some(reading)));
    assert_eq!(added.whole(&ledger.definition(added.definition)?).name, Some(name("n")));
    assert_eq!(ledger.job(added.id)?, Some(added));
    Ok(())
}

pub fn readers_see_only_commits_and_wait_for_none(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    let mut reader = ledger.reader()?;
    let mut open = ledger.write()?;
    add(&mut *open, "")?;
    let early = reader.read()?;
    assert!(everything(&*early)?.is_empty());
    open.commit()?;
    assert!(everything(&*early)?.is_empty(), "a snapshot does not move");
    drop(early);
    assert_eq!(everything(&*reader.read()?)?, [1]);
    Ok(())
}

pub fn ids_are_never_reused(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &["", ""])?;
    commit(&mut *ledger, |ledger| ledger.remove(&ledger.listed_job(JobId(2))?))?;
    ledger.close()?;
    drop(ledger);
    let range = commit(&mut *fixture.open(), |ledger| ledger.allot(3))?;
    assert!(range.first > JobId(2) && range.count() == 3);
    Ok(())
}

pub fn a_change_names_the_generation_that_it_expects(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &[""])?;
    let stale = ledger.read()?.listed_job(JobId(1))?;
    commit(&mut *ledger, |ledger| tell(ledger, stale.id, Event::Pause, 0))?;
    let conflict = Err(Error::Conflict(stale.id));
    assert_eq!(commit(&mut *ledger, |ledger| ledger.update(&stale, Version::of(&stale))), conflict);
    assert_eq!(commit(&mut *ledger, |ledger| ledger.replace(&stale, &stale)), conflict);
    assert_eq!(commit(&mut *ledger, |ledger| ledger.remove(&stale)), conflict);
    assert_eq!(ledger.read()?.listed_job(stale.id)?.life.stage(), Stage::Parked);
    Ok(())
}

pub fn the_trace_is_ordered_and_trimmed(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    let mut ledger = ledger.write()?;
    let entry = |jobs: &str| Entry { jobs: jobs.parse().ok(), ..Entry::new(Time(1), Note::new("k", "t"), vec![]) };
    for (number, jobs) in (1..).zip(["1-5", "", "3", "9"]) {
        assert_eq!(ledger.record(&entry(jobs))?, number);
    }
    let read = |ledger: &dyn Snapshot, about, numbers, order| {
        let entries = ledger.trace(about, numbers, order, 3);
        entries.map(|entries| entries.into_iter().map(|(number, _)| number).collect::<Vec<_>>())
    };
    let (all, web, db) = (|| 0..u64::MAX, name("web"), name("db"));
    assert_eq!(ledger.trace(About::Anything, all(), Order::OldestFirst, 1)?, [(1, entry("1-5"))]);
    assert_eq!(read(&*ledger, About::Anything, all(), Order::NewestFirst)?, [4, 3, 2]);
    assert_eq!(read(&*ledger, About::Anything, 3..u64::MAX, Order::OldestFirst)?, [3, 4]);
    assert_eq!(read(&*ledger, About::Anything, 0..3, Order::NewestFirst)?, [2, 1]);
    assert_eq!(read(&*ledger, About::Job(JobId(3)), all(), Order::OldestFirst)?, [1, 3]);
    ledger.trim_trace(0)?;
    for service in [&web, &db, &web] {
        ledger.record(&Entry { service: Some(service.clone()), ..entry("") })?;
    }
    assert_eq!(read(&*ledger, About::Anything, all(), Order::OldestFirst)?, [4, 5, 6]);
    assert_eq!(read(&*ledger, About::Service(&web), all(), Order::NewestFirst)?, [7, 5]);
    Ok(())
}

pub fn receipts_are_kept_by_age_and_by_number(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    let mut ledger = ledger.write()?;
    let receipt = Receipt { jobs: Ids::from_iter([JobId(7)]), ..Receipt::default() };
    let tokens = ["d", "c", "b", "a"];
    (1..).zip(tokens).try_for_each(|(at, token)| ledger.give_receipt(token, Time(at), &receipt))?;
    let kept = |ledger: &dyn Snapshot| tokens.map(|token| ledger.receipt(token) == Ok(Some(receipt.clone())));
    ledger.trim_receipts(Time(2), 1)?;
    assert_eq!(kept(&*ledger), [false, true, true, true]);
    ledger.trim_receipts(Time(99), 2)?;
    assert_eq!(kept(&*ledger), [false, false, true, true]);
    Ok(())
}

pub fn removed_jobs_are_listed_until_they_are_purged(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &["", ""])?;
    commit(&mut *ledger, |ledger| {
        tell(ledger, JobId(2), Event::Claimed(Epoch::default()), 0)?;
        [1, 2].into_iter().try_for_each(|id| ledger.remove(&ledger.listed_job(JobId(id))?))
    })?;
    assert_eq!(ledger.read()?.unsuccessful_removals()?, 2);
    let purges = ledger.read()?.purges(9)?;
    assert_eq!(numbers(purges.iter()), [2], "only a job that was claimed can have a directory");
    commit(&mut *ledger, |ledger| ledger.purged(&purges))?;
    assert!(ledger.read()?.purges(9)?.is_empty());
    Ok(())
}
