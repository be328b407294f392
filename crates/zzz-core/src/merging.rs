//! Making one job of several, and several of one. A line of stdin is the unit of work: none is lost, repeated or fused.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::definition::{Definition, Dependency, Order};
use crate::flow::Plan;
use crate::hook::Arrival;
use crate::id::JobId;
use crate::object::{Hash, Object};
use crate::surroundings::Inheritance;

/// A shell changes these by itself, from one command to the next.
const INCIDENTAL: [&[u8]; 4] = [b"_", b"OLDPWD", b"PWD", b"SHLVL"];

/// One of the jobs that a merged job is made of, with the length of its share of the stdin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: JobId,
    pub bytes: usize,
}

/// All that jobs must have in common to be merged.
pub struct Likeness {
    definition: Definition,
    inheritance: Arc<Inheritance>,
}

impl Likeness {
    pub fn of(job: &Definition, inheritance: Arc<Inheritance>) -> Self {
        let (queue, priority) = (Some(job.queue_name()), job.priority.filter(|&priority| priority != 0));
        let mut definition = Definition { name: None, key: None, stdin: None, queue, priority, ..job.clone() };
        let mut after: Vec<_> = job.dependency_ids().collect();
        after.sort_unstable();
        definition.labels.sort_unstable();
        definition.after = after.into_iter().map(Dependency::Job).collect();
        Self { definition, inheritance }
    }

    /// Each value begins with its `=`.
    fn variables(&self) -> BTreeMap<&[u8], &[u8]> {
        let pairs =
            self.inheritance.variables().filter_map(|it| Some(it.split_at(it.iter().position(|&byte| byte == b'=')?)));
        pairs.filter(|(name, _)| !INCIDENTAL.contains(name)).collect()
    }

    fn other_variable(&self, other: &Self) -> Option<Bytes> {
        // As it is for all the jobs of one list.
        if Arc::ptr_eq(&self.inheritance, &other.inheritance) {
            return None;
        }
        let (ours, theirs) = (self.variables(), other.variables());
        ours.keys().chain(theirs.keys()).find(|&name| ours.get(name) != theirs.get(name)).map(|&name| name.into())
    }

    /// Completes "they differ in …". It gives no value, since that may be a secret.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (&self.definition, &other.definition);
        if ours.argv() != theirs.argv() || ours.file_arguments != theirs.file_arguments {
            Some("their commands".into())
        } else if ours.steps != theirs.steps {
            Some("their steps".into())
        } else if let Some(option) = ours.other_option(theirs) {
            Some(format!("`:{option}`"))
        } else if let Some(name) = self.other_variable(other) {
            Some(format!("the variable {name} that they were added with"))
        } else if self.inheritance.umask != other.inheritance.umask {
            Some("the umask that they were added with".into())
        } else {
            let has_steps = ours.steps.is_some();
            (has_steps && ours.to_object() != theirs.to_object()).then(|| "the handlers of their steps".into())
        }
    }

    /// Equal for jobs that merge by themselves. Those that hooks tell apart stay apart.
    pub fn hash(&self, arrival: &Arrival) -> Hash {
        let mut bytes = format!(
            "{}\0{:o}\0{}\0{:?}\0",
            self.definition.to_sexp(),
            self.inheritance.umask,
            arrival.uid,
            arrival.hooks
        )
        .into_bytes();
        self.variables().into_iter().for_each(|(name, value)| bytes.extend(name.iter().chain(value).chain(b"\0")));
        Object::new(bytes).hash()
    }
}

/// Its stdin with its last line ended, so that another can follow.
pub fn share_of(job: &Definition) -> Vec<u8> {
    let mut share = job.stdin.clone().unwrap_or_default().0;
    end_last_line(&mut share);
    share
}

fn end_last_line(text: &mut Vec<u8>) {
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
}

/// Jobs on their way to being one.
pub struct Merger {
    pub definition: Definition,
    pub members: Vec<Member>,
}

