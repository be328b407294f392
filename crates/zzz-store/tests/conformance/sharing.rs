//! What nodes need of a ledger that they share.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use zzz_core::id::JobId;
use zzz_core::life::{Epoch, Event};
use zzz_core::node::{Node, NodeId};
use zzz_core::queue::{Settings, Share};
use zzz_core::resource::Units;
use zzz_core::state::Stage;
use zzz_core::time::{Now, Time};
use zzz_core::trace::{Entry, Note};
use zzz_store::home::Home;
use zzz_store::ledger::{About, Error, Ledger, Order, Result, Snapshot, Transaction, Version};
use zzz_store::papers::{self, BLOCK_BYTES, Edit, Owner, Papers, Shelf, Sums};

use super::{Fixture, add_all, commit, name, numbers, tell};

const A: NodeId = NodeId(7);
const B: NodeId = NodeId(8);
const HOUR: Duration = Duration::from_secs(3600);

fn node(id: NodeId) -> Node {
    let (tags, singletons, lacks) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let ([host, home, version, boot], name) = (Default::default(), name(&format!("n{}", id.0)));
    Node {
        id,
        name,
        tags,
        is_client: false,
        is_draining: false,
        host,
        home,
        token: 1,
        version,
        lease: HOUR,
        boot,
        singletons,
        lacks,
    }
}

/// Starts what the node can, which is all that does not require `lacked`. Also counts the jobs that were judged.
fn start(ledger: &mut dyn Ledger, node: NodeId, limit: u64, lacked: &str) -> Result<(Vec<u64>, u64)> {
    commit(ledger, |ledger| {
        let mut judged = 0;
        let mut jobs = ledger.claim(&name("default"), node, limit, &mut |ledger, job| {
            judged += 1;
            Ok(ledger.definition(job.definition)?.requires.iter().all(|tag| **tag != *lacked))
        })?;
        for job in &mut jobs {
            let was = Version::of(job);
            job.seat.node = node;
            job.life.step(&Default::default(), &Event::Claimed(Epoch::default()), Now::default());
            ledger.update(job, was)?;
        }
        Ok((numbers(jobs.iter().map(|job| job.id)), judged))
    })
}

pub fn slots_are_each_nodes_own_within_a_limit_over_all(fixture: &impl Fixture) -> Result<()> {
    let ledger = &mut *fixture.open();
    add_all(ledger, &[""; 9])?;
    commit(ledger, |ledger| {
        ledger.set_queue(&name("default"), Settings { limit: Some(6), ..Settings::with_slots(2) })?;
        ledger.set_share(&name("default"), B, Some(Share { slots: 3, resources: Units::default() }))
    })?;
    assert_eq!(start(ledger, A, 9, "")?.0, [1, 2]);
    assert!(start(ledger, A, 9, "")?.0.is_empty());
    assert_eq!(start(ledger, B, 9, "")?.0, [3, 4, 5]);
    assert_eq!(start(ledger, NodeId(9), 9, "")?.0, [6]);
    let ledger = ledger.read()?;
    assert_eq!(numbers(ledger.held_by(B, None)?.iter()), [3, 4, 5]);
    assert!(ledger.held_by(B, Some(&name("timed")))?.is_empty());
    assert_eq!(numbers(ledger.jobs(&[JobId(5), JobId(99), JobId(2)])?.iter().map(|job| job.id)), [2, 5]);
    Ok(())
}

pub fn a_claim_passes_over_whole_fits_and_keeps_the_order(fixture: &impl Fixture) -> Result<()> {
    let ledger = &mut *fixture.open();
    commit(ledger, |ledger| ledger.set_queue(&name("default"), Settings::with_slots(99)))?;
    add_all(ledger, &[":require gpu"; 200])?;
    add_all(ledger, &[":cwd \"/a\"", "", ":cwd \"/a\"", ":priority 1 :require ssd", "", ":priority 2 :require gpu"])?;
    let (started, judged) = start(ledger, A, 4, "gpu")?;
    assert_eq!(started, [204, 201, 202, 203]);
    assert!(judged <= 8, "{judged}");
    assert_eq!(start(ledger, A, 4, "gpu")?.0, [205]);
    assert_eq!(start(ledger, B, 2, "")?, (vec![206, 1], 2));
    Ok(())
}

