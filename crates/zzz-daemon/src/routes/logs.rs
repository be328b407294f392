//! Routes for output. Keepers write it and tell nobody, so a wait here looks again and again, while it has a client.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use axum::response::sse::Event;
use tokio::time::{Instant, timeout};
use zzz_api::FaultKind;
use zzz_api::reply::{self, Log};
use zzz_api::request::LogQuery;
use zzz_core::flow::{Number, Plan};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::Target;
use zzz_core::time::Time;
use zzz_process::output::{self, Piece, Reader, Stream};

use super::events::{self, LastSeen, Page};
use super::http::{Named, Query, at_leisure};
use super::waits::patience;
use super::{Context, Shared};
use crate::error::Result;
use crate::view;

/// A page ends once it has this much, or this many pieces.
const PAGE_BYTES: u64 = 1 << 20;
const PAGE_PIECES: usize = 10_000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

#[derive(Clone)]
struct Source {
    folder: PathBuf,
    /// None for a service.
    command: Option<(JobId, Number)>,
}

impl Context {
    async fn job_log(&self, target: Target, step: Option<String>) -> Result<Source> {
        let home = self.home.clone();
        let found = self.reader.ask(move |ledger| {
            let id = view::one(ledger, target)?;
            let Some(path) = step.filter(|path| !path.is_empty()) else {
                return Ok(Source { folder: home.job(id), command: Some((id, 0)) });
            };
            let plan = Plan::new(&ledger.definition(ledger.listed_job(id)?.definition)?);
            let number = (1..plan.nodes.len()).find(|&number| plan.path(number) == path);
            let number = number.ok_or_else(|| FaultKind::NotFound.with(format_args!("job {id} has no step {path}")))?;
            Ok(Source { folder: home.job(id).join(plan.folder(number)), command: Some((id, number)) })
        });
        found.await
    }

    fn service_log(&self, name: &Name) -> Result<Source> {
        let services = self.services.borrow();
        let selected = services.select(&[name.to_string()]).map_err(|unknown| FaultKind::NotFound.with(unknown))?;
        match selected.iter().find(|it| it.member.name == *name && it.member.service().is_some()) {
            Some(_) => Ok(Source { folder: self.home.service(name), command: None }),
            None => Err(FaultKind::Refused
                .with(format_args!("{name} has no log; each service under it has its own"))
                .into()),
        }
    }

    async fn has_ended(&self, source: &Source) -> Result<bool> {
        let Some((id, number)) = source.command else { return Ok(false) };
        let has_ended = self.reader.ask(move |ledger| {
            let step = ledger.part(id, number)?.filter(|_| number > 0).and_then(|part| part.life.ended());
            // A rollback that waits for its turn is stored as having ended at no time.
            Ok(ledger.job(id)?.ok_or_else(view::no_such_job)?.life.ended().or(step).is_some_and(|at| at != Time(0)))
        });
        let has_ended = has_ended.await?;
        self.show_papers([id].into_iter().collect()).await.map(|()| has_ended)
    }

    async fn log(&self, source: &Source, mut query: LogQuery) -> Result<Log> {
        let (began, mut pause) = (Instant::now(), SHORTEST_PAUSE);
        loop {
            // The end is asked about first, so that all which came before it is read.
            let (has_ended, folder) = (self.has_ended(source).await?, source.folder.clone());
            let unreadable = |error| FaultKind::Unavailable.with(format_args!("cannot read the log: {error}")).into();
            let log =
                at_leisure(move || read(&folder, query.after, query.last_bytes, has_ended).map_err(unreadable)).await?;
            let left = patience(query.timeout_ms).saturating_sub(began.elapsed());
            if !query.wait || !log.pieces.is_empty() || log.ended || left.is_zero() {
                return Ok(log);
            } else if let Ok(error) = timeout(pause.min(left), self.hopeless()).await {
                return Err(error);
            }
            (query.after, pause) = (Some(log.next), (pause * 2).min(LONGEST_PAUSE));
        }
    }

