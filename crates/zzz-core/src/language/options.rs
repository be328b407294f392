//! The options that any job takes. Each is described once, here; files, flags, JSON and help all follow this table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use zzz_sexp::{Sexp, Value};

use super::checks::{self, write_check, write_health};
use super::form::{duration, flag, integer, limit, parsed, parsed_by, positive_duration, several, string, word};
use super::hook::HOOK_OPTIONS;
use super::job::{GROUP_OPTIONS, JobReader, MAX_ARGUMENT_BYTES, argument, write};
use super::{CHILD_OPTIONS, Problem, SCHEDULE_OPTIONS, SERVICE_OPTIONS, attach, queue};
use crate::attachment::Attachment;
use crate::bytes::Bytes;
use crate::definition::{Definition, Dependency, Limit};
use crate::monitor::Gauge;
use crate::name::Tag;
use crate::policy::Backoff;
use crate::selection::Target;
use crate::units::{Exactly, parse_size};

pub(crate) const MAX_DEPENDENCIES: usize = 10_000;
/// For labels, env files and exit codes.
const MAX_LIST: usize = 256;
const MAX_VARIABLES: usize = 10_000;
/// A line of mail holds 998.
const MAX_ADDRESS_BYTES: usize = 990;
const MIN_OUTPUT: u64 = 1024;

pub struct JobOption {
    pub name: &'static str,
    pub placeholder: &'static str,
    pub help: &'static str,
    pub shape: Shape,
    /// No value, written `#f`, puts the option back to its default.
    pub(super) read: fn(&mut Definition, Option<&Sexp>, &mut JobReader<'_>) -> Result<(), Problem>,
    pub(super) write: fn(&Definition) -> Option<Sexp>,
}

/// How a value is put together, for the surfaces that are not S-expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    One,
    /// On the command line it takes no value.
    Flag,
    /// A list of free texts.
    Texts,
    /// A list of items that hold no comma or space.
    Words,
    /// A limit, and perhaps an action.
    Check,
    Variables,
    Job,
}

/// `field: read, write`, where both deal in the field's value with its `Option` or `Vec` taken off.
macro_rules! option {
    ($name:literal $placeholder:literal $shape:ident, $help:literal, $($field:ident).+: $read:expr, $write:expr) => {
        JobOption {
            name: $name,
            placeholder: $placeholder,
            help: $help,
            shape: Shape::$shape,
            read: |job, value, reader| Field::read(&mut job.$($field).+, value, reader, $read),
            write: |job| Field::write(&job.$($field).+, $write),
        }
    };
}

