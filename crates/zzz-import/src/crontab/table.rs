//! What crontabs and anacrontabs share: lines of bytes, variables that hold for the lines below, and cron's surroundings.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zzz_core::bytes::Bytes;
use zzz_core::object::Object;
use zzz_core::schedule::MAX_SCHEDULES;
use zzz_core::words::joined;
use zzz_sexp::{MAX_BYTES, MAX_VALUES, Sexp};

use super::command::{plain, word_for};
use crate::translation::{Draft, Flaw, Item, Place, Translation};
use crate::{Host, Input, Purpose};

const SHELL: &str = "/bin/sh";
const PATH: &str = "/usr/bin:/bin";
/// Debian's cron reads these through PAM, under the crontab's own variables.
const SYSTEM_VARIABLES: [&str; 2] = ["/etc/environment", "/etc/default/locale"];
const MAX_STEM: usize = 100;
/// About as many as a schedule has besides its variables.
const VALUES_IN_FORM: usize = 32;

pub struct Entry {
    pub name: Option<String>,
    pub when: String,
    pub user: Option<String>,
    pub command: Vec<u8>,
    pub stdin: Option<Vec<u8>>,
    /// It is mailed only if it fails.
    pub is_quiet: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Cron,
    /// Quotes are a part of a variable's value.
    Anacron,
}

pub struct Table<'a> {
    input: &'a Input<'a>,
    host: &'a dyn Host,
    dialect: Dialect,
    pub translation: Translation,
    /// With no value, it is unset.
    variables: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    comments: Vec<String>,
    /// How often each has been given.
    names: HashMap<String, usize>,
    bytes: usize,
    values: usize,
}

impl<'a> Table<'a> {
    pub fn new(input: &'a Input<'a>, host: &'a dyn Host, dialect: Dialect) -> Self {
        let mut variables = BTreeMap::from([("SHELL".into(), Some(SHELL.into()))]);
        // In a container, jobs are to see its variables.
        if input.purpose != Purpose::Up {
            variables.extend([("PATH".into(), Some(PATH.into())), ("USER".into(), None), ("LANG".into(), None)]);
            for text in SYSTEM_VARIABLES.into_iter().filter_map(|file| host.read(file.as_ref()).ok()) {
                variables.extend(split(&text).filter_map(system_variable));
            }
        }
        let (translation, comments, names) = Default::default();
        Self { input, host, dialect, translation, variables, comments, names, bytes: 0, values: 0 }
    }

    /// Cron takes any bytes, so a comment in Latin-1 is no mistake.
    pub fn lines(&mut self) -> impl Iterator<Item = (Place, &'a [u8])> + use<'a> {
        let (file, text) = (Arc::<str>::from(self.input.name), self.input.text);
        let place = move |line| Place { file: Arc::clone(&file), line };
        let flaw = (1..).zip(split(text)).find_map(|(number, line)| match line {
            _ if text.len() > MAX_BYTES => Some((number, Flaw::TooLarge)),
            _ if line.contains(&0) => Some((number, Flaw::Nul)),
            _ if line.contains(&b'\r') => Some((number, Flaw::BareReturn)),
            _ => None,
        });
        if let Some((number, flaw)) = flaw {
            self.translation.error(&place(number), flaw);
        }
        (1..).map(place).zip(split(if flaw.is_none() { text } else { &[] }))
    }

    pub fn is_full(&self) -> bool {
        self.translation.items.len() > MAX_SCHEDULES || self.bytes > MAX_BYTES || self.values > MAX_VALUES
    }

    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.variables.get(name.as_bytes())?.as_deref()
    }