pub fn a_lease_is_renewed_by_its_holder_until_it_is_taken_away(fixture: &impl Fixture) -> Result<()> {
    let ledger = &mut *fixture.open();
    let lease = |ledger: &mut dyn Ledger, id| ledger.read()?.node(id).map(|node| node.expect("a node").1);
    commit(ledger, |ledger| {
        [A, B].into_iter().try_for_each(|id| ledger.set_node(&node(id)))?;
        ledger.grant_lease(A, 1, HOUR).and_then(|()| ledger.grant_lease(B, 2, Duration::ZERO))
    })?;
    let first = ledger.renew(A, 1, Duration::ZERO)?.expect("it is the holder");
    assert!(first.next_end.is_some_and(|end| end <= first.now), "that of B has ended");
    assert!(lease(ledger, A)?.remaining() > Some(HOUR / 2), "a renewal never shortens it");
    assert_eq!(ledger.renew(A, 2, HOUR)?, None);

    let term = lease(ledger, B)?.term;
    let revoked = commit(ledger, |ledger| Ok([ledger.revoke_lease(A, None)?, ledger.revoke_lease(B, None)?]))?;
    assert_eq!((revoked, lease(ledger, B)?.left), ([false, true], None));
    assert_eq!(ledger.renew(A, 1, HOUR)?.map(|it| (it.term, it.next_end)), Some((first.term, None)));
    assert_eq!(ledger.renew(B, 2, HOUR)?.map(|it| it.term), Some(term + 1));

    commit(ledger, |ledger| ledger.grant_lease(A, 3, Duration::ZERO))?;
    assert_eq!(ledger.renew(A, 1, HOUR)?, None, "the next daemon has it");
    assert!(lease(ledger, A).is_ok_and(|lease| lease.is_live() && lease.term == first.term));
    assert!(!commit(ledger, |ledger| ledger.revoke_lease(A, Some(1)))?);
    assert!(commit(ledger, |ledger| ledger.revoke_lease(A, Some(3)))?);
    Ok(())
}

pub fn a_node_takes_its_units_and_shares_with_it(fixture: &impl Fixture) -> Result<()> {
    let ledger = &mut *fixture.open();
    let (declaration, unit) = super::declare(r#"(service a (run "a"))"#);
    commit(ledger, |ledger| {
        ledger.keep(&declaration)?;
        for id in [A, B] {
            ledger.set_node(&node(id)).and_then(|()| ledger.grant_lease(id, 1, HOUR))?;
            ledger.set_share(&name("default"), id, Some(Share { slots: 3, resources: Units::default() }))?;
            ledger.set_unit(id, None, Some(&unit))?;
        }
        Ok(())
    })?;
    commit(ledger, |ledger| ledger.remove_node(A))?;
    assert_eq!(ledger.renew(A, 1, HOUR)?, None);
    let ledger = ledger.read()?;
    assert_eq!(ledger.nodes()?.into_iter().map(|(node, _)| node).collect::<Vec<_>>(), [node(B)]);
    assert_eq!((ledger.units(A)?.len(), ledger.units(B)?.len()), (0, 1));
    assert_eq!(ledger.queues()?[0].shares.keys().collect::<Vec<_>>(), [&B]);
    ledger.object(declaration.hash()).map(drop)
}

/// Counts the blocks that it is given.
struct Counted<'a>(&'a mut dyn Ledger, usize);

impl Shelf for Counted<'_> {
    fn list(&mut self, owner: Owner, prefix: &str) -> Result<Papers> {
        Snapshot::papers(&*self.0.read()?, owner, prefix)
    }

    fn get(&mut self, owner: Owner, path: &str, numbers: std::ops::Range<u64>) -> Result<Vec<Vec<u8>>> {
        self.0.read()?.blocks(owner, path, numbers)
    }

    fn edit(&mut self, owner: Owner, edits: Vec<Edit>) -> Result<()> {
        self.1 += edits.iter().filter(|edit| matches!(edit, Edit::Put { .. })).count();
        commit(self.0, |ledger| Transaction::edit_papers(ledger, owner, &edits))
    }
}

