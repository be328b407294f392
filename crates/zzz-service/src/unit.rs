//! One top-level declaration, and the shell around its supervision fold: runs go in as exits, and come out as orders.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use zzz_core::attempt::{Attempt, Exit, Outcome, Report};
use zzz_core::life::Generation;
use zzz_core::name::Name;
use zzz_core::time::Steady;
use zzz_core::trace::Note;
use zzz_supervisor::{self as otp, Action, Event, Fold, Step};

use crate::notes;
use crate::plan::{Member, Plan, name_in};
use crate::record::{Record, Run, Tree, Verdict};
use crate::turn::{Alert, Hand, Intent, News, Order, Start, Turn};

/// A service keeps failing when it has needed this many restarts, with no recovery between them.
const FAILURES_TO_ALERT: u32 = 3;
/// It has recovered when it has been ready for this long.
const RECOVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Unit {
    pub plan: Arc<Plan>,
    pub record: Record,
}

impl Unit {
    /// How its fold has it.
    pub(crate) fn standing_of(&self, member: &Member) -> Option<otp::Standing> {
        let fold = &self.record.tree.as_ref()?.fold;
        fold.child(fold.find(&member.path)?).filter(|found| found.is_supervisor == member.service().is_none())
    }

    /// Whether what starts after it may start.
    pub(crate) fn is_ready(&self) -> bool {
        self.record.live_tree().is_some_and(|Tree { fold, .. }| {
            let mut tops = self.plan.members.iter().filter(|member| member.parent.is_none());
            tops.all(|member| fold.find(&member.path).is_some_and(|id| fold.readiness(id) == otp::Readiness::Ready))
        })
    }

    pub(crate) fn deadline(&self) -> Option<Steady> {
        Some(Steady::default().plus(self.record.tree.as_ref()?.fold.deadline()?))
    }

    pub(crate) fn boot(&mut self, number: u64, turn: &mut Turn) {
        // The language refuses all that the fold would.
        let Ok(fold) = Fold::new(self.plan.tree(&|name, child| self.record.is_held(name, child))) else { return };
        let epoch = turn.epoch.clone();
        self.record.tree = Some(Tree {
            fold,
            epoch,
            turn: number,
            spawned: None,
            is_ending: false,
            is_outdated: false,
            awaits: Vec::new(),
        });
        self.record.verdict = None;
        self.tell([Event::Boot], Note::new("boot", "its turn has come"), turn);
    }

    /// When it is down it waits to boot again, unless it is leaving.
    pub(crate) fn shut_down(&mut self, how: Event, why: Note, turn: &mut Turn) {
        let Some(tree) = &mut self.record.tree else { return };
        tree.is_ending = true;
        // Instances have no order, so all are asked together.
        let instances =
            self.plan.members.iter().rev().filter(|it| it.parent.is_none() && matches!(how, Event::Shutdown));
        let stops: Vec<_> =
            instances.filter_map(|it| Some(Event::Stop(self.life(it)?.run.as_ref()?.path.clone()))).collect();
        self.tell(stops.into_iter().chain([how]), why, turn);
    }

    /// What was started by hand does not come back with the machine.
    pub(crate) fn forget_starts_by_hand(&mut self) {
        self.record.lives.values_mut().for_each(|life| _ = life.hand.take_if(|hand| *hand != Hand::Stop));
    }

    pub(crate) fn ask(&mut self, hand: Hand, member: &Member, turn: &mut Turn) {
        let life = self.record.lives.entry(member.name.clone()).or_default();
        life.hand = Some(hand);
        if hand != Hand::Stop {
            life.forgive();
        } else if member.service().is_some() {
            if let Some(run) = &mut life.run {
                run.is_unwanted = true;
            }
        } else {
            let family: HashSet<_> = self.family(member).map(|member| member.name.clone()).collect();
            self.record.disown(|name| family.contains(name));
        }
        let path = Arc::clone(&member.path);
        let event = match hand {
            Hand::Start => Event::Start(path),
            Hand::Stop => Event::Stop(path),
            Hand::Restart => Event::Restart(path),
        };
        let decisions = self.step(event, turn).1;
        turn.trace(&member.name, Note::new(hand.word(), format!("asked to {hand}")), decisions);
    }

