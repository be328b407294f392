//! What every job, step, service and hook runs. It plays its part, and writes what it sees and does in the journal.

use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cargo::Cargo;
use crate::journal::{Attempt, Event, Journal};
use crate::machine::Host;
use crate::processes::{self, Presence};
use crate::stage::Stage;

/// What a part exits with when it is meant to fail.
const FAILS: u8 = 3;
/// What it exits with when a fault has kept it from playing.
const THWARTED: u8 = 99;
/// Longer than any round.
pub const FOR_EVER: u64 = 3_600_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub work: String,
    /// Of a queue that has only one.
    pub slot: Option<String>,
    pub lines: u32,
    pub millis: u64,
    pub stray: Option<Stray>,
    /// How many of its attempts fail.
    pub failures: u32,
    pub fails_on: Option<Host>,
    /// Each is run with `zzz step`, and followed by a checkpoint.
    pub steps: Vec<Part>,
    pub cargo: Option<Cargo>,
    pub reads_items: bool,
}

/// A process that is left behind by a double fork, and ignores TERM.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stray {
    InSession,
    OutOfSession,
}

impl Part {
    pub fn argv(&self, stage: &Stage) -> Result<[String; 3]> {
        Ok([stage.witness().display().to_string(), "act".into(), serde_json::to_string(self)?])
    }

    pub fn presence(&self, host: Host, job: Option<u64>, keeper: i32) -> Presence {
        let (work, slot) = (self.work.clone(), self.slot.as_ref().map(|slot| format!("{host}/{slot}")));
        Presence { host, work, job, slot, keeper, has_left_session: false, has_keeper: true }
    }
}

pub fn output(attempt: &Attempt, lines: u32) -> String {
    (0..lines).map(|line| format!("{} {} {line}\n", attempt.work, attempt.number)).collect()
}

struct Witness {
    stage: Stage,
    journal: Journal,
    host: Host,
}

impl Witness {
    fn new() -> Result<Self> {
        let (stage, host) = (Stage::around()?, Host::of_uid(rustix::process::getuid().as_raw()));
        Ok(Self { journal: Journal::open(&stage.journal())?, stage, host: host.context("this is no machine's user")? })
    }

    fn note(&self, event: Event) -> Result<()> {
        self.journal.note(self.host, event)
    }

    fn play(&self, part: &Part, attempt: &Attempt, presence: Presence) -> Result<u8> {
        if let Some(stray) = part.stray {
            let presence = Presence { has_left_session: stray == Stray::OutOfSession, ..presence };
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", r#"trap '' TERM; "$0" stray "$1" &"#]).arg(self.stage.witness());
            shell.arg(serde_json::to_string(&presence)?).stderr(Stdio::null()).status()?;
        }
        if let Some(cargo) = &part.cargo {
            self.note(Event::Unloaded { attempt: attempt.clone(), is_whole: cargo.is_whole()? })?;
        }
        if part.reads_items {
            self.note(Event::Read { attempt: attempt.clone(), items: io::stdin().lines().collect::<Result<_, _>>()? })?;
        }
        if !part.steps.is_empty() {
            self.take_steps(part)?;
        }
        let output = output(attempt, part.lines);
        let (early, late) = output.as_bytes().split_at(output.len() / 2);
        io::stdout().write_all(early)?;
        sleep(Duration::from_millis(part.millis));
        io::stdout().write_all(late)?;
        Ok(if attempt.number <= part.failures || part.fails_on == Some(self.host) { FAILS } else { 0 })
    }

    fn take_steps(&self, part: &Part) -> Result<()> {
        let zzz = |words: &[&str]| {
            let output = Command::new(self.stage.zzz()).args(words).stderr(Stdio::inherit()).output()?;
            ensure!(output.status.success(), "zzz {} has failed", words[0]);
            Ok(String::from_utf8(output.stdout)?)
        };
        let loaded = zzz(&["checkpoint", "load"])?.lines().last().map_or(Ok(0), str::parse)?;
        self.note(Event::CheckpointLoaded { work: part.work.clone(), state: loaded })?;
        for (state, step) in (loaded + 1..).zip(&part.steps) {
            let [program, verb, json] = step.argv(&self.stage)?;
            let result = zzz(&["step", &step.work, "--", &program, &verb, &json])?;
            self.note(Event::StepKept { work: step.work.clone(), result })?;
            zzz(&["checkpoint", if state % 2 == 0 { "save" } else { "append" }, &state.to_string()])?;
            self.note(Event::CheckpointSaved { work: part.work.clone(), state })?;
        }
        Ok(())
    }
}

pub fn act(part: &Part) -> Result<ExitCode> {
    let (witness, variable) = (Witness::new()?, |name| std::env::var(name).ok());
    let attempt = Attempt {
        work: part.work.clone(),
        job: variable("ZZZ_JOB").and_then(|id| id.parse().ok()),
        step: variable("ZZZ_STEP"),
        number: variable("ZZZ_ATTEMPT").context("it has no ZZZ_ATTEMPT")?.parse()?,
    };
    let keeper = rustix::process::getsid(None)?.as_raw_pid();
    let own = part.presence(witness.host, attempt.job, keeper);
    let is_rival = |other: &Presence| other.work == own.work || own.slot.is_some() && other.slot == own.slot;
    let (scheduled, rivals) = (variable("ZZZ_SCHEDULED_AT"), processes::present().filter(is_rival).collect());
    witness.note(Event::Began { attempt: attempt.clone(), keeper, scheduled, rivals })?;
    let (status, lines) = witness.play(part, &attempt, own).map_or((THWARTED, 0), |status| (status, part.lines));
    witness.note(Event::Ended { attempt, status, lines })?;
    Ok(status.into())
}

pub fn stray(presence: &Presence) -> Result<()> {
    if presence.has_left_session {
        rustix::process::setsid()?;
    }
    sleep(Duration::from_millis(FOR_EVER));
    Ok(())
}

/// The hook that hears of each job's end.
pub fn listen() -> Result<()> {
    #[derive(Deserialize)]
    struct Job {
        id: u64,
    }
    let witness = Witness::new()?;
    let mut jobs = serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter::<Job>();
    jobs.try_for_each(|job| witness.note(Event::HookTold { id: job?.id }))
}
