//! Telling the hooks that run after the commit.
//!
//! A notice is stored in the commit of its event, and is spent in the commit that adds the job which delivers it. Each
//! hook has one such job at a time. So it hears of everything, in order, whatever crashes.

use std::collections::VecDeque;

use zzz_api::reply;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Command;
use zzz_core::hook::{Arrival, Moment, Notice, Via};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::language::lines::Lines;
use zzz_core::name::Name;
use zzz_core::schedule::{Origin, Role};
use zzz_core::words::counted;
use zzz_store::ledger::{Error, Result};

use super::{Batch, Follower};
use crate::admission::DeclaredHook;
use crate::view::Viewer;

/// A notice is written again each time that a part of it is spent.
const LINES_IN_NOTICE: usize = 128;
/// A run is given no further job once it has this much.
const FULL_BATCH_BYTES: usize = 1 << 20;
/// A larger job is told of without its command and options, so that the run still fits in the ledger.
const MAX_NOTICE_BYTES: usize = 8 << 20;

impl Batch<'_> {
    pub(super) fn notice(&mut self, moment: Moment, job: &Job) -> Result<()> {
        let audience = self.audience(moment, job)?;
        self.notice_run(moment, job, &audience, VecDeque::new())
    }

    /// `first` has the first of the lines, and the others have the ids after it.
    pub(super) fn notice_lines(&mut self, first: JobId, lines: &Lines) -> Result<()> {
        let job = self.ledger.listed_job(first)?;
        let audience = self.audience(Moment::Added, &job)?;
        let (mut lines, mut id) = (lines.iter(), first);
        while !audience.is_empty() && lines.next().is_some() {
            let later = lines.by_ref().take(LINES_IN_NOTICE - 1).map(Bytes::from).collect();
            self.notice_run(Moment::Added, &self.ledger.listed_job(id)?, &audience, later)?;
            id.0 += LINES_IN_NOTICE as u64;
        }
        Ok(())
    }

    fn audience(&mut self, moment: Moment, job: &Job) -> Result<Vec<Name>> {
        let mut hooks = self.listeners(moment, &job.arrival)?;
        hooks.retain(|declared| {
            let (hook, state) = (&declared.hook, job.life.stage().state());
            let is_in_state = moment != Moment::Ended || hook.states.is_empty() || hook.states.contains(&state);
            let is_its_doing = job.hook().is_some() || self.lineage.contains(&hook.name);
            !is_its_doing && is_in_state && hook.covers(&job.place.queue, &job.place.labels)
        });
        Ok(hooks.iter().map(|declared| declared.hook.name.clone()).collect())
    }

    fn notice_run(&mut self, moment: Moment, job: &Job, audience: &[Name], later: VecDeque<Bytes>) -> Result<()> {
        if audience.is_empty() {
            return Ok(());
        }
        let shared = self.definition(job)?;
        let shown =
            Viewer::of_records(self.home.clone(), self.here().clone(), self.now).job(&*self.ledger, job, &shared)?;
        let text = Some(to_line(&shown)).filter(|text| text.len() <= MAX_NOTICE_BYTES);
        let text = text.unwrap_or_else(|| to_line(&reply::Job { argv: Vec::new(), options: [].into(), ..shown }));
        let notice = Notice { moment, arrival: job.arrival.clone(), job: text, later };
        audience.iter().try_for_each(|hook| self.ledger.add_notice(hook, &notice))
    }

    /// Adds a run for each hook that has notices and no run, and says whether there was any.
    pub fn tell_hooks(&mut self) -> Result<bool> {
        let mut has_added = false;
        for declared in self.hooks()?.iter() {
            match self.ledger.next_notice(&declared.hook.name)? {
                None if declared.has_lapsed => self.change_hook(&(Some(declared.record.clone()), None))?,
                Some((_, first)) if self.ledger.live_runs(&declared.hook.name, Role::Hook)?.is_empty() => {
                    self.add_run(declared, first.moment, first.arrival)?;
                    has_added = true;
                }
                _ => {}
            }
        }
        Ok(has_added)
    }

    /// One run is given only events of one kind, for jobs that came in alike, since its variables say which.
    fn add_run(
        &mut self,
        DeclaredHook { hook, record, .. }: &DeclaredHook,
        moment: Moment,
        arrival: Arrival,
    ) -> Result<()> {
        let (mut stdin, mut count, mut cause) = (String::new(), 0, None);
        let has_room = |stdin: &str, count| count < hook.batch && stdin.len() < FULL_BATCH_BYTES;
        while has_room(&stdin, count)
            && let Some((number, mut notice)) = self.ledger.next_notice(&hook.name)?
            && (notice.moment, &notice.arrival) == (moment, &arrival)
        {
            let unreadable = |_| Error::Damaged(format!("a notice to the hook {} does not read", hook.name));
            let mut job: reply::Job = serde_json::from_str(&notice.job).map_err(unreadable)?;
            cause = (hook.batch == 1).then_some((job.id, job.state));
            let left = loop {
                stdin += &notice.job;
                count += 1;
                let Some(script) = notice.later.pop_front() else { break None };
                job.id.0 += 1;
                (job.argv, job.dir) = (Command::Sh(script).argv(), self.home.job(job.id).into());
                notice.job = to_line(&job);
                if !has_room(&stdin, count) {
                    break Some(&notice);
                }
            };
            self.ledger.spend_notice(&hook.name, number, left)?;
        }
        let follower = Follower {
            definition: hook.run(moment, &arrival, Bytes(stdin.into())),
            surroundings: record.surroundings,
            cause,
            origin: Some(Origin { schedule: hook.name.clone(), time: self.now.wall, role: Role::Hook }),
            service: None,
            arrival: Arrival { via: Via::Hook, hooks: arrival.through(&hook.name), ..arrival },
        };
        let about = cause.map_or_else(|| counted(count, "job"), |(id, _)| format!("job {id}"));
        self.add_follower(follower, &format!("to tell hook {} of {about}: {moment}", hook.name)).map(drop)
    }
}

fn to_line(job: &reply::Job) -> String {
    serde_json::to_string(job).unwrap_or_default() + "\n"
}
