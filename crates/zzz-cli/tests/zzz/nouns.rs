//! What queues, services and schedules have in common on the command line.

use crate::sandbox::{Output, Sandbox, assert_has, until};
use crate::terminal::on_terminal;

#[test]
fn every_noun_has_ls_and_a_queue_cannot_be_named_so() {
    let s = Sandbox::new();
    for noun in ["", "queue", "service", "schedule", "model", "name", "hooks"] {
        assert_eq!(s.json(&format!("{noun} ls")), s.json(&format!("{noun} list")), "{noun}");
    }
    s.zzz("queue gpu --slots 2").ok();
    assert_eq!((s.json("queue ls").len(), s.json("queue").len()), (4, 4));
    s.zzz("queue rm gpu").ok();
    assert_eq!(s.json("queue ls").len(), 3);
    s.zzz("queue --slots 1 rm").fails(1, "a queue cannot be named rm");
    s.zzz("add --queue ls -- true").fails(1, "a queue cannot be named ls");
    s.write("q.sexp", r#"(queue "ls" :slots 1)"#);
    s.zzz("check q.sexp").fails(1, "a queue cannot be named ls");
}

#[test]
fn a_service_is_shown_and_a_command_for_jobs_points_to_that() {
    let s = Sandbox::new();
    s.apply(
        r#"(service "web" (run "sleep" "600" :env (("K" "secret"))) :grace "7s" :log-to "web.log")
           (every "nightly" "@yearly" (sh "false"))"#,
    );
    let shown = s.zzz("service show web").ok();
    ["sleep 600", "grace          7s", "web.log", "user", "app.sexp"].into_iter().for_each(|it| assert_has(&shown, it));
    assert!(!s.zzz("service show web --json").ok().contains("secret"));
    s.zzz("show web").fails(1, "web is a service; use `zzz service show web`");
    s.zzz("service rm web").fails(1, "app.sexp");
    s.zzz("pause nightly").fails(1, "`zzz schedule pause nightly`");
    s.shell("$Z wait $($Z schedule run nightly)").fails(1, "");
    s.zzz("pause nightly").fails(1, "`zzz schedule pause nightly`");
    assert!(s.zzz("why nightly").ok().starts_with("its last run, job 1, failed "));

    let glance = s.shell("$Z rm 1 && $Z service stop web && $Z").ok();
    assert_has(&glance, "Failed: nothing");
    assert_has(&glance, "services stopped by hand: web");
}

#[test]
fn a_failing_service_is_pointed_to_its_log_which_has_its_last_run() {
    let s = Sandbox::new();
    s.write("app.sexp", r#"(service "bad" (sh "echo x >>runs; wc -l <runs; false") :restart temporary)"#);
    s.zzz("apply app.sexp").ok();
    until("its end", || s.service("bad")["state"] == "failed");
    s.zzz("service start bad");
    until("its second end", || s.service("bad")["last"]["attempt"] == 2);
    assert_has(Output::of(on_terminal(&s, 80, "$Z why bad")).ok(), "`zzz log bad` has its output");
    assert_eq!(s.zzz("log bad --attempt last").ok(), "2\n");
}

#[test]
fn help_for_a_drop_in_is_its_own() {
    let s = Sandbox::new();
    for name in ["crontab", "at", "atq", "atrm", "batch", "sendmail", "mailq"] {
        assert_eq!(s.zzz(&format!("help {name}")).ok(), s.zzz(&format!("{name} --help")).ok());
    }
}

#[test]
fn completions_offer_only_the_commands_that_the_help_lists() {
    let s = Sandbox::new();
    s.write("complete", r#". ./script; COMP_WORDS=(zzz wa) COMP_CWORD=1; _zzz zzz wa zzz; echo "${COMPREPLY[*]}""#);
    assert_eq!(s.shell("$Z completions bash >script && bash ./complete").ok(), "wait\n");
}
