//! Giving a new nice value or I/O class to processes that are running.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use zzz_api::FaultKind;
use zzz_api::request::ServicePriority;
use zzz_core::definition::Definition;
use zzz_core::flow::Plan;
use zzz_core::monitor::IoClass;
use zzz_core::name::Name;
use zzz_core::trace::Note;
use zzz_process::{Priority, Status};
use zzz_store::ledger::{Receipt, Skipped};

use super::http::{Body, at_leisure};
use super::services::INTRODUCTION;
use super::{Context, Shared};
use crate::attempts::{Message, Subject};
use crate::error::Result;
use crate::keeper_words::priority;
use crate::writer::{self, Request};

const RULE: &str = "only root can lower a nice value, or give realtime";

impl Context {
    /// Has the commands of these edited jobs run as their definitions now say. An option that the edit does not
    /// name is left alone if it is not set, since the program may have chosen its own.
    pub(super) async fn renice_jobs(&self, receipt: &mut Receipt, names: impl Fn(&str) -> bool) -> Result<()> {
        let usual = (names("nice").then_some(0), names("io-class").then_some(IoClass::BestEffort));
        if self.here.is_shared() {
            let (ids, node) = (receipt.jobs.iter().collect::<Vec<_>>(), self.here.node);
            let jobs = self.reader.ask(move |ledger| Ok(ledger.jobs(&ids)?)).await?;
            for job in jobs.iter().filter(|job| job.holder().is_some_and(|holder| holder != node)) {
                let reason = "is changed, but not its processes; for those, ask on the node that runs it".into();
                receipt.skipped.push(Skipped { job: job.id, reason, refused: true });
                receipt.skipped_count += 1;
            }
        }
        for (subject, handle) in self.attempts.call(Message::CatchUp, Duration::MAX).await? {
            let Subject::Job(job, number) = subject else { continue };
            if !receipt.jobs.contains(job) {
                continue;
            }
            let _ = tokio::time::timeout(INTRODUCTION, handle.clone().known()).await;
            let wanted = self.reader.ask(move |ledger| {
                let Some(job) = ledger.job(job)? else { return Ok(None) };
                let command = Plan::new(&ledger.definition(job.definition)?).definition(number);
                Ok(Some(priority(command.nice.or(usual.0), command.io_class.or(usual.1))))
            });
            let Some((wanted, status)) = wanted.await?.zip(handle.status()) else { continue };
            if let Err(why) = give(status, wanted).await? {
                receipt.skipped.push(Skipped { job, reason: format!("is changed, but {why}"), refused: true });
                receipt.skipped_count += 1;
            }
        }
        Ok(())
    }
}

/// Before the commit, since a running job's next step would otherwise fail to start.
pub(super) async fn refuse_if_forbidden(edit: &Definition) -> Result<()> {
    let wanted = priority(edit.nice, edit.io_class);
    let refused = |error| FaultKind::Refused.with(format_args!("nothing was changed: {error}; {RULE}")).into();
    at_leisure(move || wanted.try_out().map_err(refused)).await
}

async fn give(status: Status, wanted: Priority) -> Result<Result<(), String>> {
    let why = |error| format!("its processes could not be: {error}; {RULE}");
    at_leisure(move || Ok(status.give(wanted).map_err(why))).await
}

/// Answers with those that were changed. It lasts until each is next started.
pub async fn services(State(context): Shared, body: Body) -> Result<Json<Vec<Name>>> {
    let ServicePriority { names, nice, io_class } = body.parse()?;
    if nice.is_none() && io_class.is_none() || nice.is_some_and(|nice| !(-20..=19).contains(&nice)) {
        return Err(FaultKind::Invalid.with("give a nice value from -20 to 19, an I/O class, or both").into());
    }
    let wanted = [nice.map(|nice| format!("nice {nice}")), io_class.map(|class| format!("I/O class {class}"))];
    let wanted = zzz_core::words::joined(wanted.into_iter().flatten(), " and ");
    let mut changed = Vec::new();
    for (name, status) in context.running_services(names, "renice").await? {
        let refused = |why| FaultKind::Refused.with(format_args!("{name} was to be changed, but {why}"));
        give(status, priority(nice, io_class)).await?.map_err(refused)?;
        let (about, event) = (Some(Subject::Service(name.clone())), Note::new("renice", format!("asked for {wanted}")));
        let decisions = vec![Note::new("renice", "give its processes that")];
        let _ = context.writer.send(Request::Trace { about, event, decisions }).await;
        changed.push(name);
    }
    writer::flush(&context.writer).await;
    Ok(Json(changed))
}
