//! The mail queue, from `sendmail` to a real relay.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use rustix::process::Signal;

use crate::database;
use crate::relay::Relay;
use crate::sandbox::{Sandbox, assert_has, eventually, is_root, kill, seed, signal, until};

fn send(s: &Sandbox, arguments: &str, message: impl AsRef<[u8]>) -> crate::sandbox::Output {
    s.write("message", message);
    s.shell(&format!("ln -sf $Z linked/sendmail 2>/dev/null || {{ mkdir linked; ln -s $Z linked/sendmail; }}; linked/sendmail {arguments} <message"))
}

pub fn until_queue_has(s: &Sandbox, words: &str) -> String {
    eventually(words, || Some(s.zzz("mailq").ok()).filter(|queue| queue.contains(words) && !queue.contains('*')))
}

#[test]
fn every_callers_arguments_work() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    let user = format!("{}@box.test", s.shell("id -un").ok().trim());
    let (listed, headers) = ("r@x.test", "to@x.test cc@x.test bcc@x.test");
    for (arguments, from, to, is_whole) in [
        ("-FCronDaemon -i -B8BITMIME -oem r@x.test", &*user, listed, true),
        ("-FCronDaemon -i -odi -oem -oi -t -f s@x.test", "s@x.test", headers, true),
        ("-FAnacron -odi r@x.test", &user, listed, false),
        ("-i alice", &user, "me@example.test", true),
        ("-i -t -f s@x.test", "s@x.test", headers, true),
        ("-oi -f s@x.test -t", "s@x.test", headers, true),
        (
            "-oem -oi -B8BITMIME -f s@x.test -N never -R hdrs -- r@x.test q@x.test",
            "s@x.test",
            "r@x.test q@x.test",
            true,
        ),
        ("-f '<>' -i r@x.test", "<>", listed, true),
        ("-oitrue r@x.test", &user, listed, true),
        ("-oiTrue -O DeliveryMode=b r@x.test", &user, listed, true),
        ("-O IgnoreDots r@x.test", &user, listed, true),
        ("-OIgnoreDots=true r@x.test", &user, listed, true),
        ("-O IgnoreDots=false r@x.test", &user, listed, false),
        ("-ti", &user, headers, true),
        ("-t", &user, headers, false),
    ] {
        let message = "To: \"Doe, J\" <to@x.test>\nCC: cc@x.test\nBcc:\n bcc@x.test\nX-Odd:  kept \n\n..one\n.\ntwo\n";
        assert_eq!(send(&s, arguments, message).ok(), "");
        let [mail] = relay.exactly();
        assert_eq!((&*mail.from, &*mail.to.join(" ")), (from, to), "{arguments}");
        assert!(
            mail.data.starts_with("To: \"Doe, J\" <to@x.test>\r\nCC: cc@x.test\r\nX-Odd:  kept \r\nFrom: "),
            "{mail:?}"
        );
        assert!(
            mail.data.ends_with(if is_whole { "\r\n\r\n..one\r\n.\r\ntwo\r\n" } else { "\r\n\r\n..one\r\n" }),
            "{mail:?}"
        );
        assert_eq!(["From", "Date", "Message-ID"].map(|name| mail.headers(name).len()), [1; 3]);
    }

    let dialogue = "EHLO x\r\nRCPT TO:<a@x.test>\r\nMAIL FROM:<s@x.test> SIZE=9\r\nRCPT TO:<a@x.test>\r\nDATA\r\n\
                    Message-ID: <1@x>\r\n\r\n..dot\r\n.\r\nMAIL FROM:<s@x.test>\r\nRSET\r\nQUIT\r\n";
    let replies = send(&s, "-bs", dialogue).ok();
    let codes: Vec<_> = replies.lines().filter(|line| &line[3..4] == " ").map(|line| &line[..3]).collect();
    assert_eq!(codes.join(" "), "220 250 503 250 250 354 250 250 250 221");
    let [mail] = relay.exactly();
    assert!(mail.headers("Message-ID") == ["<1@x>"] && mail.data.ends_with("\r\n\r\n.dot\r\n"), "{mail:?}");

    send(&s, "", "").fails(64, "name a recipient");
    send(&s, "-Z a@x.test", "").fails(64, "no option -Z");
    send(&s, "-t", "Subject: x\n").fails(65, "names no recipient");
    send(&s, "'a b@x.test'", "").fails(67, "not a mail address");
    send(&s, "a@x.test", vec![b'x'; 10_240_001]).fails(65, "over the limit of 10,240,000 bytes");
    assert_eq!(send(&s, "-bp", "").ok(), "Mail queue is empty\n");
}

