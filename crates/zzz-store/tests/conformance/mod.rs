//! What every ledger must do. A driver runs it all with `conformance::suite!(Fixture)`.

mod aftermath;
mod sharing;

pub use aftermath::*;
pub use sharing::*;
use zzz_core::attempt::{Exit, Outcome, Report};
use zzz_core::declaration::Source;
use zzz_core::definition::Definition;
use zzz_core::flow::{self, LastStart, recover};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::{Job, Place};
use zzz_core::language::{Wanted, read};
use zzz_core::life::{Epoch, Event, Generation, Life, Phase, Wait};
use zzz_core::name::Name;
use zzz_core::node::NodeId;
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Queue, Settings};
use zzz_core::schedule::{Facts, Origin, Progress, Record, Role};
use zzz_core::selection::{Filter, Selection};
use zzz_core::state::Stage;
use zzz_core::time::{Now, Steady, Time};
use zzz_core::trace::{Entry, Note};
use zzz_service::{File, Plan, Services, Turn};
use zzz_store::ledger::{
    About, Activity, ClockReading, Error, History, Ledger, Order, Receipt, Result, Snapshot, Transaction, Version,
};

pub const HERE: NodeId = NodeId::FIRST;

/// A place where a ledger can be opened, dropped, and opened again.
pub trait Fixture: Default {
    fn open(&self) -> Box<dyn Ledger>;
}

macro_rules! suite {
    ($fixture:ty) => {
        conformance::suite!($fixture:
            a_commit_lasts_and_a_rollback_leaves_nothing
            readers_see_only_commits_and_wait_for_none
            ids_are_never_reused
            a_list_of_scripts_is_stored_as_its_jobs_would_be
            a_change_names_the_generation_that_it_expects
            claims_follow_priority_age_slots_and_pauses
            selections_find_and_count
            jobs_are_found_by_name_and_each_name_has_its_newest
            tallies_and_indexes_follow_every_change
            objects_are_stored_once_and_go_with_their_last_user
            files_are_listed_while_an_object_has_them
            parts_are_found_by_what_they_need_and_go_with_their_job
            units_are_kept_with_their_objects
            schedules_wake_in_order_and_keep_their_objects
            the_jobs_of_schedules_have_a_history_of_their_own
            a_time_or_the_load_holds_a_job_back
            needs_are_kept_until_they_are_met
            the_trace_is_ordered_and_trimmed
            receipts_are_kept_by_age_and_by_number
            removed_jobs_are_listed_until_they_are_purged
            a_waybill_is_settled_once_and_for_good
            hooks_are_kept_with_their_notices
            heirs_lead_on_and_members_go_with_their_job
            summaries_add_up_within_their_limits
            slots_are_each_nodes_own_within_a_limit_over_all
            a_claim_passes_over_whole_fits_and_keeps_the_order
            a_lease_is_renewed_by_its_holder_until_it_is_taken_away
            a_node_takes_its_units_and_shares_with_it
            reading_ahead_and_changing_many_rows_change_no_answer
            papers_make_one_directory_like_another
        );
    };
    ($fixture:ty: $($test:ident)*) => {$(
        #[test]
        fn $test() {
            conformance::$test(&<$fixture>::default()).unwrap();
        }
    )*};
}
pub(crate) use suite;

pub fn add(ledger: &mut dyn Transaction, options: &str) -> Result<JobId> {
    let source = format!("(run \"some-program\" {options})");
    let definition = zzz_core::language::parse(source.as_bytes(), "/".as_ref()).expect(options).remove(0);
    let surroundings = ledger.keep(&Object::new(b"22\x001024\x00".to_vec()))?;
    let (job, shared) = Job::new(ledger.allot(1)?.first, definition, surroundings, Time(1), Life::new(Wait::Slot));
    ledger.keep(&shared)?;
    ledger.insert(&job).map(|()| job.id)
}

pub fn tell(ledger: &mut dyn Transaction, id: JobId, event: Event, at: i64) -> Result<()> {
    let mut job = ledger.listed_job(id)?;
    let was = Version::of(&job);
    job.life.step(&Definition::default(), &event, Now { wall: Time(at), steady: Steady(at) });
    ledger.update(&job, was)
}

pub fn commit<T>(ledger: &mut dyn Ledger, work: impl FnOnce(&mut dyn Transaction) -> Result<T>) -> Result<T> {
    let mut transaction = ledger.write()?;
    let result = work(&mut *transaction)?;
    transaction.commit().map(|_| result)
}

fn add_all(ledger: &mut dyn Ledger, jobs: &[&str]) -> Result<()> {
    commit(ledger, |ledger| jobs.iter().try_for_each(|options| add(ledger, options).map(drop)))
}

fn name(text: &str) -> Name {
    text.parse().expect(text)
}

fn numbers(ids: impl IntoIterator<Item = JobId>) -> Vec<u64> {
    ids.into_iter().map(|id| id.0).collect()
}

pub fn everything(ledger: &dyn Snapshot) -> Result<Vec<u64>> {
    Ok(numbers(ledger.find(&Filter::at(&Stage::ALL), Order::OldestFirst, u64::MAX)?.iter()))
}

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