pub fn papers_make_one_directory_like_another(fixture: &impl Fixture) -> Result<()> {
    let (folder, job, sums, mut ledger) = (tempfile::tempdir()?, JobId(1), Sums::default(), fixture.open());
    let [from, to] = ["from", "to"].map(|name| Home::at(&folder.path().join(name)).expect("a home"));
    to.prepare().expect("it can be made");
    let write = |path: &str, bytes: &[u8]| {
        let path = from.job(job).join(path);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, bytes))
    };
    let mut carry = |prefix| {
        let mut shelf = Counted(&mut *ledger, 0);
        papers::send(&mut shelf, job, &from.job(job), &[prefix], &sums)?;
        papers::fetch(&mut shelf, &to, job, &sums).map(|_| shelf.1)
    };
    let read = |path: &str| fs::read(to.job(job).join(path)).ok();
    let log: Vec<_> = (0..40 * BLOCK_BYTES + 9).map(|at| (at % 251) as u8).collect();

    write("output.log", &log[..log.len() - 5]).and_then(|()| write("steps/a/state.log", &log))?;
    write("steps/a/stdout", b"").and_then(|()| write("work/run", b"its own")).and_then(|()| write("notes", b"too"))?;
    std::os::unix::fs::symlink(from.job(job).join("notes"), from.job(job).join("steps/a/done"))?;
    assert_eq!(carry("")?, 41 + 41 + 1);
    assert!(read("steps/a/state.log").as_ref() == Some(&log) && read("steps/a/stdout") == Some(Vec::new()));
    assert_eq!(["work/run", "notes", "steps/a/done"].map(read), [None, None, None]);

    write("output.log", &log).and_then(|()| write("steps/a/state.log", b"short"))?;
    assert_eq!(carry("output.")?, 1);
    assert!(read("output.log").as_ref() == Some(&log) && read("steps/a/state.log").as_ref() == Some(&log));
    fs::remove_file(from.job(job).join("steps/a/stdout"))?;
    assert_eq!(carry("steps/a/")?, 1);
    assert_eq!((read("steps/a/state.log"), read("steps/a/stdout")), (Some(b"short".into()), None));

    fs::rename(to.job(job).join("steps"), folder.path().join("elsewhere"))?;
    std::os::unix::fs::symlink(folder.path().join("elsewhere"), to.job(job).join("steps"))?;
    write("steps/a/state.log", b"new")?;
    carry("")?;
    assert_eq!(fs::read(folder.path().join("elsewhere/a/state.log"))?, b"short", "no link is written through");
    assert_eq!(read("steps/a/state.log"), Some(b"new".into()));
    Ok(())
}

pub fn reading_ahead_and_changing_many_rows_change_no_answer(fixture: &impl Fixture) -> Result<()> {
    let (ledger, ids) = (&mut *fixture.open(), (1..=300).map(JobId).collect::<Vec<_>>());
    add_all(ledger, &[""; 300])?;
    commit(ledger, |ledger| ledger.set_needs(JobId(9), &[JobId(1)]))?;
    let stale = ledger.read()?.listed_job(JobId(5))?;
    commit(ledger, |ledger| {
        ledger.read_ahead(&ids)?;
        ledger.set_needs(JobId(8), &[JobId(2)])?;
        for &id in &ids {
            ledger.record(&Entry::new(Time(id.0 as i64), Note::new("pause", ""), Vec::new()))?;
            tell(ledger, id, Event::Pause, 0)?;
        }
        tell(ledger, JobId(300), Event::Resume, 0)?;
        let dependants = [1, 2, 3].map(|id| ledger.dependants(JobId(id)).map(|ids| numbers(ids.iter())));
        assert_eq!(dependants, [Ok(vec![9]), Ok(vec![8]), Ok(vec![])]);
        ledger.remove(&ledger.listed_job(JobId(299))?)?;
        ledger.job(JobId(299)).map(|job| assert!(job.is_none()))
    })?;
    let jobs = ledger.read()?.jobs(&ids)?;
    assert_eq!(jobs.iter().filter(|job| job.life.stage() == Stage::Parked).count(), 298);
    assert_eq!(ledger.read()?.trace(About::Anything, 0..u64::MAX, Order::OldestFirst, 999)?.len(), 300);

    let changes = [&jobs[0], &stale, &jobs[1]];
    let result = commit(ledger, |ledger| changes.iter().try_for_each(|job| ledger.update(job, Version::of(job))));
    assert_eq!(result, Err(Error::Conflict(stale.id)));
    Ok(())
}
