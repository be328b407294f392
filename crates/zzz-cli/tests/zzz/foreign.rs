//! Other programs' files. supervisord itself is the judge of what its own mean.

use std::collections::BTreeMap;

use rustix::process::Signal;

use crate::sandbox::{Sandbox, Up, assert_has, until};

/// Writes down how it was started. It then exits in each of the ways that `$PLAN` lists, one a run, and at last stays.
const REPORTER: &str = r#"#!/bin/sh
    me=$SUPERVISOR_GROUP_NAME-$SUPERVISOR_PROCESS_NAME; record=$OUT/$me
    echo $me >>$OUT/.order
    for signal in TERM INT USR2; do trap "echo stopped by $signal >>$record; echo $me >>$OUT/.stops; kill \$!; exit" $signal; done
    {
      printf '[%s]' "$@"; echo " in ${PWD#$BASE} as $(id -u) with $(umask)"
      env | grep -v '^\(ZZZ\|PWD=\|OLDPWD=\|HOME=\|USER=\|LOGNAME=\|LC_CTYPE=\|SHLVL=\|_=\)' | sort | sed "s|$BASE||g"
    } >>$record
    echo "out of $me"; echo "error of $me" >&2
    set -- $PLAN stay; shift $(($(grep -c ' as .* with ' $record) - 1))
    case $1 in
      stay) sleep 600 & touch $OUT/.$me.stays; wait ;;
      late-*) sleep 1.5; exit ${1#late-} ;;
      *) exit $1 ;;
    esac"#;

const MAIN: &str = r#"
[supervisord]
nodaemon=true
logfile=%(here)s/supervisord.log
childlogdir=%(here)s
umask=077
environment=OUT="%(here)s/out",COMMON='from the top',SHADOWED=top;SHARE="100%%%%"

