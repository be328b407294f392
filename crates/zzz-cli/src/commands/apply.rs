//! `zzz apply`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use console::Style;
use zzz_api::reply::Applied;
use zzz_api::request::{Apply, DeclarationFile, ServiceQuery};
use zzz_core::bytes::Bytes;
use zzz_import::Purpose;
use zzz_service::{Difference, Verb};

use super::exit_code;
use super::service::all_are_ok;
use crate::declarations::{self, Format};
use crate::terminal::{Out, remark};
use crate::{Usage, connect};

#[derive(clap::Args)]
pub struct Args {
    /// A file of declarations, a supervisord file or a Procfile; - is stdin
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
            (Some(_), [_, _, ..]) => return Err(Usage("--as names one file".into()).into()),
            (None, files) if files.iter().any(is_pipe) => {
                return Err(
                    Usage("what comes from a pipe has no path to belong to; give it a name with --as".into()).into()
                );
            }
            _ => {}
        }
        let emptied = |name| DeclarationFile { name, source: Bytes::default(), directory: None };
        let (mut files, contents): (Vec<_>, Vec<_>) = match (self.remove, &self.name) {
            (true, Some(_)) => (vec![emptied(Bytes::default())], Vec::new()),
            (true, None) => (self.files.iter().map(|path| emptied(declarations::owner(path))).collect(), Vec::new()),
            (false, _) => declarations::to_apply(&self.files, self.format, Purpose::Apply)?.into_iter().unzip(),
        };
        self.name.into_iter().zip(&mut files).for_each(|(name, file)| file.name = name.into());

        let client = connect::client()?;
        let Applied { changes, lasting } = client.apply(&Apply { files, dry_run: self.dry_run, up: None })?;
        let mut out = Out::new();
        changes.iter().try_for_each(|change| if self.json { out.json(change) } else { out.line(describe(change)) })?;
        out.flush()?;
        match (changes.is_empty(), self.remove) {
            (true, true) => {
                remark("nothing is declared under that path or name; `zzz tree --json` has the source of each service");
            }
            (true, false) => remark("nothing to change"),
            (false, _) if self.dry_run => remark("this was a dry run, and nothing was changed"),
            (false, false) if !lasting => remark("`zzz up` holds this home, so these last only as long as it does"),
            (false, _) => {}
        }
        let tops = contents.iter().flat_map(|contents| &contents.declarations).filter_map(|it| it.top());
        let names: Vec<_> = tops.filter(|top| top.child.autostart).map(|top| top.child.name.to_string()).collect();
        Ok(exit_code(
            !self.wait || names.is_empty() || all_are_ok(&client.services(&ServiceQuery { names, wait: true })?),
        ))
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
