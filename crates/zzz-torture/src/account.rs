//! What zzz says has happened on one machine, as its commands print it.

use anyhow::Result;
use serde::Deserialize;

use crate::machine::Machine;

#[derive(Default)]
pub struct Account {
    pub jobs: Vec<Job>,
    pub reasons: Vec<Reason>,
    pub output: Vec<Piece>,
    pub trace: Vec<TraceEntry>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: Option<String>,
    pub state: String,
    pub via: String,
    pub rollback: Option<String>,
    pub history: Vec<Ending>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ending {
    pub attempt: u32,
    pub outcome: String,
    pub exit_code: Option<u8>,
    pub detail: String,
}

#[derive(Deserialize)]
pub struct Reason {
    pub id: u64,
    pub why: String,
}

#[derive(Deserialize)]
pub struct Piece {
    pub job: u64,
    pub step: Option<String>,
    /// None of these where output has been cut.
    pub attempt: Option<u32>,
    pub stream: Option<String>,
    pub text: Option<String>,
}

#[derive(Deserialize)]
pub struct TraceEntry {
    pub number: u64,
    pub job: Option<u64>,
    pub step: Option<String>,
    pub event: String,
    pub decisions: Vec<Decision>,
}

#[derive(Deserialize)]
pub struct Decision {
    pub decision: String,
}

impl Job {
    pub fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "succeeded" | "failed" | "cancelled" | "interrupted" | "moved")
    }
}

impl Account {
    pub fn of(machine: &Machine) -> Result<Self> {
        let jobs: Vec<Job> = machine.json("ls --all")?;
        let Some(last) = jobs.iter().map(|job| job.id).max() else { return Ok(Self::default()) };
        let [why, log] = ["why", "log"].map(|verb| format!("{verb} 1-{last}"));
        Ok(Self { jobs, reasons: machine.json(&why)?, output: machine.json(&log)?, trace: machine.json("trace")? })
    }
}
