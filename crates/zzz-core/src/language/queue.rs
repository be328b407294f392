//! The `queue` form, and the `:needs` with which a job asks for its resources.

use zzz_sexp::Sexp;

use super::Problem;
use super::form::{Form, integer, parsed, parsed_by, several, word};
use super::job::JobReader;
use super::untaken::Untaken;
use crate::declaration::Declared;
use crate::load::{Bounds, Pressure};
use crate::queue::{MAX_SLOTS, Queue, Settings};
use crate::resource::{Demand, MAX_RESOURCES, Units};
use crate::units::parse_size;

const OPTIONS: [&str; 7] = ["slots", "limit", "resources", "max-load", "max-pressure", "min-free-memory", "when-busy"];

pub fn read(form: &Form<'_>, mut options: Untaken<'_>, reader: &mut JobReader<'_>) -> Option<Declared> {
    let resources = options.take("resources", reader, |value, _| resources(value)).unwrap_or_default();
    let slots = options.take("slots", reader, |value, _| integer(value, 0..=MAX_SLOTS)).or(resources.usual_slots());
    let limit = options.take("limit", reader, |value, _| integer(value, 1..=u32::MAX));
    let bounds = Bounds {
        max_load: options.take("max-load", reader, |value, _| parsed(value)),
        max_pressure: options.take("max-pressure", reader, |value, _| pressure(value)).unwrap_or_default(),
        min_free_memory: options.take("min-free-memory", reader, |value, _| parsed_by(value, parse_size)),
        when_busy: options.take("when-busy", reader, |value, _| parsed(value)).unwrap_or_default(),
    };
    options.end(reader, OPTIONS);
    let name = match form.arguments[..] {
        [name] => parsed_by(name, |name| Queue::check_name(name).and_then(|()| name.parse())),
        _ => Err(Problem::at(form.head, r#"expected (queue "NAME" :slots N)"#)),
    };
    let settings =
        Settings { limit, bounds: bounds.without_zeros(), resources, ..Settings::with_slots(slots.unwrap_or(1)) };
    Some(Declared::Queue { name: reader.problems.note(name)?, settings })
}

fn resources(sexp: &Sexp) -> Result<Units, Problem> {
    let mut units = Units::default();
    for resource in several(sexp, MAX_RESOURCES)? {
        let Some([name, values @ ..]) = resource.as_list() else {
            let help = r#"write :resources (("CUDA_VISIBLE_DEVICES" "0" "1"))"#;
            return Err(Problem::at(resource, "expected a variable and its values").help(help));
        };
        if units.0.insert(parsed(name)?, values.iter().map(parsed).collect::<Result<_, _>>()?).is_some() {
            return Err(Problem::at(name, "this resource is given twice"));
        }
        units.check().map_err(|why| Problem::at(resource, why))?;
    }
    Ok(units)
}

fn pressure(sexp: &Sexp) -> Result<Pressure, Problem> {
    let pieces: Vec<_> = counts(sexp, 3)?.into_iter().map(|(_, text)| text).collect();
    pieces.join(",").parse().map_err(|why| Problem::at(sexp, format!("{why:.300}")))
}

pub fn demands(sexp: &Sexp) -> Result<Vec<Demand>, Problem> {
    let demand = |(place, text): (_, String)| text.parse().map_err(|why| Problem::at(place, format!("{why:.300}")));
    counts(sexp, MAX_RESOURCES)?.into_iter().map(demand).collect()
}

/// Each item with its place, where `(NAME N)` has become `NAME=N`. A lone one needs no list around it.
fn counts(sexp: &Sexp, most: usize) -> Result<Vec<(&Sexp, String)>, Problem> {
    let pair = |sexp: &Sexp| match sexp.as_list()? {
        [name, count] if word(count).ok()?.starts_with(|c: char| c.is_ascii_digit()) => {
            Some(format!("{}={}", word(name).ok()?, word(count).ok()?))
        }
        _ => None,
    };
    let items = if pair(sexp).is_some() { std::slice::from_ref(sexp) } else { several(sexp, most)? };
    items.iter().map(|item| Ok((item, pair(item).map_or_else(|| word(item).map(String::from), Ok)?))).collect()
}
