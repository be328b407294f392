//! `define` and `use`: they replace whole values within one file, and never text inside a string.

use std::collections::{BTreeMap, HashMap, HashSet};

use zzz_sexp::{Graph, MAX_BYTES, MAX_DEPTH, MAX_VALUES, Sexp, Value};

use super::declare::STANDING_FORMS;
use super::form::split_at_options;
use super::job::JOB_FORMS;
use super::published::{self, Library, used_by};
use super::service::PARTS;
use super::{Problem, Problems, head, options, routine};
use crate::definition::Handler;
use crate::words::{counted, joined, probably_meant};

/// Names that no file may define, so that zzz can give them a meaning without breaking it.
const RESERVED: [&str; 19] = [
    "backup",
    "define",
    "every",
    "file",
    "hook",
    "http",
    "infinity",
    "mail-me",
    "mirror-site",
    "par",
    "probe",
    "queue",
    "run",
    "send-mail",
    "seq",
    "service",
    "sh",
    "supervisor",
    "use",
];

const ONLY_HANDLERS: &str = "only `:on-success` and `:on-failure` may lead back";

struct Define {
    parameters: Vec<String>,
    body: Sexp,
    /// It comes from another file, so none of this one's names reach into it.
    is_published: bool,
}

/// The forms that are not `define`s, with every use of one replaced.
pub fn expand(forms: Vec<Sexp>, library: &mut Library<'_>, problems: &mut Problems) -> Vec<Sexp> {
    let published = published::fetch(&forms, library);
    let (headed_by_define, uses): (Vec<_>, Vec<_>) = forms.into_iter().partition(|form| head(form) == "define");
    let (mut defines, mut labelled) = (HashMap::new(), Vec::new());
    let headed_by_define: Vec<_> = headed_by_define.into_iter().map(|form| unlabel(form, &mut labelled).0).collect();
    for form in &headed_by_define {
        let Some((place, name, define)) = problems.note(read_define(form)) else { continue };
        check_option_names(&define.body, problems);
        if defines.insert(name.clone(), define).is_some() {
            problems.add(Problem::at(place, format!("`{name}` is defined twice")));
        }
    }
    let published: HashMap<_, _> = published
        .into_iter()
        .map(|(name, form)| (name, form.and_then(|it| read_published(it, &mut labelled))))
        .collect();
    if defines.is_empty() && published.is_empty() && !uses.iter().any(Sexp::has_labels) {
        return uses;
    }
    let uses: Vec<_> = uses.into_iter().map(|form| unlabel(form, &mut labelled)).collect();
    let (calls, handlers, known) = Default::default();
    let (defines, published, labelled) = (Some(&defines), &published, &labelled);
    let mut expander = Expander { defines, published, labelled, calls, handlers, known, values: 0, bytes: 0 };
    let mut expanded = Vec::new();
    for (form, place) in &uses {
        let form = place.map_or(form, |place| &labelled[place]);
        let result = expander.top(form).and_then(|form| expander.with_known_head(form));
        expanded.extend(problems.note(result));
        if expander.is_exhausted() || problems.is_full() {
            break;
        }
    }
    expanded
}

/// Moves a form's labelled values to the end of `labelled`, leaving references. The form goes there too, if it has any.
fn unlabel(form: Sexp, labelled: &mut Vec<Sexp>) -> (Sexp, Option<usize>) {
    if !form.has_labels() {
        return (form, None);
    }
    let first = labelled.len();
    labelled.extend(Graph::of(&form).0.iter().map(|node| node.renumbered(&mut |place| first + place)));
    (labelled[first].clone(), Some(first))
}

fn is_form(name: &str) -> bool {
    JOB_FORMS.contains(&name) || STANDING_FORMS.contains(&name)
}