    async fn page_of_output(self: Arc<Self>, source: Source, query: LogQuery) -> Result<Page> {
        let Log { pieces, next, ended } = self.log(&source, query).await?;
        let events = pieces.iter().map(|piece| events::event(piece.offset + piece.text.len() as u64, piece));
        let end = ended.then(|| Event::default().event("end").data("null"));
        Ok(Page { events: events.chain(end).collect(), next: (!ended).then_some(next) })
    }

    async fn follow_log(self: Arc<Self>, source: Source, seen: LastSeen, query: LogQuery) -> Result<Response> {
        let (timeout_ms, first) = (query.timeout_ms, LogQuery { after: seen.0.or(query.after), wait: false, ..query });
        let first = Arc::clone(&self).page_of_output(source.clone(), first).await?;
        let more = |after| LogQuery { after: Some(after), wait: true, ..LogQuery::default() };
        Ok(events::follow(first, timeout_ms, move |after| {
            Arc::clone(&self).page_of_output(source.clone(), more(after))
        }))
    }
}

fn read(folder: &Path, after: Option<u64>, last: Option<u64>, has_ended: bool) -> io::Result<Log> {
    let start = after.or_else(|| Some(output::length(folder).saturating_sub(last?))).unwrap_or(0);
    let (mut pieces, mut next, mut cut) = (Vec::new(), start, 0);
    let read = Reader::at(start, folder)?.read(&mut |piece| {
        match piece {
            _ if pieces.len() == PAGE_PIECES || !pieces.is_empty() && next - start >= PAGE_BYTES => {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            Piece::Cut(bytes) => cut += bytes,
            Piece::Output(origin, text) => {
                let stream =
                    if origin.stream == Stream::Stdout { reply::Stream::Stdout } else { reply::Stream::Stderr };
                let (offset, attempt, time) = (next + cut, origin.attempt, Time(origin.at).into());
                pieces.push(reply::Piece { offset, cut, attempt, stream, time, text: text.into() });
                (next, cut) = (offset + text.len() as u64, 0);
            }
        }
        Ok(())
    });
    match read {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(with_whole_characters(
            Log { pieces, next, ended: has_ended && read.is_ok() },
            after.is_none() && start > 0,
        )),
    }
}

/// Or else any long text that is not ASCII would come as base64. The start of a character waits for its rest.
fn with_whole_characters(mut log: Log, may_start_torn: bool) -> Log {
    if let Some(first) = log.pieces.first_mut().filter(|_| may_start_torn) {
        let torn = first.text.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        first.offset += first.text.0.drain(..torn).len() as u64;
    }
    for place in 0..log.pieces.len() {
        let [piece, rest @ ..] = &mut log.pieces[place..] else { break };
        let tail = piece.text.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let torn = if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) { tail.len() } else { 0 };
        let whole = piece.text.len() - torn;
        match rest.first_mut() {
            _ if whole == 0 && piece.cut > 0 => {}
            Some(next) if (next.cut, next.stream, next.attempt) == (0, piece.stream, piece.attempt) => {
                next.text.0.splice(..0, piece.text.0.drain(whole..));
                next.offset -= torn as u64;
            }
            None if !log.ended => log.next -= piece.text.0.drain(whole..).len() as u64,
            _ => {}
        }
    }
    log.pieces.retain(|piece| !piece.text.is_empty());
    log
}

pub async fn of_job(
    State(context): Shared,
    Named(job): Named<Target>,
    Query(query): Query<LogQuery>,
) -> Result<Json<Log>> {
    context.log(&context.job_log(job, query.step.clone()).await?, query).await.map(Json)
}

pub async fn of_service(
    State(context): Shared,
    Named(name): Named<Name>,
    Query(query): Query<LogQuery>,
) -> Result<Json<Log>> {
    context.log(&context.service_log(&name)?, query).await.map(Json)
}

pub async fn follow_job(
    State(context): Shared,
    Named(job): Named<Target>,
    seen: LastSeen,
    Query(query): Query<LogQuery>,
) -> Result<Response> {
    let source = context.job_log(job, query.step.clone()).await?;
    context.follow_log(source, seen, query).await
}

pub async fn follow_service(
    State(context): Shared,
    Named(name): Named<Name>,
    seen: LastSeen,
    Query(query): Query<LogQuery>,
) -> Result<Response> {
    let source = context.service_log(&name)?;
    context.follow_log(source, seen, query).await
}
