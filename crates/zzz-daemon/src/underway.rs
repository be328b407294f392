//! A job that is more than one command: it has steps, rollbacks to run, or files to be put in its directory first.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use zzz_core::attachment::Content;
use zzz_core::definition::Definition;
use zzz_core::flow::{Begin, Plan};
use zzz_core::job::Job;
use zzz_core::life::Era;
use zzz_core::node::Seat;
use zzz_core::object::Hash;
use zzz_core::surroundings::Inheritance;
use zzz_store::home::Home;
use zzz_store::job_folder::{Furniture, Identity, MAIN_FILE, main_file};
use zzz_store::ledger::{Result, Snapshot};
use zzz_store::papers::prefix_of;

use crate::cluster::Courier;

/// What holds for all of one attempt, and so is worked out once however many steps that has.
pub struct Underway {
    pub identity: Identity,
    pub definition: Definition,
    pub plan: Plan,
    pub inheritance: Arc<Inheritance>,
    pub has_files: bool,
    pub has_users: bool,
    afresh: Era,
    /// Another node may have edited its job, or taken that over.
    version: (Hash, Seat),
    kept: HashMap<PathBuf, bool>,
    furnished: OnceCell<()>,
}

impl Underway {
    pub fn new(ledger: &dyn Snapshot, job: &Job, shared: &Definition, inheritance: Arc<Inheritance>) -> Result<Self> {
        let (definition, afresh) = (job.whole(shared), job.life.afresh);
        let plan = Plan::new(&definition);
        let parts = if afresh > Era(0) { ledger.parts(job.id)? } else { Vec::new() };
        let kept =
            parts.iter().filter(|part| part.born < afresh).map(|it| (plan.folder(it.number), it.group.is_some()));
        Ok(Self {
            identity: Identity { id: job.id, added: job.added },
            has_files: has_files(&definition),
            has_users: definition.tree().iter().any(|it| it.user.is_some()),
            kept: kept.collect(),
            furnished: OnceCell::new(),
            definition,
            plan,
            inheritance,
            afresh,
            version: (job.definition, job.seat),
        })
    }

    pub fn is_of(&self, job: &Job) -> bool {
        self.version == (job.definition, job.seat)
    }

    pub fn furnish(&self, home: &Home) -> io::Result<()> {
        let files = self.definition.with_handlers().into_iter().flat_map(Definition::attachments);
        let files: BTreeMap<_, _> = files.filter_map(|file| Some((self.plan.place_of(file), file.content?))).collect();
        let furniture = Furniture {
            main_file: main_file(&self.definition, Some(self.identity)),
            environment: self.inheritance.to_object().bytes().into(),
            files: files.into_iter().collect(),
            slate: self.afresh.0,
            kept: self.kept.clone(),
        };
        home.furnish(self.identity.id, &furniture)
    }

    /// Readies the directories for one command. What may take long is done on another thread.
    pub async fn prepare(self: &Arc<Self>, home: &Home, courier: Option<&Courier>, begin: Begin) -> io::Result<()> {
        let (this, id, job) = (Arc::clone(self), self.identity.id, home.job(self.identity.id));
        // What has been wiped here must not come back from the ledger.
        let share_wipe = async |folder: &Path| {
            if let Some(courier) = courier {
                courier.send(id, vec![prefix_of(folder)]).await;
            }
        };
        let furnish = async || {
            if let Some(courier) = courier {
                courier.bring_files(id, files_of(&self.definition)).await.map_err(io::Error::other)?;
            }
            let home = home.clone();
            spawn_blocking(move || this.furnish(&home)).await??;
            if self.afresh > Era(0) {
                share_wipe("".as_ref()).await;
            }
            io::Result::Ok(())
        };
        self.furnished.get_or_try_init(furnish).await?;
        for group in self.plan.lineage(begin.number).into_iter().skip(1).filter(|&it| self.plan.is_group(it)) {
            let folder = job.join(self.plan.folder(group));
            // Only people read it, and the first command in it to end syncs the folder.
            if !fs::metadata(folder.join(MAIN_FILE)).is_ok_and(|found| found.len() > 0) {
                fs::create_dir_all(&folder)?;
                fs::write(folder.join(MAIN_FILE), main_file(&self.plan.definition(group), None))?;
            }
        }
        if begin.slate > 0 {
            let (home, folder) = (home.clone(), job.join(self.plan.folder(begin.number)));
            spawn_blocking(move || home.wipe(&folder, begin.slate, &HashMap::new())).await??;
            share_wipe(&self.plan.folder(begin.number)).await;
        }
        Ok(())
    }
}

pub fn files_of(definition: &Definition) -> Vec<Content> {
    definition.with_handlers().into_iter().flat_map(Definition::attachments).filter_map(|file| file.content).collect()
}

pub fn has_files(definition: &Definition) -> bool {
    definition.with_handlers().iter().any(|it| it.attachments().next().is_some())
}
