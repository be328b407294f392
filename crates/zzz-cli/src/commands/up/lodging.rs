//! Finding a home for `zzz up`: the usual one if it is free and can be written, and otherwise a temporary one.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use zzz_store::durable;
use zzz_store::home::{self, Home, Lock};

use crate::terminal::remark;

/// A lock may be about to come free: its holder has just been killed, or only asks whether `zzz up` has the home.
const LOCK_TRIES: u32 = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(10);
const HELD: &str = "is held by another daemon";

pub struct Lodging {
    pub home: Home,
    /// Of a temporary home. systemd-tmpfiles spares a folder that is locked, however old its files are.
    temporary: Option<File>,
    _lock: Lock,
}

impl Lodging {
    pub fn find() -> Result<Self> {
        let usual = Home::locate();
        let spares = Home::spares(usual.as_ref().ok());
        let (why, is_taken) = match usual.and_then(|home| Ok((claim(&home)?, home))) {
            Ok((Ok(lock), home)) => return Ok(Self { home, temporary: None, _lock: lock }),
            // A spare would take its place in the cluster.
            Ok((Err(how), home)) if home.is_node() => {
                bail!(
                    "{} is a node of a cluster, and {how}; give `zzz up` a home and a :node of its own",
                    home.root().display()
                )
            }
            Ok((Err(how), home)) => (format!("{} {how}", home.root().display()), true),
            Err(error @ home::Error::Newer { .. }) => return Err(error.into()),
            Err(error) => (error.to_string(), false),
        };
        // Other commands look for a spare, which they must not when the usual home is there for them.
        let unique = &durable::unique_name()?[..12];
        let private =
            spares.iter().filter_map(|spare| Home::at(&spare.root().with_file_name(format!("zzz-{unique}"))).ok());
        for home in spares.iter().filter(|_| !is_taken).cloned().chain(private) {
            if !home.root().is_symlink()
                && let Ok(Ok(lock)) = claim(&home)
            {
                remark(format_args!("{why}"));
                remark(format_args!(
                    "using a private, temporary home, which goes when this ends: ZZZ_HOME={}",
                    home.root().display()
                ));
                let folder = File::open(home.root())?;
                folder.lock_shared()?;
                return Ok(Self { home, temporary: Some(folder), _lock: lock });
            }
        }
        bail!("{why}; and there is no temporary folder to write in either, so mount a tmpfs on /tmp");
    }
}

/// Or else how it is taken.
fn claim(home: &Home) -> Result<Result<Lock, &'static str>, home::Error> {
    home.prepare()?;
    let _turn = home.turn_to_start();
    match patiently(|| home.try_lock())? {
        None => return Ok(Err(HELD)),
        Some(lock) if zzz_daemon::has_work_of_its_own(home, &lock) => {
            return Ok(Err("has declarations or running jobs of its own"));
        }
        Some(_) => {}
    }
    Ok(patiently(|| home.try_lock_for_up())?.ok_or(HELD))
}

fn patiently(try_lock: impl Fn() -> Result<Option<Lock>, home::Error>) -> Result<Option<Lock>, home::Error> {
    for _ in 1..LOCK_TRIES {
        match try_lock()? {
            Some(lock) => return Ok(Some(lock)),
            None => sleep(LOCK_PAUSE),
        }
    }
    try_lock()
}

impl Drop for Lodging {
    fn drop(&mut self) {
        if self.temporary.is_some() {
            let _ = fs::remove_dir_all(self.home.root());
        }
    }
}
