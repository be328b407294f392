//! `zzz bundle`.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use zzz_core::bytes::Bytes;
use zzz_core::guid::{Guid, Reference};
use zzz_core::id::JobId;
use zzz_core::selection::Selection;
use zzz_core::units::parse_size;
use zzz_core::words::{counted, joined};
use zzz_ship::bundle::{self, Division, Fate, Opener, Order, Report, Thing, Volumes};
use zzz_ship::depot::Depot;
use zzz_ship::key::Key;
use zzz_ship::tamed;
use zzz_store::home::Home;

use super::route::own_surroundings;
use super::trust::Keyring;
use super::{TermFlags, contents, in_home, selected};
use crate::commands::exit_code;
use crate::select::Select;
use crate::terminal::{Out, remark};
use crate::{Usage, connect};

const MOST_OBJECTS_NAMED: usize = 5;
/// For each result.
const MOST_REMARKED_ON: u64 = 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move jobs into a signed file, with any names, and print its path
    Create(Box<Create>),

    /// Check bundles, and say what is in them; runs nothing and keeps nothing
    Show(contents::Args),

    /// Queue the jobs in bundles, each once, and print their ids; take in their names
    Open {
        /// Volumes may be given together, or one at a time in any order
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,

        /// Queue them even though their signer is not trusted
        #[arg(long)]
        accept_untrusted: bool,

        /// One JSON object for each job and name, with its "result" and what is missing
        #[arg(long)]
        json: bool,
    },

    /// Copy one job out of a bundle, as a bundle of its own
    Extract {
        /// The volumes that have some of it
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,

        /// Its id, as `zzz bundle show` gives it
        #[arg(long, value_name = "ID")]
        job: u64,

        /// The file to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    select: Select,

    /// The file to write; volumes are FILE.1, FILE.2 and so on
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    terms: TermFlags,

    /// Put in this name, with its definition; may be repeated
    #[arg(long = "name", value_name = "NAME")]
    names: Vec<Reference>,

    /// Leave out what the recipient has stated that it has; see `zzz model`
    #[arg(long = "for", value_name = "MODEL")]
    model: Option<String>,

    /// Divide it into this many volumes
    #[arg(long, value_name = "N")]
    volumes: Option<NonZeroU16>,

    /// Divide it into volumes of at most this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "volumes")]
    volume_size: Option<u64>,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        in_home(|home| match self {
            Self::Create(create) => create.run(home),
            Self::Show(args) => args.run(home),
            Self::Open { files, accept_untrusted, json } => open(home, &files, accept_untrusted, json),
            Self::Extract { files, job, output } => {
                bundle::extract(&mut Volumes::read(&files)?, JobId(job), &Key::of(home)?, &output)
                    .map(|()| ExitCode::SUCCESS)
            }
        })
    }
}

impl Create {
    fn run(self, home: &Home) -> Result<ExitCode> {
        let (select, terms, client) = (Selection::from(self.select), self.terms.terms()?, connect::client_of(home));
        if select.is_empty() && self.names.is_empty() {
            bail!(Usage("say which jobs, or which --name".into()));
        } else if self.output.as_os_str() == "-" {
            bail!(Usage("a bundle goes to a file, which is synced before its jobs have moved".into()));
        }
        let jobs = if select.is_empty() { Vec::new() } else { selected(&client, select, &terms)? };
        let names = self.names.iter().map(|name| bound(home, name)).collect::<Result<Vec<_>>>()?;
        if jobs.is_empty() && names.is_empty() {
            bail!("there is nothing to bundle");
        }
        let mut depot = Depot::open(home)?;
        let model = self.model.map(|name| depot.model(&name)).transpose()?;
        if let Some(model) = model.as_ref().filter(|model| model.stated == 0) {
            remark(format_args!(
                "{} has stated nothing, so nothing is left out; `zzz model export` there does that",
                model.name
            ));
        }
        let division =
            self.volume_size.map_or(Division::Into(self.volumes.unwrap_or(NonZeroU16::MIN)), Division::BySize);
        let order = Order {
            jobs: &jobs,
            names: &names,
            terms: &terms,
            model: model.map(|it| it.id),
            division,
            file: &self.output,
        };
        let (created, mut out) = (bundle::create(&client, &mut depot, &order)?, Out::new());
        created.remarks.iter().for_each(remark);
        created.files.into_iter().try_for_each(|file| out.bytes(&[&Bytes::from(file), &b"\n"[..]].concat()))?;
        out.finish()
    }
}

