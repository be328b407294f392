//! Taking in attachments, and letting go of those that nothing refers to any more.
//!
//! A file is stored before the commit that refers to it. In between, only a pin keeps it from being collected.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::MemfdFlags;
use zzz_core::attachment::{Attachment, Content};
use zzz_core::flow::layout::places_of;
use zzz_core::object::Hash;
use zzz_sexp::Sexp;
use zzz_store::attachments::hash_of;
use zzz_store::foreign::{Foreign, open_plain};
use zzz_store::home::Home;
use zzz_store::ledger::{self, Ledger, Snapshot};
use zzz_store::papers::{Edit, Owner, Shelf};
use zzz_supervisor::Address;

use crate::caretaker::Chore;
use crate::cluster::Courier;

#[derive(Clone)]
pub struct Vault {
    home: Home,
    caretaker: Address<Chore>,
    uses: Arc<Mutex<Uses>>,
    /// If the ledger is shared, and so has every attachment too.
    courier: Option<Courier>,
}

#[derive(Default)]
struct Uses {
    pins: HashMap<Hash, usize>,
    /// Those that may have lost their last use.
    loose: HashSet<Hash>,
}

impl Vault {
    pub fn new(home: Home, caretaker: Address<Chore>, courier: Option<Courier>) -> Self {
        Self { home, caretaker, courier, uses: Arc::default() }
    }

    pub fn pins(&self) -> Pins {
        Pins {
            vault: self.clone(),
            hashes: Vec::new(),
            known: HashMap::new(),
            sure: HashSet::new(),
            sent: HashMap::new(),
        }
    }

    pub fn loosen(&self, hashes: Vec<Hash>) {
        if !hashes.is_empty() {
            self.uses().loose.extend(hashes);
            // If its mailbox is full, it has a reason to look already.
            let _ = self.caretaker.try_send(Chore::Purge(None));
        }
    }

    pub fn loosen_all(&self) {
        self.loosen(self.home.attachments().into_iter().flatten().map(|content| content.hash).collect());
    }

    pub fn collect(&self, ledger: &mut dyn Ledger) -> anyhow::Result<()> {
        let loose = std::mem::take(&mut self.uses().loose);
        for hash in loose {
            // Held while the ledger is asked, so that a pin and its commit cannot both slip in between.
            let uses = self.uses();
            if !uses.pins.contains_key(&hash) && !ledger.read()?.is_attached(hash)? {
                self.home.condemn_attachment(hash)?;
                drop(uses);
                // It may have been sent for a request that came to nothing.
                let cut = || vec![Edit::Cut { path: hash.to_string(), from: 0 }];
                self.courier.iter().try_for_each(|courier| courier.trip().edit(Owner::Attachments, cut()))?;
            }
        }
        Ok(())
    }

    fn uses(&self) -> MutexGuard<'_, Uses> {
        self.uses.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The files of one request. It goes to the writer with the request, and is dropped after the commit.
pub struct Pins {
    vault: Vault,
    hashes: Vec<Hash>,
    /// So that a file which is named twice is read once.
    known: HashMap<Attachment, Content>,
    /// Those that have been adopted, and so need not be read again.
    sure: HashSet<Content>,
    /// To a shared ledger, with how many blocks each has.
    sent: HashMap<Hash, u64>,
}

impl Pins {
    /// `folder` is the one that the job was written in.
    pub fn attach(&mut self, file: &Attachment, folder: &Path) -> Result<Content, String> {
        self.take(file, folder, open_plain)
    }

    /// The same, but it reads nothing that is outside `folder`.
    pub fn attach_within(&mut self, file: &Attachment, folder: &Path) -> Result<Content, String> {
        self.take(file, folder, |path| {
            let is_inside = |place: &&Path| place.components().all(|part| matches!(part, Component::Normal(_)));
            let place = path.strip_prefix(folder).ok().filter(is_inside);
            Foreign::open(folder)?.file(place.ok_or_else(|| io::Error::other("it is outside the job's directory"))?)
        })
    }

