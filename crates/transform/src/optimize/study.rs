//! The optimiser's state, and the small tools that its parts share.

use std::cell::Cell;
use std::slice;

use alluvion_ir::analysis::{Access, Context, Effects, Guards, Ranges, accesses};
use alluvion_ir::{
    Affine, Block, Builder, DYNAMIC, Kind, Loop, Operation, Scalar, Span, Substitution, Value, Values,
    clone_block, walk,
};
use num_traits::ToPrimitive;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Machine;

/// What a size that only the run decides is taken to be.
const TYPICAL_SIZE: i64 = 500;

pub(super) struct Optimizer<'module> {
    pub builder: Builder,
    pub effects: &'module Effects,
    pub machine: &'module Machine,
    pub ranges: Ranges,
    pub guards: Guards,
    /// The mean of each counter, and its loop's mean number of iterations.
    typical: FxHashMap<Value, (i64, f64)>,
    /// What the lockstep loop being built defines. Each lane has its own copy of such an array.
    pub in_each_lane: FxHashSet<Value>,
    /// Whether what is being planned is a tile that was built to be independent. It stays in the
    /// second-level cache, and must not write back an element that it did not change, which may be
    /// another thread's.
    pub in_tile: bool,
    /// How much more work the search may do, counted in dependence tests. Past that, everything depends.
    pub fuel: Cell<usize>,
    random: Cell<u64>,
}

impl<'module> Optimizer<'module> {
    pub fn new(values: Values, effects: &'module Effects, machine: &'module Machine) -> Self {
        Self {
            fuel: Cell::new(20_000 + 100 * values.count().min(20_000)),
            builder: Builder::new(values),
            effects,
            machine,
            ranges: Ranges::default(),
            guards: Guards::default(),
            typical: FxHashMap::default(),
            in_each_lane: FxHashSet::default(),
            in_tile: false,
            random: Cell::new(machine.stress.unwrap_or(0)),
        }
    }

    pub fn values(&self) -> &Values {
        &self.builder.values
    }

    /// How a note refers to a counter or an array.
    pub fn name(&self, value: Value) -> String {
        match self.values().name(value) {
            "" if self.values().is_array(value) => "an array".to_owned(),
            "" => "a loop".to_owned(),
            name => format!("`{name}`"),
        }
    }

