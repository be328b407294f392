//! Copying a ledger, with its papers: to a shared database, back into a home, or into a new home as a backup.
//!
//! Rows go over as they are. They are read back, compared and checked before the copy can be opened by anyone.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use xxhash_rust::xxh3::Xxh3;
use zzz_core::attachment::Content;
use zzz_core::id::JobId;
use zzz_core::node::NodeId;

use crate::durable;
use crate::home::{Home, Lock};
use crate::ledger::{Error, Ledger, Result, Snapshot, Transaction};
use crate::membership::Membership;
use crate::papers::{self, Sums};
use crate::running::{self, Command};
use crate::sql::{Census, Database, Row, Session, Value};
use crate::sqlite::{self, Sqlite};
use crate::store::{PATIENCE, connect};

/// Each with its columns: an integer, a text or a blob. Leases mean nothing elsewhere, and blocks go as files.
const TABLES: [(&str, &str); 23] = [
    ("head", "bi"),
    ("queues", "tbi"),
    ("units", "itbi"),
    ("nodes", "itbi"),
    ("schedules", "tibi"),
    ("hooks", "tbi"),
    ("notices", "itibi"),
    ("texts", "bbi"),
    ("jobs", "iiiiiitittibi"),
    ("runs", "itiii"),
    ("labels", "tii"),
    ("needs", "ii"),
    ("merges", "ibi"),
    ("gatherers", "ib"),
    ("parts", "iiiibi"),
    ("objects", "bii"),
    ("bodies", "ib"),
    ("files", "bb"),
    ("summaries", "iittbi"),
    ("trace", "iiitbi"),
    ("receipts", "itibi"),
    ("waybills", "tbi"),
    ("purges", "i"),
];

/// Moves a home's own ledger to a database that has none yet, and says where the old file is kept.
pub fn move_out(home: &Home, lock: &Lock, url: &str) -> Result<(Census, PathBuf)> {
    let (mut own, mut shared) = (Sqlite::open(home, lock)?, connect(url, PATIENCE)?);
    let (from, mut to) = (own.reading()?, Box::new(shared.writing()?));
    refuse_if_running(&from, |node| home.node().is_ok_and(|own| own == node))?;
    for unit in from.units(home.node()?)?.into_iter().filter(|unit| unit.is_booted()).map(|unit| from.unit(unit)) {
        let unit = unit?;
        if unit.plan.top.is_singleton {
            return Err(still_running(format_args!("the singleton {}", unit.record.name)));
        }
    }
    if to.commits()? > 1 {
        return Err(Error::Refused(
            "that database has a ledger in use already; add schema=NAME to the URL for another".into(),
        ));
    }
    let (census, files) = copy_tables(&from, &mut to)?;
    for job in jobs_in(&from, home.job_folders())? {
        papers::send(&mut *to, job, &home.job(job), &[""], &Sums::default())?;
    }
    for content in files {
        require(content, home.has_attachment(content))?;
        home.send_attachment(&mut *to, content)?;
    }
    home.set_membership(Membership { node: home.node()?, token: durable::random()? })?;
    to.commit()?;
    drop(from);
    own.close()?;
    drop(own);
    shared.keep_mark(&home.shared_mark(), &home.scratch())?;
    Ok((census, sqlite::retire(home)?))
}

/// Makes a shared ledger this home's own. No node can use the shared one afterwards.
pub fn move_in(home: &Home, _: &Lock, url: &str) -> Result<Census> {
    let (mut shared, own) = (connect(url, PATIENCE)?, home.node()?);
    let mut from = Box::new(shared.writing()?);
    refuse_if_running(&from, |_| true)?;
    if let Some((node, _)) = from.nodes()?.into_iter().find(|(node, lease)| node.id != own && lease.is_live()) {
        return Err(Error::Refused(format!("node {} is up; run `zzz daemon stop --all` there first", node.name)));
    }
    let census = out_of_database(&mut from, home)?;
    // A node that is only frozen or cut off has it open still. With these gone, it can neither renew nor write.
    for statement in ["UPDATE format SET has_moved = 1", "DELETE FROM leases", "DELETE FROM head"] {
        from.database.run(statement, &[])?;
    }
    from.commit()?;
    Ok(durable::unless_missing(std::fs::remove_file(home.shared_mark())).map(|()| census)?)
}

/// Makes `to`, which is new, a home with its own ledger as `home`'s was at one moment. Daemons may be running.
pub fn back_up(home: &Home, url: Option<&str>, to: &Home, _: &Lock) -> Result<Census> {
    to.set_membership(Membership { node: home.node()?, token: durable::random()? })?;
    if let Some(url) = url {
        return out_of_database(&mut connect(url, PATIENCE)?.reading()?, to);
    }
    let (mut own, _) = Sqlite::inspect(home)?;
    let from = own.reading()?;
    let (draft, census, files) = draft_of(&from, to)?;
    jobs_in(&from, home.job_folders())?.into_iter().try_for_each(|job| papers::copy(&home.job(job), &to.job(job)))?;
    for content in files {
        require(content, home.has_attachment(content))?;
        to.store_attachment(&File::open(home.attachment(content))?, content)?;
    }
    install(draft, to).map(|()| census)
}

