//! A machine's disk: an ext4 image on a loop device, which can be filled and can lose its power.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::fs::{FallocateFlags, fallocate, major, minor, statvfs};

use crate::stage::{system, within};

const BYTES: u64 = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Disk {
    image: PathBuf,
    pub root: PathBuf,
}

impl Disk {
    pub fn new(folder: &Path) -> Result<Self> {
        let disk = Self { image: folder.join("image"), root: folder.join("disk") };
        File::create_new(&disk.image)?.set_len(BYTES)?;
        let options = "-q -b 4096 -m 0 -N 6000 -E lazy_itable_init=0,lazy_journal_init=0".split(' ').map(Path::new);
        system("mkfs.ext4", options.chain([&*disk.image]))?;
        fs::create_dir(&disk.root)?;
        disk.mount().map(|()| disk)
    }

    /// With no periodic commit of the journal, little reaches the image that has not been synced.
    fn mount(&self) -> Result<()> {
        system("mount", ["-o".as_ref(), "loop,commit=600".as_ref(), &*self.image, &*self.root])
    }

    pub fn unmount(&self) -> Result<()> {
        // A process's last moments may keep it busy.
        within(PATIENCE, || system("umount", [&self.root]))
    }

    /// A copy of the image has just what had reached the device. It takes the image's place, page cache and all.
    pub fn lose_power(&self) -> Result<()> {
        let (device, survivor) = (fs::metadata(&self.root)?.dev(), self.image.with_extension("survivor"));
        let counters = || fs::read_to_string(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device)));
        within(PATIENCE, || {
            const IN_FLIGHT: usize = 8;
            let before = counters()?;
            system("cp", ["--sparse=always".as_ref(), &*self.image, &*survivor])?;
            let was_still = before.split_whitespace().nth(IN_FLIGHT) == Some("0") && counters()? == before;
            ensure!(was_still, "the disk was written while it was being copied");
            Ok(())
        })?;
        self.unmount()?;
        fs::rename(survivor, &self.image)?;
        self.mount()
    }

    /// Every file on it.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                    Ok(kind) if kind.is_file() => files.push(entry.path()),
                    _ => {}
                }
            }
        }
        files.sort();
        files
    }

    pub fn take_space_but(&self, spared: u64) -> Result<()> {
        let free = statvfs(&self.root).map(|disk| disk.f_bavail * disk.f_frsize)?;
        let Ok(filler) = self.filler().and_then(|folder| Ok(File::create(folder.join("space"))?)) else {
            return Ok(());
        };
        // It keeps what it has got, even if that is less than it asks for.
        let _ = fallocate(filler, FallocateFlags::empty(), 0, free.saturating_sub(spared).max(1));
        Ok(())
    }

    pub fn take_inodes_but(&self, spared: u64) -> Result<()> {
        let (free, Ok(folder)) = (statvfs(&self.root)?.f_ffree, self.filler()) else { return Ok(()) };
        let _ = (spared..free).try_for_each(|number| File::create(folder.join(number.to_string())).map(drop));
        Ok(())
    }

    fn filler(&self) -> Result<PathBuf> {
        let folder = self.root.join("filler");
        Ok(fs::create_dir_all(&folder).map(|()| folder)?)
    }

    pub fn make_room(&self) -> Result<()> {
        let folder = self.root.join("filler");
        Ok(if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }?)
    }
}
