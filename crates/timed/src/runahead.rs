//! Runahead execution, for a pipeline that may need several requests in flight.
//!
//! While a `get` in a late stage waits, hardware starts further iterations, and their early stages send
//! requests. Code that runs in program order would send none, and wait for ever if the answer needs them.
//! So such a loop is rewritten to try each iteration:
//!
//! ```text
//! for i in range(n):           =>      while iterations remain:
//!     request.put(A[i])                    run this iteration, and log its stores
//!     B[i] = answer.get()                  if a get found nothing:
//!                                              go on with a made-up item, as far as hardware would
//!                                              undo the stores, and sleep until an item comes
//! ```
//!
//! The *position* of a call is the start of its iteration plus its stage, and the *barrier* is the least
//! position at which a `get` has found nothing. By the stall rule, hardware makes exactly the calls before
//! the barrier. The schedule ensures that they cannot depend on a made-up item, so they are made for real.
//! Each stream counts the calls that are already made, and a later attempt does not repeat those.

use alluvion_ir::analysis::defined_values;
use alluvion_ir::{
    Affine, ArrayType, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Scalar, StreamAction, Type,
    Value, for_each_jump, walk,
};
use alluvion_rtl::timing::Step;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::instrument::{AWAITS, SLEEPS, signal};
use crate::model::{StepTiming, site_of};

/// The barrier while every `get` has found its item.
const NO_BARRIER: i64 = i64::MAX;

/// Appends the rewritten form of an instrumented pipeline. `instance` is the number of the instance that
/// runs it, and `answers` the stream by which the supervisor wakes it.
pub fn run_ahead(
    builder: &mut Builder,
    nest: Operation,
    timing: StepTiming,
    instance: Value,
    answers: Value,
) {
    let interval = timing.interval.expect("the step is a pipeline");
    let in_flight = (timing.depth / interval + 1) as usize;
    let remains = builder.variable(Scalar::BOOL, None);
    let iteration = one_iteration(builder, nest, timing.levels, remains);
    let mut runahead = Runahead::new(builder, &iteration, interval, in_flight, instance, remains);
    let Runahead { slot, barrier, attempt, .. } = runahead;

    let mut body = builder.nested(|builder| {
        builder.rewrite(iteration, &mut |builder, operation| runahead.rewrite(builder, operation));
        let limit = builder.load(barrier, Vec::new());
        let next_start = builder.apply((Affine::from(slot) + 1) * interval);
        let is_done = builder.compare_with(Predicate::Equal, limit, NO_BARRIER);
        let is_held = builder.compare(Predicate::GreaterEqual, next_start, limit);
        let has_more = builder.load(remains, Vec::new());
        let is_last = builder.not(has_more);
        for stops in [is_done, is_held, is_last] {
            builder.break_if(stops);
        }
    });
    body = builder.nested(|builder| {
        builder.set(barrier, NO_BARRIER);
        let previous = builder.load(attempt, Vec::new());
        let this = builder.binary_with(Binary::Add, previous, 1);
        builder.store(this, attempt, Vec::new());
        let upper = vec![(in_flight as i64).into()];
        builder.effect(Kind::For(Loop { counter: slot, lower: vec![0.into()], upper, step: 1, body }));
        let is_ahead = runahead.is_ahead(builder);
        builder.if_then(is_ahead, |builder| {
            runahead.undo(builder);
            signal(builder, SLEEPS, instance, None);
            builder.value(StreamAction::Get.on(answers, None), Scalar::BOOL);
        });
    });
    builder.block.append(&mut runahead.declarations);
    let condition = builder.values.add(Scalar::BOOL);
    let test = vec![Operation::new(load_of(remains), &[condition], &builder.span)];
    builder.effect(Kind::While { test, condition, body });
}

fn load_of(variable: Value) -> Kind {
    Kind::Load { array: variable, indices: Vec::new() }
}

fn if_else(builder: &mut Builder, condition: Value, then: Block, otherwise: Block) {
    builder.effect(Kind::If { condition, then, otherwise });
}

/// Whether `position` is below all the upper bounds.
fn is_below(builder: &mut Builder, position: &Affine, uppers: &[Affine]) -> Value {
    let mut holds = builder.constant(Scalar::BOOL, 1);
    for upper in uppers {
        let below = builder.compare_affine(Predicate::Less, position.clone(), upper.clone());
        holds = builder.binary(Binary::And, holds, below);
    }
    holds
}

