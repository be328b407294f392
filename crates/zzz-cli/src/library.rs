//! What a `use` stands for. A client fetches that into the home, where the daemon then finds it.

use anyhow::{Context, Result};
use zzz_core::config::Names;
use zzz_core::guid::Reference;
use zzz_sexp::Sexp;
use zzz_ship::depot::explained;
use zzz_ship::names::{Resolution, Resolver};
use zzz_store::home::Home;

use crate::terminal::remark;
use crate::{caller, connect};

pub fn places_in_settings() -> Result<Names> {
    Ok(caller::settings()?.names)
}

pub fn resolver(home: &Home, places: Names) -> Resolver<'_> {
    Resolver { home, places, heeds_overrides: true, agent: &|| zzz_routines::web::agent(true, 1) }
}

pub fn describe(Resolution { guid, definition, version, from, .. }: &Resolution) -> String {
    let version = version.map(|version| format!("{version}, ")).unwrap_or_default();
    format!("{guid} is {version}{:.16}, by {from}", definition.to_string())
}

pub fn fetch(name: &str) -> Result<Sexp, String> {
    fetch_with(name, true)
}

/// For what is to be published, in which no override of this home's belongs.
pub fn fetch_as_bound(name: &str) -> Result<Sexp, String> {
    fetch_with(name, false)
}

fn fetch_with(name: &str, heeds_overrides: bool) -> Result<Sexp, String> {
    // A file does not choose which servers are asked.
    let reference = Reference { base: None, ..name.parse()? };
    let fetch = || {
        let home = connect::home()?;
        let resolver = Resolver { heeds_overrides, ..resolver(&home, places_in_settings()?) };
        let mut found = resolver.resolve(&reference).map_err(|error| explained(error, &home))?;
        found.remarks.iter().for_each(remark);
        found.lack.take().map_or(Ok(()), Err)?;
        remark(describe(&found));
        home.names().definition(found.definition)?.context("it has been deleted meanwhile")
    };
    fetch().map_err(|error| format!("{error:#}"))
}

/// By what has been fetched.
pub fn look_up(name: &str) -> Result<Sexp, String> {
    connect::home().map_err(|error| error.to_string())?.names().look_up(name)
}
