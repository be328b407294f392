//! The start of a job, a step, a service or an errand, as an order for a keeper.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use zzz_core::bytes::Bytes;
use zzz_core::declaration::{LogTo, Ready, Run, Streams};
use zzz_core::definition::{Command, DEFAULT_GRACE, DEFAULT_MAX_OUTPUT, Definition, Leftovers, Limit, StopFirst};
use zzz_core::flow::{Begin, Role, layout};
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::Generation;
use zzz_core::node::Seat;
use zzz_core::resource::Units;
use zzz_core::routine;
use zzz_core::schedule::Origin;
use zzz_core::signal::Signal;
use zzz_core::surroundings::{self, Inheritance};
use zzz_core::words::joined;
use zzz_process as process;
use zzz_process::output::Stream;
use zzz_process::service::{self, Readiness};
use zzz_process::watch::Rules;
use zzz_service::Start;
use zzz_sexp::Sexp;
use zzz_store::home::{ConfigFile, Home};
use zzz_store::job_folder::{ENVIRONMENT, Identity, MAIN_FILE, main_file};
use zzz_store::workspace;

use crate::attempts::Subject;
use crate::cluster::Warrant;
use crate::errand::{self, Errand};
use crate::site::Site;
use crate::underway::Underway;

/// A start that has been decided.
pub struct Launch {
    pub subject: Subject,
    pub generation: Generation,
    attempt: u32,
    identity: Identity,
    told: Vec<(&'static str, String)>,
    units: Units,
    definition: Definition,
    inheritance: Arc<Inheritance>,
    pub part: Option<(Arc<Underway>, Begin)>,
    pub warrant: Option<Warrant>,
    pub seat: Seat,
    /// The job whose output it is to mail.
    pub quotes: Option<JobId>,
    /// It is `zzz mail-output`, as whichever node has added it knows the program and its settings.
    is_mailer: bool,
}

impl Launch {
    /// Of a job that is one command and no more.
    pub fn of(job: &Job, shared: &Definition, inheritance: Arc<Inheritance>) -> Self {
        Self::new(job, job.whole(shared), inheritance)
    }

    pub fn of_part(job: &Job, underway: Arc<Underway>, begin: Begin) -> Self {
        let definition = Definition { timeout: begin.timeout, ..underway.plan.definition(begin.number) };
        let launch = Self::new(job, definition, Arc::clone(&underway.inheritance));
        let Begin { number, generation, attempt, .. } = begin;
        Self { subject: Subject::Job(job.id, number), generation, attempt, part: Some((underway, begin)), ..launch }
    }

    fn new(job: &Job, definition: Definition, inheritance: Arc<Inheritance>) -> Self {
        let mut told = vec![("ZZZ_JOB", job.id.to_string())];
        if let Some((id, state)) = job.cause {
            told.extend([("ZZZ_CAUSE", id.to_string()), ("ZZZ_CAUSE_STATE", state.word().into())]);
        }
        if let Some(Origin { schedule, time, .. }) = job.schedule() {
            told.push(("ZZZ_SCHEDULE", schedule.to_string()));
            told.push(("ZZZ_SCHEDULED_AT", Timestamp::from(*time).to_string()));
        }
        let is_mailer = job.arrival.via == Via::Mail
            && matches!(&definition.command, Command::Run(argv) if argv.get(1).is_some_and(|word| **word == *b"mail-output"));
        Self {
            warrant: None,
            seat: job.seat,
            quotes: job.cause.map(|(id, _)| id).filter(|_| is_mailer || definition.is_mail_me()),
            is_mailer,
            subject: Subject::Job(job.id, 0),
            generation: job.life.generation,
            attempt: job.life.attempts,
            identity: Identity { id: job.id, added: job.added },
            told,
            units: job.units.clone(),
            definition,
            inheritance,
            part: None,
        }
    }

    pub fn folder(&self, home: &Home) -> PathBuf {
        let mut folder = home.job(self.identity.id);
        if let Some((underway, begin)) = &self.part {
            folder.extend(&underway.plan.folder(begin.number));
        }
        folder
    }

