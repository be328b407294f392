//! The HTTP routes. They hold no state: each turns a request into messages, and answers into JSON.

mod changes;
mod events;
mod handovers;
mod http;
mod logs;
mod nodes;
mod reads;
mod renice;
mod resumes;
mod router;
mod schedules;
mod services;
mod trace;
mod waits;

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use tokio::sync::{broadcast, watch};
use zzz_api::reply;
use zzz_core::id::Ids;
use zzz_core::name::Tag;
use zzz_service::Services;
use zzz_store::home::Home;
use zzz_supervisor::{Address, Stop};

use crate::admission::Caller;
use crate::attaching::Vault;
use crate::attempts;
use crate::caretaker::Chore;
use crate::clock::Clock;
use crate::cluster::{Courier, Here};
use crate::gatehouse::Gatehouse;
use crate::letters::Counter;
use crate::litter::Litter;
use crate::reader::Reader;
use crate::writer::{Condition, Request};
use http::OwnerOnly;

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
        Ok(Self { listener: Arc::new(listener), router: router::new(context) })
    }

    pub async fn run(self, stop: Stop) -> io::Result<()> {
        let listener = OwnerOnly(self.listener.try_clone()?.try_into()?);
        let service = self.router.into_make_service_with_connect_info::<Caller>();
        axum::serve(listener, service).with_graceful_shutdown(async move { stop.requested().await }).await
    }
}
