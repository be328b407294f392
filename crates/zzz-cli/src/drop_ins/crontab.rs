//! `crontab`. The text is kept in the ledger, in the same commit as the schedules that it comes to.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use zzz_api::Client;
use zzz_api::request::Crontab;
use zzz_core::bytes::Bytes;
use zzz_import::{Input, Owner, Place, Purpose, Severity};
use zzz_process::account::Account;

use super::{cause, fail, say};
use crate::caller::read_input;
use crate::connect;
use crate::machine::{Machine, never_fires};
use crate::terminal::{Out, remark};

const TEMPLATE: &str = "\
# Each line is a job: minute, hour, day of the month, month, day of the week, and a shell command.
# `zzz next '30 2 * * 1-5'` shows what such times mean, and `zzz schedule ls` how the jobs have fared.
#
# 30 2 * * 1-5  ./backup
";

/// Install, list, edit or remove a user's crontab, which zzz then runs
#[derive(clap::Parser)]
#[command(after_help = "Examples:\n  zzz crontab -e\n  zzz crontab -u www-data jobs.txt")]
#[command(name = "zzz", version, group = clap::ArgGroup::new("action").args(["file", "list", "edit", "remove"]))]
pub struct Args {
    /// The new crontab; - or none is stdin
    file: Option<PathBuf>,

    /// Print the crontab as it was installed
    #[arg(short)]
    list: bool,

    /// Edit it with $VISUAL or $EDITOR
    #[arg(short)]
    edit: bool,

    /// Remove it
    #[arg(short)]
    remove: bool,

    /// Ask before removing it
    #[arg(short = 'i')]
    asks: bool,

    /// Only check the file
    #[arg(short = 'n', visible_short_alias = 'T', conflicts_with_all = ["list", "edit", "remove"])]
    only_checks: bool,

    /// That of another user, for root
    #[arg(short, value_name = "USER")]
    user: Option<String>,
}

