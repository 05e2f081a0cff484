//! Moves slots between row-major order and the order of a map's positions.

use std::array::from_fn;
use std::ops::Range;

use num_integer::Integer;

use super::LayoutMap;
use super::map::Axis;

/// Runs of a row whose offsets are worked out at a time.
const TABLE_RUNS: usize = 1 << 14;
/// The rows, and the runs of each, that move together. Both sides of a transposition then use up
/// a cache line while they have it.
const BLOCK_ROWS: usize = 32;
const BLOCK_RUNS: usize = 256;
/// How much of each row moves at a time where no transposition is needed.
const STRIP_BYTES: usize = 256;
/// The side of a square of elements that is transposed in registers.
const SIDE: usize = 8;

/// Both memories. A *slot* is an offset in the row-major one, and a *place* is one in the other.
struct Mover<'memory, const SCATTER: bool> {
    source: &'memory [u8],
    target: &'memory mut [u8],
}

impl<const SCATTER: bool> Mover<'_, SCATTER> {
    #[inline(always)]
    fn run(&mut self, slot: usize, place: usize, bytes: usize) {
        let (from, to) = if SCATTER { (slot, place) } else { (place, slot) };
        self.target[to..][..bytes].copy_from_slice(&self.source[from..][..bytes]);
    }

    /// Each slot starts a row of the square, and each place a column.
    #[inline(always)]
    fn square<const BYTES: usize>(&mut self, slots: [usize; SIDE], places: [usize; SIDE]) {
        let (from, to) = if SCATTER { (slots, places) } else { (places, slots) };
        let mut lines = [[[0; BYTES]; SIDE]; SIDE];
        for line in 0..SIDE {
            lines[line].as_flattened_mut().copy_from_slice(&self.source[from[line]..][..SIDE * BYTES]);
        }
        for line in 0..SIDE {
            let crossing: [_; SIDE] = from_fn(|other| lines[other][line]);
            self.target[to[line]..][..SIDE * BYTES].copy_from_slice(crossing.as_flattened());
        }
    }

    /// Some rows, `pitch` bytes apart, and the same runs of each. `KNOWN` is `bytes`, or zero.
    fn block<const KNOWN: usize>(
        &mut self,
        slot: usize,
        pitch: usize,
        rows: &[usize],
        runs: &[usize],
        bytes: usize,
    ) {
        let bytes = if KNOWN == 0 { bytes } else { KNOWN };
        for (group, rows) in rows.chunks(SIDE).enumerate() {
            let slot = slot + group * SIDE * pitch;
            let is_transposed =
                (1..=8).contains(&KNOWN) && *rows == from_fn::<_, SIDE, _>(|row| rows[0] + row * bytes);
            let squares = if is_transposed { runs.as_chunks::<SIDE>().0 } else { &[] };
            for (square, columns) in squares.iter().enumerate() {
                let slots = from_fn(|row| slot + row * pitch + square * SIDE * bytes);
                self.square::<KNOWN>(slots, from_fn(|column| rows[0] + columns[column]));
            }
            for (row, place) in rows.iter().enumerate() {
                for (number, column) in runs.iter().enumerate().skip(SIDE * squares.len()) {
                    self.run(slot + row * pitch + number * bytes, place + column, bytes);
                }
            }
        }
    }
}

impl LayoutMap {
    /// Positions in all the banks together.
    pub(super) fn positions(&self) -> usize {
        self.banks * self.depth * self.lanes
    }

    /// Whether each element's position is its place in row-major order.
    pub(super) fn is_in_order(&self) -> bool {
        let strides = self.axes.iter().rev().try_fold(1, |stride, axis| {
            (axis.banks == 1 && axis.tile == 1 && axis.outer_stride == stride).then_some(stride * axis.extent)
        });
        strides.is_some()
    }

    /// The bytes of one row's slots.
    pub(super) fn slot_pitch(&self) -> usize {
        self.axes.last().map_or(1, |last| last.extent) * self.element.storage_bytes()
    }

    /// Leaves the padding as it is.
    pub(super) fn scatter(&self, slots: &[u8], ordered: &mut [u8]) {
        self.walk(0..slots.len() / self.slot_pitch(), Mover::<true> { source: slots, target: ordered });
    }

    /// Fills as many rows as there are slots for.
    pub(super) fn gather(&self, ordered: &[u8], first_row: usize, slots: &mut [u8]) {
        let rows = first_row..first_row + slots.len() / self.slot_pitch();
        self.walk(rows, Mover::<false> { source: ordered, target: slots });
    }

    /// An axis's share of an element's offset in bytes.
    fn offset(&self, axis: &Axis, index: usize) -> usize {
        let (bank, position) = axis.shares(index as i64);
        (bank as usize * self.depth * self.lanes + position as usize) * self.element.storage_bytes()
    }

    /// Moves the rows in runs of slots that stay together.
    fn walk<const SCATTER: bool>(&self, rows: Range<usize>, mut mover: Mover<SCATTER>) {
        let (last, leading) = self.axes.split_last().expect("an array has an axis");
        let run = match *last {
            Axis { cyclic: true, .. } => 1,
            Axis { tile: 1, outer_stride: 1, local, .. } => local,
            Axis { inner_stride: 1, banks: 1, tile, .. } => tile,
            Axis { inner_stride: 1, tile, local, .. } => tile.gcd(&local),
            _ => 1,
        };
        let (runs, bytes, pitch) = (last.extent / run, run * self.element.storage_bytes(), self.slot_pitch());
        // A length that the compiler knows is one move instead of a call.
        let block = match bytes {
            1 => Mover::block::<1>,
            2 => Mover::block::<2>,
            4 => Mover::block::<4>,
            8 => Mover::block::<8>,
            16 => Mover::block::<16>,
            32 => Mover::block::<32>,
            64 => Mover::block::<64>,
            _ => Mover::block::<0>,
        };
        let row_offset = |row: usize| {
            let share = |(sum, rest): (usize, usize), axis: &Axis| {
                (sum + self.offset(axis, rest % axis.extent), rest / axis.extent)
            };
            leading.iter().rev().fold((0, row), share).0
        };
        // One row of tiles at a time keeps both sides close to sequential.
        let (block_rows, block_runs) = match leading.last() {
            Some(axis) if run > 1 && pitch > 4 * STRIP_BYTES => {
                (axis.tile.min(BLOCK_ROWS), STRIP_BYTES.div_ceil(bytes))
            }
            _ => (BLOCK_ROWS, BLOCK_RUNS),
        };
        for first_run in (0..runs).step_by(TABLE_RUNS) {
            let numbers = first_run..runs.min(first_run + TABLE_RUNS);
            let table: Vec<_> = numbers.map(|number| self.offset(last, number * run)).collect();
            for first_row in rows.clone().step_by(block_rows) {
                let places: Vec<_> =
                    (first_row..rows.end.min(first_row + block_rows)).map(row_offset).collect();
                for (number, columns) in table.chunks(block_runs).enumerate() {
                    let slot = (first_row - rows.start) * pitch + (first_run + number * block_runs) * bytes;
                    block(&mut mover, slot, pitch, &places, columns, bytes);
                }
            }
        }
        let (whole, column) = (runs * bytes, self.offset(last, runs * run));
        for row in rows.clone().filter(|_| whole < pitch) {
            mover.run((row - rows.start) * pitch + whole, row_offset(row) + column, pitch - whole);
        }
    }
}
