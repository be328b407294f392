//! From a job's directory to the ledger.

use std::path::Path;

use zzz_core::id::JobId;

use super::local::{self, RUN, name_in, read_block};
use super::{BLOCKS_AT_ONCE, Edit, Owner, Papers, Shelf, Sums};
use crate::job_folder::SLATE;
use crate::ledger::Result;
use crate::{checkpoint, step};

/// Makes the ledger's papers under these prefixes like those in `folder`. However far it gets, they hold together.
pub fn send(shelf: &mut impl Shelf, job: JobId, folder: &Path, prefixes: &[&str], sums: &Sums) -> Result<()> {
    let (owner, mut stored, mut paths) = (Owner::Job(job), Papers::new(), Vec::new());
    for prefix in prefixes {
        paths.extend(local::find(folder, prefix)?);
        stored.append(&mut shelf.list(owner, prefix)?);
    }
    // These vouch for the rest.
    paths.sort_by_cached_key(|path| ([step::DONE, SLATE, RUN].contains(&name_in(path)), path.clone()));
    paths.dedup();
    let kept: Vec<_> = paths.into_iter().map(|path| (stored.remove(&path).unwrap_or_default(), path)).collect();
    let mut edits: Vec<_> = stored.into_keys().map(|path| Edit::Cut { path, from: 0 }).collect();
    for (theirs, path) in kept {
        let Some(file) = local::open(folder, &path)? else { continue };
        let ours = sums.of(&file, &folder.join(&path))?;
        edits.extend((theirs.len() > ours.len()).then(|| Edit::Cut { path: path.clone(), from: ours.len() as u64 }));
        for number in (0..ours.len()).filter(|&number| theirs.get(number) != Some(&ours[number])) {
            // Half of one checkpoint over half of another would be damage. More at the end is only a torn record.
            let is_whole_so_far = name_in(&path) != checkpoint::LOG
                || number as u64 * super::BLOCK_BYTES > checkpoint::MAX_LINE_BYTES && number > theirs.len();
            if is_whole_so_far && edits.len() as u64 >= BLOCKS_AT_ONCE {
                shelf.edit(owner, std::mem::take(&mut edits))?;
            }
            let number = number as u64;
            edits.push(Edit::Put { path: path.clone(), number, bytes: read_block(&file, number)? });
        }
    }
    if edits.is_empty() { Ok(()) } else { shelf.edit(owner, edits) }
}
