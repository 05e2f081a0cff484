//! At a longer interval, the products of sums take turns on multipliers, and each multiplier has one adder
//! that accumulates them. So the adders are shared too, and nothing has to choose among their operands.
//!
//! ```text
//! a*p + b*q + c*r + d*s, at interval 4    ->    one multiplier and one adder, for four cycles
//! ```
//!
//! A *lane* is one multiplier, its adder, and the products that they take in one interval.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Binary, Scalar};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Class, Classes};
use super::flow::{self, Position};
use super::sums::{Sum, find_sums, rebuild};
use super::{MULTIPLY, Product, at_most, factors_of, wanted_interval};
use crate::circuit::{Cause, Dependence, Graph, NodeId, Operator, StepLogic, UnitOperation};
use crate::lower::Library;
use crate::lower::arithmetic::{Addend, Arithmetic, ProductForm};

const ADD: UnitOperation = UnitOperation::Binary(Binary::Add);
/// A shorter run of terms is no smaller with an accumulator than with plain adders.
const MIN_ACCUMULATED: usize = 3;

/// A term of a sum that is a product, without its `dropped` low bits.
#[derive(Clone, Copy)]
struct Member {
    /// The number of its sum, and its own among that sum's terms.
    sum: usize,
    term: usize,
    /// The members of a lane have one [level](Position::level), so that they never wait for each other.
    level: usize,
    product: Product,
    dropped: u32,
    place: u32,
    is_subtracted: bool,
}

impl Member {
    /// Whether one accumulator can take both.
    fn adds_to(&self, other: &Self) -> bool {
        (self.sum, self.place, self.is_subtracted) == (other.sum, other.place, other.is_subtracted)
    }
}

pub fn form_lanes(step: &mut StepLogic, library: &mut Library) -> bool {
    let Some(interval) = wanted_interval(step).filter(|interval| *interval > 1) else { return false };
    let (sums, positions) = (find_sums(&step.graph), flow::positions(step));
    let mut builder = LaneBuilder {
        arithmetic: Arithmetic::in_step(&mut step.graph, library),
        dependences: &mut step.dependences,
        sums: &sums,
        terms: sums.iter().map(|sum| sum.terms.iter().map(|(term, _)| Some(*term)).collect()).collect(),
        held: FxHashMap::default(),
        lanes: 0,
    };
    let members = find_members(&mut builder.arithmetic, &sums, &positions);
    let products: Vec<_> = members.iter().map(|member| member.product).collect();
    let classes = Classes::of(&builder.arithmetic, &products);
    let mut by_class = vec![Vec::new(); classes.classes.len()];
    for (member, class) in members.into_iter().zip(classes.members) {
        by_class[class].push(member);
    }
    for (class, members) in classes.classes.iter().zip(by_class) {
        builder.add_lanes(class, members, interval);
    }
    for (sum, terms) in sums.iter().zip(builder.terms) {
        if terms.iter().any(Option::is_none) {
            rebuild(&mut builder.arithmetic, sum.root, terms.into_iter().flatten().collect(), &positions);
        }
    }
    builder.lanes > 0
}

