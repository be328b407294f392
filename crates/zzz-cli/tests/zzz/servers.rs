//! Real nginx, Redis and PostgreSQL in one tree, under load, while the daemon is killed and then upgraded.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::sandbox::{Sandbox, free_port, until};

/// Lets the clients stop even when the test fails.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn three_servers_never_notice_their_daemon_being_killed_or_upgraded() {
    let s = Sandbox::new();
    let [http, redis, postgres] = [(); 3].map(|()| free_port());
    let bin = s.shell("ls -d /usr/lib/postgresql/*/bin | tail -1").ok().trim_end().to_owned();
    // PostgreSQL will not run as root.
    let user = if rustix::process::geteuid().is_root() { r#":user "nobody""# } else { "" };
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path spool;")).concat();
    s.write(
        "nginx.conf",
        format!(
        "pid nginx.pid; events {{}} http {{ {temporary} log_format plain $request_uri; access_log /dev/stdout plain;
         server {{ listen 127.0.0.1:{http}; return 200 served; }} }}"
    ),
    );
    s.write("app.sexp", format!(
        r#"(supervisor "app" :strategy rest-for-one
             (service "initdb" (run "{bin}/initdb" "-D" "pg/data" "-U" "test" "--no-sync") :ready exit {user})
             (service "db" (run "{bin}/postgres" "-D" "pg/data" "-p" "{postgres}" "-k" "" "-h" "127.0.0.1" "-c" "log_statement=all")
               {user} :stop-signal INT :stop-first main :grace "1m"
               :ready (probe (run "{bin}/pg_isready" "-h" "127.0.0.1" "-p" "{postgres}" "-U" "test" "-d" "postgres")))
             (service "cache" (run "redis-server" "--bind" "127.0.0.1" "--port" "{redis}" "--save" "" "--supervised" "systemd")
               :ready notify :health (port {redis} :interval 100ms))
             (service "web" (run "nginx" "-p" "." "-e" "stderr" "-c" "nginx.conf") :pid-file "nginx.pid" :ready (port {http})
               :stop-signal QUIT :stop-first main))"#
    ));
    s.shell("chmod 755 .; mkdir -m 777 pg; mkdir bin; cp $Z bin/zzz; bin/zzz apply app.sexp --wait").ok();
    let before = s.pids();
    assert_eq!((before.len(), before["web"]), (3, s.process_in("nginx.pid")));

    let ask_nginx = |number| {
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", http)).unwrap(), String::new());
        write!(stream, "GET /{number} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).unwrap();
        assert!(answer.ends_with("served"), "{answer}");
    };
    let connection = TcpStream::connect(("127.0.0.1", redis)).unwrap();
    let ask_redis = |number: usize| {
        (&connection).write_all(b"INCR n\r\n").unwrap();
        assert_eq!(BufReader::new(&connection).lines().next().unwrap().unwrap(), format!(":{}", number + 1));
    };
    let ask_postgres = |number| {
        let answer = s.shell(&format!(
            "{bin}/psql -XAt -h 127.0.0.1 -p {postgres} -U test postgres -c 'select {number} as asked'"
        ));
        assert_eq!(answer.ok(), format!("{number}\n"));
    };
    let (is_over, counts) = (AtomicBool::new(false), [(); 3].map(|()| AtomicUsize::new(0)));
    let all_get_on = || {
        let so_far = counts.each_ref().map(|count| count.load(Relaxed));
        until("requests to be served", || {
            counts.iter().zip(so_far).all(|(count, so_far)| count.load(Relaxed) > so_far + 3)
        });
    };
    std::thread::scope(|scope| {
        let (_over, is_over) = (Over(&is_over), &is_over);
        let clients: [&(dyn Fn(usize) + Sync); 3] = [&ask_nginx, &ask_redis, &ask_postgres];
        for (ask, count) in clients.into_iter().zip(&counts) {
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    ask(count.fetch_add(1, Relaxed));
                    // A load, and not a flood: the other tests share this machine.
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
        }
        for step in ["kill", "bin/zzz daemon start", "cp $Z bin/new; mv bin/new bin/zzz; bin/zzz daemon restart"] {
            all_get_on();
            if step == "kill" { s.kill_daemon() } else { drop(s.shell(step).ok()) }
        }
        all_get_on();
    });
    assert_eq!(std::fs::read_link(format!("/proc/{}/exe", s.daemon().unwrap().pid)).unwrap(), s.path("bin/zzz"));
    s.zzz("service status").ok();
    assert_eq!(s.pids(), before);

    let everything = s.processes();
    assert!(everything.len() > 12);
    s.zzz("daemon stop --all").ok();
    until("no process to be left", || everything.iter().all(|process| !process.is_alive()));
    let log = |name| std::fs::read_to_string(s.home.join("services").join(name).join("output.log")).unwrap();
    let [requests, _, queries] = counts.map(AtomicUsize::into_inner);
    assert!(log("web").lines().filter_map(|line| line.strip_prefix('/')?.parse::<usize>().ok()).eq(0..requests));
    assert_eq!(log("db").matches(" as asked").count(), queries);
    assert!(log("db").contains("database system is shut down") && log("cache").contains("bye bye"));
}