/// Moves a nest's counters into variables, so that undoing stores also takes the nest back. Gives the
/// code of one iteration, which leaves in `remains` whether there is another.
fn one_iteration(builder: &mut Builder, nest: Operation, levels: usize, remains: Value) -> Block {
    let mut loops = Vec::new();
    let mut body = vec![nest];
    for _ in 0..levels {
        match body.pop().expect("a flattened loop holds only the next").kind {
            Kind::For(mut counted) => {
                body = std::mem::take(&mut counted.body);
                let (variable, first) =
                    (builder.variable(Scalar::Index, None), builder.extreme(Binary::Maximum, &counted.lower));
                builder.store(first, variable, Vec::new());
                if loops.is_empty() {
                    let enters = is_below(builder, &first.into(), &counted.upper);
                    builder.store(enters, remains, Vec::new());
                }
                loops.push((counted, variable));
            }
            Kind::While { test, condition, body: rest } => {
                builder.set(remains, 1);
                body = builder.nested(|builder| {
                    builder.block = test;
                    let ends = builder.not(condition);
                    builder.break_if(ends);
                    builder.block.extend(rest);
                });
            }
            _ => unreachable!("a pipeline is a loop"),
        }
    }
    for_each_jump(&mut body, &mut |block| {
        if let Some(jump) = block.pop_if(|last| matches!(last.kind, Kind::Break)) {
            block.extend(builder.nested(|builder| builder.set(remains, 0)));
            block.push(jump);
        }
    });
    builder.nested(|builder| {
        for (counted, variable) in &loops {
            builder.push(Operation::new(load_of(*variable), &[counted.counter], &builder.span.clone()));
        }
        // A loop of one iteration gives `break` and `continue` something to leave.
        builder.for_range(None, 0.into(), 1.into(), |builder, _| builder.block = body);
        if !loops.is_empty() {
            let continues = builder.load(remains, Vec::new());
            builder.if_then(continues, |builder| count(builder, &loops, remains));
        }
    })
}

/// Steps the innermost counter, and carries into those around it. An inner loop is never empty.
fn count(builder: &mut Builder, loops: &[(Loop, Value)], remains: Value) {
    let Some(((counted, variable), outer)) = loops.split_last() else {
        return builder.set(remains, 0);
    };
    let next = Affine::from(counted.counter) + counted.step;
    let stays = is_below(builder, &next, &counted.upper);
    let step = builder.nested(|builder| {
        let next = builder.apply(next);
        builder.store(next, *variable, Vec::new());
    });
    let carry = builder.nested(|builder| {
        let first = builder.extreme(Binary::Maximum, &counted.lower);
        builder.store(first, *variable, Vec::new());
        count(builder, outer, remains);
    });
    if_else(builder, stays, step, carry);
}

/// What one store overwrote. Each array has a place for every iteration in flight.
struct UndoLog {
    array: Value,
    /// The attempt that made the entry.
    stamps: Value,
    old: Value,
    indices: Vec<Value>,
}

/// One end of a stream.
#[derive(Clone, Copy)]
struct End {
    /// Variables: the calls that were really made, and those that this attempt has come past.
    made: Value,
    passed: Value,
    /// For an end that gets: a ring of the last items.
    items: Option<Value>,
}

struct Runahead {
    interval: i64,
    in_flight: usize,
    instance: Value,
    /// How many iterations this one is after the attempt's first.
    slot: Value,
    /// Variables. Attempts count from one.
    barrier: Value,
    attempt: Value,
    /// The arrays that last only for an iteration, and those that the loop reads.
    local: FxHashSet<Value>,
    read: FxHashSet<Value>,
    /// How many calls an iteration has on each stream.
    calls: FxHashMap<Value, usize>,
    ends: FxHashMap<(Value, StreamAction), End>,
    logs: Vec<UndoLog>,
    /// What must come before the loop.
    declarations: Block,
}

