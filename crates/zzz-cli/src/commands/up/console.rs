//! What `zzz up` prints: the logs of services and of scheduled runs as they grow, and its own remarks among them.

use std::collections::HashMap;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use zzz_core::flow::layout;
use zzz_core::name::Name;
use zzz_process::output::{Reader, Stream};
use zzz_store::home::Home;

use super::bell::Bell;
use crate::weave::{LINE_PATIENCE, Line, Run, Weave};

/// At the end, a reader that takes nothing for this long is left behind.
const READER_PATIENCE: Duration = Duration::from_secs(5);
/// How often the logs are looked at where they cannot be watched.
const BLIND_PAUSE: Duration = Duration::from_millis(100);
/// As much as a pipe takes whole.
const CHUNK_BYTES: usize = 4096;
/// More news than this waits for the printer, or if it is a remark, is lost.
const MOST_NEWS: usize = 256;

struct Shared {
    bell: Bell,
    is_ending: AtomicBool,
    writes: AtomicU64,
}

pub struct Console {
    voice: Voice,
    done: mpsc::Receiver<()>,
}

pub enum News {
    Remark(Line),
    /// A job of this schedule, or the `on-failure` of this service.
    RunStarted(Name, Run),
    RunEnded(Name, Run),
}

#[derive(Clone)]
pub struct Voice(mpsc::SyncSender<News>, Arc<Shared>);

impl Voice {
    /// It never waits, and is lost if the reader has stalled for long.
    pub fn say(&self, text: String) {
        let _ = self.0.try_send(News::Remark(Line::remark(zzz_daemon::wall(), text)));
        self.1.bell.ring();
    }

    pub fn tell(&self, news: News) {
        let _ = self.0.send(news);
        self.1.bell.ring();
    }
}

impl Console {
    /// What is in the logs already is not printed.
    pub fn start(home: &Home, is_raw: bool, width: usize) -> io::Result<Self> {
        let ((sender, remarks), (bell, rung), (alive, done)) =
            (mpsc::sync_channel(MOST_NEWS), Bell::new()?, mpsc::channel());
        let shared = Arc::new(Shared { bell, is_ending: false.into(), writes: 0.into() });
        let watches = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let watches = watches.filter(|it| inotify::add_watch(it, home.services(), WatchFlags::CREATE).is_ok());
        let (home, watched, weave) = (home.clone(), HashMap::new(), Weave::default());
        let mut printer = Printer { home, is_raw, weave, watches, watched, remarks, rung, shared: Arc::clone(&shared) };
        printer.weave.width = width.max("zzz".len());
        printer.discover(true);
        std::thread::Builder::new().spawn(move || {
            printer.run();
            drop(alive);
        })?;
        Ok(Self { voice: Voice(sender, shared), done })
    }

    pub fn voice(&self) -> Voice {
        self.voice.clone()
    }

    /// Returns once all has been printed, or the reader or the user has had enough.
    pub fn finish(self, is_told_to_stop: impl Fn() -> bool) {
        let shared = &self.voice.1;
        shared.is_ending.store(true, Relaxed);
        shared.bell.ring();
        let (mut writes, mut last_write) = (0, Instant::now());
        while self.done.recv_timeout(BLIND_PAUSE) == Err(mpsc::RecvTimeoutError::Timeout) {
            if std::mem::replace(&mut writes, shared.writes.load(Relaxed)) != writes {
                last_write = Instant::now();
            }
            if last_write.elapsed() > READER_PATIENCE || is_told_to_stop() {
                return;
            }
        }
    }
}

struct Printer {
    home: Home,
    is_raw: bool,
    weave: Weave,
    watches: Option<OwnedFd>,
    watched: HashMap<i32, Name>,
    remarks: mpsc::Receiver<News>,
    rung: UnixStream,
    shared: Arc<Shared>,
}

impl Printer {
    fn run(&mut self) {
        loop {
            let _ = self.rung.read(&mut [0; 1024]);
            // Remarks first: whatever a service wrote before one of them is then in its log.
            let is_last = self.shared.is_ending.load(Relaxed);
            let remarks = self.remarks.try_iter().take(MOST_NEWS).collect::<Vec<_>>();
            let has_more = remarks.len() == MOST_NEWS;
            let remarks = remarks.into_iter().filter_map(|news| self.hear(news)).collect();
            self.look(is_last);
            self.weave.look_at_runs();
            let patience = match (is_last, self.is_raw) {
                (true, _) => Duration::ZERO,
                (false, true) => Duration::MAX,
                (false, false) => LINE_PATIENCE,
            };
            let lines = self.weave.read(remarks, patience);
            self.print(&lines);
            match self.weave.is_behind() || has_more {
                true => {}
                false if is_last => return,
                false => self.wait(),
            }
        }
    }

