//! The options that set a monitor's checks: each a limit, and perhaps what to do past it. Also probes.

use std::time::Duration;

use zzz_sexp::Sexp;

use super::form::{Form, integer, parsed, parsed_by, positive_duration, several, word};
use super::job::{JOB_FORMS, JobReader, check_size, write};
use super::options::write_duration;
use super::untaken::Untaken;
use super::{Problem, head};
use crate::definition::Definition;
use crate::monitor::{Action, Check, Gauge, Health, Probe};
use crate::units::{ExactSize, parse_size};

const LEAST_MEMORY: u64 = 1 << 20;
const USUAL_INTERVAL: Duration = Duration::from_secs(10);
const USUAL_MISSES: u32 = 3;

/// `gauge` is [`Gauge::CpuTime`] for either limit on the CPU.
pub fn read(sexp: &Sexp, gauge: Gauge, reader: &JobReader<'_>) -> Result<Check, Problem> {
    let (limit, action) = match several(sexp, usize::MAX)? {
        [limit] => (limit, Action::Stop),
        [limit, given] => (limit, action(given, reader)?),
        _ => return Err(Problem::at(sexp, "expected a limit, and perhaps one of: note, renice, pause, stop")),
    };
    let (gauge, limit) = match (gauge, word(limit)?.trim().strip_suffix('%')) {
        (Gauge::Memory, _) => match parsed_by(limit, parse_size)? {
            ..LEAST_MEMORY => return Err(Problem::at(limit, "the least is 1M").help("a bare number counts bytes")),
            bytes => (gauge, bytes),
        },
        (Gauge::CpuTime, Some(percent)) => match percent.trim().parse() {
            Ok(percent @ 1..=1_000_000) => (Gauge::CpuShare, percent),
            _ => return Err(Problem::at(limit, "expected a whole percentage of one core, such as 150%")),
        },
        _ => (gauge, positive_duration(limit)?.as_micros() as u64),
    };
    Ok(Check { gauge, limit, action })
}

pub fn write_check(&Check { gauge, limit, action }: &Check) -> Sexp {
    let limit = match gauge {
        Gauge::Memory => Sexp::string(ExactSize(limit).to_string()),
        Gauge::CpuShare => Sexp::string(format!("{limit}%")),
        _ => write_duration(&Duration::from_micros(limit)),
    };
    if action == Action::Stop { limit } else { Sexp::list([limit, Sexp::word(action)]) }
}

fn action(sexp: &Sexp, reader: &JobReader<'_>) -> Result<Action, Problem> {
    match parsed(sexp)? {
        Action::Pause if reader.is_in_rollback() => Err(Problem::at(sexp, "a rollback cannot be paused")),
        action => Ok(action),
    }
}

/// A bare job is a probe with the usual options.
pub fn health(sexp: &Sexp, reader: &mut JobReader<'_>) -> Result<Box<Health>, Problem> {
    let (probe, mut options) = match JOB_FORMS.contains(&head(sexp).as_str()) {
        true => (probe_job(sexp, None, reader)?, Untaken::default()),
        false => probe(sexp, reader)?,
    };
    let interval = options.take("interval", reader, |value, _| positive_duration(value)).unwrap_or(USUAL_INTERVAL);
    let misses = options.take("misses", reader, |value, _| integer(value, 1..=1_000_000)).unwrap_or(USUAL_MISSES);
    let action = options.take("action", reader, |value, reader| action(value, reader)).unwrap_or_default();
    options.end(reader, ["interval", "timeout", "misses", "action"]);
    Ok(Box::new(Health { probe, interval, misses, action }))
}

pub fn write_health(Health { probe, interval, misses, action }: &Health) -> Sexp {
    let (head, subject, timeout) = match probe {
        Probe::Port(port, timeout) => ("port", Sexp::word(port), *timeout),
        Probe::Job(job) => ("probe", write(job), None),
    };
    let options = [
        (":interval", Some(write_duration(interval))),
        (":timeout", timeout.as_ref().map(write_duration)),
        (":misses", Some(Sexp::word(misses))),
        (":action", Some(Sexp::word(action))),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some([Sexp::word(name), value?])).flatten();
    Sexp::list([Sexp::word(head), subject].into_iter().chain(options))
}

/// With the options that it has not used.
pub fn probe<'s>(sexp: &'s Sexp, reader: &mut JobReader<'_>) -> Result<(Probe, Untaken<'s>), Problem> {
    let expected = || Problem::at(sexp, "expected (port N) or (probe JOB)");
    let form = Form::with_children(sexp, "(port N) or (probe JOB)", reader.problems).ok_or_else(expected)?;
    let mut options = Untaken::of(&form);
    let timeout = options.take("timeout", reader, |value, _| positive_duration(value));
    let probe = match (head(sexp).as_str(), &form.arguments[..]) {
        ("port", [port]) => Probe::Port(integer(port, 1..=u16::MAX)?, timeout),
        ("probe", [job]) => probe_job(job, timeout, reader)?,
        _ => return Err(expected()),
    };
    Ok((probe, options))
}

fn probe_job(form: &Sexp, timeout: Option<Duration>, reader: &mut JobReader<'_>) -> Result<Probe, Problem> {
    let job = reader.part(form).unwrap_or_default();
    let Definition { command, cwd, env, env_files, stdin, user, umask, nice, timeout: own, policy, .. } = job.clone();
    let mut part =
        Definition { command, cwd, env, env_files, stdin, user, umask, nice, timeout: own, ..Definition::default() };
    part.policy.ok_exit = policy.ok_exit;
    if job.routine().is_some() {
        return Err(Problem::at(form, "a probe's job is a `run` or a `sh`"));
    } else if job != part {
        let known = ":cwd :env :env-file :stdin :user :umask :nice :timeout :ok-exit";
        return Err(Problem::at(form, format!("a probe's job takes only these options: {known}")));
    }
    check_size(form, &job, reader.problems);
    Ok(Probe::Job(Box::new(Definition { timeout: timeout.or(own), ..job })))
}
