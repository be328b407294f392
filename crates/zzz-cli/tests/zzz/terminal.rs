//! What a person sees, on a real pseudo-terminal.

use crate::sandbox::{GATE, Output, Sandbox, assert_has, until};

fn on_terminal(s: &Sandbox, columns: usize, command: &str) -> std::process::Child {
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
