//! The embedded ledger: SQLite in WAL mode, synced at every commit, with one writer.
//!
//! Opening one never changes it until it has passed its checks, so damage stays as it was found.

mod database;
mod salvage;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use zzz_core::id::JobId;
use zzz_core::node::NodeId;

pub use salvage::{Salvaged, salvage};

use crate::durable;
use crate::home::{Home, Lock};
use crate::ledger::{Error, Ledger, Listener, Renewal, Result, Snapshot, Transaction};
use crate::mark::Mark;
use crate::sql::{APPLICATION_ID, Census, FORMAT, Row, Session, WriterState};

const SCHEMA: &str = include_str!("schema.sql");
/// A commit changes a few bytes in each of about ten pages, and must checksum, write and sync them whole.
const PAGE_BYTES: u64 = 1024;
/// The log is folded into the main file when it passes half of this. The other half is set aside on the disk, so
/// that jobs can still be ended and cancelled when the disk is full.
const LOG_RESERVE: u64 = 4 << 20;
/// For a lock, as while another connection recovers the log.
const PATIENCE: Duration = Duration::from_secs(5);
/// Before emptying the log. A backup may read for minutes, and the next commit tries again.
const PATIENCE_WITH_READERS: Duration = Duration::from_millis(20);

pub(crate) const MAIN: &str = "ledger.db";
const LOG: &str = "ledger.db-wal";
const LOG_INDEX: &str = "ledger.db-shm";
const MARK: &str = "ledger.mark";

pub struct Sqlite {
    connection: Connection,
    folder: PathBuf,
    writer: Option<WriterState>,
    /// The length of the log as of the last commit, or zero if there has been none.
    log_pages: Arc<AtomicU64>,
    /// The same, as of the last tidying.
    tidied_pages: u64,
}

impl Sqlite {
    /// Opens the home's ledger, or makes one if there has never been any.
    pub fn open(home: &Home, _: &Lock) -> Result<Self> {
        if is_fresh(home) {
            install(Self::draft(home, JobId(0))?, home)?;
        }
        let (mut ledger, mark) = Self::inspect(home)?;
        let path = home.root().join(MARK);
        if !path.exists() {
            durable::replace(&path, mark.text().as_bytes(), &home.scratch())?;
        }
        ledger.writer = Some(WriterState::new(File::options().write(true).open(path)?));
        ledger
            .connection
            .execute_batch(&format!("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = {LOG_RESERVE}"))?;
        // This takes the place of SQLite's own checkpoints, which would make a client wait.
        let log_pages = Arc::clone(&ledger.log_pages);
        ledger.connection.wal_hook(Some(move |_: &mut rusqlite::hooks::Wal, pages| {
            log_pages.store(pages as u64, Ordering::Relaxed);
            Ok(())
        }))?;
        ledger.reserve_log();
        Ok(ledger)
    }