#[test]
fn a_dot_within_a_line_that_is_over_the_limit_does_not_end_the_message() {
    let s = Sandbox::new();
    let start = "MAIL FROM:<s@x.test>\r\nRCPT TO:<a@x.test>\r\nDATA\r\n";
    for length in 10_240_000..10_240_006 {
        let replies = send(&s, "-bs", format!("{start}{}.\r\nNOOP\r\n.\r\nQUIT\r\n", "x".repeat(length))).ok();
        let codes: Vec<_> = replies.lines().map(|line| &line[..3]).collect();
        assert_eq!(codes.join(" "), "220 250 250 354 552 221", "{length}");
    }
}

#[test]
fn git_and_mutt_send_through_tls_and_a_login_that_is_kept_nowhere() {
    let s = Sandbox::new();
    let relay = Relay::secure(&s, "starttls");
    s.shell(
        "set -e; ln -s $Z sendmail; git init -q repo; cd repo; git config user.name A; git config user.email a@x.test
         echo 'grüße' >file; git add file; git commit -qm 'Add a file'
         git send-email -1 --quiet --confirm=never --smtp-server=$HOME/sendmail --to list@x.test",
    )
    .ok();
    let [patch] = relay.exactly();
    assert_eq!(
        (patch.subject(), &patch.to[..]),
        ("[PATCH] Add a file".into(), &["list@x.test".into(), "a@x.test".to_owned()][..])
    );
    assert_has(patch.decoded(&s), "+grüße\n");

    s.shell(r#"echo hello | mutt -n -F /dev/null -e "set sendmail='$HOME/sendmail -oem -oi' copy=no" -s Hi -a repo/file -b b@x.test -- a@x.test"#).ok();
    let [mail] = relay.exactly();
    assert_eq!((mail.decoded(&s), mail.to.len()), ("hello\nfilegrüße\n".into(), 2));
    assert_eq!(relay.count("logins"), 2);
    s.zzz("daemon stop").ok();
    s.shell("grep -rqa -e sesame -e $(printf '\\0me\\0open sesame' | base64) home").fails(1, "");
}

#[test]
fn a_relay_that_cannot_be_trusted_gets_neither_the_password_nor_the_mail() {
    let s = Sandbox::new();
    let mut relay = Relay::secure(&s, "implicit");
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    let mut try_with = |subject, options, trusted: &str| {
        relay.certify("cert", subject, options);
        s.configure(&format!("(mail :ca-file {:?})", s.path(trusted)));
        relay.start();
        s.zzz("sendmail -q").ok();
    };
    try_with("DNS:other.test", signed, "relay/ca.pem");
    send(&s, "a@x.test", "secret").ok();
    until_queue_has(&s, "not valid for name");
    try_with("IP:127.0.0.1", "", "relay/ca.pem");
    until_queue_has(&s, "self-signed, and is not in `:ca-file`");
    try_with("DNS:other.test", "", "relay/cert.pem");
    until_queue_has(&s, "not valid for name");
    let plain = Relay::plain(&s);
    s.zzz("sendmail -q").ok();
    until_queue_has(&s, "it offers no STARTTLS, and a password is never sent without");
    assert_eq!((plain.count("logins"), plain.count("received")), (0, 0));

    s.configure(&format!(r#"(mail :relay "smtps://127.0.0.1:{}")"#, relay.port));
    relay.certify("cert", "IP:127.0.0.1", "");
    relay.start();
    s.zzz("sendmail -q").ok();
    let [_] = relay.exactly();
}

#[test]
fn a_refused_login_holds_the_mail_until_it_is_accepted() {
    let s = Sandbox::new();
    let relay = Relay::secure(&s, "starttls");
    s.write("relay/password", "another");
    send(&s, "a@x.test", "Subject: once\n").ok();
    until_queue_has(&s, "it refused the login: 535");
    s.write("relay/password", "open sesame");
    let [mail] = relay.exactly();
    assert_eq!((mail.subject(), s.zzz("mailq").ok()), ("once".into(), "Mail queue is empty\n".into()));
}

#[test]
fn each_recipient_has_its_own_result() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    send(&s, "-f s@x.test a@x.test later@x.test nobody@x.test", "Subject: three\n\nbody\n").ok();
    let [first, bounce] = relay.exactly();
    assert_eq!(
        (first.to, &*bounce.from, &bounce.to[..]),
        (vec!["a@x.test".into()], "<>", &["s@x.test".to_owned()][..])
    );
    assert_has(bounce.decoded(&s), "nobody@x.test: 550 5.1.1 no such user");
    assert_has(&bounce.data, "Final-Recipient: rfc822; nobody@x.test");
    let queue = until_queue_has(&s, "(451 4.7.1 greylisted)");
    assert!(queue.contains("later@x.test") && !queue.contains(" a@x.test"), "{queue}");

    // Postfix's patience.
    let mut pauses = Vec::new();
    for attempt in 1..=6 {
        let job = eventually("its backoff", || {
            Some(s.job(1)).filter(|it| it["attempts"] == attempt && it["waiting_for"] == "backoff")
        });
        let [ended, due] = [&job["history"][attempt - 1]["ended"], &job["times"]["due"]]
            .map(|it| it.as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        pauses.push((due.as_second() - ended.as_second() + 50) / 100 * 100);
        (attempt == 6).then(|| s.write("relay/go", ""));
        s.zzz("sendmail -q").ok();
    }
    assert_eq!(pauses, [300, 300, 600, 1200, 2400, 4000]);
    let [second] = relay.exactly();
    assert_eq!((second.to, second.data), (vec!["later@x.test".into()], first.data));
    assert_has(until_queue_has(&s, "1!"), "(550 5.1.1 no such user)");

    // By hand, it is tried again for the one that was refused, and its sender is not told twice.
    s.shell("$Z retry 1; $Z wait 1").fails(1, "undeliverable to nobody@x.test");
    let [] = relay.exactly();
    // A bounce that is refused is kept, and gets none.
    send(&s, "-f no-sender@x.test nobody@x.test", "").ok();
    until("both to fail", || s.states() == "failed succeeded failed failed");
    assert_has(s.zzz("doctor").ok(), "3 mails in `mailq`");

    let many: Vec<_> = (0..250).map(|number| format!("r{number}@x.test")).collect();
    send(&s, &many.join(" "), "").ok();
    assert_eq!(relay.exactly::<3>().map(|mail| mail.to).concat(), many);
}

#[test]
fn a_mail_that_has_waited_too_long_is_returned() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.zzz("send-mail -d --from s@x.test --to later@x.test").ok();
    until_queue_has(&s, "greylisted");
    s.set_clock(&(jiff::Timestamp::now() + Duration::from_hours(5 * 24)).to_string());
    s.zzz("sendmail -q").ok();
    let [bounce] = relay.exactly();
    assert_has(bounce.decoded(&s), "later@x.test: given up after 5d: 451");
    until_queue_has(&s, "1!");
}

#[test]
fn long_lines_and_mixed_line_ends_arrive_as_they_were_written() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    let (line, subject) = ("é.".repeat(1700), "word ".repeat(400));
    send(&s, "-i a@x.test", format!("Subject: {subject}\r\nX: y\r\n\r\nshort \n{line}\n10%\r20%\n")).ok();
    let [mail] = relay.exactly();
    assert!(mail.data.split("\r\n").all(|line| line.len() <= 998 && !line.contains(['\r', '\n'])));
    assert_eq!((mail.subject(), mail.decoded(&s)), (subject, format!("short \n{line}\n10%\r20%\n")));

    let large = "x".repeat(63) + "\n";
    send(&s, "a@x.test", large.repeat(160_000)).ok();
    assert_eq!(relay.exactly::<1>()[0].data.matches(large.trim()).count(), 160_000);
}

#[test]
fn bare_names_are_aliased_and_rewritten_in_header_and_envelope() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.write("aliases", "postmaster: root\r\nroot: ops@x.test,\r\n  boss@x.test\r\n");
    s.configure(&format!(r#"(mail :from "zzz@x.test" :aliases {:?})"#, s.path("aliases")));
    send(&s, "-t -f root", "From: root (Cron Daemon)\nTo: root\nCc: postmaster@localhost, www\n\nroot\n").ok();
    let [mail] = relay.exactly();
    assert_eq!((&*mail.from, &*mail.to.join(" ")), ("zzz@x.test", "ops@x.test boss@x.test me@example.test"));
    assert_eq!(
        ["From", "To"].map(|name| mail.headers(name).concat()),
        ["zzz@x.test (Cron Daemon)", "ops@x.test, boss@x.test"]
    );

    s.write("my.cron", "MAILTO=root\n@yearly echo hello\n");
    s.shell("$Z crontab my.cron && $Z schedule run $($Z schedule ls | cut -f1)").ok();
    let [mail] = relay.exactly();
    assert!(
        mail.subject().starts_with("Cron <") && mail.data.ends_with("\r\n\r\nhello\r\n") && mail.to.len() == 2,
        "{mail:?}"
    );
}

#[test]
fn a_backlog_spares_a_relay_that_is_down_and_drains_when_it_is_back() {
    let s = Sandbox::new();
    let mut relay = Relay::down(&s, "plain");
    let (busy, calls) = (std::net::TcpListener::bind(("127.0.0.1", relay.port)).unwrap(), AtomicUsize::new(0));
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            busy.incoming().take_while(|_| !is_over.load(Relaxed)).for_each(|_| _ = calls.fetch_add(1, Relaxed));
        });
        let sent = s.shell("for n in $(seq 50); do echo $n | $Z sendmail a@x.test || exit; done");
        until("all to wait", || {
            sent.code != 0 || s.json("mailq").iter().filter(|it| !it["due"].is_null()).count() == 50
        });
        is_over.store(true, Relaxed);
        std::net::TcpStream::connect(("127.0.0.1", relay.port)).unwrap();
    });
    drop(busy);
    let probes = s.json("show mail-relay")[0]["attempts"].as_u64().unwrap() as usize;
    assert!(calls.into_inner() <= 4 + probes);
    relay.start();
    relay.exactly::<50>();
}

