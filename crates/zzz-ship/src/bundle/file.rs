//! Writing volumes, and reading them. None is believed until all of it has been checked.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::object::Hash;
use zzz_store::durable;
use zzz_store::foreign::open_plain;

use super::{MAX_VOLUMES, Manifest};
use crate::frame;
use crate::key::{Key, Purpose};
use crate::object::{Object, Source};
use crate::walk::Item;

const WHAT: &str = "bundle";
/// At most what a frame adds to an object, and what a volume has besides its manifest and its objects.
pub(super) const FRAME_BYTES: u64 = 56;
pub(super) const TRIMMINGS_BYTES: u64 = 128;

#[derive(Serialize, Deserialize)]
enum Piece {
    Manifest(Box<Manifest>),
    Object(Hash, #[serde(with = "serde_bytes")] Vec<u8>),
    Seal(#[serde(with = "serde_bytes")] [u8; 64]),
}

/// Whole and synced, beside the files that they are to be. They are deleted if this is dropped.
pub struct Drafts(Vec<(PathBuf, PathBuf)>);

impl Drafts {
    pub fn publish(self) -> Result<Vec<PathBuf>> {
        let rename = |(draft, file): &(PathBuf, PathBuf)| {
            durable::rename(draft, file)
                .map(|()| file.clone())
                .with_context(|| format!("cannot write {}", file.display()))
        };
        self.0.iter().map(rename).collect()
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        self.0.iter().for_each(|(draft, _)| _ = fs::remove_file(draft));
    }
}

/// Of several, each has its number after `file`. Only their owner can read them, as with the home that they come from.
pub fn write(source: &mut dyn Source, key: &Key, volumes: &[(Manifest, &[Item])], file: &Path) -> Result<Drafts> {
    let mut drafts = Drafts(Vec::new());
    for (manifest, items) in volumes {
        let mut file = std::path::absolute(file)?;
        if volumes.len() > 1 {
            file.add_extension(manifest.volume.to_string());
        }
        // Not hidden and not random, so that what a crash leaves of it is seen, and is replaced the next time.
        let draft = file.with_added_extension("zzz-draft");
        let _ = fs::remove_file(&draft);
        drafts.0.push((draft.clone(), file.clone()));
        let written = may_replace(&file, manifest).and_then(|()| write_one(source, key, manifest, items, &draft));
        written.with_context(|| format!("cannot write {}", Bytes::from(file)))?;
    }
    Ok(drafts)
}

/// A bundle may be all that there is of a job, so only one whose jobs are all in the new one is replaced.
fn may_replace(file: &Path, new: &Manifest) -> Result<()> {
    let is_again = |old: &super::JobEntry| new.jobs.iter().any(|new| new.offer.waybill == old.offer.waybill);
    let is_spare = |old: Volumes| old.all[0].manifest.jobs.iter().all(is_again);
    ensure!(
        file.symlink_metadata().is_err() || Volumes::read(&[file.into()]).is_ok_and(is_spare),
        "it is there already, and may be all that there is of some job"
    );
    Ok(())
}

fn write_one(source: &mut dyn Source, key: &Key, manifest: &Manifest, items: &[Item], path: &Path) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let (mut file, mut digest) = (BufWriter::with_capacity(256 << 10, file), blake3::Hasher::new());
    file.write_all(frame::greeting(WHAT).as_bytes())?;
    let objects = items.iter().map(|it| Ok(Piece::Object(it.hash, source.need_any(it.hash)?.into_bytes())));
    for piece in [Ok::<_, anyhow::Error>(Piece::Manifest(manifest.clone().into()))].into_iter().chain(objects) {
        let frame = frame::encode(&piece?)?;
        digest.update(&frame);
        file.write_all(&frame)?;
    }
    file.write_all(&frame::encode(&Piece::Seal(key.sign(Purpose::Bundle, digest.finalize().as_bytes())))?)?;
    Ok(file.into_inner()?.sync_all()?)
}

pub struct Volume {
    pub path: PathBuf,
    pub manifest: Manifest,
    pub objects: Vec<Hash>,
    pub bytes: u64,
    file: BufReader<File>,
}

/// Files whose hashes and signatures hold, as a source of objects.
pub struct Volumes {
    pub all: Vec<Volume>,
    /// Which volume each object is in, and where.
    places: HashMap<Hash, (usize, u64)>,
}

impl Volumes {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut volumes = Self { all: Vec::new(), places: HashMap::new() };
        for path in paths {
            let cut_short = |why| if frame::is_cut(&why) { anyhow!("it has been cut short") } else { why };
            let read = volumes.add(path).map_err(cut_short);
            read.with_context(|| format!("{} is refused", Bytes::from(path.clone())))?;
        }
        Ok(volumes)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let first = path.with_added_extension("1");
        ensure!(path.exists() || !first.exists(), "it is in volumes; give {} and the others", first.display());
        let (mut file, mut digest) = (BufReader::new(open_plain(path)?), blake3::Hasher::new());
        ensure!(frame::expect_greeting(&mut file, WHAT)?, "it is empty");
        let (mut manifest, mut objects, mut offset) = (None, Vec::new(), file.stream_position()?);
        loop {
            let frame = frame::read(&mut file)?.context("it has been cut short")?;
            match (frame::decode(&frame).with_context(|| format!("at byte {offset}"))?, manifest.take()) {
                (Piece::Manifest(first), None) => manifest = Some(first),
                (Piece::Object(hash, bytes), known @ Some(_)) => {
                    self.places.insert(Object::checked(hash, bytes)?.hash(), (self.all.len(), offset));
                    objects.push(hash);
                    manifest = known;
                }
                (Piece::Seal(signature), Some(manifest)) => {
                    check(&manifest, digest.finalize().as_bytes(), &signature)?;
                    let bytes = offset + frame.len() as u64;
                    ensure!(file.get_ref().metadata()?.len() == bytes, "something follows its signature");
                    self.all.push(Volume { path: path.into(), manifest: *manifest, objects, bytes, file });
                    return Ok(());
                }
                _ => bail!("at byte {offset}: its parts are out of order"),
            }
            digest.update(&frame);
            offset += frame.len() as u64;
        }
    }

