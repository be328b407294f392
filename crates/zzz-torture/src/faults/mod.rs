//! The faults. Some strike at an instant; the others last for a while, and more may strike meanwhile.

mod damage;
mod failing_calls;

use std::collections::BTreeMap;
use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use fastrand::Rng;
use rustix::process::{Resource, Signal};
use serde::{Deserialize, Serialize};

use crate::journal::{Event, Journal, Victim};
use crate::machine::Machine;
use crate::processes::{Process, Role};
use crate::stage::within;
use failing_calls::Tracer;

/// A clock stays this near to the truth, since a schedule may repeat itself after a step back of over 25 hours.
pub const MOST_SKEW_MICROS: i64 = 12 * 3_600_000_000;
/// Linux refuses to poll more than the limit, which no real shortage would put so low.
const FEWEST_DESCRIPTORS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    KillDaemon,
    KillNursery,
    KillKeeper,
    PowerCut,
    FullDisk,
    FailingWrites,
    FailingSyncs,
    NoDescriptors,
    NoProcesses,
    ClockStep,
    Damage,
}

impl Kind {
    /// A round has only some kinds. Each fault excuses something, so one that is left out makes the checks stricter.
    pub fn some(random: &mut Rng) -> Vec<Self> {
        let all = Self::value_variants();
        let one_in = random.u8(1..=4);
        let kinds: Vec<_> = all.iter().copied().filter(|_| random.u8(0..one_in) == 0).collect();
        if kinds.len() < 2 { Self::some(random) } else { kinds }
    }

    fn weight(self) -> usize {
        match self {
            Self::KillDaemon => 8,
            Self::Damage => 1,
            _ => 4,
        }
    }
}

pub fn listed(counts: &BTreeMap<Kind, u32>) -> String {
    let named = |(kind, count): (&Kind, _)| Some(format!("{count} {}", kind.to_possible_value()?.get_name()));
    counts.iter().filter_map(named).collect::<Vec<_>>().join(", ")
}

/// A fault that lasts until it is healed.
enum Affliction<'a> {
    FullDisk(&'a Machine),
    FailingCalls(Kind, Tracer),
    Starved(&'a Machine, Resource),
}

pub struct Tormentor<'a> {
    machines: &'a [Machine; 2],
    journal: &'a Journal,
    random: Rng,
    afflictions: Vec<Affliction<'a>>,
    skews: [i64; 2],
    pub struck: BTreeMap<Kind, u32>,
}

impl<'a> Tormentor<'a> {
    pub fn new(machines: &'a [Machine; 2], journal: &'a Journal, random: Rng) -> Self {
        Self { machines, journal, random, afflictions: Vec::new(), skews: [0; 2], struck: BTreeMap::new() }
    }

    /// Leaves both machines sound.
    pub fn torment(&mut self, kinds: &[Kind], count: u32) -> Result<()> {
        let lots: Vec<_> = kinds.iter().flat_map(|&kind| std::iter::repeat_n(kind, kind.weight())).collect();
        let mut plan = self.random.fork();
        for _ in 0..count {
            // So that what one fault happens to find does not change the choice of the next.
            self.random = plan.fork();
            // The next strikes a recovery from the last, or a machine that is at work again.
            let longest = if self.random.bool() { 40 } else { 400 };
            sleep(Duration::from_millis(self.random.u64(0..longest)));
            let (kind, machine) = (lots[self.random.usize(..lots.len())], &self.machines[self.random.usize(..2)]);
            let (healed, lasting) =
                self.afflictions.drain(..).partition(|_| kind == Kind::Damage || self.random.bool());
            self.afflictions = lasting;
            self.heal(healed)?;
            self.strike(kind, machine)?;
        }
        let last = std::mem::take(&mut self.afflictions);
        self.heal(last)
    }

