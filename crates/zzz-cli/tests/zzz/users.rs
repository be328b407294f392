//! Root's daemon running things as other users.

use crate::sandbox::{Sandbox, assert_has, is_root, until};

/// With a folder that any user can write in, a zzz that any can run, and users of the test's own.
fn shared() -> Option<Sandbox> {
    if !crate::sandbox::has_private_mounts() {
        return None;
    }
    let s = Sandbox::new();
    s.write("passwd", "root:x:0:0::/root:/bin/sh\nann:x:4001:4001::/home/ann:/bin/sh\n");
    s.write("group", "root:x:0:\nann:x:4001:\nstaff:x:4002:bob,ann\nother:x:4003:\n");
    s.shell(
        "chmod 755 .; mkdir -m 777 open; cp $Z zzz; mount --bind passwd /etc/passwd; mount --bind group /etc/group",
    )
    .ok();
    Some(s)
}

#[test]
fn a_job_or_a_service_gets_its_users_identity_and_nothing_of_the_home() {
    let Some(s) = shared() else { return };
    let who = "echo $(id -u) $(id -G) $HOME $USER $LOGNAME >/dev/stdout; ! ls $ZZZ_HOME 2>/dev/null";
    let run = |user| s.shell(&format!("./zzz run --user {user} --sh '{who}'"));
    assert_eq!(run("ann").ok(), "4001 4001 4002 /home/ann ann ann\n");
    assert_eq!(run("ann:other").ok(), "4001 4003 4002 /home/ann ann ann\n");
    assert_eq!(run("7777").ok(), "7777 7777 / 7777 7777\n");
    run("bob").fails(125, "there is no user named \"bob\"");

    s.write("app.sexp", format!(
        r#"(service "s" (sh "{who}; $ZZZ ready; exec sleep 600") :user "ann" :ready notify
             :health (probe (sh "id -u >open/probe") :interval 10ms) :restart temporary :on-failure (sh "id -u >open/handler"))"#
    ));
    s.shell("./zzz apply app.sexp --wait").ok();
    assert_eq!(s.zzz("log s").ok(), "4001 4001 4002 /home/ann ann ann\n");
    until("its probe", || s.read("open/probe") == "4001\n");
    s.zzz("service signal s KILL").ok();
    until("its handler", || s.read("open/handler") == "4001\n");
}

#[test]
fn another_user_has_steps_checkpoints_and_attachments_and_no_other_jobs_files() {
    let Some(s) = shared() else { return };
    s.write(
        "tool.py",
        r#"import os, subprocess
subprocess.run("""$ZZZ step x --rollback 'echo undone $(id -u) $($ZZZ output)' -- $ZZZ output first; $ZZZ checkpoint append $ZZZ_ATTEMPT
    cd $ZZZ_FILES/..; cat job.sexp environment ../1/output.log; ls ..; touch new files/tool.py""", shell=True, stderr=subprocess.DEVNULL)
exit(1)"#,
    );
    s.write("job.sexp", r#"(seq (sh "id -u" :name "first") (run "python3" (file "tool.py") :user "ann" :retry 1 :backoff 0 :rollback (sh "$ZZZ checkpoint load")))"#);
    s.shell("./zzz run --user 7777 -- echo private; ./zzz submit job.sexp; ./zzz wait").ok();
    assert_eq!(
        (s.zzz("log 2 --stdout").ok(), s.path("home/jobs/0/2/new").exists()),
        ("0\n0\n0\n1\n2\nundone 4001 0\n".into(), false)
    );

    s.shell("./zzz run --user ann --sh '$ZZZ checkpoint append $ZZZ_ATTEMPT; $ZZZ checkpoint load'").ok();
    assert_eq!(s.shell("./zzz submit home/jobs/0/3 --follow").ok(), "4\n1\n1\n2\n");
}

#[test]
fn root_follows_no_link_that_the_user_could_have_made() {
    let Some(s) = shared() else { return };
    s.shell(
        "mkdir -m 700 closed; echo SECRET=1 >closed/env; ln -s ../closed/env open/link; ln -s ../closed open/folder",
    )
    .ok();
    let outcome = |options: &str| {
        s.write(
            "app.sexp",
            format!(r#"(service "s" (sh "echo $SECRET") :user "ann" :ready exit :restart temporary {options})"#),
        );
        s.zzz("apply app.sexp --wait").stderr
    };
    for tricked in [r#":env-file "open/link""#, r#":log-to "open/link""#, r#":log-to "open/folder/new""#] {
        assert_has(outcome(tricked), "follows no link");
    }
    assert_eq!((s.read("closed/env"), s.path("closed/new").exists()), ("SECRET=1\n".into(), false));
    assert_eq!(outcome(r#":env-file "closed/env" :log-to ("closed/log" "open/log")"#), "");
    assert_eq!(s.shell("cat closed/log; stat -c %u closed/log open/log").ok(), "1\n0\n4001\n");
    assert_eq!(
        outcome(&format!(r#":env (("SECRET" "{}")) :log-to (output "closed/log" :max-size 1K)"#, "x".repeat(2000))),
        ""
    );
    assert!(s.read("closed/log").len() <= 1024 && s.path("closed/log.1").exists());
}

#[test]
fn only_root_can_ask_for_another_user() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    let as_other = "chmod 777 .; cp $Z zzz; setpriv --reuid 7777 --regid 7777 --clear-groups ./zzz run";
    s.shell(&format!("{as_other} --user 0 -- true")).fails(125, "only root's daemon");
}
