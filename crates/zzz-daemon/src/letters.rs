//! Whole messages, handed in for the mail queue: by the daemon's own user on its socket, or by anyone on another.
//!
//! Each becomes a `send-mail` job with the message attached. Nothing else of its sender's comes with it.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use zzz_api::FaultKind;
use zzz_api::mail_drop::{Answer, Posting};
use zzz_api::request::Letter;
use zzz_core::attachment::Attachment;
use zzz_core::hook::Via;
use zzz_core::language;
use zzz_core::words::grouped;
use zzz_sexp::Sexp;
use zzz_store::ledger::Receipt;

use crate::admission::{Admission, Caller, Proposal};
use crate::attaching::{Pins, Vault};
use crate::error::{Result, unanswered};
use crate::gatehouse::Gatehouse;
use crate::login;
use crate::submission::{Addition, invalid};

/// Room for the envelope.
const MAX_EXTRA_BYTES: usize = 1 << 20;
/// No user can use up the daemon's descriptors or memory. One that is turned away asks again.
const MOST_AT_ONCE: usize = 32;
const MOST_FOR_EACH_USER: usize = 4;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Counter {
    pub gatehouse: Gatehouse,
    pub vault: Vault,
    pub max_size: usize,
}

impl Counter {
    pub async fn take(&self, letter: Letter, caller: Caller, token: Option<String>) -> Result<Receipt> {
        if letter.message.len() > self.max_size {
            return Err(self.too_large());
        }
        let mut pins = self.vault.pins();
        let made = tokio::task::spawn_blocking(move || job_for(letter, &mut pins).map(|addition| (addition, pins)));
        let (addition, pins) = made.await.map_err(|_| unanswered())??;
        self.gatehouse
            .admit(Admission { of: Proposal::Add(addition), via: Via::Sendmail, caller }, token, Some(pins))
            .await
    }

    fn too_large(&self) -> crate::error::Error {
        invalid(format_args!("the message is over the limit of {} bytes", grouped(self.max_size as u64))).into()
    }

    pub async fn serve(self, listener: Arc<UnixListener>) -> io::Result<()> {
        let mut listener = tokio::net::UnixListener::try_from(listener.try_clone()?)?;
        let (all, mut users) = (Arc::new(Semaphore::new(MOST_AT_ONCE)), HashMap::<_, Arc<Semaphore>>::new());
        loop {
            let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
            let Ok(peer) = stream.peer_cred() else { continue };
            users.retain(|_, turns| Arc::strong_count(turns) > 1);
            let own = users.entry(peer.uid()).or_insert_with(|| Semaphore::new(MOST_FOR_EACH_USER).into());
            let turns @ [Ok(_), Ok(_)] = [&*own, &all].map(|it| Arc::clone(it).try_acquire_owned()) else { continue };
            let (counter, caller) = (self.clone(), Caller { uid: peer.uid(), pid: peer.pid() });
            tokio::spawn(async move { (counter.attend(stream, caller).await, turns) });
        }
    }

    async fn attend(&self, mut stream: UnixStream, caller: Caller) -> io::Result<()> {
        let (mut request, limit) = (Vec::new(), self.max_size + MAX_EXTRA_BYTES);
        tokio::time::timeout(PATIENCE, (&mut stream).take(limit as u64).read_to_end(&mut request)).await??;
        let taken = match rmp_serde::from_slice(&request) {
            // Keys and tokens are the whole home's, and no stranger may use up or look up another's.
            Ok(Posting { token, letter }) => {
                let token = format!("mail-{}-{token:.64}", caller.uid);
                self.take(Letter { key: None, ..letter }, caller, Some(token)).await
            }
            Err(_) if request.len() == limit => Err(self.too_large()),
            Err(_) => Err(invalid("this socket takes only mail, from `zzz sendmail`").into()),
        };
        let answer: Answer = taken.map(|receipt| receipt.jobs.iter().collect()).map_err(Into::into);
        stream.write_all(&rmp_serde::to_vec_named(&answer).map_err(io::Error::other)?).await
    }
}

/// The socket stays when the daemon stops, so that senders are told to try later, and keep no mail to themselves.
pub fn listen(path: &Path) -> anyhow::Result<Arc<UnixListener>> {
    anyhow::ensure!(rustix::process::geteuid().is_root(), "only root's daemon can take the mail of `:local-users`");
    let is_socket = path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket());
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    listener.set_nonblocking(true)?;
    Ok(listener.into())
}

fn job_for(Letter { from, to, message, key }: Letter, pins: &mut Pins) -> Result<Addition> {
    let content = pins.attach_bytes(&message).map_err(|error| {
        let kind = if error.kind() == io::ErrorKind::StorageFull { FaultKind::Full } else { FaultKind::Unavailable };
        kind.with(format_args!("cannot store the message: {error}"))
    })?;
    let options = [
        (":to", Sexp::list(to.iter().map(Sexp::string))),
        (":from", Sexp::string(from)),
        (":raw", Sexp::word("#t")),
        (":attach", Attachment { name: "message".into(), content: Some(content) }.to_sexp()),
        (":key", key.map_or_else(|| Sexp::word("#f"), |key| Sexp::string(&*key))),
        // Handlers and hooks go before a backlog.
        (":priority", Sexp::word(-1)),
    ];
    let form =
        [Sexp::word("send-mail")].into_iter().chain(options.into_iter().flat_map(|(name, it)| [Sexp::word(name), it]));
    let jobs = language::define(&[Sexp::list(form)], Path::new("/")).map_err(invalid)?;
    Ok(Addition { jobs, lines: None, surroundings: login::object().clone(), bytes: 2 * message.len() as u64 })
}
