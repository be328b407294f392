//! What Erlang/OTP's supervisor was recorded doing, on real processes through `zzz up`.
//!
//! A seeded sample runs by default. With `ZZZ_TEST_ALL` set, every recording does, the slow ones too.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::sandbox::{Sandbox, Up, seed, signal, until};

const RECORDINGS: &str = include_str!("../../../zzz-supervisor/tests/data/otp-traces.jsonl");
const SAMPLE: usize = 24;

/// Its arguments are how long it takes to start, how long to stop, and whether it ignores being asked to.
const WORKER: &str = r#"
    trap 'kill -9 $!' EXIT; trap 'exit 0' USR1; trap 'exit 3' USR2; trap 'exit 1' HUP
    trap '$3 || { sleep $2; echo stopped $ZZZ_SERVICE >>events; exit 0; }' TERM
    sleep $1; echo start $ZZZ_SERVICE >>events
    sleep 600 &
    $ZZZ ready
    while :; do wait $!; kill -0 $! || { sleep 600 & }; done 2>/dev/null"#;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn declare(node: &Value) -> String {
    let word = |field: &str| text(&node[field]).replace('_', "-");
    let own = match node["restart"].is_null() {
        true => ":essential #t".into(),
        false => format!(
            ":restart {} :significant {}",
            word("restart"),
            if node["significant"] == true { "#t" } else { "#f" }
        ),
    };
    if node["children"].is_array() {
        let children: String = list(&node["children"]).iter().map(declare).collect();
        let (intensity, period) = (&node["intensity"], &node["period_s"]);
        let rules = format!(
            ":strategy {} :intensity ({intensity} {period}) :auto-shutdown {}",
            word("strategy"),
            word("auto_shutdown")
        );
        return format!("(supervisor {} {own} {rules} {children})", node["id"]);
    }
    let grace = match text(&node["shutdown"]) {
        "graceful" => format!("{}ms", node["grace_ms"]),
        "brutal" => "0".into(),
        _ => "infinity".into(),
    };
    let [start, stop] = ["start_takes_ms", "stop_takes_ms"].map(|field| node[field].as_f64().unwrap_or(0.0) / 1000.0);
    let job = format!(r#"(run "sh" "worker" {start} {stop} "{}")"#, node["ignores_stop"] == true);
    format!("(service {} {job} {own} :ready notify :ok-exit 3 :stop-first main :grace {grace})", node["id"])
}

/// In the recordings' words. A killed worker cannot say so itself, so that comes from here.
fn traced(s: &Sandbox) -> Vec<String> {
    let event = |entry: &Value| {
        let kind = match (text(&entry["event"]), text(&entry["detail"])) {
            ("ready", _) => "start",
            (_, detail) if detail.starts_with("was told to stop and exited with status 0") => "stopped",
            (_, detail) if detail.starts_with("was told to stop and was killed by signal KILL") => "killed",
            _ => return None,
        };
        Some(format!("{kind} {}", text(&entry["service"])))
    };
    s.json("trace").iter().filter_map(event).collect()
}

fn replay(recording: &Value) {
    let (s, name) = (Sandbox::new(), text(&recording["name"]));
    s.write("worker", WORKER);
    s.write("tree.sexp", declare(&recording["tree"]));
    let (up, mut expected) = (Up::start(&s, "exec $Z up tree.sexp"), Vec::new());
    let steps = list(&recording["steps"]);
    for step in steps {
        match (text(&step["do"]), step["reason"].as_str()) {
            ("exit", reason) => {
                let (worker, how) =
                    (s.pids()[text(&step["child"])], [("normal", Signal::USR1), ("shutdown", Signal::USR2)]);
                signal(worker, how.into_iter().find(|(it, _)| Some(*it) == reason).map_or(Signal::HUP, |(_, how)| how));
                until("its exit", || !worker.is_alive());
            }
            // This is the recorded input, and not a wait for anything.
            ("wait", _) => std::thread::sleep(Duration::from_millis(step["ms"].as_u64().unwrap())),
            ("stop", _) => signal(up.process, Signal::TERM),
            _ => {}
        }
        expected.extend(list(&step["events"]).iter().map(|event| format!("{} {}", text(&event[0]), text(&event[1]))));
        until(&format!("{name} to settle after {step}"), || {
            if step["root"] != "running" {
                return true;
            }
            let tree: Vec<Value> =
                s.zzz("service status --json").stdout.lines().map(|line| line.parse().unwrap()).collect();
            let mut alive: Vec<_> =
                tree.iter().filter(|it| it["kind"] == "service" && it["state"] == "running").collect();
            alive.sort_by_key(|service| text(&service["name"]));
            tree.first().is_some_and(|root| root["state"] == "running")
                && tree.iter().all(|it| !["waiting", "starting", "stopping"].contains(&text(&it["state"])))
                && alive.iter().all(|service| service["pid"].is_number())
                && alive.iter().map(|service| &service["name"]).eq(list(&step["alive"]))
                && traced(&s).len() >= expected.len()
        });
    }
    let (output, end) = (up.end(), text(&steps[steps.len() - 1]["root"]));
    assert_eq!(output.code, i32::from(["gave_up", "invalid_spec"].contains(&end)), "{name}: {output:?}");
    assert_eq!(output.stderr.contains("root has ended"), ["gave_up", "auto_shutdown"].contains(&end), "{name}");
    assert!(s.processes().is_empty(), "{name}");
    assert_eq!(traced(&s), expected, "{name}");
    expected.retain(|event| !event.starts_with("killed"));
    assert_eq!(s.read("events").lines().collect::<Vec<_>>(), expected, "{name}");
}

#[test]
fn the_recordings_hold() {
    let applies = |line: &&str| !line.contains("failing_starts");
    let mut recordings: Vec<Value> = RECORDINGS.lines().filter(applies).map(|line| line.parse().unwrap()).collect();
    recordings.retain(|recording| recording["divergent"] == false);
    assert_eq!(recordings.len(), 269);
    if std::env::var_os("ZZZ_TEST_ALL").is_none() {
        recordings.retain(|recording| !text(&recording["name"]).starts_with("window_"));
        fastrand::Rng::with_seed(seed()).shuffle(&mut recordings);
        recordings.truncate(SAMPLE);
    }
    recordings.iter().for_each(replay);
}