fn read_define(form: &Sexp) -> Result<(&Sexp, String, Define), Problem> {
    let Some([_, signature, body]) = form.as_list() else {
        return Err(Problem::at(form, "expected (define NAME VALUE) or (define (NAME PARAMETER…) VALUE)"));
    };
    let words = signature.as_list().unwrap_or(std::slice::from_ref(signature));
    let place = words.first().ok_or_else(|| Problem::at(signature, "expected a name"))?;
    let mut names = Vec::new();
    let mut seen = HashSet::new();
    for word in words {
        let name = word.as_symbol().ok_or_else(|| Problem::at(word, "expected a name, without quotes"))?;
        let name = name.to_ascii_lowercase();
        if !names.is_empty() && !seen.insert(name.clone()) {
            return Err(Problem::at(word, format!("the parameter `{name}` is there twice")));
        }
        names.push(name);
    }
    let name = names.remove(0);
    if RESERVED.contains(&name.as_str()) {
        return Err(Problem::at(place, format!("`{name}` is a built-in name, and reserved")).help("choose another"));
    }
    Ok((place, name, Define { parameters: names, body: body.clone(), is_published: false }))
}

/// Its places are in no file of the user's, so they are wiped. What is wrong in it is shown where it is used.
fn read_published(form: Sexp, labelled: &mut Vec<Sexp>) -> Result<Define, String> {
    let form = unlabel(form.unplaced(), labelled).0;
    let Some([_, parameters, body]) = form.as_list() else { return Err("it is not a published definition".into()) };
    let names = parameters.as_list().unwrap_or_default().iter().filter_map(Sexp::as_symbol);
    Ok(Define { parameters: names.map(String::from).collect(), body: body.clone(), is_published: true })
}

/// Finds misspelt options even in a `define` that nothing uses yet.
fn check_option_names(sexp: &Sexp, problems: &mut Problems) {
    let is_job = matches!(head(sexp).as_str(), "run" | "sh");
    for item in sexp.as_list().unwrap_or_default() {
        match item.as_keyword() {
            Some(name) if is_job && !problems.is_full() => _ = problems.note(options::find(item, name)),
            _ => check_option_names(item, problems),
        }
    }
}

type Scope<'a> = BTreeMap<&'a str, Sexp>;

/// Something that is being expanded, and so must not be come to again.
#[derive(PartialEq)]
enum Call<'a> {
    Define(&'a str),
    /// With its place among the labelled values.
    Label(usize),
}

struct Expander<'a> {
    /// None inside a published definition.
    defines: Option<&'a HashMap<String, Define>>,
    published: &'a HashMap<String, Result<Define, String>>,
    labelled: &'a [Sexp],
    /// Since the last handler.
    calls: Vec<Call<'a>>,
    /// The present top-level form and its handlers, which references in the result stand for.
    handlers: Vec<Sexp>,
    /// Which of them each handler has come to, by where it is written and what its parameters are.
    known: HashMap<(*const Sexp, String), usize>,
    /// Everything made so far. An expanded file has the same limits as a written one.
    values: usize,
    bytes: usize,
}

impl<'a> Expander<'a> {
    fn defined(&self, name: &str) -> Option<(&'a String, &'a Define)> {
        self.defines?.get_key_value(name)
    }

    /// The published definition that this is a use of.
    fn used(&self, sexp: &Sexp) -> Result<Option<(&'a String, &'a Define)>, Problem> {
        let name = used_by(sexp).filter(|_| self.defines.is_some());
        match name.and_then(|name| self.published.get_key_value(name)) {
            Some((_, Err(why))) => Err(Problem::at(sexp, why)),
            found => Ok(found.and_then(|(name, define)| Some((name, define.as_ref().ok()?)))),
        }
    }

    fn is_exhausted(&self) -> bool {
        self.values > MAX_VALUES || self.bytes > MAX_BYTES
    }

    fn charge(&mut self, sexp: &Sexp, depth: usize) -> Result<(), Problem> {
        self.values += 1;
        self.bytes += match &sexp.value {
            Value::String(bytes) => bytes.len(),
            Value::Number(word) | Value::Symbol(word) | Value::Keyword(word) => word.len(),
            Value::List(_) | Value::Bool(_) | Value::Label(..) | Value::Reference(_) => 0,
        };
        if self.is_exhausted() {
            let limits = format!("{MAX_VALUES} values or {} MiB", MAX_BYTES >> 20);
            return Err(Problem::at(sexp, format!("the file's definitions expand past the limit of {limits}")));
        }
        if depth > MAX_DEPTH {
            return Err(too_deep(sexp));
        }
        Ok(())
    }

