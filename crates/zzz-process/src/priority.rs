//! The nice value and the I/O class of a tree that is running.

use std::collections::HashSet;
use std::{fs, io};

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use crate::identity::Stat;
use crate::{sys, tree};

/// Bounds the chase after threads that are born of one that has not been reached yet.
const PASSES: u32 = 5;

/// What is None is left as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Priority {
    pub nice: Option<i32>,
    pub io_class: Option<IoClass>,
}

/// With the kernel's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IoClass {
    Realtime = 1,
    BestEffort = 2,
    Idle = 3,
}

impl Priority {
    pub(crate) const LOWEST: Self = Self { nice: Some(19), io_class: Some(IoClass::Idle) };

    /// Whether a process that this one starts could have it. A thread is asked to, since the rules are the kernel's.
    pub fn try_out(self) -> io::Result<()> {
        let trial = move || self.give_to_thread(rustix::thread::gettid().as_raw_pid());
        std::thread::Builder::new().spawn(trial)?.join().unwrap_or(Ok(()))
    }

    /// On Linux, each thread has its own. It goes on after one has refused, and gives that refusal.
    pub(crate) fn give_to(self, roots: impl Fn() -> Vec<Stat>) -> io::Result<()> {
        let (mut done, mut result) = (HashSet::new(), Ok(()));
        for _ in 0..PASSES {
            let before = done.len();
            for thread in tree::with_zombies(roots()).iter().flat_map(threads).filter(|&thread| done.insert(thread)) {
                match self.give_to_thread(thread) {
                    Err(error) if error.raw_os_error() != Some(libc::ESRCH) => result = Err(error),
                    _ => {}
                }
            }
            if done.len() == before {
                break;
            }
        }
        result
    }

    fn give_to_thread(self, thread: i32) -> io::Result<()> {
        let class = self.io_class.map_or(Ok(()), |class| sys::set_io_class(thread, class));
        self.nice.map_or(Ok(()), |nice| rustix::process::setpriority_process(Pid::from_raw(thread), nice))?;
        class
    }
}

fn threads(stat: &Stat) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(format!("/proc/{}/task", stat.process.pid)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
