//! Tests of the fold as scripts: each line is an input, an arrow, and the decisions as a step prints them.
//!
//! The root is `r`, and its name is left out of paths. `at N` moves the clock to N seconds, and ticks.

use std::time::Duration;

use zzz_supervisor::{Child, Event, Exit, Fold, Incarnation, Supervisor};

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn workers(names: &str) -> impl Iterator<Item = Child> {
    names.split(' ').map(Child::bare)
}

pub fn root() -> Supervisor {
    Supervisor::new("r").intensity(100, secs(3600))
}

#[track_caller]
pub fn check(root: Supervisor, script: &str) -> Fold {
    go_on(Fold::new(root).unwrap(), script)
}

#[track_caller]
pub fn go_on(mut fold: Fold, script: &str) -> Fold {
    let mut now = Duration::ZERO;
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (input, expected) = line.split_once("->").unwrap();
        let (verb, noun) = input.trim().split_once(' ').map_or((input.trim(), ""), |(verb, noun)| (verb, noun.trim()));
        let (name, generation) = noun.split_once('#').map_or((noun, None), |(name, n)| (name, n.parse().ok()));
        let path = if name.is_empty() { "r".to_owned() } else { format!("r/{name}") };
        let child = || {
            let current = fold.child(fold.find(&path).unwrap()).unwrap().incarnation;
            Incarnation { generation: generation.unwrap_or(current.generation), ..current }
        };
        let event = match verb {
            "boot" => Event::Boot,
            "shutdown" => Event::Shutdown,
            "kill" => Event::Kill,
            "at" => {
                now = secs(noun.parse().unwrap());
                Event::Tick
            }
            "ready" => Event::Ready(child()),
            "alive" => Event::Alive(child()),
            "exit" => Event::Exited(child(), Exit::Normal),
            "crash" => Event::Exited(child(), Exit::error("crashed")),
            "add" => {
                let (parent, name) = path.rsplit_once('/').unwrap();
                Event::Add(parent.into(), Child::bare(name).into())
            }
            "remove" => Event::Remove(path.into()),
            "stop" => Event::Stop(path.into()),
            "start" => Event::Start(path.into()),
            "restart" => Event::Restart(path.into()),
            "spawn" => Event::StartDynamic(path.into()),
            "dismiss" => Event::StopDynamic(child()),
            _ => panic!("no such verb: {verb}"),
        };
        let step = fold.step(event, now).to_string();
        let decided = step.split_once(" -> ").map_or("", |(_, decided)| decided);
        assert_eq!(decided.replace(" r/", " ").trim_start_matches("r/"), expected.trim(), "at the line: {line}");
    }
    fold
}
