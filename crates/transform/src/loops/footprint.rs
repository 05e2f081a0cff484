//! The part of an array that one iteration of a loop touches, and redirecting accesses to a copy of it.

use std::{mem, slice};

use alluvion_ir::analysis::{Access, Context, Guards, Ranges, defined_values, free_values, jumps_out};
use alluvion_ir::{Affine, ArrayType, Block, Builder, DYNAMIC, Kind, Loop, Module, Operation, Scalar, Value};
use rustc_hash::FxHashSet;

use super::{Analysis, Nest, Obstacle, Result, contains, element_mut, element_of, find, limits, uses_any};

/// `size` neighbouring positions along one dimension.
#[derive(Clone, Debug)]
pub struct Extent {
    pub start: Affine,
    pub size: i64,
    /// The outermost inner loop that moves along it.
    pub driver: Option<Value>,
}

impl Extent {
    /// All of an array of known size.
    pub fn whole(array: &ArrayType) -> Vec<Self> {
        array.shape.iter().map(|size| Self { start: 0.into(), size: *size as i64, driver: None }).collect()
    }
}

/// One iteration of a loop, and its accesses to one array.
pub struct Footprint {
    pub analysis: Analysis,
    pub array: Value,
    pub context: Context,
    pub accesses: Vec<Access>,
    inner: FxHashSet<Value>,
}

impl Footprint {
    /// `array` must be declared outside the loop.
    pub fn new(module: &Module, nest: &Nest, counter: Value, array: Value) -> Result<Self> {
        let (body, name) = (&nest.counted(counter).body, nest.values.name(array));
        let used_whole = |operation: &Operation| {
            operation.operands().contains(&array)
                && !matches!(operation.kind, Kind::Load { .. } | Kind::Store { .. } | Kind::Length(_))
        };
        if let Some(operation) = find(body, used_whole) {
            return Err(Obstacle::because(&format!("`{name}` is used whole here"), &operation.span));
        }
        let analysis = Analysis::new(module, nest);
        let context = analysis.inside(counter).1;
        let mut accesses = analysis.accesses(body, &context);
        accesses.retain(|access| access.array == array);
        if accesses.is_empty() {
            return Err(Obstacle::new(
                format!("needs the loop to read or write `{name}`"),
                &nest.statement(counter).span,
            ));
        }
        Ok(Self { analysis, array, context, accesses, inner: defined_values(body) })
    }

    pub fn array_type(&self) -> &ArrayType {
        self.analysis.values.array(self.array)
    }

    /// The extent that the accesses reach along a dimension, if it moves as one.
    pub fn moving_extent(&self, dimension: usize) -> Option<Extent> {
        let mut found: Option<(Affine, i64, i64)> = None;
        let mut driver = None;
        for access in &self.accesses {
            let mut index = access.indices.as_ref()?[dimension].clone();
            let inner_loops = &access.context.loops[self.context.loops.len()..];
            let own =
                inner_loops.iter().filter_map(|bounds| bounds.counter).find(|counter| index.uses(*counter));
            // Generated names, such as `j.before`, are the longer ones.
            driver =
                driver.into_iter().chain(own).min_by_key(|counter| self.analysis.values.name(*counter).len());
            // A loop such as `range(4 * i, 4 * i + 4)` adds its start and a constant length.
            let (mut low, mut high) = (0i64, 0i64);
            for bounds in inner_loops.iter().rev() {
                if let (Some(counter), [lower], [upper]) =
                    (bounds.counter, &bounds.lower[..], &bounds.upper[..])
                    && let Some(length @ 1..) = (upper.clone() - lower.clone()).as_constant()
                    && let Some(factor) = index.coefficient(counter)
                {
                    let travel = factor.checked_mul((length - 1) / bounds.step * bounds.step)?;
                    (low, high) = (low.checked_add(travel.min(0))?, high.checked_add(travel.max(0))?);
                    index = index.substitute(counter, lower);
                }
            }
            let mut fixed = Affine::default();
            for (atom, coefficient) in index.terms() {
                let term = Affine::from(atom.clone()) * *coefficient;
                if !uses_any(&term, |value| self.inner.contains(&value)) {
                    fixed = fixed + term;
                }
            }
            let (least, most) = limits(&(index - fixed.clone()), &self.analysis.ranges)?;
            let (low, high) = (low.checked_add(least)?, high.checked_add(most)?);
            let known = found.get_or_insert((fixed.clone(), low, high));
            if known.0 != fixed {
                return None;
            }
            (known.1, known.2) = (known.1.min(low), known.2.max(high));
        }
        let (fixed, low, high) = found?;
        Some(Extent { start: fixed + low, size: high.checked_sub(low)?.checked_add(1)?, driver })
    }

    /// What the accesses reach along a dimension, or else all of it.
    pub fn extent(&self, dimension: usize) -> Option<Extent> {
        let size = self.array_type().shape[dimension];
        match self.moving_extent(dimension) {
            Some(moving) if (moving.size as usize) < size || moving.size == 1 => Some(moving),
            _ if size == DYNAMIC => None,
            moving => Some(Extent {
                start: 0.into(),
                size: size as i64,
                driver: moving.and_then(|moving| moving.driver),
            }),
        }
    }

