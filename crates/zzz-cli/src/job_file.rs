//! A file in the job language. It is read here as the daemon will read it, so that each mistake is shown in its place.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use zzz_core::attachment::{Attachment, Content};
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::language::{self, Problems, Wanted};
use zzz_core::object::Object;
use zzz_store::foreign::open_plain;

use crate::caller::{current_directory, read_input};
use crate::format::{Format, Hint};
use crate::terminal::remark;
use crate::{diagnostics, hints, library};

pub struct JobFile {
    pub name: String,
    pub source: Bytes,
    /// Where its relative paths start.
    pub folder: PathBuf,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        let source = read_input(path, zzz_sexp::MAX_BYTES)?;
        // Stdin, or a pipe as from `<(…)`, is in no folder that a job could use.
        let is_in_folder = path != Path::new("-") && path != Path::new("/dev/stdin") && path.is_file();
        let folder = if is_in_folder {
            std::path::absolute(path)?.with_file_name("").canonicalize()?
        } else {
            current_directory()?
        };
        let name = if path == Path::new("-") { "<stdin>".into() } else { Bytes::from(path.to_path_buf()).to_string() };
        Ok(Self { name, source, folder })
    }

    /// One whose jobs can be added. Checking that here starts no daemon for one that has mistakes.
    pub fn checked(path: &Path) -> Result<Self> {
        let file = Self::read(path)?;
        match file.jobs() {
            Err(_) if Hint::None.format(path, &file.source).ok() != Some(Format::Sexp) => {
                bail!(
                    "{} is not in the job language; `zzz apply` takes crontabs, supervisord files and Procfiles",
                    file.name
                );
            }
            Err(problems) => {
                file.report(&problems);
                bail!("nothing was added");
            }
            Ok(jobs) if jobs.is_empty() => bail!("{}: there is no job in it", file.name),
            Ok(jobs) => hints::refuse_users(&jobs).map(|()| file.remark_on(&jobs))?,
        }
        Ok(file)
    }

    fn jobs(&self) -> Result<Vec<Definition>, Problems> {
        language::read_with(&self.source, &self.folder, Wanted::Jobs, Some(&mut look_at), &mut library::fetch)
            .map(|it| it.jobs)
    }

    pub fn remark_on(&self, jobs: &[Definition]) {
        let hint = jobs.iter().flat_map(Definition::with_handlers).find_map(hints::shell_line_in_file);
        let namesakes = jobs.iter().find_map(hints::namesakes);
        hint.into_iter()
            .chain(namesakes)
            .chain(jobs.iter().find_map(hints::live_file))
            .chain(hints::lack_of_mail(jobs))
            .for_each(|hint| remark(format_args!("{}: {hint}", self.name)));
    }

    pub fn report(&self, problems: &Problems) {
        diagnostics::report(&self.name, &self.source, problems);
    }
}

/// In place of storing it, so that a file which is missing is shown with its line.
pub fn look_at(file: &Attachment) -> Result<Content, String> {
    let by_path = Content { hash: Object::new(file.name.to_vec()).hash(), is_executable: false };
    let opened = || open_plain(file.name.as_path()).map(|_| by_path);
    file.content.map_or_else(opened, Ok).map_err(|error| format!("cannot attach {}: {error}", file.name))
}