    /// Under stress, the next of a seeded series in `0..1`.
    pub fn chance(&self) -> Option<f64> {
        self.machine.stress?;
        self.random.set(self.random.get().wrapping_add(0x9E37_79B9_7F4A_7C15));
        let mixed = (self.random.get() ^ (self.random.get() >> 31)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        Some(((mixed ^ (mixed >> 29)) >> 40) as f64 / f64::from(1 << 24))
    }

    /// Brings the analyses up to date with a new or changed block.
    pub fn learn(&mut self, block: &[Operation]) {
        walk(block, &mut |operation| {
            let values = &self.builder.values;
            if operation.results.first().is_some_and(|result| values.scalar(*result).is_float()) {
                return;
            }
            self.ranges.record(operation, values);
            self.guards.record(operation, values);
            if let Kind::For(counted) = &operation.kind {
                let lower = counted.lower.iter().map(|bound| self.typical(bound)).max().unwrap_or(0);
                let upper = counted.upper.iter().map(|bound| self.typical(bound)).min().unwrap_or(0);
                let mut trips =
                    (upper.saturating_sub(lower).max(0) as u64).div_ceil(counted.step as u64) as f64;
                if trips == 0.0 && counted.trip_count().is_none() {
                    trips = if self.has_unknown_bounds(counted) { 16.0 } else { 0.5 };
                }
                let mean = lower.saturating_add(((trips - 1.0).max(0.0) * counted.step as f64 / 2.0) as i64);
                self.typical.insert(counted.counter, (mean, trips));
            }
        });
    }

    fn has_unknown_bounds(&self, counted: &Loop) -> bool {
        bounds(counted).any(|bound| uses_any(bound, |value| !self.typical.contains_key(&value)))
    }

    pub fn typical(&self, expression: &Affine) -> i64 {
        expression.evaluate(&mut |value| match self.typical.get(&value) {
            Some((mean, _)) => *mean,
            None => {
                let range = self.ranges.of_index(&value.into());
                TYPICAL_SIZE.min(range.high.to_i64().unwrap_or(i64::MAX)).max(range.low.to_i64().unwrap_or(0))
            }
        })
    }

    /// The mean number of iterations of the loop with this counter.
    pub fn trips(&self, counter: Value) -> f64 {
        self.typical.get(&counter).map_or(1.0, |(_, trips)| *trips)
    }

    /// How much of an array has to stay in a cache for a walk over it to find it there.
    pub fn footprint(&self, array: Value) -> usize {
        let bytes = self.values().array(array).bytes();
        if self.in_tile { bytes.min(self.machine.second_cache_bytes) } else { bytes }
    }

    /// How often a place is reached in one run of its function.
    pub fn repeats(&self, context: &Context) -> f64 {
        context.loops.iter().map(|outer| outer.counter.map_or(100.0, |at| self.trips(at))).product()
    }

    pub fn accesses(&self, block: &[Operation], context: &Context) -> Vec<Access> {
        accesses(block, context, self.values(), self.effects, &self.guards)
    }

    pub fn inside(&self, counted: &Loop, context: &Context) -> Context {
        let mut inner = context.clone();
        inner.enter_loop(counted, &self.guards);
        inner
    }

    /// Calls `visit` on each block of an operation, with the context moved inside it.
    pub fn descend(
        &mut self,
        operation: &mut Operation,
        context: &mut Context,
        mut visit: impl FnMut(&mut Self, &mut Block, &mut Context),
    ) {
        for position in 0..operation.blocks().count() {
            let mark = context.enter(operation, position, &self.guards);
            visit(self, operation.blocks_mut().nth(position).expect("counted above"), context);
            context.leave(mark);
        }
    }

    /// A copy with values of its own. The analyses have yet to learn it.
    pub fn copy_block(&mut self, block: &[Operation]) -> Block {
        self.fuel.set(self.fuel.get().saturating_sub(size_of(block) / 4));
        clone_block(block, None, &mut self.builder.values, &mut Substitution::default())
    }

    pub fn copy(&mut self, operation: &Operation) -> Operation {
        self.copy_block(slice::from_ref(operation)).remove(0)
    }

    /// A new counter with the name of an old one.
    pub fn counter_like(&mut self, counter: Value) -> Value {
        self.builder.values.add_like(self.builder.values[counter].clone())
    }

    pub fn new_counter(&mut self) -> Value {
        self.builder.values.add(Scalar::Index)
    }

    /// A new counter that notes can refer to.
    pub fn named_counter(&mut self, name: &str) -> Value {
        let counter = self.new_counter();
        self.builder.values[counter].name = Some(name.to_owned());
        counter
    }

    /// Whether a subscript is in range whenever `context` is reached.
    pub fn is_in_range(&self, array: Value, axis: usize, index: &Affine, context: &Context) -> bool {
        let extent = self.values().array(array).shape[axis];
        extent != DYNAMIC
            && context.proves_non_negative(index, &self.ranges)
            && context.proves_non_negative(&(-index.clone() + (extent as i64 - 1)), &self.ranges)
    }

    /// Drops the bounds of a loop that its others imply.
    pub fn prune_bounds(&self, counted: &mut Loop, context: &Context) {
        for (bounds, sign) in [(&mut counted.lower, 1), (&mut counted.upper, -1)] {
            bounds.sort_by_key(|bound| bound.terms().len());
            for position in (0..bounds.len()).rev() {
                let implies = |other: &Affine| {
                    let margin = (other.clone() - bounds[position].clone()) * sign;
                    match margin.as_constant() {
                        Some(margin) => margin >= 0,
                        None => context.proves_non_negative(&margin, &self.ranges),
                    }
                };
                if bounds.iter().enumerate().any(|(other, bound)| other != position && implies(bound)) {
                    bounds.remove(position);
                }
            }
        }
    }

    /// Makes a loop run over one chunk of `size` iterations, and gives the empty loop over the chunks.
    pub fn strip_mine(&mut self, counted: &mut Loop, size: i64) -> Loop {
        let counter = self.counter_like(counted.counter);
        let chunks = Loop {
            counter,
            lower: counted.lower.clone(),
            upper: counted.upper.clone(),
            step: size,
            body: vec![],
        };
        if counted.trip_count().is_some_and(|count| count.is_multiple_of(size as u64)) {
            counted.upper.clear();
        }
        counted.lower = vec![counter.into()];
        counted.upper.insert(0, Affine::from(counter) + size);
        chunks
    }
}

pub(super) fn loop_of(operation: &Operation) -> &Loop {
    operation.as_loop().expect("the operation is a loop")
}

pub(super) fn loop_mut(operation: &mut Operation) -> &mut Loop {
    operation.as_loop_mut().expect("the operation is a loop")
}

pub(super) fn operation_of(counted: Loop, span: &Span) -> Operation {
    Operation::new(Kind::For(counted), &[], span)
}

pub(super) fn bounds(counted: &Loop) -> impl Iterator<Item = &Affine> {
    counted.lower.iter().chain(&counted.upper)
}

pub(super) fn uses_any(expression: &Affine, test: impl Fn(Value) -> bool) -> bool {
    let mut found = false;
    expression.for_each_value(&mut |value| found |= test(value));
    found
}

pub(super) fn has_loops(block: &[Operation]) -> bool {
    block
        .iter()
        .any(|operation| operation.as_loop().is_some() || operation.blocks().any(|inner| has_loops(inner)))
}

pub(super) fn size_of(block: &[Operation]) -> usize {
    let mut size = 0;
    walk(block, &mut |operation| size += usize::from(!matches!(operation.kind, Kind::Constant(_))));
    size
}

/// The arrays that a block of plain operations stores to.
pub(super) fn written_in(block: &[Operation]) -> FxHashSet<Value> {
    let mut written = FxHashSet::default();
    walk(block, &mut |operation| {
        if let Kind::Store { array, .. } = operation.kind {
            written.insert(array);
        }
    });
    written
}

/// The array and the subscripts of a load or a store.
pub(super) fn element_of(operation: &Operation) -> Option<(Value, &Vec<Affine>)> {
    match &operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. } => Some((*array, indices)),
        _ => None,
    }
}

pub(super) fn element_mut(operation: &mut Operation) -> Option<(&mut Value, &mut Vec<Affine>)> {
    match &mut operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. } => Some((array, indices)),
        _ => None,
    }
}
