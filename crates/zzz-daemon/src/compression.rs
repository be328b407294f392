//! Going through the ended jobs in the order of their ends, to compress their logs once they are old.

use std::path::Path;
use std::{fs, io};

use zzz_core::flow::layout::{OWN_ROLLBACK, STEPS, STEPS_ROLLBACK};
use zzz_core::id::JobId;
use zzz_core::language::MAX_STEP_DEPTH;
use zzz_core::time::Time;
use zzz_store::home::Home;
use zzz_store::ledger::{History, Order, Result, Snapshot};

use crate::cluster::Courier;

/// Small, so that the caretaker soon looks at its other chores.
const STRIDE: u64 = 16;

/// How far it has got. To lose this costs only a second look.
pub struct Compression {
    done: Option<(Time, JobId)>,
    /// While there is work: the jobs that ended up to then are old.
    pub until: Option<Time>,
}

/// The first jobs to have ended beyond `from`, of either history.
pub fn ended_after(ledger: &dyn Snapshot, from: Option<(Time, JobId)>, limit: u64) -> Result<Vec<(Time, JobId)>> {
    let mut ended = ledger.ended(History::Added, Order::OldestFirst, from, limit)?;
    ended.extend(ledger.ended(History::Scheduled, Order::OldestFirst, from, limit)?);
    ended.sort_unstable();
    ended.truncate(limit as usize);
    Ok(ended)
}

impl Compression {
    pub fn resume(home: &Home) -> Self {
        let noted = fs::read_to_string(home.compression_note()).ok().and_then(|text| text.trim_end().parse().ok());
        Self { done: noted.map(|time| (Time(time), JobId::MAX)), until: None }
    }

    /// The next few that are old. With none, the work is over.
    pub fn next(&mut self, ledger: &dyn Snapshot) -> Result<Vec<(Time, JobId)>> {
        let Some(until) = self.until.take() else { return Ok(Vec::new()) };
        // The clock has been set back.
        self.done = self.done.filter(|&(done, _)| done <= until);
        let mut old = ended_after(ledger, self.done, STRIDE)?;
        old.retain(|&(ended, _)| ended <= until);
        self.until = (old.len() as u64 == STRIDE).then_some(until);
        Ok(old)
    }

    pub fn compress(&mut self, home: &Home, courier: Option<&Courier>, jobs: &[(Time, JobId)]) {
        for &(ended, id) in jobs {
            let _turn = courier.map(|courier| courier.hold_off(id));
            // A job that has been removed meanwhile is no trouble.
            if let Some(error) = pack_all(&home.job(id), &home.scratch(), 0).err().filter(|_| home.job(id).exists()) {
                crate::complain(format_args!("cannot compress the log of job {id}: {error}"));
            }
            self.done = Some((ended, id));
        }
        if let Some((Time(done), _)) = self.done.filter(|_| self.until.is_none()) {
            let _ = fs::write(home.compression_note(), format!("{done}\n"));
        }
    }
}

/// With its steps and rollbacks. It follows no link, and stays out of `own/`, which is another user's.
fn pack_all(folder: &Path, scratch: &Path, depth: usize) -> io::Result<()> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    if !is_folder(folder) || depth > MAX_STEP_DEPTH + 1 {
        return Ok(());
    }
    let steps = Some(folder.join(STEPS)).filter(|steps| is_folder(steps)).map(fs::read_dir).transpose()?;
    let steps = steps.into_iter().flatten().flatten().map(|step| step.path());
    let mut inner = steps.chain([OWN_ROLLBACK, STEPS_ROLLBACK].map(|name| folder.join(name)));
    zzz_process::output::pack(folder, scratch).and_then(|()| inner.try_for_each(|it| pack_all(&it, scratch, depth + 1)))
}
