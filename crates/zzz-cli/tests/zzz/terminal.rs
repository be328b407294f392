//! What a person sees, on a real pseudo-terminal.

use crate::sandbox::{GATE, Output, Sandbox, assert_has, until};

pub fn on_terminal(s: &Sandbox, columns: usize, command: &str) -> std::process::Child {
    let session = format!("stty cols {columns} rows 40; TERM=xterm {command}");
    s.program("script").args(["-qefc", &session, "screen"]).spawn().unwrap()
}

#[test]
fn ls_fits_the_terminal_and_has_colour_only_there() {
    let s = Sandbox::new();
    s.run("--name 日本語の長い名前の仕事がここにあります", &format!("false {}", "long ".repeat(60))).fails(1, "");
    for columns in [40, 80, 200] {
        let screen = Output::of(on_terminal(&s, columns, "$Z ls")).ok();
        assert!(screen.contains("false long") && screen.contains("\x1b[31m") && screen.contains('…'), "{screen}");
        assert!(screen.lines().all(|line| console::measure_text_width(line) <= columns), "{screen}");
    }
    assert!(!Output::of(on_terminal(&s, 80, "NO_COLOR=1 $Z ls")).ok().contains('\x1b'));
    assert!(s.zzz("ls").ok().starts_with("1\tfailed\texit 1\tdefault\t"));
}

#[test]
fn wait_shows_progress_and_the_time_left() {
    let s = Sandbox::new();
    ["true", "false", GATE, "true"].into_iter().for_each(|job| _ = s.add("", job));
    let wait = on_terminal(&s, 100, "$Z wait 1-4");
    until("the bar", || s.read("screen").contains("2/4  1 running, 1 failed, about "));
    s.open_gate();
    Output::of(wait).fails(1, "job 2: failed");
}

#[test]
fn every_commands_help_has_an_example() {
    let s = Sandbox::new();
    let help = s.zzz("--help").ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"doctor"));
    for command in commands.into_iter().filter(|command| !["help", ""].contains(command)) {
        assert_has(
            s.zzz(&format!("{command} --help")).ok().split("Example").nth(1).unwrap(),
            &format!("zzz {command}"),
        );
    }
}

#[test]
fn tree_draws_its_branches_and_up_colours_its_names() {
    let s = Sandbox::new();
    s.write("once.sexp", r#"(service "hello" (run "echo" "world") :essential #t)"#);
    assert_has(Output::of(on_terminal(&s, 80, "$Z up once.sexp")).ok(), " hello |\x1b[0m world");
    s.apply(r#"(supervisor "a" (supervisor "b" (service "c" (run "sleep" "600"))) (service "d" (run "sleep" "600")))"#);
    let screen = Output::of(on_terminal(&s, 80, "NO_COLOR=1 $Z tree")).ok();
    let names: Vec<_> = screen.lines().map(|line| line.split("  running").next().unwrap().trim_end()).collect();
    assert_eq!(names[1..], ["a", "├─ b", "│  └─ c", "└─ d"]);
}

#[test]
fn ls_gives_a_long_run_of_like_jobs_one_line() {
    let s = Sandbox::new();
    s.shell(
        "$Z pause --queue default; seq -f 'train --seed %g' 2500 | $Z add --lines -; $Z cancel 8-10; $Z add -- other",
    )
    .ok();
    let lines = |flags: &str| {
        let screen = Output::of(on_terminal(&s, 100, &format!("NO_COLOR=1 $Z ls {flags}"))).ok();
        screen.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    let all = lines("--all");
    assert_eq!(all.len(), 7, "{all:?}");
    assert!(all[1].starts_with("1-7 waiting 7 jobs default") && all[1].ends_with(" train --seed …"), "{all:?}");
    assert!(all[2].starts_with("8 cancelled") && all[5].starts_with("11-2500 waiting 2,490 jobs"), "{all:?}");
    assert_eq!((lines("1-20 --each").len(), s.zzz("ls --all").ok().lines().count()), (21, 2501));
}

#[test]
fn stats_has_charts_only_on_a_terminal() {
    let s = Sandbox::new();
    s.shell("$Z add -- true; $Z add -- false; $Z wait").ok();
    for (by, chart) in [("queue", "·█"), ("day", "█▒")] {
        let screen = Output::of(on_terminal(&s, 80, &format!("NO_COLOR=1 $Z stats --by {by}"))).ok();
        assert!(screen.contains(chart) && screen.contains("50%"), "{screen}");
        assert!(s.zzz(&format!("stats --by {by}")).ok().is_ascii());
    }
}

#[test]
fn bare_zzz_is_one_screen() {
    let s = Sandbox::new();
    assert_has(s.zzz("").ok(), "zzz run -- echo hello");
    assert!(!s.home.exists());
    s.shell(&format!(
        "$Z queue wide --slots 9; $Z add --name broken --sh 'exit 3'; $Z wait; seq 40 | sed 's/^/exit /' | $Z add --lines -; $Z wait
         $Z add --name last --sh 'exit 9'; $Z wait; yes '{GATE}' | head -50 | $Z add --queue wide --lines -
         $Z every nightly '30 2 * * *' -- ./report; $Z pause --queue timed"
    ))
    .ok();
    s.write("app.sexp", r#"(service "down" (run "false"))"#);
    s.zzz("apply app.sexp").ok();
    let mut screen = String::new();
    until("the service to be down", || {
        screen = Output::of(on_terminal(&s, 80, "NO_COLOR=1 $Z")).ok();
        screen.contains("Failed: 42 jobs, 1 service")
    });
    assert!(
        screen.lines().count() <= 24 && screen.lines().all(|line| console::measure_text_width(line) <= 80),
        "{screen}"
    );
    for part in ["Running: 9 jobs", "exit 9", "down", "Next: 41 waiting jobs", "./report", "paused queues: timed"] {
        assert_has(&screen, part);
    }
}
