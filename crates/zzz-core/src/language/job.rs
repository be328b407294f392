//! The job forms, `run`, `sh`, `seq`, `par` and the routines: from a form to a definition, and back.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use zzz_sexp::{Graph, Sexp, Value};

use super::form::{Form, Given, c_string, flag, integer};
use super::handlers::{MAX_NESTING, is_printable};
use super::options::{JobOption, OPTIONS, find};
use super::untaken::Untaken;
use super::{Problem, Problems, attach, head, routine};
use crate::bytes::Bytes;
use crate::definition::{Command, Definition, Order, Steps};
use crate::routine::Kind;

pub const JOB_FORMS: [&str; 9] = ["run", "sh", "seq", "par", "send-mail", "mail-me", "backup", "mirror-site", "http"];
pub const GROUP_OPTIONS: [&str; 2] = ["limit", "keep-going"];
/// All the text in one job, with its stdin, its steps and its handlers.
pub const MAX_JOB_BYTES: usize = 4 << 20;
/// The kernel's own limit on one argument or variable.
pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
pub const MAX_STEP_DEPTH: usize = 16;
const MAX_STEPS: usize = 50_000;
const MAX_LIMIT: u32 = 1000;

/// The options that are about a job as a whole, and those that are about one process.
const NOT_FOR_STEPS: [&str; 13] = [
    "queue",
    "priority",
    "needs",
    "require",
    "label",
    "at",
    "after",
    "after-any-end",
    "key",
    "merge",
    "mail-to",
    "mail-from",
    "mail-when",
];
const NOT_FOR_GROUPS: [&str; 11] = [
    "stdin",
    "keep-alive",
    "health",
    "leftovers",
    "ok-exit",
    "max-output",
    "retry-progress",
    "stop-first",
    "mail-to",
    "mail-from",
    "mail-when",
];

pub struct JobReader<'a> {
    pub folder: &'a Path,
    pub problems: &'a mut Problems,
    depth: Depth,
    /// What the references in the present top-level form stand for.
    nodes: Arc<[Sexp]>,
    /// The handlers of the job that is being read, and which of them each node has become.
    table: Vec<Definition>,
    places: HashMap<usize, usize>,
    unread: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    steps: usize,
    is_in_rollback: bool,
}

