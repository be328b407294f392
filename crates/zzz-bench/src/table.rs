//! The files in `tables/`: rows of `key: value` lines under `# headings`. A value goes on over indented lines, a row
//! begins at its `row:`, and `;` starts a comment.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// They are read when a group runs, so that a row can be changed without a build.
pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tables");
/// Only the rows whose title has one of these texts, with `|` between them.
const FILTER: &str = "ZZZ_BENCH_ROWS";

pub struct Row {
    pub heading: String,
    fields: BTreeMap<String, String>,
}

impl Row {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(|value| value.trim())
    }

    pub fn text(&self, key: &str) -> Result<&str> {
        self.get(key).with_context(|| format!("{} has no `{key}`", self.title()))
    }

    /// It may have commas, and end in ` KiB`, ` MiB` or ` GiB`.
    pub fn number(&self, key: &str) -> Result<u64> {
        let text = self.text(key)?.replace(',', "");
        let (digits, unit) = text.split_once(' ').unwrap_or((&text, ""));
        let power = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit);
        let number = digits.parse::<u64>().ok().zip(power).map(|(number, power)| number << (10 * power));
        number.with_context(|| format!("the `{key}` of {} is no number", self.title()))
    }

    pub fn title(&self) -> String {
        format!("{}: {}", self.heading, self.get("row").unwrap_or_default())
    }

    pub fn is_wanted(&self) -> bool {
        std::env::var(FILTER).map_or(true, |filter| filter.split('|').any(|part| self.title().contains(part)))
    }
}

pub fn read(name: &str, keys: &[&str]) -> Result<Vec<Row>> {
    let text = fs::read_to_string(Path::new(FOLDER).join(name)).with_context(|| format!("cannot read {name}"))?;
    let (mut rows, mut heading, mut key) = (Vec::new(), "", "");
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with(';')) {
        if let Some(text) = line.strip_prefix("# ") {
            heading = text;
            continue;
        }
        let mut value = line;
        if !line.starts_with(' ') {
            (key, value) = line.split_once(':').with_context(|| format!("{name}:{number} has no key"))?;
            ensure!(key == "row" || keys.contains(&key), "{name}:{number} has the unknown key {key}");
            rows.extend((key == "row").then(|| Row { heading: heading.into(), fields: BTreeMap::new() }));
        }
        let row = rows.last_mut().with_context(|| format!("{name}:{number} is in no row"))?;
        row.fields.entry(key.into()).or_default().extend([value.trim(), "\n"]);
    }
    Ok(rows)
}
