//! A supervision fold's decisions, in the trace's words.

use zzz_core::trace::Note;
use zzz_core::units::Exactly;
use zzz_core::words::counted;
use zzz_supervisor::{Action, Decision, Fault, GaveUp};

use crate::plan::{is_root, name_in};

pub fn decision(decision: &Decision) -> Option<Note> {
    let name = name_in(&decision.path);
    let (kind, text) = match &decision.action {
        _ if is_root(&decision.path) => return None,
        Action::Start | Action::Boot => ("start", format!("start {name}")),
        Action::Stop | Action::WindDown => ("stop", format!("stop {name}")),
        Action::Kill => ("kill", format!("kill {name}")),
        Action::Ready => ("up", format!("{name} is up")),
        Action::Blame(why) => ("blame", format!("{name} {}", fault(why))),
        Action::Stopped => ("down", format!("{name} is down")),
        Action::Restart => ("restart", format!("restart {name}")),
        Action::RestartWithGroup => ("restart-with", format!("restart {name} with it")),
        Action::BackOff(pause) => ("back-off", format!("wait {} first", Exactly(*pause))),
        Action::LeaveDown => ("leave-down", format!("leave {name} down")),
        Action::Hold => ("hold", format!("hold {name} down")),
        Action::Removed => ("forget", format!("forget {name}")),
        Action::AutoShutdown => ("auto-shutdown", format!("shut {name} down, as its work is done")),
        Action::GiveUp(why) => ("give-up", format!("{name} {}", gave_up(why))),
        Action::CoolDown(pause) => ("cool-down", format!("{name} cools down for {}", Exactly(*pause))),
        _ => return None,
    };
    Some(Note::new(kind, text))
}

/// Completes "the supervisor …".
pub fn fault(fault: &Fault) -> String {
    match fault {
        Fault::GaveUp(why) => gave_up(why),
        Fault::NotReady(limit) => format!("was not ready within {}", Exactly(*limit)),
        other => other.to_string(),
    }
}

fn gave_up(why: &GaveUp) -> String {
    let (restarts, period) = (counted(why.intensity().restarts, "restart"), Exactly(why.intensity().period));
    let how = match why.exit().fault() {
        None => "ended, but is permanent".into(),
        Some(cause) => fault(cause),
    };
    format!("gave up after {restarts} in {period}, when {} {how}", name_in(why.child()))
}
