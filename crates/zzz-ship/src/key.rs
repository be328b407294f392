//! A home's Ed25519 key, and checking what others have signed with theirs.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use zzz_core::guid::PublicKey;
use zzz_core::object::Hash;
use zzz_store::home::Home;
use zzz_store::names::OWN;

/// A signature for one of these is no good for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    Binding,
    Job,
    Bundle,
}

impl Purpose {
    fn message(self, statement: &[u8]) -> Vec<u8> {
        let word = match self {
            Self::Binding => "binding",
            Self::Job => "job",
            Self::Bundle => "bundle",
        };
        [format!("zzz {word} 1\n").as_bytes(), statement].concat()
    }

    pub fn is_signed(self, statement: &[u8], by: PublicKey, signature: &[u8; 64]) -> bool {
        let verify = |key: VerifyingKey| key.verify_strict(&self.message(statement), &Signature::from_bytes(signature));
        VerifyingKey::from_bytes(&by.0).and_then(verify).is_ok()
    }
}

/// It has no `Debug`, so that nothing shows it.
pub struct Key(SigningKey);

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}

impl Key {
    pub fn from_secret(secret: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&secret))
    }

    /// It is made the first time that it is needed, and never replaced.
    pub fn of(home: &Home) -> Result<Self> {
        home.prepare()?;
        let (names, own) = (home.names(), OWN.parse().map_err(anyhow::Error::msg)?);
        let (_lock, path) = (names.lock()?, names.secret_key());
        if !path.exists() {
            let advice = "put it back, or delete nicknames/self beside it to start with a new one";
            ensure!(names.nickname(&own)?.is_none(), "this home's key {} has gone; {advice}", path.display());
            let key = Self::from_secret(random()?);
            names.write_with(&path, |mut file| {
                file.set_permissions(Permissions::from_mode(0o600))?;
                writeln!(file, "{} {}", Hash(key.0.to_bytes()), key.public())
            })?;
        }
        let (mut file, mut text) = (File::open(&path)?, String::new());
        let is_private = file.metadata()?.permissions().mode() & 0o077 == 0;
        ensure!(is_private, "others can read or write {}; give it mode 600", path.display());
        let fields = file.read_to_string(&mut text).ok().and_then(|_| text.split_once(' '));
        let key = fields.and_then(|(secret, public)| {
            Some(Self::from_secret(secret.parse::<Hash>().ok()?.0)).filter(|key| public.parse() == Ok(key.public()))
        });
        let key = key.with_context(|| format!("{} is damaged, and has been left as it is", path.display()))?;
        if names.nickname(&own)? != Some(key.public()) {
            names.set_nickname(&own, Some(key.public()))?;
        }
        Ok(key)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, purpose: Purpose, statement: &[u8]) -> [u8; 64] {
        self.0.sign(&purpose.message(statement)).to_bytes()
    }

    /// Signs one page of the key's names in the DHT. The first is the key itself.
    pub(crate) fn for_page(&self, page: usize) -> pkarr::Keypair {
        let derived = || {
            blake3::derive_key("zzz 1 page of names", &[&self.0.to_bytes()[..], &(page as u64).to_be_bytes()].concat())
        };
        pkarr::Keypair::from_secret_key(&if page == 0 { self.0.to_bytes() } else { derived() })
    }
}
