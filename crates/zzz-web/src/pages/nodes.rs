//! The nodes of a cluster.

use maud::{Markup, html};
use zzz_api::reply::Node;
use zzz_api::{Error, FaultKind};
use zzz_core::words::joined;

use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, empty, seconds};

/// None in a home with a ledger of its own.
pub fn all(visit: &Visit<'_>) -> Result<Vec<Node>> {
    match visit.client.nodes() {
        Err(Error::Fault(fault)) if fault.kind == FaultKind::Refused => Ok(Vec::new()),
        nodes => nodes,
    }
}

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let (nodes, controls) = (all(visit)?, Controls::new(visit, "node"));
    let table = html! {
        table {
            thead { tr {
                (controls.pick_all())
                th { "Node" } th { "State" } th.number { "Jobs" } th.minor { "Singletons" } th.number.minor { "Lease" }
                th.minor { "Version" } th.minor {}
            } }
            tbody { @for node in &nodes { (row(node, controls)) } }
        }
    };
    let body = html! {
        h1 { "Nodes" }
        @if nodes.is_empty() {
            div.card { (empty("This machine stands alone", "To share its queues with others, give each the same `(ledger \"postgres://…\")` in `config.sexp`.")) }
        } @else {
            (controls.form(&[Action::Drain, Action::Resume], table, html! {}))
        }
    };
    Ok(Page::new("Nodes", body))
}

fn row(node: &Node, controls: Controls) -> Markup {
    html! {
        tr id={ "node-" (node.name) } {
            (controls.pick(&node.name))
            td.wide {
                strong { (node.name) }
                @if node.this { span.faint { " this one" } }
                @if node.client { span.faint { " client only" } }
                @for tag in &node.tags { " " span.tag { (tag) } }
                small.faint { (node.host) ":" (node.home) }
            }
            td { (badge(node.state)) }
            td.number { (node.jobs) }
            td.short.minor { (joined(&node.singletons, ", ")) }
            td.number.minor {
                @if let Some(left) = node.lease_left_seconds { (seconds(left)) " of " } (seconds(node.lease_seconds))
            }
            td.minor { (node.version) }
            td.number.minor { (controls.buttons(&node.name, [if node.draining { Action::Resume } else { Action::Drain }])) }
        }
    }
}
