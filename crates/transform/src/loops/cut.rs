//! Cuts a loop between its statements. The primitive is called `distribute`. A variable that two parts use
//! gets an element for each iteration.
//!
//! ```text
//! for i in range(M):              t: T[M]
//!     t: T = f(i)         ->      for i in range(M): t[i] = f(i)
//!     B[i] = g(t)                 for i in range(M): B[i] = g(t[i])
//! ```

use std::mem;

use alluvion_ir::analysis::jumps_out;
use alluvion_ir::{Key, Loop, Operation, Scalar, Value};

use super::perfect::{check_distribution, keep_shared, repeat_in, repeatable_operations};
use super::sink::clear_variables_by_stores;
use super::{
    Analysis, Checker, Nest, Obstacle, Result, Statements, build, loop_mut, name_values_directly,
    substitute_all,
};

/// On a constant that stands where a new loop is to begin.
const CUT: Key<()> = Key::internal("rtl.cut");

/// Begins a new loop at each of the statements `firsts`, which count from 0 and must rise. Gives the new counters.
pub fn cut(nest: &mut Nest, counter: Value, firsts: &[usize], checker: &mut Checker) -> Result<Vec<Value>> {
    let (whole, body) = (nest.statement(counter), &nest.counted(counter).body);
    let (ends, span) = (statement_ends(body), whole.span.clone());
    if jumps_out(body) {
        return Err(Obstacle::jump(whole));
    } else if let Some(first) = firsts.iter().find(|first| !(1..ends.len()).contains(first)) {
        let reason = format!(
            "its statements count from 0 to {}, and no new loop can begin at {first}",
            ends.len().max(1) - 1
        );
        return Err(Obstacle::because(&reason, &span));
    }
    // Marks keep the places while variables come and go.
    for first in firsts.iter().rev() {
        let mut mark =
            build(&mut nest.values, &span, |builder| _ = builder.constant(Scalar::BOOL, 0)).remove(0);
        mark.attributes.set(CUT, ());
        nest.counted_mut(counter).body.insert(ends[first - 1], mark);
    }
    name_values_directly(nest, counter);
    let is_mark = |each: &Operation| each.attributes.has(CUT);
    let mut body = mem::take(&mut nest.counted_mut(counter).body);
    let last = body.iter().rposition(is_mark).unwrap_or(0);
    clear_variables_by_stores(&mut body, last, &mut nest.values);
    let statements = Vec::from_iter(body.split(is_mark).map(|part| statement_ends(part).len()));
    body.retain(|each| !is_mark(each));
    nest.counted_mut(counter).body = body;

    // The parts are cut off from the end, so the first keeps the counter.
    let (mut left, mut counters) = (statements.iter().sum::<usize>(), Vec::new());
    for count in statements.into_iter().rev().filter(|count| *count > 0) {
        left -= count;
        if left > 0 {
            counters.insert(0, cut_off(nest, counter, left, checker)?);
        }
    }
    Ok(counters)
}

/// The position after each statement.
fn statement_ends(body: &[Operation]) -> Vec<usize> {
    (1..).zip(body).filter(|(_, each)| Statements::is_statement(each)).map(|(end, _)| end).collect()
}

fn cut_off(nest: &mut Nest, counter: Value, first: usize, checker: &mut Checker) -> Result<Value> {
    let body = &nest.counted(counter).body;
    let (position, length) = (statement_ends(body)[first - 1], body.len());
    let analysis = Analysis::through_calls(checker.module, &nest.values, &nest.body);
    check_distribution(&analysis, counter, position..length, checker)?;
    let usage = analysis.effects.usage(analysis.inside(counter).0, &analysis.values);
    let (path, mut shell) = nest.remove(counter);
    let mut before = mem::take(&mut loop_mut(&mut shell).body);
    let mut after = before.split_off(position);
    let (repeatable, unrepeatable) = repeatable_operations(&before, &usage);
    repeat_in(&repeatable, &mut after, &mut nest.values);
    let parts = [&mut before, &mut after, &mut Vec::new()];
    let mut replacement = keep_shared(nest, &shell, &analysis, parts, &unrepeatable)?;

    let later = nest.values.add_like(nest.values[counter].clone());
    substitute_all(&mut after, &[(counter, later)].into_iter().collect());
    let mut second = shell.clone();
    let header = loop_mut(&mut second);
    *header = Loop { counter: later, body: after, ..header.clone() };
    loop_mut(&mut shell).body = before;
    replacement.extend([shell, second]);
    nest.insert(&path, replacement);
    Ok(later)
}
