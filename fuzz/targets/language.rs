//! Job files, declarations, jobs in JSON, `config.sexp`, `add --lines`, single values, and the ledger's URL.
#![no_main]

use std::fmt::{Debug, Display};
use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use zzz_api::{JobSpec, ScheduleSpec, from_json};
use zzz_core::attachment::{Attachment, Content};
use zzz_core::config::Config;
use zzz_core::declaration::Declared;
use zzz_core::definition::Definition;
use zzz_core::language::lines::Lines;
use zzz_core::language::{self, Amendment, Problems, Wanted};
use zzz_core::{guid, id, load, name, resource, routine, selection, signal};
use zzz_fuzz::{Part, one_form};
use zzz_sexp::Sexp;
use zzz_store::postgres::Address;

const FOLDER: &str = "/srv";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(Part { kind, body, .. }) = Part::read(input) else { return };
    match (kind, str::from_utf8(body)) {
        ("file", _) => file(body),
        ("published", _) => published(body),
        ("amendment", _) => amendment(body),
        ("json", _) => json(body),
        ("config", _) => Config::parse(body).err().iter().for_each(|problems| check_places(problems, body)),
        ("lines", _) => lines(body),
        ("values", Ok(text)) => text.lines().for_each(value),
        ("postgres", Ok(text)) => postgres(text),
        _ => {}
    }
});

fn attach(_: &Attachment) -> Result<Content, String> {
    "7".repeat(64).parse()
}

fn library(_: &str) -> Result<Sexp, String> {
    Ok(one_form(r#"(define (%1) (run "tool" %1 :retry 2))"#).unplaced())
}

fn file(source: &[u8]) {
    zzz_store::job_folder::heading(source);
    match language::read_with(source, FOLDER.as_ref(), Wanted::Either, Some(&mut attach), &mut library) {
        Err(problems) => check_places(&problems, source),
        Ok(contents) => {
            contents.jobs.iter().for_each(check_stored);
            for declaration in &contents.declarations {
                let stored = Declared::from_object(&declaration.to_object(FOLDER.as_ref())).expect("it reads back");
                assert_eq!(format!("{stored:?}"), format!("{:?}", declaration.of));
            }
        }
    }
}

/// The ledger has only a job's canonical text.
fn check_stored(job: &Definition) {
    let form = job.to_sexp();
    let stored = Definition::from_object(&job.to_object()).unwrap_or_else(|| panic!("{form} does not read back"));
    assert_eq!(stored.to_sexp().to_string(), form.to_string());
    // Handlers that are alike come back as one.
    if !form.has_labels() {
        assert_eq!(Definition { is_cwd_implied: job.is_cwd_implied, ..stored }, *job);
    }
}

/// Diagnostics cut the source at these places.
fn check_places(problems: &Problems, source: &[u8]) {
    assert!(!problems.located("file", source).is_empty());
    if let Ok(text) = str::from_utf8(source) {
        problems.iter().for_each(|problem| assert!(text.get(problem.span.range()).is_some(), "{problem:?}"));
    }
}

fn published(source: &[u8]) {
    match language::publishable(source, FOLDER.as_ref(), &mut attach, &mut library) {
        Err(problems) => check_places(&problems, source),
        Ok(form) => assert_eq!(one_form(&form.to_string()), form),
    }
    // Whoever has signed it, it may be anything.
    if let ([form], []) = (&zzz_sexp::read(source).0[..], &zzz_sexp::read(source).1[..]) {
        let (user, mut library) = (br#"(use "zzz://ann/tool" "x")"#, |_: &str| Ok(form.clone().unplaced()));
        let contents = language::read_with(user, FOLDER.as_ref(), Wanted::Jobs, Some(&mut attach), &mut library);
        contents.iter().flat_map(|contents| &contents.jobs).for_each(check_stored);
    }
}

fn amendment(source: &[u8]) {
    let (forms, errors) = zzz_sexp::read(source);
    let ([job, change], [], folder) = (&forms[..], &errors[..], Path::new(FOLDER)) else { return };
    if let (Ok(jobs), Ok(change)) =
        (language::define(std::slice::from_ref(job), folder), Amendment::new(change.clone(), folder))
    {
        jobs.into_iter().flat_map(|job| change.apply(job)).for_each(|amended| check_stored(&amended));
    }
}

fn json(text: &[u8]) {
    if let Ok(Ok(form)) = from_json::<JobSpec>(text).map(|spec| spec.to_sexp()) {
        language::define(&[form], FOLDER.as_ref()).iter().flatten().for_each(check_stored);
    }
    if let Ok(Ok(form)) = from_json::<ScheduleSpec>(text).map(|spec| spec.to_sexp())
        && language::declare(&form, FOLDER.as_ref()).is_ok()
    {
        language::declare(&one_form(&form.to_string()), FOLDER.as_ref()).expect("it reads back");
    }
}

fn lines(text: &[u8]) {
    let Ok(lines) = Lines::new(text.into()) else { return };
    assert_eq!(lines.iter().count() as u64, lines.count());
    for line in lines.iter() {
        let form = Sexp::list([Sexp::word("sh"), Sexp::string(line)]);
        language::define(&[form], FOLDER.as_ref()).expect("each line is a job");
    }
}

fn value(text: &str) {
    fn prints_back<T: FromStr + Display + PartialEq + Debug>(text: &str) {
        if let Ok(value) = text.parse::<T>() {
            assert_eq!(value.to_string().parse().ok(), Some(value));
        }
    }
    prints_back::<Content>(text);
    prints_back::<guid::Label>(text);
    prints_back::<guid::PublicKey>(text);
    prints_back::<id::IdRange>(text);
    prints_back::<load::Load>(text);
    prints_back::<name::Name>(text);
    prints_back::<resource::Demand>(text);
    prints_back::<routine::Host>(text);
    prints_back::<selection::Target>(text);
    prints_back::<signal::Signal>(text);
    let _ = (text.parse::<guid::Reference>(), text.parse::<load::Pressure>(), text.parse::<routine::Header>());
}

/// The first line is the URL, and the rest the password file.
fn postgres(text: &str) {
    const PASSWORD: &str = "hunter2";
    let (url, passwords) = text.split_once('\n').unwrap_or((text, ""));
    // It would read whichever file the fuzzer names.
    if url.contains("passfile=") || url.contains(PASSWORD) {
        return;
    }
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(passwords.as_bytes()).unwrap();
    let variable = |name: &str| (name == "PGPASSFILE").then(|| file.path().display().to_string());
    for url in [url.into(), url.replacen('@', &format!(":{PASSWORD}@"), usize::from(names_user(url)))] {
        let said = Address::new(&url, variable).map_or_else(|why| why.to_string(), |address| format!("{address:?}"));
        assert!(!said.contains(PASSWORD), "{said}");
    }
}

fn names_user(url: &str) -> bool {
    let user = url.strip_prefix("postgres://").and_then(|rest| rest.split_once('@'));
    user.is_some_and(|(user, _)| !user.contains(['/', '?']))
}
