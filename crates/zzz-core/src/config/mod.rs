//! `config.sexp`: the few settings of a home. None is needed.

mod ledger;
mod mail;
mod names;

use std::path::PathBuf;
use std::time::Duration;

use zzz_sexp::Sexp;

pub use ledger::SharedLedger;
pub use mail::{Aliases, MAIL_SOCKET, Mail, Relay, Tls};
pub use names::{Dht, Directory, Names};

use crate::bytes::Bytes;
use crate::language::form::{Form, Given, c_string, duration, integer};
use crate::language::{Problem, Problems, read_forms};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub retention: Retention,
    pub mail: Mail,
    pub names: Names,
    /// With none, the home has its own.
    pub ledger: Option<SharedLedger>,
}

/// How much history is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub age: Duration,
    /// Apart from those that schedules have added.
    pub jobs: u64,
    /// For each schedule, and each way of ending.
    pub runs: u64,
    pub trace: u64,
    pub compress_after: Duration,
    pub summaries: Duration,
}

impl Default for Config {
    fn default() -> Self {
        let (age, summaries) = (DAY * 30, DAY * 730);
        Self {
            retention: Retention { age, jobs: 100_000, runs: 1000, trace: 100_000, compress_after: DAY, summaries },
            mail: Mail::default(),
            names: Names::default(),
            ledger: None,
        }
    }
}

const SETTINGS: [(&str, &[&str]); 4] = [
    ("ledger", &ledger::OPTIONS),
    ("retention", &["age", "jobs", "runs", "trace", "compress-after", "summaries"]),
    ("mail", &mail::OPTIONS),
    ("names", &names::OPTIONS),
];

impl Config {
    pub fn parse(source: &[u8]) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let mut config = Self::default();
        let (forms, mut mail) = (read_forms(source, &mut problems), None);
        for sexp in &forms {
            let Some(form) = Form::of(sexp, "a setting, such as (retention :age \"7 days\")", &mut problems) else {
                continue;
            };
            let Some((setting, known)) = SETTINGS.into_iter().find(|(name, _)| form.name.eq_ignore_ascii_case(name))
            else {
                problems.add(Problem::unknown("setting", form.head, form.name, "", SETTINGS.map(|(name, _)| name)));
                continue;
            };
            if setting == "mail" {
                mail = Some(form.head);
            }
            if setting == "ledger" {
                let ledger = problems.note(SharedLedger::read(form.head, &form.arguments));
                if config.ledger.replace(ledger.unwrap_or_else(|| SharedLedger::at(String::new()))).is_some() {
                    problems.add(Problem::at(form.head, "a home has one ledger, and this is a second"));
                }
            } else if let Some(extra) = form.arguments.first() {
                problems.add(Problem::at(extra, format!("`{setting}` takes only options: :{}", known.join(" :"))));
            }
            for Given { keyword, name, value } in form.options {
                let unknown = || Err(Problem::unknown("option", keyword, name, ":", known.iter().copied()));
                problems.note(config.set(setting, &name.to_ascii_lowercase(), value).unwrap_or_else(unknown));
            }
        }
        if let Some((place, flaw)) = mail.zip(config.mail.flaw()).filter(|_| problems.is_empty()) {
            problems.add(Problem::at(place, flaw));
        }
        problems.or(config)
    }

    /// None if there is no such option.
    fn set(&mut self, setting: &str, option: &str, value: &Sexp) -> Option<Result<(), Problem>> {
        let count = || integer(value, 1..=1_000_000_000);
        Some(match (setting, option) {
            ("retention", "age") => duration(value).map(|age| self.retention.age = age),
            ("retention", "jobs") => count().map(|jobs| self.retention.jobs = jobs),
            ("retention", "runs") => count().map(|runs| self.retention.runs = runs),
            ("retention", "trace") => count().map(|trace| self.retention.trace = trace),
            ("retention", "compress-after") => duration(value).map(|age| self.retention.compress_after = age),
            ("retention", "summaries") => duration(value).map(|age| self.retention.summaries = age),
            ("ledger", _) => self.ledger.as_mut()?.set(option, value)?,
            ("mail", _) => self.mail.set(option, value)?,
            ("names", _) => self.names.set(option, value)?,
            _ => return None,
        })
    }
}

fn absolute(sexp: &Sexp) -> Result<PathBuf, Problem> {
    let path = Some(Bytes::from(c_string(sexp)?).as_path().to_owned()).filter(|path| path.is_absolute());
    path.ok_or_else(|| Problem::at(sexp, "expected a path that starts with /"))
}
