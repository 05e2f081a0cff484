//! Branch prediction. A trip that finds a guess wrong still does the right thing, and then ends the loop, which
//! starts again. So [speculation on the exit](crate::hazards) is all the hardware that it takes.
//!
//! ```text
//! while i < N:                      while restarts:
//!     if slow(i): i += 1                restarts, guess = False, next_guess
//!     i += 1                    ->      while i < N:
//!                                           wrong = slow(i) != guess
//!                                           if guess != wrong: i += 1    # The next trip takes `wrong` for false.
//!                                           i += 1
//!                                           if wrong: restarts = True; break
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::Interval;
use alluvion_ir::{
    Affine, Binary, Block, Builder, Kind, Loop, Operation, Scalar, Substitution, Value, walk, walk_blocks_mut,
};
use alluvion_transform::loops::substitute_all;
use indexmap::IndexSet;

use super::branches::{Guess, Guesses};
use super::statements::{
    add_remedy, at_each_end, endless_loop, read, read_index, statements_of, write, write_index,
};
use crate::prepare::shape::Shaper;
use crate::prepared::WRONG_GUESS;

impl Shaper<'_> {
    /// The loop inside one that restarts it, after what sets both up.
    pub(super) fn with_guesses(&mut self, mut pipeline: Operation, guesses: &Guesses) -> Option<Block> {
        self.builder.span = pipeline.span.clone();
        let resumed = match pipeline.as_loop() {
            Some(counted) => Some(self.type_for_resuming(counted)?),
            None => None,
        };
        let remedy = describe(&pipeline, guesses);
        add_remedy(&mut pipeline, remedy);
        Some(self.builder.nested(|builder| push_restarting(builder, pipeline, guesses, resumed)))
    }

    /// It holds each value of the counter, and the one after its last.
    fn type_for_resuming(&self, counted: &Loop) -> Option<Scalar> {
        let bounds =
            counted.lower.iter().cloned().chain(counted.upper.iter().map(|end| end.clone() + counted.step));
        let ranges = bounds.map(|bound| self.facts.ranges.of_affine(&bound));
        let scalar = ranges.fold(Interval::new(0, 1), |all, each| all.union(&each)).scalar();
        (scalar.width() < Scalar::Index.width()).then_some(scalar)
    }
}

fn describe(pipeline: &Operation, guesses: &Guesses) -> String {
    let mut lines = IndexSet::new();
    walk(slice::from_ref(pipeline), &mut |operation| {
        if operation.results.iter().any(|result| guesses.contains_key(result)) {
            lines.extend(operation.span.position().map(|(_, line, _)| line.to_string()));
        }
    });
    let place = match lines.len() {
        0 => "branches".into(),
        1 => format!("the branch on line {}", lines[0]),
        _ => format!("the branches on lines {}", Vec::from_iter(lines).join(", ")),
    };
    format!("it guesses {place}, and drains after a wrong guess")
}

/// A guess that changes once it has been wrong twice running, so that a lone exception costs one restart.
struct Predictor {
    /// It stays the same in one run of the loop.
    current: Value,
    next: Value,
    was_wrong: Value,
}

impl Predictor {
    fn declare(builder: &mut Builder) -> Self {
        let [current, next, was_wrong] =
            ["guess", "next_guess", "guess_was_wrong"].map(|name| builder.variable(Scalar::BOOL, Some(name)));
        builder.set(was_wrong, 1);
        Self { current, next, was_wrong }
    }

    fn learn(&self, builder: &mut Builder, outcome: Value, is_wrong: Value) {
        let was_wrong = read(builder, self.was_wrong);
        builder.if_then(was_wrong, |builder| write(builder, self.next, outcome));
        write(builder, self.was_wrong, is_wrong);
    }
}

/// A counted loop resumes from a variable of the type `resumed`.
fn push_restarting(
    builder: &mut Builder,
    mut pipeline: Operation,
    guesses: &Guesses,
    resumed: Option<Scalar>,
) {
    let [restarts, has_missed] =
        ["restarts", "has_missed"].map(|name| builder.variable(Scalar::BOOL, Some(name)));
    builder.set(restarts, 1);
    let resumption = pipeline.as_loop().zip(resumed).map(|(counted, scalar)| {
        let name = format!("{}_resumed", builder.values.name(counted.counter));
        let (variable, first) =
            (builder.variable(scalar, Some(&name)), builder.extreme(Binary::Maximum, &counted.lower));
        write_index(builder, variable, first.into());
        (variable, Affine::from(counted.counter) + counted.step)
    });
    let mut trip = builder.nested(|builder| builder.set(has_missed, 0));
    trip.extend(statements_of(builder, &mut pipeline));
    let mut predictors = Vec::new();
    for (&condition, &guess) in guesses {
        let predictor = (guess == Guess::AsBefore).then(|| Predictor::declare(builder));
        replace_condition(builder, &mut trip, condition, |builder| {
            let expected = match &predictor {
                Some(predictor) => read(builder, predictor.current),
                None => builder.constant(Scalar::BOOL, guess == Guess::Always(true)),
            };
            let is_wrong = push_check(builder, condition, expected, has_missed);
            for predictor in predictor.iter() {
                predictor.learn(builder, condition, is_wrong);
            }
            builder.binary(Binary::Xor, is_wrong, expected)
        });
        predictors.extend(predictor);
    }
    at_each_end(builder, &mut trip, |builder| {
        let has_missed = read(builder, has_missed);
        builder.if_then(has_missed, |builder| {
            builder.set(restarts, 1);
            for (variable, next) in resumption.iter() {
                write_index(builder, *variable, next.clone());
            }
            builder.effect(Kind::Break);
        });
    });

    let around = mem::take(&mut builder.block);
    let condition = read(builder, restarts);
    builder.set(restarts, 0);
    for Predictor { current, next, .. } in predictors {
        let guess = read(builder, next);
        write(builder, current, guess);
    }
    let test = mem::replace(&mut builder.block, around);
    let body = builder.nested(|builder| {
        if let Some((counted, (variable, _))) = pipeline.as_loop_mut().zip(resumption) {
            (counted.lower, counted.body) = (vec![read_index(builder, variable).into()], trip);
        } else {
            pipeline = endless_loop(builder, trip, pipeline);
        }
        builder.push(pipeline);
    });
    builder.effect(Kind::While { test, condition, body });
}

/// Gives the marked flag that says whether a guess is wrong.
fn push_check(builder: &mut Builder, condition: Value, expected: Value, has_missed: Value) -> Value {
    let (differs, is_wrong) =
        (builder.binary(Binary::Xor, condition, expected), builder.values.add(Scalar::BOOL));
    let mut mark = Operation::new(Kind::Bitcast(differs), &[is_wrong], &builder.span);
    mark.attributes.set(WRONG_GUESS, ());
    builder.push(mark);
    let earlier = read(builder, has_missed);
    let either = builder.binary(Binary::Or, earlier, is_wrong);
    write(builder, has_missed, either);
    is_wrong
}

/// Puts statements right after a value's definition. All that follows uses the value that they give in its place.
fn replace_condition(
    builder: &mut Builder,
    trip: &mut Block,
    condition: Value,
    push: impl Fn(&mut Builder) -> Value,
) {
    walk_blocks_mut(trip, &mut |block| {
        let Some(position) = block.iter().position(|each| each.results.contains(&condition)) else { return };
        let mut rest = block.split_off(position + 1);
        block.extend(builder.nested(|builder| {
            let stand_in = push(builder);
            substitute_all(&mut rest, &Substitution::from_iter([(condition, stand_in)]));
        }));
        block.append(&mut rest);
    });
}
