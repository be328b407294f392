//! What no signature shows: which types and futures can cross threads. That this compiles is the test.

#![expect(dead_code, reason = "nothing here needs to run")]

use std::cell::Cell;
use std::error::Error;
use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use zzz_supervisor::conformance::{Fixture, Role, Violation, check};
use zzz_supervisor::*;

/// A message has to be no more than `Send`.
type Message = (Cell<u8>, std::marker::PhantomPinned);

fn is_free_to_move<T: Send + Sync + Unpin + 'static>() {}
fn is_error<T: Error + Send + Sync + Unpin + 'static>() {}
fn is_send(_: impl Send) {}

macro_rules! each {
    ($check:ident: $($type:ty),*) => { $($check::<$type>();)* };
}

fn types() {
    each!(is_free_to_move: Supervisor, Child, Members, Declaration, Port<Task>, Drivers, Prepared, Tree, Control);
    each!(is_free_to_move: Strategy, Restart, Shutdown, AutoShutdown, Intensity, Backoff, Retry, Role);
    each!(is_free_to_move: Fold, Event, Action, Decision, Step, Steps, Exit, End, Id, Incarnation);
    each!(is_free_to_move: Status, Standing, Phase, Readiness, Pool<Task>, StopOutcome);
    each!(is_free_to_move: Task, Tasks, Thread, Threads, Link, Ready, Stop, KeepAlive);
    each!(is_free_to_move: Address<Message>, Mailbox<Message>, Reply<Message>);
    each!(is_error: Invalid, Flaw, Refusal, Fault, GaveUp, Failure, Missed, Violation);
    each!(is_error: CallError, Gone<u8>, TrySendError<u8>, RetryError<io::Error>);
}

fn futures_of_a_tree(tree: fn() -> Tree, control: Control, pool: Pool<Task>, mut steps: Steps, child: Incarnation) {
    is_send((tree().until(pending::<()>()), tree().scope(|_| pending::<()>())));
    is_send((control.ready(""), control.status(), control.shutdown(), control.wait(), steps.next()));
    is_send((control.add("", Child::bare("")), control.remove("")));
    is_send((control.start(""), control.stop(""), control.restart("")));
    is_send((pool.start(Task::new(pending::<()>)), pool.stop(child)));
}

fn futures_of_a_child(stop: Stop, address: Address<Message>, mut inbox: Mailbox<Message>, message: fn() -> Message) {
    is_send((stop.requested(), stop.until(pending::<()>())));
    is_send((address.send(message()), address.call(|_: Reply<()>| message(), Duration::MAX), address.gone()));
    is_send(inbox.receive());
    is_send(inbox.drain());
    let attempt = || ready(io::Result::Ok(()));
    is_send((Retry::attempts(1).run(attempt), Retry::attempts(1).run_if(attempt, |_| true)));
}

fn future_of_the_suite(fixture: impl Fixture + Sync) {
    is_send(check(&fixture));
}
