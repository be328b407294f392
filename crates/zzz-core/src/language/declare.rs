//! The standing forms: which one it is, `supervisor`, and what a `service` shares with a supervisor.

use std::sync::Arc;
use std::time::Duration;

use zzz_sexp::Sexp;

use super::form::{Form, duration, flag, integer, limit, parsed, positive_duration, several};
use super::job::JobReader;
use super::options::backoff;
use super::untaken::Untaken;
use super::{Problem, every, hook, queue, service};
use crate::declaration::{
    AutoShutdown, Child, DEFAULT_START_TIMEOUT, Declared, MAX_SERVICES, MAX_SERVICES_IN_UNIT, Restart, Role,
    Supervisor, Top,
};
use crate::definition::Limit;
use crate::name::Name;

pub const STANDING_FORMS: [&str; 5] = ["service", "supervisor", "queue", "every", "hook"];
pub const CHILD_OPTIONS: [&str; 4] = ["restart", "significant", "start-timeout", "autostart"];
pub const TOP_OPTIONS: [&str; 4] = ["essential", "start-after", "priority", "singleton"];
pub const SUPERVISOR_OPTIONS: [&str; 6] = ["strategy", "intensity", "auto-shutdown", "backoff", "cool-down", "grace"];
/// A service's name is also that of its directory, and has its instance's number put after it.
const MAX_NAME_BYTES: usize = 200;

/// Where a child stands.
#[derive(Clone, Copy)]
pub enum Place {
    Top { essential: bool },
    Under(AutoShutdown),
}

pub fn declaration(sexp: &Sexp, reader: &mut JobReader<'_>) -> Option<Declared> {
    let sexp = reader.enter(sexp);
    let form = Form::with_children(&sexp, "a declaration", reader.problems)?;
    let options = Untaken::of(&form);
    match form.name.to_ascii_lowercase().as_str() {
        "queue" => queue::read(&form, options, reader),
        "every" => every::read(&form, options, reader).map(Box::new).map(Declared::Schedule),
        "hook" => hook::read(&form, options, reader).map(Box::new).map(Declared::Hook),
        _ => top(&form, options, reader).map(Declared::Unit),
    }
}

fn top(form: &Form<'_>, mut options: Untaken<'_>, reader: &mut JobReader<'_>) -> Option<Top> {
    let essential = options.take("essential", reader, |value, _| flag(value)).is_some();
    let is_singleton = options.take("singleton", reader, |value, _| flag(value)).is_some();
    let start_after =
        options.take("start-after", reader, |value, _| several(value, MAX_SERVICES)?.iter().map(parsed).collect());
    let priority = options.take("priority", reader, |value, _| integer(value, i32::MIN..=i32::MAX));
    let child = child(form, options, Place::Top { essential }, reader)?;
    let count = |child: &&Child| child.service().and_then(|service| service.instances).unwrap_or(1) as usize;
    if child.with_descendants().iter().map(count).sum::<usize>() > MAX_SERVICES_IN_UNIT {
        let message = format!("this is over the limit of {MAX_SERVICES_IN_UNIT} services in one declaration");
        reader.problems.add(Problem::at(form.head, message));
        return None;
    }
    Some(Top {
        child,
        essential,
        is_singleton,
        start_after: start_after.unwrap_or_default(),
        priority: priority.unwrap_or(0),
    })
}

