//! Cache tiling: cuts loops that are so long that a panel for all their iterations would not fit.
//!
//! ```text
//! for i, j, k in grid(M, N, K):           for start in range(0, K, 512):
//!     C[i, j] += A[i, k] * B[k, j]  ->        for i, j in grid(M, N):
//!                                                 for k in range(start, start + 512): ...
//! ```

use std::slice;

use alluvion_ir::analysis::Context;
use alluvion_ir::{Affine, Block, Kind, Loop, Operation, Value, walk};
use alluvion_transform::loops::{
    bounds, contains, element_of, has_loops, loop_mut, loop_of, operation_of, strip_mine, uses_any,
};

use super::TRANSPOSE;
use super::band::Band;
use super::lanes::{extend_varying, lane_stride};
use super::optimizer::Optimizer;
use super::panels::Packing;
use super::report::Note;

/// The most bytes in an array that stands for a variable.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// A tile's panel leaves most of the cache to the other operands.
const PANELS_IN_ROOM: f64 = 4.0;
/// Strips this short keep every row's stream from main memory going.
const DISTANT_STRIP_BYTES: usize = 256;

impl Optimizer<'_> {
    /// How often a block's innermost loop body runs.
    fn volume(&self, block: &[Operation]) -> f64 {
        let loops = block.iter().filter_map(Operation::as_loop);
        loops.map(|inner| self.trips(inner.counter) * self.volume(&inner.body)).fold(1.0, f64::max)
    }

    /// How many iterations of a sum have room in a panel that is two registers wide.
    fn longest_sum(&self) -> f64 {
        let fitting = || (self.panel_room() / (2 * self.machine.vector_bytes)) as f64;
        self.tuned("longest_sum").map_or_else(fitting, |length| length.max(1.0))
    }

    /// Makes a nest of long sums add one stretch of every sum at a time. Gives the loop over the
    /// stretches, whose step is their length.
    pub fn tile_sums(&mut self, band: &Band, context: &Context) -> Option<Operation> {
        let (counters, longest) = (band.counters(), self.longest_sum());
        let mut moved = Vec::new();
        walk(&band.body, &mut |operation| {
            if let Kind::Store { indices, .. } = &operation.kind {
                moved.extend(
                    counters.iter().filter(|counter| indices.iter().any(|index| index.uses(**counter))),
                );
            }
        });
        let summing: Vec<Value> =
            counters.iter().filter(|counter| !moved.contains(counter)).copied().collect();
        let (tiled, volume) = (*summing.first()?, summing.iter().map(|at| self.trips(*at)).product::<f64>());
        let position = counters.iter().position(|counter| *counter == tiled)?;
        if volume <= longest
            || counters.len() < summing.len() + 2
            || bounds(&band.loops[position]).any(|bound| uses_any(bound, |value| counters.contains(&value)))
        {
            return None;
        }
        let mut order = counters.clone();
        order[..=position].rotate_right(1);
        if !self.may_permute(&self.band_accesses(band, context), context.loops.len(), &counters, &order) {
            return None;
        }
        let stretches = (PANELS_IN_ROOM * volume / longest).ceil();
        let mut band = band.clone();
        let size = (self.trips(tiled) / stretches).ceil().max(1.0) as i64;
        let (mut chunks, span) =
            (strip_mine(&mut band.loops[position], size, &mut self.builder.values), band.span.clone());
        chunks.body = vec![band.into_operation()];
        Some(self.analysed_copy(&operation_of(chunks, &span)))
    }

    /// Where a band keeps long sums in variables, gives them arrays and their loops a nest of their own.
    pub fn expand_sums(&mut self, band: &Band, context: &mut Context) -> Option<Block> {
        if band.loops.len() < 2 || self.volume(&band.body) <= self.longest_sum() {
            return None;
        }
        let ends: Vec<_> = band.loops.iter().map(Loop::constant_bounds).collect::<Option<_>>()?;
        let shape: Vec<_> = ends.iter().map(|(first, end)| (end - first).max(1) as usize).collect();
        if shape.iter().fold(8, |bytes: usize, extent| bytes.saturating_mul(*extent)) > MAX_EXPANDED_BYTES {
            return None;
        }
        let copy = self.copy(&band.clone().into_operation());
        let mut band = Band::of(loop_of(&copy).clone(), &band.span);
        let element: Vec<_> = band
            .loops
            .iter()
            .zip(&ends)
            .map(|(counted, (first, _))| Affine::from(counted.counter) - *first)
            .collect();
        let before = band.body.iter().position(|operation| operation.as_loop().is_some())?;
        let mut block = self.expand_variables(&mut band.body, before, &element, &shape);
        if block.is_empty() {
            return None;
        }
        let nest = band.into_operation();
        self.learn(slice::from_ref(&nest));
        let parts = self.distribute(nest, context);
        (parts.len() > 1).then(|| {
            block.extend(parts);
            block
        })
    }

    /// Packs what had no panel for the whole of a lockstep loop's body a part at a time: a strip of
    /// an innermost loop, or one iteration of a deep nest.
    pub fn pack_parts(&mut self, block: &mut Block, packing: &Packing, notes: &mut Vec<Note>) {
        let mut inside = packing.inside.clone();
        for operation in block {
            inside.define(operation, self.values());
            let transposes = contains(slice::from_ref(operation), |inner| inner.attributes.has(TRANSPOSE));
            let Some(counted) = operation.as_loop().filter(|_| !transposes) else { continue };
            // A loop that may be jammed has no room for a panel.
            let is_deep =
                counted.body.iter().filter_map(Operation::as_loop).any(|inner| has_loops(&inner.body));
            let mut parts = match self.strip_size(counted, packing) {
                _ if is_deep => self.copy(operation),
                Some(size) => {
                    let mut strip = self.copy(operation);
                    let strips = strip_mine(loop_mut(&mut strip), size as i64, &mut self.builder.values);
                    operation_of(Loop { body: vec![strip], ..strips }, &operation.span)
                }
                None => continue,
            };
            self.learn(slice::from_ref(&parts));
            let within = self.inside(loop_of(&parts), &inside);
            let mut varying = packing.varying.clone();
            extend_varying(&mut varying, slice::from_ref(&parts));
            let packing = Packing { inside: &within, varying: &varying, ..*packing };
            if self.pack_panels(&mut loop_mut(&mut parts).body, &packing, notes) {
                *operation = parts;
            }
        }
    }

    /// How many iterations to take at a time of an innermost loop in which each lane walks along a row.
    fn strip_size(&self, counted: &Loop, packing: &Packing) -> Option<usize> {
        if counted.step != 1 || has_loops(&counted.body) {
            return None;
        }
        let (mut bytes, mut distant) = (0, false);
        walk(&counted.body, &mut |access| {
            let Some((array, indices)) = element_of(access) else { return };
            let array = self.values().array(array);
            let stride = lane_stride(array, indices, packing.lane, packing.varying);
            if stride.is_some_and(|stride| stride.unsigned_abs() > 1)
                && indices.last().is_some_and(|column| column.uses(counted.counter))
            {
                bytes = bytes.max(array.element.storage_bytes());
                distant |= array.bytes() >= self.distant_bytes();
            }
        });
        let strip_bytes = match self.tuned_count("strip_bytes", 16..=4096) {
            Some(bytes) => bytes.next_power_of_two(),
            None if distant => DISTANT_STRIP_BYTES,
            None => (self.machine.first_cache_bytes / 3 / packing.width).next_power_of_two(),
        };
        strip_bytes.checked_div(bytes).filter(|size| *size > 0 && self.trips(counted.counter) > *size as f64)
    }
}
