//! A folder of plain files and folders. For each that it refers to, its body has a mode (`u16be`), a name and a NUL.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::BufWriter;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zzz_core::bytes::Bytes;
use zzz_core::object::Hash;
use zzz_core::words::grouped;
use zzz_store::foreign::{self, Foreign, MAX_DEPTH, is_furnished, tamed};
use zzz_store::home::Home;

use crate::blob;
use crate::object::{Kind, Lacking, Object, Sink, Source};

/// In one job's directory, at all levels.
pub const MAX_ENTRIES: u64 = 1_000_000;
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: OsString,
    pub mode: u16,
    /// A folder, or a file's content.
    pub hash: Hash,
}

/// `entries` are in the order of their names.
pub fn to_object(entries: &[Entry]) -> Result<Object> {
    let hashes: Vec<_> = entries.iter().map(|entry| entry.hash).collect();
    let body = entries.iter().flat_map(|entry| [&entry.mode.to_be_bytes()[..], entry.name.as_bytes(), b"\0"].concat());
    Object::new(Kind::Folder, &hashes, &body.collect::<Vec<_>>())
}

pub fn entries(source: &mut dyn Source, hash: Hash) -> Result<Vec<Entry>> {
    let folder = source.need(hash, &[Kind::Folder])?;
    let (mut entries, mut rest) = (Vec::<Entry>::new(), folder.body());
    for inner in folder.references() {
        let (mode, tail) = rest.split_first_chunk().ok_or_else(|| folder.malformed())?;
        let name = &tail[..tail.iter().position(|&byte| byte == 0).ok_or_else(|| folder.malformed())?];
        let is_one_name = !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && name.len() <= MAX_NAME_BYTES;
        ensure!(is_one_name, "the path \"{:.300}\" would escape the folder {hash}", Bytes::from(name).to_string());
        ensure!(entries.last().is_none_or(|last| last.name.as_bytes() < name), folder.malformed());
        entries.push(Entry { name: OsStr::from_bytes(name).into(), mode: u16::from_be_bytes(*mode), hash: inner });
        rest = &tail[name.len() + 1..];
    }
    if rest.is_empty() { Ok(entries) } else { Err(folder.malformed()) }
}

/// A job's directory, without what a home furnishes. Also gives the links, devices and mounts that it has left out.
pub fn pack(path: &Path, sink: &mut dyn Sink) -> Result<(Hash, Vec<PathBuf>)> {
    fn inner(
        folder: &Foreign,
        path: &Path,
        depth: usize,
        sink: &mut dyn Sink,
        left_out: &mut Vec<PathBuf>,
    ) -> Result<Hash> {
        let mut entries = Vec::new();
        for name in folder.names(depth)? {
            let path = path.join(&name);
            let (entry, mode) =
                folder.entry(&name).with_context(|| format!("cannot read {}", Bytes::from(path.clone())))?;
            let hash = match entry {
                foreign::Entry::File(file) => blob::pack(file, &path, sink)?,
                foreign::Entry::Folder(folder) => inner(&folder, &path, depth + 1, sink, left_out)?,
                foreign::Entry::Other => {
                    left_out.push(path);
                    continue;
                }
            };
            entries.push(Entry { name, mode: mode as u16, hash });
        }
        sink.keep(&to_object(&entries)?)
    }
    let mut left_out = Vec::new();
    inner(&Foreign::open(path)?, path, 0, sink, &mut left_out).map(|hash| (hash, left_out))
}

/// Something in a job's directory.
pub struct Place {
    pub path: PathBuf,
    pub mode: u32,
    /// None for a folder.
    pub content: Option<Hash>,
}

/// Each folder before what is in it. Folders may share what they hold, so a few objects can stand for very many places.
pub fn each_place<S: Source>(
    source: &mut S,
    root: Hash,
    mut visit: impl FnMut(&mut S, Place) -> Result<()>,
) -> Result<()> {
    let (mut unseen, mut count) = (vec![(PathBuf::new(), root, 0)], 0);
    while let Some((folder, hash, depth)) = unseen.pop() {
        ensure!(depth <= MAX_DEPTH, "the folder {root} is nested past the limit of {MAX_DEPTH} levels");
        for Entry { name, mode, hash } in entries(source, hash)? {
            count += 1;
            ensure!(count <= MAX_ENTRIES, "the folder {root} is over the limit of {} files", grouped(MAX_ENTRIES));
            ensure!(depth > 0 || !is_furnished(&name), "the folder {root} has a {} of its own", name.display());
            let (path, is_folder) =
                (folder.join(name), source.outline(hash)?.ok_or(Lacking(hash))?.kind == Kind::Folder);
            unseen.extend(is_folder.then(|| (path.clone(), hash, depth + 1)));
            let mode = tamed(mode.into()) | if is_folder { 0o100 } else { 0 };
            visit(source, Place { path, mode, content: (!is_folder).then_some(hash) })?;
        }
    }
    Ok(())
}

/// Into a folder in the home that nothing else writes. It writes nothing unless all is within the limits.
pub fn unpack(source: &mut impl Source, root: Hash, home: &Home, into: &Path) -> Result<()> {
    let mut total = 0_u64;
    each_place(source, root, |source, Place { content, .. }| {
        total = total.saturating_add(content.map_or(Ok(0), |content| blob::length(source, content))?);
        Ok(())
    })?;
    home.has_room(total)?;
    each_place(source, root, |source, Place { path, mode, content }| {
        let path = into.join(path);
        match content {
            Some(content) => write_file(source, content, &File::create_new(&path)?)?,
            None => fs::create_dir(&path)?,
        }
        Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
    })
}

pub fn write_file(source: &mut dyn Source, content: Hash, file: &File) -> Result<()> {
    let mut file = BufWriter::with_capacity(256 << 10, file);
    blob::unpack(source, content, &mut file)?;
    Ok(std::io::Write::flush(&mut file)?)
}
