//! One suite of tests for every [`Medium`]: those in this crate pass it, and so should yours.
//!
//! Write a [`Fixture`], which spells a few simple behaviours as programs for your medium, and call [`check`] from a
//! test. It runs them under real trees, on real time. `examples/remote.rs` has a whole one.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::{
    Child, Drivers, Event, Exit, Fault, Incarnation, Medium, Phase, Port, Restart, Shutdown, Steps, Supervisor, Tree,
};

/// How long one check may take. Nothing that is right comes near it.
const PATIENCE: Duration = Duration::from_secs(20);
/// For a deadline that is meant to be missed.
const BRIEF: Duration = Duration::from_millis(50);

/// How a program is to behave. All but the two that say otherwise first become ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Runs until it is asked to stop. Then it takes a moment to clean up, counts that, and ends normally.
    Serve,
    /// As `Serve`, and sends a keep-alive every few milliseconds.
    KeepAlive,
    /// As `Serve`, but never becomes ready.
    NeverReady,
    /// Ends normally by itself, soon after it is ready.
    Finish,
    /// Fails by itself, soon after it is ready.
    Fail,
    /// Cannot be started at all.
    FailToStart,
    /// Ignores a request to stop, and ends by itself after this long.
    Stubborn(Duration),
}

/// A medium to test, with programs for it, and a way to see them that does not go through the medium.
pub trait Fixture {
    /// What is tested.
    type Medium: Medium;

    /// False for a medium that, like threads, has to wait for a child that will not stop.
    const CAN_KILL: bool = true;

    /// Called once for each check.
    fn medium(&self) -> Self::Medium;

    /// A program that plays this role. Give `None` for a role that was added after the fixture was written, and the
    /// checks that need it are skipped. The seven in this version are all required.
    fn program(&self, role: Role) -> Option<<Self::Medium as Medium>::Program>;

    /// How many programs exist now. Count one from before it is ready, until it has gone or been dropped.
    fn running(&self) -> usize;

    /// How many have cleaned up after a request to stop, since the fixture was made.
    fn cleanups(&self) -> usize;
}

/// A medium has broken a rule.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the medium breaks the rule that {rule}: {how}")]
#[non_exhaustive]
pub struct Violation {
    /// The rule, in words.
    pub rule: &'static str,
    /// What was seen.
    pub how: String,
}

/// Runs every check, one after another.
///
/// # Errors
/// The first rule that the medium breaks.
pub async fn check<F: Fixture>(fixture: &F) -> Result<(), Violation> {
    let suite = Suite(fixture);
    suite.rule("a child that is asked to stop cleans up first", suite.stops_gracefully()).await?;
    suite.rule("a normal exit is reported as one", suite.finishes()).await?;
    suite.rule("a failure is reported as one, and the program can run again", suite.fails()).await?;
    suite.rule("a start that fails is an abnormal exit, and never a start", suite.fails_to_start()).await?;
    suite.rule("a child is not ready until it says so", suite.is_never_ready()).await?;
    suite.rule("keep-alives are passed on", suite.keeps_alive()).await?;
    suite.rule("a child that will not stop is killed, or else waited for", suite.is_stubborn()).await?;
    suite.rule("a kill needs no request before it", suite.is_killed_outright()).await?;
    suite.rule("a stop is heard while the child is still being started", suite.stops_at_once()).await?;
    suite.rule("children end apart from each other", suite.are_apart()).await
}

type Verdict<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn ensure(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

struct Suite<'a, F>(&'a F);

