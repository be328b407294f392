//! `zzz name`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use zzz_core::binding::Version;
use zzz_core::config::{Dht, Directory, Names};
use zzz_core::guid::{Guid, Label, Owner, Reference};
use zzz_core::language;
use zzz_core::object::Hash;
use zzz_ship::depot::Depot;
use zzz_ship::key::Key;
use zzz_ship::names::{self, Publication};
use zzz_store::home::Home;
use zzz_store::names::Shelf;

use super::in_home;
use super::trust::{Keyring, set_nickname, set_trusted};
use crate::job_file::JobFile;
use crate::table::{self, Column};
use crate::terminal::{Out, remark};
use crate::{Usage, library};

const COLUMNS: [Column; 3] = [Column::text("NAME"), Column::text("IS"), Column::elastic("HASH")];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Bind one of this home's names to the job in a file, and print the name
    Publish(Publish),

    /// Find what a name stands for now, fetch that, and print the name pinned to its hash
    Resolve(Resolve),

    /// Have the jobs that a key signs queued when their bundle is opened; with no key, list the keys
    Trust {
        /// A key, or its nickname
        key: Option<Owner>,

        /// Give it this nickname too
        #[arg(long = "as", value_name = "NICKNAME", requires = "key")]
        nickname: Option<Label>,

        /// Trust it no longer
        #[arg(long, requires = "key", conflicts_with = "nickname")]
        remove: bool,

        /// One JSON object for each key
        #[arg(long, conflicts_with_all = ["key", "nickname", "remove"])]
        json: bool,
    },

    /// Give a key a nickname, to be written as zzz://NICKNAME/PROJECT; that does not trust it
    Nick {
        nickname: Label,

        #[arg(required_unless_present = "remove")]
        key: Option<Owner>,

        /// Take the nickname away
        #[arg(long, conflicts_with = "key")]
        remove: bool,
    },

    /// Print this home's public key, making one if there is none
    Key,

    /// Have a name stand for the job in a file, in this home only
    Override {
        name: Reference,

        #[arg(required_unless_present = "remove")]
        file: Option<PathBuf>,

        /// Go back to what its owner has bound it to
        #[arg(long, conflicts_with = "file")]
        remove: bool,
    },

    /// List the names that this home has published, seen or overridden
    #[command(alias = "list")]
    Ls {
        /// One JSON object for each
        #[arg(long)]
        json: bool,
    },

    /// Print a name as a zzz:// URL with its key, however it was written
    Url {
        /// zzz://KEY/PROJECT, zzz://NICKNAME/PROJECT, or a path or a URL that ends in /zzz/KEY/PROJECT
        name: Reference,

        /// Print the HTTP path of its record instead
        #[arg(long)]
        path: bool,
    },

    /// Repeat the names that this home has published in the DHT, which forgets them within hours
    Announce(DhtFlag),
}

#[derive(clap::Args)]
pub struct DhtFlag {
    /// Use the public Mainline DHT or, with --dht=HOST:PORT,…, the one that these nodes are in
    #[arg(long, value_name = "NODES", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    dht: Option<Vec<String>>,
}

#[derive(clap::Args)]
pub struct Publish {
    project: Label,

    /// It has one job; or only `define`s, of which the last is published. - is stdin
    file: PathBuf,

    /// It can never be bound to anything else
    #[arg(long)]
    constant: bool,

    /// Its number, which must be higher than the last [default: the next]
    #[arg(long, value_name = "N", conflicts_with = "constant", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    version: Option<u64>,

    /// Write it into this folder, which any web server can serve; may be repeated [default: those in the settings]
    #[arg(long, value_name = "FOLDER")]
    to: Vec<Directory>,

    /// Where such a folder is served, for those who find the name in the DHT
    #[arg(long)]
    url: Option<Directory>,

    #[command(flatten)]
    dht: DhtFlag,

    /// Print {"name", "path", "version", "constant", "hash"}
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Resolve {
    /// zzz://KEY/PROJECT or zzz://NICKNAME/PROJECT; or the URL or the path of its record, which is then asked too
    name: Reference,

    /// Ask this server or folder; may be repeated [default: those in the settings]
    #[arg(long, value_name = "URL|FOLDER")]
    from: Vec<Directory>,

    #[command(flatten)]
    dht: DhtFlag,

    /// Print its definition instead
    #[arg(long, conflicts_with = "json")]
    source: bool,

    /// Print {"name", "path", "version", "constant", "hash", "origin", "fetched"}
    #[arg(long)]
    json: bool,
}

impl DhtFlag {
    /// Any that are given take the place of all those in the settings.
    fn places(self, directories: Vec<Directory>) -> Result<Names> {
        let dht = self.dht.map(|nodes| if nodes.is_empty() { Dht::Public } else { Dht::Private(nodes) });
        if directories.is_empty() && dht.is_none() {
            library::places_in_settings()
        } else {
            Ok(Names { directories, dht })
        }
    }
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        in_home(|home| {
            let (names, mut out) = (home.names(), Out::new());
            match self {
                Self::Publish(args) => args.run(home, &mut out)?,
                Self::Resolve(args) => args.run(home, &mut out)?,
                Self::Trust { key: None, json, .. } => Keyring::of(home)?.list(&mut out, json)?,
                Self::Trust { key: Some(key), nickname, remove, .. } => {
                    if let Some(nickname) = nickname {
                        set_nickname(home, &nickname, Some(&key))?;
                    }
                    set_trusted(home, &key, !remove)?;
                }
                Self::Nick { nickname, key, .. } => set_nickname(home, &nickname, key.as_ref())?,
                Self::Key => out.line(Key::of(home)?.public())?,
                Self::Override { name, file, .. } => {
                    let (guid, hash) =
                        (names.guid(&name)?, file.map(|file| prepare(&mut Depot::open(home)?, &file)).transpose()?);
                    names.set(Shelf::Overrides, &guid, hash.map(|hash| hash.to_string()))?;
                }
                Self::Ls { json } => list(home, &mut out, json)?,
                Self::Url { name, path: true } => out.line(names.guid(&name)?.path())?,
                Self::Url { name, path: false } => out.line(names.guid(&name)?)?,
                Self::Announce(flag) => {
                    let network = flag.places(Vec::new())?.dht;
                    let network = network.context("no DHT is turned on; give --dht, or see :dht in the settings")?;
                    for record in names::announce(home, &Key::of(home)?, None, &network)? {
                        out.line(&record.binding.guid)?;
                    }
                }
            }
            out.finish()
        })
    }
}

