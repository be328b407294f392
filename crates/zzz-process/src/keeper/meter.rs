//! Readings of the memory and the CPU time of an attempt's whole tree, and when to take the next.
//!
//! A tree that has used no CPU since the last sample cannot have grown, so an idle one costs one call for each process.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use crate::identity::{Process, Stat, own_pid};
use crate::monitor::{Gauge, Monitor, micros};
use crate::protocol::Usage;
use crate::{sys, tree};

/// The first and the longest pause between samples. Each is twice the last, unless memory is growing.
const WITH_LIMITS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
const WITHOUT: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
/// A tree that is slow to read is read so seldom that this takes a fiftieth of the time, up to this pause.
const COSTLY_PAUSE: Duration = Duration::from_secs(10);
/// A share of the CPU is an average over at least this long.
const SHARE_WINDOW: Duration = Duration::from_secs(3);
/// Samples in a row that leave the maps unread since the resident sets have not grown. Copying on write does not grow them.
const MOST_SKIPS: u32 = 7;

pub struct Meter {
    pub usage: Usage,
    /// Of the processes that the keeper has reaped, with all that they had.
    reaped_cpu: Duration,
    known: HashSet<Process>,
    /// Their CPU clocks, just before the last sample.
    pulse: Vec<(i32, Option<Duration>)>,
    resident: u64,
    /// The most that was resident when the maps were read, and the samples since they last were.
    mapped: (u64, u32),
    /// When the present window began, and the CPU time by then.
    window: (Duration, Duration),
    pause: Duration,
    pub due: Option<Duration>,
}

impl Meter {
    /// A service is sampled only for the sake of its limits, so that an idle one never wakes its keeper.
    pub fn new(monitor: &Monitor, is_service: bool) -> Self {
        let (first, _) = pace(monitor);
        Self {
            usage: Usage::default(),
            reaped_cpu: Duration::ZERO,
            known: HashSet::new(),
            pulse: Vec::new(),
            resident: 0,
            mapped: (0, 0),
            window: Default::default(),
            pause: first,
            due: (!is_service || pace(monitor) == WITH_LIMITS).then_some(first),
        }
    }

    pub fn reaped(&mut self, used: Usage) {
        self.reaped_cpu += used.cpu;
        self.usage.cpu = self.usage.cpu.max(self.reaped_cpu);
        self.usage.peak_memory = self.usage.peak_memory.max(used.peak_memory);
    }

    /// Takes a sample if one is due. A probe is no part of the tree.
    pub fn read(&mut self, now: Duration, monitor: &Monitor, probe: Option<Pid>) -> Vec<(Gauge, u64)> {
        if self.due.is_none_or(|due| due > now) {
            return Vec::new();
        }
        let (began, (shortest, longest), mut readings) = (Instant::now(), pace(monitor), Vec::new());
        self.pause = (self.pause * 2).min(longest);
        let mut pulse: Vec<_> = self.known.iter().map(|process| (process.pid, sys::cpu_clock(process.pid))).collect();
        pulse.sort_unstable();
        if pulse.is_empty() || pulse != self.pulse {
            let (limit, before) = (monitor.limit(Gauge::Memory), self.resident);
            let mut memory = self.sample(probe, limit);
            // A process that exits during a walk leaves its share of a page to be counted again with the others, and
            // its CPU time to be charged to the next window.
            let ends_window = monitor.limit(Gauge::CpuShare).is_some() && now - self.window.0 >= SHARE_WINDOW;
            if ends_window || limit.is_some_and(|limit| memory > limit) {
                memory = memory.min(self.sample(probe, limit));
            }
            self.usage.peak_memory = self.usage.peak_memory.max(memory);
            readings.push((Gauge::Memory, memory));
            if limit.is_some_and(|limit| self.resident > before + limit / 32) {
                self.pause = shortest;
            }
            let cpu_left =
                monitor.limit(Gauge::CpuTime).map(|it| Duration::from_micros(it).saturating_sub(self.usage.cpu));
            self.pause = self.pause.min(cpu_left.unwrap_or(longest).max(shortest));
        }
        self.pulse = pulse;
        readings.push((Gauge::CpuTime, micros(self.usage.cpu)));
        if now - self.window.0 >= SHARE_WINDOW {
            let (since, cpu) = std::mem::replace(&mut self.window, (now, self.usage.cpu));
            readings.push((Gauge::CpuShare, micros(self.usage.cpu - cpu) * 100 / micros(now - since)));
        }
        self.due = Some(now + self.pause.max((began.elapsed() * 50).min(COSTLY_PAUSE)));
        readings
    }

    /// Gives the tree's memory, or zero if that is not over the limit and hardly a peak.
    fn sample(&mut self, probe: Option<Pid>, limit: Option<u64>) -> u64 {
        let mut roots = tree::children_of_keeper(own_pid());
        roots.retain(|root| Pid::from_raw(root.process.pid) != probe);
        // Parents are read first, so a child that is reaped meanwhile is missed this once, and never counted twice.
        let tree = tree::with_zombies(roots);
        let ticks: u64 = tree.iter().map(|stat| stat.cpu_ticks).sum();
        let live_cpu = Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second());
        self.usage.cpu = self.usage.cpu.max(self.reaped_cpu + live_cpu);
        self.resident = tree.iter().map(|stat| stat.resident_pages).sum::<u64>() * rustix::param::page_size() as u64;

        let known = std::mem::replace(&mut self.known, tree.iter().map(|stat| stat.process).collect());
        let (most, (largest, skips)) = (self.resident + swap_in_use(), self.mapped);
        let is_no_peak = most <= self.usage.peak_memory || self.resident <= largest && skips < MOST_SKIPS;
        if is_no_peak && limit.is_none_or(|limit| most <= limit) {
            self.mapped = (largest, skips.saturating_add(1));
            return 0;
        }
        self.mapped = (largest.max(self.resident), 0);
        // On its way to an exec, a child may show all of its parent's memory as its own.
        let counts = |stat: &&Stat| stat.has_own_program || known.contains(&stat.process);
        tree.iter()
            .filter(counts)
            .filter_map(|stat| share(stat.process.pid).or_else(|| anonymous(stat.process.pid)))
            .sum()
    }
}

/// The whole machine's, which is one call and bounds the tree's.
fn swap_in_use() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalswap.saturating_sub(machine.freeswap) as u64 * u64::from(machine.mem_unit)
}

fn pace(monitor: &Monitor) -> (Duration, Duration) {
    let is_limited =
        [Gauge::Memory, Gauge::CpuTime, Gauge::CpuShare].iter().any(|&gauge| monitor.limit(gauge).is_some());
    if is_limited { WITH_LIMITS } else { WITHOUT }
}

/// Its memory that no file holds, with each page divided among the processes that share it.
fn share(pid: i32) -> Option<u64> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].iter().map(|field| bytes_in(&rollup, field)).sum()
}

/// For a process whose map this keeper may not read, such as another user's in a container.
fn anonymous(pid: i32) -> Option<u64> {
    bytes_in(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?, "RssAnon:")
}

fn bytes_in(text: &str, field: &str) -> Option<u64> {
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
