//! `zzz stats`.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn column(s: &Sandbox, flags: &str, field: &str) -> Value {
    s.json(&format!("stats {flags}")).iter().map(|line| json!([line["heading"], line[field]])).collect()
}

#[test]
fn summaries_outlive_their_jobs_and_count_each_end_once() {
    let s = Sandbox::new();
    s.configure("(retention :jobs 1)");
    s.shell("$Z queue other --slots 1 && $Z pause --queue default").ok();
    s.add("--name slow --label a --label b", "python3 -c 'import time; held = b\"x\" * 50_000_000; time.sleep(0.3)'");
    s.add("--name flaky --label a --retry 2 --backoff 0 --rollback true", "false");
    s.shell("$Z add --name flaky -- true; $Z cancel 3; for n in 1 2; do $Z add --merge k --stdin $n -- cat; done").ok();
    s.kill_daemon();
    s.run("--queue other", "true").ok();
    s.shell("$Z resume --queue default && $Z wait").ok();
    s.kill_daemon();
    assert!(s.json("ls --all").len() <= 1);

    assert_eq!(column(&s, "", "jobs"), json!([["default", 4], ["other", 1]]));
    assert_eq!(column(&s, "--by name", "attempts"), json!([["flaky", 3], ["slow", 1]]));
    assert_eq!(column(&s, "--by name", "failure_rate"), json!([["flaky", 1.0], ["slow", 0.0]]));
    assert_eq!(column(&s, "--by label", "jobs"), json!([["a", 2], ["b", 1]]));
    assert_eq!(column(&s, "--label a --queue default", "failure_rate"), json!([["default", 0.5]]));
    let slow = s.json("stats --name slow").remove(0);
    let figure = |path: &str| slow.pointer(path).unwrap().as_f64().unwrap();
    assert!(
        figure("/duration_seconds/median") >= 0.3 && figure("/wait_seconds/max") > 0.0 && figure("/cpu_seconds") > 0.0,
        "{slow}"
    );
    assert!(figure("/peak_memory") > 50e6, "{slow}");
    s.zzz("stats --by name --label a").fails(2, "not by both");
    s.shell("$Z daemon stop && $Z doctor --salvage; $Z doctor").ok();
    assert_eq!(column(&s, "", "jobs"), json!([["default", 4], ["other", 1]]));
}

#[test]
fn days_are_kept_apart_until_they_are_old() {
    let s = Sandbox::new();
    for (day, runs) in [("2030-01-01", 1), ("2030-01-10", 2), ("2030-01-12", 1)] {
        s.set_clock(&format!("{day}T11:00:00Z"));
        (0..runs).for_each(|_| _ = s.run("", "true").ok());
    }
    assert_eq!(column(&s, "--by day", "jobs"), json!([["2030-01-01", 1], ["2030-01-10", 2], ["2030-01-12", 1]]));
    assert_eq!(column(&s, "--days 3", "jobs"), json!([["default", 3]]));
    assert_eq!(s.json("stats")[0]["daily_jobs"], json!([0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1]));
    s.configure(r#"(retention :summaries "5 days")"#);
    s.zzz("daemon restart").ok();
    assert_eq!(column(&s, "--by day", "jobs"), json!([["2030-01-10", 2], ["2030-01-12", 1]]));
}

#[test]
fn names_past_a_days_limit_are_summed_up_together() {
    let s = Sandbox::new();
    s.set_clock("2030-01-01T11:00:00Z");
    s.write("many.sexp", (0..1200).map(|n| format!("(run \"true\" :name \"n{n}\")")).collect::<String>());
    s.shell("$Z pause --queue default && $Z submit many.sexp && $Z cancel --state waiting").ok();
    let lines = s.json("stats --by name");
    assert_eq!((lines.len(), &lines[0]["heading"], &lines[0]["cancelled"]), (1001, &Value::Null, &json!(200)));
}
