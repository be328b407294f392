//! Crontabs, held to what Debian's cron was recorded doing with them; and folders of them.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::Value;

use crate::sandbox::{GATE, Sandbox, Up, assert_has, has_private_mounts, until};

/// It stands in for the shell, and so is written for the interpreter that the real one has been copied to.
const RECORDER: &str = r#"#!/home/dash
PATH=/usr/bin:/bin; f=/home/seen/run.$$; { printf '%s\0' "$0" "$1" "$2" "$(pwd -P)" "$(id -un)"; cat; printf '\0'; cat /proc/$$/environ; } >$f.tmp; mv $f.tmp $f
case $2 in *quiet*) ;; *) echo out ;; esac
"#;
const SENDMAIL: &str = r#"#!/home/dash
{ printf '%s\0' "$@"; cat; } >/home/seen/mail.$$
"#;

/// A host like the recordings': its name, its users and their homes, and recorders for its shells and its sendmail.
fn host1() -> Sandbox {
    let s = Sandbox::lone();
    s.write("passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1500:1500::/home/alice:/bin/sh\n");
    s.write("recorder", RECORDER);
    s.write("sendmail", SENDMAIL);
    s.configure(r#"(mail :sendmail "/home/sendmail")"#);
    s.shell(
        "set -e; mount -t tmpfs none /home; mkdir -p /home/alice/app; mkdir -m 777 /home/seen; cp /bin/dash recorder sendmail /home
         chmod 755 /home/recorder /home/sendmail; mount --bind passwd /etc/passwd
         for f in /etc/environment /etc/default/locale; do [ ! -e $f ] || mount --bind /dev/null $f; done
         mount --bind /home/recorder /bin/sh; mount --bind /home/recorder /bin/bash",
    )
    .ok();
    s
}

/// And forgets them.
fn seen(kind: &str) -> Vec<Vec<String>> {
    let files = std::fs::read_dir("/home/seen").unwrap().map(|file| file.unwrap().path());
    let read = |file| {
        (std::fs::read_to_string(&file).unwrap().split('\0').map(String::from).collect(), std::fs::remove_file(file)).0
    };
    files.filter(|file| file.file_stem().unwrap() == kind).map(read).collect()
}

fn run_of(fields: Vec<String>) -> Value {
    let variables = fields[6..].iter().filter_map(|variable| variable.split_once('='));
    let env: BTreeMap<_, _> = variables.filter(|(name, _)| !name.starts_with("ZZZ") && *name != "PWD").collect();
    serde_json::json!({ "shell_argv": fields[..2], "command": fields[2], "cwd": fields[3], "user": fields[4], "stdin": fields[5], "env": env })
}

/// Without the two ways in which the manual says that zzz's mail differs.
fn mail_of(arguments: &[String], headers: Vec<&str>, body: &str) -> String {
    let headers = headers
        .into_iter()
        .filter(|header| !header.starts_with("X-Cron-Env"))
        .map(|it| it.replace("US-ASCII", "UTF-8"));
    let host = format!("@{}>", rustix::system::uname().nodename().to_str().unwrap());
    format!("{arguments:?} {:?} {body:?}", headers.collect::<Vec<_>>()).replace(&host, "@host1>")
}

/// What zzz runs of the files that cron refuses or misreads: each command, with the variables that make the point.
const BETTER: [(&str, &str); 8] = [
    ("quotes", r#"env C="  padded  ""#),
    ("empty bare value", r#"env A="""#),
    ("CRON_TZ is an ordinary variable", "tokyo-job"),
    ("no final newline, system", "first; last"),
    ("CRLF job", "echo hi"),
    ("CRLF blank line", "one; two"),
    ("MAILTO bare empty", "report"),
    ("MAILTO list with a space", "report"),
];

#[test]
fn each_recorded_crontab_runs_and_mails_as_under_cron() {
    if !has_private_mounts() {
        return;
    }
    let (mut s, mut better) = (host1(), Vec::new());
    for (number, line) in include_str!("../../../zzz-calendar/tests/data/crontab-lines.jsonl").lines().enumerate() {
        let record: Value = serde_json::from_str(line).unwrap();
        let (text, name) = (record["crontab"].as_str().unwrap(), record["name"].as_str().unwrap());
        s.home = s.path(&format!("home{number}"));
        s.set_clock("2025-01-15T12:00:30Z");
        let file = record["path"].as_str().map_or("tab".into(), |path| format!("{number}{path}"));
        s.write(&file, text);
        let installed = s.zzz(&if record["format"] == "user" {
            "crontab -u alice tab".into()
        } else {
            format!("apply {number}/etc/cron.d")
        });
        // The recorded daemon had just been started, at a boot.
        s.json("schedule ls")
            .iter()
            .filter(|it| it["when"] == "@reboot")
            .for_each(|it| drop(s.zzz(&format!("schedule run {}", it["name"].as_str().unwrap())).ok()));
        s.set_clock("2025-01-15T12:01:00Z");
        until("the minute", || {
            s.json("schedule ls").iter().all(|it| it["next"].as_str().is_none_or(|next| next > "2025-01-15T12:01:00Z"))
        });
        s.zzz("wait").ok();
        s.zzz("daemon stop --all").ok();

        let mut runs: Vec<_> = seen("run").into_iter().map(run_of).collect();
        runs.sort_by_key(|run| run["command"].to_string());
        let mut mails: Vec<_> = seen("mail")
            .iter()
            .map(|fields| {
                let (headers, body) = fields.last().unwrap().split_once("\n\n").unwrap();
                mail_of(&fields[..fields.len() - 1], headers.lines().collect(), body)
            })
            .collect();
        if record["trap"] == true && installed.code == 0 {
            let variables = |run: &Value| {
                ["A", "C"].into_iter().rev().find_map(|name| Some(format!(" {name}={}", run["env"].get(name)?)))
            };
            let told: Vec<_> = runs
                .iter()
                .map(|run| run["command"].as_str().unwrap().to_owned() + &variables(run).unwrap_or_default())
                .collect();
            better.push((name.to_owned(), told.join("; ")));
            assert_eq!(mails.len(), if name == "MAILTO bare empty" { 0 } else { runs.len() }, "{name}");
            continue;
        }
        let mut expected: Vec<_> = record["mails"]
            .as_array()
            .unwrap()
            .iter()
            .map(|mail| {
                let arguments: Vec<String> = serde_json::from_value(mail["argv"].clone()).unwrap();
                mail_of(
                    &arguments[1..],
                    mail["headers"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect(),
                    mail["body"].as_str().unwrap(),
                )
            })
            .collect();
        [&mut mails, &mut expected].into_iter().for_each(|mails| mails.sort());
        assert_eq!((Value::from(runs), mails), (record["runs"].clone(), expected), "{name}: {installed:?}");
        assert!(
            record["crontab_command"]["exit"].as_i64().is_none_or(|code| code == i64::from(installed.code)),
            "{name}"
        );
    }
    assert_eq!(better, BETTER.map(|(name, runs)| (name.into(), runs.into())));
}

#[test]
fn a_percent_cuts_with_a_warning_and_no_final_newline_is_needed() {
    let s = Sandbox::new();
    s.set_clock("2030-01-01T00:00:30Z");
    s.write("my.cron", "MAILTO=\"\"\n* * * * * echo date +%H");
    assert_has(s.zzz("apply my.cron").stderr, "my.cron:2: warning: the command ends at its first %");
    s.set_clock("2030-01-01T00:01:00Z");
    until("its run", || s.states() == "succeeded");
    assert_eq!(s.zzz("log 1").ok(), "date +\n");
}

#[test]
fn under_up_jobs_see_the_containers_variables_and_are_printed() {
    let mut s = Sandbox::new();
    s.env.push(("DATABASE_URL", "db://x".into()));
    s.set_clock("2030-01-01T00:00:30Z");
    s.write("crontab", format!("OWN=1\n* * * * * ({GATE}; echo $DATABASE_URL $OWN $PATH) &\n"));
    let up = Up::start(&s, "exec $Z up --raw crontab");
    let [name] = s.declared_by_up();
    s.pass_to("2030-01-01T00:01:00Z", &name, "2030-01-01T00:02:00Z");
    until("it to be put in the background", || s.job(1)["state"] == "running");
    s.open_gate();
    until("its output", || s.read("up.out") == "db://x 1 /usr/bin:/bin:/usr/sbin:/sbin\n");
    assert!(!up.stop(Signal::TERM).stderr.contains("mail"));
}

#[test]
fn in_a_folder_a_bad_file_stops_no_other_and_keeps_what_it_had() {
    let s = Sandbox::new();
    let user = zzz_process::account::Account::own().name();
    let line = |program: &str| format!("0 0 1 1 * {user} {program}\n");
    ["good", "bad", "gone", "off.disabled", "off.conf"]
        .into_iter()
        .for_each(|file| s.write(&format!("d/{file}"), line("/bin/true")));
    s.write("d/own.sexp", r#"(every "own" "90d" (run "true"))"#);
    let names = || {
        s.json("schedule ls")
            .iter()
            .map(|it| it["name"].as_str().unwrap().split('-').next().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let first = s.zzz("apply d");
    assert!(
        first.code == 0 && first.stderr.contains("d/off.disabled: skipped") && names() == "bad gone good own",
        "{first:?}"
    );

    s.write("d/bad", line("/bin/true") + "0 25 * * * root late\n");
    s.write("d/good", line("/bin/false") + &line("/bin/true"));
    s.write("d/stranger", "@daily no-such-user true\n");
    std::fs::remove_file(s.path("d/gone")).unwrap();
    let second = s.zzz("apply d");
    assert_eq!(
        (second.code, second.stdout.lines().count(), names().as_str()),
        (1, 2, "bad good good own"),
        "{second:?}"
    );
    assert_has(&second.stderr, r#"d/bad:2: error: bad hour: "25" is not a number from 0 to 23"#);
    assert_has(&second.stderr, "d/stranger:1: error: ");
    s.zzz("check d").fails(1, "d/good: 2 schedules, no errors");
    assert_eq!(s.shell("$Z import system-crontab d | $Z check -").ok(), "<stdin>: 3 schedules, no errors\n");
    s.shell("rm -r d; $Z apply --remove d").ok();
    assert_eq!(names(), "");
}

#[test]
fn a_file_that_is_skipped_or_that_others_can_write_keeps_what_it_had() {
    let s = Sandbox::new();
    s.write("d/w.conf", "[program:w]\ncommand=sleep 600\n");
    s.zzz("apply d").ok();
    s.write("d/w.conf", "program:w]\ncommand=sleep 600\n");
    assert_has(s.zzz("apply d").stderr, "w.conf: skipped: it does not start with a [section]");
    assert_eq!(s.json("tree").len(), 1);
    if crate::sandbox::is_root() {
        s.shell("echo '@daily root true' >d/open; chmod 666 d/open; $Z apply d")
            .fails(1, "others than root can write it");
    }
}

#[test]
fn a_format_that_cannot_be_told_is_asked_for() {
    let s = Sandbox::new();
    s.write("jobs", "@daily root true\n");
    s.zzz("check jobs").fails(1, "root may be a user or a command");
    assert_has(s.zzz("check jobs --format system-crontab --json").ok(), r#""kind":"schedule""#);
    for (text, said) in [("@daily munin x", "munin may be a user"), ("61 * * * * x", "jobs:1: error: bad minute")] {
        s.write("jobs", text);
        s.zzz("check jobs").fails(1, said);
    }
    for (text, said) in [("@daily cd /; x", "1 schedule"), ("# off\n", "nothing to run")] {
        s.write("jobs", text);
        assert_has(s.zzz("check jobs").ok(), said);
    }
    s.write("anacrontab", "7 10 weekly true\n");
    assert_eq!(s.zzz("check anacrontab").ok(), "anacrontab: 1 schedule, no errors\n");
}

#[test]
fn mail_is_a_job_that_is_retried_and_its_absence_is_on_record() {
    let s = Sandbox::new();
    s.run("--mail-to ops@example.org", "echo hello").ok();
    s.zzz("wait").ok();
    assert_has(s.zzz("mailq").ok(), "there is no relay and no other sendmail");
    let s = Sandbox::new();

    s.shell("printf '#!/bin/sh\\n[ -e %s/go ] || exit 75\\n{ echo \"$@\"; cat; } >>%s/mail\\n' $PWD $PWD >sendmail; chmod +x sendmail").ok();
    s.run("--mail-to ops --mail-from zzz@example.org --retry 1 --backoff 0", "echo try $ZZZ_ATTEMPT; false")
        .fails(1, "");
    until("its backoff", || s.job(2)["waiting_for"] == "backoff");
    s.open_gate();
    s.shell("$Z retry 2 && $Z wait 2").ok();
    assert_eq!(
        s.read("mail"),
        "-i ops\nSubject: Output from your job        1\nTo: ops\nFrom: zzz@example.org\n\ntry 2\n"
    );
    for (when, script, mails) in
        [("output", "true", 1), ("failure", "echo", 1), ("failure", "false", 2), ("always", "true", 3)]
    {
        s.add(&format!("--mail-to ops --mail-when {when}"), script);
        s.zzz("wait").ok();
        assert_eq!(s.read("mail").matches("Subject").count(), mails, "{when} {script}");
    }
    s.zzz("add --mail-to=-oQ/tmp -- true").fails(2, "does not start with a dash");
}

#[test]
fn cronies_flags_are_taken() {
    let s = Sandbox::new();
    s.write("tab", "@yearly -n echo not mailed\n");
    assert_has(s.zzz("crontab -T tab").stderr, "successfully checked");
    s.zzz("crontab -l").fails(1, "no crontab");
    s.zzz("crontab tab").ok();
    s.zzz(&format!("schedule run {}", s.json("schedule ls")[0]["name"].as_str().unwrap())).ok();
    s.zzz("wait").ok();
    assert_eq!(s.states(), "succeeded");
}