#[rustfmt::skip]
pub const OPTIONS: &[JobOption] = &[
    option!("name" "NAME" One, "A name to know it by",
        name: |value, _| parsed(value), |name| Sexp::string(&**name)),
    option!("queue" "QUEUE" One, "The queue that it waits in [default: default, or timed]",
        queue: |value, _| parsed(value), |name| Sexp::string(&**name)),
    option!("priority" "N" One, "Higher goes first, then oldest [default: 0]",
        priority: |value, _| integer(value, i32::MIN..=i32::MAX), |number| Sexp::word(number)),
    option!("label" "LABEL" Texts, "A label to select it by; may be repeated",
        labels: |value, _| parsed(value), |label| Sexp::string(&**label)),
    option!("at" "TIME" One, "Not before this time, such as 'teatime tomorrow', 'in 90m' or 2030-07-31T14:30",
        at: |value, _| parsed(value), |at| Sexp::string(&at.text)),
    JobOption {
        name: "after", placeholder: "IDS", shape: Shape::Words,
        help: "Not until these jobs have succeeded; cancelled if one cannot",
        read: |job, value, _| value.map_or(Ok(Vec::new()), dependencies).map(|after| job.after = after),
        write: |job| Field::write(&job.after, |dependency| match dependency {
            Dependency::Job(id) => Sexp::word(id),
            Dependency::Named(name) => Sexp::string(&**name),
        }),
    },
    option!("after-any-end" "" Flag, "The jobs that it is after need only have ended, in any way",
        after_any_end: |value, _| flag(value), |_| Sexp::word("#t")),
    option!("key" "KEY" One, "If a job with this key is on record, give its id and add nothing",
        key: |value, _| parsed(value), |key| Sexp::string(&**key)),
    option!("merge" "KEY" One, "Become one job with those that wait under this key and differ only in their stdin",
        merge: |value, _| parsed(value), |key| Sexp::string(&**key)),
    JobOption {
        name: "needs", placeholder: "[NAME=]N", shape: Shape::Words,
        help: "How many units of its queue's resources it is given [default: 1 of each]",
        read: |job, value, _| value.map_or(Ok(Vec::new()), queue::demands).map(|demands| job.demands = demands),
        write: |job| match &job.demands[..] {
            [] => None,
            [only] => Some(Sexp::string(only.to_string())),
            all => Some(Sexp::list(all.iter().map(|it| match &it.resource {
                Some(name) => Sexp::list([Sexp::string(&**name), Sexp::word(it.count)]),
                None => Sexp::word(it.count),
            }))),
        },
    },
    option!("require" "TAG" Texts, "In a cluster, only a node with this tag or name runs it; may be repeated",
        requires: |value, _| parsed(value), |tag| Sexp::string(&**tag)),

    JobOption {
        name: "cwd", placeholder: "DIR", shape: Shape::One,
        help: "The directory that it runs in",
        read: |job, value, reader| {
            value.map(|it| reader.path(it)).transpose().map(|cwd| (job.cwd, job.is_cwd_implied) = (cwd, false))
        },
        write: |job| job.cwd.as_ref().map(Sexp::string),
    },
    JobOption {
        name: "env", placeholder: "NAME=VALUE", shape: Shape::Variables,
        help: "Set a variable; may be repeated",
        read: |job, value, _| value.map_or(Ok(Vec::new()), |value| variables(&job.env, value)).map(|env| job.env = env),
        write: |job| Field::write(&job.env, |(name, value)| {
            Sexp::list([Sexp::string(name), value.as_ref().map_or_else(|| Sexp::word("#f"), Sexp::string)])
        }),
    },
    option!("env-file" "FILE" Texts, "Read variables from this file at each start; they are never stored",
        env_files: |value, reader| reader.path(value), |path| Sexp::string(path)),
    option!("stdin" "TEXT" One, "The text that it reads on its stdin; - takes it from this command's",
        stdin: |value, _| string(value).map(Bytes::from), |text| Sexp::string(text)),
    JobOption {
        name: "attach", placeholder: "FILE", shape: Shape::Texts,
        help: "Keep what this file holds now, for $ZZZ_FILES and for any argument spelt the same; may be repeated",
        read: |job, value, reader| value.map_or(Ok(Vec::new()), |it| attach::read_all(it, reader)).map(|it| job.attach(it)),
        write: |job| Field::write(&job.attached, Attachment::to_sexp),
    },
    option!("user" "USER[:GROUP]" One, "The user that it runs as, if the daemon is root's",
        user: |value, _| user(value), |user| Sexp::string(&**user)),
    option!("umask" "OCTAL" One, "Its umask, such as 027",
        umask: |value, _| umask(value), |mask| Sexp::word(format_args!("{mask:03o}"))),
    option!("nice" "N" One, "Its nice value, from -20 to 19",
        nice: |value, _| integer(value, -20..=19), |number| Sexp::word(number)),
    option!("io-class" "CLASS" One, "Its turn at the disk: idle, best-effort or realtime",
        io_class: |value, _| parsed(value), |class| Sexp::word(class)),
    option!("max-output" "SIZE" One, "How much of its log to keep: the start and the end [default: 64M]",
        max_output: |value, _| output_size(value), |bytes| Sexp::word(bytes)),

    option!("timeout" "DURATION" One, "Stop an attempt that runs this long; it has then failed",
        timeout: |value, _| positive_duration(value), write_duration),
    option!("keep-alive" "DURATION[,ACTION]" Check, "Stop an attempt that goes this long without `zzz alive`; or note, renice or pause it",
        checks.keep_alive: |value, reader| checks::read(value, Gauge::KeepAlive, reader), write_check),
    option!("max-silence" "DURATION[,ACTION]" Check, "As keep-alive, for one that writes no output for this long",
        checks.silence: |value, reader| checks::read(value, Gauge::Silence, reader), write_check),
    option!("max-memory" "SIZE[,ACTION]" Check, "As keep-alive, for one whose processes together hold more memory",
        checks.memory: |value, reader| checks::read(value, Gauge::Memory, reader), write_check),
    option!("max-cpu" "DURATION|N%[,ACTION]" Check, "As keep-alive, for more CPU time, or a higher share of one core",
        checks.cpu: |value, reader| checks::read(value, Gauge::CpuTime, reader), write_check),
    option!("health" "COMMAND" Job, "A shell command or a probe form to try every 10s; three misses in a row stop the attempt",
        checks.health: checks::health, |health| write_health(health)),
    option!("stop-signal" "SIGNAL" One, "How it is asked to stop [default: TERM]",
        stop_signal: |value, _| parsed(value), |signal| Sexp::word(signal)),
    option!("stop-first" "all|main" One, "Which of its processes get that signal first [default: all]",
        stop_first: |value, _| parsed(value), |choice| Sexp::word(choice)),
    option!("grace" "DURATION" One, "How long it has to stop: 0 kills at once, infinity waits [default: 5s]",
        grace: |value, _| limit(value, duration), |grace| write_limit(grace, write_duration)),
    option!("leftovers" "stop|wait" One, "What to do with its descendants when the main process exits [default: stop]",
        leftovers: |value, _| parsed(value), |choice| Sexp::word(choice)),

    option!("ok-exit" "CODES" Words, "Exit codes besides 0 that are a success",
        policy.ok_exit: |value, _| integer(value, 0..=255), |code| Sexp::word(code)),
    option!("retry" "N" One, "How many more attempts after a failure, or infinity [default: 0]",
        policy.retry: |value, _| limit(value, |count| integer(count, 0..=1_000_000)),
        |retries| write_limit(retries, |count| Sexp::word(count))),
    option!("backoff" "BASE,MULTIPLIER,CAP" Words, "The pauses between attempts, or one fixed pause [default: 1s,2,5m]",
        policy.backoff: |value, _| backoff(value), write_backoff),
    option!("retry-on" "CAUSES" Words, "Retry only for these: exit codes, timeout, signal, limit",
        policy.retry_on: |value, _| parsed(value), |failure| Sexp::word(failure)),
    option!("retry-progress" "" Flag, "An attempt that has written a checkpoint spends no retry",
        policy.retry_progress: |value, _| flag(value), |_| Sexp::word("#t")),
    option!("give-up-after" "DURATION" One, "Schedule no retry later than this after the first start",
        policy.give_up_after: |value, _| positive_duration(value), write_duration),
    option!("on-interrupt" "stop|rerun" One, "After a power cut or a killed keeper [default: rerun if it has retries left, steps or checkpoints]",
        policy.on_interrupt: |value, _| parsed(value), |choice| Sexp::word(choice)),
    option!("on-failure" "COMMAND" Job, "A shell command or a job form to run when it fails for good, or is interrupted",
        on_failure: |value, reader| Ok(reader.handler(value)), |&place| Value::Reference(place).into()),
    option!("on-success" "COMMAND" Job, "A shell command or a job form to run when it succeeds",
        on_success: |value, reader| Ok(reader.handler(value)), |&place| Value::Reference(place).into()),
    option!("rollback" "COMMAND" Job, "A shell command or a job form that undoes it, if it fails for good or is cancelled",
        rollback: |value, reader| reader.rollback(value).map(Arc::new), |job| write(job)),
    option!("rollback-on" "failure|manual" One, "With manual, only `zzz rollback` undoes it [default: failure]",
        rollback_on: |value, _| parsed(value), |choice| Sexp::word(choice)),

    option!("mail-to" "ADDRESSES" One, "Mail its output there when it ends",
        mail_to: |value, _| address(value), |to| Sexp::string(to)),
    option!("mail-from" "ADDRESS" One, "The sender of that mail",
        mail_from: |value, _| address(value), |from| Sexp::string(from)),
    option!("mail-when" "output|always|failure" One, "When there is such a mail [default: output, if it has any]",
        mail_when: |value, _| parsed(value), |choice| Sexp::word(choice)),
];

