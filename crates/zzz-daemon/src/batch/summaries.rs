//! Counting each attempt and each end, in the commit that it happens in, and so exactly once.

use zzz_core::activity::Activity;
use zzz_core::definition::Definition;
use zzz_core::job::Job;
use zzz_core::life::{Decision, Event};
use zzz_core::summary::{Dimension, Key, Summary};
use zzz_store::ledger::Result;

use super::Batch;

impl Batch<'_> {
    /// `decisions` are the fold's own, so an end is counted before any rollback, and not again after it.
    pub(super) fn summarise(
        &mut self,
        job: &Job,
        shared: &Definition,
        event: &Event,
        decisions: &[Decision],
    ) -> Result<()> {
        let (mut summary, mut at) = (Summary::default(), self.now.wall);
        for decision in decisions.iter().filter(|_| !matches!(event, Event::RolledBack { .. })) {
            if let Decision::End(end) = decision {
                summary.note_end(end.stage().state());
            }
        }
        if matches!(event, Event::AttemptEnded(..))
            && !decisions.contains(&Decision::Stale)
            && let Some(attempt) = job.life.history.last()
        {
            summary.note_attempt(attempt, shared.not_before().map_or(job.added, |due| due.max(job.added)));
            at = attempt.report.ended;
        }
        if summary == Summary::default() {
            return Ok(());
        }
        self.ledger.totals(&job.place.queue)?.note(&summary);
        for key in Key::all_of(job, self.almanac.day_of(at)) {
            let is_whole_queue = key.dimension == Dimension::Queue;
            summary.activity = if is_whole_queue { Activity::of(&summary, at) } else { Activity::default() };
            self.ledger.summarise(key, &summary)?;
        }
        Ok(())
    }
}
