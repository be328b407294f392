//! Making a home, and refusing a directory that is another's, is in other use, or is in a newer format.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;

use super::{Error, FORMAT, Home};
use crate::durable;

/// An empty file whose name ends in the format, so that no crash can leave it half written.
const FORMAT_FILE: &str = "zzz-format-";

impl Home {
    fn own_folders(&self) -> [PathBuf; 6] {
        [self.scratch(), self.purge(), self.keepers(), self.taken(), self.services(), self.objects()]
    }

    /// Checks that it is ours to use, and says whether it has been made. Changes nothing.
    pub fn check(&self) -> Result<bool, Error> {
        let metadata = match fs::metadata(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            metadata => metadata.map_err(|cause| self.io_error(cause))?,
        };
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(Error::Foreign(self.root.clone()));
        }
        // zzz deletes what it finds in its own folders, so they must never be someone else's.
        let in_use = |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        // The root of a new tmpfs is sticky too, so that alone does not make it a place like /tmp.
        let is_shared = metadata.mode() & 0o1000 != 0 && in_use(&self.root);
        let is_occupied = is_shared || self.own_folders().iter().any(in_use);
        match self.has_format()? {
            false if is_occupied => Err(Error::Occupied(self.root.clone())),
            is_made => Ok(is_made),
        }
    }

    /// Makes whatever is missing. Several processes may do so at once.
    pub fn prepare(&self) -> Result<(), Error> {
        let is_made = self.check()?;
        let make = || {
            let missing = self.root.ancestors().take_while(|folder| !folder.exists()).count();
            let mut folders = DirBuilder::new();
            folders.mode(0o700).recursive(true).create(&self.root)?;
            if fs::metadata(&self.root)?.mode() & 0o077 != 0 {
                fs::set_permissions(&self.root, Permissions::from_mode(0o700))?;
            }
            if !is_made {
                File::create(self.root.join(format!("{FORMAT_FILE}{FORMAT}")))?.sync_all()?;
                self.root.ancestors().take(missing + 1).try_for_each(durable::sync_folder)?;
            }
            let others = [self.jobs(), self.incoming(), self.rejected()];
            self.own_folders().iter().chain(&others).try_for_each(|folder| folders.create(folder))
        };
        make().map_err(|cause| self.io_error(cause))
    }

    fn has_format(&self) -> Result<bool, Error> {
        let entries = fs::read_dir(&self.root).map_err(|cause| self.io_error(cause))?.flatten();
        match entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(FORMAT_FILE)?.parse().ok()).max() {
            None => Ok(false),
            Some(..=FORMAT) => Ok(true),
            Some(found) => Err(Error::Newer { path: self.root.clone(), found }),
        }
    }
}
