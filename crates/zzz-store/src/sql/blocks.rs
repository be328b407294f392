//! The rows that hold [papers](crate::papers).

use std::ops::Range;

use zzz_core::object::Hash;

use super::{Row, Session, Value, values};
use crate::ledger::{Error, Result};
use crate::papers::{Edit, Owner, Papers, checksum};

impl From<Owner> for Value<'_> {
    fn from(owner: Owner) -> Self {
        match owner {
            Owner::Job(id) => id.into(),
            Owner::Attachments => 0_i64.into(),
        }
    }
}

/// From all the columns of `blocks`.
pub fn checked(row: &dyn Row) -> Result<&[u8]> {
    match row.blob(4)? {
        bytes if checksum(bytes) == row.integer(3)? => Ok(bytes),
        _ => Err(Error::Damaged(format!(
            "the stored file {} of job {} does not match its checksum",
            row.text(1)?,
            row.id(0)?
        ))),
    }
}

impl Session<'_> {
    pub(super) fn stored_papers(&self, owner: Owner, prefix: &str) -> Result<Papers> {
        let query =
            "SELECT path, number, checksum FROM blocks WHERE job = ? AND path >= ? AND path < ? ORDER BY path, number";
        let mut papers = Papers::new();
        // Paths are ASCII, so this comes after all that start so.
        self.each(query, values![owner, prefix, &*format!("{prefix}\x7f")], |row| {
            let sums = papers.entry(row.text(0)?.into()).or_default();
            // What follows a gap is as good as missing.
            sums.extend((sums.len() as u64 == row.count(1)?).then_some(row.integer(2)?));
            Ok(())
        })?;
        Ok(papers)
    }

    pub(super) fn stored_blocks(&self, owner: Owner, path: &str, numbers: Range<u64>) -> Result<Vec<Vec<u8>>> {
        let query = "SELECT * FROM blocks WHERE job = ? AND path = ? AND number >= ? AND number < ? ORDER BY number";
        self.all(query, values![owner, path, numbers.start, numbers.end], |row| checked(row).map(Vec::from))
    }

    pub(super) fn edit_block(&self, owner: Owner, edit: &Edit) -> Result<()> {
        match edit {
            Edit::Cut { path, from } => self
                .run("DELETE FROM blocks WHERE job = ? AND path = ? AND number >= ?", values![owner, &**path, *from]),
            Edit::Put { path, number, bytes } => {
                let statement = "INSERT INTO blocks VALUES (?1, ?2, ?3, ?4, ?5)
                    ON CONFLICT (job, path, number) DO UPDATE SET checksum = ?4, bytes = ?5";
                self.run(statement, values![owner, &**path, *number, checksum(bytes), bytes])
            }
        }
    }

    /// Unless another object has it.
    pub(super) fn drop_attachment(&self, file: Hash) -> Result<()> {
        let statement =
            "DELETE FROM blocks WHERE job = ? AND path = ? AND NOT EXISTS (SELECT 1 FROM files WHERE file = ?)";
        self.run(statement, values![Owner::Attachments, &*file.to_string(), &file])
    }
}