    /// Takes a line that is blank, a comment or a variable, and says whether it was one.
    pub fn takes(&mut self, place: &Place, line: &[u8]) -> bool {
        if is_remark(line) {
            match line.trim_ascii().strip_prefix(b"#").filter(|_| self.input.purpose.is_import()) {
                Some(comment) => self.comments.push(String::from_utf8_lossy(comment).trim().into()),
                None => self.comments.clear(),
            }
            return true;
        }
        let Some((name, value)) = assignment(line) else { return false };
        let value = match quoted(value) {
            _ if self.dialect == Dialect::Anacron || !matches!(value, [b'"' | b'\'', ..]) => value,
            Some((inside, [])) => inside,
            _ => {
                self.translation
                    .error(place, "a value that starts with a quote ends with it, and has no comment after it");
                return true;
            }
        };
        match name {
            b"MAILTO" | b"MAILFROM" if value.contains(&b'$') => {
                self.translation.warn(place, "unlike cronie, zzz does not expand a $ here; write the address out");
            }
            b"RANDOM_DELAY" if !value.is_empty() && minutes(value).is_none() => {
                self.translation
                    .warn(place, "RANDOM_DELAY is not a number of minutes up to 65535, so there is no delay");
            }
            _ => {}
        }
        if name == b"CRON_TZ"
            && !value.is_empty()
            && let Err(why) = zzz_calendar::zone(&String::from_utf8_lossy(value))
        {
            self.translation.error(place, format!("CRON_TZ: {why}"));
        } else if name != b"LOGNAME" {
            self.variables.insert(name.into(), Some(value.into()));
        }
        self.comments.clear();
        true
    }

    pub fn add(&mut self, place: Place, entry: Entry, options: impl IntoIterator<Item = (&'static str, Option<Sexp>)>) {
        let name = self.name(&entry);
        let Entry { when, user, command, stdin, is_quiet, .. } = entry;
        let has_times = !when.eq_ignore_ascii_case("@reboot");
        let jitter = self.variable("RANDOM_DELAY").and_then(minutes).filter(|&most| most > 0 && has_times);
        let command = if self.input.purpose.is_import() { command.trim_ascii_start() } else { &command };
        let job = match self.variable("SHELL").unwrap_or_default() {
            shell if shell == SHELL.as_bytes() => Sexp::list([Sexp::word("sh"), Sexp::string(command)]),
            shell => Sexp::list([Sexp::word("run"), Sexp::string(shell), Sexp::string("-c"), Sexp::string(command)]),
        };
        let account = self.host.account(user.as_deref());
        let mut every = Draft::new("every", [Sexp::string(name), Sexp::string(when), job]);
        options.into_iter().for_each(|(option, value)| every.set(option, value));
        every.set("jitter", jitter.map(|most| Sexp::string(format!("{most}m"))));
        every.set("stdin", stdin.filter(|stdin| !stdin.is_empty()).map(Sexp::string));
        every.set("user", user.as_ref().map(Sexp::string));
        let cwd = self.folder(user.is_none(), account.as_ref().map(|(_, home)| &**home));
        every.set("cwd", Sexp::string(Bytes::from(cwd)));
        every.set("env", self.environment());
        every.set("leftovers", Sexp::word("wait"));
        if let Some(to) = self.recipients(user.or(account.map(|(name, _)| name))) {
            let from = self.variable("MAILFROM").filter(|from| !from.is_empty()).map(String::from_utf8_lossy);
            every.set("mail-to", Sexp::string(to));
            every.set("mail-from", from.map(|from| Sexp::string(&*from)));
            every.set("mail-when", is_quiet.then(|| Sexp::word("failure")));
        }

        let form = every.finish();
        self.bytes += form.to_string().len();
        self.values += VALUES_IN_FORM + 3 * self.variables.len();
        self.translation.add(Item { form, place: place.clone(), comments: std::mem::take(&mut self.comments) });
        if self.is_full() {
            let limits = format!(
                "{MAX_SCHEDULES} schedules, or with their variables {} MiB or {MAX_VALUES} values",
                MAX_BYTES >> 20
            );
            self.translation.error(&place, format!("this is over the limit of {limits}"));
        }
    }

    fn environment(&self) -> Sexp {
        let value = |value: &Option<Vec<u8>>| value.as_ref().map_or_else(|| Sexp::word("#f"), Sexp::string);
        Sexp::list(self.variables.iter().map(|(name, it)| Sexp::list([Sexp::string(name), value(it)])))
    }

    /// Of the output of a job of this `owner`'s. `zzz up` prints that, so there it is mailed only on request.
    fn recipients(&self, owner: Option<String>) -> Option<String> {
        let to = match self.variable("MAILTO").map(String::from_utf8_lossy) {
            Some(list) => joined(list.split(',').map(str::trim).filter(|it| !it.is_empty()), ","),
            None => owner.filter(|_| self.input.purpose != Purpose::Up)?,
        };
        (!to.is_empty()).then_some(to)
    }

    /// Cron runs a job in its home if it can, and some users' homes are not meant to exist.
    fn folder(&self, is_own: bool, home: Option<&Path>) -> PathBuf {
        let inherited =
            self.host.variable("HOME").filter(|_| is_own && self.input.purpose == Purpose::Up).map(PathBuf::from);
        let set = self.variable("HOME").map(|home| Bytes::from(home).as_path().to_owned());
        let home = set.or(inherited).or(home.map(Path::to_owned));
        home.filter(|home| home.is_absolute() && self.host.is_folder(home)).unwrap_or("/".into())
    }

    /// It stays the same whatever is done to the other lines, so that a pause and a history stay with their job.
    fn name(&mut self, entry: &Entry) -> String {
        let file =
            plain(Path::new(self.input.name).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default(), MAX_STEM);
        let word = word_for(&entry.command);
        // The files of a folder are imported together, so there too a name says which it is from.
        let is_stdin = self.input.name.starts_with('<');
        let short = if word.starts_with(&file) || is_stdin { word } else { format!("{file}-{word}") };
        let name = match (&entry.name, self.input.purpose) {
            (Some(name), _) => name.clone(),
            (None, Purpose::Import(_)) => short,
            (None, Purpose::Apply | Purpose::Up) => {
                let identity = [
                    self.input.folder.as_os_str().as_encoded_bytes(),
                    Path::new(self.input.name).file_name().unwrap_or_default().as_encoded_bytes(),
                    entry.user.as_deref().unwrap_or_default().as_bytes(),
                    entry.command.trim_ascii(),
                    entry.when.as_bytes(),
                ];
                let mark = Object::new(identity.join(&0)).hash().to_string();
                format!("{short}-{mark:.4}")
            }
        };
        let count = self.names.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}.{count}") }
    }
}

