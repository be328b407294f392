//! `zzz backup`: make a snapshot, or list, verify or restore those that there are.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches, Subcommand};
use zzz_core::routine::Location;
use zzz_core::units::Size;
use zzz_core::words::{counted, grouped};
use zzz_routines::backup::{Archive, Findings, Snapshot};

use super::{exit_code, routine};
use crate::Usage;
use crate::table::{self, Column};
use crate::terminal::{Out, remark};

const COLUMNS: [Column; 6] = [
    Column::text("SNAPSHOT"),
    Column::number("FILES"),
    Column::number("SIZE"),
    Column::number("COPIED"),
    Column::text("POLICY"),
    Column::elastic("SERIES"),
];

pub enum Args {
    Make(Box<routine::Backup>),
    Read(Reading),
}

impl clap::Args for Args {
    fn augment_args(command: clap::Command) -> clap::Command {
        let command = routine::Backup::augment_args(command).args_conflicts_with_subcommands(true);
        Reading::augment_subcommands(command).subcommand_negates_reqs(true).disable_help_subcommand(true)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        match matches.subcommand() {
            Some(_) => Reading::from_arg_matches(matches).map(Self::Read),
            None => routine::Backup::from_arg_matches(matches).map(Box::new).map(Self::Make),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}

#[derive(Subcommand)]
pub enum Reading {
    /// List the whole snapshots in a destination
    #[command(name = "ls", alias = "list")]
    List {
        #[command(flatten)]
        place: Place,

        /// Print {"name", "time", "series", "number", "policy", "files", "bytes", "new_bytes"} for each
        #[arg(long)]
        json: bool,
    },

    /// Read a snapshot, and compare each file with the checksum that it was copied with
    Verify {
        #[command(flatten)]
        place: Place,

        /// Its name, or the start of that [default: the newest]
        snapshot: Option<String>,

        /// Print {"snapshot", "sound", "damaged", "missing", "extra"}
        #[arg(long)]
        json: bool,
    },

    /// Copy a snapshot out
    Restore {
        #[command(flatten)]
        place: Place,

        /// Its name, or the start of that [default: the newest]
        snapshot: Option<String>,

        /// A folder that is new or empty; with --only, one that lacks that path
        #[arg(long, value_name = "FOLDER")]
        into: PathBuf,

        /// Only this file or folder of the snapshot
        #[arg(long, value_name = "PATH")]
        only: Option<PathBuf>,

        /// Write over the files that are there. None is deleted
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// The folder that holds the snapshots, perhaps as HOST:FOLDER
    destination: OsString,

    /// How to reach that host
    #[arg(long, value_name = "COMMAND")]
    ssh: Option<String>,
}

impl Place {
    fn open(self) -> Result<Archive> {
        let local = Location { remote: None, path: std::path::absolute(&self.destination)?.into() };
        Archive::open(&Location::remote(self.destination.as_encoded_bytes()).map_err(Usage)?.unwrap_or(local), self.ssh)
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Make(args) => args.run(),
            Self::Read(reading) => reading.run(),
        }
    }
}

impl Reading {
    fn run(self) -> Result<ExitCode> {
        let mut out = Out::new();
        match self {
            Self::List { place, json: true } => {
                out.json_lines(place.open()?.snapshots)?;
            }
            Self::List { place, json: false } => {
                table::print(&mut out, &COLUMNS, place.open()?.snapshots.into_iter().map(row))?;
            }
            Self::Verify { place, snapshot, json } => {
                let mut archive = place.open()?;
                let findings = archive.verify(&archive.find(snapshot.as_deref())?)?;
                if json {
                    out.json(&findings)?;
                } else {
                    report(&findings, &mut out)?;
                }
                return Ok(out.flush().map(|()| exit_code(findings.is_good()))?);
            }
            Self::Restore { place, snapshot, into, only, force } => {
                let mut archive = place.open()?;
                let snapshot = archive.find(snapshot.as_deref())?;
                let files = archive.restore(&snapshot, only.as_deref(), &into, force)?;
                remark(format_args!(
                    "restored {} of {} into {}",
                    counted(files, "file"),
                    snapshot.name,
                    into.display()
                ));
            }
        }
        out.finish()
    }
}

fn row(Snapshot { name, files, bytes, new_bytes, policy, series, .. }: Snapshot) -> [String; 6] {
    [name, grouped(files), Size(bytes).to_string(), Size(new_bytes).to_string(), policy, series]
}

fn report(Findings { snapshot, sound, damaged, missing, extra }: &Findings, out: &mut Out) -> std::io::Result<()> {
    let mut summary = format!("{snapshot}: {} as copied", counted(*sound, "file"));
    for (what, paths) in [("damaged or changed", damaged), ("missing", missing), ("extra", extra)] {
        paths.iter().try_for_each(|path| out.line(format_args!("{what}: {path}")))?;
        summary.extend((!paths.is_empty()).then(|| format!(", {} {what}", paths.len())));
    }
    out.line(summary)
}
