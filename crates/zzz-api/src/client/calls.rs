//! A method for each route that zzz itself asks. [`Route`] says what each does.
//!
//! All start a daemon if there is none, except `stop` and those with `running` in their names.

use zzz_core::bytes::Bytes;
use zzz_core::handover::Waybill;
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_service::{Hand, Verdict};

use super::http::Request;
use super::{Client, Error, Manner};
use crate::Route;
use crate::handover::{Hold, Identity, Land, Settle, Standing};
use crate::reply::{
    self, Applied, Changed, Daemon, Glance, Hook, Job, JobSource, Latest, Log, Mail, MailPage, Node, Overview, Page,
    Period, Queue, Reworked, Schedule, ScriptSteps, Service, TraceEntry, Waited,
};
use crate::request::{
    Activity, Apply, Crontab, Drain, Edit, FromDirectory, Letter, List, LogQuery, MailQuery, NewSchedule, QueueChange,
    RetryWith, ScheduleNames, ScheduleQuery, ScheduleVerb, ServiceNames, ServicePriority, ServiceQuery, ServiceSignal,
    Split, Stats, Stop, Submission, Trace, Verb, Wait,
};

/// Jobs.
impl Client {
    pub fn submit(&self, submission: &Submission) -> Result<Changed, Error> {
        self.ask(Request::to(Route::AddJobs).body(submission)?)
    }

    pub fn submit_directory(&self, request: &FromDirectory) -> Result<Changed, Error> {
        self.ask(Request::to(Route::AddJobFromDirectory).body(request)?)
    }

    pub fn overview(&self) -> Result<Overview, Error> {
        self.ask(Request::to(Route::GetOverview))
    }

    pub fn list(&self, list: &List) -> Result<Page, Error> {
        self.ask(Request::to(Route::ListJobs).body(list)?)
    }

    pub fn list_if_running(&self, list: &List) -> Result<Option<Page>, Error> {
        self.ask_if_running(Request::to(Route::ListJobs).body(list)?)
    }

    pub fn wait(&self, wait: &Wait) -> Result<Waited, Error> {
        self.ask_in(Manner::Wait, Request::to(Route::WaitForJobs).body(wait)?)
    }

    pub fn job(&self, id: JobId) -> Result<Job, Error> {
        self.ask(Request::about(Route::GetJob, &id.to_string()))
    }

    pub fn job_source(&self, id: JobId) -> Result<JobSource, Error> {
        self.ask(Request::about(Route::GetJobSource, &id.to_string()))
    }

    pub fn script_steps(&self, id: JobId) -> Result<ScriptSteps, Error> {
        self.ask(Request::about(Route::GetScriptSteps, &id.to_string()))
    }

    /// The route is that of a job's log, or a service's.
    pub fn log(&self, route: Route, whose: &str, query: &LogQuery) -> Result<Log, Error> {
        self.ask(Request::about(route, whose).query(query)?)
    }

    pub fn act(&self, verb: Verb, selection: &Selection) -> Result<Changed, Error> {
        let route = match verb {
            Verb::Cancel => Route::CancelJobs,
            Verb::Retry => Route::RetryJobs,
            Verb::RetryFresh => Route::RetryJobsAfresh,
            Verb::Pause => Route::PauseJobs,
            Verb::Resume => Route::ResumeJobs,
            Verb::Remove => Route::RemoveJobs,
            Verb::Rollback => Route::RollJobsBack,
            Verb::Abandon => Route::AbandonRollbacks,
        };
        self.ask(Request::to(route).body(selection)?)
    }

    pub fn retry_with(&self, request: &RetryWith) -> Result<Reworked, Error> {
        self.ask(Request::to(Route::RetryJobWith).body(request)?)
    }

    pub fn edit(&self, edit: &Edit) -> Result<Changed, Error> {
        self.ask(Request::to(Route::EditJobs).body(edit)?)
    }

    pub fn merge(&self, selection: &Selection) -> Result<Changed, Error> {
        self.ask(Request::to(Route::MergeJobs).body(selection)?)
    }

