//! The `service` form: its job, and how it is known to be ready.

use std::time::Duration;

use zzz_sexp::Sexp;

use super::checks::probe;
use super::declare::{CHILD_OPTIONS, Place, TOP_OPTIONS};
use super::form::{Form, integer, limit, parsed, positive_duration, several, word};
use super::job::{JobReader, check_size};
use super::options::{OPTIONS, named, output_size};
use super::untaken::Untaken;
use super::{Problem, Problems, head};
use crate::declaration::{LogTo, MAX_SERVICES_IN_UNIT, Ready, Role, Run, Service, Streams};
use crate::definition::Handler;
use crate::monitor::Action;

pub const SERVICE_OPTIONS: [&str; 5] = ["ready", "instances", "start-retries", "log-to", "pid-file"];
/// The heads of the small forms that those take.
pub const PARTS: [&str; 7] = ["port", "probe", "line", "up-for", "output", "stdout", "stderr"];
const READY: &str = r#"expected notify, exit, (port N), (probe JOB), (line "REGEX") or (up-for DURATION)"#;
const MAX_LOGS: usize = 8;

/// The options of a job that mean nothing for a service, and what to do instead.
const NOT_FOR_SERVICES: [(&[&str], &str); 9] = [
    (&["name", "key"], "its name comes first in its form"),
    (&["queue", "priority", "needs", "merge"], "it waits in no queue"),
    (&["require"], "it runs on the node where it is applied"),
    (&["after", "after-any-end"], "use `:start-after`"),
    (&["rollback", "rollback-on"], "it is never finished, so there is nothing to undo"),
    (&["at"], "it starts when it is applied"),
    (&["mail-to", "mail-from", "mail-when"], "use `:log-to`, or `:on-failure`"),
    (&["retry", "retry-on", "retry-progress", "give-up-after", "on-interrupt"], "use `:restart`"),
    (&["on-success"], "make it a set-up step, with `:ready exit`, and have another start after it"),
];

