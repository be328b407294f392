//! Where this user's mail goes next.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use zzz_core::config::{MAIL_SOCKET, Mail, Relay};

use crate::attempt::lasting;

/// Set for the system's sendmail. Should that be zzz after all, behind a script, it then refuses the mail.
pub const HANDED_OVER: &str = "ZZZ_HANDED_OVER";
/// Of sysexits: bad data, no such user and no such host. Any other trouble can be mended while the mail waits.
const LASTING_EXITS: [i32; 3] = [65, 67, 68];

pub enum Route<'a> {
    Relay(&'a Relay),
    /// By this socket.
    RootsDaemon(PathBuf),
    Sendmail(&'a Path),
    Nowhere,
}

impl<'a> Route<'a> {
    pub fn of(settings: &'a Mail) -> Self {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let is_zzz = |path: &Path| {
            identity(path) == identity("/proc/self/exe".as_ref())
                || path.canonicalize().is_ok_and(|it| it.ends_with("zzz"))
        };
        match (&settings.relay, roots_socket(), &settings.sendmail) {
            (Some(relay), ..) => Self::Relay(relay),
            (_, Some(socket), _) => Self::RootsDaemon(socket),
            (.., sendmail) if sendmail.exists() && !is_zzz(sendmail) => Self::Sendmail(sendmail),
            _ => Self::Nowhere,
        }
    }

    /// Why mail would only wait.
    pub fn lack(settings: &Mail) -> Option<String> {
        let advice = r#"set (mail :relay "smtp://…") in config.sexp"#;
        matches!(Route::of(settings), Route::Nowhere)
            .then(|| format!("there is no relay and no other sendmail; {advice}"))
    }
}

/// Where root's daemon takes this user's mail, if it does.
pub fn roots_socket() -> Option<PathBuf> {
    let socket = std::env::var_os("ZZZ_MAIL_SOCKET").map_or(MAIL_SOCKET.into(), PathBuf::from);
    (!rustix::process::geteuid().is_root() && socket.exists()).then_some(socket)
}

pub(super) fn by_sendmail(program: &Path, from: Option<&str>, to: &[String], message: &[u8]) -> Result<()> {
    let mut command = Command::new(program);
    command.args(["-i", "-f", from.unwrap_or("<>"), "--"]).args(to);
    hand_over(command, message)
}

/// `command` runs the system's sendmail.
pub fn hand_over(mut command: Command, message: &[u8]) -> Result<()> {
    let program = PathBuf::from(command.env(HANDED_OVER, "1").stdin(Stdio::piped()).get_program());
    let mut sendmail = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    // One that has stopped reading has a reason, and its status gives that.
    let _ = sendmail.stdin.take().map(|mut stdin| stdin.write_all(message));
    match sendmail.wait()? {
        status if status.success() => Ok(()),
        status => {
            let why = format!("{} ended with {status}", program.display());
            Err(if status.code().is_some_and(|code| LASTING_EXITS.contains(&code)) {
                lasting(why)
            } else {
                anyhow!(why)
            })
        }
    }
}
