//! The SQLite ledger: the conformance suite, and what it makes of damaged files.

mod conformance;

use std::fs;

use conformance::{Fixture, add, commit};
use tempfile::TempDir;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::time::Time;
use zzz_store::home::{Home, Lock};
use zzz_store::ledger::{Error, Ledger, Result};
use zzz_store::sqlite::{Sqlite, salvage, verify};

const JOBS: u64 = 120;

struct OnDisk {
    home: Home,
    lock: Lock,
    _folder: TempDir,
}

impl Default for OnDisk {
    fn default() -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        let home = Home::at(folder.path()).and_then(|home| home.prepare().map(|()| home)).expect("a home");
        Self { lock: home.try_lock().ok().flatten().expect("its lock"), home, _folder: folder }
    }
}

impl Fixture for OnDisk {
    fn open(&self) -> Box<dyn Ledger> {
        Box::new(Sqlite::open(&self.home, &self.lock).expect("a sound ledger"))
    }
}

conformance::suite!(OnDisk);

impl OnDisk {
    fn jobs(&self) -> Result<Vec<Job>> {
        let mut ledger = Sqlite::open(&self.home, &self.lock)?;
        let ledger = ledger.read()?;
        (1..=JOBS).filter_map(|id| ledger.job(JobId(id)).transpose()).collect()
    }
}

#[test]
fn a_flipped_bit_is_reported_or_harmless_and_salvage_invents_nothing() {
    let original = OnDisk::default();
    let mut ledger = original.open();
    let add_one = |n| commit(&mut *ledger, |ledger| add(ledger, &format!(":name \"job{n}\" :label all"))).map(drop);
    (0..JOBS).try_for_each(add_one).unwrap();
    ledger.close().unwrap();
    drop(ledger);
    let jobs = original.jobs().unwrap();
    let [bytes, mark] = ["ledger.db", "ledger.mark"].map(|name| fs::read(original.home.root().join(name)).unwrap());

    let (mut reported, mut rescued) = (0, 0);
    for at in (0..bytes.len()).filter(|&at| bytes[at] != 0).step_by(211) {
        let copy = OnDisk::default();
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        fs::write(copy.home.root().join("ledger.db"), &damaged).unwrap();
        fs::write(copy.home.root().join("ledger.mark"), &mark).unwrap();
        match verify(&copy.home) {
            Ok(_) => assert_eq!(copy.jobs().unwrap(), jobs, "byte {at}"),
            Err(Error::Damaged(_)) => {
                let salvaged = salvage(&copy.home, &copy.lock, Time(1), |_| None).unwrap();
                assert_eq!(fs::read(salvaged.set_aside.join("ledger.db")).unwrap(), damaged, "byte {at}");
                assert_eq!(verify(&copy.home).unwrap().jobs + salvaged.missing.count(), JOBS, "byte {at}");
                assert!(copy.jobs().unwrap().iter().all(|job| job.place == jobs[job.id.0 as usize - 1].place));
                assert!(commit(&mut *copy.open(), |ledger| add(ledger, "")).unwrap() > JobId(JOBS));
                (reported, rescued) = (reported + 1, rescued + salvaged.kept);
            }
            Err(other) => panic!("byte {at}: {other}"),
        }
    }
    assert!(reported > 100 && rescued > reported * JOBS * 8 / 10, "{reported} reported, {rescued} rescued");
}

#[test]
fn salvage_keeps_how_hand_overs_were_settled() -> Result<()> {
    let (disk, landed) = (OnDisk::default(), Settlement::Landed(JobId(1)));
    commit(&mut *disk.open(), |ledger| add(ledger, "").and_then(|_| ledger.settle(Waybill(7), landed)))?;
    salvage(&disk.home, &disk.lock, Time(1), |_| None)?;
    assert_eq!(disk.open().read()?.settlement(Waybill(7))?, Some(landed));
    Ok(())
}
