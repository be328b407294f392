//! Finding jobs: by selection, by name, by what they wait for, and in the order in which they start.

use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::{Job, Place};
use zzz_core::life::{Epoch, Event, Life, Phase, Wait};
use zzz_core::queue::Settings;
use zzz_core::selection::{Filter, Selection};
use zzz_core::state::Stage;
use zzz_core::time::{Steady, Time};
use zzz_store::ledger::{Error, History, Ledger, Order, Result, Snapshot};

use super::{Fixture, HERE, add_all, commit, name, numbers, tell};

pub fn claims_follow_priority_age_slots_and_pauses(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    let ledger = &mut *ledger;
    let set = |ledger: &mut dyn Ledger, slots, paused| {
        commit(ledger, |l| l.set_queue(&name("q"), Settings { paused, ..Settings::with_slots(slots) }))
    };
    let claim = |ledger: &mut dyn Ledger, limit| {
        commit(ledger, |ledger| {
            let ids: Vec<_> =
                ledger.claim(&name("q"), HERE, limit, &mut |_, _| Ok(true))?.into_iter().map(|job| job.id).collect();
            ids.iter().try_for_each(|&id| tell(ledger, id, Event::Claimed(Epoch::default()), 0))?;
            Ok(numbers(ids))
        })
    };
    set(ledger, 3, true)?;
    add_all(ledger, &[":queue q :priority -1", ":queue q", ":queue q :priority 5", ":queue q", ":queue q", "", ""])?;
    commit(ledger, |ledger| tell(ledger, JobId(4), Event::Pause, 0))?;
    assert_eq!(numbers(ledger.read()?.up_next(&name("q"), 9)?), [3, 2, 5, 1]);
    assert!(claim(ledger, 9)?.is_empty(), "its queue is paused");
    assert_eq!(
        numbers(ledger.write()?.claim(&name("default"), HERE, 9, &mut |_, _| Ok(true))?.iter().map(|job| job.id)),
        [6]
    );

    set(ledger, 3, false)?;
    assert_eq!(claim(ledger, 1)?, [3]);
    assert_eq!(claim(ledger, 9)?, [2, 5]);
    commit(ledger, |ledger| tell(ledger, JobId(3), Event::Pause, 0))?;
    assert!(claim(ledger, 9)?.is_empty(), "a frozen job keeps its slot");
    set(ledger, 4, false)?;
    assert_eq!(claim(ledger, 9)?, [1]);
    Ok(())
}

pub fn selections_find_and_count(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(
        &mut *ledger,
        &[":label (a b) :name n", ":label a :queue timed", ":label b :name n", ":key k", ":label a"],
    )?;
    commit(&mut *ledger, |ledger| [1, 4].into_iter().try_for_each(|id| tell(ledger, JobId(id), Event::Cancel, 0)))?;
    let ledger = ledger.read()?;
    let check = |jobs: &[&str], label: &str, queue: &str, state: &str, expected: &[u64]| {
        let jobs = jobs.iter().flat_map(|job| job.parse()).collect();
        let states = state.parse().into_iter().collect();
        let labels = label.split(' ').flat_map(str::parse).collect();
        let filter = Selection { jobs, labels, queue: queue.parse().ok(), states, ..Selection::default() }.ids_only();
        let find = |order, limit| ledger.find(&filter, order, limit).map(|ids| numbers(ids.iter()));
        assert_eq!(find(Order::OldestFirst, u64::MAX)?, expected);
        assert_eq!(find(Order::NewestFirst, 2)?, expected.iter().rev().take(2).copied().collect::<Vec<_>>());
        assert_eq!(
            ledger.count(&filter)?.values().map(|tally| tally.of(&Stage::ALL)).sum::<u64>(),
            expected.len() as u64
        );
        Ok::<_, Error>(())
    };
    check(&[], "", "", "", &[1, 2, 3, 4, 5])?;
    check(&["4-9", "1", "5"], "", "", "", &[1, 4, 5])?;
    check(&[], "a", "", "", &[1, 2, 5])?;
    check(&[], "a a", "", "", &[1, 2, 5])?;
    check(&[], "a nowhere", "", "", &[])?;
    check(&["2-5"], "a", "default", "waiting", &[5])?;
    check(&[], "", "timed", "", &[2])?;
    check(&[], "", "", "cancelled", &[1, 4])?;
    assert_eq!((ledger.newest_named(&name("n"))?, ledger.newest_named(&name("m"))?), (Some(JobId(3)), None));
    assert_eq!(ledger.with_key(&"k".parse().expect("a key"))?, Some(JobId(4)));
    Ok(())
}