    /// The checks that cost the same however many jobs there are. The rest is checked as it is read.
    pub(crate) fn inspect(home: &Home) -> Result<(Self, Mark)> {
        let damaged = |what: &str| Err(Error::Damaged(what.into()));
        // Before the ledger, so that a running daemon cannot make it seem ahead.
        let mark = Mark::read(&home.root().join(MARK));
        match fs::metadata(home.root().join(MAIN)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return damaged("ledger.db is missing"),
            // SQLite would take an empty file for a new database, and delete its log.
            Ok(file) if file.len() < PAGE_BYTES => return damaged("ledger.db is empty or cut short"),
            other => other?,
        };
        let mut ledger = Self::connect(home.root())?;
        let number = |name| ledger.connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        match (number("application_id")?, number("user_version")?) {
            (APPLICATION_ID, FORMAT) => {}
            (APPLICATION_ID, found) if found > FORMAT => return Err(Error::Newer { found, known: FORMAT }),
            _ => return damaged("ledger.db is not a zzz ledger"),
        }
        let reached = ledger.check_frame()?;
        match mark {
            Ok(mark) => mark.check(reached).map(|()| (ledger, reached)),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound if reached.commits <= 1 && reached.last_job == JobId(0) => {
                    Ok((ledger, reached))
                }
                io::ErrorKind::NotFound => damaged("ledger.mark is missing, so it cannot be shown to be whole"),
                io::ErrorKind::InvalidData => damaged("ledger.mark does not read, so it cannot be shown to be whole"),
                _ => Err(error.into()),
            },
        }
    }

    fn connect(folder: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(folder.join(MAIN), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Otherwise a statement is planned again for each value that a partial index might cover.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.busy_timeout(PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self { connection, folder: folder.into(), writer: None, log_pages: Arc::default(), tidied_pages: 0 })
    }

    /// A new ledger in the scratch folder, whose ids start after `last_job`.
    pub(crate) fn draft(home: &Home, last_job: JobId) -> Result<Self> {
        crate::delete::empty(&home.scratch())?;
        File::create_new(home.scratch().join(MAIN))?;
        let mut draft = Self::connect(&home.scratch())?;
        draft.connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; BEGIN; {SCHEMA} COMMIT"
        ))?;
        draft.writing()?.found(last_job)?;
        Ok(draft)
    }

    pub(crate) fn reading(&mut self) -> Result<Session<'_>> {
        self.session("BEGIN")
    }

    pub(crate) fn writing(&mut self) -> Result<Session<'_>> {
        self.session("BEGIN IMMEDIATE")
    }

    fn session(&mut self, begin: &str) -> Result<Session<'_>> {
        self.connection.prepare_cached(begin)?.execute(())?;
        Session::new(&self.connection, self.writer.as_mut())
    }

    /// Checks the schema, the queues and the head, and says how far the ledger has got.
    fn check_frame(&mut self) -> Result<Mark> {
        let session = self.reading()?;
        let is_ours = |row: &dyn Row| Ok(SCHEMA.contains(&format!("{};", row.text(0)?)));
        let ours = session.all("SELECT sql FROM sqlite_schema", &[], is_ours)?.into_iter().filter(|&it| it);
        match ours.count() == SCHEMA.matches("CREATE ").count() {
            true => session.reached(),
            false => Err(Error::Damaged("its tables are not as zzz made them".into())),
        }
    }

    /// Where the file system cannot do this, zzz runs without the reserve.
    fn reserve_log(&self) {
        if let Ok(log) = File::options().write(true).open(self.folder.join(LOG)) {
            let disk = rustix::fs::fstatvfs(&log).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
            let _ = rustix::fs::fallocate(log, rustix::fs::FallocateFlags::KEEP_SIZE, 0, LOG_RESERVE.min(disk / 4));
        }
    }

    /// A large transaction that fills the disk is rolled back, but SQLite leaves what it wrote at the end of the log.
    fn cut_dead_log(&self, live_pages: u64) -> io::Result<()> {
        const HEADER_BYTES: u64 = 32;
        let kept = LOG_RESERVE.max(HEADER_BYTES + live_pages * (HEADER_BYTES + PAGE_BYTES));
        let path = self.folder.join(LOG);
        if live_pages > 0 && fs::metadata(&path)?.len() > kept {
            File::options().write(true).open(path)?.set_len(kept)?;
        }
        Ok(())
    }

    fn checkpoint(&self, mode: &str) -> Result<()> {
        Ok(self.connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), (), |_| Ok(()))?)
    }
}

/// Reads everything, and changes nothing. A daemon may be running.
pub fn verify(home: &Home) -> Result<Census> {
    if is_fresh(home) {
        return Ok(Census::default());
    }
    let (mut ledger, _) = Sqlite::inspect(home)?;
    let session = ledger.reading()?;
    let verdict = session.first("PRAGMA integrity_check(1)", &[], |row| row.text(0).map(String::from))?;
    match verdict.filter(|verdict| verdict != "ok") {
        Some(fault) => Err(Error::Damaged(format!("SQLite says: {}", fault.replace('\n', " ")))),
        None => session.verify(|content| home.has_attachment(content)),
    }
}

