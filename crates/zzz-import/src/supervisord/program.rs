//! One process of a `[program:x]` section, as a service.

use std::collections::BTreeMap;
use std::time::Duration;

use zzz_core::declaration::Restart;
use zzz_core::definition::DEFAULT_GRACE;
use zzz_core::signal::Signal;
use zzz_core::units::Exactly;
use zzz_core::words::joined;
use zzz_sexp::Sexp;

use super::Inherited;
use super::scope::{Scope, boolean};
use super::words::{self, UNSET, Word};
use crate::Purpose;
use crate::translation::Draft;

/// Whatever is written to these is what `zzz up` prints anyway.
const OWN_OUTPUT: [&str; 8] = [
    "/dev/stdout",
    "/dev/stderr",
    "/dev/fd/1",
    "/dev/fd/2",
    "/proc/self/fd/1",
    "/proc/self/fd/2",
    "/proc/1/fd/1",
    "/proc/1/fd/2",
];
const USUAL_LOG_BYTES: u64 = 50 << 20;
const USUAL_BACKUPS: u32 = 10;
const USUAL_START_RETRIES: u32 = 3;
const USUAL_STOP_SECONDS: u32 = 10;
/// The job language takes no more. A higher number is how supervisord is told "for ever".
const MOST_BACKUPS: u32 = 1000;
const MOST_START_RETRIES: u32 = 1_000_000;

