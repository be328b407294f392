//! Whether the dashboard's pages take longer for more jobs.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};

use crate::peers::{Bench, Zzz};
use crate::report::Target::AtMost;
use crate::report::{Report, medians, seconds};

const PAGES: [&str; 21] = [
    "/",
    "/?span=month",
    "/jobs",
    "/jobs?state=failed",
    "/jobs?state=cancelled",
    "/jobs?queue=default",
    "/jobs?before=100",
    "/jobs?name=ran",
    "/jobs?label=sweep&state=failed",
    "/jobs?schedule=nightly",
    "/jobs?q=nowhere",
    "/jobs/ID",
    "/schedules",
    "/schedule?name=nightly",
    "/services",
    "/service?name=sleeper",
    "/queues",
    "/mail",
    "/nodes",
    "/trace?job=ID",
    "/trace",
];
const DECLARATIONS: &str =
    r#"(every "nightly" "30 2 * * *" (run "true") :overlap allow) (service "sleeper" (run "sleep" "3600"))"#;
/// So many really run, in either home.
const RUN: usize = 400;
/// In the larger, so many run before those, which fills its trace.
const EARLIER: usize = 35_000;

struct Dashboard {
    server: Child,
    address: String,
    token: String,
    /// One that has run.
    job: String,
    _zzz: Zzz,
}

impl Dashboard {
    /// Of the jobs that do not run, half are cancelled and half wait.
    fn over(bench: &Bench, jobs: usize, earlier: usize) -> Result<Self> {
        let zzz = bench.zzz_with("(retention :jobs 2000000)")?;
        let file = zzz.folder.path().join("file.sexp");
        let with_file = |text: &str, line: &str| {
            fs::write(&file, text)?;
            zzz.run(&line.split(' ').chain([&*file.to_string_lossy()]).collect::<Vec<_>>())
        };
        with_file(DECLARATIONS, "apply")?;
        if earlier > 0 {
            zzz.run(&["queue", "timed", "--slots", "4"])?;
            with_file(&"true\n".repeat(earlier), "add --queue timed --lines").and_then(|()| zzz.run(&["wait"]))?;
        }
        let (job, rest) = ((earlier + 1).to_string(), jobs - earlier - RUN);
        with_file(&"echo hello\nfalse\ntrue\n".repeat(RUN / 4), "add --name ran --label sweep --lines")?;
        (0..RUN / 4).try_for_each(|_| zzz.run(&["schedule", "run", "nightly"]))?;
        zzz.run(&["wait"]).and_then(|()| zzz.run(&["pause", "--queue", "default"]))?;
        let half: String = (0..rest / 2).map(|number| format!("./train --seed {number}\n")).collect();
        with_file(&half, "add --name dropped --label sweep --lines")?;
        zzz.run(&["cancel", "--state", "waiting"])?;
        with_file(&half, "add --name train --label sweep --lines")?;
        ensure!(zzz.count("cancelled")? + zzz.count("waiting")? == rest as u64, "not every job is on record");

        let (mut server, mut url) = (zzz.command(&["web"]).stdout(Stdio::piped()).spawn()?, String::new());
        BufReader::new(server.stdout.take().context("no stdout")?).read_line(&mut url)?;
        let (address, token) = url.trim().trim_start_matches("http://").split_once("/?token=").context("no URL")?;
        Ok(Self { server, address: address.into(), token: token.into(), job, _zzz: zzz })
    }

    fn millis(&self, page: &str) -> Result<f64> {
        let (Self { address, token, .. }, page) = (self, page.replace("ID", &self.job));
        let request = format!("GET {page} HTTP/1.0\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\r\n");
        let took = seconds(|| {
            let (mut stream, mut answer) = (TcpStream::connect(address)?, Vec::new());
            stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut answer))?;
            ensure!(answer.starts_with(b"HTTP/1.0 200"), "{page} is not served");
            Ok(())
        });
        Ok(1000.0 * took?)
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

pub fn pages(bench: &Bench, report: &mut Report) -> Result<()> {
    let (few, many) = (Dashboard::over(bench, 1000, 0)?, Dashboard::over(bench, 1_000_000, EARLIER)?);
    for page in PAGES.into_iter().chain(["/metrics"]) {
        let [ours, beside] = medians(101, [&mut || many.millis(page), &mut || few.millis(page)])?;
        report.ratio(&format!("`{page}` with 1,000,000"), " ms", ours, ("with 1,000", beside), AtMost(2.0));
    }
    Ok(())
}
