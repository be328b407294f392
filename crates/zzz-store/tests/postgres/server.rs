//! A real PostgreSQL in a temporary folder, on loopback, with a user `zzz` who owns a database and is no superuser.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

pub const PASSWORD: &str = "open:sesame";
/// PostgreSQL will not run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    pub folder: TempDir,
    pub port: u16,
    process: Option<Child>,
}

impl Default for Server {
    fn default() -> Self {
        Self::within(tempfile::tempdir().expect("a folder"))
    }
}

impl Server {
    pub fn within(folder: TempDir) -> Self {
        if geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).expect("it can be given away");
        }
        // Below those that the kernel hands out, so that no connection takes it while the server is down.
        let ports =
            std::iter::repeat_with(|| 10_000 + (zzz_store::durable::random().expect("a number") % 10_000) as u16);
        let port = ports.take(100).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a port");
        let mut server = Self { folder, port, process: None };
        server.furnish();
        server.start(&[]);
        server
    }

    /// `initdb` takes longer than most tests do, so its work is kept in `target/tmp` and copied.
    fn furnish(&self) {
        let script = format!(
            "initdb -D data -U admin -E UTF8 --no-sync --auth-local=trust --auth-host=scram-sha-256
             printf '%s\\n' \"CREATE USER zzz PASSWORD '{PASSWORD}'\" 'CREATE DATABASE zzz OWNER zzz' |
               postgres --single -F -D data -c exit_on_error=on postgres"
        );
        // The benchmark has no such folder.
        let Some(cache) = option_env!("CARGO_TARGET_TMPDIR") else { return drop(self.shell(&script)) };
        let mut recipe = DefaultHasher::new();
        (self.shell("postgres --version; id -u"), &script).hash(&mut recipe);
        let kept = Path::new(cache).join(format!("postgres-{:x}", recipe.finish()));
        let copy = |from: &Path, to: &Path| Self::output(Command::new("cp").arg("-a").arg(from.join("data")).arg(to));
        if kept.exists() {
            copy(&kept, self.folder.path());
        } else {
            self.shell(&script);
            let draft = tempfile::tempdir_in(cache).expect("a folder");
            copy(self.folder.path(), draft.path());
            // It fails if another test has been quicker.
            let _ = fs::rename(&draft, kept);
        }
    }

    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's PostgreSQL is installed");
        let newest: PathBuf = versions.flatten().map(|it| it.path()).max().expect("a version of it");
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().env("PATH", format!("{}/bin:/usr/bin:/bin", newest.display()));
        command.env("PGHOST", self.folder.path()).env("PGPORT", self.port.to_string()).env("PGUSER", "admin");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn output(command: &mut Command) -> String {
        let output = command.output().expect("it starts");
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    pub fn shell(&self, script: &str) -> String {
        Self::output(self.command("sh").args(["-ec", script]))
    }

    /// As the administrator.
    pub fn sql(&self, statement: &str) -> String {
        Self::output(self.command("psql").args(["-XAtq", "-d", "zzz", "-c", statement]))
    }

    pub fn start(&mut self, settings: &[&str]) {
        let log = self.folder.path().join("log");
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k"]).arg(self.folder.path());
        command.args(["fsync=off", "shared_buffers=8MB"].iter().chain(settings).flat_map(|it| ["-c", it]));
        self.process = Some(command.stderr(File::create(&log).expect("a log")).spawn().expect("it starts"));
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.command("pg_isready").args(["-q", "-d", "postgres"]).status().is_ok_and(|it| it.success()) {
            let runs = self.process.as_mut().is_some_and(|it| matches!(it.try_wait(), Ok(None)));
            assert!(runs && Instant::now() < deadline, "{}", fs::read_to_string(&log).unwrap_or_default());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// With no checkpoint, so that what it had not yet written to its log is lost.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take()
            && let Ok(None) = process.try_wait()
        {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
