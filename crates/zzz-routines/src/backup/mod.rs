//! `backup`: dated snapshots, made by rsync, that share their unchanged files.
//!
//! A snapshot is made under a hidden name, synced, and only then renamed. So whatever has a date for its name is whole.

mod guards;
mod keep;
mod reading;
mod rsync;
mod shelf;
mod shell;
mod sums;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::routine::Backup;
use zzz_core::units::Size;
use zzz_core::words::{counted, joined};

pub use reading::{Archive, Findings};
pub use shelf::Snapshot;

use crate::attempt::{Attempt, Pacer, lasting, now, progress, say};
use rsync::{FAITHFUL, Heard, Incomplete, Rsync, Taking, Totals};
use shelf::{Leftover, Shelf, partial};

const REPORTS: Duration = Duration::from_millis(100);
/// Every so many snapshots, old checksums are dropped.
const THINNING: u64 = 64;

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// How many files and bytes the best attempt has got through. One that gets no further spends a retry.
    furthest: (u64, u64),
    /// Of its snapshot, once that is about to be published.
    number: Option<u64>,
}

struct Run<'a> {
    attempt: &'a Attempt,
    backup: &'a Backup,
    shelf: Shelf,
    series: String,
    policy: String,
    state: State,
}

pub(crate) fn run(attempt: &Attempt, backup: &Backup) -> Result<String> {
    let (from, to) = (backup.from.iter().map(guards::plain).collect(), guards::plain(&backup.to));
    let as_schedule = backup.as_schedule.clone().or_else(|| std::env::var("ZZZ_SCHEDULE").ok());
    let backup = &Backup { from, to, as_schedule, ..backup.clone() };
    if let Some(source) = backup.from.iter().find(|it| it.remote.is_none() && !it.path.as_path().is_dir()) {
        return Err(lasting(format_args!("refused: the source {source} is missing, or is not a folder")));
    }
    let mut shelf = Shelf::reach(&backup.to, backup.ssh.as_deref())?;
    guards::destination(&mut shelf, backup)?;
    shelf.lock()?;
    let host = if backup.from[0].remote.is_none() { format!("{}:", crate::host_name()) } else { String::new() };
    let series = backup.series.clone().unwrap_or_else(|| host + &joined(&backup.from, " "));
    let policy = keep::policy(backup);
    let mut run = Run { attempt, backup, shelf, series, policy, state: attempt.load()?.unwrap_or_default() };

    let (mut own, others): (Vec<_>, Vec<_>) =
        run.shelf.snapshots()?.into_iter().partition(|it| it.series == run.series);
    if let (None, Some(other)) = (own.last(), others.last()) {
        say(format_args!(
            "this is the first of the series {:?}; those of {:?} are left alone",
            run.series, other.series
        ));
    }
    let made = match own.last().filter(|last| Some(last.number) == run.state.number && last.policy == run.policy) {
        Some(made) => made.clone(),
        None => run.make(&own).inspect(|made| own.push(made.clone()))?,
    };
    if !run.shelf.announce(&made.name)? {
        say(format_args!("warning: {} is not zzz's link, and is not this snapshot", run.shelf.within("latest")));
    }
    run.prune(&own)?;
    attempt.forget()?;
    let Snapshot { name, files, bytes, new_bytes, .. } = made;
    Ok(format!(
        "made {}: {}, {}, {} copied",
        run.shelf.within(&name),
        counted(files, "file"),
        Size(bytes),
        Size(new_bytes)
    ))
}

