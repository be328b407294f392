//! Changing files so that a power cut leaves either the old or the new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Writes `content` in `scratch`, which is on the same file system, and moves it into place.
pub fn replace(path: &Path, content: &[u8], scratch: &Path) -> io::Result<()> {
    let draft = scratch.join(unique_name()?);
    let written = File::create_new(&draft).and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()));
    written.and_then(|()| rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    [to, from].into_iter().filter_map(Path::parent).try_for_each(sync_folder)
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub fn unique_name() -> io::Result<String> {
    Ok(format!("{:016x}{:016x}", random()?, random()?))
}

pub(crate) fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
