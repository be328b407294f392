//! 5. Every decision can be read: each start, each end of an attempt with what came of it, and each end of a job.

use super::history::History;
use crate::account::TraceEntry;

pub fn check(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for (host, account) in history.accounts() {
        let gap = account.trace.array_windows().find(|[entry, next]| next.number != entry.number + 1);
        if let Some([entry, _]) = gap.filter(|_| !history.has_salvaged(host, ..)) {
            broken.push(format!("on {host}, the trace has a gap after entry {}", entry.number));
        }
        let unexplained =
            account.jobs.iter().filter(|job| !account.reasons.iter().any(|it| it.id == job.id && !it.why.is_empty()));
        broken.extend(unexplained.map(|job| format!("on {host}, `zzz why` has nothing to say of job {}", job.id)));
    }
    for work in history.orders.keys().filter(|work| !history.is_salvaged(work)) {
        for (host, job) in history.jobs_named(work) {
            let trace = history.account(host).into_iter().flat_map(|account| &account.trace);
            let trace: Vec<_> = trace.filter(|entry| entry.job == Some(job.id)).collect();
            let count = |step: &Option<String>, is_meant: &dyn Fn(&TraceEntry) -> bool| {
                trace.iter().filter(|entry| entry.step == *step && is_meant(entry)).count()
            };
            let decides = |entry: &TraceEntry, decision: &str| entry.decisions.iter().any(|it| it.decision == decision);
            let mut lacks = |what: String| broken.push(format!("on {host}, the trace of job {} lacks {what}", job.id));

            for run in history.runs.iter().filter(|run| run.host == host && run.attempt.job == Some(job.id)) {
                // A step that has come from the other machine counts on from its attempts there.
                let least = if job.via == "receive" { 1 } else { run.attempt.number as usize };
                if count(&run.attempt.step, &|entry| decides(entry, "start")) < least {
                    lacks(format!("the start of {:?}", run.attempt));
                }
            }
            let ends = count(&None, &|entry| entry.event == "attempt-ended" && !entry.decisions.is_empty());
            if job.via != "receive" && ends < job.history.len() {
                lacks("what was decided after one of its attempts".into());
            }
            if job.has_ended() && count(&None, &|entry| decides(entry, &job.state)) == 0 {
                lacks(format!("the decision that it is {}", job.state));
            }
        }
    }
    broken
}
