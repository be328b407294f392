//! The job language: what files mean, and what is said about those that are wrong.

use std::path::Path;

use zzz_core::config::Config;
use zzz_core::declaration::{Declared, Ready};
use zzz_core::definition::Definition;
use zzz_core::language::lines::{Lines, MAX_LINES};
use zzz_core::language::options::OPTIONS;
use zzz_core::language::{
    CHILD_OPTIONS, MAX_ARGUMENT_BYTES, MAX_JOB_BYTES, SERVICE_OPTIONS, SUPERVISOR_OPTIONS, TOP_OPTIONS, Wanted, parse,
    read,
};
use zzz_core::monitor::Probe;
use zzz_core::words::joined;

/// The jobs in canonical form, or the mistakes, one a line.
fn outcome(source: &str) -> String {
    match parse(source.as_bytes(), Path::new("/srv")) {
        Ok(jobs) => {
            for job in &jobs {
                let stored = Definition::from_object(&job.to_object()).expect("it reads back");
                // Handlers that are alike come back as one.
                // A job's own row has this.
                let stored = Definition { is_cwd_implied: job.is_cwd_implied, ..stored };
                assert!(stored == *job || job.to_sexp().has_labels() && stored.to_object() == job.to_object());
            }
            joined(jobs.iter().map(Definition::to_sexp), "\n")
        }
        Err(problems) => problems.located("f", source.as_bytes()),
    }
}

#[test]
fn each_case_has_its_outcome_however_the_file_was_saved() {
    for case in include_str!("language.cases").split("\n====\n") {
        let (source, expected) = case.split_once("\n----\n").unwrap();
        for saved in [source.into(), format!("\u{feff}{}\r\n\r\n", source.replace('\n', "\r\n"))] {
            assert_eq!(outcome(&saved), expected.trim_end(), "for:\n{source}");
        }
    }
}

#[test]
fn the_first_case_uses_every_option_and_the_manual_has_them_all() {
    let first = include_str!("language.cases").split("\n----\n").next().unwrap();
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/job-language.md")).unwrap();
    for name in OPTIONS.iter().map(|option| option.name) {
        assert!(first.contains(&format!(":{name} ")) && manual.contains(&format!("`:{name}`")), "{name}");
    }
}

#[test]
fn expansion_is_bounded() {
    let doubling: String = (0..25).map(|n| format!("(define d{} (1 d{n} d{n}))", n + 1)).collect();
    assert!(
        outcome(&format!("(define d0 1) {doubling} (run d25)")).contains("expand past the limit of 1000000 values")
    );

    let big = format!("(define big \"{}\")", "x".repeat(1 << 20));
    assert!(outcome(&(big + &"(run \"x\" :stdin big)".repeat(40))).contains("or 32 MiB"));

    let chain: String = (0..10_000).map(|n| format!("(define d{} d{n})", n + 1)).collect();
    assert!(outcome(&format!("{chain} (run d10000)")).contains("past the limit of 64 levels"));
}

#[test]
fn limits_hold_from_both_sides() {
    let check = |make: &dyn Fn(usize) -> String, limit: usize, message: &str| {
        assert!(outcome(&make(limit)).starts_with('('), "{message}");
        assert!(outcome(&make(limit + 1)).contains(message), "{message}");
    };
    check(&|n| format!("(sh \"{}\")", "x".repeat(n)), MAX_ARGUMENT_BYTES, "128 KiB");
    check(&|n| format!("(sh \"x\" :name \"{}\")", "x".repeat(n)), 255, "at most 255 bytes");
    check(&|n| format!("(sh \"x\" :after \"1-{n}\")"), 10_000, "at most 10000 others");
    check(&|n| "(sh \"x\" :on-failure ".repeat(n) + "(sh \"x\")" + &")".repeat(n), 32, "limit of 32 levels");
    check(&|n| "(seq ".repeat(n) + "(sh \"x\")" + &")".repeat(n), 16, "limit of 16 levels");
    check(&|n| format!("(par {})", "(sh \"x\")".repeat(n)), 50_000, "limit of 50000 steps");
    let in_groups = |n| "(seq (sh \"x\" :on-failure ".repeat(n) + "(sh \"x\")" + &"))".repeat(n);
    check(&in_groups, 16, "limit of 32 levels");
    // Bytes that print four times as long must still read back.
    check(
        &|n| format!("(sh \"x\" :stdin \"{}\")", r"\x00".repeat(n * 1024)),
        MAX_JOB_BYTES / 1024 - 1,
        "limit of 4 MiB",
    );
}

