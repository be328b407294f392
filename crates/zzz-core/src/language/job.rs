//! The job forms, `run` and `sh`: from a form to a definition, and back.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use zzz_sexp::{Graph, Sexp, Value};

use super::form::{Form, c_string};
use super::handlers::{MAX_NESTING, is_printable};
use super::options::{OPTIONS, find};
use super::{Problem, Problems};
use crate::bytes::Bytes;
use crate::definition::{Command, Definition};

pub const JOB_FORMS: [&str; 2] = ["run", "sh"];
/// All the text in one job, with its stdin and its handlers.
pub const MAX_JOB_BYTES: usize = 4 << 20;
/// The kernel's own limit on one argument or variable.
pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

pub struct JobReader<'a> {
    folder: &'a Path,
    pub problems: &'a mut Problems,
    /// What the references in the present top-level form stand for.
    nodes: Arc<[Sexp]>,
    /// The handlers of the job that is being read, and which of them each node has become.
    table: Vec<Definition>,
    places: HashMap<usize, usize>,
    unread: Vec<usize>,
}

impl<'a> JobReader<'a> {
    pub fn new(folder: &'a Path, problems: &'a mut Problems) -> Self {
        let (nodes, table, places, unread) = Default::default();
        Self { folder, problems, nodes, table, places, unread }
    }

    /// A top-level form, with its labels taken out.
    pub fn enter<'s>(&mut self, form: &'s Sexp) -> Cow<'s, Sexp> {
        if !form.has_labels() {
            return Cow::Borrowed(form);
        }
        self.nodes = Graph::of(form).minimal().0.into();
        Cow::Owned(self.nodes[0].clone())
    }

    pub fn job(&mut self, sexp: &Sexp) -> Option<Definition> {
        self.whole(sexp, &[], |reader| reader.part(sexp))
    }

    /// For options that stand on the declaration around a job.
    pub fn with_options(&mut self, job: Definition, options: &[(&Sexp, &str, &Sexp)]) -> Definition {
        let Some(&(place, ..)) = options.first() else { return job };
        self.whole(place, &Arc::clone(&job.handlers), |reader| Some(reader.set_options(job, options)))
            .unwrap_or_default()
    }

    pub fn amend(&mut self, mut definition: Definition, sexp: &Sexp) -> Definition {
        let sexp = self.enter(sexp);
        let Some(form) = self.form(&sexp) else { return definition };
        if !form.arguments.is_empty() {
            definition.command = self.command(&form).unwrap_or_default();
        }
        self.with_options(definition, &form.options)
    }

    /// One that belongs to no job.
    pub fn lone_handler(&mut self, sexp: &Sexp) -> Option<Definition> {
        self.whole(sexp, &[], |reader| {
            let place = reader.handler(sexp);
            reader.read_referred();
            Some(reader.table[place].clone())
        })
    }

    /// Gives a job the table of all the handlers that it leads to.
    fn whole(
        &mut self,
        place: &Sexp,
        known: &[Definition],
        read: impl FnOnce(&mut Self) -> Option<Definition>,
    ) -> Option<Definition> {
        (self.table, self.places) = (known.to_vec(), HashMap::new());
        let job = read(self);
        self.read_referred();
        let job = Definition { handlers: std::mem::take(&mut self.table).into(), ..job? };
        if !is_printable(&job) {
            self.problems
                .add(Problem::at(place, format!("handlers are nested past the limit of {MAX_NESTING} levels")));
            return None;
        }
        Some(job)
    }

    /// Gives its place in the table.
    pub fn handler(&mut self, sexp: &Sexp) -> usize {
        let place = self.table.len();
        match sexp.value {
            Value::Reference(node) if let Some(&known) = self.places.get(&node) => return known,
            Value::Reference(node) => {
                self.places.insert(node, place);
                self.unread.push(node);
                self.table.push(Definition::default());
            }
            _ => {
                self.table.push(Definition::default());
                self.read_handler(sexp, place);
            }
        }
        place
    }

    fn read_referred(&mut self) {
        while let Some(node) = self.unread.pop() {
            self.read_handler(&Arc::clone(&self.nodes)[node], self.places[&node]);
        }
    }

    fn read_handler(&mut self, sexp: &Sexp, place: usize) {
        let handler = self.part(sexp).unwrap_or_default();
        if !handler.after.is_empty() || handler.key.is_some() || handler.at.is_some() {
            self.problems
                .add(Problem::at(sexp, "a handler takes no `:at`, `:after` or `:key`: it runs when its job ends"));
        }
        self.table[place] = handler;
    }

    /// A job without its table.
    fn part(&mut self, sexp: &Sexp) -> Option<Definition> {
        let form = self.form(sexp)?;
        if !JOB_FORMS.iter().any(|known| known.eq_ignore_ascii_case(form.name)) {
            self.problems.add(Problem::unknown("form", form.head, form.name, "", JOB_FORMS));
            return None;
        }
        let command = self.command(&form).unwrap_or_default();
        Some(self.set_options(Definition { command, ..Definition::default() }, &form.options))
    }

    pub fn folder(&self) -> Bytes {
        self.folder.to_path_buf().into()
    }

    pub fn path(&self, sexp: &Sexp) -> Result<Bytes, Problem> {
        match Bytes::from(c_string(sexp)?) {
            path if path.is_empty() => Err(Problem::at(sexp, "a path cannot be empty")),
            path if path.as_path().starts_with("~") => {
                Err(Problem::at(sexp, "zzz does not expand `~`").help("write the path in full"))
            }
            path => Ok(self.folder.join(path.as_path()).components().collect::<std::path::PathBuf>().into()),
        }
    }

    fn form<'s>(&mut self, sexp: &'s Sexp) -> Option<Form<'s>> {
        if self.problems.is_full() {
            return None;
        }
        Form::of(sexp, r#"a job, such as (run "make" "test") or (sh "make && make test")"#, self.problems)
    }

    fn command(&mut self, form: &Form<'_>) -> Option<Command> {
        let words: Vec<_> = form.arguments.iter().map(|word| self.problems.note(argument(word))).collect();
        let mut words = words.into_iter().collect::<Option<Vec<_>>>()?;
        let command = match (form.name.eq_ignore_ascii_case("sh"), &form.arguments[..]) {
            (true, [_]) => Ok(Command::Sh(words.remove(0))),
            (true, [_, extra, ..]) => Err(Problem::at(extra, "`sh` takes one string")
                .help("pass values to it with :env, or use `run` for a program and its arguments")),
            (true, []) => Err(Problem::at(form.head, "`sh` needs a command")),
            (false, []) => Err(Problem::at(form.head, "`run` needs a program")),
            (false, [program, ..]) if words[0].is_empty() => Err(Problem::at(program, "the program's name is empty")),
            (false, _) => Ok(Command::Run(words)),
        };
        self.problems.note(command)
    }

    fn set_options(&mut self, mut definition: Definition, options: &[(&Sexp, &str, &Sexp)]) -> Definition {
        let mut given = Vec::new();
        for &(keyword, name, value) in options {
            let Some(option) = self.problems.note(find(keyword, name)) else { continue };
            if given.contains(&option.name) {
                self.problems.add(Problem::at(keyword, format!("`:{}` is given twice", option.name)));
                continue;
            }
            given.push(option.name);
            let value = (value.value != Value::Bool(false)).then_some(value);
            if let Err(problem) = (option.read)(&mut definition, value, self) {
                self.problems.add(problem.of_option(option.name));
            }
        }
        definition
    }
}

