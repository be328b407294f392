//! Where a job's steps, rollbacks and attachments are in its directory. A step's directory has the same shape.

use std::path::{Path, PathBuf};

use crate::attachment::Attachment;
use crate::object::Object;

pub const STEPS: &str = "steps";
pub const OWN_ROLLBACK: &str = "rollback";
/// Where the rollbacks of a command's own `zzz step`s are run.
pub const STEPS_ROLLBACK: &str = "rollback-steps";
/// The part of a directory that belongs to its command's `:user`.
pub const OWN: &str = "own";
pub const FILES: &str = "files";
/// Where a job runs that has come from another machine, and names no directory.
pub const WORK: &str = "work";
/// So that a path through the deepest tree still fits.
const MAX_FOLDER_NAME: usize = 128;

/// From a step's path, such as `build/migrate/rollback`.
pub fn folder_of(path: &str) -> PathBuf {
    let folder = |name: &str| match name {
        OWN_ROLLBACK | STEPS_ROLLBACK => name.into(),
        _ => step(name.as_bytes()),
    };
    path.split('/').filter(|name| !name.is_empty()).map(folder).collect()
}

/// Any name will do, such as the path of the file that the step works on.
pub fn step(name: &[u8]) -> PathBuf {
    let is_plain = |place: usize, byte: u8| match place {
        0 if name == STEPS.as_bytes() || byte == b'.' => false,
        _ => byte.is_ascii_alphanumeric() || b"-_.".contains(&byte),
    };
    let spell = |(place, &byte)| if is_plain(place, byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    let mut spelt: String = name.iter().enumerate().map(spell).collect();
    if spelt.len() > MAX_FOLDER_NAME {
        spelt = format!("{}~{:.32}", &spelt[..MAX_FOLDER_NAME], Object::new(name.into()).hash().to_string());
    }
    Path::new(STEPS).join(spelt)
}

/// The directory that this one is a part of. None for a whole job's.
pub fn around(folder: &Path) -> Option<&Path> {
    match folder.parent()? {
        steps if steps.ends_with(STEPS) => steps.parent(),
        outer => [OWN_ROLLBACK, STEPS_ROLLBACK, OWN].iter().any(|name| folder.ends_with(name)).then_some(outer),
    }
}

/// Its usual place, and the one that it has if another file has that.
pub fn places_of(file: &Attachment) -> [PathBuf; 2] {
    let apart = file.content.map(|it| format!(".{:.16}{}", it.hash.to_string(), u8::from(it.is_executable)));
    [String::new(), apart.unwrap_or_default()].map(|folder| Path::new(FILES).join(folder).join(file.name.as_path()))
}