impl Run<'_> {
    fn make(&mut self, series: &[Snapshot]) -> Result<Snapshot> {
        let last = series.last();
        let (time, number) = (now(), last.map_or(1, |last| last.number + 1));
        let (mut totals, mut files) = match self.copy(last, number) {
            // rsync ends alike for a file that cannot be read and for one that shrinks while it is, as a rotated log does.
            Err(error) if error.is::<Incomplete>() => {
                say("some files were not copied, so it tries those once more");
                self.copy(last, number)?
            }
            copied => copied?,
        };
        // The source may have been unmounted half way. A second pass sees it as it is now.
        if totals.has_vanished && files < totals.files.max(last.map_or(0, |last| last.files)) / 10 * 9 {
            say("many files were deleted while it ran, so it looks again");
            (totals, files) = self.copy(last, number)?;
        }
        let Totals { bytes, new_bytes, has_vanished, .. } = totals;
        if has_vanished {
            say("warning: some files were deleted while it ran");
        }
        // Another backup of these sources may leave out more, or less.
        if let Some(alike) = series.iter().rfind(|it| it.policy == self.policy).or(last) {
            guards::source(&mut self.shelf, self.backup, alike, files)?;
        }
        let name = self.free_name(time, last)?;
        // Only the first time, or a destination that cannot be synced would be tried for ever.
        if self.state.number.replace(number) != Some(number) {
            self.attempt.save(&self.state)?;
        }
        let (series, policy) = (self.series.clone(), self.policy.clone());
        let snapshot = Snapshot { name, time, series, number, policy, files, bytes, new_bytes };
        self.shelf.publish(&snapshot).map(|()| snapshot)
    }

    /// Names sort as they were made, even within one second.
    fn free_name(&mut self, time: Timestamp, last: Option<&Snapshot>) -> Result<String> {
        let date = time.strftime("%Y-%m-%dT%H%M%SZ").to_string();
        let (mut name, mut namesakes) = (date.clone(), 1);
        let last = last.filter(|last| last.name.starts_with(&date));
        while self.shelf.is_taken(&name)? || last.is_some_and(|last| last.name >= name) {
            namesakes += 1;
            name = format!("{date}.{namesakes:03}");
        }
        Ok(name)
    }

    /// And syncs. With how many files the partial snapshot then has.
    fn copy(&mut self, last: Option<&Snapshot>, number: u64) -> Result<(Totals, u64)> {
        let leftover = self.shelf.prepare(&self.series)?;
        let mut rsync = self.rsync(last, leftover)?;
        let (mut sums, mut pacer, mut reported, mut files) = (String::new(), Pacer::up_to(30), Instant::now(), (0, 0));
        let totals = rsync.run(|heard| {
            let bytes = match heard {
                Heard::File(sum, of) => {
                    sums.extend(sum.map(|sum| sums::line(number, sum, of)));
                    return Ok(());
                }
                Heard::Progress { done, known, bytes } => {
                    files = (files.0.max(done), files.1.max(known));
                    bytes
                }
            };
            if reported.elapsed() >= REPORTS {
                reported = Instant::now();
                progress(format_args!("{} of {} files, {} copied", files.0, files.1, Size(bytes)));
                self.shelf.add_sums(&self.series, &std::mem::take(&mut sums))?;
            }
            if (files.0, bytes) > self.state.furthest && pacer.is_due() {
                self.state.furthest = (files.0, bytes);
                self.attempt.save(&self.state)?;
            }
            Ok(())
        });
        let added = self.shelf.add_sums(&self.series, &sums);
        let totals = totals.and_then(|totals| added.map(|()| totals))?;
        if leftover != Leftover::None {
            self.sum_leftovers(number)?;
        }
        progress("syncing");
        Ok((totals, self.shelf.take_stock(&self.series)?))
    }

    /// An attempt that is lost has copied files whose checksums it has yet to write down.
    fn sum_leftovers(&mut self, number: u64) -> Result<()> {
        let known = self.shelf.sums(&self.series)?;
        let (known, partial) = (sums::Sums::read(&known), self.shelf.within(&partial(&self.series)));
        let (ssh, mut unknown, mut sums) = (self.backup.ssh.as_deref(), Vec::new(), String::new());
        // This only lists them, and reads none.
        Rsync::new().list(&partial, ssh, |_, of| {
            if !known.has(of) {
                // An entry that starts with `#` or `;` would be a comment.
                unknown.push([&b"./"[..], &rsync::real_path(of)].concat());
            }
        })?;
        let list = self.attempt.folder().join("unsummed");
        std::fs::write(&list, unknown.join(&0))?;
        let mut rsync = Rsync::new();
        rsync.flags(&["--checksum", "--from0"]).option("--files-from=", Bytes::from(list));
        rsync.list(&partial, ssh, |sum, of| sums.extend(sum.map(|sum| sums::line(number, sum, of))))?;
        self.shelf.add_sums(&self.series, &sums)
    }

    fn rsync(&mut self, last: Option<&Snapshot>, leftover: Leftover) -> Result<Rsync> {
        let (Backup { from, to, exclude, rsync_options, ssh, .. }, mut rsync) = (self.backup, Rsync::new());
        rsync.flags(&FAITHFUL).flags(&["--info=progress2"]);
        // Or a change within the second of the last one would never be seen.
        if self.shelf.keeps_nanoseconds()? {
            rsync.flags(&["--modify-window=-1"]);
        }
        let is_remote = to.remote.is_some() || from[0].remote.is_some();
        if is_remote {
            // One in each folder, since names recur. The filter has it deleted even if its file has gone from the source.
            rsync.flags(&["--partial-dir=.zzz-cut-off", "--filter=R .zzz-cut-off/"]);
        }
        if leftover != Leftover::None {
            say("going on with the snapshot that was interrupted");
            // What was cut off must stay until it has been used.
            rsync.flags(&[if is_remote { "--delete-after" } else { "--delete" }, "--delete-excluded"]);
        }
        if leftover == Leftover::Suspect {
            say("the destination has been down since, so what is there is compared by content");
            rsync.flags(&["--checksum"]);
        }
        if from.len() > 1 {
            rsync.flags(&["--relative"]);
        }
        if to.remote.is_some() {
            let lock = shell::quoted(&self.shelf.within(".zzz/writing").path);
            rsync.option("--rsync-path=flock ", [&lock, &b" rsync"[..]].concat());
        }
        if let Some(last) = last {
            rsync.option("--link-dest=../", &last.name);
        }
        for pattern in destination_in_source(self.backup).iter().chain(exclude) {
            rsync.option("--exclude=", pattern);
        }
        for option in rsync_options {
            rsync.option("", option);
        }
        let partial = self.shelf.within(&partial(&self.series));
        rsync.between(from, Taking::Contents, &partial, ssh.as_deref());
        Ok(rsync)
    }

    fn prune(&mut self, own: &[Snapshot]) -> Result<()> {
        let is_ours = |it: &Snapshot| self.backup.series.is_some() || it.policy == self.policy;
        let (ours, others): (Vec<_>, Vec<_>) = own.iter().cloned().partition(is_ours);
        if let (Some(other), true) = (others.last(), keep::has_rules(self.backup)) {
            say(format_args!(
                "left alone: {} of another schedule or other `:keep` options, such as {} ({}); \
                 with `:series {:?}` they would be pruned too",
                counted(others.len() as u64, "snapshot"),
                other.name,
                other.policy,
                self.series
            ));
        }
        let surplus = keep::surplus(&ours, self.backup, &TimeZone::system());
        surplus.iter().for_each(|snapshot| say(format_args!("pruning {}", snapshot.name)));
        progress(format_args!("pruning {}", counted(surplus.len() as u64, "snapshot")));
        self.shelf.remove(&surplus)?;
        let oldest = own.iter().find(|it| surplus.iter().all(|gone| gone.name != it.name));
        let is_due = own.last().is_some_and(|last| last.number.is_multiple_of(THINNING));
        oldest.filter(|_| is_due).map_or(Ok(()), |oldest| self.thin_sums(oldest))
    }

    /// Drops the checksums that no snapshot needs, now that there is none before this one.
    fn thin_sums(&mut self, oldest: &Snapshot) -> Result<()> {
        let (folder, mut held) = (self.shelf.within(&oldest.name), HashSet::new());
        Rsync::new().list(&folder, self.backup.ssh.as_deref(), |_, of| _ = held.insert(sums::stamp(of).to_owned()))?;
        let thinned = sums::thinned(&self.shelf.sums(&self.series)?, oldest.number, &held);
        self.shelf.replace_sums(&self.series, &thinned)
    }
}