struct Desk {
    user: String,
    is_own: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let desk = Desk::of(self.user)?;
        let missing = || fail(format_args!("no crontab for {}", desk.user));
        if self.list {
            let Some(text) = connect::client()?.crontab(&desk.user)? else { return missing() };
            let mut out = Out::new();
            out.bytes(&text).and_then(|()| out.flush())?;
        } else if self.remove {
            let client = connect::client()?;
            if client.crontab(&desk.user)?.is_none() {
                return missing();
            } else if !self.asks || confirms(&format!("crontab: really delete {}'s crontab?", desk.user))? {
                client.remove_crontab(&desk.user)?;
            }
        } else if self.edit {
            desk.edit(&connect::client()?)?;
        } else if self.file.is_none() && io::stdin().is_terminal() {
            // A Ctrl-D would otherwise wipe the crontab.
            bail!("give a file, or -l, -e or -r; `crontab -` reads the terminal");
        } else {
            let file = self.file.unwrap_or("-".into());
            let text = read_input(&file, zzz_sexp::MAX_BYTES)
                .or_else(|error| fail(format_args!("{}: {}", file.display(), cause(&error))))?;
            match (desk.translate(&file, text), self.only_checks) {
                (None, _) => return Ok(ExitCode::FAILURE),
                (Some(_), true) => say("The syntax of the crontab file was successfully checked."),
                (Some(crontab), false) => drop(connect::client()?.set_crontab(&desk.user, &crontab)?),
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Desk {
    fn of(named: Option<String>) -> Result<Self> {
        let own = Account::own().name();
        match named {
            None => Ok(Self { user: own, is_own: true }),
            Some(user) if user == own => Ok(Self { user, is_own: true }),
            Some(user) if !Account::find(&user).is_ok_and(|account| account.name() == user) => {
                fail(format_args!("crontab:  user `{user}' unknown"))
            }
            Some(_) if !rustix::process::geteuid().is_root() => fail("must be privileged to use -u"),
            Some(user) => Ok(Self { user, is_own: false }),
        }
    }

    /// None once it has said what is wrong.
    fn translate(&self, file: &Path, text: Bytes) -> Option<Crontab> {
        // Its schedules are named after the user, and not after whichever file the text has come from.
        let input = Input { name: &self.user, text: &text, folder: "/".as_ref(), purpose: Purpose::Apply };
        let mut translation =
            zzz_import::crontab(&input, &Machine, if self.is_own { Owner::Oneself } else { Owner::User(&self.user) });
        let never: Vec<_> = translation
            .items
            .iter()
            .filter_map(|item| Some((item.place.clone(), never_fires(item.times()?)?)))
            .collect();
        never.into_iter().for_each(|(place, why)| translation.find(Severity::Warning, &place, why));

        let first_error = translation.findings.iter().find(|finding| finding.severity == Severity::Error);
        for finding in translation.findings.iter().filter(|_| first_error.is_none() || io::stderr().is_terminal()) {
            let place = Place { file: file.to_string_lossy().into(), ..finding.place };
            remark(format_args!(
                "{place}: {}: {}",
                if finding.severity == Severity::Error { "error" } else { "warning" },
                finding.message
            ));
        }
        let Some(error) = first_error else {
            return Some(Crontab { source: translation.text().as_str().into(), text });
        };
        let brief = error.message.split_once(':').map(|(part, _)| part).filter(|part| part.starts_with("bad "));
        // Debian's counts lines from 0.
        say(format_args!("\"{}\":{}: {}", file.display(), error.place.line - 1, brief.unwrap_or(&error.message)));
        say("errors in crontab file, can't install.");
        None
    }

    fn edit(&self, client: &Client) -> Result<()> {
        let installed = client.crontab(&self.user)?;
        if installed.is_none() {
            say(format_args!("no crontab for {} - using an empty one", self.user));
        }
        let before = installed.clone().unwrap_or(TEMPLATE.into());
        let folder = env::temp_dir().join(format!("crontab.{}", &zzz_store::durable::unique_name()?[..12]));
        let file = folder.join("crontab");
        let made = fs::DirBuilder::new().mode(0o700).create(&folder).and_then(|()| fs::write(&file, &before));
        made.with_context(|| format!("cannot write {}", file.display()))?;

        let outcome = self.edit_until_done(client, &file, &before, installed.as_ref());
        // Work is never thrown away.
        match outcome.as_ref().is_ok_and(|&is_done| is_done) || fs::read(&file).is_ok_and(|text| text == *before) {
            true => drop(fs::remove_dir_all(folder)),
            false => say(format_args!("crontab: edits left in {}", file.display())),
        }
        outcome.map(drop)
    }

    /// False if the edit was abandoned.
    fn edit_until_done(&self, client: &Client, file: &Path, before: &Bytes, installed: Option<&Bytes>) -> Result<bool> {
        loop {
            run_editor(file)?;
            let text = read_input(file, zzz_sexp::MAX_BYTES)?;
            if text == *before {
                say("No modification made");
                return Ok(true);
            }
            say("crontab: installing new crontab");
            match self.translate(file, text) {
                Some(_) if client.crontab(&self.user)?.as_ref() != installed => {
                    bail!("the crontab was changed by someone else meanwhile")
                }
                Some(crontab) => return Ok(client.set_crontab(&self.user, &crontab).map(|_| true)?),
                None if confirms("Do you want to retry the same edit?")? => {}
                None => return Ok(false),
            }
        }
    }
}

fn run_editor(file: &Path) -> Result<()> {
    let chosen = ["VISUAL", "EDITOR"].into_iter().filter_map(env::var_os).find(|editor| !editor.is_empty());
    let usual = || {
        ["/usr/bin/sensible-editor", "/usr/bin/editor"].into_iter().find(|it| Path::new(it).exists()).unwrap_or("vi")
    };
    let editor = chosen.unwrap_or_else(|| usual().into());
    // It may come with arguments of its own.
    let script = OsString::from_iter([editor.as_os_str(), " \"$1\"".as_ref()]);
    match Command::new("/bin/sh").arg("-c").arg(script).arg("sh").arg(file).status()?.code() {
        Some(0) => Ok(()),
        Some(code) => bail!("\"{}\" exited with status {code}", editor.display()),
        None => bail!("\"{}\" was killed", editor.display()),
    }
}

/// The end of the input is a no.
fn confirms(question: &str) -> io::Result<bool> {
    loop {
        let (mut out, mut answer) = (Out::new(), String::new());
        out.bytes(format!("{question} (y/n) ").as_bytes()).and_then(|()| out.flush())?;
        match (io::stdin().read_line(&mut answer)?, answer.trim_start().chars().next()) {
            (_, Some('y' | 'Y')) => return Ok(true),
            (0, _) | (_, Some('n' | 'N')) => return Ok(false),
            _ => {}
        }
    }
}
