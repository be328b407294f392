//! A destination: its snapshots, and the folder `.zzz` that says which of them are whole and whose they are.
//!
//! ```text
//! 2030-07-31T023000Z/     a snapshot
//! latest                  a link to the newest
//! .partial-SERIES/        the one that is being made
//! .trash-NAME/            one that is being deleted
//! .zzz/made/NAME          a snapshot's record, written before it gets its name
//! .zzz/names/NAME         the names of its files
//! .zzz/SERIES.sums        checksums
//! .zzz/SERIES.epoch       the boot and the mount in which the partial one was begun
//! ```

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::routine::Location;
use zzz_process::trap;

use super::shell::Shell;
use crate::attempt::{lasting, wait_for};

/// A copy keeps the modes of its folders, and those may forbid its own owner to change them.
const OPEN_UP: &str = r#"open_up() { find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \; ; }"#;

const NAMES: &str = r#"(cd "$1" && find . ! -type d -print0; true) 2>/dev/null"#;
const COUNT: &str = r"tr -dc '\000' | wc -c";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: String,
    pub time: Timestamp,
    /// In words.
    pub series: String,
    /// Within its series. It rises even if the clock does not.
    pub number: u64,
    /// Its schedule and its `:keep` options, in words.
    pub policy: String,
    /// All but folders.
    pub files: u64,
    pub bytes: u64,
    /// What was not shared with the one before.
    pub new_bytes: u64,
}

pub struct Shelf {
    shell: Shell,
    pub location: Location,
}

/// What an earlier attempt has left.
#[derive(Clone, Copy, PartialEq)]
pub enum Leftover {
    None,
    Sound,
    /// The disk has been down since, and a file may have its size and its time but not its content.
    Suspect,
}

pub fn partial(series: &str) -> String {
    format!(".partial-{}", crate::mark(series))
}

fn own_file(series: &str, kind: &str) -> Vec<u8> {
    format!(".zzz/{}.{kind}", crate::mark(series)).into()
}

impl Shelf {
    pub fn reach(location: &Location, ssh: Option<&str>) -> Result<Self> {
        let shell = Shell::open(location.remote.as_ref(), ssh).with_context(|| format!("cannot reach {location}"))?;
        Ok(Self { shell, location: location.clone() })
    }

    pub fn within(&self, name: &str) -> Location {
        Location { path: self.location.path.as_path().join(name).into(), ..self.location.clone() }
    }

    /// False if no backup has been here.
    pub fn enter(&mut self) -> Result<bool> {
        self.shell.holds(r#"[ -d "$1/.zzz/made" ] && cd "$1""#, &[&self.location.path])
    }

    /// A folder above `path` that `/etc/fstab` has a disk for, and that has none now.
    pub fn missing_mount(&mut self, path: &[u8]) -> Result<Option<String>> {
        let script = r#"findmnt -sln -o TARGET 2>/dev/null | while IFS= read -r at; do
            case "$1/" in "$at"/*) mountpoint -q "$at" || printf %s "$at";; esac; done"#;
        Ok(Some(self.shell.run(script, &[path])?).filter(|at| !at.is_empty()))
    }

    pub fn found(&mut self) -> Result<()> {
        let script = r#"(umask 077 && mkdir -p "$1/.zzz/names" "$1/.zzz/made") && cd "$1""#;
        self.shell
            .run(script, &[&self.location.path])
            .map(drop)
            .with_context(|| format!("cannot use {}", self.location))
    }

    /// The lock is the shell's, so it goes when this process does.
    pub fn lock(&mut self) -> Result<()> {
        let opened = self.shell.run("true >>.zzz/lock && exec 9>>.zzz/lock", &[]);
        opened.with_context(|| format!("cannot write in {}", self.location))?;
        wait_for(format_args!("another backup to {}", self.location), || {
            // It says nothing if that is all that is wrong.
            self.shell
                .run(r#"why=$(flock -n 9 2>&1) && echo ours || { echo "$why"; [ -z "$why" ]; }"#, &[])
                .map(|it| it == "ours\n")
        })?;
        // A remote rsync may outlive the run that started it.
        self.location.remote.as_ref().map_or(Ok(()), |_| self.shell.run("flock .zzz/writing true", &[]).map(drop))
    }

    /// Oldest first, within each series.
    pub fn snapshots(&mut self) -> Result<Vec<Snapshot>> {
        let script = r#"for made in .zzz/made/*; do [ ! -f "$made" ] || [ ! -d "${made##*/}" ] ||
            { IFS= read -r line <"$made"; printf '%s %s\n' "${made##*/}" "$line"; }; done"#;
        let read = |line: &str| {
            let (name, record) = line.split_once(' ').unwrap_or((line, ""));
            let damaged = || {
                format!(
                    "{} is damaged; remove it, and zzz leaves that snapshot alone",
                    self.location.path.as_path().join(".zzz/made").join(name).display()
                )
            };
            serde_json::from_str(record).ok().filter(|it: &Snapshot| it.name == name).ok_or_else(|| lasting(damaged()))
        };
        let mut snapshots: Vec<_> = self.shell.run(script, &[])?.lines().map(read).collect::<Result<_>>()?;
        snapshots.sort_by(|a, b| (&a.series, a.number).cmp(&(&b.series, b.number)));
        Ok(snapshots)
    }

