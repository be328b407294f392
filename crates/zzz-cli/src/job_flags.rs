//! A flag for each option of the job language, and the command that goes with them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, FromArgMatches, value_parser};
use serde_json::{Value, json};
use zzz_api::JobSpec;
use zzz_api::request::List;
use zzz_core::bytes::Bytes;
use zzz_core::id::Ids;
use zzz_core::language::MAX_JOB_BYTES;
use zzz_core::language::options::{JobOption, OPTIONS, Shape};
use zzz_core::name::Tag;
use zzz_core::routine::Kind;
use zzz_core::selection::{Selection, Target};

use crate::caller::read_input;
use crate::select::{self, is_not_found};
use crate::terminal::remark;
use crate::{Usage, connect};

const HEADING: &str = "Job options";
pub const AFTER_LABEL: &str = "after-label";

/// The values given for each option, as typed.
pub struct JobFlags {
    given: Vec<(&'static JobOption, Vec<Bytes>)>,
    stdin_file: Option<PathBuf>,
    after_labels: Vec<Tag>,
}

impl clap::Args for JobFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |option: &JobOption| {
            let flag = Arg::new(option.name).long(option.name).help(option.help).help_heading(HEADING);
            let flag = flag.value_parser(value_parser!(OsString));
            let action = match option.shape {
                Shape::Flag => return flag.action(ArgAction::Set).num_args(0).default_missing_value("#t"),
                Shape::One | Shape::Check | Shape::Job => ArgAction::Set,
                Shape::Texts | Shape::Words | Shape::Variables => ArgAction::Append,
            };
            flag.action(action).value_name(option.placeholder).allow_negative_numbers(true)
        };
        let stdin_file = Arg::new("stdin-file").long("stdin-file").value_name("FILE").conflicts_with("stdin");
        let stdin_file = stdin_file.help("Its stdin is what this file holds now").value_parser(value_parser!(PathBuf));
        let after_label = Arg::new(AFTER_LABEL).long(AFTER_LABEL).value_name("LABEL").action(ArgAction::Append);
        let after_label = after_label.help("As --after, for the jobs that have this label now; may be repeated");
        let needed = needed_for(&command);
        let options = OPTIONS.iter().filter(|option| needed.as_ref().is_none_or(|names| names.contains(&option.name)));
        command
            .args(options.map(flag))
            .args([after_label.value_parser(value_parser!(Tag)), stdin_file].map(|flag| flag.help_heading(HEADING)))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

/// The options that `zzz add` has been given, and those that its own flags refer to, so that the others need not be
/// built. None for help or a slip, which need them all.
fn needed_for(command: &clap::Command) -> Option<Vec<&'static str>> {
    let mut words = std::env::args_os().skip(1);
    let mut needed = words.next().filter(|name| name == "add").map(|_| vec!["key", "stdin"])?;
    for word in
        words.take_while(|word| word != "--").filter(|word| word.len() > 1 && word.as_encoded_bytes()[0] == b'-')
    {
        let name = word.to_str()?.strip_prefix("--")?.split('=').next()?;
        if command.get_arguments().all(|own| own.get_long() != Some(name)) {
            needed.push(OPTIONS.iter().find(|option| option.name == name)?.name);
        }
    }
    Some(needed)
}

