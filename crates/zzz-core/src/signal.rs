//! Signals by name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal(pub i32);

macro_rules! named {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

const NAMES: &[(i32, &str)] = named![
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
    SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS
];

impl Signal {
    pub const TERM: Self = Self(libc::SIGTERM);
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.to_ascii_uppercase();
        let named = NAMES.iter().find(|(_, name)| *name == upper || name[3..] == upper).map(|&(number, _)| number);
        let number = named.or_else(|| text.parse().ok().filter(|number| (1..=64).contains(number)));
        number.map(Self).ok_or_else(|| format!("{text:?} is not a signal, such as TERM, INT or HUP"))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|&&(number, _)| number == self.0) {
            Some((_, name)) => f.write_str(&name[3..]),
            None => self.0.fmt(f),
        }
    }
}
