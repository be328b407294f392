//! Changing files so that a power cut leaves either the old or the new, and so that no two writers meet.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Writes `content` in `scratch`, which is on the same file system, and moves it into place.
pub fn replace(path: &Path, content: &[u8], scratch: &Path) -> io::Result<()> {
    replace_with(path, scratch, |mut draft| draft.write_all(content))
}

pub fn replace_with(path: &Path, scratch: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = scratch.join(unique_name()?);
    let written = File::create_new(&draft).and_then(|file| write(&file).and_then(|()| file.sync_all()));
    written.and_then(|()| rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))
}

pub fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    [to, from].into_iter().filter_map(Path::parent).try_for_each(sync_folder)
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Waits for the lock, which lasts until the file is dropped.
pub(crate) fn lock_folder(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}

pub fn unique_name() -> io::Result<String> {
    Ok(format!("{:016x}{:016x}", random()?, random()?))
}

pub fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
