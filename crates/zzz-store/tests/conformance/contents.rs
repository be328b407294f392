//! What a job is stored with: its script, its objects, its files and its parts.

use zzz_core::attempt::{Exit, Outcome, Report};
use zzz_core::flow::{self, LastStart, recover};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Epoch, Event, Generation};
use zzz_core::object::Hash;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::time::{Now, Time};
use zzz_store::ledger::{Activity, Order, Result};

use super::{Fixture, HERE, add_all, commit, tell};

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
