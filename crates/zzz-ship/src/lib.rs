//! Objects between machines: what a job is made of when it travels, the protocol and the bundles that carry it, and
//! the signed names of published definitions.
//!
//! It runs in clients. The daemon sees only a job that is held, or a directory that lands. All that has come from
//! elsewhere is checked before it is believed. This crate is internal to zzz.

pub mod blob;
pub mod bundle;
pub mod code;
pub mod consign;
pub mod depot;
pub mod folder;
mod frame;
pub mod key;
mod landing;
pub mod link;
pub mod model;
pub mod names;
pub mod object;
pub mod parcel;
pub mod protocol;
pub mod receive;
pub mod send;
pub mod walk;

use zzz_core::bytes::Bytes;

/// What another machine has said, as it is safe to show.
pub fn tamed(text: &str) -> String {
    format!("{:.1000}", Bytes::from(text).to_string())
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
