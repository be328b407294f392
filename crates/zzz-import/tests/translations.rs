//! What files come to. Each case is a file's name and text, any other files, and its import.

use std::path::{Path, PathBuf};

use zzz_import::{Host, Input, Purpose, procfile, supervisord};

/// The files of a case, by name in `/etc`.
struct Files(Vec<(String, String)>);

impl Host for Files {
    fn variable(&self, name: &str) -> Option<String> {
        (name == "SET").then(|| "one two".into())
    }

    fn name(&self) -> String {
        "box".into()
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
            let files = files.split(">> ").filter_map(|file| file.split_once('\n'));
            let host = Files(files.map(|(name, text)| (name.into(), save(text))).collect());
            let ((name, text), folder) = (&host.0[0], Path::new("/etc"));
            let input = Input { name, text: text.as_bytes(), folder, purpose: Purpose::Import(folder) };
            let translation = if name == "Procfile" { procfile(&input, &host) } else { supervisord(&input, &host) };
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
