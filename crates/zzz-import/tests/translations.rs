//! What files come to. Each case is a file's name and text, any other files, and its import.

use std::path::{Path, PathBuf};

use zzz_import::{Host, Input, Owner, Purpose, anacrontab, crontab, procfile, supervisord};

/// The files of a case, by name in `/etc`.
struct Files(Vec<(String, String)>);

impl Host for Files {
    fn variable(&self, name: &str) -> Option<String> {
        (name == "SET").then(|| "one two".into())
    }

    fn name(&self) -> String {
        "box".into()
    }

    fn account(&self, user: Option<&str>) -> Option<(String, PathBuf)> {
        Some(user.unwrap_or("ann")).map(|user| (user.into(), Path::new("/home").join(user)))
    }

    fn is_folder(&self, path: &Path) -> bool {
        path != Path::new("/home/nobody")
    }

    fn matching(&self, folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
        let prefix = pattern.trim_end_matches('*');
        Ok(self.0.iter().filter(|(name, _)| name.starts_with(prefix)).map(|(name, _)| folder.join(name)).collect())
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>, String> {
        let found = self.0.iter().find(|(name, _)| Path::new("/etc").join(name) == file);
        found.map(|(_, text)| text.clone().into()).ok_or_else(String::new)
    }

    fn env_file(&self, file: &Path) -> Result<Option<Vec<(String, String)>>, String> {
        Ok(self.read(file).ok().map(|_| vec![("PORT".into(), "8000".into())]))
    }
}

#[test]
fn each_case_has_its_translation_however_the_files_were_saved() {
    for case in include_str!("translations.cases").split("\n====\n") {
        let (files, expected) = case.split_once("\n----\n").unwrap();
        let savings: [fn(&str) -> String; 2] =
            [str::to_owned, |text| format!("\u{feff}{}\r\n", text.replace('\n', " \r\n"))];
        for save in savings {
            // In a crontab's command, and before an anacrontab's line break, a space counts.
            let is_table = [">> ann", ">> crontab", ">> anacrontab"].iter().any(|start| files.starts_with(start));
            let save = |text| if is_table { save(text).replace(" \r", "\r") } else { save(text) };
            let files = files.split(">> ").filter_map(|file| file.split_once('\n'));
            let host = Files(files.map(|(name, text)| (name.into(), save(text))).collect());
            let ((name, text), folder) = (&host.0[0], Path::new("/etc"));
            let input = Input { name, text: text.as_bytes(), folder, purpose: Purpose::Import(folder) };
            let translation = match name.as_str() {
                "Procfile" => procfile(&input, &host),
                "anacrontab" => anacrontab(&input, &host),
                "crontab" => crontab(&input, &host, Owner::System),
                "ann" => crontab(&input, &host, Owner::Oneself),
                _ => supervisord(&input, &host),
            };
            assert_eq!(translation.text().trim_end(), expected.trim_end(), "for:\n{text}");
        }
    }
}

#[test]
fn what_is_not_text_or_has_no_end_is_refused_by_line() {
    let huge = format!("[program:a]\nenvironment=A={}\ncommand={}", "x".repeat(100_000), "%(ENV_A)s".repeat(100_000));
    let cases: [(&[u8], &str); 5] = [
        (b"[program:a]\n; caf\xe9", "f:2: this is not UTF-8"),
        (b"[\0p\0", "f:1: this holds a NUL byte"),
        (b"[program:a]\rcommand=x", "f:1: this holds a bare carriage return"),
        (b"[program:a]\ncommand=x\nnumprocs=4000000000", "f:3: this is over the limit of 5000 services"),
        (huge.as_bytes(), "f:3: command: it expands past the limit"),
    ];
    for (text, expected) in cases {
        let input = Input { name: "f", text, folder: "/".as_ref(), purpose: Purpose::Apply };
        let said = supervisord(&input, &Files(Vec::new())).text();
        assert!(said.contains(expected), "{said:.300}");
    }
}

#[test]
fn a_crontab_that_is_not_text_or_grows_without_end_is_refused_by_line() {
    let variables: String = (0..5000).map(|number| format!("V{number}=1\n")).collect();
    let (wide, long) = (variables + &"@daily x\n".repeat(5000), "@daily x\n".repeat(30_000));
    let cases: [(&[u8], &str); 4] = [
        (b"#\0 \0", "f:1: this holds a NUL byte"),
        (b"@daily a\r@daily b", "f:1: this holds a bare carriage return"),
        (wide.as_bytes(), "f:5067: this is over the limit"),
        (long.as_bytes(), "f:20001: this is over the limit of 20000 schedules"),
    ];
    for (text, expected) in cases {
        let input = Input { name: "f", text, folder: "/".as_ref(), purpose: Purpose::Apply };
        let said = crontab(&input, &Files(Vec::new()), Owner::Oneself).text();
        assert!(said.contains(expected), "{said:.300}");
    }
}
