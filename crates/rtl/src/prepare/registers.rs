//! Local arrays that are better as registers, and the loops that fill and copy arrays.

use std::mem;

use alluvion_ir::{Block, Function, Kind, Operation, Value, Values, walk, walk_blocks_mut};
use rustc_hash::FxHashMap;

use super::banks::{Window, windows};
use super::unroll::UNROLL;
use crate::{Layout, Split};

/// An array of at most this many elements is registers, however it is used.
const TINY: usize = 8;
/// The most banks that an array gets without being asked to.
const MAX_BANKS: usize = 1024;

/// A loop that the compiler made to move elements.
fn is_copy(operation: &Operation, values: &Values) -> bool {
    let Some(counted) = operation.as_loop().filter(|counted| values[counted.counter].name.is_none()) else {
        return false;
    };
    let moves = |inner: &Operation| {
        matches!(
            inner.kind,
            Kind::Load { .. } | Kind::Store { .. } | Kind::Constant(_) | Kind::Cast(_) | Kind::Bitcast(_)
        )
    };
    counted.constant_bounds().is_some()
        && counted.body.iter().all(|inner| moves(inner) || is_copy(inner, values))
}

/// For each array, the axes whose subscripts are always constant, outside copies.
fn fixed_axes(block: &[Operation], values: &Values, found: &mut FxHashMap<Value, Vec<bool>>) {
    for operation in block.iter().filter(|operation| !is_copy(operation, values)) {
        if let Kind::Load { array, indices } | Kind::Store { array, indices, .. } = &operation.kind {
            let axes = found.entry(*array).or_insert(vec![true; indices.len()]);
            axes.iter_mut().zip(indices).for_each(|(fixed, index)| *fixed &= index.as_constant().is_some());
        }
        operation.blocks().for_each(|inner| fixed_axes(inner, values, found));
    }
}

/// Divides local arrays along the axes on which that needs no multiplexer, as for a window or a line buffer.
pub fn split_small_arrays(function: &mut Function) {
    let (known, mut fixed, mut passed) = (windows(function), FxHashMap::default(), Vec::new());
    fixed_axes(&function.body, &function.values, &mut fixed);
    walk(&function.body, &mut |operation| {
        if let Kind::Call { arguments, .. } = &operation.kind {
            passed.extend(arguments.iter().copied());
        }
    });
    walk_blocks_mut(&mut function.body, &mut |block| {
        for operation in mem::take(block) {
            let is_local = matches!(operation.kind, Kind::Allocate { .. } | Kind::Global(_));
            let array = is_local
                .then(|| operation.result())
                .filter(|array| !known.contains_key(array) && !passed.contains(array));
            block.push(operation);
            let Some(array) = array.filter(|array| function.values.array(*array).count() > 1) else {
                continue;
            };
            let (array_type, axes) = (function.values.array(array), fixed.get(&array));
            let is_split = |axis: usize| array_type.count() <= TINY || axes.is_some_and(|axes| axes[axis]);
            let splits = (0..array_type.shape.len())
                .map(|axis| if is_split(axis) { Split::Block(1) } else { Split::Whole });
            let layout = Layout { shape: array_type.shape.clone(), splits: splits.collect() };
            if (2..=MAX_BANKS).contains(&layout.banks()) {
                block.push(Window::whole(layout).directive(array, &[]));
            }
        }
    });
}

/// Registers are zeroed at once; a memory needs a loop.
pub fn write_out_fills(function: &mut Function) {
    let windows = windows(function);
    alluvion_transform::safety::write_out_fills(function, |array, array_type| {
        windows.get(&array).map_or(array_type.count() > 1, |window| !window.layout.is_registers())
    });
}

/// Marks copies to be unrolled as far as the banks of all their arrays allow.
pub fn widen_copies(function: &mut Function) {
    let windows = windows(function);
    walk_blocks_mut(&mut function.body, &mut |block: &mut Block| {
        for operation in block.iter_mut().filter(|operation| is_copy(operation, &function.values)) {
            let counted = operation.as_loop().expect("a copy is a loop");
            // Zero stands for any factor.
            let mut factor = 0;
            walk(&counted.body, &mut |inner| match &inner.kind {
                Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                    for axis in (0..indices.len()).filter(|axis| indices[*axis].uses(counted.counter)) {
                        let banks = match windows.get(array).map(|window| window.layout.splits[axis]) {
                            Some(Split::Block(1)) => 0,
                            Some(Split::Cyclic(banks)) => banks as i64,
                            _ => 1,
                        };
                        factor = num_integer::gcd(factor, banks);
                    }
                }
                Kind::For(_) if inner.attributes.integer(UNROLL) != Some(0) => factor = 1,
                _ => {}
            });
            operation.attributes.set(UNROLL, factor);
        }
    });
}
