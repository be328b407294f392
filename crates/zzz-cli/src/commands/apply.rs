//! `zzz apply`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use console::Style;
use jiff::tz::TimeZone;
use zzz_api::reply::Applied;
use zzz_api::request::{Apply, DeclarationFile, Folder, ServiceQuery};
use zzz_calendar::When;
use zzz_core::schedule::Schedule;
use zzz_import::Purpose;
use zzz_service::{Difference, Verb};

use super::exit_code;
use super::service::all_are_ok;
use crate::declarations::{self, Gathered};
use crate::format::Format;
use crate::terminal::{Out, remark};
use crate::{Usage, connect};

#[derive(clap::Args)]
pub struct Args {
    /// A file of declarations, a crontab, a supervisord file, a Procfile, or a folder of them; - is stdin
    #[arg(value_name = "FILE", required_unless_present_all = ["remove", "name"])]
    files: Vec<PathBuf>,

    /// Only show what would change
    #[arg(long)]
    dry_run: bool,

    /// Remove all that the file has declared; it need not exist any more
    #[arg(long)]
    remove: bool,

    /// Have the declarations belong to this name, and not to the file's path
    #[arg(long = "as", value_name = "NAME")]
    name: Option<OsString>,

    /// Return once its services are ready, and exit 1 if one fails first
    #[arg(long, conflicts_with_all = ["dry_run", "remove"])]
    wait: bool,

    /// Where the file's name does not tell
    #[arg(long)]
    format: Option<Format>,

    /// Print {"action", "kind", "name"} for each change
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let is_pipe = |path: &PathBuf| path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir();
        match (&self.name, &self.files[..]) {
            (Some(_), [_, _, ..]) => bail!(Usage("--as names one file".into())),
            (None, files) if files.iter().any(is_pipe) => {
                bail!(Usage("what comes from a pipe has no path to belong to; give it a name with --as".into()));
            }
            _ => {}
        }
        let mut paths = declarations::with_owners(&self.files);
        if let Some(name) = self.name {
            paths = vec![(paths.pop().unwrap_or_default().0, name.into())];
        }
        let Gathered { files, folders, declarations, is_partial } = match self.remove {
            // What is gone may have been either.
            true => Gathered {
                files: paths
                    .iter()
                    .map(|(_, name)| DeclarationFile { name: name.clone(), ..Default::default() })
                    .collect(),
                folders: paths.into_iter().map(|(_, name)| Folder { name, spared: Vec::new() }).collect(),
                ..Gathered::default()
            },
            false => declarations::gather(&paths, self.format, Purpose::Apply)?,
        };
        let zone = TimeZone::system();
        let is_by_machine = |it: &Schedule| it.zone.is_none() && matches!(it.when, When::Cron(_));
        if declarations.iter().filter_map(|it| it.schedule()).any(is_by_machine) && zone != zzz_daemon::machine_zone() {
            remark("a schedule that names no zone goes by the machine's, and not by this shell's TZ");
        }

        let client = connect::client()?;
        let Applied { changes, lasting } = client.apply(&Apply { files, folders, dry_run: self.dry_run, up: None })?;
        let mut out = Out::new();
        changes.iter().try_for_each(|change| if self.json { out.json(change) } else { out.line(describe(change)) })?;
        out.flush()?;
        match (changes.is_empty(), self.remove) {
            (true, true) => {
                remark(
                    "nothing is declared under that path or name; `zzz tree` and `zzz schedule ls` have each source in their --json",
                );
            }
            (true, false) => remark("nothing to change"),
            (false, _) if self.dry_run => remark("this was a dry run, and nothing was changed"),
            (false, false) if !lasting => remark("`zzz up` holds this home, so these last only as long as it does"),
            (false, _) => {}
        }
        let tops = declarations.iter().filter_map(|it| it.top());
        let names: Vec<_> = tops.filter(|top| top.child.autostart).map(|top| top.child.name.to_string()).collect();
        let are_ready =
            !self.wait || names.is_empty() || all_are_ok(&client.services(&ServiceQuery::once_ready(names))?);
        Ok(exit_code(are_ready && !is_partial))
    }
}

pub fn describe(Difference { action, kind, name }: &Difference) -> String {
    let (style, note) = match action {
        Verb::Add => (Style::new().green(), ""),
        Verb::Change | Verb::Restart => (Style::new().yellow(), ""),
        Verb::Remove => (Style::new().red(), ""),
        Verb::Release => (Style::new().red(), ", which stays, as it holds jobs"),
    };
    format!("{} {kind} {name}{note}", style.apply_to(action))
}