fn child(form: &Form<'_>, mut options: Untaken<'_>, place: Place, reader: &mut JobReader<'_>) -> Option<Arc<Child>> {
    let Some((name, body)) = form.arguments.split_first().filter(|(name, _)| name.as_list().is_none()) else {
        reader
            .problems
            .add(Problem::at(form.head, format!(r#"`{0}` needs a name first, as in ({0} "web" …)"#, form.name)));
        return None;
    };
    let name = reader.problems.note(child_name(name));
    let restart = options.take("restart", reader, |value, _| Ok((value, parsed(value)?)));
    let significant = options.take("significant", reader, |value, _| flag(value).map(|_| value));
    let start_timeout = options.take("start-timeout", reader, |value, _| limit(value, positive_duration));
    let autostart = options.find("autostart", reader).and_then(|given| reader.problems.note(flag(given.value)));
    let (role, usual_start_timeout) = match form.name.eq_ignore_ascii_case("service") {
        true => {
            (Role::Service(Box::new(service::read(form, body, options, place, reader)?)), Some(DEFAULT_START_TIMEOUT))
        }
        false => (Role::Supervisor(supervisor(body, options, reader)), None),
    };
    let mut child = Child {
        name: name?,
        restart: Restart::Permanent,
        significant: significant.is_some(),
        autostart: autostart.unwrap_or(true),
        start_timeout: start_timeout.map_or(service::start_timeout(&role, usual_start_timeout), Limit::finite),
        role,
    };
    let restart = restart_of(&child, restart, place);
    child.restart = reader.problems.note(restart)?;
    if let Some((value, flaw)) = significant.zip(significance_flaw(&child, place)) {
        reader.problems.add(Problem::at(value, flaw));
    }
    Some(Arc::new(child))
}

fn child_name(sexp: &Sexp) -> Result<Name, Problem> {
    match parsed::<Name>(sexp)? {
        name if name.contains('/') || name.starts_with(['.', '-']) => {
            Err(Problem::at(sexp, "this name cannot hold a slash, or start with a dot or a dash"))
        }
        name if name.len() > MAX_NAME_BYTES => {
            Err(Problem::at(sexp, format!("this name is over the limit of {MAX_NAME_BYTES} bytes")))
        }
        name => Ok(name),
    }
}

fn restart_of(child: &Child, given: Option<(&Sexp, Restart)>, place: Place) -> Result<Restart, Problem> {
    match (given, place) {
        (None | Some((_, Restart::Temporary)), Place::Top { essential: true }) => Ok(Restart::Temporary),
        (Some((value, _)), Place::Top { essential: true }) => {
            Err(Problem::at(value, "what is essential is never restarted").help("leave out `:restart` or `:essential`"))
        }
        (Some((value, Restart::Permanent)), _) if child.is_set_up_step() => {
            Err(Problem::at(value, "a set-up step is meant to finish, so it cannot be permanent"))
        }
        (Some((_, restart)), _) => Ok(restart),
        (None, _) => Ok(if child.is_set_up_step() { Restart::Transient } else { Restart::Permanent }),
    }
}

fn significance_flaw(child: &Child, place: Place) -> Option<&'static str> {
    match (place, child.restart) {
        (Place::Top { .. }, _) => {
            Some("only a supervisor's child can be significant; at the top level, use `:essential`")
        }
        (_, Restart::Permanent) => {
            Some("a permanent child never finishes, so it cannot be significant; give it a `:restart`")
        }
        (Place::Under(AutoShutdown::Never), _) => Some("it is significant, but its supervisor has no `:auto-shutdown`"),
        _ => None,
    }
}

fn supervisor(body: &[&Sexp], mut options: Untaken<'_>, reader: &mut JobReader<'_>) -> Supervisor {
    let intensity = options.take("intensity", reader, |value, _| limit(value, intensity));
    let mut supervisor = Supervisor {
        strategy: options.take("strategy", reader, |value, _| parsed(value)),
        intensity,
        auto_shutdown: options.take("auto-shutdown", reader, |value, _| parsed(value)),
        backoff: options.take("backoff", reader, |value, _| backoff(value)),
        cool_down: options.take("cool-down", reader, |value, _| match intensity {
            Some(Limit::Infinity) => Err(Problem::at(value, "its intensity is infinity, so it would never cool down")),
            _ => positive_duration(value),
        }),
        grace: options.take("grace", reader, |value, _| limit(value, duration)),
        children: Vec::new(),
    };
    options.end(reader, SUPERVISOR_OPTIONS.into_iter().chain(CHILD_OPTIONS).chain(TOP_OPTIONS));
    let place = Place::Under(supervisor.auto_shutdown.unwrap_or(AutoShutdown::Never));
    supervisor.children = body.iter().filter_map(|sexp| nested(sexp, place, reader)).collect();
    supervisor
}

fn nested(sexp: &Sexp, place: Place, reader: &mut JobReader<'_>) -> Option<Arc<Child>> {
    let form = Form::with_children(sexp, "a service or a supervisor", reader.problems)
        .filter(|_| !reader.problems.is_full())?;
    if !["service", "supervisor"].iter().any(|known| known.eq_ignore_ascii_case(form.name)) {
        let problem = Problem::at(form.head, "a supervisor's children are services and supervisors");
        reader.problems.add(problem.help(r#"write (service "NAME" (run …))"#));
        return None;
    }
    let mut options = Untaken::of(&form);
    for name in TOP_OPTIONS {
        options.refuse(
            name,
            reader,
            "is for the top level; a supervisor starts its children in order, and has their fate",
        );
    }
    child(&form, options, place, reader)
}

fn intensity(sexp: &Sexp) -> Result<(u32, Duration), Problem> {
    match sexp.as_list() {
        Some([restarts, period]) => match (integer(restarts, 0..=1_000_000)?, duration(period)?) {
            (_, Duration::ZERO) => Err(Problem::at(period, "its period cannot be zero")),
            intensity => Ok(intensity),
        },
        _ => Err(Problem::at(sexp, r#"expected a number of restarts and a period, as in (3 "5s")"#)),
    }
}
