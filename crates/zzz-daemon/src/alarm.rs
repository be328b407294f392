//! The daemon's one timer: wakes the writer when it has asked to be.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use zzz_core::time::Steady;
use zzz_process::trap;
use zzz_supervisor::Address;

use crate::clock::Clock;
use crate::writer::Request;

#[derive(Clone)]
pub struct Alarm {
    pub time: watch::Receiver<Option<Steady>>,
    pub clock: Clock,
    pub writer: Address<Request>,
}

impl Alarm {
    pub async fn run(mut self) {
        loop {
            let due = *self.time.borrow_and_update();
            let ring = async {
                if let Some(due) = due {
                    match due.since(self.clock.now().steady) {
                        Duration::ZERO => {}
                        wait => sleep(wait).await,
                    }
                    trap::reach("before-ring");
                    let _ = self.writer.send(Request::Wake).await;
                }
                std::future::pending::<()>().await;
            };
            tokio::select! {
                changed = self.time.changed() => if changed.is_err() { return },
                () = ring => {}
            }
        }
    }
}
