//! The library's tests, through its public interface alone.

#![allow(clippy::unwrap_used)]

mod mailbox;
mod media;
mod otp;
mod properties;
mod resuming;
mod rules;
mod script;
mod trees;
