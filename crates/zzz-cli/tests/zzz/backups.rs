//! `backup`, with the real rsync, on a local folder and over a real sshd.

use crate::sandbox::{Sandbox, assert_has, free_port, has_private_mounts, is_root, kill, until};
use crate::sshd::Sshd;

const TREE: &str = r#"mkdir -p src/sub/empty src/closed 'src/it'\''s a "dir"'; cd src
    for n in $(seq 40); do head -c 100K /dev/urandom >sub/$n; done
    ln sub/1 hard; ln -s sub/1 soft; ln -s /nowhere dangling; mkfifo fifo
    truncate -s 64M sparse; echo end >>sparse; echo a >$'new\nline'; echo b >$'\xff\xfe'; echo c >-rf; echo d >'back\#012slash'
    echo e >closed/in; chmod 555 closed; chmod 4711 sub/2; chmod 400 sub/3; touch -d 2001-01-01 sub/4; chown 33:7 sub/5 || true"#;

fn described(s: &Sandbox, folder: &str) -> String {
    s.shell(&format!(
        r"cd {folder} && find . -printf '%p %y %m %U:%G %Ts %l\n' | sort && find . -type f -exec md5sum {{}} + | sort &&
          [ hard -ef sub/1 ] && [ $(stat -c %b sparse) -lt 1000 ]"
    ))
    .ok()
}

fn snapshots(s: &Sandbox) -> Vec<String> {
    s.shell("cd dest; ls -d [0-9]*Z*").stdout.lines().map(String::from).collect()
}

fn killed_half_way_it_resumes(s: &Sandbox, from: &str, to: &str, ssh: &str) {
    s.shell(TREE).ok();
    // However late the blow comes, it is not published by then.
    s.set_trap("snapshot-synced");
    s.shell(&format!("$Z backup -d --from {from} --to {to} {ssh} --rsync-option --bwlimit=20M")).ok();
    // It is slow only until it has been struck.
    let copied = || s.shell("ls -i dest/.partial-*/sub").stdout;
    until("some files", || copied().lines().count() > 5);
    s.kill_everything();
    s.shell("rm -f traps/snapshot-synced*").ok();
    let early = copied();
    assert_eq!(snapshots(s), [""; 0]);
    s.zzz("wait 1").ok();
    assert_has(s.zzz("log 1").ok(), "going on with the snapshot that was interrupted");
    assert_has(s.shell("ls -i dest/latest/sub").ok(), early.lines().nth(2).unwrap());

    s.shell(&format!("cp -a dest/latest/. by-cp; $Z backup restore {to} {ssh} --into by-zzz")).ok();
    assert_eq!([described(s, "by-cp"), described(s, "by-zzz")], [(); 2].map(|()| described(s, "src")));
    assert_has(s.shell(&format!("$Z backup verify {to} {ssh}")).ok(), ": 47 files as copied\n");

    s.shell(&format!("echo new >src/sub/7; $Z backup --from {from} --to {to} {ssh} && $Z backup verify {to} {ssh}"))
        .ok();
    let [old, new] = &snapshots(s)[..] else { panic!() };
    s.shell(&format!(
        "cd dest; [ {old}/sub/6 -ef {new}/sub/6 ] && cmp {old}/sub/7 ../by-cp/sub/7 && cmp {new}/sub/7 ../src/sub/7"
    ))
    .ok();
    s.shell("chmod -R u+w .").ok();
}

#[test]
fn a_real_tree_restores_identically() {
    killed_half_way_it_resumes(&Sandbox::new(), "src", "dest", "");
}

