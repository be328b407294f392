//! The process medium, in a program that is not zzz and has done nothing to prepare for it.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::time::sleep;
use zzz_process::{Command, PROCESSES, Process, Processes};
use zzz_supervisor::conformance::{Fixture, Role, check};
use zzz_supervisor::{
    AutoShutdown, Child, Drivers, Exit, Fault, KeepAlive, Ready, Restart, Shutdown, Supervisor, Task, Tree,
};

const _: () = {
    const fn is_free_to_move<T: Send + Sync + Unpin + 'static>() {}
    is_free_to_move::<Command>();
    is_free_to_move::<Processes>();
};

async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

/// Where scripts leave files. Each that is named `running.PID` stands for a process.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn shell(&self, script: &str) -> Command {
        Command::shell(script).current_dir(self.0.path())
    }

    fn pids(&self, kind: &str) -> Vec<i32> {
        let names = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter_map(|name| name.strip_prefix(kind)?.strip_prefix('.')?.parse().ok()).collect()
    }

    fn alive(&self) -> usize {
        self.pids("running").into_iter().filter(|&pid| Process::of(pid).is_ok_and(Process::is_alive)).count()
    }
}

/// Takes the file `ready` as the process's word, and then `alive` each time it appears.
fn probe(folder: &Path) -> Task {
    let folder = folder.to_owned();
    Task::new(async move |ready: Ready, alive: KeepAlive| {
        until(|| fs::remove_file(folder.join("ready")).is_ok()).await;
        ready.notify();
        loop {
            until(|| fs::remove_file(folder.join("alive")).is_ok()).await;
            alive.send();
        }
    })
}

impl Fixture for Folder {
    type Medium = Processes;

    fn medium(&self) -> Processes {
        Processes::new()
    }

    fn program(&self, role: Role) -> Option<Command> {
        let serve = |then: &str| {
            let script = format!("trap 'sleep 0.02; : >cleaned.$$; exit 0' TERM; : >running.$$; {then}");
            self.shell(&script).probe(probe(self.0.path()))
        };
        Some(match role {
            Role::Serve => serve(": >ready; while :; do sleep 0.05 & wait; done"),
            Role::KeepAlive => serve(": >ready; while :; do : >alive; sleep 0.01 & wait; done"),
            Role::NeverReady => serve("while :; do sleep 0.05 & wait; done"),
            Role::Stubborn(time) => serve(&format!("trap '' TERM; : >ready; sleep {}", time.as_secs_f64())),
            Role::Finish => self.shell(": >running.$$"),
            Role::Fail => self.shell(": >running.$$; exit 1"),
            Role::FailToStart => Command::new("./no-such-program"),
            _ => return None,
        })
    }

    fn running(&self) -> usize {
        self.alive()
    }

    fn cleanups(&self) -> usize {
        self.pids("cleaned").len()
    }
}

#[tokio::test]
async fn processes_conform() {
    check(&Folder::new()).await.unwrap();
}

/// A tree that ends with its one child.
fn start(child: Child) -> Tree {
    let root = Supervisor::new("r").auto_shutdown(AutoShutdown::AnySignificant);
    let root = root.child(child.restart(Restart::Temporary).significant().start_timeout(None));
    root.prepare(Drivers::new().bind(PROCESSES, Processes::new())).unwrap().start()
}

fn child(command: Command) -> Child {
    Child::new("a", PROCESSES, command)
}

async fn exit(tree: &Tree) -> Exit {
    tree.wait().await.unwrap();
    tree.status().await.unwrap().children.remove(0).last_exit.unwrap()
}

#[tokio::test]
async fn an_exit_says_how_the_process_ended_or_why_it_never_began() {
    let failing_probe = Task::new(async || Err::<(), _>("unwell"));
    for (command, expected) in [
        (Command::new("true"), "ended normally"),
        (Command::shell("exit 3"), "failed: exit code 3"),
        (Command::shell("exit 3").ok_exits([3]), "ended normally"),
        (Command::shell("kill -TERM $$"), "failed: signal 15"),
        (Command::new("no-such-program"), "failed: the program \"no-such-program\" was not found on its PATH"),
        (Command::new("true").current_dir("/no/such"), "failed: its directory \"/no/such\" does not exist"),
        (Command::new("true").arg("a\0b"), "failed: its command holds a NUL byte"),
        (Command::new("true").env("A", "b\0C=d"), "failed: the variable \"A\" has a NUL byte"),
        (Command::new("sleep").arg("600").probe(failing_probe), "failed: unwell"),
        (Command::new("sleep").arg("600").probe(Task::new(async || panic!("oh"))), "failed: panicked: oh"),
    ] {
        let exit = exit(&start(child(command))).await.to_string();
        assert!(exit.starts_with(expected), "{exit}");
    }
}