/// Its name is that of the process. The draft has the program's, so that like processes have equal drafts.
pub fn process(
    scope: &mut Scope<'_>,
    inherited: &Inherited,
    (program, group): (&str, &str),
    purpose: Purpose<'_>,
) -> Option<(String, Draft)> {
    scope.variables = inherited.environment.clone();
    let own = scope.environment();
    scope.variables.extend(own);
    let name = scope.text("process_name").unwrap_or_else(|| program.into());
    let mut env = scope.variables.clone();
    let is_asked_for =
        |variable: &str| !purpose.is_import() || scope.setting("command").is_some_and(|it| it.value.contains(variable));
    for (variable, value) in
        [("SUPERVISOR_ENABLED", "1"), ("SUPERVISOR_PROCESS_NAME", &name), ("SUPERVISOR_GROUP_NAME", group)]
    {
        if is_asked_for(variable) {
            env.entry(variable.into()).or_insert_with(|| value.into());
        }
    }
    let job = job(scope, &mut env);
    let mut service = Draft::new("service", [Sexp::string(program), job.clone().unwrap_or_else(|| Sexp::list([]))]);
    let directory = scope.text("directory").map(|it| inherited.locate(it));
    service.set("cwd", directory.or_else(|| inherited.directory.clone()).map(Sexp::string));
    service.set("user", scope.text("user").or_else(|| inherited.user.clone()).map(Sexp::string));
    service.set("umask", scope.get("umask", umask).or_else(|| inherited.umask.clone()));
    service.set_env(env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    starting(scope, &mut service);
    stopping(scope, &mut service);
    logging(scope, inherited, &mut service);
    job.map(|_| (name, service))
}

/// A variable that is not set here is left for a shell to fill in at each start.
fn job(scope: &mut Scope<'_>, env: &mut BTreeMap<String, String>) -> Option<Sexp> {
    if scope.setting("command").is_none_or(|command| command.value.is_empty()) {
        scope.error("command", format!("[{}] has no command", scope.section.name));
        return None;
    }
    let words = scope.marked("command", words::split)?;
    let late: Vec<_> = env.extract_if(.., |_, value| value.contains(UNSET)).collect();
    if late.is_empty() && words.iter().all(|word| !word.text.contains(UNSET)) {
        return Some(Draft::new("run", words.iter().map(|word| Sexp::string(&word.text))).finish());
    }
    let assignments = late
        .iter()
        .map(|(name, value)| format!("{}={}", Word::whole(name).for_shell(), Word::whole(value).for_shell()));
    let lead = ["exec".to_owned()].into_iter().chain((!late.is_empty()).then(|| "env".into())).chain(assignments);
    Some(Draft::new("sh", [Sexp::string(joined(lead.chain(words.iter().map(Word::for_shell)), " "))]).finish())
}

pub fn umask(text: &str) -> Result<Sexp, String> {
    let mask = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok().filter(|&mask| mask <= 0o777);
    mask.map(|mask| Sexp::word(format_args!("{mask:03o}"))).ok_or_else(|| format!("{text:?} is not an octal mask"))
}

fn seconds(count: u32) -> Sexp {
    Sexp::string(Exactly(Duration::from_secs(count.into())).to_string())
}

fn starting(scope: &mut Scope<'_>, service: &mut Draft) {
    service.set("autostart", (scope.boolean("autostart") == Some(false)).then(|| Sexp::word("#f")));
    let up_for = Some(scope.count("startsecs").unwrap_or(1)).filter(|&count| count > 0);
    service.set("ready", up_for.map(|count| Sexp::list([Sexp::word("up-for"), seconds(count)])));
    let restart = scope.get("autorestart", |text| match boolean(text) {
        Ok(always) => Ok(if always { Restart::Permanent } else { Restart::Temporary }),
        Err(_) if text.eq_ignore_ascii_case("unexpected") => Ok(Restart::Transient),
        Err(_) => Err(format!("{text:?} is not true, false or unexpected")),
    });
    let restart = Some(restart.unwrap_or(Restart::Transient)).filter(|&restart| restart != Restart::Permanent);
    service.set("restart", restart.map(Sexp::word));
    // Whoever has asked for restarts, and set no limit, did not mean it to stay down once its database was away.
    let retries = scope.count("startretries").or(restart.map(|_| USUAL_START_RETRIES));
    service.set("start-retries", retries.map(|count| Sexp::word(count.min(MOST_START_RETRIES))));

    let code = |text: &str| text.trim().parse::<u8>().map_err(|_| format!("{text:?} is not an exit code"));
    let codes =
        scope.get("exitcodes", |text| text.split(',').map(code).collect::<Result<Vec<_>, _>>()).unwrap_or(vec![0]);
    if !codes.contains(&0) && restart == Some(Restart::Transient) {
        scope.warn("exitcodes", "to zzz, 0 is always an expected exit");
    }
    service.set_several("ok-exit", codes.into_iter().filter(|&code| code != 0).map(Sexp::word).collect());
}

fn stopping(scope: &mut Scope<'_>, service: &mut Draft) {
    service.set(
        "stop-signal",
        scope.get("stopsignal", str::parse::<Signal>).filter(|&it| it != Signal::TERM).map(Sexp::word),
    );
    service.set("stop-first", (scope.boolean("stopasgroup") != Some(true)).then(|| Sexp::word("main")));
    if scope.boolean("killasgroup") == Some(false) {
        scope.warn("killasgroup", "zzz always ends every process of a service that it stops");
    }
    let grace = scope.count("stopwaitsecs").unwrap_or(USUAL_STOP_SECONDS);
    service.set("grace", (u64::from(grace) != DEFAULT_GRACE.as_secs()).then(|| seconds(grace)));
}

fn logging(scope: &mut Scope<'_>, inherited: &Inherited, service: &mut Draft) {
    let is_merged = scope.boolean("redirect_stderr") == Some(true);
    let (mut logs, mut own_bound) = (Vec::new(), None);
    for stream in ["stdout", "stderr"] {
        let setting = format!("{stream}_logfile");
        let (bytes, backups) =
            (scope.get(&format!("{setting}_maxbytes"), size), scope.count(&format!("{setting}_backups")));
        let (most, kept) = (bytes.unwrap_or(USUAL_LOG_BYTES), backups.unwrap_or(USUAL_BACKUPS).min(MOST_BACKUPS));
        if backups > Some(kept) {
            scope.warn(&format!("{setting}_backups"), &format!("zzz keeps at most {MOST_BACKUPS}"));
        }
        let file = scope.text(&setting).unwrap_or_else(|| "auto".into());
        match file.to_lowercase().as_str() {
            _ if OWN_OUTPUT.contains(&file.as_str()) => {}
            "auto" if most > 0 && (bytes.is_some() || backups.is_some()) => {
                *own_bound.get_or_insert(0) += most * (u64::from(kept) + 1);
            }
            "auto" => {}
            "none" | "off" | "/dev/null" => {
                scope.warn(&setting, "zzz keeps a bounded log of its own all the same, and `zzz up` prints it");
            }
            "syslog" => scope.warn(&setting, "zzz does not write to syslog"),
            _ if is_merged && stream == "stderr" => {
                scope.warn(&setting, "it is not used, since redirect_stderr is set");
            }
            _ => {
                let mut log =
                    Draft::new(if is_merged { "output" } else { stream }, [Sexp::string(inherited.locate(file))]);
                log.set("max-size", if most == 0 { Sexp::word("infinity") } else { write_size(most) });
                log.set("keep", (most > 0).then(|| Sexp::word(kept)));
                logs.push(log.finish());
            }
        }
    }
    service.set("max-output", own_bound.map(write_size));
    service.set_several("log-to", logs);
}

/// Its KB, MB and GB count in 1024s.
fn size(text: &str) -> Result<u64, String> {
    let lower = text.to_lowercase();
    let in_unit = |(unit, shift)| Some((lower.strip_suffix(unit)?, shift));
    let (number, shift) = [("kb", 10), ("mb", 20), ("gb", 30)].into_iter().find_map(in_unit).unwrap_or((&lower, 0));
    let bytes = number.trim().parse::<u64>().ok().filter(|&number| number <= 1 << (40 - shift));
    bytes.map(|number| number << shift).ok_or_else(|| format!("{text:?} is not a size, such as 50MB"))
}

fn write_size(bytes: u64) -> Sexp {
    let bytes = bytes.clamp(1 << 10, 1 << 50);
    let (shift, unit) = [(30, "G"), (20, "M"), (10, "K")]
        .into_iter()
        .find(|(shift, _)| bytes.trailing_zeros() >= *shift)
        .unwrap_or((0, ""));
    Sexp::word(format_args!("{}{unit}", bytes >> shift))
}
