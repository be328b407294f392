//! What a backup refuses: to fill the folder under a missing disk, and to take a missing source for an empty one.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use zzz_core::bytes::Bytes;
use zzz_core::routine::{Backup, Location, Routine};
use zzz_core::words::{counted, joined};
use zzz_store::durable;
use zzz_store::home::Home;

use super::Snapshot;
use super::shelf::{Shelf, partial};
use crate::attempt::{lasting, say};

/// A source of at least this many files has emptied once under a tenth are left.
const MANY_FILES: u64 = 50;

/// Enters the destination, making it if it is new.
pub fn destination(shelf: &mut Shelf, backup: &Backup) -> Result<()> {
    // This cannot be kept at the destination, since it is needed when that is gone.
    let homes = Home::locate().ok().into_iter().chain(crate::usual_home().and_then(|root| Home::at(&root).ok()));
    let real = match backup.to.remote {
        None => Location { remote: None, path: real_path(backup.to.path.as_path()).into() },
        Some(_) => backup.to.clone(),
    };
    let notes_in =
        |home: Home| [&backup.to, &real].map(|it| home.routines().join(format!("backup-{}", crate::mark(it.spelt()))));
    let notes: Vec<_> = homes.map(notes_in).collect();
    let is_known = notes.iter().flatten().any(|note| note.exists());
    if !shelf.enter()? {
        let refusal = match (is_known, shelf.missing_mount(&real.path)?) {
            (true, _) => Some(format!("the backups in {} are gone; is it mounted? Or", backup.to)),
            (false, place) => place.map(|place| format!("nothing is mounted on {place};")),
        };
        if let Some(refusal) = refusal.filter(|_| !backup.force) {
            return Err(lasting(format_args!("refused: {refusal} {}", advice(backup))));
        }
        shelf.found()?;
    }
    let remember = |note: &PathBuf| {
        let folder = note.parent().unwrap_or(note);
        note.exists()
            || fs::create_dir_all(folder).and_then(|()| durable::replace(note, &backup.to.spelt(), folder)).is_ok()
    };
    if !notes.iter().any(|notes| notes.iter().all(remember)) {
        say("warning: this user has no home to note the destination in, so it will not be missed if it is unmounted");
    }
    Ok(())
}

/// Once the partial snapshot has been made, with this many `files`.
pub fn source(shelf: &mut Shelf, backup: &Backup, last: &Snapshot, files: u64) -> Result<()> {
    for source in backup.from.iter().filter(|_| !backup.force) {
        let place: PathBuf =
            source.path.as_path().components().filter(|it| matches!(it, Component::Normal(_))).collect();
        let mut count = |snapshot: &str| shelf.count(&Path::new(snapshot).join(&place).into());
        let (had, has) = match backup.from.len() {
            1 => (last.files, files),
            _ => (count(&last.name)?, count(&partial(&last.series))?),
        };
        if has == 0 && had > 0 || had >= MANY_FILES && has < had / 10 {
            let how = if has == 0 { "suddenly empty" } else { "all but empty" };
            return Err(lasting(format_args!(
                "refused, and nothing is pruned: the source {source} is {how}: it had {}, and has {has}; \
                 is it mounted? Or {}",
                counted(had, "file"),
                advice(backup)
            )));
        }
    }
    Ok(())
}

/// The command has all of this backup's options, so that later runs compare with its snapshot, and prune it.
fn advice(backup: &Backup) -> String {
    let argv = Routine::Backup(Backup { force: true, ..backup.clone() }).argv();
    let words = argv.iter().map(|word| Bytes::from(&*shlex::bytes::try_quote(word).unwrap_or_default()));
    format!("if that is as it should be, run this once as {}: {}", crate::mail::user_name(), joined(words, " "))
}

/// By no link, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.into())
}

/// The same place with no `..`, so that its name does not depend on where it was named from. Other links are kept.
pub fn plain(location: &Location) -> Location {
    let path = location.path.as_path();
    let climb = path.ancestors().find(|start| start.ends_with("..")).filter(|_| location.remote.is_none());
    let plain = climb.and_then(|start| {
        Some(real_path(start).join(path.strip_prefix(start).ok()?).components().collect::<PathBuf>())
    });
    plain.map_or_else(|| location.clone(), |path| Location { remote: None, path: path.into() })
}
