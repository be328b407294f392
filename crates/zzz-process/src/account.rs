//! Other users: who they are, becoming one, and touching a file for one without being tricked by it.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Gid, getegid, geteuid, getgroups};
use rustix::thread::set_thread_groups;

/// Room for the strings of one entry. A group's has all its members.
const ENTRY_BYTES: usize = 1 << 20;
const MAX_GROUPS: usize = 65_536;

pub struct Account {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    groups: Vec<u32>,
    env: Vec<u8>,
    /// Otherwise there is nothing to change.
    pub(crate) is_other: bool,
}

struct User {
    uid: u32,
    gid: u32,
    name: CString,
    home: CString,
}

impl Account {
    /// `USER` or `USER:GROUP`, each a name or a number. A number needs no entry.
    pub fn find(spelt: &str) -> io::Result<Self> {
        let (user, group) = spelt.split_once(':').map_or((spelt, None), |(user, group)| (user, Some(group)));
        let failed = |error: io::Error| match crate::sys::is_shortage(&error) {
            true => error,
            false => io::Error::other(format!("cannot look {spelt:?} up: {error}")),
        };
        let none = |kind, name| io::Error::other(format!("there is no {kind} named {name:?}"));
        let entry = find_user(user).map_err(failed)?;
        let uid = entry.as_ref().map(|entry| entry.uid).or_else(|| number(user));
        let uid = uid.ok_or_else(|| none("user", user))?;
        let is_own = uid == geteuid().as_raw();
        let gid = match (group, &entry) {
            (Some(group), _) => find_group(group).map_err(failed)?.ok_or_else(|| none("group", group))?,
            (None, _) if is_own => getegid().as_raw(),
            (None, Some(entry)) => entry.gid,
            (None, None) => uid,
        };
        Ok(Self::new(uid, gid, entry.as_ref()))
    }

    pub fn own() -> Self {
        let uid = geteuid().as_raw();
        Self::new(uid, getegid().as_raw(), find_user(&uid.to_string()).unwrap_or(None).as_ref())
    }

    fn new(uid: u32, gid: u32, entry: Option<&User>) -> Self {
        let is_other = (uid, gid) != (geteuid().as_raw(), getegid().as_raw());
        let groups = entry.filter(|_| is_other).map_or_else(|| vec![gid], |entry| groups_of(&entry.name, gid));
        let number = uid.to_string();
        let (name, home) =
            entry.map_or((number.as_bytes(), &b"/"[..]), |entry| (entry.name.to_bytes(), entry.home.to_bytes()));
        let env = [b"HOME=", home, b"\0USER=", name, b"\0LOGNAME=", name, b"\0"].concat();
        Self { uid, gid, groups, env, is_other }
    }

    /// Who it is: each as `NAME=value` and a NUL.
    pub fn variables(&self) -> &[u8] {
        &self.env
    }

    fn variable(&self, prefix: &[u8]) -> &[u8] {
        self.env.split(|&byte| byte == 0).find_map(|variable| variable.strip_prefix(prefix)).unwrap_or_default()
    }

    /// Its number, if it has no entry.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.variable(b"LOGNAME=")).into()
    }

    pub fn home(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.variable(b"HOME=")))
    }

    pub fn ids(&self) -> (u32, u32) {
        (self.uid, self.gid)
    }

    /// One that this process can become.
    pub fn usable(spelt: &str) -> io::Result<Self> {
        match Self::find(spelt)? {
            account if account.is_other && !geteuid().is_root() => {
                Err(io::Error::other(format!("only root's daemon can run something as the user {spelt:?}")))
            }
            account => Ok(account),
        }
    }

    /// For good, and only on the calling thread. It neither allocates nor locks, and leaves its error in `errno`.
    pub(crate) fn assume(&self) -> bool {
        // SAFETY: the list is live and as long as is said. These are the bare calls: the C library's would signal
        // the other threads that it believes there are.
        unsafe {
            libc::syscall(libc::SYS_setgroups, self.groups.len(), self.groups.as_ptr()) == 0
                && libc::syscall(libc::SYS_setresgid, self.gid, self.gid, self.gid) == 0
                && libc::syscall(libc::SYS_setresuid, self.uid, self.uid, self.uid) == 0
        }
    }

    /// With this user's rights to files, and not root's.
    fn with_its_rights<T>(&self, work: impl FnOnce() -> rustix::io::Result<T>) -> rustix::io::Result<T> {
        let set = |uid, gid| {
            // SAFETY: they take plain numbers, and change only the calling thread.
            unsafe { (libc::setfsgid(gid), libc::setfsuid(uid)) }
        };
        let own_groups = getgroups()?;
        set_thread_groups(&self.groups.iter().map(|&gid| Gid::from_raw(gid)).collect::<Vec<_>>())?;
        set(self.uid, self.gid);
        let result = work();
        set(geteuid().as_raw(), getegid().as_raw());
        crate::sys::stay_visible();
        set_thread_groups(&own_groups).and(result)
    }
}

