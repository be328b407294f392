//! `sendmail`. Its exit statuses are those of sysexits, and 0 means that the message is on disk.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use zzz_api::request::Letter;
use zzz_api::{Error, FaultKind, mail_drop};
use zzz_core::address;
use zzz_core::bytes::Bytes;
use zzz_core::config::Mail;
use zzz_core::id::JobId;
use zzz_core::routine::Sender;
use zzz_core::words::grouped;
use zzz_routines::mail::{HANDED_OVER, Message, Route, roots_socket, user_name};
use zzz_store::home::ConfigFile;

use super::{mailq, say, smtp};
use crate::commands::routine::office;
use crate::connect;

const USAGE: u8 = 64;
pub const BAD_DATA: u8 = 65;
const NO_USER: u8 = 67;
pub const TRY_LATER: u8 = 75;
const NOT_ALLOWED: u8 = 77;
const BAD_SETTINGS: u8 = 78;
/// The most that any daemon can be set to take.
const MAX_BYTES: usize = 64 << 20;
const HELP: &str = "usage: sendmail [-t] [-i] [-f SENDER] [-F NAME] [--] [RECIPIENT…] < MESSAGE
       sendmail -bs    speak SMTP on stdin and stdout
       sendmail -bp    list the queue, as mailq does
       sendmail -q     try all waiting mail now";
const EXAMPLE: &str = "Example:\n  printf 'Subject: Hello\\n\\nIt works.\\n' | zzz sendmail me@example.org";

pub struct Refusal(pub u8, pub String);

#[derive(Default)]
struct Options {
    mode: Option<String>,
    sender: Option<String>,
    full_name: Option<String>,
    reads_headers: bool,
    ignores_dots: bool,
    recipients: Vec<String>,
}

/// Only to be described: its flags are not of a kind that clap reads.
pub fn command() -> clap::Command {
    let about = "Put the message on stdin in the mail queue";
    clap::Command::new("sendmail").about(about).long_about(format!("{about}.\n\n{HELP}")).after_help(EXAMPLE)
}

pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let later = |error: anyhow::Error| Refusal(TRY_LATER, format!("{error:#}"));
    let done = Options::read(arguments).and_then(|options| match options.mode.as_deref() {
        None | Some("m") => send(options),
        Some("s") => {
            smtp::serve(&Slot::find()?, io::stdin().lock(), io::stdout().lock()).map_err(|error| later(error.into()))
        }
        Some("p") => mailq::Args::default().run().map(drop).map_err(later),
        Some("q") => office().and_then(|office| office.flush()).map(drop).map_err(later),
        // As newaliases. The aliases are read for each mail.
        Some("i") => Ok(()),
        Some("help") => {
            crate::terminal::Out::new().line(format_args!("{HELP}\n\n{EXAMPLE}")).map_err(|error| later(error.into()))
        }
        Some(other) => Err(Refusal(USAGE, format!("there is no -b{other} here\n{HELP}"))),
    });
    done.map_or_else(
        |Refusal(status, why)| {
            say(format_args!("sendmail: {why}"));
            status.into()
        },
        |()| ExitCode::SUCCESS,
    )
}

impl Options {
    fn read(arguments: Vec<OsString>) -> Result<Self, Refusal> {
        let mut options = Self::default();
        let mut words = arguments.into_iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = words.next() {
            match word.strip_prefix('-') {
                Some("-") => options.recipients.extend(&mut words),
                Some("-help") => options.mode = Some("help".into()),
                Some(letters) => options.read_letters(letters, &mut words)?,
                None => options.recipients.push(word),
            }
        }
        Ok(options)
    }

    /// Those that tune another mail system are taken, and mean nothing.
    fn read_letters(&mut self, letters: &str, words: &mut impl Iterator<Item = String>) -> Result<(), Refusal> {
        for (at, letter) in letters.char_indices() {
            let mut value = || match &letters[at + 1..] {
                "" => words.next().ok_or_else(|| Refusal(USAGE, format!("-{letter} needs a value"))),
                rest => Ok(rest.to_owned()),
            };
            match letter {
                't' => self.reads_headers = true,
                'i' => self.ignores_dots = true,
                'v' | 'G' | 'U' | 'm' | 'n' => {}
                'q' | 'I' => self.mode = Some(if letter == 'q' { "q" } else { "i" }.into()),
                'b' => self.mode = Some(value()?),
                'f' | 'r' => self.sender = Some(value()?),
                'F' => self.full_name = Some(value()?),
                'o' => self.ignores_dots = value()?.strip_prefix('i').map_or(self.ignores_dots, is_true),
                'O' => {
                    let setting = value()?;
                    let (name, value) = setting.split_once('=').unwrap_or((&setting, ""));
                    if name.trim().eq_ignore_ascii_case("IgnoreDots") {
                        self.ignores_dots = is_true(value.trim());
                    }
                }
                'A' | 'B' | 'C' | 'L' | 'N' | 'R' | 'V' | 'X' | 'e' | 'h' | 'p' => _ = value()?,
                _ => return Err(Refusal(USAGE, format!("there is no option -{letter}\n{HELP}"))),
            }
            if !"tivGUmn".contains(letter) {
                break;
            }
        }
        Ok(())
    }
}

