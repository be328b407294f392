//! One module for each command, or for a few that share their arguments.

mod act;
pub mod add;
mod apply;
mod backup;
mod check;
mod checkpoint;
mod daemon;
mod doctor;
mod edit;
mod every;
pub mod glance;
mod hooks;
mod import;
mod install;
mod ledger;
mod list;
mod log;
mod ls;
mod mail_output;
mod merge;
mod next;
mod node;
mod notify;
mod output;
mod packaging;
mod queue;
pub mod routine;
mod run;
mod schedule;
mod service;
mod shipping;
mod show;
mod stats;
mod step;
mod submit;
mod trace;
mod undo_steps;
mod up;
mod wait;
mod web;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use zzz_api::request::Verb;

use crate::drop_ins::DropIn;
pub use list::Command;

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Add(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Submit(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Ls(args) => args.run(),
            Self::Show(args) => args.run(),
            Self::Log(args) => args.run(),
            Self::Why(args) => args.run(),
            Self::Stats(args) => args.run(),
            Self::Wait(args) => args.run(),
            Self::Cancel(args) => args.run(Verb::Cancel),
            Self::Retry(args) => args.run(),
            Self::Rollback(args) => args.run(),
            Self::Edit(args) => args.run(),
            Self::Merge(args) => args.run(),
            Self::Split(args) => args.run(),
            Self::Send(args) => args.run(),
            Self::Receive => shipping::receive::run(),
            Self::Bundle(command) => command.run(),
            Self::Model(command) => command.run(),
            Self::Name(command) => command.run(),
            Self::Rm(args) => args.run(Verb::Remove),
            Self::Pause(args) => args.run(Verb::Pause),
            Self::Resume(args) => args.run(Verb::Resume),
            Self::Queue(args) => args.run(),
            Self::Node(command) => command.run(),
            Self::Every(args) => args.run(),
            Self::Schedule(command) => command.run(),
            Self::Next(args) => args.run(),
            Self::Apply(args) => args.run(),
            Self::Up(args) => args.run(),
            Self::Service(command) => command.run(),
            Self::Tree(args) => args.tree(),
            Self::Hooks(args) => args.run(),
            Self::Import(args) => args.run(),
            Self::Backup(args) => args.run(),
            Self::MirrorSite(args) => args.run(),
            Self::Http(args) => args.run(),
            Self::SendMail(args) => args.run(),
            Self::MailMe(args) => args.run(),
            Self::Step(args) => args.run(),
            Self::Output(args) => args.run(),
            Self::Checkpoint(command) => command.run(),
            Self::Ready(args) => args.run("READY=1"),
            Self::Alive(args) => args.run("WATCHDOG=1"),
            Self::Trace(args) => args.run(),
            Self::Web(args) => args.run(),
            Self::Daemon(command) => command.run(),
            Self::Doctor(args) => args.run(),
            Self::Ledger(command) => command.run(),
            Self::Completions(args) => args.run(),
            Self::ManPages(args) => args.run(),
            Self::Crontab => Ok(DropIn::Crontab.run(Vec::new())),
            Self::At => Ok(DropIn::At.run(Vec::new())),
            Self::Atq => Ok(DropIn::Atq.run(Vec::new())),
            Self::Atrm => Ok(DropIn::Atrm.run(Vec::new())),
            Self::Batch => Ok(DropIn::Batch.run(Vec::new())),
            Self::Sendmail => Ok(DropIn::Sendmail.run(Vec::new())),
            Self::Mailq => Ok(DropIn::Mailq.run(Vec::new())),
            Self::Routine(args) => args.run(),
            Self::WatchRelay => Ok(routine::watch_relay()),
            Self::MailOutput(args) => args.run(),
            Self::UndoSteps => undo_steps::run(),
            Self::StandIn(args) => args.run(),
        }
    }

    /// Whether its exit status is a job's, so that zzz's own errors need another.
    pub fn stands_for_job(&self) -> bool {
        match self {
            Self::Run(_) | Self::Step(_) | Self::StandIn(_) => true,
            Self::Send(send) => send.follow,
            _ => false,
        }
    }

    /// Whether an exit status of 0 would say that jobs had succeeded.
    pub fn is_verdict(&self) -> bool {
        self.stands_for_job() || matches!(self, Self::Submit(_) | Self::Wait(_))
    }
}

pub fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
