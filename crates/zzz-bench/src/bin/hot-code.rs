//! Prints the functions of a program that a shell script makes it run, in the order of their first use.
//!
//! Usage: `hot-code PROGRAM LLD-MAP SCRIPT`; `scripts/order-code` runs it. It traces the script with all its descendants,
//! and puts a breakpoint on each of the program's functions until that is first reached.

#[cfg(not(target_arch = "x86_64"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("this works only on x86-64")
}

#[cfg(target_arch = "x86_64")]
fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [program, map, script] = &arguments[..] else { anyhow::bail!("usage: hot-code PROGRAM LLD-MAP SCRIPT") };
    tracer::Tracer::new(program.as_ref(), &std::fs::read_to_string(map)?)?.run(script)
}

#[cfg(target_arch = "x86_64")]
mod tracer {
    use std::collections::{BTreeMap, HashSet};
    use std::fs::{self, File};
    use std::io::Write;
    use std::os::unix::fs::FileExt;
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};

    use anyhow::{Context, Result, ensure};
    use nix::sys::ptrace::{self, Event, Options};
    use nix::sys::signal::Signal;
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
    use nix::unistd::Pid;

    const BREAKPOINT: u8 = 0xCC;

    pub struct Tracer {
        program: PathBuf,
        /// By address: its section's name, and its first byte once that is known.
        functions: BTreeMap<u64, (String, u8)>,
        printed: HashSet<String>,
    }

    fn memory(pid: Pid) -> Result<(File, u64)> {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        let base = u64::from_str_radix(maps.split('-').next().unwrap_or_default(), 16)?;
        Ok((File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?, base))
    }

    impl Tracer {
        pub fn new(program: &Path, map: &str) -> Result<Self> {
            let function = |line: &str| {
                let address = u64::from_str_radix(line.split_whitespace().next()?, 16).ok()?;
                let section = line.strip_suffix(')')?.rsplit_once(":(")?.1;
                section.starts_with(".text.").then(|| (address, (section.into(), 0)))
            };
            let functions: BTreeMap<_, _> = map.lines().filter_map(function).collect();
            ensure!(!functions.is_empty(), "the map lists no function");
            Ok(Self { program: program.canonicalize()?, functions, printed: HashSet::new() })
        }

        pub fn run(mut self, script: &str) -> Result<()> {
            let mut shell = Command::new("bash").stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
            let (pid, mut has_succeeded) = (Pid::from_raw(shell.id().try_into()?), false);
            let forks = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
            ptrace::seize(pid, forks | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)?;
            shell.stdin.take().context("the shell has no stdin")?.write_all(script.as_bytes())?;
            while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL)) {
                // These fail for a thread whose process has just exited.
                let (pid, signal) = match status {
                    WaitStatus::PtraceEvent(pid, _, event) if event == Event::PTRACE_EVENT_EXEC as i32 => {
                        (pid, self.arm(pid).map(|()| None))
                    }
                    WaitStatus::Stopped(pid, Signal::SIGTRAP) => (pid, self.hit(pid).map(|()| None)),
                    WaitStatus::Stopped(pid, signal) => (pid, Ok(Some(signal))),
                    WaitStatus::PtraceEvent(pid, ..) => (pid, Ok(None)),
                    other => {
                        has_succeeded |= other == WaitStatus::Exited(pid, 0);
                        continue;
                    }
                };
                let _ = ptrace::cont(pid, signal.unwrap_or_default());
            }
            ensure!(has_succeeded && !self.printed.is_empty(), "the script has failed, or has not run the program");
            Ok(())
        }

        fn arm(&mut self, pid: Pid) -> Result<()> {
            if fs::read_link(format!("/proc/{pid}/exe"))? != self.program {
                return Ok(());
            }
            let ((memory, base), first) = (memory(pid)?, *self.functions.keys().next().unwrap_or(&0));
            let mut code = vec![0; (self.functions.keys().next_back().unwrap_or(&0) - first) as usize + 1];
            memory.read_exact_at(&mut code, base + first)?;
            for (address, (_, byte)) in self.functions.iter_mut().filter(|(_, (name, _))| !self.printed.contains(name))
            {
                *byte = std::mem::replace(&mut code[(address - first) as usize], BREAKPOINT);
            }
            Ok(memory.write_all_at(&code, base + first)?)
        }

        fn hit(&mut self, pid: Pid) -> Result<()> {
            let ((memory, base), mut registers) = (memory(pid)?, ptrace::getregs(pid)?);
            registers.rip -= 1;
            let (name, byte) = self.functions.get(&(registers.rip - base)).context("a breakpoint that is not ours")?;
            memory.write_all_at(&[*byte], registers.rip)?;
            if self.printed.insert(name.clone()) {
                println!("{name}");
            }
            Ok(ptrace::setregs(pid, registers)?)
        }
    }
}
