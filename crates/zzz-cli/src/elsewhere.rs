//! Where to turn when a command that takes only jobs is given the name of a service or a schedule.

use anyhow::anyhow;
use zzz_api::Client;
use zzz_api::request::ServiceQuery;
use zzz_core::selection::{Selection, Target};

use crate::select::is_not_found;

/// For the first such name in the selection.
pub fn advice(client: &Client, select: &Selection, command: &str) -> Option<String> {
    let (of_service, of_schedule) = match command {
        "show" => (Some("service show"), "schedule show"),
        "ls" => (Some("service ls"), "ls --schedule"),
        "wait" => (Some("service status"), "wait --schedule"),
        "pause" => (Some("service stop"), "schedule pause"),
        "resume" => (Some("service start"), "schedule resume"),
        "cancel" => (Some("service stop"), "cancel --schedule"),
        "retry" => (Some("service restart"), "schedule run"),
        "rm" => (None, "schedule rm"),
        "edit" => (None, "every"),
        _ => return None,
    };
    select.jobs.iter().find_map(|target| {
        let Target::Name(name) = target else { return None };
        if client.services(&ServiceQuery::of(vec![name.to_string()])).is_ok() {
            let remedy = of_service.map(|command| format!("use `zzz {command} {name}`"));
            return Some(format!(
                "{name} is a service; {}",
                remedy.as_deref().unwrap_or("change its file, and `zzz apply` that")
            ));
        }
        client.schedules(vec![name.clone()]).ok()?;
        Some(format!("{name} is a schedule, and here stands only for its newest run; see `zzz {of_schedule} {name}`"))
    })
}

/// Adds that advice to an error for a name that no job has.
pub fn explain(client: &Client, select: &Selection, command: &str, error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    match is_not_found(&error).then(|| advice(client, select, command)).flatten() {
        Some(advice) => anyhow!("{error}\nzzz: {advice}"),
        None => error,
    }
}