pub fn argument(sexp: &Sexp) -> Result<Bytes, Problem> {
    match c_string(sexp)? {
        word if word.len() > MAX_ARGUMENT_BYTES => {
            Err(Problem::at(sexp, "this is over Linux's limit of 128 KiB for one argument or variable"))
        }
        word => Ok(word.into()),
    }
}

/// For what comes in, and not for what is stored: zzz adds a little to a job that it has accepted.
pub fn check_size(sexp: &Sexp, definition: &Definition, problems: &mut Problems) {
    if weight(definition) > MAX_JOB_BYTES {
        let problem = Problem::at(sexp, format!("this job is over the limit of {} MiB", MAX_JOB_BYTES >> 20));
        problems.add(problem.help("keep large input in a file, and have the job read it"));
    }
}

/// Each piece counts for a few bytes more than its text, so that a job within this limit is within the reader's too.
fn weight(definition: &Definition) -> usize {
    const PIECE: usize = 8;
    let own = |job: &Definition| {
        let words = match &job.command {
            Command::Run(argv) => argv.as_slice(),
            Command::Sh(script) => std::slice::from_ref(script),
        };
        let variables = job.env.iter().flat_map(|(name, value)| std::iter::once(name).chain(value));
        let texts = words.iter().chain(variables).chain(&job.env_files).chain(&job.cwd).chain(&job.stdin);
        let lengths = texts.map(|text| text.len()).chain(job.labels.iter().map(|label| label.len()));
        let lengths = lengths.chain(job.mail_to.iter().chain(&job.mail_from).map(String::len));
        let codes = job.policy.ok_exit.len() + job.policy.retry_on.len();
        lengths.map(|length| length + PIECE).sum::<usize>() + PIECE * (OPTIONS.len() * 4 + codes)
    };
    definition.with_handlers().into_iter().map(own).sum()
}

/// Each handler is a reference to its place in the table.
pub fn write(definition: &Definition) -> Sexp {
    let mut items = match &definition.command {
        Command::Run(argv) => std::iter::once(Sexp::word("run")).chain(argv.iter().map(Sexp::string)).collect(),
        Command::Sh(script) => vec![Sexp::word("sh"), Sexp::string(script)],
    };
    for option in OPTIONS {
        if let Some(value) = (option.write)(definition) {
            items.extend([Sexp::word(format_args!(":{}", option.name)), value]);
        }
    }
    Sexp::list(items)
}
