//! Listing, verifying and restoring snapshots. None of these is a job, or changes the destination.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use zzz_core::bytes::Bytes;
use zzz_core::routine::Location;

use super::guards::real_path;
use super::rsync::{FAITHFUL, Rsync, Taking};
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
        found
            .cloned()
            .with_context(|| format!("there is no such snapshot in {}; `zzz backup ls` has them", self.shelf.location))
    }

    /// Reads every file where it is, and holds it to the checksum that it was copied with.
    pub fn verify(&mut self, snapshot: &Snapshot) -> Result<Findings> {
        let text = self.shelf.sums(&snapshot.series)?;
        let (sums, mut findings) =
            (Sums::read(&text), Findings { snapshot: snapshot.name.clone(), ..Findings::default() });
        let folder = self.shelf.within(&snapshot.name);
        Rsync::new().flags(&["--checksum"]).list(&folder, self.ssh.as_deref(), |sum, of| match sum {
            Some(sum) if sums.vouch_for(sum, of) => findings.sound += 1,
            Some(_) => findings.damaged.push(sums::path(of).into()),
            None => {}
        })?;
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
    pub fn restore(&mut self, snapshot: &Snapshot, only: Option<&Path>, into: &Path, force: bool) -> Result<u64> {
        let only = only.unwrap_or("".as_ref());
        ensure!(only.components().all(|it| it != Component::ParentDir), "{} leads out of the snapshot", only.display());
        let names: Vec<_> = only.components().filter(|it| matches!(it, Component::Normal(_))).collect();
        // rsync gives each folder on the way the snapshot's mode and owner, so it starts below those that are there.
        let is_there = |&depth: &usize| into.join(PathBuf::from_iter(&names[..depth])).is_dir();
        let (there, rest) = names.split_at((1..names.len()).take_while(is_there).count());
        let below = |top: &Path| top.components().chain(there.iter().copied()).collect::<PathBuf>();
        let (mut from, into) = (self.shelf.within(&snapshot.name), below(into));
        let mut rsync = Rsync::new();
        rsync.flags(&FAITHFUL).flags(&["--ignore-times"]);
        if let Some(first) = rest.first().map(|first| into.join(first)) {
            let path = Path::new(&snapshot.name).join(PathBuf::from_iter(&names));
            ensure!(self.shelf.is_taken(Bytes::from(path))?, "there is no {} in {}", only.display(), snapshot.name);
            let is_free = first.symlink_metadata().is_err();
            ensure!(force || is_free, "{} exists; name another folder, or give --force", first.display());
            from.path = below(from.path.as_path()).join(".").join(PathBuf::from_iter(rest)).into();
            rsync.flags(&["--relative"]);
        } else {
            let is_in_use = into.read_dir().is_ok_and(|mut entries| entries.next().is_some());
            ensure!(force || !is_in_use, "{} is not empty; name a new folder, or give --force", into.display());
        }
        let Location { remote, path } = &self.shelf.location;
        let whole = std::path::absolute(&into)?;
        let is_within = remote.is_none() && real_path(&whole).starts_with(real_path(path.as_path()));
        ensure!(!is_within, "{} is among the snapshots; restore to another place", into.display());
        std::fs::create_dir_all(&into).with_context(|| format!("cannot make {}", into.display()))?;
        let into = Location { remote: None, path: whole.into() };
        let taking = if rest.is_empty() { Taking::Contents } else { Taking::Itself };
        Ok(rsync.between(&[from], taking, &into, self.ssh.as_deref()).run(|_| Ok(()))?.files)
    }
}
