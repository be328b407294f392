//! What a machine's users ask of zzz. Any request may fail; only what zzz has acknowledged is held against it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::cargo::Cargo;
use crate::journal::{Event, Journal, Order};
use crate::machine::Machine;
use crate::processes;
use crate::stage::Stage;
use crate::witness::{FOR_EVER, Part, Stray};

/// The label of the jobs that end only when they are cancelled.
pub const SLEEPER: &str = "sleeper";
const SINGLE: &str = "single";
/// The queue that is paused while jobs gather there to be merged.
pub const GATHERING: &str = "gathering";
/// Strays ignore TERM, so each costs this long.
const GRACE: &str = ":grace \"20ms\"";
const RETRIES: &str = ":retry 3 :backoff \"20ms\"";

/// What the workload must get done now and then. A zzz that refused everything would break no promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feat {
    Mail,
    Checkpoint,
    Rollback,
    HandOver,
    Attachment,
    Merge,
}

impl Feat {
    pub const ALL: [Self; 6] =
        [Self::Mail, Self::Checkpoint, Self::Rollback, Self::HandOver, Self::Attachment, Self::Merge];

    pub fn of(event: &Event) -> Option<Self> {
        match event {
            Event::MailDelivered { .. } => Some(Self::Mail),
            Event::CheckpointSaved { .. } => Some(Self::Checkpoint),
            Event::Ended { attempt, .. } if attempt.work.ends_with(".undo") => Some(Self::Rollback),
            Event::Ended { attempt, status: 0, .. } if attempt.work.ends_with(".there") => Some(Self::HandOver),
            Event::Unloaded { .. } => Some(Self::Attachment),
            Event::Read { items, .. } if items.len() > 1 => Some(Self::Merge),
            _ => None,
        }
    }
}

/// In the job language.
fn run(stage: &Stage, part: &Part, options: &str) -> Result<String> {
    let words = part.argv(stage)?.map(|word| format!("{word:?}")).join(" ");
    Ok(format!("(run {words} {GRACE} {options})"))
}

/// Writes a machine's settings, and its standing declarations as `standing.sexp`.
pub fn furnish(stage: &Stage, machine: &Machine, relay_port: u16) -> Result<()> {
    let config = format!("(mail :relay \"smtp://127.0.0.1:{relay_port}\" :tls none :from \"zzz@example.org\")");
    fs::write(machine.folder.join("config.sexp"), config)?;
    let part = |name, millis, stray| {
        run(stage, &Part { work: format!("{}-{name}", machine.host), lines: 2, millis, stray, ..Part::default() }, "")
    };
    let [steady, handled] = ["steady", "handled"].map(|name| part(name, FOR_EVER, Some(Stray::OutOfSession)));
    let (steady, handled, witness) = (steady?, handled?, stage.witness());
    let (first, second) = (part("first", 1500, Some(Stray::InSession))?, part("second", FOR_EVER, None)?);
    let tick = part("tick", 30, None)?;
    let standing = format!(
        r#"(queue "wide" :slots 4)
           (queue "{SINGLE}" :slots 1)
           (queue "{GATHERING}" :slots 1)
           (service "steady" {steady})
           (service "handled" {handled})
           (supervisor "pair" :strategy rest-for-one :intensity (100 "1s") (service "first" {first}) (service "second" {second}))
           (every "tick" "1s" {tick})
           (hook "guard" (run "true") :on adding :queue "{SINGLE}")
           (hook "audit" (run {witness:?} "listen") :on ended :batch 100 :retry infinity :backoff "50ms")"#
    );
    Ok(fs::write(machine.folder.join("standing.sexp"), standing)?)
}

pub struct User<'a> {
    pub stage: &'a Stage,
    pub machine: &'a Machine,
    /// Where the other machine receives.
    pub neighbour: &'a Path,
    pub journal: &'a Journal,
    pub random: Rng,
    /// Of this user's work.
    pub prefix: String,
    /// Only one of a machine's users may stop and start its service.
    pub is_operator: bool,
}