impl Runahead {
    fn new(
        builder: &mut Builder,
        iteration: &Block,
        interval: i64,
        in_flight: usize,
        instance: Value,
        remains: Value,
    ) -> Self {
        let mut read = FxHashSet::from_iter([remains]);
        let mut calls = FxHashMap::default();
        walk(iteration, &mut |operation| match operation.kind {
            Kind::Load { array, .. } => read.extend([array]),
            Kind::Stream { stream, item, .. } => {
                read.extend(item);
                *calls.entry(stream).or_default() += 1;
            }
            _ => {}
        });
        Self {
            interval,
            in_flight,
            instance,
            slot: builder.values.add(Scalar::Index),
            barrier: builder.variable(Scalar::Index, None),
            attempt: builder.variable(Scalar::Index, None),
            local: defined_values(iteration).into_iter().collect(),
            read,
            calls,
            ends: FxHashMap::default(),
            logs: Vec::new(),
            declarations: Block::new(),
        }
    }

    fn declare(&mut self, builder: &mut Builder, element: Scalar, shape: &[usize]) -> Value {
        let array = builder.values.add(ArrayType::new(element, shape));
        self.declarations.push(Operation::new(Kind::Allocate { zeroed: true }, &[array], &builder.span));
        array
    }

    /// Whether values may be made up by now.
    fn is_ahead(&self, builder: &mut Builder) -> Value {
        let barrier = builder.load(self.barrier, Vec::new());
        builder.compare_with(Predicate::NotEqual, barrier, NO_BARRIER)
    }

    fn rewrite(&mut self, builder: &mut Builder, operation: Operation) {
        match operation.kind {
            Kind::Stream { .. } => self.call(builder, operation),
            Kind::Store { .. } => self.store(builder, operation),
            Kind::Load { array, ref indices } if !indices.is_empty() => {
                let element = builder.variable(builder.scalar(array), None);
                let may_access = self.may_access(builder, array, indices);
                builder.if_then(may_access, |builder| {
                    let loaded = builder.load(array, indices.clone());
                    builder.store(loaded, element, Vec::new());
                });
                builder.push(Operation { kind: load_of(element), ..operation });
            }
            Kind::Binary(operator, dividend, divisor)
                if operator.divides() && builder.scalar(divisor).is_integer() =>
            {
                let is_zero = builder.compare_with(Predicate::Equal, divisor, 0);
                let is_ahead = self.is_ahead(builder);
                let is_excused = builder.binary(Binary::And, is_zero, is_ahead);
                let scalar = builder.scalar(divisor);
                let one = builder.constant(scalar, scalar.wrap(1.into()));
                let divisor = builder.select(is_excused, one, divisor);
                builder.push(Operation { kind: Kind::Binary(operator, dividend, divisor), ..operation });
            }
            _ => builder.push(operation),
        }
    }

    /// A made-up subscript that is out of range is passed over. A real one still faults.
    fn may_access(&self, builder: &mut Builder, array: Value, indices: &[Affine]) -> Value {
        let mut is_inside = builder.constant(Scalar::BOOL, 1);
        for (axis, index) in indices.iter().enumerate() {
            let extent = builder.extent(array, axis);
            let below = is_below(builder, index, &[extent]);
            let above = builder.compare_affine(Predicate::GreaterEqual, index.clone(), 0.into());
            let between = builder.binary(Binary::And, below, above);
            is_inside = builder.binary(Binary::And, is_inside, between);
        }
        let is_ahead = self.is_ahead(builder);
        let is_real = builder.not(is_ahead);
        builder.binary(Binary::Or, is_inside, is_real)
    }

    fn store(&mut self, builder: &mut Builder, store: Operation) {
        let Kind::Store { array, indices, .. } = store.kind.clone() else { unreachable!("a store") };
        if !self.read.contains(&array) {
            // No call depends on it, and the next attempt writes the same again.
            let is_ahead = self.is_ahead(builder);
            return if_else(builder, is_ahead, Block::new(), vec![store]);
        }
        let may_access = self.may_access(builder, array, &indices);
        builder.if_then(may_access, |builder| {
            if !self.local.contains(&array) {
                self.log(builder, array, &indices);
            }
            builder.push(store);
        });
    }

    fn log(&mut self, builder: &mut Builder, array: Value, indices: &[Affine]) {
        let old = builder.load(array, indices.to_vec());
        let attempt = builder.load(self.attempt, Vec::new());
        let indices: Vec<_> = indices.iter().map(|index| builder.apply(index.clone())).collect();
        let mut keep = |value: Value| {
            let column = self.declare(builder, builder.scalar(value), &[self.in_flight]);
            builder.store(value, column, vec![self.slot.into()]);
            column
        };
        let (stamps, old) = (keep(attempt), keep(old));
        let indices = indices.into_iter().map(keep).collect();
        self.logs.push(UndoLog { array, stamps, old, indices });
    }

