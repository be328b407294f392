//! The daemon is killed again and again under a workload. The judge is what the jobs themselves wrote.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::database;
use crate::sandbox::{Sandbox, eventually, kill, seed};

const CLIENTS: u64 = 3;

struct Expected {
    token: String,
    status: u64,
    lines: u64,
}

#[test]
fn every_acknowledged_job_runs_exactly_once_whenever_the_daemon_is_killed() {
    let seed = seed();
    // Some daemons must live long enough to answer, which on new connections to PostgreSQL takes longer.
    let (kills, longest_life) = if database::is_asked_for() { (60, 400_000) } else { (250, 40_000) };
    let s = Sandbox::new();
    s.zzz("queue default --slots 4").ok();
    let is_over = AtomicBool::new(false);

    let client = |number: u64| {
        let mut random = fastrand::Rng::with_seed(seed * 100 + number);
        let mut acknowledged = BTreeMap::new();
        while !is_over.load(Ordering::Relaxed) {
            let job = Expected {
                token: format!("{number}.{}", acknowledged.len()),
                status: random.u64(0..4),
                lines: random.u64(0..3000),
            };
            let Expected { token, status, lines } = &job;
            let nap = random.u64(0..4) * 40;
            let script = format!("echo {token} >>ran; seq {lines}; sleep 0.{nap:03}; echo {token} >&2; exit {status}");
            assert!(acknowledged.insert(s.add("", &script), job).is_none(), "an id was given twice");
        }
        acknowledged
    };
    let acknowledged: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || client(number))).collect();
        let killer = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..kills {
                let daemon = eventually("a client to start a daemon", || s.daemon());
                // This is the seeded moment, and not a wait for anything.
                std::thread::sleep(Duration::from_micros(random.u64(0..longest_life)));
                kill(daemon);
            }
        });
        let killed = killer.join();
        is_over.store(true, Ordering::Relaxed);
        killed.unwrap();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    s.zzz("wait").ok();

    let mut ran: Vec<_> = s.read("ran").lines().map(String::from).collect();
    let mut wanted: Vec<_> = acknowledged.iter().map(|(_, job)| job.token.clone()).collect();
    ran.sort();
    wanted.sort();
    assert_eq!(ran, wanted);

    let jobs: BTreeMap<_, _> = s.json("ls --all").into_iter().map(|job| (job["id"].as_u64().unwrap(), job)).collect();
    let mut output: BTreeMap<_, String> = BTreeMap::new();
    for piece in s.json("log --queue default") {
        let key = (piece["job"].as_u64().unwrap(), piece["stream"] == "stdout");
        output.entry(key).or_default().push_str(piece["text"].as_str().unwrap());
    }
    assert_eq!(jobs.len(), acknowledged.len());
    for (id, Expected { token, status, lines }) in acknowledged {
        let job = &jobs[&id];
        assert_eq!((job["exit_code"].as_u64(), job["attempts"].as_u64()), (Some(status), Some(1)), "{job}");
        assert_eq!(job["state"], if status == 0 { "succeeded" } else { "failed" });
        let stdout: String = (1..=lines).map(|line| format!("{line}\n")).collect();
        assert_eq!([true, false].map(|key| output.remove(&(id, key)).unwrap_or_default()), [stdout, token + "\n"]);
    }
    let trace = s.zzz("trace").ok();
    let adoptions = trace.lines().filter(|line| line.contains("take over") && !line.contains("over 0 ")).count();
    println!(
        "{kills} kills, {} jobs, {adoptions} adoptions, {} void starts",
        jobs.len(),
        trace.matches("never began").count()
    );
    assert!(adoptions > kills / 4, "the kills did not fall on running jobs");
    s.zzz("doctor").ok();
}
