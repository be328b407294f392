//! The dashboard, and the API over TCP. It is one more client of the daemon: it opens no file of the home.
//!
//! Pages are rendered here, whole. The script in `assets/` only swaps in later renderings, which come as events.
//! This crate is internal to zzz.

mod access;
mod actions;
mod assets;
mod charts;
mod controls;
mod frame;
mod live;
mod log;
mod pages;
mod proxy;
mod site;
mod terminal;
mod token;
mod visit;
mod widgets;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::{get, post};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use zzz_api::Client;

pub use access::PublicUrl;
use site::Site;
pub use token::Token;

const MAX_CONNECTIONS: usize = 512;
/// For a request's head to arrive, so that silent connections do not use those up.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Settings {
    pub address: SocketAddr,
    pub public_url: Option<PublicUrl>,
    pub token: Token,
    pub is_read_only: bool,
    pub socket: PathBuf,
    /// Used only when someone asks for a daemon to be started.
    pub starter: Client,
}

pub struct Server {
    listener: TcpListener,
    site: Site,
}

impl Server {
    pub fn bind(settings: Settings) -> Result<Self> {
        let address = settings.address;
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, site: Site::new(settings) })
    }

    pub fn url(&self, with_token: bool) -> Result<String> {
        let mut address = self.listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let Settings { public_url, token, .. } = &self.site.settings;
        let origin = public_url.as_ref().map_or_else(|| format!("http://{address}"), PublicUrl::origin);
        Ok(origin + &widgets::link("/", with_token.then_some(("token", token.reveal()))))
    }

    /// Until TERM or INT. `on_ready` is called once those are heeded.
    pub fn run(self, on_ready: impl FnOnce() -> Result<()>) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(async {
            let (mut term, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            on_ready()?;
            tokio::select! {
                result = accept(self.listener.try_into()?, router(Arc::new(self.site))) => result,
                _ = term.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
            }
        });
        // A thread may be waiting for a daemon that does not answer.
        runtime.shutdown_background();
        result
    }
}

fn router(site: Arc<Site>) -> Router {
    proxy::routes()
        .route("/assets/{name}", get(assets::serve))
        .route("/live", get(live::follow))
        .route("/output", get(log::download))
        .route("/act/{kind}/{verb}", post(actions::perform))
        .fallback(pages::serve)
        .layer(axum::middleware::from_fn_with_state(Arc::clone(&site), access::guard))
        .with_state(site)
}

async fn accept(mut listener: tokio::net::TcpListener, router: Router) -> Result<()> {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = Arc::clone(&places).acquire_owned().await?;
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(place);
        });
    }
}
