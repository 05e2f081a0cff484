//! Reassociation: a float reduction is dealt in turn to several partial results, which are then combined
//! pairwise. That changes its rounding, and lets an update start before the last one has ended.
//!
//! ```text
//! for n in range(N):            parts = [total, -0.0, -0.0, -0.0]
//!     total += x[n]     ->      for n in range(N): parts[n % 4] += x[n]
//!                               total = (parts[0] + parts[1]) + (parts[2] + parts[3])
//! ```

use std::slice;

use alluvion_ir::analysis::{Access, Context, defined_values, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Binary, Block, Builder, Kind, Operation, Scalar, Unary, Value, walk_mut,
};

use super::{
    Analysis, Checker, Nest, Obstacle, Promotion, Result, build, contains, declaration, find, is_in_range,
    is_return, limits, loop_mut, loop_of, subscripts,
};

/// An element that a loop only updates, and always with one operator.
struct Accumulator {
    element: Promotion,
    operator: Binary,
}

/// Gives `lanes` partial results to each float reduction that the loop carries in one element.
pub fn reassociate(nest: &mut Nest, counter: Value, lanes: usize, checker: &mut Checker) -> Result {
    let (analysis, path) = (Analysis::new(checker.module, nest), nest.path(counter));
    let (whole, context) = (path.operation(&analysis.body), analysis.context(&path));
    let (counted, span) = (loop_of(whole), &whole.span);
    if let Some(exit) = find(&counted.body, is_return) {
        return Err(Obstacle::jump(exit));
    }
    let keeps_state = |operation: &Operation| matches!(&operation.kind, Kind::Call { callee, .. } if !analysis.effects.of(callee).states.is_empty());
    if let Some(call) = find(&counted.body, keeps_state) {
        return Err(Obstacle::observed(call));
    }
    let [start] = &counted.lower[..] else {
        return Err(Obstacle::because("the loop has several lower bounds", span));
    };
    let accumulators = find_accumulators(&analysis, whole, &context)?;
    checker.reorder_floats(span)?;

    let lane = (Affine::from(counter) - start.clone()).floor_divide(counted.step).modulo(lanes as i64);
    let (_, mut operation) = nest.remove(counter);
    let block = build(&mut nest.values, span, |builder| {
        let mut after = Vec::new();
        for accumulator in &accumulators {
            let parts = accumulator.start(builder, lanes);
            accumulator.element.redirect(&analysis.guards, &mut operation, parts, slice::from_ref(&lane));
            after.extend(builder.nested(|builder| {
                let total = accumulator.combine(builder, parts, lanes);
                builder.store(total, accumulator.element.array, accumulator.element.indices.clone());
            }));
        }
        builder.push(operation);
        builder.block.append(&mut after);
    });
    nest.insert(&path, block);
    Ok(())
}

/// Whether the loop `lane` of the nest `lanes` adds to a float that it does not move along.
pub(super) fn sums_floats(nest: &Nest, lanes: &[Value], lane: Value, checker: &Checker) -> bool {
    let analysis = Analysis::new(checker.module, nest);
    let (body, context) = analysis.inside(lanes[lanes.len() - 1]);
    let (accesses, own) = (analysis.accesses(body, &context), defined_values(&nest.counted(lane).body));
    let mut stores =
        accesses.iter().filter(|access| access.writes && !own.contains(&access.array)).peekable();
    let is_sum = |store: &Access| {
        let moves = |value| value == lane || own.contains(&value) && !lanes.contains(&value);
        analysis.values.scalar(store.array).is_float()
            && analysis.reductions.operator(store) == Some(Binary::Add)
            && !subscripts(store).iter().any(|index| index.uses_any(moves))
    };
    stores.peek().is_some() && stores.all(is_sum)
}

/// Makes each trip of a short loop keep its term of a float sum apart. The terms are then added in pairs, and the
/// running value last, so that it passes through one adder only.
pub(super) fn add_as_tree(nest: &mut Nest, counter: Value, checker: &mut Checker) -> Result {
    let (analysis, path) = (Analysis::new(checker.module, nest), nest.path(counter));
    let (whole, context) = (path.operation(&analysis.body), analysis.context(&path));
    let Some((first, last)) = limits(&counter.into(), &analysis.ranges) else {
        return Err(Obstacle::because("the loop has no fixed length", &whole.span));
    };
    let accumulators = find_accumulators(&analysis, whole, &context)?;
    checker.reorder_floats(&whole.span)?;
    let (count, lane) = ((last - first + 1) as usize, Affine::from(counter) - first);
    let (_, mut operation) = nest.remove(counter);
    let block = build(&mut nest.values, &whole.span, |builder| {
        let mut after = Vec::new();
        for sum in accumulators.iter().filter(|sum| sum.operator == Binary::Add) {
            let Promotion { array, indices, .. } = &sum.element;
            let terms = sum.declare(builder, count, "terms");
            let nothing = builder.number(builder.scalar(terms), -0.0);
            for place in 0..count as i64 {
                builder.store(nothing, terms, vec![place.into()]);
            }
            sum.element.redirect(&analysis.guards, &mut operation, terms, slice::from_ref(&lane));
            drop_first_addition(&mut loop_mut(&mut operation).body, terms);
            after.extend(builder.nested(|builder| {
                let (all, running) =
                    (sum.combine(builder, terms, count), builder.load(*array, indices.clone()));
                let total = builder.binary(Binary::Add, running, all);
                builder.store(total, *array, indices.clone());
            }));
        }
        builder.push(operation);
        builder.block.append(&mut after);
    });
    nest.insert(&path, block);
    Ok(())
}

