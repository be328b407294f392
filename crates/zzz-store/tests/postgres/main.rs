//! The PostgreSQL ledger: the conformance suite, and what only a shared database can do to it.

#[path = "../conformance/mod.rs"]
mod conformance;
mod server;

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use conformance::{Fixture, HERE, add, commit, everything, tell};
use server::{PASSWORD, Server};
use zzz_core::id::JobId;
use zzz_core::life::{Epoch, Event};
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_store::ledger::{Error, Ledger, Receipt, Result};
use zzz_store::postgres::{Address, Postgres};

const PATIENCE: Duration = Duration::from_secs(600);

impl Server {
    fn address(&self, host: &str, query: &str) -> Address {
        let url = format!("postgres://zzz@{host}:{}/zzz?{query}", self.port);
        Address::new(&url, |name| (name == "PGPASSWORD").then(|| PASSWORD.into())).expect("an address")
    }

    fn open_with(&self, query: &str) -> Result<Postgres> {
        Postgres::open(&self.address("127.0.0.1", query), PATIENCE)
    }
}

impl Fixture for Server {
    fn open(&self) -> Box<dyn Ledger> {
        Box::new(self.open_with("").expect("a sound ledger"))
    }
}

conformance::suite!(Server);

fn add_one(ledger: &mut dyn Ledger) -> Result<JobId> {
    commit(ledger, |ledger| add(ledger, ""))
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it fails").to_string();
    assert!(message.contains(cause), "{message}");
}

fn until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn writers_that_start_together_make_one_ledger_and_claim_each_job_once() {
    const WRITERS: u64 = 8;
    const ROUNDS: u64 = 25;
    let (server, start) = (Server::default(), Barrier::new(WRITERS as usize));
    let work = || {
        start.wait();
        let (mut ledger, mut claimed) = (server.open(), Vec::new());
        for _ in 0..ROUNDS {
            commit(&mut *ledger, |ledger| add(ledger, ":queue timed"))?;
            claimed.extend(commit(&mut *ledger, |ledger| {
                let ids: Vec<_> = ledger
                    .claim(&Queue::timed_name(), HERE, 3, &mut |_, _| Ok(true))?
                    .iter()
                    .map(|job| job.id)
                    .collect();
                ids.iter().try_for_each(|&id| tell(ledger, id, Event::Claimed(Epoch::default()), 0)).map(|()| ids)
            })?);
        }
        Ok::<_, Error>(claimed)
    };
    let mut claimed: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|_| scope.spawn(work)).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap().unwrap()).collect()
    });
    claimed.sort();
    assert_eq!(claimed, (1..=WRITERS * ROUNDS).map(JobId).collect::<Vec<_>>());
    let tally = server.open().read().unwrap().queues().unwrap().remove(2).tally;
    assert_eq!([tally.of(&[Stage::Running]), tally.of(&Stage::ALL)], [WRITERS * ROUNDS; 2]);
}

#[test]
fn a_writer_that_stalls_loses_its_turn_and_changes_nothing() -> Result<()> {
    let server = Server::default();
    let mut other = server.open();
    let mut slow = Postgres::open(&server.address("127.0.0.1", ""), Duration::from_millis(300))?;
    let mut stalled = slow.write()?;
    let added = add(&mut *stalled, ":key late");
    assert_eq!(add_one(&mut *other)?, JobId(1));
    assert!(matches!(added.and_then(|_| stalled.commit()), Err(Error::Unavailable(_))));
    assert_eq!(slow.read()?.listed_job(JobId(1))?.place.key, None);
    Ok(())
}