#[test]
fn a_mail_is_repeated_only_if_it_is_lost_between_the_relays_answer_and_the_checkpoint() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    s.set_trap("mail-accepted");
    s.zzz("send-mail -d --to a@x.test --backoff 0").ok();
    kill(s.caught("mail-accepted"));
    let [first, again] = relay.exactly();
    assert_eq!(first.data, again.data);
    s.shell("$Z retry 1 && $Z wait 1").ok();
    let [] = relay.exactly();
}

#[test]
fn of_a_thousand_mails_none_is_lost_while_the_relay_flaps_and_zzz_is_killed() {
    const MAILS: usize = 1000;
    let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed()));
    let mut relay = Relay::plain(&s);
    let (next, mut blows, mut flaps) = (AtomicUsize::new(0), 0, 0);
    // A daemon takes longer to start on PostgreSQL, and some must live to take mail.
    let patience = if database::is_asked_for() { 6 } else { 1 };
    let is_struck = |process: &zzz_process::Process| {
        let words = std::fs::read_to_string(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
        words.split('\0').next().is_some_and(|program| {
            program.ends_with("zzz") || program.contains("keeper") || program.contains("nursery")
        })
    };
    std::thread::scope(|scope| {
        let send_all = || {
            while let number @ ..MAILS = next.fetch_add(1, Relaxed) {
                until("a mail to be taken", || {
                    s.shell(&format!("echo 'Subject: {number}' | $Z sendmail a@x.test")).code == 0
                });
            }
        };
        let senders = [(); 2].map(|()| scope.spawn(send_all));
        while !senders.iter().all(|sender| sender.is_finished()) {
            std::thread::sleep(Duration::from_millis(patience * random.u64(100..500)));
            let victims: Vec<_> = s.processes().into_iter().filter(is_struck).collect();
            match random.u8(..8) {
                0 => (relay.stop(), flaps += 1).0,
                1..3 => relay.start(),
                3 => victims.iter().for_each(|&victim| signal(victim, Signal::KILL)),
                4 => s.daemon().into_iter().for_each(kill),
                _ => random.choice(victims).into_iter().for_each(kill),
            }
            blows += 1;
        }
    });
    relay.start();
    until("the queue to empty", || {
        s.zzz("sendmail -q").code == 0 && s.zzz("wait").code == 0 && s.json("mailq").is_empty()
    });
    let mut copies = BTreeMap::<usize, usize>::new();
    relay.mails().iter().for_each(|mail| *copies.entry(mail.subject().parse().unwrap()).or_default() += 1);
    let repeats = copies.values().sum::<usize>() - copies.len();
    println!("{blows} blows, {flaps} of them to the relay; {repeats} repeats");
    assert_eq!(copies.len(), MAILS);
    // Each blow can catch four deliveries in the window, and two senders before their answer.
    assert!(flaps > 0 && repeats <= 6 * blows);
}

