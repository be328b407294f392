//! The trace: each event, and the decisions that it caused, in words that outlast the code that wrote them.

use std::borrow::Cow;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::handover::Settlement;
use crate::id::IdRange;
use crate::life::{Decision, End, Event, Intent, Wait};
use crate::monitor::Breach;
use crate::name::Name;
use crate::time::Time;
use crate::units::Exactly;
use crate::words::counted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub jobs: Option<IdRange>,
    pub event: Note,
    pub decisions: Vec<Note>,
    /// The service or supervisor that it is about.
    pub service: Option<Name>,
    /// The schedule that it is about, or that its job has come of.
    pub schedule: Option<Name>,
    /// The path of the job's step that it is about.
    pub step: Option<String>,
    /// In a cluster, the node that has decided.
    pub node: Option<Name>,
}

impl Entry {
    /// About nothing in particular.
    pub fn new(at: Time, event: Note, decisions: Vec<Note>) -> Self {
        Self { at, jobs: None, event, decisions, service: None, schedule: None, step: None, node: None }
    }
}

/// A word for programs, and a phrase for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub kind: Cow<'static, str>,
    pub text: Cow<'static, str>,
}

impl Note {
    pub fn new(kind: &'static str, text: impl Into<Cow<'static, str>>) -> Self {
        Self { kind: kind.into(), text: text.into() }
    }
}

impl From<&Event> for Note {
    fn from(event: &Event) -> Self {
        match event {
            Event::Claimed(_) => Self::new("claimed", "a slot is free"),
            Event::AttemptEnded(_, report) => Self::new("attempt-ended", report.to_string()),
            Event::AttemptVoid(_, reason) => Self::new("attempt-void", format!("the attempt never began: {reason}")),
            Event::Due => Self::new("due", "its time has come"),
            Event::Needs(None) => Self::new("dependencies", "it needs no other job now"),
            Event::Needs(Some(id)) => Self::new("dependencies", format!("it still needs job {id}")),
            Event::DependencyLost(id) => Self::new("dependency-lost", format!("job {id} did not succeed")),
            Event::Admitted { .. } => Self::new("admitted", "its hooks have let it in"),
            Event::Refused(why) => Self::new("refused", format!("hook {why}")),
            Event::Merge(heir) => Self::new("merge", format!("its work goes to job {heir}")),
            Event::Absorb(count) => Self::new("absorb", format!("it takes on the work of {}", counted(*count, "job"))),
            Event::Split(heirs) => Self::new("split", format!("its work goes to {:.200}", heirs.in_words())),
            Event::Unmerge { .. } => Self::new("unmerge", "its merge is undone"),
            Event::Cancel => Self::new("cancel", "asked to cancel"),
            Event::Remove => Self::new("remove", "asked to remove"),
            Event::Pause => Self::new("pause", "asked to pause"),
            Event::Resume => Self::new("resume", "asked to resume"),
            Event::Yield(strain) => Self::new("busy", format!("its queue gives way until {strain}")),
            Event::Proceed => Self::new("calm", "its queue lets it go on"),
            Event::Misfit(why) => Self::new("misfit", format!("it {why}")),
            Event::Retry { .. } => Self::new("retry", "asked to retry"),
            Event::Retime => Self::new("retime", "its time has been changed"),
            Event::RollBack { then_retry: false } => Self::new("rollback", "asked to roll back"),
            Event::RollBack { then_retry: true } => Self::new("retry", "asked to retry, with its rollback unfinished"),
            Event::RolledBack { is_whole: true } => Self::new("rolled-back", "its rollbacks have succeeded"),
            Event::RolledBack { is_whole: false } => Self::new("rollback-failed", "a rollback has failed"),
            Event::Abandon => Self::new("abandon", "asked to stop rolling back"),
            Event::Hold { handover, .. } => Self::new("send", format!("asked to hand it over to {}", handover.to)),
            Event::Settle(_, Settlement::Landed(id)) => {
                Self::new("landed", format!("it has landed there, as job {id}"))
            }
            Event::Settle(_, Settlement::Bundled) => Self::new("bundled", "its bundle has been written"),
            Event::Settle(_, Settlement::Void) => Self::new("void", "its hand-over is void"),
            Event::Renice => Self::new("renice", "asked to change its nice value or I/O class"),
            Event::Edit => Self::new("edit", "asked to edit"),
        }
    }
}

impl Breach {
    /// The event, and the decision.
    pub fn notes(&self) -> (Note, Note) {
        let action = self.check.action;
        (Note::new("limit", self.finding()), Note::new(action.word(), format!("{action} it")))
    }
}

impl From<Decision> for Note {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Start { attempt } => Self::new("start", format!("start attempt {attempt}")),
            Decision::Steer(Intent::Run) => Self::new("thaw", "thaw its processes"),
            Decision::Steer(Intent::Freeze | Intent::Yield) => Self::new("freeze", "freeze its processes"),
            Decision::Steer(Intent::Cancel | Intent::Remove) => Self::new("stop", "stop its processes"),
            Decision::Wait(Wait::Slot) => Self::new("wait", "wait for a slot"),
            Decision::Wait(Wait::Job(id)) => Self::new("wait", format!("wait for job {id}")),
            Decision::Wait(Wait::Backoff(_)) => Self::new("wait", "wait out its backoff"),
            Decision::Wait(Wait::Time(time)) => Self::new("wait", format!("wait until {}", time.shown(&TimeZone::UTC))),
            Decision::Wait(Wait::Hooks) => Self::new("wait", "wait for its hooks"),
            Decision::Again { after } if after.is_zero() => Self::new("retry", "retry at once"),
            Decision::Again { after } => Self::new("retry", format!("retry in {}", Exactly(after))),
            Decision::Park => Self::new("pause", "hold it until it is resumed"),
            Decision::Hold => Self::new("hold", "hold it until the hand-over is settled"),
            Decision::Release => Self::new("release", "leave it as it was before"),
            Decision::Amend => Self::new("amend", "change it as asked"),
            Decision::End(End::Succeeded) => Self::new("succeeded", "succeeded"),
            Decision::End(End::Failed(why)) => Self::new("failed", format!("failed: {why}")),
            Decision::End(End::Interrupted(why)) => Self::new("interrupted", format!("interrupted: {why}")),
            Decision::End(End::Cancelled | End::Stranded(_) | End::Refused) => Self::new("cancelled", "cancelled"),
            Decision::End(End::Merged) => Self::new("merged", "merged"),
            Decision::End(End::Split) => Self::new("split", "split"),
            Decision::End(End::Moved) => Self::new("moved", "moved"),
            Decision::Run(handler) => Self::new("handler", format!("add its {handler} job")),
            Decision::Mail => Self::new("mail", "see to its mail"),
            Decision::RollBack => Self::new("rollback", "roll it back"),
            Decision::StopRollback => Self::new("stop", "stop its rollback"),
            Decision::Forget => Self::new("remove", "remove it"),
            Decision::Stale => Self::new("stale", "stale, so ignored"),
            Decision::Already => Self::new("already", "already so"),
            Decision::Refuse(state) => Self::new("refuse", format!("refused in the state {state}")),
        }
    }
}