fn minutes(value: &[u8]) -> Option<u16> {
    str::from_utf8(value).ok()?.trim().parse().ok()
}

pub fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|&byte| byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line))
}

pub fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

/// A name, which may be in quotes, and all that follows its `=`.
pub fn assignment(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.trim_ascii();
    let bare = || line.split_at(line.iter().position(|&byte| byte == b'=' || byte.is_ascii_whitespace()).unwrap_or(0));
    let (name, rest) = quoted(line).unwrap_or_else(bare);
    Some((name, rest.trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start())).filter(|_| !name.is_empty())
}

/// As PAM reads a line, where one that is bad costs no other.
fn system_variable(line: &[u8]) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
    let line = Some(line.trim_ascii_start()).filter(|line| !is_remark(line) && !line.contains(&0))?;
    let (name, value) = assignment(line.strip_prefix(b"export ").unwrap_or(line))?;
    let is_crons_own = ["SHELL", "PATH", "HOME", "LOGNAME"].iter().any(|own| own.as_bytes() == name);
    (!is_crons_own).then(|| (name.into(), Some(quoted(value).map_or(value, |(inside, _)| inside).into())))
}

/// If it starts with a quote that is closed: what is inside, and what is after.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let [quote @ (b'"' | b'\''), rest @ ..] = text else { return None };
    rest.iter().position(|byte| byte == quote).map(|end| (&rest[..end], &rest[end + 1..]))
}

/// Empty at the end of the line.
pub fn take_word(line: &mut &[u8]) -> String {
    let text = line.trim_ascii_start();
    let word;
    (word, *line) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    String::from_utf8_lossy(word).into()
}
