//! Runs all of zzz at once under seeded faults, and checks its promises against what the jobs themselves wrote.
//!
//! Each [round](round) has two fresh [machines](machine), a [workload](workload) whose jobs are [witnesses](witness),
//! and some kinds of [fault](faults). All of them write to one [journal](journal), which the [checker](check) reads.
//! `scripts/torture` runs this as root, in a mount and a pid namespace of its own.

mod account;
mod cargo;
mod check;
mod disk;
mod faults;
mod journal;
mod link;
mod machine;
mod processes;
mod relay;
mod round;
mod stage;
mod witness;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::faults::Kind;
use crate::stage::Stage;
use crate::workload::Feat;

/// In fewer, the faults may by chance have thwarted one.
const ROUNDS_FOR_FEATS: u64 = 4;

#[derive(Parser)]
enum Command {
    /// Play rounds until enough faults have struck
    Run(Options),
    #[command(hide = true)]
    Act { part: String },
    #[command(hide = true)]
    Stray { presence: String },
    #[command(hide = true)]
    Listen,
    #[command(hide = true)]
    Link { socket: PathBuf },
}

#[derive(clap::Args)]
struct Options {
    /// A debug build of zzz, whose clock can be set
    #[arg(long)]
    zzz: PathBuf,

    /// How many are to strike
    #[arg(long, default_value_t = 10_000)]
    faults: u32,

    /// That of the first round; each round after it has the next
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Use only these kinds of fault
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,

    /// Go on after a round that fails
    #[arg(long)]
    keep_going: bool,

    /// Where the journal and the homes of a round that fails are kept
    #[arg(long)]
    evidence: PathBuf,
}

fn main() -> Result<ExitCode> {
    match Command::parse() {
        Command::Run(options) => return run(&options),
        Command::Act { part } => return witness::act(&serde_json::from_str(&part)?),
        Command::Stray { presence } => witness::stray(&serde_json::from_str(&presence)?)?,
        Command::Listen => witness::listen()?,
        Command::Link { socket } => link::carry(&socket)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn run(options: &Options) -> Result<ExitCode> {
    let stage = Stage::build(&options.zzz)?;
    let (mut struck, mut attempts, mut failed) = (BTreeMap::<Kind, u32>::new(), 0, Vec::new());
    let (mut seed, mut wanting) = (options.seed, BTreeSet::from(Feat::ALL));
    while struck.values().sum::<u32>() < options.faults && (failed.is_empty() || options.keep_going) {
        let evidence = options.evidence.join(seed.to_string());
        let played = round::play(&stage, seed, &options.only, &evidence)
            .with_context(|| format!("FAILED with --seed {seed}"))?;
        println!("seed {seed}: {} attempts; {}", played.attempts, faults::listed(&played.struck));
        if !played.findings.is_empty() {
            played.findings.iter().for_each(|finding| println!("  {finding}"));
            println!("  FAILED with --seed {seed}; the evidence is in {}", evidence.display());
            failed.push(seed);
        }
        ensure!(
            played.struck.values().any(|&count| count > 0) || !failed.is_empty(),
            "no fault has struck; may strace attach here?"
        );
        wanting.retain(|feat| !played.feats.contains(feat));
        played.struck.into_iter().for_each(|(kind, count)| *struck.entry(kind).or_default() += count);
        attempts += played.attempts;
        seed += 1;
    }
    let (rounds, faults) = (seed - options.seed, struck.values().sum::<u32>());
    println!("{rounds} rounds, {attempts} attempts, {faults} faults: {}", faults::listed(&struck));
    if failed.is_empty() {
        ensure!(wanting.is_empty() || rounds < ROUNDS_FOR_FEATS, "the workload never got these done: {wanting:?}");
        println!("No promise was broken.");
        return Ok(ExitCode::SUCCESS);
    }
    println!("These seeds failed: {failed:?}");
    Ok(ExitCode::FAILURE)
}