impl User<'_> {
    pub fn work_until(mut self, is_over: impl Fn() -> bool) -> Result<()> {
        let mut last = None;
        for number in (1..).take_while(|_| !is_over()) {
            let work = format!("{}{number}", self.prefix);
            match self.random.u8(0..23) {
                0..=5 => last = self.command(&work, None)?,
                6 => last = self.command(&work, last)?,
                7..=8 => self.cancel(&work)?,
                9 => self.time_out(&work)?,
                10..=11 => self.script(&work)?,
                12..=13 => self.sequence(&work)?,
                14..=15 => self.mail(&work)?,
                16 => self.ship(&work)?,
                17 => self.drop_in(&work)?,
                18..=19 => self.gather(&work)?,
                20 => self.discard(&work)?,
                _ if self.is_operator => self.cycle_service()?,
                _ => drop(self.machine.ask(&["sendmail", "-q"], "")?),
            }
            self.pause(250);
        }
        Ok(())
    }

    fn pause(&mut self, most_millis: u64) {
        sleep(Duration::from_millis(self.random.u64(0..most_millis)));
    }

    fn note(&self, event: Event) -> Result<()> {
        self.journal.note(self.machine.host, event)
    }

    fn part(&mut self, work: &str) -> Part {
        let stray = [None, None, Some(Stray::InSession), Some(Stray::OutOfSession)][self.random.usize(0..4)];
        let lines = [0, 3, 3000][self.random.usize(0..3)];
        Part { work: work.into(), lines, millis: self.random.u64(0..150), stray, ..Part::default() }
    }

    /// The options that name it and queue it.
    fn place(&mut self, part: &mut Part) -> String {
        part.slot = (self.random.u8(0..3) == 0).then(|| SINGLE.into());
        format!(":name {:?} :queue {:?}", part.work, part.slot.as_deref().unwrap_or("wide"))
    }

    fn submit(&self, work: &str, order: Order, source: &str) -> Result<Option<u64>> {
        self.note(Event::Ordered { work: work.into(), order })?;
        // An id that has been printed counts, even if the client was killed next.
        let printed = self.machine.ask(&["submit", "-"], source)?.stdout;
        let id = String::from_utf8(printed)?.strip_suffix('\n').map(str::parse).transpose()?;
        id.map_or(Ok(()), |id| self.note(Event::Acknowledged { work: work.into(), id: Some(id) }))?;
        Ok(id)
    }

    fn command(&mut self, work: &str, after: Option<u64>) -> Result<Option<u64>> {
        let mut part = Part { failures: self.random.u32(0..5).saturating_sub(2), ..self.part(work) };
        let policy = ["", ":on-interrupt rerun :backoff \"20ms\"", RETRIES][self.random.usize(0..3)];
        let after = after.map(|id| format!(":after {id}")).unwrap_or_default();
        part.cargo = (self.random.u8(0..4) == 0).then(|| Cargo::common(work, &mut self.random));
        let attach = part.cargo.as_ref().map(|cargo| cargo.load(&self.machine.folder)).transpose()?.unwrap_or_default();
        let options = format!("{} {policy} {after} {attach}", self.place(&mut part));
        self.submit(work, Order::Command { may_rerun: !policy.is_empty() }, &run(self.stage, &part, &options)?)
    }

    fn cancel(&mut self, work: &str) -> Result<()> {
        let mut part = Part { millis: FOR_EVER, ..self.part(work) };
        // The timeout frees its slot if the cancel is never heard.
        let options = format!("{} :label {SLEEPER:?} :timeout \"3s\"", self.place(&mut part));
        let Some(id) = self.submit(work, Order::Sleeper, &run(self.stage, &part, &options)?)? else { return Ok(()) };
        self.pause(200);
        self.stop(work, &["cancel", &id.to_string()])
    }

    fn stop(&self, work: &str, words: &[&str]) -> Result<()> {
        if !self.machine.ask(words, "")?.status.success() {
            return Ok(());
        }
        let survivors = processes::present().filter(|presence| presence.work == work).collect();
        self.note(Event::Stopped { work: Some(work.into()), survivors })
    }

    fn time_out(&mut self, work: &str) -> Result<()> {
        let mut part = Part { millis: FOR_EVER, ..self.part(work) };
        let options = format!("{} :timeout \"150ms\"", self.place(&mut part));
        self.submit(work, Order::Sleeper, &run(self.stage, &part, &options)?).map(drop)
    }

    fn script(&mut self, work: &str) -> Result<()> {
        let step = |number| Part { work: format!("{work}.{number}"), lines: 1, millis: 20, ..Part::default() };
        let mut part = Part { steps: (1..=3).map(step).collect(), failures: self.random.u32(0..2), ..self.part(work) };
        let options = format!("{} {RETRIES}", self.place(&mut part));
        self.submit(work, Order::Command { may_rerun: true }, &run(self.stage, &part, &options)?).map(drop)
    }

    /// Half of these fail at their last step, and are rolled back.
    fn sequence(&mut self, work: &str) -> Result<()> {
        let names = ["first", "undo", "left", "right", "last"].map(|step| format!("{work}.{step}"));
        let [first, undo, left, right, mut last] = names.each_ref().map(|name| self.part(name));
        last.failures = if self.random.bool() { u32::MAX } else { 0 };
        let step = |part: &Part, options: &str| run(self.stage, part, &format!(":backoff \"20ms\" {options}"));
        let first = step(&first, &format!(":rollback {}", step(&undo, "")?))?;
        let (left, right, last) = (step(&left, "")?, step(&right, "")?, step(&last, "")?);
        let source = format!("(seq :name {work:?} :queue \"wide\" {first} (par {left} {right}) {last})");
        let steps = [0, self.random.usize(2..4), 4].map(|at| names[at].clone()).into();
        self.submit(work, Order::Sequence { steps }, &source).map(drop)
    }

    fn mail(&mut self, work: &str) -> Result<()> {
        self.note(Event::Ordered { work: work.into(), order: Order::Mail })?;
        let message = format!("Subject: {work}\n\n{}", "A line.\n".repeat(self.random.usize(1..2000)));
        match self.machine.ask(&["sendmail", "-i", "someone@example.org"], &message)?.status.success() {
            true => self.note(Event::Acknowledged { work: work.into(), id: None }),
            false => Ok(()),
        }
    }

    /// Its second step fails here, and succeeds on the other machine.
    fn ship(&mut self, work: &str) -> Result<()> {
        let steps = ["here", "there"].map(|step| format!("{work}.{step}"));
        let cargo = Cargo::unique(work, &mut self.random);
        let [here, there] = steps.each_ref().map(|name| Part { cargo: Some(cargo.clone()), ..self.part(name) });
        let there = Part { fails_on: Some(self.machine.host), ..there };
        let attach = cargo.load(&self.machine.folder)?;
        let [here, there] = [here, there].map(|part| run(self.stage, &part, ":backoff \"20ms\""));
        let source = format!("(seq :name {work:?} :queue \"wide\" {attach} {} {})", here?, there?);
        if let Some(id) = self.submit(work, Order::Sequence { steps: steps.into() }, &source)? {
            self.machine.ask(&["wait", &id.to_string(), "--timeout", "20s"], "")?;
            send(self.stage, self.machine, self.neighbour, id)?;
        }
        Ok(())
    }

    /// Jobs that are merged, as they are added or by hand, and perhaps split again. The other user may start them at any time.
    fn gather(&mut self, work: &str) -> Result<()> {
        let part = Part { slot: Some(GATHERING.into()), reads_items: true, ..self.part(work) };
        let merge = if self.random.bool() { format!(":merge {work:?}") } else { String::new() };
        let options = format!(":queue {GATHERING:?} :label {work:?} :retry infinity :backoff \"20ms\" {merge}");
        self.machine.ask(&["pause", "--queue", GATHERING], "")?;
        for item in (0..self.random.u8(2..5)).map(|number| format!("{work}.{number}")) {
            let source = run(self.stage, &part, &format!("{options} :name {item:?} :stdin {item:?}"))?;
            self.submit(&item, Order::Item, &source)?;
        }
        let changes: [&[&str]; 4] = [&["merge"], &["merge"], &["split"], &["split", "--into", "2"]];
        for _ in 0..self.random.u8(0..4) {
            let change = changes[self.random.usize(..changes.len())];
            self.machine.ask(&[change, &["--label", work, "--state", "waiting"]].concat(), "")?;
        }
        self.machine.ask(&["resume", "--queue", GATHERING], "").map(drop)
    }

    /// A job that is removed before it runs, and takes its attachment with it unless another has the same.
    fn discard(&mut self, work: &str) -> Result<()> {
        let attach = Cargo::common(work, &mut self.random).load(&self.machine.folder)?;
        let source = format!("(run \"true\" :name {work:?} :label {SLEEPER:?} :at \"9000-01-01\" {attach})");
        self.machine.ask(&["submit", "-"], &source)?;
        self.machine.ask(&["rm", work], "").map(drop)
    }

    /// Into `incoming/`. It counts as acknowledged once it is on the disk there.
    fn drop_in(&mut self, work: &str) -> Result<()> {
        let mut part = self.part(work);
        let options = format!(":name {work:?} :queue \"wide\" :cwd {:?}", self.machine.folder);
        part.failures = self.random.u32(0..2);
        let (source, incoming) = (run(self.stage, &part, &options)?, self.machine.home().join("incoming"));
        self.note(Event::Ordered { work: work.into(), order: Order::Command { may_rerun: false } })?;
        let put = || -> Result<()> {
            // This process would outlive a power cut, so none may come meanwhile.
            let _door = self.machine.hold_door();
            let (draft, folder) = (incoming.join(format!(".{work}")), File::open(&incoming)?);
            let mut file = File::create(&draft)?;
            file.write_all(source.as_bytes())?;
            self.machine.give(&draft)?;
            file.sync_all()?;
            fs::rename(draft, incoming.join(work))?;
            Ok(folder.sync_all()?)
        };
        put().map_or(Ok(()), |()| self.note(Event::Acknowledged { work: work.into(), id: None }))
    }

    fn cycle_service(&mut self) -> Result<()> {
        self.stop(&format!("{}-handled", self.machine.host), &["service", "stop", "handled"])?;
        self.machine.ask(&["service", "start", "handled"], "").map(drop)
    }
}

pub fn send(stage: &Stage, machine: &Machine, neighbour: &Path, id: u64) -> Result<()> {
    let via = format!("exec {} link {}", stage.witness().display(), neighbour.display());
    machine.ask(&["send", &id.to_string(), "--via", &via], "").map(drop)
}