/// As a pattern. Each snapshot would otherwise hold all those before it.
fn destination_in_source(Backup { from, to, .. }: &Backup) -> Option<Bytes> {
    let real = to.path.as_path().canonicalize().ok().filter(|_| to.remote.is_none() && from[0].remote.is_none())?;
    let place = from.iter().find_map(|source| {
        let within = real.strip_prefix(source.path.as_path().canonicalize().ok()?).ok()?;
        Some(Bytes::from(if from.len() > 1 { source.path.as_path() } else { "/".as_ref() }.join(within)))
    })?;
    Some(Bytes(rsync::literal(&place)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::PathBuf;

    use zzz_core::routine::Location;

    use super::*;

    #[test]
    fn a_destination_in_the_source_is_left_out_whatever_its_name() -> Result<()> {
        let source = std::env::temp_dir().join(zzz_store::durable::unique_name()?);
        let names = ["ab", "a*", r"a\b", r"a\b*", r"a[1]/b\c", "a[1]/bc"];
        for folder in names.map(|name| source.join(name)) {
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("file"), ""))?;
        }
        let here = |path: PathBuf| Location { remote: None, path: path.into() };
        let mut left_out = Vec::new();
        for name in names {
            let backup = Backup { from: vec![here(source.clone())], to: here(source.join(name)), ..Backup::default() };
            let (mut rsync, mut listed) = (Rsync::new(), Vec::new());
            rsync.option("--exclude=", destination_in_source(&backup).unwrap_or_default());
            rsync.list(&backup.from[0], None, |_, of| listed.push(sums::path(of).to_owned()))?;
            left_out.extend(names.into_iter().filter(|it| !listed.contains(&format!("{it}/file"))));
        }
        fs::remove_dir_all(source)?;
        assert_eq!(left_out, names);
        Ok(())
    }
}
