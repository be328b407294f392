//! The INI dialect that supervisord reads, which is that of Python's `configparser` with inline comments.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::translation::{Place, Translation};

pub struct Section {
    pub name: String,
    pub place: Place,
    /// Those right above it.
    pub comments: Vec<String>,
    /// By name, in lower case.
    pub settings: BTreeMap<String, Setting>,
}

pub struct Setting {
    pub value: String,
    pub place: Place,
    /// Of the file that it is in.
    pub folder: Arc<Path>,
    /// One that nothing has asked for gets a warning.
    pub is_used: Cell<bool>,
}

/// A section that comes again, even in another file, is added to.
#[derive(Default)]
pub struct Ini {
    pub sections: Vec<Section>,
    by_name: HashMap<String, usize>,
}

impl Ini {
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.by_name.get(name).map(|&index| &self.sections[index])
    }

    pub fn read(&mut self, file: &str, bytes: &[u8], folder: &Path, translation: &mut Translation) {
        let folder: Arc<Path> = folder.into();
        let (mut section, mut comments) = (None, Vec::new());
        // The setting that a line which is indented further goes on with, and its own indent.
        let mut open: Option<(String, usize)> = None;
        for (place, line) in translation.lines(file, bytes) {
            let (indent, text) = (line.len() - line.trim_start().len(), without_comment(line).trim());
            if text.is_empty() {
                match line.trim().strip_prefix([';', '#']) {
                    Some(comment) => comments.push(comment.trim_start_matches([';', '#']).trim().to_owned()),
                    None => comments.clear(),
                }
                continue;
            }
            let comments = std::mem::take(&mut comments);
            let settings = section.map(|index: usize| &mut self.sections[index].settings);
            let header = text.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
            match (settings, &open, header, text.split_once(['=', ':'])) {
                (Some(settings), Some((name, own)), ..) if indent > *own => {
                    settings.get_mut(name).into_iter().for_each(|setting| setting.value.extend(["\n", text]));
                }
                (_, _, Some((name, _)), _) => {
                    let index = self.open(name, place.clone(), comments);
                    let Section { name, place: first, .. } = &self.sections[index];
                    if *first != place && name.starts_with("program:") {
                        translation.warn(
                            &place,
                            format!("[{name}] is at {first} too; as under supervisord, the two are merged"),
                        );
                    }
                    (section, open) = (Some(index), None);
                }
                _ if text.starts_with('[') => translation.error(&place, "this section's name has no closing `]`"),
                (None, ..) => translation.error(&place, "expected a section first, such as [program:web]"),
                (Some(settings), _, _, Some((name, value))) if !name.is_empty() => {
                    let (name, value) = (name.trim().to_lowercase(), value.trim().into());
                    settings.insert(
                        name.clone(),
                        Setting { value, place, folder: Arc::clone(&folder), is_used: false.into() },
                    );
                    open = Some((name, indent));
                }
                (Some(_), ..) => {
                    translation.error(&place, "expected NAME=VALUE; a value's later lines must be indented");
                }
            }
        }
    }

    fn open(&mut self, spelt: &str, place: Place, comments: Vec<String>) -> usize {
        let name = match spelt.split_once(':') {
            Some((kind, name)) => format!("{}:{}", kind.trim().to_lowercase(), name.trim()),
            None => spelt.trim().to_lowercase(),
        };
        *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.sections.push(Section { name, place, comments, settings: BTreeMap::new() });
            self.sections.len() - 1
        })
    }
}

/// A comment starts the line or follows a space. Quotes do not hide one.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    line.match_indices([';', '#']).find(starts_comment).map_or(line, |(at, _)| &line[..at])
}
