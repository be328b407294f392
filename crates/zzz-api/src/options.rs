//! Options as a client is shown them. A job's are in the form that [`JobSpec`](crate::JobSpec) reads, so they can be sent back.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use zzz_core::bytes::Bytes;
use zzz_core::declaration::{Child, LogTo, Ready};
use zzz_core::definition::{Command, Definition, Limit};
use zzz_core::language::options::{OPTIONS, Shape};
use zzz_core::monitor::Probe;
use zzz_core::policy::Backoff;
use zzz_core::routine::Kind;
use zzz_core::schedule::Schedule;
use zzz_core::units::{ExactSize, Exactly};
use zzz_core::words::{counted, joined};
use zzz_sexp::{Sexp, Value as Lisp};

/// Readers of JSON limit its depth, so a job that is nested further is given as text.
const MAX_DEPTH: usize = 24;

/// By name, with `_` for `-`.
pub type Options = BTreeMap<String, Value>;

pub fn of_job(job: &Definition) -> Options {
    job.settings().map(|(option, value)| field(option.name, &value)).collect()
}

/// Its own, and its job's.
pub fn of_schedule(schedule: &Schedule) -> Options {
    let own = [
        ("jitter", schedule.jitter.map(duration)),
        ("expect_success", schedule.expect_success.map(duration)),
        ("every_node", schedule.is_on_every_node.then_some(json!(true))),
        ("on_overdue", schedule.on_overdue.as_ref().map(|it| job(&it.shown()))),
    ];
    given(own).chain(of_job(&schedule.job)).collect()
}

/// A service's own, and its job's. A supervisor has those of any child.
pub fn of_child(child: &Child) -> Options {
    let of_any = [
        ("restart", Some(json!(child.restart.word()))),
        ("significant", child.significant.then_some(json!(true))),
        ("autostart", (!child.autostart).then_some(json!(false))),
        ("start_timeout", child.start_timeout.map(duration)),
    ];
    let Some(service) = child.service() else { return given(of_any).collect() };
    let backoff = |it: Backoff| json!([duration(it.base), plain(&Sexp::word(it.multiplier)), duration(it.cap)]);
    let run = &service.run;
    let own = [
        ("ready", run.ready.as_ref().map(ready)),
        ("pid_file", run.pid_file.as_ref().map(|path| json!(path))),
        ("log_to", (!run.log_to.is_empty()).then(|| run.log_to.iter().map(log_to).collect())),
        ("instances", service.instances.map(Value::from)),
        ("start_retries", service.start_retries.map(Value::from)),
        ("backoff", service.backoff.map(backoff)),
        ("on_failure", service.on_failure.as_ref().map(|it| job(&it.shown()))),
    ];
    given(of_any).chain(given(own)).chain(of_job(&run.job)).collect()
}

fn given<const N: usize>(options: [(&str, Option<Value>); N]) -> impl Iterator<Item = (String, Value)> {
    options.into_iter().filter_map(|(name, value)| Some((name.into(), value?)))
}

fn duration(duration: std::time::Duration) -> Value {
    Exactly(duration).to_string().into()
}

fn ready(ready: &Ready) -> Value {
    match ready {
        Ready::Notify => json!("notify"),
        Ready::Exit => json!("exit"),
        Ready::Line(pattern) => json!({ "line": pattern }),
        Ready::UpFor(time) => json!({ "up_for": duration(*time) }),
        Ready::Probe(Probe::Port(port, _)) => json!({ "port": port }),
        Ready::Probe(Probe::Job(probe)) => json!({ "probe": job(&probe.shown()) }),
    }
}

fn log_to(LogTo { streams, path, max_size, keep }: &LogTo) -> Value {
    let size = |limit: Limit<u64>| limit.finite().map_or("infinity".into(), |bytes| ExactSize(bytes).to_string());
    let fields = [
        (streams.word(), Some(json!(path))),
        ("max_size", max_size.map(size).map(Value::from)),
        ("keep", keep.map(Value::from)),
    ];
    given(fields).collect()
}

fn field(name: &str, sexp: &Sexp) -> (String, Value) {
    let is_job = OPTIONS.iter().any(|option| option.name == name && option.shape == Shape::Job);
    let value = match (name, &sexp.value) {
        (_, Lisp::Bool(flag)) => json!(flag),
        ("umask", Lisp::Number(octal)) => json!(**octal),
        ("max-output", Lisp::Number(bytes)) if let Ok(bytes) = bytes.parse() => json!(ExactSize(bytes).to_string()),
        ("needs", _) => needs(sexp),
        ("attach", Lisp::List(files)) => files.iter().map(small_form).collect(),
        ("health", _) => small_form(sexp),
        _ if is_job => job(sexp),
        _ => plain(sexp),
    };
    (name.replace('-', "_"), value)
}

/// A bare count comes first, or it would be read as the count of the name before it.
fn needs(sexp: &Sexp) -> Value {
    let one = |demand: Value| match &demand {
        Value::Array(pair) => json!(joined(pair.iter().map(in_words), "=")),
        Value::String(text) => text.parse::<u32>().map_or(demand.clone(), Value::from),
        _ => demand,
    };
    let mut all: Vec<_> = sexp.as_list().unwrap_or(std::slice::from_ref(sexp)).iter().map(plain).map(one).collect();
    all.sort_by_key(Value::is_string);
    if matches!(all[..], [Value::Number(_)]) { all.remove(0) } else { all.into() }
}

