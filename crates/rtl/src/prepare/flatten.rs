//! Loop flattening: a loop joins the pipeline inside it, which then does not drain between rows. Statements
//! beside the inner loop move into it, under guards for its first and last iterations.
//!
//! ```text
//! for i in range(M):                for i, j in grid(M, N):  # one pipeline
//!     total = 0                         if j == 0: total = 0
//!     for j in range(N):      ->        total += A[i, j]
//!         total += A[i, j]              if j == N - 1: B[i] = total
//!     B[i] = total
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Context, free_values, jumps_out};
use alluvion_ir::storage::{BankLayout, Placement, Split};
use alluvion_ir::{
    Affine, ArrayType, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Scalar, Substitution, Value,
    subscripts_at,
};
use alluvion_transform::loops::{declaration, loop_mut, normalize_as, substitute_all};
use indexmap::IndexSet;

use super::shape::Shaper;
use crate::prepared::{FLATTEN, is_straight};

/// The iterations of a pipeline are numbered in 64 bits.
const MAX_TRIPS: i64 = 1 << 40;

impl Shaper<'_> {
    /// The loop as part of the one pipeline in its body, after the declarations that move out.
    pub fn flattened(&mut self, mut outer: Operation) -> Option<Block> {
        self.builder.span = outer.span.clone();
        let mut inside = self.context.clone();
        inside.enter(&outer, 0, &self.facts.guards);
        let counted = outer.as_loop_mut().filter(|counted| counted.step == 1 && !jumps_out(&counted.body))?;
        let position = counted.body.iter().position(|each| !is_straight(slice::from_ref(each)))?;
        let after = counted.body.split_off(position + 1);
        let (mut inner, before) = (counted.body.pop()?, mem::take(&mut counted.body));
        let mut declarations = Block::new();
        let mut levels = pipeline_levels(&inner).filter(|_| is_straight(&after))?;
        let is_early =
            |bound: &Affine| before.iter().flat_map(|each| &each.results).all(|value| !bound.uses(*value));
        let trips = levels
            .iter()
            .try_fold(1, |trips: i64, level| trips.checked_mul(level.constant_trips().unwrap_or(1)));
        if !levels.iter().flat_map(|level| level.lower.iter().chain(&level.upper)).all(is_early)
            || trips? > MAX_TRIPS
        {
            return None;
        }
        levels[0] = self.make_regular(&mut inner, &inside, &mut declarations)?;
        let body =
            &mut (1..levels.len()).fold(inner.as_loop_mut()?, |level, _| loop_mut(&mut level.body[0])).body;

        let used_later = &free_values(body) | &free_values(&after);
        let joined = self.builder.nested(|builder| {
            let renamed =
                push_first_trip(builder, before, &used_later, &mut declarations, |builder, block| {
                    push_at_end(builder, block, &levels, false)
                });
            let start = builder.block.len();
            builder.block.append(body);
            push_at_end(builder, after, &levels, true);
            substitute_all(&mut builder.block[start..], &renamed);
        });
        *body = joined;
        counted.body = vec![inner];
        outer.attributes.set(FLATTEN, ());
        declarations.push(outer);
        Some(declarations)
    }

    /// Makes a pipeline start at a constant and run at least once, if need be with a trip that does nothing.
    fn make_regular(
        &mut self,
        inner: &mut Operation,
        inside: &Context,
        declarations: &mut Block,
    ) -> Option<Level> {
        let is_nest = inner.attributes.has(FLATTEN);
        let counted = inner.as_loop_mut()?;
        let [start] = &counted.lower[..] else { return None };
        let lengths: Vec<_> = counted.upper.iter().map(|upper| upper.clone() - start.clone()).collect();
        let has = |trips: i64| {
            lengths
                .iter()
                .all(|length| inside.proves_non_negative(&(length.clone() - trips), &self.facts.ranges))
        };
        if has(1) && start.as_constant().is_some() {
            return Some(Level::of(counted));
        }
        let outer = inside.loops.last()?.counter?;
        let padded = match &lengths[..] {
            _ if is_nest => return None,
            _ if has(1) => None,
            [length] if has(0) => Some(length.clone() + 1),
            [length] if !length.uses(outer) => {
                let mut end = None;
                declarations.extend(self.builder.nested(|builder| {
                    let length = builder.apply(length.clone());
                    end = Some(builder.binary_with(Binary::Maximum, length, 1).into());
                }));
                end
            }
            _ => return None,
        };
        let counter = self.builder.values.add_like(self.builder.values[counted.counter].clone());
        normalize_as(counted, counter, &mut self.builder.values);
        if let Some(end) = padded {
            counted.upper = vec![end];
            counted.body = self.builder.nested(|builder| {
                let is_real = builder.compare_affine(Predicate::Less, counter.into(), lengths[0].clone());
                builder.if_then(is_real, |builder| builder.block = mem::take(&mut counted.body));
            });
        }
        Some(Level::of(counted))
    }
}

/// One loop of a pipeline.
struct Level {
    counter: Value,
    lower: Vec<Affine>,
    upper: Vec<Affine>,
}

impl Level {
    fn of(counted: &Loop) -> Self {
        Self { counter: counted.counter, lower: counted.lower.clone(), upper: counted.upper.clone() }
    }

    fn constant_trips(&self) -> Option<i64> {
        (self.upper[0].clone() - self.lower[0].clone()).as_constant()
    }
}

/// The loops of a pipeline that nothing leaves early.
fn pipeline_levels(operation: &Operation) -> Option<Vec<Level>> {
    let counted @ Loop { step: 1, body, .. } = operation.as_loop()? else { return None };
    let mut levels = vec![Level::of(counted)];
    if operation.attributes.has(FLATTEN) {
        levels.extend(pipeline_levels(&body[0])?);
    } else if !is_straight(body) || jumps_out(body) {
        return None;
    }
    Some(levels)
}

/// Appends a block that runs only on the pipeline's first trip, or on its last.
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
