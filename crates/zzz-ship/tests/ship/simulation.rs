//! One job, its home and two recipients, with the real protocol and the real life cycle, and a world that fails.
//!
//! The faults: a link is cut at any message, and what was on its way may or may not arrive; either process dies at any
//! step; a recipient whose sender has gone works on, at any pace, beside the next; it forgets objects; an object is
//! garbled; a landing is refused, or committed with its answer lost. Meanwhile the user tries to run the job, sends it
//! twice at once, sends it elsewhere, and takes it back. Ledgers lose nothing.

use std::collections::{BTreeMap, HashSet, VecDeque};

use fastrand::Rng;
use zzz_core::definition::Definition;
use zzz_core::handover::{Destination, Handover, Route, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::life::{self, Epoch, Life, Wait};
use zzz_core::object::Hash;
use zzz_core::state::Stage;
use zzz_core::time::{Now, Steady, Time};
use zzz_ship::object::{InMemory, Sink};
use zzz_ship::parcel::Parcel;
use zzz_ship::protocol::recipient::{self, Event, Recipient};
use zzz_ship::protocol::sender::{self, Sender};
use zzz_ship::protocol::{Offer, Reply, Request};
use zzz_ship::{code, folder, walk};

use crate::{noise, pack, read};

const NOW: Now = Now { wall: Time(0), steady: Steady(0) };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Cut,
    SenderDies,
    RecipientDies,
    Forgetting,
    Garbling,
    Meddling,
}

const FAULTS: [Fault; 6] =
    [Fault::Cut, Fault::SenderDies, Fault::RecipientDies, Fault::Forgetting, Fault::Garbling, Fault::Meddling];

#[derive(Default)]
struct Elsewhere {
    objects: InMemory,
    settled: BTreeMap<Waybill, Settlement>,
    jobs: u64,
    /// What the sender believes it to have.
    model: HashSet<Hash>,
}

/// One run of `zzz send`, with its `zzz receive`.
struct Run {
    to: usize,
    waybill: Waybill,
    sender: Option<(Sender, VecDeque<sender::Action>)>,
    recipient: Option<(Recipient, Option<recipient::Action>)>,
    requests: VecDeque<Request>,
    replies: VecDeque<Reply>,
    is_cut: bool,
}

