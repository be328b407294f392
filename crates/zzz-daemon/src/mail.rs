//! The job that mails another's output: as cron does for the run of a schedule, and as at does for any other.

use zzz_core::bytes::Bytes;
use zzz_core::config::Mail;
use zzz_core::definition::{Command, Definition, Leftovers};
use zzz_core::job::Job;
use zzz_core::policy::Policy;
use zzz_core::routine::Kind;
use zzz_store::home::ConfigFile;

use crate::almanac::Almanac;
use crate::login;

/// A line of mail holds 998 bytes.
const MAX_VALUE_BYTES: usize = 900;
/// Filters go by these. Cron lists every variable, but any other may be a secret.
const TOLD: [&str; 6] = ["SHELL", "PATH", "MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"];

/// `definition` is the whole of the job's.
pub fn job_for(job: &Job, definition: &Definition, to: &str, even_if_empty: bool, almanac: &Almanac) -> Definition {
    let (options, headers) = match job.schedule() {
        Some(_) => (&["-FCronDaemon", "-i", "-B8BITMIME", "-oem"][..], as_cron(definition, to)),
        None => (&["-i"][..], as_at(job, definition, to)),
    };
    let mut argv = vec![almanac.program.clone().into(), "mail-output".into()];
    argv.push(format!("--attempt={}", job.life.attempts).as_str().into());
    argv.extend(definition.user.iter().map(|user| format!("--user={user}").as_str().into()));
    argv.extend(even_if_empty.then(|| "--even-if-empty".into()));
    argv.extend(["--to", to, "--"].map(Bytes::from));
    argv.extend(options.iter().map(|&word| word.into()));
    let line = |(name, value): &(&str, String)| {
        format!("{name}: {}\n", &value[..value.floor_char_boundary(MAX_VALUE_BYTES.max(to.len()))])
    };
    Definition {
        command: Command::Run(argv),
        name: format!("mail-{}", job.id).parse().ok(),
        cwd: Some("/".into()),
        env: vec![("ZZZ_CONFIG".into(), Some(ConfigFile::passed_on(almanac.config_file.as_ref()).into()))],
        stdin: Some(headers.iter().map(line).chain(["\n".into()]).collect::<String>().as_str().into()),
        // A sendmail may leave a process behind to deliver.
        leftovers: Some(Leftovers::Wait),
        // The usual limit, since settings that do not read are one of the things that it waits out.
        policy: Policy { give_up_after: Some(Mail::default().give_up_after), ..Kind::SendMail.policy() },
        ..Definition::default()
    }
}

fn as_cron(definition: &Definition, to: &str) -> Vec<(&'static str, String)> {
    let user =
        definition.user.as_deref().and_then(|user| user.split(':').next()).map_or_else(login::name, String::from);
    let command = match &definition.command.argv()[..] {
        [_, flag, script] if **flag == *b"-c" => script.to_string(),
        _ => definition.command.to_string(),
    };
    let host = Bytes::from(rustix::system::uname().nodename().to_bytes());
    let or = |name, usual: &str| definition.variable(name).map_or(usual.into(), Bytes::to_string);
    let mut headers = vec![
        ("From", definition.mail_from.clone().unwrap_or("root (Cron Daemon)".into())),
        ("To", to.into()),
        ("Subject", format!("Cron <{user}@{host}> {command}")),
        ("MIME-Version", "1.0".into()),
        ("Content-Type", or("CONTENT_TYPE", "text/plain; charset=UTF-8")),
        ("Content-Transfer-Encoding", or("CONTENT_TRANSFER_ENCODING", "8bit")),
        ("X-Cron-Env", format!("<LOGNAME={user}>")),
    ];
    headers.extend(
        TOLD.into_iter().filter_map(|name| Some(("X-Cron-Env", format!("<{name}={}>", definition.variable(name)?)))),
    );
    headers
}

fn as_at(job: &Job, definition: &Definition, to: &str) -> Vec<(&'static str, String)> {
    let headers = [("Subject", format!("Output from your job {:8}", job.id.0)), ("To", to.into())];
    headers.into_iter().chain(definition.mail_from.clone().map(|from| ("From", from))).collect()
}
