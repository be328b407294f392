//! `crontab`, `at` and their kin, by link name, held to recorded sessions with Debian's.

use std::io::Write;
use std::process::Stdio;

use serde_json::Value;
use zzz_process::account::Account;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, is_root, until};

/// With the links first on its `PATH`.
fn linked() -> Sandbox {
    with_links(Sandbox::new())
}

fn with_links(mut s: Sandbox) -> Sandbox {
    s.shell("mkdir bin; for name in crontab at atq atrm batch; do ln -s $Z bin/$name; done").ok();
    s.env.extend([
        ("PATH", format!("{}:/usr/bin:/bin", s.path("bin").display()).into()),
        ("TZ", "UTC".into()),
        ("TMPDIR", s.root.path().into()),
    ]);
    s
}

/// What is the same from one machine, moment and program to the next.
fn essence(text: &str) -> Vec<String> {
    let is_incidental = |line: &&str| {
        ["Can't open /run/atd.pid", "syntax error.", "# atrun"].iter().any(|start| line.starts_with(start))
            || line.contains("; export ") && !line.contains("GREETING")
    };
    let lines = text.split_inclusive('\n').filter(|line| !is_incidental(line));
    let mut lines: Vec<_> = lines
        .map(|line| match line.split_once("/crontab.") {
            Some((before, after)) => format!("{}<TMPDIR>{}", &before[..before.find('/').unwrap()], &after[12..]),
            None => line.replace("Tue Jan  1 12:00:00 2030", "<NOW>"),
        })
        .collect();
    // atq's order is none.
    lines.sort_by_key(|line| line.split_once('\t').and_then(|(id, _)| id.parse::<u32>().ok()));
    lines
}

#[test]
fn each_recorded_session_goes_as_with_debians_programs() {
    let records = include_str!("../../../zzz-calendar/tests/data/commands.jsonl").lines();
    let mut differences = Vec::new();
    for line in records.filter(|line| !line.contains(r#""user": "root""#)) {
        let s = linked();
        s.set_clock("2030-01-01T12:00:00Z");
        s.write("traps/load", "900");
        let line =
            line.replace("/home/alice", s.root.path().to_str().unwrap()).replace("alice", &Account::own().name());
        let record: Value = serde_json::from_str(&line.replace(r"sleep 1\n", "")).unwrap();
        record["files"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, text)| s.write(name, text.as_str().unwrap()));
        s.shell("chmod +x ed-* 2>/dev/null; true").ok();
        for step in record["steps"].as_array().unwrap() {
            let argv: Vec<String> = serde_json::from_value(step["argv"].clone()).unwrap();
            let mut command = s.program("bash");
            command.args(["-c", "umask 022; exec \"$@\"", "bash"]).args(&argv).stdin(Stdio::piped());
            let mut child = command
                .envs(step["env"].as_object().into_iter().flatten().map(|(name, it)| (name, it.as_str().unwrap())))
                .spawn()
                .unwrap();
            let _ = child.stdin.take().unwrap().write_all(step["stdin"].as_str().unwrap_or_default().as_bytes());
            let (output, recorded) = (Output::of(child), |stream: &str| essence(step[stream].as_str().unwrap()));
            let is_usage = output.stderr.starts_with("error: ") && recorded("stderr")[0].starts_with("Usage: ");
            if step["exit"] != output.code
                || essence(&output.stdout) != recorded("stdout")
                || essence(&output.stderr) != recorded("stderr") && !is_usage
            {
                differences.push((
                    argv.join(" "),
                    output.code,
                    output.stdout.lines().last().unwrap_or(&output.stderr).to_owned(),
                ));
            }
        }
    }
    // A last line needs no newline; and the comments in a new crontab are zzz's own.
    let expected = [("crontab -", ""), ("crontab -l", "0 5 * * * no-newline"), ("crontab -l", "0 6 * * * added")];
    assert_eq!(differences, expected.map(|(command, last)| (command.into(), 0, last.into())));
}

#[test]
fn crontab_gives_back_the_very_bytes_also_after_a_salvage() {
    let s = with_links(Sandbox::lone());
    let text = b"\xef\xbb\xbf# caf\xe9\r\n\r\n  0\t5 * * *   true  \r\n#@daily off";
    s.write("tab", text);
    s.shell("crontab tab").ok();
    s.zzz("daemon stop").ok();
    std::fs::remove_file(s.home.join("ledger.mark")).unwrap();
    assert_has(s.zzz("doctor --salvage").ok(), "and 1 schedule");
    assert_eq!((s.zzz("crontab -l").bytes.as_slice(), s.json("schedule ls").len()), (&text[..], 1));
    s.shell("echo '0 9 * * mon-sun x' | crontab -").fails(1, "write 1-7");
    s.shell("crontab -r").ok();
    assert!(s.json("schedule ls").is_empty());
    assert_has(s.shell("$Z daemon stop; mkdir hard; cp $Z hard/crontab; hard/crontab -l").stderr, "no crontab for");
}

