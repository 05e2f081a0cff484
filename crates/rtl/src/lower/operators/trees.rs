//! A chain of AND, OR or XOR becomes a tree. The terms that come first are combined first, and those that lie on
//! a recurrence last.
//!
//! ```text
//! state ^ a ^ b ^ c ^ d     ->     state ^ ((a ^ b) ^ (c ^ d))
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use alluvion_ir::Binary;
use cranelift_entity::{EntitySet, SecondaryMap};

use super::flow::{self, Position};
use crate::circuit::{Graph, NodeId, Operator, StepLogic};
use crate::lower::Library;

/// Fewer fit one lookup table, in whatever order.
const MIN_TERMS: usize = 5;
/// What a value that comes round a recurrence is later by. It is more than any path has gates.
const FED_BACK: u64 = 1 << 40;

/// About how many gates deep a value comes, and its node.
pub type Timed = (u64, NodeId);

/// How many gates deep a node is, for comparing paths.
pub fn gate_depth(graph: &Graph, id: NodeId) -> u64 {
    use Operator::*;
    let node = &graph[id];
    match node.operator {
        Constant | Read(_) | Wrap | ShiftUp(_) | ShiftDown(_) | Join(_) | Append(_) => 0,
        And | Or | Xor => u64::from(node.operands.iter().all(|operand| graph.known(*operand).is_none())),
        Select | Equal | Lookup => 2,
        Add | Subtract | Less | ShiftLeft | ShiftRight => 5,
        _ => 20,
    }
}

/// When each value comes. A recurrence is late only to the nodes that lie on it.
pub struct Arrivals {
    pub positions: SecondaryMap<NodeId, Position>,
    depths: SecondaryMap<NodeId, u64>,
}

impl Arrivals {
    pub fn new(step: &StepLogic) -> Self {
        let mut arrivals = Self { positions: flow::positions(step), depths: SecondaryMap::new() };
        for (id, node) in step.graph.built() {
            let recurrence = arrivals.positions[id].recurrence;
            let start = if recurrence.is_some() { FED_BACK } else { 0 };
            let latest = node.operands.iter().map(|operand| arrivals.seen_from(recurrence, *operand));
            arrivals.depths[id] = latest.fold(start, u64::max) + gate_depth(&step.graph, id);
        }
        arrivals
    }

    pub fn seen_from(&self, recurrence: Option<usize>, node: NodeId) -> u64 {
        let is_fed_back = self.positions[node].recurrence == recurrence;
        if is_fed_back { self.depths[node] } else { self.depths[node] % FED_BACK }
    }
}

/// Combines the two earliest terms until one is left. There is at least one.
fn combine_earliest<Term: Ord>(
    terms: impl IntoIterator<Item = (u64, Term)>,
    mut combine: impl FnMut(Term, Term) -> Term,
) -> (u64, Term) {
    let mut waiting: BinaryHeap<_> = terms.into_iter().map(Reverse).collect();
    loop {
        let Reverse(first) = waiting.pop().expect("there is a term");
        let Some(Reverse(second)) = waiting.pop() else { return first };
        waiting.push(Reverse((second.0 + 1, combine(first.1, second.1))));
    }
}

/// The tree whose result comes soonest.
pub fn tree(graph: &mut Graph, binary: Binary, terms: impl IntoIterator<Item = Timed>) -> Timed {
    combine_earliest(terms, |left, right| graph.bitwise(binary, left, right))
}

struct Chain {
    root: NodeId,
    binary: Binary,
    terms: Vec<NodeId>,
}

/// Those whose inner results nothing else uses.
fn find_chains(StepLogic { graph, choice, .. }: &StepLogic) -> Vec<Chain> {
    let users = flow::count_users(graph);
    // Speculation parts a loop's choice again into its counters' test and its exit.
    let counted_choice = choice
        .map(|choice| graph[choice].operands[0])
        .filter(|again| graph[*again].operands.first().is_some_and(|first| graph[*first].is_counter_logic));
    let (mut chains, mut absorbed) = (Vec::new(), EntitySet::new());
    for (root, node) in graph.nodes.iter().rev() {
        let binary = match node.operator {
            _ if !node.is_built() || node.is_counter_logic || absorbed.contains(root) => continue,
            _ if Some(root) == counted_choice => continue,
            Operator::And => Binary::And,
            Operator::Or => Binary::Or,
            Operator::Xor => Binary::Xor,
            _ => continue,
        };
        let (mut terms, mut open) = (Vec::new(), node.operands.clone());
        while let Some(term) = open.pop() {
            let part = &graph[term];
            // Such a wrap changes no bit that the chain keeps.
            let is_link = part.operator == node.operator
                || part.operator == Operator::Wrap && part.scalar().width() >= node.width;
            if is_link && users[term] == 1 && !part.is_counter_logic {
                absorbed.insert(term);
                open.extend(&part.operands);
            } else {
                terms.push(term);
            }
        }
        if terms.iter().filter(|term| graph.known(**term).is_none()).count() >= MIN_TERMS {
            chains.push(Chain { root, binary, terms });
        }
    }
    chains
}

pub fn balance_gates(step: &mut StepLogic, _: &mut Library) -> bool {
    let chains = find_chains(step);
    if chains.is_empty() {
        return false;
    }
    let (arrivals, graph, mut has_changed) = (Arrivals::new(step), &mut step.graph, false);
    for Chain { root, binary, terms } in chains {
        let recurrence = arrivals.positions[root].recurrence;
        let (constants, others): (Vec<_>, Vec<_>) =
            terms.iter().partition(|term| graph.known(**term).is_some());
        let timed: Vec<_> =
            others.into_iter().map(|term| (arrivals.seen_from(recurrence, term), term)).collect();
        let (soonest, ()) = combine_earliest(timed.iter().map(|(arrival, _)| (*arrival, ())), |(), ()| ());
        if soonest < arrivals.seen_from(recurrence, root) {
            graph.span = graph[root].span.clone();
            let (_, all) = tree(graph, binary, timed);
            let all = constants.into_iter().fold(all, |all, constant| graph.bitwise(binary, all, constant));
            graph.replace(root, all);
            has_changed = true;
        }
    }
    has_changed
}