    fn hear(&mut self, news: News) -> Option<Line> {
        match news {
            News::Remark(line) => return Some(line),
            News::RunStarted(schedule, job) => {
                let reader = Reader::new(&self.home.job(job.0).join(layout::folder_of(&job.1)));
                self.weave.add_run(schedule, job, reader);
            }
            News::RunEnded(schedule, job) => self.weave.end_run(schedule, job),
        }
        None
    }

    fn wait(&self) {
        let patience = match self.watches {
            _ if self.weave.has_runs() => Some(BLIND_PAUSE),
            None => Some(BLIND_PAUSE),
            Some(_) => (!self.is_raw && self.weave.has_begun_line()).then_some(LINE_PATIENCE),
        };
        let watched = self.watches.iter().map(AsFd::as_fd).chain([self.rung.as_fd()]);
        let mut polled: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut polled, patience.and_then(|patience| patience.try_into().ok()).as_ref());
    }

    /// Finds out which logs may have grown.
    fn look(&mut self, at_all: bool) {
        let (mut buffer, mut is_unsure) = ([MaybeUninit::uninit(); 4096], at_all || self.watches.is_none());
        let mut new_folders: Vec<Name> = Vec::new();
        if let Some(watches) = &self.watches {
            let mut events = inotify::Reader::new(watches, &mut buffer);
            // Bounded, since a busy service makes them as fast as they are read.
            for _ in 0..10_000 {
                let Ok(event) = events.next() else { break };
                match self.watched.get(&event.wd()) {
                    _ if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => is_unsure = true,
                    Some(name) => self.weave.has_grown(Some(name)),
                    None => new_folders.extend(event.file_name().and_then(|name| name.to_str().ok()?.parse().ok())),
                }
            }
            is_unsure |= !events.is_buffer_empty();
        }
        new_folders.into_iter().for_each(|name| self.follow(name, false));
        if is_unsure {
            self.discover(false);
            self.weave.has_grown(None);
        }
    }

    fn discover(&mut self, from_end: bool) {
        for name in self.home.service_folders() {
            if !self.weave.has(&name) {
                self.follow(name, from_end);
            }
        }
    }

    fn follow(&mut self, name: Name, from_end: bool) {
        let folder = self.home.service(&name);
        match self.watches.as_ref().map(|watches| inotify::add_watch(watches, &folder, WatchFlags::MODIFY)) {
            Some(Ok(watch)) => _ = self.watched.insert(watch, name.clone()),
            _ => self.watches = None,
        }
        let at_end = from_end.then(|| Reader::at_last(0, &folder).ok()).flatten();
        self.weave.add(name.clone(), at_end.unwrap_or_else(|| Reader::new(&folder)));
        // Its folder may be a new one under an old name.
        self.weave.has_grown(Some(&name));
    }

    fn print(&self, lines: &[Line]) {
        let is_for_stderr = |line: &Line| line.service.is_none() || self.is_raw && line.stream == Stream::Stderr;
        for run in lines.chunk_by(|a, b| is_for_stderr(a) == is_for_stderr(b)) {
            let mut text = Vec::new();
            for line in run {
                match (self.is_raw, &line.service) {
                    (true, Some(_)) => {}
                    (true, None) => text.extend(b"zzz: "),
                    (false, _) => text.extend(self.weave.label(line).bytes()),
                }
                text.extend(line.text.iter().chain(b"\n"));
            }
            self.write(if is_for_stderr(&run[0]) { rustix::stdio::stderr() } else { rustix::stdio::stdout() }, &text);
        }
    }

    /// A reader that has gone is no reason to stop a service.
    fn write(&self, to: BorrowedFd<'_>, mut text: &[u8]) {
        while !text.is_empty() {
            match rustix::io::write(to, &text[..text.len().min(CHUNK_BYTES)]) {
                Ok(written) => text = &text[written..],
                Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::from_borrowed_fd(to, PollFlags::OUT)], None),
                Err(_) => return,
            }
            self.shared.writes.fetch_add(1, Relaxed);
        }
    }
}