/// The first load of `terms` in a trip gives a zero, to which nothing need be added, unless a loop repeats it.
fn drop_first_addition(body: &mut Block, terms: Value) {
    let is_load = |each: &Operation| matches!(each.kind, Kind::Load { array, .. } if array == terms);
    let repeats = contains(body, |each| matches!(each.kind, Kind::For(_) | Kind::While { .. }));
    let Some(zero) = find(body, is_load).filter(|_| !repeats).map(Operation::result) else { return };
    walk_mut(body, &mut |each| match each.kind {
        Kind::Binary(Binary::Add, left, right) if left == zero => each.kind = Kind::Bitcast(right),
        Kind::Binary(Binary::Add, left, right) if right == zero => each.kind = Kind::Bitcast(left),
        Kind::Binary(Binary::Subtract, left, right) if left == zero => {
            each.kind = Kind::Unary(Unary::Negate, right)
        }
        _ => {}
    });
}

fn find_accumulators(analysis: &Analysis, whole: &Operation, context: &Context) -> Result<Vec<Accumulator>> {
    let (values, statement) = (&analysis.values, slice::from_ref(whole));
    let (all, inner) = (analysis.accesses(statement, context), defined_values(statement));
    let is_carried = |access: &&Access| {
        let is_fixed = |index: &Affine| !index.uses_any(|value| inner.contains(&value));
        values.scalar(access.array).is_float()
            && !inner.contains(&access.array)
            && access.indices.as_ref().is_some_and(|indices| indices.iter().all(is_fixed))
    };
    let (mut found, mut obstacle) = (Vec::<Accumulator>::new(), None);
    for update in all.iter().filter(|access| access.writes).filter(is_carried) {
        let Some(operator) = analysis.reductions.operator(update) else { continue };
        if found.iter().any(|known| known.element.replaces(update)) {
            continue;
        }
        let (element, name) =
            (Promotion::new(update.array, subscripts(update).to_vec(), &all), values.name(update.array));
        let is_other =
            |access: &&Access| element.replaces(access) && !analysis.reductions.commute(update, access);
        let mut axes = element.indices.iter().zip(&values.array(update.array).shape);
        let exists = axes.all(|(index, extent)| is_in_range(index, *extent, context, &analysis.ranges));
        let is_always_updated = || {
            let counted = loop_of(whole);
            let mut certain = counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each)));
            counted.trip_count().is_some_and(|trips| trips > 0)
                && certain
                    .any(|each| matches!(each.kind, Kind::Store { value, .. } if Some(value) == update.value))
        };
        let other = all.iter().find(is_other);
        let (reason, place) = if other.is_some() || !element.is_legal(&all, context, analysis.solver()) {
            (format!("the loop also uses the running value of `{name}`"), other.unwrap_or(update))
        } else if !exists && !is_always_updated() {
            (format!("this element of `{name}` may not exist when the loop does not reach it"), update)
        } else if identity(operator).is_some_and(|number| !holds(values.scalar(update.array), number)) {
            (format!("the type of `{name}` has no value to start a partial result from"), update)
        } else {
            found.push(Accumulator { element, operator });
            continue;
        };
        obstacle.get_or_insert(Obstacle::because(&reason, &place.span));
    }
    if !found.is_empty() {
        return Ok(found);
    }
    Err(obstacle.unwrap_or_else(|| {
        Obstacle::because("the loop has no float reduction into one element", &whole.span)
            .help("it takes `+=`, `-=`, `*=`, `min` or `max`; hardware reorders those of integers by itself")
    }))
}

/// What changes no value, not even the sign of a zero. For `min` and `max`, the first value serves.
fn identity(operator: Binary) -> Option<f64> {
    match operator {
        Binary::Add => Some(-0.0),
        Binary::Multiply => Some(1.0),
        _ => None,
    }
}

fn holds(scalar: Scalar, number: f64) -> bool {
    scalar.to_f64(&scalar.encode_f64(number)) == number
}

impl Accumulator {
    fn declare(&self, builder: &mut Builder, count: usize, suffix: &str) -> Value {
        let array = self.element.array;
        let parts = builder.values.add(ArrayType::new(builder.scalar(array), [count]));
        builder.values[parts].name =
            builder.values[array].name.as_ref().map(|name| format!("{name}_{suffix}"));
        builder.push(declaration(parts, &builder.span));
        parts
    }

    /// Declares the partial results. The first takes over the element.
    fn start(&self, builder: &mut Builder, lanes: usize) -> Value {
        let Promotion { array, indices, .. } = &self.element;
        let scalar = builder.scalar(*array);
        let parts = self.declare(builder, lanes, "lanes");
        let first = builder.load(*array, indices.clone());
        let others = identity(self.operator).map_or(first, |number| builder.number(scalar, number));
        for lane in 0..lanes as i64 {
            builder.store(if lane == 0 { first } else { others }, parts, vec![lane.into()]);
        }
        parts
    }

    /// Combines neighbours, round after round. One that has no neighbour waits for the next round.
    fn combine(&self, builder: &mut Builder, parts: Value, lanes: usize) -> Value {
        let mut round: Vec<_> =
            (0..lanes as i64).map(|lane| builder.load(parts, vec![lane.into()])).collect();
        while round.len() > 1 {
            let combine = |pair: &[Value]| match *pair {
                [left, right] => builder.binary(self.operator, left, right),
                _ => pair[0],
            };
            round = round.chunks(2).map(combine).collect();
        }
        round[0]
    }
}
