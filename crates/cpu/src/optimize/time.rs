//! Time tiling: a part of a grid goes through several steps of a stencil while it is in the cache.
//!
//! The rows are cut into blocks. Each sweep stays further from the cuts than the sweeps that it
//! depends on, so the blocks are independent. A second phase fills in the wedges that this leaves,
//! and those are independent too:
//!
//! ```text
//! step 2   2 2 1 1 2 2 2 2 1 1 2 2
//! step 1   2 1 1 1 1 2 2 1 1 1 1 2
//! step 0   1 1 1 1 1 1 1 1 1 1 1 1
//! ```
//!
//! Where even a few rows overflow the cache, the next axis is cut as well. Those pieces run one
//! after another, so their cuts only have to lean backwards.

use std::{mem, slice};

use alluvion_ir::analysis::{Access, Context, Direction, defined_values};
use alluvion_ir::{Affine, Block, Kind, Loop, Operation, Value, walk};
use alluvion_transform::loops::{
    conflicts, counting, element_of, loop_mut, loop_of, operation_of, strip_mine, written_in,
};
use rustc_hash::FxHashSet;

use super::band::Band;
use super::optimizer::Optimizer;
use super::threads::{INDEPENDENT, LEAST_LANE_GAIN};

/// How many rows away a sweep may read or write another's elements.
const MAX_DISTANCE: i64 = 4;
const MAX_SWEEPS: usize = 12;
const MAX_STEPS: i64 = 16;
/// With fewer steps in a tile, its two phases save nothing.
const MIN_STEPS: i64 = 3;
/// The steps in a tile whose second axis is cut too, and the least size along that axis.
const LEANING_STEPS: i64 = 8;
const MIN_COLUMNS: i64 = 8;

/// One statement of a step: a nest over the grid, or over a part of its border.
struct Sweep {
    band: Band,
    /// For each axis of the grid, the subscript of what the sweep stores.
    position: Vec<Affine>,
}

/// How far one side of a cut has moved: `slope` for each step, and each sweep's own offset.
struct Drift {
    offsets: Vec<i64>,
    slope: i64,
}

impl Drift {
    fn at(&self, step: &Affine, sweep: usize) -> Affine {
        step.clone() * self.slope + self.offsets[sweep]
    }

    /// The furthest that it moves in some steps.
    fn after(&self, steps: i64) -> i64 {
        self.slope * (steps - 1) + self.offsets.iter().max().expect("a step has a sweep")
    }
}

struct Tile {
    steps: i64,
    rows: i64,
    /// The size along the second axis, if that is cut.
    columns: Option<i64>,
}

impl Sweep {
    /// Keeps the position along an axis between bounds. If it never moves, a loop over `spare` tests them.
    fn limit(&mut self, axis: usize, lower: Vec<Affine>, upper: Vec<Affine>, spare: Value) {
        let position = &self.position[axis];
        if position.as_constant().is_some() {
            let (lower, upper) = (vec![0.into()], vec![1.into()]);
            self.band.loops.insert(0, Loop { counter: spare, lower, upper, step: 1, body: Vec::new() });
        }
        let moving = self.band.loops.iter().position(|counted| position.uses(counted.counter));
        let counted = &mut self.band.loops[moving.unwrap_or(0)];
        counted.lower.extend(lower.into_iter().map(|bound| bound - position.constant));
        counted.upper.extend(upper.into_iter().map(|bound| bound - position.constant));
    }
}

