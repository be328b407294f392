//! `zzz send` and `zzz receive`, between two homes.

use std::process::Child;

use serde_json::Value;

use crate::disks::Disk;
use crate::sandbox::{GATE, Output, Sandbox, ZZZ, assert_has, has_private_mounts, kill, until};
use crate::sshd::Sshd;
use crate::terminal::on_terminal;

/// It fails at its second step wherever `$THERE` is not set.
pub const HALF_WAY: &str = r#"(seq :name "half" (sh "echo first; echo $ZZZ_HOME >>$MARKS" :name "a")
    (sh "$ZZZ step inner -- printenv ZZZ_HOME; printf + | $ZZZ checkpoint append; [ \"$THERE\" ] && $ZZZ checkpoint load && $ZZZ output a")
    (run "sh" "-c" "md5sum <$0 && pwd" (file "data")))"#;

fn zzz_of(there: &Sandbox) -> String {
    let [root, home, traps] =
        [there.path(""), there.home.clone(), there.path("traps")].map(|it| it.display().to_string());
    format!("HOME={root} ZZZ_HOME={home} ZZZ_TRAPS={traps} THERE=yes {ZZZ}")
}

/// In the first, `$VIA` leads to the second.
fn pair() -> (Sandbox, Sandbox) {
    let (mut here, there) = (Sandbox::new(), Sandbox::new());
    lead(&mut here, &there);
    (here, there)
}

fn lead(here: &mut Sandbox, there: &Sandbox) {
    here.env.push(("VIA", format!("{} receive", zzz_of(there)).into()));
}

