//! Queues that give way to a busy machine, whose readings are injected.

use zzz_process::Process;

use crate::sandbox::{GATE, LEEWAY, Sandbox, assert_has, is_frozen, outlast_leeway, until};

fn calm(queue_flags: &str) -> Sandbox {
    let s = Sandbox::new();
    s.write("traps/look-millis", "50");
    set(&s, "load", 0);
    s.zzz(&format!("queue default --slots 9 {queue_flags}")).ok();
    s
}

/// By a rename, since the machine's own would be read in place of a half-written one.
fn set(s: &Sandbox, reading: &str, number: u64) {
    s.write("traps/new", number.to_string());
    std::fs::rename(s.path("traps/new"), s.path(&format!("traps/{reading}"))).unwrap();
}

/// Gives a process that is deep in its tree, and in a session of its own.
fn start(s: &Sandbox, name: &str, flags: &str) -> Process {
    s.add(&format!("--name {name} {flags}"), &format!("(setsid sh -c 'echo $$ >{name}; exec sleep 600' &); {GATE}"));
    s.process_in(name)
}

fn order_of(s: &Sandbox, event: &str) -> Vec<u64> {
    s.json("trace").iter().filter(|entry| entry["event"] == event).map(|entry| entry["job"].as_u64().unwrap()).collect()
}

#[test]
fn trees_are_frozen_lowest_priority_first_and_thawed_only_well_below_the_bound() {
    let s = calm("--max-load 4 --when-busy pause");
    let all = [start(&s, "a", ""), start(&s, "b", "--priority -1"), start(&s, "c", "--priority 5")];
    set(&s, "load", 400);
    until("all to be frozen", || all.into_iter().all(is_frozen));
    let late = s.add("", "true");
    set(&s, "load", 330);
    until("the new reading", || s.why(1) == "paused by queue default until the load average is below 3.2; it is 3.3");
    assert_eq!(s.why(late), "waiting in queue default until the load average is below 3.2; it is 3.3");
    assert_eq!(s.states(), "paused paused paused waiting");
    assert_has(s.zzz("queue default").ok(), "giving way");

    set(&s, "load", 310);
    s.zzz(&format!("wait {late}")).ok();
    until("all to be thawed", || !all.into_iter().any(is_frozen));
    assert_eq!([order_of(&s, "busy"), order_of(&s, "calm")], [[2, 1, 3], [3, 1, 2]]);
    s.open_gate();
    s.zzz("wait 1-3").ok();
}

#[test]
fn a_dead_daemon_leaves_frozen_only_what_a_person_has_paused() {
    let s = calm("--max-load 4 --when-busy pause");
    let (plain, by_hand) = (start(&s, "plain", ""), start(&s, "by-hand", ""));
    let group = |name| {
        s.submit(&format!(r#"(seq (par (sh "echo $$ >{name}; exec sleep 600")))"#));
        s.process_in(name)
    };
    let (step, step_by_hand) = (group("step"), group("step-by-hand"));
    set(&s, "load", 900);
    until("all to be frozen", || [plain, by_hand, step, step_by_hand].into_iter().all(is_frozen));
    s.zzz("pause 2 4").ok();
    s.kill_daemon();
    until("the others to thaw", || !is_frozen(plain) && !is_frozen(step));

    s.zzz("daemon start").ok();
    until("them to be frozen again", || is_frozen(plain) && is_frozen(step));
    s.kill_daemon();
    until("them to thaw again", || !is_frozen(plain) && !is_frozen(step));
    set(&s, "load", 0);
    until("them to go on", || s.states() == "running paused running paused" && !is_frozen(plain) && !is_frozen(step));
    assert!(is_frozen(by_hand) && is_frozen(step_by_hand));
}

#[test]
fn time_given_to_the_load_is_not_taken_from_a_timeout() {
    let s = calm("--max-load 4 --when-busy pause");
    let job = s.submit(&format!(r#"(seq :timeout {LEEWAY:?} (sh "echo $$ >pid; {GATE}" :keep-alive {LEEWAY:?}))"#));
    s.process_in("pid");
    set(&s, "load", 900);
    until("it to yield", || s.states() == "paused");
    outlast_leeway();
    s.zzz("queue default --max-load 0").ok();
    s.run("", "true").ok();
    s.open_gate();
    s.zzz(&format!("wait {job}")).ok();
}

#[test]
fn pressure_and_free_memory_hold_new_starts() {
    let s = calm("");
    s.apply(r#"(queue "q" :max-pressure ((io 30)) :min-free-memory 1G)"#);
    set(&s, "io-pressure", 3150);
    set(&s, "free-memory", 512 << 20);
    let job = s.add("--queue q", "true");
    assert_eq!(s.why(job), "waiting in queue q until I/O pressure is below 24%; it is 31.5%");
    set(&s, "io-pressure", 0);
    until("the other", || s.why(job) == "waiting in queue q until free memory is above 1.3 GiB; it is 512 MiB");
    set(&s, "free-memory", 2 << 30);
    s.zzz(&format!("wait {job}")).ok();

    s.shell("rm traps/free-memory; $Z queue default --min-free-memory 1000T").ok();
    let why = s.why(s.add("", "true"));
    assert!(why.ends_with("iB") && why.contains("until free memory is above"), "the machine's own is read: {why}");
}
