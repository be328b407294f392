//! The sender's side of one hand-over. The job is held before this begins.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use zzz_core::handover::Waybill;
use zzz_core::object::Hash;

use super::{Offer, Reply, Request, Verdict};
use crate::walk::Item;

/// A recipient that forgets an object this often will never have them all.
const MOST_TIMES_SENT: u8 = 16;
const MAX_UNASKED_BYTES: u32 = 4 << 10;

#[derive(Debug, PartialEq)]
pub enum Action {
    Say(Request),
    Write(Vec<Item>),
    /// The recipient has these, until it says otherwise.
    Assume(Vec<Hash>),
    Conclude(Verdict),
}

pub struct Sender {
    waybill: Waybill,
    /// All that may be asked for, and how often each has been.
    cargo: HashMap<Hash, (Item, u8)>,
}

impl Sender {
    /// Writes at once the first few things that the model lacks, which for a call or a small job is all. The rest waits
    /// until it is asked for, so a model that knows too little costs next to nothing.
    pub fn offer(offer: Offer, cargo: Vec<Item>, mut is_known: impl FnMut(Hash) -> bool) -> (Self, Vec<Action>) {
        let mut room = Some(MAX_UNASKED_BYTES);
        let fits = |item: &Item| {
            room = room.and_then(|room| room.checked_sub(item.bytes));
            room.is_some()
        };
        let unknown = cargo.iter().copied().filter(|item| !is_known(item.hash)).take_while(fits).collect();
        let sender =
            Self { waybill: offer.waybill, cargo: cargo.into_iter().map(|item| (item.hash, (item, 0))).collect() };
        (sender, [Action::Say(Request::Offer(offer))].into_iter().chain(turn(unknown)).collect())
    }

    pub fn recall(waybill: Waybill) -> (Self, Vec<Action>) {
        (Self { waybill, cargo: HashMap::new() }, vec![Action::Say(Request::Recall(waybill))])
    }

    /// After an error the job stays held.
    pub fn hear(&mut self, reply: Reply) -> Result<Vec<Action>> {
        Ok(match reply {
            Reply::Want(hashes) if !hashes.is_empty() => {
                turn(hashes.into_iter().map(|hash| self.ask_for(hash)).collect::<Result<_>>()?).into()
            }
            Reply::Settled(waybill, verdict @ Verdict::Landed { .. }) if waybill == self.waybill => {
                vec![Action::Conclude(verdict), Action::Assume(self.cargo.keys().copied().collect())]
            }
            Reply::Settled(waybill, verdict) if waybill == self.waybill => vec![Action::Conclude(verdict)],
            other => return Err(other.into_error()),
        })
    }

    fn ask_for(&mut self, hash: Hash) -> Result<Item> {
        let Some((item, times)) = self.cargo.get_mut(&hash) else {
            bail!("the recipient asks for the object {hash}, which is no part of the job");
        };
        *times += 1;
        ensure!(*times <= MOST_TIMES_SENT, "the recipient keeps forgetting the object {hash}");
        Ok(*item)
    }
}

fn turn(items: Vec<Item>) -> [Action; 3] {
    let hashes = items.iter().map(|item| item.hash).collect();
    [Action::Write(items), Action::Say(Request::Over), Action::Assume(hashes)]
}
