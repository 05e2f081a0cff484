//! Skews in-place sweeps and dynamic programs, in which each element needs its neighbours.
//!
//! ```text
//! for i, j in grid(M, N):                     for top in range(0, M, 12):
//!     A[i, j] = A[i - 1, j] + A[i, j - 1] ->      for time in range(N + 11):
//!                                                     for i in range(top, top + 12):
//!                                                         j = time - (i - top), if in range: ...
//! ```

use std::slice;

use alluvion_ir::analysis::{Context, Direction};
use alluvion_ir::{Affine, Loop, Operation, substitute_counter};
use alluvion_transform::loops::{conflicts, has_loops, loop_mut, loop_of, operation_of, strip_mine};

use super::SHAPED;
use super::band::Band;
use super::optimizer::Optimizer;
use super::threads::INDEPENDENT;

/// Enough rows in flight to hide the latency of a division.
const WAVEFRONT_ROWS: i64 = 12;
/// The most columns that a row may run behind the one above.
const MAX_LAG: i64 = 4;
/// The most fronts in a tile, one below the other.
const MAX_TILE_FRONTS: i64 = 8;

impl Optimizer<'_> {
    /// Runs several rows of an in-place sweep at once, each a few columns behind the one above, so
    /// that their chains of dependent operations overlap. Also gives how many columns that is.
    pub fn wavefront(&mut self, band: &Band, context: &Context) -> Option<(Operation, i64)> {
        let [rows, columns] = &band.loops[..] else { return None };
        let ([first], [end]) = (&columns.lower[..], &columns.upper[..]) else { return None };
        if has_loops(&band.body) || !band.is_rectangular() {
            return None;
        }
        let accesses = self.band_accesses(band, context);
        let crossings = conflicts(&accesses, &accesses)
            .filter_map(|conflict| self.solver().carried(conflict, context.loops.len()));
        let mut lag = 1;
        for pair in crossings {
            lag = (lag..=MAX_LAG).find(|lag| {
                let time = Affine::from(rows.counter) * *lag + columns.counter;
                let mut not_later = pair.clone();
                not_later.order(&(time.clone() + 1), Direction::Later, &time);
                !self.solver().is_possible(not_later)
            })?;
        }
        let (mut rows, mut body) = (rows.clone(), band.body.clone());
        let mut chunks = strip_mine(&mut rows, WAVEFRONT_ROWS, &mut self.builder.values);
        let (time, top) = (self.counter_like(columns.counter), Affine::from(chunks.counter));
        let column = Affine::from(time) - (Affine::from(rows.counter) - top.clone()) * lag;
        substitute_counter(&mut body, &mut self.builder.values, columns.counter, &column);
        rows.lower.push((Affine::from(time) - end.clone() + 1).ceiling_divide(lag) + top.clone());
        rows.upper.push((Affine::from(time) - first.clone()).floor_divide(lag) + top + 1);
        rows.body = body;
        let mut front = operation_of(rows, &band.span);
        front.attributes.set(SHAPED, ());
        let upper = vec![end.clone() + lag * (WAVEFRONT_ROWS - 1)];
        let times = Loop { counter: time, lower: vec![first.clone()], upper, step: 1, body: vec![front] };
        chunks.body = vec![operation_of(times, &band.span)];
        let nest = self.analysed_copy(&operation_of(chunks, &band.span));
        Some((nest, lag))
    }

    /// Cuts a wavefront into tiles that lean as it does. Those on one diagonal are independent.
    pub fn wavefront_tiles(&mut self, wavefront: &Operation, lag: i64) -> Option<Operation> {
        let mut nest = self.copy(wavefront);
        let (fronts, times) = (loop_of(wavefront), loop_of(&loop_of(wavefront).body[0]));
        let ((top, bottom), (first, end)) = fronts.constant_bounds().zip(times.constant_bounds())?;
        // A diagonal has a tile for each `reach` of the columns.
        let reach = (end - first) / (2 * self.machine.threads.min(8) as i64);
        let (rows, columns) = match self.tuned_count("wavefront_tile_columns", 1..=1 << 20) {
            Some(columns) => (WAVEFRONT_ROWS, columns as i64),
            None => {
                let rows = WAVEFRONT_ROWS * (reach / (2 * lag * WAVEFRONT_ROWS)).min(MAX_TILE_FRONTS);
                (rows, reach - lag * rows)
            }
        };
        if rows <= 0 || self.machine.threads == 1 {
            return None;
        }
        let [diagonal, tile] = ["diagonal", "tile"].map(|name| self.named_counter(name));
        let fronts = loop_mut(&mut nest);
        fronts.lower = vec![Affine::from(tile) * rows + top];
        fronts.upper.push(Affine::from(tile) * rows + top + rows);
        let start =
            (Affine::from(diagonal) - tile) * columns + first - (Affine::from(fronts.counter) - top) * lag;
        let times = loop_mut(&mut fronts.body[0]);
        times.lower.push(start.clone());
        times.upper.push(start + columns);

        let (count, passed) =
            (Affine::from(bottom - top).ceiling_divide(rows), Affine::from(diagonal) * columns);
        let lower = vec![0.into(), (passed.clone() - (end - first)).floor_divide(columns + lag * rows)];
        let upper = vec![count.clone(), (passed + columns).ceiling_divide(columns + lag * rows)];
        let mut tiles =
            operation_of(Loop { counter: tile, lower, upper, step: 1, body: vec![nest] }, &wavefront.span);
        tiles.attributes.set(INDEPENDENT, ());
        let upper = vec![count + Affine::from(end - first + lag * (bottom - top)).ceiling_divide(columns)];
        let diagonals = Loop { counter: diagonal, lower: vec![0.into()], upper, step: 1, body: vec![tiles] };
        let nest = operation_of(diagonals, &wavefront.span);
        self.learn(slice::from_ref(&nest));
        Some(nest)
    }
}
