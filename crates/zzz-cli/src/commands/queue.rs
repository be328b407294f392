//! `zzz queue`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use zzz_api::reply::Queue;
use zzz_api::request::QueueChange;
use zzz_core::load::{Load, Pressure, WhenBusy};
use zzz_core::name::{Name, Tag};
use zzz_core::queue::MAX_SLOTS;
use zzz_core::resource::Units;
use zzz_core::state::State;
use zzz_core::units::{About, parse_size};
use zzz_core::words::{counted, joined};

use crate::connect;
use crate::table::{self, Column};
use crate::terminal::{Out, remark, state_style};

const COLUMNS: [Column; 10] = [
    Column::elastic("QUEUE"),
    Column::text("STATE"),
    Column::number("SLOTS"),
    Column::number("RUNNING"),
    Column::number("WAITING"),
    Column::number("PAUSED").minor(),
    Column::number("SUCCEEDED").minor(),
    Column::number("FAILED"),
    Column::number("LEFT"),
    Column::elastic("LIMITS"),
];

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
#[command(group = clap::ArgGroup::new("share").args(["slots", "resource"]).multiple(true))]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// The queue to show, make or change
    name: Option<Name>,

    /// Make the queue, or change how many of its jobs run at once
    #[arg(long, value_name = "N", requires = "name", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_SLOTS)))]
    slots: Option<u32>,

    /// In a cluster, where slots are each node's own: how many may run on all nodes together; 0 takes it off
    #[arg(long, value_name = "N", requires = "name")]
    limit: Option<u32>,

    /// Set the slots and resources for this node alone
    #[arg(long, value_name = "NODE", requires = "name", requires = "share")]
    node: Option<Name>,

    /// Hand out these values in this variable, one to a job unless it --needs more; NAME= takes them away
    #[arg(long, value_name = "NAME=VALUES", requires = "name", value_parser = resource)]
    resource: Vec<(Tag, Vec<Tag>)>,

    /// The machine is busy at this load average; 0 takes this or the next two off
    #[arg(long, value_name = "LOAD", requires = "name")]
    max_load: Option<Load>,

    /// It is busy at this percentage of pressure: 40, or cpu=60,memory=10,io=30
    #[arg(long, value_name = "PERCENT", requires = "name")]
    max_pressure: Option<Pressure>,

    /// It is busy with less memory available than this
    #[arg(long, value_name = "SIZE", requires = "name", value_parser = parse_size)]
    min_free_memory: Option<u64>,

    /// While it is busy, only start no jobs, or also freeze those that run [default: hold]
    #[arg(long, value_name = "hold|pause", requires = "name")]
    when_busy: Option<WhenBusy>,

    /// One JSON object for each queue
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the queues, with their counts and the time left
    #[command(alias = "list")]
    Ls {
        /// One JSON object for each queue
        #[arg(long)]
        json: bool,
    },

    /// Remove a queue, which must hold no job
    Rm {
        name: Name,

        /// Remove only this node's own slots and resources, so that it has the queue's again
        #[arg(long, value_name = "NODE")]
        node: Option<Name>,
    },
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let client = connect::client()?;
        match self.command {
            Some(Command::Ls { json }) => return print(&client.queues()?, json),
            Some(Command::Rm { name, node: None }) => {
                client.remove_queue(&name)?;
                remark(format_args!("removed queue {name}"));
                return Ok(ExitCode::SUCCESS);
            }
            Some(Command::Rm { name, node }) => {
                return print(&[client.set_queue(&name, QueueChange { node, ..QueueChange::default() })?], false);
            }
            None => {}
        }
        let Self { slots, limit, node, max_load, max_pressure, min_free_memory, when_busy, .. } = self;
        let resources = Units(self.resource.into_iter().collect());
        let change = QueueChange {
            slots,
            limit,
            node,
            paused: None,
            max_load,
            max_pressure,
            min_free_memory,
            when_busy,
            resources,
        };
        if max_pressure.is_some() && std::fs::read("/proc/pressure/cpu").is_err() {
            remark("this kernel reports no pressure, so that bound holds nothing back");
        }
        let queues = match &self.name {
            None => client.queues()?,
            Some(name) if change == QueueChange::default() => vec![client.queue(name)?],
            Some(name) => vec![client.set_queue(name, change)?],
        };
        print(&queues, self.json)
    }
}

fn print(queues: &[Queue], json: bool) -> Result<ExitCode> {
    let mut out = Out::new();
    match json {
        true => out.json_lines(queues)?,
        false => table::print(&mut out, &COLUMNS, queues.iter().map(row))?,
    }
    out.finish()
}

fn resource(text: &str) -> Result<(Tag, Vec<Tag>), String> {
    let (name, values) =
        text.split_once('=').ok_or("expected a variable and its values, as in CUDA_VISIBLE_DEVICES=0,1")?;
    let values = values.split([',', ' ']).filter(|value| !value.is_empty());
    Ok((name.trim().parse()?, values.map(str::parse).collect::<Result<_, _>>()?))
}

fn row(queue: &Queue) -> [String; 10] {
    let counts = queue.counts;
    let bounds = queue.bounds.all().next().map(|_| format!("{} if {}", queue.bounds.when_busy, queue.bounds));
    let limit = queue.limit.map(|limit| format!("{limit} over all nodes"));
    let shares = queue.nodes.iter().map(|(node, share)| match share.resources.0.is_empty() {
        true => format!("{} on {node}", counted(share.slots, "slot")),
        false => format!("{} and {} on {node}", counted(share.slots, "slot"), share.resources),
    });
    let limits = [queue.resources.to_string()].into_iter().chain(bounds).chain(limit).chain(shares);
    let closed = queue.paused.then_some("paused").or(queue.why.as_ref().map(|_| "giving way"));
    [
        queue.name.to_string(),
        closed.map_or("open".into(), |word| state_style(State::Paused).apply_to(word).to_string()),
        queue.slots.to_string(),
        counts.running.to_string(),
        counts.waiting.to_string(),
        counts.paused.to_string(),
        counts.succeeded.to_string(),
        (counts.failed + counts.interrupted).to_string(),
        queue.left_seconds.map(|left| About(Duration::from_secs(left.max(1.0) as u64)).to_string()).unwrap_or_default(),
        joined(limits.filter(|it| !it.is_empty()), "; "),
    ]
}