impl Definition {
    /// The first option that the two do not have alike.
    pub(crate) fn other_option(&self, other: &Self) -> Option<&'static str> {
        let value = |option: &JobOption, job: &Self| match option.name.parse() {
            Ok(handler) => job.handler(handler).map(|handler| handler.to_sexp().to_string()),
            Err(_) => (option.write)(job).map(|value| value.to_string()),
        };
        OPTIONS.iter().find(|option| value(option, self) != value(option, other)).map(|option| option.name)
    }
}

pub(super) fn named(name: &str) -> Option<&'static JobOption> {
    OPTIONS.iter().find(|option| option.name.eq_ignore_ascii_case(name))
}

/// The same, but it says why there is none.
pub(super) fn find(keyword: &Sexp, name: &str) -> Result<&'static JobOption, Problem> {
    const OF_SERVICE: &str = "the service around the job";
    // The options of other forms, with what does not take them and what does.
    const MISPLACED: [(&[&str], &str, &str); 6] = [
        (&SERVICE_OPTIONS, "a job", OF_SERVICE),
        (&CHILD_OPTIONS, "a job", OF_SERVICE),
        (&["essential", "start-after", "singleton"], "a job", OF_SERVICE),
        (&GROUP_OPTIONS, "a command", "a `par` or a `seq`"),
        (&SCHEDULE_OPTIONS, "a job", "the schedule around the job"),
        (&HOOK_OPTIONS, "a job", "the hook around the job"),
    ];
    let has_it = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    if let Some((_, here, owner)) = MISPLACED.into_iter().find(|(names, ..)| has_it(names)) {
        let help = format!("it belongs to {owner}; is there a `)` missing before it?");
        return Err(Problem::at(keyword, format!("{here} takes no `:{name}`")).help(help));
    }
    named(name).ok_or_else(|| Problem::unknown("option", keyword, name, ":", OPTIONS.iter().map(|option| option.name)))
}

