//! Which function answers each route of the API's table.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::map_request;
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Json, Router};
use zzz_api::request::{ScheduleVerb, Verb};
use zzz_api::{FaultKind, Method, Reach, Route, openapi};
use zzz_service::Hand;

use super::http::MAX_BODY_BYTES;
use super::{Context, changes, handovers, logs, nodes, reads, renice, resumes, schedules, services, trace, waits};
use crate::error::Error;

pub fn new(context: Context) -> Router {
    let add = |router: Router<_>, &route: &Route| match route.takes_query() {
        true => router.route(route.path(), answer(route)),
        false => router.route(route.path(), answer(route).route_layer(map_request(without_query))),
    };
    let router = Route::ALL.iter().fold(Router::new(), add);
    let unknown =
        async || {
            Error::from(FaultKind::NotFound.with(
                "this daemon has no such route; /v1/openapi.json lists them, and `zzz daemon restart` upgrades it",
            ))
        };
    let wrong_method = async |method: axum::http::Method| {
        Error::from(FaultKind::WrongMethod.with(format_args!("this route does not take {method}")))
    };
    let router = router.fallback(unknown).method_not_allowed_fallback(wrong_method);
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(Arc::new(context))
}

/// A `?dry_run=true` that was ignored would do harm.
async fn without_query(request: Request) -> Result<Request, Error> {
    match request.uri().query() {
        None | Some("") => Ok(request),
        Some(_) => {
            Err(FaultKind::Invalid.with("this route takes no query; /v1/openapi.json says what it takes").into())
        }
    }
}

fn answer(route: Route) -> MethodRouter<Arc<Context>> {
    let method = match route.method() {
        Method::Get => MethodFilter::GET,
        Method::Post => MethodFilter::POST,
        Method::Put => MethodFilter::PUT,
        Method::Delete => MethodFilter::DELETE,
    };
    let jobs = |verb| on(method, move |context, asker, body| changes::act(verb, context, asker, body));
    let ask_services = |hand| on(method, move |context, token, body| services::ask(hand, context, token, body));
    let ask_schedules = |verb| on(method, move |context, asker, body| schedules::ask(verb, context, asker, body));
    match route {
        Route::AddJobs => on(method, changes::submit),
        Route::GetOverview => on(method, reads::overview),
        Route::ListJobs => on(method, reads::list),
        Route::WaitForJobs => on(method, waits::wait),
        Route::GetJob => on(method, reads::job),
        Route::GetJobSource => on(method, reads::source),
        Route::GetScriptSteps => on(method, reads::script_steps),
        Route::GetJobLog => on(method, logs::of_job),
        Route::FollowJobLog => on(method, logs::follow_job),
        Route::CancelJobs => jobs(Verb::Cancel),
        Route::RetryJobs => jobs(Verb::Retry),
        Route::RetryJobsAfresh => jobs(Verb::RetryFresh),
        Route::RetryJobWith => on(method, resumes::retry_with),
        Route::PauseJobs => jobs(Verb::Pause),
        Route::ResumeJobs => jobs(Verb::Resume),
        Route::RemoveJobs => jobs(Verb::Remove),
        Route::RollJobsBack => jobs(Verb::Rollback),
        Route::AbandonRollbacks => jobs(Verb::Abandon),
        Route::EditJobs => on(method, changes::edit),
        Route::MergeJobs => on(method, changes::merge),
        Route::SplitJobs => on(method, changes::split),
        Route::AddJobFromDirectory => on(method, resumes::from_directory),
        Route::PostMail => on(method, changes::post),
        Route::ListMail => on(method, reads::mail),
        Route::ListQueues => on(method, reads::queues),
        Route::GetQueue => on(method, reads::queue),
        Route::SetQueue => on(method, changes::set_queue),
        Route::RemoveQueue => on(method, changes::remove_queue),
        Route::ListNodes => on(method, nodes::all),
        Route::DrainNode => on(method, nodes::drain),
        Route::RemoveNode => on(method, nodes::remove),
        Route::ApplyDeclarations => on(method, services::apply),
        Route::ListServices => on(method, services::all),
        Route::FindServices => on(method, services::list),
        Route::StartServices => ask_services(Hand::Start),
        Route::StopServices => ask_services(Hand::Stop),
        Route::RestartServices => ask_services(Hand::Restart),
        Route::SignalServices => on(method, services::signal),
        Route::ReniceServices => on(method, renice::services),
        Route::GetServiceLog => on(method, logs::of_service),
        Route::FollowServiceLog => on(method, logs::follow_service),
        Route::ListSchedules => on(method, schedules::all),
        Route::FindSchedules => on(method, schedules::list),
        Route::SetSchedule => on(method, schedules::add),
        Route::RunSchedules => ask_schedules(ScheduleVerb::Run),
        Route::PauseSchedules => ask_schedules(ScheduleVerb::Pause),
        Route::ResumeSchedules => ask_schedules(ScheduleVerb::Resume),
        Route::RemoveSchedules => ask_schedules(ScheduleVerb::Remove),
        Route::ListHooks => on(method, reads::hooks),
        Route::GetGlance => on(method, reads::glance),
        Route::GetLatest => on(method, reads::latest),
        Route::GetStats => on(method, reads::stats),
        Route::GetActivity => on(method, reads::activity),
        Route::GetTrace => on(method, trace::page),
        Route::FollowTrace => on(method, trace::follow),
        Route::GetDaemon => on(method, reads::daemon),
        Route::StopDaemon => on(method, changes::stop),
        Route::GetMetrics => on(method, reads::metrics),
        Route::GetDocument => on(method, async || Json(openapi::document(Reach::Socket))),
        Route::GetVerdict => on(method, services::verdict),
        Route::GetCrontab => on(method, schedules::crontab),
        Route::SetCrontab => on(method, schedules::set_crontab),
        Route::RemoveCrontab => on(method, schedules::remove_crontab),
        Route::GetIdentity => on(method, handovers::identity),
        Route::HoldJob => on(method, handovers::hold),
        Route::SettleJobs => on(method, handovers::settle),
        Route::LandJob => on(method, handovers::land),
        Route::GetWaybill => on(method, handovers::standing),
        Route::VoidWaybill => on(method, handovers::void),
    }
}
