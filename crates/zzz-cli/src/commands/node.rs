//! `zzz node`.

use std::process::ExitCode;

use anyhow::Result;
use zzz_api::reply::{Node, NodeState};
use zzz_api::request::Drain;
use zzz_core::name::Name;
use zzz_core::state::State;
use zzz_core::words::{counted, joined};

use crate::connect;
use crate::table::{self, Column};
use crate::terminal::{Out, remark, state_style};

const COLUMNS: [Column; 7] = [
    Column::text("NODE"),
    Column::text("STATE"),
    Column::number("JOBS"),
    Column::elastic("TAGS"),
    Column::elastic("SINGLETONS"),
    Column::elastic("HOST").minor(),
    Column::text("NOTE").minor(),
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes
    #[command(alias = "list")]
    Ls {
        /// One JSON object for each node
        #[arg(long)]
        json: bool,
    },
    /// Give a node no more jobs, and have it hand over its singletons; what runs there runs on
    Drain {
        name: Name,
        /// Return once it runs nothing
        #[arg(long)]
        wait: bool,
        /// Give it work again
        #[arg(long, conflicts_with = "wait")]
        undo: bool,
    },
    /// Forget a node that is down, with its services and its own slots
    Rm { name: Name },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let client = connect::client()?;
        match self {
            Self::Ls { json } => {
                let (nodes, mut out) = (client.nodes()?, Out::new());
                match json {
                    true => out.json_lines(&nodes)?,
                    false => table::print(&mut out, &COLUMNS, nodes.iter().map(row))?,
                }
                out.flush()?;
            }
            Self::Drain { name, wait, undo } => match client.drain(&name, Drain { undo, wait })? {
                Node { state: NodeState::Draining, jobs: jobs @ 1.., .. } => {
                    remark(format_args!("node {name} is draining, with {} still running", counted(jobs, "job")));
                }
                Node { state, .. } => remark(format_args!("node {name} is {state}")),
            },
            Self::Rm { name } => client.remove_node(&name).map(|()| remark(format_args!("removed node {name}")))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(node: &Node) -> [String; 7] {
    let like = match node.state {
        NodeState::Up => State::Succeeded,
        NodeState::Draining | NodeState::Drained => State::Paused,
        NodeState::Down => State::Failed,
    };
    let version = format!("version {}", node.version);
    let notes = [
        (node.this, "this one"),
        (node.client, "a client"),
        (node.draining && node.state == NodeState::Down, "drained"),
        (node.version != env!("CARGO_PKG_VERSION"), &version),
    ];
    [
        node.name.to_string(),
        state_style(like).apply_to(node.state).to_string(),
        node.jobs.to_string(),
        joined(&node.tags, ","),
        joined(&node.singletons, ","),
        node.host.escape_debug().to_string(),
        joined(notes.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note), ", "),
    ]
}