fn find_members(
    arithmetic: &mut Arithmetic,
    sums: &[Sum],
    positions: &SecondaryMap<NodeId, Position>,
) -> Vec<Member> {
    let mut weighted = FxHashSet::default();
    for (id, node) in arithmetic.graph.built().filter(|(_, node)| node.operator == Operator::Multiply) {
        if node.operands.iter().any(|factor| arithmetic.graph.known(*factor).is_some()) {
            weighted.extend(node.operands.iter().map(|factor| (positions[id].level, *factor)));
        }
    }
    let mut members = Vec::new();
    for (number, sum) in sums.iter().enumerate() {
        let width = arithmetic.graph[sum.root].width;
        let products: Vec<_> =
            sum.terms.iter().map(|(term, _)| product_under(arithmetic.graph, term.node, width)).collect();
        let Some(&(first, _)) = products.iter().flatten().next() else { continue };
        for (position, ((term, _), product)) in sum.terms.iter().zip(products).enumerate() {
            let (node, dropped) = product.unwrap_or((first, 0));
            if positions[term.node].recurrence.is_some() || positions[node].recurrence.is_some() {
                continue;
            }
            let (mut place, mut is_subtracted) = (term.place, term.is_subtracted);
            let mut factors = factors_of(arithmetic.graph, node);
            if product.is_none() {
                // A weight that is a power of two left no product, but it still takes its turn.
                let is_weighted = weighted.contains(&(positions[node].level, term.node));
                if !is_weighted || arithmetic.graph.known(term.node).is_some() {
                    continue;
                }
                factors = [arithmetic.graph.constant(1), term.node];
            }
            let lacks_bits = |factor: &NodeId| {
                let factor = &arithmetic.graph[*factor];
                factor.operator != Operator::Constant
                    && factor.width < factor.scalar().width().min(width + dropped)
            };
            if factors.iter().any(lacks_bits) {
                continue;
            }
            let constant = factors.iter().position(|factor| arithmetic.graph.known(*factor).is_some());
            if let Some(side) = constant.filter(|_| dropped == 0) {
                let scale = BigInt::from(if is_subtracted { -1 } else { 1 }) << place;
                let weight = &arithmetic.graph[factors[side]].range.low * scale;
                (factors[side], place, is_subtracted) = (arithmetic.graph.constant(weight), 0, false);
            }
            let product = Product::new(arithmetic, node, factors, width + dropped);
            let level = positions[node].level;
            members.push(Member {
                sum: number,
                term: position,
                level,
                product,
                dropped,
                place,
                is_subtracted,
            });
        }
    }
    members
}

/// The product that has the low `width` bits of a term, and how many of its own low bits the term drops.
fn product_under(graph: &Graph, mut node: NodeId, width: u32) -> Option<(NodeId, u32)> {
    let mut dropped = 0;
    loop {
        match graph[node].operator {
            Operator::Multiply => return Some((node, dropped)),
            Operator::ShiftDown(count) => dropped += count,
            Operator::Wrap if graph[node].scalar().width() >= width + dropped => {}
            _ => return None,
        }
        node = graph[node].operands[0];
    }
}

struct LaneBuilder<'step> {
    arithmetic: Arithmetic<'step>,
    dependences: &'step mut Vec<Dependence>,
    sums: &'step [Sum],
    /// For each sum: its terms, without those that lanes have taken, and then what the lanes give.
    terms: Vec<Vec<Option<Addend>>>,
    /// For each factor, a node of the same value that stands in the stage in which it arrives.
    held: FxHashMap<NodeId, NodeId>,
    lanes: usize,
}

