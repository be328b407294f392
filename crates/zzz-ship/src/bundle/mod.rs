//! Bundles: what a link would carry, in files, for a machine that cannot answer.
//!
//! A volume is the line `zzz bundle 1` and then frames: its manifest, its objects, and a seal, which is a signature of
//! the hash of all before it. Every volume of a domain lists all that the domain has, and which volumes each thing
//! needs. So any of them can be opened first, and says what is missing.

mod create;
mod file;
mod open;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zzz_core::guid::PublicKey;
use zzz_core::id::JobId;
use zzz_core::object::Hash;

use crate::key::{self, Key, Purpose};
use crate::protocol::Offer;
pub use create::{Created, Division, Order, create, extract};
pub use file::{Volume, Volumes, write};
pub use open::{Fate, Opener, Report, Thing};

pub const MAX_VOLUMES: u16 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub signer: PublicKey,
    /// Random, and the same in all the volumes.
    pub domain: String,
    /// From 1.
    pub volume: u16,
    pub volumes: u16,
    /// It leaves out what a model has stated.
    pub leans_on_model: bool,
    pub jobs: Vec<JobEntry>,
    pub names: Vec<NameEntry>,
    pub model: Option<ModelEntry>,
}

/// It has a signature of its own, so that it can be taken out of its bundle and still be its sender's word.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobEntry {
    /// Where it has come from.
    pub id: JobId,
    pub offer: Offer,
    pub signer: PublicKey,
    #[serde(with = "serde_bytes")]
    pub signature: [u8; 64],
    pub volumes: Vec<u16>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NameEntry {
    pub record: String,
    pub volumes: Vec<u16>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelEntry {
    pub root: Hash,
    pub name: String,
    pub about: Option<PublicKey>,
    /// It is the signer's own list of what it has.
    pub is_stated: bool,
}

impl Manifest {
    /// Of one empty volume.
    pub fn new(key: &Key) -> Result<Self> {
        let (signer, domain) = (key.public(), format!("{:032x}", u128::from_be_bytes(key::random()?)));
        Ok(Self {
            signer,
            domain,
            volume: 1,
            volumes: 1,
            leans_on_model: false,
            jobs: Vec::new(),
            names: Vec::new(),
            model: None,
        })
    }

    /// Of its domain. Nobody else can make a volume of that.
    fn name(&self) -> String {
        format!("{}/{}", self.signer, self.domain)
    }
}

impl JobEntry {
    pub fn signed(id: JobId, offer: Offer, key: &Key) -> Self {
        let unsigned = Self { id, offer, signer: key.public(), signature: [0; 64], volumes: Vec::new() };
        Self { signature: key.sign(Purpose::Job, unsigned.statement().as_bytes()), ..unsigned }
    }

    fn is_signed(&self) -> bool {
        Purpose::Job.is_signed(self.statement().as_bytes(), self.signer, &self.signature)
    }

    fn statement(&self) -> String {
        let Offer { waybill, parcel, from } = &self.offer;
        format!("{waybill} {parcel} {} {from}", self.id)
    }
}
