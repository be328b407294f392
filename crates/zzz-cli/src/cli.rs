//! Reading the command line. No more of clap's tree is built than the command that was typed needs.

use clap::error::{ContextKind, ContextValue};
use clap::{Args, CommandFactory, FromArgMatches, Parser};

use crate::commands::{Command, add};
use crate::drop_ins::DropIn;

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

/// All of the tree, with the flags of the drop-ins, which the list of commands only names.
pub fn whole() -> clap::Command {
    let describe = |all: clap::Command, drop_in: &DropIn| all.mut_subcommand(drop_in.word(), |_| drop_in.command());
    let mut whole = DropIn::ALL.iter().fold(Cli::command(), describe).disable_help_subcommand(true);
    whole.build();
    whole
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

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    /// What clap finds missing if just these flags are given. None if it refuses them for another reason.
    fn missing(command: &mut clap::Command, flags: &[&clap::Arg]) -> Option<Vec<String>> {
        let words = flags.iter().flat_map(|flag| {
            let name =
                flag.get_long().map_or_else(|| format!("-{}", flag.get_short().unwrap()), |it| format!("--{it}"));
            [Some(name), flag.get_action().takes_values().then(|| "x".into())].into_iter().flatten()
        });
        let Err(error) = command.try_get_matches_from_mut(std::iter::once("zzz".into()).chain(words)) else {
            return Some(Vec::new());
        };
        match (error.kind(), error.get(ContextKind::InvalidArg)) {
            (ErrorKind::MissingRequiredArgument, Some(ContextValue::Strings(names))) => Some(names.clone()),
            _ => None,
        }
    }

    /// Tries each flag that requires another beside every third, and counts those flags.
    fn check(command: &clap::Command, waived: &mut Vec<String>) -> usize {
        let flags: Vec<_> = command.get_arguments().filter(|it| !it.is_positional()).collect();
        let lenient = command.get_arguments().map(|it| match it.get_action().takes_values() {
            true => it.clone().value_parser(clap::value_parser!(String)),
            false => it.clone(),
        });
        let bare =
            clap::Command::new("zzz").version("").disable_version_flag(true).disable_help_flag(true).args(lenient);
        let bare = &mut bare.groups(command.get_groups().cloned());
        let (always, mut count) = (missing(bare, &[]).unwrap(), 0);
        for &flag in &flags {
            for need in missing(bare, &[flag]).into_iter().flatten().filter(|it| !always.contains(it)) {
                count += 1;
                for &other in flags.iter().filter(|other| !need.contains(&other.to_string())) {
                    if missing(bare, &[flag, other]).is_some_and(|missing| !missing.contains(&need)) {
                        waived.push(format!("{} {flag} {other} lacks {need}", command.get_name()));
                    }
                }
            }
        }
        count + command.get_subcommands().map(|it| check(it, waived)).sum::<usize>()
    }

    /// clap waives a required flag if one that conflicts with it is given, and `--dry-run` would then be ignored.
    #[test]
    fn no_third_flag_frees_one_flag_from_needing_another() {
        let mut waived = Vec::new();
        assert!(check(&whole(), &mut waived) > 10);
        assert_eq!(waived, [""; 0]);
    }
}
