//! Translation between jobs and keepers, neither of which knows the other's words.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use zzz_core::attempt::{Exit, Interruption, Outcome, Report};
use zzz_core::definition::{DEFAULT_GRACE, DEFAULT_MAX_OUTPUT, Definition, Leftovers, Limit};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Event, Generation, Intent};
use zzz_core::signal::Signal;
use zzz_core::state::State;
use zzz_core::surroundings::Inheritance;
use zzz_core::time::Time;
use zzz_process as process;
use zzz_process::watch::{self, Rules};
use zzz_store::home::{Home, MAIN_FILE, main_file};

/// A start that has been decided.
pub struct Launch {
    pub job: JobId,
    pub generation: Generation,
    attempt: u32,
    cause: Option<(JobId, State)>,
    definition: Definition,
    inheritance: Arc<Inheritance>,
}

impl Launch {
    pub fn of(job: &Job, shared: &Definition, inheritance: Arc<Inheritance>) -> Self {
        let (generation, attempt) = (job.life.generation, job.life.attempts);
        let definition = job.whole(shared);
        Self { job: job.id, generation, attempt, cause: job.cause, definition, inheritance }
    }

    pub fn into_order(self, home: &Home, program: &Path) -> process::Order {
        let Self { job, generation, attempt, cause, definition, inheritance } = self;
        let (folder, description) = (home.job(job), main_file(&definition));
        let cwd = definition.cwd.unwrap_or_else(|| "/".into());

        let mut env = Vec::with_capacity(512);
        let mut set =
            |name: &[u8], value: &[u8]| [name, b"=", value, b"\0"].into_iter().for_each(|part| env.extend(part));
        definition.env.iter().for_each(|(name, value)| set(name, value));
        set(b"PWD", &cwd);
        set(b"ZZZ", program.as_os_str().as_bytes());
        set(b"ZZZ_HOME", home.root().as_os_str().as_bytes());
        set(b"ZZZ_JOB", job.to_string().as_bytes());
        set(b"ZZZ_JOB_DIR", folder.as_os_str().as_bytes());
        set(b"ZZZ_ATTEMPT", attempt.to_string().as_bytes());
        if let Some((id, state)) = cause {
            set(b"ZZZ_CAUSE", id.to_string().as_bytes());
            set(b"ZZZ_CAUSE_STATE", state.word().as_bytes());
        }
        let program = process::Program {
            argv: definition.command.argv().into_iter().map(|word| word.0.into()).collect(),
            inherited_env: inheritance.env.clone().into(),
            env_files: definition.env_files.into_iter().map(|file| file.0.into()).collect(),
            env: env.into(),
            cwd: cwd.0.into(),
            stdin: definition.stdin.unwrap_or_default().0.into(),
            umask: inheritance.umask,
            open_files: inheritance.open_files,
            nice: definition.nice,
        };
        let rules = Rules {
            timeout: definition.timeout,
            stop_signal: definition.stop_signal.unwrap_or(Signal::TERM).0,
            grace: definition.grace.map_or(Some(DEFAULT_GRACE), Limit::finite),
            wait_for_leftovers: definition.leftovers == Some(Leftovers::Wait),
        };
        let (description, max_output) = ((MAIN_FILE.into(), description.into()), definition.max_output);
        let max_output = max_output.unwrap_or(DEFAULT_MAX_OUTPUT);
        process::Order { folder, generation: generation.0, attempt, description, program, rules, max_output }
    }
}

pub fn keeper_intent(intent: Intent) -> watch::Intent {
    match intent {
        Intent::Run => watch::Intent::Run,
        Intent::Freeze => watch::Intent::Freeze,
        Intent::Cancel | Intent::Remove => watch::Intent::Stop,
    }
}

pub fn event(generation: Generation, ending: process::Ending) -> Event {
    let exit = |exit| match exit {
        process::Exit::Code(code) => Exit::Code(code),
        process::Exit::Signal(signal) => Exit::Signal(Signal(signal)),
    };
    let outcome = match ending.outcome {
        process::Outcome::Void(reason) => return Event::AttemptVoid(generation, reason),
        process::Outcome::Exited(how) => Outcome::Exited(exit(how)),
        process::Outcome::TimedOut(limit, how) => Outcome::TimedOut(limit, exit(how)),
        process::Outcome::Stopped(how) => Outcome::Stopped(exit(how)),
        process::Outcome::NotRun { code, reason } => Outcome::NotRun { code, reason },
        process::Outcome::Interrupted(cause) => Outcome::Interrupted(match cause {
            process::Interruption::KeeperKilled => Interruption::KeeperKilled,
            process::Interruption::Restart => Interruption::Restart,
            process::Interruption::Shutdown => Interruption::Shutdown,
            process::Interruption::RecordDamaged => Interruption::RecordDamaged,
        }),
    };
    let report =
        Report { ended: Time(ending.at), outcome, leftovers: ending.leftovers, output_lost: ending.output_lost };
    Event::AttemptEnded(generation, report)
}
