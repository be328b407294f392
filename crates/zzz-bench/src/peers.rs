//! The programs under test, each in a directory of its own, and stopped when it is dropped.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub struct Bench {
    pub zzz: PathBuf,
    pub directory: PathBuf,
}

/// About 3 KB in 40 variables, like a desktop session's, and the same on every machine.
pub fn environment() -> impl Iterator<Item = (String, String)> {
    let filler = (1..40).map(|number| (format!("VARIABLE_{number}"), "x".repeat(64)));
    filler.chain([("PATH".into(), "/usr/bin:/bin".into())])
}

pub fn command(program: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(arguments).env_clear().envs(environment()).stdin(Stdio::null()).stdout(Stdio::null());
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{:?} {:?}: {status}", command.get_program(), command.get_args());
    Ok(())
}

pub fn output(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8(command.stdout(Stdio::piped()).output()?.stdout)?)
}

/// The sum of the numbers after these labels in these files.
pub fn total(files: impl IntoIterator<Item = impl AsRef<Path>>, labels: &[&str]) -> Result<f64> {
    let mut sum = 0.0;
    for file in files {
        for (_, rest) in fs::read_to_string(file)?
            .lines()
            .filter_map(|line| line.split_once(':'))
            .filter(|(name, _)| labels.contains(name))
        {
            sum += rest.split_whitespace().next().unwrap_or_default().parse::<f64>()?;
        }
    }
    Ok(sum)
}

impl Bench {
    pub fn folder(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(&self.directory)?)
    }

    pub fn zzz(&self) -> Result<Zzz> {
        self.zzz_with("")
    }

    pub fn zzz_with(&self, settings: &str) -> Result<Zzz> {
        let zzz = self.home(settings)?;
        zzz.run(&["daemon", "start"]).map(|()| zzz)
    }

    /// With no daemon yet.
    pub fn home(&self, settings: &str) -> Result<Zzz> {
        let zzz = Zzz { program: self.zzz.clone(), folder: self.folder()? };
        fs::create_dir(zzz.folder.path().join("zzz"))?;
        fs::write(zzz.folder.path().join("zzz/config.sexp"), settings)?;
        Ok(zzz)
    }

    /// With its one slot taken, so that what is added only waits.
    pub fn busy_zzz(&self) -> Result<Zzz> {
        let zzz = self.zzz()?;
        zzz.run(&["add", "--", "sleep", "3600"]).map(|()| zzz)
    }

    pub fn spooler(&self, slots: &str) -> Result<Spooler> {
        let spooler = Spooler { folder: self.folder()? };
        run(&mut spooler.command(&["-S", slots])).map(|()| spooler)
    }

    pub fn beanstalkd(&self) -> Result<Beanstalkd> {
        let folder = self.folder()?;
        let socket = folder.path().join("socket");
        let mut server = command("/usr/bin/beanstalkd", &["-f0", "-l", &format!("unix:{}", socket.display()), "-b"]);
        let server = Beanstalkd { process: server.arg(folder.path()).spawn()?, socket, _folder: folder };
        let began = Instant::now();
        while UnixStream::connect(&server.socket).is_err() {
            ensure!(began.elapsed() < Duration::from_secs(10), "beanstalkd does not answer");
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(server)
    }
}

pub struct Zzz {
    program: PathBuf,
    pub folder: TempDir,
}

impl Zzz {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command(&self.program, arguments);
        command.env("ZZZ_HOME", self.folder.path().join("home")).env("XDG_CONFIG_HOME", self.folder.path());
        command.stderr(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        run(&mut self.command(arguments))
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("home/socket")
    }

    /// How many jobs of the default queue are in this state.
    pub fn count(&self, state: &str) -> Result<u64> {
        let queue: serde_json::Value =
            serde_json::from_str(&output(&mut self.command(&["queue", "default", "--json"]))?)?;
        queue["counts"][state].as_u64().context("no count")
    }

    /// Its directory in `/proc`.
    pub fn daemon(&self) -> Result<PathBuf> {
        let status: serde_json::Value =
            serde_json::from_str(&output(&mut self.command(&["daemon", "status", "--json"]))?)?;
        Ok(format!("/proc/{}", status["pid"]).into())
    }

    /// The `/proc` directories of the daemon, its nursery and its keepers.
    pub fn processes(&self) -> Result<Vec<PathBuf>> {
        let keepers = self.folder.path().join("home/keepers");
        let all = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
        let kept = all.filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == keepers));
        Ok(kept.chain([self.daemon()?]).collect())
    }
}

impl Drop for Zzz {
    fn drop(&mut self) {
        let _ = self.run(&["daemon", "stop", "--all"]);
    }
}

pub struct Spooler {
    pub folder: TempDir,
}

impl Spooler {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command("/usr/bin/tsp", arguments);
        command
            .env("TS_SOCKET", self.folder.path().join("socket"))
            .env("TMPDIR", self.folder.path())
            .stderr(Stdio::null());
        command
    }
}

impl Drop for Spooler {
    fn drop(&mut self) {
        let _ = run(&mut self.command(&["-K"]));
    }
}

pub struct Beanstalkd {
    process: Child,
    pub socket: PathBuf,
    _folder: TempDir,
}

impl Drop for Beanstalkd {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
