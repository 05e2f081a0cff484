//! Copies the slice of an array that one lane works on into an array of that lane's own. The lanes'
//! copies lie interleaved, so the slice becomes aligned vectors in a row, and stays in the cache.

use alluvion_ir::analysis::{Access, Context};
use alluvion_ir::{Affine, ArrayType, Block, DYNAMIC, Kind, Loop, Operation, Value, walk_mut};
use indexmap::IndexMap;
use num_traits::ToPrimitive;
use rustc_hash::FxHashSet;

use super::TRANSPOSE;
use super::lanes::{lane_stride, varying_values};
use super::report::Note;
use super::study::{Optimizer, defined_in, element_mut, operation_of, uses_any};

/// A slice that is already in vectors must be used this often to pay for its copy.
const MIN_REUSE: f64 = 6.0;

#[derive(Clone)]
enum Axis {
    Fixed(Affine),
    /// The subscripts lie in `first..end`, and below `limit` if there is one.
    Free {
        first: i64,
        end: i64,
        limit: Option<Affine>,
    },
}

/// The subscripts that depend on the lane.
fn lane_subscripts(indices: &[Affine], lane: Value) -> Vec<Option<Affine>> {
    indices.iter().map(|index| index.uses(lane).then(|| index.clone())).collect()
}

fn subscripts(access: &Access) -> &[Affine] {
    access.indices.as_deref().expect("a lockstep loop has no calls")
}

