//! Local arrays that are better as registers, and the loops that fill and copy arrays.
//!
//! ```text
//! split_small_arrays   W: int32[3, 64], rows named by constants   ->   three banks of 64
//! write_out_fills      T: int32[64] = 0                           ->   for n in range(64): T[n] = 0
//! widen_copies         for n in range(64): B[n] = A[n]            ->   for t in range(16):
//!                      (both in four cyclic banks)                         B[4 * t : 4 * t + 4] = A[4 * t : 4 * t + 4]
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::Effects;
use alluvion_ir::storage::{BankLayout, Placement, Placements, Split, placements};
use alluvion_ir::{
    Affine, Block, Builder, Function, Key, Kind, Loop, Operation, Scalar, Unroll, Value, Values, walk,
    walk_blocks_mut,
};
use alluvion_transform::loops::{element_of, operation_of, perfect_nest};
use alluvion_transform::safety;
use rustc_hash::{FxHashMap, FxHashSet};

use super::banks::is_memory;
use crate::part::Arrays;
use crate::prepared::is_straight;

/// The most elements of an array that becomes registers because a loop wants more ports than a memory has.
pub const MAX_BUSY_REGISTERS: usize = 64;
/// Each of that loop's subscripts that is not constant takes a multiplexer.
const MAX_STEERED: usize = 2;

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
        if let Some((array, indices)) = element_of(operation) {
            let axes = found.entry(array).or_insert(vec![true; indices.len()]);
            for (fixed, index) in axes.iter_mut().zip(indices) {
                *fixed &= index.as_constant().is_some();
            }
        }
        for inner in operation.blocks() {
            fixed_axes(inner, values, found);
        }
    }
}

/// The small arrays of which one trip of some innermost loop names most elements by constants.
fn busy_arrays(function: &Function) -> FxHashSet<Value> {
    let mut busy = FxHashSet::default();
    walk(&function.body, &mut |operation| {
        let is_innermost =
            !is_straight(slice::from_ref(operation)) && operation.blocks().all(|body| is_straight(body));
        let mut elements = FxHashMap::<Value, FxHashSet<&Vec<Affine>>>::default();
        for body in operation.blocks().filter(|_| is_innermost) {
            walk(body, &mut |inner| {
                if let Some((array, indices)) = element_of(inner) {
                    elements.entry(array).or_default().insert(indices);
                }
            });
        }
        for (array, used) in elements {
            let is_fixed =
                |indices: &&&Vec<Affine>| indices.iter().all(|index| index.as_constant().is_some());
            let (fixed, array_type) = (used.iter().filter(is_fixed).count(), function.values.array(array));
            if !array_type.is_dynamic()
                && array_type.count() <= MAX_BUSY_REGISTERS.min(2 * fixed)
                && used.len() - fixed <= MAX_STEERED
            {
                busy.insert(array);
            }
        }
    });
    busy
}

/// Divides local arrays along the axes on which that needs no multiplexer, as for a window or a line buffer.
pub fn split_small_arrays(function: &mut Function, limits: Arrays) {
    let (known, mut fixed, mut passed) = (placements(function), FxHashMap::default(), FxHashSet::default());
    fixed_axes(&function.body, &function.values, &mut fixed);
    let busy = busy_arrays(function);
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
            let is_split = |axis: usize| {
                array_type.count() <= limits.max_register_elements
                    || busy.contains(&array)
                    || axes.is_some_and(|axes| axes[axis])
            };
            let splits = (0..array_type.shape.len())
                .map(|axis| if is_split(axis) { Split::Block(1) } else { Split::Whole });
            let layout = BankLayout { shape: array_type.shape.clone(), splits: splits.collect() };
            if (2..=limits.max_unasked_banks).contains(&layout.banks()) {
                block.push(Placement::new(layout).directive(array));
            }
        }
    });
}

/// Registers are zeroed at once; a memory needs a loop, unless its first user can do it in passing.
pub fn write_out_fills(function: &mut Function) {
    let placements = placements(function);
    safety::sink_fills(function, |array, array_type| is_memory(&placements, array, array_type));
    safety::write_out_fills(function, |array, array_type| is_memory(&placements, array, array_type));
}

