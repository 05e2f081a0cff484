//! Lets a nest follow another through a shared array, some rows behind. A *row* is a trip of the outermost loop.

use alluvion_ir::analysis::{Direction, Pair, jumps_out};
use alluvion_ir::{Affine, Key, Kind, Loop, Operation, Values};

use super::REQUEST;
use super::cost::{hides_float_sum, trips};
use super::scope::Scope;
use crate::loops::{Conflict, contains};

/// A pipeline drains after each row, so a row must have this many trips. Floats make pipelines deeper.
const SHORTEST_ROW: u64 = 16;
const SHORTEST_FLOAT_ROW: u64 = 64;

/// The reader's row `j` may start once the writer has finished `ahead + rate * (j + 1)` rows, or all of them.
#[derive(Clone, Copy, PartialEq)]
pub struct Lag {
    /// The writer's.
    pub rows: i64,
    pub rate: i64,
    pub ahead: i64,
    /// The rows that the reader has not waited for by its end.
    pub left: i64,
}

impl Lag {
    /// The error says what is in the way, as it follows "because".
    pub fn between(
        scope: &Scope,
        statements: [usize; 2],
        conflicts: &[Conflict],
    ) -> Result<Self, &'static str> {
        if scope.repeats {
            return Err("later trips hide the wait at less cost");
        }
        let [writer, reader] =
            statements.map(|statement| loop_over_rows(&scope.statements[statement], &scope.function.values));
        let ((writer, rows), (reader, reader_rows)) = (writer?, reader?);
        let rate = ((rows + reader_rows / 2) / reader_rows).max(1);
        let row = |counted: &Loop| Affine::from(counted.counter) - counted.lower[0].clone();
        let is_enough = |ahead: i64| {
            let mut own =
                conflicts.iter().filter(|conflict| conflict.map(|each| each.statement) == statements);
            own.all(|[first, second]| {
                let mut pair = Pair::overlapping(first, second, scope.inner_depth(), &scope.analysis.ranges);
                pair.order(&row(writer), Direction::Later, &((row(reader) + 1) * rate + (ahead - 1)));
                !pair.is_possible()
            })
        };
        let (mut fails, mut works) = (-1, rows / 2 - rate);
        if works < 0 || !is_enough(works) {
            return Err("it would have to stay over half of the rows behind");
        }
        while works - fails > 1 {
            let middle = fails.midpoint(works);
            if is_enough(middle) {
                works = middle;
            } else {
                fails = middle;
            }
        }
        Ok(Self { rows, rate, ahead: works, left: (rows - works - rate * reader_rows).max(0) })
    }
}

/// The outermost loop of a nest that loses little by stopping after each row, and the number of rows.
fn loop_over_rows<'nest>(
    nest: &'nest Operation,
    values: &Values,
) -> Result<(&'nest Loop, i64), &'static str> {
    let plain = nest.as_loop().filter(|counted| counted.step == 1 && !jumps_out(&counted.body));
    let rows = plain.and_then(|counted| i32::try_from(counted.trip_count()?).ok()).filter(|rows| *rows > 0);
    let (counted, rows) = plain.zip(rows).ok_or("one of them has no fixed number of rows")?;
    let is_float = |operation: &Operation| match operation.kind {
        Kind::Binary(..) | Kind::FusedMultiplyAdd(..) | Kind::Math(..) => {
            values.scalar(operation.result()).is_float()
        }
        _ => false,
    };
    let shortest = if contains(&counted.body, is_float) { SHORTEST_FLOAT_ROW } else { SHORTEST_ROW };
    if nest.attributes.has(Key::PIPELINE) || nest.attributes.has(Key::UNROLL) {
        Err("the outer loop of one is pipelined or unrolled")
    } else if nest.attributes.has(REQUEST) {
        Err("one overlaps stages of its own")
    } else if trips(nest) / (rows as u64) < shortest {
        Err("the rows are too short to hand over one by one")
    } else if hides_float_sum(nest, values) {
        Err("a float sum is slower one row at a time")
    } else {
        Ok((counted, rows.into()))
    }
}
