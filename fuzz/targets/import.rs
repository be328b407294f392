//! Crontabs, supervisord files, Procfiles and env files. The first part is the file, and the others are beside it.
#![no_main]

use std::path::{Path, PathBuf};

use zzz_core::language::{self, Wanted};
use zzz_fuzz::{Part, parts};
use zzz_import::{Host, Input, Owner, Purpose, Severity, Translation};
use zzz_process::env_file;

const FOLDER: &str = "/etc";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let host = Files(parts(input));
    let (Some(file), folder) = (host.0.first(), Path::new(FOLDER)) else { return };
    let purpose = [Purpose::Apply, Purpose::Up, Purpose::Import(folder)][file.number(0) as usize % 3];
    let input = Input { name: file.kind, text: file.body, folder, purpose };
    zzz_import::first_word_of_crontab(file.body);
    match file.kind {
        "crontab" => check(zzz_import::crontab(&input, &host, Owner::Oneself)),
        "users-crontab" => check(zzz_import::crontab(&input, &host, Owner::User("www"))),
        "system-crontab" => check(zzz_import::crontab(&input, &host, Owner::System)),
        "anacrontab" => check(zzz_import::anacrontab(&input, &host)),
        "supervisord" => check(zzz_import::supervisord(&input, &host)),
        "Procfile" => check(zzz_import::procfile(&input, &host)),
        ".env" => check_env_file(file.body),
        _ => {}
    }
});

fn check(translation: Translation) {
    let text = translation.text();
    // Nothing in a comment gets out of it.
    let forms = translation.items.iter().map(|item| item.form.clone()).collect();
    assert_eq!(zzz_sexp::read(text.as_bytes()), (forms, Vec::new()));
    if translation.worst() < Some(Severity::Error)
        && let Err(problems) = language::read(text.as_bytes(), FOLDER.as_ref(), Wanted::Declarations)
    {
        panic!("{problems}, in:\n{text}");
    }
}

/// Written again with every value in quotes, it sets the same.
fn check_env_file(text: &[u8]) {
    let Ok(variables) = env_file::parse(text) else { return };
    let mut quoted = b"\n".to_vec();
    for variable in variables.split_inclusive(|&byte| byte == 0) {
        let (name, value) = variable.split_at(variable.iter().position(|&byte| byte == b'=').expect("it has a name"));
        quoted.extend([b"export ", name, b"=\""].concat());
        for &byte in &value[1..] {
            quoted.extend(match byte {
                // No value with a carriage return can be written on one line.
                b'\r' => return,
                b'\0' => vec![b'"', b'\n'],
                b'\n' => vec![b'\\', b'n'],
                b'"' | b'\\' => vec![b'\\', byte],
                _ => vec![byte],
            });
        }
    }
    assert_eq!(env_file::parse(&quoted), Ok(variables));
}

struct Files<'a>(Vec<Part<'a>>);

impl Host for Files<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.0.iter().find(|part| part.kind == name).map(|part| String::from_utf8_lossy(part.body).replace('\0', ""))
    }

    fn name(&self) -> String {
        "box".into()
    }

    fn account(&self, user: Option<&str>) -> Option<(String, PathBuf)> {
        let user = Some(user.unwrap_or("ann")).filter(|user| ["ann", "root", "www"].contains(user))?;
        Some((user.into(), Path::new("/home").join(user)))
    }

    fn is_folder(&self, path: &Path) -> bool {
        !path.ends_with("www")
    }

    fn matching(&self, folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
        let matching = self.0.iter().filter(|part| part.kind.starts_with(pattern.trim_end_matches('*')));
        Ok(matching.map(|part| folder.join(part.kind)).collect())
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>, String> {
        let found = self.0.iter().find(|part| Path::new(FOLDER).join(part.kind) == file);
        found.map(|part| part.body.into()).ok_or_else(|| "there is no such file".into())
    }

    fn env_file(&self, file: &Path) -> Result<Option<Vec<(String, String)>>, String> {
        let Ok(text) = self.read(file) else { return Ok(None) };
        let variables = String::from_utf8_lossy(&env_file::parse(&text)?).into_owned();
        let pairs = variables.split('\0').filter_map(|variable| variable.split_once('='));
        Ok(Some(pairs.map(|(name, value)| (name.into(), value.into())).collect()))
    }
}