impl Optimizer<'_> {
    /// `context` is the one around the lockstep loop.
    pub fn pack_panels(
        &mut self,
        counted: &mut Loop,
        width: usize,
        context: &Context,
        notes: &mut Vec<Note>,
    ) {
        let (lane, level) = (counted.counter, context.loops.len());
        let inside = self.inside(counted, context);
        let accesses = self.accesses(&counted.body, &inside);
        let (inner, varying) = (defined_in(&counted.body), varying_values(counted));
        let mut groups = IndexMap::<_, Vec<&Access>>::new();
        for access in accesses.iter().filter(|access| !inner.contains(&access.array)) {
            groups.entry((access.array, lane_subscripts(subscripts(access), lane))).or_default().push(access);
        }
        let mut room = self.machine.second_cache_bytes.min(1 << 20) * 3 / 4;
        for ((array, key), group) in &groups {
            let array_type = self.values().array(*array).clone();
            let strides =
                group.iter().map(|access| lane_stride(&array_type, subscripts(access), lane, &varying));
            let Some(stride) =
                strides.collect::<Option<Vec<_>>>().map(|all| all[0]).filter(|stride| *stride != 0)
            else {
                continue;
            };
            let Some(axes) = self.axes(group, lane, &inner, &inside) else { continue };
            let (mut shape, mut copied) = (Vec::new(), 1.0);
            for axis in &axes {
                if let Axis::Free { first, end, limit } = axis {
                    shape.push((end - first) as usize);
                    copied *= (limit.as_ref().map_or(*end, |limit| self.typical(limit).min(*end)) - first)
                        .max(1) as f64;
                }
            }
            let panel_type = ArrayType::new(array_type.element, shape);
            let writes = group.iter().any(|access| access.writes);
            let executions = |access: &&Access| -> f64 {
                access.context.loops[level + 1..]
                    .iter()
                    .flat_map(|inner| inner.counter)
                    .map(|at| self.trips(at))
                    .product()
            };
            let reuse = group.iter().map(executions).sum::<f64>() / copied / if writes { 2.0 } else { 1.0 };
            let transposes = stride.abs() > 1
                && matches!(axes.last(), Some(Axis::Free { first, end, .. }) if (end - first) as usize * array_type.element.storage_bytes() >= 16)
                && width * array_type.element.storage_bytes() >= 16;
            let needed = match stride {
                _ if transposes => 0.3,
                1 | -1 => MIN_REUSE,
                _ => 1.5,
            };
            let bytes = panel_type.bytes().saturating_mul(width);
            if panel_type.shape.is_empty()
                || bytes > room
                || !self.chance().map_or(reuse >= needed, |draw| draw < 0.7)
            {
                continue;
            }
            let mut others = accesses
                .iter()
                .filter(|other| other.array == *array && lane_subscripts(subscripts(other), lane) != *key);
            if others.any(|other| self.disturbs(other, group, &axes, &inside)) {
                continue;
            }
            // Lanes must not share a slice that they write.
            let whole = self.restricted(group[0], &axes, Some(&inside));
            if writes && self.carried([&whole, &whole], level, None).is_some() {
                continue;
            }
            room -= bytes;
            let panel = self.builder.values.add(panel_type);
            walk_mut(&mut counted.body, &mut |operation| {
                if let Some((target, indices)) = element_mut(operation)
                    && target == array
                    && lane_subscripts(indices, lane) == *key
                {
                    (*target, *indices) = (panel, panel_subscripts(indices, &axes));
                }
            });
            self.builder.span = group[0].span.clone();
            let allocation = Operation::new(Kind::Allocate { zeroed: false }, &[panel], &group[0].span);
            let fill = self.copy_slice([*array, panel], &axes, true, transposes);
            counted.body.splice(0..0, [allocation].into_iter().chain(fill));
            if writes {
                counted.body.extend(self.copy_slice([*array, panel], &axes, false, transposes));
            }
            let how = if transposes { "transposed" } else { "packed" };
            notes.push(Note::Done(format!("{} is {how} into panels", self.name(*array))));
        }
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
            let limits =
                group.iter().map(|access| greatest(&subscripts(access)[axis], access, inside.loops.len()));
            let limit = limits.reduce(|left, right| {
                let (left, right) = left.zip(right)?;
                Some(if (left.clone() - right.clone()).as_constant()? > 0 { left } else { right })
            })?;
            let limit = limit.filter(|limit| {
                limit.as_constant().is_none()
                    && !uses_any(limit, |value| value == lane || inner.contains(&value))
                    && crate::schedule::bounds::limits(limit, &self.ranges).is_some()
            });
            (first < end).then(|| Axis::Free { first, end, limit: limit.map(|limit| limit + 1) })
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
    fn disturbs(&self, other: &Access, group: &[&Access], axes: &[Axis], inside: &Context) -> bool {
        let meets = |both: [&Access; 2]| self.is_possible(self.meeting(both, inside.loops.len() - 1, None));
        if group.iter().any(|access| access.writes) {
            meets([&self.restricted(group[0], axes, Some(inside)), &self.restricted(other, axes, None)])
        } else {
            other.writes && group.iter().any(|access| meets([access, other]))
        }
    }

    fn copy_slice(
        &mut self,
        [array, panel]: [Value; 2],
        axes: &[Axis],
        inward: bool,
        transposes: bool,
    ) -> Block {
        let mut loops = Vec::new();
        let mut subscript = |axis: &Axis| match axis {
            Axis::Fixed(index) => index.clone(),
            Axis::Free { first, end, limit } => {
                let (counter, upper) =
                    (self.new_counter(), [(*end).into()].into_iter().chain(limit.clone()).collect());
                loops.push(Loop { counter, lower: vec![(*first).into()], upper, step: 1, body: Vec::new() });
                counter.into()
            }
        };
        let indices: Vec<_> = axes.iter().map(&mut subscript).collect();
        let (inner, outer) = ((panel, panel_subscripts(&indices, axes)), (array, indices));
        let mut body = if inward { self.transfer(outer, inner) } else { self.transfer(inner, outer) };
        for (depth, counted) in loops.into_iter().rev().enumerate() {
            let mut operation = operation_of(Loop { body, ..counted }, &self.builder.span);
            if depth == 0 && transposes {
                operation.attributes.set(TRANSPOSE, ());
            }
            body = vec![operation];
        }
        body
    }
}

fn panel_subscripts(indices: &[Affine], axes: &[Axis]) -> Vec<Affine> {
    let free = indices.iter().zip(axes).filter_map(|(index, axis)| match axis {
        Axis::Free { first, .. } => Some(index.clone() - *first),
        Axis::Fixed(_) => None,
    });
    free.collect()
}

/// A bound on a subscript over the loops of an access from level `depth` inward.
fn greatest(index: &Affine, access: &Access, depth: usize) -> Option<Affine> {
    access.context.loops[depth..].iter().rev().try_fold(index.clone(), |bound, inner| {
        let counter = inner.counter?;
        let end =
            if bound.coefficient(counter)? > 0 { inner.upper[0].clone() - 1 } else { inner.lower[0].clone() };
        Some(bound.substitute(counter, &end))
    })
}