#[test]
fn only_root_keeps_another_users_crontab() {
    if !is_root() {
        return;
    }
    let s = linked();
    s.shell("crontab -u nobody -l").fails(1, "no crontab for nobody\n");
    s.shell("echo '@yearly id -un' | crontab -u nobody -").ok();
    assert_eq!(
        s.shell("$Z log -f $($Z schedule run $($Z schedule ls | cut -f1)); crontab -l -u nobody").ok(),
        "nobody\n@yearly id -un\n"
    );
    s.shell("crontab -l").fails(1, "no crontab for root\n");
    s.shell("crontab -u nosuchuser -l").fails(1, "crontab:  user `nosuchuser' unknown\n");
    s.shell("chmod 755 .; cp $Z zzz; setpriv --reuid 7777 --regid 7777 --clear-groups ./zzz crontab -u root -l")
        .fails(1, "must be privileged to use -u\n");
}

#[test]
fn ansible_adds_changes_and_removes_an_entry() {
    let s = linked();
    s.shell("echo '@yearly by-hand' | crontab -").ok();
    let changes = |arguments: &str| {
        let script = format!(
            "LC_ALL=C.UTF-8 ANSIBLE_REMOTE_TEMP=$PWD/tmp ansible localhost -c local -m cron -a 'name=backup {arguments}' </dev/null"
        );
        s.shell(&script).ok().contains(r#""changed": true"#)
    };
    let whens = || s.json("schedule ls").iter().map(|it| it["when"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    for (arguments, expected) in [
        ("month=1 day=1 hour=2 job=./backup", &["* 2 1 1 *", "@yearly"][..]),
        ("month=1 day=1 hour=5 job=./backup", &["* 5 1 1 *", "@yearly"]),
        ("state=absent", &["@yearly"]),
    ] {
        assert_eq!([changes(arguments), changes(arguments)], [true, false], "{arguments}");
        assert_eq!(whens(), expected);
    }
    assert_eq!(s.shell("crontab -l").ok(), "@yearly by-hand\n");
}

#[test]
fn at_runs_in_its_surroundings_to_the_very_end_and_mails() {
    let s = linked();
    s.shell("printf '#!/bin/sh\\n{ echo \"$@\"; cat; } >>%s/mail\\n' $PWD >sendmail; chmod +x sendmail; mkdir here")
        .ok();
    s.write("script", format!("(cd ..; {GATE}; echo late) &\necho $KEPT ${{DISPLAY-none}} $(umask) ${{PWD##*/}}\n"));
    s.shell("cd here; umask 027; KEPT=yes DISPLAY=:0 at -f ../script now").ok();
    until("its start", || s.zzz("log 1").ok() == "yes none 0027 here\n");
    assert_has(s.shell("atq; atrm 1 2>&1").ok(), " = ");
    s.open_gate();
    s.zzz("wait").ok();
    let user = Account::own().name();
    assert_eq!(
        s.read("mail"),
        format!("-i {user}\nSubject: Output from your job        1\nTo: {user}\n\nyes none 0027 here\nlate\n")
    );

    s.write("long", format!("#{}\necho long\n", "x".repeat(200_000)));
    for (command, mails) in
        [("echo true | at now", 1), ("echo echo | at -M now", 1), ("echo true | at -m now", 2), ("at now <long", 3)]
    {
        s.shell(&format!("{command} && $Z wait")).ok();
        assert_eq!(s.read("mail").matches("Subject").count(), mails, "{command}");
    }
    s.shell("echo | at now - 1 hour").fails(1, "at: refusing to create job destined in the past\n");
    assert_eq!(
        s.shell("A=$'x\\n\\'y' at -f /dev/stdin noon tomorrow <<<'echo \"$A\"'; at -c $(atq | cut -f1) | sh").ok(),
        "x\n'y\n"
    );
}

#[test]
fn batch_and_any_queue_can_wait_for_a_low_load() {
    let s = linked();
    s.write("traps/load", "310");
    s.shell("echo 'touch ran' | batch && $Z queue default --max-load 4 && $Z run -- true").ok();
    assert_eq!(s.why(1), "waiting in queue batch until the load average is below 1.2; it is 3.1");
    s.write("traps/load", "119");
    until("it to notice by itself", || s.path("ran").exists());
    s.shell("batch now").fails(1, "batch accepts no parameters");
}