/// Its head, its arguments and its options.
fn pieces(form: &Sexp) -> Option<(&str, &[Sexp], impl Iterator<Item = (&str, &Sexp)>)> {
    let (head, rest) = form.as_list()?.split_first()?;
    let (arguments, options) = rest.split_at(rest.iter().take_while(|item| item.as_keyword().is_none()).count());
    let options = options.chunks(2).filter_map(|pair| Some((pair[0].as_keyword()?, pair.get(1)?)));
    Some((head.as_symbol()?, arguments, options))
}

/// A file or a probe: `(port 80 :misses 3)` is `{"port": 80, "misses": 3}`.
fn small_form(form: &Sexp) -> Value {
    let Some((head, [subject], options)) = pieces(form) else { return text(form) };
    let subject = if head == "probe" { job(subject) } else { plain(subject) };
    [(head.to_owned(), subject)].into_iter().chain(options.map(|(name, value)| field(name, value))).collect()
}

/// JSON has no way to say that handlers are shared or circular, or that an argument is a file. Such a job is its text.
fn job(form: &Sexp) -> Value {
    (!form.has_labels() && depth(form) <= MAX_DEPTH).then(|| object(form)).flatten().unwrap_or_else(|| text(form))
}

fn object(form: &Sexp) -> Option<Value> {
    let (head, arguments, options) = pieces(form)?;
    let settings = head.parse().map_or(&[][..], Kind::settings);
    let (own, options): (Vec<_>, Vec<_>) = options.partition(|(name, _)| settings.iter().any(|it| it.name == *name));
    let word = |sexp: &Sexp| sexp.as_list().is_none().then(|| plain(sexp));
    let (kind, work) = match head {
        "sh" => ("sh", word(arguments.first()?)?),
        "run" => ("argv", arguments.iter().map(word).collect::<Option<_>>()?),
        "seq" | "par" => (head, arguments.iter().map(object).collect::<Option<_>>()?),
        _ => {
            let parts = arguments.iter().filter_map(pieces).map(|(name, values, _)| match values {
                [only] => (name, plain(only)),
                _ => (name, values.iter().map(plain).collect()),
            });
            let own = parts.chain(own.into_iter().map(|(name, value)| (name, plain(value))));
            (head, own.map(|(name, value)| (name.replace('-', "_"), value)).collect())
        }
    };
    let options = options.into_iter().map(|(name, value)| field(name, value));
    Some([(kind.replace('-', "_"), work)].into_iter().chain(options).collect())
}

fn depth(sexp: &Sexp) -> usize {
    sexp.as_list().map_or(0, |items| 1 + items.iter().map(depth).max().unwrap_or(0))
}

fn text(sexp: &Sexp) -> Value {
    sexp.to_string().into()
}

fn plain(sexp: &Sexp) -> Value {
    match &sexp.value {
        Lisp::List(items) => items.iter().map(plain).collect(),
        Lisp::String(bytes) => json!(Bytes::from(&bytes[..])),
        Lisp::Number(number) => number.parse().map_or_else(|_| json!(**number), Value::Number),
        Lisp::Symbol(word) => json!(**word),
        Lisp::Bool(flag) => json!(flag),
        Lisp::Keyword(_) | Lisp::Label(..) | Lisp::Reference(_) => text(sexp),
    }
}

/// For people: each one's name as in the job language, and its value.
pub fn listed(options: &Options) -> impl Iterator<Item = (String, String)> {
    options.iter().map(|(name, value)| (name.replace('_', "-"), in_words(value)))
}

/// An option's value for people. Of a job it gives only what that does.
fn in_words(value: &Value) -> String {
    let fields = match value {
        Value::Null => return String::new(),
        Value::Bool(flag) => return if *flag { "yes" } else { "no" }.into(),
        Value::Number(number) => return number.to_string(),
        Value::Array(items) => return joined(items.iter().map(in_words), ", "),
        Value::String(text) => return text.clone(),
        Value::Object(fields) => fields,
    };
    let work = |(name, value): (&String, &Value)| match name.as_str() {
        "sh" | "file" => Some(in_words(value)),
        "argv" => Some(Command::Run(Vec::deserialize(value).ok()?).to_string()),
        "seq" | "par" => Some(format!("{name} of {}", counted(value.as_array()?.len() as u64, "step"))),
        _ => Some(format!("{} {}", name.replace('_', "-").parse::<Kind>().ok()?, in_words(value)).trim_end().into()),
    };
    let bytes = || Some(Bytes::deserialize(value).ok().filter(|_| fields.contains_key("base64"))?.to_string());
    fields.iter().find_map(work).or_else(bytes).unwrap_or_else(|| {
        // What it is about comes before how.
        let is_detail = |name: &str| ["interval", "timeout", "misses", "action", "max_size", "keep"].contains(&name);
        let mut fields = Vec::from_iter(fields);
        fields.sort_by_key(|(name, _)| is_detail(name));
        joined(fields.iter().map(|(name, value)| format!("{} {}", name.replace('_', "-"), in_words(value))), ", ")
    })
}
