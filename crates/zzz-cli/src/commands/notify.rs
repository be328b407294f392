//! `zzz ready` and `zzz alive`. They speak to the keeper, so they need no daemon and no access to the home.

use std::process::ExitCode;

use anyhow::{Context, Result};
use zzz_process::notify;

#[derive(clap::Args)]
pub struct Args {
    /// A line that `zzz show` or `zzz service status` then has, such as "epoch 3 of 10"
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    progress: Option<String>,
}

impl Args {
    /// Where nothing listens for it, it does nothing, so that the same script can be run by hand.
    pub fn run(self, word: &str) -> Result<ExitCode> {
        let status = self.progress.map(|text| format!("STATUS={:.200}\n", text.replace('\n', " "))).unwrap_or_default();
        let addresses = [notify::OWN_VARIABLE, notify::VARIABLE].map(std::env::var_os);
        if let Some(address) = addresses.into_iter().flatten().find(|address| !address.is_empty()) {
            notify::send(&address, &format!("{status}{word}\n")).context("cannot reach this process's keeper")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
