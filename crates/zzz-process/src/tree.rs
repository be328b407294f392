//! Finding, freezing and killing whole process trees, while they fork and exit.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::identity::{Process, Stat, own_pid};
use crate::sys;

/// Bounds the wait for a process that cannot stop yet, such as one in a slow disk call.
const FREEZE_PASSES: u32 = 50;

pub fn own_children() -> Vec<Stat> {
    Family::new().children(own_pid(), false)
}

/// Cheaper than for another process, since a keeper has one thread.
pub fn children_of_keeper(keeper: i32) -> Vec<Stat> {
    Family::new().children(keeper, true)
}

/// These and all their descendants, parents first.
pub fn with_zombies(roots: Vec<Stat>) -> Vec<Stat> {
    Family::new().with_descendants(roots)
}

pub fn signal_descendants(signal: Signal) {
    let tree = freeze(own_children);
    tree.signal(signal);
    tree.thaw();
}

pub fn is_own_descendant(pid: i32) -> bool {
    let own = own_pid();
    Stat::lineage(pid).any(|stat| stat.parent == own)
}

/// Stops the processes that `roots` finds and all their descendants, until a pass finds nothing moving.
pub fn freeze(roots: impl Fn() -> Vec<Stat>) -> Frozen {
    let mut frozen = Vec::new();
    let mut known = HashSet::new();
    let mut still_passes = 0;
    for pass in 0..FREEZE_PASSES {
        let mut moving = false;
        for stat in with_zombies(roots()).into_iter().filter(Stat::is_alive) {
            let new = known.insert(stat.process);
            if new {
                frozen.push(stat.process);
            }
            if new || !matches!(stat.state, b'T' | b't' | b'Z') {
                stat.process.signal(Signal::STOP);
                moving = true;
            }
        }
        // One still pass is not enough: a process may have forked after its children were listed, and then stopped.
        still_passes = if moving { 0 } else { still_passes + 1 };
        match still_passes {
            0 if pass > 0 => sleep(Duration::from_millis(1)),
            0 | 1 => {}
            _ => break,
        }
    }
    Frozen(frozen)
}

/// Parents before their children.
pub struct Frozen(Vec<Process>);

impl Frozen {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn signal(&self, signal: Signal) {
        self.0.iter().for_each(|process| process.signal(signal));
    }

    /// Children first, so that no parent wakes to find one stopped.
    pub fn thaw(&self) {
        self.0.iter().rev().for_each(|process| process.signal(Signal::CONT));
    }
}

/// Kills all that is left of the session that `leader` began, with its descendants, and returns once they are gone.
pub fn end_session(leader: Process) {
    let members = || {
        // A pid is not given out again while a session bears it, so a stranger with it shows that ours is over.
        if Stat::of(leader.pid).is_ok_and(|holder| holder.process != leader) {
            return Some(Vec::new());
        }
        let is_member = |stat: &Stat| stat.session == leader.pid && stat.process.started >= leader.started;
        Some(census()?.into_iter().filter(|stat| is_member(stat) && stat.is_alive()).collect())
    };
    let mut pause = Duration::from_millis(1);
    let mut dying = HashSet::new();
    while !dying.is_empty() || members().is_none_or(|left| !left.is_empty()) {
        let frozen = freeze(|| members().unwrap_or_default());
        frozen.signal(Signal::KILL);
        dying.extend(frozen.0);
        sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(1));
        dying.retain(|process| process.is_alive());
    }
}

/// None if a shortage may have hidden a process.
pub fn census() -> Option<Vec<Stat>> {
    let mut all = Vec::new();
    for entry in fs::read_dir("/proc").ok()? {
        let Some(pid) = entry.ok()?.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        match Stat::of(pid) {
            Err(error) if sys::is_shortage(&error) => return None,
            stat => all.extend(stat.ok()),
        }
    }
    Some(all)
}

/// Kills the children that `hidepid` hides even from their own user, as it does ssh-agent, and says whether there were
/// any. Call it on the only thread, so that none is reaped meanwhile and their ids stay theirs.
pub fn kill_hidden_children() -> bool {
    let listed = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let is_hidden = |&pid: &i32| Stat::of(pid).is_err_and(|error| !sys::is_shortage(&error));
    let hidden = listed.split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).filter(is_hidden);
    let hidden: Vec<_> = hidden.filter_map(Pid::from_raw).collect();
    hidden.iter().for_each(|&pid| _ = kill_process(pid, Signal::KILL));
    !hidden.is_empty()
}

/// Who is whose child.
enum Family {
    /// The kernel lists each thread's children, so the cost follows the tree and not the machine.
    Listed,
    Counted(HashMap<i32, Vec<Stat>>),
}

impl Family {
    fn new() -> Self {
        static IS_LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        if *IS_LISTED { Self::Listed } else { Self::counted() }
    }

    fn counted() -> Self {
        let mut by_parent: HashMap<_, Vec<_>> = HashMap::new();
        census().into_iter().flatten().for_each(|stat| by_parent.entry(stat.parent).or_default().push(stat));
        Self::Counted(by_parent)
    }

    /// Zombies too.
    fn children(&self, parent: i32, has_one_thread: bool) -> Vec<Stat> {
        if let Self::Counted(by_parent) = self {
            return by_parent.get(&parent).cloned().unwrap_or_default();
        }
        let lists = if has_one_thread {
            fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default()
        } else {
            let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect()
        };
        let stats = lists.split_ascii_whitespace().filter_map(|pid| Stat::of(pid.parse().ok()?).ok());
        stats.filter(|stat| stat.parent == parent).collect()
    }

    fn with_descendants(&self, mut tree: Vec<Stat>) -> Vec<Stat> {
        let mut seen: HashSet<_> = tree.iter().map(|stat| stat.process).collect();
        let mut next = 0;
        while let Some(parent) = tree.get(next) {
            tree.extend(
                self.children(parent.process.pid, parent.threads == 1)
                    .into_iter()
                    .filter(|child| seen.insert(child.process)),
            );
            next += 1;
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn both_ways_of_listing_find_the_same_tree() {
        let script = "(sleep 600 & echo $!; wait) & wait";
        let mut shell = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn().unwrap();
        let sleeper = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let root = || vec![Stat::of(shell.id() as i32).unwrap()];
        let pids = |family: Family| family.with_descendants(root()).iter().map(|stat| stat.process.pid).collect();
        let (usual, counted): (Vec<_>, Vec<_>) = (pids(Family::new()), pids(Family::counted()));
        freeze(root).signal(Signal::KILL);
        shell.wait().unwrap();

        assert_eq!(usual, counted);
        assert_eq!((usual.len(), usual[2].to_string()), (3, sleeper));
    }
}
