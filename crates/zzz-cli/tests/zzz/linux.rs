//! What Linux may do that is easy to forget: namespaces, inherited signals, a closed `/proc`, and calls that fail.

use std::process::Child;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};
use zzz_process::Process;

use crate::sandbox::{GATE, Output, Sandbox, Up, assert_has, has_private_mounts, is_root, kill, parent, signal, until};

/// Returns once it has attached.
fn strace(s: &Sandbox, process: Process, options: &str) -> Child {
    let script = format!("exec strace -f -o calls -p {} {options} 2>attached", process.pid);
    let strace = s.program("sh").args(["-c", &script]).spawn().unwrap();
    until("strace to attach", || s.read("attached").contains("attached"));
    strace
}

fn detach(strace: Child) {
    signal(Process::of(strace.id() as i32).unwrap(), Signal::TERM);
    Output::of(strace);
}

#[test]
fn client_and_daemon_may_be_in_different_pid_namespaces() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    s.zzz("daemon start").ok();
    assert_eq!(s.shell("unshare --pid --fork --mount-proc $Z run -- echo inside").ok(), "inside\n");
    s.zzz("daemon stop").ok();

    // Its id in there is that of a process which lives for ever out here.
    let inside = Up::start(&s, "exec unshare --pid --fork --mount-proc $Z daemon run");
    until("it to listen", || inside.remarks().contains("listening"));
    s.add("", &format!("echo $ZZZ_NOTIFY >address; {GATE}"));
    until("its address", || s.read("address").ends_with('\n'));
    s.shell("ZZZ_NOTIFY=$(cat address) $Z alive --progress outside").ok();
    until("the word from outside", || s.job(2)["progress"] == "outside");
    s.zzz("daemon stop --all").ok();
    inside.end().ok();
}

#[test]
fn signals_that_the_starter_has_ignored_do_no_harm() {
    let s = Sandbox::new();
    assert_eq!(s.shell("env --ignore-signal=CHLD $Z run -- echo heard && $Z daemon stop").ok(), "heard\n");

    let daemon = Up::start(&s, "exec nohup $Z daemon run");
    until("it to listen", || daemon.remarks().contains("listening"));
    signal(daemon.process, Signal::HUP);
    s.run("", "kill -HUP $$; echo ignored").fails(129, "");
    assert_eq!(s.daemon(), Some(daemon.process));
    daemon.stop(Signal::TERM).ok();
}

#[test]
fn a_stop_signal_that_thawing_would_discard_is_heard() {
    let s = Sandbox::new();
    let job = "import os, signal; signal.signal(signal.SIGTSTP, lambda *_: os._exit(7)); print(os.getpid(), flush=True); signal.pause()";
    s.add("--stop-signal TSTP --grace infinity", &format!("exec python3 -c '{job}' >pid"));
    s.process_in("pid");
    s.zzz("cancel 1").ok();
    assert_eq!(s.job(1)["exit_code"], 7);
}

#[test]
fn a_process_that_hides_from_its_own_user_is_stopped() {
    if !has_private_mounts() {
        return;
    }
    let s = Sandbox::lone();
    s.write(
        "hide.py",
        "import ctypes, os, signal\nctypes.CDLL(None).prctl(4, 0)\nprint(os.getpid(), flush=True)\nsignal.pause()",
    );
    s.shell("chmod 777 .; cp $Z zzz; mount -t proc -o hidepid=2 proc /proc").ok();
    let as_other = "setpriv --reuid 7777 --regid 7777 --clear-groups ./zzz";
    s.shell(&format!("{as_other} add --grace 10ms --sh 'python3 hide.py >pid & wait'")).ok();
    let hidden = s.process_in("pid");
    s.shell(&format!("{as_other} cancel 1")).ok();
    assert!(!hidden.is_alive());
}

#[test]
fn a_keeper_that_has_served_another_user_is_still_known_for_one() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    let adds_alone = format!("echo $$ >pid; {GATE}; $ZZZ add -- true");
    s.shell(&format!("setpriv --bounding-set -sys_ptrace sh -c '$Z run --user 7777 --cwd / -- true; $Z add --sh \"$0\"' '{adds_alone}'")).ok();
    let main = s.process_in("pid");
    s.zzz("daemon stop").ok();
    s.open_gate();
    until("the job to end", || !main.is_alive());
    s.zzz("wait 2").ok();
    assert!(!s.why(2).contains("leftover"), "the daemon was started inside the job");
}