    pub fn into_order(self, site: &Site) -> process::Order {
        let (job, folder) = (site.home.job(self.identity.id), self.folder(&site.home));
        let Self {
            generation,
            attempt,
            identity,
            mut told,
            units,
            mut definition,
            inheritance,
            part,
            warrant,
            is_mailer,
            ..
        } = self;
        if let (true, Command::Run(argv)) = (is_mailer, &mut definition.command) {
            argv[0] = site.program.clone().into();
            definition.env = vec![("ZZZ_CONFIG".into(), Some(ConfigFile::passed_on(site.config_file.as_ref()).into()))];
        }
        told.extend(warrant.map(|warrant| (surroundings::FENCE, warrant.number.to_string())));
        // A handler or an heir can outlast the job whose folder it has shared.
        if definition.cwd.as_ref().is_some_and(|cwd| site.home.is_work_folder(cwd.as_path()) && !cwd.as_path().exists())
        {
            // If this fails, the attempt does, and says why.
            let _ = std::fs::create_dir_all(job.join(layout::WORK));
            definition.cwd = Some(job.join(layout::WORK).into());
        }

        let own = workspace(folder.clone(), &definition);
        let (mut paths, mut owned) = (vec![(workspace::VARIABLE, own.clone())], vec![own.clone()]);
        let mut description = Vec::new();
        // Its rollback may read its output.
        let mut depth = definition.rollback.as_ref().map(|_| 0);
        let is_shared = part.as_ref().map_or(definition.user.is_some(), |(underway, _)| underway.has_users);
        let mut attached = Vec::new();
        told.push(("ZZZ_ATTEMPT", attempt.to_string()));
        match &part {
            None => {
                let environment = inheritance.to_object().bytes().to_vec();
                description = vec![(ENVIRONMENT, environment), (MAIN_FILE, main_file(&definition, Some(identity)))];
            }
            Some((underway, Begin { number, .. })) => {
                let plan = &underway.plan;
                if *number > 0 {
                    description.push((MAIN_FILE, main_file(&plan.definition(*number), None)));
                    depth = Some(folder.iter().count() - job.iter().count());
                    told.push(("ZZZ_STEP", plan.path(*number)));
                }
                if let Some(step) = plan.rollback_around(*number).map(|it| plan.nodes[it].parent) {
                    paths.push((workspace::ROLLBACK_VARIABLE, own));
                    if !plan.is_group(step) {
                        let undone = plan.definition(step);
                        paths[0].1 = workspace(job.join(plan.folder(step)), &undone);
                        owned.extend((undone.user == definition.user).then(|| paths[0].1.clone()));
                    }
                }
                paths.extend(underway.has_files.then(|| ("ZZZ_FILES", job.join(layout::FILES))));
                attached.extend(definition.attached.iter().map(|file| job.join(plan.place_of(file))));
                if let Command::Run(argv) = &mut definition.command {
                    for (at, file) in &definition.file_arguments {
                        argv[*at] = job.join(plan.place_of(file)).into();
                    }
                    if plan.nodes[*number].role == Role::StepsRollback {
                        argv[0] = site.program.clone().into();
                    }
                }
            }
        }

        if let Some(routine) = definition.routine() {
            // Any user can read arguments, and a header or a URL may be a secret.
            told.push((routine::VARIABLE, Sexp::list(routine.items()).to_string()));
            let words = [site.program.clone().into(), "routine".into(), routine.kind().word().into()];
            definition.command = Command::Run(words.into_iter().chain(attached.into_iter().map(Bytes::from)).collect());
            // Root's settings are not for a job that runs as another user.
            let config = ConfigFile::passed_on(site.config_file.as_ref().filter(|_| site.is_own_user(&definition)));
            paths.push(("ZZZ_CONFIG", config));
        }

        let (rules, max_output) = (rules(&definition), definition.max_output.unwrap_or(DEFAULT_MAX_OUTPUT));
        told.extend((!units.0.is_empty()).then(|| (surroundings::RESOURCES, joined(units.0.keys(), " "))));
        let told = told.into_iter().map(|(name, value)| (name as &str, value)).chain(units.variables());
        let mut told: Vec<_> = told.map(|(name, value)| (name, value.as_str().into())).collect();
        told.extend(paths.into_iter().map(|(name, path)| (name, path.into())));
        let oversight =
            process::Oversight { fence: site.fence(warrant), ..site.oversight(&definition, &inheritance, &told) };
        let mut program = site.program(definition, &inheritance, &told);
        let bytes = |path: PathBuf| Bytes::from(path).0.into();
        program.door = Some(bytes(job)).filter(|_| is_shared);
        process::Order {
            folder,
            generation: generation.0,
            attempt,
            description: description.into_iter().map(|(name, text)| (name.into(), text.into())).collect(),
            depth,
            sharing: is_shared.then(|| process::Sharing { own: owned.into_iter().map(bytes).collect() }),
            program,
            rules,
            oversight,
            max_output,
        }
    }
}

/// Where a command keeps its steps and checkpoints. With a `:user`, that is apart from all that the daemon trusts.
fn workspace(folder: PathBuf, command: &Definition) -> PathBuf {
    if command.user.is_some() { folder.join(layout::OWN) } else { folder }
}

pub struct ServiceLaunch {
    pub start: Start,
    pub inheritance: Arc<Inheritance>,
    /// For a singleton in a cluster.
    pub warrant: Option<Warrant>,
}

impl ServiceLaunch {
    pub fn into_order(self, site: &Site) -> process::Order {
        let Self { start: Start { member, generation, attempt, .. }, inheritance, warrant } = self;
        let Run { job, ready, pid_file, log_to } =
            member.service().map(|service| service.run.clone()).unwrap_or_default();
        let told = [
            ("ZZZ_SERVICE", member.name.to_string()),
            ("ZZZ_INSTANCE", member.instance.to_string()),
            ("ZZZ_ATTEMPT", attempt.to_string()),
        ];
        let told = told.into_iter().chain(warrant.map(|warrant| (surroundings::FENCE, warrant.number.to_string())));
        let told: Vec<_> = told.map(|(name, value)| (name, value.as_str().into())).collect();
        let max_output = job.max_output.unwrap_or(DEFAULT_MAX_OUTPUT);
        let probe = |probe| site.probe(probe, &job, &inheritance, &told);
        let copy = |LogTo { streams, path, max_size, keep }| service::Copy {
            path: path.0.into(),
            stream: match streams {
                Streams::Both => None,
                Streams::Stdout => Some(Stream::Stdout),
                Streams::Stderr => Some(Stream::Stderr),
            },
            max_size: max_size.map_or(Some(max_output / 2), Limit::finite),
            older_kept: keep.unwrap_or(1),
        };
        let service = service::Service {
            ready: match ready {
                None => Readiness::UpFor(Duration::ZERO),
                Some(Ready::UpFor(time)) => Readiness::UpFor(time),
                Some(Ready::Notify) => Readiness::Notified,
                Some(Ready::Probe(asked)) => Readiness::Probe(probe(asked)),
                Some(Ready::Line(pattern)) => Readiness::Line(pattern),
                Some(Ready::Exit) => Readiness::Never,
            },
            pid_file: pid_file.map(|path| path.0.into()),
            copies: log_to.into_iter().map(copy).collect(),
        };
        process::Order {
            folder: site.home.service(&member.name),
            generation: generation.0,
            attempt,
            description: vec![(MAIN_FILE.into(), main_file(&job, None).into())],
            depth: None,
            sharing: None,
            rules: Rules { start_timeout: member.child.start_timeout, ..rules(&job) },
            oversight: process::Oversight {
                service: Some(Box::new(service)),
                fence: site.fence(warrant),
                ..site.oversight(&job, &inheritance, &told)
            },
            program: site.program(job, &inheritance, &told),
            max_output,
        }
    }
}

impl Errand {
    pub fn into_order(self, site: &Site) -> process::Order {
        let Self { folder, definition, inheritance, lineage } = self;
        process::Order {
            folder,
            generation: errand::ONLY.0,
            attempt: 1,
            description: vec![(errand::LINEAGE.into(), joined(lineage, "\n").into_bytes().into())],
            depth: None,
            sharing: None,
            rules: rules(&definition),
            oversight: site.oversight(&definition, &inheritance, &[]),
            max_output: definition.max_output.unwrap_or(errand::MAX_OUTPUT),
            program: site.program(definition, &inheritance, &[]),
        }
    }
}

fn rules(definition: &Definition) -> Rules {
    Rules {
        timeout: definition.timeout,
        start_timeout: None,
        stop_signal: definition.stop_signal.unwrap_or(Signal::TERM).0,
        asks_main_first: definition.stop_first == Some(StopFirst::Main),
        grace: definition.grace.map_or(Some(DEFAULT_GRACE), Limit::finite),
        wait_for_leftovers: definition.leftovers == Some(Leftovers::Wait),
    }
}
