//! The calls that have no safe wrapper, or whose usual one will not do: running before `main`, forking, signal masks,
//! inherited and passed descriptors, what processes have used, and the allocator.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{DumpableBehavior, Pid, Signal, set_dumpable_behavior};

use crate::identity::{Stat, own_pid};
use crate::nursery;
use crate::priority::IoClass;
use crate::protocol::{Exit, Usage};

unsafe extern "C" {
    static program_invocation_name: *const libc::c_char;
}

/// Any program that links this crate can be its own nursery, with nothing to call in its `main`. The number puts this
/// before other libraries' constructors, which may start threads.
#[used]
#[unsafe(link_section = ".init_array.00200")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn become_nursery_if_asked() {
        // SAFETY: the C library has pointed it at the first argument, or at an empty string, and nothing else runs yet.
        let name = unsafe { (!program_invocation_name.is_null()).then(|| CStr::from_ptr(program_invocation_name)) };
        match name == Some(nursery::NAME) {
            // A nursery runs what its starter tells it to, which must never be with more than the starter's rights.
            true if has_gained_privileges() => std::process::exit(1),
            true => nursery::run(),
            false => {}
        }
    }
    become_nursery_if_asked
};

/// By setuid, setgid or file capabilities.
pub(crate) fn has_gained_privileges() -> bool {
    // SAFETY: it only reads what the kernel has passed to this process.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub(crate) enum Fork {
    Parent(Pid),
    Child,
}

/// Refuses if this process has other threads, whose locks the child would inherit held.
pub(crate) fn fork() -> io::Result<Fork> {
    if Stat::of(own_pid())?.threads != 1 {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: this is the only thread, so the child gets a consistent copy of all memory.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid).map_or(Fork::Child, Fork::Parent)),
    }
}

/// Leaves the starter behind: its process, session and terminal, and every descriptor but the standard three.
///
/// Call it before opening anything. Only the new process returns.
pub fn detach() -> io::Result<()> {
    if let Fork::Parent(_) = fork()? {
        std::process::exit(0);
    }
    rustix::process::setsid()?;
    close_inherited()
}

/// Call it before opening anything.
pub(crate) fn close_inherited() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: nothing in this program owns a descriptor yet. The listing's own is closed already, which is harmless.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

pub(crate) fn signal_set(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before it is added to or read.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Forgets which signals the starter ignored or blocked, so that no job inherits a `nohup` from long ago.
///
/// A broken pipe and a file past its size limit are left as errors to handle, by blocking their signals. A hangup that
/// was ignored is blocked too, so that a `nohup` still holds for this process itself.
pub fn reset_signals() {
    // SAFETY: no handler is installed, and the set is initialised.
    unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &signal_set(&[libc::SIGPIPE, libc::SIGXFSZ]), std::ptr::null_mut());
        for signal in 1..=libc::SIGRTMAX() {
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN && signal == libc::SIGHUP {
                libc::sigprocmask(libc::SIG_BLOCK, &signal_set(&[signal]), std::ptr::null_mut());
            }
        }
    }
}

/// A starter that ignores SIGCHLD passes that on, and no child could then be waited for.
pub fn hear_of_children() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// A change of ids, also by a child that shares its memory, closes a process's part of `/proc`. Keepers are found there.
pub(crate) fn stay_visible() {
    let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
}

/// Whether it says only that descriptors or memory have run out, and so nothing of what was asked for.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

/// Signals as something to poll and read. After a fork, each process reads its own.
pub struct Signals(OwnedFd);

