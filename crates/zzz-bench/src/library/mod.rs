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
    let ours = |threads, work, count, nth| figure(command(&this, &[OURS, threads, work, count]), nth);
    let otp = |threads, work, count, nth| {
        figure(erlang("erl", &["+S", threads, "-noshell", "-run", "otp_peer", "main", work, count]), nth)
    };

    // With one caller and a thread to spare, tokio wakes that thread for each new task, and that is what gets measured.
    for (threads, on, starts_target) in [("1", "One thread", Target::AtLeast(2.0)), ("2", "Two threads", Target::None)]
    {
        let [few, otp_few, panics, many, otp_many] = medians(
            ROUNDS,
            [
                &mut || ours(threads, "restarts", "100", 0),
                &mut || otp(threads, "restarts", "100", 0),
                &mut || ours(threads, "panics", "100", 0),
                &mut || ours(threads, "restarts", "10000", 0),
                &mut || otp(threads, "restarts", "10000", 0),
            ],
        )?;
        let starts = |nth| {
            medians(
                ROUNDS,
                [&mut || ours(threads, "starts", "100000", nth), &mut || otp(threads, "starts", "100000", nth)],
            )
        };
        let ([rate, otp_rate], [bytes, otp_bytes]) = (starts(0)?, starts(1)?);
        for (measure, unit, figure, beside, target) in [
            ("crash to restart, 100 in a row", " µs", few, ("OTP", otp_few), Target::AtMost(1.0)),
            ("the same, when the crash is a panic", " µs", panics, ("OTP", otp_few), Target::None),
            ("crash to restart, 10,000 in a row", " µs", many, ("100 in a row", few), Target::AtMost(1.5)),
            ("(the same for OTP)", " µs", otp_many, ("100 in a row", otp_few), Target::None),
            ("dynamic starts a second, to 100,000", "", rate, ("OTP", otp_rate), starts_target),
            ("memory for each child", " B", bytes, ("OTP", otp_bytes), Target::AtMost(0.5)),
        ] {
            report.ratio(&format!("{on}: {measure}"), unit, figure, beside, target);
        }
    }
    Ok(())
}

fn figure(mut command: Command, nth: usize) -> Result<f64> {
    let printed = output(&mut command)?;
    let figure = printed.lines().nth(nth).and_then(|line| line.parse().ok());
    figure.with_context(|| format!("{:?} printed {printed:?}", command.get_program()))
}
