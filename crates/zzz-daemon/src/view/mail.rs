//! The mail queue: the jobs that send mail and have not, each with what its last attempt has noted.

use std::fs;

use zzz_api::reply::{self, Delivery, Mail, Unreached};
use zzz_core::bytes::Bytes;
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::queue::Queue;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_store::ledger::{Order, Snapshot};
use zzz_store::workspace::{MAIL_STANDING, Workspace};

use super::search::Found;
use crate::error::Result;
use crate::objects::Objects;

/// How many jobs one page looks at.
const SCAN: u64 = 1000;

/// In the queues that mail goes to unless it is told otherwise. The others may hold millions.
pub fn find(ledger: &dyn Snapshot, after: JobId, limit: u64) -> Result<Found> {
    let is_unsent = |stage: &Stage| !stage.has_ended() || matches!(stage, Stage::Failed | Stage::Interrupted);
    let stages: Vec<_> = Stage::ALL.into_iter().filter(|stage| is_unsent(stage) && *stage != Stage::Held).collect();
    let mut candidates = Vec::new();
    for queue in [Queue::timed_name(), Queue::system_name()] {
        let filter = Filter { queue: Some(queue), ..Filter::at(&stages) }.after(after);
        candidates.extend(ledger.find(&filter, Order::OldestFirst, SCAN + 1)?.iter());
    }
    candidates.sort_unstable();
    let (mut found, mut objects) = (Found::default(), Objects::default());
    for id in candidates {
        if found.ids.len() as u64 == limit || found.scanned == SCAN {
            return Ok(found);
        }
        let job = ledger.listed_job(id)?;
        let is_mail = job.arrival.via == Via::Mail
            || objects.definition(ledger, job.definition)?.routine().is_some_and(|routine| routine.kind().is_mail());
        found.ids.extend(is_mail.then_some(id));
        (found.next, found.scanned) = (Some(id), found.scanned + 1);
    }
    Ok(Found { next: None, ..found })
}

/// `job` has its `why`.
pub fn show(job: reply::Job) -> Mail {
    let noted = fs::read(Workspace::of_command(job.dir.as_path()).folder().join(MAIL_STANDING));
    let delivery =
        noted.ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_else(|| as_asked(&job.argv));
    let (added, due, why) = (job.times.added, job.times.due, job.why.unwrap_or_default());
    Mail { id: job.id, state: job.state, uid: job.uid, added, due, delivery, why }
}

fn as_asked(argv: &[Bytes]) -> Delivery {
    let of =
        |flag: &'static str| argv.windows(2).filter(move |it| *it[0] == *flag.as_bytes()).map(|it| it[1].to_string());
    let recipients = of("--to").map(|address| Unreached { address, why: String::new() }).collect();
    Delivery { from: of("--from").collect(), subject: of("--subject").collect(), size: 0, recipients }
}
