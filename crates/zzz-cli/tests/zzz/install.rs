//! `zzz daemon install`, and what `doctor` says of reboots. systemd reads the unit; a script stands in for its manager.

use crate::sandbox::{GATE, Sandbox, assert_has, has_private_mounts, until};

/// It starts the unit's own command line, and waits for the daemon as `Type=notify` would.
const SYSTEMCTL: &str = r#"#!/bin/bash
echo "$*" >>~/asked
unit=$(ls ~/.config/systemd/user/$4 /etc/systemd/system/$4 2>/dev/null)
case $3 in
  enable) touch ~/enabled$1 ;;
  disable) rm ~/enabled$1 ;;
  is-enabled) test -e ~/enabled$1 ;;
  restart) eval "$(sed -n 's/^ExecStart=/BY=systemd exec /p' $unit)" >/dev/null 2>~/journal </dev/null &
           until grep -qs listening ~/journal; do sleep 0.01; done; rm ~/journal ;;
esac
"#;

#[test]
fn systemd_accepts_the_unit_however_the_home_is_spelt() {
    let mut s = Sandbox::new();
    s.home = s.path("a \"home\" 100%é");
    for manager in ["--user", "--system"] {
        let verified = s.shell(&format!(
            "$Z daemon install --print {manager} >zzz.service && systemd-analyze verify ./zzz.service"
        ));
        assert!(verified.code == 0 && !verified.stderr.contains("zzz.service"), "{verified:?}");
        assert_has(s.read("zzz.service"), "\nKillMode=process\n");
        assert_has(s.read("zzz.service"), r#"/a \x22home\x22 100%%\xc3\xa9""#);
    }
    assert!(!s.home.exists());
}

#[test]
fn the_unit_stops_the_work_only_when_all_goes_down() {
    let s = Sandbox::new();
    s.write("bin/systemctl", "#!/bin/sh\ncat ~/state\n");
    s.add("", GATE);
    let stop = "$Z daemon install --print | sed -n 's/\\$\\$/$/g; s/^ExecStop=//p' >stop; chmod +x bin/*; PATH=~/bin:$PATH sh stop";
    for (state, left) in [("running", "running"), ("stopping", "interrupted")] {
        s.write("state", state);
        s.shell(stop).ok();
        assert_eq!(s.states(), left);
    }
}

#[test]
fn once_installed_the_daemon_is_systemds_and_work_goes_on() {
    if !has_private_mounts() {
        return;
    }
    let mut s = Sandbox::new();
    s.write("bin/systemctl", SYSTEMCTL);
    s.write("bin/loginctl", "#!/bin/sh\necho not allowed >&2; exit 1\n");
    s.shell(
        "set -e; chmod +x bin/*; for f in /run /etc/systemd/system /var/lib/systemd; do mount -t tmpfs none $f; done",
    )
    .ok();
    s.env.push(("PATH", format!("{}:/usr/bin:/bin", s.path("bin").display()).into()));
    let job = s.add("", GATE);
    assert!(!s.zzz("doctor").ok().contains("boot"));
    s.zzz("every s 90d -- true").ok();
    assert_has(s.zzz("doctor").ok(), "knows of nothing that starts the daemon after a reboot");
    s.zzz("daemon install").fails(1, "daemon run --take-over");

    s.shell("mkdir -p /run/systemd/system").ok();
    let is_systemds = || {
        std::fs::read_to_string(format!("/proc/{}/environ", s.daemon().unwrap().pid)).unwrap().contains("BY=systemd")
    };
    assert_has(s.zzz("daemon install --user").stderr, "it runs only while you are logged in");
    assert_has(s.zzz("doctor").ok(), "logging out ends the daemon");
    s.shell(
        "$Z daemon install --remove && $Z daemon install && ls /etc/systemd/system/zzz-*.service && $Z daemon restart",
    )
    .ok();
    assert_has(s.zzz("doctor").ok(), "systemd starts the daemon, as the system unit");
    assert!(is_systemds() && s.job(job)["state"] == "running");
    s.open_gate();
    until("the job", || s.states() == "succeeded");
    s.zzz("daemon stop").ok();
    assert_has(s.zzz("doctor").ok(), "not running, so nothing timed is run");
}
