//! From a request to declarations that are checked and ready for the ledger.

use std::sync::Arc;

use zzz_api::request::{Apply, DeclarationFile};
use zzz_api::{Fault, FaultKind};
use zzz_core::declaration::{Declared, Source};
use zzz_core::language::{self, Wanted};
use zzz_core::name::{Name, Tag};
use zzz_core::object::Object;
use zzz_service::{File, Plan};

use crate::submission;

const MAX_SOURCE_NAME_BYTES: usize = 4096;

pub struct Application {
    pub files: Vec<File>,
    /// Each with its slots.
    pub queues: Vec<(Source, Name, u32)>,
    /// All that the files refer to.
    pub objects: Vec<Object>,
    pub is_dry_run: bool,
}

/// `own_session` is the run of `zzz up` that this daemon belongs to.
pub fn check(Apply { files, dry_run, up }: Apply, own_session: Option<&Tag>) -> Result<Application, Fault> {
    let mut application =
        Application { files: Vec::new(), queues: Vec::new(), objects: Vec::new(), is_dry_run: dry_run };
    let (session, surroundings) = up.map(|up| (up.session, up.surroundings)).unzip();
    if session.is_some() && session.as_ref() != own_session {
        return Err(FaultKind::Refused.with("the daemon that answers does not belong to this run of `zzz up`"));
    }
    application.objects.extend(surroundings.as_ref().map(submission::environment).transpose()?);
    let surroundings = application.objects.first().map(Object::hash);
    for DeclarationFile { name, source: text, directory } in files {
        let (source, folder) = (
            Source { name, session: own_session.cloned(), is_from_up: session.is_some() },
            submission::absolute(directory)?,
        );
        if !(1..=MAX_SOURCE_NAME_BYTES).contains(&source.name.len()) {
            return Err(
                FaultKind::Invalid.with(format_args!("a file's name is 1 to {MAX_SOURCE_NAME_BYTES} bytes long"))
            );
        } else if application.files.iter().any(|file| file.source == source) {
            return Err(FaultKind::Invalid.with(format_args!("{} is given twice", source.name)));
        }
        let contents = language::read(&text, &folder, Wanted::Declarations);
        let contents =
            contents.map_err(|problems| FaultKind::Invalid.with(problems.located(&source.name.to_string(), &text)))?;
        let mut plans = Vec::new();
        for declaration in contents.declarations {
            let object = declaration.to_object(&folder);
            match declaration.of {
                Declared::Queue { name, slots } => application.queues.push((source.clone(), name, slots)),
                Declared::Unit(top) => {
                    plans.push(Arc::new(Plan::new(top, object.hash())));
                    application.objects.push(object);
                }
            }
        }
        application.files.push(File { source, plans, surroundings });
    }
    Ok(application)
}
