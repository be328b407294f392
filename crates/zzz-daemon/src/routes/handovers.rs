//! Routes for the two ends of a hand-over. The objects travel between clients; the daemon only keeps the job linear.

use std::fs;

use axum::Json;
use axum::extract::State;
use zzz_api::FaultKind;
use zzz_api::handover::{Hold, Identity, Land, Standing};
use zzz_api::reply::Changed;
use zzz_core::bytes::Bytes;
use zzz_core::flow::Plan;
use zzz_core::flow::layout::WORK;
use zzz_core::handover::{Handover, Waybill};
use zzz_core::hook::Via;
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_store::durable;

use super::changes::changed;
use super::http::{Asker, Body, Named, Token, at_leisure};
use super::{Context, Shared};
use crate::admission::Proposal;
use crate::attaching::Pins;
use crate::batch::Change;
use crate::error::Result;
use crate::resumption::{Consignment, Fallback, Found, complete_records, unreadable};
use crate::submission::{self, absolute, invalid};

pub async fn identity(State(context): Shared) -> Result<Json<Identity>> {
    let ledger = context.reader.ask(|ledger| Ok(ledger.identity()?)).await?;
    Ok(Json(Identity { ledger: format!("{ledger:016x}") }))
}

pub async fn hold(State(context): Shared, token: Token, body: Body) -> Result<Json<Changed>> {
    let Hold { job, waybill, to, stop } = body.parse()?;
    let handover = Box::new(Handover { waybill, to, there: None });
    let receipt = context.change(Change::Hold { job, handover, stops: stop }, token).await?;
    context.until_none(Selection::of(&receipt.jobs).ids_only().narrowed_to(&Stage::WITH_PROCESSES)).await?;
    context.bring_whole(job).await?;
    // What an edit or a fresh retry has disowned must not travel.
    context.rewrite(&receipt.jobs).await;
    let read = context.reader.ask(move |ledger| {
        let plan = Plan::new(&ledger.definition(ledger.listed_job(job)?.definition)?);
        Ok((plan, ledger.parts(job)?))
    });
    let ((plan, parts), folder) = (read.await?, context.home.job(job));
    let unwritable = |error| FaultKind::Unavailable.with(format_args!("cannot write its steps' run records: {error}"));
    at_leisure(move || Ok(complete_records(&folder, &plan, &parts).map_err(unwritable)?)).await?;
    Ok(changed(receipt))
}

pub async fn settle(State(context): Shared, token: Token, body: Body) -> Result<Json<Changed>> {
    context.change(Change::Settle(body.parse()?), token).await.map(changed)
}

pub async fn standing(State(context): Shared, Named(waybill): Named<Waybill>) -> Result<Json<Standing>> {
    context.standing(waybill, Vec::new()).await
}

pub async fn void(State(context): Shared, Named(waybill): Named<Waybill>, token: Token) -> Result<Json<Standing>> {
    context.change(Change::Void(waybill), token).await?;
    context.standing(waybill, Vec::new()).await
}

pub async fn land(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Standing>> {
    let Land { waybill, directory, attachments, surroundings, from, is_bundled } = body.parse()?;
    let (folder, attachments) = (absolute(Some(directory))?, absolute(Some(attachments))?);
    let (home, fallback) = (context.home.clone(), submission::environment(&surroundings)?);
    let take_in = move |pins: &mut Pins| {
        pins.adopt_all(&attachments).map_err(|error| unreadable(&folder, &error))?;
        let (resumption, copy) = Found::at(&folder)?.take_in(&home, Fallback::Agreed(fallback), pins)?;
        if resumption.definition.is_cwd_implied {
            resumption.definition.may_run_in_a_home().map_err(invalid)?;
            let made = fs::create_dir_all(copy.folder.join(WORK)).and_then(|()| durable::sync_folder(&copy.folder));
            made.map_err(|error| unreadable(&folder.join(WORK), &error))?;
        }
        Ok((resumption, copy))
    };
    let ((mut resumption, copy), pins) = context.digest(take_in).await?;
    let entry = |id| {
        let definition = &mut resumption.definition;
        match &definition.cwd {
            _ if definition.is_cwd_implied => definition.cwd = Some(context.home.job(id).join(WORK).into()),
            Some(cwd) if !cwd.as_path().is_dir() => {
                resumption.remarks.push(format!("is to run in {cwd}, which is missing"));
            }
            _ => {}
        }
        let from = format!("{:.300}", Bytes::from(from.as_str()).to_string());
        Proposal::Land(id, Box::new(resumption), Consignment { waybill, from })
    };
    let receipt =
        context.install(copy, entry, if is_bundled { Via::Bundle } else { Via::Receive }, asker, pins).await?;
    context.standing(waybill, receipt.skipped.into_iter().map(|skipped| skipped.reason).collect()).await
}

impl Context {
    async fn standing(&self, waybill: Waybill, remarks: Vec<String>) -> Result<Json<Standing>> {
        let settlement = self.reader.ask(move |ledger| Ok(ledger.settlement(waybill)?)).await?;
        Ok(Json(Standing { settlement, remarks }))
    }
}