    /// Of its current run.
    pub(crate) fn hear(&mut self, name: &Name, news: News, turn: &mut Turn) {
        let Some(life) = self.record.lives.get_mut(name) else { return };
        let (Some(run), Some(tree)) = (&mut life.run, &mut self.record.tree) else { return };
        let Some(child) = tree.fold.find(&run.path).and_then(|id| tree.fold.child(id)) else { return };
        tree.spawned.get_or_insert(turn.now.steady);
        match news {
            News::Ready if run.ready.is_none() => {
                run.ready = Some(turn.now.steady);
                let decisions = self.step(Event::Ready(child.incarnation), turn).1;
                turn.trace(name, Note::new("ready", "is ready"), decisions);
            }
            News::Spawned | News::Ready => {}
            News::Void => {
                life.starts -= 1;
                let decisions = match life.run.take().map(|run| run.intent) {
                    Some(Intent::Run) => {
                        self.start(&child.path, turn);
                        vec![Note::new("start", format!("start {name}"))]
                    }
                    _ => self.step(Event::Exited(child.incarnation, otp::Exit::Normal), turn).1,
                };
                turn.trace(name, Note::new("attempt-void", "never began, as the daemon went away first"), decisions);
            }
            News::Ended { report, was_ready } => self.conclude(name, child.incarnation, report, was_ready, turn),
        }
    }

    fn conclude(&mut self, name: &Name, child: otp::Incarnation, report: Report, was_ready: bool, turn: &mut Turn) {
        let plan = Arc::clone(&self.plan);
        let (member, life) = (plan.member(name), self.record.lives.entry(name.clone()).or_default());
        let Some(run) = life.run.take() else { return };
        let is_normal = member.is_some_and(|member| is_normal(member, &report.outcome));
        let has_set_up =
            is_normal && run.intent == Intent::Run && member.is_some_and(|member| member.child.is_set_up_step());
        if has_set_up || run.ready.is_some_and(|since| turn.now.steady.since(since) >= RECOVERY) {
            life.forgive();
        }
        let is_too_soon = is_normal && run.intent == Intent::Run && !was_ready && !has_set_up && run.ready.is_none();
        let how = format!("{report}{}", if is_too_soon { " before it was ready" } else { "" });
        life.last = Some(Box::new(Attempt { number: life.starts, started: run.started, report }));

        let mut decisions = Vec::new();
        if run.ready.is_none() && (was_ready || has_set_up) {
            // The first is that it is up, which is no longer news.
            decisions.extend(self.step(Event::Ready(child), turn).1.into_iter().skip(1));
        }
        let exit = if is_normal && !is_too_soon { otp::Exit::Normal } else { otp::Exit::error(how.clone()) };
        let has_failed = exit.fault().is_some();
        let (step, notes) = self.step(Event::Exited(child, exit), turn);
        decisions.extend(notes);
        if let Some((member, step)) = member.zip(step) {
            decisions.extend(self.count_failure(member, &step, has_failed, &how, turn));
        }
        turn.trace(name, Note::new("attempt-ended", how), decisions);
    }

    /// Has the service's `on-failure` job added, once in each run of failures.
    fn count_failure(
        &mut self,
        member: &Member,
        step: &Step,
        has_failed: bool,
        how: &str,
        turn: &mut Turn,
    ) -> Option<Note> {
        let life = self.record.lives.get_mut(&member.name)?;
        // The first decision after an exit is the verdict on it.
        let is_final = match step.decisions.first()?.action {
            Action::Restart => false,
            Action::GiveUp(_) => true,
            Action::LeaveDown if has_failed => true,
            _ => return None,
        };
        life.failures = life.failures.saturating_add(1);
        let is_due = (is_final || life.failures >= FAILURES_TO_ALERT) && !life.has_alerted;
        let service = member.service().filter(|_| is_due)?;
        let mut job = service.on_failure.clone()?.following(&service.run.job);
        life.has_alerted = true;
        let told = [("ZZZ_SERVICE", &*member.name), ("ZZZ_REASON", how)];
        job.env.extend(told.map(|(name, value)| (name.into(), Some(value.replace('\0', "").as_str().into()))));
        turn.alerts.push(Alert { service: member.name.clone(), job, surroundings: self.record.surroundings });
        Some(Note::new("handler", "add its on-failure job"))
    }

    /// Steps the fold, and traces what it decides as being about the whole unit. Its holds are no person's doing.
    pub(crate) fn tell(&mut self, events: impl IntoIterator<Item = Event>, why: Note, turn: &mut Turn) {
        let decisions = events.into_iter().flat_map(|event| self.step(event, turn).1);
        let decisions: Vec<_> = decisions.filter(|note| note.kind != "hold").collect();
        if !decisions.is_empty() {
            turn.trace(&self.record.name, why, decisions);
        }
    }

