//! The mails that zzz writes itself: `send-mail`, `mail-me` and a job's output.

use crate::mail::until_queue_has;
use crate::relay::Relay;
use crate::sandbox::{CONFIG, Sandbox, assert_has};

#[test]
fn send_mail_has_attachments_and_a_subject_cannot_add_a_header() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.write("then.txt", "then\n");
    s.submit(
        r#"(seq (sh "echo changed >then.txt; echo now >now.bin")
                (send-mail (to "Zoë <a@x.test>") :bcc "b@x.test" :subject "one\r\nBcc: c@x.test\n\ntwo" :body "grüße\n"
                           :attach "then.txt" :enclose "now.bin"))"#,
    );
    let [mail] = relay.exactly();
    assert_eq!((mail.subject(), mail.to.join(" ")), ("one Bcc: c@x.test two".into(), "a@x.test b@x.test".into()));
    assert!(mail.data.is_ascii() && mail.headers("Bcc").is_empty());
    assert_eq!(mail.decoded(&s), "grüße\nthen.txtthen\nnow.binnow\n");

    s.shell("$Z send-mail --to $'a@x.test\\nBcc: c@x.test'").fails(2, "an address is one line");
    s.shell("$Z add --name $'x\\nBcc: c@x.test' --on-failure mail-me false").fails(2, "cannot hold a line break");
    s.add("--on-failure mail-me", "false\nBcc: c@x.test");
    let [mail] = relay.exactly();
    assert!(mail.to == ["me@example.test"] && mail.headers("Bcc").is_empty(), "{mail:?}");
    s.zzz("send-mail --to a@x.test --enclose gone").fails(1, "cannot read");
}

#[test]
fn mail_me_gives_one_notice_spaced_reminders_and_one_of_recovery() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.set_clock("2030-01-01T00:00:30Z");
    // A schedule's jobs have a clean environment, and the handler must see the test's clock.
    s.apply(&format!(
        r#"(every "tick" "@yearly" (seq (run "true") (sh "seq 100; [ -e go ]" :name "check"))
             :on-failure (mail-me :env (("ZZZ_TRAPS" {:?}))))"#,
        s.path("traps")
    ));
    let run_at = |hour: u32, minute: u32| {
        s.set_clock(&format!("2030-01-01T{hour:02}:{minute:02}:30Z"));
        s.shell("$Z schedule run tick && $Z wait").ok();
    };
    run_at(0, 0);
    let [notice] = relay.exactly();
    assert!(notice.subject().starts_with("[zzz] job 1 (tick) failed on "), "{notice:?}");
    let text = notice.decoded(&s);
    for part in [
        "at step check, which exited with status 1",
        "    99\n    100\n",
        &format!("Directory:  {}", s.root.path().display()),
    ] {
        assert_has(&text, part);
    }
    let retry = text.split("To retry it:").nth(1).unwrap().lines().next().unwrap();
    s.shell(&format!("(unset ZZZ_HOME; PATH=${{Z%/*}}; {retry}) && $Z wait")).ok();

    let mut reminded = Vec::new();
    for (hour, minute) in (0..24).flat_map(|hour| [(hour, 1), (hour, 31)]) {
        run_at(hour, minute);
        reminded.extend((relay.mails().len() > reminded.len()).then_some(hour));
    }
    assert_eq!(reminded, [1, 5, 21]);
    assert_has(relay.exactly::<3>()[2].subject(), "(tick) is still failing on");
    s.open_gate();
    [40, 41].into_iter().for_each(|minute| run_at(23, minute));
    let [recovery] = relay.exactly();
    assert_has(recovery.subject(), "(tick) has recovered on");
    assert_has(recovery.decoded(&s), "50 failures since");

    s.apply(r#"(service "web" (sh "echo no port; exit 3") :restart temporary :ready notify :on-failure mail-me :autostart #f)"#);
    s.zzz("service start web");
    assert_has(relay.exactly::<1>()[0].decoded(&s), "    no port\n");
}

#[test]
fn each_set_of_people_is_told_once_and_all_hear_of_the_recovery() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.submit(r#"(sh "[ -e go ]" :on-failure (seq (mail-me) (mail-me :to "boss@x.test")))"#);
    s.shell("for _ in 1 2; do $Z wait; $Z retry 1; done").ok();
    assert_eq!(relay.exactly::<2>().map(|mail| mail.to.concat()), ["me@example.test", "boss@x.test"]);
    s.shell("touch go; $Z retry 1").ok();
    assert_eq!(relay.exactly::<1>()[0].to, ["boss@x.test", "me@example.test"]);
}

#[test]
fn output_that_cannot_be_mailed_yet_is_in_the_queue() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.zzz("daemon start").ok();
    let settings = s.read(CONFIG);
    s.configure("(mail :rely 1)");
    s.add("--mail-to ops@x.test", "echo hello");
    assert_has(until_queue_has(&s, "status 75"), " ops@x.test\n");
    s.write(CONFIG, settings);
    assert_has(s.zzz("doctor").ok(), "1 mail in `mailq`");
    s.zzz("sendmail -q").ok();
    assert_eq!(relay.exactly::<1>()[0].decoded(&s), "hello\n");
    assert!(!s.zzz("log 2").ok().contains("queued"));
}
