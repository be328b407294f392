//! A temporary home and working directory, whose processes all end with it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use zzz_process::Process;

use crate::database::{self, Server};

pub const ZZZ: &str = env!("CARGO_BIN_EXE_zzz");
pub const CONFIG: &str = ".config/zzz/config.sexp";
/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// A time limit that a test's own few commands do not reach, on a loaded machine either.
pub const LEEWAY: Duration = Duration::from_secs(12);
/// A piece of shell that returns once the test has made the file `go`.
pub const GATE: &str = "until [ -e go ]; do sleep 0.01; done";

/// It fails while there is a file `no-NAME`.
pub const SAY: &str = r#"(define (say what) (sh "echo $WHAT >>said; [ ! -e no-$WHAT ]" :env (("WHAT" what))))"#;

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// For a limit of [`LEEWAY`] that must not be counting: there is nothing to wait for but the time itself.
pub fn outlast_leeway() {
    std::thread::sleep(LEEWAY + Duration::from_secs(1));
}

pub fn signal(process: Process, signal: Signal) {
    if process.is_alive() {
        let _ = kill_process(Pid::from_raw(process.pid).unwrap(), signal);
    }
}

pub fn kill(process: Process) {
    signal(process, Signal::KILL);
    until("a killed process to die", || !process.is_alive());
}

/// Field `number` of `/proc/PID/stat`, as proc(5) counts them.
pub fn stat(process: Process, number: usize) -> String {
    let line = fs::read_to_string(format!("/proc/{}/stat", process.pid)).unwrap_or_default();
    line.rsplit(')').next().unwrap().split_whitespace().nth(number - 3).unwrap_or_default().into()
}

pub fn is_frozen(process: Process) -> bool {
    stat(process, 3) == "T"
}

pub fn parent(process: Process) -> Process {
    Process::of(stat(process, 4).parse().unwrap()).unwrap()
}

/// Says that the test was skipped if not, except in CI, where that is a failure.
pub fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    let test = std::thread::current().name().unwrap().to_owned();
    assert!(is_root || std::env::var_os("CI").is_none(), "{test} needs root, and may not be skipped in CI");
    if !is_root {
        // Not `eprintln!`, which the test harness would hide.
        std::io::stderr().write_all(format!("SKIPPED {test}: it needs root\n").as_bytes()).unwrap();
    }
    is_root
}

/// True in a private mount namespace. Otherwise runs the calling test again in one, and gives false.
pub fn has_private_mounts() -> bool {
    const MARK: &str = "ZZZ_TEST_PRIVATE_MOUNTS";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    if is_root() {
        let mut again = Command::new("unshare");
        again.args(["--mount", "--propagation", "private"]).arg(std::env::current_exe().unwrap()).env(MARK, "1");
        let output = again.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]).output().unwrap();
        let said =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace("test result", "inner result");
        assert!(output.status.success() && said.contains("1 passed"), "{said}");
        println!("{said}");
    }
    false
}

