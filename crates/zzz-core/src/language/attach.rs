//! `(file …)`: reading one, and pinning each in a form to what its file holds now.

use std::collections::BTreeSet;
use std::path::Path;

use zzz_sexp::{Sexp, Value};

use super::form::{Form, c_string, flag, parsed, several};
use super::job::JobReader;
use super::untaken::Untaken;
use super::{Problem, Problems, head};
use crate::attachment::{Attach, Attachment, Content};
use crate::bytes::Bytes;
use crate::object::Hash;

const MAX_ATTACHMENTS: usize = 10_000;

/// A `(file …)`, or just a path.
pub fn read(sexp: &Sexp, reader: &mut JobReader<'_>) -> Result<Attachment, Problem> {
    if sexp.as_list().is_none() {
        return Ok(Attachment { name: reader.path(sexp)?, content: None });
    }
    let expected = || Problem::at(sexp, r#"expected (file "PATH")"#);
    let form = Form::of(sexp, "a file", reader.problems).filter(|_| head(sexp) == "file").ok_or_else(expected)?;
    let [path] = form.arguments[..] else { return Err(expected()) };
    let mut options = Untaken::of(&form);
    let hash = options.take("hash", reader, |value, _| parsed::<Hash>(value));
    let is_executable = options.take("executable", reader, |value, _| flag(value)).is_some();
    options.end(reader, ["hash", "executable"]);
    match (hash, Bytes::from(c_string(path)?)) {
        (None, _) => Ok(Attachment { name: reader.path(path)?, content: None }),
        (Some(_), name) if name.as_path().file_name() != Some(name.as_path().as_os_str()) => {
            Err(Problem::at(path, "with a hash, this is a file's name and no path"))
        }
        (Some(hash), name) => Ok(Attachment { name, content: Some(Content { hash, is_executable }) }),
    }
}

pub fn read_all(sexp: &Sexp, reader: &mut JobReader<'_>) -> Result<Vec<Attachment>, Problem> {
    let files = if head(sexp) == "file" { std::slice::from_ref(sexp) } else { several(sexp, MAX_ATTACHMENTS)? };
    files.iter().map(|file| read(file, reader)).collect()
}

/// An argument that is spelt as a path in its job's `:attach` stands for that file too.
pub fn pin(sexp: &mut Sexp, folder: &Path, attach: &mut Attach<'_>, problems: &mut Problems) {
    let is_run = head(sexp) == "run";
    let items = match &mut sexp.value {
        Value::Label(_, inner) => return pin(inner, folder, attach, problems),
        Value::List(items) => items,
        _ => return,
    };
    let is_attach = |item: &Sexp| item.as_keyword().is_some_and(|name| name.eq_ignore_ascii_case("attach"));
    let place = items.iter().position(is_attach).map(|at| at + 1).filter(|&at| at < items.len());
    let listed =
        place.map(|at| &items[at]).filter(|value| flag(value).is_err()).map(|value| match head(value).as_str() {
            "file" => vec![value.clone()],
            _ => value.as_list().map_or_else(|| vec![value.clone()], <[_]>::to_vec),
        });
    let arguments = if is_run { items.iter().take_while(|item| item.as_keyword().is_none()).count() } else { 0 };
    for (at, item) in items.iter_mut().enumerate() {
        let mut pin_one = |file: &mut Sexp| {
            // Whatever does not read is reported when the job is.
            let Ok(given) = read(file, &mut JobReader::new(folder, &mut Problems::default())) else { return };
            let name = given.name.as_path().file_name().unwrap_or_default().to_owned().into();
            match attach(&given) {
                Ok(content) => file.value = Attachment { name, content: Some(content) }.to_sexp().value,
                Err(why) => problems.add(Problem::at(file, why)),
            }
        };
        match &listed {
            Some(files) if Some(at) == place && files.len() <= MAX_ATTACHMENTS => {
                let mut files = files.clone();
                files.iter_mut().for_each(pin_one);
                item.value = Value::List(files);
            }
            _ if at < arguments
                && (head(item) == "file"
                    || listed.as_ref().is_some_and(|it| it.iter().any(|file| is_same_path(file, item)))) =>
            {
                pin_one(item);
            }
            _ => pin(item, folder, attach, problems),
        }
    }
}

fn is_same_path(a: &Sexp, b: &Sexp) -> bool {
    let bare = |sexp| c_string(sexp).ok().map(|path| path.strip_prefix(b"./").unwrap_or(path));
    bare(a).is_some() && bare(a) == bare(b)
}

pub fn hashes(form: &Sexp) -> Vec<Hash> {
    let mut hashes: Vec<_> = contents(form).into_iter().map(|content| content.hash).collect();
    hashes.dedup();
    hashes
}

/// Of every file that is pinned in a form.
pub fn contents(form: &Sexp) -> BTreeSet<Content> {
    let mut found = BTreeSet::new();
    form.walk(&mut |sexp| {
        if let Value::List(items) = &sexp.value
            && let [_, _, options @ ..] = &items[..]
            && options.len() >= 2
            && items[0].as_symbol().is_some_and(|name| name.eq_ignore_ascii_case("file"))
        {
            let is_set = |pair: &[Sexp]| {
                pair[0].as_keyword().is_some_and(|name| name.eq_ignore_ascii_case("executable"))
                    && flag(&pair[1]) == Ok(true)
            };
            let (hashes, is_executable) =
                (options.iter().filter_map(|value| parsed::<Hash>(value).ok()), options.windows(2).any(is_set));
            found.extend(hashes.map(|hash| Content { hash, is_executable }));
        }
    });
    found
}
