//! Starting the main process.
//!
//! It is `posix_spawn` written out: that cannot set a nice value or a limit, or say which step failed, and a `fork`
//! costs a short job a tenth of its time.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::MemfdFlags;
use rustix::io::ioctl_fionbio;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Resource, WaitOptions};

use super::door::{self, Door};
use super::path;
use crate::account::{self, Account};
use crate::priority::Priority;
use crate::protocol::{Outcome, Program};
use crate::{env_file, sys};

const NOT_FOUND: u8 = 127;
pub const CANNOT_RUN: u8 = 126;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

pub struct Child {
    pub pid: Pid,
    /// Its stdout and its stderr, if they are captured.
    pub pipes: [Option<OwnedFd>; 2],
    /// While the keeper holds these too, the job's exit wakes it once and not three times.
    _writing_ends: [Option<OwnedFd>; 2],
}

impl Child {
    pub fn borrow_pipes(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd))
    }
}

/// What the child was doing when it failed.
#[derive(Clone, Copy)]
enum Step {
    Nice,
    IoClass,
    User,
    Chdir,
    Exec,
}

/// Everything that the child needs, made beforehand since it may not allocate.
struct Launch<'a> {
    argv: &'a [*const c_char],
    cwd: &'a CString,
    stdio: [c_int; 3],
    umask: libc::mode_t,
    open_files: libc::rlimit,
    priority: Priority,
    account: Option<&'a Account>,
    door: Option<&'a Door>,
    signal_mask: libc::sigset_t,
    failure: Option<(Step, io::Error)>,
}

pub fn not_run(reason: String) -> Outcome {
    Outcome::NotRun { code: CANNOT_RUN, reason }
}

pub fn no_resources(error: io::Error) -> Outcome {
    Outcome::Void(format!("cannot start a process: {error}"))
}

/// `account` is that of the program's user.
pub fn spawn(program: &Program, account: Option<&Account>, captures_output: bool) -> Result<Child, Outcome> {
    let c_string = |bytes: &[u8]| CString::new(bytes).map_err(|_| not_run("its command holds a NUL byte".into()));

    let from_files = read_env_files(program, account)?;
    let env = environment([&program.inherited_env, account.map_or(&[], Account::variables), &from_files, &program.env]);
    let account = account.filter(|account| account.is_other);
    let argv: Vec<_> = program.argv.iter().map(|word| c_string(word)).collect::<Result<_, _>>()?;
    if argv.is_empty() {
        return Err(not_run("it names no program".into()));
    }
    let pipe = || captures_output.then(output_pipe).transpose().map(Option::unzip).map_err(no_resources);
    let or_own = |pipe: &Option<OwnedFd>, own| pipe.as_ref().map_or(own, AsRawFd::as_raw_fd);
    let (stdin, stdout, stderr) = (stdin(&program.stdin).map_err(no_resources)?, pipe()?, pipe()?);
    for (pipe, account) in [&stdout.1, &stderr.1].into_iter().filter_map(|pipe| pipe.as_ref().zip(account)) {
        // Otherwise it could not open `/dev/stdout`.
        let _ = std::os::unix::fs::fchown(pipe, Some(account.uid), Some(account.gid));
    }
    let hard_limit = rustix::process::getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);

    let door = program.door.as_ref().filter(|_| account.is_some());
    let mut door = door.map(|folder| Door::open(folder)).transpose().map_err(no_resources)?;
    let mut pointer =
        |string: &CStr, start| door.as_mut().map_or(string.as_ptr(), |door| door.lead_through(string, start));
    let value_start =
        |variable: &CStr| variable.to_bytes().iter().position(|&byte| byte == b'=').map_or(0, |at| at + 1);
    let argv: Vec<_> = argv.iter().map(|word| pointer(word, 0)).chain([std::ptr::null()]).collect();
    let env: Vec<_> = env.iter().map(|it| pointer(it, value_start(it))).chain([std::ptr::null()]).collect();
    let mut launch = Launch {
        argv: &argv,
        cwd: &c_string(&program.cwd)?,
        stdio: [stdin.as_raw_fd(), or_own(&stdout.1, 1), or_own(&stderr.1, 2)],
        umask: program.umask,
        open_files: libc::rlimit { rlim_cur: program.open_files.min(hard_limit), rlim_max: hard_limit },
        priority: program.priority,
        account,
        door: door.as_ref(),
        signal_mask: sys::signal_set(&[]),
        failure: None,
    };
    let pid = launch.go(&env).map_err(no_resources)?;
    if account.is_some() {
        sys::stay_visible();
    }
    let Some((step, error)) = launch.failure else {
        return Ok(Child { pid, pipes: [stdout.0, stderr.0], _writing_ends: [stdout.1, stderr.1] });
    };
    let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
    Err(explain(program, step, error))
}

impl Launch<'_> {
    fn go(&mut self, env: &[*const c_char]) -> io::Result<Pid> {
        // `execvp` builds a path on the stack, and for a script without `#!` a copy of the arguments.
        let mut stack = Vec::<u128>::with_capacity((32 << 10) / 16 + self.argv.len());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: a keeper has one thread and no signal handlers, and that thread sleeps until the child has exec'd or
        // exited. So the child has `self`, the stack and `environ` to itself, and all of them outlive its use of them.
        let pid = unsafe {
            let own = environ;
            environ = env.as_ptr();
            let pid = libc::clone(become_program, top.cast(), flags, std::ptr::from_mut(self).cast());
            environ = own;
            pid
        };
        Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
    }
}

