//! Going on with an edited definition: which parts of the old tree carry over into the new.

use std::collections::{BTreeMap, HashMap};

use super::{Group, Number, Part, Plan, Role};
use crate::definition::Order;
use crate::life::Generation;

#[derive(Debug, Default)]
pub struct Carried {
    /// Under their new numbers.
    pub parts: Vec<Part>,
    /// The paths of the finished commands that stay finished, and of those that do not.
    pub kept: Vec<String>,
    pub dropped: Vec<String>,
    /// The steps that are left behind with a rollback that has not undone them.
    pub unowed: Vec<String>,
    /// Whether the job's directory now holds progress that no longer counts.
    pub leaves_any: bool,
}

/// Steps are matched by their paths. With `compares`, a finished one stays so only if it would do the same as before,
/// as would all that come before it in a `seq`.
pub fn carry_over(old: &Plan, new: &Plan, parts: Vec<Part>, compares: bool) -> Carried {
    let left = parts.into_iter().map(|part| (part.number, part)).collect();
    let mut carrier = Carrier { old, new, left, carried: Carried::default() };
    carrier.node(Some(0), 0, compares, None);
    let Carrier { left, mut carried, .. } = carrier;
    carried.dropped = left.values().filter(|part| is_result(old, part)).map(|part| old.path(part.number)).collect();
    let is_unowed = |step: &&Part| {
        let rollback = old.own_rollback(step.number).filter(|_| !old.nodes[step.number].is_in_rollback);
        rollback.is_some_and(|it| step.is_finished() || left.get(&it).is_some_and(|it| !it.has_succeeded()))
    };
    carried.unowed = left.values().filter(is_unowed).map(|step| old.path(step.number)).collect();
    carried.leaves_any = old.is_group(0) != new.is_group(0) || new.is_group(0) && !left.is_empty();
    carried
}

fn is_result(plan: &Plan, part: &Part) -> bool {
    part.group.is_none() && part.is_finished() && !plan.nodes[part.number].is_in_rollback
}

struct Carrier<'a> {
    old: &'a Plan,
    new: &'a Plan,
    left: BTreeMap<Number, Part>,
    carried: Carried,
}

#[derive(Clone, Copy, Default)]
struct Fate {
    /// So that what comes after it may stay finished.
    is_unchanged: bool,
    is_finished: bool,
}

impl Carrier<'_> {
    /// `undone` is the latest start of a rollback around it that the new tree lacks. Only that says that what started
    /// earlier has been undone, so such a command is left behind with all that it has saved.
    fn node(&mut self, was: Option<Number>, is: Number, compares: bool, undone: Option<Generation>) -> Fate {
        let (old, new) = (self.old, self.new);
        let Some(was) = was.filter(|&was| old.is_group(was) == new.is_group(is)) else { return Fate::default() };
        let is_finished = self.left.get(&was).is_some_and(Part::is_finished);
        let is_unchanged = !compares || new.is_group(is) || old.definition(was).does_the_same_as(&new.definition(is));
        let lost = old.own_rollback(was).filter(|_| new.own_rollback(is).is_none()).and_then(|it| self.left.get(&it));
        let undone = undone.max(lost.map(|rollback| rollback.life.generation));
        let is_spoilt = self.left.get(&was).is_some_and(|it| it.group.is_none() && Some(it.life.generation) < undone);
        if is_finished && !is_unchanged || is_spoilt && !is_finished {
            return Fate::default();
        }
        let (before, after) = (&old.nodes[was], &new.nodes[is]);
        let by_name: HashMap<_, _> =
            before.children.iter().chain(&before.rollbacks).map(|&it| (&old.nodes[it].name, it)).collect();
        let is_in_order = compares && after.definition.steps.as_ref().is_some_and(|steps| steps.order == Order::Seq);
        let mut fate = Fate { is_unchanged, is_finished };
        for &inner in after.children.iter().chain(&after.rollbacks) {
            let (twin, is_step) = (by_name.get(&new.nodes[inner].name).copied(), new.nodes[inner].role == Role::Step);
            let is_cut_off = is_step && is_in_order && !fate.is_unchanged;
            let own = self.node(twin.filter(|_| !is_cut_off), inner, compares && is_step, undone.filter(|_| is_step));
            fate.is_unchanged &= own.is_unchanged || !is_step;
            fate.is_finished &= own.is_finished || !is_step;
        }
        if let Some(part) = self.left.remove(&was) {
            self.carried.kept.extend(is_result(old, &part).then(|| new.path(is)));
            let group = part.group.map(|group| Group { clock: group.clock, ..Group::default() });
            let is_undone = part.is_undone || is_finished && !fate.is_finished;
            self.carried.parts.push(Part { number: is, group, is_undone, ..part });
        }
        fate
    }
}
