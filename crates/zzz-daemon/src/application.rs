//! From a request to declarations that are checked and ready for the ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use zzz_api::request::{Apply, Crontab, DeclarationFile, NewSchedule};
use zzz_api::{Fault, FaultKind};
use zzz_core::bytes::Bytes;
use zzz_core::declaration::{Declaration, Declared, Source};
use zzz_core::hook::{self, Hook};
use zzz_core::language;
use zzz_core::name::{Name, Tag};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::Settings;
use zzz_core::schedule::Schedule;
use zzz_core::surroundings::Surroundings;
use zzz_service::{File, Plan};

use crate::attaching::Pins;
use crate::submission::{self, invalid};

const MAX_SOURCE_NAME_BYTES: usize = 4096;

#[derive(Default)]
pub struct Application {
    pub files: Vec<File>,
    pub folders: Vec<Folder>,
    pub queues: Vec<(Source, Name, Settings)>,
    pub schedules: Vec<Wanted>,
    pub hooks: Vec<(hook::Record, Hook)>,
    /// All that the files refer to.
    pub objects: Vec<Object>,
    /// To be kept with its one file.
    pub text: Option<Bytes>,
    pub is_dry_run: bool,
    pub is_from_up: bool,
}

pub struct Wanted {
    pub source: Option<Source>,
    pub schedule: Schedule,
    pub declaration: Hash,
    pub surroundings: Option<Hash>,
}

pub struct Folder {
    source: Source,
    spared: BTreeSet<Bytes>,
}

impl Folder {
    /// For a source that is not among the files.
    pub fn has_lost(&self, source: &Source) -> bool {
        let parent = source.name.as_path().parent().unwrap_or("".as_ref()).to_owned().into();
        Source { name: parent, ..source.clone() } == self.source && !self.spares(source)
    }

    pub fn spares(&self, source: &Source) -> bool {
        self.spared.contains(&source.name)
    }
}

/// `own_session` is the run of `zzz up` that this daemon belongs to.
pub fn check(
    Apply { files, folders, dry_run, up }: Apply,
    own_session: Option<&Tag>,
    pins: &mut Pins,
) -> Result<Application, Fault> {
    let mut application = Application { is_dry_run: dry_run, is_from_up: up.is_some(), ..Application::default() };
    let (session, surroundings) = up.map(|up| (up.session, up.surroundings)).unzip();
    if session.is_some() && session.as_ref() != own_session {
        return Err(FaultKind::Refused.with("the daemon that answers does not belong to this run of `zzz up`"));
    }
    let surroundings = application.capture(surroundings)?;
    let source = |name| Source { name, session: own_session.cloned(), is_from_up: session.is_some() };
    let mut names = BTreeSet::new();
    for DeclarationFile { name, source: text, directory } in files {
        if !(1..=MAX_SOURCE_NAME_BYTES).contains(&name.len()) {
            return Err(invalid(format_args!("a file's name is 1 to {MAX_SOURCE_NAME_BYTES} bytes long")));
        } else if !names.insert(name.clone()) {
            return Err(invalid(format_args!("{name} is given twice")));
        }
        application.add_file(source(name), &text, directory, surroundings, pins)?;
    }
    let folders =
        folders.into_iter().map(|it| Folder { source: source(it.name), spared: it.spared.into_iter().collect() });
    Ok(Application { folders: folders.collect(), ..application })
}

pub fn by_hand(
    NewSchedule { schedule, directory, surroundings }: NewSchedule,
    pins: &mut Pins,
) -> Result<Application, Fault> {
    let (mut application, folder) = (Application::default(), submission::absolute(directory)?);
    let surroundings = application.capture(surroundings)?;
    let form = submission::pinned(schedule.to_sexp(), &folder, pins)?;
    let declaration = Declaration { of: language::declare(&form, &folder).map_err(invalid)?, form };
    let object = declaration.to_object(&folder);
    if let Declared::Schedule(schedule) = declaration.of {
        application.add_schedule(None, *schedule, object, surroundings);
    }
    Ok(application)
}

/// What its schedules belong to.
pub fn crontab_of(user: &str) -> Bytes {
    format!("crontab:{user}").as_str().into()
}

/// It outlasts any run of `zzz up`, as a crontab in cron's spool does a container.
pub fn crontab(user: &str, crontab: Option<Crontab>, pins: &mut Pins) -> Result<Application, Fault> {
    let (text, translation) = crontab.map(|crontab| (crontab.text, crontab.source)).unzip();
    if text.as_ref().is_some_and(|text| text.len() > zzz_sexp::MAX_BYTES) {
        return Err(invalid(format_args!("the crontab is over the limit of {} MiB", zzz_sexp::MAX_BYTES >> 20)));
    }
    let mut application = Application { text, ..Application::default() };
    let source = Source { name: crontab_of(user), session: None, is_from_up: false };
    application.add_file(source, &translation.unwrap_or_default(), Some("/".into()), None, pins).map(|()| application)
}

impl Application {
    /// What is declared for a whole cluster must not end with one node's run of `zzz up`.
    pub fn share(&mut self) {
        let queues = self.queues.iter_mut().map(|(source, ..)| source);
        let schedules = self.schedules.iter_mut().filter_map(|wanted| wanted.source.as_mut());
        let hooks = self.hooks.iter_mut().map(|(record, _)| &mut record.source);
        queues.chain(schedules).chain(hooks).for_each(|source| *source = source.lasting());
        let lasting = self.folders.iter().map(|it| Folder { source: it.source.lasting(), spared: it.spared.clone() });
        self.folders.extend(lasting.collect::<Vec<_>>());
    }

    fn capture(&mut self, surroundings: Option<Surroundings>) -> Result<Option<Hash>, Fault> {
        let object = surroundings.as_ref().map(submission::environment).transpose()?;
        let hash = object.as_ref().map(Object::hash);
        self.objects.extend(object);
        Ok(hash)
    }

    fn add_file(
        &mut self,
        source: Source,
        text: &[u8],
        directory: Option<Bytes>,
        surroundings: Option<Hash>,
        pins: &mut Pins,
    ) -> Result<(), Fault> {
        let (folder, library) = (submission::absolute(directory)?, &mut pins.library());
        let contents = language::read_with(
            text,
            &folder,
            language::Wanted::Declarations,
            Some(&mut |it| pins.attach(it, &folder)),
            library,
        );
        let contents = contents.map_err(|problems| invalid(problems.located(&source.name.to_string(), text)))?;
        let mut plans = Vec::new();
        for declaration in contents.declarations {
            let object = declaration.to_object(&folder);
            match declaration.of {
                Declared::Queue { name, settings } => self.queues.push((source.clone(), name, settings)),
                Declared::Schedule(schedule) => {
                    self.add_schedule(Some(source.clone()), *schedule, object, surroundings);
                }
                Declared::Hook(hook) => {
                    let (name, source, declaration) = (hook.name.clone(), source.clone(), object.hash());
                    self.hooks.push((hook::Record { name, source, declaration, surroundings }, *hook));
                    self.objects.push(object);
                }
                Declared::Unit(top) => {
                    plans.push(Arc::new(Plan::new(top, object.hash())));
                    self.objects.push(object);
                }
            }
        }
        self.files.push(File { source, plans, surroundings });
        Ok(())
    }

    fn add_schedule(&mut self, source: Option<Source>, schedule: Schedule, object: Object, surroundings: Option<Hash>) {
        self.schedules.push(Wanted { source, schedule, declaration: object.hash(), surroundings });
        self.objects.push(object);
    }
}
