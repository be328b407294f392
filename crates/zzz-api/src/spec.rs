//! A job or a schedule in JSON. It is turned into a form of the job language, so that one reader checks both.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use zzz_core::bytes::Bytes;
use zzz_core::language::options::{OPTIONS, Shape};
use zzz_core::language::{GROUP_OPTIONS, SCHEDULE_OPTIONS};
use zzz_core::routine::Kind;
use zzz_sexp::Sexp;

const KINDS: [&str; 4] = ["argv", "sh", "seq", "par"];
const PROBES: [&str; 2] = ["port", "probe"];

/// One of those or a routine, and any options by name, with `_` for `-`: `{"argv": ["make"], "retry": 3, "on_failure": {…}}`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobSpec(pub Map<String, Value>);

impl JobSpec {
    pub fn set(&mut self, field: &str, value: impl Serialize) {
        self.0.insert(field.into(), serde_json::to_value(value).unwrap_or_default());
    }

    /// Whether it is one command with no other job or file in it.
    pub fn is_plain(&self) -> bool {
        let is_job =
            |field: &str| OPTIONS.iter().any(|it| it.shape == Shape::Job && it.name == field.replace('_', "-"));
        !self.0.keys().any(|field| {
            ["seq", "par"].contains(&field.as_str())
                || routine(field).is_some()
                || field.eq_ignore_ascii_case("attach")
                || is_job(field)
        })
    }

    /// A field that is null is not given.
    pub fn to_sexp(&self) -> Result<Sexp, String> {
        form(&self.0)
    }

    /// As a change to a job, where null takes an option off.
    pub fn to_changes(&self) -> Result<Sexp, String> {
        let off = |(field, value): (&String, &Value)| {
            let is_off = value.is_null() && OPTIONS.iter().any(|option| option.name == option_named(field));
            (field.clone(), if is_off { Value::Bool(false) } else { value.clone() })
        };
        form(&self.0.iter().map(off).collect())
    }
}

/// `name`, `when`, a `job`, and any of a schedule's options by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduleSpec {
    pub name: String,
    pub when: String,
    pub job: JobSpec,
    #[serde(flatten)]
    pub options: Map<String, Value>,
}

impl ScheduleSpec {
    pub fn to_sexp(&self) -> Result<Sexp, String> {
        let items = vec![Sexp::word("every"), Sexp::string(&self.name), Sexp::string(&self.when), self.job.to_sexp()?];
        with_options(items, self.options.iter())
    }
}

fn routine(field: &str) -> Option<Kind> {
    field.replace('_', "-").parse().ok()
}

fn form(fields: &Map<String, Value>) -> Result<Sexp, String> {
    let is_kind = |field: &str| KINDS.contains(&field) || routine(field).is_some();
    let options = fields.iter().filter(|(field, _)| !is_kind(field));
    let kinds = fields.iter().filter(|(field, value)| is_kind(field) && !value.is_null());
    let mut kinds = kinds.map(|(field, value)| (field.as_str(), value));
    let step = |step: &Value| step.as_object().map_or_else(|| Err("a step is an object".into()), form);
    let (head, arguments) = match (kinds.next(), kinds.next()) {
        (Some((first, _)), Some((second, _))) => return Err(format!("a job has `{first}` or `{second}`, not both")),
        (None, _) => ("run", Vec::new()),
        (Some((field, own)), _) if let Some(kind) = routine(field) => {
            let own = own.as_object().ok_or_else(|| format!("`{field}` is an object"))?;
            return with_options(vec![Sexp::word(kind)], own.iter().chain(options));
        }
        (Some(("sh", script)), _) => ("sh", vec![plain(script)?]),
        (Some(("argv", Value::Array(argv))), _) => ("run", argv.iter().map(plain).collect::<Result<_, _>>()?),
        (Some(("argv", _)), _) => return Err("`argv` is a list of strings".into()),
        (Some((order, Value::Array(steps))), _) => (order, steps.iter().map(step).collect::<Result<_, _>>()?),
        (Some((order, _)), _) => return Err(format!("`{order}` is a list of jobs")),
    };
    let items = std::iter::once(Sexp::word(head)).chain(arguments).collect();
    with_options(items, options)
}

