//! What is wanted of an attempt in a keeper's words, and what a keeper says of one in zzz's own.

use zzz_core::attempt::{Exit, Halt, Interruption, Outcome, Report};
use zzz_core::life::{Intent, Life};
use zzz_core::monitor::{Action, Breach, Check, Gauge, IoClass, Usage};
use zzz_core::signal::Signal;
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_process::{self as process, Priority, monitor, watch};

/// Conversions each way between two enums with the same variants.
macro_rules! twins {
    ($to:ident, $from:ident, $ours:ident = $theirs:path: $($variant:ident)*) => {
        fn $to(ours: $ours) -> $theirs {
            match ours { $($ours::$variant => <$theirs>::$variant),* }
        }

        fn $from(theirs: $theirs) -> $ours {
            match theirs { $(<$theirs>::$variant => $ours::$variant),* }
        }
    };
}

twins!(keeper_gauge, gauge, Gauge = monitor::Gauge: KeepAlive Silence Health Memory CpuTime CpuShare);
twins!(reaction, action, Action = monitor::Reaction: Note Renice Pause Stop);

pub fn keeper_check(check: Check) -> monitor::Check {
    monitor::Check { gauge: keeper_gauge(check.gauge), limit: check.limit, reaction: reaction(check.action) }
}

pub fn breach(monitor::Breach { check, reading, detail }: monitor::Breach) -> Breach {
    Breach {
        check: Check { gauge: gauge(check.gauge), limit: check.limit, action: action(check.reaction) },
        reading,
        detail,
    }
}

pub fn usage(usage: process::Usage) -> Usage {
    Usage { cpu_micros: usage.cpu.as_micros() as u64, peak_memory: usage.peak_memory }
}

pub fn priority(nice: Option<i32>, io_class: Option<IoClass>) -> Priority {
    let io_class = io_class.map(|class| match class {
        IoClass::Idle => process::IoClass::Idle,
        IoClass::BestEffort => process::IoClass::BestEffort,
        IoClass::Realtime => process::IoClass::Realtime,
    });
    Priority { nice, io_class }
}

pub fn service_intent(intent: zzz_service::Intent) -> watch::Intent {
    match intent {
        zzz_service::Intent::Run => watch::Intent::Run,
        zzz_service::Intent::Stop => watch::Intent::Stop,
        zzz_service::Intent::Kill => watch::Intent::Kill,
    }
}

/// A step knows only that it is frozen, so the life of its whole `job` says why.
pub fn keeper_intent(intent: Intent, job: &Life) -> watch::Intent {
    match intent {
        Intent::Run => watch::Intent::Run,
        Intent::Freeze | Intent::Yield if job.stage() == Stage::Yielded => watch::Intent::Yield,
        Intent::Freeze | Intent::Yield => watch::Intent::Freeze,
        Intent::Cancel | Intent::Remove => watch::Intent::Stop,
    }
}

/// An attempt that never ran has no report, but a reason.
pub fn report(ending: process::Ending) -> Result<Report, String> {
    let exit = |exit| match exit {
        process::Exit::Code(code) => Exit::Code(code),
        process::Exit::Signal(signal) => Exit::Signal(Signal(signal)),
    };
    let outcome = match ending.outcome {
        process::Outcome::Void(reason) => return Err(reason),
        process::Outcome::Exited(how) => Outcome::Exited(exit(how)),
        process::Outcome::TimedOut(limit, how) => Outcome::TimedOut(limit, exit(how)),
        process::Outcome::Stopped(how) => Outcome::Stopped(exit(how)),
        process::Outcome::Halted(halt, how) => Outcome::Halted(
            match halt {
                process::Halt::NotReady(limit, why) => Halt::NotReady(limit, why),
                process::Halt::Breach(fatal) => Halt::Breach(breach(fatal)),
            },
            exit(how),
        ),
        process::Outcome::NotRun { code, reason } => Outcome::NotRun { code, reason },
        process::Outcome::Interrupted(cause) => Outcome::Interrupted(match cause {
            process::Interruption::KeeperKilled => Interruption::KeeperKilled,
            process::Interruption::Restart => Interruption::Restart,
            process::Interruption::Shutdown => Interruption::Shutdown,
            process::Interruption::RecordDamaged => Interruption::RecordDamaged,
            process::Interruption::LeaseEnded => Interruption::LeaseEnded,
        }),
    };
    Ok(Report {
        leftovers: ending.leftovers,
        output_lost: ending.output_lost,
        usage: usage(ending.usage),
        progress: ending.says,
        breaches: ending.breaches.into_iter().map(breach).collect(),
        ..Report::of(Time(ending.at), outcome)
    })
}
