//! Three nodes under every kind of fault, judged by what the jobs themselves have written.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rustix::process::Signal;

use super::{Cluster, Node, SHORT};
use crate::database::State;
use crate::sandbox::{assert_has, eventually, seed, signal, until};

/// Each line is one append, so the file has them in the order in which they happened.
const SHORT_JOB: &str =
    "echo $ZZZ_JOB $ZZZ_ATTEMPT $ZZZ_FENCE begin >>lines; echo $ZZZ_JOB $ZZZ_ATTEMPT $ZZZ_FENCE end >>lines";
/// It has to be killed, and is running whenever a fault strikes.
const LONG_JOB: &str = "trap '' TERM; say() { echo $ZZZ_JOB $ZZZ_ATTEMPT $ZZZ_FENCE $1 >>lines; }; say begin; \
    until [ -e go ]; do say on; sleep 0.1; done; say end";
const FLAGS: &str = "--on-interrupt rerun --backoff 10ms";

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillNode,
    KillDaemon,
    FreezeDaemon,
    CutOff,
    LoseCommit,
    RestartDatabase,
}

const FAULTS: [Fault; 6] =
    [Fault::KillNode, Fault::KillDaemon, Fault::FreezeDaemon, Fault::CutOff, Fault::LoseCommit, Fault::RestartDatabase];

fn strike(cluster: &mut Cluster, node: &Node, fault: Fault) {
    println!("{fault:?} at {}", node.name);
    match fault {
        Fault::KillNode => {
            node.kill_everything();
            cluster.until_taken_over(node);
        }
        Fault::KillDaemon => node.kill_daemon(),
        Fault::FreezeDaemon => {
            let daemon = node.daemon().unwrap();
            signal(daemon, Signal::STOP);
            cluster.until_taken_over(node);
            signal(daemon, Signal::CONT);
        }
        Fault::CutOff => {
            node.wire.set(State::Cut);
            cluster.until_taken_over(node);
            node.wire.set(State::Whole);
        }
        Fault::LoseCommit => {
            node.wire.set(State::LosingCommit { then_refuses: false });
            until("a commit", || node.zzz("queue long --slots 9").code == 0 && node.wire.state() == State::Whole);
        }
        Fault::RestartDatabase => {
            cluster.server.crash();
            cluster.server.start(&[]);
        }
    }
    until("the node to be back", || node.zzz("daemon start").code == 0 && cluster.standing(node.name)["state"] == "up");
}

/// Says what is wrong, if anything is. Also counts the attempts that came after a first.
fn check(lines: &str, jobs: &BTreeSet<u64>) -> Result<usize, String> {
    let (mut latest, mut ended, mut reruns) = (BTreeMap::new(), BTreeSet::new(), 0);
    for line in lines.lines() {
        let [job, attempt, fence, word] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("{line:?} is torn"));
        };
        let [job, attempt, fence] = [job, attempt, fence].map(|number| number.parse::<u64>().unwrap());
        match (word, latest.insert(job, (attempt, fence))) {
            ("begin", Some((earlier, _))) if earlier == attempt => {
                return Err(format!("attempt {attempt} of job {job} has started twice"));
            }
            (_, Some((later, _))) if later > attempt => {
                return Err(format!("attempts {attempt} and {later} of job {job} overlap"));
            }
            ("begin", Some((_, earlier))) if earlier >= fence => {
                return Err(format!("the fence of job {job} has not risen"));
            }
            ("begin", earlier) => reruns += usize::from(earlier.is_some()),
            ("end", _) => _ = ended.insert(job),
            _ => {}
        }
    }
    jobs.difference(&ended).next().map_or(Ok(reruns), |job| Err(format!("job {job} is lost")))
}

/// Goes through the faults, in a new order each time, until all the jobs have run.
fn weather(cluster: &mut Cluster, nodes: &[Node], jobs: usize, faults: &[Fault]) -> Result<usize, String> {
    let (desk, mut random) = (&cluster.desk, fastrand::Rng::with_seed(seed()));
    desk.shell("$Z queue default --slots 8 && $Z queue long --slots 9").ok();
    desk.write("long", format!("{LONG_JOB}\n").repeat(9));
    desk.write("short", format!("{SHORT_JOB}\n").repeat(jobs - 9));
    let ids = desk.zzz(&format!("add {FLAGS} --queue long --lines long")).ok()
        + &desk.zzz(&format!("add {FLAGS} --lines short")).ok();
    loop {
        let mut faults = faults.to_vec();
        random.shuffle(&mut faults);
        for fault in faults {
            let busy = eventually("a long job to run", || {
                let running = cluster.desk.zzz("ls --queue long --state running --json").stdout;
                let has_one = |node: &&Node| running.contains(&format!("\"node\":\"{}\"", node.name));
                random.choice(nodes.iter().filter(has_one).collect::<Vec<_>>())
            });
            strike(cluster, busy, fault);
        }
        if cluster.desk.zzz("ls --queue default --state waiting --json").ok().is_empty() {
            break;
        }
    }
    cluster.desk.open_gate();
    cluster.desk.zzz("wait --queue long").ok();
    cluster.desk.zzz("wait --queue default").ok();
    check(&cluster.desk.read("lines"), &ids.lines().map(|id| id.parse().unwrap()).collect())
}

#[test]
fn ten_thousand_jobs_and_a_schedule_go_through_kills_freezes_cuts_and_restarts() {
    let mut cluster = Cluster::new(SHORT);
    let nodes = ["a", "b", "c"].map(|name| cluster.node(name, ""));
    cluster.desk.apply(r#"(every "tick" "1s" (run "true") :catch-up all :overlap allow)"#);
    let began = Timestamp::now();
    let reruns = weather(&mut cluster, &nodes, 10_000, &FAULTS).unwrap();
    println!("{reruns} attempts were made again");
    assert!(reruns >= 3);

    let ended = Timestamp::now();
    let seconds = || {
        cluster.desk.run_times("tick").iter().map(|it| it.parse::<Timestamp>().unwrap().as_second()).collect::<Vec<_>>()
    };
    until("the schedule to catch up", || seconds().last() >= Some(&ended.as_second()));
    let seconds = seconds();
    assert!(
        seconds[0] <= began.as_second() + 1 && seconds.windows(2).all(|pair| pair[1] == pair[0] + 1),
        "{seconds:?}"
    );
    assert_has(cluster.desk.zzz("doctor").stdout, "every checksum holds");
}

#[test]
fn without_fencing_the_checker_finds_an_overlap() {
    let cluster = Cluster::new(SHORT);
    let nodes = ["a", "b"].map(|name| cluster.home(name, ""));
    for node in &nodes {
        node.write("traps/unfenced", "1");
        node.zzz("daemon start").ok();
    }
    let id = cluster.desk.add(FLAGS, LONG_JOB);
    let runner = cluster.runner(id, 1);
    until("its first line", || !cluster.desk.read("lines").is_empty());
    // It stays cut off, since on its return it would stop the attempt.
    nodes.iter().filter(|node| node.name == runner).for_each(|node| node.wire.set(State::Cut));
    let verdict = || check(&cluster.desk.read("lines"), &BTreeSet::new());
    assert_has(eventually("the checker to object", || verdict().err()), "overlap");
}
