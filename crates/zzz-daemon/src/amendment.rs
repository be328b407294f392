//! What an `adding` hook prints, as a change to a job. It may print the whole job again, or only what is to differ.

use std::path::Path;

use serde_json::{Map, Value};
use zzz_api::JobSpec;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::language::options::OPTIONS;
use zzz_core::language::{self, Amendment};

use crate::almanac::machine_zone;
use crate::clock::wall;

/// Other jobs of the same request may depend on the first two, and a hook is given no file to attach.
const FIXED: [&str; 3] = ["key", "after", "attach"];

type Object = Map<String, Value>;

/// None, or one for each of the jobs that the hook was `given`.
pub fn objects(stdout: &[u8], given: usize) -> Result<Vec<Object>, String> {
    let text = stdout.strip_prefix("\u{feff}".as_bytes()).unwrap_or(stdout);
    match serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(objects) if objects.is_empty() || objects.len() == given => Ok(objects),
        Ok(objects) => Err(format!("it has {} objects, and was given {given}", objects.len())),
        Err(error) => {
            let start = Bytes::from(&text.trim_ascii()[..text.trim_ascii().len().min(60)]);
            Err(format!("expected a JSON object, and found `{start}` ({error}); send anything else to stderr"))
        }
    }
}

/// `shown` is what the hook was given for `job`. None if nothing differs.
pub fn amend(job: &Definition, shown: &Value, printed: Object) -> Result<Option<Definition>, String> {
    let changes = differences(shown, printed)?;
    if changes.is_empty() {
        return Ok(None);
    }
    let folder = job.cwd.as_ref().map_or(Path::new("/"), |cwd| cwd.as_path());
    let form =
        language::pin(JobSpec(changes).to_changes()?, folder, &mut |_| Err("a hook cannot attach a file".into()));
    // The names that it waits for mean something only among the jobs of its file.
    let alone = Definition { after: Vec::new(), ..job.clone() };
    let amended = form.and_then(|form| Amendment::new(form, folder)).and_then(|amendment| amendment.apply(alone));
    let mut amended = amended.map_err(|problems| problems.to_string())?;
    if let Some(at) = amended.at.as_mut().filter(|at| Some(&**at) != job.at.as_ref()) {
        *at = at.resolve(wall(), &machine_zone())?.into();
    }
    amended.cwd = amended.cwd.or_else(|| job.cwd.clone());
    Ok(Some(Definition { after: job.after.clone(), ..amended }))
}

fn differences(shown: &Value, mut fields: Object) -> Result<Object, String> {
    let mut options = match fields.remove("options") {
        None => Map::new(),
        Some(Value::Object(options)) => options,
        Some(_) => return Err("`options` is an object".into()),
    };
    // Only the whole job has a state, and there what is left out has been deleted.
    if fields.contains_key("state") {
        for name in shown["options"].as_object().into_iter().flat_map(Map::keys) {
            options.entry(name).or_insert(Value::Null);
        }
        for name in ["name", "labels", "priority"] {
            fields.entry(name).or_insert(Value::Null);
        }
    }
    options.retain(|name, value| shown["options"].get(name) != Some(value));
    fields.retain(|name, value| shown.get(name).is_none_or(|was| !is_same(was, value)));
    let mut changes = Map::new();
    for (field, value) in options.into_iter().chain(fields) {
        let name = if field == "labels" { "label".into() } else { field.replace('_', "-").to_ascii_lowercase() };
        let is_option = ["argv", "sh"].contains(&name.as_str()) || OPTIONS.iter().any(|it| it.name == name);
        if FIXED.contains(&name.as_str()) || !is_option && shown.get(&field).is_some() {
            return Err(format!("a hook cannot change `{field}`"));
        }
        changes.insert(name, value);
    }
    Ok(changes)
}

/// jq and its like may print `1.0` as `1`.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len() && one.iter().all(|(name, one)| other.get(name).is_some_and(|it| is_same(one, it)))
        }
        _ => one == other,
    }
}
