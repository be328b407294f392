//! Attachments in a shared ledger. A home's `objects/` then has only those that it has needed.

use std::fs::{self, File};
use std::io::{self, Write};

use zzz_core::attachment::Content;

use super::local::read_block;
use super::{BLOCKS_AT_ONCE, Edit, Owner, Shelf, blocks_in};
use crate::home::Home;
use crate::ledger::Result;

fn stored_blocks(shelf: &mut impl Shelf, path: &str) -> Result<u64> {
    Ok(shelf.list(Owner::Attachments, path)?.get(path).map_or(0, |sums| sums.len() as u64))
}

impl Home {
    /// Puts what the ledger lacks of it there, and says how many blocks it has in all.
    pub fn send_attachment(&self, shelf: &mut impl Shelf, content: Content) -> Result<u64> {
        let (file, path) = (File::open(self.attachment(content))?, content.hash.to_string());
        let count = blocks_in(file.metadata()?.len());
        for from in (stored_blocks(shelf, &path)?..count).step_by(BLOCKS_AT_ONCE as usize) {
            let put = |number| Ok(Edit::Put { path: path.clone(), number, bytes: read_block(&file, number)? });
            shelf.edit(
                Owner::Attachments,
                (from..count.min(from + BLOCKS_AT_ONCE)).map(put).collect::<io::Result<_>>()?,
            )?;
        }
        Ok(count)
    }

    /// Unless it is here already. Says whether it now is.
    pub fn fetch_attachment(&self, shelf: &mut impl Shelf, content: Content) -> Result<bool> {
        if self.has_attachment(content) {
            return Ok(true);
        }
        let (path, draft) = (content.hash.to_string(), self.new_draft()?);
        let mut download = || {
            let (mut file, count) = (File::create_new(&draft)?, stored_blocks(shelf, &path)?);
            for from in (0..count).step_by(BLOCKS_AT_ONCE as usize) {
                let blocks = shelf.get(Owner::Attachments, &path, from..from + BLOCKS_AT_ONCE)?;
                blocks.iter().try_for_each(|block| file.write_all(block))?;
            }
            match self.adopt_attachment(&draft, content) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(false),
                adopted => Ok(adopted.map(|()| true)?),
            }
        };
        let result = download();
        let _ = fs::remove_file(draft);
        result
    }
}
