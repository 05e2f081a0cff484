//! Asks for memory ahead of the walks over large arrays that the processor does not foresee.

use crate::optimize::{PREFETCH, lane_stride, varying_values};
use alluvion_ir::{Affine, Kind, Loop, Value};

use super::function::Emitter;
use super::{compute, instruction};

const LINE_BYTES: usize = 64;
/// How far ahead a sweep asks: enough to cover the wait for main memory.
const AHEAD_BYTES: usize = 4096;
/// The most lines that one vector of a sweep asks for.
const MAX_LINES: usize = 8;

impl Emitter<'_, '_> {
    /// Fetches a line into every level of the cache. The address may lie outside every array.
    pub fn prefetch(&mut self, address: &str, offset: impl std::fmt::Display) {
        self.unit.declarations.insert("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)".into());
        let address = compute!(self, "getelementptr i8, ptr {address}, i64 {offset}");
        instruction!(self, "call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 3, i32 1)");
    }

    /// Asks for what follows each row that a loop over vectors walks along in a large array.
    pub fn prefetch_rows(&mut self, chunks: &Loop, first: &str) {
        let Some(least) = chunks.body[0].attributes.get(PREFETCH) else { return };
        let counted = chunks.body[0].as_loop().expect("the lockstep loop");
        let mut inner = varying_values(counted);
        inner.extend(counted.body.iter().flat_map(|operation| &operation.results));
        self.operands[counted.counter] = first.to_owned();
        let mut rows: Vec<(Value, Vec<Affine>, usize)> = Vec::new();
        for operation in &counted.body {
            let (Kind::Load { array, indices } | Kind::Store { array, indices, .. }) = &operation.kind else {
                continue;
            };
            let array_type = self.function.values.array(*array);
            let stride = lane_stride(array_type, indices, counted.counter, &inner);
            if let Some(stride @ 1..=4) = stride
                && !array_type.is_dynamic()
                && array_type.bytes() >= least as usize
                && !inner.contains(array)
            {
                let mut row = indices.clone();
                row[indices.len() - 1].constant = 0;
                rows.push((
                    *array,
                    row,
                    (chunks.step * stride) as usize * array_type.element.storage_bytes(),
                ));
            }
        }
        // The last rows of a window are the ones that no earlier pass has read.
        rows.sort_unstable_by(|left, right| right.1.cmp(&left.1).then(left.0.cmp(&right.0)));
        rows.dedup();
        let lines = rows.iter().flat_map(|(array, row, bytes)| {
            (0..*bytes).step_by(LINE_BYTES).map(move |offset| (*array, row, offset))
        });
        for (array, row, offset) in lines.take(MAX_LINES) {
            let address = self.slot_address(array, &self.flat_index(array, row));
            self.prefetch(&address, AHEAD_BYTES + offset);
        }
    }
}
