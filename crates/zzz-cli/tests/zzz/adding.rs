//! Getting jobs in, and what they find when they run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::sandbox::{GATE, Output, Sandbox, ZZZ, assert_has, until};

#[test]
fn run_stands_in_for_the_job() {
    let s = Sandbox::new();
    let hello = s.zzz("run -- echo hello");
    assert_eq!((hello.code, &*hello.stdout, &*hello.stderr), (0, "hello\n", ""));
    let failed = s.run("", "echo out; echo err >&2; exit 7");
    assert_eq!((failed.code, &*failed.stdout, &*failed.stderr), (7, "out\n", "err\n"));
    s.run("", "kill -USR1 $$").fails(138, "killed by signal USR1");
    s.run("--queue nowhere", "true").fails(125, "no queue named nowhere");

    let job = s.job(2);
    assert_eq!(
        [&job["state"], &job["attempts"], &job["exit_code"], &job["signal"]],
        [&json!("failed"), &json!(1), &json!(7), &json!(null)]
    );
    assert_eq!(s.json("ls")[1], job);
    assert_has(fs::read_to_string(format!("{}/job.sexp", job["dir"].as_str().unwrap())).unwrap(), "(sh \"echo out;");
}

#[test]
fn arguments_meet_no_shell() {
    let s = Sandbox::new();
    assert_eq!(Output::of(s.spawn("run --", &["printf", "[%s]", "a b", "", "x;y"])).ok(), "[a b][][x;y]");
    assert_eq!(s.job(1)["argv"], json!(["printf", "[%s]", "a b", "", "x;y"]));
}

