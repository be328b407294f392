//! Opening an attempt's folder to the other users who take part in the same work, and who come in by a door.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use super::path;
use crate::account::Account;
use crate::output::Writer;
use crate::protocol::Order;
use crate::record;

pub fn prepare(order: &Order) -> io::Result<()> {
    let Some(sharing) = &order.sharing else { return Ok(()) };
    let mut folders = order.folder.ancestors().take(order.depth.unwrap_or(0) + 1);
    folders.try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(0o755)))?;
    // A user that cannot be used is reported by the spawn.
    let Some(Ok(account)) = order.program.user.as_deref().map(Account::usable) else { return Ok(()) };
    for own in sharing.own.iter().map(|own| path(own)) {
        fs::create_dir_all(own)?;
        if account.is_other {
            fs::set_permissions(own, Permissions::from_mode(0o700)).and_then(|()| give(own, account.ids()))?;
        }
    }
    Ok(())
}

/// With what is in it, as after a copy, but only where root owns that and so nobody else can be changing it.
fn give(path: &Path, (uid, gid): (u32, u32)) -> io::Result<()> {
    let found = fs::symlink_metadata(path)?;
    if found.is_dir() && found.uid() == 0 {
        fs::read_dir(path)?.try_for_each(|inner| give(&inner?.path(), (uid, gid)))?;
    }
    lchown(path, Some(uid), Some(gid))
}

/// Once the attempt is over.
pub fn publish(folder: &Path, log: &Writer) -> io::Result<()> {
    let mut files = log.files()?.into_iter().chain([folder.join(record::FILE)]);
    files.try_for_each(|file| fs::set_permissions(file, Permissions::from_mode(0o644)))
}