impl LaneBuilder<'_> {
    fn add_lanes(&mut self, class: &Class, mut members: Vec<Member>, interval: usize) {
        let Some(multiply) = self.choose_multiplier(class, &members, interval) else { return };
        members.sort_by_key(|member| (member.level, member.sum, member.place, member.is_subtracted));
        let mut lanes = Vec::<Vec<Member>>::new();
        for &member in &members {
            // Lanes that begin with their sums mostly take the same factors in turn, and so share a multiplexer.
            let takes_it = |lane: &&mut Vec<Member>| {
                let (last, room) = (lane[lane.len() - 1], interval - lane.len());
                last.level == member.level && room > if last.sum == member.sum { 0 } else { interval / 8 }
            };
            match lanes.last_mut().filter(takes_it) {
                Some(lane) => lane.push(member),
                None => lanes.push(vec![member]),
            }
        }
        let mut total = Interval::point(0);
        for run in lanes.iter().flat_map(|lane| lane.chunk_by(Member::adds_to)) {
            total = total.union(&self.range_of(run));
        }
        let needed =
            members.iter().map(|member| self.arithmetic.graph[self.sums[member.sum].root].width).max();
        let accumulator = at_most(total.scalar(), needed.unwrap_or(1));
        for lane in lanes {
            self.add_lane(&lane, multiply, class, accumulator);
        }
    }

    /// A longer interval never takes more blocks than interval 1 would, and shares logic only if that saves some.
    fn choose_multiplier(&self, class: &Class, members: &[Member], interval: usize) -> Option<UnitOperation> {
        let (lanes, narrow) = (members.len().div_ceil(interval), class.types()[0].width() as usize);
        let (mut in_blocks, mut adders) = (0, 0);
        for member in members {
            match member.product.form {
                ProductForm::Blocks => in_blocks += 1,
                ProductForm::Logic { rows } => adders += rows,
            }
        }
        // In adders: the rows of a multiplier with their gates, the accumulator, and the multiplexer.
        let lane_in_logic = 2 * narrow + 2 + interval.min(members.len()) / 4;
        if in_blocks >= lanes {
            Some(MULTIPLY)
        } else {
            (lanes * lane_in_logic < adders).then_some(UnitOperation::MultiplyInLogic)
        }
    }

    fn range_of(&self, run: &[Member]) -> Interval {
        let mut total = Interval::point(0);
        for member in run {
            let Interval { low, high } = self.arithmetic.product_range(member.product.factors);
            total =
                total.combine(Binary::Add, &Interval::new(low >> member.dropped, high >> member.dropped), 0);
        }
        total
    }

    fn add_lane(&mut self, lane: &[Member], multiply: UnitOperation, class: &Class, accumulator: Scalar) {
        let (mut products, mut addends) = (Vec::new(), Vec::new());
        for member in lane {
            self.arithmetic.graph.span = self.arithmetic.graph[member.product.node].span.clone();
            let factors = member.product.factors.map(|factor| self.held(factor));
            let product = self.in_lane(multiply, class.types(), class.result(), factors, &mut products);
            // The lane starts when all its factors are in registers, and then takes a product in every cycle.
            for factor in factors {
                if self.arithmetic.graph.known(factor).is_none() {
                    self.order(factor, products[0]);
                }
            }
            addends.push(self.arithmetic.graph.shift_down(product, member.dropped));
            self.terms[member.sum][member.term] = None;
        }
        let accumulates = lane.chunk_by(Member::adds_to).any(|run| run.len() >= MIN_ACCUMULATED);
        let (mut addends, mut totals) = (addends.into_iter(), Vec::new());
        for run in lane.chunk_by(|first, second| accumulates && first.adds_to(second)) {
            let mut total = self.arithmetic.graph.constant(0);
            for addend in addends.by_ref().take(run.len()) {
                total = if accumulates {
                    self.in_lane(ADD, [accumulator; 2], accumulator, [total, addend], &mut totals)
                } else {
                    addend
                };
            }
            let range = self.range_of(run);
            if range.scalar().width() <= accumulator.width() {
                total = self.arithmetic.graph.pure(Operator::Wrap, &[total], range);
            }
            let Member { sum, place, is_subtracted, .. } = run[0];
            self.terms[sum].push(Some(Addend { node: total, place, is_subtracted }));
        }
        self.lanes += 1;
    }

    fn held(&mut self, factor: NodeId) -> NodeId {
        let graph = &mut *self.arithmetic.graph;
        if graph.known(factor).is_some() {
            return factor;
        }
        let range = graph[factor].range.clone();
        *self.held.entry(factor).or_insert_with(|| graph.push(Operator::Wrap, vec![factor], range))
    }

    fn order(&mut self, from: NodeId, to: NodeId) {
        self.dependences.push(Dependence { from, to, latency: 1, distance: 0, cause: Cause::Lane });
    }

    /// A use of a unit, which comes after the lane's `earlier` ones and joins them.
    fn in_lane(
        &mut self,
        operation: UnitOperation,
        types: [Scalar; 2],
        result: Scalar,
        operands: [NodeId; 2],
        earlier: &mut Vec<NodeId>,
    ) -> NodeId {
        let unit = self.arithmetic.unit_for(operation, types.to_vec(), result);
        let node = self.arithmetic.graph.push(Operator::Unit(unit), operands.to_vec(), Interval::of(result));
        self.arithmetic.graph.nodes[node].lane = Some(self.lanes);
        if let Some(&previous) = earlier.last() {
            self.order(previous, node);
        }
        earlier.push(node);
        node
    }
}
