//! What zzz itself puts in a job's directory, so that the directory alone is enough to go on with the job.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use zzz_core::attachment::Content;
use zzz_core::definition::Definition;
use zzz_core::flow::layout::{FILES, OWN, STEPS};
use zzz_core::id::JobId;
use zzz_core::time::Time;

use crate::home::{FORMAT, Home};
use crate::{checkpoint, durable, undo};

pub const MAIN_FILE: &str = "job.sexp";
/// The umask, the limit on open files and the variables that the job was added with. It may hold secrets.
pub const ENVIRONMENT: &str = "environment";
/// Holds the [slate](zzz_core::flow::Flow::slate) that the checkpoints and steps beside it belong to.
pub(crate) const SLATE: &str = "slate";
const HEADING: &str = ";; zzz job directory, format ";

/// Tells a job from one with the same id in another home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: JobId,
    pub added: Time,
}

/// The text of `job.sexp`. A step or a service has no identity.
pub fn main_file(definition: &Definition, identity: Option<Identity>) -> Vec<u8> {
    let identity = identity.map(|Identity { id, added }| format!(", job {id}, added {}", added.0));
    format!("{HEADING}{FORMAT}{}\n{:#}\n", identity.unwrap_or_default(), definition.to_sexp()).into_bytes()
}

/// The format and the identity in the first line of a main file.
pub fn heading(main_file: &[u8]) -> (Option<u32>, Option<Identity>) {
    let line = String::from_utf8_lossy(main_file.split(|&byte| byte == b'\n').next().unwrap_or_default());
    let mut fields = line.split_once(HEADING).map_or("", |(_, fields)| fields).trim_end().split(", ");
    let mut next = |label: &str| fields.next()?.strip_prefix(label)?.parse::<u64>().ok();
    let (format, id, added) = (next(""), next("job "), next("added "));
    let identity = id.zip(added).map(|(id, added)| Identity { id: JobId(id), added: Time(added as i64) });
    (format.map(|format| format.try_into().unwrap_or(u32::MAX)), identity)
}

pub struct Furniture {
    pub main_file: Vec<u8>,
    pub environment: Vec<u8>,
    /// Each with its place in the directory.
    pub files: Vec<(PathBuf, Content)>,
    pub slate: u32,
    /// The directories that are spared when the slate is wiped, and whether each is a group's.
    pub kept: HashMap<PathBuf, bool>,
}

impl Home {
    /// Makes the directory if need be, and changes only what is wrong in it, so its job may be running.
    pub fn furnish(&self, id: JobId, furniture: &Furniture) -> io::Result<()> {
        let folder = self.job(id);
        fs::create_dir_all(&folder)?;
        let _lock = durable::lock_folder(&folder)?;
        // First, so that a new main file is never found beside results that it has disowned.
        self.wipe(&folder, furniture.slate, &furniture.kept)?;
        for (place, content) in &furniture.files {
            for holder in [folder.join(FILES), folder.join(place).with_file_name("")] {
                fs::create_dir_all(&holder)
                    .and_then(|()| fs::set_permissions(holder, Permissions::from_mode(0o755)))?;
            }
            self.place_attachment(*content, &folder.join(place))?;
        }
        for (name, text) in [(ENVIRONMENT, &furniture.environment), (MAIN_FILE, &furniture.main_file)] {
            if !fs::read(folder.join(name)).is_ok_and(|found| found == *text) {
                durable::replace(&folder.join(name), text, &self.scratch())?;
            }
        }
        // Once for all its steps, each of which syncs only as far up as this folder.
        folder.ancestors().skip(1).take(2).try_for_each(durable::sync_folder)
    }

    /// Throws away the checkpoints and steps in `folder`, once for each slate. Its log and its record stay.
    pub fn wipe(&self, folder: &Path, slate: u32, kept: &HashMap<PathBuf, bool>) -> io::Result<()> {
        if slate <= slate_of(folder) {
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        if kept.contains_key(Path::new("")) {
            self.prune(folder, Path::new(""), kept)?;
        } else {
            [STEPS, OWN, checkpoint::LOG, undo::LOG].iter().try_for_each(|name| self.discard(&folder.join(name)))?;
            durable::sync_folder(folder)?;
        }
        durable::replace(&folder.join(SLATE), format!("{slate}\n").as_bytes(), &self.scratch())
    }

    fn prune(&self, job: &Path, group: &Path, kept: &HashMap<PathBuf, bool>) -> io::Result<()> {
        let steps = match fs::read_dir(job.join(group).join(STEPS)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            steps => steps?.collect::<io::Result<Vec<_>>>()?,
        };
        for step in steps.iter().map(|step| group.join(STEPS).join(step.file_name())) {
            match kept.get(&step) {
                None => self.discard(&job.join(step))?,
                Some(true) => self.prune(job, &step, kept)?,
                Some(false) => {}
            }
        }
        durable::sync_folder(&job.join(group).join(STEPS))
    }
}

pub fn slate_of(folder: &Path) -> u32 {
    fs::read_to_string(folder.join(SLATE)).ok().and_then(|text| text.trim_end().parse().ok()).unwrap_or(0)
}
