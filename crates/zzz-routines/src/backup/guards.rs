//! What a backup refuses: to fill the folder under a missing disk, and to take a missing source for an empty one.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use zzz_core::routine::Backup;
use zzz_core::words::counted;
use zzz_store::durable;
use zzz_store::home::Home;

use super::Snapshot;
use super::shelf::{Shelf, partial};
use crate::attempt::{lasting, say};

const OVERRIDE: &str = "if that is as it should be, run it once with `:force #t` or --force";
/// A source of at least this many files has emptied once under a tenth are left.
const MANY_FILES: u64 = 50;

/// Enters the destination, making it if it is new.
pub fn destination(shelf: &mut Shelf, backup: &Backup) -> Result<()> {
    // This cannot be kept at the destination, since it is needed when that is gone.
    let homes = Home::locate()
        .ok()
        .into_iter()
        .chain(std::env::home_dir().and_then(|it| Home::at(&it.join(".local/state/zzz")).ok()));
    let notes: Vec<_> =
        homes.map(|home| home.routines().join(format!("backup-{}", crate::mark(backup.to.spelt())))).collect();
    let is_known = notes.iter().any(|note| note.exists());
    if !shelf.enter()? {
        match (is_known, shelf.missing_mount()?) {
            _ if backup.force => {}
            (true, _) => {
                return Err(lasting(format_args!(
                    "refused: the backups in {} are gone; is it mounted? Or {OVERRIDE}",
                    backup.to
                )));
            }
            (_, Some(place)) => {
                return Err(lasting(format_args!("refused: nothing is mounted on {place}; {OVERRIDE}")));
            }
            (false, None) => {}
        }
        shelf.found()?;
    }
    let remember = |note: &PathBuf| {
        let folder = note.parent().unwrap_or(note);
        fs::create_dir_all(folder).and_then(|()| durable::replace(note, &backup.to.spelt(), folder)).is_ok()
    };
    if !is_known && !notes.iter().any(remember) {
        say("warning: this user has no home to note the destination in, so it will not be missed if it is unmounted");
    }
    Ok(())
}

/// Once the partial snapshot has been made, with this many `files`.
pub fn source(shelf: &mut Shelf, backup: &Backup, last: &Snapshot, files: u64) -> Result<()> {
    let refuse = |what: String| {
        Err(lasting(format_args!("refused, and nothing is pruned: {what}; is it mounted? Or {OVERRIDE}")))
    };
    for source in backup.from.iter().filter(|_| !backup.force) {
        let parts =
            source.path.as_path().components().filter(|it| matches!(it, Component::Normal(_)) && backup.from.len() > 1);
        let mut holds =
            |snapshot: &str| shelf.has_entries(&Path::new(snapshot).join(parts.clone().collect::<PathBuf>()).into());
        if !holds(&partial(&last.series))? && holds(&last.name)? {
            return refuse(format!("the source {source} is suddenly empty"));
        }
    }
    if !backup.force && (files == 0 && last.files > 0 || last.files >= MANY_FILES && files < last.files / 10) {
        return refuse(format!("the source is all but empty: it had {}, and has {files}", counted(last.files, "file")));
    }
    Ok(())
}
