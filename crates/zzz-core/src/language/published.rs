//! Published definitions: what `zzz name publish` makes of a file, and finding those that a file `use`s.
//!
//! One is `(define (%1 %2 …) FORM)`. Nothing in it but those parameters is left to expand, and its files are pinned.

use std::collections::HashMap;
use std::path::Path;

use zzz_sexp::{Sexp, Value};

use super::form::word;
use super::job::JOB_FORMS;
use super::{Problem, Problems, attach, define_all, expand, head, read_forms};
use crate::attachment::Attach;

const MAX_USES: usize = 1000;

/// Gives the published definition that a name stands for.
pub type Library<'a> = dyn FnMut(&str) -> Result<Sexp, String> + 'a;

/// For text that has come from zzz itself, or from another machine.
pub fn no_library(_: &str) -> Result<Sexp, String> {
    Err("`use` is only for a job file or a command line".into())
}

/// The name in a `(use NAME …)`. It must look like one, since `(USE "ssl")` is a pair in `:env`.
pub(super) fn used_by(sexp: &Sexp) -> Option<&str> {
    let Value::List(items) = &sexp.value else { return None };
    let is_use = items.first().and_then(Sexp::as_symbol).is_some_and(|head| head.eq_ignore_ascii_case("use"));
    let name = word(items.get(1).filter(|name| is_use && matches!(name.value, Value::String(_)))?).ok()?;
    ["zzz://", "/zzz/"].iter().any(|mark| name.to_ascii_lowercase().contains(mark)).then_some(name)
}

/// Each is asked for once, so that a file means one version of it throughout.
pub(super) fn fetch(forms: &[Sexp], library: &mut Library<'_>) -> HashMap<String, Result<Sexp, String>> {
    let mut found = HashMap::new();
    for form in forms {
        form.walk(&mut |sexp| {
            if let Some(name) = used_by(sexp).filter(|name| !found.contains_key(*name)) {
                let too_many = format!("a file can use at most {MAX_USES} names");
                found.insert(name.into(), if found.len() < MAX_USES { library(name) } else { Err(too_many) });
            }
        });
    }
    found
}

/// For a form that was built rather than read, whose handlers may use names.
pub fn with_uses_expanded(form: Sexp, library: &mut Library<'_>) -> Result<Sexp, Problems> {
    let (mut problems, mut has_any) = (Problems::default(), false);
    form.walk(&mut |sexp| has_any |= used_by(sexp).is_some());
    let expanded = if has_any { expand::expand(vec![form], library, &mut problems).pop() } else { Some(form) };
    problems.or(expanded.unwrap_or_else(|| Sexp::list([])))
}

/// The one job of a file or, if it has only `define`s, the last of those.
pub fn publishable(
    source: &[u8],
    folder: &Path,
    attach: &mut Attach<'_>,
    library: &mut Library<'_>,
) -> Result<Sexp, Problems> {
    let mut problems = Problems::default();
    let (mut forms, mut parameters) = (read_forms(source, &mut problems), Vec::new());
    if let Some([_, signature, _]) = forms.last().and_then(Sexp::as_list)
        && forms.iter().all(|form| head(form) == "define")
        && let Some((name, written)) = signature.as_list().unwrap_or(std::slice::from_ref(signature)).split_first()
    {
        parameters = (1..=written.len()).map(|place| Sexp::word(format_args!("%{place}"))).collect();
        let call = [name.clone()].into_iter().chain(parameters.clone()).collect();
        forms.push(Sexp { value: Value::List(call), span: signature.span });
    }
    let mut form = match <[_; 1]>::try_from(expand::expand(forms, library, &mut problems)) {
        Ok([form]) if JOB_FORMS.contains(&head(&form).as_str()) => form,
        _ if !problems.is_empty() => return Err(problems),
        other => {
            let place = other.map_or_else(|all| all.into_iter().nth(1), |[form]| Some(form));
            let problem = Problem::at(&place.unwrap_or_else(|| Sexp::list([])), "a name stands for one job");
            return Err(problem.help("or for the last `define` of a file that has nothing else").into());
        }
    };
    attach::pin(&mut form, folder, attach, &mut problems);
    if parameters.is_empty() {
        // Spelt as a job that uses it will be, so that the two share their objects. Relative paths stay so.
        let jobs = define_all(&[form], Path::new(""), problems)?;
        (form, problems) = (jobs[0].clone().unmoored().to_sexp(), Problems::default());
    } else {
        check_closed_options(&form, &parameters, &mut problems);
    }
    problems.or(Sexp::list([Sexp::word("define"), Sexp::list(parameters), form]))
}

/// Without its arguments, only the options that have no parameter in them can be judged.
fn check_closed_options(form: &Sexp, parameters: &[Sexp], problems: &mut Problems) {
    let mut closed = Vec::new();
    form.walk(&mut |sexp| {
        for option in sexp.as_list().unwrap_or_default().windows(2).filter(|pair| pair[0].as_keyword().is_some()) {
            let mut is_closed = true;
            option[1].walk(&mut |inner| {
                is_closed &= !parameters.contains(inner) && !matches!(inner.value, Value::Reference(_));
            });
            closed.extend(option.iter().filter(|_| is_closed).map(|part| part.span.range()));
        }
    });
    let found = define_all(std::slice::from_ref(form), Path::new(""), Problems::default()).err().unwrap_or_default();
    let is_sure = |problem: &&Problem| closed.iter().any(|range| range.contains(&problem.span.range().start));
    found.iter().filter(is_sure).for_each(|problem| problems.add(problem.clone()));
}
