//! The measures of a cluster, on a PostgreSQL that syncs each commit.

mod server;
mod simulation;

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::peers::{Bench, Zzz, run};
use crate::report::Target::{self, AtLeast, AtMost};
use crate::report::{Report, medians, seconds};
use server::Server;
use simulation::Simulation;

const NODES: usize = 3;
const SLOTS: u64 = 32;
/// Enough for all the rounds of a measure.
const FEW: usize = 50_000;
const MILLION: usize = 1_000_000;
const ROUNDS: usize = 5;

const BARE_TABLE: &str = "CREATE TABLE bare (id BIGINT PRIMARY KEY, state INT NOT NULL, command TEXT NOT NULL);
    INSERT INTO bare SELECT id, 0, '/bin/true ' || id FROM generate_series(1, 100000) AS id;
    CREATE INDEX ON bare (id) WHERE state = 0; ANALYZE bare";
const BARE_LOOP: &str = r"
    UPDATE bare SET state = 1 WHERE id = (SELECT id FROM bare WHERE state = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING id, command \gset
    UPDATE bare SET state = 2 WHERE id = :id;";

struct Database<'a> {
    bench: &'a Bench,
    server: Server,
}

impl<'a> Database<'a> {
    fn start(bench: &'a Bench) -> Result<Self> {
        let mut server = Server::within(bench.folder()?);
        server.crash();
        server.start(&["fsync=on", "shared_buffers=128MB", "max_connections=400"]);
        Ok(Self { bench, server })
    }

    fn url(&self, schema: &str) -> String {
        let password = server::PASSWORD.replace(':', "%3A");
        format!("postgres://zzz:{password}@127.0.0.1:{}/zzz?schema={schema}", self.server.port)
    }

    fn node(&self, schema: &str, options: &str) -> Result<Zzz> {
        self.bench.zzz_with(&format!("(ledger {:?} {options})", self.url(schema)))
    }

    /// Gives a client of a new ledger in which so many jobs wait.
    fn desk(&self, schema: &str, jobs: usize, slots: u64) -> Result<Zzz> {
        let desk = self.node(schema, ":node desk :client #t")?;
        let list = desk.folder.path().join("list");
        desk.run(&["queue", "default", "--slots", &slots.to_string()])?;
        for first in (0..jobs).step_by(FEW) {
            let numbers = first..jobs.min(first + FEW);
            fs::write(&list, numbers.map(|number| format!("true {number}\n")).collect::<String>())?;
            run(desk.command(&["add", "--lines"]).arg(&list))?;
        }
        Ok(desk)
    }

    fn simulation(&self, schema: &str, jobs: usize, nodes: usize, slots: u64) -> Result<Simulation> {
        drop(self.desk(schema, jobs, slots)?);
        Simulation::new(&self.url(schema), nodes, slots)
    }

    fn bare_rate(&self) -> Result<f64> {
        let (password, jobs) = (server::PASSWORD, 6000 / NODES);
        let options = format!("-n -M prepared -c {NODES} -j {NODES} -t {jobs} -f loop.sql -h 127.0.0.1 -U zzz zzz");
        let said = self.server.shell(&format!("PGPASSWORD={password} pgbench {options}"));
        let rate = said.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next());
        Ok(rate.context("pgbench gives no rate")?.parse()?)
    }
}

