//! A form of the job language as objects, so that what two forms have in common is one object.
//!
//! A definition's body is one printed form a line. There is one, unless several lead to each other in a cycle: those
//! cannot name each other by hash, so they share an object. These symbols stand for what is elsewhere:
//!
//! | | |
//! |---|---|
//! | `@3` | The text, or the form, that is its reference number 3 |
//! | `@3*` | The items of that form |
//! | `@3.1`, `@.1` | Form 1 of that object or of this one, as a labelled value |
//! | `@@x` | The symbol `@x` |

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use zzz_core::object::Hash;
use zzz_sexp::{Graph, MAX_BYTES, MAX_DEPTH, MAX_VALUES, Sexp, Value};

use crate::object::{Kind, Object, Sink, Source};

/// What weighs more becomes an object of its own.
const HEAVY: usize = 200;
const LINK_WEIGHT: usize = 36;
/// A list may take two objects: its own, and that of its arguments.
const MAX_HOPS: usize = 4 * MAX_DEPTH;

#[derive(Clone, Copy)]
enum Link {
    Value,
    Items,
    Labelled(usize),
}

enum Term {
    Atom(Sexp),
    List(Vec<Weighed>),
    Elsewhere(Hash, Link),
    Member(usize),
}

struct Weighed {
    term: Term,
    weight: usize,
    /// It is part of a cycle, so it cannot leave its object.
    is_bound: bool,
}

impl Weighed {
    fn list(items: Vec<Self>) -> Self {
        let (weight, is_bound) = (items.iter().map(|it| it.weight + 1).sum(), items.iter().any(|it| it.is_bound));
        Self { term: Term::List(items), weight, is_bound }
    }

    fn link(hash: Hash, link: Link) -> Self {
        Self { term: Term::Elsewhere(hash, link), weight: LINK_WEIGHT, is_bound: false }
    }

    fn can_leave(&self) -> bool {
        self.weight > HEAVY && !self.is_bound
    }
}

/// The form is the first in the object that this gives.
pub fn pack(form: &Sexp, sink: &mut dyn Sink) -> Result<Hash> {
    let mut packer = Packer { sink, placed: HashMap::new() };
    let (Graph(nodes), mut root) = (Graph::of(form), None);
    for cycle in cycles(&nodes) {
        let forms = cycle.iter().map(|&node| packer.spell(&nodes[node], &cycle)).collect::<Result<Vec<_>>>()?;
        let hash = packer.seal(&forms)?;
        packer.placed.extend(cycle.iter().enumerate().map(|(member, &node)| (node, (hash, member))));
        root = Some(hash);
    }
    root.context("a form has a root")
}

struct Packer<'a> {
    sink: &'a mut dyn Sink,
    /// The object that each node has gone to, and its place there.
    placed: HashMap<usize, (Hash, usize)>,
}

