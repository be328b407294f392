//! The forms of routines. Each has its own parts and options, beside those of any job.

use zzz_sexp::Sexp;

use super::form::{Form, Given, flag, several};
use super::job::{JobReader, MAX_ARGUMENT_BYTES};
use super::options::{OPTIONS, Shape, named};
use super::{Problem, head};
use crate::definition::Definition;
use crate::routine::{Backup, Http, Kind, MirrorSite, Role, Routine, SendMail, Setting, VARIABLE};
use crate::words::probably_meant;

/// The heads of the small forms that they take.
pub const PARTS: [&str; 3] = ["url", "from", "to"];
const MAX_VALUES: usize = 1000;
const MAX_CONCURRENCY: u32 = 32;

/// Takes its own options out of `form`.
pub fn read(kind: Kind, form: &mut Form<'_>, reader: &mut JobReader<'_>) -> Definition {
    let (mut routine, mut given, settings) = (kind.blank(), Vec::new(), kind.settings());
    let find = |name: &str| settings.iter().find(|setting| setting.name.eq_ignore_ascii_case(name));
    let mut is_understood = true;
    for &argument in &form.arguments {
        match (argument.as_list(), find(&head(argument)), settings.first()) {
            (Some([_, values @ ..]), Some(setting), _) => given.push((argument, setting, values.iter().collect())),
            (None, _, Some(first)) if first.role == Role::Operand => given.push((argument, first, vec![argument])),
            _ => {
                reader.problems.add(Problem::at(argument, format!("expected {}", usage(kind))));
                is_understood = false;
            }
        }
    }
    form.options.retain(|&Given { keyword, name, value }| {
        let Some(setting) = find(name) else {
            let known = OPTIONS.iter().map(|it| it.name).chain(settings.iter().map(|it| it.name));
            // A slip for one of a job's own options is reported when those are read.
            let meant = probably_meant(name, known).filter(|meant| named(name).is_none() && find(meant).is_some());
            if let Some(meant) = meant {
                reader.problems.add(Problem::unknown("option", keyword, name, ":", [meant]));
            }
            return meant.is_none();
        };
        let values = reader.problems.note(several(value, MAX_VALUES)).filter(|_| flag(value) != Ok(false));
        given.extend(values.map(|values| (keyword, setting, values.iter().collect::<Vec<_>>())));
        false
    });
    let is_missing = |setting: &Setting| {
        setting.role != Role::Option
            && !given.iter().any(|(_, it, values)| it.name == setting.name && !values.is_empty())
    };
    let mut is_whole = !settings.iter().any(is_missing);
    if !is_whole && is_understood {
        reader.problems.add(Problem::at(form.head, format!("expected {}", usage(kind))));
    }
    for (at, (place, Setting { name, shape, .. }, values)) in given.iter().enumerate() {
        let is_repeated = || values.len() > 1 || given[..at].iter().any(|(_, earlier, _)| earlier.name == *name);
        let read = match *shape != Shape::Texts && is_repeated() {
            true => Err(Problem::at(place, format!("`{kind}` takes one `{name}`"))),
            false => routine.fields_mut().read(name, values, reader).map_err(|problem| problem.of_option(name)),
        };
        is_whole &= reader.problems.note(read).is_some();
    }
    let mut flaws = Vec::from_iter(is_whole.then_some(&routine).and_then(flaw));
    let job = routine.into_job();
    let is_too_long =
        |routine: &Routine| Sexp::list(routine.items()).to_string().len() + VARIABLE.len() >= MAX_ARGUMENT_BYTES;
    flaws.extend(
        job.routine().filter(|it| is_too_long(it)).map(|_| "a routine's own options are over the limit of 128 KiB"),
    );
    let has_stdin = form.options.iter().any(|given| given.is("stdin"));
    flaws.extend((job.stdin.is_some() && has_stdin).then_some("`:body` is its `:stdin`; give one of them"));
    flaws.into_iter().for_each(|flaw| reader.problems.add(Problem::at(form.head, flaw)));
    job
}

fn usage(kind: Kind) -> String {
    let parts = kind.settings().iter().filter(|setting| setting.role != Role::Option);
    format!("({kind}{} …)", parts.map(|it| format!(" ({} \"{}\")", it.name, it.placeholder)).collect::<String>())
}

fn flaw(routine: &Routine) -> Option<&'static str> {
    Some(match routine {
        Routine::Backup(Backup { from, .. }) if from.iter().any(|source| source.remote != from[0].remote) => {
            "the sources of one backup are on one host"
        }
        Routine::Backup(Backup { from, to, .. }) if to.remote.is_some() && from[0].remote.is_some() => {
            "rsync cannot copy between two other hosts; the source or the destination is local"
        }
        Routine::Backup(Backup { from, to, .. })
            if from.iter().any(|it| it.remote == to.remote && it.path.as_path().starts_with(to.path.as_path())) =>
        {
            "the source is within the destination"
        }
        Routine::Backup(it) if [it.keep, it.keep_daily, it.keep_weekly, it.keep_monthly].contains(&Some(0)) => {
            "a number of snapshots to keep is at least 1; leave it out to keep all"
        }
        Routine::Backup(it) if it.rsync_options.iter().any(|option| !option.starts_with(b"-")) => {
            "each `:rsync-option` is one word that starts with a dash, as in \"--bwlimit=5M\""
        }
        Routine::Backup(it) if it.rsync_options.iter().any(|option| hides_the_work(option)) => {
            "zzz reads what rsync prints, so an `:rsync-option` cannot silence or reshape that, nor ask for a dry run"
        }
        Routine::MirrorSite(MirrorSite { concurrency: Some(count), .. }) if !(1..=MAX_CONCURRENCY).contains(count) => {
            "`:concurrency` is from 1 to 32"
        }
        Routine::MirrorSite(MirrorSite { max_pages: Some(0), .. }) => "`:max-pages` is at least 1",
        Routine::Http(Http { method: Some(it), .. })
            if it.is_empty() || !it.bytes().all(|it| it.is_ascii_alphabetic()) =>
        {
            "a method is one word, such as PUT"
        }
        Routine::SendMail(SendMail { raw: true, subject: Some(_), .. }) => "a `:raw` message has its own subject",
        _ => return None,
    })
}

fn hides_the_work(rsync_option: &[u8]) -> bool {
    const LONG: [&str; 10] = [
        "quiet",
        "dry-run",
        "list-only",
        "out-format",
        "log-format",
        "info",
        "checksum-choice",
        "cc",
        "stderr",
        "msgs2stderr",
    ];
    match rsync_option.strip_prefix(b"--") {
        Some(long) => LONG.iter().any(|name| long.split(|&byte| byte == b'=').next() == Some(name.as_bytes())),
        // After one of these, the rest is its value.
        None => {
            rsync_option.iter().take_while(|letter| !b"efBMT@".contains(letter)).any(|letter| b"qn".contains(letter))
        }
    }
}
