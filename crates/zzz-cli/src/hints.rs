//! Mistakes that people make with a new job. What is surely one is refused; what may be meant gets a remark.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use zzz_core::attachment::Attachment;
use zzz_core::bytes::Bytes;
use zzz_core::definition::{Command, Definition, Limit};
use zzz_core::language::options::OPTIONS;
use zzz_process::account::Account;

use crate::{Usage, caller};

const SHELL_OPERATORS: [&str; 7] = ["|", "||", "&&", ">", ">>", "<", "2>&1"];

fn cwd(job: &Definition) -> &Path {
    job.cwd.as_ref().map_or(Path::new("."), Bytes::as_path)
}

fn can_find(program: &Bytes, job: &Definition) -> bool {
    can_find_on(None, program, job)
}

/// `path` is what the job inherits, if that is not this process's.
fn can_find_on(path: Option<&OsStr>, program: &Bytes, job: &Definition) -> bool {
    if program.contains(&b'/') {
        return cwd(job).join(program.as_path()).exists();
    }
    let own_path = job.variable("PATH").map(|path| path.as_path().into());
    let path = own_path
        .or_else(|| path.map(OsString::from))
        .or_else(|| env::var_os("PATH"))
        .unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&path).any(|folder| cwd(job).join(folder).join(program.as_path()).exists())
}

fn argv(job: &Definition) -> &[Bytes] {
    match &job.command {
        Command::Run(argv) if job.file_arguments.first().is_none_or(|&(place, _)| place > 0) => argv,
        Command::Run(_) | Command::Sh(_) | Command::Routine(_) => &[],
    }
}

/// Whether the command on this command line came after a `--`.
fn is_set_off(argv: &[Bytes]) -> bool {
    env::args_os().rev().nth(argv.len()).is_some_and(|word| word == "--")
}

fn is_shell_line(argv: &[Bytes]) -> bool {
    matches!(argv, [program] if program.iter().any(|byte| b" \t\n|&;<>$`*(".contains(byte)))
}

/// For a job from the command line whose program is not there, and was plainly not meant as one.
pub fn refuse_slip(job: &Definition) -> Result<(), Usage> {
    let argv @ [program, ..] = argv(job) else { return Ok(()) };
    let hint = if is_shell_line(argv) {
        format!("zzz uses no shell unless asked; to run it in a shell, use: --sh {}", job.command)
    } else if program.contains(&b'=') && !program.starts_with(b"/") && !program.starts_with(b".") {
        format!("zzz uses no shell unless asked; to set a variable, use: --env {program}")
    } else if argv.contains(&"--".into()) && !is_set_off(argv) {
        "no option takes it; join several values with commas, as in: --after 1,2".into()
    } else {
        return Ok(());
    };
    if can_find(program, job) {
        Ok(())
    } else {
        Err(Usage(format!("there is no program named '{program}', and {hint}")))
    }
}

/// The same slip in a file, where the program may yet be made.
pub fn shell_line_in_file(job: &Definition) -> Option<String> {
    let program = argv(job).first().filter(|program| is_shell_line(argv(job)) && !can_find(program, job))?;
    Some(format!("there is no program named '{program}'; `run` takes each word as a string, and `sh` a whole line"))
}

/// One of zzz's options, typed after a command that has no `--` before it.
pub fn late_option(job: &Definition) -> Option<String> {
    late_among(&OPTIONS.iter().map(|option| option.name).collect::<Vec<_>>(), job)
}

pub fn late_among(options: &[&str], job: &Definition) -> Option<String> {
    let is_option = |word: &&Bytes| {
        let name = word.strip_prefix(b"--").and_then(|rest| rest.split(|&byte| byte == b'=').next());
        options.iter().any(|option| name == Some(option.as_bytes()))
    };
    let option = argv(job).iter().find(is_option).filter(|_| !is_set_off(argv(job)))?;
    Some(format!("{option} comes after the command, so it goes to {}; zzz's own options go first", argv(job)[0]))
}

pub fn idle_option(job: &Definition) -> Option<String> {
    if job.takes_any_end() && job.after.is_empty() {
        return Some("--after-any-end does nothing without --after or --after-label".into());
    }
    let policy = &job.policy;
    let option = if policy.retry_on.is_empty() { policy.backoff.map(|_| "--backoff")? } else { "--retry-on" };
    (policy.retries() == Limit::Of(0) && policy.on_interrupt.is_none())
        .then(|| format!("{option} does nothing without --retry or --give-up-after"))
}

