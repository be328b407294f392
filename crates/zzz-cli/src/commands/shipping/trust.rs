//! The keys that a home knows: their nicknames, and whether their jobs are queued.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::json;
use zzz_core::guid::{Label, Owner, PublicKey};
use zzz_core::words::joined;
use zzz_store::home::Home;
use zzz_store::names::OWN;

use crate::table::{self, Column};
use crate::terminal::Out;

const COLUMNS: [Column; 3] = [Column::text("KEY"), Column::text("TRUST"), Column::elastic("NICKNAMES")];

pub struct Keyring {
    nicknames: Vec<(Label, PublicKey)>,
    trusted: Vec<PublicKey>,
}

impl Keyring {
    pub fn of(home: &Home) -> Result<Self> {
        Ok(Self { nicknames: home.names().nicknames()?, trusted: home.names().trusted()? })
    }

    pub fn trusts(&self, key: PublicKey) -> bool {
        self.trusted.contains(&key) || self.nicknames_of(key).contains(&OWN)
    }

    fn nicknames_of(&self, key: PublicKey) -> Vec<&str> {
        self.nicknames.iter().filter(|(_, known)| *known == key).map(|(nickname, _)| nickname.as_str()).collect()
    }

    pub fn describe(&self, key: PublicKey) -> String {
        let trust = if self.trusts(key) { "trusted" } else { "not trusted" };
        format!("{key} ({})", joined(self.nicknames_of(key).into_iter().chain([trust]), ", "))
    }

    pub fn list(&self, out: &mut Out, json: bool) -> Result<()> {
        let keys: BTreeSet<_> =
            self.nicknames.iter().map(|&(_, key)| key).chain(self.trusted.iter().copied()).collect();
        let fields = |&key: &_| json!({ "key": key, "trusted": self.trusts(key), "nicknames": self.nicknames_of(key) });
        let row = |&key: &PublicKey| {
            [key.into(), if self.trusts(key) { "trusted" } else { "" }.into(), joined(self.nicknames_of(key), ", ")]
        };
        Ok(match json {
            true => out.json_lines(keys.iter().map(fields)),
            false => table::print(out, &COLUMNS, keys.iter().map(row)),
        }?)
    }
}

/// A nickname that is in use is not given to another key unasked, since files may `use` it.
pub fn set_nickname(home: &Home, nickname: &Label, owner: Option<&Owner>) -> Result<()> {
    ensure!(nickname.as_str() != OWN, "the nickname {OWN} is always this home's own key");
    home.prepare()?;
    let names = home.names();
    let (_lock, key) = (names.lock()?, owner.map(|owner| names.key_of(owner)).transpose()?);
    if let Some(key) = key {
        let is_free = names.nickname(nickname)?.is_none_or(|known| known == key);
        ensure!(is_free, "{nickname} is the nickname of another key; `zzz name nick {nickname} --remove` frees it");
    }
    Ok(names.set_nickname(nickname, key)?)
}

pub fn set_trusted(home: &Home, owner: &Owner, is_trusted: bool) -> Result<()> {
    home.prepare()?;
    let (names, _lock) = (home.names(), home.names().lock()?);
    Ok(names.set_trusted(names.key_of(owner)?, is_trusted)?)
}