pub fn a_list_of_scripts_is_stored_as_its_jobs_would_be(fixture: &impl Fixture) -> Result<()> {
    let (mut ledger, scripts) = (fixture.open(), (2..=150).map(|id| format!("echo {id}")).collect::<Vec<_>>());
    add_all(&mut *ledger, &[":label l :priority 3"])?;
    commit(&mut *ledger, |ledger| {
        let like = Job { id: ledger.allot(149)?.first, ..ledger.listed_job(JobId(1))? };
        ledger.insert_scripts(like, &mut scripts.iter().map(String::as_bytes))
    })?;
    let view = ledger.read()?;
    for (id, script) in (2..).map(JobId).zip(&scripts) {
        let command = Some(zzz_core::definition::Command::Sh(script.as_str().into()));
        assert_eq!(view.listed_job(id)?, Job { id, command, ..view.listed_job(JobId(1))? });
    }
    let labelled = Filter { label: "l".parse().ok(), ..Filter::at(&[Stage::Ready]) };
    assert_eq!(view.find(&labelled, Order::OldestFirst, 999)?.to_string(), "1-150");
    assert_eq!(view.queues()?[0].tally.of(&[Stage::Ready]), 150);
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

pub fn objects_are_stored_once_and_go_with_their_last_user(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    add_all(&mut *ledger, &["", ":nice 1"])?;
    add_all(&mut *ledger, &[""])?;
    let hash = ledger.read()?.listed_job(JobId(1))?.definition;
    assert_eq!(ledger.read()?.listed_job(JobId(3))?.definition, hash);
    for (id, is_kept) in [(1, true), (2, true), (3, false)] {
        commit(&mut *ledger, |ledger| ledger.remove(&ledger.listed_job(JobId(id))?))?;
        assert_eq!(ledger.read()?.object(hash).is_ok(), is_kept);
    }
    Ok(())
}

pub fn files_are_listed_while_an_object_has_them(fixture: &impl Fixture) -> Result<()> {
    let (mut ledger, file) = (fixture.open(), Hash([7; 32]));
    let attach = format!(r#":attach (file "x" :hash "{file}")"#);
    add_all(&mut *ledger, &[&attach, &format!("{attach} :nice 1")])?;
    for (id, is_kept) in [(1, true), (2, false)] {
        let mut transaction = ledger.write()?;
        transaction.remove(&transaction.listed_job(JobId(id))?)?;
        assert_eq!((transaction.commit()?, ledger.read()?.is_attached(file)?), (vec![file], is_kept));
    }
    Ok(())
}

pub fn parts_are_found_by_what_they_need_and_go_with_their_job(fixture: &impl Fixture) -> Result<()> {
    let (mut ledger, id) = (fixture.open(), JobId(1));
    let job = zzz_core::language::parse(br#"(par (run "a" :retry 1))"#, "/".as_ref()).expect("a job").remove(0);
    let start = LastStart { generation: Generation(1), attempt: 1, report: None };
    let mut part = recover(&flow::Plan::new(&job), |number| (number == 1).then(|| start.clone())).parts.remove(0);
    add_all(&mut *ledger, &[""])?;
    commit(&mut *ledger, |ledger| tell(ledger, id, Event::Claimed(Epoch::default()), 1))?;
    let failed = Event::AttemptEnded(Generation(3), Report::of(Time(1), Outcome::Exited(Exit::Code(1))));
    for (event, expected) in
        [(Event::Retry { needs: None }, [1, 0, 0]), (Event::Claimed(Epoch::default()), [0, 1, 0]), (failed, [0, 0, 1])]
    {
        part.life.step(&job.children()[0], &event, Now::default());
        commit(&mut *ledger, |ledger| ledger.put_part(id, &part))?;
        let ledger = ledger.read()?;
        let (ready, running) =
            (ledger.active_parts(HERE, Activity::Ready, 9)?, ledger.count_parts(HERE, Activity::WithProcesses)?);
        assert_eq!([ready.len() as u64, running, ledger.next_part()?.is_some().into()], expected);
        assert_eq!((ledger.part(id, 1)?, ledger.parts(id)?), (Some(part.clone()), vec![part.clone()]));
    }
    commit(&mut *ledger, |ledger| ledger.remove(&ledger.listed_job(id)?))?;
    assert_eq!(ledger.read()?.next_part()?, None);
    Ok(())
}

fn source() -> Source {
    Source { name: "file".into(), session: None, is_from_up: false }
}

/// A unit that has just been booted, with its declaration.
fn declare(text: &str) -> (Object, zzz_service::Record) {
    let declaration = read(text.as_bytes(), "/".as_ref(), Wanted::Declarations).expect(text).declarations.remove(0);
    let (object, mut services) = (declaration.to_object("/".as_ref()), Services::default());
    let plans = Vec::from_iter(declaration.top().map(|top| Plan::new(top.clone(), object.hash()).into()));
    let turn = &mut Turn::new(Now::default(), Epoch::default());
    services.apply(&[File { source: source(), plans, surroundings: None }], turn);
    services.settle(turn);
    (object, services.units().next().expect(text).record.clone())
}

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

pub fn the_trace_is_ordered_and_trimmed(fixture: &impl Fixture) -> Result<()> {
    let mut ledger = fixture.open();
    let mut ledger = ledger.write()?;
    let entry = |jobs: &str| Entry {
        step: None,
        node: None,
        service: None,
        schedule: None,
        at: Time(1),
        jobs: jobs.parse::<IdRange>().ok(),
        event: Note::new("k", "t"),
        decisions: vec![],
    };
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
