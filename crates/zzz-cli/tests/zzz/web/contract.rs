//! Schemathesis makes up requests from the OpenAPI document, and holds the answers to it.

use std::fs::File;

use super::Web;
use crate::sandbox::{Sandbox, assert_has, seed, until};

/// `scripts/test` installs it.
const SCHEMATHESIS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/schemathesis/bin/schemathesis");

#[test]
fn schemathesis_finds_no_fault() {
    let s = Sandbox::new();
    // It will submit commands of its own making, so first see that none can start.
    s.write("traps/no-keepers", "1");
    s.add("", "touch started");
    until("a start to be refused", || s.zzz("trace").ok().contains("a test allows no keepers"));
    s.write("app.sexp", r#"(service "web" (run "touch" "started")) (every "default" "@yearly" (run "true"))"#);
    s.zzz("apply app.sexp").ok();
    s.write("hooks.py", include_str!("hooks.py"));
    s.write("schemathesis.toml", include_str!("schemathesis.toml"));

    let (web, report) = (Web::start(&s, ""), File::create(s.path("report")).unwrap());
    let mut schemathesis = s.program(SCHEMATHESIS);
    schemathesis.args(["run", "--checks", "all", "--no-color", "--seed", &seed().to_string()]);
    schemathesis.args(["--max-examples", &std::env::var("ZZZ_TEST_EXAMPLES").unwrap_or("10".into())]);
    schemathesis
        .args([format!("--header=Authorization: Bearer {}", web.token), format!("{}/v1/openapi.json", web.origin)]);
    let status = schemathesis.stdout(report.try_clone().unwrap()).stderr(report).status().expect(SCHEMATHESIS);
    println!("{}", s.read("report"));
    assert!(status.success() && !s.path("started").exists());
    let served = zzz_api::Route::ALL.iter().filter(|route| route.reach() == zzz_api::Reach::Web).count();
    // It leaves out the route that it has had the document from.
    assert_has(s.read("report"), &format!("Tested: {}\n", served - 1));
    assert!(!s.read("home/daemon.log").contains("panicked"));
}
