//! Rough costs, to keep an overlap from losing more than it gains.
//!
//! One danger is a float sum. Hardware hides its adder by exchanging its loop with the one around it, and a
//! stream call or a token in that outer loop rules the exchange out. The other is stages so short that handing
//! over takes longer than they do.

use std::slice;

use alluvion_ir::{Kind, Loop, Operation, Value, Values};
use rustc_hash::FxHashMap;

use super::links::{Carrier, Link};
use super::processes::Processes;
use super::scope::{Role, Scope};
use crate::loops::{Checker, Floats, Nest, Path, contains, has_loops, loop_of, permute, unrolled_counters};

/// For a loop whose bounds do not say.
const TYPICAL_TRIPS: u64 = 32;
/// The cycles of a trip that waits for a float adder.
const FLOAT_SUM_INTERVAL: u64 = 4;
/// The cycles that a shallow pipeline takes to drain.
const DRAIN: f64 = 2.0;
/// Those that a region takes to start and to finish.
const LAUNCH: f64 = 4.0;
/// Those from a `put` until the reader has begun.
const HANDOVER: f64 = 3.0;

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

/// Whether the processes would finish sooner than the statements do in turn.
pub fn saves_cycles(scope: &Scope, processes: &Processes, links: &[Link]) -> bool {
    // Such a stage may take any time.
    if contains(scope.statements, |operation| {
        matches!(operation.kind, Kind::While { .. } | Kind::Call { .. })
    }) {
        return true;
    }
    let own_cycles = |members: &Vec<usize>| members.iter().map(|member| cycles_of(scope, *member)).sum();
    let mut busy: Vec<f64> = processes.members.iter().map(own_cycles).collect();
    let in_turn: f64 = busy.iter().sum();
    for link in links {
        for end in [link.writer, link.reader] {
            busy[end] += cycles_at_each_end(scope, link);
        }
    }
    // Links come in the order of their readers, so a writer's end is known by its turn.
    let mut ends = busy.clone();
    for link in links {
        let (written, reading) = (ends[link.writer], busy[link.reader]);
        let end = match link.carrier {
            Carrier::Rows(lag) => {
                let share = (lag.ahead + lag.rate) as f64 / lag.rows as f64;
                written.max(written - busy[link.writer] * (1.0 - share) + reading)
            }
            Carrier::Elements(_) => written.max(written - busy[link.writer] + reading),
            _ if link.is_barrier(scope, processes) => written + reading,
            _ => reading,
        };
        ends[link.reader] = ends[link.reader].max(end + HANDOVER);
    }
    let trips_of = |counter: &Value| {
        let body = &scope.function.body;
        loop_of(Path::to_loop(body, *counter).operation(body)).trip_count().unwrap_or(TYPICAL_TRIPS) as f64
    };
    let trips: f64 = scope.counters.iter().map(trips_of).product();
    let [first_trip, each_later] = [ends, busy].map(|all| all.into_iter().fold(0.0, f64::max));
    LAUNCH + first_trip + (trips - 1.0) * each_later < trips * in_turn
}

fn cycles_of(scope: &Scope, position: usize) -> f64 {
    let (statement, values) = (&scope.statements[position..=position], &scope.function.values);
    if !has_loops(statement) {
        return 0.0;
    }
    let sums = contains(statement, |inner| inner.as_loop().is_some_and(|inner| is_float_sum(inner, values)));
    let mut interval = if sums { FLOAT_SUM_INTERVAL } else { 1 };
    for (array, accesses) in &scope.accesses {
        if let Some(ports) = scope.memory(*array).ports.bank_ports() {
            let own = accesses.iter().filter(|access| access.statement == position).count();
            interval = interval.max(own.div_ceil(ports.reads) as u64);
        }
    }
    trips(&statement[0]).saturating_mul(interval) as f64 + DRAIN
}

/// What a link adds to a trip of its writer, and of its reader.
fn cycles_at_each_end(scope: &Scope, link: &Link) -> f64 {
    match link.carrier {
        Carrier::Rows(lag) => lag.rows as f64 * DRAIN,
        Carrier::Whole if scope.memory(link.value).stands_alone() && !scope.is_partitioned(link.value) => {
            HANDOVER + scope.function.values.array(link.value).count() as f64
        }
        Carrier::Whole if !scope.is_small(link.value) => HANDOVER,
        _ => 0.0,
    }
}
