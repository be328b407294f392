//! One module for each command, or for a few that share their arguments.

pub mod act;
pub mod add;
pub mod apply;
pub mod check;
pub mod daemon;
pub mod doctor;
pub mod edit;
pub mod import;
pub mod log;
pub mod ls;
pub mod notify;
pub mod queue;
pub mod run;
pub mod service;
pub mod show;
pub mod submit;
pub mod trace;
pub mod up;
pub mod wait;
pub mod why;

use std::process::ExitCode;

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
