//! One module for each command, or for a few that share their arguments.

pub mod act;
pub mod add;
pub mod apply;
pub mod backup;
pub mod check;
pub mod checkpoint;
pub mod daemon;
pub mod doctor;
pub mod edit;
pub mod elsewhere;
pub mod every;
pub mod glance;
pub mod hooks;
pub mod import;
pub mod install;
pub mod ledger;
pub mod log;
pub mod ls;
pub mod mail_output;
pub mod merge;
pub mod next;
pub mod node;
pub mod notify;
pub mod output;
pub mod packaging;
pub mod queue;
pub mod routine;
pub mod run;
pub mod schedule;
pub mod service;
pub mod shipping;
pub mod show;
pub mod stats;
pub mod step;
pub mod submit;
pub mod trace;
pub mod undo_steps;
pub mod up;
pub mod wait;
pub mod web;
pub mod why;

use std::process::ExitCode;

pub fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