/// A bundle carries a name's record, and only the latest is kept.
fn bound(home: &Home, name: &Reference) -> Result<Guid> {
    let guid = home.names().guid(name)?;
    let record = home.names().record(&guid)?;
    let is_it = name.pin.is_none_or(|pin| record.is_none_or(|record| record.binding.definition == pin));
    ensure!(is_it, "{guid} is bound to another hash now, and a bundle carries only that");
    Ok(guid)
}

/// To be waiting for another volume is no failure.
fn open(home: &Home, files: &[PathBuf], accepts_any: bool, json: bool) -> Result<ExitCode> {
    let (mut volumes, keyring) = (Volumes::read(files)?, Keyring::of(home)?);
    if let Some(volume) = volumes.all.iter().find(|volume| volume.manifest.model.is_some()) {
        bail!("{} is a model; `zzz model import` takes it", volume.path.display());
    }
    let (client, is_trusted) = (&connect::client_of(home), &|key| accepts_any || keyring.trusts(key));
    let reports =
        Opener { client, surroundings: own_surroundings(), is_trusted }.open(&mut Depot::open(home)?, &mut volumes)?;
    let (mut out, mut all_well, mut counts) = (Out::new(), true, BTreeMap::<_, u64>::new());
    for Report { thing, fate } in reports {
        let (subject, mut fields) = match thing {
            Thing::Job(id, from) => (from, json!({ "kind": "job", "from": id })),
            Thing::Name(name) => (name.clone(), json!({ "kind": "name", "name": name })),
        };
        let (result, words) = describe(&fate, &subject);
        fields["result"] = result.into();
        let count = counts.entry(result).or_default();
        *count += u64::from(!words.is_empty());
        words.iter().filter(|_| *count <= MOST_REMARKED_ON).for_each(remark);
        match &fate {
            Fate::Queued { id, .. } | Fate::QueuedBefore(id) if json => fields["id"] = json!(id),
            Fate::Queued { id, .. } | Fate::QueuedBefore(id) => out.line(id)?,
            Fate::Incomplete { objects, unopened } => {
                fields["missing_objects"] = objects.iter().map(ToString::to_string).collect();
                fields["missing_volumes"] = json!(unopened);
                all_well &= !unopened.is_empty();
            }
            Fate::Untrusted(_) | Fate::Refused(_) => (fields["reason"], all_well) = (json!(words.first()), false),
            Fate::Bound => {}
        }
        if json {
            out.json(&fields)?;
        }
        out.flush()?;
    }
    for (result, count) in counts.into_iter().filter(|&(_, count)| count > MOST_REMARKED_ON) {
        remark(format_args!("and {} more are {result}; --json lists them all", count - MOST_REMARKED_ON));
    }
    Ok(exit_code(all_well))
}

/// In a word, and in remarks.
fn describe(fate: &Fate, subject: &str) -> (&'static str, Vec<String>) {
    let (result, words) = match fate {
        Fate::Queued { id, remarks } => {
            return ("queued", remarks.iter().map(|it| format!("job {id} {}", tamed(it))).collect());
        }
        Fate::QueuedBefore(id) => ("queued-before", format!("has been queued before, as job {id}")),
        Fate::Bound => ("bound", "is bound".into()),
        Fate::Untrusted(key) => (
            "untrusted",
            format!(
                "is not queued, since its signer is not trusted; `zzz bundle show --source` shows it, and `zzz name trust {key}` or --accept-untrusted lets it in"
            ),
        ),
        Fate::Refused(why) => ("refused", format!("is refused: {}", tamed(&format!("{why:#}")))),
        Fate::Incomplete { unopened, .. } if !unopened.is_empty() => (
            "incomplete",
            format!(
                "still needs {} {}",
                if unopened.len() == 1 { "volume" } else { "volumes" },
                joined(unopened, ", ")
            ),
        ),
        Fate::Incomplete { objects, .. } => (
            "incomplete",
            format!(
                "lacks {} that this home does not have: {}{}; open its other volumes again, or have it bundled anew with --copy and no --for",
                counted(objects.len() as u64, "object"),
                joined(objects.iter().take(MOST_OBJECTS_NAMED), ", "),
                if objects.len() > MOST_OBJECTS_NAMED { ", …" } else { "" },
            ),
        ),
    };
    (result, vec![format!("{subject} {words}")])
}
