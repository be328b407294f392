//! `mail-me`: which job has failed, where and why, how its log ends, and what retries it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::{env, fs};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use zzz_api::FaultKind;
use zzz_api::reply::Job;
use zzz_api::request::List;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Command;
use zzz_core::id::JobId;
use zzz_core::routine::MailMe;
use zzz_core::selection::Selection;
use zzz_core::time::Time;
use zzz_core::units::About;
use zzz_core::words::{counted, joined};
use zzz_process::output::{Piece, Reader};
use zzz_store::durable;

use super::delivery::{Draft, Envelope};
use super::incident::{Incident, Telling};
use super::{Office, compose, output, user_name};
use crate::attempt::{Attempt, between, now};

const LOG_LINES: usize = 30;
const LOG_BYTES: usize = 16 << 10;

/// What has led to it.
struct Occasion {
    /// As in "job 42 failed".
    who: String,
    what: String,
    details: String,
    is_good: bool,
}

impl Office {
    pub(crate) fn notify(&self, attempt: &Attempt, notice: &MailMe) -> Result<String> {
        let (lock, mut change) = (self.lock("incidents.lock")?, None);
        let file = notice.about.as_deref().map(|about| self.home.incident(about));
        let unneeded = self.take_in(attempt, || {
            let open = file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
            self.draft(notice, change.insert(open.unwrap_or_default()))
        })?;
        // After the mail is safe, so that a crash may bring one mail more, and never one less.
        match file.zip(change) {
            Some((file, open)) if open.is_empty() => durable::unless_missing(fs::remove_file(file))?,
            Some((file, open)) => durable::replace(&file, &serde_json::to_vec(&open)?, &self.home.routines())?,
            None => {}
        }
        drop(lock);
        unneeded.map_or_else(|| self.go_on(attempt), Ok)
    }

    /// Its subject has one `open` incident for each set of people who have been told.
    fn draft(&self, notice: &MailMe, open: &mut Vec<Incident>) -> Result<Draft> {
        let Occasion { who, what, details, is_good } = self.occasion(notice)?;
        let named =
            Some(notice.to.iter().flat_map(|it| it.bare.clone()).collect::<Vec<_>>()).filter(|to| !to.is_empty());
        let mut to = named.or_else(|| Some(self.settings.me.clone()?.bare)).unwrap_or_else(|| vec![user_name()]);
        let history = |it: &Incident| format!("{} since {}", counted(it.failures, "failure"), shown(it.since));
        let (verb, lead) = match (is_good, open.first().map(history)) {
            (true, None) if notice.recovered => return Ok(Draft::NotNeeded("its recovery has been told of".into())),
            (true, None) => (what, String::new()),
            (true, Some(history)) => {
                let all = open.drain(..).flat_map(|over| over.to).chain(to.into_iter().filter(|_| !notice.recovered));
                to = all.collect::<BTreeSet<_>>().into_iter().collect();
                ("has recovered".into(), format!("There had been {history}.\n\n"))
            }
            (false, _) if notice.about.is_none() => (what, String::new()),
            (false, _) => {
                let place = open.iter().position(|it| it.to == to);
                let (incident, telling) = Incident::after_failure(place.map(|at| open.remove(at)), to.clone(), now());
                let next = format!("If it goes on failing, the next mail comes in {}.\n\n", About(incident.gap()));
                let history = history(&incident);
                open.insert(place.unwrap_or(open.len()), incident);
                match telling {
                    Telling::First => (what, next),
                    Telling::Reminder => ("is still failing".into(), format!("There have been {history}. {next}")),
                    Telling::Nothing => return Ok(Draft::NotNeeded(format!("no mail yet: {history}"))),
                }
            }
        };
        let headline = format!("{who} {verb} on {}", crate::host_name());
        let message = compose::notice(&to, &format!("[zzz] {headline}"), &format!("{headline}.\n\n{details}\n{lead}"))?;
        Ok(Draft::Ready(Envelope { from: self.usual_sender(), to }, message))
    }

