//! A nested workflow goes forward, fails or is removed, rolls back and is purged; and is struck down after each write in turn.
//!
//! The daemon and all under it run under strace, which prints into a pipe that holds one piece of text. So while the
//! test leaves the start of a call there, strace is stuck with the end of it, and every process with its next write.
//!
//! CI takes a seeded sample of the writes. `ZZZ_TEST_ALL=1` takes them all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, tee};
use zzz_process::Process;

use crate::disks::Disk;
use crate::sandbox::{Sandbox, ZZZ, eventually, has_private_mounts, kill, seed, signal, until};

const SAMPLE: usize = 40;
const CALLS: &str = "trace=write,pwrite64,ftruncate,fsync,fdatasync,/^rename,/^mkdir,/^unlink,/^link,rmdir";
const WORKFLOW: &str = r#"
(seq (sh "echo a >>said; $ZZZ checkpoint save c; echo o" :name "a"
       :rollback (sh "echo -a$($ZZZ checkpoint load)$($ZZZ output) >>said"))
     (seq :rollback (say "-group")
       (run "sh" (file "script"))
       (par (say "b" :rollback (say "-b")) (say "c" :rollback (seq (say "-c") (say "-cc")))))
     (sh "echo last$($ZZZ output a) >>said; touch reached; [ ! -e fails ] && exec sleep 600" :rollback (say "-last")))"#;
const SCRIPT: &str = "for s in s t; do $ZZZ step $s --rollback \"echo -$s >>said\" -- sh -c \"echo $s >>said\"; done";
/// The words within one of these may come in any order.
const ORDER: [&[&str]; 11] = [
    &["a"],
    &["s"],
    &["t"],
    &["b", "c"],
    &["lasto"],
    &["-last"],
    &["-group"],
    &["-b", "-c", "-cc"],
    &["-t"],
    &["-s"],
    &["-aco"],
];
/// Where the job's directory says that each has succeeded.
const PROOFS: [(&str, &str); 11] = [
    ("a", "steps/a/run"),
    ("s", "steps/2/steps/1/steps/s/done"),
    ("t", "steps/2/steps/1/steps/t/done"),
    ("b", "steps/2/steps/2/steps/1/run"),
    ("c", "steps/2/steps/2/steps/2/run"),
    ("-last", "steps/3/rollback/run"),
    ("-group", "steps/2/rollback/run"),
    ("-b", "steps/2/steps/2/steps/1/rollback/run"),
    ("-c", "steps/2/steps/2/steps/2/rollback/steps/1/run"),
    ("-t", "steps/2/steps/1/steps/t/undone"),
    ("-aco", "steps/a/rollback/run"),
];
/// It can be run again from the top after any crash.
const DRIVER: &str = "$Z resume --queue default && until [ -e reached ]; do sleep 0.005; done
    [ -e fails ] && $Z wait; $Z rm 1 || ! $Z show 1 && until [ -z \"$(find disk/home/purge disk/home/jobs/0 disk/home/objects -mindepth 1)\" ]; do sleep 0.005; done";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Daemon,
    Processes,
    Power,
}

struct Tracer {
    strace: Child,
    pipe: File,
}

impl Tracer {
    fn start(s: &Sandbox) -> Self {
        let (pipe, end) = pipe_with(PipeFlags::DIRECT | PipeFlags::CLOEXEC).unwrap();
        fcntl_setpipe_size(&pipe, 4096).unwrap();
        let mut strace = s.program("strace");
        strace.args(["-fyqq", "--seccomp-bpf", "-s0", "-e", "signal=none", "-e", CALLS, ZZZ, "daemon", "run"]);
        Self { strace: strace.stdout(Stdio::null()).stderr(end).spawn().unwrap(), pipe: pipe.into() }
    }

    /// Lets calls through until `is_it` says so of the next, or `is_over` does in a lull. Says which.
    fn run_to(&mut self, mut is_it: impl FnMut(&str) -> bool, mut is_over: impl FnMut() -> bool) -> bool {
        let ((mut copy, end), mut text) = (io::pipe().unwrap(), [0; 4096]);
        let (end, lull) = (OwnedFd::from(end), Timespec { tv_sec: 0, tv_nsec: 5_000_000 });
        eventually("a write or the end", || {
            while poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&lull)).unwrap() > 0 {
                let length = tee(&self.pipe, &end, text.len(), SpliceFlags::empty()).unwrap();
                assert!(length > 0, "strace has ended");
                copy.read_exact(&mut text[..length]).unwrap();
                if is_it(&String::from_utf8_lossy(&text[..length])) {
                    let waits_in = || fs::read_to_string(format!("/proc/{}/wchan", self.strace.id())).unwrap();
                    until("the call to return", || waits_in().contains("pipe_write"));
                    return Some(true);
                }
                self.pipe.read_exact(&mut text[..length]).unwrap();
            }
            is_over().then_some(false)
        })
    }
}