/// Puts a ledger that has been closed where no daemon looks for it, and says where that is.
pub(crate) fn retire(home: &Home) -> Result<PathBuf> {
    let retired = home.root().join(MAIN).with_extension("db.moved");
    durable::rename(&home.root().join(MAIN), &retired)?;
    [LOG, LOG_INDEX, MARK]
        .iter()
        .try_for_each(|name| durable::unless_missing(fs::remove_file(home.root().join(name))))?;
    Ok(retired)
}

fn is_fresh(home: &Home) -> bool {
    [MAIN, LOG, MARK].iter().all(|name| !home.root().join(name).exists())
        && home.job_folders().next().is_none()
        && home.service_folders().next().is_none()
}

/// Moves a draft into place. A ledger is so never seen half made, and one that is empty is always damage.
pub(crate) fn install(mut draft: Sqlite, home: &Home) -> Result<()> {
    let mark = draft.check_frame()?;
    draft.connection.pragma_update(None, "journal_mode", "WAL")?;
    draft.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    draft.connection.close().map_err(|(_, error)| error)?;
    File::open(home.scratch().join(MAIN))?.sync_all()?;
    for old in [LOG, LOG_INDEX].map(|name| home.root().join(name)).iter().filter(|path| path.exists()) {
        fs::remove_file(old)?;
        durable::sync_folder(home.root())?;
    }
    durable::rename(&home.scratch().join(MAIN), &home.root().join(MAIN))?;
    Ok(durable::replace(&home.root().join(MARK), mark.text().as_bytes(), &home.scratch())?)
}

impl Ledger for Sqlite {
    fn read(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.reading()?))
    }

    fn write(&mut self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.writing()?))
    }

    fn reader(&self) -> Result<Box<dyn Ledger>> {
        let reader = Self::connect(&self.folder)?;
        reader.connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512")?;
        Ok(Box::new(reader))
    }

    fn renew(&mut self, node: NodeId, holder: u64, length: Duration) -> Result<Option<Renewal>> {
        Session::new(&self.connection, None)?.renew(node, holder, length)
    }

    /// It has one writer, which knows what it has done.
    fn listen(&mut self, _: Listener) -> Result<()> {
        Ok(())
    }

    fn tidy(&mut self) -> Result<()> {
        let pages = self.log_pages.load(Ordering::Relaxed);
        match pages * PAGE_BYTES {
            _ if std::mem::replace(&mut self.tidied_pages, pages) == pages => Ok(self.cut_dead_log(pages)?),
            bytes if bytes < LOG_RESERVE / 2 => Ok(()),
            bytes if bytes < LOG_RESERVE * 2 => self.checkpoint("PASSIVE"),
            // The next start after a crash would otherwise have to read all of it.
            _ => {
                self.connection.busy_timeout(PATIENCE_WITH_READERS)?;
                let done = self.checkpoint("TRUNCATE").inspect(|()| self.reserve_log());
                self.connection.busy_timeout(PATIENCE).map_err(Error::from).and(done)
            }
        }
    }

    fn close(&mut self) -> Result<()> {
        self.checkpoint("TRUNCATE")?;
        self.reserve_log();
        Ok(self.writer.iter().try_for_each(|writer| writer.mark.sync_all())?)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{ConstraintViolation, DatabaseCorrupt, DiskFull, NotADatabase, Unknown};
        match error.sqlite_error_code() {
            Some(DiskFull) => Self::Full,
            // Every statement and every value here is zzz's own, so one that does not fit the file blames the file.
            Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown) | None => {
                Self::Damaged(format!("SQLite says: {error:.200}", error = error.to_string()))
            }
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