pub fn jobs_are_found_by_name_and_each_name_has_its_newest(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &[":name a", ":name c", ":name b", ":name a", ":name d", ":name a", ""])?;
    let (ledger, a) = (ledger.read()?, name("a"));
    assert_eq!(numbers(ledger.named(&a, IdRange::ALL, Order::NewestFirst, 2)?.iter()), [6, 4]);
    assert_eq!(numbers(ledger.named(&a, "2-9".parse().expect("a range"), Order::OldestFirst, 9)?.iter()), [4, 6]);
    assert_eq!(numbers(ledger.newest_of_names(9)?), [6, 5, 3, 2]);
    // The first two in the alphabet, and those of the last two jobs.
    assert_eq!(numbers(ledger.newest_of_names(2)?), [6, 3]);
    Ok(())
}

pub fn tallies_and_indexes_follow_every_change(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &[":label a", ":label a", "", "", "", ":label b"])?;
    commit(&mut *ledger, |ledger| {
        [(1, 30), (3, 20), (4, 20), (6, 40)]
            .into_iter()
            .try_for_each(|(id, at)| tell(ledger, JobId(id), Event::Cancel, at))?;
        let old = ledger.listed_job(JobId(5))?;
        let life = Life { phase: Phase::Waiting { wait: Wait::Backoff(Steady(7)), paused: false }, ..old.life.clone() };
        ledger.replace(
            &old,
            &Job {
                place: Place { queue: name("timed"), ..old.place.clone() },
                life,
                command: None,
                origin: None,
                heirs: Ids::default(),
                arrival: old.arrival.clone(),
                units: old.units.clone(),
                ..old
            },
        )
    })?;
    let is_live = |ledger: &dyn Snapshot, label: &str| ledger.is_label_live(&label.parse().expect(label));
    let view = ledger.read()?;
    let mut counted = view.count(&Filter::at(&Stage::ALL))?;
    view.queues()?
        .into_iter()
        .for_each(|queue| assert_eq!(queue.tally, counted.remove(&queue.name).unwrap_or_default()));
    assert_eq!(view.delayed(9)?, [(Steady(7), JobId(5))]);
    let ended = |order, from| {
        view.ended(History::Added, order, from, 2).map(|jobs| numbers(jobs.into_iter().map(|(_, id)| id)))
    };
    assert_eq!(ended(Order::OldestFirst, None)?, [3, 4]);
    assert_eq!(ended(Order::OldestFirst, Some((Time(20), JobId(3))))?, [4, 1]);
    assert_eq!(ended(Order::NewestFirst, Some((Time(40), JobId(6))))?, [1, 4]);
    assert_eq!((is_live(&*view, "a")?, is_live(&*view, "b")?), (true, false));
    drop(view);

    commit(&mut *ledger, |ledger| {
        ledger.remove(&ledger.listed_job(JobId(2))?)?;
        tell(ledger, JobId(6), Event::Retry { needs: None }, 0)?;
        assert_eq!((is_live(ledger, "a")?, is_live(ledger, "b")?), (false, true));
        Ok(())
    })
}

pub fn a_time_or_the_load_holds_a_job_back(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &["", "", "", ""])?;
    let mut ledger = ledger.write()?;
    for (id, wait) in [(1, Wait::Time(Time(9))), (2, Wait::Time(Time(3))), (3, Wait::Backoff(Steady(5)))] {
        ledger
            .replace(&ledger.listed_job(JobId(id))?, &Job { life: Life::new(wait), ..ledger.listed_job(JobId(id))? })?;
    }
    assert_eq!(
        (ledger.timed(9)?, ledger.delayed(9)?),
        (vec![(Time(3), JobId(2)), (Time(9), JobId(1))], vec![(Steady(5), JobId(3))])
    );
    Ok(())
}

pub fn needs_are_kept_until_they_are_met(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &[""; 5])?;
    let [a, b, c, d, e] = [1, 2, 3, 4, 5].map(JobId);
    commit(&mut *ledger, |ledger| ledger.set_needs(d, &[c, a, b]).and_then(|()| ledger.set_needs(e, &[a])))?;
    let mut ledger = ledger.write()?;
    assert_eq!((ledger.first_need(d)?, ledger.lost_need(d)?), (Some(a), None));
    assert_eq!(numbers(ledger.dependants(a)?.iter()), [4, 5]);
    ledger.fulfil(a)?;
    assert_eq!((ledger.first_need(d)?, ledger.first_need(e)?), (Some(b), None));
    tell(&mut *ledger, c, Event::Cancel, 0)?;
    assert_eq!(ledger.lost_need(d)?, Some(c));
    ledger.remove(&ledger.listed_job(b)?)?;
    assert_eq!(ledger.lost_need(d)?, Some(b));
    ledger.remove(&ledger.listed_job(d)?)?;
    assert!(ledger.dependants(c)?.is_empty());
    Ok(())
}
