//! From the ledger to a job's directory. None of the job's processes is running on this machine meanwhile.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use zzz_core::flow::layout::OWN;
use zzz_core::id::JobId;

use super::local::{self, is_paper};
use super::{BLOCK_BYTES, BLOCKS_AT_ONCE, Owner, Papers, Shelf, Sums};
use crate::home::Home;
use crate::ledger::Result;

/// Makes the papers in the job's directory like the ledger's, and says whether that has any. If not, nothing is touched.
pub fn fetch(shelf: &mut impl Shelf, home: &Home, job: JobId, sums: &Sums) -> Result<bool> {
    let (folder, mut stored) = (home.job(job), shelf.list(Owner::Job(job), "")?);
    stored.retain(|path, _| is_paper(path));
    if stored.is_empty() {
        return Ok(false);
    }
    fs::create_dir_all(&folder)?;
    let mut outdated = differences(&folder, &stored, sums)?;
    let mut has_cleared = false;
    for path in outdated.keys() {
        has_cleared |= clear_way(home, &folder, path)?;
    }
    if has_cleared {
        outdated = differences(&folder, &stored, sums)?;
    }
    // Indexes come before their logs and old segments before new, as when they are written.
    let mut outdated: Vec<_> = outdated.into_iter().collect();
    outdated.sort_by_key(|(path, _)| (!path.ends_with(".index"), !path.ends_with("output.log"), path.len()));
    for (path, ours) in outdated {
        let place = folder.join(&path);
        let Some(theirs) = stored.get(&path) else {
            fs::remove_file(&place)?;
            let _ = place.ancestors().skip(1).take_while(|inner| *inner != folder).try_for_each(fs::remove_dir);
            continue;
        };
        let (file, count) = (create(&folder, &path)?, theirs.len() as u64);
        // The last block is always read, since it says how long the file is.
        let first = (ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count() as u64)
            .min(count.saturating_sub(1));
        sums.forget(&file, &place, first)?;
        let mut length = first * BLOCK_BYTES;
        // What follows a short block has been written since the listing, and is for the next time.
        'blocks: for from in (first..count).step_by(BLOCKS_AT_ONCE as usize) {
            let numbers = from..count.min(from + BLOCKS_AT_ONCE);
            for (number, block) in numbers.clone().zip(shelf.get(Owner::Job(job), &path, numbers)?) {
                if length != number * BLOCK_BYTES {
                    break 'blocks;
                }
                file.write_all_at(&block, length)?;
                length += block.len() as u64;
            }
        }
        file.set_len(length)?;
    }
    Ok(true)
}

/// Each path that is not here as it is stored, with the checksums that it has here.
fn differences(folder: &Path, stored: &Papers, sums: &Sums) -> io::Result<Papers> {
    let mut found: Papers = stored.keys().map(|path| (path.clone(), Vec::new())).collect();
    for path in local::find(folder, "")? {
        if let Some(file) = local::open(folder, &path)? {
            let ours = sums.of(&file, &folder.join(&path))?;
            found.insert(path, ours);
        }
    }
    found.retain(|path, ours| stored.get(path) != Some(ours));
    Ok(found)
}

/// Throws away whatever is on the way to a paper and is a link or another user's, and says whether there was any.
fn clear_way(home: &Home, folder: &Path, path: &str) -> io::Result<bool> {
    let (mut place, paper) = (folder.to_owned(), folder.join(path));
    for name in path.split('/') {
        place.push(name);
        let Ok(found) = fs::symlink_metadata(&place) else { break };
        let is_as_expected = if place == paper { found.is_file() } else { found.is_dir() };
        if !is_as_expected || found.uid() != rustix::process::geteuid().as_raw() {
            return home.discard(&place).map(|()| true);
        }
    }
    Ok(false)
}

/// With the modes that a keeper gives where other users take part. Where none does, none can get this far.
fn create(folder: &Path, path: &str) -> io::Result<File> {
    let mut place = folder.to_owned();
    for name in path.split('/') {
        if !place.exists() {
            fs::create_dir(&place)?;
            fs::set_permissions(&place, Permissions::from_mode(if place.ends_with(OWN) { 0o700 } else { 0o755 }))?;
        }
        place.push(name);
    }
    let file = File::options().write(true).create(true).truncate(false).open(place)?;
    file.set_permissions(Permissions::from_mode(0o644)).map(|()| file)
}
