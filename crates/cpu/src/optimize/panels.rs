//! Copies the slice of an array that one lane works on into an array of that lane's own. The lanes'
//! copies lie interleaved, so the slice becomes aligned vectors in a row, and stays in the cache.
//!
//! ```text
//! for j in lanes:                         for j in lanes:
//!     for i, k in grid(M, K):       ->        for k in range(K): panel[k] = B[k, j]
//!         f(B[k, j])                          for i, k in grid(M, K): f(panel[k])
//! ```

use alluvion_ir::analysis::{Access, Context, defined_values};
use alluvion_ir::{Affine, ArrayType, Block, DYNAMIC, Loop, Value, walk_mut};
use alluvion_transform::loops::{
    declaration, element_mut, limits, operation_of, subscripts, transfer, uses_any,
};
use indexmap::IndexMap;
use num_traits::ToPrimitive;
use rustc_hash::FxHashSet;

use super::TRANSPOSE;
use super::lanes::lane_stride;
use super::optimizer::Optimizer;
use super::report::Note;

/// A slice that is already in vectors must be used this often to pay for its copy.
const MIN_REUSE: f64 = 6.0;
/// The same for a slice that is transposed in blocks, and for one that is gathered an element at a time.
const MIN_TRANSPOSED_REUSE: f64 = 0.3;
const MIN_GATHERED_REUSE: f64 = 1.5;
/// Up to this reuse, a slice counts as passed over once.
const SINGLE_PASS_REUSE: f64 = 1.1;
/// How far along its rows a transposing copy from main memory prefetches.
const AHEAD_BYTES: usize = 1024;

#[derive(Clone)]
enum Axis {
    Fixed(Affine),
    /// The subscripts lie within `extent` of `first`, and between the bounds of a loop.
    Free {
        first: Affine,
        extent: i64,
        lower: Vec<Affine>,
        upper: Vec<Affine>,
    },
}

/// The subscripts that depend on the lane.
fn lane_subscripts(indices: &[Affine], lane: Value) -> Vec<Option<Affine>> {
    indices.iter().map(|index| index.uses(lane).then(|| index.clone())).collect()
}

/// How many of a slice's last axes lie in one piece of an array with this shape.
fn row_of(axes: &[Axis], shape: &[usize]) -> usize {
    let is_whole = |(axis, size): &(&Axis, &usize)| match axis {
        Axis::Free { extent, upper, .. } => *extent as usize == **size && upper.len() == 1,
        Axis::Fixed(_) => false,
    };
    let whole = axes.iter().zip(shape).rev().take_while(is_whole).count();
    whole + usize::from(matches!(axes.iter().rev().nth(whole), Some(Axis::Free { .. })))
}

/// How many elements one iteration of a `TRANSPOSE` loop copies, and its innermost loop.
pub fn transposed_columns(counted: &Loop) -> (u64, &Loop) {
    let Some(inner) = counted.body[0].as_loop() else { return (1, counted) };
    let (columns, innermost) = transposed_columns(inner);
    (columns * inner.trip_count().expect("an inner loop covers a whole axis"), innermost)
}

/// A place inside a lockstep loop.
pub(super) struct Packing<'nest> {
    pub lane: Value,
    pub width: usize,
    /// How many loops stand around the lockstep loop.
    pub level: usize,
    pub varying: &'nest FxHashSet<Value>,
    pub inside: &'nest Context,
}

