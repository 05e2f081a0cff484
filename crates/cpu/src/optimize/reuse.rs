//! Forms of a nest that load or compute less: rows that share loads, buffers that become private,
//! and products that are worked out once for all lanes.
//!
//! ```text
//! jam_rows              B[i, j] = A[i, j] + A[i + 1, j]     ->   rows i and i + 1 share A[i + 1, j]
//! with_private_buffer   for i: fill(row); use(row)          ->   each i but the last has its own row
//! tabulate              alpha * A[i, k], for every vector   ->   table[i, k], filled once
//! ```

use std::slice;

use alluvion_ir::analysis::{Context, defined_values};
use alluvion_ir::{Block, Kind, Operation, Substitution, Value, walk_mut};
use alluvion_transform::loops::{
    declaration, element_of, has_loops, loop_mut, loop_of, only_computes, substitute_all, use_counts,
    written_in,
};
use alluvion_transform::safety::is_overwritten;
use alluvion_transform::scalar::{Forwarding, forward_elements, remove_unused};
use rustc_hash::FxHashMap;

use super::SHAPED;
use super::band::Band;
use super::lanes::varying_values;
use super::legality::Interleaving;
use super::optimizer::{Optimizer, size_of};
use super::prepare::{sink_buffers, write_out_subscripts};

/// The most operations in a body of several rows.
const MAX_ROWS_SIZE: usize = 100;
/// The least share of a row's accesses that the row before it must have made already.
const MIN_SAVED: f64 = 0.3;
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// A table must save this many operations for each of its elements.
const MIN_TABLE_REUSE: f64 = 3.0;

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
        if self.lockstep_obstacle(loop_of(&nest), context, Interleaving::Bodies, None).is_some() {
            return None;
        }
        let mut jammed = self.unroll_and_jam(nest, copies as i64);
        write_out_subscripts(&mut jammed, &self.builder.values);
        let mut shares = false;
        walk_mut(&mut jammed, &mut |operation| {
            if operation.attributes.remove(SHAPED).is_some() {
                let body = &mut loop_mut(operation).body;
                let accesses = body.iter().filter_map(element_of).count().max(1);
                let saved = forward_elements(body, Forwarding::Full) as f64 / accesses as f64;
                shares |= saved
                    >= self.tuned("least_saved_share").unwrap_or(MIN_SAVED * (1.0 - 1.0 / copies as f64));
            }
        });
        remove_unused(&mut jammed, only_computes);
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
            substitute_all(body, &Substitution::from_iter([(buffer, private)]));
            body.insert(0, declaration(private, &operation.span));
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
            if self.decide("tabulate", runs >= MIN_TABLE_REUSE * array.count() as f64)
                && !array.is_dynamic()
                && array.bytes() <= self.machine.second_cache_bytes * 16
                && !written.contains(&access.array)
            {
                elements.extend(
                    access.value.filter(|value| !varying.contains(value)).map(|value| (value, access)),
                );
            }
        }
        let uses = use_counts(&chunks.body);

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
                fills.push(declaration(table, &operation.span));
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
            remove_unused(&mut loop_mut(nest).body, only_computes);
            self.learn(&fills);
        }
        fills
    }
}