/// As Sendmail reads the value of an option.
fn is_true(value: &str) -> bool {
    value.is_empty() || value.starts_with(['t', 'T', 'y', 'Y'])
}

fn send(options: Options) -> Result<(), Refusal> {
    let slot = Slot::find()?;
    let listed =
        options.recipients.iter().map(|list| address::parse_list(list.as_bytes())).collect::<Result<Vec<_>, _>>();
    let mut to = listed.map_err(|why| Refusal(NO_USER, why))?.concat();
    if to.is_empty() && !options.reads_headers {
        return Err(Refusal(USAGE, "name a recipient, or give -t for those in the headers".into()));
    }
    let from = sender(&options, &slot.settings)?;
    let message = smtp::read_message(&mut io::stdin().lock(), slot.max_size(), !options.ignores_dots, false);
    let message = message.map_err(|why| Refusal(TRY_LATER, format!("cannot read the message: {why}")))?;
    let message = slot.checked(message)?;
    if options.reads_headers {
        to.extend(Message::parse(&message).recipients().map_err(|why| Refusal(NO_USER, why))?);
    }
    if to.is_empty() {
        return Err(Refusal(BAD_DATA, "the message names no recipient".into()));
    }
    slot.post(Letter { from, to, message: Bytes(message), key: None })?;
    // Some callers take any word of sendmail's for a failure.
    if let Some(lack) = Route::lack(&slot.settings).filter(|_| io::IsTerminal::is_terminal(&io::stderr())) {
        say(format_args!("sendmail: warning: the mail waits, since {lack}"));
    }
    Ok(())
}

fn sender(options: &Options, settings: &Mail) -> Result<String, Refusal> {
    let given = options.sender.as_deref().map(|it| if it.is_empty() { "<>" } else { it }.parse::<Sender>());
    let sender = given.transpose().map_err(|why| Refusal(BAD_DATA, why))?.or(settings.from.clone());
    let name =
        options.full_name.as_ref().map(|name| name.replace(|c: char| c.is_control() || "\"\\<>".contains(c), " "));
    Ok(match (sender, name) {
        (Some(Sender { bare: Some(address), .. }), Some(name)) => format!("\"{name}\" <{address}>"),
        (Some(sender), _) => sender.written,
        (None, Some(name)) => format!("\"{name}\" <{}>", user_name()),
        (None, None) => user_name(),
    })
}

/// Where this user hands in mail: to root's daemon if that takes it and they have no relay of their own.
pub struct Slot {
    settings: Mail,
    socket: Option<PathBuf>,
}

impl Slot {
    fn find() -> Result<Self, Refusal> {
        if std::env::var_os(HANDED_OVER).is_some() {
            return Err(Refusal(
                BAD_SETTINGS,
                "the system's sendmail is zzz itself, and there is no relay in its settings".into(),
            ));
        }
        // The home of a user such as www-data may be closed even to them.
        let file = ConfigFile::locate().filter(|file| file.is_required || file.path.exists());
        let settings =
            zzz_daemon::read_config(file.as_ref()).map_err(|why| Refusal(BAD_SETTINGS, format!("{why:#}")))?.mail;
        Ok(Self { socket: roots_socket().filter(|_| settings.relay.is_none()), settings })
    }

    pub fn max_size(&self) -> usize {
        if self.socket.is_some() { MAX_BYTES } else { self.settings.max_size }
    }

    /// What `read_message` has given, if that can be sent.
    pub fn checked(&self, message: Option<Vec<u8>>) -> Result<Vec<u8>, Refusal> {
        let too_large = || format!("the message is over the limit of {} bytes", grouped(self.max_size() as u64));
        let message = message.ok_or_else(|| Refusal(BAD_DATA, too_large()))?;
        Message::check(&message).map_err(|why| Refusal(BAD_DATA, why.into()))?;
        Ok(message)
    }

    pub fn post(&self, letter: Letter) -> Result<Vec<JobId>, Refusal> {
        let posted = match &self.socket {
            Some(socket) => mail_drop::post(socket, letter),
            None => {
                connect::client().map_err(|why| Refusal(TRY_LATER, format!("{why:#}")))?.post(&letter).map(|it| it.ids)
            }
        };
        posted.map_err(|error| match error {
            Error::Fault(fault) if fault.kind == FaultKind::Invalid => Refusal(BAD_DATA, fault.message),
            Error::Fault(fault) if matches!(fault.kind, FaultKind::Refused | FaultKind::Forbidden) => {
                Refusal(NOT_ALLOWED, fault.message)
            }
            error => Refusal(TRY_LATER, error.to_string()),
        })
    }
}
