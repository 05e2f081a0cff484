//! Changes to how one loop counts. They keep the order of its iterations, so they are always legal.
//!
//! ```text
//! for i in range(3, 23, 2): f(i)
//!
//! normalize       for i in range(10): f(2 * i + 3)
//! strip_mine, 4   for start in range(0, 10, 4):
//!                     for i in range(start, min(start + 4, 10)): f(2 * i + 3)
//! split, 4        for i.outer in range(3):
//!                     for i.inner in range(min(4, 10 - 4 * i.outer)): f(8 * i.outer + 2 * i.inner + 3)
//! ```

use std::mem;

use alluvion_ir::{
    Affine, Block, Builder, Key, Kind, Loop, Operation, Scalar, TensorLoop, Value, Values, for_each_jump,
    substitute_counter,
};

use super::{Nest, Obstacle, Result, build, loop_mut, operation_of, tidy};

/// Makes a loop count its iterations from zero. One with several lower bounds is left as it is.
pub fn normalize(counted: &mut Loop, values: &mut Values) {
    normalize_as(counted, counted.counter, values);
}

/// The same, and `counter` becomes its counter, so that what analyses know of the old one stays true.
pub fn normalize_as(counted: &mut Loop, counter: Value, values: &mut Values) {
    let [start] = &counted.lower[..] else { return };
    let position = Affine::from(counter) * counted.step + start.clone();
    substitute_counter(&mut counted.body, values, counted.counter, &position);
    count_strides(counted, counter, counted.step);
}

/// Gives a loop with one lower bound the header that counts how often `stride` goes into its range.
pub(super) fn count_strides(counted: &mut Loop, counter: Value, stride: i64) {
    let start = mem::take(&mut counted.lower[0]);
    for upper in &mut counted.upper {
        *upper = (mem::take(upper) - start.clone()).ceiling_divide(stride);
    }
    (counted.counter, counted.step) = (counter, 1);
}

/// Makes a loop with a step of one run over one strip of `size` iterations, and gives the empty loop
/// over the strips. The body is untouched.
pub fn strip_mine(counted: &mut Loop, size: i64, values: &mut Values) -> Loop {
    let counter = values.add_like(values[counted.counter].clone());
    let strips = Loop {
        counter,
        lower: counted.lower.clone(),
        upper: counted.upper.clone(),
        step: size,
        body: Vec::new(),
    };
    if counted.trip_count().is_some_and(|count| count.is_multiple_of(size as u64)) {
        counted.upper.clear();
    }
    counted.lower = vec![counter.into()];
    counted.upper.insert(0, Affine::from(counter) + size);
    strips
}

/// Strip-mines any loop, even one that breaks, into two that count from zero. Gives the outer and the inner.
pub fn split(nest: &mut Nest, counter: Value, factor: i64) -> Result<[Value; 2]> {
    nest.normalize(counter);
    split_aligned(nest, counter, factor)
}

/// The same with tiles that start on multiples of `factor`, so that the first may be cut short too.
pub(super) fn split_aligned(nest: &mut Nest, counter: Value, factor: i64) -> Result<[Value; 2]> {
    let (path, mut tile) = nest.remove(counter);
    if tile.attributes.has(Key::TENSOR_LOOP) {
        tile.attributes.set(Key::TENSOR_LOOP, TensorLoop::Reshaped);
    }
    let (span, mut attributes) = (tile.span.clone(), tile.attributes.clone());
    tile.attributes.remove(Key::NEST_NAME);
    // These describe the body, which the inner loop keeps.
    attributes.remove(Key::PIPELINE);
    attributes.remove(Key::REWIND);
    attributes.remove(Key::UNROLL);
    attributes.remove(Key::DATAFLOW);
    let counted = loop_mut(&mut tile);
    if counted.step != 1 {
        return Err(Obstacle::because("the loop has a step and several lower bounds", &span));
    }
    // A tile larger than the loop is the loop.
    let factor = counted.trip_count().map_or(factor, |count| factor.min(count.clamp(1, 1 << 32) as i64));
    let [outer, inner] = ["outer", "inner"].map(|suffix| nest.derived_counter(counter, suffix));
    let lower = counted.lower.iter().map(|bound| bound.clone().floor_divide(factor)).collect();
    let upper = counted.upper.iter().map(|bound| bound.clone().ceiling_divide(factor)).collect();

    let start = Affine::from(outer) * factor;
    substitute_counter(&mut counted.body, &mut nest.values, counter, &(start.clone() + inner));
    for bound in counted.lower.iter_mut().chain(&mut counted.upper) {
        *bound = mem::take(bound) - start.clone();
    }
    counted.counter = inner;
    counted.lower.insert(0, 0.into());
    counted.upper.insert(0, factor.into());

    let body = build(&mut nest.values, &span, |builder| {
        let stopped = record_breaks(builder, &mut loop_mut(&mut tile).body, Some("stopped"));
        builder.push(tile);
        if let Some(stopped) = stopped {
            break_if(builder, stopped);
        }
    });
    let tiles = operation_of(Loop { counter: outer, lower, upper, step: 1, body }, &span);
    nest.insert(&path, vec![Operation { attributes, ..tiles }]);
    tidy(nest);
    Ok([outer, inner])
}

/// If a loop's body has a `break`, declares a variable and makes each `break` set it.
pub(super) fn record_breaks(builder: &mut Builder, body: &mut Block, name: Option<&str>) -> Option<Value> {
    let mut stopped = None;
    for_each_jump(body, &mut |block| {
        let Some(jump) = block.pop_if(|jump| matches!(jump.kind, Kind::Break)) else { return };
        let variable = *stopped.get_or_insert_with(|| builder.variable(Scalar::BOOL, name));
        block.extend(builder.nested(|builder| builder.set(variable, 1)));
        block.push(jump);
    });
    stopped
}

pub(super) fn break_if(builder: &mut Builder, variable: Value) {
    let condition = builder.load(variable, Vec::new());
    builder.break_if(condition);
}