fn with_options<'a>(
    mut items: Vec<Sexp>,
    options: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Result<Sexp, String> {
    for (field, value) in options {
        let name = option_named(field);
        let keyword = Sexp::word(format_args!(":{name}"));
        if keyword.as_keyword().is_none() || value.is_null() && !is_known(&name) {
            return Err(format!("unknown option {field:?}"));
        } else if value.is_null() {
            continue;
        }
        let shape = OPTIONS.iter().find(|option| option.name == name).map(|option| option.shape);
        let value = match (shape.or((name == "on-overdue").then_some(Shape::Job)), value) {
            (_, Value::Object(fields))
                if name == "health"
                    && let Some(probe) = small_form(&PROBES, fields)? =>
            {
                probe
            }
            (_, Value::Array(files)) if name == "attach" => {
                Sexp::list(files.iter().map(file).collect::<Result<Vec<_>, _>>()?)
            }
            (Some(Shape::Job), Value::Object(handler)) => form(handler)?,
            (Some(Shape::Job), Value::String(source)) => read_one(source).map_err(|why| format!("{name}: {why}"))?,
            (Some(Shape::Variables), Value::Object(variables)) => {
                let pair = |(name, value): (&String, &Value)| Ok(Sexp::list([Sexp::string(name), plain(value)?]));
                Sexp::list(variables.iter().map(pair).collect::<Result<Vec<_>, String>>()?)
            }
            _ => plain(value).map_err(|why| format!("{field}: {why}"))?,
        };
        items.extend([keyword, value]);
    }
    Ok(Sexp::list(items))
}

/// A job is shown with `labels`, so it can be added with them.
fn option_named(field: &str) -> String {
    if field == "labels" { "label".into() } else { field.replace('_', "-") }
}

/// `{"port": 80, "misses": 3}` is `(port 80 :misses 3)`. None unless a field is one of the `heads`.
fn small_form(heads: &[&str], fields: &Map<String, Value>) -> Result<Option<Sexp>, String> {
    let Some((head, subject)) = fields.iter().find(|(field, _)| heads.contains(&field.as_str())) else {
        return Ok(None);
    };
    let subject = match subject {
        Value::Object(job) if head == "probe" => form(job)?,
        _ => plain(subject)?,
    };
    let options = fields.iter().filter(|(field, value)| *field != head && !value.is_null());
    with_options(vec![Sexp::word(head), subject], options).map(Some)
}

/// A path, or a file that the home holds already.
fn file(value: &Value) -> Result<Sexp, String> {
    let stored = value.as_object().map(|fields| small_form(&["file"], fields)).transpose()?.flatten();
    stored.map_or_else(|| plain(value).map_err(|why| format!("attach: {why}")), Ok)
}

/// The job language says so of the others, and better.
fn is_known(name: &str) -> bool {
    let of_routines = Kind::ALL.iter().flat_map(|kind| kind.settings()).map(|setting| setting.name);
    let mut all =
        OPTIONS.iter().map(|option| option.name).chain(GROUP_OPTIONS).chain(SCHEDULE_OPTIONS).chain(of_routines);
    all.any(|known| known == name)
}

fn read_one(source: &str) -> Result<Sexp, String> {
    let (mut forms, errors) = zzz_sexp::read(source.as_bytes());
    match (errors.first(), forms.pop()) {
        (Some(error), _) => Err(error.kind.to_string()),
        (None, Some(form)) if forms.is_empty() => Ok(form),
        _ => Err("expected one job".into()),
    }
}

fn plain(value: &Value) -> Result<Sexp, String> {
    Ok(match value {
        Value::Null | Value::Bool(false) => Sexp::word("#f"),
        Value::Bool(true) => Sexp::word("#t"),
        Value::Number(number) => Sexp::word(number),
        Value::Array(items) => Sexp::list(items.iter().map(plain).collect::<Result<Vec<_>, _>>()?),
        Value::String(_) | Value::Object(_) => Sexp::string(Bytes::deserialize(value).map_err(|why| why.to_string())?),
    })
}
