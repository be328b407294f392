//! Full disks and power cuts, on a small ext4 image that is mounted where only this test can see it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, has_private_mounts, until};
use crate::steps::attempt;

/// A sandbox whose home is on the image. What its jobs write elsewhere outlasts a power cut, and is the judge.
pub struct Disk(pub Sandbox);

impl Disk {
    pub fn new() -> Self {
        Self::under(Sandbox::new())
    }

    fn under(mut s: Sandbox) -> Self {
        s.shell("truncate -s 64M image && mkfs.ext4 -q -b 4096 -m 0 -N 2000 image && mkdir disk").ok();
        s.home = s.path("disk/home");
        let disk = Self(s);
        disk.mount();
        disk
    }

    fn mount(&self) {
        // With no periodic commit of the journal, only what zzz syncs reaches the image.
        self.0.shell("mount -o loop,commit=600 image disk").ok();
    }

    fn unmount(&self) {
        // Another test's new mount namespace, or a process's last moments, may keep it busy briefly.
        until("the image to be unmounted", || self.0.shell("umount disk").code == 0);
    }

    /// The copy has just what had reached the device. It then takes the place of the image, page cache and all.
    pub fn cut_power(&self) {
        self.0.kill_everything();
        self.0.shell("cp --sparse=always image survivor").ok();
        self.unmount();
        self.0.shell("mv survivor image").ok();
        self.mount();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.0.kill_everything();
        self.0.shell("umount --lazy disk");
    }
}

/// Cuts the power at seeded moments under a workload, and lists the promises that were broken.
fn broken_by_power_cuts(disk: &Disk, cuts: u32) -> Vec<String> {
    let Disk(s) = disk;
    s.shell("$Z queue default --slots 3 && $Z daemon stop && sync -f disk").ok();
    let mut random = fastrand::Rng::with_seed(1);
    for cut in 0..cuts {
        let job = "echo $0 $ZZZ_ATTEMPT >>starts; echo output; sleep 0.0$1";
        let add = format!(
            "id=$($Z add --name $n --on-interrupt rerun -- sh -c '{job}' $n $((i % 4))) && echo $id $n >>acknowledged"
        );
        let acknowledged = s.read("acknowledged").lines().count() + random.usize(1..8);
        let mut workload = s
            .program("sh")
            .args(["-c", &format!("for i in $(seq 1000); do n=job-{cut}-$i; {add}; done")])
            .spawn()
            .unwrap();
        until("some jobs", || {
            s.read("acknowledged").lines().count() >= acknowledged || workload.try_wait().unwrap().is_some()
        });
        std::thread::sleep(Duration::from_micros(random.u64(0..20_000)));
        disk.cut_power();
        workload.wait().unwrap();
    }

    let listed = s.shell("$Z wait && $Z doctor >&2 && $Z ls --state succeeded | cut -f1,7 | tr '\\t' ' '");
    let succeeded: BTreeSet<_> = listed.stdout.lines().collect();
    let (acknowledged, starts) = (s.read("acknowledged"), s.read("starts"));
    let has_started = |job: &str| starts.contains(&format!("{} ", job.split_once(' ').unwrap().1));
    let lost = acknowledged
        .lines()
        .filter(|job| !succeeded.contains(job) || !has_started(job))
        .map(|job| format!("lost: {job}"));
    let mut seen = BTreeSet::new();
    let twice = starts.lines().filter(|start| !seen.insert(*start)).map(|start| format!("started twice: {start}"));
    let reruns = starts.lines().filter(|start| !start.ends_with(" 1")).count();
    println!("{cuts} power cuts, {} acknowledged jobs, {reruns} reruns", acknowledged.lines().count());
    lost.chain(twice).collect()
}

#[test]
fn power_cuts_lose_no_job_and_start_no_attempt_twice() {
    if has_private_mounts() {
        let disk = Disk::new();
        assert_eq!(broken_by_power_cuts(&disk, 25), [""; 0]);
        assert_has(disk.0.zzz("trace").ok(), "was interrupted: its machine, container or disk went down");
    }
}

#[test]
fn the_power_cut_test_fails_when_syncing_is_turned_off() {
    if has_private_mounts() {
        let mut disk = Disk::under(Sandbox::lone());
        disk.0.env.push(("LD_PRELOAD", "libeatmydata.so".into()));
        assert!(broken_by_power_cuts(&disk, 2).iter().any(|broken| broken.starts_with("lost")));
    }
}

#[test]
fn after_another_boot_only_a_whole_exit_record_counts() {
    if !has_private_mounts() {
        return;
    }
    let disk = Disk::new();
    let Disk(s) = &disk;
    s.add("--queue timed", &format!("echo $$ >ends; {GATE}; echo kept; exit 6"));
    let keeper = crate::sandbox::parent(s.process_in("ends"));
    s.add("--queue timed", "echo $$ >runs; exec sleep 600");
    s.process_in("runs");
    s.set_trap("before-claim");
    s.add("--queue timed", "touch never");
    s.caught("before-claim");
    s.kill_daemon();
    s.open_gate();
    until("the first keeper to finish alone", || !keeper.is_alive());
    disk.cut_power();
    // Whatever the cut has spared of these, they may as well have been torn.
    s.write("disk/home/jobs/0/2/job.sexp", "\0\0\0");
    s.write("disk/home/jobs/0/2/run", "0123 {\"gener");

    s.zzz("wait").ok();
    assert_eq!(s.states(), "failed interrupted interrupted");
    assert_eq!((s.job(1)["exit_code"].as_u64(), s.zzz("log 1").ok()), (Some(6), "kept\n".into()));
    assert!(!s.path("never").exists());
    until("the main file to be mended", || s.read("disk/home/jobs/0/2/job.sexp").contains("exec sleep 600"));
    s.shell("$Z doctor && $Z edit 2 -- true && $Z retry --state interrupted && $Z wait 2 3").ok();
}

