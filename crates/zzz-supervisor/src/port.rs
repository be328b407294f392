//! Ports: the names by which a declaration says where a child runs, without saying what runs it.

use std::any::{Any, TypeId};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A place to run programs of type `P`.
///
/// A child is declared on a port, and a medium is bound to the port when the tree starts. So one declaration can run
/// on real processes in production and on a stand-in under test. Two ports are the same if their names and types are.
///
/// ```
/// use zzz_supervisor::{Child, Port};
///
/// struct Container { image: &'static str }
/// const CONTAINERS: Port<Container> = Port::new("containers");
///
/// let cache = Child::new("cache", CONTAINERS, Container { image: "redis" });
/// ```
pub struct Port<P> {
    name: &'static str,
    program: PhantomData<fn(P)>,
}

impl<P: Send + Sync + 'static> Port<P> {
    /// The name is what an error calls it.
    pub const fn new(name: &'static str) -> Self {
        Self { name, program: PhantomData }
    }

    pub(crate) fn key(self) -> PortKey {
        PortKey { name: self.name, program: TypeId::of::<P>() }
    }
}

impl<P> Copy for Port<P> {}

impl<P> Clone for Port<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> fmt::Debug for Port<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Port").field(&self.name).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PortKey {
    pub name: &'static str,
    program: TypeId,
}

/// Of the type that its port's key names.
pub(crate) type AnyProgram = Arc<dyn Any + Send + Sync>;

/// What an entry of a declaration needs in order to run.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "tokio"), expect(dead_code, reason = "only the shell runs programs"))]
pub(crate) enum Binding {
    /// A supervisor of declared children.
    Nothing,
    /// Declared for the fold alone.
    Missing,
    Worker(PortKey, AnyProgram),
    Members(PortKey),
}
