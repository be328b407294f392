//! The recipient's side. Its shell answers each action that it cannot simply do with an event.

use anyhow::{Result, bail};
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::object::Hash;

use super::{MAX_WANTED, Offer, Reply, Request, Verdict};
use crate::object::{Object, Source};
use crate::walk::Walk;

#[derive(Debug)]
pub enum Event {
    Heard(Request),
    /// What the ledger says of the waybill after `Look`, `Land` or `Void`, with any remarks.
    Stands(Option<Settlement>, Vec<String>),
    /// `Land` has found that some object is not there after all.
    Forgot,
    /// `Keep` or `Land` has failed, for this reason.
    Balked(String),
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Say(Reply),
    Keep(Object),
    Look(Offer),
    Land(Offer),
    Void(Waybill),
    Follow(Waybill),
}

#[derive(Default)]
pub enum Recipient {
    #[default]
    Idle,
    /// It has a walk once the waybill is known to be unsettled.
    Taking(Offer, Option<Walk>),
    /// It is refused, as soon as it is the recipient's turn.
    Spoilt(Waybill, String),
    Looking(Offer),
    Landing(Offer),
    Voiding(Waybill, Option<String>),
}

impl Recipient {
    /// The parcel that is on its way.
    pub fn parcel(&self) -> Option<Hash> {
        if let Self::Taking(offer, _) = self { Some(offer.parcel) } else { None }
    }

    /// After an error, nothing has been settled that was not before.
    pub fn step(&mut self, event: Event, objects: &mut dyn Source) -> Result<Option<Action>> {
        use Event::{Balked, Forgot, Heard, Stands};
        use Recipient::{Idle, Landing, Looking, Spoilt, Taking, Voiding};
        let (next, action) = match (std::mem::take(self), event) {
            (Idle, Heard(Request::Offer(offer))) => (Taking(offer, None), None),
            (Idle, Heard(Request::Recall(waybill))) => void(waybill, None),
            (Idle, Heard(Request::Follow(waybill))) => (Idle, Some(Action::Follow(waybill))),

            (Taking(offer, walk), Heard(Request::Object(hash, bytes))) => match Object::checked(hash, bytes) {
                Ok(object) => (Taking(offer, walk), Some(Action::Keep(object))),
                Err(why) => (Spoilt(offer.waybill, why.to_string()), None),
            },
            (Taking(offer, _), Balked(why)) => (Spoilt(offer.waybill, why), None),
            (Taking(offer, None), Heard(Request::Over)) => (Looking(offer.clone()), Some(Action::Look(offer))),
            (Taking(offer, Some(walk)), Heard(Request::Over)) => go_on(offer, walk, objects),
            (spoilt @ Spoilt(..), Heard(Request::Object(..))) => (spoilt, None),
            (Spoilt(waybill, why), Heard(Request::Over)) => void(waybill, Some(why)),

            (Looking(offer), Stands(None, _)) | (Landing(offer), Forgot) => {
                let walk = Walk::from(offer.parcel);
                go_on(offer, walk, objects)
            }
            // It may have landed all the same, so the ledger has the last word.
            (Landing(offer), Balked(why)) => void(offer.waybill, Some(why)),
            (Looking(offer) | Landing(offer), Stands(Some(it), remarks)) => settled(offer.waybill, it, remarks, None),
            (Voiding(waybill, reason), Stands(Some(it), remarks)) => settled(waybill, it, remarks, reason),
            _ => bail!("the sender has spoken out of turn"),
        };
        *self = next;
        Ok(action)
    }
}

type Step = (Recipient, Option<Action>);

fn go_on(offer: Offer, mut walk: Walk, objects: &mut dyn Source) -> Step {
    match walk.go_on(objects, MAX_WANTED, drop) {
        Ok(wanted) if wanted.is_empty() => (Recipient::Landing(offer.clone()), Some(Action::Land(offer))),
        Ok(wanted) => (Recipient::Taking(offer, Some(walk)), Some(Action::Say(Reply::Want(wanted)))),
        Err(why) => void(offer.waybill, Some(format!("{why:#}"))),
    }
}

fn void(waybill: Waybill, reason: Option<String>) -> Step {
    (Recipient::Voiding(waybill, reason), Some(Action::Void(waybill)))
}

fn settled(waybill: Waybill, settlement: Settlement, remarks: Vec<String>, reason: Option<String>) -> Step {
    let verdict = match settlement {
        Settlement::Landed(id) => Verdict::Landed { id, remarks },
        Settlement::Bundled | Settlement::Void => Verdict::Void { reason },
    };
    (Recipient::Idle, Some(Action::Say(Reply::Settled(waybill, verdict))))
}
