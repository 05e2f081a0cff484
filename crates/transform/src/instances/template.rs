//! One function for all the instances whose position only chooses their streams and their part of
//! each array. It takes each stream singly, and the position stays a parameter.

use std::ops::Range;

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{
    Affine, Function, Kind, Operation, Scalar, StreamType, Type, Value, contains, walk, walk_mut,
};
use indexmap::IndexSet;
use num_traits::ToPrimitive;

use crate::loops::element_of;

pub struct Template {
    /// Its stream parameters are named by the first instance that takes it.
    pub function: Function,
    /// What each of its parameters is given, in terms of the kernel's arguments.
    sources: Vec<Source>,
    /// The kernel's parameters, before the streams were split.
    parameters: Vec<Value>,
    /// Where each offset into an array must lie, so that no subscript can leave the array.
    offsets: Vec<(Affine, Range<i64>)>,
}

enum Source {
    Argument(usize),
    /// The argument, and each subscript with its extent.
    Stream(usize, Vec<(Affine, usize)>),
}

/// What one instance passes for one parameter.
pub enum Passed {
    Value(Value),
    /// An array of streams, and a row-major position in it.
    Channel(Value, usize),
}

/// For each axis, the terms in `position` that every subscript of the array has. `None` if they differ.
pub fn common_offsets(function: &Function, array: Value, position: &[Value]) -> Option<Vec<Affine>> {
    let zeros = || vec![Affine::default(); function.values.array(array).shape.len()];
    let (mut found, mut is_linear) = (Vec::new(), true);
    let mut offset = |index: &Affine| {
        let term = |value: &Value| Affine::from(*value) * index.coefficient(*value).unwrap_or(0);
        let offset = position.iter().map(term).fold(Affine::default(), |sum, term| sum + term);
        is_linear &= !(index.clone() - offset.clone()).uses_any(|value| position.contains(&value));
        offset
    };
    walk(&function.body, &mut |operation| match &operation.kind {
        _ if !operation.operands().contains(&array) => {}
        Kind::Directive { .. } => {}
        Kind::Load { indices, .. } | Kind::Store { indices, .. } => {
            found.push(indices.iter().map(&mut offset).collect())
        }
        _ => found.push(zeros()),
    });
    found.dedup();
    (is_linear && found.len() <= 1).then(|| found.pop().unwrap_or_else(zeros))
}

/// Whether `position` appears only in subscripts of parameters, and alone decides those of streams.
fn only_subscripts(function: &Function, position: &[Value]) -> bool {
    let is_allowed = |operation: &Operation| match &operation.kind {
        Kind::Stream { stream, indices, item, .. } => {
            let is_decided = |index: &Affine| !index.uses_any(|value| !position.contains(&value));
            function.parameters.contains(stream)
                && indices.iter().all(is_decided)
                && item.is_none_or(|item| !position.contains(&item))
        }
        Kind::Store { value, .. } if position.contains(value) => false,
        Kind::Load { array, .. } | Kind::Store { array, .. } if function.parameters.contains(array) => true,
        _ => !operation.operands().iter().any(|operand| position.contains(operand)),
    };
    !contains(&function.body, |operation| !is_allowed(operation))
}

fn offset_limits(function: &Function, position: &[Value]) -> Option<Vec<(Affine, Range<i64>)>> {
    let (ranges, mut limits) = (Ranges::new(function), Vec::new());
    for &array in function.parameters.iter().filter(|parameter| function.values.is_array(**parameter)) {
        let (offsets, array_type) =
            (common_offsets(function, array, position)?, function.values.array(array));
        walk(&function.body, &mut |operation| {
            let Some((used, indices)) = element_of(operation) else { return };
            for ((index, offset), extent) in indices.iter().zip(&offsets).zip(&array_type.shape) {
                if used == array && offset.as_constant().is_none() {
                    let rest = ranges.of_affine(&(index.clone() - offset.clone()));
                    let (least, end) = (-rest.low, *extent as i64 - rest.high);
                    let limit = least.to_i64().zip(end.to_i64()).filter(|_| !array_type.is_dynamic());
                    limits.push((offset.clone(), limit.map_or(0..0, |(least, end)| least..end)));
                }
            }
        });
    }
    Some(limits)
}

impl Template {
    /// `function` makes all its stream calls itself. `position` is its parameters that are given constants.
    pub fn new(mut function: Function, position: &[Value]) -> Option<Self> {
        let is_index = |value: &Value| function.values.scalar(*value) == Scalar::Index;
        if !position.iter().all(is_index) || !only_subscripts(&function, position) {
            return None;
        }
        let offsets = offset_limits(&function, position)?;
        let (Function { body, values, .. }, mut ports) = (&mut function, Vec::new());
        walk_mut(body, &mut |operation| {
            let Kind::Stream { stream, indices, .. } = &mut operation.kind else { return };
            let key = (*stream, std::mem::take(indices));
            let number = ports.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                let whole = values.stream(*stream).clone();
                ports.push((key, values.add(Type::Stream(StreamType { shape: Vec::new(), ..whole }))));
                ports.len() - 1
            });
            *stream = ports[number].1;
        });
        let (parameters, mut sources) = (std::mem::take(&mut function.parameters), Vec::new());
        let mut used = IndexSet::new();
        walk(&function.body, &mut |operation| used.extend(operation.operands()));
        for (number, parameter) in parameters.iter().enumerate() {
            let own_type = &function.values[*parameter].value_type;
            for ((_, indices), port) in ports.iter().filter(|((stream, _), _)| stream == parameter) {
                let subscripts = indices.iter().cloned().zip(own_type.shape().iter().copied());
                sources.push(Source::Stream(number, subscripts.collect()));
                function.parameters.push(*port);
            }
            if !matches!(own_type, Type::Stream(_))
                && (used.contains(parameter) || !position.contains(parameter))
            {
                sources.push(Source::Argument(number));
                function.parameters.push(*parameter);
            }
        }
        Some(Self { function, sources, parameters, offsets })
    }

    /// What an instance passes, unless one of its subscripts may be out of range.
    pub fn bind(&self, arguments: &[Value], constants: &[Option<i64>]) -> Option<Vec<Passed>> {
        let evaluate = |index: &Affine| {
            index.evaluate(&mut |value| {
                let number = self.parameters.iter().position(|parameter| *parameter == value);
                number.and_then(|number| constants[number]).expect("the position is given as constants")
            })
        };
        let pass = |source: &Source| match source {
            Source::Argument(number) => Some(Passed::Value(arguments[*number])),
            Source::Stream(number, subscripts) => {
                let place = subscripts.iter().try_fold(0, |place, (index, extent)| {
                    usize::try_from(evaluate(index))
                        .ok()
                        .filter(|at| at < extent)
                        .map(|at| place * extent + at)
                });
                Some(Passed::Channel(arguments[*number], place?))
            }
        };
        let is_inside = self.offsets.iter().all(|(offset, limit)| limit.contains(&evaluate(offset)));
        is_inside.then(|| self.sources.iter().map(pass).collect())?
    }
}