/// A job's options may stand on the service or on its job.
pub fn read(
    form: &Form<'_>,
    body: &[&Sexp],
    mut options: Untaken<'_>,
    place: Place,
    reader: &mut JobReader<'_>,
) -> Option<Service> {
    let [job_form] = body else {
        let place = body.get(1).copied().unwrap_or(form.head);
        reader.problems.add(Problem::at(place, r#"a service has one job, as in (service "web" (run "./server"))"#));
        return None;
    };
    let ready = options.take("ready", reader, ready);
    let instances = options.take("instances", reader, |value, _| integer(value, 1..=MAX_SERVICES_IN_UNIT as u32));
    let start_retries = options.take("start-retries", reader, |value, _| match place {
        Place::Top { essential: true } => Err(Problem::at(value, "what is essential is never restarted")),
        _ => integer(value, 0..=1_000_000),
    });
    let log_to = options.take("log-to", reader, log_to).unwrap_or_default();
    let pid_file = options.take("pid-file", reader, |value, reader| match instances {
        Some(2..) => Err(Problem::at(value, "its instances cannot share one")),
        _ => reader.path(value),
    });

    let mut own = options.into_rest();
    own.retain(|given| is_fit(given.keyword, given.name, place, reader.problems));
    for (keyword, name) in
        job_form.as_list().unwrap_or_default().iter().filter_map(|item| Some((item, item.as_keyword()?)))
    {
        if named(name).is_some() {
            is_fit(keyword, name, place, reader.problems);
        }
    }
    let job = reader.job(job_form)?;
    let mut job = reader.with_options(job, &own);
    job.imply_cwd(reader.folder);
    check_size(job_form, &job, reader.problems);

    let (backoff, labels) = (job.policy.backoff.take(), std::mem::take(&mut job.labels));
    if job.steps.is_some()
        || job.routine().is_some()
        || job.with_handlers().iter().any(|it| it.attachments().next().is_some())
    {
        reader.problems.add(Problem::at(job_form, "a service is one `run` or `sh`, and has no attachments"));
    }
    if job.checks.all().any(|check| check.action == Action::Pause) {
        reader
            .problems
            .add(Problem::at(job_form, "a service cannot be paused").help("a check can note, renice or stop it"));
    }
    let on_failure = job.handler(Handler::OnFailure);
    (job.on_failure, job.handlers) = Default::default();
    Some(Service { run: Run { job, ready, pid_file, log_to }, instances, start_retries, backoff, labels, on_failure })
}

/// The wait of an `up-for` is no part of it.
pub fn start_timeout(role: &Role, usual: Option<Duration>) -> Option<Duration> {
    match role {
        Role::Service(service) if let Some(Ready::UpFor(time)) = service.run.ready => usual.map(|usual| usual + time),
        _ => usual,
    }
}

fn is_fit(keyword: &Sexp, name: &str, place: Place, problems: &mut Problems) -> bool {
    let name = name.to_ascii_lowercase();
    let unfit = |name: &str| NOT_FOR_SERVICES.into_iter().find(|(names, _)| names.contains(&name));
    problems.add(match (unfit(&name), place) {
        (Some((_, advice)), _) => Problem::at(keyword, format!("a service's job takes no `:{name}`")).help(advice),
        (_, Place::Under(_)) if name == "backoff" => Problem::at(keyword, "put `:backoff` on its supervisor"),
        _ if named(&name).is_some() => return true,
        _ => {
            let of_jobs = OPTIONS.iter().map(|option| option.name).filter(|name| unfit(name).is_none());
            let known = SERVICE_OPTIONS.into_iter().chain(CHILD_OPTIONS).chain(TOP_OPTIONS).chain(of_jobs);
            Problem::unknown("option", keyword, &name, ":", known)
        }
    });
    false
}

fn ready(sexp: &Sexp, reader: &mut JobReader<'_>) -> Result<Ready, Problem> {
    let is = |spelt: &str| word(sexp).is_ok_and(|word| word.eq_ignore_ascii_case(spelt));
    match (head(sexp).as_str(), sexp.as_list().unwrap_or_default()) {
        _ if is("notify") => Ok(Ready::Notify),
        _ if is("exit") => Ok(Ready::Exit),
        ("up-for", [_, time]) => positive_duration(time).map(Ready::UpFor),
        ("line", [_, pattern]) => match regex_lite::Regex::new(word(pattern)?) {
            Ok(regex) => Ok(Ready::Line(regex.as_str().into())),
            Err(error) => Err(Problem::at(pattern, format!("this is not a regular expression: {error}"))),
        },
        ("port" | "probe", _) => probe(sexp, reader).map(|(probe, rest)| {
            rest.end(reader, ["timeout"]);
            Ready::Probe(probe)
        }),
        _ => Err(Problem::at(sexp, READY)),
    }
}

fn log_to(sexp: &Sexp, reader: &mut JobReader<'_>) -> Result<Vec<LogTo>, Problem> {
    let logs = if head(sexp).is_empty() { several(sexp, MAX_LOGS)? } else { std::slice::from_ref(sexp) };
    logs.iter().map(|log| one_log(log, reader)).collect()
}

fn one_log(sexp: &Sexp, reader: &mut JobReader<'_>) -> Result<LogTo, Problem> {
    if sexp.as_list().is_none() {
        return Ok(LogTo { streams: Streams::Both, path: reader.path(sexp)?, max_size: None, keep: None });
    }
    let expected = || Problem::at(sexp, r#"expected a path, or (output "PATH"), (stdout "PATH") or (stderr "PATH")"#);
    let form = Form::of(sexp, "a path", reader.problems).ok_or_else(expected)?;
    let [path] = form.arguments[..] else { return Err(expected()) };
    let mut options = Untaken::of(&form);
    let max_size = options.take("max-size", reader, |value, _| limit(value, output_size));
    let keep = options.take("keep", reader, |value, _| integer(value, 0..=1000));
    options.end(reader, ["max-size", "keep"]);
    Ok(LogTo { streams: parsed(form.head)?, path: reader.path(path)?, max_size, keep })
}
