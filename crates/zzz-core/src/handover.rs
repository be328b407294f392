//! Handing a job to another home, so that at most one of the two may ever run it.
//!
//! The sender holds the job under a waybill before anything leaves. The recipient settles each waybill once and for
//! good, as landed or as void. Only that word ends the hold.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::id::JobId;

/// Names one attempt to hand one job over. It is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Waybill(pub u128);

impl fmt::Display for Waybill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for Waybill {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 32);
        number.map(Self).ok_or_else(|| "a waybill is 32 hexadecimal digits".into())
    }
}

crate::serialised_as_text!(Waybill);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Handover {
    pub waybill: Waybill,
    pub to: Destination,
    /// Its id there, once it has landed.
    pub there: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Destination {
    Home { ledger: String, route: Route },
    Bundle { file: Bytes },
}

/// How a home was reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    Ssh(Bytes),
    Via(Bytes),
}

impl Destination {
    /// Whether a waybill that may have gone to the one can safely go to the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Home { ledger, .. }, Self::Home { ledger: other, .. }) => ledger == other,
            // A second bundle with the same waybill is no worse than a copy of the first.
            (Self::Bundle { .. }, Self::Bundle { .. }) => true,
            _ => false,
        }
    }

    /// What settles the hand-over of this job.
    pub fn remedy(&self, id: JobId) -> String {
        match self {
            Self::Home { route: Route::Ssh(host), .. } => format!("`zzz send {id} --to {host}`"),
            Self::Home { route: Route::Via(_), .. } => format!("`zzz send {id} --via …`"),
            Self::Bundle { file } => format!("`zzz bundle create {id} -o {file}`"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Home { route: Route::Ssh(host), .. } => host.fmt(f),
            Self::Home { route: Route::Via(command), .. } => {
                write!(f, "the home behind `{:.200}`", command.to_string())
            }
            Self::Bundle { file } => write!(f, "the bundle {file}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Settlement {
    /// With its id there.
    Landed(JobId),
    Bundled,
    /// It has not landed under this waybill, and never will.
    Void,
}
