//! Listing, verifying and restoring snapshots. None of these is a job, or changes the destination.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use zzz_core::bytes::Bytes;
use zzz_core::routine::Location;

use super::guards::real_path;
use super::rsync::{FAITHFUL, Heard, Rsync};
use super::shelf::{Shelf, Snapshot};
use super::sums::{self, Sums};

pub struct Archive {
    shelf: Shelf,
    ssh: Option<String>,
    /// Oldest first.
    pub snapshots: Vec<Snapshot>,
}

#[derive(Default, Serialize)]
pub struct Findings {
    pub snapshot: String,
    pub sound: u64,
    /// They do not hold what was copied.
    pub damaged: Vec<String>,
    pub missing: Vec<String>,
    /// It was not made with them.
    pub extra: Vec<String>,
}

impl Findings {
    pub fn is_good(&self) -> bool {
        [&self.damaged, &self.missing, &self.extra].iter().all(|files| files.is_empty())
    }
}

impl Archive {
    pub fn open(location: &Location, ssh: Option<String>) -> Result<Self> {
        let mut shelf = Shelf::reach(location, ssh.as_deref())?;
        ensure!(shelf.enter()?, "there are no backups in {location}, or they are another user's");
        let mut snapshots = shelf.snapshots()?;
        snapshots.sort_by_key(|snapshot| snapshot.time);
        Ok(Self { shelf, ssh, snapshots })
    }

    /// The newest whose name starts so.
    pub fn find(&self, name: Option<&str>) -> Result<Snapshot> {
        let start = name.filter(|&name| name != "latest").unwrap_or_default().trim_end_matches('/');
        let found = self
            .snapshots
            .iter()
            .find(|it| it.name == start)
            .or(self.snapshots.iter().rfind(|it| it.name.starts_with(start)));
        found.cloned().with_context(|| {
            format!("there is no such snapshot in {}; `zzz backup list` has them", self.shelf.location)
        })
    }

    /// Reads every file where it is, and holds it to the checksum that it was copied with.
    pub fn verify(&mut self, snapshot: &Snapshot) -> Result<Findings> {
        let text = self.shelf.sums(&snapshot.series)?;
        let (sums, mut findings) =
            (Sums::read(&text), Findings { snapshot: snapshot.name.clone(), ..Findings::default() });
        Rsync::new().flags(&["--checksum"]).listing(&self.shelf.within(&snapshot.name), self.ssh.as_deref())?.run(
            |heard| {
                let Heard::File(Some(sum), of) = heard else { return Ok(()) };
                match sums.vouch_for(sum, of) {
                    true => findings.sound += 1,
                    false => findings.damaged.push(sums::path(of).into()),
                }
                Ok(())
            },
        )?;
        let names = self.shelf.names(&snapshot.name)?;
        let [then, now] = names.each_ref().map(|names| {
            names.split(|&byte| byte == 0).filter_map(|name| name.strip_prefix(b"./")).collect::<BTreeSet<_>>()
        });
        let only_in = |these: &BTreeSet<&[u8]>, those| {
            these.difference(those).map(|&name| Bytes::from(name).to_string()).collect()
        };
        Ok(Findings { missing: only_in(&then, &now), extra: only_in(&now, &then), ..findings })
    }

    /// All of it, or only this file or folder. Gives the number of files.
    pub fn restore(&self, snapshot: &Snapshot, only: Option<&Path>, into: &Path) -> Result<u64> {
        let (mut from, mut rsync) = (self.shelf.within(&snapshot.name), Rsync::new());
        rsync.flags(&FAITHFUL).flags(&["--ignore-times"]);
        if let Some(only) = only {
            ensure!(
                only.components().all(|it| it != Component::ParentDir),
                "{} leads out of the snapshot",
                only.display()
            );
            from.path = from.path.as_path().join(".").join(only.strip_prefix("/").unwrap_or(only)).into();
            rsync.flags(&["--relative"]);
        }
        let Location { remote, path } = &self.shelf.location;
        let is_within =
            remote.is_none() && real_path(&std::path::absolute(into)?).starts_with(real_path(path.as_path()));
        ensure!(!is_within, "{} is among the snapshots; restore to another place", into.display());
        std::fs::create_dir_all(into).with_context(|| format!("cannot make {}", into.display()))?;
        let into = Location { remote: None, path: std::path::absolute(into)?.into() };
        Ok(rsync.between(&[&from, &into], only.is_some(), self.ssh.as_deref()).run(|_| Ok(()))?.files)
    }
}
