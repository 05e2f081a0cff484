//! Whether groups of accesses can meet in an element, and in which order.

use std::cell::RefCell;

use alluvion_ir::analysis::{Access, Context, Direction, Effects, Pair, accesses};
use alluvion_ir::{Affine, Function, Value};
use alluvion_transform::loops::element_of;
use rustc_hash::FxHashMap;

use super::groups::Group;
use super::tree::Tree;

pub struct Conflicts<'tree> {
    tree: &'tree Tree<'tree>,
    /// By the node.
    accesses: FxHashMap<usize, Access>,
    /// By the two nodes and the depth.
    known: RefCell<FxHashMap<[usize; 3], bool>>,
}

/// The members of two groups that the remainders of their addresses do not keep apart.
fn candidates<'group>(first: &'group Group, second: &'group Group) -> impl Iterator<Item = (usize, usize)> {
    let coefficients = first.start.terms().iter().chain(second.start.terms());
    let period =
        coefficients.fold(0, |period, (_, coefficient)| num_integer::gcd(period, i128::from(*coefficient)));
    let distance = i128::from(first.start.constant) - i128::from(second.start.constant);
    let members = if first.array == second.array { &first.members[..] } else { &[] };
    members.iter().flat_map(move |&(node, offset)| {
        let may_meet = move |(_, other): &&(usize, i64)| {
            let distance = distance + i128::from(offset - other);
            distance.checked_rem(period).unwrap_or(distance) == 0
        };
        second.members.iter().filter(may_meet).map(move |(other, _)| (node, *other))
    })
}

impl<'tree> Conflicts<'tree> {
    pub fn new(function: &Function, tree: &'tree Tree, arrays: &[Value], effects: &Effects) -> Self {
        let all = accesses(&function.body, &Context::default(), tree.values, effects, &tree.guards);
        let own = all.into_iter().filter(|access| access.indices.is_some() && arrays.contains(&access.array));
        let is_own = |node: &usize| {
            element_of(tree.operation(*node)).is_some_and(|(array, _)| arrays.contains(&array))
        };
        Self {
            tree,
            accesses: (0..tree.nodes.len()).filter(is_own).zip(own).collect(),
            known: RefCell::default(),
        }
    }

    /// The executions of two nodes that touch one element in the same trip of `depth` loops.
    fn meeting(&self, first: usize, second: usize, depth: usize) -> Pair<'_> {
        Pair::overlapping(&self.accesses[&first], &self.accesses[&second], depth, &self.tree.ranges)
    }

    pub fn may_meet(&self, first: &Group, second: &Group) -> bool {
        candidates(first, second).any(|(first, second)| self.meeting(first, second, 0).is_possible())
    }

    /// Whether the loads may need what the stores write in the same trip of `depth` loops.
    ///
    /// A store that comes first in the text counts in any trip. A pipeline could make it before an earlier trip's
    /// load has arrived.
    pub fn may_feed(&self, stores: &Group, loads: &Group, depth: usize) -> bool {
        candidates(stores, loads).any(|(store, load)| {
            let mut known = self.known.borrow_mut();
            *known.entry([store, load, depth]).or_insert_with(|| self.feeds(store, load, depth))
        })
    }

    fn feeds(&self, store: usize, load: usize, depth: usize) -> bool {
        if store < load {
            return self.meeting(store, load, depth).is_possible();
        }
        let loops = self.tree.loops_around(load);
        let common = loops.iter().take_while(|outer| self.tree.within(**outer).contains(&store));
        common.enumerate().skip(depth).any(|(level, outer)| {
            let mut pair = self.meeting(store, load, level);
            if let Some(counter) = self.tree.counted(*outer).map(|counted| Affine::from(counted.counter)) {
                pair.order(&counter, Direction::Earlier, &counter);
            }
            pair.is_possible()
        })
    }
}
