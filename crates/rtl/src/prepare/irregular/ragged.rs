//! Flattens a nest whose rows end where data says: at a `break`, a `while` or a bound that is loaded. It becomes
//! one `while` loop, in which a flag says that a row starts. An empty row takes one trip.
//!
//! ```text
//! for i in range(M):                    i, starts = 0, True
//!     total = 0                         while True:
//!     while True:                           if starts: total = 0
//!         beat = source.get()     ->        beat = source.get()
//!         total += beat.data                total += beat.data
//!         if beat.end: break                starts = beat.end
//!     B[i] = total                          if starts:
//!                                               B[i] = total
//!                                               if i == M - 1: break
//!                                               i += 1
//! ```
//!
//! Bounds that come from arrays which the nest only reads, as in a sparse matrix, are loaded a row ahead.

use std::{mem, slice};

use alluvion_ir::analysis::{Context, Interval, defined_values, free_values, jumps_out};
use alluvion_ir::{
    Affine, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Scalar, Substitution, Value, Values,
    for_each_jump, has_jump,
};
use alluvion_transform::loops::substitute_all;

use super::statements::{
    Subscripts, endless_loop, is_plain_pipeline, read_index, statements_of, stores_to, write_index,
};
use crate::prepare::shape::Shaper;
use crate::prepared::{LOOP_NAMES, is_straight};
use alluvion_transform::loops::push_first_trip;

/// The variables that stand for a counted loop: its counter, and the last value that this takes.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub current: Value,
    pub last: Value,
}

impl Cursor {
    pub fn start(self, builder: &mut Builder, lower: &[Affine], upper: &[Affine]) {
        let first = builder.extreme(Binary::Maximum, lower);
        let end = builder.extreme(Binary::Minimum, upper);
        write_index(builder, self.current, first.into());
        write_index(builder, self.last, Affine::from(end) - 1);
    }

    pub fn read(self, builder: &mut Builder) -> [Value; 2] {
        [self.current, self.last].map(|variable| read_index(builder, variable))
    }

    fn copy_to(self, builder: &mut Builder, other: Self) {
        for (from, to) in [(self.current, other.current), (self.last, other.last)] {
            let value = builder.load(from, Vec::new());
            builder.store(value, to, Vec::new());
        }
    }
}

/// What computes a row's bounds from the outer counter.
struct Lookahead {
    /// The lower ones, and then the upper ones.
    bounds: Subscripts,
    lower_bounds: usize,
    counter: Value,
    next: Cursor,
}

impl Lookahead {
    fn fetch(&self, builder: &mut Builder, row: Value) {
        let bounds = self.bounds.push_copy(builder, Substitution::from_iter([(self.counter, row)]));
        let (lower, upper) = bounds.split_at(self.lower_bounds);
        self.next.start(builder, lower, upper);
    }
}

/// Whether some statements give the same in any trip of a loop as in the trip before, given the counter.
fn can_run_early(code: &[Operation], body: &[Operation]) -> bool {
    let local = defined_values(body);
    !jumps_out(body)
        && code.iter().all(|operation| match operation.kind {
            Kind::Load { array, .. } => !local.contains(&array) && !stores_to(body, array),
            _ => operation.is_pure(),
        })
}

/// A loop around one pipeline whose rows end where data says, taken apart.
#[derive(Clone)]
pub struct RaggedNest {
    /// The two loops, without their statements.
    pub outer: Operation,
    pub inner: Operation,
    /// The statements before the inner loop, in it and after it.
    pub before: Block,
    pub body: Block,
    pub after: Block,
    /// The inner loop's bounds, if they can be loaded a row ahead.
    pub early_bounds: Option<Subscripts>,
    /// Of the outer loop's statements.
    inside: Context,
}

impl RaggedNest {
    /// The one loop that stands for both, with no statements yet.
    pub fn joined_loop(&self, values: &Values) -> Operation {
        let name = |each: &Operation| each.as_loop().map_or("while", |own| values.name(own.counter));
        let inner_names = self.inner.attributes.get(LOOP_NAMES).unwrap_or(name(&self.inner));
        let mut joined = self.inner.clone();
        joined.attributes.set(LOOP_NAMES, format!("{}, {inner_names}", name(&self.outer)));
        joined
    }
}