    pub(crate) fn step(&mut self, event: Event, turn: &mut Turn) -> (Option<Step>, Vec<Note>) {
        let Some(tree) = &mut self.record.tree else { return (None, Vec::new()) };
        let step = tree.fold.step(event, turn.elapsed());
        let (mut notes, mut never_started) = (Vec::new(), Vec::new());
        for decision in &step.decisions {
            notes.extend(notes::decision(decision));
            let has_run = self.record.lives.get(name_in(&decision.path)).is_some_and(|life| life.run.is_some());
            match decision.action {
                Action::Start => self.start(&decision.path, turn),
                Action::Stop | Action::Kill if !has_run => never_started.push(decision.child),
                Action::Stop => self.steer(&decision.path, Intent::Stop, turn),
                Action::Kill => self.steer(&decision.path, Intent::Kill, turn),
                Action::LeaveDown => notes.extend(self.judge(&decision.path)),
                _ => {}
            }
        }
        for child in never_started {
            notes.extend(self.step(Event::Exited(child, otp::Exit::Normal), turn).1);
        }
        if self.record.tree.take_if(|tree| tree.fold.end().is_some()).is_some() {
            self.forget_the_undeclared();
        }
        (Some(step), notes)
    }

    pub(crate) fn forget_the_undeclared(&mut self) {
        self.record.lives.retain(|name, life| life.run.is_some() || self.plan.member(name).is_some());
    }

    /// A supervisor whose turn to stop has not come may still restart what is on its way out. That is not
    /// carried out, since another unit may have the name by now, and its exit is reported once it is told to stop.
    fn start(&mut self, path: &Arc<str>, turn: &mut Turn) {
        let is_declared =
            |member: &&Member| member.path == *path && member.service().is_some() && self.record.live_tree().is_some();
        let Some(member) = self.plan.member(name_in(path)).filter(is_declared).cloned() else { return };
        let life = self.record.lives.entry(member.name.clone()).or_default();
        // From the clock, so that it is new even to a directory that an earlier service of this name has used.
        life.generation = Generation((turn.elapsed().as_micros() as u64).max(life.generation.0 + 1));
        life.starts = life.starts.saturating_add(1);
        let (generation, epoch, started) = (life.generation, turn.epoch.clone(), turn.now.wall);
        life.run = Some(Run {
            generation,
            epoch,
            intent: Intent::Run,
            started,
            ready: None,
            is_unwanted: false,
            path: Arc::clone(path),
        });
        let (surroundings, is_singleton) = (self.record.surroundings, self.plan.top.is_singleton);
        turn.orders.push(Order::Start(Start { member, generation, attempt: life.starts, surroundings, is_singleton }));
    }

    fn steer(&mut self, path: &str, intent: Intent, turn: &mut Turn) {
        let Some((name, _)) = self.record.lives.get_key_value(name_in(path)) else { return };
        turn.orders.push(Order::Steer(name.clone(), intent));
        if let Some(run) = self.record.lives.get_mut(name_in(path)).and_then(|life| life.run.as_mut()) {
            run.intent = intent;
        }
    }

    /// Something has been left down. If it is essential, or a set-up step that has failed, `zzz up` is over.
    fn judge(&mut self, path: &str) -> Option<Note> {
        let member = self.plan.member(name_in(path)).filter(|member| member.parent.is_none())?;
        let has_failed = self.standing_of(member)?.last_exit?.fault().is_some();
        let is_vital = self.plan.top.essential || has_failed && member.child.is_set_up_step();
        if !is_vital || !self.record.source.is_from_up {
            return None;
        }
        let last = self.record.lives.get(&member.name).and_then(|life| life.last.as_deref());
        let status = match last.filter(|_| member.service().is_some()).and_then(|last| last.report.outcome.exit()) {
            _ if !has_failed => 0,
            Some(Exit::Code(code @ 1..)) => code,
            Some(Exit::Signal(signal)) => 128 + signal.0 as u8,
            Some(Exit::Code(0)) | None => 1,
        };
        self.record.verdict.get_or_insert(Verdict { name: member.name.clone(), status });
        Some(Note::new("end-up", format!("end zzz up with status {status}")))
    }
}

fn is_normal(member: &Member, outcome: &Outcome) -> bool {
    let is_ok = |code| code == 0 || member.service().is_some_and(|it| it.run.job.policy.ok_exit.contains(&code));
    match *outcome {
        Outcome::Exited(Exit::Code(code)) => is_ok(code),
        Outcome::Stopped(_) => true,
        _ => false,
    }
}