    /// The conditions for `position`, somewhere in `extent`, to be inside the array, less those that always hold.
    pub fn in_range(
        &self,
        builder: &mut Builder,
        dimension: usize,
        extent: &Extent,
        position: &Affine,
    ) -> Vec<Affine> {
        let size = builder.extent(self.array, dimension);
        let room = size.clone() - extent.start.clone() - extent.size;
        let conditions = [(extent.start.clone(), position.clone()), (room, size - position.clone() - 1)];
        let open = conditions
            .into_iter()
            .filter(|(worst, _)| !self.context.proves_non_negative(worst, &self.analysis.ranges));
        open.map(|(_, condition)| condition).collect()
    }
}

/// The subscripts in a buffer that holds `extents`, without the dimensions of size one.
pub fn within_buffer(extents: &[Extent], indices: &[Affine]) -> Vec<Affine> {
    let kept = extents.iter().zip(indices).filter(|(extent, _)| extent.size > 1);
    kept.map(|(extent, index)| index.clone() - extent.start.clone()).collect()
}

pub fn buffer_type(element: Scalar, extents: &[Extent]) -> ArrayType {
    let sizes = extents.iter().filter(|extent| extent.size > 1).map(|extent| extent.size as usize);
    ArrayType::new(element, sizes.collect::<Vec<_>>())
}

/// Rewrites the loads and stores of one array.
pub struct Redirection<'facts> {
    pub array: Value,
    pub context: Context,
    pub guards: &'facts Guards,
    pub ranges: &'facts Ranges,
}

impl Redirection<'_> {
    /// Appends `block`, with `replace` building what stands for each access, given its subscripts.
    /// A subscript that might be out of range is still a fault, wherever the access goes.
    pub fn run(
        &mut self,
        builder: &mut Builder,
        block: Block,
        replace: &mut impl FnMut(&mut Builder, Operation, &[Affine]),
    ) {
        let span = builder.span.clone();
        for mut operation in block {
            for which in 0..operation.blocks().count() {
                let mark = self.context.enter(&operation, which, self.guards);
                let inner = operation.blocks_mut().nth(which).expect("counted above");
                *inner = builder.nested(|builder| self.run(builder, mem::take(inner), replace));
                self.context.leave(mark);
            }
            match element_of(&operation) {
                Some((array, indices)) if array == self.array => {
                    let indices: Vec<_> = indices.iter().map(|index| self.guards.expand(index)).collect();
                    builder.span = operation.span.clone();
                    for (dimension, index) in indices.iter().enumerate() {
                        self.check(builder, dimension, index);
                    }
                    replace(builder, operation, &indices);
                }
                _ => builder.push(operation),
            }
        }
        builder.span = span;
    }

    fn check(&self, builder: &mut Builder, dimension: usize, index: &Affine) {
        let size = builder.extent(self.array, dimension);
        let holds = |margin: Affine| self.context.proves_non_negative(&margin, self.ranges);
        if !holds(index.clone()) || !holds(size - index.clone() - 1) {
            builder.check_subscript(self.array, dimension, index);
        }
    }
}

/// Makes a load or a store use another element.
pub fn retarget(mut access: Operation, target: Value, place: Vec<Affine>) -> Operation {
    if let Some((array, indices)) = element_mut(&mut access) {
        (*array, *indices) = (target, place);
    }
    access
}

/// Whether a block is sure to write all of `extents` before it reads any of it.
pub fn overwrites(block: &[Operation], array: Value, extents: &[Extent]) -> bool {
    let touches = |operation: &Operation| {
        !matches!(operation.kind, Kind::Directive { .. })
            && free_values(slice::from_ref(operation)).contains(&array)
    };
    let (mut block, mut loops) = (block, Vec::new());
    let mut nest = None;
    loop {
        let Some(first) = block.iter().find(|operation| touches(operation)) else { return false };
        let nest = *nest.get_or_insert(first);
        match &first.kind {
            Kind::For(counted)
                if counted.step == 1
                    && counted.trip_count().is_some_and(|count| count > 0)
                    && !jumps_out(&counted.body) =>
            {
                loops.push(counted);
                block = &counted.body;
            }
            Kind::Store { indices, .. } => {
                let is_elsewhere = |operation: &Operation| match element_of(operation) {
                    Some((used, place)) => used == array && place != indices,
                    None => operation.operands().contains(&array),
                };
                let others_agree = !contains(slice::from_ref(nest), is_elsewhere);
                let mut covers = |(extent, index): (&Extent, &Affine)| {
                    let offset = index.clone() - extent.start.clone();
                    let sweeps = |counted: &&Loop| {
                        counted.trip_count() == Some(extent.size as u64)
                            && offset == Affine::from(counted.counter) - counted.lower[0].clone()
                    };
                    extent.size == 1 && offset == 0.into()
                        || loops.iter().position(sweeps).map(|used| loops.remove(used)).is_some()
                };
                return others_agree && extents.iter().zip(indices).all(&mut covers);
            }
            _ => return false,
        }
    }
}
