//! `zzz output`: what another step of the same job has printed. It reads the job's directory, so it needs no daemon.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use zzz_core::flow::layout::{self, STEPS};
use zzz_process::output::{Piece, Reader, Stream};
use zzz_process::record;
use zzz_store::step;
use zzz_store::workspace::{ROLLBACK_VARIABLE, VARIABLE, Workspace};

use crate::Usage;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or its path from any group around this step [default: in a rollback, the step that is undone]
    step: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let own = Workspace::named_by(VARIABLE);
        let own =
            own.with_context(|| format!("{VARIABLE} is not set here; outside a job, use `zzz log JOB/STEP --stdout`"))?;
        let mut stdout = io::stdout().lock();
        match (self.step, Workspace::named_by(ROLLBACK_VARIABLE)) {
            (None, None) => bail!(Usage("say which step, as in: zzz output build".into())),
            (None, Some(_)) if step::is_one(&own) => _ = io::copy(&mut step::printed(&own)?, &mut stdout)?,
            (None, Some(_)) => {
                print_log(own.folder().parent().filter(|_| own.is_of_user()).unwrap_or(own.folder()), &mut stdout)?;
            }
            (Some(path), rollback) => {
                let places = [layout::step(path.as_bytes()), layout::folder_of(&path)];
                let around = rollback.iter().chain([&own]).flat_map(Workspace::lineage).filter(|it| is_trusted(it));
                let found = around.flat_map(|outer| places.iter().map(|it| outer.join(it))).find(|it| it.is_dir());
                let found =
                    found.with_context(|| format!("no step {path:?} has run; `zzz show` lists a job's steps"))?;
                print_result(&found, &mut stdout).with_context(|| format!("step {path:?}"))?;
            }
        }
        Ok(stdout.flush().map(|()| ExitCode::SUCCESS)?)
    }
}

fn is_trusted(folder: &Path) -> bool {
    let is_ours = || folder.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
    !Workspace::at(folder).is_of_user() || is_ours()
}

fn print_result(folder: &Path, to: &mut impl Write) -> Result<()> {
    let workspace = Workspace::at(folder);
    if step::is_one(&workspace) {
        let (_, mut result) = step::result(&workspace)?.context("it has not succeeded")?;
        return Ok(io::copy(&mut result, to).map(drop)?);
    }
    match record::last_start(folder).map(|(generation, _)| record::ending(folder, generation)) {
        Some(Some(ending)) if ending.output_lost > 0 => bail!("some of its output could not be written"),
        Some(Some(_)) => print_log(folder, to),
        None if folder.join(STEPS).exists() => bail!("it is a group; give the path of one of its commands"),
        Some(None) | None => bail!("it has not ended"),
    }
}

/// The stdout of its last attempt: whole, or not at all.
fn print_log(folder: &Path, to: &mut impl Write) -> Result<()> {
    let (attempt, mut is_cut) = (record::last_start(folder).map(|(_, attempt)| attempt), false);
    Reader::new(folder).read(&mut |piece| {
        match piece {
            Piece::Cut(_) => is_cut = true,
            // A cut that comes before an earlier attempt's output has taken nothing of the last.
            Piece::Output(origin, _) => is_cut &= Some(origin.attempt) == attempt,
        }
        Ok(())
    })?;
    if is_cut {
        bail!("its output was cut to fit its `:max-output`; raise that, or have it write to a file");
    }
    Reader::new(folder).read(&mut |piece| match piece {
        Piece::Output(origin, bytes) if origin.stream == Stream::Stdout && Some(origin.attempt) == attempt => {
            to.write_all(bytes)
        }
        _ => Ok(()),
    })?;
    Ok(())
}