fn send(s: &Sandbox, words: &str) -> Output {
    s.shell(&format!(r#"$Z send {words} --via "$VIA""#))
}

fn begin_sending(s: &Sandbox, words: &str) -> Child {
    s.program("bash").args(["-c", &format!(r#"exec $Z send {words} --via "$VIA""#)]).spawn().unwrap()
}

/// As it has gone down the pipe.
fn bytes_sent(s: &Sandbox, words: &str) -> usize {
    let said: Value =
        serde_json::from_str(&s.shell(&format!(r#"$Z send {words} --json --via "tee wire | $VIA""#)).ok()).unwrap();
    let bytes = std::fs::metadata(s.path("wire")).unwrap().len();
    assert_eq!(said["bytes_sent"], bytes);
    bytes as usize
}

/// Gives its attachment's checksum.
pub fn fail_half_way(s: &Sandbox, size: &str) -> String {
    s.write("half.sexp", HALF_WAY);
    s.shell(&format!("head -c {size} /dev/urandom >data; MARKS=$PWD/marks $Z submit -f half.sexp"))
        .fails(1, "at step 2");
    s.shell("md5sum <data; rm data").ok()
}

pub fn assert_went_on(here: &Sandbox, there: &Sandbox, id: u64, checksum: &str) {
    there.zzz(&format!("wait {id}")).ok();
    let (home, work) = (here.home.display(), there.home.join(format!("jobs/0/{id}/work")));
    assert_eq!(
        there.zzz(&format!("log {id}")).ok(),
        format!("first\n{home}\n{home}\n++first\n{checksum}{}\n", work.display())
    );
    assert_eq!(here.read("marks"), format!("{home}\n"));
}

#[test]
fn a_half_finished_seq_moves_over_ssh_and_goes_on() {
    if !has_private_mounts() {
        return;
    }
    let (sshd, here, there) = (Sshd::start(), Sandbox::new(), Sandbox::new());
    let checksum = fail_half_way(&here, "3M");
    there.add("", "true");
    let to = format!("--to ssh://127.0.0.1:{} --ssh '{}'", sshd.port, sshd.ssh);
    here.shell(&format!("$Z send 1 {to} --zzz-path /nowhere/zzz")).fails(1, "--zzz-path says where");
    assert_eq!(here.states(), "failed");
    assert_eq!(here.shell(&format!("$Z send 1 {to} --zzz-path '{}'", zzz_of(&there))).ok(), "2\n");
    assert_went_on(&here, &there, 2, &checksum);
    assert_eq!(here.why(1), format!("moved to ssh://127.0.0.1:{}, where it is job 2", sshd.port));
    assert_eq!((here.states(), there.job(2)["via"].as_str()), ("moved".into(), Some("receive")));
    here.zzz("retry 1").fails(1, "has moved");
    here.zzz("wait 1").fails(1, "moved to");
}

#[test]
fn a_finished_step_is_not_run_again_there_whatever_its_run_record_has_lost() {
    for harm in ["sed -i /ended/d", "sed -i s/ended/endet/", "sed -i s/claimed/claimet/", "truncate -s -9", "rm"] {
        let (here, there) = pair();
        let checksum = fail_half_way(&here, "1K");
        here.shell(&format!("{harm} home/jobs/0/1/steps/a/run")).ok();
        send(&here, "1").ok();
        assert_went_on(&here, &there, 1, &checksum);
    }
}

#[test]
fn it_runs_in_the_recipients_environment_and_a_folder_of_its_own() {
    let (mut here, there) = pair();
    here.env.push(("SECRET", "hunter2".into()));
    let job = "echo ${SECRET-none} ${THERE-here} ${OWN-}; basename $PWD; echo warning >&2; exit 7";
    here.zzz("pause --queue default").ok();
    ["", "--env OWN=x --cwd /usr", "", "--cwd ."].into_iter().for_each(|flags| _ = here.add(flags, job));
    let followed = here.shell(r#"$Z send 1 -f --via "tee wire | $VIA""#);
    assert_eq!((followed.code, &*followed.stdout, &*followed.stderr), (7, "1\nnone yes\nwork\n", "warning\n"));
    here.shell(&format!("grep -rl hunter2 wire {}", there.home.display())).fails(1, "");
    assert_eq!(send(&here, "2 -f").stdout, "2\nnone yes x\nusr\n");
    assert_eq!(send(&here, "3 -f --with-env --cwd /etc").stdout, "3\nhunter2 here\netc\n");
    send(&here, "4 --set-queue gpu")
        .fails(0, "there, job 4 is in the queue default, since there is no queue named gpu");
    assert_eq!(there.job(4)["cwd"], here.job(4)["cwd"]);
    // Again, it only says where the job is, and follows it.
    assert_eq!(send(&here, "1 -f").code, 7);
    assert_eq!(there.json("ls --all").len(), 4);
}

#[test]
fn only_what_the_recipient_lacks_is_sent() {
    let (here, there) = pair();
    let add = |edit: &str| here.shell(&format!("{edit}; $Z add --attach data -- md5sum data")).ok();
    here.zzz("pause --queue default").ok();
    add("head -c 8M /dev/urandom >data");
    assert!((8 << 20..9 << 20).contains(&bytes_sent(&here, "1")));
    add("{ head -c 3M data; echo more; tail -c +3145729 data; } >new; mv new data");
    assert!((4096..150_000).contains(&bytes_sent(&here, "2")));
    assert!(bytes_sent(&here, "2 --copy") < 600);
    // A model that knows too little costs little.
    here.shell("$Z model rm $($Z model ls | cut -f1)").ok();
    assert!((600..5000).contains(&bytes_sent(&here, "2 --copy")));
    // One that knows too much costs only the asking.
    there.shell("$Z wait; $Z rm 1-4; rm -r home/depot").ok();
    until("the attachments to go", || there.shell("ls home/objects").ok().is_empty());
    assert!(bytes_sent(&here, "2 --copy") > 8 << 20);
    there.zzz("wait 5").ok();
    assert_has(there.zzz("log 5").ok(), &here.shell("md5sum data").ok()[..32]);
    // It knows its own attachments, however it has come by them.
    there.shell("rm -r home/depot").ok();
    assert!(bytes_sent(&here, "2 --copy") < 1000);
    // Or thinks that it does.
    there.shell("$Z wait; f=$(echo home/objects/*); chmod u+w $f; printf XX | dd of=$f bs=1 seek=5000000 conv=notrunc; $Z rm 5").ok();
    assert!((4096..150_000).contains(&bytes_sent(&here, "2 --copy")));
    there.shell("$Z wait 7 && $Z doctor && [ $(du -sk home/depot | cut -f1) -lt 1000 ]").ok();
}

#[test]
fn a_job_that_uses_what_the_recipient_knows_sends_only_the_call() {
    let (here, there) = pair();
    let steps: String = (0..100).map(|n| format!("(sh \": {}\")", n.to_string().repeat(1000))).collect();
    let again = r#"(define again (sh "[ -e twice ] || { touch twice; exit 1; }" :on-failure again))"#;
    here.write("library.sexp", format!("{again} (seq {steps} :on-success again)"));
    here.shell("$Z name publish library library.sexp --to served; $Z pause --queue default").ok();
    there.shell(&format!("$Z name resolve {}/zzz/*/library", here.path("served").display())).ok();
    here.submit(r#"(par (say "x") (use "zzz://self/library" :name "call") :on-success (use "zzz://self/library"))"#);
    assert!(bytes_sent(&here, "1") < 5000);
    there.zzz("wait").ok();
    let source = there.read("home/jobs/0/1/job.sexp");
    assert_eq!(["#1=(sh", ":on-failure #1#", ":on-success #1#"].map(|it| source.matches(it).count()), [1; 3]);
    assert_eq!(there.states(), "succeeded failed succeeded succeeded succeeded");
    // By now the model knows it too.
    here.submit(r#"(use "zzz://self/library" :name "other" :timeout 60)"#);
    assert!(bytes_sent(&here, "2") < 1000);
}

#[test]
fn a_cut_transfer_holds_the_job_and_resumes() {
    let ((here, there), elsewhere) = (pair(), Sandbox::new());
    let checksum = fail_half_way(&here, "8M");
    here.shell(r#"$Z send 1 --via "stdbuf -o0 head -c 6M | $VIA""#)
        .fails(1, "job 1 is held until it is sent again: the link was cut");
    here.kill_daemon();
    assert_has(here.why(1), "held in a hand-over to the home behind `stdbuf");
    here.shell(&format!("$Z send 1 --via '{} receive'", zzz_of(&elsewhere))).fails(1, "goes nowhere else");
    assert_eq!((here.states(), there.states(), elsewhere.states()), ("held".into(), String::new(), String::new()));
    assert!((2 << 20..5 << 19).contains(&bytes_sent(&here, "1")));
    assert_went_on(&here, &there, 1, &checksum);
}

#[test]
fn whichever_end_dies_in_the_hand_over_the_job_runs_once() {
    for (is_there, trap, has_landed) in
        [(true, "before-landing", false), (true, "after-landing", true), (false, "before-settling", true)]
    {
        let (here, there) = pair();
        let (checksum, end) = (fail_half_way(&here, "1K"), if is_there { &there } else { &here });
        end.set_trap(trap);
        let sender = begin_sending(&here, "1");
        kill(end.caught(trap));
        assert_ne!(Output::of(sender).code, 0);
        here.kill_daemon();
        there.shell("$Z wait; $Z daemon stop").ok();
        assert_eq!((here.states(), there.states().is_empty()), ("held".into(), !has_landed), "{trap}");
        assert_eq!(send(&here, "1").ok(), "1\n");
        assert_went_on(&here, &there, 1, &checksum);
        assert_eq!((here.states(), there.states()), ("moved".into(), "succeeded".into()));
        assert_eq!(there.shell("find home/depot/drafts home/depot/packs -mindepth 1").ok(), "");
    }
}

#[test]
fn a_job_that_has_been_taken_back_never_lands() {
    let (here, there) = pair();
    fail_half_way(&here, "1K");
    there.set_trap("before-landing");
    let late = begin_sending(&here, "1");
    there.caught("before-landing");
    send(&here, "1 --take-back").ok();
    there.release("before-landing");
    Output::of(late).fails(1, "taken back meanwhile");
    assert_eq!((here.states(), there.states()), ("failed".into(), String::new()));

    // Its waybill is void there, and this end has not heard.
    here.shell(r#"$Z send 1 --via "stdbuf -o0 head -c 20 | $VIA""#).fails(1, "held");
    let waybill = here.job(1)["handover"]["waybill"].as_str().unwrap().to_owned();
    there.shell(&format!("curl -sf --unix-socket home/socket -X POST zzz/v1/handovers/{waybill}/void")).ok();
    send(&here, "1").ok();
    assert_eq!(here.states(), "moved");

    here.add("--at tomorrow", "true");
    here.shell(r#"$Z send 2 --via "stdbuf -o0 head -c 20 | $VIA""#).fails(1, "held");
    here.zzz("send 2 --force --copy").fails(2, "cannot be used with");
    here.zzz("send 2 --take-back --force").fails(0, "may have it too");
    assert_has(here.why(2), "waiting for its time");
}

#[test]
fn a_power_cut_there_loses_no_job_that_has_moved_and_no_waybill() {
    if !has_private_mounts() {
        return;
    }
    let (mut here, disk) = (Sandbox::new(), Disk::new());
    lead(&mut here, &disk.0);
    disk.0.zzz("pause --queue default").ok();
    let checksum = fail_half_way(&here, "5M");
    here.set_trap("before-settling");
    let sender = begin_sending(&here, "1");
    kill(here.caught("before-settling"));
    Output::of(sender);
    disk.cut_power();
    assert_eq!(send(&here, "1").ok(), "1\n");
    disk.0.zzz("resume --queue default").ok();
    assert_went_on(&here, &disk.0, 1, &checksum);

    here.shell("head -c 70M /dev/urandom >large; $Z add --at tomorrow --attach large -- true").ok();
    send(&here, "2").fails(1, "job 2 stays here, since the recipient refuses it");
    assert_eq!((here.states(), disk.0.shell("ls disk/home/depot/packs").ok()), ("moved waiting".into(), String::new()));
}

#[test]
fn what_the_recipient_refuses_stays_as_it_was() {
    let (here, there) = pair();
    there.apply(r#"(hook "guard" (sh "grep -q forbidden && echo not by $ZZZ_VIA >&2 && exit 1; true") :on adding)"#);
    there.add("--key taken", "true");
    here.zzz("pause --queue default").ok();
    for (flags, script) in [
        ("", "echo forbidden"),
        ("--key taken", "true"),
        ("--user nobody", "true"),
        ("--needs GPU=1 --queue gpu", "true"),
        ("", "echo garbled"),
    ] {
        here.shell("$Z queue gpu --resource GPU=0; $Z pause --queue gpu").ok();
        here.add(flags, script);
    }
    for (id, why) in
        [(1, "not by receive"), (2, "job 1 has its key"), (3, "needs a `:cwd` or --cwd"), (4, "can never fit")]
    {
        send(&here, &id.to_string()).fails(1, why);
    }
    here.write(
        "garble.py",
        "import os\nwhile data := os.read(0, 65536):\n    os.write(1, data.replace(b'garbled', b'GARBLED'))",
    );
    here.shell(r#"$Z send 5 --via "python3 garble.py | $VIA""#).fails(1, "does not match its hash");
    here.shell(r#"$Z send 5 --via "echo Welcome to Debian; $VIA""#).fails(1, "it starts with \"Welcome to Debian\\n\"");
    here.shell("$Z send 5 --via '$Z receive'").fails(1, "this very home");
    assert_eq!((here.states(), there.states()), (["waiting"; 5].join(" "), "succeeded".into()));
    until("nothing to be left", || {
        there.shell("ls home/jobs/0 home/objects | tr -d '\\n'").ok() == "home/jobs/0:1home/objects:"
    });
    // One that is refused holds up no other.
    let several = send(&here, "1-5");
    assert_eq!((several.code, several.stdout.lines().count()), (1, 1));
}

#[test]
fn only_a_job_that_is_free_to_go_moves() {
    let (here, there) = pair();
    here.submit(&format!(
        r#"(seq (say "a" :rollback (say "undo")) (sh "touch at-b; [ \"$THERE\" ] || {GATE}") (sh "echo c"))"#
    ));
    here.add("--after 1", "true");
    until("its second step", || here.path("at-b").exists());
    send(&here, "1 --stop").fails(1, "is needed by job 2");
    send(&here, "2").fails(1, "needs job 1");
    here.zzz("cancel 2").ok();
    send(&here, "1").fails(1, "is running; --stop");
    send(&here, "1 --copy").fails(0, "starts from the beginning");
    assert_eq!(send(&here, "1 --stop -f").stdout, "2\nc\n");
    assert_eq!((here.states(), here.said()), ("moved cancelled".into(), "a".into()));
    assert_eq!(
        (there.read("home/jobs/0/1/work/said"), there.read("home/jobs/0/2/work/said")),
        ("a\n".into(), String::new())
    );
    here.zzz("rm 1").ok();
    assert_eq!(here.said(), "");

    // Where it cannot land, it does not start again by itself.
    there.add("--key taken", "true");
    here.add("--key taken", "touch begun; sleep 600");
    until("it to run", || here.path("begun").exists());
    send(&here, "3 --stop").fails(1, "has its key");
    assert_has(here.why(3), "paused");
    here.run("", "true").ok();
    send(&here, "4").fails(1, "nothing left to move");
    here.shell("$Z every tick 1d -- false; $Z schedule run tick; $Z wait").ok();
    send(&here, "5").fails(1, "belongs to a schedule");
}

#[test]
fn nothing_revives_a_job_that_is_held_or_has_moved() {
    let (here, there) = pair();
    here.run("--name idle", "false").fails(1, "");
    here.shell("$Z pause --queue default; $Z add --stdin a -- cat; $Z add --stdin b -- cat; $Z merge 2 3").ok();
    here.submit(r#"(par (say "a") (say "b"))"#);
    for (via, state) in [("stdbuf -o0 head -c 20 | $VIA", "held"), ("$VIA", "moved")] {
        for id in [1, 4, 5] {
            here.shell(&format!(r#"$Z send {id} --via "{via}""#));
            let verbs = "retry,retry --fresh,retry --with job.sexp,cancel,resume,rollback,edit --priority 1,split,merge 2,bundle create -o file,add --sh true --after";
            verbs.split(',').for_each(|verb| here.zzz(&format!("{verb} {id}")).fails(1, ""));
        }
        here.zzz("submit home/jobs/0/1").fails(1, state);
        assert_eq!(here.zzz("rm 1").code, i32::from(state == "held"));
    }
    assert_eq!((here.states(), there.json("ls --all").len()), ("merged merged moved moved".into(), 3));
}

#[test]
fn a_job_that_needs_a_held_one_does_not_wait_for_ever() {
    let (here, _there) = pair();
    here.shell("$Z add -- false; $Z add --after 1 -- true; $Z wait").ok();
    here.shell(r#"$Z send 1 --via "stdbuf -o0 head -c 20 | $VIA"; $Z retry 2"#).ok();
    send(&here, "1 --take-back").ok();
    assert_eq!(here.states(), "failed cancelled");
    here.shell("$Z pause --queue default; $Z add -- ./local").ok();
    let swept = send(&here, "2-3");
    assert_has(&swept.stderr, "runs ./local in a new folder");
    assert_eq!((swept.ok(), here.states()), ("1\n".into(), "failed cancelled moved".into()));
}

#[test]
fn its_own_folder_serves_its_rollbacks_its_edits_and_its_handlers() {
    let (here, there) = pair();
    let job = r#"(seq (sh "$ZZZ step make --rollback 'pwd >undone' -- true; cd $ZZZ_JOB_DIR; ln -s /etc link; mkdir ../../files; echo >../../files/x")
        (sh "echo made >made; false") :rollback-on manual :on-success (sh "cat made || basename $(dirname $PWD)"))"#;
    here.write("sub/job.sexp", job);
    here.shell("$Z submit -f sub/job.sexp; rm -r sub").ok();
    send(&here, "1 -f").fails(1, "goes without steps/1/link, files/x");
    there.write("job.sexp", job.replace("; false", ""));
    there.shell("$Z retry 1 --with job.sexp && $Z wait && $Z rollback 1").ok();
    assert_eq!(there.job(1)["steps"][0]["attempts"], 1);
    assert_eq!(there.read("home/jobs/0/1/work/undone"), format!("{}\n", there.home.join("jobs/0/1/work").display()));
    assert_eq!(there.shell("$Z rm 1; $Z retry 2; $Z wait; $Z log 2 --stdout").ok(), "made\n2\n");
}

#[test]
fn a_job_can_come_back_with_its_key_and_its_files() {
    let (here, mut there) = pair();
    lead(&mut there, &here);
    here.run("--key once", "echo x >>count; [ -e count ] && [ $(wc -l <count) = 2 ]").fails(1, "");
    assert_eq!(send(&here, "1 -f").code, 1);
    assert_eq!(send(&there, "1 -f").code, 0);
    assert_eq!(
        (here.add("--key once", "true"), here.states(), there.states()),
        (2, "moved succeeded".into(), "moved".into())
    );
}

#[test]
fn a_terminal_shows_how_far_it_has_got_and_hanging_up_only_detaches() {
    let (here, there) = pair();
    here.shell("head -c 2M /dev/urandom >data; $Z pause --queue default").ok();
    here.add("--attach data", "echo begun; sleep 600");
    there.set_trap("before-landing");
    let sender = on_terminal(&here, 100, r#"$Z send 1 --via "$VIA""#);
    until("the bar", || here.read("screen").contains(" MiB/2.0"));
    there.caught("before-landing");
    there.release("before-landing");
    Output::of(sender).ok();
    let mut follower = begin_sending(&here, "1 -f");
    let runs = |words: &[u8]| {
        there
            .processes()
            .iter()
            .any(|it| std::fs::read(format!("/proc/{}/cmdline", it.pid)).is_ok_and(|it| it.ends_with(words)))
    };
    until("it to follow", || runs(b"stand-in\x001\0"));
    follower.kill().and_then(|()| follower.wait()).unwrap();
    until("the other end to go", || !runs(b"stand-in\x001\0") && !runs(b"receive\0"));
    assert_eq!(there.states(), "running");
}