impl Shaper<'_> {
    pub(super) fn ragged_nest(&mut self, mut outer: Operation) -> Option<RaggedNest> {
        self.builder.span = outer.span.clone();
        let mut inside = self.context.clone();
        inside.enter(&outer, 0, &self.facts.guards);
        let mut before = statements_of(self.builder, &mut outer);
        let position = before.iter().position(|each| !is_straight(slice::from_ref(each)))?;
        let (inner, after) = (&before[position], &before[position + 1..]);
        let bounds = inner.as_loop().map(|counted| [&counted.lower[..], &counted.upper].concat());
        let bounds = bounds.map(|bounds| Subscripts::found_in(&before[..position], bounds));
        let is_loaded = bounds.iter().flat_map(|bounds| &bounds.code).any(|operation| !operation.is_pure());
        let ends_by_data = inner.as_loop().is_none_or(|counted| is_loaded || jumps_out(&counted.body));
        let skips_row_end = after.last().is_some_and(Operation::is_jump)
            || has_jump(&before, |jump| matches!(jump.kind, Kind::Continue));
        if !is_plain_pipeline(inner) || !ends_by_data || !is_straight(after) || skips_row_end {
            return None;
        }
        // Arithmetic before the inner loop moves to the top of the trip, where no `break` guards a division.
        let divides =
            |each: &Operation| matches!(each.kind, Kind::Binary(operator, ..) if operator.divides());
        if jumps_out(&before[..position]) && before[..position].iter().any(divides) {
            return None;
        }
        let early_bounds = bounds.filter(|bounds| is_loaded && can_run_early(&bounds.code, &before));
        let after = before.split_off(position + 1);
        let mut inner = before.pop()?;
        let body = statements_of(self.builder, &mut inner);
        Some(RaggedNest { outer, inner, before, body, after, early_bounds, inside })
    }

    /// The nest as one loop, after what sets it up.
    pub(super) fn flattened_by_flag(&mut self, mut nest: RaggedNest) -> Option<Block> {
        let (mut setup, state) = self.state_for(&nest)?;
        let (outer, joined) = (nest.outer.clone(), nest.joined_loop(&self.builder.values));
        let trip = self.builder.nested(|builder| {
            let row = state.cursors[0].map(|rows| rows.read(builder));
            if let Some((rows, [row, last])) = state.cursors[0].zip(row) {
                nest.after.extend(builder.nested(|builder| {
                    write_index(builder, rows.current, Affine::from(row) + 1);
                    let is_last = builder.compare(Predicate::Equal, row, last);
                    builder.break_if(is_last);
                }));
            }
            state.push_trip(builder, nest, row, &mut setup)
        });
        let flat = endless_loop(self.builder, trip, joined);
        setup.extend(self.builder.nested(|builder| state.push_loop(builder, outer.as_loop(), flat)));
        Some(setup)
    }

    /// Also gives the declarations of its variables.
    pub(super) fn state_for(&mut self, nest: &RaggedNest) -> Option<(Block, State)> {
        let around = mem::take(&mut self.builder.block);
        let state = self.declare_state(nest);
        Some(mem::replace(&mut self.builder.block, around)).zip(state)
    }

    fn declare_state(&mut self, nest: &RaggedNest) -> Option<State> {
        let RaggedNest { outer, inner, early_bounds, inside, .. } = nest;
        let mut cursors = [None; 2];
        for (cursor, operation) in cursors.iter_mut().zip([outer, inner]) {
            if let Some(counted) = operation.as_loop() {
                *cursor = Some(self.declare_cursor(counted, "")?);
            }
        }
        let mut lookahead = None;
        if let (Some(bounds), Some(outer), Some(inner)) =
            (early_bounds.clone(), outer.as_loop(), inner.as_loop())
        {
            let (lower_bounds, next) = (inner.lower.len(), self.declare_cursor(inner, "next_")?);
            lookahead = Some(Lookahead { bounds, lower_bounds, counter: outer.counter, next });
        }
        let may_be_empty = |operation: &Operation, context: &Context| {
            operation.as_loop().is_some_and(|Loop { lower, upper, .. }| {
                let mut spare = upper
                    .iter()
                    .flat_map(|end| lower.iter().map(move |first| end.clone() - first.clone() - 1));
                !spare.all(|spare| context.proves_non_negative(&spare, &self.facts.ranges))
            })
        };
        Some(State {
            may_be_empty: [may_be_empty(outer, &self.context), may_be_empty(inner, inside)],
            starts: self.builder.variable(Scalar::BOOL, Some("row_starts")),
            cursors,
            lookahead,
        })
    }

    /// Its variables are as narrow as the bounds allow.
    fn declare_cursor(&mut self, counted: &Loop, prefix: &str) -> Option<Cursor> {
        let lasts = counted.upper.iter().map(|end| end.clone() - 1);
        let ranges =
            counted.lower.iter().cloned().chain(lasts).map(|bound| self.facts.ranges.of_affine(&bound));
        let scalar = ranges.fold(Interval::new(0, 1), |all, each| all.union(&each)).scalar();
        let name = format!("{prefix}{}", self.builder.values.name(counted.counter));
        (counted.step == 1 && scalar.width() < Scalar::Index.width()).then(|| Cursor {
            current: self.builder.variable(scalar, Some(&name)),
            last: self.builder.variable(scalar, Some(&format!("{name}_last"))),
        })
    }
}

