//! `zzz-supervisor` beside OTP's `supervisor`. Each measure runs in a fresh process, which prints its figures.

pub mod ours;

use std::process::Command;

use anyhow::{Context, Result};

use crate::peers::{Bench, command, output, run};
use crate::report::{Report, Target, medians};

/// The first argument of this program when it is to be [`ours::main`].
pub const OURS: &str = "--supervise";
const ROUNDS: usize = 7;

pub fn supervision(bench: &Bench, report: &mut Report) -> Result<()> {
    let folder = bench.folder()?;
    std::fs::write(folder.path().join("otp_peer.erl"), include_str!("otp_peer.erl"))?;
    let erlang = |program, arguments: &[&str]| {
        let mut command = command(program, arguments);
        command.current_dir(folder.path()).env("HOME", folder.path());
        command
    };
    run(&mut erlang("erlc", &["otp_peer.erl"]))?;
    let this = std::env::current_exe()?;
    let ours = |work, count, nth| figure(command(&this, &[OURS, work, count]), nth);
    let otp = |work, count, nth| figure(erlang("erl", &["-noshell", "-run", "otp_peer", "main", work, count]), nth);

    let [few, otp_few, panics, many, otp_many] = medians(
        ROUNDS,
        [
            &mut || ours("restarts", "100", 0),
            &mut || otp("restarts", "100", 0),
            &mut || ours("panics", "100", 0),
            &mut || ours("restarts", "10000", 0),
            &mut || otp("restarts", "10000", 0),
        ],
    )?;
    report.ratio("Crash to restart, 100 in a row", " µs", few, ("OTP", otp_few), Target::AtMost(1.0));
    report.ratio("The same, when the crash is a panic", " µs", panics, ("OTP", otp_few), Target::None);
    report.ratio("Crash to restart, 10,000 in a row", " µs", many, ("100 in a row", few), Target::AtMost(1.5));
    report.ratio("(the same for OTP)", " µs", otp_many, ("100 in a row", otp_few), Target::None);

    let starts = |nth| medians(ROUNDS, [&mut || ours("starts", "100000", nth), &mut || otp("starts", "100000", nth)]);
    let ([rate, otp_rate], [bytes, otp_bytes]) = (starts(0)?, starts(1)?);
    report.ratio("Dynamic starts a second, to 100,000", "", rate, ("OTP", otp_rate), Target::AtLeast(2.0));
    report.ratio("Memory for each child", " B", bytes, ("OTP", otp_bytes), Target::AtMost(0.5));
    Ok(())
}

fn figure(mut command: Command, nth: usize) -> Result<f64> {
    let printed = output(&mut command)?;
    let figure = printed.lines().nth(nth).and_then(|line| line.parse().ok());
    figure.with_context(|| format!("{:?} printed {printed:?}", command.get_program()))
}
