//! The names of projects. Each is rooted in its owner's key, so it needs no registry and no DNS.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::object::Hash;

const SCHEME: &str = "zzz://";
/// What a static server or a folder keeps its records and objects under.
pub const ROOT: &str = "zzz";
const KEY_LETTERS: usize = 52;
const MAX_LABEL_BYTES: usize = 48;

/// An Ed25519 public key. It is spelt in z-base-32, as pkarr has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(pub [u8; 32]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&base32::encode(base32::Alphabet::Z, &self.0))
    }
}

impl FromStr for PublicKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelt = text.trim().to_ascii_lowercase();
        let key = base32::decode(base32::Alphabet::Z, &spelt).and_then(|bytes| bytes.try_into().ok()).map(Self);
        key.filter(|key| key.to_string() == spelt).ok_or_else(|| {
            format!(
                "{text:.80?} is not a key, which is the {KEY_LETTERS} letters and digits that `zzz name key` prints"
            )
        })
    }
}

crate::serialised_as_text!(PublicKey);

/// A project's name or a nickname. It is safe in a path and in a URL, and too short to be taken for a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Label(String);

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        match is_plain && text.len() <= MAX_LABEL_BYTES && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            true => Ok(Self(text.to_ascii_lowercase())),
            false => Err(format!(
                "{text:.80?} is not a name: up to {MAX_LABEL_BYTES} letters, digits, and - _ . after the first"
            )),
        }
    }
}

impl Label {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid {
    pub owner: PublicKey,
    pub project: Label,
}

impl Guid {
    /// Of its record, under a server's or a folder's base.
    pub fn path(&self) -> String {
        format!("/{ROOT}/{}/{}", self.owner, self.project)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.owner, self.project)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Key(PublicKey),
    Nickname(Label),
}

impl FromStr for Owner {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            short if short.len() <= MAX_LABEL_BYTES => short.parse().map(Self::Nickname),
            long => long.parse().map(Self::Key),
        }
    }
}

/// A name as it is written: `zzz://OWNER/PROJECT` or `BASE/zzz/KEY/PROJECT`, and perhaps `#HASH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub owner: Owner,
    pub project: Label,
    /// The server or the folder that it names.
    pub base: Option<String>,
    /// This very definition, whatever the name is bound to.
    pub pin: Option<Hash>,
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (place, pin) = text.trim().split_once('#').map_or((text.trim(), None), |(it, pin)| (it, Some(pin)));
        let parts = place.trim_end_matches('/').rsplit_once('/').and_then(|(rest, project)| {
            let (before, owner) = rest.split_at(rest.rfind('/')? + 1);
            match before.eq_ignore_ascii_case(SCHEME) {
                true => Some((None, owner, project)),
                false => Some((Some(before.strip_suffix(&format!("/{ROOT}/"))?), owner, project)),
            }
        });
        let (base, owner, project) = parts.ok_or_else(|| {
            format!("{text:.200?} is not a name, such as zzz://KEY/PROJECT, or zzz://self/PROJECT for one's own")
        })?;
        Ok(Self {
            owner: owner.parse()?,
            project: project.parse()?,
            base: base.filter(|base| !base.is_empty()).map(String::from),
            pin: pin.map(str::parse).transpose().map_err(|why| format!("after the #, {why}"))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guid_converts_to_and_from_urls_and_paths() {
        let guid = Guid { owner: PublicKey([7; 32]), project: "tools".parse().unwrap() };
        let (url, path) = (guid.to_string(), guid.path());
        let served = format!("https://example.org/a/zzz{path}");
        for (text, base) in [
            (url.to_uppercase(), None),
            (format!(" {url}/\r\n"), None),
            (path, None),
            (served, Some("https://example.org/a/zzz")),
        ] {
            let (owner, project) = (Owner::Key(guid.owner), guid.project.clone());
            assert_eq!(text.parse(), Ok(Reference { owner, project, base: base.map(String::from), pin: None }));
        }
        for bad in
            ["tools", "zzz://tools", "zzz://a/..", "zzz://a/b/c", "zzz://a/b#1", &url.replace("/tools", "y/tools")]
        {
            assert!(bad.parse::<Reference>().is_err(), "{bad}");
        }
    }
}