    /// Makes the partial snapshot fit for rsync to go on with.
    pub fn prepare(&mut self, series: &str) -> Result<Leftover> {
        let epoch = match self.location.remote {
            None => zzz_process::epoch(self.location.path.as_path())?,
            // A system that cannot tell is never taken to have stayed up.
            Some(_) => self
                .shell
                .run("cat /proc/sys/kernel/random/boot_id && grep mnt_id /proc/self/fdinfo/9 || echo $$", &[])?,
        };
        let arguments = [partial(series).into(), own_file(series, "epoch"), epoch.trim().into()];
        let arguments = arguments.each_ref().map(Vec::as_slice);
        if self.shell.holds(r#"[ ! -e "$1" ] && printf %s "$3" >"$2""#, &arguments)? {
            return Ok(Leftover::None);
        }
        // rsync would change the mode or the owner of a shared file in place, and so in the older snapshots too.
        let unshare = format!(r#"{OPEN_UP}; open_up "$1" && find "$1" ! -type d -links +1 -exec rm -f {{}} +"#);
        self.shell.run(&unshare, &arguments)?;
        Ok(if self.shell.holds(r#"[ "$(cat "$2")" = "$3" ]"#, &arguments)? {
            Leftover::Sound
        } else {
            Leftover::Suspect
        })
    }

    /// All but folders.
    pub fn count(&mut self, folder: &Bytes) -> Result<u64> {
        Ok(self.shell.run(&format!("{NAMES} | {COUNT}"), &[folder])?.trim().parse()?)
    }

    /// Writes down the names in the partial snapshot, and counts them. Syncing begins meanwhile, since that takes longest.
    pub fn take_stock(&mut self, series: &str) -> Result<u64> {
        let script = format!(
            r#"sync -f . & syncing=$!; {NAMES} | cat >.zzz/names/new && <.zzz/names/new {COUNT} && wait $syncing"#
        );
        Ok(self.shell.run(&script, &[partial(series).as_bytes()])?.trim().parse()?)
    }

    /// Those that a snapshot was made with, and those that it has. Each ends in a NUL.
    pub fn names(&mut self, snapshot: &str) -> Result<[Vec<u8>; 2]> {
        let mut names = |script| self.shell.run_for_bytes(script, &[snapshot.as_bytes()]);
        Ok([names(r#"cat ".zzz/names/$1""#)?, names(NAMES)?])
    }

    /// If not, times can be compared only to the second, or no file would ever be shared.
    pub fn keeps_nanoseconds(&mut self) -> Result<bool> {
        self.shell.holds(r#"touch -d @1.123456789 .zzz/lock && [ "$(date -r .zzz/lock +%N)" = 123456789 ]"#, &[])
    }

    pub fn is_taken(&mut self, name: impl AsRef<[u8]>) -> Result<bool> {
        self.shell.holds(r#"[ -e "$1" ] || [ -L "$1" ]"#, &[name.as_ref()])
    }

    pub fn publish(&mut self, snapshot: &Snapshot) -> Result<()> {
        let arguments = [snapshot.name.clone(), serde_json::to_string(snapshot)?, partial(&snapshot.series)];
        let arguments = arguments.each_ref().map(String::as_bytes);
        let script = r#"mv .zzz/names/new ".zzz/names/$1" && printf '%s\n' "$2" >".zzz/made/$1" &&
            sync ".zzz/names/$1" ".zzz/made/$1" .zzz/names .zzz/made"#;
        self.shell.run(script, &arguments)?;
        trap::reach("snapshot-synced");
        self.shell.run(r#"mv "$3" "$1""#, &arguments)?;
        trap::reach("snapshot-renamed");
        Ok(())
    }

    /// It can be done again. False if something else has the name `latest`.
    pub fn announce(&mut self, name: &str) -> Result<bool> {
        let script = r#"if [ -e latest ] && [ ! -L latest ]; then echo taken; else ln -sfn "$1" latest; fi && sync ."#;
        self.shell.run(script, &[name.as_bytes()]).map(|said| said.is_empty())
    }

    /// Each loses its name before any of its files, so that none is left that only looks whole.
    pub fn remove(&mut self, snapshots: &[&Snapshot]) -> Result<()> {
        for Snapshot { name, .. } in snapshots {
            self.shell
                .run(r#"mv "$1" ".trash-$1" && sync . && rm -f ".zzz/made/$1" ".zzz/names/$1""#, &[name.as_bytes()])?;
        }
        let empty = format!(
            r#"{OPEN_UP}; set -- .trash-[0-9]*Z*; [ ! -e "$1" ] || rm -rf "$@" 2>/dev/null || {{ open_up "$@"; rm -rf "$@"; }}"#
        );
        self.shell.run(&empty, &[]).map(drop)
    }

    pub fn sums(&mut self, series: &str) -> Result<String> {
        self.shell.run(r#"[ ! -e "$1" ] || cat "$1""#, &[&own_file(series, "sums")])
    }

    /// They start on a new line, since the last write may have been cut off.
    pub fn add_sums(&mut self, series: &str, lines: &str) -> Result<()> {
        self.shell.run(r#"printf '\n%s' "$2" >>"$1""#, &[&own_file(series, "sums"), lines.as_bytes()]).map(drop)
    }

    pub fn replace_sums(&mut self, series: &str, lines: &str) -> Result<()> {
        let script = r#"printf %s "$2" >"$1.new" && sync "$1.new" && mv "$1.new" "$1""#;
        self.shell.run(script, &[&own_file(series, "sums"), lines.as_bytes()]).map(drop)
    }
}
