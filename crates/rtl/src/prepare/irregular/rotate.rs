//! Loop rotation. A `while` whose test holds on entry, and later depends on an item, is tested at the end of the
//! trip that got the item. No `get` then waits for the one before, and a packet takes no extra trip.
//!
//! ```text
//! last = False                      while True:
//! while not last:           ->          last = source.get().end
//!     last = source.get().end           if last: break
//! ```

use std::{mem, slice};

use alluvion_ir::{
    BigInt, Block, Builder, Function, Kind, Operation, StreamAction, Substitution, Value, Values,
    clone_block, contains, walk, walk_blocks_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::statements::{at_each_end, endless_loop, is_plain_pipeline, stores_to};

type Constants = FxHashMap<Value, BigInt>;

pub fn rotate_loops(function: &mut Function) {
    let mut constants = Constants::default();
    walk(&function.body, &mut |operation| {
        if let Kind::Constant(raw) = &operation.kind {
            constants.insert(operation.result(), raw.clone());
        }
    });
    function.rebuild(|builder, mut body| {
        walk_blocks_mut(&mut body, &mut |block| {
            for operation in mem::take(block) {
                let turns = is_plain_pipeline(&operation)
                    && tests_an_item(&operation)
                    && holds_on_entry(&operation, block, &constants, &builder.values) == Some(true);
                block.push(if turns { rotated(builder, operation) } else { operation });
            }
        });
        builder.block = body;
    });
}

fn tests_an_item(pipeline: &Operation) -> bool {
    let Kind::While { test, body, .. } = &pipeline.kind else { return false };
    let mut from_item = FxHashSet::default();
    walk(body, &mut |operation| {
        let gets = matches!(operation.kind, Kind::Stream { action: StreamAction::Get, .. });
        if gets || operation.operands().iter().any(|operand| from_item.contains(operand)) {
            walk(slice::from_ref(operation), &mut |each| match each.kind {
                Kind::Store { array, .. } => _ = from_item.insert(array),
                _ => from_item.extend(each.results.iter().copied()),
            });
        }
    });
    contains(test, |each| matches!(each.kind, Kind::Load { array, .. } if from_item.contains(&array)))
}

/// `None` unless the test is plain arithmetic on variables that the statements before it leave constant.
fn holds_on_entry(
    pipeline: &Operation,
    before: &Block,
    constants: &Constants,
    values: &Values,
) -> Option<bool> {
    let Kind::While { test, condition, .. } = &pipeline.kind else { return None };
    let mut known = Constants::default();
    for operation in test {
        let of = |value: &Value| Some((values.scalar(*value), known.get(value).or(constants.get(value))?));
        let scalar = values.scalar(*operation.results.first()?);
        let raw = match &operation.kind {
            Kind::Constant(raw) => raw.clone(),
            Kind::Load { array, indices } if indices.is_empty() => left_in(*array, before, constants)?,
            Kind::Binary(operator, left, right) => operator.evaluate(scalar, of(left)?, of(right)?)?,
            Kind::Compare(predicate, left, right) => {
                predicate.evaluate(values.scalar(*left), of(left)?.1, of(right)?.1).into()
            }
            Kind::Cast(operand) => scalar.convert(values.scalar(*operand), of(operand)?.1),
            Kind::Select(flag, chosen, otherwise) => {
                of(if of(flag)?.1.bit(0) { chosen } else { otherwise })?.1.clone()
            }
            _ => return None,
        };
        known.insert(operation.result(), raw);
    }
    Some(known.get(condition)?.bit(0))
}

/// The constant that a variable holds after some statements.
fn left_in(variable: Value, block: &Block, constants: &Constants) -> Option<BigInt> {
    let may_set = |operation: &&Operation| {
        let statement = slice::from_ref(*operation);
        operation.results.contains(&variable)
            || stores_to(statement, variable)
            || contains(statement, |each| matches!(each.kind, Kind::Call { .. }))
    };
    match &block.iter().rfind(may_set)?.kind {
        Kind::Allocate { zeroed: true } => Some(BigInt::ZERO),
        Kind::Store { value, .. } => constants.get(value).cloned(),
        _ => None,
    }
}

/// The test's statements also stay at the top, where the body may use their values.
fn rotated(builder: &mut Builder, mut pipeline: Operation) -> Operation {
    builder.span = pipeline.span.clone();
    let Kind::While { test, condition, body } = &mut pipeline.kind else { unreachable!("a `while`") };
    at_each_end(builder, body, |builder| {
        let mut renamed = Substitution::default();
        let copy = clone_block(test, None, &mut builder.values, &mut renamed);
        builder.block.extend(copy);
        let ends = builder.not(renamed[condition]);
        builder.break_if(ends);
    });
    let trip = mem::take(test).into_iter().chain(mem::take(body)).collect();
    endless_loop(builder, trip, pipeline)
}
