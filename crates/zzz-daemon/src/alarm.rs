//! The daemon's timers: they wake the writer when it has asked to be.

use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;
use tokio::time::sleep;
use zzz_core::time::{Steady, Time};
use zzz_process::{sys, trap};
use zzz_supervisor::Address;

use crate::clock::{Clock, wall};
use crate::writer::Request;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Deadlines {
    pub steady: Option<Steady>,
    pub wall: Option<Time>,
}

impl Deadlines {
    pub fn earliest(self, other: Self) -> Self {
        let (steady, wall) = (self.steady.into_iter().chain(other.steady), self.wall.into_iter().chain(other.wall));
        Self { steady: steady.min(), wall: wall.min() }
    }

    pub fn plus(self, delay: Duration) -> Self {
        Self { steady: self.steady.map(|due| due.plus(delay)), wall: self.wall.map(|due| due.plus(delay)) }
    }
}

#[derive(Clone)]
pub struct Alarm {
    pub deadlines: watch::Receiver<Deadlines>,
    pub clock: Clock,
    pub writer: Address<Request>,
}

impl Alarm {
    pub async fn run(mut self) -> io::Result<()> {
        let timer = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        let timer = sys::watched(timer)?;
        loop {
            let due = *self.deadlines.borrow_and_update();
            let ring = async {
                tokio::select! {
                    () = until_steady(&self.clock, due.steady) => {}
                    rung = until_wall(&timer, due.wall) => rung?,
                }
                trap::reach("before-ring");
                let _ = self.writer.send(Request::Wake).await;
                io::Result::Ok(())
            };
            // Whatever the writer does on waking, it says when to wake it next.
            let changed = tokio::select! {
                changed = self.deadlines.changed() => changed,
                rung = ring => match rung {
                    Ok(()) => self.deadlines.changed().await,
                    Err(error) => return Err(error),
                },
            };
            if changed.is_err() {
                return Ok(());
            }
        }
    }
}

async fn until_steady(clock: &Clock, due: Option<Steady>) {
    match due.map(|due| due.since(clock.now().steady)) {
        None => pending().await,
        Some(Duration::ZERO) => {}
        Some(wait) => sleep(wait).await,
    }
}

/// The kernel follows the wall clock through a suspend, and rings early if it is set.
async fn until_wall(timer: &AsyncFd<OwnedFd>, due: Option<Time>) -> io::Result<()> {
    let skew = trap::number("clock");
    // Zero disarms it.
    let micros = due.map_or(0, |due| due.0.saturating_sub(skew.unwrap_or(0)).max(1));
    let it_value = Timespec { tv_sec: micros / 1_000_000, tv_nsec: micros % 1_000_000 * 1000 };
    let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
    match (timerfd_settime(timer, flags, &Itimerspec { it_interval: Timespec::default(), it_value }), due) {
        (_, None) => return pending().await,
        (Err(Errno::CANCELED), _) => return Ok(()),
        (_, Some(due)) if due <= wall() => return Ok(()),
        (armed, _) => _ = armed?,
    }
    let rung = timer.async_io(Interest::READABLE, |timer| match rustix::io::read(timer, &mut [0; 8]) {
        Ok(_) | Err(Errno::CANCELED) => Ok(()),
        Err(error) => Err(error.into()),
    });
    // A test's clock is set without the kernel's knowing.
    let set_by_test = async {
        while trap::number("clock") == skew {
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        rung = rung => rung,
        () = set_by_test, if skew.is_some() => Ok(()),
    }
}
