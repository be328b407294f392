//! From a job's directory to a job that goes on from where that one had got.

use std::io;
use std::path::{Path, PathBuf};

use zzz_api::{Fault, FaultKind};
use zzz_core::attempt::{Attempt, Exit, Outcome, Report};
use zzz_core::definition::Definition;
use zzz_core::flow::{LastStart, Part, Plan, Recovered, layout, recover};
use zzz_core::handover::Waybill;
use zzz_core::language::{self, Wanted, no_library};
use zzz_core::life::{Era, Generation};
use zzz_core::object::Object;
use zzz_core::surroundings::Inheritance;
use zzz_core::words::counted;
use zzz_process::{Ending, record};
use zzz_store::foreign::{Copy, Foreign};
use zzz_store::home::{FORMAT, Home};
use zzz_store::job_folder::{ENVIRONMENT, Identity, MAIN_FILE, heading, slate_of};

use crate::attaching::Pins;
use crate::keeper_words;
use crate::submission::{MAX_ENVIRONMENT_BYTES, invalid};

/// No job lives long enough to get here, and there must be room to count on.
const MAX_COUNT: u32 = u32::MAX / 2;

pub struct Resumption {
    pub definition: Definition,
    pub surroundings: Object,
    pub recovered: Recovered,
    /// Each completes "job 42 …".
    pub remarks: Vec<String>,
}

/// What a job that has been handed over comes with.
pub struct Consignment {
    pub waybill: Waybill,
    pub from: String,
}

/// The environment for a directory that has none.
pub enum Fallback {
    /// A job that is handed over usually comes without its own.
    Agreed(Object),
    /// It is remarked on.
    Makeshift(Object),
}

/// A directory whose main file has been read, and nothing else yet.
pub struct Found {
    folder: PathBuf,
    foreign: Foreign,
    source: Vec<u8>,
    pub identity: Option<Identity>,
}

pub fn unreadable(path: &Path, error: &io::Error) -> Fault {
    let kind = if error.kind() == io::ErrorKind::StorageFull { FaultKind::Full } else { FaultKind::Invalid };
    kind.with(format_args!("cannot take in {}: {error}", path.display()))
}

impl Found {
    pub fn at(folder: &Path) -> Result<Self, Fault> {
        let folder = folder.canonicalize().map_err(|error| unreadable(folder, &error))?;
        if let Some(outer) = layout::around(&folder).filter(|outer| outer.join(MAIN_FILE).exists()) {
            return Err(invalid(format_args!(
                "{} is only a part of {}; submit that",
                folder.display(),
                outer.display()
            )));
        }
        let foreign = Foreign::open(&folder).map_err(|error| unreadable(&folder, &error))?;
        let source =
            foreign.read(MAIN_FILE, zzz_sexp::MAX_BYTES).map_err(|it| unreadable(&folder.join(MAIN_FILE), &it))?;
        match heading(&source) {
            (Some(found), _) if found > FORMAT => Err(invalid(zzz_store::home::Error::Newer { path: folder, found })),
            (_, identity) => Ok(Self { folder, foreign, source, identity }),
        }
    }

    pub fn take_in(self, home: &Home, fallback: Fallback, pins: &mut Pins) -> Result<(Resumption, Copy), Fault> {
        let (folder, mut remarks) = (&self.folder, Vec::new());
        if home.root().canonicalize().is_ok_and(|home| home.starts_with(folder)) {
            let advice = format!("to add the job in it, submit the file {MAIN_FILE}");
            return Err(invalid(format_args!("{} holds zzz's home, so it is no job's; {advice}", folder.display())));
        }
        let read = language::read_with(
            &self.source,
            folder,
            Wanted::Jobs,
            Some(&mut |it| pins.attach_within(it, folder)),
            &mut no_library,
        );
        let name = folder.join(MAIN_FILE).display().to_string();
        let jobs = read.map_err(|problems| invalid(problems.located(&name, &self.source)))?.jobs;
        let [definition] = jobs.try_into().map_err(|_| invalid(format_args!("{name} must hold just one job")))?;

        let surroundings = match self.foreign.read(ENVIRONMENT, MAX_ENVIRONMENT_BYTES).map(Object::new) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => match fallback {
                Fallback::Agreed(object) => Ok(object),
                Fallback::Makeshift(object) => {
                    remarks
                        .push(format!("has the present environment, since its directory has no file `{ENVIRONMENT}`"));
                    Ok(object)
                }
            },
            Ok(object) if !is_environment(&object) => Err(io::Error::other("it is damaged; without it, yours is used")),
            other => other,
        };
        let surroundings = surroundings.map_err(|error| unreadable(&folder.join(ENVIRONMENT), &error))?;

        let copy = self.foreign.copy_into(home).map_err(|error| unreadable(folder, &error))?;
        if copy.left_out > 0 {
            remarks.push(format!(
                "goes without {} in its directory: a link, a device or a mount",
                counted(copy.left_out, "thing")
            ));
        }
        let plan = Plan::new(&definition);
        let mut recovered = recover(&plan, |number| last_start(&copy.folder.join(plan.folder(number))));
        recovered.era = recovered.era.max(Era(slate_of(&copy.folder)));
        let counts = recovered.parts.iter().map(|part| part.life.attempts).chain([recovered.attempts, recovered.era.0]);
        if counts.max() > Some(MAX_COUNT) {
            return Err(unreadable(folder, &io::Error::other("a run record in it is damaged")));
        }
        Ok((Resumption { definition, surroundings, recovered, remarks }, copy))
    }
}

fn is_environment(object: &Object) -> bool {
    object.bytes().len() <= MAX_ENVIRONMENT_BYTES
        && object.bytes().ends_with(&[0])
        && Inheritance::from_object(object).is_some()
}

/// By a directory's run record.
pub fn last_start(folder: &Path) -> Option<LastStart> {
    let (generation, attempt) = record::last_start(folder)?;
    let report = record::ending(folder, generation).and_then(|ending| keeper_words::report(ending).ok());
    Some(LastStart { generation: Generation(generation), attempt, report })
}

/// Has the run records of a job that is leaving tell of every step that the ledger knows to be finished. The disk may
/// have refused an ending, or spoilt it since, and the recipient would then run that step again.
pub fn complete_records(job: &Path, plan: &Plan, parts: &[Part]) -> io::Result<()> {
    for Part { number, life, .. } in parts.iter().filter(|part| part.group.is_none() && part.is_finished()) {
        let Some(Attempt { report: Report { outcome: Outcome::Exited(Exit::Code(code)), ended, .. }, .. }) =
            life.history.last()
        else {
            continue;
        };
        let folder = job.join(plan.folder(*number));
        let recorded = last_start(&folder).filter(|start| start.attempt == life.attempts);
        if recorded.as_ref().is_none_or(|start| start.report.is_none()) {
            let generation = recorded.map_or(life.generation, |start| start.generation);
            let outcome = zzz_process::Outcome::Exited(zzz_process::Exit::Code(*code));
            record::supply(&folder, generation.0, Ending { at: ended.0, ..outcome.into() })?;
        }
    }
    Ok(())
}
