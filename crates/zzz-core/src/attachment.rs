//! Files that travel with a job: their content is stored when it is added, under its hash.

use std::fmt;
use std::str::FromStr;

use zzz_sexp::Sexp;

use crate::bytes::Bytes;
use crate::object::Hash;

const EXECUTABLE: &str = ".x";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attachment {
    /// Its file's name, with no folder. Until it has been stored, its absolute path.
    pub name: Bytes,
    pub content: Option<Content>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Content {
    pub hash: Hash,
    pub is_executable: bool,
}

/// As the name of the file that it is stored in.
impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.hash, if self.is_executable { EXECUTABLE } else { "" })
    }
}

impl FromStr for Content {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let hash = name.strip_suffix(EXECUTABLE).unwrap_or(name).parse()?;
        Ok(Self { hash, is_executable: name.ends_with(EXECUTABLE) })
    }
}

impl Attachment {
    pub fn to_sexp(&self) -> Sexp {
        let mut items = vec![Sexp::word("file"), Sexp::string(&self.name)];
        if let Some(Content { hash, is_executable }) = self.content {
            items.extend([Sexp::word(":hash"), Sexp::string(hash.to_string())]);
            items.extend([":executable", "#t"].map(Sexp::word).into_iter().filter(|_| is_executable));
        }
        Sexp::list(items)
    }
}

/// Stores a file, or makes sure of one that is given by its hash.
pub type Attach<'a> = dyn FnMut(&Attachment) -> Result<Content, String> + 'a;