pub fn lack_of_mail<'a>(jobs: impl IntoIterator<Item = &'a Definition>) -> Option<String> {
    let mails = |job: &Definition| job.mail_to.is_some() || job.routine().is_some_and(|it| it.kind().is_mail());
    jobs.into_iter().flat_map(Definition::with_handlers).find(|job| mails(job))?;
    let settings = caller::settings().ok()?.mail;
    zzz_routines::mail::Route::lack(&settings)
        .map(|lack| format!("warning: its mail would only wait in `mailq`, since {lack}"))
}

pub fn live_file(job: &Definition) -> Option<String> {
    let all = job.with_handlers();
    let files: Vec<_> = all.iter().flat_map(|it| &it.attached).collect();
    all.iter().find_map(|it| if let Command::Sh(script) = &it.command { live_among(&files, script) } else { None })
}

/// Of a shell command that names one of these files where it was, and not where its copy is.
pub fn live_among(files: &[&Attachment], script: &[u8]) -> Option<String> {
    if files.is_empty() {
        return None;
    }
    let script = String::from_utf8_lossy(script).replace(['"', '\'', '{', '}'], "");
    let words = || script.split(|c: char| c.is_whitespace() || ";|&<>()=`".contains(c));
    // It may have changed to that folder.
    if words().any(|word| word.trim_end_matches('/').ends_with("$ZZZ_FILES")) {
        return None;
    }
    let mut named = words().filter(|word| !word.contains('$')).filter_map(|word| Path::new(word).file_name());
    let name = named.find(|&name| files.iter().any(|file| file.name.as_path().file_name() == Some(name)))?.display();
    Some(format!("warning: the shell will use {name} as it is then; the attached copy is \"$ZZZ_FILES/{name}\""))
}

pub fn shell_operator(job: &Definition) -> Option<String> {
    let operator = argv(job).iter().find(|word| SHELL_OPERATORS.iter().any(|operator| **word == (*operator).into()))?;
    Some(format!("'{operator}' is only an argument, since zzz uses no shell unless asked; --sh asks for one"))
}

/// Only a remark, since an earlier job may yet make what is missing.
pub fn missing_file(job: &Definition) -> Option<String> {
    let missing = missing(job, None).filter(|_| job.after.is_empty() && job.at.is_none())?;
    let is_shared = caller::settings().is_ok_and(|it| it.ledger.is_some());
    Some(match is_shared {
        false => format!("{missing}; the job is queued, but will fail unless that is there when it starts"),
        true if cwd(job).is_dir() => {
            format!("on this node {missing}; the job is queued, but will fail unless its node has that")
        }
        true => format!("on this node {missing}; the job waits for a node that has it"),
    })
}

pub fn refuse_users(jobs: &[Definition]) -> anyhow::Result<()> {
    let users: BTreeSet<_> =
        jobs.iter().flat_map(Definition::with_handlers).filter_map(|job| job.user.as_ref()).collect();
    Ok(users.into_iter().try_for_each(|user| Account::usable(user).map(drop))?)
}

pub fn missing(job: &Definition, path: Option<&OsStr>) -> Option<String> {
    Some(match argv(job) {
        _ if !cwd(job).is_dir() => format!("the directory {} does not exist", cwd(job).display()),
        _ if let Some(file) = job.env_files.iter().find(|file| !file.as_path().exists()) => {
            format!("the env file {file} does not exist")
        }
        [program, ..] if job.env_files.is_empty() && !can_find_on(path, program, job) => {
            let is_here = cwd(job).join(program.as_path()).is_file();
            let here = if is_here { format!(" on PATH (did you mean ./{program}?)") } else { String::new() };
            format!("the program {program} was not found{here}")
        }
        _ => return None,
    })
}

pub fn namesakes(job: &Definition) -> Option<String> {
    let (all, mut first) = (job.with_handlers(), BTreeMap::new());
    for file in all.iter().flat_map(|it| it.attachments()) {
        first.entry(&file.name).or_insert(file.content);
    }
    let hidden = all.iter().flat_map(|it| &it.attached).find(|file| first[&file.name] != file.content)?;
    Some(format!("two attached files are named {}, and $ZZZ_FILES holds only the first", hidden.name))
}