    fn copy(&mut self, sexp: &Sexp, depth: usize) -> Result<Sexp, Problem> {
        self.charge(sexp, depth)?;
        let Some(items) = sexp.as_list() else { return Ok(sexp.clone()) };
        let items = items.iter().map(|item| self.copy(item, depth + 1)).collect::<Result<_, _>>()?;
        Ok(Sexp { value: Value::List(items), span: sexp.span })
    }

    fn top(&mut self, form: &Sexp) -> Result<Sexp, Problem> {
        (self.handlers, self.known) = Default::default();
        self.handler(form, &Scope::new(), 0)?;

        match std::mem::take(&mut self.handlers) {
            mut alone if alone.len() == 1 && alone[0].references().is_empty() => Ok(alone.remove(0)),
            handlers => Graph(handlers).to_sexp().ok_or_else(|| too_deep(form)),
        }
    }

    /// Each is expanded once, however often it is come to, which is what lets definitions lead back to themselves.
    fn handler(&mut self, sexp: &Sexp, scope: &Scope<'_>, depth: usize) -> Result<Sexp, Problem> {
        let written = if let Value::Reference(place) = sexp.value { &self.labelled[place] } else { sexp };
        let key = (std::ptr::from_ref(written), joined(scope.values(), " "));
        self.bytes += key.1.len();
        let reference = |place| Sexp { value: Value::Reference(place), span: sexp.span };
        if let Some(&place) = self.known.get(&key) {
            return self.charge(sexp, depth).map(|()| reference(place));
        }
        let (place, calls) = (self.handlers.len(), std::mem::take(&mut self.calls));
        self.known.insert(key.clone(), place);
        self.handlers.push(Sexp::list([]));
        let expanded = self.value(written, scope, depth);
        self.calls = calls;
        match expanded? {
            // Such as the #f that takes a handler away.
            plain if plain.as_list().is_none() && place > 0 => {
                self.known.remove(&key);
                return Ok(plain);
            }
            job => self.handlers[place] = job,
        }
        Ok(reference(place))
    }

    fn value(&mut self, sexp: &Sexp, scope: &Scope<'_>, depth: usize) -> Result<Sexp, Problem> {
        self.charge(sexp, depth)?;
        if let Value::Reference(place) = sexp.value {
            if self.calls.contains(&Call::Label(place)) {
                return Err(Problem::at(sexp, "this value holds itself, and would expand for ever").help(ONLY_HANDLERS));
            }
            self.calls.push(Call::Label(place));
            let expanded = self.value(&self.labelled[place], scope, depth);
            self.calls.pop();
            return expanded;
        }
        if let Some(name) = sexp.as_symbol().map(str::to_ascii_lowercase) {
            return match (scope.get(name.as_str()), self.defined(&name)) {
                (Some(argument), _) => self.copy(argument, depth),
                (None, Some((name, define))) => self.call(sexp, name, define, Vec::new(), depth),
                (None, None) => Ok(sexp.clone()),
            };
        }
        let Some(items) = sexp.as_list() else { return Ok(sexp.clone()) };
        let name = head(sexp);
        // A list may also merely start with a defined value, as the pair in `:env ((variable "x"))` does.
        let is_callable = |define: &Define| !define.parameters.is_empty() || !head(&define.body).is_empty();
        let callee = self.defined(&name).filter(|(_, define)| is_callable(define));
        let callee = callee.filter(|_| !scope.contains_key(name.as_str()));
        let is_part = PARTS.iter().chain(&routine::PARTS).any(|part| *part == name);
        let (callee, kept) = match self.used(sexp)? {
            None => (callee, usize::from(callee.is_some() || is_form(&name) || is_part)),
            used => (used, 2),
        };
        let is_handler =
            |at: usize| at > 0 && items[at - 1].as_keyword().is_some_and(|it| it.parse::<Handler>().is_ok());
        let one = |at: usize| match is_handler(at) {
            true => self.handler(&items[at], scope, depth + 1),
            false => self.value(&items[at], scope, depth + 1),
        };
        let rest: Vec<_> = (kept..items.len()).map(one).collect::<Result<_, _>>()?;
        match callee {
            Some((name, define)) => self.call(sexp, name, define, rest, depth),
            None => {
                Ok(Sexp { value: Value::List(items[..kept].iter().cloned().chain(rest).collect()), span: sexp.span })
            }
        }
    }

