//! Rough costs, to keep an overlap from losing more than it gains.
//!
//! The main danger is a float sum. Hardware hides its adder by exchanging its loop with the one around it, and a
//! stream call or a token in that outer loop rules the exchange out.

use std::slice;

use alluvion_ir::{Kind, Loop, Operation, Value, Values};
use rustc_hash::FxHashMap;

use super::scope::{Role, Scope};
use crate::loops::{Checker, Floats, Nest, Path, contains, has_loops, permute, unrolled_counters};

/// For a loop whose bounds do not say.
const TYPICAL_TRIPS: u64 = 32;
/// The cycles of a trip that waits for a float adder.
const FLOAT_SUM_INTERVAL: u64 = 4;

/// Of the innermost loops in a statement.
pub fn trips(statement: &Operation) -> u64 {
    fn count(operation: &Operation, unrolled: &FxHashMap<Value, u64>) -> u64 {
        let inner =
            operation.blocks().flatten().map(|inner| count(inner, unrolled)).fold(0, u64::saturating_add);
        let Some(counted) = operation.as_loop() else { return inner };
        let copies = *unrolled.get(&counted.counter).unwrap_or(&1);
        counted.trip_count().unwrap_or(TYPICAL_TRIPS).div_ceil(copies).saturating_mul(inner.max(1))
    }
    count(statement, &unrolled_counters(slice::from_ref(statement)))
}

fn is_float_sum(counted: &Loop, values: &Values) -> bool {
    let stays = |operation: &Operation| match &operation.kind {
        Kind::Store { array, indices, .. } => {
            values.scalar(*array).is_float() && !indices.iter().any(|index| index.uses(counted.counter))
        }
        _ => false,
    };
    !has_loops(&counted.body) && contains(&counted.body, stays)
}

/// Whether it is a loop directly around a float sum.
pub fn hides_float_sum(operation: &Operation, values: &Values) -> bool {
    let mut inner =
        operation.as_loop().into_iter().flat_map(|counted| &counted.body).filter_map(Operation::as_loop);
    inner.any(|inner| is_float_sum(inner, values))
}

/// A stage that sums floats, if all the stages in turn are faster once it is exchanged with the loop around them.
pub fn stage_to_exchange(scope: &Scope) -> Option<usize> {
    let (function, outer) = (scope.function, *scope.counters.last()?);
    let is_sum = |stage: &usize| {
        scope.statements[*stage].as_loop().is_some_and(|own| is_float_sum(own, &function.values))
    };
    let cycles = |stage: usize| {
        trips(&scope.statements[stage]).saturating_mul(if is_sum(&stage) { FLOAT_SUM_INTERVAL } else { 1 })
    };
    let stages = (0..scope.statements.len()).filter(|statement| scope.roles[*statement] == Role::Stage);
    let slowest = stages.clone().max_by_key(|stage| cycles(*stage)).filter(is_sum)?;
    let others = stages.filter(|stage| *stage != slowest).map(cycles);
    let in_turn = others.fold(trips(&scope.statements[slowest]), u64::saturating_add);
    let marked = Path::to_loop(&function.body, outer).operation(&function.body);
    if in_turn >= cycles(slowest)
        || marked.as_loop()?.trip_count().is_some_and(|trips| trips < FLOAT_SUM_INTERVAL)
    {
        return None;
    }
    let mut nest = Nest::new(slice::from_ref(marked), &function.values);
    let order = [nest.local(scope.statements[slowest].as_loop()?.counter)?, nest.local(outer)?];
    permute(&mut nest, &order, &mut Checker::new(scope.module, Floats::KeepOrder)).ok().map(|()| slowest)
}
