//! An innermost loop over vectors. Whole vectors run without a mask, and one masked copy of the
//! body serves both ends: the first stretch up to an aligned address, and what is left at the end.
//! A short update in place ends with narrower vectors instead.

use crate::optimize::{LANES, lane_stride, updates_in_place, varying_values};
use alluvion_ir::{Diagnostic, Kind, Loop, Operation, Scalar, walk};

use super::cost::most_iterations;
use super::function::Emitter;
use super::{compute, instruction};

/// A longer body is not worth a second copy.
const MAX_OPERATIONS: usize = 160;
/// Nor is a longer one worth a copy for each power of two.
const MAX_OPERATIONS_IN_PIECES: usize = 24;
/// Aligning costs one more masked vector.
const MIN_VECTORS_TO_ALIGN: u64 = 20;

/// The lockstep loop that is all of a loop's body, if it is short and has no loop inside.
pub fn swept(chunks: &Loop) -> Option<&Loop> {
    let [only] = &chunks.body[..] else { return None };
    let lanes = only.as_loop().filter(|_| only.attributes.get(LANES) == Some(chunks.step))?;
    let mut size = 0;
    walk(&lanes.body, &mut |operation| {
        size += if operation.as_loop().is_some() { MAX_OPERATIONS + 1 } else { 1 }
    });
    (size <= MAX_OPERATIONS && lanes.lower == [chunks.counter.into()]).then_some(lanes)
}

/// How many iterations the whole vectors leave, if narrower vectors serve those better than a mask.
/// In an update in place, a masked store would reach into the next row and hold up its first load.
fn tail_in_pieces(chunks: &Loop, lanes: &Loop) -> Option<usize> {
    let ([lower], [upper]) = (&chunks.lower[..], &chunks.upper[..]) else { return None };
    let count = (upper.clone() - lower.clone()).as_constant()?;
    let is_short = lanes.body.len() <= MAX_OPERATIONS_IN_PIECES
        && lanes.body.iter().all(|operation| operation.blocks().next().is_none());
    (is_short && updates_in_place(&lanes.body)).then_some(count.rem_euclid(chunks.step) as usize)
}

impl<'module> Emitter<'_, 'module> {
    pub fn sweep(
        &mut self,
        chunks: &Loop,
        lanes: &'module Loop,
        [lower, upper]: [&str; 2],
        exit: &str,
    ) -> Result<(), Diagnostic> {
        let width = chunks.step as usize;
        let [before, partial, between, whole, repeat, rest] =
            ["before", "partial", "between", "whole", "repeat", "rest"].map(|stem| self.fresh(stem));
        let [first, count, start, current, stop, left, after] = [(); 7].map(|()| self.fresh("%at"));
        let runs = compute!(self, "icmp slt i64 {lower}, {upper}");
        instruction!(self, "br i1 {runs}, label %{before}, label %{exit}");
        self.start(&before);
        let typical =
            most_iterations(chunks, &self.ranges) / if chunks.trip_count().is_some() { 1 } else { 2 };
        let long = typical >= MIN_VECTORS_TO_ALIGN;
        let head = if long { self.lanes_to_alignment(lanes, width, [lower, upper]) } else { None };
        instruction!(self, "br label %{}", if head.is_some() { &partial } else { &between });

        self.start(&partial);
        let entered =
            |value: &str| head.as_ref().map_or(String::new(), |_| format!(", [{value}, %{before}]"));
        instruction!(self, "{first} = phi i64 [{stop}, %{rest}]{}", entered(lower));
        instruction!(self, "{count} = phi i64 [{left}, %{rest}]{}", entered(head.as_deref().unwrap_or("")));
        // Without a head, a loop of whole vectors never gets here.
        if let Some(left) = tail_in_pieces(chunks, lanes).filter(|_| head.is_none()) {
            let mut first = first.clone();
            for piece in (0..width.ilog2()).rev().map(|power| 1 << power).filter(|piece| left & piece != 0) {
                self.lockstep(lanes, piece, &first, None)?;
                first = compute!(self, "add nsw i64 {first}, {piece}");
            }
        } else if head.is_some() || lanes.upper.len() > 1 {
            self.partial_vector(&chunks.body[0], lanes, width, [&first, &count])?;
        }
        let ended = self.fresh("ended");
        self.enter(&ended);
        instruction!(self, "{after} = add nsw i64 {first}, {count}");
        instruction!(self, "br label %{}", if head.is_some() { &between } else { exit });

        self.start(&between);
        let (value, source) = if head.is_some() { (after.as_str(), &ended) } else { (lower, &before) };
        instruction!(self, "{start} = phi i64 [{value}, %{source}]");
        let last = compute!(self, "sub nsw i64 {upper}, {width}");
        let fits = compute!(self, "icmp sle i64 {start}, {last}");
        instruction!(self, "br i1 {fits}, label %{whole}, label %{rest}");

        self.start(&whole);
        instruction!(self, "{current} = phi i64 [{start}, %{between}], [{current}.next, %{repeat}]");
        self.prefetch_rows(chunks, &current);
        self.lockstep(lanes, width, &current, None)?;
        self.enter(&repeat);
        instruction!(self, "{current}.next = add nsw i64 {current}, {width}");
        let (fits, hints) =
            (compute!(self, "icmp sle i64 {current}.next, {last}"), self.unit.leave_loop_alone());
        instruction!(self, "br i1 {fits}, label %{whole}, label %{rest}{hints}");

        self.start(&rest);
        instruction!(self, "{stop} = phi i64 [{start}, %{between}], [{current}.next, %{repeat}]");
        instruction!(self, "{left} = sub nsw i64 {upper}, {stop}");
        let (remains, hints) = (compute!(self, "icmp sgt i64 {left}, 0"), self.unit.leave_loop_alone());
        let hints = if head.is_some() { hints } else { String::new() };
        instruction!(self, "br i1 {remains}, label %{partial}, label %{exit}{hints}");
        self.start(exit);
        Ok(())
    }

    /// How many iterations, at least one, bring the body's first contiguous store to a vector's boundary.
    fn lanes_to_alignment(
        &mut self,
        lanes: &Loop,
        width: usize,
        [lower, upper]: [&str; 2],
    ) -> Option<String> {
        let mut inner = varying_values(lanes);
        walk(&lanes.body, &mut |operation| inner.extend(&operation.results));
        let (array, indices) = lanes.body.iter().find_map(|operation| {
            let Kind::Store { array, indices, .. } = &operation.kind else { return None };
            let stride = lane_stride(self.function.values.array(*array), indices, lanes.counter, &inner);
            (stride == Some(1) && !inner.contains(array)).then_some((*array, indices))
        })?;
        // Where neighbouring columns are read too, most accesses stay unaligned whatever is done.
        let shifted = |operation: &Operation| {
            matches!(&operation.kind, Kind::Load { indices: read, .. }
                if read.last().is_some_and(|column| column.uses(lanes.counter)) && read.last() != indices.last())
        };
        if lanes.body.iter().any(shifted) {
            return None;
        }
        self.operands[lanes.counter] = lower.to_owned();
        let address = self.slot_address(array, &self.flat_index(array, indices));
        let address = compute!(self, "ptrtoint ptr {address} to i64");
        let slots = compute!(self, "lshr i64 {address}, {}", self.scalar(array).storage_bytes().ilog2());
        let past = compute!(self, "and i64 {slots}, {}", width - 1);
        let (head, all) =
            (compute!(self, "sub i64 {width}, {past}"), compute!(self, "sub i64 {upper}, {lower}"));
        Some(self.intrinsic("smin", Scalar::Index, &[&head, &all]))
    }
}