impl<'a> JobReader<'a> {
    pub fn new(folder: &'a Path, problems: &'a mut Problems) -> Self {
        let (depth, nodes, table, places, unread) = Default::default();
        Self { folder, problems, depth, nodes, table, places, unread }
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
    pub fn with_options(&mut self, job: Definition, options: &[Given<'_>]) -> Definition {
        let Some(first) = options.first() else { return job };
        self.whole(first.keyword, &Arc::clone(&job.handlers), |reader| Some(reader.set_options(job, options)))
            .unwrap_or_default()
    }

    pub fn amend(&mut self, mut job: Definition, sexp: &Sexp) -> Definition {
        let sexp = self.enter(sexp);
        let Some(form) = self.form(&sexp) else { return job };
        if !form.arguments.is_empty() && job.steps.is_some() {
            self.problems
                .add(Problem::at(form.head, "it has steps and no command; `zzz retry --with FILE` changes those"));
        } else if !form.arguments.is_empty() {
            self.set_command(&mut job, &form);
        }
        self.with_options(job, &form.options)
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
        let handler = self.at_depth(Depth::default(), sexp).unwrap_or_default();
        if !handler.after.is_empty() || handler.key.is_some() || handler.merge.is_some() || handler.at.is_some() {
            self.problems.add(Problem::at(
                sexp,
                "a handler takes no `:at`, `:after`, `:key` or `:merge`: it runs when its job ends",
            ));
        }
        self.table[place] = handler;
    }

    pub fn rollback(&mut self, sexp: &Sexp) -> Result<Definition, Problem> {
        match self.depth.is_in_rollback {
            true => Err(Problem::at(sexp, "a rollback is never undone, so it has none of its own")),
            false => Ok(self.step(sexp, true).unwrap_or_default()),
        }
    }

    fn step(&mut self, sexp: &Sexp, is_in_rollback: bool) -> Option<Definition> {
        if self.depth.steps == MAX_STEP_DEPTH {
            self.problems.add(Problem::at(sexp, format!("steps are nested past the limit of {MAX_STEP_DEPTH} levels")));
            return None;
        }
        let step = self.at_depth(Depth { steps: self.depth.steps + 1, is_in_rollback }, sexp)?;
        if step.name.as_ref().is_some_and(|name| name.contains('/')) {
            self.problems.add(Problem::at(sexp, "a step's name is part of its path, so it cannot hold a slash"));
        }
        Some(step)
    }

    fn at_depth(&mut self, depth: Depth, sexp: &Sexp) -> Option<Definition> {
        let outer = std::mem::replace(&mut self.depth, depth);
        let job = self.part(sexp);
        self.depth = outer;
        job
    }

    /// A job without its table.
    pub fn part(&mut self, sexp: &Sexp) -> Option<Definition> {
        if sexp.as_symbol().and_then(Kind::of_word) == Some(Kind::MailMe) {
            return Some(Kind::MailMe.blank().into_job());
        }
        let mut form = self.form(sexp)?;
        let mut job = Definition::default();
        if let Some(order) = Order::of_word(form.name) {
            job.steps = Some(self.steps(order, &mut form));
        } else if let Some(kind) = Kind::of_word(form.name) {
            job = routine::read(kind, &mut form, self);
        } else if JOB_FORMS.iter().any(|known| known.eq_ignore_ascii_case(form.name)) {
            self.set_command(&mut job, &form);
        } else {
            self.problems.add(match form.name.eq_ignore_ascii_case("use") {
                true => Problem::at(sexp, r#"expected (use "zzz://KEY/PROJECT" ARGUMENT…), with the name written out"#),
                false => Problem::unknown("form", form.head, form.name, "", JOB_FORMS),
            });
            return None;
        }
        Some(self.set_options(job, &form.options))
    }

    fn steps(&mut self, order: Order, form: &mut Form<'_>) -> Steps {
        let mut options = Untaken::of(form);
        if order == Order::Seq {
            options.refuse("limit", self, "is for a `par`; a `seq` runs one step at a time");
        }
        let limit = options.take("limit", self, |value, _| integer(value, 1..=MAX_LIMIT));
        let keeps_going = options.take("keep-going", self, |value, _| flag(value)).is_some();
        form.options = options.into_rest();
        let children = form.arguments.iter().filter_map(|child| self.step(child, self.depth.is_in_rollback)).collect();
        Steps { order, children, limit, keeps_going }
    }

    pub fn is_in_rollback(&self) -> bool {
        self.depth.is_in_rollback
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
        let name = head(sexp);
        let has_children = Order::of_word(&name).is_some() || Kind::of_word(&name).is_some();
        let read = if has_children { Form::with_children } else { Form::of };
        read(sexp, r#"a job, such as (run "make" "test") or (sh "make && make test")"#, self.problems)
    }

    fn set_command(&mut self, job: &mut Definition, form: &Form<'_>) {
        let is_sh = form.name.eq_ignore_ascii_case("sh");
        let mut files = Vec::new();
        let mut word = |(place, sexp): (usize, &&Sexp)| {
            let word = match head(sexp).as_str() {
                "file" if is_sh => Err(Problem::at(sexp, "`sh` takes a string").help(r#"write (run "sh" (file "…"))"#)),
                "file" => {
                    attach::read(sexp, self).inspect(|file| files.push((place, file.clone()))).map(|file| file.name)
                }
                _ => argument(sexp),
            };
            self.problems.note(word)
        };
        let words: Vec<_> = form.arguments.iter().enumerate().map(&mut word).collect();
        let Some(mut words) = words.into_iter().collect::<Option<Vec<_>>>() else { return };
        let command = match (is_sh, &form.arguments[..]) {
            (true, [_]) => Ok(Command::Sh(words.remove(0))),
            (true, [_, extra, ..]) => Err(Problem::at(extra, "`sh` takes one string")
                .help("pass values to it with :env, or use `run` for a program and its arguments")),
            (true, []) => Err(Problem::at(form.head, "`sh` needs a command")),
            (false, []) => Err(Problem::at(form.head, "`run` needs a program")),
            (false, [program, ..]) if words[0].is_empty() => Err(Problem::at(program, "the program's name is empty")),
            (false, _) => Ok(Command::Run(words)),
        };
        (job.command, job.file_arguments) = self.problems.note(command).map(|it| (it, files)).unwrap_or_default();
    }

    fn set_options(&mut self, mut job: Definition, options: &[Given<'_>]) -> Definition {
        let mut seen = Vec::new();
        for &Given { keyword, name, value } in options {
            let Some(option) = self.problems.note(find(keyword, name)) else { continue };
            let (name, value) = (option.name, (value.value != Value::Bool(false)).then_some(value));
            if seen.contains(&name) {
                self.problems.add(Problem::at(keyword, format!("`:{name}` is given twice")));
            } else if let Some(refusal) = value.and_then(|_| self.refusal(&job, name)) {
                self.problems.add(Problem::at(keyword, refusal));
            } else {
                seen.push(name);
                let read = (option.read)(&mut job, value, self);
                self.problems.note(read.map_err(|problem| problem.of_option(name)));
            }
        }
        job
    }

    /// Why this job cannot have the option, if it cannot.
    fn refusal(&self, job: &Definition, name: &str) -> Option<String> {
        if self.depth.steps > 0 && NOT_FOR_STEPS.contains(&name) {
            Some(format!("`:{name}` is for a whole job, and not for a step or a rollback"))
        } else if job.steps.is_some() && NOT_FOR_GROUPS.contains(&name) {
            Some(format!("`:{name}` is for one command, and a `seq` or a `par` has none"))
        } else if job.is_mail_me() && name == "user" {
            Some("`mail-me` reads the home, so it runs as the daemon's user".into())
        } else {
            None
        }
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

/// Each value counts for a few bytes more than its text, so that a job within its limit is within the reader's too.
fn weight(definition: &Definition) -> usize {
    const PIECE: usize = 8;
    let mut weight = 0;
    for job in std::iter::once(definition).chain(&*definition.handlers) {
        write(job)
            .walk(&mut |sexp| weight += PIECE + if let Value::String(text) = &sexp.value { text.len() } else { 0 });
    }
    weight
}

/// How long its stdin may be.
pub fn room_for_stdin(job: &Definition) -> usize {
    MAX_JOB_BYTES.saturating_sub(weight(&Definition { stdin: Some(Bytes::default()), ..job.clone() }))
}

/// For what comes in, and not for what is stored: zzz adds a little to a job that it has accepted.
pub fn check_size(sexp: &Sexp, definition: &Definition, problems: &mut Problems) {
    if definition.with_handlers().len() > MAX_STEPS + 1 {
        problems.add(Problem::at(
            sexp,
            format!("this job is over the limit of {MAX_STEPS} steps, with its rollbacks and handlers"),
        ));
    } else if weight(definition) > MAX_JOB_BYTES {
        let problem = Problem::at(sexp, format!("this job is over the limit of {} MiB", MAX_JOB_BYTES >> 20));
        problems.add(problem.help("keep large input in a file, and attach that"));
    }
}

/// Each handler is a reference to its place in the table.
pub fn write(job: &Definition) -> Sexp {
    let mut items = match (&job.steps, &job.command) {
        (Some(steps), _) => std::iter::once(Sexp::word(steps.order)).chain(steps.children.iter().map(write)).collect(),
        (None, Command::Run(argv)) => std::iter::once(Sexp::word("run")).chain(argv.iter().map(Sexp::string)).collect(),
        (None, Command::Sh(script)) => vec![Sexp::word("sh"), Sexp::string(script)],
        (None, Command::Routine(routine)) => routine.items(),
    };
    job.file_arguments.iter().for_each(|(place, file)| items[place + 1] = file.to_sexp());
    let of_group = job.steps.iter().flat_map(|it| [it.limit.map(Sexp::word), it.keeps_going.then(|| Sexp::word("#t"))]);
    // A routine's default that has been taken away must not come back when this is read.
    let defaults = job.routine().map(|routine| routine.clone().into_job());
    let unset = |option: &JobOption| (option.write)(defaults.as_ref()?).map(|_| Sexp::word("#f"));
    let options = OPTIONS.iter().map(|option| (option.name, (option.write)(job).or_else(|| unset(option))));
    for (name, value) in GROUP_OPTIONS.into_iter().zip(of_group).chain(options) {
        if let Some(value) = value {
            items.extend([Sexp::word(format_args!(":{name}")), value]);
        }
    }
    Sexp::list(items)
}
