//! Sinking: the statements beside an inner loop move into it, under guards for its first and last trips. The nest
//! is then perfect, and takes no further pass over its arrays.
//!
//! ```text
//! for i in range(M):                for i in range(M):
//!     total = 0                         for j in range(N):
//!     for j in range(N):      ->            if j == 0: total = 0
//!         total += A[i, j]                  total += A[i, j]
//!     B[i] = total                          if j == N - 1: B[i] = total
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{defined_values, free_values, jumps_out};
use alluvion_ir::storage::{BankLayout, Placement, Split};
use alluvion_ir::{
    Affine, ArrayType, Binary, Block, Builder, Kind, Loop, Module, Operation, Predicate, Scalar,
    Substitution, Value, Values, subscripts_at, walk, walk_blocks_mut,
};
use indexmap::IndexSet;

use super::perfect::{repeat_in, repeatable_operations};
use super::{
    Analysis, Nest, Obstacle, Result, build, contains, declaration, slice_for, substitute_all, use_counts,
    written_in,
};
use crate::safety::is_overwritten;
use crate::scalar::remove_unused;

/// A zeroed array is cleared by a store for each element.
const MAX_CLEARED: usize = 4096;

/// Leaves only declarations beside the first of the loops `inner` in the body of `outer`. Each of those loops must
/// hold nothing but declarations and the next. On an obstacle, the nest still does what it did.
pub fn sink(nest: &mut Nest, outer: Value, inner: &[Value], module: &Module) -> Result {
    let holds_only = |parent: Value, child: Value| {
        nest.counted(parent).body.iter().all(|each| match &each.kind {
            Kind::For(counted) => counted.counter == child,
            kind => matches!(kind, Kind::Allocate { .. }),
        })
    };
    if !inner.windows(2).all(|pair| holds_only(pair[0], pair[1])) {
        return Err(Obstacle::because(
            "other statements lie between the loops",
            &nest.statement(inner[0]).span,
        ));
    } else if nest.counted(outer).body.len() == 1 && holds_only(outer, inner[0]) {
        return Ok(());
    }
    name_values_directly(nest, outer);
    let analysis = Analysis::new(module, nest);
    let (body, span) = (&nest.counted(outer).body, nest.statement(inner[0]).span.clone());
    let is_first = |each: &Operation| each.as_loop().is_some_and(|counted| counted.counter == inner[0]);
    let blocked = |reason| Err(Obstacle::because(reason, &span));
    let Some(position) = body.iter().position(is_first).filter(|_| !jumps_out(body)) else {
        return blocked("the loop is not always reached");
    };
    let (defined, mut levels) = (defined_values(&body[..position]), Vec::new());
    for counter in inner {
        let (counted, context) = (nest.counted(*counter), analysis.context(&nest.path(*counter)));
        let expand =
            |bounds: &[Affine]| Vec::from_iter(bounds.iter().map(|bound| analysis.guards.expand(bound)));
        let level = Level { counter: *counter, lower: expand(&counted.lower), upper: expand(&counted.upper) };
        let runs_from = |lower: &Affine| {
            let is_beyond = |upper: &Affine| {
                context.proves_non_negative(&(upper.clone() - lower.clone() - 1), &analysis.ranges)
            };
            level.upper.iter().all(is_beyond)
        };
        let is_late = |bound: &Affine| bound.uses_any(|value| defined.contains(&value));
        if counted.step != 1
            || jumps_out(&counted.body)
            || level.lower.iter().chain(&level.upper).any(is_late)
        {
            return blocked("its first and last trips are not known ahead");
        } else if !level.lower.iter().all(runs_from) {
            return blocked("the loop may have no trip");
        }
        levels.push(level);
    }
    let is_stuck = |each: &Operation| match (&each.kind, each.results.first()) {
        (Kind::Allocate { zeroed }, Some(array)) => {
            *zeroed && nest.values.array(*array).count() > MAX_CLEARED
        }
        (Kind::Directive { .. } | Kind::Global(_), _) => true,
        _ => {
            each.results.iter().any(|result| nest.values.is_array(*result) || nest.values.is_stream(*result))
        }
    };
    if body[..position].iter().any(is_stuck) {
        return blocked("an array is made beside the loop");
    }
    let usage = analysis.effects.usage(body, &nest.values);
    let (repeatable, _) = repeatable_operations(&body[..position], &usage);

    let mut before = mem::take(&mut nest.counted_mut(outer).body);
    clear_variables_by_stores(&mut before, position, &mut nest.values);
    let position = before.iter().position(is_first).expect("the loop is still there");
    let mut after = before.split_off(position + 1);
    nest.counted_mut(outer).body = before.split_off(position);
    for Level { counter, lower, upper } in &levels {
        let counted = nest.counted_mut(*counter);
        (counted.lower, counted.upper) = (lower.clone(), upper.clone());
    }
    let innermost = inner[inner.len() - 1];
    let (mut body, mut declarations) = (mem::take(&mut nest.counted_mut(innermost).body), Block::new());
    for block in [&mut body, &mut after] {
        repeat_in(&repeatable, block, &mut nest.values);
    }
    let repeated = defined_values(&repeatable);
    remove_unused(&mut before, |each| each.results.iter().any(|result| repeated.contains(result)));
    build(&mut nest.values, &span, |builder| {
        surround(builder, &mut body, [before, after], &levels, &mut declarations)
    });
    nest.counted_mut(innermost).body = body;
    nest.counted_mut(outer).body.splice(0..0, declarations);
    Ok(())
}

