//! Makes a loop that ends on what it loads run in rounds of a known length, so that its loads can be fetched ahead.
//! What is left of the last round is read and dropped. Rounds double, so that is at most about as much as was used.
//!
//! ```text
//! while A[n] != 0:          while not is_over:
//!     n += 1          ->        for k in range(min(length, len(A) - (first := n))):
//!                                   early = A[first + k]
//!                                   if not is_over: is_over = early == 0
//!                                   if not is_over: n += 1
//!                               length = min(2 * length, 4096)
//! ```

use std::mem;

use alluvion_ir::{
    Affine, Binary, Block, Builder, Function, Key, Kind, Loop, Operation, Predicate, Scalar, Value, has_jump,
    walk_mut,
};
use indexmap::IndexMap;

use super::code::Code;
use super::plan::KernelPlan;
use super::speculate::load_if_inside;
use super::tree::Tree;
use super::worklists::{is_wide_counter, origin, source};
use crate::prepared::is_fence;

const SHORTEST_ROUND: i64 = 64;
const LONGEST_ROUND: u32 = 4096;

struct EarlyLoad {
    array: Value,
    indices: Vec<Affine>,
    /// Whether each trip that begins makes it.
    is_certain: bool,
}

#[derive(Default)]
pub struct Search {
    /// By the result.
    loads: IndexMap<Value, EarlyLoad>,
    /// For each value in their subscripts that comes from a variable: the variable, by how much it moves in a trip, and
    /// what is added to its contents at the trip's start.
    cursors: IndexMap<Value, (Value, i64, i64)>,
}

/// By the loop's counter or condition.
pub type Searches = IndexMap<Value, Search>;

fn key(operation: &Operation) -> Option<Value> {
    match &operation.kind {
        Kind::For(counted) => Some(counted.counter),
        Kind::While { condition, .. } => Some(*condition),
        _ => None,
    }
}

/// See [`Search::cursors`].
fn cursor(tree: &Tree, node: usize, value: Value) -> Option<(Value, i64, i64)> {
    let loaded = |value: Value| source(tree, value).filter(|load| tree.within(node).contains(load));
    let ((variable, offset), load) = origin(tree, value).zip(loaded(value))?;
    let stores =
        tree.stores.get(&variable).into_iter().flatten().filter(|store| tree.within(node).contains(store));
    let [&store] = Vec::from_iter(stores)[..] else { return None };
    let Kind::Store { value: stored, .. } = tree.operation(store).kind else { unreachable!("a store") };
    let (own, step) = origin(tree, stored).filter(|_| loaded(stored).is_some())?;
    let is_steady =
        own == variable && tree.parent(store) == Some(node) && !tree.is_defined_in(variable, node);
    (is_steady && is_wide_counter(tree.values.scalar(variable))).then_some((
        variable,
        step,
        if load > store { offset + step } else { offset },
    ))
}

fn recognise(plan: &KernelPlan, node: usize) -> Option<Search> {
    let (tree, mut search) = (plan.tree(), Search::default());
    let runs_once =
        |outer: &usize| tree.counted(*outer).is_some_and(|counted| counted.trip_count() == Some(1));
    let is_obstacle = |inner: usize| {
        let operation = tree.operation(inner);
        tree.is_loop(inner)
            || is_fence(operation)
            || matches!(operation.kind, Kind::Call { .. } | Kind::Continue)
    };
    let counter = tree.counted(node).map(|counted| counted.counter);
    // Each start costs memory's latency, so a search that is made many times does better with a cache.
    if !tree.loops_around(node).iter().all(runs_once)
        || tree.within(node).skip(1).any(is_obstacle)
        || tree.operation(node).attributes.has(Key::DATAFLOW)
        || counter.is_some() && !tree.jumps.contains_key(&node)
        // Another loop may have that condition, and so the same key.
        || counter.is_none() && !tree.is_defined_in(key(tree.operation(node))?, node)
    {
        return None;
    }
    let first_jump = tree.jumps.get(&node).map_or(usize::MAX, |jumps| jumps[0]);
    for load in tree.within(node).filter(|inner| plan.accesses.group_of.contains_key(inner)) {
        let Kind::Load { array, indices } = &tree.operation(load).kind else { continue };
        let (indices, mut cursors) =
            (Vec::from_iter(indices.iter().map(|index| tree.guards.expand(index))), Vec::new());
        for index in &indices {
            index.for_each_value(&mut |value| {
                if tree.is_defined_in(value, node) && Some(value) != counter {
                    cursors.push(cursor(tree, node, value).map(|cursor| (value, cursor)));
                }
            });
        }
        let is_stored =
            tree.stores.get(array).into_iter().flatten().any(|store| tree.within(node).contains(store));
        if let Some(cursors) = cursors.into_iter().collect::<Option<Vec<_>>>().filter(|_| !is_stored) {
            let is_certain = tree.nodes[load].place == Some((node, 0)) && load < first_jump;
            search.cursors.extend(cursors);
            search
                .loads
                .insert(tree.operation(load).result(), EarlyLoad { array: *array, indices, is_certain });
        }
    }
    let is_cached = |load: &EarlyLoad| plan.scopes.cached.contains(&(load.array, tree.statement(node)));
    search.loads.values().any(is_cached).then_some(search)
}

