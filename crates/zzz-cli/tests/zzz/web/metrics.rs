//! Metrics and the example alerts, as Prometheus's own tool reads them.

use super::Web;
use crate::manual::example;
use crate::sandbox::{GATE, Sandbox, assert_has, kill, until};

const MANUAL: &str = include_str!("../../../../../docs/metrics.md");
const ALERTS: &str = include_str!("../../../../../packaging/alerts.yml");

fn value(metrics: &str, series: &str) -> f64 {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).expect(series)
}

#[test]
fn metrics_are_true_and_outlast_the_daemon_and_the_jobs() {
    let s = Sandbox::new();
    s.apply(
        r#"(service "web" (run "sleep" "600")) (every "nightly" "@yearly" (run "true")) (queue "a\"b\\c" :slots 3)"#,
    );
    s.shell("$Z run --name unlisted -- sleep 0.2; $Z run --retry 1 --backoff 1ms -- false; $Z wait $($Z schedule run nightly)").ok();
    kill(s.pids()["web"]);
    until("a restart", || s.service("web")["restarts"] == 1 && s.service("web")["ok"] == true);
    s.shell("$Z rm 1 2 && $Z daemon restart").ok();
    [GATE, "true", "true"].iter().for_each(|script| _ = s.add("", script));
    let web = Web::start(&s, "--read-only");
    let metrics = web.get("/metrics").ok();
    for (series, expected) in [
        (r#"zzz_queue_jobs{queue="default",state="waiting"}"#, 2.0),
        (r#"zzz_queue_slots{queue="a\"b\\c"}"#, 3.0),
        (r#"zzz_jobs_ended_total{queue="default",outcome="succeeded"}"#, 1.0),
        (r#"zzz_jobs_ended_total{queue="default",outcome="failed"}"#, 1.0),
        (r#"zzz_attempt_duration_seconds_bucket{queue="default",le="+Inf"}"#, 3.0),
        (r#"zzz_job_wait_seconds_count{queue="default"}"#, 2.0),
        (r#"zzz_queue_oldest_wait_seconds{queue="timed"}"#, 0.0),
        (r#"zzz_service_starts_total{service="web"}"#, 2.0),
        (r#"zzz_service_restarts_total{service="web"}"#, 1.0),
    ] {
        assert_eq!(value(&metrics, series), expected, "{series}");
    }
    assert!(value(&metrics, r#"zzz_attempt_duration_seconds_sum{queue="default"}"#) >= 0.2);
    assert!(value(&metrics, r#"zzz_queue_oldest_wait_seconds{queue="default"}"#) > 0.0);
    let success: jiff::Timestamp = s.schedule("nightly")["last_success"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        value(&metrics, r#"zzz_schedule_last_success_timestamp_seconds{schedule="nightly"}"#),
        success.as_second() as f64
    );
    assert!(!metrics.contains("unlisted"));

    s.write("metrics", &metrics);
    s.shell("promtool check metrics <metrics").ok();
    let families: Vec<_> = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    families.iter().for_each(|family| assert_has(MANUAL, &format!("`{family}`")));
    let used = ALERTS.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| word.starts_with("zzz_"));
    used.for_each(|name| assert!(families.contains(&name), "{name}"));
}

#[test]
fn promtool_accepts_the_manuals_settings_and_the_alerts_fire() {
    let s = Sandbox::new();
    s.write("alerts.yml", ALERTS);
    s.write("zzz-token", "any");
    s.write("prometheus.yml", example(MANUAL, "yaml", 0));
    assert_has(s.shell("promtool check config prometheus.yml").ok(), "9 rules found");
    let tests = r#"
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'zzz_jobs_ended_total{queue="bad",outcome="failed"}', values: 0+1x10}
      - {series: 'zzz_jobs_ended_total{queue="good",outcome="succeeded"}', values: 0+1x10}
      - {series: 'zzz_queue_oldest_wait_seconds{queue="stuck"}', values: 4000x10}
      - {series: 'zzz_queue_paused{queue="stuck"}', values: 0x10}
      - {series: 'zzz_queue_oldest_wait_seconds{queue="paused"}', values: 4000x10}
      - {series: 'zzz_queue_paused{queue="paused"}', values: 1x10}
    alert_rule_test:
      - {alertname: ZzzJobsFailing, eval_time: 9m, exp_alerts: [{exp_labels: {queue: bad, severity: warning},
          exp_annotations: {summary: Jobs in the queue bad have failed in the last hour}}]}
      - {alertname: ZzzQueueStuck, eval_time: 9m, exp_alerts: [{exp_labels: {queue: stuck, severity: warning},
          exp_annotations: {summary: A job in the queue stuck has lacked a slot for over an hour}}]}"#;
    s.write("tests.yml", tests);
    s.shell("promtool test rules tests.yml").ok();
}