/// False if there are not that many writes.
fn strike(blow: Blow, fails: bool, nth: usize, proven: &mut BTreeSet<&str>) -> bool {
    let disk = Disk::new();
    let Disk(s) = &disk;
    s.write("script", SCRIPT);
    s.write(if fails { "fails" } else { "hangs" }, "");
    s.zzz("pause --queue default").ok();
    s.submit(WORKFLOW);
    s.zzz("daemon stop").ok();

    let mut tracer = Tracer::start(s);
    let mut probe =
        s.program("bash").args(["-c", "until $Z daemon status --json >status; do sleep 0.005; done"]).spawn().unwrap();
    tracer.run_to(|_| false, || probe.try_wait().unwrap().is_some());
    let daemon = Process::of(
        serde_json::from_str::<serde_json::Value>(&s.read("status")).unwrap()["pid"].as_i64().unwrap() as i32,
    );
    let mut driver = s.program("bash").args(["-c", DRIVER]).spawn().unwrap();
    let (mut count, mut last) = (0, String::new());
    let is_nth = |call: &str| {
        // SQLite writes a commit a few bytes at a time, and none of it counts before the last.
        let is_write = call.contains("/disk/home/") && !(call.contains("pwrite64") && last.contains("pwrite64"));
        call.contains("/disk/home/").then(|| last = call.into());
        count += usize::from(is_write);
        count == nth
    };
    let is_struck = tracer.run_to(is_nth, || driver.try_wait().unwrap().is_some());

    match blow {
        Blow::Daemon => signal(*daemon.as_ref().unwrap(), rustix::process::Signal::KILL),
        Blow::Processes => s.kill_everything(),
        Blow::Power => disk.cut_power(),
    }
    let is_proven = |file: &str| match s.read(&format!("disk/home/jobs/0/1/{file}")) {
        record if file.ends_with("run") => record.contains(r#""exited":{"code":0}"#),
        mark => !mark.is_empty(),
    };
    let committed: Vec<_> = PROOFS.iter().filter(|(_, file)| is_proven(file)).map(|&(word, _)| word).collect();
    proven.extend(&committed);
    let Tracer { mut strace, mut pipe } = tracer;
    let drain = std::thread::spawn(move || io::copy(&mut pipe, &mut io::sink()));
    kill(daemon.unwrap());
    driver.kill().and_then(|()| driver.wait()).unwrap();
    s.write("driver", DRIVER);
    s.shell(&format!(
        "timeout 100 bash driver && $Z wait && $Z doctor || ! {{ echo write {nth}; $Z trace; find disk/home; }}"
    ))
    .ok();

    let (said, rank) = (s.said(), |word: &str| ORDER.iter().position(|words| words.contains(&word)));
    let times = |word: &&str| said.split(' ').filter(|it| it == word).count();
    let most = |word| if blow == Blow::Daemon || committed.contains(word) { 1 } else { 2 };
    assert!(
        said.split(' ').map(rank).is_sorted() && said.split(' ').all(|it| rank(it).is_some()),
        "{blow:?} at write {nth}: {said}"
    );
    assert!(
        ORDER.iter().copied().flatten().all(|word| (1..=most(word)).contains(&times(word))),
        "{blow:?} at write {nth}: {said}"
    );
    assert_eq!(s.states(), "");
    s.kill_everything();
    strace.wait().and_then(|_| drain.join().unwrap()).unwrap();
    is_struck
}

fn at_every_write(blow: Blow) {
    if !has_private_mounts() {
        return;
    }
    let (mut random, mut proven) = (fastrand::Rng::with_seed(seed() + blow as u64), BTreeSet::new());
    let stride = if std::env::var_os("ZZZ_TEST_ALL").is_some() { 1 } else { SAMPLE };
    for fails in [false, true] {
        let writes = (1 + random.usize(..stride)..).step_by(stride);
        let struck = writes.take_while(|&nth| strike(blow, fails, nth, &mut proven)).count();
        println!("{blow:?}, fails {fails}: struck after {struck} writes");
        assert!(struck * stride > 200);
    }
    assert!(proven.len() == PROOFS.len() || stride > 1 && proven.len() > PROOFS.len() / 2, "{proven:?}");
}

#[test]
fn the_daemon_is_killed() {
    at_every_write(Blow::Daemon);
}

#[test]
fn every_process_is_killed() {
    at_every_write(Blow::Processes);
}

#[test]
fn the_power_is_cut() {
    at_every_write(Blow::Power);
}