type Read<T> = fn(&Sexp, &mut JobReader<'_>) -> Result<T, Problem>;

/// A field of a definition that holds a value or none, or a set of them.
trait Field<T> {
    fn read(&mut self, value: Option<&Sexp>, reader: &mut JobReader<'_>, read: Read<T>) -> Result<(), Problem>;
    fn write(&self, write: fn(&T) -> Sexp) -> Option<Sexp>;
}

impl<T> Field<T> for Option<T> {
    fn read(&mut self, value: Option<&Sexp>, reader: &mut JobReader<'_>, read: Read<T>) -> Result<(), Problem> {
        *self = value.map(|value| read(value, reader)).transpose()?;
        Ok(())
    }

    fn write(&self, write: fn(&T) -> Sexp) -> Option<Sexp> {
        self.as_ref().map(write)
    }
}

impl<T: PartialEq> Field<T> for Vec<T> {
    fn read(&mut self, value: Option<&Sexp>, reader: &mut JobReader<'_>, read: Read<T>) -> Result<(), Problem> {
        self.clear();
        for item in value.map_or(Ok(&[][..]), |value| several(value, MAX_LIST))? {
            let item = read(item, reader)?;
            if !self.contains(&item) {
                self.push(item);
            }
        }
        Ok(())
    }

    fn write(&self, write: fn(&T) -> Sexp) -> Option<Sexp> {
        (!self.is_empty()).then(|| Sexp::list(self.iter().map(write)))
    }
}

fn dependencies(sexp: &Sexp) -> Result<Vec<Dependency>, Problem> {
    let mut after = Vec::new();
    for item in several(sexp, MAX_DEPENDENCIES)? {
        match parsed(item)? {
            Target::Ids(range) => after.extend(range.ids().take(MAX_DEPENDENCIES + 1).map(Dependency::Job)),
            Target::Name(name) => after.push(Dependency::Named(name)),
        }
        if after.len() > MAX_DEPENDENCIES {
            return Err(Problem::at(item, format!("a job can wait for at most {MAX_DEPENDENCIES} others")));
        }
    }
    Ok(after)
}

/// Adds to the variables that are already set. The result is sorted, so equal sets have equal hashes.
fn variables(earlier: &[(Bytes, Option<Bytes>)], sexp: &Sexp) -> Result<Vec<(Bytes, Option<Bytes>)>, Problem> {
    let mut all: BTreeMap<_, _> = earlier.iter().cloned().collect();
    for pair in several(sexp, MAX_VARIABLES)? {
        let Some([name, value]) = pair.as_list() else {
            return Err(Problem::at(pair, "expected a name and a value").help(r#"write :env (("NAME" "value"))"#));
        };
        let key = name.as_symbol().map_or_else(|| argument(name), |bare| Ok(bare.into()))?;
        if key.is_empty() || key.contains(&b'=') {
            return Err(Problem::at(name, "a variable's name cannot be empty or hold `=`"));
        }
        let text = (flag(value) != Ok(false)).then(|| argument(value)).transpose()?;
        if key.len() + text.as_deref().map_or(0, <[u8]>::len) >= MAX_ARGUMENT_BYTES {
            return Err(Problem::at(pair, "this is over Linux's limit of 128 KiB for one variable"));
        }
        all.insert(key, text);
    }
    if all.len() > MAX_VARIABLES {
        return Err(Problem::at(sexp, format!("a job can set at most {MAX_VARIABLES} variables")));
    }
    Ok(all.into_iter().collect())
}

pub(super) fn output_size(sexp: &Sexp) -> Result<u64, Problem> {
    match parsed_by(sexp, parse_size)? {
        ..MIN_OUTPUT => Err(Problem::at(sexp, "the least that can be kept is 1K")),
        bytes => Ok(bytes),
    }
}

pub(super) fn backoff(sexp: &Sexp) -> Result<Backoff, Problem> {
    match several(sexp, usize::MAX)? {
        [fixed] => duration(fixed).map(|base| Backoff { base, multiplier: 1.0, cap: base }),
        [base, factor, cap] => {
            let multiplier = word(factor)?.parse().ok().filter(|multiplier| (1.0..=1000.0).contains(multiplier));
            let multiplier = multiplier.ok_or_else(|| Problem::at(factor, "expected a multiplier from 1 to 1000"))?;
            match (Backoff { base: duration(base)?, multiplier, cap: duration(cap)? }) {
                backoff if backoff.cap < backoff.base => Err(Problem::at(cap, "the cap is less than the base")),
                backoff => Ok(backoff),
            }
        }
        _ => Err(Problem::at(sexp, "expected one duration, or three values: a base, a multiplier and a cap")),
    }
}

fn user(sexp: &Sexp) -> Result<Tag, Problem> {
    match parsed::<Tag>(sexp)? {
        user if user.split(':').count() > 2 || user.split(':').any(str::is_empty) => {
            Err(Problem::at(sexp, "expected a user, or a user and a group with a colon between"))
        }
        user => Ok(user),
    }
}

/// It goes into a header, and onto sendmail's command line.
fn address(sexp: &Sexp) -> Result<String, Problem> {
    match word(sexp)?.trim() {
        text if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) => {
            Err(Problem::at(sexp, "an address is one line, and does not start with a dash"))
        }
        text if text.len() > MAX_ADDRESS_BYTES => {
            Err(Problem::at(sexp, format!("this is over the limit of {MAX_ADDRESS_BYTES} bytes")))
        }
        text => Ok(text.into()),
    }
}

fn umask(sexp: &Sexp) -> Result<u32, Problem> {
    let mask = u32::from_str_radix(word(sexp)?, 8).ok().filter(|&mask| mask <= 0o777);
    mask.ok_or_else(|| Problem::at(sexp, "expected an octal number from 000 to 777"))
}

pub(super) fn write_duration(duration: &Duration) -> Sexp {
    Sexp::string(Exactly(*duration).to_string())
}

fn write_limit<T>(limit: &Limit<T>, finite: fn(&T) -> Sexp) -> Sexp {
    match limit {
        Limit::Of(value) => finite(value),
        Limit::Infinity => Sexp::word("infinity"),
    }
}

fn write_backoff(backoff: &Backoff) -> Sexp {
    Sexp::list([write_duration(&backoff.base), Sexp::word(backoff.multiplier), write_duration(&backoff.cap)])
}
