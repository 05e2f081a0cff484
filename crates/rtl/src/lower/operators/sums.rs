//! Finds each sum of several terms, and builds it anew where that is smaller or lets the loop start sooner:
//! single bits are counted, and an accumulator joins last.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::flow::{self, Position};
use crate::circuit::{Graph, NodeId, Operator, StepLogic};
use crate::lower::Library;
use crate::lower::arithmetic::{Addend, Arithmetic};

/// Fewer single bits than this gain nothing from a counter.
const MIN_COUNTED_BITS: usize = 3;

/// A tree of additions and subtractions whose inner results nothing else uses.
pub struct Sum {
    pub root: NodeId,
    /// Each with the number of adders between it and the root.
    pub terms: Vec<(Addend, u32)>,
}

/// Those of three terms or more.
pub fn find_sums(graph: &Graph) -> Vec<Sum> {
    let users = flow::count_users(graph);
    let (mut sums, mut absorbed) = (Vec::new(), EntitySet::new());
    for (root, node) in graph.nodes.iter().rev() {
        let adds = matches!(node.operator, Operator::Add | Operator::Subtract);
        if !adds || !node.is_built() || node.is_counter_logic || absorbed.contains(root) {
            continue;
        }
        let (mut terms, mut open) = (Vec::new(), vec![(Addend::plain(root), 0)]);
        while let Some((term, depth)) = open.pop() {
            let part = &graph[term.node];
            let is_inner =
                term.node == root || term.place == 0 && users[term.node] == 1 && !part.is_counter_logic;
            match (part.operator, &part.operands[..]) {
                (Operator::Add | Operator::Subtract, &[left, right]) if is_inner => {
                    absorbed.insert(term.node);
                    let is_subtracted = term.is_subtracted != (part.operator == Operator::Subtract);
                    open.push((Addend { node: right, is_subtracted, ..term }, depth + 1));
                    open.push((Addend { node: left, ..term }, depth + 1));
                }
                // It changes no bit that the sum keeps.
                (Operator::Wrap, &[inner]) if is_inner && part.scalar().width() >= node.width => {
                    open.push((Addend { node: inner, ..term }, depth))
                }
                (Operator::ShiftUp(count), &[inner]) => {
                    open.push((Addend { node: inner, place: term.place + count, ..term }, depth))
                }
                _ => terms.push((term, depth)),
            }
        }
        terms.retain(|(term, _)| term.place < node.width);
        if terms.len() >= 3 {
            sums.push(Sum { root, terms });
        }
    }
    sums.reverse();
    sums
}

pub fn rebuild_sums(step: &mut StepLogic, library: &mut Library) -> bool {
    let sums = find_sums(&step.graph);
    if sums.is_empty() {
        return false;
    }
    let positions = flow::positions(step);
    let mut arithmetic = Arithmetic::in_step(&mut step.graph, library);
    let mut has_changed = false;
    for sum in sums {
        let bits = sum.terms.iter().filter(|(term, _)| arithmetic.is_bit(term)).count();
        let counts_bits = bits >= MIN_COUNTED_BITS && arithmetic.part.sums.counter_inputs > 1;
        if counts_bits || has_early_accumulator(&sum, &positions) {
            let terms = sum.terms.iter().map(|(term, _)| *term).collect();
            rebuild(&mut arithmetic, sum.root, terms, &positions);
            has_changed = true;
        }
    }
    has_changed
}

/// Whether the term brings back what the sum gave in an earlier iteration.
fn is_accumulator(term: &Addend, root: NodeId, positions: &SecondaryMap<NodeId, Position>) -> bool {
    positions[root].recurrence.is_some() && positions[term.node].recurrence == positions[root].recurrence
}

/// Whether a recurrence passes through more adders than it has to.
fn has_early_accumulator(sum: &Sum, positions: &SecondaryMap<NodeId, Position>) -> bool {
    let accumulators = sum.terms.iter().filter(|(term, _)| is_accumulator(term, sum.root, positions));
    let depths: Vec<u32> = accumulators.map(|(_, depth)| *depth).collect();
    let needed = (depths.len() + 1).next_power_of_two().ilog2();
    depths.len() < sum.terms.len() && depths.iter().any(|depth| *depth > needed)
}

/// Replaces a sum with that of these terms.
pub fn rebuild(
    arithmetic: &mut Arithmetic,
    root: NodeId,
    terms: Vec<Addend>,
    positions: &SecondaryMap<NodeId, Position>,
) {
    let width = arithmetic.graph[root].width;
    arithmetic.graph.span = arithmetic.graph[root].span.clone();
    let (mut last, others): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|term| is_accumulator(term, root, positions));
    last.push(arithmetic.total(others, width));
    let sum = arithmetic.sum_of(last, width);
    arithmetic.graph.replace(root, sum);
}