extern "C" fn become_program(launch: *mut c_void) -> c_int {
    // SAFETY: see `Launch::go`. These calls neither allocate nor lock, and every pointer is to a live, ended string.
    // Only memory is shared with the keeper, so the descriptors that are replaced are the child's own copies.
    unsafe {
        let launch = &mut *launch.cast::<Launch<'_>>();
        // Its own group, so that a `kill 0` in a script does not reach the keeper.
        libc::setpgid(0, 0);
        for (target, source) in (0..).zip(launch.stdio) {
            libc::dup2(source, target);
        }
        if let Some(door) = launch.door {
            libc::dup2(door.folder(), door::DESCRIPTOR);
            door.fill_in_blanks();
        }
        libc::umask(launch.umask);
        libc::setrlimit(libc::RLIMIT_NOFILE, &launch.open_files);
        libc::sigprocmask(libc::SIG_SETMASK, &launch.signal_mask, std::ptr::null_mut());
        let step = if launch.priority.nice.is_some_and(|nice| libc::setpriority(libc::PRIO_PROCESS, 0, nice) != 0) {
            Step::Nice
        } else if launch.priority.io_class.is_some_and(|class| sys::set_io_class(0, class).is_err()) {
            Step::IoClass
        } else if launch.account.is_some_and(|account| !account.assume()) {
            Step::User
        } else if libc::chdir(launch.cwd.as_ptr()) != 0 {
            Step::Chdir
        } else {
            libc::execvp(launch.argv[0], launch.argv.as_ptr());
            Step::Exec
        };
        launch.failure = Some((step, io::Error::last_os_error()));
        libc::_exit(NOT_FOUND.into())
    }
}

/// Its reading end, and its writing end.
fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reading, writing) = pipe_with(PipeFlags::CLOEXEC)?;
    // A job that reads its own `/dev/stdout` can empty the pipe between the keeper's poll and its read.
    ioctl_fionbio(&reading, true)?;
    Ok((reading, writing))
}

/// A file rather than a pipe, so that a job may read it late, twice or never.
fn stdin(content: &[u8]) -> io::Result<File> {
    if content.is_empty() {
        return File::open("/dev/null");
    }
    let mut file = File::from(rustix::fs::memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

fn read_env_files(program: &Program, account: Option<&Account>) -> Result<Vec<u8>, Outcome> {
    let mut variables = Vec::new();
    for file in program.env_files.iter().map(|file| path(file)) {
        let parsed = match account::read(account, file, env_file::MAX_BYTES + 1) {
            Err(error) if sys::is_shortage(&error) => return Err(no_resources(error)),
            text => text.map_err(|error| error.to_string()).and_then(|text| env_file::parse(&text)),
        };
        variables.extend(parsed.map_err(|why| not_run(format!("cannot use the env file {file:?}: {why}")))?);
    }
    Ok(variables)
}

/// The last value of each variable. A name with no `=` after it unsets that.
fn environment(layers: [&[u8]; 4]) -> Vec<&CStr> {
    fn name(variable: &CStr) -> Option<&[u8]> {
        variable.to_bytes().split(|&byte| byte == b'=').next()
    }
    let mut env: Vec<&CStr> = Vec::with_capacity(128);
    for mut layer in layers {
        while let Ok(variable) = CStr::from_bytes_until_nul(layer) {
            layer = &layer[variable.count_bytes() + 1..];
            env.push(variable);
        }
    }
    let mut names = HashSet::with_capacity(env.len());
    env.reverse();
    env.retain(|variable| names.insert(name(variable)) && variable.to_bytes().contains(&b'='));
    env.reverse();
    env
}

fn explain(program: &Program, step: Step, error: io::Error) -> Outcome {
    let (name, cwd) = (path(&program.argv[0]), path(&program.cwd));
    let is_path = program.argv[0].contains(&b'/');
    let (code, reason) = match (step, error.kind()) {
        // Linux says so only after a change of user. It must not hold back the jobs of others.
        (Step::Exec, io::ErrorKind::WouldBlock) => (CANNOT_RUN, "its user is over the limit on processes".into()),
        _ if matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENFILE)) => return no_resources(error),
        (Step::Nice, _) => (CANNOT_RUN, format!("cannot set its nice value ({error}); only root can lower one")),
        (Step::IoClass, _) => (CANNOT_RUN, format!("cannot set its I/O class ({error}); only root has realtime")),
        (Step::User, _) => (CANNOT_RUN, format!("cannot change to its user: {error}")),
        (Step::Chdir, io::ErrorKind::NotFound) => {
            (CANNOT_RUN, format!("its directory {cwd:?} does not exist; make it again, or change its cwd"))
        }
        (Step::Chdir, _) => (CANNOT_RUN, format!("cannot enter its directory {cwd:?}: {error}")),
        (Step::Exec, io::ErrorKind::NotFound) if !is_path => {
            let advice = match name.to_str() {
                _ if cwd.join(name).is_file() => "for the file in its directory, put ./ before the name",
                Some("cd" | "export" | "source" | "." | "exit" | "ulimit" | "umask") => "only a shell has that command",
                _ => "install it, or give its full path",
            };
            (NOT_FOUND, format!("the program {name:?} was not found on its PATH; {advice}"))
        }
        (Step::Exec, io::ErrorKind::NotFound) if cwd.join(name).exists() => {
            (NOT_FOUND, format!("the interpreter of {name:?} does not exist; check its #! line, also for a CRLF"))
        }
        (Step::Exec, io::ErrorKind::NotFound) => {
            (NOT_FOUND, format!("the program {:?} does not exist; check the path", cwd.join(name)))
        }
        (Step::Exec, io::ErrorKind::PermissionDenied) => {
            (CANNOT_RUN, format!("the program {name:?} may not be executed; check its mode, as with chmod +x"))
        }
        (Step::Exec, _) => (CANNOT_RUN, format!("cannot execute {name:?}: {error}")),
    };
    Outcome::NotRun { code, reason: reason.chars().take(1000).collect() }
}