#[test]
fn a_crash_of_the_server_loses_no_commit_and_keeps_no_half_of_one() -> Result<()> {
    let mut server = Server::default();
    server.crash();
    server.start(&["synchronous_commit=off", "wal_writer_delay=10s"]);
    let (mut ledger, mut idle) = (server.open(), server.open());
    (0..5).try_for_each(|_| add_one(&mut *ledger).map(drop))?;
    let mut open = ledger.write()?;
    add(&mut *open, "").and_then(|id| open.listed_job(id))?;
    server.crash();
    assert_fails(server.open_with(""), "refused");
    server.start(&[]);
    assert!(matches!(add(&mut *open, "").and_then(|_| open.commit()), Err(Error::Unavailable(_))));
    assert_eq!(everything(&*idle.read()?)?, [1, 2, 3, 4, 5]);
    assert_eq!(add_one(&mut *ledger)?, JobId(6));
    Ok(())
}

#[test]
fn a_commit_that_survives_a_crash_is_not_acknowledged_before_the_standby_has_it() {
    let mut server = Server::default();
    let mut ledger = server.open();
    let is_waiting =
        |server: &Server| server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") == "1";
    server.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    server.crash();
    server.start(&[]);
    let adding = std::thread::spawn(move || add_one(&mut *ledger));
    until(|| is_waiting(&server));
    server.crash();
    server.start(&[]);
    until(|| adding.is_finished() || is_waiting(&server));
    assert!(!adding.is_finished());
    server.sql("ALTER SYSTEM RESET synchronous_standby_names");
    server.sql("SELECT pg_reload_conf()");
    assert_eq!(adding.join().unwrap(), Ok(JobId(1)));
}

#[test]
fn a_session_commits_durably_and_is_kept_alive_whatever_the_server_is_set_to() -> Result<()> {
    let server = Server::default();
    let mut older = server.open();
    server.sql(
        "ALTER TABLE zzz.stamps ADD settings TEXT
         DEFAULT current_setting('synchronous_commit') || ' ' || current_setting('tcp_keepalives_idle')",
    );
    let settings_of = |ledger: &mut dyn Ledger| {
        server.sql("DELETE FROM zzz.stamps");
        add_one(ledger).map(|_| server.sql("SELECT settings FROM zzz.stamps"))
    };
    for (set, used) in [("off", "on"), ("local", "on"), ("remote_write", "on"), ("remote_apply", "remote_apply")] {
        server.sql(&format!("ALTER SYSTEM SET synchronous_commit = {set}"));
        server.sql("SELECT pg_reload_conf()");
        until(|| server.sql("SHOW synchronous_commit") == set);
        assert_eq!(settings_of(&mut *older)?, "on 5");
        assert_eq!(settings_of(&mut *server.open())?, format!("{used} 5"));
    }
    Ok(())
}

#[test]
fn a_host_that_is_read_only_or_does_not_answer_is_passed_over() -> Result<()> {
    let server = Server::default();
    assert_fails(server.open_with("options=-c%20default_transaction_read_only%3Don"), "does not allow writes");
    let mut ledger = Postgres::open(&server.address(&format!("127.0.0.2:{},127.0.0.1", server.port), ""), PATIENCE)?;

    // With its backlog full, a listener lets further SYNs go unanswered.
    let deaf = TcpListener::bind(("127.0.0.2", server.port))?;
    rustix::net::listen(&deaf, 0).unwrap();
    let connect = || TcpStream::connect_timeout(&deaf.local_addr().ok()?, Duration::from_millis(100)).ok();
    let _backlog: Vec<_> = std::iter::from_fn(connect).collect();
    server.sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'zzz'");
    ledger.renew(HERE, 1, Duration::from_secs(12)).map(drop)
}

