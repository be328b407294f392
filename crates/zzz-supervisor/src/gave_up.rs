//! A give-up, and how its cause travels up to the tree's owner.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::exit::{Chain, Exit, Fault};
use crate::policy::Intensity;

/// A supervisor needed more restarts than its intensity allows, and has stopped all its children.
///
/// Its [`source`](Error::source) is why the last child failed: a nested supervisor's `GaveUp`, a task's own error, or
/// another [`Fault`]. `{:#}` prints that whole chain, and so does `{:?}`.
///
/// ```
/// # #[cfg(feature = "tokio")] #[tokio::main(flavor = "current_thread")] async fn main() {
/// use std::io;
/// use zzz_supervisor::{Child, Failure, Supervisor};
///
/// let db = Child::task("db", async || Err::<(), _>(io::Error::from(io::ErrorKind::ConnectionRefused)));
/// let tree = Supervisor::new("app").child(db).start().unwrap();
///
/// let Err(Failure::GaveUp(gave_up)) = tree.wait().await else { panic!() };
/// assert_eq!(format!("{gave_up:#}"), "app gave up on app/db after 1 restart in 5s: connection refused");
/// assert_eq!(gave_up.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::ConnectionRefused);
/// # } #[cfg(not(feature = "tokio"))] fn main() {}
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Flat", try_from = "Flat")]
pub struct GaveUp(Arc<(Level, Exit)>);

#[derive(Clone, Serialize, Deserialize)]
struct Level {
    child: Arc<str>,
    intensity: Intensity,
}

impl GaveUp {
    pub(crate) fn new(child: Arc<str>, intensity: Intensity, exit: Exit) -> Self {
        Self(Arc::new((Level { child, intensity }, exit)))
    }

    /// The path of the supervisor that gave up.
    pub fn supervisor(&self) -> &str {
        self.child().rsplit_once('/').map_or("", |(supervisor, _)| supervisor)
    }

    /// The limit that one more restart would have passed.
    pub fn intensity(&self) -> Intensity {
        self.0.0.intensity
    }

    /// The path of the child that needed that restart.
    pub fn child(&self) -> &str {
        &self.0.0.child
    }

    /// How that child ended. It can be a normal exit, if the child is permanent.
    pub fn exit(&self) -> &Exit {
        &self.0.1
    }

    /// The give-up that this one began with: itself, unless its child is a supervisor that gave up too.
    pub fn origin(&self) -> &Self {
        self.levels().last().unwrap_or(self)
    }

    /// The error that began it all, or one among that error's sources, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        std::iter::successors(self.origin().source(), |&error| error.source()).find_map(<dyn Error>::downcast_ref)
    }

    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| match level.exit() {
            Exit::Abnormal(Fault::GaveUp(nested)) => Some(nested),
            _ => None,
        })
    }
}

/// One level at a time, since a chain can be deeper than the stack.
impl Drop for GaveUp {
    fn drop(&mut self) {
        let unlink = |level: &mut Self| Some(std::mem::replace(&mut Arc::get_mut(&mut level.0)?.1, Exit::Normal));
        let mut below = unlink(self);
        while let Some(Exit::Abnormal(Fault::GaveUp(mut nested))) = below {
            below = unlink(&mut nested);
        }
    }
}

impl Error for GaveUp {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(match self.exit().fault()? {
            Fault::Error(own) => &**own,
            Fault::GaveUp(nested) => nested,
            other => other,
        })
    }
}

impl fmt::Display for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return write!(f, "{}", Chain(self));
        }
        write!(f, "{} gave up on {} after {}", self.supervisor(), self.child(), self.intensity())?;
        self.exit().fault().map_or_else(|| f.write_str(": it ended normally, but is permanent"), |_| Ok(()))
    }
}

/// This is what a `main` that returns it prints.
impl fmt::Debug for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#}")
    }
}

/// Serialised without nesting, since readers limit that.
#[derive(Serialize, Deserialize)]
struct Flat {
    levels: Vec<Level>,
    exit: Box<Exit>,
}

impl From<GaveUp> for Flat {
    fn from(gave_up: GaveUp) -> Self {
        let levels = gave_up.levels().map(|level| level.0.0.clone()).collect();
        Self { levels, exit: Box::new(gave_up.origin().exit().clone()) }
    }
}

impl TryFrom<Flat> for GaveUp {
    type Error = &'static str;

    fn try_from(Flat { mut levels, exit }: Flat) -> Result<Self, Self::Error> {
        let origin = Self(Arc::new((levels.pop().ok_or("a give-up names no child")?, *exit)));
        let escalate = |nested, level| Self(Arc::new((level, Exit::Abnormal(Fault::GaveUp(nested)))));
        Ok(levels.into_iter().rfold(origin, escalate))
    }
}