/// Makes each copy move a whole tile in a trip, as large as the banks of all its arrays allow.
pub fn widen_copies(function: &mut Function) {
    let placements = placements(function);
    function.rebuild(|builder, body| widen_block(builder, body, &placements));
}

fn widen_block(builder: &mut Builder, block: Block, placements: &Placements) {
    for mut operation in block {
        builder.span = operation.span.clone();
        if is_copy(&operation, &builder.values) && widen(builder, &operation, placements).is_some() {
            continue;
        }
        for inner in operation.blocks_mut() {
            *inner = builder.nested(|builder| widen_block(builder, mem::take(inner), placements));
        }
        builder.push(operation);
    }
}

/// How many neighbouring trips of a loop use different banks in every access.
fn width(counted: &Loop, placements: &Placements) -> Option<i64> {
    // Zero stands for any width.
    let mut width = 0;
    walk(&counted.body, &mut |inner| {
        let Some((array, indices)) = element_of(inner) else { return };
        for axis in (0..indices.len()).filter(|axis| indices[*axis].uses(counted.counter)) {
            let banks = match placements.get(&array).map(|placement| placement.layout.splits[axis]) {
                Some(Split::Block(1)) => 0,
                Some(Split::Cyclic(banks)) => banks as i64,
                _ => 1,
            };
            width = num_integer::gcd(width, banks);
        }
    });
    let trips = counted.trip_count().filter(|trips| *trips > 0 && counted.step == 1)? as i64;
    Some(if width == 0 { trips } else { width.min(trips) })
}

/// Appends a perfect nest as loops over tiles, around loops over one tile that are to be unrolled.
fn widen(builder: &mut Builder, nest: &Operation, placements: &Placements) -> Option<()> {
    let loops = perfect_nest(nest)?;
    let widths: Vec<_> = loops.iter().map(|counted| width(counted, placements)).collect::<Option<_>>()?;
    let mut body = loops[loops.len() - 1].body.clone();
    // Tiles change the order, which matters if an element may be written twice or read afterwards.
    let usage = Effects::default().usage(&body, &builder.values);
    let is_plain = |each: &Operation| match &each.kind {
        Kind::Store { array, indices, .. } => {
            let alone = |counted: &&Loop| {
                indices.iter().any(|index| index.terms() == Affine::from(counted.counter).terms())
            };
            !usage[array].read && loops.iter().all(alone)
        }
        _ => each.as_loop().is_none(),
    };
    let stores = body.iter().filter(|each| matches!(each.kind, Kind::Store { .. })).count();
    let keeps_order =
        widths.iter().zip(&loops).skip(1).all(|(width, counted)| counted.trip_count() == Some(*width as u64));
    let may_reorder =
        body.iter().all(is_plain) && stores == usage.values().filter(|usage| usage.written).count();
    if widths.iter().all(|width| *width == 1) || !is_straight(&body) || !(keeps_order || may_reorder) {
        return None;
    }
    let (mut tiles, mut counts) = (Vec::new(), Vec::new());
    for (counted, &width) in loops.iter().zip(&widths).rev() {
        let (first, end) = counted.constant_bounds()?;
        let count = ((end - first) as usize).div_ceil(width as usize);
        let tile = (count > 1).then(|| builder.values.add(Scalar::Index));
        let start = tile.map_or(first.into(), |tile| Affine::from(tile) * width + first);
        let cut_short = ((end - first) % width != 0).then_some(end.into());
        let upper = [start.clone() + width].into_iter().chain(cut_short).collect();
        let within = Loop { counter: counted.counter, lower: vec![start], upper, step: 1, body };
        body = vec![operation_of(within, &nest.span)];
        body[0].attributes.set(Key::UNROLL, Unroll::Completely);
        tiles.splice(0..0, tile);
        counts.splice(0..0, tile.map(|_| count));
    }
    builder.push_nest(&tiles, &counts, body);
    Some(())
}