#[tokio::test]
async fn a_process_gets_its_surroundings() {
    let folder = Folder::new();
    let script = r#"printf '%s|%s|%s|%s|%s' "$0" "$A" "${CARGO:+inherited}" "$(cat)" "$(umask)" >seen"#;
    let command = folder.shell(script).arg("a  'b'").env("A", "1").env("A", "$2");
    let umask = std::process::Command::new("sh").args(["-c", "umask"]).output().unwrap().stdout;
    for (command, inherited) in [(command.clone(), "inherited"), (command.without_inherited_env(), "")] {
        assert!(exit(&start(child(command))).await.fault().is_none());
        let expected = format!("a  'b'|$2|{inherited}||{}", String::from_utf8_lossy(&umask).trim());
        assert_eq!(fs::read_to_string(folder.0.path().join("seen")).unwrap(), expected);
    }
}

/// Three processes, of which one has left the session and ignores TERM.
const FAMILY: &str = r#"
    : >keeper.$PPID
    (setsid sh -c 'trap "" TERM; : >running.$$; exec sleep 600' &)
    sh -c ': >running.$$; exec sleep 600' &
    : >running.$$
    until [ -e go ]; do sleep 0.01; done"#;

async fn family(folder: &Folder, script: &str, count: usize) -> Tree {
    let tree = start(child(folder.shell(script)).shutdown(Shutdown::Graceful(Duration::from_millis(50))));
    until(|| folder.alive() == count).await;
    tree
}

fn parent_of(pid: i32) -> i32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
}

fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

#[tokio::test]
async fn no_descendant_outlives_its_child_however_that_ends() {
    let folder = Folder::new();
    // A shell holds signals back while it forks, which on a busy machine can outlast the grace.
    let tree = family(&folder, &FAMILY.replace("sleep 0.01", "exec sleep 600"), 3).await;
    let nursery = parent_of(folder.pids("keeper")[0]);
    tree.begin_shutdown();
    assert_eq!((exit(&tree).await.to_string().as_str(), folder.alive()), ("ended normally", 0));
    until(|| !Path::new(&format!("/proc/{nursery}")).exists()).await;

    let folder = Folder::new();
    let tree = family(&folder, FAMILY, 3).await;
    fs::write(folder.0.path().join("go"), "").unwrap();
    assert_eq!((exit(&tree).await.to_string().as_str(), folder.alive()), ("ended normally", 0));

    let folder = Folder::new();
    let tree = family(&folder, FAMILY, 3).await;
    signal(folder.pids("keeper")[0], Signal::KILL);
    assert_eq!((exit(&tree).await.to_string().as_str(), folder.alive()), ("failed: its keeper was killed", 0));
}

#[tokio::test]
async fn with_keeper_and_nursery_killed_the_session_is_still_ended() {
    let folder = Folder::new();
    let tree = family(&folder, &FAMILY.replace("setsid", ""), 3).await;
    let keeper = folder.pids("keeper")[0];
    signal(parent_of(keeper), Signal::KILL);
    signal(keeper, Signal::KILL);
    assert_eq!((exit(&tree).await.to_string().as_str(), folder.alive()), ("failed: its keeper was killed", 0));
}

#[tokio::test]
async fn a_kill_cuts_an_endless_grace_short() {
    let folder = Folder::new();
    let script = "trap ': >asked.$$' INT; : >running.$$; while :; do sleep 0.05 & wait; done";
    let tree = start(child(folder.shell(script).stop_signal(libc::SIGINT)).shutdown(Shutdown::Infinity));
    until(|| folder.alive() == 1).await;
    tree.begin_shutdown();
    until(|| !folder.pids("asked").is_empty()).await;
    tree.kill();
    assert!(matches!(exit(&tree).await, Exit::Abnormal(Fault::Killed)));
}

#[tokio::test]
async fn children_share_their_owners_output_and_stop_when_it_is_killed() {
    const FOLDER: &str = "ZZZ_TEST_OWNER_IN";
    if let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) {
        let command = Command::shell(format!("echo to-out; echo to-err >&2; {FAMILY}")).current_dir(folder);
        exit(&start(child(command).shutdown(Shutdown::Graceful(Duration::from_millis(50))))).await;
        return;
    }
    let folder = Folder::new();
    let mut owner = std::process::Command::new(std::env::current_exe().unwrap());
    owner.arg("children_share_their_owners_output").env(FOLDER, folder.0.path());
    let mut owner = owner.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until(|| folder.alive() == 3).await;
    owner.kill().unwrap();
    // The pipes close only when nursery, keeper and tree have all gone.
    let output = owner.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("to-out\n") && output.stderr.starts_with(b"to-err\n"));
    assert_eq!(folder.alive(), 0);
}

#[tokio::test]
async fn a_stop_signal_that_is_none_fails_the_start() {
    let exit = exit(&start(child(Command::new("true").stop_signal(999)))).await;
    assert_eq!(exit.to_string(), "failed: its stop signal, 999, is not a signal");
}

#[test]
fn one_medium_serves_one_runtime_after_another() {
    let medium = std::sync::Arc::new(Processes::new());
    for _ in 0..2 {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let once = Child::new("once", PROCESSES, Command::new("true")).restart(Restart::Transient).significant();
        let app = Supervisor::new("app").auto_shutdown(AutoShutdown::AnySignificant).child(once);
        let app = app.prepare(Drivers::new().bind(PROCESSES, medium.clone())).unwrap();
        runtime.block_on(async { app.start().wait().await }).unwrap();
    }
}