/// What the flat loop carries from trip to trip. Pairs are for the outer loop and then the inner one.
pub struct State {
    pub starts: Value,
    /// A `while` has none.
    pub cursors: [Option<Cursor>; 2],
    may_be_empty: [bool; 2],
    lookahead: Option<Lookahead>,
}

impl State {
    fn push_loop(&self, builder: &mut Builder, outer: Option<&Loop>, flat: Operation) {
        builder.set(self.starts, 1);
        let Some((rows, outer)) = self.cursors[0].zip(outer) else { return builder.push(flat) };
        rows.start(builder, &outer.lower, &outer.upper);
        let [first, last] = rows.read(builder);
        let run = |builder: &mut Builder| {
            if let Some(lookahead) = &self.lookahead {
                lookahead.fetch(builder, first);
            }
            builder.push(flat);
        };
        if self.may_be_empty[0] {
            let has_rows = builder.compare(Predicate::LessEqual, first, last);
            builder.if_then(has_rows, run);
        } else {
            run(builder);
        }
    }

    /// One trip of a row. `row` has the outer counter and its last value. The variables that the row keeps from
    /// trip to trip are added to `declarations`.
    pub fn push_trip(
        &self,
        builder: &mut Builder,
        RaggedNest { outer, inner, mut before, body, after, .. }: RaggedNest,
        row: Option<[Value; 2]>,
        declarations: &mut Block,
    ) {
        let start = builder.block.len();
        if let Some((columns, inner)) = self.cursors[1].zip(inner.as_loop()) {
            before.extend(builder.nested(|builder| match self.lookahead.as_ref().zip(row) {
                Some((lookahead, [row, last])) => {
                    lookahead.next.copy_to(builder, columns);
                    // The last row fetches its own bounds again, which keeps the loads in range.
                    let following = builder.apply(Affine::from(row) + 1);
                    let is_last = builder.compare(Predicate::Equal, row, last);
                    let following = builder.select(is_last, row, following);
                    lookahead.fetch(builder, following);
                }
                None => columns.start(builder, &inner.lower, &inner.upper),
            }));
        }
        let used_later = &free_values(&body) | &free_values(&after);
        let renamed = push_first_trip(builder, before, &used_later, declarations, |builder, block| {
            let starts = builder.load(self.starts, Vec::new());
            builder.if_then(starts, |builder| builder.block = block);
        });
        let rest = builder.block.len();
        self.push_body(builder, inner.as_loop(), body);
        let ends = builder.load(self.starts, Vec::new());
        builder.if_then(ends, |builder| builder.block = after);
        substitute_all(&mut builder.block[rest..], &renamed);
        if let Some((outer, [row, _])) = outer.as_loop().zip(row) {
            substitute_all(&mut builder.block[start..], &Substitution::from_iter([(outer.counter, row)]));
        }
    }

    /// One trip of the inner loop, which leaves in `starts` whether it was the row's last.
    fn push_body(&self, builder: &mut Builder, inner: Option<&Loop>, mut body: Block) {
        for_each_jump(&mut body, &mut |block| {
            if let Some(jump) = block.pop_if(|last| matches!(last.kind, Kind::Break)) {
                block.extend(builder.nested(|builder| builder.set(self.starts, 1)));
                block.push(jump);
            }
        });
        // A loop of one trip gives `break` and `continue` something to leave.
        let mut once = builder.nested(|builder| {
            builder.for_range(None, 0.into(), 1.into(), |builder, _| builder.block = body);
        });
        let Some((columns, inner)) = self.cursors[1].zip(inner) else {
            builder.set(self.starts, 0);
            return builder.block.extend(once);
        };
        let [column, last] = columns.read(builder);
        substitute_all(&mut once, &Substitution::from_iter([(inner.counter, column)]));
        let ends = builder.compare(Predicate::GreaterEqual, column, last);
        builder.store(ends, self.starts, Vec::new());
        write_index(builder, columns.current, Affine::from(column) + 1);
        if self.may_be_empty[1] {
            let is_real = builder.compare(Predicate::LessEqual, column, last);
            builder.if_then(is_real, |builder| builder.block = once);
        } else {
            builder.block.extend(once);
        }
    }
}
