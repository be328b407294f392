//! `zzz bundle show`. It needs no daemon, and writes nothing.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;
use zzz_core::binding::Record;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::object::Object;
use zzz_core::units::Size;
use zzz_core::words::{counted, joined};
use zzz_sexp::Sexp;
use zzz_ship::bundle::{JobEntry, NameEntry, Volume, Volumes};
use zzz_ship::object::Lacking;
use zzz_ship::parcel::Parcel;
use zzz_ship::{code, names, tamed};
use zzz_store::home::Home;

use super::trust::Keyring;
use crate::terminal::Out;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Print each job's whole definition too
    #[arg(long)]
    source: bool,

    /// One JSON object for each volume, job, name and model
    #[arg(long)]
    json: bool,
}

struct Printer<'a> {
    args: &'a Args,
    out: Out,
    keyring: Keyring,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let mut volumes = Volumes::read(&self.files)?;
        let mut printer = Printer { args: &self, out: Out::new(), keyring: Keyring::of(home)? };
        volumes.all.iter().try_for_each(|volume| printer.volume(volume))?;
        for domain in volumes.domains() {
            for job in &domain.jobs {
                printer.job(job, &mut volumes).with_context(|| format!("job {} is refused", job.id))?;
            }
            domain.names.iter().try_for_each(|name| printer.name(name, home))?;
            if let Some(model) = &domain.model {
                let (name, is_stated) = (tamed(&model.name), model.is_stated && model.about == Some(domain.signer));
                let words =
                    format!("a model of {name}, {}", if is_stated { "as that has stated it" } else { "by hearsay" });
                printer.heading(
                    &words,
                    &json!({ "kind": "model", "name": name, "key": model.about, "stated": is_stated }),
                )?;
            }
        }
        printer.out.finish()
    }
}

impl Printer<'_> {
    fn heading(&mut self, words: &str, fields: &serde_json::Value) -> Result<()> {
        Ok(if self.args.json { self.out.json(fields) } else { self.out.line(console::style(words).bold()) }?)
    }

    fn field(&mut self, label: &str, value: impl Into<Option<String>>) -> Result<()> {
        Ok(self.out.field(label, value.into().filter(|_| !self.args.json))?)
    }

    fn volume(&mut self, Volume { path, manifest, objects, bytes, .. }: &Volume) -> Result<()> {
        let (file, signer) = (Bytes::from(path.clone()), manifest.signer);
        let fields = json!({
            "kind": "volume", "file": file, "domain": manifest.domain, "volume": manifest.volume, "volumes": manifest.volumes,
            "signer": signer, "trusted": self.keyring.trusts(signer), "objects": objects.len(), "bytes": bytes,
            "leans_on_model": manifest.leans_on_model,
        });
        self.heading(&format!("{file}: volume {} of {}", manifest.volume, manifest.volumes), &fields)?;
        self.field("signed by", self.keyring.describe(signer))?;
        self.field("holds", format!("{}, {}", counted(objects.len() as u64, "object"), Size(*bytes)))?;
        self.field("leaves out", manifest.leans_on_model.then(|| "what its recipient has stated that it has".into()))
    }

    fn job(&mut self, job: &JobEntry, volumes: &mut Volumes) -> Result<()> {
        let parcel = unless_elsewhere(Parcel::read(volumes, job.offer.parcel))?;
        let form = parcel.map(|it| unless_elsewhere(code::unpack(volumes, it.definition))).transpose()?.flatten();
        let definition = form.as_ref().map(read).transpose()?;
        let files = definition.iter().flat_map(Definition::with_handlers).flat_map(Definition::attachments);
        let files: std::collections::BTreeSet<_> = files.map(|file| &file.name).collect();
        let (summary, name) =
            (definition.as_ref().map(Definition::summary), definition.as_ref().and_then(|it| it.name.as_ref()));
        let source = form.filter(|_| self.args.source).map(|form| format!("{form:#}"));
        let fields = json!({
            "kind": "job", "from": job.id, "origin": job.offer.from, "name": name, "summary": summary,
            "waybill": job.offer.waybill, "signer": job.signer, "trusted": self.keyring.trusts(job.signer),
            "volumes": job.volumes, "attachments": files, "progress": parcel.map(|it| it.progress.is_some()),
            "environment": parcel.map(|it| it.environment.is_some()), "source": source,
        });
        self.heading(&format!("job {}{}", job.id, name.map(|name| format!(" ({name})")).unwrap_or_default()), &fields)?;
        self.field("command", summary.map_or("not in these files".into(), |summary| format!("{summary:.200}")))?;
        self.field("is", tamed(&job.offer.from))?;
        self.field("signed by", self.keyring.describe(job.signer))?;
        self.field("attachments", format!("{:.200}", joined(files, ", ")))?;
        let parts = parcel
            .iter()
            .flat_map(|it| [it.progress.map(|_| "its progress"), it.environment.map(|_| "its environment")]);
        self.field("brings", joined(parts.flatten(), " and "))?;
        self.field("in volumes", joined(&job.volumes, ", "))?;
        Ok(source.filter(|_| !self.args.json).map_or(Ok(()), |source| self.out.line(source))?)
    }

    fn name(&mut self, entry: &NameEntry, home: &Home) -> Result<()> {
        let record = Record::parse(entry.record.as_bytes())
            .map_err(|why| anyhow::anyhow!("a name in it is refused: {}", tamed(&why)))?;
        let (binding, refusal) = (&record.binding, names::check(home, &record).err().map(|why| format!("{why:#}")));
        let mut fields = super::name::fields(&binding.guid, Some(binding.version), binding.definition);
        (fields["kind"], fields["volumes"], fields["refusal"]) = ("name".into(), json!(entry.volumes), json!(refusal));
        self.heading(&binding.guid.to_string(), &fields)?;
        self.field("is", format!("{}, {}", binding.version, binding.definition))?;
        self.field("refused", refusal)?;
        self.field("in volumes", joined(&entry.volumes, ", "))
    }
}

fn read(form: &Sexp) -> Result<Definition> {
    Definition::from_object(&Object::new(form.to_string().into_bytes())).context("its definition does not read")
}

fn unless_elsewhere<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is::<Lacking>() { Ok(None) } else { Err(error) })
}
