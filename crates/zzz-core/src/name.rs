//! Short texts that people choose: names, labels and keys.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub(crate) const MAX_NAME_BYTES: usize = 255;

/// A label or a key: one short line of text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Tag(String);

/// The name of a job or a queue: a tag that cannot be mistaken for ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Tag);

impl Name {
    pub(crate) fn built_in(name: &'static str) -> Self {
        Self(Tag(name.into()))
    }

    /// Whether `text` has the shape of an id, a range, or several with commas between.
    pub fn looks_like_ids(text: &str) -> bool {
        text.split(',')
            .flat_map(|range| range.splitn(2, '-'))
            .all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()))
    }
}

impl From<Name> for Tag {
    fn from(name: Name) -> Self {
        name.0
    }
}

impl TryFrom<String> for Tag {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() {
            Err("a name, label or key cannot be empty".into())
        } else if text.len() > MAX_NAME_BYTES {
            Err(format!("a name, label or key is at most {MAX_NAME_BYTES} bytes long"))
        } else if text.contains(char::is_control) {
            Err("a name, label or key cannot hold a line break or another control character".into())
        } else {
            Ok(Self(text))
        }
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let tag = Tag::try_from(text)?;
        if Self::looks_like_ids(&tag) {
            return Err(format!("the name {tag} would be taken for a job id; put a letter in it"));
        }
        Ok(Self(tag))
    }
}

macro_rules! reads_as_text {
    ($($type:ty),*) => {$(
        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $type {
            fn borrow(&self) -> &str {
                self
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self)
            }
        }
    )*};
}

reads_as_text!(Tag, Name);