pub fn find_searches(plan: &KernelPlan) -> Option<Searches> {
    let nodes = plan.tree().nodes.iter().enumerate();
    let found = nodes.filter_map(|(number, node)| Some((key(node.operation)?, recognise(plan, number)?)));
    Some(found.collect::<Searches>()).filter(|searches| !searches.is_empty())
}

pub fn search_in_rounds(function: &mut Function, searches: &Searches) {
    function.rewrite(|builder, operation| match key(&operation).and_then(|key| searches.get(&key)) {
        Some(search) => search.push_rounds(builder, operation),
        None => builder.push(operation),
    });
}

fn unless(builder: &mut Builder, variable: Value, body: impl FnOnce(&mut Builder)) {
    let holds = builder.read(variable);
    let goes_on = builder.not(holds);
    builder.if_then(goes_on, body);
}

/// Appends a block in which a `break` sets a variable, and skips the rest.
fn push_without_breaks(builder: &mut Builder, block: Block, is_over: Value) {
    let mut operations = block.into_iter();
    while let Some(mut operation) = operations.next() {
        if matches!(operation.kind, Kind::Break) {
            return builder.set(is_over, 1);
        } else if !has_jump(std::slice::from_ref(&operation), Operation::is_jump) {
            builder.push(operation);
            continue;
        }
        for inner in operation.blocks_mut() {
            *inner = builder.nested(|builder| push_without_breaks(builder, mem::take(inner), is_over));
        }
        builder.push(operation);
        return unless(builder, is_over, |builder| {
            push_without_breaks(builder, operations.collect(), is_over)
        });
    }
}

/// What is left of a counted loop's header.
struct Count {
    counter: Value,
    step: i64,
    end: Affine,
    /// A variable: where the next round starts.
    next: Value,
}

/// For each value that moves: what it is in a round's first trip, and its step.
type Starts = IndexMap<Value, (Affine, i64)>;

/// One trip of a loop, with its test as a `break`.
fn take_apart(builder: &mut Builder, kind: Kind) -> (Block, Option<Count>) {
    match kind {
        Kind::While { test, condition, body } => {
            let exit = builder.nested(|builder| {
                let ends = builder.not(condition);
                builder.break_if(ends);
            });
            ([test, exit, body].concat(), None)
        }
        Kind::For(Loop { counter, lower, upper, step, body }) => {
            let (next, first) =
                (builder.variable(Scalar::Index, None), builder.extreme(Binary::Maximum, &lower));
            builder.write(next, first);
            (body, Some(Count { counter, step, end: builder.extreme(Binary::Minimum, &upper).into(), next }))
        }
        _ => unreachable!("a loop"),
    }
}

fn in_trip(index: &Affine, starts: &Starts, number: Value) -> Affine {
    index.map(&mut |value| match starts.get(&value) {
        Some((first, step)) => first.clone() + Affine::from(number) * *step,
        None => value.into(),
    })
}

