//! What the process medium runs.

#![warn(missing_docs)]

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::{Resource, getrlimit};
use zzz_supervisor::Task;

use crate::protocol::Program;

/// A program and its surroundings, to be run at each start of a child.
///
/// It writes to this program's stdout and stderr, and its stdin is empty. It has a session of its own, so a Ctrl-C does
/// not reach it: catch that, and stop the tree in order. It is ready once it has been executed, unless it has a
/// [`probe`](Self::probe).
///
/// Nothing here fails. A missing program or directory, or a variable or signal that cannot be, fails each start, as an
/// abnormal exit that names the cause.
///
/// ```
/// use zzz_process::Command;
///
/// let nginx = Command::new("nginx").args(["-g", "daemon off;"]).env("TZ", "UTC").stop_signal(libc::SIGQUIT);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Command {
    argv: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    inherits_env: bool,
    directory: PathBuf,
    pub(crate) stop_signal: i32,
    pub(crate) ok_exits: Vec<u8>,
    pub(crate) probe: Option<Task>,
}

impl Command {
    /// A name without a slash is looked up on the `PATH` that the process gets.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            argv: vec![program.into()],
            env: Vec::new(),
            inherits_env: true,
            directory: ".".into(),
            stop_signal: libc::SIGTERM,
            ok_exits: vec![0],
            probe: None,
        }
    }

    /// Has `/bin/sh` run `script`. Give it other people's text through [`env`](Self::env), and never in the script.
    pub fn shell(script: impl Into<OsString>) -> Self {
        Self::new("/bin/sh").arg("-c").arg(script)
    }

    /// Adds an argument, which reaches the program byte for byte.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds several.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.argv.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, over those that this program has at each start.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Gives it no variables but those set with [`env`](Self::env).
    pub fn without_inherited_env(self) -> Self {
        Self { inherits_env: false, ..self }
    }

    /// Where it runs; by default, where this program is at each start. A program given by a relative path is found
    /// from there.
    pub fn current_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), ..self }
    }

    /// The signal that asks every process in its tree to stop; by default, TERM. To die of it then is a normal exit.
    pub fn stop_signal(self, signal: i32) -> Self {
        Self { stop_signal: signal, ..self }
    }

    /// Exit codes besides 0 that are normal.
    pub fn ok_exits(mut self, codes: impl IntoIterator<Item = u8>) -> Self {
        self.ok_exits.extend(codes);
        self
    }

    /// A task that runs beside each incarnation and speaks for it, with [`Ready`](zzz_supervisor::Ready) and
    /// [`KeepAlive`](zzz_supervisor::KeepAlive). If it fails, the process is stopped, and has failed with that cause. It
    /// may return once it has nothing more to say, and is dropped when the process has gone.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tokio::net::TcpStream;
    /// use zzz_process::Command;
    /// use zzz_supervisor::{Ready, Task};
    ///
    /// let redis = Command::new("redis-server").probe(Task::new(async |ready: Ready| {
    ///     while TcpStream::connect("127.0.0.1:6379").await.is_err() {
    ///         tokio::time::sleep(Duration::from_millis(20)).await;
    ///     }
    ///     ready.notify();
    /// }));
    /// ```
    pub fn probe(self, probe: Task) -> Self {
        Self { probe: Some(probe), ..self }
    }

    pub(crate) fn program(&self) -> io::Result<Program> {
        let is_unfit = |(name, value): &&(OsString, OsString)| {
            name.is_empty() || name.as_bytes().iter().any(|byte| b"=\0".contains(byte)) || value.as_bytes().contains(&0)
        };
        if let Some((name, _)) = self.env.iter().find(is_unfit) {
            return Err(io::Error::other(format!("the variable {name:?} has a NUL byte, or no name that can be set")));
        }
        if crate::sys::signal(self.stop_signal).as_raw() != self.stop_signal {
            return Err(io::Error::other(format!("its stop signal, {}, is not a signal", self.stop_signal)));
        }
        let inherited = std::env::vars_os().filter(|_| self.inherits_env).chain(self.env.iter().cloned());
        let env = inherited.flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        let bytes = |text: &OsStr| text.as_bytes().to_vec().into();
        Ok(Program {
            argv: self.argv.iter().map(|word| bytes(word)).collect(),
            cwd: bytes(std::path::absolute(&self.directory)?.as_os_str()),
            env: env.collect::<Vec<_>>().into(),
            open_files: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            ..Program::default()
        })
    }
}

/// Without the environment, which may hold secrets.
impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Command").field("argv", &self.argv).finish_non_exhaustive()
    }
}
