//! `config.sexp`: the few settings of a home. None is needed.

use std::time::Duration;

use zzz_sexp::Sexp;

use crate::language::form::{Form, duration, integer};
use crate::language::{Problem, Problems, read_forms};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    pub retention: Retention,
}

/// How much history is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub age: Duration,
    pub jobs: u64,
    pub trace: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(30 * 24 * 60 * 60), jobs: 100_000, trace: 100_000 }
    }
}

impl Config {
    pub fn parse(source: &[u8]) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let mut config = Self::default();
        for sexp in &read_forms(source, &mut problems) {
            let Some(form) = Form::of(sexp, "a setting, such as (retention :age \"7 days\")", &mut problems) else {
                continue;
            };
            if !form.name.eq_ignore_ascii_case("retention") {
                problems.add(Problem::unknown("setting", form.head, form.name, "", ["retention"]));
                continue;
            }
            if let Some(extra) = form.arguments.first() {
                problems.add(Problem::at(extra, "`retention` takes only options: :age, :jobs and :trace"));
            }
            for (keyword, name, value) in form.options {
                problems.note(config.retention.set(keyword, name, value));
            }
        }
        problems.or(config)
    }
}

impl Retention {
    fn set(&mut self, keyword: &Sexp, name: &str, value: &Sexp) -> Result<(), Problem> {
        match name.to_ascii_lowercase().as_str() {
            "age" => self.age = duration(value)?,
            "jobs" => self.jobs = integer(value, 1..=1_000_000_000)?,
            "trace" => self.trace = integer(value, 1..=1_000_000_000)?,
            _ => return Err(Problem::unknown("option", keyword, name, ":", ["age", "jobs", "trace"])),
        }
        Ok(())
    }
}