    /// Takes back this attempt's stores, the last one first.
    fn undo(&self, builder: &mut Builder) {
        let attempt = builder.load(self.attempt, Vec::new());
        let last = self.in_flight as i64 - 1;
        builder.for_range(None, 0.into(), (last + 1).into(), |builder, back| {
            let slot = vec![Affine::from(last) - Affine::from(back)];
            for log in self.logs.iter().rev() {
                let stamp = builder.load(log.stamps, slot.clone());
                let is_current = builder.compare(Predicate::Equal, stamp, attempt);
                builder.if_then(is_current, |builder| {
                    let indices = log.indices.iter().map(|column| builder.load(*column, slot.clone()).into());
                    let indices = indices.collect();
                    let old = builder.load(log.old, slot.clone());
                    builder.store(old, log.array, indices);
                });
            }
        });
    }

    fn end(&mut self, builder: &mut Builder, call: &Operation, key: (Value, StreamAction)) -> End {
        if let Some(end) = self.ends.get(&key) {
            return *end;
        }
        let items = call.results.first().map(|item| {
            let item = builder.values[*item].value_type.clone();
            let shape = [&[self.in_flight * self.calls[&key.0]], item.shape()].concat();
            self.declare(builder, item.element(), &shape)
        });
        let [made, passed] = [(); 2].map(|()| self.declare(builder, Scalar::Index, &[]));
        *self.ends.entry(key).or_insert(End { made, passed, items })
    }

    fn call(&mut self, builder: &mut Builder, call: Operation) {
        let Kind::Stream { action, stream, .. } = call.kind else { unreachable!("a stream call") };
        let end = self.end(builder, &call, (stream, action));
        // A word of the trace has no stage. It must tell only of what really happens, in program order.
        let position = match Step::stage_of(&call) {
            Some(stage) => builder.apply(Affine::from(self.slot) * self.interval + stage as i64),
            None => builder.constant(Scalar::Index, NO_BARRIER - 1),
        };
        let [made, passed, barrier] =
            [end.made, end.passed, self.barrier].map(|variable| builder.load(variable, Vec::new()));
        let following = builder.binary_with(Binary::Add, passed, 1);
        self.log(builder, end.passed, &[]);
        builder.store(following, end.passed, Vec::new());
        let is_new = builder.compare(Predicate::Equal, passed, made);
        let is_allowed = builder.compare(Predicate::Less, position, barrier);
        let is_due = builder.binary(Binary::And, is_new, is_allowed);

        let Some(ring) = end.items else {
            return builder.if_then(is_due, |builder| {
                builder.push(call);
                builder.store(following, end.made, Vec::new());
            });
        };
        let (result, site) = (call.result(), site_of(&call).expect("a get has a site"));
        let item_type = builder.values[result].value_type.clone();
        let place = builder.binary_with(Binary::Modulo, passed, builder.values.array(ring).shape[0]);
        let in_ring = |within: &[Affine]| [&[place.into()], within].concat();
        builder.if_then(is_due, |builder| {
            let [item, found] = [item_type.clone(), Scalar::BOOL.into()].map(|each| builder.values.add(each));
            builder.push(Operation::new(StreamAction::TryGet.on(stream, None), &[item, found], &call.span));
            let keep = builder.nested(|builder| {
                builder.for_each_position(item_type.shape(), |builder, within| {
                    let is_block = builder.values.is_array(item);
                    let element = if is_block { builder.load(item, within.clone()) } else { item };
                    builder.store(element, ring, in_ring(&within));
                });
                builder.store(following, end.made, Vec::new());
            });
            let wait = builder.nested(|builder| {
                builder.store(position, self.barrier, Vec::new());
                let site = builder.constant(Scalar::INT64, site);
                signal(builder, AWAITS, self.instance, Some(site));
            });
            if_else(builder, found, keep, wait);
        });
        if let Type::Array(block) = &item_type {
            builder.push(Operation::new(Kind::Allocate { zeroed: false }, &[result], &call.span));
            builder.for_each_position(&block.shape, |builder, within| {
                let element = builder.load(ring, in_ring(&within));
                builder.store(element, result, within);
            });
        } else {
            builder.push(Operation::new(
                Kind::Load { array: ring, indices: in_ring(&[]) },
                &[result],
                &call.span,
            ));
        }
    }
}