fn out_of_database(from: &mut Session<'_>, to: &Home) -> Result<Census> {
    let (draft, census, files) = draft_of(from, to)?;
    for job in from.all("SELECT DISTINCT job FROM blocks WHERE job > 0", &[], |row| row.id(0))? {
        papers::fetch(from, to, job, &Sums::default())?;
    }
    files.into_iter().try_for_each(|content| require(content, to.fetch_attachment(from, content)?))?;
    install(draft, to).map(|()| census)
}

fn draft_of(from: &Session<'_>, home: &Home) -> Result<(Sqlite, Census, Vec<Content>)> {
    let mut draft = Sqlite::draft(home, JobId(0))?;
    let mut to = Box::new(draft.writing()?);
    let (census, files) = copy_tables(from, &mut to)?;
    to.commit().map(|_| (draft, census, files))
}

fn install(draft: Sqlite, home: &Home) -> Result<()> {
    rustix::fs::syncfs(File::open(home.root())?).map_err(std::io::Error::from)?;
    sqlite::install(draft, home)
}

/// Gives the attachments that the copy refers to.
fn copy_tables(from: &Session<'_>, to: &mut Session<'_>) -> Result<(Census, Vec<Content>)> {
    for (table, columns) in TABLES {
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns.len()].join(", "));
        to.database.run(&format!("DELETE FROM {table}"), &[])?;
        let read = digest(from.database, table, columns, |values| to.database.run(&insert, values))?;
        if digest(to.database, table, columns, |_| Ok(()))? != read {
            return Err(Error::Unavailable(format!(
                "the copy of its table {table} does not read back as it was written"
            )));
        }
    }
    to.preload()?;
    let mut files = Vec::new();
    let census = to.verify(|content| {
        files.push(content);
        true
    })?;
    Ok((census, files))
}

/// How many rows there are, and a sum that does not depend on their order.
fn digest(
    database: &dyn Database,
    table: &str,
    columns: &str,
    mut visit: impl FnMut(&[Value<'_>]) -> Result<()>,
) -> Result<(u64, u128)> {
    let (mut count, mut sum) = (0, 0_u128);
    database.scan(&format!("SELECT * FROM {table}"), &mut |row| {
        let values =
            values_of(row, columns).ok_or_else(|| Error::Damaged(format!("a row of {table} does not read")))?;
        let mut hasher = Xxh3::new();
        std::hash::Hash::hash(&values, &mut hasher);
        (count, sum) = (count + 1, sum.wrapping_add(hasher.digest128()));
        visit(&values)
    })?;
    Ok((count, sum))
}

fn values_of<'a>(row: &'a dyn Row, columns: &str) -> Option<Vec<Value<'a>>> {
    let value = |(column, kind)| match kind {
        'i' => row.integer_or_null(column).map(Value::Integer),
        't' => row.text_or_null(column).map(Value::Text),
        _ => row.bytes(column).map(Value::Blob),
    };
    columns.chars().enumerate().map(value).collect::<Option<_>>().filter(|_| row.width() == columns.len())
}

fn jobs_in(ledger: &Session<'_>, ids: impl Iterator<Item = JobId>) -> Result<Vec<JobId>> {
    ids.filter_map(|id| ledger.job(id).map(|job| job.map(|_| id)).transpose()).collect()
}

fn require(content: Content, is_there: bool) -> Result<()> {
    let gone =
        || Error::Unavailable(format!("the attachment {content} is damaged or gone; `zzz doctor` says whose it is"));
    is_there.then_some(()).ok_or_else(gone)
}

/// Keepers that were started under one ledger know nothing of the leases of another.
fn refuse_if_running(ledger: &Session<'_>, counts: impl Fn(NodeId) -> bool) -> Result<()> {
    let nodes: BTreeSet<_> = ledger.queues()?.into_iter().flat_map(|queue| queue.held.into_keys()).collect();
    for node in nodes.into_iter().filter(|&node| counts(node)) {
        if let Some(Command { job, .. }) = running::commands(ledger, node)?.first() {
            return Err(still_running(format_args!("job {job}")));
        }
    }
    Ok(())
}

fn still_running(what: impl std::fmt::Display) -> Error {
    Error::Refused(format!(
        "the ledger cannot be moved while {what} is running; `zzz daemon stop --all` stops everything"
    ))
}