    fn call(
        &mut self,
        site: &Sexp,
        name: &'a str,
        define: &Define,
        mut arguments: Vec<Sexp>,
        depth: usize,
    ) -> Result<Sexp, Problem> {
        let overrides = arguments.split_off(split_at_options(&arguments).0.len());
        if arguments.len() != define.parameters.len() {
            let wanted = counted(define.parameters.len() as u64, "argument");
            return Err(Problem::at(site, format!("`{name}` takes {wanted}, but is given {}", arguments.len())));
        }
        if self.calls.contains(&Call::Define(name)) {
            return Err(Problem::at(
                site,
                format!("`{name}` is defined in terms of itself, and would expand for ever"),
            )
            .help(ONLY_HANDLERS));
        }
        let scope = define.parameters.iter().map(String::as_str).zip(arguments).collect();
        self.calls.push(Call::Define(name));
        let (defines, first_handler) = (self.defines, self.handlers.len());
        self.defines = defines.filter(|_| !define.is_published);
        let mut body = self.value(&define.body, &scope, depth + 1);
        self.defines = defines;
        self.calls.pop();
        if define.is_published {
            let made = body.iter_mut().chain(&mut self.handlers[first_handler..]);
            made.for_each(|form| form.place_the_unplaced(site.span));
            body = body.map_err(|problem| Problem { span: site.span, ..problem });
        }
        match body? {
            body if overrides.is_empty() => Ok(body),
            Sexp { value: Value::List(items), span } => {
                Ok(Sexp { value: Value::List(overridden(items, overrides)), span })
            }
            _ => Err(Problem::at(site, format!("`{name}` is not a job, so it takes no options"))),
        }
    }

    /// Catches a misspelt call while the file's own names are at hand to suggest.
    fn with_known_head(&self, form: Sexp) -> Result<Sexp, Problem> {
        let name = head(&form);
        if name.is_empty() || is_form(&name) {
            return Ok(form);
        }
        match (
            probably_meant(&name, self.defines.into_iter().flat_map(HashMap::keys).map(String::as_str)),
            form.as_list(),
        ) {
            (Some(meant), Some([place, ..])) => Err(Problem::unknown("form", place, &name, "", [meant])),
            _ => Ok(form),
        }
    }
}

fn too_deep(place: &Sexp) -> Problem {
    Problem::at(place, format!("definitions expand past the limit of {MAX_DEPTH} levels"))
}

/// Options at the call replace the definition's, except that `:env` adds to it.
fn overridden(form: Vec<Sexp>, mut overrides: Vec<Sexp>) -> Vec<Sexp> {
    let keyword = |item: &Sexp| item.as_keyword().map(str::to_ascii_lowercase);
    let places: HashMap<_, _> =
        overrides.iter().enumerate().filter_map(|(at, item)| Some((keyword(item)?, at))).collect();
    let mut kept = Vec::new();
    let mut items = form.into_iter();
    while let Some(item) = items.next() {
        let Some((name, at)) = keyword(&item).and_then(|name| places.get_key_value(&name)) else {
            kept.push(item);
            continue;
        };
        if let ("env", Some(Value::List(earlier)), Some(Value::List(later))) =
            (name.as_str(), items.next().map(|old| old.value), overrides.get_mut(at + 1).map(|new| &mut new.value))
        {
            later.splice(..0, earlier);
        }
    }
    kept.extend(overrides);
    kept
}
