//! Metrics in Prometheus's text format. Each label's values are bounded by a limit: no job lends its name to one.
//!
//! Nothing is counted for their sake in memory. They are read from the ledger, so they outlast the daemon.

use std::fmt::{Display, Write};

use zzz_api::reply::{Daemon, Service};
use zzz_core::queue::Queue;
use zzz_core::schedule::Record;
use zzz_core::state::State;
use zzz_core::time::Time;
use zzz_core::totals::{BOUNDS, Histogram};
use zzz_core::words::joined;
use zzz_store::ledger::{Result, Snapshot};

use super::queues::oldest_wait;

#[derive(Default)]
pub struct Metrics {
    pub text: String,
    /// The one that samples now go to.
    family: &'static str,
}

impl Metrics {
    pub fn of_daemon(&mut self, daemon: &Daemon) {
        self.begin("build_info", "gauge", "Always 1, with the daemon's version.")
            .sample(&[("version", &daemon.version)], 1);
        self.begin("start_time_seconds", "gauge", "When the daemon was started.")
            .sample(&[], daemon.started.as_second());
        self.begin("trouble", "gauge", "1 while no job can start.").sample(&[], u8::from(daemon.trouble.is_some()));
    }

    pub fn of_services(&mut self, services: &[Service]) {
        let each = |value: fn(&Service) -> u64| services.iter().map(move |it| (&*it.name, value(it)));
        self.begin("service_ready", "gauge", "1 while it is ready.").samples("service", each(|it| it.ready.into()));
        self.begin("service_ok", "gauge", "1 while it is healthy, or is not meant to be running.")
            .samples("service", each(|it| it.ok.into()));
        self.begin("service_starts_total", "counter", "Starts of its process, for any cause.")
            .samples("service", each(|it| it.starts.into()));
        self.begin("service_restarts_total", "counter", "Restarts for its own ends, since its supervisor was started.")
            .samples("service", each(|it| it.restarts));
    }

    pub fn of_ledger(&mut self, ledger: &dyn Snapshot, now: Time) -> Result<()> {
        let queues = ledger.queues()?;
        self.of_queues(&queues);
        self.begin("queue_oldest_wait_seconds", "gauge", "How long its oldest job has lacked only a slot.");
        for queue in &queues {
            self.sample(&[("queue", &queue.name)], oldest_wait(ledger, queue, now)?.unwrap_or_default().as_secs_f64());
        }
        self.of_schedules(&ledger.schedules()?);
        let nodes = ledger.nodes()?;
        self.begin("node_up", "gauge", "1 while it holds its lease.")
            .samples("node", nodes.iter().map(|(node, lease)| (&*node.name, u8::from(lease.is_live()))));
        Ok(())
    }

    fn of_queues(&mut self, queues: &[Queue]) {
        self.begin("queue_jobs", "gauge", "Jobs on record.");
        for (queue, &state) in queues.iter().flat_map(|queue| State::ALL.iter().map(move |state| (queue, state))) {
            self.sample(&[("queue", &queue.name), ("state", state.word())], queue.tally.in_state(state));
        }
        let each = |value: fn(&Queue) -> u32| queues.iter().map(move |it| (&*it.name, value(it)));
        self.begin("queue_slots", "gauge", "How many jobs it runs at once on a node.")
            .samples("queue", each(|it| it.settings.slots));
        self.begin("queue_paused", "gauge", "1 while it is paused.")
            .samples("queue", each(|it| it.settings.paused.into()));
        self.begin("jobs_ended_total", "counter", "Ends of jobs. One that is retried by hand ends again.");
        for Queue { name, totals, .. } in queues {
            let counts = [totals.succeeded, totals.failed, totals.cancelled, totals.interrupted];
            for (state, count) in
                [State::Succeeded, State::Failed, State::Cancelled, State::Interrupted].iter().zip(counts)
            {
                self.sample(&[("queue", name), ("outcome", state.word())], count);
            }
        }
        self.begin("job_wait_seconds", "histogram", "From when a job was added or due until its first attempt.");
        queues.iter().for_each(|queue| self.histogram(&queue.name, &queue.totals.waits));
        self.begin("attempt_duration_seconds", "histogram", "How long attempts have run.");
        queues.iter().for_each(|queue| self.histogram(&queue.name, &queue.totals.durations));
    }

    fn of_schedules(&mut self, schedules: &[Record]) {
        let each = |value: fn(&Record) -> i64| {
            schedules.iter().filter(|it| !it.is_dormant).map(move |it| (&*it.name, value(it)))
        };
        self.begin("schedule_last_success_timestamp_seconds", "gauge", "When a run last succeeded, or 0.")
            .samples("schedule", each(|it| seconds(it.progress.last_success)));
        self.begin("schedule_next_timestamp_seconds", "gauge", "When it is next due, or 0.")
            .samples("schedule", each(|it| seconds(it.progress.next)));
        let has_failed = |it: &Record| {
            it.progress.last.is_some_and(|last| matches!(last.state, State::Failed | State::Interrupted)).into()
        };
        self.begin("schedule_last_run_failed", "gauge", "1 if its latest run to end has failed, or was interrupted.")
            .samples("schedule", each(has_failed));
        self.begin("schedule_overdue", "gauge", "1 while it is past its :expect-success.")
            .samples("schedule", each(|it| it.progress.is_overdue.into()));
        self.begin("schedule_paused", "gauge", "1 while it is paused.")
            .samples("schedule", each(|it| it.progress.is_paused.into()));
    }

    fn begin(&mut self, family: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = family;
        let _ = writeln!(self.text, "# HELP zzz_{family} {help}\n# TYPE zzz_{family} {kind}");
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.line("", labels, value);
    }

    fn samples<'a>(&mut self, label: &str, values: impl Iterator<Item = (&'a str, impl Display)>) {
        values.for_each(|(name, value)| self.sample(&[(label, name)], value));
    }

    fn histogram(&mut self, queue: &str, Histogram { counts, total }: &Histogram) {
        let mut so_far = 0;
        for (bound, count) in BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(counts) {
            so_far += count;
            self.line("_bucket", &[("queue", queue), ("le", &bound)], so_far);
        }
        self.line("_sum", &[("queue", queue)], total.as_secs_f64());
        self.line("_count", &[("queue", queue)], so_far);
    }

    /// A name holds no line break, which is the third thing that would need an escape.
    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let pairs = labels
            .iter()
            .map(|(label, text)| format!("{label}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")));
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", joined(pairs, ",")) };
        let _ = writeln!(self.text, "zzz_{}{suffix}{labels} {value}", self.family);
    }
}

fn seconds(time: Option<Time>) -> i64 {
    time.map_or(0, |time| time.0 / 1_000_000)
}
