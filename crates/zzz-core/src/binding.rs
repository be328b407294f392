//! What a project's owner has said that its name stands for, and which such word may follow which.

use std::cmp::Ordering;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use zzz_sexp::Sexp;

use crate::guid::{Guid, Owner, Reference};
use crate::language::form::{Form, integer, parsed, parsed_by, word};
use crate::language::{Problem, Problems, read_forms};
use crate::object::Hash;

/// So that it fits a packet of the DHT, with room for the way to the next.
pub const MAX_RECORD_BYTES: usize = 700;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Bound once.
    Constant,
    Number(u64),
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant => f.write_str("constant"),
            Self::Number(number) => write!(f, "version {number}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub guid: Guid,
    pub version: Version,
    pub definition: Hash,
    /// A server that has its objects.
    pub url: Option<String>,
}

/// A binding with a signature, which may or may not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub binding: Binding,
    pub signature: [u8; 64],
}

impl Binding {
    /// What is signed.
    pub fn statement(&self) -> String {
        Sexp::list(self.items()).to_string()
    }

    fn items(&self) -> Vec<Sexp> {
        let version = match self.version {
            Version::Constant => Sexp::word("constant"),
            Version::Number(number) => Sexp::word(number),
        };
        let mut items = vec![Sexp::word("binding"), Sexp::string(self.guid.to_string()), version];
        items.push(Sexp::string(self.definition.to_string()));
        items.extend(self.url.iter().flat_map(|url| [Sexp::word(":url"), Sexp::string(url)]));
        items
    }

    /// Whether a home that has `seen` one may take this in its place.
    pub fn may_follow(&self, seen: &Self) -> Result<(), String> {
        let Self { guid, version, definition, .. } = self;
        let is_same = *definition == seen.definition && *version == seen.version;
        Err(match (seen.version, *version) {
            _ if is_same => return Ok(()),
            (Version::Constant, _) => {
                format!("{guid} is a constant, bound to {}, and cannot be rebound", seen.definition)
            }
            (Version::Number(_), Version::Constant) => format!("{guid} is versioned, and cannot become a constant"),
            (Version::Number(was), Version::Number(is)) => match is.cmp(&was) {
                Ordering::Greater => return Ok(()),
                Ordering::Equal => format!("version {is} of {guid} is bound to {} already", seen.definition),
                Ordering::Less => {
                    format!("version {is} of {guid} is older than version {was}, which has been seen")
                }
            },
        })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signature = [Sexp::word(":signature"), Sexp::string(BASE64.encode(self.signature))];
        Sexp::list(self.binding.items().into_iter().chain(signature)).fmt(f)
    }
}

impl Record {
    pub fn parse(source: &[u8]) -> Result<Self, String> {
        let mut problems = Problems::default();
        let record = match &read_forms(source, &mut problems)[..] {
            [form] => problems.note(Self::read(form)),
            _ => None,
        };
        let why = problems.iter().next().map_or("expected one (binding …)".into(), ToString::to_string);
        problems.or(record).ok().flatten().ok_or_else(|| format!("it is not the record of a name: {why}"))
    }

    pub fn read(sexp: &Sexp) -> Result<Self, Problem> {
        let expected = || Problem::at(sexp, "expected (binding NAME VERSION HASH :signature SIGNATURE)");
        let form =
            Form::of(sexp, "", &mut Problems::default()).filter(|it| it.name == "binding").ok_or_else(expected)?;
        let [name, version, definition] = form.arguments[..] else { return Err(expected()) };
        let option = |wanted| form.options.iter().find(|given| given.name == wanted).map(|given| given.value);
        let Reference { owner: Owner::Key(owner), project, base: None, pin: None } = parsed(name)? else {
            return Err(expected());
        };
        let version = match word(version)? {
            "constant" => Version::Constant,
            _ => Version::Number(integer(version, 1..=i64::MAX as u64)?),
        };
        let url = option("url").map(word).transpose()?.map(String::from);
        let binding = Binding { guid: Guid { owner, project }, version, definition: parsed(definition)?, url };
        Ok(Self { binding, signature: signature(option("signature").ok_or_else(expected)?)? })
    }
}

fn signature(sexp: &Sexp) -> Result<[u8; 64], Problem> {
    parsed_by(sexp, |text| {
        BASE64.decode(text).ok().and_then(|it| it.try_into().ok()).ok_or("expected a signature".into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guid::PublicKey;

    #[test]
    fn a_constant_is_bound_once_and_versions_only_rise() {
        let binding = |(version, byte)| Binding {
            guid: Guid { owner: PublicKey([1; 32]), project: "p".parse().unwrap() },
            version: if version == 0 { Version::Constant } else { Version::Number(version) },
            definition: Hash([byte; 32]),
            url: None,
        };
        for (seen, new, refusal) in [
            ((0, 1), (0, 1), ""),
            ((0, 1), (0, 2), "cannot be rebound"),
            ((0, 1), (9, 1), "cannot be rebound"),
            ((2, 1), (0, 1), "cannot become a constant"),
            ((2, 1), (1, 1), "older than version 2"),
            ((2, 1), (2, 1), ""),
            ((2, 1), (2, 2), "already"),
            ((2, 1), (5, 2), ""),
        ] {
            let verdict = binding(new).may_follow(&binding(seen)).err().unwrap_or_default();
            assert!(
                verdict.contains(refusal) && verdict.is_empty() == refusal.is_empty(),
                "{seen:?} {new:?}: {verdict}"
            );
        }
    }
}
