//! Runs the iterations of a loop in lockstep, as the lanes of a vector (outer-loop vectorisation).
//!
//! ```text
//! for j in range(N):                for start in range(0, N, 8):
//!     for k in range(K):      ->        for j in range(start, start + 8):    # 8 lanes
//!         y[j] += A[k, j]                   for k in range(K): y[j] += A[k, j]
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Context, defined_values};
use alluvion_ir::{Affine, ArrayType, Block, Kind, Loop, Operation, Predicate, Value, walk, walk_blocks_mut};
use alluvion_transform::loops::{
    bounds, contains, element_of, has_loops, loop_mut, loop_of, operation_of, strip_mine, uses_any,
    written_in,
};
use rustc_hash::FxHashSet;

use super::optimizer::Optimizer;
use super::panels::Packing;
use super::report::Note;
use super::{LANES, PARTIAL_LANES, PREFETCH, SHAPED};

/// The most that the arrays declared inside a lockstep loop may take for one lane.
const MAX_PRIVATE_BYTES: usize = 16 << 10;
/// The deepest that conditions may nest in lanes. Every vector runs every arm of an `elif` chain, so a
/// longer chain is quicker with branches, and LLVM takes far longer over its chain of masks.
const MAX_NESTING: usize = 48;
/// A processor cannot look far enough ahead to overlap iterations that each wait this long, as those of a
/// math function do. Several registers to a value then give it independent work.
const LONG_CHAIN_CYCLES: f64 = 60.0;
/// A body that reads more elements than this, such as an unrolled window, is bound by its loads instead.
const MAX_CHAIN_INPUTS: usize = 4;

/// The values that may differ between a loop's iterations in lockstep, with the arrays that each has to itself.
pub fn varying_values(counted: &Loop) -> FxHashSet<Value> {
    let mut varying = FxHashSet::from_iter([counted.counter]);
    extend_varying(&mut varying, &counted.body);
    varying
}

/// Adds those that a block inside the loop defines.
pub(super) fn extend_varying(varying: &mut FxHashSet<Value>, block: &[Operation]) {
    walk(block, &mut |operation| {
        if matches!(operation.kind, Kind::Allocate { .. })
            || operation.operands().iter().any(|operand| varying.contains(operand))
        {
            varying.extend(&operation.results);
        }
    });
}

/// Whether a block both loads and stores elements of one array.
pub fn updates_in_place(block: &[Operation]) -> bool {
    let written = written_in(block);
    contains(block, |operation| {
        element_of(operation).is_some_and(|(array, indices)| {
            matches!(operation.kind, Kind::Load { .. }) && !indices.is_empty() && written.contains(&array)
        })
    })
}

/// How many elements apart an access is at neighbouring values of `counter`, unless that changes.
pub fn lane_stride(
    array: &ArrayType,
    indices: &[Affine],
    counter: Value,
    varying: &FxHashSet<Value>,
) -> Option<i64> {
    indices.iter().zip(array.strides()).try_fold(0i64, |sum, (index, stride)| {
        let regular = !uses_any(index, |value| value != counter && varying.contains(&value));
        sum.checked_add(index.coefficient(counter).filter(|_| regular)?.checked_mul(stride as i64)?)
    })
}

/// How many blocks deep the operations of a block go.
fn nesting(block: &[Operation]) -> usize {
    block.iter().flat_map(Operation::blocks).map(|inner| 1 + nesting(inner)).max().unwrap_or(0)
}

