//! Finding the home and the settings, from the variables of this process.

use std::env;
use std::path::PathBuf;

use super::{Error, Home};

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn xdg_folder(name: &str, usual: &str) -> Option<PathBuf> {
    let base = variable(name).filter(|path| path.is_absolute()).or_else(|| Some(env::home_dir()?.join(usual)));
    base.map(|base| base.join("zzz"))
}

/// Where `config.sexp` would be.
#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// One that the user has named must exist.
    pub is_required: bool,
}

impl ConfigFile {
    /// For `$ZZZ_CONFIG`, in a process that is to have the same settings.
    pub fn passed_on(file: Option<&Self>) -> PathBuf {
        file.filter(|file| file.is_required || file.path.exists()).map_or("/dev/null".into(), |file| file.path.clone())
    }

    pub fn locate() -> Option<Self> {
        match variable("ZZZ_CONFIG") {
            Some(named) => Some(Self { path: std::path::absolute(&named).unwrap_or(named), is_required: true }),
            None => {
                Some(Self { path: xdg_folder("XDG_CONFIG_HOME", ".config")?.join("config.sexp"), is_required: false })
            }
        }
    }
}

impl Home {
    /// Touches nothing.
    pub fn locate() -> Result<Self, Error> {
        let root = variable("ZZZ_HOME").or_else(|| xdg_folder("XDG_STATE_HOME", ".local/state"));
        Self::at(&root.ok_or(Error::Unplaced)?)
    }

    /// Where `zzz up` turns when it cannot use the `usual` home, and where other commands then find it.
    pub fn spares(usual: Option<&Self>) -> Vec<Self> {
        let stands_for =
            xxhash_rust::xxh3::xxh3_64(usual.map_or(&[][..], |home| home.root.as_os_str().as_encoded_bytes()));
        let name = format!("zzz-{}-{:08x}", rustix::process::geteuid().as_raw(), stands_for as u32);
        let folders = variable("TMPDIR").into_iter().chain(["/tmp", "/dev/shm", "/run", "/var/tmp"].map(PathBuf::from));
        folders.filter(|folder| folder.is_dir()).filter_map(|folder| Self::at(&folder.join(&name)).ok()).collect()
    }
}
