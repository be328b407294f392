//! Reading the command line. No more of clap's tree is built than the command that was typed needs.

use clap::error::{ContextKind, ContextValue};
use clap::{Args, FromArgMatches, Parser};

use crate::commands::{Command, add};

/// A job queue, scheduler and service supervisor that does not lose work
#[derive(Parser)]
#[command(
    name = "zzz",
    version,
    max_term_width = 120,
    after_help = "Examples:
  zzz run -- echo hello
  zzz add --retry 3 --timeout 1h --sh 'pg_dump app | zstd > app.zst'
  zzz every nightly '30 2 * * *' -- ./report
  zzz ls

With no command, it says what is running, what has failed and what is next.
State is kept in $ZZZ_HOME (by default ~/.local/state/zzz). The daemon starts when it is first needed."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Cli {
    /// Exits on wrong usage, or having shown help.
    pub fn read() -> Self {
        if let Some(add) = Self::just_add() {
            return Self { command: Some(Command::Add(add)) };
        }
        Self::try_parse().unwrap_or_else(|mut error| {
            let typed = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
            let is_first = |typed: &String| std::env::args_os().nth(1).is_some_and(|first| first == **typed);
            if let Some(tip) = typed.filter(is_first).and_then(|typed| command_meant(&typed)) {
                error.remove(ContextKind::SuggestedSubcommand);
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
            error.exit()
        })
    }

    /// Scripts call it in loops, so it is spared the list of commands unless there is something to say.
    fn just_add() -> Option<add::Args> {
        std::env::args_os().nth(1).filter(|name| name == "add")?;
        let matches =
            add::Args::augment_args(clap::Command::new("add")).try_get_matches_from(std::env::args_os().skip(1));
        add::Args::from_arg_matches_mut(&mut matches.ok()?).ok()
    }
}

/// What other programs call one of zzz's commands.
fn command_meant(typed: &str) -> Option<&'static str> {
    Some(match typed {
        "status" | "ps" | "jobs" => {
            "`zzz ls` lists the jobs, `zzz tree` the services, and `zzz daemon status` asks after the daemon"
        }
        "kill" | "stop" => "`zzz cancel` stops a job, `zzz service stop` a service, and `zzz daemon stop` the daemon",
        "start" | "restart" => {
            "`zzz service start` and `zzz service restart` are for services, and `zzz retry` for jobs"
        }
        "down" | "reload" => "`zzz apply FILE` makes the services match a file, and with --remove takes them down",
        "cron" | "timer" | "schedules" => "`zzz every` makes a schedule, and `zzz schedule ls` lists them",
        "remove" | "delete" | "clean" => "`zzz rm` removes jobs, as in: zzz rm --state succeeded",
        "tail" | "follow" | "cat" => "`zzz log` prints a job's output, and follows it with -f",
        _ => return None,
    })
}
