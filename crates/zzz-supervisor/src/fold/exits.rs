//! The restart policy: what comes of a child's exit.

use std::time::Duration;

use super::Fold;
use super::node::{Family, Mode, Stage, Wish};
use crate::exit::{End, Exit, Fault};
use crate::gave_up::GaveUp;
use crate::identity::Id;
use crate::policy::{AutoShutdown, Intensity, Restart, Strategy};
use crate::step::Action;

impl Fold {
    /// A child that misses a deadline is stopped like any other, so that its replacement never overlaps it.
    pub(super) fn blame(&mut self, id: Id, fault: Fault) {
        self.nodes.update(id, |node| node.blame = Some(Box::new(fault.clone())));
        self.decide(id, Action::Blame(fault));
        self.ask_to_stop(id);
    }

    pub(super) fn exited(&mut self, id: Id, exit: Exit) {
        let node = &self.nodes[id];
        let is_unready_worker = node.family.is_none()
            && (matches!(node.stage, Stage::Starting { .. })
                || matches!(node.blame.as_deref(), Some(Fault::NotReady(_))));
        let (exit, wish) = self.nodes.update(id, |node| {
            let exit = match (node.blame.take(), exit) {
                (Some(fault), _) => Exit::Abnormal(*fault),
                (None, Exit::Normal) if is_unready_worker => Exit::Abnormal(Fault::NeverReady),
                (None, exit) => exit,
            };
            let wish = node.wish;
            node.wish = if wish == Wish::Restart { Wish::Supervise } else { wish };
            (node.last_exit.insert(exit).clone(), wish)
        });
        let node = &self.nodes[id];
        let Some(parent) = node.parent else { return self.enter(id, Stage::Stopped) };
        let (restart, is_abnormal) = (node.policy.restart, exit.fault().is_some());

        if wish == Wish::Supervise && !node.is_doomed {
            let comes_back = match (node.policy.start_retries, restart, is_abnormal) {
                (Some(retries), ..) if is_unready_worker => self.count_failed_start(id, retries),
                (_, Restart::Permanent, _) | (_, Restart::Transient, true) => true,
                (_, Restart::Transient, false) | (_, Restart::Temporary, _) => false,
            };
            return if comes_back { self.restart(parent, id, exit) } else { self.finish(parent, id) };
        }
        self.decide(id, Action::Stopped);
        match (wish, restart) {
            (Wish::Remove, _) => self.forget(id),
            _ if !self.nodes.family(parent).mode.has_future() => self.put_down(id, Stage::Stopped),
            (Wish::Hold, _) => self.enter(id, Stage::Stopped),
            (Wish::Supervise, Restart::Temporary) => self.put_down(id, Stage::Finished),
            (Wish::Supervise | Wish::Restart, _) => self.enter(id, Stage::Waiting),
        }
    }

    /// Says whether it gets another.
    fn count_failed_start(&mut self, id: Id, retries: u32) -> bool {
        self.nodes.update(id, |node| {
            let has_retry = node.failed_starts < retries;
            node.failed_starts = if has_retry { node.failed_starts + 1 } else { 0 };
            has_retry
        })
    }

    fn finish(&mut self, parent: Id, id: Id) {
        let is_significant = self.nodes[id].policy.significant;
        self.decide(id, Action::LeaveDown);
        self.put_down(id, Stage::Finished);
        let Family { rules, roster, .. } = self.nodes.family(parent);
        let is_done = match rules.auto_shutdown {
            AutoShutdown::Never => false,
            AutoShutdown::AnySignificant => is_significant,
            AutoShutdown::AllSignificant => is_significant && roster.unfinished.is_empty(),
        };
        if is_done {
            self.decide(parent, Action::AutoShutdown);
            self.wind_down(parent, Ok(End::AutoShutdown));
        }
    }

    fn restart(&mut self, parent: Id, id: Id, exit: Exit) {
        // Out of the running stage first, since a healthy run resets its streak.
        self.enter(id, Stage::Waiting);
        let now = self.now;
        let passed = self.nodes.update_family(parent, |family| family.count_restart(now));
        let Family { rules, roster, .. } = self.nodes.family(parent);
        let group = match (passed, rules.cool_down, rules.strategy) {
            (Some(intensity), None, _) => {
                let gave_up = GaveUp::new(self.nodes[id].path.clone(), intensity, exit);
                self.decide(parent, Action::GiveUp(gave_up.clone()));
                return self.wind_down(parent, Err(gave_up));
            }
            (Some(_), Some(_), _) | (None, _, Strategy::OneForAll) => self.children(parent),
            (None, _, Strategy::RestForOne) => roster.all.range(id..).copied().collect(),
            (None, _, Strategy::OneForOne) => Vec::new(),
        };
        let (cool_down, backoff) = (passed.and(rules.cool_down), rules.backoff);

        self.decide(id, Action::Restart);
        let earlier = self.nodes.update(id, |node| {
            let earlier = node.streak;
            (node.restarts, node.streak) = (node.restarts + 1, earlier.saturating_add(backoff.is_some().into()));
            earlier
        });
        if let Some(wait) = cool_down {
            self.decide(parent, Action::CoolDown(wait));
            self.nodes.update_family(parent, |family| family.recent.clear());
            self.set_mode(parent, Mode::CoolingDown { until: None });
        } else if let Some(delay) = backoff.map(|backoff| backoff.delay(earlier)).filter(|delay| !delay.is_zero()) {
            self.decide(id, Action::BackOff(delay));
            self.enter(id, Stage::BackingOff { until: now.saturating_add(delay) });
        }
        group.into_iter().for_each(|sibling| self.restart_with_group(sibling));
    }

    fn restart_with_group(&mut self, id: Id) {
        let node = &self.nodes[id];
        let comes_back = node.wish == Wish::Supervise && node.policy.restart != Restart::Temporary;
        match node.stage {
            stage if stage.is_live() && !node.is_doomed => self.nodes.update(id, |node| node.is_doomed = true),
            Stage::Finished if comes_back => self.enter(id, Stage::Waiting),
            _ => return,
        }
        match self.nodes[id].wish {
            Wish::Supervise if comes_back => self.decide(id, Action::RestartWithGroup),
            Wish::Supervise => self.decide(id, Action::LeaveDown),
            Wish::Hold | Wish::Restart | Wish::Remove => {}
        }
    }
}

impl Family {
    /// Gives the intensity if this restart would be one too many.
    fn count_restart(&mut self, now: Duration) -> Option<Intensity> {
        let intensity = self.rules.intensity?;
        while self.recent.pop_front_if(|then| now.saturating_sub(*then) >= intensity.period).is_some() {}
        if self.recent.len() >= intensity.restarts as usize {
            return Some(intensity);
        }
        self.recent.push_back(now);
        None
    }
}