    pub fn split(&self, split: &Split) -> Result<Changed, Error> {
        self.ask(Request::to(Route::SplitJobs).body(split)?)
    }
}

/// Mail.
impl Client {
    pub fn post(&self, letter: &Letter) -> Result<Changed, Error> {
        self.ask(Request::to(Route::PostMail).body(letter)?)
    }

    pub fn mail(&self, query: MailQuery) -> Result<MailPage, Error> {
        self.ask(Request::to(Route::ListMail).query(&query)?)
    }

    pub fn all_mail(&self) -> Result<Vec<Mail>, Error> {
        let (mut all, mut after) = (Vec::new(), Some(JobId::default()));
        while after.is_some() {
            let page = self.mail(MailQuery { after, limit: None })?;
            all.extend(page.mail);
            after = page.next;
        }
        Ok(all)
    }
}

/// Queues and nodes.
impl Client {
    pub fn queues(&self) -> Result<Vec<Queue>, Error> {
        self.ask(Request::to(Route::ListQueues))
    }

    pub fn queue(&self, name: &Name) -> Result<Queue, Error> {
        self.ask(Request::about(Route::GetQueue, name))
    }

    pub fn set_queue(&self, name: &Name, change: QueueChange) -> Result<Queue, Error> {
        self.ask(Request::about(Route::SetQueue, name).body(&change)?)
    }

    pub fn remove_queue(&self, name: &Name) -> Result<(), Error> {
        self.ask(Request::about(Route::RemoveQueue, name))
    }

    pub fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.ask(Request::to(Route::ListNodes))
    }

    pub fn drain(&self, node: &Name, how: Drain) -> Result<Node, Error> {
        self.ask(Request::about(Route::DrainNode, node).body(&how)?)
    }

    pub fn remove_node(&self, node: &Name) -> Result<(), Error> {
        self.ask(Request::about(Route::RemoveNode, node))
    }
}

/// What is declared.
impl Client {
    pub fn apply(&self, apply: &Apply) -> Result<Applied, Error> {
        self.ask(Request::to(Route::ApplyDeclarations).body(apply)?)
    }

    pub fn services(&self, query: &ServiceQuery) -> Result<Vec<Service>, Error> {
        let manner = if query.wait { Manner::Wait } else { Manner::Insist };
        self.ask_in(manner, Request::to(Route::FindServices).body(query)?)
    }

    pub fn services_if_running(&self, query: &ServiceQuery) -> Result<Option<Vec<Service>>, Error> {
        self.ask_if_running(Request::to(Route::FindServices).body(query)?)
    }

    pub fn ask_services(&self, hand: Hand, names: Vec<String>) -> Result<Vec<Service>, Error> {
        let route = match hand {
            Hand::Start => Route::StartServices,
            Hand::Stop => Route::StopServices,
            Hand::Restart => Route::RestartServices,
        };
        self.ask(Request::to(route).body(&ServiceNames { names })?)
    }

    pub fn signal_services(&self, signal: &ServiceSignal) -> Result<Vec<Name>, Error> {
        self.ask(Request::to(Route::SignalServices).body(signal)?)
    }

    pub fn renice_services(&self, priority: &ServicePriority) -> Result<Vec<Name>, Error> {
        self.ask(Request::to(Route::ReniceServices).body(priority)?)
    }

    /// Waits for the end of something that `zzz up` cannot go on without.
    pub fn verdict(&self) -> Result<Verdict, Error> {
        self.ask_in(Manner::Wait, Request::to(Route::GetVerdict))
    }

    /// With no names, all.
    pub fn schedules(&self, names: Vec<Name>) -> Result<Vec<Schedule>, Error> {
        self.find_schedules(&ScheduleQuery { names, ..ScheduleQuery::default() })
    }

    pub fn find_schedules(&self, query: &ScheduleQuery) -> Result<Vec<Schedule>, Error> {
        self.ask(Request::to(Route::FindSchedules).body(query)?)
    }

    pub fn add_schedule(&self, schedule: &NewSchedule) -> Result<Applied, Error> {
        self.ask(Request::to(Route::SetSchedule).body(schedule)?)
    }

