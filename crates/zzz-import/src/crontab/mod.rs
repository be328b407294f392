//! Crontabs, with the meaning that Debian's cron gives them, and anacrontabs.

mod anacron;
mod command;
mod table;

use zzz_calendar::cron::Cron;
use zzz_sexp::Sexp;

pub use anacron::anacrontab;

use crate::translation::Translation;
use crate::{Host, Input};
use table::{Dialect, Entry, Table, take_word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    /// Whoever applies it.
    Oneself,
    User(&'a str),
    /// Each line names its user, as in `/etc/crontab`.
    System,
}

/// An error's message starts as Debian's would, with `bad minute:` or the like, where that knows the cause.
pub fn crontab(input: &Input<'_>, host: &dyn Host, owner: Owner<'_>) -> Translation {
    let mut table = Table::new(input, host, Dialect::Cron);
    for (place, line) in table.lines() {
        if table.is_full() {
            break;
        } else if table.takes(&place, line) {
            continue;
        }
        match entry(line, owner) {
            Err(why) => table.translation.error(&place, why),
            Ok(entry) => {
                doubts(&entry, owner).into_iter().for_each(|doubt| table.translation.warn(&place, doubt));
                let zone = table.variable("CRON_TZ").filter(|zone| !zone.is_empty()).map(Sexp::string);
                let policies =
                    [("catch-up", "none"), ("overlap", "allow")].map(|(name, it)| (name, Some(Sexp::word(it))));
                table.add(place, entry, [("tz", zone)].into_iter().chain(policies));
            }
        }
    }
    table.translation
}

/// What the first job line of a file has after its times, if the file starts as a crontab does.
pub fn first_word_of_crontab(text: &[u8]) -> Option<String> {
    let is_job = |line: &&[u8]| !table::is_remark(line) && table::assignment(line).is_none();
    let entry = entry(table::split(text).find(is_job)?, Owner::Oneself).ok()?;
    Some(take_word(&mut &entry.command[..]))
}

fn entry(mut line: &[u8], owner: Owner<'_>) -> Result<Entry, String> {
    let count = if line.trim_ascii_start().starts_with(b"@") { 1 } else { 5 };
    let fields: Vec<_> = (0..count).map(|_| take_word(&mut line)).filter(|field| !field.is_empty()).collect();
    match &fields.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [only] if only.eq_ignore_ascii_case("@reboot") => {}
        ["export", ..] => return Err("a crontab sets a variable without `export`".into()),
        [first, ..] if first.starts_with('-') => {
            return Err("bad minute: a leading - is cronie's, to keep a job out of syslog; take it out".into());
        }
        fields if let Some(space) = fields.concat().chars().find(|c| c.is_whitespace()) => {
            let code = u32::from(space);
            return Err(format!("the times hold U+{code:04X}, a no-break space or the like; type a plain space"));
        }
        fields => _ = Cron::parse(fields).map_err(|mistake| mistake.to_string())?,
    }
    let (user, rest) = match owner {
        Owner::Oneself => (None, line.trim_ascii_start()),
        Owner::User(user) => (Some(user.to_owned()), line.trim_ascii_start()),
        Owner::System => match take_word(&mut line) {
            user if user.is_empty() || user.contains(['/', '=', ':']) => {
                return Err(
                    "bad username: in a system crontab, the user comes between the times and the command".into()
                );
            }
            user => (Some(user), line.get(1..).unwrap_or_default()),
        },
    };
    // It is cronie's flag, and no shell would take it for a command.
    let mut after_flag = rest;
    let is_quiet = take_word(&mut after_flag) == "-n";
    let (command, stdin) = command::split(if is_quiet { after_flag.trim_ascii_start() } else { rest });
    if command.trim_ascii().is_empty() {
        return Err(format!(
            "bad command: there is none after the {}",
            if owner == Owner::System { "user" } else { "times" }
        ));
    }
    Ok(Entry { name: None, when: fields.join(" "), user, command, stdin, is_quiet })
}

/// What cron takes without a word, and is seldom meant.
fn doubts(entry: &Entry, owner: Owner<'_>) -> Vec<String> {
    let first = take_word(&mut &entry.command[..]);
    let doubts = [
        (
            entry.stdin.is_some(),
            r"the command ends at its first %, and the rest is its stdin; write \% for a percent sign",
        ),
        (first.starts_with('-'), "the command starts with -; the only flag that zzz knows here is cronie's -n"),
        (first.starts_with('*'), "the command starts with *; a crontab has five fields, and none for seconds"),
        (
            first == "root" && owner != Owner::System,
            "the command starts with `root`; only a system crontab has a field for the user",
        ),
    ];
    doubts.into_iter().filter(|&(holds, _)| holds).map(|(_, doubt)| doubt.into()).collect()
}