#[test]
fn with_no_relay_mail_goes_to_the_systems_sendmail_unless_that_is_zzz() {
    let s = Sandbox::new();
    s.shell("ln -s $Z sendmail").ok();
    s.write("job.sexp", r#"(run "false" :on-failure (mail-me :to "ops"))"#);
    s.zzz("submit job.sexp").fails(0, "warning: its mail would only wait in `mailq`");
    s.zzz("wait").ok();
    assert_has(until_queue_has(&s, "there is no relay and no other sendmail"), " ops\n");
    assert_has(s.zzz("doctor").ok(), "1 mail in `mailq` cannot go");

    s.shell(
        "rm sendmail; printf '#!/bin/sh\\nexec %s sendmail \"$@\"\\n' $Z >sendmail; chmod +x sendmail; $Z sendmail -q",
    )
    .ok();
    until_queue_has(&s, "exit status: 78");
    s.shell("printf '#!/bin/sh\\n{ echo \"$@\"; cat; } >>%s/mail\\n' $PWD >sendmail; $Z sendmail -q; $Z wait 2").ok();
    assert_has(s.read("mail"), " -- ops\nSubject: [zzz] job 1 (false) failed");
    assert_eq!(s.states(), "failed succeeded");
}

#[test]
fn roots_daemon_takes_any_users_mail_and_nothing_else_of_theirs() {
    if !is_root() {
        return;
    }
    let mut s = Sandbox::new();
    s.env.push(("ZZZ_MAIL_SOCKET", s.path("mail.socket").into()));
    let relay = Relay::plain(&s);
    s.configure(&format!("(mail :local-users {:?})", s.path("mail.socket")));
    s.shell("chmod 755 .; mkdir bin; cp $Z bin/zzz; ln -s zzz bin/sendmail; bin/zzz daemon start").ok();
    let as_www = "env -u ZZZ_HOME HOME=/var/www setpriv --reuid www-data --regid www-data --clear-groups";
    s.shell(&format!("printf 'To: a@x.test\\n\\nhi\\n' | {as_www} bin/sendmail -t -i")).ok();
    let [mail] = relay.exactly();
    assert_eq!(
        (&*mail.from, &s.job(1)["uid"], &s.job(1)["via"]),
        ("www-data@box.test", &33.into(), &"sendmail".into())
    );

    s.shell(&format!(
        r#"{as_www} curl -s -m 1 --unix-socket mail.socket localhost/v1/jobs -d '{{"jobs": [{{"sh": "true"}}]}}'"#
    ));
    assert_eq!(s.states(), "succeeded");
    // A job of theirs mails in the same way, and mail-me is not theirs.
    s.submit(r#"(seq (send-mail (to "b@x.test")) (run "false") :user "www-data" :on-failure mail-me)"#);
    let mut to = relay.exactly::<2>().map(|mail| mail.to.concat());
    to.sort();
    assert_eq!(to, ["b@x.test", "me@example.test"]);

    s.apply(r#"(hook "no-www" (sh "[ $ZZZ_VIA$ZZZ_UID != sendmail33 ] || { echo not you >&2; false; }") :on adding)"#);
    s.shell(&format!("{as_www} bin/sendmail a@x.test")).fails(77, "not you");
    s.zzz("daemon stop").ok();
    s.shell(&format!("{as_www} bin/sendmail a@x.test")).fails(75, "cannot reach the daemon");
}

#[test]
fn mended_settings_are_tried_at_once_and_a_refused_bounce_ends_the_matter() {
    let s = Sandbox::new();
    let relay = Relay::secure(&s, "starttls");
    s.write("password", "wrong");
    send(&s, "a@x.test", "").ok();
    until_queue_has(&s, "it refused the login");
    s.shell("$Z pause mail-relay; echo open sesame >password").ok();
    s.zzz("send-mail --to b@x.test --retry 0 --backoff 0").ok();
    s.apply(r#"(hook "closed" (sh "[ $ZZZ_VIA != sendmail ]") :on adding)"#);
    s.zzz("send-mail --to nobody@x.test --from s@x.test").fails(1, "its bounce was refused");
    assert_eq!(relay.mails()[0].to, ["b@x.test"]);
}

/// A relay with no extensions, which hangs up after two refusals. It gives all that was said in each session with a message.
fn old_relay(s: &Sandbox, last_answer: &'static [u8]) -> Receiver<String> {
    let (listener, (tell, sessions)) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    s.configure(&format!(r#"(mail :relay "smtp://{}")"#, listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (mut heard, mut refusals, mut is_data) = (String::new(), 0, false);
            let _ = (&stream).write_all(b"220 old\r\n");
            for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                heard += &format!("{line}\n");
                let answer: &[u8] = match &*line {
                    "." => tell.send(heard.clone()).map_or(&b""[..], |()| last_answer),
                    _ if is_data => continue,
                    _ if refusals == 2 => break,
                    "DATA" => b"354 go on\r\n",
                    _ if line.starts_with("RCPT TO:<no") => b"550 no such user\r\n",
                    _ => b"250 ok\r\n",
                };
                (is_data, refusals) = (line == "DATA", refusals + u32::from(answer.starts_with(b"550")));
                let _ = (&stream).write_all(answer);
            }
        }
    });
    sessions
}

#[test]
fn a_relay_that_hangs_up_after_some_refusals_still_gets_the_mail_for_the_rest() {
    let s = Sandbox::new();
    let sessions = old_relay(&s, b"250 ok\r\n");
    send(&s, "-f '<>' a@x.test no{1..6}@x.test b@x.test", "").ok();
    s.zzz("wait 1").fails(1, "no1@x.test: 550");
    let [session] = sessions.try_iter().collect::<Vec<_>>().try_into().unwrap();
    assert_has(session, "RCPT TO:<a@x.test>\nRCPT TO:<b@x.test>\nDATA");
}

#[test]
fn a_mail_whose_last_answer_cannot_be_read_is_kept_and_not_repeated() {
    let s = Sandbox::new();
    let sessions = old_relay(&s, b"250 re\xe7u\r\n");
    s.zzz("send-mail --from <> --to a@x.test").fails(1, "it may have arrived");
    assert_eq!(sessions.try_iter().count(), 1);
}

#[test]
fn a_relay_without_extensions_gets_only_ascii() {
    let s = Sandbox::new();
    let sessions = old_relay(&s, b"250 ok\r\n");
    send(&s, "-t -f '<>'", "To: a@x.test, Jörg <j@bücher.test>\nBcc: zoë@x.test\nSubject: grüße\n\ngrüße\n").ok();
    s.zzz("wait 1").fails(1, "zoë@x.test is not ASCII, and the relay has no SMTPUTF8");
    let session = sessions.try_recv().unwrap();
    assert!(session.is_ascii(), "{session}");
    for part in ["RCPT TO:<j@xn--bcher-kva.test>\n", "To: a@x.test, ", "Subject: =?", "\n\ngr=C3=BC=C3=9Fe\n"] {
        assert_has(&session, part);
    }
}

#[test]
fn a_file_that_cannot_be_meant_as_it_is_saved_is_named_as_the_cause() {
    let s = Sandbox::new();
    let relay = Relay::down(&s, "plain");
    send(&s, "a@x.test", "Subject: x\r\rbody\r").fails(65, "end in a bare CR");
    send(&s, "-t", b"\xff\xfeT\0o\0:\0 \0a\0\n\0").fails(65, "is in UTF-16");

    s.write("password", "\n");
    s.configure(&format!(r#"(mail :user "me" :password-file {:?})"#, s.path("password")));
    send(&s, "a@x.test", "").ok();
    until_queue_has(&s, &format!("{}: there is no password in {}", relay.port, s.path("password").display()));

    s.write("aliases", b"r\0o\0o\0t\0:\0a\0\n\0");
    s.configure(&format!("(mail :aliases {:?})", s.path("aliases")));
    s.zzz("doctor").fails(1, "aliases is in UTF-16");
}