#[test]
fn a_tree_that_cannot_be_seen_for_want_of_descriptors_is_not_taken_for_gone() {
    let s = Sandbox::new();
    s.add("", "echo $$ >pid; exec sleep 600");
    let main = s.process_in("pid");
    let (keeper, nursery) = (parent(main), parent(parent(main)));
    let limit = |most| prlimit(Pid::from_raw(nursery.pid), Resource::Nofile, most).unwrap();
    let plenty = limit(Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) });
    let tracer = strace(&s, nursery, "-e trace=ppoll");
    kill(keeper);
    until("the nursery to have looked several times", || s.read("calls").matches("Timeout").count() >= 2);
    assert_eq!((s.states(), main.is_alive()), ("running".into(), true));
    limit(plenty);
    detach(tracer);
    s.zzz("wait 1").fails(1, "interrupted");
    assert!(!main.is_alive());
}

#[test]
fn a_keeper_with_no_descriptors_leaves_the_log_of_an_earlier_attempt_alone() {
    let s = Sandbox::lone();
    let second = format!("echo $$ >pid; {GATE}; echo second");
    s.add("--retry 1 --backoff 0", &format!("[ $ZZZ_ATTEMPT = 2 ] || {{ echo first; exit 1; }}; {second}"));
    let keeper = parent(s.process_in("pid"));
    let tracer = strace(&s, keeper, "-e inject=/^open:error=EMFILE");
    s.open_gate();
    s.zzz("wait 1").ok();
    detach(tracer);
    assert_eq!(s.zzz("log 1").ok(), "first\n");
    assert_has(s.why(1), "of its output could not be written");
}

#[test]
fn no_later_step_is_given_output_whose_sync_has_failed() {
    let s = Sandbox::lone();
    s.submit(&format!(r#"(seq (sh "echo $$ >pid; {GATE}; echo result") (sh "$ZZZ output 1"))"#));
    let tracer = strace(&s, parent(s.process_in("pid")), "-e inject=fsync,fdatasync:error=EIO:when=1");
    s.open_gate();
    s.zzz("wait 1").fails(1, "failed");
    detach(tracer);
    assert_eq!(s.steps(1), "1:succeeded 2:failed");
    assert_has(s.job(1)["steps"][0]["detail"].to_string(), "of its output could not be written");
    assert_has(s.zzz("log 1/2").ok(), "some of its output could not be written");
}

#[test]
fn a_commit_whose_sync_fails_is_not_said_to_have_been_refused() {
    let s = Sandbox::lone();
    s.zzz("daemon start").ok();
    let tracer = strace(&s, s.daemon().unwrap(), "-e inject=fsync,fdatasync:error=EIO");
    s.zzz("add -- true").fails(1, "may or may not have been made");
    detach(tracer);
    s.zzz("run -- true").ok();
}

#[test]
fn an_error_of_the_disk_costs_a_job_no_attempt() {
    let s = Sandbox::lone();
    s.zzz("pause --queue default").ok();
    let id = s.submit(r#"(seq (say "once"))"#);
    let tracer = strace(&s, s.daemon().unwrap(), "-e inject=/^mkdir:error=EIO");
    s.zzz("resume --queue default").ok();
    until("it to be held back", || s.zzz("trace").ok().contains("Input/output error"));
    detach(tracer);
    s.zzz(&format!("wait {id}")).ok();
    assert_eq!((s.said(), s.steps(id)), ("once".into(), "1:succeeded".into()));
}

#[test]
fn an_incoming_folder_on_another_mount_is_complained_of() {
    if !has_private_mounts() {
        return;
    }
    let s = Sandbox::lone();
    s.shell("$Z daemon start; $Z daemon stop; mkdir drop; mount --bind drop home/incoming; $Z daemon start").ok();
    s.shell("echo '(run \"true\")' >home/incoming/job").ok();
    until("the complaint", || !s.read("home/daemon.log").is_empty());
    assert_has(s.read("home/daemon.log"), "incoming/ is not on the home's own mount");
    s.shell("$Z daemon stop; umount --lazy home/incoming").ok();
}