pub fn seed() -> u64 {
    let seed = std::env::var("ZZZ_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("ZZZ_TEST_SEED={seed}");
    seed
}

/// Below those that the kernel hands out, so that no other test's connection takes it meanwhile.
pub fn free_port() -> u16 {
    eventually("a free port", || {
        Some(fastrand::u16(20_000..32_000)).filter(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
    })
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(child: Child) -> Self {
        let (done, result) = std::sync::mpsc::channel();
        std::thread::spawn(move || done.send(child.wait_with_output()));
        let output = result.recv_timeout(PATIENCE).expect("the command hangs").unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into());
        Self { code: output.status.code().unwrap_or(-1), bytes: output.stdout, stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, code: i32, message: &str) {
        assert!(self.code == code && (self.stderr.contains(message) || self.stdout.contains(message)), "{self:?}");
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

pub struct Sandbox {
    pub root: TempDir,
    pub home: PathBuf,
    pub env: Vec<(&'static str, OsString)>,
    server: Option<Arc<Server>>,
}

impl Sandbox {
    /// On the ledger that `ZZZ_TEST_LEDGER` asks for.
    pub fn new() -> Self {
        let mut sandbox = Self::lone();
        if database::is_asked_for() {
            let (server, url) = database::fresh_ledger();
            sandbox.configure(&format!("(ledger {url:?} :node \"only\" :lease \"10m\")"));
            sandbox.server = Some(server);
        }
        sandbox
    }

    /// With a ledger of its own, for a test of that file or of what a cluster does otherwise.
    pub fn lone() -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("traps")).unwrap();
        let sandbox = Self { home: root.path().join("home"), root, env: Vec::new(), server: None };
        // No test may reach this machine's own.
        sandbox.configure(&format!("(mail :sendmail {:?})", sandbox.path("sendmail")));
        sandbox
    }

    /// Adds to the settings.
    pub fn configure(&self, setting: &str) {
        self.write(CONFIG, self.read(CONFIG) + setting + "\n");
    }

    /// For all of zzz's processes here. It runs on from there.
    pub fn set_clock(&self, time: &str) {
        let skew = time.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
        self.write("traps/clock.new", (skew.as_micros() + 1).to_string());
        fs::rename(self.path("traps/clock.new"), self.path("traps/clock")).unwrap();
    }

    /// Sets the clock, and waits until this schedule has moved on to its `next` time.
    #[track_caller]
    pub fn pass_to(&self, time: &str, schedule: &str, next: &str) {
        self.set_clock(time);
        until(next, || self.schedule(schedule)["next"] == next);
    }

    #[track_caller]
    pub fn schedule(&self, name: &str) -> Value {
        self.json(&format!("schedule show {name}")).remove(0)
    }

    /// The time that each of a schedule's runs is for.
    pub fn run_times(&self, schedule: &str) -> Vec<String> {
        let runs = self.json(&format!("ls --schedule {schedule}"));
        runs.iter().map(|job| job["times"]["scheduled"].as_str().unwrap().into()).collect()
    }

    /// The names of its schedules, once it has declared them. Asking sooner would start a daemon in its place.
    pub fn declared_by_up<const N: usize>(&self) -> [String; N] {
        until("its daemon", || self.daemon().is_some());
        let names =
            || self.json("schedule ls").iter().map(|it| it["name"].as_str().unwrap().into()).collect::<Vec<_>>();
        eventually("its schedules", || names().try_into().ok())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Empty if it is missing.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn open_gate(&self) {
        self.write("go", "");
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").env("HOME", self.root.path()).env("Z", ZZZ);
        command.env("ZZZ_HOME", &self.home).env("ZZZ_TRAPS", self.path("traps")).envs(self.env.iter().cloned());
        command.current_dir(self.root.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `line` is split at spaces. Each of `words` is one argument.
    pub fn spawn(&self, line: &str, words: &[&str]) -> Child {
        self.program(ZZZ).args(line.split_whitespace()).args(words).spawn().unwrap()
    }

    pub fn zzz(&self, line: &str) -> Output {
        Output::of(self.spawn(line, &[]))
    }

    /// zzz is `$Z`.
    pub fn shell(&self, script: &str) -> Output {
        Output::of(self.program("bash").args(["-c", script]).spawn().unwrap())
    }

    /// Adds a shell job.
    #[track_caller]
    pub fn add(&self, flags: &str, script: &str) -> u64 {
        Output::of(self.spawn(&format!("add {flags} --sh"), &[script])).ok().trim_end().parse().unwrap()
    }

    /// Submits one job. `(say "x")` is a command that notes its name in the file `said`.
    #[track_caller]
    pub fn submit(&self, source: &str) -> u64 {
        self.write("job.sexp", format!("{SAY}\n{source}"));
        self.zzz("submit job.sexp").ok().trim_end().parse().unwrap()
    }

    /// With spaces between. It is then forgotten.
    pub fn said(&self) -> String {
        let said = self.read("said").split_whitespace().collect::<Vec<_>>().join(" ");
        self.write("said", "");
        said
    }

    /// Each as `PATH:STATE`, with spaces between.
    pub fn steps(&self, id: u64) -> String {
        let state = |step: &Value| {
            if step["undone"] == true { "undone".into() } else { step["state"].as_str().unwrap_or("-").to_owned() }
        };
        let steps = self.job(id)["steps"].as_array().cloned().unwrap_or_default();
        steps
            .iter()
            .map(|step| format!("{}:{}", step["path"].as_str().unwrap(), state(step)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn run(&self, flags: &str, script: &str) -> Output {
        Output::of(self.spawn(&format!("run {flags} --sh"), &[script]))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        self.zzz(&format!("{line} --json")).ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn job(&self, id: u64) -> Value {
        self.json(&format!("show {id}")).remove(0)
    }

    /// Of all jobs, in order, with spaces between.
    pub fn states(&self) -> String {
        self.json("ls --all").iter().map(|job| job["state"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn why(&self, id: u64) -> String {
        self.zzz(&format!("why {id}")).ok().trim_end().into()
    }

    pub fn daemon(&self) -> Option<Process> {
        let status: Value = serde_json::from_str(&self.zzz("daemon status --json").stdout).unwrap();
        Process::of(status["pid"].as_i64()? as i32).ok()
    }

    /// Returns once its services are ready.
    #[track_caller]
    pub fn apply(&self, declarations: &str) {
        self.write("app.sexp", declarations);
        self.zzz("apply app.sexp --wait").ok();
    }

    #[track_caller]
    pub fn service(&self, name: &str) -> Value {
        self.json(&format!("tree {name}")).remove(0)
    }

    /// The main process of each service that has one.
    pub fn pids(&self) -> BTreeMap<String, Process> {
        let process = |service: &Value| {
            Some((service["name"].as_str()?.into(), Process::of(service["pid"].as_i64()? as i32).ok()?))
        };
        self.json("tree").iter().filter_map(process).collect()
    }

    pub fn up_and_ready(&self, arguments: &str) -> Up {
        let up = Up::start(self, &format!("exec $Z up {arguments}"));
        until("its services to be ready", || self.zzz("service status").code == 0);
        up
    }

    pub fn kill_daemon(&self) {
        kill(self.daemon().unwrap());
    }

    /// The process whose id a job has written to this file.
    pub fn process_in(&self, file: &str) -> Process {
        eventually(file, || Process::of(self.read(file).trim_end().parse().ok()?).ok())
    }

    /// The next process to reach this point stops there.
    pub fn set_trap(&self, name: &str) {
        self.write(&format!("traps/{name}"), "");
    }

    pub fn caught(&self, name: &str) -> Process {
        self.process_in(&format!("traps/{name}.caught"))
    }

    pub fn release(&self, name: &str) {
        fs::remove_file(self.path(&format!("traps/{name}.caught"))).unwrap();
    }

    /// Waits for a thread to reach this trap, and has it panic there.
    pub fn panic_at(&self, name: &str) {
        self.caught(name);
        self.write(&format!("traps/{name}.panic"), "");
        self.release(name);
    }

    /// All that this sandbox has started: what has its folder of traps, or its home, in its environment, and the
    /// descendants of that, since a server may overwrite its own.
    pub fn processes(&self) -> Vec<Process> {
        let marks = [("ZZZ_TRAPS", &self.path("traps")), ("ZZZ_HOME", &self.home)];
        let marks = marks.map(|(name, path)| [name.as_bytes(), b"=", path.as_os_str().as_encoded_bytes()].concat());
        let ours = |folder: &Path| {
            let process = Process::of(folder.file_name()?.to_str()?.parse().ok()?).ok()?;
            let environment = fs::read(folder.join("environ")).ok()?;
            environment.split(|&byte| byte == 0).any(|variable| marks.contains(&variable.to_vec())).then_some(process)
        };
        let mut found: Vec<_> =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| ours(&entry.path())).collect();
        let mut next = 0;
        while let Some(&Process { pid, .. }) = found.get(next) {
            let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
            let children = children.split_whitespace().filter_map(|pid| Process::of(pid.parse().ok()?).ok());
            found.extend(children.filter(|child| child.is_alive() && !found.contains(child)).collect::<Vec<_>>());
            next += 1;
        }
        found
    }

    /// As if at one instant: none gets to see another die.
    pub fn kill_everything(&self) {
        let mut stopped = Vec::new();
        while let found @ [_, ..] =
            &self.processes().into_iter().filter(|p| !stopped.contains(p)).collect::<Vec<_>>()[..]
        {
            found.iter().for_each(|&process| signal(process, Signal::STOP));
            stopped.extend_from_slice(found);
        }
        until("every process to be gone", || {
            stopped.extend(self.processes());
            stopped.retain(|process| process.is_alive());
            stopped.iter().for_each(|&process| signal(process, Signal::KILL));
            stopped.is_empty()
        });
    }
}

/// A supervisor in the foreground, whose output goes to files.
pub struct Up {
    pub process: Process,
    child: Child,
    files: [PathBuf; 2],
}

impl Up {
    pub fn start(s: &Sandbox, script: &str) -> Self {
        let files = ["up.out", "up.err"].map(|name| s.path(name));
        let [stdout, stderr] = files.each_ref().map(|path| fs::File::create(path).unwrap());
        let child = s.program("bash").args(["-c", script]).stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { process: Process::of(child.id() as i32).unwrap(), child, files }
    }

    pub fn remarks(&self) -> String {
        fs::read_to_string(&self.files[1]).unwrap_or_default()
    }

    pub fn stop(self, how: Signal) -> Output {
        signal(self.process, how);
        self.end()
    }

    pub fn end(self) -> Output {
        let output = Output::of(self.child);
        let [stdout, stderr] = self.files.map(|path| fs::read_to_string(path).unwrap());
        Output { stdout, stderr, ..output }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill_everything();
        if std::thread::panicking() {
            eprintln!("daemon.log: {}", fs::read_to_string(self.home.join("daemon.log")).unwrap_or_default());
        }
    }
}
