//! The banner of the overview: what needs a person, what is worth a look, and what is well.

use std::time::Duration;

use maud::{Markup, html};
use zzz_api::brief::{age, between};
use zzz_api::reply::{Glance, Job, Mail, Outcome, Service, WaitingFor};
use zzz_api::request::{MailQuery, ServiceQuery};
use zzz_core::queue::Queue;
use zzz_core::state::State;
use zzz_core::words::counted;
use zzz_service::Kind;

use super::{ROWS, nodes};
use crate::visit::{Result, Visit};
use crate::widgets::{link, prose};

/// For so long, a job that has failed keeps the page from saying that all is well.
const FAILURE_LASTS: Duration = Duration::from_secs(24 * 60 * 60);
/// Likewise a service that has crashed, and is up again.
const CRASH_LASTS: Duration = Duration::from_secs(10 * 60);
const MOST_SHOWN: usize = 8;

/// In words, with the page that says more.
struct Finding(String, String);

#[derive(Default)]
pub struct Verdict {
    /// Nothing will mend these but a person.
    troubles: Vec<Finding>,
    /// These are being dealt with, or were meant.
    warnings: Vec<Finding>,
    facts: Vec<Finding>,
}

impl Verdict {
    pub fn new(visit: &Visit<'_>, glance: &Glance) -> Result<Self> {
        let halt =
            visit.client.daemon()?.trouble.map(|why| Finding(format!("No job can start: {why}"), "/trace".into()));
        let mut verdict = Self { troubles: halt.into_iter().collect(), ..Self::default() };
        verdict.of_jobs(visit, glance)?;
        verdict.of_services(visit)?;
        verdict.of_schedules(visit)?;
        verdict.of_mail_and_nodes(visit).map(|()| verdict)
    }

    fn of_jobs(&mut self, visit: &Visit<'_>, Glance { failed, counts, running, next, .. }: &Glance) -> Result<()> {
        let is_recent = |job: &&Job| job.times.ended.is_some_and(|ended| between(ended, visit.now) < FAILURE_LASTS);
        if let recent @ [newest, ..] = &failed.iter().filter(is_recent).collect::<Vec<_>>()[..] {
            let has_more = recent.len() == failed.len() && (failed.len() as u64) < counts.failed + counts.interrupted;
            let count = format!("{}{}", if has_more { "At least " } else { "" }, counted(recent.len() as u64, "job"));
            self.troubles
                .push(Finding(format!("{count} failed in the last day"), link("/jobs", [("state", newest.state)])));
        }
        // Mail has a finding of its own.
        for job in running.iter().chain(next).filter(|job| job.queue != Queue::system_name()) {
            if job.waiting_for == Some(WaitingFor::Backoff) || job.state == State::Running && job.attempts > 2 {
                let text = format!("Job {} is being retried, and has had {}", job.id, counted(job.attempts, "attempt"));
                self.warnings.push(Finding(text, format!("/jobs/{}", job.id)));
            }
        }
        for queue in visit.client.queues()?.iter().filter(|queue| queue.paused) {
            let text = format!("Queue {} is paused, with {}", queue.name, counted(queue.counts.waiting, "waiting job"));
            let findings = if queue.counts.waiting > 0 { &mut self.warnings } else { &mut self.facts };
            findings.push(Finding(text, "/queues".into()));
        }
        self.count(counts.succeeded, "job", " succeeded", "/jobs?state=succeeded");
        Ok(())
    }

    fn of_services(&mut self, visit: &Visit<'_>) -> Result<()> {
        let mut services = visit.client.services(&ServiceQuery::default())?;
        services.retain(|service| service.kind == Kind::Service);
        for Service { name, state, ok, why, last, pid, .. } in &services {
            let finding = |text| Finding(format!("Service {name}{text}"), link("/service", [("name", name)]));
            let crash = last
                .as_ref()
                .filter(|last| pid.is_some() && last.outcome != Outcome::Stopped && last.exit_code != Some(0));
            match crash.map(|last| between(last.ended, visit.now)).filter(|&ago| ago < CRASH_LASTS) {
                _ if !ok && *state == zzz_service::State::Stopped => self.warnings.push(finding(format!(": {why}"))),
                _ if !ok => self.troubles.push(finding(format!(": {why}"))),
                Some(ago) => self.warnings.push(finding(format!(" crashed {} ago, and is up again", age(ago)))),
                None => {}
            }
        }
        let up = services.iter().filter(|service| service.pid.is_some()).count();
        self.count(up as u64, "service", " up", "/services");
        Ok(())
    }

    fn of_schedules(&mut self, visit: &Visit<'_>) -> Result<()> {
        let schedules = visit.client.schedules(Vec::new())?;
        for schedule in schedules.iter().filter(|schedule| !schedule.paused) {
            let how = match schedule.last.map(|last| last.state) {
                _ if schedule.overdue => "is overdue for a success",
                Some(State::Failed) => "failed in its last run",
                Some(State::Interrupted) => "was interrupted in its last run",
                _ => continue,
            };
            self.troubles.push(Finding(
                format!("Schedule {} {how}", schedule.name),
                link("/schedule", [("name", &schedule.name)]),
            ));
        }
        self.count(schedules.len() as u64, "schedule", "", "/schedules");
        Ok(())
    }

    fn of_mail_and_nodes(&mut self, visit: &Visit<'_>) -> Result<()> {
        let mail = visit.client.mail(MailQuery { after: None, limit: Some(ROWS) })?.mail;
        let is_stuck =
            |mail: &Mail| mail.state.has_ended() || mail.delivery.recipients.iter().any(|it| !it.why.is_empty());
        if mail.iter().any(is_stuck) {
            self.troubles.push(Finding("Mail is not getting out".into(), "/mail".into()));
        }
        let nodes = nodes::all(visit)?;
        let lost = nodes.iter().filter(|node| node.is_lost());
        self.troubles.extend(lost.map(|node| Finding(format!("Node {} is down", node.name), "/nodes".into())));
        self.count(nodes.len() as u64, "node", "", "/nodes");
        Ok(())
    }

    fn count(&mut self, count: u64, noun: &str, rest: &str, url: &str) {
        self.facts.extend((count > 0).then(|| Finding(counted(count, noun) + rest, url.into())));
    }

    /// With the state whose colour it has.
    pub fn title(&self) -> (&'static str, State) {
        match (self.troubles.is_empty(), self.warnings.is_empty()) {
            (false, _) => ("Something needs you", State::Failed),
            (true, false) => ("Worth a look", State::Paused),
            (true, true) => ("All is well", State::Succeeded),
        }
    }

    pub fn banner(&self) -> Markup {
        let ((title, state), mut findings) = (self.title(), self.troubles.iter().chain(&self.warnings));
        html! {
            section.verdict data-state=(state) {
                h1 { (title) }
                ul {
                    @for Finding(text, url) in findings.by_ref().take(MOST_SHOWN) { li { a href=(url) { (prose(text)) } } }
                    @if let more @ 1.. = findings.count() { li { "And " (more) " more" } }
                }
                p.faint { @for Finding(text, url) in self.facts.iter().take(MOST_SHOWN) { a href=(url) { (text) } } }
            }
        }
    }
}
