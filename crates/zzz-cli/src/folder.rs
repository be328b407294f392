//! A folder of declarations, such as `/etc/cron.d`: which of its files count.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use zzz_core::bytes::Bytes;

use crate::caller::read_input;
use crate::format::first_mark;
use crate::terminal::remark;

/// By name: those that count, and those that are skipped, with a remark.
pub fn files(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.sort();
    Ok(paths.into_iter().filter(|path| !path.is_dir()).partition(|path| {
        let why = match path.extension().and_then(|extension| extension.to_str()) {
            _ if path.exists() && !path.is_file() => "it is not a plain file",
            _ if counts(path) => return true,
            Some("conf" | "ini") => "it does not start with a [section], and cron takes no name with a dot",
            _ => "only names of letters, digits, - and _ count, as for cron",
        };
        remark(format_args!("{}: skipped: {why}", Bytes::from(path.clone())));
        false
    }))
}

/// A dot is how a crontab is switched off, so a name with one counts only for a file that is plainly no crontab.
fn counts(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let starts_with =
        |mark| path.is_file() && read_input(path, 1 << 20).is_ok_and(|text| first_mark(&text) == Some(mark));
    match path.extension().and_then(|extension| extension.to_str()) {
        _ if name.starts_with(b".") => false,
        Some("sexp") => true,
        Some("conf" | "ini") => starts_with(b'['),
        _ => name.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)),
    }
}

/// As cron has it: root runs nothing out of a folder that another user could have written.
pub fn check_trust(file: &Path) -> Result<()> {
    let both = fs::symlink_metadata(file).and_then(|link| Ok((link, fs::metadata(file)?)));
    let (link, target) = both.with_context(|| format!("cannot read {}", file.display()))?;
    if rustix::process::geteuid().is_root() && (link.uid() != 0 || target.uid() != 0 || target.mode() & 0o022 != 0) {
        bail!("{}: others than root can write it; give it to root, with mode 644", file.display());
    }
    Ok(())
}