impl Packer<'_> {
    fn spell(&mut self, sexp: &Sexp, cycle: &[usize]) -> Result<Weighed> {
        let atom = |sexp: Sexp| Weighed { weight: sexp.to_string().len(), term: Term::Atom(sexp), is_bound: false };
        Ok(match &sexp.value {
            Value::Reference(node) => match cycle.binary_search(node) {
                Ok(member) => Weighed { term: Term::Member(member), weight: LINK_WEIGHT, is_bound: true },
                Err(_) => Weighed::link(self.placed[node].0, Link::Labelled(self.placed[node].1)),
            },
            Value::String(text) if text.len() > HEAVY => {
                Weighed::link(self.sink.keep(&Object::new(Kind::Text, &[], text)?)?, Link::Value)
            }
            Value::Symbol(word) if word.starts_with('@') => atom(Sexp::word(format_args!("@{}", &**word))),
            Value::List(items) => {
                let inner = |item| self.spell(item, cycle).and_then(|item| self.set_apart(item, Link::Value));
                let mut arguments = items.iter().map(inner).collect::<Result<Vec<_>>>()?;
                // Apart from its options, which each call may change.
                let options = arguments.split_off(items.iter().take_while(|it| it.as_keyword().is_none()).count());
                let arguments = match self.set_apart(Weighed::list(arguments), Link::Items)? {
                    Weighed { term: Term::List(arguments), .. } => arguments,
                    link => vec![link],
                };
                Weighed::list(arguments.into_iter().chain(options).collect())
            }
            _ => atom(sexp.clone()),
        })
    }

    fn set_apart(&mut self, form: Weighed, link: Link) -> Result<Weighed> {
        if form.can_leave() { self.seal(&[form]).map(|hash| Weighed::link(hash, link)) } else { Ok(form) }
    }

    fn seal(&mut self, forms: &[Weighed]) -> Result<Hash> {
        fn print(form: &Weighed, number: &mut impl FnMut(Hash) -> usize) -> Sexp {
            match form.term {
                Term::Atom(ref atom) => atom.clone(),
                Term::List(ref items) => Sexp::list(items.iter().map(|item| print(item, number))),
                Term::Elsewhere(hash, Link::Value) => Sexp::word(format_args!("@{}", number(hash))),
                Term::Elsewhere(hash, Link::Items) => Sexp::word(format_args!("@{}*", number(hash))),
                Term::Elsewhere(hash, Link::Labelled(member)) => Sexp::word(format_args!("@{}.{member}", number(hash))),
                Term::Member(member) => Sexp::word(format_args!("@.{member}")),
            }
        }
        let (mut references, mut numbers) = (Vec::new(), HashMap::new());
        let mut number = |hash| {
            *numbers.entry(hash).or_insert_with(|| {
                references.push(hash);
                references.len() - 1
            })
        };
        let body: String = forms.iter().map(|form| format!("{}\n", print(form, &mut number))).collect();
        self.sink.keep(&Object::new(Kind::Definition, &references, body.as_bytes())?)
    }
}

/// The strongly connected components, each in ascending order and after all that it leads to.
fn cycles(nodes: &[Sexp]) -> Vec<Vec<usize>> {
    const DONE: usize = usize::MAX;
    // Tarjan's algorithm. It goes no deeper than the form is nested.
    fn visit(
        node: usize,
        nodes: &[Sexp],
        low: &mut [Option<usize>],
        open: &mut Vec<usize>,
        found: &mut Vec<Vec<usize>>,
    ) -> usize {
        if let Some(known) = low[node] {
            return known;
        }
        let place = open.len();
        open.push(node);
        low[node] = Some(place);
        let lowest =
            nodes[node].references().into_iter().map(|to| visit(to, nodes, low, open, found)).fold(place, Ord::min);
        if lowest < place {
            return *low[node].insert(lowest);
        }
        let mut cycle = open.split_off(place);
        cycle.iter().for_each(|&member| low[member] = Some(DONE));
        cycle.sort_unstable();
        found.push(cycle);
        DONE
    }
    let mut found = Vec::new();
    visit(0, nodes, &mut vec![None; nodes.len()], &mut Vec::new(), &mut found);
    found
}

/// Within the limits of a file that is read, however the objects share each other.
pub fn unpack(source: &mut dyn Source, root: Hash) -> Result<Sexp> {
    let (loaded, places, wanted) = (HashMap::new(), [((root, 0), 0)].into(), vec![(root, 0)]);
    let (mut unpacker, mut nodes) =
        (Unpacker { source, root, loaded, places, wanted, values: 0, bytes: 0 }, Vec::new());
    while let Some(&(hash, member)) = unpacker.wanted.get(nodes.len()) {
        nodes.push(unpacker.form(hash, member, 0)?);
    }
    Graph(nodes).to_sexp().with_context(|| format!("the definition {root} is past the limit of {MAX_DEPTH} levels"))
}

struct Loaded {
    hash: Hash,
    references: Vec<Hash>,
    forms: Vec<Sexp>,
    is_text: bool,
}