#[test]
fn a_long_chain_of_dependencies_needs_no_deep_stack() {
    let chain: String = (0..50_000).map(|n| format!("(sh \"x\" :name \"j{n}\" :after \"j{}\")", n + 1)).collect();
    assert!(parse(format!("{chain} (sh \"x\" :name \"j50000\")").as_bytes(), Path::new("/")).is_ok());
    assert!(outcome(&format!("{chain} (sh \"x\" :name \"j50000\" :after \"j0\")")).contains("in a cycle"));
}

#[test]
fn a_list_of_lines_reads_as_people_save_it() {
    let read = |text: &str| Lines::new(text.into()).map(|lines| joined(lines.iter().map(<[u8]>::escape_ascii), "|"));
    assert_eq!(read("\u{feff}a b\r\n\r\n  # note\r\n\tc"), Ok("a b|c".into()));
    assert!(read("a\nb\0").unwrap_err().starts_with("line 2 holds a NUL"));
    assert!(read("# list\ra\rb").unwrap_err().contains("carriage return"));
    assert_eq!(Lines::new("x\n".repeat(MAX_LINES as usize).as_str().into()).unwrap().count(), MAX_LINES);
    assert!(read(&"x\n".repeat(MAX_LINES as usize + 1)).unwrap_err().contains("1,000,000"));
}

#[test]
fn settings_are_read_and_checked() {
    let retention = Config::parse(b"(Retention :age \"2 days\" :JOBS 5)").unwrap().retention;
    assert_eq!((retention.age.as_secs(), retention.jobs, retention.trace), (172_800, 5, 100_000));
    let source = b"(retension)\n(retention :job 1)";
    assert_eq!(
        Config::parse(source).unwrap_err().located("c", source),
        "c:1:2: unknown setting `retension`; did you mean `retention`?\nc:2:12: unknown option `:job`; did you mean `:jobs`?"
    );
}

#[test]
fn each_faulty_declaration_is_refused_at_its_place() {
    for case in include_str!("declarations.cases").split("\n====\n") {
        let (source, expected) = case.split_once("\n----\n").unwrap();
        let problems = read(source.as_bytes(), Path::new("/srv"), Wanted::Declarations).unwrap_err();
        assert_eq!(problems.located("f", source.as_bytes()), expected.trim_end(), "for:\n{source}");
    }
}

#[test]
fn a_declaration_reads_back_from_its_object_and_the_manual_has_every_option() {
    let source = r#"
        (define (web port) (service "web" (run "./serve" port :cwd "site") :ready (port port) :log-to "web.log"))
        (SUPERVISOR "app" (web 80 :grace 1m) :Strategy Rest-For-One (supervisor "inner"))"#;
    let declaration = read(source.as_bytes(), Path::new("/srv"), Wanted::Declarations).unwrap().declarations.remove(0);
    let Some(Declared::Unit(top)) = Declared::from_object(&declaration.to_object(Path::new("/srv"))) else { panic!() };
    let run = &top.child.children()[0].service().unwrap().run;
    assert_eq!((Some(&top), top.child.children().len()), (declaration.top(), 2));
    assert_eq!(run.job.to_sexp().to_string(), r#"(run "./serve" "80" :cwd "/srv/site" :grace "1m")"#);
    assert_eq!((&run.ready, &run.log_to[0].path), (&Some(Ready::Probe(Probe::Port(80, None))), &"/srv/web.log".into()));

    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/services.md")).unwrap();
    for name in [&SERVICE_OPTIONS[..], &SUPERVISOR_OPTIONS, &CHILD_OPTIONS, &TOP_OPTIONS].concat() {
        assert!(manual.contains(&format!("`:{name}`")), "{name}");
    }
}

#[test]
fn the_manual_has_every_option_of_every_routine() {
    let page = |name| std::fs::read_to_string(format!("{}/../../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let manual = ["routines", "mail", "backups", "mirrors"].map(page).concat();
    let names = zzz_core::routine::Kind::ALL.iter().flat_map(|kind| kind.settings()).map(|setting| setting.name);
    for name in names {
        assert!(manual.contains(&format!("`:{name}")) || manual.contains(&format!("`({name} ")), "{name}");
    }
}