impl<F: Fixture> Suite<'_, F> {
    const PORT: Port<<F::Medium as Medium>::Program> = Port::new("under test");

    async fn rule(&self, rule: &'static str, check: impl Future<Output = Verdict>) -> Result<(), Violation> {
        let verdict = timeout(PATIENCE, check).await.unwrap_or_else(|_| Err("the check never came to its end".into()));
        let verdict = verdict.and_then(|()| ensure(self.0.running() == 0, "a child has outlived its tree"));
        verdict.map_err(|how| Violation { rule, how: how.to_string() })
    }

    fn child(&self, name: &str, role: Role) -> Verdict<Child> {
        let program = self.0.program(role).ok_or_else(|| format!("the fixture has no program for {role:?}"))?;
        Ok(Child::new(name, Self::PORT, program).restart(Restart::Temporary).start_timeout(None))
    }

    fn start(&self, children: impl IntoIterator<Item = Child>) -> Verdict<Trial> {
        let root = Supervisor::new("root").intensity(1, PATIENCE).children(children);
        let root = root.prepare(Drivers::new().bind(Self::PORT, self.0.medium()))?;
        Ok(Trial { steps: root.steps(), tree: root.start() })
    }

    async fn stops_gracefully(&self) -> Verdict {
        let before = self.0.cleanups();
        let mut trial = self.start([self.child("a", Role::Serve)?.shutdown(Shutdown::Infinity)])?;
        trial.ready().await?;
        ensure(self.0.running() == 1, "it was reported ready, but is not running")?;
        trial.tree.begin_shutdown();
        let exit = trial.exit().await?;
        ensure(self.0.cleanups() == before + 1, "its exit was reported before it had cleaned up")?;
        ensure(exit.fault().is_none(), "its exit was reported as abnormal")?;
        trial.end().await
    }

    async fn finishes(&self) -> Verdict {
        let mut trial = self.start([self.child("a", Role::Finish)?])?;
        trial.ready().await?;
        ensure(trial.exit().await?.fault().is_none(), "it was reported as abnormal")?;
        trial.end().await
    }

    async fn fails(&self) -> Verdict {
        let mut trial = self.start([self.child("a", Role::Fail)?.restart(Restart::Transient)])?;
        for generation in 1..=2 {
            ensure(trial.ready().await?.generation == generation, "another incarnation was reported ready")?;
            ensure(trial.exit().await?.fault().is_some(), "it was reported as normal")?;
        }
        ensure(trial.tree.wait().await.is_err(), "its supervisor did not give up")
    }

    async fn fails_to_start(&self) -> Verdict {
        let mut trial = self.start([self.child("a", Role::FailToStart)?])?;
        ensure(trial.exit().await?.fault().is_some(), "it was reported as a normal exit")?;
        trial.end().await
    }

    async fn is_never_ready(&self) -> Verdict {
        let mut trial = self.start([self.child("a", Role::NeverReady)?.start_timeout(BRIEF * 4)])?;
        trial.exit().await?;
        let fault = trial.tree.status().await?.children.remove(0).last_exit;
        ensure(matches!(fault, Some(Exit::Abnormal(Fault::NotReady(_)))), "it ended before its start timeout")?;
        trial.end().await
    }

    async fn keeps_alive(&self) -> Verdict {
        let mut trial = self.start([self.child("a", Role::KeepAlive)?])?;
        for _ in 0..3 {
            while !matches!(trial.next().await?.event, Event::Alive(_)) {}
        }
        trial.end().await
    }

    async fn is_stubborn(&self) -> Verdict {
        let role = Role::Stubborn(if F::CAN_KILL { PATIENCE * 2 } else { BRIEF * 6 });
        let mut trial = self.start([self.child("a", role)?.shutdown(Shutdown::Graceful(BRIEF))])?;
        trial.ready().await?;
        trial.tree.begin_shutdown();
        let exit = trial.exit().await?;
        ensure(self.0.running() == 0, "its exit was reported while it was still running")?;
        ensure(!F::CAN_KILL || exit.fault().is_some(), "a kill was reported as a normal exit")?;
        trial.end().await
    }

    async fn is_killed_outright(&self) -> Verdict {
        let before = self.0.cleanups();
        let mut trial = self.start([self.child("a", Role::Serve)?.shutdown(Shutdown::Brutal)])?;
        trial.ready().await?;
        trial.end().await?;
        ensure(!F::CAN_KILL || self.0.cleanups() == before, "it was left to clean up")
    }

    async fn stops_at_once(&self) -> Verdict {
        self.start([self.child("a", Role::Serve)?.shutdown(Shutdown::Infinity)])?.end().await
    }

    async fn are_apart(&self) -> Verdict {
        let trial = self.start([self.child("a", Role::Serve)?, self.child("b", Role::Serve)?])?;
        trial.tree.ready("root/b").await?;
        trial.tree.stop("root/a").await?;
        let is_up = trial.tree.status().await?.children[1].phase == Phase::Running;
        ensure(is_up && self.0.running() == 1, "to stop one of two did not leave just the other")?;
        trial.end().await
    }
}

/// A tree under test, and what its medium reports to it.
struct Trial {
    tree: Tree,
    steps: Steps,
}

impl Trial {
    async fn next(&mut self) -> Verdict<Arc<crate::Step>> {
        Ok(self.steps.next().await.ok_or("the tree ended too soon")??)
    }

    async fn ready(&mut self) -> Verdict<Incarnation> {
        loop {
            match &self.next().await?.event {
                Event::Ready(child) => return Ok(*child),
                Event::Exited(_, exit) => return Err(format!("it {exit}, and was not reported ready").into()),
                _ => {}
            }
        }
    }

    async fn exit(&mut self) -> Verdict<Exit> {
        loop {
            match &self.next().await?.event {
                Event::Exited(_, exit) => return Ok(exit.clone()),
                Event::Ready(_) => return Err("it was reported ready".into()),
                _ => {}
            }
        }
    }

    async fn end(self) -> Verdict {
        Ok(self.tree.shutdown().await.map(drop)?)
    }
}
