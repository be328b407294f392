//! The fold's serialised form: a format number, and the nodes without their indexes.
//!
//! What is read is checked, so that a damaged state is an error now and not a panic or a stuck tree later.

use std::borrow::Cow;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Fold;
use super::node::{Mode, Node, Stage, Wish};
use super::nodes::Nodes;
use crate::exit::End;
use crate::gave_up::GaveUp;
use crate::identity::Id;

const FORMAT: u32 = 1;
/// A counter past this is damage, and would soon overflow.
const MAX_COUNT: u64 = u64::MAX / 2;

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    /// First, so that a newer format is refused by its number, and not for a field that it has.
    #[serde(deserialize_with = "known_format")]
    format: u32,
    next_id: u64,
    end: Option<Result<End, GaveUp>>,
    /// By id, and so each after its parent.
    nodes: Vec<(Id, Cow<'a, Node>)>,
}

fn known_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT => Ok(FORMAT),
        other => Err(D::Error::custom(format_args!("the tree is in format {other}, and this version reads {FORMAT}"))),
    }
}

impl Serialize for Fold {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut nodes: Vec<_> = self.nodes.iter().map(|(id, node)| (id, Cow::Borrowed(node))).collect();
        nodes.sort_unstable_by_key(|&(id, _)| id);
        Saved { format: FORMAT, next_id: self.next_id, end: self.end.clone(), nodes }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fold {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Saved { next_id, end, nodes: saved, .. } = Saved::deserialize(deserializer)?;
        let mut nodes = Nodes::default();
        for (id, node) in saved {
            if id.0 >= next_id || !fits(&nodes, id, &node) {
                return Err(D::Error::custom(format_args!("the tree is damaged at {:?}", node.path)));
            }
            nodes.insert(id, node.into_owned());
        }
        match nodes.get(Id::ROOT) {
            Some(root) if next_id < MAX_COUNT && !(end.is_some() && root.stage.is_live()) => {
                // For a sound state this decides nothing. It gets one moving that damage has left with no event to come.
                let mut to_settle: Vec<_> = nodes.iter().filter_map(|(id, node)| node.mode().map(|_| id)).collect();
                to_settle.sort_unstable();
                Ok(Self { to_settle, ..Self::resume(nodes, next_id, end) })
            }
            _ => Err(D::Error::custom("the tree is damaged at its root")),
        }
    }
}

/// Whether the fold could have left this node among those before it.
fn fits(nodes: &Nodes, id: Id, node: &Node) -> bool {
    let is_live = node.stage.is_live();
    let fits_itself = node.generation.max(node.restarts) < MAX_COUNT
        && (is_live || !node.is_doomed && node.blame.is_none() && matches!(node.wish, Wish::Supervise | Wish::Hold))
        && match node.mode() {
            None => true,
            Some(Mode::Down) => !is_live,
            Some(Mode::Ending(_)) => is_live,
            Some(_) => node.stage.is_unasked(),
        };
    let fits_parent = match node.parent.map(|parent| nodes.get(parent).and_then(Node::mode)) {
        None => id == Id::ROOT && node.family.is_some() && (is_live || node.stage == Stage::Stopped),
        Some(None) => false,
        Some(Some(Mode::Down)) => !is_live && !node.stage.is_due_to_start(),
        Some(Some(Mode::Ending(_))) => is_live == node.is_doomed && !node.stage.is_due_to_start(),
        Some(Some(Mode::CoolingDown { .. })) => is_live == node.is_doomed,
        Some(Some(Mode::Booting | Mode::Watching)) => true,
    };
    let above = node.path.rsplit_once('/').map(|(above, _)| above);
    let fits_path = above == node.parent.and_then(|parent| Some(&*nodes.get(parent)?.path));
    fits_itself && fits_parent && fits_path && nodes.get(id).is_none() && nodes.find(&node.path).is_none()
}
