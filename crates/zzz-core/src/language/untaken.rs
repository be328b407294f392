//! The options of a form that nothing has taken yet. Each is taken once, and any that is left over is unknown.

use zzz_sexp::Sexp;

use super::Problem;
use super::form::{Form, Given, flag};
use super::job::{JobReader, check_size};
use super::options::{OPTIONS, named};
use crate::definition::Definition;

#[derive(Default)]
pub struct Untaken<'a>(Vec<Given<'a>>);

impl<'a> Untaken<'a> {
    pub fn of(form: &Form<'a>) -> Self {
        Self(form.options.clone())
    }

    pub fn find(&mut self, name: &str, reader: &mut JobReader<'_>) -> Option<Given<'a>> {
        let mut all = self.0.extract_if(.., |given| given.is(name));
        let first = all.next()?;
        all.for_each(|again| reader.problems.add(Problem::at(again.keyword, format!("`:{name}` is given twice"))));
        Some(first)
    }

    /// `#f` is as good as leaving it out.
    pub fn take<T>(
        &mut self,
        name: &str,
        reader: &mut JobReader<'_>,
        read: impl FnOnce(&'a Sexp, &mut JobReader<'_>) -> Result<T, Problem>,
    ) -> Option<T> {
        let value = self.find(name, reader).map(|given| given.value).filter(|value| flag(value) != Ok(false))?;
        let read = read(value, reader).map_err(|problem| problem.of_option(name));
        reader.problems.note(read)
    }

    pub fn refuse(&mut self, name: &str, reader: &mut JobReader<'_>, why: &str) {
        if let Some(Given { keyword, .. }) = self.find(name, reader) {
            reader.problems.add(Problem::at(keyword, format!("`:{name}` {why}")));
        }
    }

    pub fn into_rest(self) -> Vec<Given<'a>> {
        self.0
    }

    /// The job of a declaration of this `kind`, with the options that are left. Those that it has taken are `own`.
    pub fn standing_job(
        mut self,
        form: &Sexp,
        kind: &str,
        own: &[&str],
        unfit: &[&str],
        reader: &mut JobReader<'_>,
    ) -> Option<Definition> {
        let is_unfit = |name: &str| unfit.iter().any(|unfit| unfit.eq_ignore_ascii_case(name));
        let unknown = self.0.extract_if(.., |given| named(given.name).is_none());
        let known = own.iter().copied().chain(OPTIONS.iter().map(|it| it.name).filter(|name| !is_unfit(name)));
        Self(unknown.collect()).end(reader, known);
        for keyword in self.0.iter().map(|given| given.keyword).chain(form.as_list().unwrap_or_default()) {
            if let Some(name) = keyword.as_keyword().filter(|name| is_unfit(name)) {
                reader.problems.add(Problem::at(keyword, format!("a {kind}'s job takes no `:{name}`")));
            }
        }
        let job = reader.job(form)?;
        let mut job = reader.with_options(job, &self.0);
        job.imply_cwd(reader.folder);
        check_size(form, &job, reader.problems);
        Some(job)
    }

    pub fn end<'k>(self, reader: &mut JobReader<'_>, known: impl IntoIterator<Item = &'k str> + Clone) {
        for Given { keyword, name, .. } in self.0 {
            reader.problems.add(Problem::unknown("option", keyword, name, ":", known.clone()));
        }
    }
}
