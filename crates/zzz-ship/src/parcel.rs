//! A parcel: all of a job that travels, or of a published definition. Its body has a letter for each part that it refers to.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use zzz_core::attachment::Content;
use zzz_core::object::Hash;
use zzz_sexp::Sexp;

use crate::depot::Depot;
use crate::object::{Kind, Object, Sink, Source};
use crate::{code, folder};

const LETTERS: [u8; 4] = *b"dape";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parcel {
    pub definition: Hash,
    /// A folder, in which each is named for its content.
    pub attachments: Option<Hash>,
    /// The job's directory: the records, logs and results of its steps, and its checkpoints.
    pub progress: Option<Hash>,
    /// A text, as the file `environment` has it.
    pub environment: Option<Hash>,
}

impl Parcel {
    /// `file` says where each of its attachments is.
    pub fn of(form: &Sexp, depot: &mut Depot, file: impl Fn(Content) -> PathBuf) -> Result<Self> {
        let (contents, mut entries): (BTreeSet<_>, Vec<_>) = (zzz_core::language::contents(form), Vec::new());
        for content in contents {
            let hash = depot
                .pack_unchanging(&file(content))
                .with_context(|| format!("cannot read the attachment {content}"))?;
            entries.push(folder::Entry { name: content.to_string().into(), mode: 0, hash });
        }
        let attachments = (!entries.is_empty()).then(|| depot.keep(&folder::to_object(&entries)?)).transpose()?;
        Ok(Self { definition: code::pack(form, depot)?, attachments, progress: None, environment: None })
    }

    pub fn to_object(self) -> Result<Object> {
        let parts = [Some(self.definition), self.attachments, self.progress, self.environment];
        let (letters, hashes): (Vec<_>, Vec<_>) =
            LETTERS.into_iter().zip(parts).filter_map(|(letter, part)| Some((letter, part?))).unzip();
        Object::new(Kind::Parcel, &hashes, &letters)
    }

    pub fn read(source: &mut dyn Source, hash: Hash) -> Result<Self> {
        let object = source.need(hash, &[Kind::Parcel])?;
        let hashes = object.references();
        let [definition, attachments, progress, environment] =
            LETTERS.map(|letter| hashes.get(object.body().iter().position(|&it| it == letter)?).copied());
        let parcel = definition.map(|definition| Self { definition, attachments, progress, environment });
        parcel.filter(|parcel| parcel.to_object().is_ok_and(|again| again == object)).ok_or_else(|| object.malformed())
    }

    /// What each is said to be, and the root of its chunks.
    pub fn files(&self, source: &mut dyn Source) -> Result<Vec<(Content, Hash)>> {
        let entries = self.attachments.map_or(Ok(Vec::new()), |hash| folder::entries(source, hash))?;
        let named = |entry: folder::Entry| {
            let name = entry.name.to_string_lossy();
            let content = name.parse().ok().filter(|content: &Content| content.to_string() == name);
            Ok((
                content.with_context(|| format!("the attachment {} is not named for its hash", crate::tamed(&name)))?,
                entry.hash,
            ))
        };
        entries.into_iter().map(named).collect()
    }
}