    fn strike(&mut self, kind: Kind, machine: &'a Machine) -> Result<()> {
        const OWN: [Role; 4] = [Role::Daemon, Role::Daemon, Role::Nursery, Role::Keeper];
        let role = match kind {
            Kind::KillDaemon => Some(Role::Daemon),
            Kind::KillNursery => Some(Role::Nursery),
            Kind::KillKeeper => Some(Role::Keeper),
            Kind::FailingWrites | Kind::FailingSyncs => self.random.choice([Role::Daemon, Role::Daemon, Role::Keeper]),
            Kind::NoDescriptors | Kind::NoProcesses => self.random.choice(OWN),
            Kind::PowerCut | Kind::FullDisk | Kind::ClockStep | Kind::Damage => None,
        };
        let Ok(victim) = role.map(|role| self.victim(machine, role)).transpose() else { return Ok(()) };
        let journal = self.journal;
        let announce = |how: String| {
            journal.note(
                machine.host,
                Event::Fault { kind, victim: victim.as_ref().map(|it| Victim { pid: it.pid, parent: it.parent }), how },
            )
        };
        match (kind, &victim) {
            (Kind::PowerCut, _) => self.cut_power(machine, announce)?,
            (Kind::FullDisk, _) => self.fill(machine, announce)?,
            (Kind::ClockStep, _) => self.step_clock(machine, announce)?,
            (Kind::Damage, _) => damage::strike(machine, journal, &mut self.random, announce)?,
            (Kind::FailingWrites | Kind::FailingSyncs, Some(victim)) => {
                let tracer = Tracer::attach(machine, victim, kind, &mut self.random, announce)?;
                self.afflictions.push(Affliction::FailingCalls(kind, tracer));
                // It counts only if some call does fail.
                return Ok(());
            }
            (Kind::NoDescriptors, Some(victim)) => {
                let open = std::fs::read_dir(format!("/proc/{}/fd", victim.pid)).map_or(0, Iterator::count) as u64;
                let most = (open + self.random.u64(0..6)).saturating_sub(3).max(FEWEST_DESCRIPTORS);
                announce(format!("{:?} may have {most}, and has {open}", victim.role()))?;
                return self.starve(kind, machine, victim, Resource::Nofile, most);
            }
            (Kind::NoProcesses, Some(victim)) => {
                announce(format!("{:?}", victim.role()))?;
                return self.starve(kind, machine, victim, Resource::Nproc, 1);
            }
            (_, victim) => {
                announce(String::new())?;
                victim.iter().for_each(|victim| victim.signal(Signal::KILL));
            }
        }
        *self.struck.entry(kind).or_default() += 1;
        Ok(())
    }

    /// Waits a little for one, since the last fault may have left none.
    fn victim(&mut self, machine: &Machine, role: Role) -> Result<Process> {
        let place = self.random.usize(..);
        within(Duration::from_millis(500), || {
            let mut found = machine.processes();
            found.retain(|process| process.role() == role);
            place.checked_rem(found.len()).map(|at| found.swap_remove(at)).context("there is none")
        })
    }

    fn cut_power(&mut self, machine: &Machine, announce: impl Fn(String) -> Result<()>) -> Result<()> {
        let _door = machine.hold_door();
        machine.halt()?;
        // The kernel may write any file back at any time, and leave the others.
        let (mut files, share) = (machine.disk.files(), [0.0, 0.0, 0.05, 0.5][self.random.usize(..4)]);
        let mut random = self.random.fork();
        files.retain(|file| !file.starts_with(machine.disk.root.join("filler")) && random.f32() < share);
        files.iter().try_for_each(|file| File::open(file)?.sync_data())?;
        announce(format!("{} files were written back", files.len()))?;
        machine.disk.lose_power()?;
        // The cut may have undone the healing of a full disk.
        let is_full = |it: &Affliction<'_>| matches!(it, Affliction::FullDisk(full) if full.host == machine.host);
        if self.afflictions.iter().any(is_full) { Ok(()) } else { machine.disk.make_room() }
    }

    fn fill(&mut self, machine: &'a Machine, announce: impl Fn(String) -> Result<()>) -> Result<()> {
        self.afflictions.push(Affliction::FullDisk(machine));
        // With a little to spare, zzz takes work on and the disk fills under it.
        match (self.random.u8(0..8), self.random.u64(0..3)) {
            (0, spare) => {
                announce(format!("{} inodes", spare * 6)).and_then(|()| machine.disk.take_inodes_but(spare * 6))
            }
            (_, spare) => {
                announce(format!("{} kB", spare * 150)).and_then(|()| machine.disk.take_space_but(spare * 150_000))
            }
        }
    }

    fn step_clock(&mut self, machine: &Machine, announce: impl Fn(String) -> Result<()>) -> Result<()> {
        let (skew, most) =
            (&mut self.skews[machine.host as usize], [3_000_000, MOST_SKEW_MICROS][self.random.usize(..2)]);
        *skew = (*skew + self.random.i64(-most..most)).clamp(-MOST_SKEW_MICROS, MOST_SKEW_MICROS);
        announce(format!("{} s ahead", *skew / 1_000_000))?;
        machine.set_clock(*skew)
    }

    fn starve(
        &mut self,
        kind: Kind,
        machine: &'a Machine,
        victim: &Process,
        resource: Resource,
        most: u64,
    ) -> Result<()> {
        let has_struck = machine.limit(std::slice::from_ref(victim), resource, Some(most))?;
        self.afflictions.push(Affliction::Starved(machine, resource));
        *self.struck.entry(kind).or_default() += u32::from(has_struck);
        Ok(())
    }

    fn heal(&mut self, afflictions: Vec<Affliction<'_>>) -> Result<()> {
        for affliction in afflictions {
            match affliction {
                Affliction::FullDisk(machine) => machine.disk.make_room()?,
                Affliction::FailingCalls(kind, tracer) => {
                    *self.struck.entry(kind).or_default() += u32::from(tracer.detach()?);
                }
                // Its children have inherited the limit, and one may be born during the first pass.
                Affliction::Starved(machine, resource) => {
                    (0..3).try_for_each(|_| machine.limit(&machine.processes(), resource, None).map(drop))?;
                }
            }
        }
        Ok(())
    }
}
