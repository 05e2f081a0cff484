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
    Affine, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Scalar, Substitution, Value,
    clone_block, contains, for_each_jump, has_jump,
};
use alluvion_transform::loops::substitute_all;

use super::flatten::push_first_trip;
use super::shape::Shaper;
use crate::prepared::{LOOP_NAMES, is_straight};

/// The variables that stand for a counted loop: its counter, and the last value that this takes.
#[derive(Clone, Copy)]
struct Cursor {
    current: Value,
    last: Value,
}

fn read_index(builder: &mut Builder, variable: Value) -> Value {
    let narrow = builder.load(variable, Vec::new());
    builder.cast(narrow, Scalar::Index)
}

fn write_index(builder: &mut Builder, variable: Value, index: Affine) {
    let index = builder.apply(index);
    let narrow = builder.cast(index, builder.scalar(variable));
    builder.store(narrow, variable, Vec::new());
}

impl Cursor {
    fn start(self, builder: &mut Builder, lower: &[Affine], upper: &[Affine]) {
        let first = builder.extreme(Binary::Maximum, lower);
        let end = builder.extreme(Binary::Minimum, upper);
        write_index(builder, self.current, first.into());
        write_index(builder, self.last, Affine::from(end) - 1);
    }

    fn read(self, builder: &mut Builder) -> [Value; 2] {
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
    code: Block,
    counter: Value,
    bounds: [Vec<Affine>; 2],
    next: Cursor,
}

impl Lookahead {
    fn fetch(&self, builder: &mut Builder, row: Value) {
        let mut renamed = Substitution::from_iter([(self.counter, row)]);
        let copy = clone_block(&self.code, None, &mut builder.values, &mut renamed);
        builder.block.extend(copy);
        let rename = |bound: &Affine| bound.map(&mut |value| (*renamed.get(&value).unwrap_or(&value)).into());
        let [lower, upper] = self.bounds.each_ref().map(|bounds| Vec::from_iter(bounds.iter().map(rename)));
        self.next.start(builder, &lower, &upper);
    }
}

/// The statements that an inner loop's bounds come from.
fn bounds_code(before: &[Operation], inner: &Loop) -> Block {
    let mut wanted = Vec::new();
    inner
        .lower
        .iter()
        .chain(&inner.upper)
        .for_each(|bound| bound.for_each_value(&mut |value| wanted.push(value)));
    let mut code = Block::new();
    for operation in before.iter().rev() {
        if operation.results.iter().any(|result| wanted.contains(result)) {
            wanted.extend(operation.operands());
            code.insert(0, operation.clone());
        }
    }
    code
}

/// Whether some statements give the same in any trip of a loop as in the trip before, given the counter.
fn can_run_early(code: &[Operation], body: &[Operation]) -> bool {
    let local = defined_values(body);
    let is_written = |loaded: Value| {
        local.contains(&loaded)
            || contains(body, |each| matches!(each.kind, Kind::Store { array, .. } if array == loaded))
    };
    !jumps_out(body)
        && code.iter().all(|operation| match operation.kind {
            Kind::Load { array, .. } => !is_written(array),
            _ => operation.is_pure(),
        })
}

/// A loop's statements in one block, which a `while` leaves by a `break`.
fn statements_of(builder: &mut Builder, operation: &mut Operation) -> Block {
    match &mut operation.kind {
        Kind::While { test, condition, body } => builder.nested(|builder| {
            builder.block = mem::take(test);
            let ends = builder.not(*condition);
            builder.break_if(ends);
            builder.block.append(body);
        }),
        Kind::For(counted) => mem::take(&mut counted.body),
        _ => unreachable!("a loop"),
    }
}

impl Shaper<'_> {
    /// The nest as one loop, after what sets it up.
    pub fn flattened_by_flag(&mut self, mut outer: Operation) -> Option<Block> {
        self.builder.span = outer.span.clone();
        let mut inside = self.context.clone();
        inside.enter(&outer, 0, &self.facts.guards);
        let mut before = statements_of(self.builder, &mut outer);
        let position = before.iter().position(|each| !is_straight(slice::from_ref(each)))?;
        let (inner, after) = (&before[position], &before[position + 1..]);
        let code = inner.as_loop().map(|counted| bounds_code(&before[..position], counted));
        let is_loaded = code.iter().flatten().any(|operation| !operation.is_pure());
        let ends_by_data = inner.as_loop().is_none_or(|counted| is_loaded || jumps_out(&counted.body));
        let is_loop = matches!(inner.kind, Kind::For(_) | Kind::While { .. });
        let is_pipeline = is_loop && inner.blocks().all(|block| is_straight(block));
        let skips_row_end = after.last().is_some_and(Operation::is_jump)
            || has_jump(&before, |jump| matches!(jump.kind, Kind::Continue));
        if !is_pipeline || !ends_by_data || !is_straight(after) || skips_row_end {
            return None;
        }
        // Arithmetic before the inner loop moves to the top of the trip, where no `break` guards a division.
        let divides =
            |each: &Operation| matches!(each.kind, Kind::Binary(operator, ..) if operator.divides());
        if jumps_out(&before[..position]) && before[..position].iter().any(divides) {
            return None;
        }
        let code = code.filter(|code| is_loaded && can_run_early(code, &before));
        let after = before.split_off(position + 1);
        let mut inner = before.pop()?;
        let body = statements_of(self.builder, &mut inner);

        let around = mem::take(&mut self.builder.block);
        let state = self.declare_state(&outer, &inner, code, &inside);
        let (mut setup, state) = (mem::replace(&mut self.builder.block, around), state?);
        let mut declarations = Block::new();
        let trip = self.builder.nested(|builder| {
            state.push_trip(builder, [&outer, &inner], [before, body, after], &mut declarations)
        });
        setup.append(&mut declarations);
        let name =
            |each: &Operation| each.as_loop().map_or("while", |own| self.builder.values.name(own.counter));
        let inner_names = inner.attributes.get(LOOP_NAMES).unwrap_or(name(&inner));
        let names = format!("{}, {inner_names}", name(&outer));
        inner.attributes.set(LOOP_NAMES, names);
        let mut condition = None;
        let test = self.builder.nested(|builder| condition = Some(builder.constant(Scalar::BOOL, 1)));
        let flat = Operation { kind: Kind::While { test, condition: condition?, body: trip }, ..inner };
        setup.extend(self.builder.nested(|builder| state.push_loop(builder, outer.as_loop(), flat)));
        Some(setup)
    }

