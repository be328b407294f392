//! Every route, once. The daemon's router, the client, the OpenAPI document and what `zzz web` passes on all follow
//! this table.

use zzz_core::name::Name;
use zzz_core::selection::{Selection, Target};

use crate::openapi::Operation;
use crate::{reply, request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    Put,
    Delete,
}

zzz_core::spelt!(Method { Get => "get", Post => "post", Put => "put", Delete => "delete" });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// Once, under one idempotency key.
    Changes,
    /// On processes, each time that it is asked.
    Acts,
}

/// From the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Also through `zzz web`.
    Web,
    Socket,
    /// For zzz's own commands. It is not documented, and may change.
    Own,
}

/// Within the braces, each is a method of [`Operation`] with its type.
macro_rules! routes {
    ($($(#[doc = $doc:literal])* $name:ident = $method:ident $path:literal $effect:ident $reach:ident { $($part:ident: $type:ty),* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Route {
            $($(#[doc = $doc])* $name,)*
        }

        impl Route {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            fn row(self) -> (Method, &'static str, Effect, Reach) {
                match self {
                    $(Self::$name => (Method::$method, $path, Effect::$effect, Reach::$reach),)*
                }
            }

            pub fn takes_query(self) -> bool {
                let parts: &[&str] = match self {
                    $(Self::$name => &[$(stringify!($part)),*],)*
                };
                parts.contains(&"query")
            }

            pub(crate) fn describe(self, operation: &mut Operation<'_>) {
                match self {
                    $(Self::$name => {
                        operation.introduce(stringify!($name), concat!($($doc),*));
                        $(operation.$part::<$type>();)*
                    })*
                }
            }
        }
    };
}

impl Route {
    pub fn method(self) -> Method {
        self.row().0
    }

    /// Its one variable part is in braces.
    pub fn path(self) -> &'static str {
        self.row().1
    }

    /// With this as its variable part, if it has one.
    pub fn path_to(self, name: &str) -> String {
        let [before, _, after] = self.path().split(['{', '}']).collect::<Vec<_>>()[..] else {
            return self.path().into();
        };
        let escaped: String = name.bytes().map(|byte| format!("%{byte:02X}")).collect();
        format!("{before}{escaped}{after}")
    }

    pub fn effect(self) -> Effect {
        self.row().2
    }

    pub fn reach(self) -> Reach {
        self.row().3
    }
}

routes! {
    /// Add jobs: all of them, or none. They are on disk before the answer comes.
    AddJobs = Post "/v1/jobs" Changes Web { body: request::Submission, json: reply::Changed }
    /// The recent and the active jobs, as `zzz ls` picks them.
    GetOverview = Get "/v1/jobs" Reads Web { json: reply::Overview }
    /// One page of the jobs that meet a selection.
    ListJobs = Post "/v1/jobs/list" Reads Web { body: request::List, json: reply::Page }
    /// Wait for jobs to end. With none selected, it waits until nothing runs or is due.
    WaitForJobs = Post "/v1/jobs/wait" Reads Web { body: request::Wait, json: reply::Waited }
    /// One job. A list can also give its `why` and its `steps`.
    GetJob = Get "/v1/jobs/{job}" Reads Web { path: Target, json: reply::Job }
    /// A job in the job language, with its environment and any secrets in that.
    GetJobSource = Get "/v1/jobs/{job}/source" Reads Socket { path: Target, json: reply::JobSource }
    /// The latest `zzz step`s of a job that is one command.
    GetScriptSteps = Get "/v1/jobs/{job}/script-steps" Reads Web { path: Target, json: reply::ScriptSteps }
    /// One page of a job's output.
    GetJobLog = Get "/v1/jobs/{job}/log" Reads Web { path: Target, query: request::LogQuery, json: reply::Log }
    /// A job's output as it comes, until the job has ended. The last event is then `end`.
    FollowJobLog = Get "/v1/jobs/{job}/log/events" Reads Web { path: Target, query: request::LogQuery, events: reply::Piece }
    /// Cancel jobs. It answers once their processes are gone.
    CancelJobs = Post "/v1/jobs/cancel" Changes Web { body: Selection, json: reply::Changed }
    /// Run ended jobs again. Their finished steps are kept.
    RetryJobs = Post "/v1/jobs/retry" Changes Web { body: Selection, json: reply::Changed }
    /// Run ended jobs again, with none of their steps or checkpoints.
    RetryJobsAfresh = Post "/v1/jobs/retry-fresh" Changes Web { body: Selection, json: reply::Changed }
    /// Run one job again, under another definition.
    RetryJobWith = Post "/v1/jobs/retry-with" Changes Web { body: request::RetryWith, json: reply::Reworked }
    /// Hold waiting jobs, and freeze running ones.
    PauseJobs = Post "/v1/jobs/pause" Changes Web { body: Selection, json: reply::Changed }
    /// Undo a pause.
    ResumeJobs = Post "/v1/jobs/resume" Changes Web { body: Selection, json: reply::Changed }
    /// Remove jobs and their logs. They are cancelled first, if need be.
    RemoveJobs = Post "/v1/jobs/remove" Changes Web { body: Selection, json: reply::Changed }
    /// Run the rollbacks of ended jobs. It answers once they are over.
    RollJobsBack = Post "/v1/jobs/rollback" Changes Web { body: Selection, json: reply::Changed }
    /// Stop rolling jobs back.
    AbandonRollbacks = Post "/v1/jobs/abandon" Changes Web { body: Selection, json: reply::Changed }
    /// Change jobs that are not running. `changes` is a job whose command is optional.
    EditJobs = Post "/v1/jobs/edit" Changes Web { body: request::Edit, json: reply::Changed }
    /// Make one job of waiting jobs that differ only in their stdin. The answer has its id.
    MergeJobs = Post "/v1/jobs/merge" Changes Web { body: Selection, json: reply::Changed }
    /// Undo a merge, or divide a job. The answer has the ids of those that have the work now.
    SplitJobs = Post "/v1/jobs/split" Changes Web { body: request::Split, json: reply::Changed }
    /// Add a job that goes on from a job's directory.
    AddJobFromDirectory = Post "/v1/jobs/from-directory" Changes Web { body: request::FromDirectory, json: reply::Changed }

    /// Put a whole message in the mail queue.
    PostMail = Post "/v1/mail" Changes Web { body: request::Letter, json: reply::Changed }
    /// One page of the mail that has not been delivered.
    ListMail = Get "/v1/mail" Reads Web { query: request::MailQuery, json: reply::MailPage }

    /// Every queue.
    ListQueues = Get "/v1/queues" Reads Web { json: Vec<reply::Queue> }
    /// One queue.
    GetQueue = Get "/v1/queues/{name}" Reads Web { path: Name, json: reply::Queue }
    /// Make or change a queue.
    SetQueue = Put "/v1/queues/{name}" Changes Web { path: Name, body: request::QueueChange, json: reply::Queue }
    /// Remove a queue that holds no job.
    RemoveQueue = Delete "/v1/queues/{name}" Changes Web { path: Name, json: () }

    /// The nodes of a cluster. A home with a ledger of its own refuses this.
    ListNodes = Get "/v1/nodes" Reads Web { json: Vec<reply::Node> }
    /// Have a node take no more jobs, or take them again.
    DrainNode = Post "/v1/nodes/{name}/drain" Changes Web { path: Name, body: request::Drain, json: reply::Node }
    /// Forget a node that is down.
    RemoveNode = Delete "/v1/nodes/{name}" Changes Web { path: Name, json: () }

    /// Make the services, schedules, queues and hooks of some files match what those now say.
    ApplyDeclarations = Post "/v1/declarations" Changes Web { body: request::Apply, json: reply::Applied }
    /// Every service and supervisor, each before those under it.
    ListServices = Get "/v1/services" Reads Web { json: Vec<reply::Service> }
    /// Some services, perhaps once they are ready.
    FindServices = Post "/v1/services/list" Reads Web { body: request::ServiceQuery, json: Vec<reply::Service> }
    /// Start services.
    StartServices = Post "/v1/services/start" Changes Web { body: request::ServiceNames, json: Vec<reply::Service> }
    /// Stop services. It answers once they are down.
    StopServices = Post "/v1/services/stop" Changes Web { body: request::ServiceNames, json: Vec<reply::Service> }
    /// Restart services.
    RestartServices = Post "/v1/services/restart" Changes Web { body: request::ServiceNames, json: Vec<reply::Service> }
    /// Send services a signal. The answer has those that were sent it.
    SignalServices = Post "/v1/services/signal" Acts Web { body: request::ServiceSignal, json: Vec<Name> }
    /// Give services a nice value or an I/O class, until they are next started.
    ReniceServices = Post "/v1/services/renice" Acts Web { body: request::ServicePriority, json: Vec<Name> }
    /// One page of a service's output.
    GetServiceLog = Get "/v1/services/{name}/log" Reads Web { path: Name, query: request::LogQuery, json: reply::Log }
    /// A service's output as it comes, through its restarts.
    FollowServiceLog = Get "/v1/services/{name}/log/events" Reads Web { path: Name, query: request::LogQuery, events: reply::Piece }

    /// Every schedule.
    ListSchedules = Get "/v1/schedules" Reads Web { json: Vec<reply::Schedule> }
    /// Some schedules, or one page of them, perhaps with their recent runs and their next times.
    FindSchedules = Post "/v1/schedules/list" Reads Web { body: request::ScheduleQuery, json: Vec<reply::Schedule> }
    /// Make or replace a schedule, as `zzz every` does.
    SetSchedule = Post "/v1/schedules" Changes Web { body: request::NewSchedule, json: reply::Applied }
    /// Add a run of each schedule now. The answer has their ids.
    RunSchedules = Post "/v1/schedules/run" Changes Web { body: request::ScheduleNames, json: reply::Changed }
    /// Pause schedules.
    PauseSchedules = Post "/v1/schedules/pause" Changes Web { body: request::ScheduleNames, json: reply::Changed }
    /// Have schedules go on from their next times.
    ResumeSchedules = Post "/v1/schedules/resume" Changes Web { body: request::ScheduleNames, json: reply::Changed }
    /// Remove schedules that belong to no file.
    RemoveSchedules = Post "/v1/schedules/remove" Changes Web { body: request::ScheduleNames, json: reply::Changed }

    /// Every hook.
    ListHooks = Get "/v1/hooks" Reads Web { json: Vec<reply::Hook> }
    /// What is running, what has failed and what is next. It has up to five of each.
    GetGlance = Get "/v1/glance" Reads Web { json: reply::Glance }
    /// The newest job of each of the twelve names that were last used.
    GetLatest = Get "/v1/latest" Reads Web { json: Vec<reply::Latest> }
    /// Sums over the jobs that have ended, also those that are no longer on record.
    GetStats = Get "/v1/stats" Reads Web { query: request::Stats, json: Vec<reply::Stats> }
    /// Throughput and waiting over time, oldest first.
    GetActivity = Get "/v1/activity" Reads Web { query: request::Activity, json: Vec<reply::Period> }
    /// One page of events and the decisions that they caused, oldest first.
    GetTrace = Get "/v1/trace" Reads Web { query: request::Trace, json: Vec<reply::TraceEntry> }
    /// The trace as it grows. Without `after`, it starts from now. It ignores `before` and `wait`.
    FollowTrace = Get "/v1/trace/events" Reads Web { query: request::Trace, events: reply::TraceEntry }

    /// The daemon.
    GetDaemon = Get "/v1/daemon" Reads Web { json: reply::Daemon }
    /// Ask the daemon to stop.
    StopDaemon = Post "/v1/daemon/stop" Acts Socket { body: request::Stop, json: reply::Daemon }
    /// Metrics, for Prometheus.
    GetMetrics = Get "/metrics" Reads Web { text: String }
    /// This document.
    GetDocument = Get "/v1/openapi.json" Reads Web { json: serde_json::Map<String, serde_json::Value> }

    GetVerdict = Get "/v1/services/verdict" Reads Own {}
    GetCrontab = Get "/v1/crontabs/{user}" Reads Own {}
    SetCrontab = Put "/v1/crontabs/{user}" Changes Own {}
    RemoveCrontab = Delete "/v1/crontabs/{user}" Changes Own {}
    GetIdentity = Get "/v1/handovers" Reads Own {}
    HoldJob = Post "/v1/handovers/hold" Changes Own {}
    SettleJobs = Post "/v1/handovers/settle" Changes Own {}
    LandJob = Post "/v1/handovers/land" Changes Own {}
    GetWaybill = Get "/v1/handovers/{waybill}" Reads Own {}
    VoidWaybill = Post "/v1/handovers/{waybill}/void" Changes Own {}
}
