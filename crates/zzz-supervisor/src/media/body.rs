//! Which functions can be the body of a task or a thread: what they may take, and what they may return.

use std::any::Any;
use std::convert::Infallible;
use std::error::Error;
use std::sync::{Mutex, PoisonError};

use super::handles::{KeepAlive, Ready, Stop};
use super::link::Link;
use crate::exit::Exit;
use crate::identity::Incarnation;
use crate::shell::control::Control;

/// A function or closure that takes any of [`Ready`], [`Stop`], [`KeepAlive`], [`Control`] and [`Incarnation`], in any
/// order, and nothing else. A closure has to name their types, and captures whatever else it needs.
///
/// `Handles` is the tuple of those types, and is inferred. This trait cannot be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the body of a task or a thread",
    note = "a body is a function, and not a future: write `async || {{ … }}`, or name an `async fn` without calling it",
    note = "its arguments can only be `Ready`, `Stop`, `KeepAlive`, `Control` and `Incarnation`"
)]
pub trait Body<Handles>: Sealed<Handles> + Send + 'static {
    /// What it returns.
    type Output: 'static;

    #[doc(hidden)]
    fn call(self, link: &Link) -> Self::Output;
}

#[expect(unnameable_types, reason = "that is what seals them")]
pub(super) mod sealed {
    use super::Link;

    pub trait Sealed<Handles> {
        const TAKES_READY: bool;
        const TAKES_STOP: bool;
    }

    pub trait Handle {
        const IS_READY: bool = false;
        const IS_STOP: bool = false;

        fn of(link: &Link) -> Self;
    }

    /// Names the type `!`, which stable Rust can only write after an arrow.
    pub trait Returns {
        type Output;
    }

    impl<T> Returns for fn() -> T {
        type Output = T;
    }
}

use sealed::{Handle, Returns, Sealed};

impl Handle for Ready {
    const IS_READY: bool = true;

    fn of(link: &Link) -> Self {
        Self(link.clone())
    }
}

impl Handle for Stop {
    const IS_STOP: bool = true;

    fn of(link: &Link) -> Self {
        Self(link.clone())
    }
}

impl Handle for KeepAlive {
    fn of(link: &Link) -> Self {
        Self(link.clone())
    }
}

impl Handle for Control {
    fn of(link: &Link) -> Self {
        link.control().clone()
    }
}

impl Handle for Incarnation {
    fn of(link: &Link) -> Self {
        link.incarnation()
    }
}

macro_rules! bodies {
    ($(($($handle:ident),*))*) => {$(
        impl<F: FnOnce($($handle),*) -> R, R, $($handle: Handle),*> Sealed<($($handle,)*)> for F {
            const TAKES_READY: bool = false $(|| $handle::IS_READY)*;
            const TAKES_STOP: bool = false $(|| $handle::IS_STOP)*;
        }

        impl<F: FnOnce($($handle),*) -> R + Send + 'static, R: 'static, $($handle: Handle),*> Body<($($handle,)*)> for F {
            type Output = R;

            fn call(self, _link: &Link) -> R {
                self($($handle::of(_link)),*)
            }
        }
    )*};
}

bodies! { () (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) }

/// What a body may return: `()`, which is a normal exit; a `Result`, whose error is an abnormal one; an [`Exit`];
/// or never. A type of your own can be one too.
#[diagnostic::on_unimplemented(note = "a body returns `()`, or a `Result` of that and an error")]
pub trait Outcome {
    /// The exit that this stands for.
    fn into_exit(self) -> Exit;
}

impl Outcome for () {
    fn into_exit(self) -> Exit {
        Exit::Normal
    }
}

impl Outcome for Exit {
    fn into_exit(self) -> Exit {
        self
    }
}

impl<T: Outcome, E: Into<Box<dyn Error + Send + Sync>> + 'static> Outcome for Result<T, E> {
    fn into_exit(self) -> Exit {
        let mut error = match self {
            Ok(outcome) => return outcome.into_exit(),
            Err(error) => Some(error),
        };
        // Boxed in the usual way, anyhow's wrapper would hide the real error from a downcast.
        match (&mut error as &mut dyn Any).downcast_mut::<Option<anyhow::Error>>().and_then(Option::take) {
            Some(wrapper) => Exit::error(wrapper.reallocate_into_boxed_dyn_error_without_backtrace()),
            None => error.map_or(Exit::Normal, Exit::error),
        }
    }
}

impl Outcome for Infallible {
    fn into_exit(self) -> Exit {
        match self {}
    }
}

impl Outcome for <fn() -> ! as Returns>::Output {
    fn into_exit(self) -> Exit {
        self
    }
}

/// Gives `body` the first time, and then the exit for a start that has nothing to run.
pub(super) fn only_once<B: Send>(body: B) -> impl Fn() -> Result<B, Exit> + Send + Sync {
    let body = Mutex::new(Some(body));
    move || {
        let body = body.lock().unwrap_or_else(PoisonError::into_inner).take();
        body.ok_or_else(|| Exit::error("its program could run only once"))
    }
}