[include]
files = conf.d/*.conf

[group:pair]
programs=second,first
priority=20

[program:quoting]
command=%(here)s/reporter plain "two words" 'single "inner"' "esc\"aped \\ \n" back\ slash '' 100%% a;b a#b $HOME * ; comment
    continued %(program_name)s %(group_name)s %(ENV_GIVEN)s "%(ENV_GIVEN)s" %(ENV_COMMON)s %(ENV_OWN)s %(host_node_name)s
environment=OWN="a,b=c",SHADOWED='own value',BARE=/usr/bin:x-1.2,
    EMPTY="",EXPANDED="<%(ENV_GIVEN)s>"
directory=%(here)s/conf.d
umask=027
priority=10
stopsignal=USR2
stdout_logfile=%(here)s/logs/out.log
stderr_logfile=%(here)s/logs/error%%%%.log

[program:first]
command=./reporter
priority=1
stopsignal=INT
redirect_stderr=true
stdout_logfile=logs/%(program_name)s.log

[program:second]
command=./reporter
priority=2
user=USER

[program:never]
command=./reporter
autostart=false
"#;

const INCLUDED: &str = r#"
[program:worker]
command=%(here)s/../reporter %(process_num)d of %(numprocs)d
process_name=%(program_name)s_%(process_num)02d
numprocs=2
numprocs_start=3
environment=SLOT="slot-%(process_num)03d"

[program:always]
command=./reporter
autorestart=true
environment=PLAN="late-0 late-5"

[program:unexpected]
command=./reporter
exitcodes=0,2
environment=PLAN="late-1 late-2"

[program:once]
command=./reporter
autorestart=false
environment=PLAN="late-1"

[program:stumbling]
command=./reporter
autorestart=false
startsecs=4
environment=PLAN="0 1"

[program:hopeless]
command=./reporter
startsecs=30
startretries=1
autorestart=true
environment=PLAN="1 1"

[program:quick]
command=./reporter
startsecs=0
environment=PLAN="3 0"
"#;

/// What each process wrote down, the log files, and the order in which the first three started and stopped.
fn observe(command: &str, is_done: impl Fn(&Sandbox, &Up) -> bool) -> BTreeMap<String, String> {
    let mut s = Sandbox::new();
    s.env.extend([("GIVEN", "one two".into()), ("BASE", s.root.path().into())]);
    let user = if rustix::process::geteuid().is_root() {
        "nobody".into()
    } else {
        rustix::process::geteuid().as_raw().to_string()
    };
    s.write("supervisord.conf", MAIN.replace("USER", &user));
    s.write("conf.d/more.conf", INCLUDED);
    s.write("reporter", REPORTER);
    s.shell(
        "chmod 755 . reporter; mkdir -m 777 out logs; touch out/.order out/.stops; chmod 666 out/.order out/.stops",
    )
    .ok();
    let up = Up::start(&s, command);
    let staying = [
        "quoting-quoting",
        "pair-first",
        "pair-second",
        "worker-worker_03",
        "worker-worker_04",
        "always-always",
        "stumbling-stumbling",
    ];
    until("every program to have got where it stays", || {
        staying.iter().all(|me| s.path(&format!("out/.{me}.stays")).exists()) && is_done(&s, &up)
    });
    up.stop(Signal::TERM).ok();

    let files = s.shell("ls out/* logs/*").ok();
    let mut seen: BTreeMap<_, _> = files.lines().map(|file| (file.to_owned(), s.read(file))).collect();
    let log = s.read("supervisord.log");
    let spawned = log.lines().filter_map(|line| line.split("spawned: '").nth(1)?.split('\'').next());
    s.write(
        "out/.spawned",
        spawned
            .filter_map(|name| Some(format!("{}\n", staying.iter().find(|me| me.ends_with(name))?)))
            .collect::<String>(),
    );
    for order in ["out/.order", "out/.stops", "out/.spawned"] {
        let first_three = s.read(order).lines().filter(|me| staying[..3].contains(me)).collect::<Vec<_>>().join(" ");
        seen.insert(order.into(), first_three);
    }
    seen
}

#[test]
fn a_file_means_the_same_under_supervisord_and_under_zzz() {
    let ends = [
        "unexpected (exit status 2; expected)",
        "once (exit status 1; not",
        "hopeless entered FATAL",
        "quick (exit status 0",
    ];
    let (theirs, ours) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| {
            observe("exec supervisord -c supervisord.conf", |s, _| {
                ends.iter().all(|end| s.read("supervisord.log").contains(end))
            })
        });
        let is_left_down =
            |up: &Up, end: &str| up.remarks().contains(&format!("leave {} down", end.split(' ').next().unwrap()));
        let ours = observe("exec $Z up supervisord.conf", |_, up| ends.iter().all(|end| is_left_down(up, end)));
        (theirs.join().unwrap(), ours)
    });
    assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>());
    assert_eq!((ours.len(), &*ours["out/.order"]), (17, "quoting-quoting pair-second pair-first"));
    assert_has(
        &ours["out/quoting-quoting"],
        r#"[plain][two words][single "inner"][esc"aped \ \n][back slash][][100%][a;b][a#b][$HOME][*]"#,
    );
    for (file, ours) in ours.iter().filter(|(file, _)| !file.starts_with("out/.")) {
        let sorted = |text: &str| text.lines().map(String::from).collect::<std::collections::BTreeSet<_>>();
        assert!(
            *ours == theirs[file] || file.starts_with("logs/") && sorted(ours) == sorted(&theirs[file]),
            "{file}:\n{ours}\nagainst:\n{}",
            theirs[file]
        );
    }
    // supervisord does not wait between starts, so which process writes first is chance. Its own log is not.
    assert_eq!(ours["out/.order"], theirs["out/.spawned"]);
    assert_eq!(ours["out/.stops"], "pair-first pair-second quoting-quoting");
}

#[test]
fn what_this_machine_lacks_is_a_warning_until_it_is_applied() {
    let s = Sandbox::new();
    s.write(
        "app.conf",
        "[program:a]\ncommand=touch ran %(ENV_ABSENT)s\ndirectory=/no/where\nuser=no-such-user\nserverurl=AUTO\n",
    );
    let imported = s.shell("$Z import supervisord app.conf >app.sexp && $Z check app.sexp app.conf");
    for warning in [
        ":1: warning: a: the directory /no/where",
        ":1: warning: a: there is no user",
        ":2: warning: the variable ABSENT",
        ":5: warning: serverurl",
    ] {
        assert_has(&imported.stderr, &format!("app.conf{warning}"));
    }
    assert_eq!(imported.ok(), "app.sexp: 1 service, no errors\napp.conf: 1 service, no errors\n");
    s.zzz("apply app.conf").fails(1, "app.conf:2: error: the variable ABSENT is not set");
    s.write("bad", "[program:a]\ncommand=date +%s");
    s.zzz("check bad --json").fails(1, r#""line":2"#);
    assert!(!s.home.exists() && !s.path("ran").exists());
}

#[test]
fn an_import_runs_as_its_original_does_and_fills_in_later_what_was_unset() {
    let s = Sandbox::new();
    s.write("a.conf", "[program:a]\ncommand=sh -c 'printf \"[%%s]\" \"$@\" \"$V\" >out; sleep 600' sh %(ENV_X)s \"<%(ENV_X)s>\" it\\'s\nenvironment=V=\"%(ENV_X)s!\"");
    s.shell("$Z import supervisord a.conf >a.sexp").ok();
    for file in ["a.conf", "a.sexp"] {
        s.write("out", "");
        let up = Up::start(&s, &format!("X='1 2' exec $Z up {file}"));
        until("its output", || s.read("out") == "[1][2][<1 2>][it's][1 2!]");
        up.stop(Signal::TERM).ok();
    }
}

#[test]
fn a_procfile_has_its_env_its_ports_and_its_release_first() {
    let s = Sandbox::new();
    let tells = "echo $ZZZ_SERVICE $GREETING $PORT $(cat released) >>events; sleep 600";
    s.write(
        "app/Procfile",
        format!("worker: {tells}\nweb: {tells}\nrelease: sleep 0.2; echo $GREETING >>released; exit $FAIL\n"),
    );
    s.write("app/.env", "GREETING='hello'\n");
    for (command, port) in [
        ("PORT=8000 exec $Z up app/Procfile", 8000),
        ("$Z import procfile app/Procfile >app.sexp; exec $Z up app.sexp", 5000),
    ] {
        s.shell("rm -f app/events app/released").ok();
        let up = Up::start(&s, command);
        until("both", || s.read("app/events").lines().count() == 2);
        assert_has(s.read("app/events"), &format!("web hello {port} hello\n"));
        assert_has(s.read("app/events"), &format!("worker hello {} hello\n", port + 100));
        up.stop(Signal::TERM).ok();
    }
    s.shell("rm app/events; FAIL=4 $Z up app/Procfile").fails(4, "release has ended");
    assert!(!s.path("app/events").exists());
}

#[test]
fn an_included_file_is_applied_through_the_one_that_includes_it() {
    let s = Sandbox::new();
    s.write("supervisord.conf", "[include]\nfiles=conf.d/*.conf\n");
    s.write("conf.d/app.conf", "[program:app]\ncommand=sleep 600\n");
    s.zzz("apply supervisord.conf").ok();
    s.zzz("apply conf.d/app.conf").fails(1, "supervisord.conf; if that includes this file, apply that again");
}