#[test]
fn with_no_space_and_then_no_inodes_jobs_are_refused_kept_and_cancelled() {
    if !has_private_mounts() {
        return;
    }
    let disk = Disk::new();
    let Disk(s) = &disk;
    let fillers = [
        ("space", "cat /dev/zero >disk/fill/a; sync -f disk; cat /dev/zero >disk/fill/b"),
        ("inodes", "cd disk/fill; touch $(seq 2000)"),
    ];
    for (lacking, fill) in fillers {
        let [victim, waiting, unwanted] =
            ["echo $$ >victim; exec sleep 600", "echo waited", "false"].map(|job| s.add("", job));
        let talker = s.add("--queue timed", &format!("echo $$ >talker; {GATE}; seq 100000; exit 5"));
        let [process, _] = ["victim", "talker"].map(|file| s.process_in(file));
        s.shell(&format!("mkdir disk/fill; {fill}")).fails(1, "No space left");

        s.zzz("add -- true").fails(1, &format!("has no {lacking} left; free some"));
        s.kill_daemon();
        s.zzz(&format!("cancel {victim} {unwanted}")).ok();
        assert!(!process.is_alive());
        assert_has(s.why(waiting), &format!("has no {lacking} left"));
        s.open_gate();
        s.zzz(&format!("wait {talker}")).fails(1, "KiB of its output could not be written)");
        s.zzz("doctor").fails(1, lacking);

        let recovered = s.spawn(&format!("log -f {waiting}"), &[]);
        s.shell("rm -r disk/fill go victim talker").ok();
        assert_eq!(Output::of(recovered).ok(), "waited\n");
        assert_eq!(s.job(waiting)["attempts"], 1);
    }
    s.zzz("run -- true").ok();
    s.zzz("doctor").ok();
}

#[test]
fn a_change_too_large_for_the_disk_gives_its_space_back() {
    if has_private_mounts() {
        let disk = Disk::under(Sandbox::lone());
        let Disk(s) = &disk;
        s.shell("$Z pause --queue default; yes true | head -40000 | $Z add --lines - && $Z queue default --slots 1")
            .ok();
        s.shell("fallocate -l $(($(df -B1 --output=avail disk | tail -1) - 2000000)) disk/fill").ok();
        s.zzz("cancel --queue default").fails(1, "no space left");
        s.zzz("run --queue timed -- true").ok();
        assert_eq!(s.json("queue default")[0]["counts"]["waiting"], 40_000);
        s.kill_daemon();
        s.shell("rm disk/fill; $Z doctor").ok();
    }
}

/// strace kills each command as it enters each call that writes, in turn. The last round of each is not killed.
#[test]
fn steps_and_checkpoints_survive_a_kill_and_a_power_cut_at_every_write() {
    if !has_private_mounts() {
        return;
    }
    let disk = Disk::new();
    let Disk(s) = &disk;
    let (first, second) = ("$Z step one -- sh -c 'echo $ZZZ_ATTEMPT'", "$Z step two -- sh -c 'echo $ZZZ_ATTEMPT'");
    let cases = [
        (first, second, format!("{first}; {second}"), ["1\n2\n", "1\n1\n"]),
        ("$Z checkpoint append a", "$Z checkpoint save b", "$Z checkpoint load".into(), ["a\n", "b\n"]),
        ("$Z checkpoint save a", "$Z checkpoint append b", "$Z checkpoint load".into(), ["a\n", "a\nb\n"]),
    ];
    let (mut round, mut outcomes) = (0, BTreeSet::new());
    for (case, (before, victim, after, [without, with])) in cases.iter().enumerate() {
        for call in ["/^mkdir", "pwrite64", "write", "fdatasync", "fsync", "/^rename"] {
            for nth in 1.. {
                round += 1;
                let folder = format!("disk/jobs/{round}/1");
                let kill = format!("strace -o /dev/null -e inject={call}:signal=KILL:when={nth}");
                let code = attempt(s, &folder, 1, &format!("{before} && {kill} {victim}; exit $?")).code;
                disk.cut_power();
                let state = attempt(s, &folder, 2, after).ok();
                assert!(
                    state == *with || code == 137 && state == *without,
                    "{victim} at {call} {nth}: {code} {state:?}"
                );
                outcomes.insert((case, state));
                if code != 137 {
                    break;
                }
            }
        }
    }
    println!("{round} power cuts");
    assert_eq!(outcomes.len(), 2 * cases.len());
}

#[test]
fn on_a_full_disk_steps_and_checkpoints_fail_and_keep_their_last_state() {
    if !has_private_mounts() {
        return;
    }
    let disk = Disk::new();
    let run = |number, script: &str| attempt(&disk.0, "disk/job", number, script);
    run(1, "$Z checkpoint save good && $Z step one -- echo kept").ok();
    disk.0.shell("cat /dev/zero >disk/a; sync -f disk; cat /dev/zero >disk/b");
    for command in ["checkpoint save", "checkpoint append"] {
        run(2, &format!("seq 200000 | $Z {command}")).fails(1, "No space left");
    }
    run(2, "$Z step two -- seq 200000 >/dev/null").fails(125, "No space left");
    assert_eq!(run(2, "$Z checkpoint load && $Z step one -- echo kept").ok(), "good\nkept\n");
    assert_eq!(run(3, "rm disk/a; $Z step two -- seq 200000 | wc -l").ok(), "200000\n");
}