/// Drops each variable of a loop's body that is set once, before any use. Its loads become that value, which can
/// then be computed again wherever it is needed.
pub fn name_values_directly(nest: &mut Nest, counter: Value) {
    let mut body = mem::take(&mut nest.counted_mut(counter).body);
    let declared =
        body.iter().filter(|each| matches!(each.kind, Kind::Allocate { .. })).map(Operation::result);
    let variables = Vec::from_iter(declared.filter(|array| nest.values.array(*array).shape.is_empty()));
    let uses = use_counts(&body);
    for variable in variables {
        let mentions = |each: &Operation| each.operands().contains(&variable);
        let first = body.iter().find(|each| contains(slice::from_ref(each), mentions));
        let Some(&Kind::Store { value, .. }) = first.map(|each| &each.kind) else { continue };
        let mut loads = Substitution::default();
        walk(&body, &mut |each| {
            if matches!(each.kind, Kind::Load { array, .. } if array == variable) {
                loads.insert(each.result(), value);
            }
        });
        let source = body.iter().position(|each| each.results.contains(&value));
        let stays_valid = source.is_none_or(|source| {
            let written = written_in(&body);
            slice_for(&body[..=source], [value]).iter().all(|each| {
                each.is_pure() || matches!(each.kind, Kind::Load { array, .. } if !written.contains(&array))
            })
        });
        if stays_valid && uses[&variable] == loads.len() + 1 {
            walk_blocks_mut(&mut body, &mut |block| {
                block.retain(|each| !mentions(each) && !each.results.contains(&variable))
            });
            substitute_all(&mut body, &loads);
        }
    }
    nest.counted_mut(counter).body = body;
}

/// Makes the zeroing of the first `count` operations' variables a store, or drops it. They can then get an element
/// for each trip without a pass that clears those.
pub(super) fn clear_variables_by_stores(body: &mut Block, count: usize, values: &mut Values) {
    for position in (0..count).rev() {
        let Kind::Allocate { zeroed: true } = body[position].kind else { continue };
        let (variable, span) = (body[position].result(), body[position].span.clone());
        if values.array(variable).shape.is_empty() {
            body[position].kind = Kind::Allocate { zeroed: false };
            if !is_overwritten(&body[position + 1..], variable, &[]) {
                let clear = build(values, &span, |builder| zero_registers(builder, variable));
                body.splice(position + 1..position + 1, clear);
            }
        }
    }
}

/// Makes the innermost `body` of a nest run what stood before and after that nest too.
pub fn surround(
    builder: &mut Builder,
    body: &mut Block,
    [before, after]: [Block; 2],
    levels: &[Level],
    declarations: &mut Block,
) {
    let used_later = &free_values(body) | &free_values(&after);
    *body = builder.nested(|builder| {
        let renamed = push_first_trip(builder, before, &used_later, declarations, |builder, block| {
            push_at_end(builder, block, levels, false)
        });
        let start = builder.block.len();
        builder.block.append(body);
        push_at_end(builder, after, levels, true);
        substitute_all(&mut builder.block[start..], &renamed);
    });
}