pub fn claims(bench: &Bench, report: &mut Report) -> Result<()> {
    let database = Database::start(bench)?;
    database.server.sql(&format!("SET ROLE zzz; {BARE_TABLE}"));
    fs::write(database.server.folder.path().join("loop.sql"), BARE_LOOP)?;
    let mut usual = database.simulation("usual", FEW, NODES, SLOTS)?;
    let mut narrow = database.simulation("narrow", FEW, NODES, 1)?;
    let [bare, ours, singly] =
        medians(ROUNDS, [&mut || database.bare_rate(), &mut || usual.rate(6400), &mut || narrow.rate(600)])?;
    report.ratio("Claims and completions a second, 3 nodes of 32 slots", "", ours, ("pgbench", bare), AtLeast(1.0));
    report.ratio("(the same with one slot each)", "", singly, ("pgbench", bare), Target::None);
    drop((usual, narrow));

    let mut base = database.simulation("base", FEW, 2, SLOTS)?;
    let mut deep = database.simulation("deep", MILLION + FEW, 2, SLOTS)?;
    let mut wide = database.simulation("wide", FEW, 50, SLOTS)?;
    let cost = |simulation: &mut Simulation| Ok(1e6 / simulation.rate(6400)?);
    let [base, deep, wide] =
        medians(ROUNDS, [&mut || cost(&mut base), &mut || cost(&mut deep), &mut || cost(&mut wide)])?;
    report.ratio("Cost of a job behind 1,000,000 waiting", " µs", deep, ("behind 50,000", base), AtMost(1.5));
    report.ratio("Cost of a job with 50 nodes", " µs", wide, ("with 2", base), AtMost(1.5));
    real_jobs(&database, report)
}

fn real_jobs(database: &Database<'_>, report: &mut Report) -> Result<()> {
    const JOBS: usize = 5000;
    let mut schemas = (0..).map(|round| format!("real{round}"));
    let mut drain = || {
        let schema = schemas.next().unwrap_or_default();
        let desk = database.desk(&schema, JOBS, SLOTS)?;
        desk.run(&["pause", "--queue", "default"])?;
        let nodes = (0..NODES).map(|number| database.node(&schema, &format!(":node n{number}")));
        let _nodes = nodes.collect::<Result<Vec<_>>>()?;
        let took = seconds(|| desk.run(&["resume", "--queue", "default"]).and_then(|()| desk.run(&["wait"])))?;
        ensure!(desk.count("succeeded")? == JOBS as u64, "not every job succeeded");
        Ok(JOBS as f64 / took)
    };
    let [rate] = medians(3, [&mut drain])?;
    report.amount("Shell jobs a second, with 3 daemons and the database on this machine", rate, Target::None);
    Ok(())
}

pub fn takeover(bench: &Bench, report: &mut Report) -> Result<()> {
    const LEASE: Duration = Duration::from_secs(3);
    const JOB: &str = r#"(seq (sh "echo >>first") (sh "echo $$ >>second; [ -e struck ] || exec sleep 3600"))"#;
    let (database, mut worst) = (Database::start(bench)?, f64::MIN);
    for round in 0..10 {
        let node = |name| database.node(&format!("s{round}"), &format!(":node {name} :lease {}", LEASE.as_secs()));
        let (doomed, work) = (node("a")?, bench.folder()?);
        let lines = |file| fs::read_to_string(work.path().join(file)).unwrap_or_default();
        fs::write(work.path().join("job.sexp"), JOB)?;
        run(doomed.command(&["submit"]).arg(work.path().join("job.sexp")))?;
        let _heir = node("b")?;
        // Each death falls at another point between two renewals.
        sleep(LEASE + LEASE * round / 100);
        fs::write(work.path().join("struck"), "")?;
        let ours = doomed.processes()?.into_iter().filter_map(|it| it.file_name()?.to_str()?.parse().ok());
        let pids: Vec<_> = ours.chain([lines("second").trim().parse()?]).filter_map(Pid::from_raw).collect();
        pids.iter().try_for_each(|&pid| kill_process(pid, Signal::STOP))?;
        let died = Instant::now();
        pids.iter().for_each(|&pid| _ = kill_process(pid, Signal::KILL));
        while lines("second").lines().count() < 2 {
            ensure!(died.elapsed() < LEASE * 20, "no node has taken over");
            sleep(Duration::from_millis(1));
        }
        worst = worst.max(died.elapsed().as_secs_f64());
        ensure!(lines("first").lines().count() == 1, "a finished step was run again");
    }
    let allowed = LEASE.as_secs_f64() + 2.0;
    report.amount("Seconds from a node's death to its step running elsewhere, lease 3 s", worst, AtMost(allowed));
    Ok(())
}