impl FromArgMatches for JobFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |option: &'static JobOption| {
            Some((option, matches.try_get_many::<OsString>(option.name).ok()??.cloned().map(Bytes::from).collect()))
        };
        Ok(Self {
            given: OPTIONS.iter().filter_map(values).collect(),
            stdin_file: matches.get_one("stdin-file").cloned(),
            after_labels: matches.get_many(AFTER_LABEL).into_iter().flatten().cloned().collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl JobFlags {
    /// Takes an option's values out, for a command that gives its flag another meaning.
    pub fn take(&mut self, name: &str) -> Vec<Bytes> {
        self.given.extract_if(.., |(option, _)| option.name == name).flat_map(|(_, values)| values).collect()
    }

    pub fn reads_stdin(&self) -> bool {
        let is_dash = |(option, values): &(&JobOption, Vec<Bytes>)| option.name == "stdin" && *values == ["-".into()];
        self.given.iter().any(is_dash) || self.stdin_file.as_deref() == Some(Path::new("-"))
    }

    pub fn into_spec(mut self) -> Result<JobSpec> {
        let mut spec = JobSpec::default();
        let stdin_file = if self.reads_stdin() { Some("-".into()) } else { self.stdin_file.take() };
        for (option, values) in &self.given {
            let value = match (option.shape, &values[..]) {
                (Shape::Flag, _) => json!(true),
                (Shape::One, [value]) => json!(value),
                (Shape::Check, [value]) => json!(check(value)),
                (Shape::Job, [command]) => handler(command),
                // An empty `--after "$id"` comes from an add that failed, and must not let this job go ahead.
                (Shape::Words, _) if values.iter().any(|value| words(value).next().is_none()) => {
                    bail!(Usage(format!("--{} is given nothing", option.name)));
                }
                (Shape::Words, _) if option.name == "after" => {
                    json!(values.iter().flat_map(words).map(dependency).collect::<Result<Vec<_>>>()?)
                }
                (Shape::Words, _) => json!(values.iter().flat_map(words).collect::<Vec<_>>()),
                (Shape::Variables, _) => json!(values.iter().map(variable).collect::<Result<Vec<_>>>()?),
                (Shape::One | Shape::Check | Shape::Job | Shape::Texts, _) => json!(values),
            };
            if option.name == "stdin" && values[0].as_path().is_file() {
                remark(format_args!("--stdin gives the text {value} itself; --stdin-file gives what is in that file"));
            }
            spec.set(option.name, value);
        }
        for label in self.after_labels {
            if let Value::Array(after) = spec.0.entry("after").or_insert(json!([])) {
                after.extend(labelled(label)?.ranges().iter().map(|range| json!(range.to_string())));
            }
        }
        if let Some(file) = stdin_file {
            spec.set("stdin", read_input(&file, MAX_JOB_BYTES)?);
        }
        Ok(spec)
    }
}

/// `1,2`, `1 2` and `(1 2)` are all one list.
fn words(text: &Bytes) -> impl Iterator<Item = Bytes> {
    text.split(|byte| b",() \t\r\n\"".contains(byte)).filter(|word| !word.is_empty()).map(Bytes::from)
}

/// A limit may have spaces in it, as `2 days` has, so only a comma comes before an action.
fn check(text: &Bytes) -> Vec<Bytes> {
    match text.starts_with(b"(") {
        true => words(text).collect(),
        false => text.split(|&byte| byte == b',').map(|piece| piece.trim_ascii().into()).collect(),
    }
}

/// As in every other command, a name means the newest job that has it.
fn dependency(word: Bytes) -> Result<Bytes> {
    let Some(Ok(Target::Name(name))) = str::from_utf8(&word).ok().map(str::parse) else { return Ok(word) };
    let client = connect::client()?;
    let namesakes = List { name: Some(name.clone()), newest_first: true, limit: Some(2), ..List::default() };
    let id = match &client.list(&namesakes)?.jobs[..] {
        [] if select::is_label(&client, &name.clone().into())? => {
            bail!("unknown dependency: there is no job named {name}, but it is a label; use --after-label {name}");
        }
        // The daemon has more to say, such as that it is a schedule which has not run yet.
        [] => match select::ids(&client, Selection { jobs: vec![Target::Name(name)], ..Selection::default() }) {
            Err(error) if is_not_found(&error) => return Err(error.context("unknown dependency")),
            ids => ids?.to_string(),
        },
        [only] => only.id.to_string(),
        [newest, ..] => {
            remark(format_args!("several jobs are named {name}, and --after means only the newest, job {}", newest.id));
            newest.id.to_string()
        }
    };
    Ok(id.as_str().into())
}

fn labelled(label: Tag) -> Result<Ids> {
    let ids = select::ids(&connect::client()?, Selection { labels: vec![label.clone()], ..Selection::default() })?;
    ensure!(!ids.is_empty(), "unknown dependency: no job has the label {label}");
    Ok(ids)
}

fn variable(assignment: &Bytes) -> Result<[Bytes; 2]> {
    match assignment.splitn(2, |&byte| byte == b'=').collect::<Vec<_>>()[..] {
        [name, value] => Ok([name.into(), value.into()]),
        _ => Err(Usage(format!("--env takes NAME=VALUE, and there is no `=` in {assignment}")).into()),
    }
}

/// A shell command may start with a parenthesis too, but hardly with one of these.
pub fn handler(command: &Bytes) -> Value {
    let text = str::from_utf8(command).unwrap_or_default();
    let mut words = text.trim_start().strip_prefix('(').unwrap_or_default().split_whitespace();
    match (words.next(), words.next()) {
        (Some("run" | "port"), _) => json!(text),
        (Some("seq" | "par" | "probe"), Some(first)) if first.starts_with(['(', ':']) => json!(text),
        (Some("sh" | "use"), Some(script)) if script.starts_with('"') => json!(text),
        (Some(name), _) if name.trim_end_matches(')').parse::<Kind>().is_ok() => json!(text),
        _ if text.trim() == "mail-me" => json!(text),
        _ => json!({ "sh": command }),
    }
}

/// Sets the spec's command from `--sh` or the words after `--`, and says whether there was one.
pub fn set_command(spec: &mut JobSpec, sh: Option<Option<OsString>>, words: Vec<OsString>) -> Result<bool> {
    let words: Vec<_> = words.into_iter().map(Bytes::from).collect();
    let Some(script) = sh else {
        let is_given = !words.is_empty();
        if is_given {
            spec.set("argv", words);
        }
        return Ok(is_given);
    };
    match &script.map(Bytes::from).into_iter().chain(words).collect::<Vec<_>>()[..] {
        [script] if script.trim_ascii().is_empty() => bail!(Usage("--sh is given an empty command".into())),
        [script] => spec.set("sh", script),
        _ => bail!(Usage("--sh takes the whole command as one argument; put it in quotes".into())),
    }
    Ok(true)
}