impl Signals {
    pub fn divert(signals: &[i32]) -> io::Result<Self> {
        let set = signal_set(signals);
        // SAFETY: the set is initialised, and a descriptor that `signalfd` returns is new and ours.
        unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// Takes every pending signal, and says whether `wanted` was among them.
    pub fn take(&self, wanted: i32) -> bool {
        self.take_all().any(|signal| signal == wanted)
    }

    pub fn take_all(&self) -> impl Iterator<Item = i32> + use<> {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        // Pending signals of one kind merge, and fewer than eight kinds are diverted.
        let mut records = [0; RECORD * 8];
        let length = rustix::io::read(&self.0, &mut records).unwrap_or(0);
        (0..length).step_by(RECORD).map(move |at| i32::from_ne_bytes(std::array::from_fn(|byte| records[at + byte])))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sends one message, with a descriptor for [`receive`] to find.
pub(crate) fn send_passing(socket: BorrowedFd<'_>, text: &[u8], passed: BorrowedFd<'_>) -> io::Result<()> {
    let (passed, mut space) = ([passed], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&passed));
    rustix::net::sendmsg(socket, &[IoSlice::new(text)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) struct Datagram {
    pub length: usize,
    pub sender: Option<UnixCredentials>,
    /// The last, if there were several. The others are closed.
    pub passed: Option<OwnedFd>,
}

/// It does not wait. Not by rustix, which cannot hold the process id 0 of a sender outside this container.
pub(crate) fn receive(socket: BorrowedFd<'_>, text: &mut [u8]) -> io::Result<Datagram> {
    /// The most that Linux passes in one message. nix would not tell of any, if some did not fit.
    const MOST_PASSED: usize = 253;
    let (mut text, mut space) = ([IoSliceMut::new(text)], nix::cmsg_space!(UnixCredentials, [RawFd; MOST_PASSED]));
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut text, Some(&mut space), flags)?;
    let mut datagram = Datagram { length: message.bytes, sender: None, passed: None };
    for control in message.cmsgs().into_iter().flatten() {
        match control {
            ControlMessageOwned::ScmCredentials(sender) => datagram.sender = Some(sender),
            ControlMessageOwned::ScmRights(fds) => {
                for fd in fds {
                    // SAFETY: the kernel has just made it for this process, and nothing else knows of it.
                    datagram.passed = Some(unsafe { OwnedFd::from_raw_fd(fd) });
                }
            }
            _ => {}
        }
    }
    Ok(datagram)
}

/// Reaps a child that has exited, if one has. Its usage includes that of the descendants that it has waited for.
pub(crate) fn reap() -> io::Result<Option<(Pid, Exit, Usage)>> {
    let mut status = 0;
    // SAFETY: a `rusage` is plain numbers, and both pointers are to locals.
    let (pid, used) = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG, &mut used), used)
    };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    let exit = match libc::WIFSIGNALED(status) {
        true => Exit::Signal(libc::WTERMSIG(status)),
        false => Exit::Code(libc::WEXITSTATUS(status) as u8),
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let usage = Usage { cpu: time(used.ru_utime) + time(used.ru_stime), peak_memory: (used.ru_maxrss as u64) << 10 };
    Ok(Pid::from_raw(pid).map(|pid| (pid, exit, usage)))
}

/// The CPU time of all the threads of any process, to the nanosecond. None if it has gone.
pub(crate) fn cpu_clock(pid: i32) -> Option<Duration> {
    // SAFETY: a `timespec` is plain numbers, and both pointers are to locals.
    unsafe {
        let (mut clock, mut time) = (0, std::mem::zeroed::<libc::timespec>());
        let is_read = libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0;
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

/// Thread 0 is the caller. It neither allocates nor locks.
pub(crate) fn set_io_class(thread: i32, class: IoClass) -> io::Result<()> {
    const WHO_PROCESS: i32 = 1;
    const MIDDLE_LEVEL: i32 = 4;
    let level = if class == IoClass::Idle { 0 } else { MIDDLE_LEVEL };
    // SAFETY: it takes only numbers.
    match unsafe { libc::syscall(libc::SYS_ioprio_set, WHO_PROCESS, thread, (class as i32) << 13 | level) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Not by `stat`: since Linux 6.13, a write after one moves the clock of file times on for the whole machine. The
/// ledger's next write then changes its inode, and its commit waits for one more trip to the disk.
pub(crate) fn length(mut file: &File) -> io::Result<u64> {
    file.seek(SeekFrom::End(0))
}

/// Runs `then` on a thread of its own when Ctrl-C is pressed. Call it before starting any other thread.
pub fn on_interrupt(then: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let signals = Signals::divert(&[libc::SIGINT])?;
    let wait = move || {
        while !signals.take(libc::SIGINT) {
            let _ = poll(&mut [PollFd::new(&signals, PollFlags::IN)], None);
        }
        then();
    };
    std::thread::Builder::new().spawn(wait).map(drop)
}

/// Gives freed memory back to the system, which glibc does not do for the middle of its heap.
pub fn release_memory() {
    // SAFETY: it takes the allocator's own locks, and touches only free chunks.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Gives back the pages of the main thread's stack that deeper calls have used. Call it only on that thread.
#[inline(never)]
pub(crate) fn release_stack() {
    const DEEPEST: usize = 128 << 10;
    /// For the rest of this frame, and `madvise`'s.
    const MARGIN: usize = 1024;
    let here = 0_u8;
    let end = ((&raw const here).addr() - MARGIN) & !(rustix::param::page_size() - 1);
    // SAFETY: nothing lives below the present frame, and Linux maps nothing else within a megabyte under a main stack.
    unsafe { libc::madvise(std::ptr::without_provenance_mut(end - DEEPEST), DEEPEST, libc::MADV_DONTNEED) };
}

/// Keeps large buffers out of the heap for good, so that freeing one frees its memory.
pub fn keep_heap_small() {
    // SAFETY: it only sets a parameter of the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

/// Any signal by its number, the real-time ones too; TERM if there is no such signal.
pub(crate) fn signal(number: i32) -> Signal {
    if (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&number) {
        // SAFETY: the C library reserves no signal in this range.
        return unsafe { Signal::from_raw_unchecked(number) };
    }
    Signal::from_named_raw(number).unwrap_or(Signal::TERM)
}

pub(crate) fn random_name() -> io::Result<String> {
    let mut random = [0; 8];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{:016x}", u64::from_ne_bytes(random)))
}

/// Has tokio watch a descriptor for reading. Call it on a runtime.
pub fn watched(fd: OwnedFd) -> io::Result<tokio::io::unix::AsyncFd<OwnedFd>> {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    Ok(unsafe { tokio::io::unix::AsyncFd::register_with_interest(fd, tokio::io::Interest::READABLE) }?)
}