impl Publish {
    fn run(self, home: &Home, out: &mut Out) -> Result<()> {
        let url = match self.url {
            Some(Directory::Folder(_)) => bail!(Usage("--url starts with http:// or https://".into())),
            url => url.map(|server| server.to_string()),
        };
        if self.to.iter().any(|to| matches!(to, Directory::Server(_))) {
            bail!(Usage("--to is a folder, which a web server can then serve; zzz uploads nothing".into()));
        }
        let Names { directories, dht } = self.dht.places(self.to)?;
        let folders: Vec<_> = directories
            .iter()
            .filter_map(|it| if let Directory::Folder(path) = it { Some(&**path) } else { None })
            .collect();
        let (key, mut depot) = (Key::of(home)?, Depot::open(home)?);
        let definition = prepare(&mut depot, &self.file)?;
        let version = self.version.map(Version::Number).or(self.constant.then_some(Version::Constant));
        let publication = Publication { project: &self.project, definition, version, url, folders: &folders };
        let binding = names::bind(home, &key, publication)?.binding;
        folders.iter().try_for_each(|folder| names::write_to(&mut depot, &binding.guid, folder))?;
        if let Some(network) = &dht {
            names::announce(home, &key, Some(&binding.guid), network)?;
        }
        let lack = match (&dht, &binding.url) {
            (None, _) if folders.is_empty() => {
                "; it is only in this home, until --to, --dht or a bundle takes it further"
            }
            (Some(_), None) => "; the DHT has only its record, and no --url says where the rest is",
            _ => "",
        };
        remark(format_args!("{} is {}, {:.16}{lack}", binding.guid.project, binding.version, definition.to_string()));
        Ok(if self.json {
            out.json(&fields(&binding.guid, Some(binding.version), definition))
        } else {
            out.line(&binding.guid)
        }?)
    }
}

impl Resolve {
    fn run(self, home: &Home, out: &mut Out) -> Result<()> {
        let resolver = library::resolver(home, self.dht.places(self.from)?);
        let mut found = resolver.resolve(&self.name)?;
        found.remarks.iter().for_each(remark);
        // A record is an answer, even where its definition is out of reach.
        let is_fetched = match found.lack.take() {
            Some(why) if self.source => return Err(why),
            lack => lack.inspect(|why| remark(format_args!("{why:#}"))).is_none(),
        };
        if self.json {
            let mut fields = fields(&found.guid, found.version, found.definition);
            (fields["origin"], fields["fetched"]) = (found.from.into(), is_fetched.into());
            return Ok(out.json(&fields)?);
        }
        remark(library::describe(&found));
        Ok(match home.names().definition(found.definition)?.filter(|_| self.source) {
            Some(form) => out.line(format_args!("{form:#}")),
            None => out.line(format_args!("{}#{}", found.guid, found.definition)),
        }?)
    }
}

/// Gives the hash under which this home now has what the file defines.
fn prepare(depot: &mut Depot, path: &Path) -> Result<Hash> {
    let (file, home) = (JobFile::read(path)?, depot.home().clone());
    let mut attach = |it: &_| names::store_file(&home, it).map_err(|why| format!("cannot attach {}: {why}", it.name));
    match language::publishable(&file.source, &file.folder, &mut attach, &mut library::fetch_as_bound) {
        Ok(form) => names::prepare(depot, &form),
        Err(problems) => {
            file.report(&problems);
            bail!("nothing was bound")
        }
    }
}

fn list(home: &Home, out: &mut Out, json: bool) -> Result<()> {
    let (names, mut all) = (home.names(), Vec::new());
    for guid in names.all(Shelf::Bindings)? {
        all.extend(names.record(&guid)?.map(|it| (guid, Some(it.binding.version), it.binding.definition)));
    }
    for guid in names.all(Shelf::Overrides)? {
        all.extend(names.override_of(&guid)?.map(|hash| (guid, None, hash)));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let row = |(guid, version, hash): &(Guid, Option<Version>, Hash)| {
        [guid.to_string(), version.map_or("overridden".into(), |version| version.to_string()), hash.to_string()]
    };
    Ok(match json {
        true => out.json_lines(all.iter().map(|(guid, version, hash)| fields(guid, *version, *hash))),
        false => table::print(out, &COLUMNS, all.iter().map(row)),
    }?)
}

/// An override or a pin has no version, and is no constant.
pub fn fields(guid: &Guid, version: Option<Version>, hash: Hash) -> Value {
    let number = if let Some(Version::Number(number)) = version { Some(number) } else { None };
    json!({
        "name": guid.to_string(), "path": guid.path(), "version": number,
        "constant": version == Some(Version::Constant), "hash": hash.to_string(),
    })
}
