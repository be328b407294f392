//! Who the names of this machine's users stand for, out in the world.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::iter::repeat;

use anyhow::{Context, Result, anyhow, ensure};
use zzz_core::address;
use zzz_core::config::{Aliases, Mail};
use zzz_core::words::joined;

use super::Message;
use super::message::{is_utf16, pieces};

pub struct Names<'a> {
    settings: &'a Mail,
    aliases: HashMap<String, Vec<String>>,
    host: String,
    /// A relay can make nothing of a bare name, but a local mail system can.
    must_qualify: bool,
}

impl<'a> Names<'a> {
    pub fn new(settings: &'a Mail) -> Result<Self> {
        let aliases = match &settings.aliases {
            Aliases::Listed(aliases) => aliases.iter().map(|(name, targets)| (key(name), targets.clone())).collect(),
            Aliases::File(path) => {
                let text = fs::read(path).with_context(|| format!("cannot read the aliases in {}", path.display()))?;
                ensure!(!is_utf16(&text), "{} is in UTF-16; save it as UTF-8", path.display());
                read_aliases(&String::from_utf8_lossy(&text)).map_err(|why| anyhow!("{}:{why}", path.display()))?
            }
        };
        Ok(Self { aliases, ..Self::without_aliases(settings) })
    }

    pub fn without_aliases(settings: &'a Mail) -> Self {
        Self { settings, aliases: HashMap::new(), host: crate::host_name(), must_qualify: settings.relay.is_some() }
    }

    fn domain(&self) -> &str {
        self.settings.domain.as_deref().unwrap_or(&self.host)
    }

    /// The user that it names on this machine.
    fn local<'n>(&self, address: &'n str) -> Option<&'n str> {
        let is_here = |host: &str| {
            ["localhost", "localhost.localdomain", &self.host].iter().any(|it| it.eq_ignore_ascii_case(host))
        };
        address.rsplit_once('@').map_or(Some(address), |(user, host)| is_here(host).then_some(user))
    }

    fn qualified(&self, address: &str) -> String {
        match self.local(address).filter(|_| self.must_qualify) {
            Some(user) => format!("{user}@{}", self.domain()),
            None => address.into(),
        }
    }

    pub fn sender(&self, address: &str) -> String {
        let usual = self.settings.from.as_ref().and_then(|from| from.bare.as_deref());
        self.qualified(usual.filter(|_| self.local(address).is_some()).unwrap_or(address))
    }

    /// Each once, in order.
    pub fn recipients(&self, addresses: &[String]) -> Vec<String> {
        // With each, whether the catch-all has led to it.
        let mut next = Vec::from_iter(addresses.iter().rev().zip(repeat(false)));
        let (mut seen, mut all) = (HashSet::new(), Vec::new());
        while let Some((address, is_caught)) = next.pop() {
            let user = self.local(address).map(key);
            let alias = self.aliases.get_key_value(user.as_ref().unwrap_or(&key(address)));
            let catch_all = self
                .aliases
                .get("*")
                .or(self.settings.me.as_ref().map(|me| &me.bare))
                .filter(|_| user.is_some() && !is_caught);
            match (alias, catch_all) {
                // A name that leads back to itself stands for itself there.
                (Some((name, targets)), _) if seen.insert(name) => {
                    next.extend(targets.iter().rev().zip(repeat(is_caught)));
                }
                (Some((name, targets)), _) if !targets.iter().any(|it| key(it) == *name) => {}
                (None, Some(targets)) => next.extend(targets.iter().rev().zip(repeat(true))),
                _ => all.push(self.qualified(address)),
            }
        }
        let mut seen = HashSet::new();
        all.retain(|address| seen.insert(address.clone()));
        if all.is_empty() { addresses.iter().map(|it| self.qualified(it)).collect() } else { all }
    }

    pub fn rewrite(&self, message: &mut Message) {
        ["From", "Sender"].iter().for_each(|name| message.readdress(name, |it| vec![self.sender(it)]));
        let local = |address: &str| self.local(address).map(|_| self.recipients(&[address.into()])).unwrap_or_default();
        ["To", "Cc", "Reply-To"].iter().for_each(|name| message.readdress(name, local));
    }
}

/// A name is the same in any case, and in quotes.
fn key(name: &str) -> String {
    name.replace('"', "").to_lowercase()
}

/// As aliases(5). Files and programs are passed over, so no mail is thrown away or run. An error starts with its line's number.
fn read_aliases(text: &str) -> Result<HashMap<String, Vec<String>>, String> {
    let mut entries: Vec<(usize, String)> = Vec::new();
    for (number, line) in crate::lines(text) {
        match (pieces(line, "#").next().unwrap_or_default().trim_end_matches('#').trim_end(), entries.last_mut()) {
            ("", _) => {}
            (more, Some((_, entry))) if more.starts_with([' ', '\t']) => {
                *entry += &format!(",{more}");
            }
            (entry, _) => entries.push((number, entry.into())),
        }
    }
    let mut aliases = HashMap::new();
    for (number, entry) in entries {
        let (name, targets) = entry.split_at(pieces(&entry, ":").next().map_or(0, str::len));
        let pair = name.strip_suffix(':').zip(Some(targets).filter(|targets| !targets.trim().is_empty()));
        let (name, targets) = pair.ok_or_else(|| format!("{number}: expected NAME: ADDRESS, …"))?;
        let is_address = |target: &&str| !target.trim_start_matches([' ', '\t', '"']).starts_with(['/', '|', ':']);
        let targets = joined(pieces(targets, ",").filter(is_address), "");
        let targets = address::parse_list(targets.as_bytes()).map_err(|why| format!("{number}: {why}"))?;
        aliases.extend((!targets.is_empty()).then(|| (key(name.trim()), targets)));
    }
    Ok(aliases)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_lead_on_and_never_round() {
        let settings = Mail { domain: Some("d".into()), ..Mail::default() };
        let aliases =
            read_aliases("\u{feff}# c\rRoot: a@x, ops # c\r\nops:\tb@x,\r\n  root, ops\r\n\r\np: q\nq: p\n").unwrap();
        let names = Names { settings: &settings, aliases, host: "box".into(), must_qualify: true };
        let of = |address: &str| names.recipients(&[address.into()]).join(" ");
        assert_eq!(["ROOT@box", "www", "root@x", "p"].map(of), ["a@x b@x ops@d", "www@d", "root@x", "p@d"]);
        assert_eq!(read_aliases("a: b\nc").unwrap_err()[..11], *"2: expected");

        let aliases = read_aliases("*: root, ops\nroot: a@x, \"|run it\"\nnobody: /dev/null").unwrap();
        let names = Names { aliases, ..names };
        assert_eq!(names.recipients(&["nobody".into(), "www".into()]), ["a@x", "ops@d"]);

        let text =
            "all: a@x,\n :include:/list, b@x,\n\t\"|log a, b # c\", \"doe, j\"@x\n\"Help: Desk\": c@x\n\"q\": d@x";
        let names = Names { aliases: read_aliases(text).unwrap(), ..names };
        let all = ["all", "\"help: desk\"@box", "q"].map(String::from);
        assert_eq!(names.recipients(&all), ["a@x", "b@x", "\"doe, j\"@x", "c@x", "d@x"]);
    }
}
