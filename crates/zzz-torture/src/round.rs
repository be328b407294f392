//! One round: two fresh machines are worked and tormented, then left in peace until they are done, and then judged.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;
use serde::Deserialize;

use crate::account::{Account, Job};
use crate::check;
use crate::faults::{Kind, MOST_SKEW_MICROS, Tormentor};
use crate::journal::{self, Event, Journal};
use crate::link::Door;
use crate::machine::{Host, Machine};
use crate::processes;
use crate::relay::Relay;
use crate::stage::{Stage, system, within};
use crate::workload::{self, Feat, GATHERING, SLEEPER, User};

const FAULTS: u32 = 50;
const USERS: usize = 2;
/// For a machine that is left in peace.
const PATIENCE: Duration = Duration::from_secs(90);
/// Something hangs if a round takes this long. On a loaded machine, a sound one has taken four minutes.
const LONGEST: Duration = Duration::from_secs(900);

pub struct Played {
    pub struck: BTreeMap<Kind, u32>,
    pub attempts: usize,
    pub feats: BTreeSet<Feat>,
    pub findings: Vec<String>,
}

struct Round<'a> {
    stage: &'a Stage,
    journal: Journal,
    machines: [Machine; 2],
    doors: [Door; 2],
}

pub fn play(stage: &Stage, seed: u64, only: &[Kind], evidence: &Path) -> Result<Played> {
    let mut random = Rng::with_seed(seed);
    let kinds = if only.is_empty() { Kind::some(&mut random) } else { only.into() };
    fs::create_dir(stage.round())?;
    let machines = [Machine::new(stage, Host::A)?, Machine::new(stage, Host::B)?];
    let (doors, relays) = ([Door::new(&machines[0])?, Door::new(&machines[1])?], [Relay::new()?, Relay::new()?]);
    let round = Round { stage, journal: Journal::create(&stage.journal())?, machines, doors };
    let mut tormentor = Tormentor::new(&round.machines, &round.journal, random.fork());

    let (is_done, done) = mpsc::channel::<()>();
    let accounts = thread::scope(|scope| {
        let round = &round;
        for ((machine, door), relay) in round.machines.iter().zip(&round.doors).zip(&relays) {
            let random = random.fork();
            scope.spawn(move || relay.serve(machine.host, &round.journal, random));
            scope.spawn(move || door.serve(machine));
        }
        let watchdog = scope.spawn(move || {
            let is_late = done.recv_timeout(LONGEST) == Err(RecvTimeoutError::Timeout);
            let hung: Vec<_> = processes::all().map(|it| format!("{} {:.80}", it.pid, it.words.join(" "))).collect();
            round.switch_off()?;
            ensure!(!is_late, "the round hung, with these processes: {hung:#?}");
            Ok(())
        });
        let accounts = round.perform(&relays, &mut random, || tormentor.torment(&kinds, FAULTS));
        drop(is_done);
        let watched = joined(watchdog);
        relays.iter().for_each(Relay::close);
        round.doors.iter().for_each(Door::close);
        watched.and(accounts)
    });

    let entries = journal::read(&stage.journal())?;
    let (accounts, trouble) = accounts.map_or_else(|error| (None, Some(format!("{error:#}"))), |it| (Some(it), None));
    let broken = check::check(&entries, accounts.as_ref());
    let findings: Vec<_> = broken.iter().map(ToString::to_string).chain(trouble).collect();
    if !findings.is_empty() {
        round.keep(evidence)?;
    }
    round.machines.iter().try_for_each(|machine| machine.disk.unmount())?;
    fs::remove_dir_all(stage.round())?;
    let attempts = entries.iter().filter(|entry| matches!(entry.event, Event::Began { .. })).count();
    Ok(Played {
        struck: tormentor.struck,
        attempts,
        feats: entries.iter().filter_map(|entry| Feat::of(&entry.event)).collect(),
        findings,
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread has panicked"))?
}

impl Round<'_> {
    fn perform(
        &self,
        relays: &[Relay; 2],
        random: &mut Rng,
        torment: impl FnOnce() -> Result<()>,
    ) -> Result<[Account; 2]> {
        for (machine, relay) in self.machines.iter().zip(relays) {
            workload::furnish(self.stage, machine, relay.port)?;
            machine.tell("apply standing.sexp")?;
        }
        let is_over = &AtomicBool::new(false);
        thread::scope(|scope| {
            let user = |number: usize| {
                let (machine, letter) = (&self.machines[number % 2], char::from(b'p' + (number / 2) as u8));
                let user = User {
                    stage: self.stage,
                    machine,
                    neighbour: self.neighbour(machine),
                    journal: &self.journal,
                    random: random.fork(),
                    prefix: format!("{}{letter}", machine.host),
                    is_operator: number < 2,
                };
                scope.spawn(move || user.work_until(|| is_over.load(Ordering::SeqCst)))
            };
            let users: Vec<_> = (0..2 * USERS).map(user).collect();
            let tormented = torment().or_else(|error| self.switch_off().and(Err(error)));
            is_over.store(true, Ordering::SeqCst);
            users.into_iter().map(joined).fold(tormented, Result::and)
        })?;
        self.machines.iter().try_for_each(|machine| self.see_it_at_work(machine))?;
        self.machines.iter().try_for_each(|machine| self.settle_hand_overs(machine))?;
        Ok([self.conclude(&self.machines[0])?, self.conclude(&self.machines[1])?])
    }

    fn neighbour(&self, machine: &Machine) -> &Path {
        &self.doors[1 - machine.host as usize].socket
    }

    fn was_salvaged(&self) -> Result<bool> {
        Ok(journal::read(&self.stage.journal())?.iter().any(|entry| matches!(entry.event, Event::Salvaged { .. })))
    }

    /// Whatever has happened, its schedule must fire again and its services must come back by themselves.
    fn see_it_at_work(&self, machine: &Machine) -> Result<()> {
        // Past every time that has been dealt with.
        machine.set_clock(MOST_SKEW_MICROS + 1)?;
        let runs = || machine.json::<Job>("ls --schedule tick").map(|runs| runs.iter().map(|run| run.id).max());
        let last = within(PATIENCE, runs)?;
        within(PATIENCE, || {
            ensure!(runs()? > last, "on {}, the schedule has stopped firing", machine.host);
            let has_come =
                |name| processes::present().any(|it| it.has_keeper && it.work == format!("{}-{name}", machine.host));
            ensure!(["steady", "second"].into_iter().all(has_come), "on {}, a service has stayed down", machine.host);
            Ok(())
        })?;
        machine.tell("schedule pause tick").map(drop)
    }

    fn settle_hand_overs(&self, machine: &Machine) -> Result<()> {
        let held: Vec<Job> = machine.json("ls --state held")?;
        held.iter().try_for_each(|job| workload::send(self.stage, machine, self.neighbour(machine), job.id))
    }

    fn conclude(&self, machine: &Machine) -> Result<Account> {
        #[derive(Deserialize)]
        struct Hook {
            backlog: u64,
        }
        machine.ask(&["cancel", "--label", SLEEPER], "")?;
        let was_salvaged = self.was_salvaged()?;
        if was_salvaged {
            // It pauses those that have lost their environment.
            machine.ask(&["resume", "--state", "paused"], "")?;
        }
        within(PATIENCE, || {
            machine.tell("sendmail -q")?;
            machine.tell(&format!("resume --queue {GATHERING}"))?;
            ensure!(machine.json::<Hook>("hooks")?.iter().all(|hook| hook.backlog == 0), "a hook is still owed events");
            for folder in ["incoming", "taken"] {
                let mut files = fs::read_dir(machine.home().join(folder))?.flatten();
                let is_waiting = files.any(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
                ensure!(!is_waiting, "on {}, a file stays in {folder}/", machine.host);
            }
            // A salvaged recipient counts as another, so nothing settles what was on its way there.
            let is_stuck = |job: &&Job| !(job.has_ended() || was_salvaged && job.state == "held");
            let jobs: Vec<Job> = machine.json("ls --all")?;
            let Some(stuck) = jobs.iter().find(is_stuck) else { return Ok(()) };
            let why = machine.tell(&format!("why {}", stuck.id))?;
            Err(anyhow!("on {}, job {} never ends: {}", machine.host, stuck.id, why.trim()))
        })?;
        let account = Account::of(machine)?;
        let diagnosis = machine.ask(&["doctor"], "")?;
        ensure!(diagnosis.status.success(), "{}", String::from_utf8_lossy(&diagnosis.stdout));
        machine.tell("daemon stop --all")?;
        let survivors = processes::present().filter(|presence| presence.host == machine.host).collect();
        self.journal.note(machine.host, Event::Stopped { work: None, survivors })?;
        Ok(account)
    }

    fn switch_off(&self) -> Result<()> {
        self.machines.iter().try_for_each(|machine| {
            // First, since whoever holds the door may be waiting for one of its processes.
            machine.halt()?;
            *machine.hold_door() = false;
            machine.halt()
        })
    }

    fn keep(&self, evidence: &Path) -> Result<()> {
        if evidence.exists() {
            fs::remove_dir_all(evidence)?;
        }
        fs::create_dir_all(evidence)?;
        fs::copy(self.stage.journal(), evidence.join("journal"))?;
        let copy =
            |machine: &Machine| system("cp", ["-r".into(), machine.home(), evidence.join(machine.host.to_string())]);
        self.machines.iter().try_for_each(copy)
    }
}