/// One loop of a perfect nest.
pub struct Level {
    pub counter: Value,
    pub lower: Vec<Affine>,
    pub upper: Vec<Affine>,
}

impl Level {
    pub fn of(counted: &Loop) -> Self {
        Self { counter: counted.counter, lower: counted.lower.clone(), upper: counted.upper.clone() }
    }

    pub fn constant_trips(&self) -> Option<i64> {
        (self.upper[0].clone() - self.lower[0].clone()).as_constant()
    }
}

/// Appends a block that runs only on the nest's first trip, or on its last.
fn push_at_end(builder: &mut Builder, block: Block, levels: &[Level], is_last: bool) {
    if block.is_empty() {
        return;
    }
    let mut all = builder.constant(Scalar::BOOL, 1);
    for Level { counter, lower, upper } in levels {
        let mut is_there = builder.constant(Scalar::BOOL, 0);
        for bound in if is_last { upper } else { lower } {
            let meets = builder.compare_affine(
                Predicate::Equal,
                (*counter).into(),
                bound.clone() - i64::from(is_last),
            );
            is_there = builder.binary(Binary::Or, is_there, meets);
        }
        all = builder.binary(Binary::And, all, is_there);
    }
    builder.if_then(all, |builder| builder.block = block);
}

/// Appends what stood before the inner loop. Arithmetic on counters is simply repeated; the rest runs
/// on the first trip, and hands its values on through variables, whose loads stand in for them.
pub fn push_first_trip(
    builder: &mut Builder,
    before: Block,
    used_later: &IndexSet<Value>,
    declarations: &mut Block,
    push_guarded: impl FnOnce(&mut Builder, Block),
) -> Substitution {
    let (mut guarded, mut once) = (Block::new(), IndexSet::new());

    for operation in before {
        match operation.kind {
            Kind::Allocate { zeroed } => {
                declarations.push(declaration(operation.result(), &builder.span));
                if zeroed {
                    guarded.extend(builder.nested(|builder| zero_registers(builder, operation.result())));
                }
            }
            Kind::Directive { .. } | Kind::Global(_)
                if operation.operands().iter().all(|array| !once.contains(array)) =>
            {
                declarations.push(operation)
            }
            _ if operation.is_pure()
                && operation.operands().iter().all(|operand| !once.contains(operand)) =>
            {
                builder.push(operation)
            }
            _ => {
                once.extend(operation.results.iter().copied());
                guarded.push(operation);
            }
        }
    }
    let mut handed = Vec::new();
    for value in once.into_iter().filter(|value| used_later.contains(value)) {
        let value_type = builder.values[value].value_type.clone();
        let holder = builder.values.add(ArrayType::new(value_type.element(), value_type.shape()));
        declarations.push(declaration(holder, &builder.span));
        guarded.extend(builder.nested(|builder| copy_registers(builder, value, holder)));
        if builder.values.is_array(value) {
            let splits = vec![Split::Block(1); value_type.shape().len()];
            let layout = BankLayout { shape: value_type.shape().to_vec(), splits };
            declarations.push(Placement::new(layout).directive(holder));
        }
        handed.push((value, holder));
    }
    push_guarded(builder, guarded);
    let stand_in = |(value, holder): (Value, Value)| {
        (value, if builder.values.is_array(value) { holder } else { builder.load(holder, Vec::new()) })
    };
    handed.into_iter().map(stand_in).collect()
}

/// The constant subscripts of every element.
fn positions(shape: &[usize]) -> Vec<Vec<Affine>> {
    let at =
        |position| subscripts_at(position, shape).into_iter().map(|index| (index as i64).into()).collect();
    (0..shape.iter().product()).map(at).collect()
}

/// An array that is still zeroed where it is declared is made of registers.
pub fn zero_registers(builder: &mut Builder, array: Value) {
    let zero = builder.constant(builder.scalar(array), 0);
    for position in positions(&builder.values.array(array).shape.clone()) {
        builder.store(zero, array, position);
    }
}

/// Stores a scalar, or the item that a stream gave, which is made of registers.
fn copy_registers(builder: &mut Builder, value: Value, holder: Value) {
    for position in positions(&builder.values.array(holder).shape.clone()) {
        let element =
            if builder.values.is_array(value) { builder.load(value, position.clone()) } else { value };
        builder.store(element, holder, position);
    }
}