impl Optimizer<'_> {
    /// The bytes that the panels of one block may take together.
    pub fn panel_room(&self) -> usize {
        self.machine.second_cache_bytes.min(1 << 20) * 3 / 4
    }

    /// Makes a block work on panels, which it first fills. Gives whether it has any.
    pub fn pack_panels(&mut self, block: &mut Block, packing: &Packing, notes: &mut Vec<Note>) -> bool {
        let Packing { lane, width, level, varying, inside } = *packing;
        let (accesses, inner) = (self.accesses(block, inside), defined_values(block));
        let mut groups = IndexMap::<_, Vec<&Access>>::new();
        for access in accesses
            .iter()
            .filter(|access| !varying.contains(&access.array) && !inner.contains(&access.array))
        {
            groups.entry((access.array, lane_subscripts(subscripts(access), lane))).or_default().push(access);
        }
        let mut room = self.panel_room();
        for ((array, key), group) in &groups {
            let array_type = self.values().array(*array).clone();
            let strides =
                group.iter().map(|access| lane_stride(&array_type, subscripts(access), lane, varying));
            let Some(stride) =
                strides.collect::<Option<Vec<_>>>().map(|all| all[0]).filter(|stride| *stride != 0)
            else {
                continue;
            };
            let Some(axes) = self.axes(group, lane, &inner, inside) else { continue };
            let (mut shape, mut copied) = (Vec::new(), 1.0);
            for axis in &axes {
                if let Axis::Free { first, extent, upper, .. } = axis {
                    shape.push(*extent as usize);
                    let lengths = upper.iter().map(|end| self.typical(&(end.clone() - first.clone())));
                    copied *= lengths.fold(*extent, i64::min).max(1) as f64;
                }
            }
            let panel_type = ArrayType::new(array_type.element, shape);
            let writes = group.iter().any(|access| access.writes);
            let executions = |access: &&Access| -> f64 {
                access.context.loops[inside.loops.len()..]
                    .iter()
                    .flat_map(|inner| inner.counter)
                    .map(|at| self.trips(at))
                    .product()
            };
            let reuse = group.iter().map(executions).sum::<f64>() / copied / if writes { 2.0 } else { 1.0 };
            let row = row_of(&axes, &array_type.shape);
            let row_bytes = panel_type.shape.iter().rev().take(row).product::<usize>()
                * array_type.element.storage_bytes();
            let transposes =
                stride.abs() > 1 && row_bytes >= 16 && width * array_type.element.storage_bytes() >= 16;
            let needed = match stride {
                _ if transposes => MIN_TRANSPOSED_REUSE,
                1 | -1 => MIN_REUSE,
                _ => MIN_GATHERED_REUSE,
            };
            let bytes = panel_type.bytes().saturating_mul(width);
            // Rows that are passed over once are better taken in strips, which stay in the first cache.
            let in_strips = transposes
                && panel_type.shape.len() == 1
                && reuse <= SINGLE_PASS_REUSE
                && group.iter().all(|access| {
                    access.context.loops.len() == level + 2 && access.statement == group[0].statement
                })
                && bytes > self.machine.first_cache_bytes * 2 / 3;
            if panel_type.shape.is_empty()
                || in_strips
                || writes && self.in_tile
                || bytes > room
                || !self.decide("pack", reuse >= needed)
            {
                continue;
            }
            let mut others = accesses
                .iter()
                .filter(|other| other.array == *array && lane_subscripts(subscripts(other), lane) != *key);
            if others.any(|other| self.disturbs(other, group, &axes, packing)) {
                continue;
            }
            // Lanes must not share a slice that they write.
            let whole = self.restricted(group[0], &axes, Some(inside));
            if writes && self.solver().carried([&whole, &whole], level).is_some() {
                continue;
            }
            room -= bytes;
            let panel = self.builder.values.add(panel_type);
            walk_mut(block, &mut |operation| {
                if let Some((target, indices)) = element_mut(operation)
                    && target == array
                    && lane_subscripts(indices, lane) == *key
                {
                    (*target, *indices) = (panel, panel_subscripts(indices, &axes));
                }
            });
            self.builder.span = group[0].span.clone();
            let allocation = declaration(panel, &group[0].span);
            let distant = self.footprint(*array) >= self.distant_bytes();
            let ahead = transposes.then_some(if distant { AHEAD_BYTES } else { 0 });
            let fill = self.copy_slice([*array, panel], &axes, true, ahead);
            block.splice(0..0, [allocation].into_iter().chain(fill));
            if writes {
                block.extend(self.copy_slice([*array, panel], &axes, false, ahead.map(|_| 0)));
            }
            let how = if transposes { "transposed" } else { "packed" };
            notes.push(Note::Done(format!("{} is {how} into panels", self.name(*array))));
        }
        room < self.panel_room()
    }

    /// The slice that a group of accesses stays within, if all of it exists for every lane.
    fn axes(
        &self,
        group: &[&Access],
        lane: Value,
        inner: &FxHashSet<Value>,
        inside: &Context,
    ) -> Option<Vec<Axis>> {
        let array = group[0].array;
        let axis = |(axis, index): (usize, &Affine)| {
            let all = || group.iter().map(|access| &subscripts(access)[axis]);
            if all().all(|other| other == index) && !uses_any(index, |value| inner.contains(&value)) {
                return self.is_in_range(array, axis, index, inside).then(|| Axis::Fixed(index.clone()));
            }
            let extent = self.values().array(array).shape[axis];
            if index.uses(lane) || extent == DYNAMIC {
                return None;
            }
            let range =
                all().map(|index| self.ranges.of_index(index)).reduce(|left, right| left.union(&right))?;
            let (first, end) = (range.low.to_i64()?.max(0), range.high.to_i64()?.min(extent as i64 - 1) + 1);
            let extreme = |greatest: bool| {
                let each = group
                    .iter()
                    .map(|access| extreme(&subscripts(access)[axis], access, inside.loops.len(), greatest));
                let furthest = each.reduce(|left, right| {
                    let (left, right) = left.zip(right)?;
                    Some(if ((left.clone() - right.clone()).as_constant()? > 0) == greatest {
                        left
                    } else {
                        right
                    })
                });
                furthest.flatten().filter(|bound| {
                    bound.as_constant().is_none()
                        && !uses_any(bound, |value| value == lane || inner.contains(&value))
                        && limits(bound, &self.ranges).is_some()
                })
            };
            let limit = extreme(true).map(|last| last + 1);
            // In a tile, the slice is a window that moves along the axis.
            let window = extreme(false).zip(limit.clone()).and_then(|(start, limit)| {
                let extent = (limit - start.clone()).as_constant()?;
                (1..end - first).contains(&extent).then_some((start, extent))
            });
            let upper = limit.into_iter().chain([end.into()]).collect();
            let mut lower = vec![Affine::from(first)];
            lower.splice(0..0, window.iter().map(|(start, _)| start.clone()));
            let (first, extent) = window.unwrap_or((first.into(), end - first));
            (extent > 0).then_some(Axis::Free { first, extent, lower, upper })
        };
        subscripts(group[0]).iter().enumerate().map(axis).collect()
    }

    /// An access with only the subscripts that are fixed in a slice, perhaps moved to another place.
    fn restricted(&self, access: &Access, axes: &[Axis], context: Option<&Context>) -> Access {
        let fixed = subscripts(access).iter().zip(axes).filter(|(_, axis)| matches!(axis, Axis::Fixed(_)));
        let indices = Some(fixed.map(|(index, _)| index.clone()).collect());
        Access { indices, context: context.unwrap_or(&access.context).clone(), ..access.clone() }
    }

    /// Whether an access outside a group, in any lane, would miss or spoil what is in the group's panel.
    fn disturbs(&self, other: &Access, group: &[&Access], axes: &[Axis], packing: &Packing) -> bool {
        let inside = packing.inside;
        let meets = |both: [&Access; 2]| self.solver().may_meet(both, packing.level);
        if group.iter().any(|access| access.writes) {
            meets([&self.restricted(group[0], axes, Some(inside)), &self.restricted(other, axes, None)])
        } else {
            other.writes && group.iter().any(|access| meets([access, other]))
        }
    }

    /// `transposing` is the value for a `TRANSPOSE`, if the copy is one.
    fn copy_slice(
        &mut self,
        [array, panel]: [Value; 2],
        axes: &[Axis],
        inward: bool,
        transposing: Option<usize>,
    ) -> Block {
        let (mut loops, row) = (Vec::new(), row_of(axes, &self.values().array(array).shape));
        let mut subscript = |axis: &Axis| match axis {
            Axis::Fixed(index) => index.clone(),
            Axis::Free { lower, upper, .. } => {
                let counter = self.new_counter();
                loops.push(Loop {
                    counter,
                    lower: lower.clone(),
                    upper: upper.clone(),
                    step: 1,
                    body: Vec::new(),
                });
                counter.into()
            }
        };
        let indices: Vec<_> = axes.iter().map(&mut subscript).collect();
        let (inner, outer) = ((panel, panel_subscripts(&indices, axes)), (array, indices));
        let (source, target) = if inward { (outer, inner) } else { (inner, outer) };
        let mut body = transfer(&mut self.builder, source, target);
        for (depth, counted) in loops.into_iter().rev().enumerate() {
            let mut operation = operation_of(Loop { body, ..counted }, &self.builder.span);
            if let Some(ahead) = transposing.filter(|_| depth + 1 == row) {
                operation.attributes.set(TRANSPOSE, ahead as i64);
            }
            body = vec![operation];
        }
        body
    }
}

fn panel_subscripts(indices: &[Affine], axes: &[Axis]) -> Vec<Affine> {
    let free = indices.iter().zip(axes).filter_map(|(index, axis)| match axis {
        Axis::Free { first, .. } => Some(index.clone() - first.clone()),
        Axis::Fixed(_) => None,
    });
    free.collect()
}

/// A bound on a subscript, from above or below, over the loops of an access from level `depth` inward.
fn extreme(index: &Affine, access: &Access, depth: usize, greatest: bool) -> Option<Affine> {
    access.context.loops[depth..].iter().rev().try_fold(index.clone(), |bound, inner| {
        let counter = inner.counter?;
        let end = if (bound.coefficient(counter)? > 0) == greatest {
            inner.upper[0].clone() - 1
        } else {
            inner.lower[0].clone()
        };
        Some(bound.substitute(counter, &end))
    })
}
