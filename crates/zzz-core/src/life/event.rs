//! What can happen to a job, and what can be decided about it.

use std::time::Duration;

use super::{End, Epoch, Generation, Intent, Wait};
use crate::attempt::Report;
use crate::definition::Handler;
use crate::handover::{Handover, Settlement, Waybill};
use crate::id::{Ids, JobId};
use crate::load::Strain;
use crate::state::State;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The ledger has given it a slot.
    Claimed(Epoch),
    AttemptEnded(Generation, Report),
    /// It is certain that the attempt never ran, and never will.
    AttemptVoid(Generation, String),
    Due,
    /// The first job that it still needs is now this one, or there is none.
    Needs(Option<JobId>),
    DependencyLost(JobId),
    /// The `adding` hooks have let it in.
    Admitted {
        needs: Option<JobId>,
    },
    /// One of them has not. Completes "hook …".
    Refused(String),
    /// Its work goes to this job.
    Merge(JobId),
    /// It takes on the work of this many more.
    Absorb(u64),
    /// Its work goes to these.
    Split(Ids),
    /// Its merge is undone.
    Unmerge {
        needs: Option<JobId>,
        paused: bool,
    },
    Cancel,
    Remove,
    Pause,
    Resume,
    /// Its queue gives way to the load, or need no longer.
    Yield(Strain),
    Proceed,
    /// Its queue cannot give it what it needs, for this reason.
    Misfit(String),
    Retry {
        needs: Option<JobId>,
    },
    Edit,
    /// An edit of only its nice value or its I/O class.
    Renice,
    /// Its `at` has been edited.
    Retime,
    /// By hand. With `then_retry`, it is the rest of one that has failed, before the job is run again.
    RollBack {
        then_retry: bool,
    },
    RolledBack {
        is_whole: bool,
    },
    /// Stop rolling back.
    Abandon,
    /// For a hand-over. With `stops`, an attempt that is running is stopped first.
    Hold {
        handover: Box<Handover>,
        stops: bool,
    },
    Settle(Waybill, Settlement),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Start {
        attempt: u32,
    },
    Steer(Intent),
    Wait(Wait),
    Again {
        after: Duration,
    },
    Park,
    Hold,
    /// It is as it was before it was held.
    Release,
    Amend,
    End(End),
    Run(Handler),
    /// Its output, if its `mail-when` is met.
    Mail,
    RollBack,
    StopRollback,
    Forget,
    /// The event is about a time that has passed. Nothing changes.
    Stale,
    /// What was asked for is already so. Nothing changes.
    Already,
    /// What was asked for cannot be done in this state. Nothing changes.
    Refuse(State),
}

impl Decision {
    pub fn changes_nothing(self) -> bool {
        matches!(self, Self::Stale | Self::Already | Self::Refuse(_))
    }
}