struct Unpacker<'a> {
    source: &'a mut dyn Source,
    root: Hash,
    loaded: HashMap<Hash, Rc<Loaded>>,
    /// The labelled values, as nodes of the graph.
    places: HashMap<(Hash, usize), usize>,
    wanted: Vec<(Hash, usize)>,
    values: usize,
    bytes: usize,
}

impl Unpacker<'_> {
    /// Each thing is paid for when it is loaded, and again wherever it is put.
    fn charge(&mut self, sexp: &Sexp, hops: usize) -> Result<()> {
        self.values += 1;
        self.bytes += match &sexp.value {
            Value::String(text) => text.len(),
            Value::Number(word) | Value::Symbol(word) | Value::Keyword(word) => word.len(),
            _ => 0,
        };
        let is_within = self.values <= 2 * MAX_VALUES && self.bytes <= 2 * MAX_BYTES && hops <= MAX_HOPS;
        ensure!(is_within, "the definition {} unfolds past the limits of a job file", self.root);
        Ok(())
    }

    fn load(&mut self, hash: Hash) -> Result<Rc<Loaded>> {
        if let Some(known) = self.loaded.get(&hash) {
            return Ok(Rc::clone(known));
        }
        let object = self.source.need(hash, &[Kind::Definition, Kind::Text])?;
        let is_text = object.kind() == Kind::Text;
        let (forms, errors) =
            if is_text { (vec![Sexp::string(object.body())], Vec::new()) } else { zzz_sexp::read(object.body()) };
        ensure!(errors.is_empty() && !forms.iter().any(Sexp::has_labels), object.malformed());
        self.bytes += object.bytes().len();
        forms.iter().for_each(|form| form.walk(&mut |_| self.values += 1));
        let loaded = Rc::new(Loaded { hash, references: object.references(), forms, is_text });
        self.loaded.insert(hash, Rc::clone(&loaded));
        Ok(loaded)
    }

    fn form(&mut self, hash: Hash, member: usize, hops: usize) -> Result<Sexp> {
        let object = self.load(hash)?;
        let form = object.forms.get(member).with_context(|| format!("the definition {hash} has no form {member}"))?;
        if object.is_text { self.charge(form, hops).map(|()| form.clone()) } else { self.value(form, &object, hops) }
    }

    fn value(&mut self, sexp: &Sexp, object: &Loaded, hops: usize) -> Result<Sexp> {
        self.charge(sexp, hops)?;
        let malformed = || anyhow::anyhow!("the definition {} is malformed", object.hash);
        let referred = |number: &str| number.parse().ok().and_then(|it: usize| object.references.get(it)).copied();
        let referred = |number| referred(number).ok_or_else(malformed);
        if let Some(items) = sexp.as_list() {
            let mut list = Vec::new();
            for item in items {
                match mark(item).filter(|it| !it.starts_with('@')).and_then(|it| it.strip_suffix('*')) {
                    None => list.push(self.value(item, object, hops + 1)?),
                    Some(number) => match self.form(referred(number)?, 0, hops + 1)?.value {
                        Value::List(spliced) => list.extend(spliced),
                        _ => return Err(malformed()),
                    },
                }
            }
            return Ok(Sexp::list(list));
        }
        Ok(match mark(sexp).map(|it| (it, it.split_once('.'))) {
            None => sexp.clone(),
            Some((escaped, _)) if escaped.starts_with('@') => Sexp::word(escaped),
            Some((number, None)) => self.form(referred(number)?, 0, hops + 1)?,
            Some((_, Some((number, member)))) => {
                let hash = if number.is_empty() { object.hash } else { referred(number)? };
                let node = (hash, member.parse().map_err(|_| malformed())?);
                let place = self.places.entry(node).or_insert_with(|| {
                    self.wanted.push(node);
                    self.wanted.len() - 1
                });
                Value::Reference(*place).into()
            }
        })
    }
}

/// What follows the `@` of a symbol that starts with one.
fn mark(sexp: &Sexp) -> Option<&str> {
    sexp.as_symbol()?.strip_prefix('@')
}