#[test]
fn any_bytes_reach_the_job() {
    let mut s = Sandbox::new();
    let odd = OsStr::from_bytes(b"'q\" \\ \r\n%s $x \x1b[1m \xff\xfe");
    let folder = s.root.path().join(odd);
    fs::create_dir(&folder).unwrap();
    s.home = folder.join("home");
    let mut run = s.program(ZZZ);
    run.current_dir(&folder)
        .env("CAPTURED", odd)
        .args(["run", "--env"])
        .arg([OsStr::new("GIVEN="), odd].join(OsStr::new("")));
    run.arg("--stdin")
        .arg(odd)
        .args(["--", "sh", "-c", r#"printf %s "$1" "$CAPTURED" "$GIVEN" "${PWD##*/}"; cat"#, "sh"])
        .arg(odd);
    assert_eq!(Output::of(run.spawn().unwrap()).bytes, odd.as_bytes().repeat(5));
    assert!(s.job(1)["argv"][4]["base64"].is_string());
    for listing in ["ls", "show 1"] {
        assert!(!s.zzz(listing).ok().contains(['\x1b', '\r']));
    }
}

#[test]
fn a_job_runs_as_it_was_added_and_not_as_the_daemon_was_started() {
    let s = Sandbox::new();
    s.shell("trap '' HUP INT; umask 0; STARTER=1 $Z daemon start").ok();
    s.write("sub/vars", "\u{feff}FILE=first\r\nGIVEN=file\r\nADDER=file");
    let script = "umask; pwd; echo ${STARTER-unset} $ADDER $GIVEN $FILE $ZZZ_JOB $ZZZ_ATTEMPT ${ZZZ_CAUSE-none}; \
        nice; cat; grep -E 'Sig(Ign|Blk)' /proc/self/status | cut -c18-; ls /proc/self/fd; echo $ZZZ $ZZZ_JOB_DIR";
    s.write("sub/job.sh", script);
    let flags = "--env GIVEN=flag --env-file vars --nice 19";
    let output =
        s.shell(&format!("cd sub; umask 027; echo no | ZZZ_CAUSE=9 ADDER=shell $Z run {flags} -- sh job.sh")).ok();
    let (sub, home, none) = (s.path("sub"), s.home.display(), "0".repeat(7));
    let fds = "0\n1\n2\n3";
    assert_eq!(
        output,
        format!(
            "0027\n{}\nunset file flag first 1 1 none\n19\n{none}\n{none}\n{fds}\n{ZZZ} {home}/jobs/0/1\n",
            sub.display()
        )
    );

    s.write("sub/vars", "FILE=hunter2");
    s.zzz("retry 1").ok();
    s.zzz("wait 1").ok();
    assert_has(s.zzz("log 1 --attempt 2").ok(), "unset shell flag hunter2 1 2");
    s.shell("grep -rl hunter2 $ZZZ_HOME | grep -v output.log").fails(1, "");
}

#[test]
fn the_captured_environment_is_never_shown() {
    let s = Sandbox::new();
    s.shell("SECRET=hunter2 $Z run -- true").ok();
    let shown = s
        .shell(
            "for c in ls 'show 1' 'why 1' trace doctor; do $Z $c; $Z $c --json; done; cat home/jobs/0/1/{job.sexp,run}",
        )
        .ok();
    assert!(shown.contains("succeeded") && !shown.contains("hunter2"));
}

#[test]
fn what_cannot_start_says_why_and_can_be_put_right() {
    let s = Sandbox::new();
    s.zzz("run -- no-such-program").fails(127, "\"no-such-program\" was not found on its PATH");
    s.write("script", "#!/bin/sh\r\ntrue\r\n");
    s.zzz("run -- ./script").fails(126, "chmod +x");
    s.shell("chmod +x script; $Z run -- ./script").fails(127, "CRLF");
    s.zzz("run --env-file absent -- true").fails(126, "cannot use the env file");
    assert_has(s.zzz("add -- no-such-program").stderr, "will fail unless");
}

#[test]
fn a_job_whose_directory_has_gone_fails_and_can_be_given_another() {
    let s = Sandbox::lone();
    s.shell("$Z pause --queue default; mkdir gone; (cd gone; $Z add -- true); rmdir gone; $Z resume --queue default")
        .ok();
    s.zzz("wait 1").fails(1, "gone\" does not exist; make it again, or change its cwd");
    s.shell("$Z edit 1 --cwd . && $Z retry 1 && $Z wait 1").ok();
    s.shell("mkdir gone; cd gone; rmdir ../gone; $Z add -- true").fails(1, "the current directory is gone");
}

#[test]
fn likely_mistakes_get_a_hint_and_add_nothing() {
    let s = Sandbox::new();
    Output::of(s.spawn("add", &["make && make test"])).fails(2, "--sh 'make && make test'");
    s.zzz("add -- CC=clang make").fails(2, "--env CC=clang");
    s.zzz("add --sh echo hello").fails(2, "put it in quotes");
    s.zzz("add").fails(2, "give a command");
    s.zzz("add --timeout soon -- true").fails(2, "not a duration");
    s.zzz("add --retries 3 -- true").fails(2, "--retry");
    s.zzz("add --name 42 -- true").fails(2, "taken for a job id");
    s.zzz("add --queue defualt -- true").fails(1, "did you mean default?");
    s.zzz("add --after 99 -- true").fails(1, "there is no job 99");
    s.zzz("cancel").fails(2, "say which jobs");
    s.zzz("show 60-40").fails(2, "runs backwards");
    s.zzz("show 1").fails(1, "there is no job 1");
    s.shell("$Z add --after '' -- true").fails(2, "--after is given nothing");
    s.shell("$Z add --sh ' '").fails(2, "an empty command");
    s.zzz("add --after 1 2 -- true").fails(2, "--after 1,2");
    s.zzz("add --after build -- true").fails(1, "unknown dependency: there is no job named build");
    s.zzz("add --cwd ~/src -- true").fails(2, "does not expand `~`");
    s.shell("$Z add --on-failure '( run notify)' -- true").fails(2, "text goes in double quotes");
    s.zzz("wait --label typo").fails(1, "no job matches");
    s.zzz("kill 1").fails(2, "`zzz cancel` stops a job");
    assert_eq!(s.states(), "");
}

#[test]
fn what_may_be_a_mistake_is_added_with_a_remark() {
    let s = Sandbox::new();
    s.write("local.sh", "");
    s.write("line.sexp", r#"(run "ls -l")"#);
    for (line, remark) in [
        ("add true --retry=3", "--retry=3 comes after the command"),
        ("add -- echo a | wc", "'|' is only an argument"),
        ("add --retry-on 75 -- true", "--retry-on does nothing without --retry"),
        ("add -- local.sh", "did you mean ./local.sh?"),
        ("submit line.sexp", "`sh` a whole line"),
    ] {
        s.zzz(line).fails(0, remark);
    }
    assert_eq!(s.zzz("add --name built --retry 1 --retry-on 75 -- true --retry 3").stderr, "");
    let follower = s.add("--after built,1", "true");
    assert_eq!(s.job(follower)["after"], json!([6, 1]));
    s.zzz("wait 4,7").fails(1, "put ./ before the name");
    s.zzz("pause 7").fails(1, "job 7 succeeded, so it cannot be paused");
    s.shell(r#"echo '(run "true") (run "false")' | $Z submit -f -"#).fails(1, "job 9: failed");
}

#[test]
fn a_list_is_added_whole_or_not_at_all() {
    let s = Sandbox::new();
    s.write("bad", "true\ntr\0ue\n");
    s.zzz("add --lines bad").fails(1, "bad: line 2");
    s.write("list", "\u{feff}echo a >>out\r\n\r\n# no\r\necho $V >>out\r\nexit 3");
    assert_eq!(s.shell("$Z add --lines - --env V=b --label l <list").ok(), "1\n2\n3\n");
    s.zzz("wait --label l").fails(1, "job 3: failed");
    assert_eq!((s.read("out"), &s.job(2)["argv"]), ("a\nb\n".into(), &json!(["/bin/sh", "-c", "echo $V >>out"])));

    s.zzz("pause --queue default").ok();
    assert_eq!(s.shell("yes true | head -2500 | $Z add --lines - | tail -1; $Z ls --all | wc -l").ok(), "2503\n2503\n");
    let recent = s.zzz("ls");
    assert!(recent.stdout.lines().count() < 100 && recent.stderr.contains("of 2,503 jobs"));
    s.shell("yes true | head -1000001 | $Z add --lines -").fails(1, "over the limit of 1,000,000");
}

#[test]
fn a_key_gives_the_first_job_while_that_is_on_record() {
    let s = Sandbox::new();
    let racers: Vec<_> = (0..8).map(|_| s.spawn("add --key nightly --sh", &["echo ran >>out"])).collect();
    racers.into_iter().for_each(|racer| assert_eq!(Output::of(racer).ok(), "1\n"));
    s.zzz("wait").ok();
    assert_eq!((s.add("--key nightly", "false"), s.read("out")), (1, "ran\n".into()));
    s.zzz("rm 1").ok();
    assert_eq!(s.add("--key nightly", "true"), 2);
}

#[test]
fn a_file_is_submitted_whole_and_its_paths_start_from_its_folder() {
    let s = Sandbox::new();
    s.write("app/data", "from app\n");
    s.write(
        "app/jobs.sexp",
        r#"(define (say what) (run "echo" what)) (say "last" :after "first") (run "cat" "data" :name "first")"#,
    );
    assert_eq!(s.zzz("submit app/jobs.sexp --follow").ok(), "1\n2\nlast\nfrom app\n");
    assert_eq!(s.job(1)["after"], json!([2]));
    assert_eq!(
        s.json("check app/jobs.sexp"),
        [json!({"kind": "job", "name": null}), json!({"kind": "job", "name": "first"})]
    );

    s.shell(r#"echo '(run "true") (run "true" :queue "absent")' | $Z submit -"#).fails(1, "no queue named absent");
    s.shell(r#"echo '(run "true") (run "true" :retri 1)' | $Z submit -"#).fails(1, "nothing was added");
    assert_eq!(s.states(), "succeeded succeeded");
}

#[test]
fn check_shows_every_error_in_place_and_starts_nothing() {
    let s = Sandbox::new();
    s.write("f.sexp", "\u{feff}(sh \"touch ran\" :timout 5)\r\n\t(run \"é\" :retry many)\r\n(run");
    let output = s.zzz("check f.sexp");
    for part in [
        "f.sexp:1:17",
        "(sh \"touch ran\" :timout 5)",
        "^^^^^^^",
        "did you mean `:timeout`?",
        "f.sexp:2:18",
        "f.sexp:3:1",
    ] {
        assert_has(&output.stderr, part);
    }
    output.fails(1, "3 errors");
    assert!(!s.home.exists() && !s.path("ran").exists());
}

#[test]
fn a_file_renamed_into_incoming_is_submitted_or_rejected() {
    let s = Sandbox::new();
    s.shell("STARTER=1 $Z daemon start").ok();
    let drop_in = |name: &str, text: &str| {
        s.write("home/incoming/.draft", text);
        fs::rename(s.home.join("incoming/.draft"), s.home.join("incoming").join(name)).unwrap();
    };
    s.shell("rmdir home/incoming && mkdir home/incoming").ok();
    drop_in("good", r#"(sh "echo ${STARTER-clean} >>out")"#);
    drop_in("bad", "(sh \"echo bad >>out\")\n(sh \"x\" :retri 1)");
    until("the rejection", || s.zzz("trace").ok().contains("move it to rejected/bad"));
    assert!(s.home.join("rejected/bad").exists());
    assert_has(s.read("home/rejected/bad.error"), "bad:2:9: unknown option `:retri`");

    s.zzz("daemon stop").ok();
    drop_in("later", r#"(sh "echo later >>out")"#);
    until("both jobs", || s.states() == "succeeded succeeded");
    assert_eq!(s.read("out"), "clean\nlater\n");
}

#[test]
fn ctrl_c_only_detaches_from_a_run_that_says_why_it_waits() {
    let s = Sandbox::new();
    s.add("", GATE);
    let script =
        "set -m; $Z run -- touch ran 2>err & until grep -q waiting err; do sleep 0.01; done; kill -INT $!; wait $!";
    s.shell(script).fails(130, "");
    assert_has(
        s.read("err"),
        "job 2: waiting for a slot in queue default, whose one slot is taken by job 1; it is next",
    );
    assert_has(s.read("err"), "detached");
    s.open_gate();
    s.zzz("wait 2").ok();
}

#[test]
fn the_largest_job_that_is_accepted_runs() {
    let s = Sandbox::new();
    let mut sizes = (0..4 << 20).rev().step_by(16);
    let size = sizes.find(|&size| {
        s.write("input", vec![b'x'; size]);
        s.zzz("add --stdin-file input -- wc -c").code == 0
    });
    assert!(size < Some((4 << 20) - 16), "no size was refused");
    assert_eq!(s.zzz("log -f 1").ok(), format!("{}\n", size.unwrap()));
}

#[test]
fn a_job_that_spoils_its_own_directory_holds_up_no_other() {
    let s = Sandbox::new();
    s.run("--retry 1 --backoff 0", "cd $ZZZ_JOB_DIR; rm job.sexp; mkdir job.sexp; false").fails(126, "cannot write in");
    s.zzz("run -- true").ok();
}