impl Merger {
    /// With no member yet.
    pub fn like(job: &Definition) -> Self {
        Self { definition: Definition { key: None, stdin: None, ..job.clone() }, members: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.definition.stdin.as_ref().map_or(0, |stdin| stdin.len())
    }

    /// It keeps its name only while all its members have that.
    pub fn take(&mut self, id: JobId, job: &Definition) {
        let share = share_of(job);
        self.members.push(Member { id, bytes: share.len() });
        self.definition.name.take_if(|name| Some(&*name) != job.name.as_ref());
        if !share.is_empty() {
            let stdin = &mut self.definition.stdin.get_or_insert_default().0;
            // Only an edit leaves it without an end of line.
            end_last_line(stdin);
            stdin.extend(share);
        }
    }

    /// Each member with its share, as a job with no name. None if the stdin has been edited so that they do not fit it.
    pub fn shares(&self) -> Option<Vec<(JobId, Definition)>> {
        let (mut rest, like) =
            (self.definition.stdin.as_deref().unwrap_or_default(), Self::like(&self.definition).definition);
        let mut share = |member: &Member| {
            let share =
                rest.split_off(..member.bytes).filter(|share| share.last().is_none_or(|&last| last == b'\n'))?;
            Some((
                member.id,
                Definition { name: None, stdin: (!share.is_empty()).then(|| share.into()), ..like.clone() },
            ))
        };
        self.members.iter().map(&mut share).collect::<Option<_>>().filter(|_| rest.is_empty())
    }
}

/// How a stdin is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    /// This many lines for each job.
    Lines(NonZeroUsize),
    /// This many jobs, as even as can be.
    Into(NonZeroUsize),
}

impl Division {
    /// Together they are `text`, and none is empty.
    pub fn pieces(self, text: &[u8]) -> Vec<&[u8]> {
        let lengths: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::len).collect();
        let (mut lines, mut rest, mut pieces) = (&lengths[..], text, Vec::new());
        while !lines.is_empty() {
            let count = match self {
                Self::Lines(each) => each.get().min(lines.len()),
                Self::Into(jobs) => lines.len().div_ceil(jobs.get() - pieces.len()),
            };
            pieces.extend(rest.split_off(..lines[..count].iter().sum()));
            lines = &lines[count..];
        }
        pieces
    }
}

/// The `number`th of the jobs that this one is divided into. Its name stays the old job's, which leads to them all.
pub fn piece(like: &Definition, number: usize, stdin: &[u8]) -> Definition {
    let name = like.name.as_ref().and_then(|name| format!("{name}.{number}").parse().ok());
    Definition { name, stdin: Some(stdin.into()), ..like.clone() }
}

/// Each part of a `par` as a whole job. An error completes "job 42 …".
pub fn parts(job: &Definition) -> Result<Vec<Definition>, String> {
    if job.steps.as_ref().is_none_or(|steps| steps.order == Order::Seq) {
        return Err("is a `seq`, whose steps cannot run apart".into());
    }
    let of_whole = [
        ("on-success", job.on_success.is_some()),
        ("on-failure", job.on_failure.is_some()),
        ("rollback", job.rollback.is_some()),
    ];
    if let Some((option, _)) = of_whole.into_iter().find(|&(_, is_given)| is_given) {
        return Err(format!(
            "has a `:{option}` that is for all its parts together; `zzz edit --unset {option}` takes it off"
        ));
    }
    let plan = Plan::new(job);
    let whole = |&number: &usize| {
        let mut part = plan.definition(number);
        if part.policy.retry.is_none() && part.policy.give_up_after.is_none() {
            let (whole, own) = (&job.policy, &mut part.policy);
            (own.retry, own.give_up_after, own.backoff) =
                (whole.retry, whole.give_up_after, own.backoff.or(whole.backoff));
            own.retry_on = if own.retry_on.is_empty() { whole.retry_on.clone() } else { own.retry_on.clone() };
        }
        let shared = job.attached.iter().filter(|file| part.attachments().all(|own| own.name != file.name));
        Definition {
            attached: shared.chain(&part.attached).cloned().collect(),
            timeout: part.timeout.into_iter().chain(job.timeout).min(),
            rollback_on: part.rollback_on.or(job.rollback_on),
            queue: Some(job.queue_name()),
            priority: job.priority,
            labels: job.labels.clone(),
            at: job.at.clone(),
            after: job.after.clone(),
            after_any_end: job.after_any_end,
            demands: job.demands.clone(),
            requires: job.requires.clone(),
            ..part
        }
    };
    Ok(plan.nodes[0].children.iter().map(whole).collect())
}
