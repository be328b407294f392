//! The benchmark. Each figure is a ratio to a peer measured in the same run, since absolute figures drift.
//!
//! Usage: `zzz-bench ZZZ DIRECTORY [GROUP…]`; `scripts/bench` builds and runs it. `docs/benchmark.md` has the method.

mod cluster;
mod dashboard;
mod growth;
mod library;
mod limits;
mod load;
mod monitors;
mod peers;
mod queue;
mod report;
mod routines;
mod services;
mod shipping;
mod soak;
mod stats;
mod steps;
mod table;
mod time;
mod trial;

use std::path::PathBuf;

use anyhow::{Context, Result};

use peers::Bench;
use report::Report;

type Group = fn(&Bench, &mut Report) -> Result<()>;

const GROUPS: [(&str, Group); 21] = [
    ("drain", queue::drain),
    ("add", queue::add),
    ("start", queue::add_to_start),
    ("load", queue::durable_adds),
    ("idle", queue::idle),
    ("million", queue::million),
    ("services", services::supervise),
    ("time", time::firing),
    ("steps", steps::steps),
    ("monitors", monitors::monitoring),
    ("stats", stats::summaries),
    ("dashboard", dashboard::pages),
    ("mirror", routines::mirrors),
    ("backup", routines::backups),
    ("shipping", shipping::shipping),
    ("cluster", cluster::claims),
    ("takeover", cluster::takeover),
    ("library", library::supervision),
    ("limits", limits::both_sides),
    ("growth", growth::tenfold),
    ("soak", soak::flatness),
];
/// These take long, and have no peer.
const ONLY_BY_NAME: [&str; 3] = ["limits", "growth", "soak"];

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [first, threads, work, count] = &arguments[..]
        && first == library::OURS
    {
        return library::ours::main(threads.parse()?, work.clone(), count.parse()?);
    }
    let mut arguments = arguments.into_iter();
    let mut path = || arguments.next().map(PathBuf::from).context("usage: zzz-bench ZZZ DIRECTORY [GROUP…]");
    let bench = Bench { zzz: path()?.canonicalize()?, directory: path()?.canonicalize()? };
    let wanted: Vec<_> = arguments.collect();
    if let Some(unknown) = wanted.iter().find(|name| GROUPS.iter().all(|(known, _)| known != name)) {
        anyhow::bail!("unknown group {unknown}; the groups are {}", GROUPS.map(|(name, _)| name).join(", "));
    }
    let mut report = Report::begin();
    let is_wanted = |name: &str| match wanted.is_empty() {
        true => !ONLY_BY_NAME.contains(&name),
        false => wanted.iter().any(|wanted| wanted == name),
    };
    for (name, group) in GROUPS.into_iter().filter(|(name, _)| is_wanted(name)) {
        group(&bench, &mut report).with_context(|| format!("in the group {name}"))?;
    }
    report.end()
}
