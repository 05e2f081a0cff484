//! Runs several independent rows of a ragged nest in turn, which hides a recurrence within each (C-slowing). Each
//! row has a *lane*, and a lane whose row ends takes the next one. A row's own operations keep their order.
//!
//! ```text
//! for i in range(M):                            while True:
//!     total = 0.0                                   i, k, total, starts = contexts[lane]
//!     for k in range(first[i], first[i + 1]):       if starts: i = next_row; next_row += 1
//!         total += A[k]                    ->       ...  # One trip of row i, as in `ragged`.
//!     y[i] = total                                  contexts[lane] = i, k, total, starts
//!                                                   lane = (lane + 1) % LANES
//! ```
//!
//! The loop ends after a round in which every lane was idle.

use std::slice;

use alluvion_ir::analysis::{Effects, Interval, accesses, jumps_out};
use alluvion_ir::{
    ArrayType, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Scalar, Value, contains,
};
use alluvion_transform::loops::{Solver, conflicts, declaration};

use super::ragged::{Cursor, RaggedNest};
use super::statements::{add_remedy, endless_loop, read, write};
use crate::prepare::shape::Shaper;
use crate::prepared::LANES;

impl Shaper<'_> {
    /// Whether the rows of a loop can run in any order, and all that each keeps for itself is scalars.
    pub(super) fn has_independent_rows(&self, outer: &Operation) -> bool {
        let (values, effects, nest) = (&self.builder.values, Effects::default(), slice::from_ref(outer));
        let is_obstacle = |each: &Operation| {
            let is_declaration = matches!(each.kind, Kind::Allocate { .. });
            effects.is_ordered(each) || is_declaration && !values.array(each.result()).shape.is_empty()
        };
        if outer.as_loop().is_none_or(|counted| jumps_out(&counted.body)) || contains(nest, is_obstacle) {
            return false;
        }
        let all = accesses(nest, &self.context, values, &effects, &self.facts.guards);
        let (solver, level) = (Solver::new(&self.facts.ranges), self.context.loops.len());
        conflicts(&all, &all).all(|conflict| solver.carried(conflict, level).is_none())
    }

    /// The nest as one loop, after what sets it up.
    pub(super) fn interleaved(&mut self, mut nest: RaggedNest, lanes: usize) -> Option<Block> {
        // The other lanes' trips hide the loads of the bounds.
        nest.early_bounds = None;
        let (mut setup, state) = self.state_for(&nest)?;
        let (outer, rows) = (nest.outer.as_loop()?.clone(), state.cursors[0]?);
        let mut joined = nest.joined_loop(&self.builder.values);
        joined.attributes.set(LANES, lanes as i64);
        add_remedy(&mut joined, format!("it runs {lanes} rows in turn"));

        let builder = &mut *self.builder;
        let row_trip = builder.nested(|builder| {
            let row = rows.read(builder);
            state.push_trip(builder, nest, Some(row), &mut setup)
        });
        let declared = setup.iter().filter(|each| matches!(each.kind, Kind::Allocate { .. }));
        let variables: Vec<_> = declared.map(Operation::result).filter(|each| *each != rows.last).collect();
        setup.extend(builder.nested(|builder| {
            let turns = Turns::start(builder, &outer, rows, lanes, &variables);
            let trip =
                builder.nested(|builder| turns.push_trip(builder, state.starts, rows.current, row_trip));
            let flat = endless_loop(builder, trip, joined);
            builder.push(flat);
        }));
        Some(setup)
    }
}

/// The variables that hand out rows and turns.
struct Turns {
    lanes: usize,
    lane: Value,
    is_first_round: Value,
    /// How many lanes in a row have had nothing to do.
    idle: Value,
    /// At the next row to hand out, if any remains.
    waiting: Cursor,
    rows_remain: Value,
    /// Each variable of a row, and the memory that holds it for every lane.
    contexts: Vec<(Value, Value)>,
}

impl Turns {
    fn start(builder: &mut Builder, outer: &Loop, rows: Cursor, lanes: usize, variables: &[Value]) -> Self {
        let mut contexts = Vec::new();
        for &variable in variables {
            let memory = builder.values.add(ArrayType::new(builder.scalar(variable), [lanes]));
            let name = builder.values[variable].name.as_deref().unwrap_or("kept");
            builder.values[memory].name = Some(format!("{name}_lanes"));
            builder.push(declaration(memory, &builder.span));
            contexts.push((variable, memory));
        }
        let number = Interval::new(0, lanes - 1).scalar();
        let [lane, idle] = ["lane", "idle_lanes"].map(|name| builder.variable(number, Some(name)));
        let [is_first_round, rows_remain] =
            ["is_first_round", "rows_remain"].map(|name| builder.variable(Scalar::BOOL, Some(name)));
        builder.set(is_first_round, 1);
        let waiting =
            Cursor { current: builder.variable(builder.scalar(rows.current), Some("next_row")), ..rows };
        waiting.start(builder, &outer.lower, &outer.upper);
        let [first, last] = waiting.read(builder);
        let has_rows = builder.compare(Predicate::LessEqual, first, last);
        write(builder, rows_remain, has_rows);
        Self { lanes, lane, is_first_round, idle, waiting, rows_remain, contexts }
    }

    fn push_trip(&self, builder: &mut Builder, starts: Value, row: Value, row_trip: Block) {
        let lane = read(builder, self.lane);
        let own = vec![builder.index(lane)];
        for &(variable, memory) in &self.contexts {
            let value = builder.load(memory, own.clone());
            write(builder, variable, value);
        }
        let [is_first_round, has_ended, rows_remain] =
            [self.is_first_round, starts, self.rows_remain].map(|flag| read(builder, flag));
        let is_free = builder.binary(Binary::Or, is_first_round, has_ended);
        write(builder, starts, is_free);
        let takes_row = builder.binary(Binary::And, is_free, rows_remain);
        builder.if_then(takes_row, |builder| self.hand_out(builder, row));
        let is_busy = builder.not(is_free);
        let runs = builder.binary(Binary::Or, is_busy, rows_remain);
        builder.if_then(runs, |builder| builder.block = row_trip);
        for &(variable, memory) in &self.contexts {
            let value = read(builder, variable);
            builder.store(value, memory, own.clone());
        }

        let ends_round = builder.compare_with(Predicate::Equal, lane, self.lanes - 1);
        count_unless(builder, self.lane, ends_round);
        builder.if_then(ends_round, |builder| builder.set(self.is_first_round, 0));
        let (idle, is_idle) = (read(builder, self.idle), builder.not(runs));
        count_unless(builder, self.idle, runs);
        let others_are_idle = builder.compare_with(Predicate::Equal, idle, self.lanes - 1);
        let is_done = builder.binary(Binary::And, is_idle, others_are_idle);
        builder.break_if(is_done);
    }

    fn hand_out(&self, builder: &mut Builder, row: Value) {
        let [next, last] = [self.waiting.current, self.waiting.last].map(|each| read(builder, each));
        write(builder, row, next);
        let (following, remain) =
            (builder.binary_with(Binary::Add, next, 1), builder.compare(Predicate::NotEqual, next, last));
        write(builder, self.waiting.current, following);
        write(builder, self.rows_remain, remain);
    }
}

/// Adds one to a variable, or clears it.
fn count_unless(builder: &mut Builder, variable: Value, clears: Value) {
    let count = read(builder, variable);
    let (next, zero) =
        (builder.binary_with(Binary::Add, count, 1), builder.constant(builder.scalar(count), 0));
    let next = builder.select(clears, zero, next);
    write(builder, variable, next);
}
