//! `zzz queue`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use zzz_api::reply::Queue;
use zzz_api::request::QueueChange;
use zzz_core::name::Name;
use zzz_core::queue::{Load, MAX_SLOTS};
use zzz_core::state::State;
use zzz_core::units::About;

use crate::connect;
use crate::table::{self, Column};
use crate::terminal::{Out, remark, state_style};

const COLUMNS: [Column; 10] = [
    Column::elastic("QUEUE"),
    Column::text("STATE"),
    Column::number("SLOTS"),
    Column::number("RUNNING"),
    Column::number("WAITING"),
    Column::number("PAUSED"),
    Column::number("SUCCEEDED"),
    Column::number("FAILED"),
    Column::number("LEFT"),
    Column::number("MAX LOAD"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Only this queue
    name: Option<Name>,

    /// Make the queue, or change how many of its jobs run at once
    #[arg(long, value_name = "N", requires = "name", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_SLOTS)))]
    slots: Option<u32>,

    /// Start its jobs only while the load average is below this; 0 takes the limit off
    #[arg(long, value_name = "LOAD", requires = "name")]
    max_load: Option<Load>,

    /// Remove the queue, which must hold no job
    #[arg(long, requires = "name", conflicts_with_all = ["slots", "max_load"])]
    rm: bool,

    /// One JSON object for each queue
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let client = connect::client()?;
        let queues = match (&self.name, self.slots) {
            (None, _) => client.queues()?,
            (Some(name), _) if self.rm => {
                client.remove_queue(name)?;
                remark(format_args!("removed queue {name}"));
                Vec::new()
            }
            (Some(name), None) if self.max_load.is_none() => vec![client.queue(name)?],
            (Some(name), slots) => {
                vec![client.set_queue(name, QueueChange { slots, paused: None, max_load: self.max_load })?]
            }
        };
        let mut out = Out::new();
        match self.json {
            true => queues.iter().try_for_each(|queue| out.json(queue))?,
            false => table::print(&mut out, &COLUMNS, &queues.iter().map(row).collect::<Vec<_>>())?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn row(queue: &Queue) -> [String; 10] {
    let counts = queue.counts;
    [
        queue.name.to_string(),
        if queue.paused { state_style(State::Paused).apply_to("paused").to_string() } else { "open".into() },
        queue.slots.to_string(),
        counts.running.to_string(),
        counts.waiting.to_string(),
        counts.paused.to_string(),
        counts.succeeded.to_string(),
        (counts.failed + counts.interrupted).to_string(),
        queue.seconds_left.map(|left| About(Duration::from_secs(left.max(1.0) as u64)).to_string()).unwrap_or_default(),
        queue.max_load.map(|most| most.to_string()).unwrap_or_default(),
    ]
}
