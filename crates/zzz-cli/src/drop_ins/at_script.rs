//! `at -c`: a job as the shell script that atd would have run.

use anyhow::{Context, Result};
use rustix::process::{getegid, geteuid};
use zzz_api::reply::JobSource;
use zzz_core::definition::{Command, MailWhen};
use zzz_core::language;
use zzz_process::account::Account;

use crate::terminal::Out;

pub fn print(JobSource { source, surroundings, .. }: &JobSource) -> Result<()> {
    let job = language::parse(source.as_bytes(), "/".as_ref())
        .ok()
        .and_then(|mut jobs| jobs.pop())
        .context("its definition does not read")?;
    let (to, mails) = match job.mail_to.clone() {
        Some(to) => (to, i8::from(job.mail_when == Some(MailWhen::Always))),
        None => (Account::own().name(), -1),
    };
    let mut out = Out::new();
    out.line(format_args!("#!/bin/sh\n# atrun uid={} gid={}", geteuid().as_raw(), getegid().as_raw()))?;
    out.line(format_args!("# mail {to} {mails}\numask {:o}", job.umask.unwrap_or(surroundings.umask)))?;

    let inherited = surroundings
        .env
        .iter()
        .filter_map(|it| it.iter().position(|&byte| byte == b'=').map(|at| (&it[..at], &it[at + 1..])));
    let own = job.env.iter().filter_map(|(name, value)| Some((&name[..], value.as_deref()?)));
    let is_name = |name: &[u8]| {
        name.first().is_some_and(|it| !it.is_ascii_digit())
            && name.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_')
    };
    for (name, value) in inherited.chain(own).filter(|(name, _)| is_name(name)) {
        out.bytes(&[name, b"=", &escaped(value), b"; export ", name, b"\n"].concat())?;
    }
    let or_leave = b" || {\n\t echo 'Execution directory inaccessible' >&2\n\t exit 1\n}\n";
    out.bytes(&[b"cd ", &escaped(&job.cwd.unwrap_or_default())[..], or_leave].concat())?;
    out.bytes(&match (job.command, job.stdin) {
        (Command::Sh(script), _) => script.0,
        (Command::Run(argv), Some(script)) if argv == ["/bin/sh".into()] => script.0,
        (command, _) => command
            .argv()
            .iter()
            .map(|word| if word.is_empty() { b"''".into() } else { escaped(word) })
            .collect::<Vec<_>>()
            .join(&b' '),
    })?;
    Ok(out.line("").and_then(|()| out.flush())?)
}

/// As one word for a shell.
fn escaped(text: &[u8]) -> Vec<u8> {
    let one = |&byte: &u8| match byte {
        b'\n' => b"\"\n\"".to_vec(),
        _ if byte.is_ascii_alphanumeric() || b"%/=@+,.:_-".contains(&byte) || !byte.is_ascii() => vec![byte],
        _ => vec![b'\\', byte],
    };
    text.iter().flat_map(one).collect()
}