struct World {
    dice: Rng,
    life: Life,
    objects: InMemory,
    parcel: Hash,
    elsewhere: [Elsewhere; 2],
    runs: Vec<Run>,
    /// Whether landings go wrong.
    is_hostile: bool,
    /// The mistake that the protocol exists to avoid: to take silence for a no.
    gives_up_when_cut: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut objects = InMemory::new();
        let entry = folder::Entry { name: "log".into(), mode: 0, hash: pack(&noise(1, 40_000), &mut objects) };
        let progress = objects.keep(&folder::to_object(&[entry]).unwrap()).ok();
        let definition = code::pack(&read(&format!(r#"(sh "{}")"#, "x".repeat(300))), &mut objects).unwrap();
        let parcel = Parcel { definition, attachments: None, progress, environment: None };
        let parcel = objects.keep(&parcel.to_object().unwrap()).unwrap();
        let (dice, life, elsewhere, runs) =
            (Rng::with_seed(seed), Life::new(Wait::Slot), Default::default(), Vec::new());
        Self { dice, life, objects, parcel, elsewhere, runs, is_hostile: false, gives_up_when_cut: false }
    }

    fn tell(&mut self, event: &life::Event) {
        self.life.step(&Definition::default(), event, NOW);
    }

    /// In how many homes the job could be made to start.
    fn places(&self) -> u64 {
        let mut life = self.life.clone();
        for event in [
            life::Event::Cancel,
            life::Event::Retry { needs: None },
            life::Event::Resume,
            life::Event::Claimed(Epoch::default()),
        ] {
            life.step(&Definition::default(), &event, NOW);
        }
        u64::from(life.stage() == Stage::Running) + self.elsewhere.iter().map(|home| home.jobs).sum::<u64>()
    }

    fn send(&mut self, to: usize, takes_back: bool) {
        let destination = Destination::Home { ledger: to.to_string(), route: Route::Via("".into()) };
        let handover = Handover { waybill: Waybill(self.dice.u128(..)), to: destination.clone(), there: None };
        self.tell(&life::Event::Hold { handover: handover.into(), stops: false });
        let held = self.life.handover.as_ref().filter(|it| self.life.stage() == Stage::Held && it.to == destination);
        let Some(waybill) = held.map(|it| it.waybill) else { return };
        let (offer, cargo) = (
            Offer { waybill, parcel: self.parcel, from: String::new() },
            walk::closure(&mut self.objects, self.parcel),
        );
        let (sender, actions) = match takes_back {
            true => Sender::recall(waybill),
            false => Sender::offer(offer, cargo.unwrap(), |hash| self.elsewhere[to].model.contains(&hash)),
        };
        let (sender, recipient) = (Some((sender, actions.into())), Some((Recipient::default(), None)));
        self.runs.push(Run {
            to,
            waybill,
            sender,
            recipient,
            requests: VecDeque::new(),
            replies: VecDeque::new(),
            is_cut: false,
        });
    }

    /// One step of one process. False if there is none left.
    fn step(&mut self) -> bool {
        self.runs.retain(|run| run.sender.is_some() || run.recipient.is_some());
        if self.runs.is_empty() {
            return false;
        }
        let mut run = self.runs.swap_remove(self.dice.usize(..self.runs.len()));
        if self.dice.bool() {
            self.step_sender(&mut run);
        } else {
            self.step_recipient(&mut run);
        }
        self.runs.push(run);
        assert!(self.places() <= 1, "the job can run in two places");
        true
    }

    fn step_sender(&mut self, run: &mut Run) {
        let Some((sender, actions)) = &mut run.sender else { return };
        let mut say = |request| run.requests.extend((!run.is_cut).then_some(request));
        match actions.pop_front() {
            Some(sender::Action::Say(request)) => say(request),
            Some(sender::Action::Write(items)) => {
                let Some((first, rest)) = items.split_first() else { return };
                say(Request::Object(first.hash, self.objects[&first.hash].bytes().into()));
                actions.push_front(sender::Action::Write(rest.into()));
            }
            Some(sender::Action::Assume(hashes)) => self.elsewhere[run.to].model.extend(hashes),
            Some(sender::Action::Conclude(verdict)) => {
                self.tell(&life::Event::Settle(run.waybill, verdict.settlement()));
                run.sender = None;
            }
            None => match run.replies.pop_front().map(|reply| sender.hear(reply)) {
                Some(Ok(more)) => actions.extend(more),
                None if !run.is_cut && run.recipient.is_some() => {}
                None if self.gives_up_when_cut => self.tell(&life::Event::Settle(run.waybill, Settlement::Void)),
                None | Some(Err(_)) => run.sender = None,
            },
        }
    }

    fn step_recipient(&mut self, run: &mut Run) {
        let (Some((recipient, pending)), home) = (&mut run.recipient, &mut self.elsewhere[run.to]) else { return };
        let stands = |home: &Elsewhere, waybill| Event::Stands(home.settled.get(&waybill).copied(), Vec::new());
        let event = match pending.take() {
            None => match run.requests.pop_front() {
                Some(request) => Event::Heard(request),
                None if run.is_cut || run.sender.is_none() => return run.recipient = None,
                None => return,
            },
            Some(recipient::Action::Say(reply)) => return run.replies.extend((!run.is_cut).then_some(reply)),
            Some(recipient::Action::Keep(object)) => return drop(home.objects.keep(&object)),
            Some(recipient::Action::Look(offer)) => stands(home, offer.waybill),
            Some(recipient::Action::Land(offer)) if walk::closure(&mut home.objects, offer.parcel).is_err() => {
                Event::Forgot
            }
            Some(recipient::Action::Land(_)) if self.is_hostile && self.dice.u8(..4) == 0 => {
                Event::Balked("a hook".into())
            }
            Some(recipient::Action::Land(offer)) => {
                home.settled.entry(offer.waybill).or_insert_with(|| {
                    home.jobs += 1;
                    Settlement::Landed(JobId(home.jobs))
                });
                if self.is_hostile && self.dice.u8(..4) == 0 {
                    Event::Balked("no answer".into())
                } else {
                    stands(home, offer.waybill)
                }
            }
            Some(recipient::Action::Void(waybill)) => {
                Event::Stands(Some(*home.settled.entry(waybill).or_insert(Settlement::Void)), Vec::new())
            }
            Some(follow @ recipient::Action::Follow(_)) => panic!("{follow:?}"),
        };
        *pending = recipient.step(event, &mut home.objects).unwrap();
    }

    fn strike(&mut self, fault: Fault) {
        let (dice, count) = (&mut self.dice, self.runs.len());
        match (fault, self.runs.get_mut(dice.usize(..count.max(1)))) {
            (Fault::Cut, Some(run)) => {
                run.requests.truncate(dice.usize(..=run.requests.len()));
                run.replies.truncate(dice.usize(..=run.replies.len()));
                run.is_cut = true;
            }
            (Fault::SenderDies, Some(run)) => run.sender = None,
            (Fault::RecipientDies, Some(run)) => run.recipient = None,
            (Fault::Garbling, Some(run)) => {
                if let Some(Request::Object(_, bytes)) = run.requests.back_mut() {
                    bytes[0] ^= 1;
                }
            }
            (Fault::Forgetting, _) => {
                let (salt, share) = (dice.u8(..), dice.u8(..));
                self.elsewhere[dice.usize(..2)].objects.retain(|hash, _| hash.0[0] ^ salt > share);
            }
            (Fault::Meddling, _) => match dice.usize(..8) {
                choice @ 0..4 => self.tell(
                    &[life::Event::Cancel, life::Event::Retry { needs: None }, life::Event::Pause, life::Event::Resume]
                        [choice],
                ),
                choice => self.send(choice % 2, choice >= 6),
            },
            _ => {}
        }
    }

    /// With no more faults, the user does what `why` says, while any earlier processes are still at work.
    fn settle(&mut self) {
        self.is_hostile = false;
        while self.life.stage() == Stage::Held || !self.runs.is_empty() {
            if let Some(Destination::Home { ledger, .. }) = self.life.handover.as_ref().map(|it| it.to.clone()) {
                self.send(ledger.parse().unwrap(), false);
            }
            assert!((0..100_000).any(|_| !self.step()), "it never ends");
        }
        assert_eq!(self.places(), 1, "the job can run nowhere");
        let has_landed =
            |there| self.elsewhere.iter().flat_map(|it| it.settled.values()).any(|it| *it == Settlement::Landed(there));
        assert_eq!(
            self.life.handover.as_ref().and_then(|it| it.there).is_some_and(has_landed),
            self.life.stage() == Stage::Moved
        );
    }
}

/// Gives how often the job was held after the fault.
fn strike_at_every_step(fault: Fault, seed: u64) -> usize {
    let held = (0..).map_while(|steps| {
        let mut world = World::new(seed);
        world.send(0, false);
        (0..steps).all(|_| world.step()).then_some(())?;
        world.strike(fault);
        while world.step() {}
        let was_held = world.life.stage() == Stage::Held;
        world.settle();
        // Only what the recipient has refused stays.
        assert!(
            world.life.stage() == Stage::Moved || matches!(fault, Fault::Garbling | Fault::Meddling),
            "{fault:?} at {steps}"
        );
        Some(was_held)
    });
    held.filter(|&was_held| was_held).count()
}

#[test]
fn one_fault_at_any_step_leaves_the_job_runnable_in_one_place() {
    for (fault, seed) in FAULTS.into_iter().flat_map(|fault| (0..4).map(move |seed| (fault, seed))) {
        let held = strike_at_every_step(fault, seed);
        assert_eq!(
            held > 20,
            matches!(fault, Fault::Cut | Fault::SenderDies | Fault::RecipientDies),
            "{fault:?}: {held}"
        );
    }
}

#[test]
#[should_panic(expected = "two places")]
fn a_sender_that_takes_silence_for_a_no_is_caught() {
    let mut world = World { gives_up_when_cut: true, ..World::new(0) };
    world.send(0, false);
    while world.elsewhere[0].jobs == 0 && world.step() {}
    world.strike(Fault::Cut);
    while world.step() {}
}

#[test]
fn so_does_any_storm_of_faults() {
    let (first, mut ends) =
        (std::env::var("ZZZ_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 32), HashSet::new());
    for seed in first..first + 3000 {
        let mut world = World { is_hostile: true, ..World::new(seed) };
        let calm = world.dice.usize(5..100);
        let run = std::panic::AssertUnwindSafe(|| {
            for _ in 0..600 {
                let (fault, to) = (FAULTS[world.dice.usize(..FAULTS.len())], world.dice.usize(..2));
                (world.dice.usize(..calm) == 0).then(|| world.strike(fault));
                (!world.step() && world.dice.usize(..calm) == 0).then(|| world.send(to, false));
            }
            world.settle();
        });
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
        ends.insert(world.elsewhere.map(|home| home.jobs));
    }
    assert_eq!(ends, [[0, 0], [1, 0], [0, 1]].into());
}
