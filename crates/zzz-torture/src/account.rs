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
    #[serde(default)]
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Step {
    pub path: String,
    pub attempts: u32,
    pub exit_code: Option<u8>,
    pub detail: Option<String>,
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
        matches!(
            self.state.as_str(),
            "succeeded" | "failed" | "cancelled" | "interrupted" | "moved" | "merged" | "split"
        )
    }
}

impl Account {
    pub fn stdout(&self, job: u64, step: Option<&str>, attempt: u32) -> String {
        let pieces = self.output.iter().filter(|piece| {
            (piece.job, piece.step.as_deref(), piece.attempt) == (job, step, Some(attempt))
                && piece.stream.as_deref() == Some("stdout")
        });
        pieces.filter_map(|piece| piece.text.as_deref()).collect()
    }

    pub fn of(machine: &Machine) -> Result<Self> {
        let jobs: Vec<Job> = machine.json("ls --all")?;
        let Some(last) = jobs.iter().map(|job| job.id).max() else { return Ok(Self::default()) };
        let [show, why, log] = ["show", "why", "log"].map(|verb| format!("{verb} 1-{last}"));
        Ok(Self {
            jobs: machine.json(&show)?,
            reasons: machine.json(&why)?,
            output: machine.json(&log)?,
            trace: machine.json("trace")?,
        })
    }
}