    pub fn ask_schedules(&self, verb: ScheduleVerb, names: Vec<Name>) -> Result<Changed, Error> {
        let route = match verb {
            ScheduleVerb::Run => Route::RunSchedules,
            ScheduleVerb::Pause => Route::PauseSchedules,
            ScheduleVerb::Resume => Route::ResumeSchedules,
            ScheduleVerb::Remove => Route::RemoveSchedules,
        };
        self.ask(Request::to(route).body(&ScheduleNames { names })?)
    }

    pub fn hooks(&self) -> Result<Vec<Hook>, Error> {
        self.ask(Request::to(Route::ListHooks))
    }

    pub fn crontab(&self, user: &str) -> Result<Option<Bytes>, Error> {
        self.ask(Request::about(Route::GetCrontab, user))
    }

    pub fn set_crontab(&self, user: &str, crontab: &Crontab) -> Result<Applied, Error> {
        self.ask(Request::about(Route::SetCrontab, user).body(crontab)?)
    }

    pub fn remove_crontab(&self, user: &str) -> Result<Applied, Error> {
        self.ask(Request::about(Route::RemoveCrontab, user))
    }
}

/// What has happened.
impl Client {
    pub fn glance(&self) -> Result<Glance, Error> {
        self.ask(Request::to(Route::GetGlance))
    }

    pub fn latest(&self) -> Result<Vec<Latest>, Error> {
        self.ask(Request::to(Route::GetLatest))
    }

    pub fn stats(&self, query: &Stats) -> Result<Vec<reply::Stats>, Error> {
        self.ask(Request::to(Route::GetStats).query(query)?)
    }

    pub fn activity(&self, query: &Activity) -> Result<Vec<Period>, Error> {
        self.ask(Request::to(Route::GetActivity).query(query)?)
    }

    pub fn trace(&self, query: Trace) -> Result<Vec<TraceEntry>, Error> {
        let manner = if query.wait { Manner::Wait } else { Manner::Insist };
        self.ask_in(manner, Request::to(Route::GetTrace).query(&query)?)
    }

    /// The number of its newest entry, or zero.
    pub fn end_of_trace(&self) -> Result<u64, Error> {
        Ok(self.trace(Trace { limit: Some(1), ..Trace::default() })?.pop().map_or(0, |entry| entry.number))
    }
}

/// The daemon itself.
impl Client {
    /// Starts one if there is none.
    pub fn daemon(&self) -> Result<Daemon, Error> {
        self.ask(Request::to(Route::GetDaemon))
    }

    pub fn running_daemon(&self) -> Result<Option<Daemon>, Error> {
        self.ask_if_running(Request::to(Route::GetDaemon))
    }

    /// Asks the daemon to stop, and says which one that was, if any.
    pub fn stop(&self, stop: Stop) -> Result<Option<Daemon>, Error> {
        self.ask_if_running(Request::to(Route::StopDaemon).body(&stop)?)
    }
}

/// Hand-overs.
impl Client {
    pub fn identity(&self) -> Result<Identity, Error> {
        self.ask(Request::to(Route::GetIdentity))
    }

    pub fn hold(&self, hold: &Hold) -> Result<Changed, Error> {
        self.ask(Request::to(Route::HoldJob).body(hold)?)
    }

    pub fn settle(&self, settle: &Settle) -> Result<Changed, Error> {
        self.ask(Request::to(Route::SettleJobs).body(settle)?)
    }

    pub fn land(&self, land: &Land) -> Result<Standing, Error> {
        self.ask(Request::to(Route::LandJob).body(land)?)
    }

    pub fn standing(&self, waybill: Waybill) -> Result<Standing, Error> {
        self.ask(Request::about(Route::GetWaybill, &waybill.to_string()))
    }

    /// Unless it has landed.
    pub fn void(&self, waybill: Waybill) -> Result<Standing, Error> {
        self.ask(Request::about(Route::VoidWaybill, &waybill.to_string()))
    }
}
