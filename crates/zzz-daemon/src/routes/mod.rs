//! The HTTP routes, all under `/v1`. They hold no state: each turns a request into messages, and answers into JSON.

mod changes;
mod handovers;
mod http;
mod nodes;
mod reads;
mod renice;
mod resumes;
mod schedules;
mod services;
mod waits;

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::Method;
use axum::routing::{delete, get, post};
use tokio::sync::{broadcast, watch};
use zzz_api::request::{ScheduleVerb, Verb};
use zzz_api::{FaultKind, reply};
use zzz_core::id::Ids;
use zzz_core::name::Tag;
use zzz_service::{Hand, Services};
use zzz_store::home::Home;
use zzz_supervisor::{Address, Stop};

use crate::admission::Caller;
use crate::attaching::Vault;
use crate::attempts;
use crate::caretaker::Chore;
use crate::clock::Clock;
use crate::cluster::{Courier, Here};
use crate::error::Error;
use crate::gatehouse::Gatehouse;
use crate::letters::Counter;
use crate::litter::Litter;
use crate::reader::Reader;
use crate::writer::{Condition, Request};
use http::OwnerOnly;

/// The longest list of lines, with room for JSON's escapes.
const MAX_BODY_BYTES: usize = 512 << 20;

pub struct Context {
    pub home: Home,
    pub clock: Clock,
    pub identity: reply::Daemon,
    pub here: Here,
    pub courier: Option<Courier>,
    pub litter: Litter,
    pub writer: Address<Request>,
    pub gatehouse: Gatehouse,
    pub counter: Counter,
    pub reader: Reader,
    pub attempts: Address<attempts::Message>,
    pub live: watch::Receiver<attempts::Live>,
    pub services: watch::Receiver<Arc<Services>>,
    /// The run of `zzz up` that this daemon belongs to.
    pub session: Option<Tag>,
    pub caretaker: Address<Chore>,
    pub vault: Vault,
    pub condition: watch::Receiver<Condition>,
    pub commits: broadcast::Sender<Arc<Ids>>,
    pub stop: Address<zzz_api::request::Stop>,
}

type Shared = State<Arc<Context>>;

#[derive(Clone)]
pub struct Server {
    /// Kept through restarts, so that clients wait in its backlog, and do not start another daemon.
    listener: Arc<UnixListener>,
    router: Router,
}

impl Server {
    pub fn new(listener: UnixListener, context: Context) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Arc::new(listener), router: router(context) })
    }

    pub async fn run(self, stop: Stop) -> io::Result<()> {
        let listener = OwnerOnly(self.listener.try_clone()?.try_into()?);
        let service = self.router.into_make_service_with_connect_info::<Caller>();
        axum::serve(listener, service).with_graceful_shutdown(async move { stop.requested().await }).await
    }
}

fn router(context: Context) -> Router {
    let mut router = Router::new()
        .route("/v1/jobs", get(reads::overview).post(changes::submit))
        .route("/v1/jobs/{id}", get(reads::job))
        .route("/v1/jobs/{id}/source", get(reads::source))
        .route("/v1/jobs/list", post(reads::list))
        .route("/v1/jobs/wait", post(waits::wait))
        .route("/v1/jobs/edit", post(changes::edit))
        .route("/v1/jobs/merge", post(changes::merge))
        .route("/v1/jobs/split", post(changes::split))
        .route("/v1/jobs/retry-with", post(resumes::retry_with))
        .route("/v1/jobs/from-directory", post(resumes::from_directory))
        .route("/v1/handovers", get(handovers::identity))
        .route("/v1/handovers/hold", post(handovers::hold))
        .route("/v1/handovers/settle", post(handovers::settle))
        .route("/v1/handovers/land", post(handovers::land))
        .route("/v1/handovers/{waybill}", get(handovers::standing))
        .route("/v1/handovers/{waybill}/void", post(handovers::void))
        .route("/v1/mail", post(changes::post))
        .route("/v1/queues", get(reads::queues))
        .route("/v1/queues/{name}", get(reads::queue).put(changes::set_queue).delete(changes::remove_queue))
        .route("/v1/nodes", get(nodes::all))
        .route("/v1/nodes/{name}", delete(nodes::remove))
        .route("/v1/nodes/{name}/drain", post(nodes::drain))
        .route("/v1/declarations", post(services::apply))
        .route("/v1/services", get(services::all))
        .route("/v1/services/list", post(services::list))
        .route("/v1/services/signal", post(services::signal))
        .route("/v1/services/renice", post(renice::services))
        .route("/v1/services/verdict", get(services::verdict))
        .route("/v1/schedules", get(schedules::all).post(schedules::add))
        .route("/v1/schedules/list", post(schedules::list))
        .route(
            "/v1/crontabs/{user}",
            get(schedules::crontab).put(schedules::set_crontab).delete(schedules::remove_crontab),
        )
        .route("/v1/glance", get(reads::glance))
        .route("/v1/stats", get(reads::stats))
        .route("/v1/hooks", get(reads::hooks))
        .route("/v1/trace", get(waits::trace))
        .route("/v1/daemon", get(reads::daemon))
        .route("/v1/daemon/stop", post(changes::stop));
    for verb in Verb::ALL {
        router = router.route(verb.path(), post(move |context, token, body| changes::act(verb, context, token, body)));
    }
    for &hand in Hand::ALL {
        let ask = move |context, token, body| services::ask(hand, context, token, body);
        router = router.route(&format!("/v1/services/{hand}"), post(ask));
    }
    for &verb in ScheduleVerb::ALL {
        let ask = move |context, token, body| schedules::ask(verb, context, token, body);
        router = router.route(&format!("/v1/schedules/{verb}"), post(ask));
    }
    let unknown = async || {
        Error::from(FaultKind::NotFound.with("this daemon has no such route; `zzz daemon restart` upgrades it"))
    };
    let wrong_method =
        async |method: Method| Error::from(FaultKind::Invalid.with(format_args!("this route does not take {method}")));
    let router = router.fallback(unknown).method_not_allowed_fallback(wrong_method);
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(Arc::new(context))
}
