//! Forms of a nest that load or compute less: rows that share loads, buffers that become private,
//! and products that are worked out once for all lanes.

use std::slice;

use alluvion_ir::analysis::{Context, defined_values};
use alluvion_ir::{Affine, Block, Kind, Operation, Substitution, Value, walk, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::SHAPED;
use super::band::Band;
use super::lanes::varying_values;
use super::legality::Turns;
use super::prepare::{remove_unused, sink_buffers, write_out_subscripts};
use super::study::{Optimizer, element_of, has_loops, loop_mut, loop_of, size_of, written_in};
use crate::safety::is_overwritten;

/// The most operations in a body of several rows.
const MAX_ROWS_SIZE: usize = 100;
/// The least share of a row's accesses that the row before it must have made already.
const MIN_SAVED: f64 = 0.3;
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// A table must save this many operations for each of its elements.
const MIN_TABLE_REUSE: f64 = 3.0;

fn are_distinct(left: &[Affine], right: &[Affine]) -> bool {
    left.iter()
        .zip(right)
        .any(|(left, right)| left.terms() == right.terms() && left.constant != right.constant)
}

/// Drops the loads of straight-line code whose value is at hand, and the stores that no load sees.
/// Gives the share of the accesses that went.
pub(super) fn forward_elements(block: &mut Block) -> f64 {
    // Each known element, its value, and the position of its store while nothing may have read that.
    let mut known = Vec::<(Value, Vec<Affine>, Value, Option<usize>)>::new();
    let (mut renamed, mut dropped) = (Substitution::default(), FxHashSet::default());
    for (position, operation) in block.iter_mut().enumerate() {
        walk_mut(slice::from_mut(operation), &mut |inner| inner.substitute(&renamed));
        let Some((array, indices)) = element_of(operation) else {
            if operation.blocks().next().is_some() {
                known.clear();
            }
            continue;
        };
        let same = known.iter().find(|other| (other.0, &other.1) == (array, indices));
        if let Kind::Store { value, .. } = operation.kind {
            dropped.extend(same.and_then(|other| other.3));
            known.retain(|other| other.0 != array || are_distinct(&other.1, indices));
            known.push((array, indices.clone(), value, Some(position)));
        } else if let Some(other) = same {
            renamed.insert(operation.result(), other.2);
            dropped.insert(position);
        } else {
            let seen = known.iter_mut().filter(|other| other.0 == array && !are_distinct(&other.1, indices));
            seen.for_each(|other| other.3 = None);
            known.push((array, indices.clone(), operation.result(), None));
        }
    }
    let (accesses, mut positions) = (block.iter().filter_map(element_of).count(), 0..);
    block.retain(|_| positions.next().is_some_and(|position| !dropped.contains(&position)));
    dropped.len() as f64 / accesses.max(1) as f64
}

impl Optimizer<'_> {
    /// Sweeps several rows of a grid at once, if they have elements in common. Gives how many.
    pub fn jam_rows(&mut self, band: &Band, context: &Context) -> Option<(Block, usize)> {
        let [rows, _] = &band.loops[..] else { return None };
        // Too many streams from beyond the cache defeat the prefetcher.
        let cached = written_in(&band.body)
            .iter()
            .all(|array| self.footprint(*array) <= self.machine.second_cache_bytes);
        let copies = (MAX_ROWS_SIZE / size_of(&band.body).max(1))
            .min(if cached { 4 } else { 2 })
            .min(self.trips(rows.counter) as usize / 2);
        if copies < 2 || has_loops(&band.body) || !band.is_rectangular() {
            return None;
        }
        let nest = self.realize(band.clone(), context);
        if self.lockstep_obstacle(loop_of(&nest), context, Turns::Bodies, None).is_some() {
            return None;
        }
        let mut jammed = self.unroll_and_jam(nest, copies as i64);
        write_out_subscripts(&mut jammed, &self.builder.values);
        let mut shares = false;
        walk_mut(&mut jammed, &mut |operation| {
            if operation.attributes.remove(SHAPED).is_some() {
                let saved = forward_elements(&mut loop_mut(operation).body);
                shares |= saved >= MIN_SAVED * (1.0 - 1.0 / copies as f64)
                    || saved > 0.0 && self.machine.stress.is_some();
            }
        });
        remove_unused(&mut jammed);
        self.learn(&jammed);
        shares.then_some((jammed, copies))
    }

    /// Where every iteration fills an outer array afresh, gives each but the last an array of its own.
    pub fn with_private_buffer(&mut self, operation: &Operation) -> Option<(Block, Value)> {
        let counted = loop_of(operation);
        let [end] = &counted.upper[..] else { return None };
        let inner = defined_values(&counted.body);
        let buffers = written_in(&counted.body).into_iter().filter(|array| {
            let array_type = self.values().array(*array);
            !inner.contains(array)
                && !array_type.shape.is_empty()
                && !array_type.is_dynamic()
                && array_type.bytes() <= MAX_BUFFER_BYTES
                && is_overwritten(&counted.body, *array, &array_type.shape)
        });
        let mut buffers: Vec<_> = buffers.collect();
        buffers.sort_unstable();
        let named = *buffers.first()?;
        let (mut most, mut last) = (self.copy(operation), self.copy(operation));
        loop_mut(&mut most).upper = vec![end.clone() - 1];
        loop_mut(&mut last).lower.push(end.clone() - 1);
        let body = &mut loop_mut(&mut most).body;
        for buffer in buffers {
            let private = self.builder.values.add_like(self.builder.values[buffer].clone());
            let renamed = Substitution::from_iter([(buffer, private)]);
            walk_mut(body, &mut |inner| inner.substitute(&renamed));
            body.insert(0, Operation::new(Kind::Allocate { zeroed: false }, &[private], &operation.span));
        }
        sink_buffers(body, self.values());
        let parts = vec![most, last];
        self.learn(&parts);
        Some((parts, named))
    }

    /// Finds what each vector of a lockstep nest would compute anew from one element and one
    /// constant, such as `alpha * A[i, k]`, and has it load that from a table. Gives the code that
    /// fills the tables.
    pub fn tabulate(&mut self, nest: &mut Operation, context: &Context) -> Block {
        let chunks = loop_of(nest);
        let (inner, written) = (defined_values(slice::from_ref(nest)), written_in(&chunks.body));
        let varying = varying_values(loop_of(&chunks.body[0]));
        let mut elements = FxHashMap::default();
        for access in
            self.accesses(slice::from_ref(nest), context).into_iter().filter(|access| !access.writes)
        {
            let array = self.values().array(access.array);
            let counters =
                access.context.loops[context.loops.len()..].iter().flat_map(|around| around.counter);
            let runs: f64 = counters.filter(|at| !varying.contains(at)).map(|at| self.trips(at)).product();
            let worth =
                self.chance().map_or(runs >= MIN_TABLE_REUSE * array.count() as f64, |draw| draw < 0.5);
            if worth
                && !array.is_dynamic()
                && array.bytes() <= self.machine.second_cache_bytes * 16
                && !written.contains(&access.array)
            {
                elements.extend(
                    access.value.filter(|value| !varying.contains(value)).map(|value| (value, access)),
                );
            }
        }
        let mut uses = FxHashMap::<Value, usize>::default();
        walk(&chunks.body, &mut |operation| {
            operation.operands().into_iter().for_each(|used| *uses.entry(used).or_default() += 1)
        });

        let (mut tables, mut fills) = (FxHashMap::default(), Vec::new());
        walk_mut(slice::from_mut(nest), &mut |operation| {
            let Kind::Binary(operator, left, right) = operation.kind else { return };
            let (element, constant) = if inner.contains(&left) { (left, right) } else { (right, left) };
            let Some(access) =
                elements.get(&element).filter(|_| !inner.contains(&constant) && uses[&element] == 1)
            else {
                return;
            };
            // A table also takes in elements that the nest never reads, and those must not fault.
            if operator.divides() && !self.builder.scalar(element).is_float() {
                return;
            }
            let key = (access.array, operator, constant, element == left);
            let array = *tables.entry(key).or_insert_with(|| {
                self.builder.span = operation.span.clone();
                let array = self.builder.values.array(access.array).clone();
                let table = self.builder.values.add(array.clone());
                fills.push(Operation::new(Kind::Allocate { zeroed: false }, &[table], &operation.span));
                fills.extend(self.builder.nested(|builder| {
                    builder.for_each_position(&array.shape, |builder, position| {
                        let loaded = builder.load(access.array, position.clone());
                        let [left, right] =
                            [left, right].map(|operand| if operand == element { loaded } else { operand });
                        let computed = builder.binary(operator, left, right);
                        builder.store(computed, table, position);
                    })
                }));
                table
            });
            operation.kind =
                Kind::Load { array, indices: access.indices.clone().expect("a load has subscripts") };
        });
        if !fills.is_empty() {
            remove_unused(&mut loop_mut(nest).body);
            self.learn(&fills);
        }
        fills
    }
}
