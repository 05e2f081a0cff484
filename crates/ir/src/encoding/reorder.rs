//! Moves slots between row-major order and the order of a map's positions.

use num_integer::Integer;

use super::LayoutMap;
use super::map::Axis;

/// Runs of a row whose offsets are worked out at a time.
const TABLE_RUNS: usize = 1 << 14;
/// The rows, and the runs of each, that move together. Both sides of a transposition then use up
/// a cache line while they have it.
const BLOCK_ROWS: usize = 64;
const BLOCK_RUNS: usize = 64;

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

    /// Leaves the padding as it is.
    pub(super) fn scatter(&self, slots: &[u8], ordered: &mut [u8]) {
        self.for_each_run(
            #[inline(always)]
            |slot, place, bytes| ordered[place..][..bytes].copy_from_slice(&slots[slot..][..bytes]),
        );
    }

    pub(super) fn gather(&self, ordered: &[u8], slots: &mut [u8]) {
        self.for_each_run(
            #[inline(always)]
            |slot, place, bytes| slots[slot..][..bytes].copy_from_slice(&ordered[place..][..bytes]),
        );
    }

    /// An axis's share of an element's offset in bytes.
    fn offset(&self, axis: &Axis, index: usize) -> usize {
        let (bank, position) = axis.shares(index as i64);
        (bank as usize * self.depth * self.lanes + position as usize) * self.element.storage_bytes()
    }

    /// Gives `copy` both offsets and the length, in bytes, of each run of slots that stay together.
    fn for_each_run(&self, copy: impl FnMut(usize, usize, usize)) {
        let last = self.axes.last().expect("an array has an axis");
        let run = match *last {
            Axis { cyclic: true, .. } => 1,
            Axis { tile: 1, outer_stride: 1, local, .. } => local,
            Axis { inner_stride: 1, banks: 1, tile, .. } => tile,
            Axis { inner_stride: 1, tile, local, .. } => tile.gcd(&local),
            _ => 1,
        };
        // A length that the compiler knows is one move instead of a call.
        match run * self.element.storage_bytes() {
            1 => self.walk::<1>(run, copy),
            2 => self.walk::<2>(run, copy),
            4 => self.walk::<4>(run, copy),
            8 => self.walk::<8>(run, copy),
            16 => self.walk::<16>(run, copy),
            32 => self.walk::<32>(run, copy),
            64 => self.walk::<64>(run, copy),
            _ => self.walk::<0>(run, copy),
        }
    }

    /// `KNOWN` is the bytes in a run, or zero.
    fn walk<const KNOWN: usize>(&self, run: usize, mut copy: impl FnMut(usize, usize, usize)) {
        let (last, leading) = self.axes.split_last().expect("an array has an axis");
        let run_bytes = if KNOWN == 0 { run * self.element.storage_bytes() } else { KNOWN };
        let (runs, row_bytes) = (last.extent / run, last.extent * self.element.storage_bytes());
        let rows: usize = leading.iter().map(|axis| axis.extent).product();
        let row_offset = |row: usize| {
            let share = |(sum, rest): (usize, usize), axis: &Axis| {
                (sum + self.offset(axis, rest % axis.extent), rest / axis.extent)
            };
            leading.iter().rev().fold((0, row), share).0
        };
        let block_runs = if run == 1 { BLOCK_RUNS } else { TABLE_RUNS };
        for first_run in (0..runs).step_by(TABLE_RUNS) {
            let table: Vec<_> = (first_run..runs.min(first_run + TABLE_RUNS))
                .map(|own| self.offset(last, own * run))
                .collect();
            for first_row in (0..rows).step_by(BLOCK_ROWS) {
                let places: Vec<_> = (first_row..rows.min(first_row + BLOCK_ROWS)).map(row_offset).collect();
                for (block, columns) in table.chunks(block_runs).enumerate() {
                    for (row, place) in (first_row..).zip(&places) {
                        let start = row * row_bytes + (first_run + block * block_runs) * run_bytes;
                        for (number, column) in columns.iter().enumerate() {
                            copy(start + number * run_bytes, place + column, run_bytes);
                        }
                    }
                }
            }
        }
        let whole = runs * run_bytes;
        if whole < row_bytes {
            let column = self.offset(last, runs * run);
            (0..rows)
                .for_each(|row| copy(row * row_bytes + whole, row_offset(row) + column, row_bytes - whole));
        }
    }
}