    fn declare_state(
        &mut self,
        outer: &Operation,
        inner: &Operation,
        early_code: Option<Block>,
        inside: &Context,
    ) -> Option<State> {
        let mut cursors = [None; 2];
        for (cursor, operation) in cursors.iter_mut().zip([outer, inner]) {
            if let Some(counted) = operation.as_loop() {
                *cursor = Some(self.declare_cursor(counted, "")?);
            }
        }
        let mut lookahead = None;
        if let (Some(code), Some(outer), Some(inner)) = (early_code, outer.as_loop(), inner.as_loop()) {
            let (bounds, next) =
                ([inner.lower.clone(), inner.upper.clone()], self.declare_cursor(inner, "next_")?);
            lookahead = Some(Lookahead { code, counter: outer.counter, bounds, next });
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
struct State {
    starts: Value,
    /// A `while` has none.
    cursors: [Option<Cursor>; 2],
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

    fn push_trip(
        &self,
        builder: &mut Builder,
        [outer, inner]: [&Operation; 2],
        [mut before, body, mut after]: [Block; 3],
        declarations: &mut Block,
    ) {
        let row = self.cursors[0].map(|rows| rows.read(builder));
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
        if let Some((rows, [row, last])) = self.cursors[0].zip(row) {
            after.extend(builder.nested(|builder| {
                write_index(builder, rows.current, Affine::from(row) + 1);
                let is_last = builder.compare(Predicate::Equal, row, last);
                builder.break_if(is_last);
            }));
        }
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
