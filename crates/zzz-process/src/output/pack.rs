//! Segments that have been gzipped, which each keep their name with `.gz` after it. Their indexes stay as they are.
//!
//! Where both forms are there the plain one counts, so a crash at any point loses nothing. A lock on the `run` file keeps
//! the packer from taking a segment away under a later attempt, which unpacks all before it writes.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{segment_paths, segments};
use crate::{record, sys, trap};

/// A smaller one takes a block on the disk either way, and a larger is too much for a reader to hold in memory.
const WORTH_PACKING: std::ops::RangeInclusive<u64> = 4097..=256 << 20;

fn paths(folder: &Path, offset: u64) -> (PathBuf, PathBuf) {
    let [plain, _] = segment_paths(folder, offset);
    (plain.with_extension("log.gz"), plain)
}

fn lock(folder: &Path) -> io::Result<File> {
    File::open(folder.join(record::FILE)).and_then(|record| record.lock().map(|()| record))
}

/// Writes a synced copy of `like`, with other content. It is deleted if that fails.
fn write_draft(draft: &Path, like: &File, mut content: impl Read) -> io::Result<u64> {
    let write = |mut file: File| {
        file.set_permissions(like.metadata()?.permissions())?;
        io::copy(&mut content, &mut file).and_then(|length| file.sync_all().map(|()| length))
    };
    File::create(draft).and_then(write).inspect_err(|_| _ = fs::remove_file(draft))
}

fn replace(draft: &Path, new: &Path, old: &Path, folder: &Path) -> io::Result<()> {
    fs::rename(draft, new)?;
    File::open(folder)?.sync_all()?;
    trap::reach("mid-pack");
    fs::remove_file(old)
}

/// Packs the log in `folder`, unless an attempt is under way there. `scratch` is on the same file system.
pub fn pack(folder: &Path, scratch: &Path) -> io::Result<()> {
    for (packed, plain) in segments(folder)?.into_iter().map(|offset| paths(folder, offset)) {
        let length = || plain.symlink_metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        let Some(before) = length().filter(|length| WORTH_PACKING.contains(length)) else { continue };
        let (data, draft) = (File::open(&plain)?, scratch.join(sys::random_name()?));
        let after = write_draft(&draft, &data, GzEncoder::new(BufReader::new(&data), Compression::default()))?;
        let swap = |_lock| match after < before && record::unfinished(folder).is_none() && length() == Some(before) {
            true => replace(&draft, &packed, &plain, folder),
            false => Ok(()),
        };
        let result = lock(folder).and_then(swap);
        let _ = fs::remove_file(draft);
        result?;
    }
    Ok(())
}

/// Call it once the attempt has been claimed.
pub(super) fn unpack(folder: &Path) -> io::Result<()> {
    let _lock = lock(folder);
    for (packed, plain) in segments(folder)?.into_iter().map(|offset| paths(folder, offset)) {
        let Ok(data) = File::open(&packed) else { continue };
        if plain.exists() {
            fs::remove_file(packed)?;
        } else {
            let draft = folder.join("output.unpacking");
            write_draft(&draft, &data, GzDecoder::new(BufReader::new(&data)))?;
            replace(&draft, &plain, &packed, folder)?;
        }
    }
    Ok(())
}

/// Of what the segment holds, in either form.
pub(super) fn length(folder: &Path, offset: u64) -> io::Result<u64> {
    let (packed, plain) = paths(folder, offset);
    fs::metadata(plain).map(|file| file.len()).or_else(|_| unpacked_length(&File::open(packed)?))
}

/// As the end of a gzip file gives it.
fn unpacked_length(packed: &File) -> io::Result<u64> {
    let mut length = [0; 4];
    packed.read_exact_at(&mut length, packed.metadata()?.len().saturating_sub(4))?;
    Ok(u32::from_le_bytes(length).into())
}

/// The segment's plain content. None if it is gone, or is packed and has nothing beyond the bytes that are `known`.
pub(super) fn open(folder: &Path, offset: u64, known: u64) -> io::Result<Option<File>> {
    let (packed, plain) = paths(folder, offset);
    // The plain one twice, since it may be unpacked meanwhile.
    for (path, is_packed) in [(&plain, false), (&packed, true), (&plain, false)] {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Ok(data) if is_packed && known > 0 && unpacked_length(&data)? <= known => return Ok(None),
            Ok(data) if is_packed => {
                let mut copy = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
                let copied =
                    io::copy(&mut GzDecoder::new(BufReader::new(data)).take(WORTH_PACKING.end() + 1), &mut copy);
                let damaged = |error| io::Error::other(format!("{} is damaged: {error}", path.display()));
                return copied.map(|_| Some(copy)).map_err(damaged);
            }
            other => return other.map(Some),
        }
    }
    Ok(None)
}
