//! The secret that every request must show.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::rand::{GetRandomFlags, getrandom};

const MIN_CHARS: usize = 16;
const MAX_CHARS: usize = 255;

pub struct Token(String);

impl Token {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom(&mut bytes, GetRandomFlags::empty())?;
        Ok(Self(format!("{:032x}", u128::from_ne_bytes(bytes))))
    }

    /// The one in this file, which is made if there is none.
    pub fn kept_in(path: &Path) -> Result<Self> {
        let read_or_make = || match File::options().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Self::parse(&fs::read_to_string(path)?),
            file => {
                let (mut file, token) = (file?, Self::random()?);
                writeln!(file, "{}", token.0)?;
                Ok(file.sync_all().map(|()| token)?)
            }
        };
        read_or_make().with_context(|| format!("cannot use {} for the token", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            (MIN_CHARS..=MAX_CHARS).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "it must hold one word of {MIN_CHARS} to {MAX_CHARS} ASCII characters; remove it to have one made"
        );
        Ok(Self(token.into()))
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    /// Browsers send a cookie to every port of a host. So it is not the token, and opens only the pages.
    pub(crate) fn cookie(&self) -> String {
        blake3::Hash::from(blake3::derive_key("zzz web cookie", self.0.as_bytes())).to_string()
    }
}

/// In a time that says nothing of how alike they are.
pub fn is_same(secret: &str, guess: &str) -> bool {
    blake3::hash(secret.as_bytes()) == blake3::hash(guess.as_bytes())
}