#[test]
fn a_database_that_cannot_hold_every_character_is_refused() {
    let server = Server::default();
    server.sql("CREATE DATABASE old OWNER zzz ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    assert_fails(server.open_with("dbname=old"), "encoding is LATIN1; make one with `createdb --encoding UTF8");
}

#[test]
fn a_statement_that_fails_later_fails_the_commit() -> Result<()> {
    let server = Server::default();
    let mut ledger = server.open();
    for is_heard_before in [false, true] {
        let mut open = ledger.write()?;
        (0..2).try_for_each(|_| open.give_receipt("twice", Time(1), &Receipt::default()))?;
        if is_heard_before {
            assert_fails(open.job(JobId(1)), "conflicting key");
        }
        assert_fails(open.commit(), "conflicting key");
        assert_eq!(ledger.read()?.receipt("twice")?, None);
    }
    Ok(())
}

#[test]
fn it_keeps_to_its_schema_and_leaves_what_it_cannot_read() -> Result<()> {
    let server = Server::default();
    add_one(&mut *server.open())?;
    assert_eq!(add_one(&mut server.open_with("schema=Odd%22%3B%20name")?)?, JobId(1));
    assert_eq!(server.sql(r#"SELECT count(*) FROM "Odd""; name".jobs"#), "1");

    server.sql("REVOKE CREATE ON DATABASE zzz FROM zzz; CREATE SCHEMA given AUTHORIZATION zzz; CREATE TABLE jobs ()");
    add_one(&mut server.open_with("schema=given")?)?;
    assert_fails(server.open_with("schema=new"), "permission denied");
    assert_fails(server.open_with("schema=public"), "the schema public holds something else");

    server.sql("UPDATE zzz.jobs SET record = set_bit(record, 9, 1 - get_bit(record, 9))");
    assert_fails(server.open().read()?.job(JobId(1)), "job 1 does not match its checksum");
    server.sql("DELETE FROM zzz.head");
    assert_fails(server.open_with(""), "its head is missing");
    server.sql("UPDATE zzz.format SET version = 2");
    assert_eq!(server.open_with("").err(), Some(Error::Newer { found: 2, known: 1 }));
    Ok(())
}

#[test]
fn a_password_comes_from_the_url_or_a_private_file() {
    let server = Server::default();
    let (home, port) = (server.folder.path(), server.port);
    let address = |user: &str| {
        let url = format!("postgres://{user}@127.0.0.1:{port}/zzz");
        Address::new(&url, |name| (name == "HOME").then(|| home.display().to_string()))
    };
    let open = |user| Postgres::open(&address(user).unwrap(), PATIENCE);
    assert_fails(open("zzz"), "password missing");
    assert_fails(open("zzz:wrong"), "password authentication failed");
    open("zzz:open%3Asesame").unwrap();

    fs::write(home.join(".pgpass"), format!("127.0.0.1:{port}:*:zzz:open\\:sesame\n")).unwrap();
    fs::set_permissions(home.join(".pgpass"), Permissions::from_mode(0o644)).unwrap();
    assert!(address("zzz").unwrap_err().to_string().contains("chmod 600"));
    fs::set_permissions(home.join(".pgpass"), Permissions::from_mode(0o600)).unwrap();
    open("zzz").unwrap();
}

#[test]
fn tls_needs_a_known_authority_and_the_right_name() -> Result<()> {
    let mut server = Server::default();
    server.shell(
        r#"new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$name" \
             -keyout "data/$name.key" -out "data/$name.crt" "$@"; }
           new ours; new theirs
           new server -CA data/ours.crt -CAkey data/ours.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"#,
    );
    let data = server.folder.path().join("data");
    let trusting = |name| format!("sslmode=verify-full&sslrootcert={}/{name}.crt", data.display());
    assert_fails(server.open_with(&trusting("ours")), "server does not support TLS");
    server.crash();
    server.start(&["ssl=on"]);

    let mut ledger = server.open_with(&trusting("ours"))?;
    add_one(&mut ledger)?;
    assert_eq!(server.sql("SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'zzz'"), "t");
    assert_fails(server.open_with(&trusting("theirs")), "UnknownIssuer");
    assert_fails(server.open_with("sslmode=require"), "UnknownIssuer");
    assert_fails(server.open_with(&trusting("absent")), "absent.crt");
    assert_fails(Postgres::open(&server.address("localhost", &trusting("ours")), PATIENCE), "not valid for name");
    Ok(())
}
