//! `objects/`: the content of attachments, each once, under its hash. Nothing here holds a whole file in memory.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use zzz_core::attachment::Content;
use zzz_core::object::Hash;

use crate::durable;
use crate::foreign::open_plain;
use crate::home::Home;

/// A job gets its own copy of a file up to this size, and shares a larger one through a hard link.
const MAX_COPIED_BYTES: u64 = 1 << 20;

pub fn hash_of(mut file: &File) -> io::Result<Hash> {
    file.rewind()?;
    Ok(Hash(blake3::Hasher::new().update_reader(file)?.finalize().into()))
}

pub fn holds(path: &Path, content: Content) -> bool {
    File::open(path).and_then(|file| hash_of(&file)).is_ok_and(|hash| hash == content.hash)
}

fn read_only(content: Content) -> Permissions {
    Permissions::from_mode(if content.is_executable { 0o555 } else { 0o444 })
}

impl Home {
    pub fn attachment(&self, content: Content) -> PathBuf {
        self.objects().join(content.to_string())
    }

    /// And undamaged.
    pub fn has_attachment(&self, content: Content) -> bool {
        holds(&self.attachment(content), content)
    }

    /// Fails if `file` no longer has that content.
    pub fn store_attachment(&self, mut file: &File, content: Content) -> io::Result<()> {
        self.has_room_for(file)?;
        durable::replace_with(&self.attachment(content), &self.scratch(), |mut draft| {
            file.rewind().and_then(|()| io::copy(&mut file, &mut draft))?;
            draft.set_permissions(read_only(content))?;
            (hash_of(draft)? == content.hash).then_some(()).ok_or_else(|| io::Error::other("it is being changed"))
        })?;
        durable::sync_folder(self.root())
    }

    /// The same with no copy, for a file in the home that nothing else is going to change.
    pub fn adopt_attachment(&self, path: &Path, content: Content) -> io::Result<()> {
        let (file, draft) = (open_plain(path)?, self.new_draft()?);
        if hash_of(&file)? != content.hash {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it does not match its hash"));
        } else if path.is_symlink() || fs::hard_link(path, &draft).is_err() {
            return self.store_attachment(&file, content);
        }
        file.set_permissions(read_only(content)).and_then(|()| file.sync_all())?;
        durable::rename(&draft, &self.attachment(content)).and_then(|()| durable::sync_folder(self.root()))
    }

    /// Into a job's directory, unless it is there already. It is not synced, since it is checked before each use.
    pub(crate) fn place_attachment(&self, content: Content, place: &Path) -> io::Result<()> {
        if holds(place, content) {
            return Ok(());
        }
        let (stored, draft) = (self.attachment(content), self.new_draft()?);
        let is_sound = match File::open(&stored) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            file => hash_of(&file?)? == content.hash,
        };
        if !is_sound {
            let name = place.file_name().unwrap_or_default().display();
            let advice = "attaching the same content to any job restores it";
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the stored {name} is damaged or gone; {advice}"),
            ));
        }
        if fs::metadata(&stored)?.len() <= MAX_COPIED_BYTES || fs::hard_link(&stored, &draft).is_err() {
            fs::copy(&stored, &draft).inspect_err(|_| _ = fs::remove_file(&draft))?;
        }
        fs::rename(draft, place)
    }

    pub fn attachments(&self) -> io::Result<Vec<Content>> {
        let content = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        Ok(fs::read_dir(self.objects())?.flatten().filter_map(content).collect())
    }

    /// Moves it into `purge/`, since deleting a large file takes a while.
    pub fn condemn_attachment(&self, hash: Hash) -> io::Result<()> {
        let stored = [false, true].map(|is_executable| self.attachment(Content { hash, is_executable }));
        stored.iter().try_for_each(|path| self.discard(path))
    }
}