/// Does `work` on `path`'s name in its folder, which it must open with the flags given. For another user, that is
/// done with that user's rights. If those are not enough it is done as root, but then no link is followed.
pub(crate) fn at<T>(
    account: Option<&Account>,
    path: &Path,
    work: impl Fn(&OwnedFd, &Path, OFlags) -> rustix::io::Result<T>,
) -> io::Result<T> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
    let (name, flags) = (Path::new(name), OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC);
    let plainly = || work(&rustix::fs::open(folder, flags, Mode::empty())?, name, OFlags::empty());
    let Some(account) = account.filter(|account| account.is_other) else { return Ok(plainly()?) };
    match account.with_its_rights(plainly) {
        Err(Errno::ACCESS | Errno::PERM) => {}
        done => return Ok(done?),
    }
    let folder = rustix::fs::openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    match folder.and_then(|folder| work(&folder, name, OFlags::NOFOLLOW)) {
        Err(Errno::LOOP) => Err(io::Error::other("its user may not, and zzz follows no link on another's behalf")),
        done => Ok(done?),
    }
}

/// Without blocking: a keeper that waited on a pipe here could not be told to stop.
pub(crate) fn open(account: Option<&Account>, path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    at(account, path, |folder, name, guard| {
        let file = rustix::fs::openat(folder, name, flags | guard, Mode::from_raw_mode(0o666))?;
        let is_hard_link = !guard.is_empty() && rustix::fs::fstat(file.as_fd())?.st_nlink > 1;
        if is_hard_link { Err(Errno::LOOP) } else { Ok(file.into()) }
    })
}

pub(crate) fn read(account: Option<&Account>, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    open(account, path, OFlags::RDONLY)?.take(limit).read_to_end(&mut text).map(|_| text)
}

/// To the kernel, the highest means "leave it as it is".
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

/// Calls one of the `get…_r` functions, and reads the entry while its strings last.
fn look_up<E, T>(
    find: impl FnOnce(*mut E, *mut c_char, usize, *mut *mut E) -> c_int,
    read: impl FnOnce(&E) -> T,
) -> io::Result<Option<T>> {
    let (mut entry, mut found) = (MaybeUninit::uninit(), std::ptr::null_mut());
    let mut strings = Vec::<c_char>::with_capacity(ENTRY_BYTES);
    match find(entry.as_mut_ptr(), strings.as_mut_ptr(), ENTRY_BYTES, &raw mut found) {
        // SAFETY: it is null, or points to `entry`, which has then been filled in.
        0 => Ok(unsafe { found.as_ref() }.map(read)),
        // getpwnam(3) lists these as other ways of saying that there is none.
        libc::ENOENT | libc::ESRCH | libc::EBADF | libc::EPERM => Ok(None),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

fn find_user(spelt: &str) -> io::Result<Option<User>> {
    let name = CString::new(spelt)?;
    // SAFETY: `look_up` gives live buffers of the stated size, and the strings of a found entry are ended.
    unsafe {
        let find = |entry, strings, size, found| match number(spelt) {
            Some(uid) => libc::getpwuid_r(uid, entry, strings, size, found),
            None => libc::getpwnam_r(name.as_ptr(), entry, strings, size, found),
        };
        look_up(find, |entry: &libc::passwd| User {
            uid: entry.pw_uid,
            gid: entry.pw_gid,
            name: CStr::from_ptr(entry.pw_name).into(),
            home: CStr::from_ptr(entry.pw_dir).into(),
        })
    }
}

fn find_group(spelt: &str) -> io::Result<Option<u32>> {
    if let Some(gid) = number(spelt) {
        return Ok(Some(gid));
    }
    let name = CString::new(spelt)?;
    // SAFETY: the name is ended, and `look_up` gives live buffers of the stated size.
    let find = |entry, strings, size, found| unsafe { libc::getgrnam_r(name.as_ptr(), entry, strings, size, found) };
    look_up(find, |entry: &libc::group| entry.gr_gid)
}

fn groups_of(user: &CStr, gid: u32) -> Vec<u32> {
    let (mut groups, mut count) = (vec![0; MAX_GROUPS], MAX_GROUPS as c_int);
    // SAFETY: it writes no more than `count` groups.
    unsafe { libc::getgrouplist(user.as_ptr(), gid, groups.as_mut_ptr(), &raw mut count) };
    groups[..(count as usize).min(MAX_GROUPS)].to_vec()
}