    fn occasion(&self, notice: &MailMe) -> Result<Occasion> {
        let variable = |name| env::var(name).ok();
        let reason = variable("ZZZ_REASON").map(|why| format!("Why:  {why}\n"));
        let (who, what, details) = match (variable("ZZZ_CAUSE").and_then(|id| id.parse().ok()), reason) {
            (Some(id), _) => {
                return self.job_occasion(JobId(id), notice, variable("ZZZ_CAUSE_STATE").unwrap_or_default());
            }
            (None, Some(reason)) if let Some(name) = variable("ZZZ_SERVICE").and_then(|name| name.parse().ok()) => {
                let mut log = Vec::new();
                Reader::at_last(LOG_LINES as u64, &self.home.service(&name))?.read(&mut |piece| {
                    log.extend(if let Piece::Output(_, bytes) = piece { bytes } else { b"" });
                    Ok(())
                })?;
                let restart = self.command(&["service", "restart", &name]);
                (
                    format!("service {name}"),
                    "keeps failing",
                    format!("{reason}{}\nTo restart it:\n\n    {restart}\n", ending(&log)),
                )
            }
            (None, Some(reason)) if let Some(name) = variable("ZZZ_SCHEDULE") => {
                let run = self.command(&["schedule", "run", &name]);
                (format!("schedule {name}"), "is overdue", format!("{reason}\nTo run it now:\n\n    {run}\n"))
            }
            _ => {
                let who = format!("job {}", variable("ZZZ_JOB").unwrap_or_default());
                let what = variable("ZZZ_STEP").map_or("has run".into(), |step| format!("has come to its step {step}"));
                return Ok(Occasion { who, what, details: String::new(), is_good: true });
            }
        };
        Ok(Occasion { who, what: what.into(), details, is_good: false })
    }

    fn job_occasion(&self, id: JobId, notice: &MailMe, state: String) -> Result<Occasion> {
        let select = Selection::of(&[id].into_iter().collect());
        let job = match self.client.list(&List { select, explain: true, steps: true, ..List::default() }) {
            Err(zzz_api::Error::Fault(fault)) if fault.kind == FaultKind::NotFound => None,
            page => page?.jobs.pop(),
        };
        let is_good = state == "succeeded";
        let label = job.as_ref().map(|job| job.name.as_ref().map_or_else(|| summary(job), ToString::to_string));
        let who =
            format!("job {id}{}", label.or(notice.about.clone()).map(|it| format!(" ({it:.80})")).unwrap_or_default());
        let details = job.map_or(Ok("It has been removed since.\n".into()), |job| self.details(&job, is_good))?;
        Ok(Occasion {
            who,
            what: if state == "interrupted" { "was interrupted".into() } else { state },
            details,
            is_good,
        })
    }

    fn details(&self, job: &Job, is_good: bool) -> Result<String> {
        let mut text = format!("Command:    {:.2000}\nDirectory:  {}\n", summary(job), job.cwd);
        if let Some(name) = &job.schedule {
            writeln!(text, "Schedule:   {name}")?;
        }
        if let Some((started, ended)) = job.times.started.zip(job.times.ended) {
            writeln!(text, "Ended:      {}, after {}", shown(ended), About(between(started, ended)))?;
        }
        writeln!(text, "Why:        {}", job.why.as_deref().unwrap_or_default())?;
        // The command that has ended last, and badly if any has.
        let commands = job.steps.iter().filter(|step| step.group.is_none() && !step.is_rollback && job.group.is_some());
        let step = commands.max_by_key(|step| (Some(&step.path) == job.step.as_ref(), step.ended));
        let (folder, attempt) = step.map_or((&job.dir, job.attempts), |step| (&step.dir, step.attempts));
        text += &ending(&output::of_attempt(folder.as_path(), attempt, 0, LOG_BYTES).unwrap_or_default());
        let id = job.id.to_string();
        writeln!(text, "\nIts whole log:  {}", self.command(&["log", &id]))?;
        if !is_good {
            writeln!(text, "To retry it:    {}", self.command(&["retry", &id]))?;
        }
        Ok(text)
    }

    /// As it would be typed into any shell of this user's.
    fn command(&self, words: &[&str]) -> String {
        let quoted = |words: &[&str]| Command::Run(words.iter().map(|&word| word.into()).collect()).to_string();
        let is_usual = crate::usual_home().is_some_and(|usual| usual == self.home.root());
        let home = if is_usual {
            String::new()
        } else {
            format!("ZZZ_HOME={} ", quoted(&[&self.home.root().to_string_lossy()]))
        };
        format!("{home}zzz {}", quoted(words))
    }
}

fn summary(job: &Job) -> String {
    match (job.group, &job.argv[..]) {
        (Some(group), _) => format!("{} of {}", group.order, counted(group.step_count, "step")),
        (None, [.., script]) if Command::Sh(script.clone()).argv() == job.argv => script.to_string(),
        (None, argv) => Command::Run(argv.into()).to_string(),
    }
}

fn ending(log: &[u8]) -> String {
    let lines: Vec<_> = super::message::lines(&log[log.len().saturating_sub(LOG_BYTES)..]).collect();
    let last =
        lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(|&line| format!("    {}\n", Bytes::from(line)));
    if lines.is_empty() {
        "\nIt wrote nothing.\n".into()
    } else {
        format!("\nThe end of its log:\n\n{}", joined(last, ""))
    }
}

fn shown(time: Timestamp) -> String {
    Time::from(time).shown(&TimeZone::system())
}