    /// Takes over the files in a folder, each of which is named for its content.
    pub fn adopt_all(&mut self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let content = name.to_string_lossy().parse().map_err(io::Error::other)?;
            if !self.pin(content) {
                let adopted = self.vault.home.adopt_attachment(&path, content);
                adopted.map_err(|error| io::Error::new(error.kind(), format!("the attachment {content}: {error}")))?;
            }
            self.sure.insert(content);
            self.share(content)?;
        }
        Ok(())
    }

    /// Gives the definition that a `use` stands for.
    pub fn library(&self) -> impl FnMut(&str) -> Result<Sexp, String> + use<> {
        let names = self.vault.home.names();
        move |name| names.look_up(name)
    }

    /// For content that has come in a request.
    pub fn attach_bytes(&mut self, bytes: &[u8]) -> io::Result<Content> {
        let mut file = File::from(rustix::fs::memfd_create("attachment", MemfdFlags::CLOEXEC)?);
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(bytes).and_then(|()| self.store(&file))
    }

    fn take(
        &mut self,
        file: &Attachment,
        folder: &Path,
        open: impl Fn(&Path) -> io::Result<File>,
    ) -> Result<Content, String> {
        let taken = match (self.known.get(file), file.content) {
            (Some(&content), _) => return Ok(content),
            (None, Some(content)) => self.find(file, content, folder).and_then(|()| self.share(content)),
            (None, None) => open(file.name.as_path()).and_then(|opened| self.store(&opened)),
        };
        let content = taken.map_err(|error| format!("cannot attach {}: {error}", file.name))?;
        self.known.insert(file.clone(), content);
        Ok(content)
    }

    fn store(&mut self, file: &File) -> io::Result<Content> {
        let content =
            Content { hash: hash_of(file)?, is_executable: file.metadata()?.permissions().mode() & 0o111 != 0 };
        if !self.pin(content) {
            self.vault.home.store_attachment(file, content)?;
        }
        self.share(content)
    }

    fn share(&mut self, content: Content) -> io::Result<Content> {
        if let Some(courier) = self.vault.courier.as_ref().filter(|_| !self.sent.contains_key(&content.hash)) {
            let blocks = self.vault.home.send_attachment(&mut courier.trip(), content).map_err(io::Error::other)?;
            self.sent.insert(content.hash, blocks);
        }
        Ok(content)
    }

    /// A pin holds only in this home, so another node may have collected a file that had no use yet.
    pub fn are_shared(&self, ledger: &dyn Snapshot) -> ledger::Result<bool> {
        self.sent.iter().try_fold(true, |are_shared, (hash, &blocks)| {
            let stored = ledger.papers(Owner::Attachments, &hash.to_string())?;
            Ok(are_shared && stored.values().map(Vec::len).sum::<usize>() as u64 == blocks)
        })
    }

    /// In this home, or else where a job's directory or a published definition keeps it.
    fn find(&mut self, file: &Attachment, content: Content, folder: &Path) -> io::Result<()> {
        if self.sure.contains(&content) || self.pin(content) {
            return Ok(());
        }
        if let Some(courier) = &self.vault.courier
            && self.vault.home.fetch_attachment(&mut courier.trip(), content).map_err(io::Error::other)?
        {
            return Ok(());
        }
        let beside = places_of(file).into_iter().filter_map(|place| Foreign::open(folder).ok()?.file(&place).ok());
        let mut found = beside.chain(open_plain(&self.vault.home.names().file(content)));
        match found.find(|found| hash_of(found).is_ok_and(|hash| hash == content.hash)) {
            Some(found) => self.vault.home.store_attachment(&found, content),
            None => Err(io::Error::other("no plain file in files/ beside it has that hash")),
        }
    }

    /// Says whether it is stored already.
    fn pin(&mut self, content: Content) -> bool {
        *self.vault.uses().pins.entry(content.hash).or_default() += 1;
        self.hashes.push(content.hash);
        self.vault.home.has_attachment(content)
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        for hash in &self.hashes {
            let pins = &mut self.vault.uses().pins;
            if let Some(left @ 1..) = pins.remove(hash).map(|count| count - 1) {
                pins.insert(*hash, left);
            }
        }
        self.vault.loosen(std::mem::take(&mut self.hashes));
    }
}