#[test]
fn the_same_to_and_from_a_real_sshd() {
    if !has_private_mounts() {
        return;
    }
    let sshd = Sshd::start();
    let (port, ssh) = (sshd.port, format!("--ssh '{}'", sshd.ssh));
    killed_half_way_it_resumes(&Sandbox::new(), "src", &format!("ssh://127.0.0.1:{port}$PWD/dest"), &ssh);
    let s = Sandbox::new();
    killed_half_way_it_resumes(&s, "127.0.0.1:$PWD/src", "dest", &ssh.replace("-i", &format!("-p {port} -i")));

    let odd = format!(r#"ssh://127.0.0.1:{port}"$PWD/it's \$(touch x) a dir""#);
    s.shell(&format!(
        "for _ in 1 2; do $Z backup --from src/closed --to {odd} {ssh} --keep 1 || exit; done; cat it*/2*/in"
    ))
    .ok();
    s.shell(&format!("$Z backup --from src --to ssh://127.0.0.1:{}/x {ssh} --retry 1 --backoff 0", free_port()))
        .fails(1, "cannot reach");
    assert_has(s.why(5), "attempt 2 exited with status 75 (cannot reach");
}

#[test]
fn resuming_never_changes_an_older_snapshot() {
    let s = Sandbox::new();
    s.shell("mkdir src; echo a >src/a; echo b >src/b; chmod 644 src/a; $Z backup --from src --to dest").ok();
    s.set_trap("snapshot-synced");
    s.zzz("backup -d --from src --to dest --backoff 0").ok();
    let process = s.caught("snapshot-synced");
    assert_eq!(s.zzz("backup ls dest").ok().lines().count(), 1);
    s.shell("chmod 600 src/a; rm src/b").ok();
    s.set_trap("snapshot-renamed");
    kill(process);
    kill(s.caught("snapshot-renamed"));
    s.zzz("wait 2").ok();
    assert_eq!(s.shell("cd dest; for it in 2*; do stat -c %a $it/a; done; ls latest").ok(), "644\n600\na\n");
}

#[test]
fn it_prunes_only_its_own_and_only_after_a_success() {
    let s = Sandbox::new();
    s.shell("mkdir -p src/cache other dest/2001-01-01T000000Z; touch src/a src/a.o src/cache/x other/b; $Z backup --from other --to dest").ok();
    let back_up = || s.zzz("backup --from src --to dest --keep 1 --keep-monthly 2 --exclude *.o --exclude /cache");
    for day in ["01-15", "02-01", "02-20", "03-01", "03-02"] {
        s.set_clock(&format!("2040-{day}T12:00:00Z"));
        back_up().ok();
    }
    let days = || snapshots(&s).iter().map(|name| name[..10].to_owned()).collect::<Vec<_>>();
    assert_eq!((&*days()[0], &days()[2..]), ("2001-01-01", &["2040-02-20".into(), "2040-03-02".to_owned()][..]));
    assert_eq!(s.shell("ls -A dest/latest; ls -d dest/.[pt]*").stdout, "a\n");

    let before = days();
    s.shell("mv src gone").ok();
    back_up().fails(1, "is missing");
    s.shell("mkdir src").ok();
    back_up().fails(1, "is suddenly empty");
    s.shell("mkdir src/only-folders").ok();
    back_up().fails(1, "it had 1 file, and has 0");
    s.shell("$Z backup --from other --from gone --to dest && rm other/b").ok();
    s.zzz("backup --from other --from gone --to dest --keep 1").fails(1, "other is suddenly empty");
    assert_eq!((&days()[..4], days().len()), (&before[..], 5));
    s.zzz("backup --from src --to dest --force").ok();
}

#[test]
fn a_destination_that_is_no_longer_mounted_is_refused() {
    if !has_private_mounts() {
        return;
    }
    let s = Sandbox::new();
    s.shell("mkdir src disk; touch src/a; mount -t tmpfs none disk; $Z backup --from src --to disk/here; umount disk")
        .ok();
    s.zzz("backup --from src --to disk/here").fails(1, "is it mounted?");
    s.shell("ln -s disk link; cd src; $Z backup --from ../src --to ../link/here").fails(1, "is it mounted?");
    s.shell("echo none $PWD/disk tmpfs noauto >fstab; LIBMOUNT_FSTAB=$PWD/fstab $Z backup --from src --to disk/new")
        .fails(1, "nothing is mounted on");
    assert_eq!(s.shell("ls -A disk").ok(), "");

    // After a power cut, a file may have its size and its time, and not its content.
    s.shell("echo good >src/a; truncate -s 16M image; mkfs.ext4 -q image; mount -o loop image disk").ok();
    s.set_trap("snapshot-synced");
    s.zzz("backup -d --from src --to disk/here --force").ok();
    s.caught("snapshot-synced");
    s.kill_everything();
    s.shell("cd disk/here/.partial-*; echo evil >a; touch -r ~/src/a a; cd; umount disk; mount -o loop image disk; $Z wait 5").ok();
    assert_eq!(s.shell("cat disk/here/latest/a; $Z backup verify disk/here >&2 && umount disk").ok(), "good\n");
}

#[test]
fn two_runs_take_turns_and_a_destination_is_no_part_of_its_source() {
    let s = Sandbox::new();
    s.write("src/a", "a");
    s.set_trap("snapshot-synced");
    s.shell("$Z queue default --slots 2; $Z backup -d --from src --to 'src/[dest]'").ok();
    s.caught("snapshot-synced");
    s.shell("$Z backup -d --from src --to 'src/[dest]'").ok();
    until("the second to wait", || {
        s.job(2)["progress"].as_str().is_some_and(|it| it.starts_with("waiting for another backup"))
    });
    s.release("snapshot-synced");
    assert_eq!(s.shell("$Z wait 1 2; cd src/?dest?; find 2* -mindepth 1 -printf '%P %n\\n'").ok(), "a 2\na 2\n");
}

#[test]
fn verify_finds_what_has_rotted_or_gone_and_restore_overwrites_nothing() {
    let s = Sandbox::new();
    s.shell("mkdir -p src/d; for it in a b c d/e; do echo $it >src/$it; done; $Z backup --from src --to dest; $Z backup --from src --to dest").ok();
    s.zzz("backup verify dest").ok();
    s.zzz("backup restore dest --into src").fails(1, "is not empty");
    assert_eq!(s.shell("$Z backup restore dest 20 --into out --only d/e; find out -type f").ok(), "out/d/e\n");
    s.shell("cd dest/latest; echo x >a; touch -r ~/src/a a; echo longer >b; rm c").ok();
    s.zzz("backup verify dest").fails(1, "damaged or changed: a\ndamaged or changed: b\n");
    s.zzz("backup verify dest").fails(1, "1 file as copied, 2 damaged or changed, 1 missing");
    s.shell("cd dest/latest; mv d/e d/f").ok();
    s.zzz("backup verify dest").fails(1, "missing: c\nmissing: d/e\nextra: d/f\n");
    s.zzz("backup restore dest --into dest/latest/out").fails(1, "is among the snapshots");
    s.zzz("backup list src").fails(1, "there are no backups in");

    if is_root() {
        s.shell("chmod 755 .; chmod 600 src/b; mkdir -m 777 open bin; cp $Z bin; $Z daemon stop; bin/zzz daemon start")
            .ok();
        s.zzz("backup --from src --to open --user nobody").fails(1, "some files could not be copied");
        assert_eq!(s.shell("ls open").ok(), "");
    }
}

#[test]
fn an_hourly_backup_leaves_a_monthly_one_of_the_same_folder_alone() {
    let s = Sandbox::new();
    s.write("src/a", "a");
    let every = |name| format!(r#"(every "{name}" "@yearly" (backup (from "src") (to "dest") :keep 1))"#);
    s.apply(&(every("hourly") + &every("monthly")));
    s.shell("for it in monthly hourly hourly; do $Z schedule run $it && $Z wait; done").ok();
    assert_has(s.shell("cd src; $Z backup --from ../src --to ../dest --keep 1").ok(), "left alone: 2 snapshots");
    let listed = s.json("backup list dest");
    let policies: Vec<_> = listed.iter().map(|it| it["policy"].as_str().unwrap()).collect();
    assert_eq!(policies, ["schedule monthly, keep 1", "schedule hourly, keep 1", "keep 1"]);
    s.shell(&format!("$Z backup --from src --to dest --keep 1 --series {}", listed[0]["series"])).ok();
    assert_eq!(snapshots(&s).len(), 1);
}

#[test]
fn one_source_of_several_or_one_that_empties_half_way_is_refused_too() {
    let s = Sandbox::new();
    s.shell("mkdir a b; for n in $(seq 100); do echo $n >a/$n; head -c 100K /dev/urandom >b/$n; done").ok();
    s.shell("$Z backup --from a --from b --to both --keep 1; rm a/*; touch a/.keep").ok();
    s.zzz("backup --from a --from b --to both --keep 1").fails(1, "a is all but empty: it had 100 files, and has 1");

    s.shell("$Z backup --from b --to dest --keep 1; touch b/*").ok();
    s.zzz("backup -d --from b --to dest --keep 1 --rsync-option --bwlimit=1M").ok();
    until("a part", || s.shell("ls dest/.partial-*").stdout.lines().count() > 12);
    s.shell("rm b/*; $Z wait 4").fails(1, "b is suddenly empty");
    assert_eq!(s.shell("$Z backup verify dest >&2 && ls dest/latest | wc -l").ok(), "100\n");
    s.zzz("backup --from b --to dest --rsync-option -vq").fails(2, "cannot silence");
}

#[test]
fn a_change_within_one_second_is_seen_and_old_checksums_go_only_when_unused() {
    let s = Sandbox::new();
    s.shell(
        "mkdir src; echo going >src/gone; touch -d @500 src/gone; echo same >src/a; ln src/a src/b; ln src/a src/c",
    )
    .ok();
    let back_up = |text: &str, tenths| {
        s.shell(&format!("echo {text} >src/f; touch -d @1000.{tenths} src/f; $Z backup --from src --to dest --keep 1"))
            .ok();
    };
    back_up("old", 1);
    // The checksums are thinned at the 64th.
    s.shell(r#"rm src/gone src/a src/c; sed -i 's/"number":1/"number":63/' dest/.zzz/made/*"#).ok();
    back_up("new", 9);
    assert_eq!(
        s.shell("$Z backup verify dest >&2 && cat dest/latest/f; grep -c gone dest/.zzz/*.sums").stdout,
        "new\n0\n"
    );
}

/// `--ssh ./rsh` leads to this machine. Once it has passed on so many bytes it runs `then`, in the first rsync only.
/// By that name, rsync leaves its pipes blocking, as `head` and `cat` need.
fn link(s: &Sandbox, bytes: u32, then: &str) {
    let script = format!(
        "#!/bin/sh\ncd {:?}; shift\n[ $1 = rsync ] && mkdir used 2>/dev/null || exec sh -c \"$*\"\n\
         mkfifo pipe; {{ stdbuf -o0 head -c {bytes}; {then}; cat; }} <pipe &\nexec sh -c \"$*\" >pipe",
        s.root.path()
    );
    s.write("rsh", script);
    s.shell("chmod +x rsh; rm -rf used pipe").ok();
}

#[test]
fn a_remote_source_is_no_pattern() {
    let s = Sandbox::new();
    link(&s, 0, "true");
    s.shell(r"mkdir -p 's\*[1]/p' 's*1'; touch 's*1/other' 's\*[1]/p/'{'[id]',d}.js").ok();
    s.shell(r"$Z backup --from 'x:s\*[1]' --to dest --ssh ./rsh").ok();
    s.shell("$Z backup restore x:dest --ssh ./rsh --into out --only 'p/[id].js'").ok();
    assert_eq!(s.shell("ls dest/latest out/p").ok(), "dest/latest:\np\n\nout/p:\n[id].js\n");
}

#[test]
fn a_file_may_grow_or_shrink_while_it_is_backed_up() {
    let s = Sandbox::new();
    s.shell("mkdir src; head -c 4M /dev/urandom >src/a; echo one >src/log").ok();
    link(&s, 50_000, "echo two >>src/log");
    s.zzz("backup --from x:src --to dest --ssh ./rsh").ok();
    assert_eq!(s.shell("$Z backup verify dest >&2 && cat dest/latest/log").ok(), "one\ntwo\n");

    link(&s, 50_000, "echo rotated >src/a");
    assert_has(s.zzz("backup --from x:src --to other --ssh ./rsh").ok(), "tries those once more");
    assert_eq!(s.shell("$Z backup verify other >&2 && cat other/latest/a").ok(), "rotated\n");
}

#[test]
fn a_file_that_was_cut_off_is_not_taken_for_its_namesake_or_left_in_the_snapshot() {
    for change in ["echo new >src/a/data", "rm src/b/data"] {
        let s = Sandbox::new();
        s.shell("mkdir -p src/{a,b}; echo old >src/a/data; head -c 4M /dev/urandom >src/b/data").ok();
        link(&s, 1_000_000, &format!("{change}; exit"));
        let log = s.zzz("backup --from x:src --to dest --ssh ./rsh --backoff 0").ok();
        assert!(log.contains("going on with") && !log.contains("once more"), "{log}");
        s.shell("diff -r src dest/latest && $Z backup verify dest").ok();
    }
}

#[test]
fn no_name_is_a_comment_and_no_option_abbreviates_the_totals() {
    let s = Sandbox::new();
    s.shell("mkdir src; seq 1000 >'src/#a#'; echo b >'src/;b'").ok();
    s.set_trap("snapshot-synced");
    s.zzz("backup -d --from src --to dest --backoff 0 --rsync-option=-h").ok();
    let process = s.caught("snapshot-synced");
    s.shell("rm dest/.zzz/*.sums").ok();
    kill(process);
    s.shell("$Z wait 1 && $Z backup verify dest").ok();
    assert_eq!(s.json("backup ls dest")[0]["bytes"], 3895);
}

#[test]
fn restoring_one_path_leaves_the_folders_above_it_alone() {
    let s = Sandbox::new();
    s.shell("mkdir -p srv/www/deep; echo a >srv/www/deep/a; chmod 710 srv/www/deep; $Z backup --from srv --to dest")
        .ok();
    let restore = "$Z backup restore dest --into srv --only www/deep/a";
    let modes = "stat -c %a srv srv/www srv/www/deep; cat srv/www/deep/a";
    assert_eq!(
        s.shell(&format!("rm -r srv/www/deep; chmod 700 srv srv/www; {restore} && {modes}")).ok(),
        "700\n700\n710\na\n"
    );
    s.shell(&format!("echo b >srv/www/deep/a; chmod 750 srv/www/deep; {restore}")).fails(1, "srv/www/deep/a exists");
    assert_eq!(s.shell(&format!("{restore} --force && {modes}")).ok(), "700\n700\n750\na\n");
    s.zzz("backup restore dest --into new --only nope").fails(1, "there is no nope in");
    assert!(!s.path("new").exists());
}

#[test]
fn the_command_that_a_refusal_gives_sets_its_schedule_going_again() {
    let s = Sandbox::new();
    s.write("my src/a", "a");
    s.apply(r#"(every "nightly" "@yearly" (backup (from "my src") (to "dest") :keep 1 :exclude "*.o"))"#);
    let run = || s.shell("$Z wait $($Z schedule run nightly)");
    run().ok();
    s.shell("rm my*/a").ok();
    run().fails(1, "suddenly empty");
    let log = s.shell("$Z log 2 2>&1").ok();
    s.shell(&format!("$Z {}", log.split_once(": zzz ").unwrap().1)).ok();
    run().ok();
    assert_eq!(snapshots(&s).len(), 1);
}