impl Search {
    fn push_rounds(&self, builder: &mut Builder, operation: Operation) {
        builder.span = operation.span.clone();
        let is_over = builder.variable(Scalar::BOOL, Some("is_over"));
        let length = builder.variable(Scalar::unsigned(LONGEST_ROUND.ilog2() + 2), Some("round"));
        builder.set(length, SHORTEST_ROUND);
        let (mut trip, count) = take_apart(builder, operation.kind);
        let named =
            count.as_ref().map(|count| count.counter).or(self.cursors.values().next().map(|own| own.0));
        let name = named.map_or("trip", |value| builder.values.name(value)).to_owned();
        let number = builder.values.add_named(Scalar::Index, &name);
        builder.forever(|builder| {
            let wanted = builder.read(length);
            let (mut limits, mut starts) = (vec![builder.index(wanted)], Starts::new());
            if let Some(Count { counter, step, end, next }) = &count {
                let first = Affine::from(builder.read(*next));
                let ends = builder.compare_affine(Predicate::GreaterEqual, first.clone(), end.clone());
                builder.break_if(ends);
                limits.push((end.clone() - first.clone() - 1).floor_divide(*step) + 1);
                starts.insert(*counter, (first, *step));
            }
            for (value, &(variable, step, offset)) in &self.cursors {
                let first = builder.read(variable);
                starts.insert(*value, (builder.index(first) + offset, step));
            }
            let mut body = self.hoist_loads(builder, &mut trip, (&starts, number), &mut limits);
            body.extend(builder.nested(|builder| {
                if let Some(Count { counter, .. }) = count {
                    builder
                        .effect(Kind::Apply(in_trip(&counter.into(), &starts, number)))
                        .results
                        .push(counter);
                }
                unless(builder, is_over, |builder| push_without_breaks(builder, trip, is_over))
            }));
            // A trip whose load lies outside its array is still made, and ends the run.
            let trips = builder.extreme(Binary::Minimum, &limits);
            let trips = builder.extreme(Binary::Maximum, &[trips.into(), 1.into()]);
            let trips = builder.low_bits(trips.into(), LONGEST_ROUND.ilog2() + 1);
            let trips = builder.index(trips);
            let round =
                Loop { counter: number, lower: vec![0.into()], upper: vec![trips.clone()], step: 1, body };
            builder.effect(Kind::For(round)).attributes = operation.attributes;

            let ends = builder.read(is_over);
            builder.break_if(ends);
            if let Some(Count { counter, step, next, .. }) = &count {
                let first = builder.apply(starts[counter].0.clone() + trips * *step);
                builder.write(*next, first);
            }
            let doubled = builder.binary(Binary::Add, wanted, wanted);
            let doubled = builder.binary_with(Binary::Minimum, doubled, LONGEST_ROUND);
            builder.write(length, doubled);
        });
    }

    /// Gives the loads that are to come before the trip `number`, and has the trip read their variables. A load that is
    /// certain needs no condition, and so can be a burst. It adds to the `limits` on the round instead.
    fn hoist_loads(
        &self,
        builder: &mut Builder,
        trip: &mut Block,
        (starts, number): (&Starts, Value),
        limits: &mut Vec<Affine>,
    ) -> Block {
        let (mut block, mut holders) = (Block::new(), IndexMap::new());
        for (result, EarlyLoad { array, indices, is_certain }) in &self.loads {
            let indices = Vec::from_iter(indices.iter().map(|index| in_trip(index, starts, number)));
            let own_limits = is_certain.then(|| trips_inside(builder, *array, &indices, number)).flatten();
            block.extend(builder.nested(|builder| {
                let holder = builder.variable(builder.scalar(*array), None);
                if own_limits.is_some() {
                    let element = builder.load(*array, indices);
                    builder.store(element, holder, Vec::new());
                } else {
                    load_if_inside(builder, *array, &indices, holder);
                }
                holders.insert(*result, holder);
            }));
            limits.extend(own_limits.into_iter().flatten());
        }
        walk_mut(trip, &mut |operation| {
            if let Some(holder) = operation.results.first().and_then(|result| holders.get(result)) {
                operation.kind = Kind::Load { array: *holder, indices: Vec::new() };
            }
        });
        block
    }
}

/// Bounds on the trips for which subscripts that start inside an array stay there, if they move evenly.
fn trips_inside(
    builder: &mut Builder,
    array: Value,
    indices: &[Affine],
    number: Value,
) -> Option<Vec<Affine>> {
    let mut limits = Vec::new();
    for (axis, index) in indices.iter().enumerate() {
        let (step, first) = (index.coefficient(number)?, index.substitute(number, &0.into()));
        let room = if step > 0 { builder.extent(array, axis) - first - 1 } else { first };
        limits.extend((step != 0).then(|| room.floor_divide(step.saturating_abs()) + 1));
    }
    Some(limits)
}