    /// One manifest for each, in the order given.
    pub fn domains(&self) -> Vec<Manifest> {
        let is_first =
            |at: usize| !self.all[..at].iter().any(|other| other.manifest.name() == self.all[at].manifest.name());
        (0..self.all.len()).filter(|&at| is_first(at)).map(|at| self.all[at].manifest.clone()).collect()
    }
}

fn check(manifest: &Manifest, digest: &[u8], signature: &[u8; 64]) -> Result<()> {
    let Manifest { signer, volume, volumes, .. } = *manifest;
    ensure!(Purpose::Bundle.is_signed(digest, signer, signature), "the signature of {signer} on it does not hold");
    ensure!(
        (1..=volumes).contains(&volume) && volumes <= MAX_VOLUMES,
        "it says that it is volume {volume} of {volumes}"
    );
    match manifest.jobs.iter().find(|job| !job.is_signed()) {
        Some(job) => bail!("the signature of {} on job {} does not hold", job.signer, job.id),
        None => Ok(()),
    }
}

impl Source for Volumes {
    fn get(&mut self, hash: Hash) -> Result<Option<Object>> {
        let Some(&(volume, offset)) = self.places.get(&hash) else { return Ok(None) };
        let Volume { file, path, .. } = &mut self.all[volume];
        file.seek(SeekFrom::Start(offset))?;
        match frame::read(file)?.map(|frame| frame::decode(&frame)).transpose()? {
            Some(Piece::Object(_, bytes)) => Object::checked(hash, bytes).map(Some),
            _ => bail!("{} is being changed", path.display()),
        }
    }
}
