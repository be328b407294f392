//! `zzz schedule`.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use zzz_api::brief::{self, between};
use zzz_api::options;
use zzz_api::reply::Schedule;
use zzz_api::request::ScheduleVerb;
use zzz_calendar::When;
use zzz_core::id::Ids;
use zzz_core::name::Name;
use zzz_core::state::State;
use zzz_core::time::Time;
use zzz_core::units::About;
use zzz_core::words::joined;

use crate::changes::print_ids;
use crate::connect;
use crate::table::{self, Column};
use crate::terminal::{self, Out, local, remark, state_style};

const COLUMNS: [Column; 8] = [
    Column::elastic("NAME"),
    Column::text("STATE"),
    Column::elastic("WHEN"),
    Column::text("LAST"),
    Column::number("AGO").minor(),
    Column::text("NEXT").minor(),
    Column::number("IN"),
    Column::elastic("COMMAND").minor(),
];

#[derive(clap::Args)]
pub struct Names {
    #[arg(value_name = "NAME", required = true)]
    names: Vec<Name>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the schedules, each with its last result and its next time
    #[command(alias = "list", after_help = "Example:\n  zzz schedule ls")]
    Ls {
        /// Only these
        #[arg(value_name = "NAME")]
        names: Vec<Name>,

        /// One JSON object for each schedule
        #[arg(long)]
        json: bool,
    },

    /// Show all about it, with the times that it has skipped
    #[command(after_help = "`zzz ls --schedule NAME` lists its runs.\n\nExample:\n  zzz schedule show nightly")]
    Show {
        #[command(flatten)]
        names: Names,

        /// One JSON object for each schedule
        #[arg(long)]
        json: bool,
    },

    /// Add a run now, and print its id; its next time stays as it is
    #[command(after_help = "Example:\n  zzz log -f \"$(zzz schedule run nightly)\"")]
    Run {
        #[command(flatten)]
        names: Names,

        /// Print {"id": N} for each job
        #[arg(long)]
        json: bool,
    },

    /// Skip its times until it is resumed; a run that has begun goes on
    #[command(after_help = "Example:\n  zzz schedule pause nightly")]
    Pause(Names),

    /// Go on from its next time
    #[command(after_help = "Example:\n  zzz schedule resume nightly")]
    Resume(Names),

    /// Remove one that `zzz every` has made; its runs stay on record
    #[command(after_help = "Example:\n  zzz schedule rm nightly")]
    Rm(Names),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let (client, mut out) = (connect::client()?, Out::new());
        let ask = |verb, done, Names { names }| {
            client.ask_schedules(verb, names.clone()).map(|_| remark(format_args!("{done} {}", joined(names, ", "))))
        };
        match self {
            Self::Ls { names, json: true } | Self::Show { names: Names { names }, json: true } => {
                out.json_lines(client.schedules(names)?)?;
            }
            Self::Ls { names, .. } => {
                let (schedules, now) = (client.schedules(names)?, zzz_daemon::wall().into());
                table::print(&mut out, &COLUMNS, schedules.iter().map(|schedule| row(schedule, now)))?;
                if schedules.is_empty() && terminal::is_stdout() {
                    remark("there are no schedules yet; `zzz every NAME WHEN -- COMMAND` makes one");
                }
            }
            Self::Show { names: Names { names }, .. } => {
                for (number, schedule) in client.schedules(names)?.iter().enumerate() {
                    if number > 0 {
                        out.line("")?;
                    }
                    describe(&mut out, schedule)?;
                }
            }
            Self::Run { names: Names { names }, json } => {
                print_ids(&client.ask_schedules(ScheduleVerb::Run, names)?.ids, json)?;
            }
            Self::Pause(names) => ask(ScheduleVerb::Pause, "paused", names)?,
            Self::Resume(names) => ask(ScheduleVerb::Resume, "resumed", names)?,
            Self::Rm(names) => ask(ScheduleVerb::Remove, "removed", names)?,
        }
        out.finish()
    }
}

/// In a word, and the state of a job that it is coloured as.
pub fn standing(schedule: &Schedule) -> (&'static str, State) {
    match schedule {
        Schedule { paused: true, .. } => ("paused", State::Paused),
        Schedule { overdue: true, .. } => ("overdue", State::Failed),
        Schedule { active, .. } if !active.is_empty() => ("running", State::Running),
        _ => ("waiting", State::Waiting),
    }
}

fn styled_standing(schedule: &Schedule) -> String {
    let (word, like) = standing(schedule);
    state_style(like).apply_to(word).to_string()
}

fn row(schedule: &Schedule, now: Timestamp) -> [String; 8] {
    let (last, next) = (schedule.last, schedule.next);
    let is_by_zone = matches!(schedule.when.parse(), Ok(When::Cron(_)));
    let is_foreign = |name: &&str| {
        zzz_calendar::zone(name).is_ok_and(|zone| zone.to_offset(now) != TimeZone::system().to_offset(now))
    };
    let foreign = schedule.tz.as_deref().filter(|_| is_by_zone).filter(is_foreign);
    [
        schedule.name.to_string(),
        styled_standing(schedule),
        format!("{}{}", schedule.when, foreign.map(|zone| format!(" ({zone})")).unwrap_or_default()),
        last.map(|last| state_style(last.state).apply_to(last.state).to_string()).unwrap_or_default(),
        last.map(|last| About(between(last.ended, now)).to_string()).unwrap_or_default(),
        next.map(|next| local(next, "%F %T")).unwrap_or_default(),
        next.map(|next| About(between(now, next)).to_string()).unwrap_or_default(),
        brief::command(&schedule.argv, schedule.group),
    ]
}

fn describe(out: &mut Out, schedule: &Schedule) -> io::Result<()> {
    out.line(format_args!("{}: {}", style(format!("schedule {}", schedule.name)).bold(), styled_standing(schedule)))?;
    let zone = schedule.tz.as_deref().and_then(|name| zzz_calendar::zone(name).ok()).unwrap_or_else(TimeZone::system);
    let time = |time: Timestamp| Time::from(time).shown(&zone);
    out.field("why", Some(schedule.why.clone()))?;
    out.field("when", Some(format!("{} ({})", schedule.when, schedule.meaning)))?;
    out.field("tz", schedule.tz.clone())?;
    out.field("command", Some(brief::command(&schedule.argv, schedule.group)))?;
    out.field("cwd", Some(schedule.cwd.to_string()))?;
    out.field("queue", Some(schedule.queue.to_string()))?;
    out.field("catch-up", Some(schedule.catch_up.to_string()))?;
    out.field("overlap", Some(schedule.overlap.to_string()))?;
    for (option, value) in options::listed(&schedule.options) {
        out.field(&option, Some(value))?;
    }
    out.field("declared in", schedule.source.as_ref().map(ToString::to_string))?;
    out.field("next", schedule.next.map(time))?;
    out.field("active", Some(schedule.active.iter().copied().collect::<Ids>().to_string()))?;
    out.field("last", schedule.last.map(|last| format!("job {}, {}, {}", last.job, last.state, time(last.ended))))?;
    out.field("last success", schedule.last_success.map(time))?;
    schedule.skipped.iter().try_for_each(|skipped| out.field("skipped", Some(skipped.detail.clone())))
}