impl Optimizer<'_> {
    /// Why a loop's body has no vector form, whatever its dependences.
    pub fn shape_obstacle(&self, counted: &Loop) -> Option<&'static str> {
        if nesting(&counted.body) > MAX_NESTING {
            return Some("it holds a long chain of conditions");
        }
        let varying = varying_values(counted);
        let mut reason = None;
        walk(&counted.body, &mut |operation| match &operation.kind {
            Kind::For(inner) => {
                let regular = |bound: &Affine| {
                    !uses_any(bound, |value| value != counted.counter && varying.contains(&value))
                        && bound.coefficient(counted.counter).is_some_and(|factor| {
                            factor == 0 || inner.step == 1 && factor.unsigned_abs() < 1 << 16
                        })
                };
                if !bounds(inner).all(regular) {
                    reason = Some("an inner loop's bounds differ irregularly between its iterations");
                }
            }
            _ => {
                let touched = || operation.results.iter().copied().chain(operation.operands());
                let stores = matches!(operation.kind, Kind::Store { .. });
                if (stores || touched().any(|value| varying.contains(&value)))
                    && touched().any(|value| self.values().scalar(value).width() > 64)
                {
                    reason = Some("it computes with more than 64 bits");
                }
            }
        });
        reason
            .or((self.private_bytes(&counted.body) > MAX_PRIVATE_BYTES).then_some("it declares large arrays"))
    }

    /// The size of all the arrays that a block declares.
    pub fn private_bytes(&self, block: &[Operation]) -> usize {
        let mut bytes = 0usize;
        walk(block, &mut |operation| {
            if let Kind::Allocate { .. } = operation.kind {
                bytes = bytes.saturating_add(self.values().array(operation.result()).bytes());
            }
        });
        bytes
    }

    fn is_long_chain(&self, body: &[Operation]) -> bool {
        let (computed, mut inputs) = (defined_values(body), 0);
        walk(body, &mut |operation| {
            // A load whose subscript was computed here looks up a table.
            if let Kind::Load { indices, .. } = &operation.kind {
                let mut is_lookup = false;
                for index in indices {
                    index.for_each_value(&mut |value| is_lookup |= computed.contains(&value));
                }
                inputs +=
                    usize::from(!is_lookup && indices.iter().any(|index| index.as_constant().is_none()));
            }
        });
        !has_loops(body) && inputs <= MAX_CHAIN_INPUTS && self.longest_chain(body) > LONG_CHAIN_CYCLES
    }

    /// The registers to a value of a long chain.
    fn chain_registers(&self) -> usize {
        self.machine.vector_registers / 8
    }

    /// The numbers of lanes that are worth an estimate.
    pub fn widths(&self, counted: &Loop) -> Vec<usize> {
        let varying = varying_values(counted);
        let scalars = varying.iter().map(|value| self.values().scalar(*value));
        let data = scalars.filter(|scalar| *scalar != alluvion_ir::Scalar::Index && scalar.width() > 1);
        let sizes: Vec<_> = data.map(|scalar| scalar.storage_bytes()).collect();
        let lanes = |bytes: Option<&usize>| self.machine.vector_bytes / bytes.copied().unwrap_or(4);
        let (fewest, mut most) = (lanes(sizes.iter().max()), lanes(sizes.iter().min()));
        if has_loops(&counted.body) {
            // More than one register to a value gives the inner loops independent chains.
            most = 4 * fewest;
        }
        let enough = (self.trips(counted.counter).ceil().min(64.0) as usize).next_power_of_two();
        let enough = if counted.trip_count().is_some() { enough } else { enough.max(fewest) };
        if self.is_long_chain(&counted.body) {
            let one_register = most.min(self.machine.vector_bytes / 4);
            return vec![(self.chain_registers() * one_register).min(enough).max(2)];
        }
        let widths = [2, 4, 8, 16, 32, 64].into_iter();
        widths
            .filter(|width| (fewest.min(enough)..=most.min(4 * fewest).min(enough)).contains(width))
            .collect()
    }

    /// A loop over vectors of `width` iterations. Lockstep must be legal.
    pub fn in_lanes(
        &mut self,
        operation: &Operation,
        width: usize,
        context: &Context,
    ) -> (Operation, Vec<Note>) {
        let mut lanes = self.copy(operation);
        lanes.attributes.set(LANES, width as i64);
        let words = self.machine.vector_bytes / 4;
        if width > words && self.is_long_chain(&loop_of(&lanes).body) {
            lanes.attributes.set(PARTIAL_LANES, words as i64);
        }
        let counted = loop_mut(&mut lanes);
        let counter = counted.counter;
        let mut notes = vec![Note::Done(format!("{} runs in {width} vector lanes", self.name(counter)))];
        let mut chunks = strip_mine(counted, width as i64, &mut self.builder.values);
        let ends = [Affine::from(chunks.counter), Affine::from(chunks.counter) + (width as i64 - 1)];
        walk_blocks_mut(&mut counted.body, &mut |block| {
            *block =
                block.drain(..).flat_map(|inner| self.with_uniform_bounds(inner, counter, &ends)).collect();
        });
        let nested = has_loops(&counted.body);
        if !nested && !self.in_tile {
            lanes.attributes.set(PREFETCH, self.distant_bytes() as i64);
        }
        chunks.body = vec![lanes];
        let mut nest = operation_of(chunks, &operation.span);
        nest.attributes.set(SHAPED, ());
        self.learn(slice::from_ref(&nest));
        if nested {
            let around = self.inside(loop_of(&nest), context);
            let counted = loop_mut(&mut loop_mut(&mut nest).body[0]);
            let (mut inside, level) = (self.inside(counted, &around), around.loops.len());
            self.in_each_lane = defined_values(&counted.body);
            self.promote(&mut counted.body, &mut inside, Some(level));
            self.learn(&counted.body);
            let varying = varying_values(counted);
            let packing = Packing { lane: counter, width, level, varying: &varying, inside: &inside };
            self.pack_panels(&mut counted.body, &packing, &mut notes);
            self.learn(&counted.body);
            self.in_each_lane = defined_values(&counted.body);
            let varying = varying_values(counted);
            let packing = Packing { lane: counter, width, level, varying: &varying, inside: &inside };
            self.pack_parts(&mut counted.body, &packing, &mut notes);
            self.learn(&counted.body);
            self.in_each_lane = defined_values(&counted.body);
            self.choose_jams(&mut counted.body, &mut inside, level, width, &mut notes);
        }
        (nest, notes)
    }

    /// Makes an inner loop's bounds the same in every lane. Iterations that only some lanes make
    /// get a condition. `ends` are the first lane's counter and the last's.
    fn with_uniform_bounds(&mut self, mut operation: Operation, lane: Value, ends: &[Affine; 2]) -> Block {
        let Some(counted) = operation.as_loop().filter(|inner| bounds(inner).any(|bound| bound.uses(lane)))
        else {
            return vec![operation];
        };
        let extreme = |bound: &Affine, greatest: bool| {
            bound.substitute(lane, &ends[usize::from((bound.coefficient(lane) > Some(0)) == greatest)])
        };
        let varies =
            |bounds: &[Affine]| bounds.iter().filter(|bound| bound.uses(lane)).cloned().collect::<Vec<_>>();
        let (starts, stops) = (varies(&counted.lower), varies(&counted.upper));
        let widen = |counted: &mut Loop, to_any_lane: bool| {
            counted.lower = counted.lower.iter().map(|bound| extreme(bound, !to_any_lane)).collect();
            counted.upper = counted.upper.iter().map(|bound| extreme(bound, to_any_lane)).collect();
        };
        // The iterations that every lane makes need no condition.
        let full = (starts.len() + stops.len() == 1).then(|| {
            let mut full = self.copy(&operation);
            widen(loop_mut(&mut full), false);
            full
        });
        self.builder.span = operation.span.clone();
        let counted = loop_mut(&mut operation);
        widen(counted, true);
        if full.is_some() {
            counted.upper.extend(starts.iter().map(|start| extreme(start, true)));
            counted.lower.extend(stops.iter().map(|stop| extreme(stop, false)));
        }
        let tests = starts.iter().map(|start| (Predicate::GreaterEqual, start));
        for (predicate, bound) in tests.chain(stops.iter().map(|stop| (Predicate::Less, stop))) {
            let then = mem::take(&mut counted.body);
            counted.body = self.builder.nested(|builder| {
                let condition = builder.compare_affine(predicate, counted.counter.into(), bound.clone());
                builder.effect(Kind::If { condition, then, otherwise: Vec::new() });
            });
        }
        let mut parts: Block = full.into_iter().collect();
        parts.insert(if starts.is_empty() { parts.len() } else { 0 }, operation);
        parts
    }
}
