//! Damage to a file of the home while no daemon runs, and then what an operator would do: ask the doctor, and salvage.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde::Deserialize;

use crate::journal::{Event, Journal};
use crate::machine::Machine;
use crate::processes::Role;
use crate::stage::within;

const LEDGER: [&str; 3] = ["ledger.db", "ledger.db-wal", "ledger.mark"];
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
enum Harm {
    Delete,
    Empty,
    Cut,
    FlipBit,
    ZeroSector,
}

#[derive(Deserialize)]
struct Diagnosis {
    check: String,
    status: String,
    message: String,
}

pub fn strike(
    machine: &Machine,
    journal: &Journal,
    random: &mut Rng,
    announce: impl Fn(String) -> Result<()>,
) -> Result<()> {
    // After a power cut the mark lags, as the manual says, until the next commit.
    within(PATIENCE, || machine.tell("resume --queue timed").and_then(|_| machine.tell("add --queue timed -- true")))?;
    let door = machine.hold_door();
    let lock = File::open(machine.home().join("lock"))?;
    within(PATIENCE, || {
        machine.kill(|role| matches!(role, Role::Daemon | Role::Client))?;
        Ok(lock.try_lock()?)
    })?;
    let (file, harm) = choose(machine, random);
    announce(format!("{harm:?} {}", file.strip_prefix(machine.home())?.display()))?;
    do_harm(&file, harm, random)?;
    let damaged = ledger_in(&machine.home());
    lock.unlock()?;

    let is_damage = |it: &Diagnosis| it.check == "ledger" && it.status == "error";
    if !doctor(machine, &[])?.iter().any(is_damage) {
        // Then every promise must hold as if nothing had happened.
        return Ok(());
    }
    // A daemon that starts may write until it meets the damage.
    let is_refused = !machine.command(["daemon", "start"]).output()?.status.success();
    drop(door);
    let set_aside = || fs::read_dir(machine.home().join("damaged")).into_iter().flatten().flatten().map(|it| it.path());
    let earlier: Vec<_> = set_aside().collect();
    let report = doctor(machine, &["--salvage"])?;
    let mishandled = |how| journal.note(machine.host, Event::Mishandled { how });
    if let Some(failure) = report.iter().find(|it| is_damage(it) || it.check == "salvage" && it.status == "error") {
        return mishandled(format!("the salvage failed: {}", failure.message));
    }
    match set_aside().find(|folder| !earlier.contains(folder)) {
        Some(kept) if is_refused && ledger_in(&kept) != damaged => mishandled("the damaged files were changed".into())?,
        Some(_) => {}
        // The daemon has written over the damage with what belongs there, as a checkpoint may.
        None if !is_refused => return Ok(()),
        None => mishandled("the damaged files were not kept".into())?,
    }
    let lost = report.iter().find(|it| it.message.starts_with("lost, or removed"));
    let admitted_lost = lost.map(|it| ids(it.message.rsplit(": ").next().unwrap_or_default())).transpose()?;
    journal.note(machine.host, Event::Salvaged { admitted_lost: admitted_lost.unwrap_or_default() })?;
    machine.tell("apply standing.sexp").map(drop)
}

fn choose(machine: &Machine, random: &mut Rng) -> (PathBuf, Harm) {
    let harm =
        [Harm::Delete, Harm::Empty, Harm::Cut, Harm::FlipBit, Harm::FlipBit, Harm::ZeroSector][random.usize(..6)];
    let ledger = machine.home().join(LEDGER[[0, 0, 1, 1, 2][random.usize(..5)]]);
    let (wants_record, place) = (random.u8(0..4) == 0, random.usize(0..4));
    let mut records = machine.disk.files();
    records.retain(|file| file.ends_with("run"));
    records.sort_by_cached_key(|file| fs::metadata(file).and_then(|it| it.modified()).ok());
    match records.into_iter().nth_back(place).filter(|_| wants_record) {
        // The manual says that one which has gone cannot be told from one that never was.
        Some(record) => (record, Harm::FlipBit),
        None => (ledger, harm),
    }
}

fn do_harm(path: &Path, harm: Harm, random: &mut Rng) -> Result<()> {
    let (share, bit) = (random.f64(), random.u8(0..8));
    let file = File::options().read(true).write(true).open(path)?;
    let length = file.metadata()?.len();
    let at = (length as f64 * share) as u64;
    match harm {
        Harm::Delete => fs::remove_file(path)?,
        _ if length == 0 => {}
        Harm::Empty => file.set_len(0)?,
        Harm::Cut => file.set_len(at)?,
        Harm::FlipBit => {
            let mut byte = [0];
            file.read_exact_at(&mut byte, at)?;
            file.write_all_at(&[byte[0] ^ 1 << bit], at)?;
        }
        Harm::ZeroSector => file.write_all_at(&[0; 512], at / 512 * 512)?,
    }
    // Or a power cut would mend it.
    Ok(rustix::fs::syncfs(file)?)
}

fn ledger_in(folder: &Path) -> [Vec<u8>; 3] {
    LEDGER.map(|name| fs::read(folder.join(name)).unwrap_or_default())
}

fn doctor(machine: &Machine, flags: &[&str]) -> Result<Vec<Diagnosis>> {
    let output = machine.command(["doctor", "--json"]).args(flags).output()?;
    ensure!(!output.stdout.is_empty(), "the doctor has failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
}

/// From such as `1,5-7`.
fn ids(list: &str) -> Result<Vec<u64>> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let ranges: Option<Vec<_>> = list.split([',', ' ']).filter(|it| !it.is_empty()).map(range).collect();
    Ok(ranges.with_context(|| format!("{list:?} is no list of ids"))?.into_iter().flatten().collect())
}
