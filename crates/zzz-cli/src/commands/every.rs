//! `zzz every`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use zzz_api::ScheduleSpec;
use zzz_api::request::NewSchedule;
use zzz_calendar::When;
use zzz_core::declaration::Declared;
use zzz_core::language::{self, NOT_FOR_SCHEDULES, SCHEDULE_OPTIONS};
use zzz_core::name::Name;
use zzz_core::schedule::NOT_RUN_YET;
use zzz_service::Verb;

use super::next::in_zone;
use crate::caller::{self, current_directory};
use crate::job_flags::{AFTER_LABEL, handler};
use crate::machine::{never_fires, unknown_zone};
use crate::new_job::{NewJob, bad_flags};
use crate::terminal::{Out, remark, warn};
use crate::{Usage, connect, hints, library};

#[derive(clap::Args)]
#[command(mut_args = hide_unfit)]
pub struct Args {
    /// Its name, and that of each of its runs
    #[arg(id = "schedule", value_name = "NAME")]
    name: Name,

    /// A cron expression, a macro such as @daily or @reboot, or an interval such as 90m
    when: String,

    /// The time zone of its expression [default: $TZ, or the machine's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,

    /// Which missed times are run late [default: latest]
    #[arg(long, value_name = "none|latest|all")]
    catch_up: Option<String>,

    /// What to do when an earlier run has not ended [default: skip]
    #[arg(long, value_name = "skip|queue|replace|allow")]
    overlap: Option<String>,

    /// Fire up to this much later, by the same amount each time
    #[arg(long, value_name = "DURATION")]
    jitter: Option<String>,

    /// In a cluster, run it on each node
    #[arg(long)]
    every_node: bool,

    /// It is overdue when no run has succeeded for this long
    #[arg(long, value_name = "DURATION")]
    expect_success: Option<String>,

    /// A shell command or a job form to run when it becomes overdue
    #[arg(long, value_name = "COMMAND")]
    on_overdue: Option<String>,

    /// Print the schedule
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    job: NewJob,
}

/// For clap: hides the flags of a job that a schedule refuses.
fn hide_unfit(flag: clap::Arg) -> clap::Arg {
    let is_unfit = NOT_FOR_SCHEDULES.contains(&flag.get_id().as_str()) || flag.get_id() == AFTER_LABEL;
    if is_unfit { flag.hide(true) } else { flag }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.name.parse::<When>().is_ok() && self.when.parse::<When>().is_err() {
            bail!(Usage(format!("a name comes first, as in: zzz every nightly '{}' -- COMMAND", self.name)));
        }
        let (mut submission, job) = self.job.into_submission()?;
        let given = [
            ("tz", self.tz),
            ("catch_up", self.catch_up),
            ("overlap", self.overlap),
            ("jitter", self.jitter),
            ("expect_success", self.expect_success),
        ];
        let mut options: Map<String, Value> =
            given.into_iter().filter_map(|(name, value)| Some((name.into(), json!(value?)))).collect();
        options.extend(self.every_node.then(|| ("every_node".into(), true.into())));
        options.extend(self.on_overdue.map(|command| ("on_overdue".into(), handler(&command.as_str().into()))));
        let spec = ScheduleSpec {
            name: self.name.to_string(),
            when: self.when,
            job: submission.jobs.pop().unwrap_or_default(),
            options,
        };
        // The daemon checks this again; doing so here makes a bad flag wrong usage.
        let form = language::with_uses_expanded(spec.to_sexp().map_err(Usage)?, &mut library::fetch);
        let declared = language::declare(&form.map_err(bad_flags)?, &current_directory()?).map_err(bad_flags)?;
        let Declared::Schedule(declared) = declared else { return Ok(ExitCode::FAILURE) };
        let warnings = [
            never_fires(&spec.when),
            hints::shell_operator(&job),
            hints::missing(&job, None),
            hints::late_among(&SCHEDULE_OPTIONS, &job),
            unknown_zone().filter(|_| declared.zone.is_none()),
        ];
        warnings.into_iter().flatten().for_each(warn);

        let (client, surroundings) = (connect::client()?, Some(caller::surroundings()));
        let changes = client
            .add_schedule(&NewSchedule { schedule: spec, directory: submission.directory, surroundings })?
            .changes;
        let done = match changes.first().map(|change| change.action) {
            Some(Verb::Add) => "added",
            Some(_) => "changed",
            None => "kept",
        };
        let mut out = Out::new();
        for schedule in client.schedules(vec![self.name])? {
            let (meaning, zone) = (&schedule.meaning, in_zone(&declared.when, schedule.tz.as_deref()));
            match self.json {
                true => out.json(&schedule)?,
                false => remark(format_args!(
                    "{done} schedule {}, {meaning}{zone}: {}",
                    schedule.name,
                    schedule.why.trim_end_matches(NOT_RUN_YET).trim_end_matches("; ")
                )),
            }
        }
        out.finish()
    }
}