impl Optimizer<'_> {
    /// The tiled nest, how many loops stand around its sweeps, and the steps in a tile.
    pub fn tile_time(&mut self, operation: &Operation, context: &Context) -> Option<(Operation, usize, i64)> {
        let original = loop_of(operation);
        let (shape, bytes) = self.grid(original)?;
        let step_cycles = self.cycles(&original.body);
        let cached = bytes <= self.machine.second_cache_bytes;

        let for_threads = self.is_worth_sharing(step_cycles / LEAST_LANE_GAIN, context);
        if !self.decide("tile_time", !cached || for_threads) {
            return None;
        }
        let mut time = self.analysed_copy(operation);
        let inside = self.inside(loop_of(&time), context);
        let (shared, mut sweeps) = self.sweeps(mem::take(&mut loop_mut(&mut time).body), &shape, &inside)?;
        let mut around = inside.clone();
        for operation in &shared {
            around.define(operation, self.values());
        }
        let mut accesses = Vec::new();
        for (statement, sweep) in sweeps.iter().enumerate() {
            let own = self.band_accesses(&sweep.band, &around).into_iter();
            let outer = own.filter(|access| access.private_depth <= context.loops.len());
            accesses.extend(outer.map(|access| Access { statement, ..access }));
        }
        let drift = |axis, direction| self.drift(&sweeps, &accesses, axis, direction, context.loops.len());
        let (left, right) = (drift(0, Direction::Earlier)?, drift(0, Direction::Later)?);
        // Without a drift the rows are independent, and reordering does better.
        if left.slope + right.slope == 0 {
            return None;
        }
        let lean = (shape.len() > 1).then(|| drift(1, Direction::Later)).flatten();
        let steps = self.trips(original.counter) as i64;
        let tile = self.tile(&shape, bytes, steps, [&left, &right], lean.is_some())?;

        let mut steps = loop_of(&time).clone();
        let chunks = strip_mine(&mut steps, tile.steps, &mut self.builder.values);
        let step = Affine::from(steps.counter) - chunks.counter;
        let [phase, block, piece] = ["phase", "tile", "piece"].map(|name| self.named_counter(name));
        let (cut, count) = (Affine::from(block) * tile.rows, shape[0].div_ceil(tile.rows as usize) as i64);
        // Both phases share one copy of the code: each puts the other's bounds out of the way.
        let away = 2 * tile.rows + 2 * (left.after(tile.steps) + right.after(tile.steps));
        let unless = [Affine::from(phase) * away, (-Affine::from(phase) + 1) * away];
        for (number, sweep) in sweeps.iter_mut().enumerate() {
            let (ahead, behind) = (left.at(&step, number), right.at(&step, number));
            let lower = [cut.clone() + ahead.clone(), cut.clone() - behind.clone()];
            let upper = [cut.clone() + tile.rows - behind, cut.clone() + ahead];
            let lower = lower.into_iter().zip(&unless).map(|(bound, away)| bound - away.clone());
            let upper = upper.into_iter().zip(&unless).map(|(bound, away)| bound + away.clone());
            sweep.limit(0, lower.collect(), upper.collect(), self.new_counter());
            if let (Some(columns), Some(lean)) = (tile.columns, &lean) {
                let start = Affine::from(piece) * columns - lean.at(&step, number);
                sweep.limit(1, vec![start.clone()], vec![start + columns], self.new_counter());
            }
        }
        steps.body =
            shared.into_iter().chain(sweeps.into_iter().map(|sweep| sweep.band.into_operation())).collect();

        let span = &operation.span;
        let repeat = |counter, end: Affine, inner| counting(counter, end, vec![inner], span);
        let mut nest = operation_of(steps, span);
        if let (Some(columns), Some(lean)) = (tile.columns, &lean) {
            let end = Affine::from(shape[1] as i64 + lean.after(tile.steps)).ceiling_divide(columns);
            nest = repeat(piece, end, nest);
        }
        nest = repeat(block, Affine::from(phase) + count, nest);
        nest.attributes.set(INDEPENDENT, ());
        nest = operation_of(Loop { body: vec![repeat(phase, 2.into(), nest)], ..chunks }, span);
        self.learn(slice::from_ref(&nest));
        Some((nest, 4 + usize::from(tile.columns.is_some()), tile.steps))
    }

    /// The shape that covers the arrays which every step writes again, and the bytes that a step touches.
    fn grid(&self, time: &Loop) -> Option<(Vec<usize>, usize)> {
        let (inner, mut arrays) = (defined_values(&time.body), FxHashSet::default());
        let (mut shape, mut repeats) = (Vec::new(), true);
        walk(&time.body, &mut |operation| {
            let Some((array, indices)) = element_of(operation).filter(|(array, _)| !inner.contains(array))
            else {
                return;
            };
            let array_type = self.values().array(array);
            arrays.insert(array);
            repeats &= !array_type.is_dynamic();
            if let Kind::Store { .. } = operation.kind {
                repeats &= !indices.iter().any(|index| index.uses(time.counter));
                repeats &= shape.is_empty() || shape.len() == indices.len();
                shape.resize(indices.len(), 0);
                for (most, extent) in shape.iter_mut().zip(&array_type.shape) {
                    *most = (*extent).max(*most);
                }
            }
        });
        let bytes =
            || arrays.iter().map(|array| self.values().array(*array).bytes()).fold(0, usize::saturating_add);
        (repeats && !shape.is_empty()).then(|| (shape, bytes()))
    }

    /// Divides a step into what each tile can work out again, and its sweeps.
    fn sweeps(&self, body: Block, shape: &[usize], inside: &Context) -> Option<(Block, Vec<Sweep>)> {
        let written = written_in(&body);
        let (mut shared, mut pending, mut sweeps) = (Vec::new(), Block::new(), Vec::new());
        let mut taken = FxHashSet::default();
        for operation in body {
            let (mut is_pending, mut is_taken) = (false, false);
            walk(slice::from_ref(&operation), &mut |inner| {
                for operand in inner.operands() {
                    is_taken |= taken.contains(&operand);
                    is_pending |= pending.iter().any(|earlier| earlier.results.contains(&operand));
                }
            });
            let span = operation.span.clone();
            let band = match operation.kind {
                _ if is_taken || sweeps.len() == MAX_SWEEPS => return None,
                Kind::For(counted) if pending.is_empty() && counted.step == 1 => Band::of(counted, &span),
                Kind::Store { .. } => {
                    taken.extend(defined_values(&pending));
                    pending.push(operation);
                    Band { loops: Vec::new(), body: mem::take(&mut pending), span }
                }
                Kind::Load { array, .. } if written.contains(&array) => {
                    pending.push(operation);
                    continue;
                }
                _ if operation.is_pure() || matches!(operation.kind, Kind::Load { .. }) => {
                    if is_pending {
                        pending.push(operation);
                    } else {
                        shared.push(operation);
                    }
                    continue;
                }
                _ => return None,
            };
            let position = self.position(&band, shape.len().min(2), inside)?;
            sweeps.push(Sweep { band, position });
        }
        Some((shared, sweeps))
    }

    /// The first subscripts of a sweep's store. Each is a constant, perhaps plus one of its counters.
    fn position(&self, band: &Band, axes: usize, inside: &Context) -> Option<Vec<Affine>> {
        let everywhere = self.inside_band(band, inside);
        let accesses = self.accesses(&band.body, &everywhere);
        let store = accesses.iter().find(|access| access.writes && access.private_depth == 0)?;

        let position = store.indices.as_ref()?.get(..axes)?;
        let is_plain = |(axis, index): (usize, &Affine)| {
            let counter = (index.clone() - index.constant).as_value();
            (index.as_constant().is_some()
                || counter.is_some_and(|counter| band.counters().contains(&counter)))
                && self.is_in_range(store.array, axis, index, &everywhere)
        };
        position.iter().enumerate().all(is_plain).then(|| position.to_vec())
    }

    /// The drift that keeps each iteration on one side of a cut with all that it depends on, where
    /// those may lie in `direction` from it. `level` is that of the loop over the steps.
    fn drift(
        &self,
        sweeps: &[Sweep],
        accesses: &[Access],
        axis: usize,
        direction: Direction,
        level: usize,
    ) -> Option<Drift> {
        let mut distances = vec![vec![None; sweeps.len()]; sweeps.len()];
        for both @ [source, sink] in conflicts(accesses, accesses) {
            let [from, to] = both.map(|access| &sweeps[access.statement].position[axis]);
            let exceeds = |distance: i64, depth: usize| {
                let mut pair = self.solver().meeting(both, depth);
                pair.order(
                    &(from.clone() + if direction == Direction::Earlier { distance } else { -distance }),
                    direction,
                    to,
                );
                self.solver().is_possible(pair)
            };
            if source.statement == sink.statement && exceeds(0, level + 1) {
                return None;
            }
            let known: &mut Option<i64> = &mut distances[source.statement][sink.statement];
            *known = Some((known.unwrap_or(0)..=MAX_DISTANCE).find(|distance| !exceeds(*distance, level))?);
        }
        let mut offsets: Vec<i64> = Vec::new();
        for sink in 0..sweeps.len() {
            let earlier = offsets
                .iter()
                .zip(&distances)
                .filter_map(|(offset, distances)| Some(offset + distances[sink]?));
            offsets.push(earlier.max().unwrap_or(0));
        }
        let lead = |(offset, distances): (&i64, &Vec<Option<i64>>)| {
            distances
                .iter()
                .zip(&offsets)
                .filter_map(|(distance, sink)| Some(offset + (*distance)? - sink))
                .max()
        };
        let slope = offsets.iter().zip(&distances).filter_map(lead).max().unwrap_or(0).max(0);
        Some(Drift { offsets, slope })
    }

    /// The tile with the most steps that stays in the cache, and leaves a block for each thread.
    fn tile(
        &self,
        shape: &[usize],
        bytes: usize,
        steps: i64,
        drifts: [&Drift; 2],
        may_lean: bool,
    ) -> Option<Tile> {
        let least_rows = |steps| drifts.iter().map(|drift| drift.after(steps)).sum::<i64>().max(1);
        if let Some(steps) = self.tuned_count("tile_steps", 1..=MAX_STEPS as usize) {
            let spare_rows = self.tuned_count("spare_tile_rows", 0..=1 << 20).unwrap_or(0);
            let columns =
                self.tuned_count("tile_columns", 0..=1 << 20).filter(|columns| may_lean && *columns > 0);
            let rows = least_rows(steps as i64) + spare_rows as i64;
            return Some(Tile { steps: steps as i64, rows, columns: columns.map(|columns| columns as i64) });
        }
        let (extent, threads) = (shape[0] as i64, self.machine.threads as i64);
        let room = self.machine.second_cache_bytes as i64 * 3 / 4;
        let row_bytes = (bytes / shape[0].max(1)).max(1) as i64;
        let whole_rows = |most: i64| {
            let blocks = (extent as u64).div_ceil(most.max(1) as u64).next_multiple_of(threads as u64);
            let rows = (extent as u64).div_ceil(blocks.max(1)) as i64;
            let steps = (MIN_STEPS..=steps.min(MAX_STEPS)).rev().find(|steps| least_rows(*steps) <= rows)?;
            Some(Tile { steps, rows, columns: None })
        };
        whole_rows(room / row_bytes).or_else(|| {
            let tile = whole_rows(least_rows(LEANING_STEPS).min(extent)).filter(|_| may_lean)?;
            let columns = shape[1] as i64 * room / row_bytes.saturating_mul(tile.rows);
            Some(Tile { columns: Some(columns.max(MIN_COLUMNS)), ..tile })
        })
    }
}
