//! What anyone who may list jobs is shown of a definition: never variables, stdin or headers, which may be secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use zzz_sexp::{Sexp, Value};

use super::options::{JobOption, OPTIONS};
use crate::definition::Definition;

const SECRET: [&str; 4] = ["env", "stdin", "body", "header"];
/// A job is shown with these as fields of its own.
const FIELDS: [&str; 7] = ["name", "queue", "priority", "label", "after", "key", "cwd"];

impl Definition {
    pub fn shown(&self) -> Sexp {
        without_secrets(self.to_sexp())
    }

    /// The options that say how it is run and retried, as they are written.
    pub fn settings(&self) -> impl Iterator<Item = (&'static JobOption, Sexp)> {
        let defaults = self.routine().map(|routine| routine.clone().into_job());
        let options = OPTIONS.iter().filter(|option| !FIELDS.contains(&option.name) && !SECRET.contains(&option.name));
        options.filter_map(move |option| {
            // A routine's default that has been taken away would otherwise come back.
            let unset = || (option.write)(defaults.as_ref()?).map(|_| Sexp::word("#f"));
            Some((option, self.setting(option).or_else(unset)?))
        })
    }

    fn setting(&self, option: &JobOption) -> Option<Sexp> {
        match (option.name.parse(), option.name) {
            (Ok(handler), _) => Some(self.handler(handler)?.shown()),
            (_, "rollback") => {
                Some(Self { handlers: Arc::clone(&self.handlers), ..self.rollback.as_deref()?.clone() }.shown())
            }
            (_, "attach") => {
                let files: BTreeMap<_, _> = self.attachments().map(|it| ((&it.name, it.content), it)).collect();
                (!files.is_empty()).then(|| Sexp::list(files.values().map(|file| file.to_sexp())))
            }
            _ => (option.write)(self).map(without_secrets),
        }
    }
}

fn without_secrets(sexp: Sexp) -> Sexp {
    match sexp.value {
        Value::Label(number, inner) => Value::Label(number, without_secrets(*inner).into()).into(),
        Value::List(items) => {
            let (mut items, mut kept) = (items.into_iter(), Vec::new());
            while let Some(item) = items.next() {
                match item.as_keyword().is_some_and(|name| SECRET.contains(&name)) {
                    true => _ = items.next(),
                    false => kept.push(without_secrets(item)),
                }
            }
            Sexp::list(kept)
        }
        value => value.into(),
    }
}
